//! Conversions between number types.

use reloom_ir::{Assembly, Effect, Fp8, NanRule, Op, Reach, Rounding, Sign, Type};

use super::compare::FloatTest;
use super::float::ROUNDINGS;
use super::{Opcodes, Translated, Translator};
use reloom_flow::{Dag, Id};

pub const OPCODES: Opcodes = &[
    ("I2F I2FP UI2F UI2FP", integer_to_float),
    ("F2I UF2I", float_to_integer),
    ("F2F UF2F", float_to_float),
    ("F2FP UF2FP", pack_floats),
    ("FRND UFRND", round),
    ("I2I UI2I", saturate_integer),
    ("I2IP", pack_integers),
];

const FLOAT_TYPES: &[(&str, Type)] =
    &[("F16", Type::F16), ("BF16", Type::BF16), ("F32", Type::F32), ("F64", Type::F64)];
const WHOLE_ROUNDINGS: &[(&str, Rounding)] =
    &[("TRUNC", Rounding::Zero), ("FLOOR", Rounding::Down), ("CEIL", Rounding::Up)];

fn float_type(t: &mut Translator) -> Type {
    t.choice(FLOAT_TYPES).unwrap_or(Type::F32)
}

fn flushed(dag: &mut Dag, value: Id, ty: Type, flush: bool) -> Id {
    if flush && ty == Type::F32 { dag.op(Op::Flush, ty, &[value]) } else { value }
}

/// Clamps a word with the sign `from` to the range of a narrower type.
fn clamp(dag: &mut Dag, mut value: Id, from: Sign, (ty, sign): (Type, Sign)) -> Id {
    let most = if sign == Sign::Signed { ty.mask() >> 1 } else { ty.mask() };
    if from == Sign::Signed {
        value = dag.with(Op::Max(from), value, if sign == Sign::Signed { !most } else { 0 });
    }
    dag.with(Op::Min(from), value, most)
}

fn integer_to_float(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (to, (from, sign), rounding) = (float_type(t), t.integer_type(), t.choice(ROUNDINGS).unwrap_or_default());
        let is_upper_word = from == Type::I64 && t.peek().is_some_and(|it| it.number().is_some());
        let value = t.source(from)?;
        // As with doubles, an immediate has room for the upper word only.
        let value = if is_upper_word { t.dag().with(Op::Shl, value, 32) } else { value };
        Ok(t.dag().convert(Op::IntToFloat(sign, rounding), to, from, &[value]))
    })
}

fn float_to_integer(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (from, (to, sign), rounding) =
            (float_type(t), t.integer_type(), t.choice(WHOLE_ROUNDINGS).unwrap_or_default());
        // The graph's conversion gives zero for NaN in just the cases where ptxas asks for that.
        let is_nan_zero = t.flag("NTZ");
        t.require(is_nan_zero == (from.bits() < 64 && to.bits() < 64))?;
        let (flush, value) = (t.flag("FTZ") && matches!(rounding, Rounding::Down | Rounding::Up), t.source(from)?);
        let dag = t.dag();
        let value = flushed(dag, value, from, flush);
        let whole =
            dag.convert(Op::FloatToInt(sign, rounding), if to == Type::I64 { to } else { Type::I32 }, from, &[value]);
        if to.bits() >= 32 {
            return Ok(whole);
        }
        let clamped = clamp(dag, whole, sign, (to, sign));
        if is_nan_zero || sign == Sign::Signed {
            return Ok(clamped);
        }
        // A NaN gives the top bit of the narrow type, and not of the word.
        let (is_nan, top) =
            (FloatTest::HasNan(true).apply(dag, from, false, [value; 2]), dag.word(1 << (to.bits() - 1)));
        Ok(dag.select(is_nan, top, clamped))
    })
}

fn float_to_float(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (to, from, rounding) = (float_type(t), float_type(t), t.choice(ROUNDINGS).unwrap_or_default());
        t.require(to != from)?;
        let (flush, value) = (t.flag("FTZ"), t.source(from)?);
        let dag = t.dag();
        let value = flushed(dag, value, from, flush);
        let converted = dag.convert(Op::FloatToFloat(rounding), to, from, &[value]);
        Ok(flushed(dag, converted, to, flush))
    })
}

/// Of two sources, the first becomes the upper half.
fn pack_floats(t: &mut Translator) -> Translated {
    if t.flag("E8") {
        return t.assign(convert_scales);
    }
    let formats =
        [("E4M3", Fp8::E4M3), ("E5M2", Fp8::E5M2), ("E3M2", Fp8::E3M2), ("E2M3", Fp8::E2M3), ("E2M1", Fp8::E2M1)];
    if let Some(format) = t.choice(&formats) {
        return t.assign(|t| if t.flag("SATFINITE") { to_fp8(t, format) } else { from_fp8(t, format) });
    }
    t.assign(|t| {
        t.required(&[("PACK_AB", ())])?;
        // The type of the sources, which has no alternative here.
        t.ignore(&["F32"]);
        let to = t.choice(&FLOAT_TYPES[..2]).unwrap_or(Type::F16);
        let (rounding, rectifies) = (t.choice(ROUNDINGS).unwrap_or_default(), t.flag("RELU"));
        let [high, low] = t.sources(Type::F32)?.map(|value| {
            let dag = t.dag();
            let zero = dag.constant(to, 0);
            if dag.is(value, 0) {
                return zero;
            }
            let converted = dag.convert(Op::FloatToFloat(rounding), to, Type::F32, &[value]);
            if rectifies { dag.op(Op::FMax(NanRule::Propagate), to, &[converted, zero]) } else { converted }
        });
        Ok(t.dag().pack(low, high))
    })
}

/// Gives two bytes or two nibbles, below what there is room for of its last operand.
fn to_fp8(t: &mut Translator, format: Fp8) -> Translated<Id> {
    let from = t.required(&FLOAT_TYPES[..3])?;
    let floats = if from == Type::F32 {
        t.required(&[("PACK_AB_MERGE_C", ())])?;
        t.sources(Type::F32)?
    } else {
        t.required(&[("UNPACK_B_MERGE_C", ())])?;
        let (pair, dag) = (t.word()?, t.dag());
        [dag.high(pair), dag.low(pair)]
            .map(|it| dag.convert(Op::FloatToFloat(Rounding::Nearest), Type::F32, from, &[it]))
    };
    let (upper, dag) = (t.source(if format.bits() == 4 { Type::I32 } else { Type::I16 })?, t.dag());
    let [high, low] = floats.map(|it| {
        if dag.is(it, 0) {
            dag.constant(Type::I8, 0)
        } else {
            dag.convert(Op::FloatToFp8(format), Type::I8, Type::F32, &[it])
        }
    });
    if format.bits() == 4 {
        let [high, low] = [high, low].map(|it| dag.resize(it, Type::I32, Sign::Unsigned));
        let (rest, nibble) = (dag.with(Op::Shl, upper, 8), dag.with(Op::Shl, high, 4));
        let byte = dag.apply(Op::Or, &[nibble, low]);
        return Ok(dag.apply(Op::Or, &[rest, byte]));
    }
    let bytes = dag.pack(low, high);
    Ok(dag.pack(bytes, upper))
}

fn from_fp8(t: &mut Translator, format: Fp8) -> Translated<Id> {
    /// Two scales that are both 1.
    const UNSCALED: u64 = 0x7f7f;
    let (to, ()) = (t.required(&FLOAT_TYPES[..2])?, t.required(&[("UNPACK_B", ())])?);
    let (packed, dag) = (t.source(if format.bits() == 4 { Type::I8 } else { Type::I16 })?, t.dag());
    let parts = match format.bits() {
        4 => [packed, dag.with(Op::Shr(Sign::Unsigned), packed, 4)],
        _ => [dag.low(packed), dag.high(packed)],
    };
    let [low, high] = parts.map(|it| {
        let half = dag.convert(Op::Fp8ToHalf(format), Type::F16, Type::I8, &[it]);
        if to == Type::F16 {
            return half;
        }
        let float = dag.convert(Op::FloatToFloat(Rounding::Nearest), Type::F32, Type::F16, &[half]);
        dag.convert(Op::FloatToFloat(Rounding::Nearest), to, Type::F32, &[float])
    });
    if let Some(operand) = t.peek() {
        let number = operand.text.strip_suffix(".H0").and_then(|it| it.parse::<f32>().ok());
        t.require(number.is_some_and(|it| u64::from(it.to_bits()) == UNSCALED)).and(t.operand())?;
    }
    Ok(t.dag().pack(low, high))
}

/// To or from the bytes that scale a block, each a power of two. The graph has no such type.
fn convert_scales(t: &mut Translator) -> Translated<Id> {
    let convert = |t: &mut Translator, template: String, ty, operands: &[Id]| {
        t.effect(Effect::Assembly(Box::new(Assembly { template, reach: Reach::Registers })), &[ty], operands)[0]
    };
    if t.flag("UNPACK_B") {
        let ((), pair) = (t.required(&[("BF16", ())])?, t.source(Type::I16)?);
        return Ok(convert(t, "cvt.rn.bf16x2.ue8m0x2 %0, %1;".into(), Type::I32, &[pair]));
    }
    t.required(&[("F32", ())]).and(t.required(&[("PACK_AB_MERGE_C", ())]))?;
    let (rounding, clamp) =
        (t.required(&[("RP", "rp"), ("RZ", "rz")])?, if t.flag("SATFINITE") { ".satfinite" } else { "" });
    let (floats, upper) = (t.sources::<2>(Type::F32)?, t.source(Type::I16)?);
    let pair = convert(t, format!("cvt.{rounding}{clamp}.ue8m0x2.f32 %0, %1, %2;"), Type::I16, &floats);
    Ok(t.dag().pack(pair, upper))
}

fn round(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (ty, rounding, flush) = (float_type(t), t.choice(WHOLE_ROUNDINGS).unwrap_or_default(), t.flag("FTZ"));
        let value = t.source(ty)?;
        let value = flushed(t.dag(), value, ty, flush);
        Ok(t.dag().op(Op::RoundToWhole(rounding), ty, &[value]))
    })
}

fn saturate_integer(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (to @ (narrow, _), (from, sign), saturates) = (t.integer_type(), t.integer_type(), t.flag("SAT"));
        t.require(saturates && from == Type::I32 && narrow.bits() < 32)?;
        t.word().map(|value| clamp(t.dag(), value, sign, to))
    })
}

/// Two saturated words side by side, below what there is room for of a third.
fn pack_integers(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let is_signed = t.modifiers.first().is_some_and(|it| it.starts_with('S'));
        let widths = [("U2", 2), ("S2", 2), ("U4", 4), ("S4", 4), ("U8", 8), ("S8", 8), ("U16", 16), ("S16", 16)];
        let bits: u64 = t.required(&widths)?;
        t.required(&[("S32", ())]).and(t.required(&[("SAT", ())]))?;
        let ([upper, lower], rest) = (t.sources(Type::I32)?, t.operand()?);
        let is_plain = !(rest.negated || rest.inverted || rest.absolute);
        t.require(is_plain && (rest.suffix.is_empty() || rest.suffix.parse() == Ok(32 - 2 * bits)))?;
        let (rest, mask) = (t.bits_of(rest, Type::I32)?, (1 << bits) - 1);
        t.require(bits < 16 || rest == Dag::ZERO)?;
        let (dag, most) = (t.dag(), mask >> u64::from(is_signed));
        Ok([upper, lower].into_iter().fold(rest, |packed, value| {
            let raised = dag.with(Op::Max(Sign::Signed), value, if is_signed { !most } else { 0 });
            let clamped = dag.with(Op::Min(Sign::Signed), raised, most);
            let parts = [dag.with(Op::Shl, packed, bits), dag.with(Op::And, clamped, mask)];
            dag.apply(Op::Or, &parts)
        }))
    })
}

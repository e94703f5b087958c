//! Conversions between numbers.

use reloom_flow::{Dag, Id};
use reloom_ir::{FloatMode, Op, Rounding, Sign, Type};

use super::bits::field;
use super::integer::narrowed;
use super::{Opcodes, Translated, Translator};
use crate::values::Build;

const NEAREST: Op = Op::FloatToFloat(Rounding::Nearest);

pub const OPCODES: Opcodes = &[
    ("{s,v}_cvt_f32_{i,u}32 v_cvt_f64_{i,u}32 v_cvt_f16_{i,u}16", |t| {
        let (from, sign, (to, _)) = (t.ty(), t.sign(), t.result_type());
        let value = t.source(from)?;
        let float = t.dag().convert(Op::IntToFloat(sign, Rounding::Nearest), to, from, &[value]);
        t.write_float(to, float)
    }),
    ("v_cvt_f32_ubyte{0,1,2,3}", |t| {
        let (word, place) = (t.source(Type::I32)?, (0..4).find(|it| t.is(&format!("byte{it}"))).unwrap_or(0));
        let byte = field(t.dag(), word, 8 * place, 8, Sign::Unsigned);
        let float = t.dag().convert(Op::IntToFloat(Sign::Unsigned, Rounding::Nearest), Type::F32, Type::I32, &[byte]);
        t.write_float(Type::F32, float)
    }),
    ("{s,v}_cvt_{i,u}32_f32 v_cvt_{i,u}32_f64 v_cvt_{i,u}16_f16 v_cvt_{floor,nearest}_i32_f32", to_integer),
    ("{s,v}_cvt_f16_f32 {s,v}_cvt_f32_f16 v_cvt_f32_f64 v_cvt_f64_f32", |t| {
        let (from, (to, _)) = (t.ty(), t.result_type());
        let value = t.source(from).map(|it| t.flushed(from, it))?;
        let converted = t.dag().convert(NEAREST, to, from, &[value]);
        let converted = if from == Type::F64 { t.flushed(to, converted) } else { converted };
        t.write_float(to, converted)
    }),
    ("s_cvt_hi_f32_f16", |t| {
        let word = t.source(Type::I32)?;
        let half = t.dag().high(word);
        let single = t.dag().convert(NEAREST, Type::F32, Type::F16, &[half]);
        t.write(single)
    }),
    ("{s,v}_cvt_pk_rtz_f16_f32", |t| {
        pair(t, |dag, value| dag.convert(Op::FloatToFloat(Rounding::Zero), Type::F16, Type::F32, &[value]))
    }),
    ("v_cvt_pk_f16_f32", |t| pair(t, |dag, value| dag.convert(NEAREST, Type::F16, Type::F32, &[value]))),
    ("v_cvt_pk_bf16_f32", |t| {
        let [low, high] = t.sources(Type::F32)?.map(|it| t.flushed(Type::F32, it));
        let [low, high] = [low, high].map(|it| t.dag().convert(NEAREST, Type::BF16, Type::F32, &[it]));
        let word = t.dag().pack(low, high);
        t.write(word)
    }),
    ("v_cvt_pk_i16_i32", |t| pair(t, |dag, value| narrowed(dag, value, Type::I16, Sign::Signed))),
    ("v_cvt_pk_u16_u32", |t| {
        pair(t, |dag, value| {
            let bounded = dag.with(Op::Min(Sign::Unsigned), value, 0xffff);
            dag.low(bounded)
        })
    }),
    ("v_pack_b32_f16", |t| pair(t, |_, half| half)),
];

fn pair(t: &mut Translator, convert: fn(&mut Dag, Id) -> Id) -> Translated {
    let [low, high] = t.sources(t.ty())?.map(|it| convert(t.dag(), it));
    let word = t.dag().pack(low, high);
    t.write(word)
}

/// It saturates, and NaN gives zero.
fn to_integer(t: &mut Translator) -> Translated {
    let (from, (to, sign), is_nearest) = (t.ty(), t.result_type(), t.is("nearest"));
    let rounding = if is_nearest || t.is("floor") { Rounding::Down } else { Rounding::Zero };
    let mut value = t.source(from)?;
    if rounding == Rounding::Down {
        value = t.flushed(from, value);
    }
    let dag = t.dag();
    if is_nearest {
        let half = dag.number(from, 0.5);
        value = dag.op(Op::FAdd(FloatMode::STRICT), from, &[value, half]);
    }
    let word = dag.convert(Op::FloatToInt(sign, rounding), Type::I32, from, &[value]);
    let result = match from {
        Type::F16 if sign == Sign::Signed => narrowed(dag, word, to, sign),
        Type::F16 => {
            let bounded = dag.with(Op::Min(sign), word, 0xffff);
            dag.low(bounded)
        }
        Type::F64 => {
            let is_nan = dag.is_nan(from, value);
            dag.select(is_nan, Dag::ZERO, word)
        }
        _ => word,
    };
    t.write(result)
}

//! Floating-point arithmetic.

use std::f64::consts::TAU;

use reloom_flow::{Dag, Id};
use reloom_ir::{Approximation, FloatMode, NanRule, Op, Relation, Rounding, Sign, Type};

use super::bits::field;
use super::integer::of_three;
use super::{Opcodes, Translated, Translator};
use crate::restore::floats::{division_steps, quotient, significand_bits};
use crate::values::{Build, Own};

const UNSIGNED: Sign = Sign::Unsigned;
pub const EXTREMES: [Op; 2] = [Op::FMin(NanRule::Ignore), Op::FMax(NanRule::Ignore)];
const TURNS_PER_RADIAN: u64 = 0x3e22_f983;
/// The first 1,201 bits of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

pub const OPCODES: Opcodes = &[
    ("v_add_f{16,32,64} v_dual_add_f32 s_add_f{16,32}", |t| arithmetic::<2>(t, Op::FAdd)),
    ("v_{sub,subrev}_f{16,32} v_dual_{sub,subrev}_f32 s_sub_f{16,32}", |t| arithmetic::<2>(t, Op::FSub)),
    ("v_mul_f{16,32,64} v_dual_mul_f32 s_mul_f{16,32}", |t| arithmetic::<2>(t, Op::FMul)),
    ("v_fma_f{16,32,64} v_{fmaak,fmamk}_f{16,32} {s,v_dual}_{fmaak,fmamk}_f32", |t| arithmetic::<3>(t, Op::Fma)),
    ("{s,v}_fmac_f{16,32} v_fmac_f64 v_dual_fmac_f32", |t| {
        let (ty, mode) = (t.ty(), t.mode(t.ty()));
        let ([a, b], start) = (t.sources(ty)?, 16 * u32::from(t.listed("op_sel", 3)? == Some(true)));
        let c = t.bits(0, ty).map(|it| {
            if t.out.flow.dag.width(it) == ty.as_integer() { it } else { t.dag().part(it, start, ty.as_integer()) }
        })?;
        let value = t.dag().op(Op::Fma(mode), ty, &[a, b, c]);
        t.write_float(ty, value)
    }),
    (
        "v_{min,max}{,_num}_f{16,32,64} v_dual_{min,max}{,_num}_f32 s_{min,max}{,_num}_f{16,32} \
         v_{minimum,maximum}_f{16,32,64} s_{minimum,maximum}_f{16,32}",
        |t| {
            let (ty, opcode) = (t.ty(), t.instruction.opcode);
            let operands = t.sources(ty)?.map(|it| t.flushed(ty, it));
            let value = extreme(t.dag(), opcode, ty, operands);
            t.write_float(ty, value)
        },
    ),
    ("v_{mad,mac,madak,madmk}_f32", |t| {
        // It rounds twice, and flushes whatever the mode.
        let (ty, mode) = (Type::F32, FloatMode { flush: true, ..FloatMode::STRICT });
        let factors = t.sources::<2>(ty)?;
        let terms =
            [t.dag().op(Op::FMul(mode), ty, &factors), if t.is("mac") { t.read(0, ty)? } else { t.source(ty)? }];
        let value = t.dag().op(Op::FAdd(mode), ty, &terms);
        t.write_float(ty, value)
    }),
    ("v_{min3,max3,med3,minmax,maxmin}{,_num}_f{16,32}", extreme_of_three),
    ("v_{minimum,maximum}3_f32", |t| {
        let (opcode, operands) = (t.instruction.opcode, t.sources(Type::F32)?.map(|it| t.flushed(Type::F32, it)));
        let value = extreme_of_all(t.dag(), opcode, Type::F32, operands);
        t.write_float(Type::F32, value)
    }),
    ("v_{floor,ceil,trunc,rndne}_f{16,32,64} s_{floor,ceil,trunc,rndne}_f{16,32}", |t| {
        let roundings = [("floor", Rounding::Down), ("ceil", Rounding::Up), ("trunc", Rounding::Zero)];
        let (ty, rounding) =
            (t.ty(), roundings.iter().find(|(name, _)| t.is(name)).map_or(Rounding::Nearest, |&(_, it)| it));
        let operand = t.source(ty).map(|it| t.flushed(ty, it))?;
        let value = t.dag().op(Op::RoundToWhole(rounding), ty, &[operand]);
        t.write_float(ty, value)
    }),
    ("v_fract_f{16,32,64}", |t| {
        let ty = t.ty();
        t.compute(|dag, [value]| fraction(dag, ty, value))
    }),
    ("v_{,s_}{rcp,rsq,sqrt,exp,log}_f{16,32} v_{rcp,rsq,sqrt}_f64 v_rcp_iflag_f32 v_{sin,cos}_f{16,32}", approximate),
    ("v_ldexp_f{16,32,64}", |t| {
        let ty = t.ty();
        let (value, exponent) = (t.source(ty)?, t.source(ty.as_integer().min(Type::I32))?);
        let operands = [t.flushed(ty, value), t.dag().resize(exponent, Type::I32, Sign::Signed)];
        let scaled = t.dag().own(Own::Ldexp, ty, &operands);
        let scaled = t.flushed(ty, scaled);
        t.write_float(ty, scaled)
    }),
    ("v_frexp_mant_f{16,32,64} v_frexp_exp_i32_f{32,64} v_frexp_exp_i16_f16", take_apart),
    ("v_div_scale_f{32,64}", |t| {
        t.next_source += 1;
        let (ty, operands) = (t.ty(), t.sources::<3>(t.ty())?);
        let (flag, value) =
            (t.dag().own(Own::DivisionFlag, Type::Bool, &operands), t.dag().own(Own::DivisionScale, ty, &operands));
        t.write_mask(1, flag)?;
        t.write(value)
    }),
    ("v_div_fmas_f{32,64}", |t| {
        let (ty, [a, b, c], flag) = (t.ty(), t.sources(t.ty())?, t.mask()?);
        let value = t.dag().own(Own::DivisionFma, ty, &[a, b, c, flag]);
        t.write(value)
    }),
    ("v_div_fixup_f{16,32,64}", |t| {
        let (ty, mode, operands) = (t.ty(), t.mode(t.ty()), t.sources::<3>(t.ty())?);
        let dag = &t.out.flow.dag;
        t.out.divisions.extend(division_steps(dag, ty, operands[0]).into_iter().map(|step| dag.line_of(step)));
        let value = quotient(t.dag(), ty, mode, operands);
        t.write_float(ty, value.ok_or_else(|| t.error("this does not end a division sequence that is known"))?)
    }),
    ("v_trig_preop_f64", |t| {
        let (value, segment) = (t.source(Type::F64)?, t.source(Type::I32)?);
        let bits = segment_of_two_over_pi(t.dag(), value, segment);
        t.write_float(Type::F64, bits)
    }),
];

fn arithmetic<const N: usize>(t: &mut Translator, op: fn(FloatMode) -> Op) -> Translated {
    let (ty, op, is_reversed) = (t.ty(), op(t.mode(t.ty())), t.is("rev"));
    t.compute(|dag, mut operands: [Id; N]| {
        // A constant can only be encoded first.
        if is_reversed || !matches!(op, Op::FSub(_)) && dag.constant_of(operands[0]).is_some() {
            operands.swap(0, 1);
        }
        dag.op(op, ty, &operands)
    })
}

/// The maximum of a value and itself only makes a NaN quiet.
pub fn extreme_of_all(dag: &mut Dag, opcode: &str, ty: Type, [a, b, c]: [Id; 3]) -> Id {
    let first = extreme(dag, opcode, ty, [a, b]);
    if b == c { first } else { extreme(dag, opcode, ty, [first, c]) }
}

pub fn extreme(dag: &mut Dag, opcode: &str, ty: Type, [a, b]: [Id; 2]) -> Id {
    let rule = if opcode.contains("imum") { NanRule::Propagate } else { NanRule::Ignore };
    if a == b { a } else { dag.op(if opcode.contains("min") { Op::FMin(rule) } else { Op::FMax(rule) }, ty, &[a, b]) }
}

fn extreme_of_three(t: &mut Translator) -> Translated {
    let (ty, opcode) = (t.ty(), t.instruction.opcode);
    let operands = t.sources(ty)?.map(|it| t.flushed(ty, it));
    let mut value = of_three(t.dag(), opcode, ty, EXTREMES, operands);
    if t.is("med3") {
        let dag = t.dag();
        let (least, is_nan) = (of_three(dag, "v_min3", ty, EXTREMES, operands), dag.is_nan(ty, operands[2]));
        let is_number = dag.constant_of(operands[2]).is_some_and(|bits| !reloom_ir::eval::to_f64(ty, bits).is_nan());
        let (first, second) = (dag.is_nan(ty, operands[0]), dag.is_nan(ty, operands[1]));
        let has_nan =
            [second, if is_number { Dag::FALSE } else { is_nan }].into_iter().fold(first, |any, it| dag.or(any, it));
        value = dag.select(has_nan, least, value);
    }
    t.write_float(ty, value)
}

/// It stays below one, even where the subtraction rounds up.
fn fraction(dag: &mut Dag, ty: Type, value: Id) -> Id {
    let floor = dag.op(Op::RoundToWhole(Rounding::Down), ty, &[value]);
    let (rest, one) = (dag.op(Op::FSub(FloatMode::STRICT), ty, &[value, floor]), dag.number(ty, 1.0));
    let (is_one, below_one) = (dag.test(ty, Relation::Ge, rest, one), dag.with(Op::Add, one, u64::MAX));
    dag.select(is_one, below_one, rest)
}

fn approximate(t: &mut Translator) -> Translated {
    use Approximation::{Cos, Exp2, Log2, Reciprocal, ReciprocalSqrt, Sin, Sqrt};
    let functions = [("rsq", ReciprocalSqrt), ("sqrt", Sqrt), ("exp", Exp2), ("log", Log2), ("sin", Sin), ("cos", Cos)];
    let (ty, function) = (t.ty(), functions.iter().find(|(name, _)| t.is(name)).map_or(Reciprocal, |&(_, it)| it));
    t.compute(|dag, [value]| {
        if ty == Type::F64 {
            // The graph's estimates of doubles are coarser than these.
            let (root, one) = (dag.op(Op::FSqrt(FloatMode::STRICT), ty, &[value]), dag.number(ty, 1.0));
            let divisor = if function == Reciprocal { value } else { root };
            return if function == Sqrt { root } else { dag.op(Op::FDiv(FloatMode::STRICT), ty, &[one, divisor]) };
        }
        let widen = Op::FloatToFloat(Rounding::Nearest);
        let single = if ty == Type::F16 { dag.convert(widen, Type::F32, ty, &[value]) } else { value };
        let operand = if matches!(function, Sin | Cos) { radians(dag, single) } else { single };
        let result = dag.op(Op::Approximate { function, flush: !matches!(function, Sin | Cos) }, Type::F32, &[operand]);
        if ty == Type::F16 { dag.convert(widen, ty, Type::F32, &[result]) } else { result }
    })
}

/// The hardware takes an angle in turns, which is how `__sinf` becomes a multiplication first.
fn radians(dag: &mut Dag, turns: Id) -> Id {
    let multiplications = [false, true].map(|flush| Op::FMul(FloatMode { flush, ..FloatMode::STRICT }));
    if let Some((angle, TURNS_PER_RADIAN)) = multiplications.into_iter().find_map(|op| dag.as_with(turns, op)) {
        return angle;
    }
    let whole = dag.op(Op::RoundToWhole(Rounding::Nearest), Type::F32, &[turns]);
    let part = dag.op(Op::FSub(FloatMode::STRICT), Type::F32, &[turns, whole]);
    dag.times(Type::F32, part, TAU)
}

/// `frexp`. Zeros, infinities and NaNs are their own significand, with an exponent of zero.
fn take_apart(t: &mut Translator) -> Translated {
    let (ty, (result, _)) = (t.ty(), t.result_type());
    let value = t.source(ty).map(|it| t.flushed(ty, it))?;
    let (dag, fraction_bits) = (t.dag(), significand_bits(ty));
    let exponent_bits = ty.bits() - 1 - fraction_bits;
    let (of_half, most) = ((1u64 << (exponent_bits - 1)) - 2, (1u64 << exponent_bits) - 1);
    let exponent_of = |dag: &mut Dag, value| {
        let bits = field(dag, value, fraction_bits, exponent_bits, UNSIGNED);
        dag.resize(bits, Type::I32, UNSIGNED)
    };
    let (first_exponent, raised) = (exponent_of(dag, value), dag.times(ty, value, (1u64 << fraction_bits) as f64));
    let is_small = dag.is_zero(first_exponent);
    let (normal, count) = (dag.select(is_small, raised, value), dag.word(fraction_bits));
    let (exponent, correction) = (exponent_of(dag, normal), dag.select(is_small, count, Dag::ZERO));
    let less_one = dag.with(Op::Add, exponent, u64::MAX);
    let is_ordinary = dag.compare_with(Relation::Lt, UNSIGNED, less_one, most - 1);
    if result.is_float() {
        let rest = dag.with(Op::And, normal, !(most << fraction_bits));
        let significand = dag.with(Op::Or, rest, of_half << fraction_bits);
        let significand = dag.select(is_ordinary, significand, value);
        return t.write_float(ty, significand);
    }
    let corrected = dag.apply(Op::Sub, &[exponent, correction]);
    let unbiased = dag.with(Op::Add, corrected, of_half.wrapping_neg());
    let exponent = dag.select(is_ordinary, unbiased, Dag::ZERO);
    let exponent = dag.resize(exponent, result, Sign::Signed);
    t.write(exponent)
}

/// 53 bits of 2/π at their own scale, from where they start to matter in reducing `value`.
fn segment_of_two_over_pi(dag: &mut Dag, value: Id, segment: Id) -> Id {
    let high = dag.high(value);
    let (exponent, segment) = (field(dag, high, 20, 11, UNSIGNED), dag.with(Op::And, segment, 31));
    let excess = dag.with(Op::Add, exponent, 1077u64.wrapping_neg());
    let terms = [dag.with(Op::Max(Sign::Signed), excess, 0), dag.with(Op::Mul, segment, 53)];
    let start = dag.sum(&terms);
    let (index, within) = (dag.with(Op::Shr(UNSIGNED), start, 6), dag.with(Op::And, start, 63));
    let [first, second] = [0, 1].map(|skipped| {
        (0..).zip(&TWO_OVER_PI[skipped..]).fold(dag.constant(Type::I64, 0), |rest, (at, &bits)| {
            let (is_here, bits) = (dag.compare_with(Relation::Eq, UNSIGNED, index, at), dag.constant(Type::I64, bits));
            dag.select(is_here, bits, rest)
        })
    });
    let (second, rest) = (dag.with(Op::Shr(UNSIGNED), second, 1), dag.with(Op::Xor, within, 63));
    let (upper, lower) = (dag.apply(Op::Shl, &[first, within]), dag.apply(Op::Shr(UNSIGNED), &[second, rest]));
    let bits = dag.or(upper, lower);
    let bits = dag.with(Op::Shr(UNSIGNED), bits, 11);
    let whole = dag.convert(Op::IntToFloat(UNSIGNED, Rounding::Nearest), Type::F64, Type::I64, &[bits]);
    let is_huge = dag.compare_with(Relation::Ge, UNSIGNED, exponent, 1968);
    let [raised, plain] = [128 - 53, -53].map(|it: i32| dag.word(it as u32));
    let scale = dag.select(is_huge, raised, plain);
    let scale = dag.apply(Op::Sub, &[scale, start]);
    dag.own(Own::Ldexp, Type::F64, &[whole, scale])
}

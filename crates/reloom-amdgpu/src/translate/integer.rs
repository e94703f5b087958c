//! Integer arithmetic.

use reloom_flow::{Dag, Id, Kind};
use reloom_ir::{Op, Relation, Sign, Type};

use super::bits::then;
use super::{Opcodes, Translated, Translator};
use crate::program::destinations;
use crate::values::Build;

pub const OPCODES: Opcodes = &[
    ("v_{add,sub}_nc_{i,u}{16,32} v_subrev_nc_u{16,32} v_dual_add_nc_u32 s_{add,sub}_nc_u64", add),
    ("v_{add,sub,subrev}_co{,_ci}_u32 s_{add,addc,sub,subb}_u32 s_{add,sub}_co{,_ci}_u32", add_with_carry),
    ("s_{add,sub}{,_co}_i32 s_addk{,_co}_i32", add_signed),
    ("v_add3_u32", |t| t.compute(|dag, terms: [Id; 3]| dag.sum(&terms))),
    ("v_xad_u32", |t| t.compute(|dag, [a, b, c]| then(dag, Op::Xor, [a, b], Op::Add, c))),
    ("v_mul_lo_u{16,32} s_mul_{i32,u64}", |t| t.compute(|dag, factors: [Id; 2]| dag.apply(Op::Mul, &factors))),
    ("s_mulk_i32", |t| {
        let factors = t.with_short_immediate()?;
        let product = t.dag().apply(Op::Mul, &factors);
        t.write(product)
    }),
    ("{s,v}_mul_hi_{i,u}32 v_mul_hi_i32_i24 v_mul_hi_u32_u24", |t| multiply(t, Op::MulHigh(t.sign()))),
    ("v_{mul,mad}_i32_i24 v_{mul,mad}_u32_u24 v_mad{,_legacy}_{i,u}16 v_mad_i32_i16 v_mad_u32_u16", |t| {
        multiply(t, Op::Mul)
    }),
    ("v_mad{,_co}_i64_i32 v_mad{,_co}_u64_u32", multiply_wide),
    ("{s,v}_{min,max}_{i,u}32 v_{min,max}_{i,u}16", extreme),
    ("v_{min3,max3,med3}_{i,u}{16,32} v_{minmax,maxmin}_{i,u}32", |t| {
        let (opcode, sign) = (t.instruction.opcode, t.sign());
        t.compute(|dag, values| of_three(dag, opcode, dag.width(values[0]), [Op::Min(sign), Op::Max(sign)], values))
    }),
    ("s_abs_i32 s_absdiff_i32", |t| {
        let value = if t.is("diff") {
            t.sources::<2>(Type::I32).map(|it| t.dag().apply(Op::Sub, &it))?
        } else {
            t.source(Type::I32)?
        };
        let magnitude = t.dag().apply(Op::Abs, &[value]);
        t.write_tested(magnitude)
    }),
    ("v_sad_u{8,16,32}", sum_of_distances),
    ("v_dot4_i32_iu8 v_dot4_u32_u8 v_dot8_i32_iu4 v_dot8_u32_u4 v_dot4{,acc}_i32_i8 v_dot8{,acc}_i32_i4", dot),
];

/// Of floats too.
pub fn of_three(dag: &mut Dag, opcode: &str, ty: Type, [min, max]: [Op; 2], [a, b, c]: [Id; 3]) -> Id {
    let mut pick = |op, a, b| dag.op(op, ty, &[a, b]);
    let (first, second) = match opcode.split('_').nth(1) {
        Some("min3") => (min, min),
        Some("max3") => (max, max),
        Some("minmax") => (min, max),
        Some("maxmin") => (max, min),
        _ => {
            let (least, most) = (pick(min, a, b), pick(max, a, b));
            let bounded = pick(min, most, c);
            return pick(max, least, bounded);
        }
    };
    let inner = pick(first, a, b);
    pick(second, inner, c)
}

/// Adds or subtracts, and gives the nearest value that the type has.
pub fn saturating(dag: &mut Dag, op: Op, sign: Sign, operands: [Id; 2]) -> Id {
    let ty = dag.width(operands[0]);
    let wide = operands.map(|it| dag.resize(it, if ty == Type::I32 { Type::I64 } else { Type::I32 }, sign));
    let exact = dag.apply(op, &wide);
    narrowed(dag, exact, ty, sign)
}

/// The nearest value of the type to a wider, signed one.
pub fn narrowed(dag: &mut Dag, exact: Id, ty: Type, sign: Sign) -> Id {
    let most = (ty.mask() >> u32::from(sign == Sign::Signed)) as i64;
    let clamped = dag.bounded(exact, if sign == Sign::Signed { !most } else { 0 }, most);
    dag.resize(clamped, ty, sign)
}

impl Translator<'_> {
    /// The register and the 16-bit number of an instruction with a `k` in its name.
    pub(super) fn with_short_immediate(&mut self) -> Translated<[Id; 2]> {
        let bits = Type::I16.number(self.immediate(1)? as u64, self.sign());
        Ok([self.read(0, Type::I32)?, self.dag().word(bits as u32)])
    }

    fn terms(&mut self) -> Translated<(Op, [Id; 2])> {
        let [a, b] = self.sources(self.ty())?;
        Ok((if self.is("_sub") { Op::Sub } else { Op::Add }, if self.is("rev") { [b, a] } else { [a, b] }))
    }
}

fn add(t: &mut Translator) -> Translated {
    let ((op, terms), sign) = (t.terms()?, t.sign());
    let value = if !t.is_scalar() && t.flag("clamp") {
        saturating(t.dag(), op, sign, terms)
    } else {
        t.dag().apply(op, &terms)
    };
    t.write(value)
}

fn add_signed(t: &mut Translator) -> Translated {
    let (op, terms) = if t.is("addk") { (Op::Add, t.with_short_immediate()?) } else { t.terms()? };
    let dag = t.dag();
    let (value, wide) = (dag.apply(op, &terms), terms.map(|it| dag.resize(it, Type::I64, Sign::Signed)));
    let (exact, kept) = (dag.apply(op, &wide), dag.resize(value, Type::I64, Sign::Signed));
    let overflows = dag.compare(Relation::Ne, Sign::Signed, exact, kept);
    t.set_condition_code(overflows);
    t.write(value)
}

/// A subtraction adds the complement, and borrows where that does not carry.
fn add_with_carry(t: &mut Translator) -> Translated {
    t.next_source = destinations(t.instruction);
    let (op, [a, b]) = t.terms()?;
    let incoming = match t.is("_ci_") || t.is("addc") || t.is("subb") {
        true => Some(if t.is_scalar() { t.condition_code() } else { t.mask()? }),
        false => None,
    };
    let (dag, subtracts) = (t.dag(), op == Op::Sub);
    let (value, carry) = match incoming {
        None => (
            dag.apply(op, &[a, b]),
            dag.make(Kind::Carry([false, subtracts, false], 1), Type::Bool, &[a, b, Dag::ZERO]),
        ),
        Some(flag) => {
            let (b, carry) = if subtracts { (dag.not(b), dag.not(flag)) } else { (b, flag) };
            let terms = [a, b, carry].map(|it| dag.resize(it, Type::I64, Sign::Unsigned));
            let exact = dag.sum(&terms);
            (
                dag.make(Kind::AddCarries, Type::I32, &[a, b, Dag::ZERO, carry, Dag::FALSE]),
                dag.compare_with(Relation::Gt, Sign::Unsigned, exact, u32::MAX.into()),
            )
        }
    };
    let outgoing = if subtracts { dag.not(carry) } else { carry };
    match t.is_scalar() {
        true => t.set_condition_code(outgoing),
        false => t.write_mask(1, outgoing)?,
    }
    t.write(value)
}

fn multiply(t: &mut Translator, op: Op) -> Translated {
    let (sign, (result, _), is_short) = (t.sign(), t.result_type(), t.is("24"));
    let factors = t.sources::<2>(t.ty())?.map(|factor| match is_short {
        true => super::bits::lowest_bits(t.dag(), factor, 24, sign),
        false => t.dag().resize(factor, result, sign),
    });
    let mut value = t.dag().apply(op, &factors);
    if t.is("_mad") {
        let addend = t.source(result)?;
        value = t.dag().sum(&[value, addend]);
    }
    t.write(value)
}

/// The lower word is computed on its own, because the addend's upper word is often whatever a register happens to hold.
fn multiply_wide(t: &mut Translator) -> Translated {
    t.next_source += 1;
    let (sign, factors, addend) = (t.sign(), t.sources::<2>(Type::I32)?, t.source(Type::I64)?);
    let dag = t.dag();
    let (wide, low_addend) = (factors.map(|it| dag.resize(it, Type::I64, sign)), dag.low(addend));
    let (whole, low) = (then(dag, Op::Mul, wide, Op::Add, addend), then(dag, Op::Mul, factors, Op::Add, low_addend));
    let (high, mut carries) = (dag.high(whole), dag.compare(Relation::Lt, Sign::Unsigned, whole, addend));
    if sign == Sign::Signed {
        // Bit 64 of the sum, to which each term's sign adds.
        let product = dag.apply(Op::Mul, &wide);
        let signs = [product, addend].map(|it| dag.compare_with(Relation::Lt, sign, it, 0));
        carries = then(dag, Op::Xor, signs, Op::Xor, carries);
    }
    t.write_mask(1, carries)?;
    let first = t.registers(0, 2)?;
    t.set(first, low);
    t.set(first.plus(1), high);
    Ok(())
}

fn extreme(t: &mut Translator) -> Translated {
    let (sign, [a, b]) = (t.sign(), t.sources(t.ty())?);
    let (op, relation) = if t.is("min") { (Op::Min(sign), Relation::Lt) } else { (Op::Max(sign), Relation::Ge) };
    if t.is_scalar() {
        let picks_first = t.dag().compare(relation, sign, a, b);
        t.set_condition_code(picks_first);
    }
    let value = t.dag().apply(op, &[a, b]);
    t.write(value)
}

fn sum_of_distances(t: &mut Translator) -> Translated {
    let (part, [a, b, mut sum]) = (t.ty(), t.sources(Type::I32)?);
    let dag = t.dag();
    for start in (0..32).step_by(part.bits() as usize) {
        let sides = [a, b].map(|it| super::bits::field(dag, it, start, part.bits(), Sign::Unsigned));
        let least = dag.apply(Op::Min(Sign::Unsigned), &sides);
        let distance = then(dag, Op::Max(Sign::Unsigned), sides, Op::Sub, least);
        sum = dag.sum(&[sum, distance]);
    }
    t.write(sum)
}

fn dot(t: &mut Translator) -> Translated {
    let signs = t.chosen_signs()?.unwrap_or([if t.is("_i32_i") { Sign::Signed } else { Sign::Unsigned }; 2]);
    let ([a, b], saturates, has_bytes) = (t.sources(Type::I32)?, t.flag("clamp"), t.is("dot4"));
    let addend = if t.is("acc_") { t.read(0, Type::I32)? } else { t.source(Type::I32)? };
    let ((_, sign), dag) = (t.result_type(), t.dag());
    let mut sum = if saturates { Dag::ZERO } else { addend };
    if has_bytes {
        sum = dag.apply(Op::Dot4(signs[0], signs[1]), &[a, b, sum]);
    }
    for start in (0..32).step_by(4).filter(|_| !has_bytes) {
        let factors = [(a, signs[0]), (b, signs[1])].map(|(it, sign)| super::bits::field(dag, it, start, 4, sign));
        sum = then(dag, Op::Mul, factors, Op::Add, sum);
    }
    let value = if saturates { saturating(dag, Op::Add, sign, [sum, addend]) } else { sum };
    t.write(value)
}

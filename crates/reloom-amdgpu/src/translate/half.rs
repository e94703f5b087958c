//! Two 16-bit numbers in one register or two floats in a pair, and arithmetic that mixes halves with floats.

use reloom_flow::{Dag, Id};
use reloom_ir::{FloatMode, Op, Rounding, Type};

use super::bits::{shifted, then};
use super::float::{extreme, extreme_of_all};
use super::integer::saturating;
use super::{Opcodes, Translated, Translator};
use crate::listing::Value;

const STRICT: FloatMode = FloatMode::STRICT;
const CONVERT: Op = Op::FloatToFloat(Rounding::Nearest);

pub const OPCODES: Opcodes = &[
    ("v_pk_add_f{16,32}", |t| arithmetic::<2>(t, Op::FAdd)),
    ("v_pk_mul_f{16,32}", |t| arithmetic::<2>(t, Op::FMul)),
    ("v_pk_fma_f{16,32}", |t| arithmetic::<3>(t, Op::Fma)),
    ("v_pk_mov_b32", |t| {
        t.list("op_sel_hi")?;
        let words = [t.half(0, Type::I32, false)?, t.half(1, Type::I32, false)?];
        t.write_halves(words)
    }),
    ("v_pk_{min,max}{,_num,imum}_f16", |t| {
        let opcode = t.instruction.opcode;
        packed(t, |dag, operands| extreme(dag, opcode, Type::F16, operands))
    }),
    ("v_pk_{minimum,maximum}3_f16", |t| {
        let opcode = t.instruction.opcode;
        packed(t, |dag, operands| extreme_of_all(dag, opcode, Type::F16, operands))
    }),
    ("v_pk_{add,sub}_{i,u}16", |t| {
        let (op, sign, saturates) = (if t.is("add") { Op::Add } else { Op::Sub }, t.sign(), t.flag("clamp"));
        packed(t, |dag, terms| if saturates { saturating(dag, op, sign, terms) } else { dag.apply(op, &terms) })
    }),
    ("v_pk_mul_lo_u16", |t| packed(t, |dag, factors: [Id; 2]| dag.apply(Op::Mul, &factors))),
    ("v_pk_mad_{i,u}16", |t| packed(t, |dag, [a, b, c]| then(dag, Op::Mul, [a, b], Op::Add, c))),
    ("v_pk_{min,max}_{i,u}16", |t| {
        let op = if t.is("min") { Op::Min(t.sign()) } else { Op::Max(t.sign()) };
        packed(t, |dag, operands: [Id; 2]| dag.apply(op, &operands))
    }),
    ("v_pk_{lshl,lshr}rev_b16 v_pk_ashrrev_i16", |t| {
        let op = if t.is("lshl") { Op::Shl } else { Op::Shr(t.sign()) };
        packed(t, |dag, [count, value]| shifted(dag, op, value, count))
    }),
    ("v_fma_mix_f32 v_fma_mix{lo,hi}_f16", mixed),
    ("v_dot2{,acc}_f32_f16 v_dual_dot2acc_f32_f16 v_dot2_f32_bf16", dot),
];

impl Translator<'_> {
    /// What a source gives to the lower half of the result, or to the upper.
    fn half(&mut self, place: usize, ty: Type, is_high: bool) -> Translated<Id> {
        let (choice, negation) = if is_high { ("op_sel_hi", "neg_hi") } else { ("op_sel", "neg_lo") };
        let (source, is_upper) = (self.plain(place + 1)?, self.listed(choice, place)?.unwrap_or(is_high));
        let half = match source {
            _ if ty.bits() == 16 => {
                self.bits(place + 1, ty).map(|it| self.dag().part(it, 16 * u32::from(is_upper), Type::I16))?
            }
            Value::Registers(..) => self.words(place + 1, 2)?[usize::from(is_upper)],
            // The manual does not say what the upper word of a constant is.
            _ if is_upper && source != Value::Integer(0) => return Err(self.bad_modifier(choice)),
            _ => self.bits(place + 1, ty)?,
        };
        let is_negated = ty.is_float() && self.listed(negation, place)? == Some(true);
        Ok(if is_negated { self.dag().op(Op::FNeg, ty, &[half]) } else { half })
    }

    fn halves(&mut self, place: usize, ty: Type) -> Translated<[Id; 2]> {
        Ok([self.half(place, ty, false)?, self.half(place, ty, true)?])
    }

    fn write_halves(&mut self, [low, high]: [Id; 2]) -> Translated {
        let words = if self.ty().bits() == 16 { vec![self.dag().pack(low, high)] } else { vec![low, high] };
        let first = self.registers(0, words.len() as u16)?;
        (0..).zip(words).for_each(|(at, word)| self.set(first.plus(at), word));
        Ok(())
    }

    fn clamped(&mut self, ty: Type, value: Id) -> Id {
        if ty.is_float() && self.flag("clamp") { self.dag().op(Op::Saturate, ty, &[value]) } else { value }
    }
}

fn packed<const N: usize>(t: &mut Translator, make: impl Fn(&mut Dag, [Id; N]) -> Id) -> Translated {
    let (ty, mut sources) = (t.ty(), [[Dag::ZERO; 2]; N]);
    for (place, source) in sources.iter_mut().enumerate() {
        *source = t.halves(place, ty)?;
    }
    let [low, high] = [0, 1].map(|half| {
        let value = make(t.dag(), sources.map(|source| source[half]));
        t.clamped(ty, value)
    });
    t.write_halves([low, high])
}

fn arithmetic<const N: usize>(t: &mut Translator, op: fn(FloatMode) -> Op) -> Translated {
    let (ty, op) = (t.ty(), op(t.mode(t.ty())));
    packed(t, |dag, operands: [Id; N]| dag.op(op, ty, &operands))
}

/// `op_sel_hi` says which sources are halves, and `op_sel` which half.
fn mixed(t: &mut Translator) -> Translated {
    let mut operands = [Dag::ZERO; 3];
    for (place, operand) in operands.iter_mut().enumerate() {
        let (is_half, is_high) =
            (t.listed("op_sel_hi", place)? == Some(true), t.listed("op_sel", place)? == Some(true));
        let mut value = t.bits(place + 1, if is_half { Type::F16 } else { Type::F32 })?;
        if is_half {
            let half = t.dag().part(value, 16 * u32::from(is_high), Type::I16);
            value = t.dag().convert(CONVERT, Type::F32, Type::F16, &[half]);
        }
        *operand = t.signed(place + 1, Type::F32, value)?;
    }
    let (ty, mode) = (t.ty(), t.mode(Type::F32));
    let single = t.dag().op(Op::Fma(mode), Type::F32, &operands);
    let value = if ty == Type::F16 { t.dag().convert(CONVERT, ty, Type::F32, &[single]) } else { single };
    let value = t.clamped(ty, value);
    match t.plain(0)? {
        Value::Registers(register, 1) | Value::Half(register, _) if ty == Type::F16 => {
            t.set_half(register, t.is("mixhi"), value)
        }
        Value::Registers(register, 1) => t.set(register, value),
        _ => return Err(t.unexpected(0)),
    }
    Ok(())
}

fn dot(t: &mut Translator) -> Translated {
    let ty = if t.is("bf16") { Type::BF16 } else { Type::F16 };
    let (a, b) = (t.halves(0, ty)?, t.halves(1, ty)?);
    let mut sum = t.read(if t.is("acc") { 0 } else { 3 }, Type::F32)?;
    for (negation, op) in [("neg_hi", Op::FAbs), ("neg_lo", Op::FNeg)] {
        if t.listed(negation, 2)? == Some(true) {
            sum = t.dag().op(op, Type::F32, &[sum]);
        }
    }
    for half in 0..2 {
        let [a, b] = [a[half], b[half]].map(|it| t.dag().convert(CONVERT, Type::F32, ty, &[it]));
        sum = t.dag().op(Op::Fma(STRICT), Type::F32, &[a, b, sum]);
    }
    let (register, value) = (t.registers(0, 1)?, t.clamped(Type::F32, sum));
    t.set(register, value);
    Ok(())
}

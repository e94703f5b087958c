//! The matrix cores: WMMA on RDNA, and MFMA on CDNA.

use reloom_flow::{Action, Dag, Id};
use reloom_ir::{Cores, Effect, Element, Fp8, Op, Relation, Sign, WaveOp, WaveProduct};

use super::paths::{View, cell};
use super::{Opcodes, Translated, Translator};
use crate::listing::{Family, Value};

pub const OPCODES: Opcodes = &[
    (
        "v_wmma_f32_16x16x16_{f16,bf16} v_wmma_f32_16x16x16_{fp8,bf8}_{fp8,bf8} v_wmma_i32_16x16x16_iu{4,8} v_wmma_i32_16x16x32_iu4",
        wmma,
    ),
    (
        "v_mfma_f32_{32x32x2,16x16x4,32x32x1_2b,16x16x1_4b,4x4x1_16b}_f32 \
         v_mfma_f32_{32x32x8,16x16x16,32x32x4_2b,16x16x4_4b,4x4x4_16b}_{f16,bf16} \
         v_mfma_i32_{32x32x16,16x16x32,32x32x4_2b,16x16x4_4b,4x4x4_16b}_i8 v_mfma_f32_{32x32x16,16x16x32}_{fp8,bf8}_{fp8,bf8} \
         v_mfma_f32_{32x32x2,16x16x4,32x32x1,16x16x1,4x4x1}f32 v_mfma_f32_{32x32x8,16x16x16,32x32x4,16x16x4,4x4x4}{f16,bf16_1k} \
         v_mfma_i32_{32x32x8,16x16x16,32x32x4,16x16x4,4x4x4}i8",
        mfma,
    ),
];

/// The size and the `k` in an opcode, and what follows them.
pub fn shape_of(opcode: &str) -> Option<(u8, u8, &str)> {
    let mut parts = opcode.splitn(4, '_').nth(3)?.splitn(3, 'x');
    let (size, rest) = (parts.next()?.parse().ok()?, parts.nth(1)?);
    let (k, types) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
    Some((size, k.parse().ok()?, types))
}

fn elements(types: &str, signs: [Sign; 2], fp8: fn(Fp8) -> Element) -> [Element; 2] {
    let mut formats = types.split('_').filter(|it| matches!(*it, "fp8" | "bf8"));
    signs.map(|sign| match formats.next() {
        Some(name) => fp8(if name == "fp8" { Fp8::E4M3 } else { Fp8::E5M2 }),
        None if types.contains("bf16") => Element::BF16,
        None if types.contains("f16") => Element::F16,
        None if types.contains("f32") => Element::F32,
        None if types.ends_with('8') => Element::Byte(sign),
        None => Element::Nibble(sign),
    })
}

fn wmma(t: &mut Translator) -> Translated {
    let (size, k, types) = shape_of(t.instruction.opcode).ok_or_else(|| t.unexpected(0))?;
    let signs = t.chosen_signs()?.unwrap_or([Sign::Unsigned; 2]);
    if t.instruction.dialect.is_wide {
        return Err(t.error("WMMA is only supported on waves of 32 lanes"));
    }
    // A factor of RDNA4's takes half as many registers.
    let count = t.operand(1)?.registers().count();
    let on = |cores| WaveProduct::new(cores, [size, k, 1], elements(types, signs, Element::Fp8));
    let is_later = t.setup.target.map_or(on(Cores::Rdna4).factor_words() == count, |_| t.setup.marks_scopes());
    let product = WaveProduct { saturates: t.flag("clamp"), ..on(if is_later { Cores::Rdna4 } else { Cores::Rdna3 }) };
    if t.guard != Dag::TRUE {
        // The manual only says what it does with every lane on.
        let (lanes, guard) = (t.ballot(t.guard), t.guard);
        let is_partial = t.dag().compare_with(Relation::Ne, Sign::Unsigned, lanes, u64::MAX);
        let fails = t.dag().apply(Op::And, &[guard, is_partial]);
        t.step(Action::Effect(Effect::Trap), fails, &[], &[]);
    }
    t.multiply_matrices(product)
}

fn mfma(t: &mut Translator) -> Translated {
    let (size, k, types) = shape_of(t.instruction.opcode).ok_or_else(|| t.unexpected(0))?;
    let factors = elements(types, [Sign::Signed; 2], Element::FiniteFp8);
    let cores = match t.instruction.dialect.family {
        Family::Cdna2 => Cores::Cdna2,
        // Its floats of 8 bits are other ones.
        Family::Cdna3 if t.setup.target != Some("gfx950") || !types.ends_with("p8") && !types.ends_with("f8") => {
            Cores::Cdna3
        }
        _ => return Err(t.error(format!("`{}` is not supported on this GPU", t.instruction.opcode))),
    };
    let blocks = if k == if factors[0] == Element::F32 { 1 } else { 4 } { 64 / size } else { 1 };
    let mut field = |name| t.setting(name).map(|it| it.unwrap_or(0).clamp(0, 16) as u8);
    let (sharing, source) = (field("cbsz")?, field("abid")?);
    // It runs in every lane, whether on or not.
    t.guard = Dag::TRUE;
    t.multiply_matrices(WaveProduct { sharing, source, ..WaveProduct::new(cores, [size, k, blocks], factors) })
}

impl Translator<'_> {
    /// The registers as they are, even where the lane is off.
    fn whole_registers(&mut self, index: usize, count: usize) -> Translated<Vec<Id>> {
        let first = self.registers(index, count as u16)?;
        if !first.is_vector() {
            return Err(self.unexpected(index));
        }
        Ok((0..count as u16).map(|at| self.path.cells[cell(first.plus(at), View::Word)]).collect())
    }

    fn multiply_matrices(&mut self, product: WaveProduct) -> Translated {
        if !product.exists() {
            return Err(self.error(format!("this form of `{}` is not supported", self.instruction.opcode)));
        }
        let (words, sums) = (product.factor_words(), product.sum_words());
        let mut operands = [self.whole_registers(1, words)?, self.whole_registers(2, words)?].concat();
        operands.extend(match self.plain(3)? {
            Value::Registers(..) => self.whole_registers(3, sums)?,
            _ => vec![self.bits(3, product.sum())?; sums],
        });
        self.whole_registers(0, sums)?;
        let (first, op) = (self.registers(0, sums as u16)?, WaveOp::Multiply(product));
        for (at, sum) in (0..).zip(self.exchange(Effect::Wave(op), &operands, &op.result_types())) {
            self.set(first.plus(at), sum);
        }
        Ok(())
    }
}

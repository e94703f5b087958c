//! The accesses of 256 bits that global memory has from sm_100 on. The graph's widest have 128.

use reloom_flow::Id;
use reloom_ir::{Access, Effect, Op, Ordering, Scope, Space, Type};

use super::memory::{brackets, policy, resolve, transfer};
use super::{Translated, Translator};
use crate::listing::{Address, Register};

const WORDS: u16 = 8;

struct Wide {
    access: Access,
    start: Id,
    policy: Option<Id>,
    /// For each word that it moves.
    registers: [Option<Register>; WORDS as usize],
}

impl Wide {
    /// Each of `halves` starts a run of registers for the words of that half which the last operand's mask has.
    fn new(t: &mut Translator, address: &Address, halves: [Register; 2]) -> Translated<Self> {
        if !t.required(&[("ENL2", true), ("EFL2", false), ("ELL2", false)])? {
            t.warnings.push(t.instruction.error("the priority of this access in the second-level cache is left out"));
        }
        let (mut access, _) = transfer(t, Space::Global)?;
        let mask = if t.peek().is_some() { t.number()? } else { 0xff };
        t.require(access.bytes() == 4 && (mask == 0xff || mask < 0xff && !access.is_strong()))?;
        let register = |word: usize| {
            let earlier = (mask & ((1 << word) - 1)) >> (word / 4 * 4);
            (mask >> word & 1 == 1).then(|| halves[word / 4].plus(earlier.count_ones() as u16))
        };
        let (start, policy) = (resolve(t, address, Space::Global)?, policy(t, address, &mut access.hints));
        Ok(Self { access, start, policy, registers: std::array::from_fn(register) })
    }

    /// Each half that is whole, and each other word alone: its access, its address and its registers.
    fn pieces(&self, t: &mut Translator) -> Vec<(Access, Id, Vec<Register>)> {
        let mut pieces = Vec::new();
        for (half, registers) in self.registers.chunks(4).enumerate() {
            let lanes = if registers.contains(&None) { 1 } else { 4 };
            for (index, piece) in registers.chunks(lanes).enumerate().filter(|(_, it)| it[0].is_some()) {
                let address = t.dag().with(Op::Add, self.start, (half * 16 + index * 4) as u64);
                let access = Access { lanes: lanes as u8, ..self.access };
                pieces.push((access, address, piece.iter().flatten().copied().collect()));
            }
        }
        pieces
    }

    /// The modifiers of a strong access, which may not be split and so stays as inline PTX.
    fn whole(&self) -> Option<&'static str> {
        match (self.access.ordering, self.access.scope) {
            (Ordering::Weak, _) => None,
            (Ordering::Volatile, _) => Some("volatile.global.v8.b32"),
            (_, Scope::Block) => Some("relaxed.cta.global.v8.b32"),
            _ => Some("relaxed.gpu.global.v8.b32"),
        }
    }
}

pub fn load(t: &mut Translator) -> Translated {
    let (upper, lower, address) = (t.register()?, t.register()?, brackets(t)?);
    let wide = Wide::new(t, address, [lower, upper])?;
    if let Some(modifiers) = wide.whole() {
        let template = format!("ld.{modifiers} {{%0, %1, %2, %3, %4, %5, %6, %7}}, [%8];");
        let words = t.inline_ptx("LDG.256", template, &[Type::I32; WORDS as usize], &[wide.start]);
        wide.registers.into_iter().flatten().zip(words).for_each(|(register, word)| t.write(register, word));
        return Ok(());
    }
    for (access, address, registers) in wide.pieces(t) {
        let operands: Vec<Id> = [address].into_iter().chain(wide.policy).collect();
        let words = t.effect(Effect::Load(access), &[Type::I32; 4][..registers.len()], &operands);
        registers.into_iter().zip(words).for_each(|(register, word)| t.write(register, word));
    }
    Ok(())
}

pub fn store(t: &mut Translator) -> Translated {
    let (address, halves) = (brackets(t)?, [t.register()?, t.register()?]);
    let wide = Wide::new(t, address, halves)?;
    if let Some(modifiers) = wide.whole() {
        let words = wide.registers.into_iter().flatten().map(|register| t.read(register));
        let operands: Vec<Id> = [wide.start].into_iter().chain(words).collect();
        t.inline_ptx("STG.256", format!("st.{modifiers} [%0], {{%1, %2, %3, %4, %5, %6, %7, %8}};"), &[], &operands);
        return Ok(());
    }
    for (access, address, registers) in wide.pieces(t) {
        let words = registers.into_iter().map(|register| t.read(register));
        let operands: Vec<Id> = [address].into_iter().chain(words).chain(wide.policy).collect();
        t.effect(Effect::Store(access), &[], &operands);
    }
    Ok(())
}

//! CDNA's SDWA, with which an instruction reads and writes a byte or a half of a register.

use reloom_flow::Id;
use reloom_ir::{Op, Sign, Type};

use super::bits::{field, lowest_bits};
use super::{Translated, Translator};
use crate::listing::SIGN_EXTENSIONS;
use crate::values::Build;

impl Translator<'_> {
    /// The first bit and the width that this modifier chooses.
    fn part(&mut self, name: &str) -> Translated<Option<(u32, u32)>> {
        let Some(choice) = self.modifier(name) else { return Ok(None) };
        let names = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
        match names.iter().position(|&it| it == choice).ok_or_else(|| self.bad_modifier(name))? as u32 {
            byte @ 0..4 => Ok(Some((8 * byte, 8))),
            half @ 4..6 => Ok(Some((16 * (half - 4), 16))),
            _ => Ok(Some((0, 32))),
        }
    }

    /// What the source at this place, which is the operand with this index, takes of a word.
    pub(super) fn part_of_source(&mut self, place: usize, index: usize, word: Id) -> Translated<Id> {
        let Some(name) = ["src0_sel", "src1_sel"].get(place).filter(|_| self.out.flow.dag.width(word) == Type::I32)
        else {
            return Ok(word);
        };
        let Some((start, width)) = self.part(name)? else { return Ok(word) };
        let extends = SIGN_EXTENSIONS.get(index).is_some_and(|it| self.flag(it));
        Ok(field(self.dag(), word, start, width, if extends { Sign::Signed } else { Sign::Unsigned }))
    }

    /// Writes the result if it goes to a part of its register, and says whether it did.
    pub(super) fn write_part(&mut self, value: Id) -> Translated<bool> {
        let Some((start, width)) = self.part("dst_sel")? else { return Ok(false) };
        let (register, rest) = (self.registers(0, 1)?, self.modifier("dst_unused"));
        let (old, dag) = (self.word_of(register), self.dag());
        let sign = if rest == Some("UNUSED_SEXT") { Sign::Signed } else { Sign::Unsigned };
        let word = dag.resize(value, Type::I32, Sign::Unsigned);
        let bits = lowest_bits(dag, word, width, sign);
        let placed = dag.with(Op::Shl, bits, start.into());
        let whole = match rest {
            Some("UNUSED_PAD" | "UNUSED_SEXT") => placed,
            // The assembler's default.
            Some("UNUSED_PRESERVE") | None => {
                let kept = dag.with(Op::And, old, !(((1u64 << width) - 1) << start));
                dag.or(kept, placed)
            }
            Some(_) => return Err(self.bad_modifier("dst_unused")),
        };
        self.set(register, whole);
        Ok(true)
    }
}

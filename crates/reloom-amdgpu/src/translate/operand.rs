//! Reads and writes operands, and takes modifiers.

use reloom_flow::{Dag, Id};
use reloom_ir::{Diagnostic, FloatMode, Op, Sign, Type};

use smallvec::SmallVec;

use super::paths::{View, cell};
use super::{Translated, Translator};
use crate::listing::{Operand, Register, Value, integer};
use crate::program::writes_unnamed_vcc;
use crate::restore::given;
use crate::values::{Build, Own};

/// The integers that an instruction holds without a literal.
const INLINE_INTEGERS: std::ops::RangeInclusive<i64> = -16..=64;

/// What a part of an opcode such as `u24` or `f64` says.
fn suffix_type(part: &str) -> Option<(Type, Sign)> {
    let (letter, bits) = (part.get(..1)?, part.get(1..)?.parse::<u32>().ok()?);
    let ty = match (letter, bits) {
        ("f", 16) => Type::F16,
        ("f", 32) => Type::F32,
        ("f", 64) => Type::F64,
        ("b" | "i" | "u", 24) => Type::I32,
        ("b" | "i" | "u", _) => Type::integer(bits)?,
        _ => return None,
    };
    Some((ty, if letter == "i" { Sign::Signed } else { Sign::Unsigned }))
}

impl<'a> Translator<'a> {
    fn types(&self) -> impl DoubleEndedIterator<Item = (Type, Sign)> {
        self.instruction.opcode.split('_').filter_map(suffix_type)
    }

    /// The last type in the opcode, which is that of its sources.
    pub(super) fn ty(&self) -> Type {
        self.types().next_back().map_or(Type::I32, |(ty, _)| ty)
    }

    pub(super) fn sign(&self) -> Sign {
        self.types().next_back().map_or(Sign::Unsigned, |(_, sign)| sign)
    }

    /// The first type in the opcode.
    pub(super) fn result_type(&self) -> (Type, Sign) {
        self.types().next().unwrap_or((Type::I32, Sign::Unsigned))
    }

    pub(super) fn mode(&self, ty: Type) -> FloatMode {
        FloatMode { flush: ty == Type::F32 && self.path.flushes, ..FloatMode::STRICT }
    }

    /// For operations that have no mode of their own.
    pub(super) fn flushed(&mut self, ty: Type, value: Id) -> Id {
        if self.mode(ty).flush { self.dag().op(Op::Flush, ty, &[value]) } else { value }
    }

    pub(super) fn modifier(&mut self, name: &str) -> Option<&'a str> {
        let index = self.instruction.modifiers.iter().take(64).position(|&(known, _)| known == name)?;
        self.used_modifiers |= 1 << index;
        let (_, value) = self.instruction.modifiers[index];
        Some(value)
    }

    pub(super) fn flag(&mut self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    pub(super) fn bad_modifier(&self, name: &str) -> Diagnostic {
        self.error(format!("this `{name}` is not supported on `{}`", self.instruction.opcode))
    }

    pub(super) fn setting(&mut self, name: &str) -> Translated<Option<i64>> {
        self.modifier(name).map(|text| integer(text).ok_or_else(|| self.bad_modifier(name))).transpose()
    }

    /// A modifier such as `op_sel:[0,1,0]`.
    pub(super) fn list(&mut self, name: &str) -> Translated<Option<Vec<i64>>> {
        let items = |text: &str| {
            text.strip_prefix('[')?
                .strip_suffix(']')?
                .split(',')
                .map(|it| integer(it.trim()))
                .collect::<Option<Vec<_>>>()
        };
        self.modifier(name).map(|text| items(text).ok_or_else(|| self.bad_modifier(name))).transpose()
    }

    pub(super) fn listed(&mut self, name: &str, index: usize) -> Translated<Option<bool>> {
        Ok(self.list(name)?.and_then(|list| list.get(index).map(|&it| it != 0)))
    }

    /// Those of a product's factors, where an opcode with `_iu` leaves them to `neg_lo`.
    pub(super) fn chosen_signs(&mut self) -> Translated<Option<[Sign; 2]>> {
        if !self.is("_iu") {
            return Ok(None);
        }
        let are_signed = [self.listed("neg_lo", 0)?, self.listed("neg_lo", 1)?];
        Ok(Some(are_signed.map(|it| if it == Some(true) { Sign::Signed } else { Sign::Unsigned })))
    }

    pub(super) fn unexpected(&self, index: usize) -> Diagnostic {
        let wide = |value| !self.is_wide() && matches!(value, Value::Registers(Register::VCC | Register::EXEC, 2));
        match self.instruction.value(index) {
            Some(value) if wide(value) => self.error("this mask is for 64 lanes, and the kernel's waves have 32"),
            Some(_) => self.error(format!("operand {} is not supported on `{}`", index + 1, self.instruction.opcode)),
            None => self.error(format!("`{}` lacks operand {}", self.instruction.opcode, index + 1)),
        }
    }

    pub(super) fn operand(&mut self, index: usize) -> Translated<Operand<'a>> {
        self.used_operands |= 1 << index;
        self.instruction.operands.get(index).copied().ok_or_else(|| self.unexpected(index))
    }

    /// An operand that has no sign on it.
    pub(super) fn plain(&mut self, index: usize) -> Translated<Value<'a>> {
        let operand = self.operand(index)?;
        if operand.is_negated || operand.is_absolute { Err(self.unexpected(index)) } else { Ok(operand.value) }
    }

    pub(super) fn registers(&mut self, index: usize, count: u16) -> Translated<Register> {
        match self.plain(index)? {
            Value::Registers(first, found) if found == count && (count != 2 || self.is_pair(first)) => Ok(first),
            _ => Err(self.unexpected(index)),
        }
    }

    /// Whether two registers from this one on can be one operand.
    fn is_pair(&self, first: Register) -> bool {
        if self.is_wide() { first.is_vector() || first == first.pair() } else { first != Register::EXEC }
    }

    pub(super) fn immediate(&mut self, index: usize) -> Translated<i64> {
        let Value::Integer(value) = self.plain(index)? else { return Err(self.unexpected(index)) };
        Ok(value)
    }

    /// A vector register is read as it is where the lane is on.
    pub(super) fn word_of(&mut self, register: Register) -> Id {
        if self.mask_of(register) == Register::EXEC {
            let whole = self.whole_mask(Register::EXEC);
            return self.dag().part(whole, 32 * u32::from(register.0 % 2), Type::I32);
        }
        let (dag, word) = (&self.out.flow.dag, self.path.cells[cell(register, View::Word)]);
        match register.is_vector() {
            true => self.path.facts.iter().chain([&self.guard]).fold(word, |word, &fact| dag.under(fact, word)),
            false => word,
        }
    }

    pub(super) fn words(&mut self, index: usize, count: u16) -> Translated<Vec<Id>> {
        let first = self.registers(index, count)?;
        if (first, count) == (Register::EXEC, 2) {
            let whole = self.whole_mask(first);
            return Ok(self.mask_words(whole).to_vec());
        }
        Ok((0..count).map(|at| self.word_of(first.plus(at))).collect())
    }

    /// The mask that starts at this register, with a bit for each lane of the wave.
    pub(super) fn whole_mask(&mut self, first: Register) -> Id {
        if first == Register::EXEC {
            return self.ballot(self.path.cells[cell(first, View::Bit)]);
        }
        let low = self.word_of(first);
        if !self.is_wide() {
            return low;
        }
        let high = self.word_of(first.plus(1));
        self.dag().pack(low, high)
    }

    pub(super) fn mask_words(&mut self, whole: Id) -> SmallVec<[Id; 2]> {
        (0..self.setup.dialect.mask_words()).map(|at| self.dag().part(whole, 32 * u32::from(at), Type::I32)).collect()
    }

    /// The operand's bits, whatever signs it has on it.
    pub(super) fn bits(&mut self, index: usize, ty: Type) -> Translated<Id> {
        let is_wide = ty.bits() == 64;
        let value = match self.operand(index)?.value {
            Value::Registers(Register::EXEC, 2) if is_wide && self.is_wide() => self.whole_mask(Register::EXEC),
            Value::Registers(first, 2) if is_wide && self.is_pair(first) => {
                let (low, high) = (self.word_of(first), self.word_of(first.plus(1)));
                self.dag().pack(low, high)
            }
            Value::Registers(register, 1) if !is_wide => self.word_of(register),
            Value::Half(register, is_high) if ty.bits() <= 16 => {
                let word = self.word_of(register);
                self.dag().part(word, 16 * u32::from(is_high), Type::I16)
            }
            Value::Integer(bits)
                if is_wide
                    && !INLINE_INTEGERS.contains(&bits)
                    && (i32::MIN.into()..=u32::MAX.into()).contains(&bits) =>
            {
                let extended =
                    if ty.is_float() { bits << 32 } else { Type::I32.number(bits as u64, self.sign()) as i64 };
                self.dag().constant(ty, extended as u64)
            }
            Value::Integer(bits) => self.dag().constant(ty.as_integer().max(Type::I32), bits as u64),
            Value::Float(bits) => {
                let float = if ty.is_float() { ty } else { [Type::F32, Type::F64][usize::from(is_wide)] };
                let number = self.dag().number(float, f64::from_bits(bits));
                self.dag().resize(number, ty.as_integer().max(Type::I32), Sign::Unsigned)
            }
            Value::Nothing => self.dag().constant(ty.as_integer().max(Type::I32), 0),
            Value::Name(name @ ("src_shared_base" | "src_private_base")) if is_wide => {
                let aperture = if name == "src_shared_base" { Own::SharedAperture } else { Own::ScratchAperture };
                let high = self.dag().own(aperture, Type::I32, &[]);
                self.dag().pack(Dag::ZERO, high)
            }
            _ => return Err(self.unexpected(index)),
        };
        Ok(value)
    }

    /// Applies `-` and `|..|`.
    pub(super) fn signed(&mut self, index: usize, ty: Type, mut value: Id) -> Translated<Id> {
        let operand = self.operand(index)?;
        for (is_set, op) in [(operand.is_absolute, Op::FAbs), (operand.is_negated, Op::FNeg)] {
            if is_set && !ty.is_float() {
                return Err(self.unexpected(index));
            }
            value = if is_set { self.dag().op(op, ty, &[value]) } else { value };
        }
        Ok(value)
    }

    pub(super) fn read(&mut self, index: usize, ty: Type) -> Translated<Id> {
        let word = self.bits(index, ty)?;
        let value = self.dag().resize(word, ty, Sign::Unsigned);
        self.signed(index, ty, value)
    }

    /// The next source of an arithmetic instruction. The first may come from another lane, and any from an upper half.
    pub(super) fn source(&mut self, ty: Type) -> Translated<Id> {
        let (index, place) = (self.next_source, self.sources_read);
        (self.next_source, self.sources_read) = (index + 1, place + 1);
        let mut is_high = self.listed("op_sel", place)? == Some(true);
        let mut word = match self.operand(index)?.value {
            Value::Half(register, is_upper) if ty.bits() == 16 => {
                is_high |= is_upper;
                self.word_of(register)
            }
            _ => self.bits(index, ty)?,
        };
        if place == 0 && ty.bits() <= 32 {
            word = self.shared_between_lanes(word)?;
        }
        word = self.part_of_source(place, index, word)?;
        if is_high && ty.bits() != 16 {
            return Err(self.bad_modifier("op_sel"));
        }
        let value = self.dag().part(word, 16 * u32::from(is_high), ty.as_integer());
        self.signed(index, ty, value)
    }

    pub(super) fn sources<const N: usize>(&mut self, ty: Type) -> Translated<[Id; N]> {
        let mut values = [Dag::ZERO; N];
        for value in &mut values {
            *value = self.source(ty)?;
        }
        Ok(values)
    }

    /// This lane's bit of a scalar operand, or of its next register. With 64 lanes, that of a word only counts in the
    /// warp that the word is for.
    pub(super) fn lane_bit(&mut self, index: usize, part: u16) -> Translated<Id> {
        if let Value::Registers(first, _) = self.plain(index)? {
            return Ok(self.path.cells[cell(self.mask_of(first.plus(part)), View::Bit)]);
        }
        let whole = self.bits(index, self.ty())?;
        let word = self.dag().part(whole, 32 * u32::from(part), Type::I32);
        Ok(self.dag().own(Own::LaneBit, Type::Bool, &[word]))
    }

    /// The mask that a vector instruction reads, which is `VCC` if it names no more operands.
    pub(super) fn mask(&mut self) -> Translated<Id> {
        let bit = match self.instruction.value(self.next_source) {
            None => self.path.cells[cell(Register::VCC, View::Bit)],
            Some(Value::Registers(register, count)) if self.is_mask(register, count) => {
                self.lane_bit(self.next_source, 0)?
            }
            Some(Value::Integer(bits)) if !self.is_wide() || matches!(bits, -1 | 0) => {
                self.lane_bit(self.next_source, 0)?
            }
            Some(_) => return Err(self.unexpected(self.next_source)),
        };
        Ok(given(&mut self.out.flow.dag, &[self.guard], bit))
    }

    pub(super) fn condition_code(&self) -> Id {
        self.path.cells[cell(Register::SCC, View::Bit)]
    }

    pub(super) fn set_condition_code(&mut self, condition: Id) {
        self.writes.push((cell(Register::SCC, View::Bit), condition));
    }

    fn is_mask(&self, first: Register, count: u16) -> bool {
        !first.is_vector() && count == self.setup.dialect.mask_words() && self.mask_of(first) == first
    }

    fn set_word(&mut self, register: Register, word: Id) {
        self.writes.extend((self.mask_of(register) != Register::EXEC).then_some((cell(register, View::Word), word)));
    }

    /// With 64 lanes, the other warp keeps the bit that it has from the pair's other word.
    pub(super) fn set_views(&mut self, register: Register, word: Id, mut bit: Id) {
        let index = cell(self.mask_of(register), View::Bit);
        if self.is_wide() && register < Register::FIRST_SLOT {
            let pending = self.writes.iter().rfind(|&&(cell, _)| cell == index);
            let (old, is_upper) = (pending.map_or(self.path.cells[index], |&(_, it)| it), self.is_upper_half());
            let dag = self.dag();
            let sides = [dag.not(is_upper), is_upper];
            let bits = if register == register.pair() { [bit, old] } else { [old, bit] };
            let [lower, upper] = [0, 1].map(|at| given(dag, &sides[at..=at], dag.under(sides[at], bits[at])));
            bit = dag.select(is_upper, upper, lower);
        }
        self.writes.push((index, bit));
        self.set_word(register, word);
    }

    /// All the words of a mask at once.
    pub(super) fn set_whole_mask(&mut self, first: Register, words: &[Id], bit: Id) {
        self.writes.push((cell(first, View::Bit), bit));
        (0..).zip(words).for_each(|(at, &word)| self.set_word(first.plus(at), word));
    }

    /// Lanes that are off give a zero.
    pub(super) fn set_mask(&mut self, register: Register, condition: Id) {
        let bit = self.out.flow.dag.and(self.guard, condition);
        let whole = (register != Register::EXEC).then(|| self.ballot(bit));
        let words = whole.map(|it| self.mask_words(it)).unwrap_or_default();
        self.set_whole_mask(register, &words, bit);
    }

    pub(super) fn write_mask(&mut self, index: usize, condition: Id) -> Translated {
        let is_unnamed = writes_unnamed_vcc(self.instruction);
        match if is_unnamed {
            Value::Registers(Register::VCC, self.setup.dialect.mask_words())
        } else {
            self.plain(index)?
        } {
            Value::Registers(register, count) if self.is_mask(register, count) => self.set_mask(register, condition),
            Value::Nothing => {}
            _ => return Err(self.unexpected(index)),
        }
        Ok(())
    }

    pub(super) fn set(&mut self, register: Register, word: Id) {
        let dag = &mut self.out.flow.dag;
        if register.is_vector() {
            let index = cell(register, View::Word);
            self.writes.push((index, dag.select(self.guard, word, self.path.cells[index])));
        } else {
            let bit = dag.own(Own::LaneBit, Type::Bool, &[word]);
            self.set_views(register, word, bit);
        }
    }

    /// The other half keeps its value.
    pub(super) fn set_half(&mut self, register: Register, is_high: bool, value: Id) {
        let old = self.word_of(register);
        let dag = self.dag();
        let halves = if is_high { [dag.low(old), value] } else { [value, dag.high(old)] };
        let word = dag.pack(halves[0], halves[1]);
        self.set(register, word);
    }

    /// On CDNA only the instructions that have `op_sel` do, and the others clear the upper half.
    fn keeps_other_half(&self) -> bool {
        !self.setup.dialect.is_cdna() || self.sources_read == 3 && !self.is("legacy") || self.is("_nc_i16")
    }

    /// Writes the first operand.
    pub(super) fn write(&mut self, value: Id) -> Translated {
        if self.write_part(value)? {
            return Ok(());
        }
        let width = self.dag().width(value);
        let is_high =
            self.list("op_sel")?.filter(|it| it.len() > self.sources_read).is_some_and(|it| it.last() == Some(&1));
        match (self.plain(0)?, width) {
            (Value::Nothing, _) => {}
            (Value::Half(register, is_upper), Type::I16) => self.set_half(register, is_high || is_upper, value),
            (Value::Registers(register, 1), Type::I16) if register.is_vector() && self.keeps_other_half() => {
                self.set_half(register, is_high, value)
            }
            _ if is_high => return Err(self.bad_modifier("op_sel")),
            (Value::Registers(register, 1), Type::I16 | Type::I32) => {
                let word = self.dag().resize(value, Type::I32, Sign::Unsigned);
                self.set(register, word);
            }
            (Value::Registers(first, 2), Type::I64) if self.is_pair(first) => {
                let (low, high) = (self.dag().low(value), self.dag().high(value));
                self.set(first, low);
                self.set(first.plus(1), high);
            }
            _ => return Err(self.unexpected(0)),
        }
        Ok(())
    }

    /// A scalar instruction also says whether the result is not zero.
    pub(super) fn write_tested(&mut self, value: Id) -> Translated {
        if self.is_scalar() {
            let is_zero = self.dag().is_zero(value);
            let is_nonzero = self.dag().not(is_zero);
            self.set_condition_code(is_nonzero);
        }
        self.write(value)
    }

    /// Applies the multiplier and the clamp that a float result can have.
    pub(super) fn write_float(&mut self, ty: Type, mut value: Id) -> Translated {
        let factor = match (self.setting("mul")?, self.setting("div")?) {
            (None | Some(1), None | Some(1)) => None,
            (Some(factor @ (2 | 4)), None) => Some(factor as f64),
            (None, Some(2)) => Some(0.5),
            _ => return Err(self.bad_modifier("mul")),
        };
        if factor.is_some() && self.setup.field("ieee_mode") != Some(0) {
            return Err(self.error("a multiplier on a result is only supported outside IEEE mode"));
        }
        value = factor.map_or(value, |factor| self.dag().times(ty, value, factor));
        if self.flag("clamp") {
            value = self.dag().op(Op::Saturate, ty, &[value]);
        }
        self.write(value)
    }

    /// Reads `N` sources of the opcode's type, and writes what is made of them.
    pub(super) fn compute<const N: usize>(&mut self, make: impl FnOnce(&mut Dag, [Id; N]) -> Id) -> Translated {
        let ty = self.ty();
        let sources = self.sources(ty)?;
        let value = make(self.dag(), sources);
        if ty.is_float() { self.write_float(ty, value) } else { self.write(value) }
    }
}

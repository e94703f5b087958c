//! Takes an instruction's operands in order, each as the type that the instruction wants.

use reloom_ir::{Axis, Builtin, Diagnostic, Op, Relation, Sign, Type, eval};

use super::{Translated, Translator};
use crate::listing::{Address, Form, Operand, Register, integer};
use crate::target::{LITERAL_BANK, NAMED_BANK, RANK_BANK, literal};
use reloom_flow::{Action, Dag, Id, Kind};

/// An operand of a sum. The carry of a negated one differs from that of its negation.
#[derive(Clone, Copy)]
pub struct Addend {
    pub value: Id,
    pub negated: bool,
}

impl Addend {
    pub fn plain(value: Id) -> Self {
        Self { value, negated: false }
    }

    pub fn signed(self, dag: &mut Dag) -> Id {
        if self.negated { dag.apply(Op::Neg, &[self.value]) } else { self.value }
    }
}

impl<'a> Translator<'a> {
    pub(super) fn unexpected(&self, operand: &Operand) -> Diagnostic {
        let form = self.unsupported();
        Diagnostic { message: format!("{form}, with the operand `{}`", operand.text), ..form }
    }

    pub(super) fn peek(&self) -> Option<&'a Operand<'a>> {
        self.instruction.operands.get(self.next_operand)
    }

    pub(super) fn operand(&mut self) -> Translated<&'a Operand<'a>> {
        let missing = || self.instruction.error(format!("`{}` has too few operands", self.instruction.opcode));
        let operand = self.peek().ok_or_else(missing)?;
        self.next_operand += 1;
        Ok(operand)
    }

    pub(super) fn skip_operands(&mut self) {
        self.next_operand = self.instruction.operands.len();
    }

    pub(super) fn at_predicate(&self) -> bool {
        self.peek().and_then(Operand::register).is_some_and(Register::is_predicate)
    }

    fn bare_register(&mut self, is_predicate: bool) -> Translated<Register> {
        let operand = self.operand()?;
        let is_bare = !(operand.negated || operand.inverted || operand.absolute) && operand.suffix.is_empty();
        let register = operand.register().filter(|it| is_bare && it.is_predicate() == is_predicate);
        register.ok_or_else(|| self.unexpected(operand))
    }

    pub(super) fn register(&mut self) -> Translated<Register> {
        self.bare_register(false)
    }

    pub(super) fn predicate_register(&mut self) -> Translated<Register> {
        self.bare_register(true)
    }

    /// The next operand, if it is a predicate to write.
    pub(super) fn optional_predicate_register(&mut self) -> Translated<Option<Register>> {
        self.at_predicate().then(|| self.predicate_register()).transpose()
    }

    /// Takes predicates to write whose meaning is not known, and so must be `PT`.
    pub(super) fn unused_predicates(&mut self) -> Translated {
        while let Some(register) = self.optional_predicate_register()? {
            self.require(register.is_fixed())?;
        }
        Ok(())
    }

    pub(super) fn number(&mut self) -> Translated<u64> {
        let operand = self.operand()?;
        operand.number().map(|number| number as u64).ok_or_else(|| self.unexpected(operand))
    }

    pub(super) fn predicate_of(&mut self, operand: &Operand) -> Translated<Id> {
        let register = operand.register().filter(|_| !operand.negated && !operand.absolute);
        let value = match (register.map(|it| (it, it.is_predicate())), operand.suffix) {
            (Some((register, true)), "") => self.read(register),
            (_, "SIGN") if !operand.negated && !operand.absolute => {
                let word = self.bits_of(operand, Type::I32)?;
                self.dag().compare_with(Relation::Lt, Sign::Signed, word, 0)
            }
            _ => return Err(self.unexpected(operand)),
        };
        Ok(if operand.inverted { self.dag().not(value) } else { value })
    }

    pub(super) fn predicate(&mut self) -> Translated<Id> {
        let operand = self.operand()?;
        self.predicate_of(operand)
    }

    pub(super) fn predicate_or(&mut self, absent: Id) -> Translated<Id> {
        if self.at_predicate() { self.predicate() } else { Ok(absent) }
    }

    /// A word, or a pair of them, from registers.
    pub(super) fn read_as(&mut self, register: Register, ty: Type) -> Id {
        let low = self.read(register);
        if ty.bits() < 64 {
            return low;
        }
        let high = self.read(register.plus(1));
        self.dag().pack(low, high)
    }

    /// The word or pair that an operand names, before its signs and suffix. A number is read as a `ty`.
    pub(super) fn bits_of(&mut self, operand: &Operand, ty: Type) -> Translated<Id> {
        let whole = if ty.bits() == 64 { Type::I64 } else { Type::I32 };
        match &operand.form {
            Form::Register(register) if !register.is_predicate() => Ok(self.read_as(*register, ty)),
            Form::Bank(bank, address) => Ok(self.read_bank(*bank, address, whole, 1)?[0]),
            // This is a return address, which is never read since calls are followed.
            Form::AddressWord(symbol, _) if symbol.contains("@srel") => Ok(self.dag().constant(whole, 0)),
            Form::AddressWord(symbol, start) if whole == Type::I32 => Ok(self.address_of(symbol, *start, whole)),
            Form::Number(text) => {
                let bits = if ty.is_float() { self.float_literal(text, ty) } else { integer(text).map(|it| it as u64) };
                Ok(bits.map(|bits| self.dag().constant(whole, bits)).ok_or_else(|| self.unexpected(operand))?)
            }
            _ => Err(self.unexpected(operand)),
        }
    }

    /// The part of a symbol's address that starts at this byte.
    pub(super) fn address_of(&mut self, symbol: &str, start: u32, ty: Type) -> Id {
        let count = self.names.len() as u32;
        let slot = *self.names.entry(symbol.into()).or_insert(count);
        self.dag().make(Kind::Bank(NAMED_BANK, slot * 8 + start), ty, &[])
    }

    fn float_literal(&self, text: &str, ty: Type) -> Option<u64> {
        if text.starts_with("0x") {
            return integer(text).filter(|_| ty != Type::F64).map(|bits| bits as u64);
        }
        if !text.ends_with("NAN") {
            let number: f64 = text.parse().ok()?;
            return eval::eval(Op::FloatToFloat(Default::default()), ty, Type::F64, [number.to_bits(), 0, 0]);
        }
        let sign = u64::from(text.starts_with('-')) << (ty.bits() - 1);
        Some(match (ty, self.instruction.encoding) {
            (Type::F32, Some(encoding)) => encoding >> 32,
            (Type::F64, Some(encoding)) => encoding >> 32 << 32,
            (Type::F64, None) => sign | 0x7ff8 << 48,
            _ => sign | ty.mask() >> 1,
        })
    }

    /// `lanes` values of `ty` from a constant bank.
    pub(super) fn read_bank(&mut self, bank: u8, address: &Address, ty: Type, lanes: u32) -> Translated<Vec<Id>> {
        let offset = self.offset_in(address)?;
        let Some(start) = self.dag().constant_of(offset) else {
            return Ok(self.step(Action::ReadBank(bank), &[ty; 4][..lanes as usize], &[offset]).into_vec());
        };
        self.require(start < 1 << 16 && bank < RANK_BANK)?;
        Ok((0..lanes).map(|lane| self.bank_value(bank, start as u32 + lane * ty.bytes(), ty)).collect())
    }

    fn bank_value(&mut self, bank: u8, offset: u32, ty: Type) -> Id {
        if let Some(bits) = literal(self.literals, offset, ty).filter(|_| bank == LITERAL_BANK) {
            return self.dag().constant(ty, bits);
        }
        let (target, frame_size, dag) = (self.target, self.survey.stack.size, &mut self.flow.dag);
        let shape = offset.checked_sub(target.block_size).filter(|&it| it < 12).map(|it| (it, true));
        let shape = shape.or(offset.checked_sub(target.grid_size).filter(|&it| it < 12).map(|it| (it, false)));
        match (bank, ty, shape) {
            (0, Type::I64, Some(_)) => {
                let words = [offset, offset + 4].map(|offset| self.bank_value(bank, offset, Type::I32));
                self.dag().pack(words[0], words[1])
            }
            (0, _, Some((within, is_block))) => {
                let axis = [Axis::X, Axis::Y, Axis::Z][within as usize / 4];
                let builtin = if is_block { Builtin::BlockSize(axis) } else { Builtin::GridSize(axis) };
                let size = dag.op(Op::Builtin(builtin), Type::I32, &[]);
                dag.part(size, within % 4 * 8, ty)
            }
            (0, Type::I32, _) if offset == target.stack_pointer => dag.word(frame_size),
            // A debug build keeps it in registers, which its callees save.
            (0, ..) if Some(offset & !4) == target.descriptor => dag.constant(ty, 0),
            (0, Type::I32, _) if Some(offset) == target.dynamic_shared_size => {
                dag.op(Op::Builtin(Builtin::DynamicSharedSize), ty, &[])
            }
            (0, Type::I32, _) if [0, 4].contains(&offset.wrapping_sub(target.grid_workspace)) => {
                dag.op(Op::Builtin(Builtin::GridWorkspace { is_high: offset == target.grid_workspace }), ty, &[])
            }
            _ => dag.make(Kind::Bank(bank, offset), ty, &[]),
        }
    }

    /// A 32-bit address.
    pub(super) fn offset_in(&mut self, address: &Address) -> Translated<Id> {
        let mut terms = Vec::new();
        for &(register, suffix) in &address.registers {
            let scales = [("", 0), ("X4", 2), ("X8", 3), ("X16", 4)];
            let &(_, shift) = scales.iter().find(|&&(name, _)| name == suffix).ok_or_else(|| self.unsupported())?;
            let value = self.read(register);
            terms.push(self.dag().with(Op::Shl, value, shift));
        }
        terms.push(self.dag().word(address.offset as u32));
        Ok(self.dag().sum(&terms))
    }

    /// The part of a word that a suffix such as `.B1` or `.H1` picks, or all of it.
    fn selected(&mut self, operand: &Operand, ty: Type) -> Translated<Id> {
        let bits = self.bits_of(operand, ty)?;
        let start = match (ty.bits(), operand.suffix) {
            (_, "") | (8, "B0") | (16, "H0" | "H0_H0") | (64, "64") => 0,
            (8, "B1") => 8,
            (8, "B2") | (16, "H1" | "H1_H1") => 16,
            (8, "B3") => 24,
            _ => return Err(self.unexpected(operand)),
        };
        Ok(self.dag().part(bits, start, ty))
    }

    pub(super) fn addend(&mut self, ty: Type) -> Translated<Addend> {
        let operand = self.operand()?;
        let mut value = self.selected(operand, ty)?;
        if operand.absolute {
            value = self.dag().apply(Op::Abs, &[value]);
        }
        if operand.inverted {
            value = self.dag().not(value);
        }
        Ok(Addend { value, negated: operand.negated })
    }

    pub(super) fn with_float_signs(&mut self, operand: &Operand, mut value: Id, ty: Type) -> Translated<Id> {
        if operand.inverted {
            return Err(self.unexpected(operand));
        }
        for (applies, op) in [(operand.absolute, Op::FAbs), (operand.negated, Op::FNeg)] {
            if applies {
                value = self.dag().op(op, ty, &[value]);
            }
        }
        Ok(value)
    }

    pub(super) fn source(&mut self, ty: Type) -> Translated<Id> {
        if !ty.is_float() {
            return Ok(self.addend(ty)?.signed(self.dag()));
        }
        let operand = self.operand()?;
        let value = self.selected(operand, ty)?;
        self.with_float_signs(operand, value, ty)
    }

    pub(super) fn sources<const N: usize>(&mut self, ty: Type) -> Translated<[Id; N]> {
        let mut values = [Dag::ZERO; N];
        for value in &mut values {
            *value = self.source(ty)?;
        }
        Ok(values)
    }

    pub(super) fn word(&mut self) -> Translated<Id> {
        self.source(Type::I32)
    }

    /// `.U32` and the like, where a signed word is the default.
    pub(super) fn integer_type(&mut self) -> (Type, Sign) {
        self.choice(INTEGER_TYPES).unwrap_or((Type::I32, Sign::Signed))
    }

    /// As [`Self::integer_type`], for instructions on words only.
    pub(super) fn sign(&mut self) -> Sign {
        self.choice(&[("U32", Sign::Unsigned), ("S32", Sign::Signed)]).unwrap_or(Sign::Signed)
    }

    /// `I64` for `.64`, or else `I32`.
    pub(super) fn word_or_pair(&mut self) -> Type {
        if self.flag("64") { Type::I64 } else { Type::I32 }
    }

    /// Translates an instruction that has one destination, its first operand.
    pub(super) fn assign(&mut self, compute: impl FnOnce(&mut Self) -> Translated<Id>) -> Translated {
        let destination = self.register()?;
        compute(self).map(|value| self.write(destination, value))
    }
}

pub const INTEGER_TYPES: &[(&str, (Type, Sign))] = &[
    ("U8", (Type::I8, Sign::Unsigned)),
    ("S8", (Type::I8, Sign::Signed)),
    ("U16", (Type::I16, Sign::Unsigned)),
    ("S16", (Type::I16, Sign::Signed)),
    ("U32", (Type::I32, Sign::Unsigned)),
    ("S32", (Type::I32, Sign::Signed)),
    ("U64", (Type::I64, Sign::Unsigned)),
    ("S64", (Type::I64, Sign::Signed)),
];

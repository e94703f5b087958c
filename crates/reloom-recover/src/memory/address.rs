//! Undoes byte arithmetic: `p + (long)i * 4 + 8` becomes `&p[i + 2]`.

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Access, Op, Sign, Space, Symbol, Type};

use crate::algebra::{Known, Linear, Range, gcd};
use crate::code::{Code, Substitution, expressions_in};
use crate::expr_map::ExprSet;

/// How far into an expression to look for the pointer that it offsets.
const DEEPEST_POINTER: u32 = 12;

/// Undoes the widening of indices, where the promise or the guards allow: `a[(long)i + 4]` becomes `a[i + 4]`.
pub fn narrow_indices(code: &mut Code, statements: &mut Vec<Statement>) {
    let is_wide = |code: &Code, address: Expr| {
        matches!(code[address].kind, Kind::Element(_)) && code.ty(code[address].operands[1]) == Type::I64
    };
    code.rewrite_all(statements, |code, expr| match code[expr].kind {
        Kind::Load(access) => {
            let address = code.with_word_index(code[expr].operands[0]);
            code.load(access, address)
        }
        _ => expr,
    });
    Statement::walk_mut(statements, &mut |statement| {
        if let StatementKind::Effect { effect, operands, .. } = &mut statement.kind {
            for address in operands.iter_mut().take(effect.addresses().len()) {
                *address = code.with_word_index(*address);
            }
        }
    });

    let is_long = |code: &Code, it: Expr| is_wide(code, it) && code.as_wrapped(code[it].operands[1]).is_none();
    let holders: ExprSet = code.holders(expressions_in(statements), is_long);
    let is_wanted = |_: &Code, it: &Statement| {
        !matches!(it.kind, StatementKind::Loop(_)) && it.expressions().iter().any(|&it| holders.contains(it))
    };
    Known::default().walk(code, statements, &is_wanted, &mut |code, known, mut statement, list| {
        let mut done = Substitution::default();
        let mut narrow = |code: &mut Code, address: Expr| {
            if !is_long(code, address) {
                return address;
            }
            let (base, sum) = (code[address].operands[0], code.sum(code[address].operands[1]));
            let word = code.narrowed(&sum);
            let exact =
                sum.atoms().all(|atom| code.ty(code.as_wrapped(atom).map_or(atom, |(word, _)| word)) == Type::I32);
            let values = sum.terms.iter().fold(sum.constant.into(), |all: Linear, &(atom, factor)| {
                let reading = code.as_wrapped(atom).and_then(|(word, sign)| {
                    let inner = code.sum(word);
                    known.unwrapped(code, &inner, Type::I32, sign)
                });
                all.plus(&reading.filter(|_| exact).unwrap_or_else(|| Linear::atom(atom)), factor)
            });
            if !exact || !known.is_within(code, &values, Range::of(Type::I32)) {
                return address;
            }
            let index = code.spell(&word, Type::I32);
            code.intern(code[address].kind, code.ty(address), &[base, index])
        };
        statement.expressions_mut().into_iter().for_each(|it| *it = code.rewrite(*it, &mut done, &mut narrow));
        list.push(statement);
    });
}

impl Code<'_> {
    pub fn load(&mut self, access: Access, address: Expr) -> Expr {
        self.make(Kind::Load(access), access.ty, &[address])
    }

    pub fn element(&mut self, base: Expr, size: u32, index: Expr) -> Expr {
        self.intern(Kind::Element(size), self.ty(base), &[base, index])
    }

    fn with_word_index(&mut self, element: Expr) -> Expr {
        let (base, sum) = match (self[element].kind, &self[element].operands[..]) {
            (Kind::Member(_), _) => return self.map_operands(element, Self::with_word_index),
            (Kind::Element(_), &[base, index]) if self.ty(index) == Type::I64 => (base, self.sum(index)),
            _ => return element,
        };
        let index = self.spell_word_index(&sum);
        let narrowed = self.intern(self[element].kind, self.ty(element), &[base, index]);
        self.inherit(element, narrowed)
    }

    pub fn is_pointer(&self, atom: Expr) -> bool {
        match self.op_of(atom) {
            Some(Op::Address(symbol)) => !matches!(symbol, Symbol::Function(_)),
            Some(Op::SharedToGeneric) => true,
            Some(Op::Select) => {
                self[atom].operands[1..].iter().all(|&arm| self.size(arm) < 64 && self.pointer_under(arm).is_some())
            }
            _ => self.pointers.contains(&atom),
        }
    }

    /// The pointer that `expr` is, or offsets.
    pub fn pointer_under(&self, expr: Expr) -> Option<Expr> {
        let mut pending = smallvec::SmallVec::<[_; 16]>::from_slice(&[(expr, 0)]);
        for _ in 0..64 {
            let (expr, depth) = pending.pop()?;
            let followed = match self[expr].kind {
                _ if self.is_pointer(expr) => return Some(expr),
                _ if depth == DEEPEST_POINTER => 0,
                Kind::Op(Op::Add) => 2,
                Kind::Op(Op::Sub) | Kind::Element(_) | Kind::Member(_) => 1,
                _ => 0,
            };
            pending.extend(self[expr].operands[..followed].iter().rev().map(|&it| (it, depth + 1)));
        }
        None
    }

    /// The one pointer in an address, and the bytes added to it.
    pub fn split_address(&mut self, address: Expr) -> Option<(Expr, Linear)> {
        let sum = self.sum(address);
        let pointers = sum.only(|atom, _| self.is_pointer(atom));
        match pointers.terms[..] {
            [(base, 1)] if self.ty(base) == self.ty(address) => Some((base, sum.minus(&pointers))),
            _ => None,
        }
    }

    /// As [`Self::split_address`], modulo 2^32. Offsets that differ so are different, however their indices wrap.
    pub fn split_low_address(&mut self, address: Expr) -> Option<(Expr, Linear)> {
        let (base, offset) = self.split_address(address)?;
        Some((base, self.modulo(&offset, Type::I32)))
    }

    /// As [`Self::normalize_address`]; a generic access to what is plainly shared memory becomes a shared one.
    pub fn normalize_access(&mut self, access: Access, address: Expr) -> (Access, Expr) {
        if let Some((base, offset)) = self.split_address(address)
            && let Some([window]) = self.operands_of(base, Op::SharedToGeneric)
        {
            let offset = self.spell(&offset, Type::I32);
            let address = self.binary(Op::Add, window, offset);
            return self.normalize_access(Access { space: Space::Shared, ..access }, address);
        }
        (access, self.normalize_address(address, access.ty.bytes()))
    }

    /// The address as an element of `size` bytes, or failing that of one byte.
    pub fn normalize_address(&mut self, address: Expr, size: u32) -> Expr {
        let Some((base, offset)) = self.split_address(address) else {
            let sum = self.sum(address);
            return self.spell(&sum, self.ty(address));
        };
        let (size, index) = self.exact_quotient(&offset, size.into()).map_or((1, offset), |index| (size, index));
        let element = self.element_at(base, size, &index);
        self.inherit(address, element)
    }

    pub fn element_at(&mut self, base: Expr, size: u32, index: &Linear) -> Expr {
        let index = match self.ty(base) {
            Type::I32 => self.spell(index, Type::I32),
            _ => self.spell_index(index),
        };
        self.element(base, size, index)
    }

    /// `sum / divisor` where the sum is always a multiple of it, even if that is hidden in a swizzle or a choice.
    pub fn exact_quotient(&mut self, sum: &Linear, divisor: i128) -> Option<Linear> {
        let mut quotient = Linear::from(sum.constant).divided(divisor)?;
        for &(atom, factor) in &sum.terms {
            let missing = divisor / gcd(factor, divisor);
            let part = if missing == 1 { Linear::atom(atom) } else { self.divide_atom(atom, missing)? };
            quotient = quotient.plus(&part, factor * missing / divisor);
        }
        Some(quotient)
    }

    fn divide_atom(&mut self, atom: Expr, divisor: i128) -> Option<Linear> {
        let (op, ty, mut operands) = (self.op_of(atom)?, self.ty(atom), self[atom].operands.clone());
        if divisor.count_ones() != 1 || self.size(atom) > 200 {
            return None;
        }
        let divide = |code: &mut Self, it: Expr| {
            let sum = code.unwrapped_sum(it, Sign::Signed)?;
            let quotient = code.exact_quotient(&sum, divisor)?;
            Some(code.spell(&quotient, ty))
        };
        match op {
            Op::Xor | Op::Or | Op::Select => {
                for operand in operands.iter_mut().skip(usize::from(op == Op::Select)) {
                    *operand = divide(self, *operand)?;
                }
            }
            Op::And => {
                operands[1] = divide(self, operands[1])?;
                let count = self.int(divisor.trailing_zeros());
                operands[0] =
                    divide(self, operands[0]).unwrap_or_else(|| self.binary(Op::Shr(Sign::Signed), operands[0], count));
            }
            _ => return None,
        }
        let quotient = self.op(op, ty, &operands);
        Some(self.exact_sum(quotient, Sign::Signed))
    }
}

//! Undoes byte arithmetic: `p + (long)i * 4 + 8` becomes `&p[i + 2]`.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Access, Op, Sign, Space, Symbol, Type};

use crate::cache::Location;
use crate::code::Code;
use crate::linear::{Linear, gcd};

/// How far into an expression to look for the pointer that it offsets.
const DEEPEST_POINTER: u32 = 12;
const MOST_SEARCHED: usize = 64;
/// In names, numbers and operators. Nothing longer is taken apart, as a choice of pointers or as a swizzle.
const LONGEST_POINTER: u32 = 63;
const LONGEST_SWIZZLE: u32 = 200;

impl Code<'_> {
    pub fn load(&mut self, access: Access, address: Expr) -> Expr {
        self.make(Kind::Load(access), access.ty, &[address])
    }

    pub fn element(&mut self, base: Expr, size: u32, index: Expr) -> Expr {
        self.intern(Kind::Element(size), self.ty(base), &[base, index])
    }

    pub fn is_pointer(&self, atom: Expr) -> bool {
        match self.op_of(atom) {
            Some(Op::Address(symbol)) => !matches!(symbol, Symbol::Function(_)),
            Some(Op::SharedToGeneric) => true,
            Some(Op::Select) => self[atom].operands[1..]
                .iter()
                .all(|&arm| self.size(arm) <= LONGEST_POINTER && self.pointer_under(arm).is_some()),
            _ => self.holds_pointer(atom),
        }
    }

    /// The pointer that `expr` is, or offsets.
    pub fn pointer_under(&self, expr: Expr) -> Option<Expr> {
        let mut pending = smallvec::SmallVec::<[_; 16]>::from_slice(&[(expr, 0)]);
        for _ in 0..MOST_SEARCHED {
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
        let mut sum = self.sum(address);
        let (base, 1) = sum.only(|atom, _| self.is_pointer(atom)).sole_term()? else { return None };
        sum.add_term(base, -1);
        (self.ty(base) == self.ty(address)).then_some((base, sum))
    }

    /// As [`Self::split_address`], in a form that is quick to compare.
    pub fn locate(&mut self, address: Expr) -> Option<Location> {
        if let Some(&known) = self.cache.locations.get(address) {
            return known;
        }
        let location = self.split_address(address).map(|(base, offset)| {
            let offset = self.modulo(&offset, Type::I32);
            let may_change = |it: Expr| self.summary(it).has_variable || self.summary(it).has_load;
            let is_fixed = !may_change(base) && !offset.atoms().any(may_change);
            let (row, _) = self.cache.rows.insert_full((base, offset.without_constant()), ());
            Location {
                base,
                row: row as u32,
                constant: offset.constant as i32,
                is_indexed: !offset.is_constant(),
                is_fixed,
            }
        });
        self.cache.locations.insert(address, location);
        location
    }

    /// As [`Self::normalize_address`]; a generic access to what is plainly shared memory becomes a shared one.
    pub fn normalize_access(&mut self, access: Access, address: Expr) -> (Access, Expr) {
        match self.split_address(address) {
            Some((base, offset)) if let Some([window]) = self.operands_of(base, Op::SharedToGeneric) => {
                let offset = self.spell(&offset, Type::I32);
                let address = self.binary(Op::Add, window, offset);
                self.normalize_access(Access { space: Space::Shared, ..access }, address)
            }
            // Local memory is addressed in 32 bits, so an index there is scaled before it is extended.
            Some((base, offset))
                if access.space == Space::Local && offset.stride() % i128::from(access.ty.bytes()) != 0 =>
            {
                let offset = self.with_true_values(&offset);
                (access, self.spell_address(address, Some((base, offset)), access.ty.bytes()))
            }
            parts => (access, self.spell_address(address, parts, access.ty.bytes())),
        }
    }

    /// The address as an element of `size` bytes, or failing that of one byte.
    pub fn normalize_address(&mut self, address: Expr, size: u32) -> Expr {
        let parts = self.split_address(address);
        self.spell_address(address, parts, size)
    }

    fn spell_address(&mut self, address: Expr, parts: Option<(Expr, Linear)>, size: u32) -> Expr {
        let Some((base, offset)) = parts else {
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
        for (atom, factor) in sum.terms() {
            let missing = divisor / gcd(factor, divisor);
            let part = if missing == 1 { Linear::atom(atom) } else { self.divide_atom(atom, missing)? };
            quotient = quotient.plus(&part, factor * missing / divisor);
        }
        Some(quotient)
    }

    /// `value >> count` with a sign, as one shift where the value is a shift already.
    fn shifted_further(&mut self, value: Expr, count: u32) -> Expr {
        let earlier = [Sign::Signed, Sign::Unsigned].into_iter().find_map(|sign| {
            let (whole, own) = self.with_constant(value, Op::Shr(sign))?;
            (1..self.ty(value).bits().saturating_sub(count).into()).contains(&own).then_some((whole, sign, own as u32))
        });
        let (whole, sign, own) = earlier.unwrap_or((value, Sign::Signed, 0));
        let count = self.int(own + count);
        self.binary(Op::Shr(sign), whole, count)
    }

    fn divide_atom(&mut self, atom: Expr, divisor: i128) -> Option<Linear> {
        let (op, ty, mut operands) = (self.op_of(atom)?, self.ty(atom), self[atom].operands.clone());
        if divisor.count_ones() != 1 || self.size(atom) > LONGEST_SWIZZLE {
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
                // The top bits, which a product may have lost, are outside a mask that is not negative.
                let is_masked = self.as_signed(operands[1]).is_some_and(|it| it >= 0);
                let factor = self.sum(operands[0]).divided(divisor).filter(|_| is_masked);
                operands[0] = divide(self, operands[0])
                    .or_else(|| factor.map(|it| self.spell(&it, ty)))
                    .unwrap_or_else(|| self.shifted_further(operands[0], divisor.trailing_zeros()));
            }
            _ => return None,
        }
        let quotient = self.op(op, ty, &operands);
        Some(self.exact_sum(quotient, Sign::Signed))
    }
}

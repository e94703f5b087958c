//! Makes expressions in their simplest local form, so that no pass has to meet `x + 0` or `!!c`.
//!
//! Every rule here is exact and looks only a node or two deep. Constants go on the right.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{LibraryFunction, Op, Relation, Sign, Type, eval};

use crate::code::Code;

/// Negating `&&` and `||` copies them, so only small ones are turned inside out.
const LARGEST_NEGATED: u32 = 400;

impl Code<'_> {
    pub fn make(&mut self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        let simpler = match (kind, operands) {
            (Kind::Op(op), _) => self.fold(op, ty, operands).or_else(|| self.simplify(op, ty, operands)),
            (Kind::Lane(lane), &[vector]) if self[vector].kind == Kind::Vector => {
                Some(self[vector].operands[lane as usize])
            }
            (Kind::Vector, _) => self.whole_vector(operands),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(kind, ty, operands))
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Expr {
        self.make(Kind::Op(op), ty, operands)
    }

    pub fn binary(&mut self, op: Op, a: Expr, b: Expr) -> Expr {
        self.op(op, self.ty(a), &[a, b])
    }

    pub fn offset(&mut self, value: Expr, amount: i128) -> Expr {
        let amount = self.constant(self.ty(value), amount);
        self.binary(Op::Add, value, amount)
    }

    pub fn scale(&mut self, value: Expr, factor: i128) -> Expr {
        let factor = self.constant(self.ty(value), factor);
        self.binary(Op::Mul, value, factor)
    }

    pub fn not(&mut self, value: Expr) -> Expr {
        self.op(Op::Not, self.ty(value), &[value])
    }

    pub fn all(&mut self, conditions: impl IntoIterator<Item = Expr>) -> Expr {
        let truth = self.truth(true);
        conditions.into_iter().fold(truth, |all, next| self.binary(Op::And, all, next))
    }

    pub fn compare(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Expr {
        self.op(Op::Compare(relation, sign), Type::Bool, &[a, b])
    }

    pub fn select(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        self.op(Op::Select, self.ty(then), &[condition, then, otherwise])
    }

    /// An integer at another width.
    pub fn resize(&mut self, value: Expr, ty: Type, sign: Sign) -> Expr {
        match self.ty(value).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.op(Op::Extend(sign), ty, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.op(Op::Truncate, ty, &[value]),
        }
    }

    pub fn bitcast(&mut self, value: Expr, ty: Type) -> Expr {
        self.op(Op::Bitcast, ty, &[value])
    }

    fn whole_vector(&self, lanes: &[Expr]) -> Option<Expr> {
        let vector = *self[lanes[0]].operands.first()?;
        let in_place = |(lane, &it): (u8, &Expr)| self[it].kind == Kind::Lane(lane) && self[it].operands[0] == vector;
        (usize::from(self.lanes(vector)) == lanes.len() && (0..).zip(lanes).all(in_place)).then_some(vector)
    }

    fn fold(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Option<Expr> {
        let mut bits = [0; 3];
        for (slot, &operand) in bits.iter_mut().zip(operands) {
            *slot = self.as_bits(operand)?;
        }
        let from = self.ty(*operands.first()?);
        let unspecified = match op {
            Op::Div(_) | Op::Rem(_) => bits[1] == 0,
            _ => matches!(op, Op::Approximate { .. } | Op::Library(_)),
        };
        let result = eval::eval(op, ty, from, bits).filter(|_| !unspecified)?;
        Some(self.constant(ty, result))
    }

    fn simplify(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Option<Expr> {
        match *operands {
            [a] => self.simplify_unary(op, ty, a),
            [a, b] => match op {
                Op::Compare(relation, sign) => self.simplify_comparison(relation, sign, a, b),
                Op::Pack
                    if self.ty(a) == Type::I16
                        && matches!(self.op_of(b), Some(Op::Constant(0) | Op::Undefined))
                        && ty == Type::I32 =>
                {
                    Some(self.resize(a, ty, Sign::Unsigned))
                }
                Op::Pack => {
                    let [whole] = self.operands_of(a, Op::Truncate)?;
                    (self.ty(whole) == ty && self.upper_half_of(b) == Some(whole)).then_some(whole)
                }
                _ if ty == Type::Bool => self.simplify_logic(op, a, b),
                _ if ty.is_integer() => self.simplify_arithmetic(op, ty, a, b),
                _ => None,
            },
            [condition, then, otherwise] if op == Op::Select => self.simplify_select(ty, condition, then, otherwise),
            _ => None,
        }
    }

    fn upper_half_of(&self, half: Expr) -> Option<Expr> {
        let [shifted] = self.operands_of(half, Op::Truncate)?;
        let (whole, count) = self.with_constant(shifted, Op::Shr(Sign::Unsigned))?;
        (count == u64::from(self.ty(half).bits())).then_some(whole)
    }

    fn simplify_unary(&mut self, op: Op, ty: Type, a: Expr) -> Option<Expr> {
        if op == Op::Bitcast && self.ty(a) == ty {
            return Some(a);
        }
        let inner = self[a].operands.clone();
        Some(match (op, self.op_of(a)?) {
            (Op::Bitcast | Op::Truncate, Op::Undefined) => self.op(Op::Undefined, ty, &[]),
            (Op::Bitcast, Op::Bitcast) => self.bitcast(inner[0], ty),
            (Op::Not, Op::Not) | (Op::Neg, Op::Neg) | (Op::FNeg, Op::FNeg) => inner[0],
            (Op::GenericToShared, Op::SharedToGeneric) | (Op::SharedToGeneric, Op::GenericToShared) => inner[0],
            (Op::FAbs, Op::FAbs) | (Op::Flush, Op::Flush) => a,
            (Op::Not, Op::Compare(relation, sign)) => self.compare(relation.negated(), sign, inner[0], inner[1]),
            (Op::Not, Op::Xor) if ty == Type::Bool => {
                let second = self.not(inner[1]);
                self.binary(Op::Xor, inner[0], second)
            }
            (Op::Not, Op::FCompare(relation)) => self.op(Op::FCompare(relation.negated()), ty, &inner),
            (Op::Not, join @ (Op::And | Op::Or)) if ty == Type::Bool && self.size(a) < LARGEST_NEGATED => {
                let (left, right) = (self.not(inner[0]), self.not(inner[1]));
                self.binary(if join == Op::And { Op::Or } else { Op::And }, left, right)
            }
            (Op::Extend(_), Op::Extend(sign @ Sign::Unsigned)) | (Op::Truncate, Op::Extend(sign)) => {
                self.resize(inner[0], ty, sign)
            }
            (Op::Extend(Sign::Signed), Op::Extend(Sign::Signed)) | (Op::Truncate, Op::Truncate) => {
                self.op(op, ty, &inner)
            }
            (Op::Truncate, Op::Pack) if ty.bits() <= self.ty(inner[0]).bits() => {
                self.resize(inner[0], ty, Sign::Unsigned)
            }
            (Op::IntToFloat(Sign::Signed, rounding), Op::Extend(sign)) if self.ty(inner[0]) == Type::I32 => {
                self.op(Op::IntToFloat(sign, rounding), ty, &inner)
            }
            _ => return None,
        })
    }

    fn simplify_logic(&mut self, op: Op, a: Expr, b: Expr) -> Option<Expr> {
        Some(match (op, self.as_bits(a), self.as_bits(b)) {
            (Op::And | Op::Or | Op::Xor, Some(_), None) => self.binary(op, b, a),
            (Op::And, _, Some(1)) | (Op::Or | Op::Xor, _, Some(0)) => a,
            (Op::And | Op::Or, _, Some(_)) => b,
            (Op::Xor, _, Some(_)) => self.not(a),
            (Op::And | Op::Or, ..) if a == b || self.operands_of::<2>(a, op).is_some_and(|it| it.contains(&b)) => a,
            (Op::And | Op::Or, ..) if self.size(b) < LARGEST_NEGATED => {
                let [middle, last] = self.operands_of(b, op)?;
                let first = self.binary(op, a, middle);
                self.binary(op, first, last)
            }
            _ => return None,
        })
    }

    fn simplify_arithmetic(&mut self, op: Op, ty: Type, a: Expr, b: Expr) -> Option<Expr> {
        use Op::*;
        let Some(c) = self.as_bits(b) else {
            return match op {
                Add | Mul | And | Or | Xor | Min(_) | Max(_) | MulHigh(_) if self.as_bits(a).is_some() => {
                    Some(self.binary(op, b, a))
                }
                Sub | Xor if a == b => Some(self.constant(ty, 0)),
                And | Or | Min(_) | Max(_) if a == b => Some(a),
                Sub if self.as_bits(a) == Some(0) => Some(self.op(Neg, ty, &[b])),
                Add => self.operands_of(b, Neg).map(|[negated]| self.binary(Sub, a, negated)),
                _ => None,
            };
        };
        Some(match (op, c) {
            (Add | Sub | Or | Xor | Shl | Shr(_), 0) | (Mul | Div(_), 1) => a,
            (Mul | And, 0) => b,
            (Rem(_), 1) => self.constant(ty, 0),
            (Sub, _) => self.offset(a, -i128::from(c)),
            (Xor, _) if c == ty.mask() => self.not(a),
            (Shl | Shr(Sign::Unsigned), _) if c >= ty.bits().into() => self.constant(ty, 0),
            (Shr(Sign::Signed), _) if c >= ty.bits().into() => {
                let count = self.int(ty.bits() - 1);
                self.binary(op, a, count)
            }
            (Shr(sign), _) if c >= u64::from(ty.bits() / 2) => {
                let ([_, high], count) = (self.operands_of(a, Pack)?, self.int(c - u64::from(ty.bits() / 2)));
                let high = self.binary(op, high, count);
                self.resize(high, ty, sign)
            }
            (And, _) if c & self.extension_mask(a) == self.extension_mask(a) => a,
            (And, _) if let Some(scaled) = self.scaled_field(a, c) => scaled,
            (Add | Mul | And | Or | Xor, _) => {
                let [value, first] = self.operands_of(a, op).filter(|&[_, first]| self.as_bits(first).is_some())?;
                let both = self.binary(op, first, b);
                self.binary(op, value, both)
            }
            _ => return None,
        })
    }

    /// `(long)(short)(x << 2) & 60`, which indexes a table by a field of a loaded byte, is `(long)(x & 15) << 2`.
    fn scaled_field(&mut self, value: Expr, mask: u64) -> Option<Expr> {
        let [short] = self.operands_of(value, Op::Extend(Sign::Unsigned)).filter(|&[it]| self.ty(it) == Type::I16)?;
        let (source, count) = self.with_constant(short, Op::Shl).filter(|it| it.1 < 16)?;
        let field = self.constant(Type::I16, (mask & 0xffff) >> count);
        let field = self.binary(Op::And, source, field);
        let (field, count) = (self.resize(field, self.ty(value), Sign::Unsigned), self.int(count));
        Some(self.binary(Op::Shl, field, count))
    }

    /// The bits that a value can have, going by what it was extended from.
    fn extension_mask(&self, value: Expr) -> u64 {
        self.operands_of(value, Op::Extend(Sign::Unsigned)).map_or(self.ty(value), |[it]| self.ty(it)).mask()
    }

    fn simplify_comparison(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Option<Expr> {
        let is_equality = matches!(relation, Relation::Eq | Relation::Ne);
        if a == b {
            return Some(self.truth(relation.holds(0, 0)));
        } else if self.as_bits(a).is_some() {
            return Some(self.compare(relation.swapped(), sign, b, a));
        } else if self.ty(a).bits() < 32 {
            let was_signed = self.op_of(a) == Some(Op::Extend(Sign::Signed));
            let extension =
                [[sign; 2], [Sign::Unsigned, Sign::Signed]][usize::from(is_equality)][usize::from(was_signed)];
            let [a, b] = [a, b].map(|it| self.resize(it, Type::I32, extension));
            return Some(self.compare(relation, Sign::Signed, a, b));
        } else if is_equality && sign == Sign::Unsigned {
            return Some(self.compare(relation, Sign::Signed, a, b));
        }
        let constant = self.as_bits(b)?;
        if let Some((value, _)) = self.with_constant(a, Op::Shr(Sign::Signed))
            && (constant, sign) == (0, Sign::Signed)
            && matches!(relation, Relation::Lt | Relation::Ge)
        {
            return Some(self.compare(relation, sign, value, b));
        }
        let (condition, arms) = match self.operands_of(a, Op::Extend(Sign::Unsigned)) {
            Some([flag]) if self.ty(flag) == Type::Bool => (flag, [1, 0]),
            _ => {
                let chosen = self.operands_of(a, Op::Bitcast).map_or(a, |[it]| it);
                let [condition, then, otherwise] = self.operands_of(chosen, Op::Select)?;
                (condition, [self.as_bits(then)?, self.as_bits(otherwise)?])
            }
        };
        let ty = self.ty(a);
        let [then, otherwise] =
            arms.map(|arm| self.truth(relation.holds(ty.number(arm, sign), ty.number(constant, sign))));
        Some(self.select(condition, then, otherwise))
    }

    fn simplify_select(&mut self, ty: Type, condition: Expr, then: Expr, otherwise: Expr) -> Option<Expr> {
        if let Some(holds) = self.as_bits(condition) {
            return Some(if holds == 1 { then } else { otherwise });
        } else if then == otherwise {
            return Some(then);
        } else if let Some(power) = self.power_of_one(condition, then, otherwise) {
            return Some(power);
        }
        let reads_backwards = match self.op_of(condition) {
            Some(Op::FCompare(it)) => it.unordered && !matches!(it.relation, Relation::Eq | Relation::Ne),
            op => op == Some(Op::Not),
        };
        let arms = (self.as_bits(then), self.as_bits(otherwise));
        Some(match arms {
            (Some(1), _) if ty == Type::Bool => self.binary(Op::Or, condition, otherwise),
            (_, Some(0)) if ty == Type::Bool => self.binary(Op::And, condition, then),
            (Some(1), Some(0)) if ty.is_integer() => self.op(Op::Extend(Sign::Unsigned), ty, &[condition]),
            _ if reads_backwards && ty != Type::Bool
                || ty == Type::Bool && arms != (None, None)
                || ty.is_integer() && arms == (Some(0), Some(1))
                || ty.is_float() && arms.0.is_some() && arms.1.is_none() && self.op_of(condition) == Some(Op::Or) =>
            {
                let negated = self.not(condition);
                match arms {
                    (Some(_), _) if ty == Type::Bool => self.binary(Op::And, negated, otherwise),
                    _ if ty == Type::Bool => self.binary(Op::Or, negated, then),
                    (Some(0), Some(1)) if ty.is_integer() => self.op(Op::Extend(Sign::Unsigned), ty, &[negated]),
                    _ if self.op_of(negated) == Some(Op::Not) => return None,
                    _ => self.select(negated, otherwise, then),
                }
            }
            _ if ty == Type::Bool && self.size(otherwise) < LARGEST_NEGATED && self.not(otherwise) == then => {
                self.binary(Op::Xor, otherwise, condition)
            }
            _ => return self.merge_selects(condition, then, otherwise),
        })
    }

    /// `x == 1 ? 1 : pow(x, y)` is `pow(x, y)`.
    fn power_of_one(&self, condition: Expr, then: Expr, otherwise: Expr) -> Option<Expr> {
        let Op::FCompare(test) = self.op_of(condition)? else { return None };
        let (one, power) = match (test.relation, test.unordered) {
            (Relation::Eq, false) => (then, otherwise),
            (Relation::Ne, true) => (otherwise, then),
            _ => return None,
        };
        let [base, _] = self.operands_of(power, Op::Library(LibraryFunction::Pow))?;
        let is_one = self.as_bits(one) == Some(eval::from_f64(self.ty(one), 1.0));
        (is_one && self[condition].operands[..] == [base, one]).then_some(power)
    }

    fn merge_selects(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Option<Expr> {
        if let Some([inner, first, second]) = self.operands_of(then, Op::Select)
            && (inner == condition || second == otherwise)
        {
            let both = self.binary(Op::And, condition, inner);
            return Some(self.select(both, first, otherwise));
        }
        let [inner, first, second] = self.operands_of(otherwise, Op::Select)?;
        let either = (inner == condition || first == then).then(|| self.binary(Op::Or, condition, inner))?;
        Some(self.select(either, then, second))
    }
}

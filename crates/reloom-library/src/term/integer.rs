//! Integers: sums are linear combinations modulo 2^n, bitwise operations are flat, and words are taken out of pairs.

use reloom_ir::{Op, Relation, Sign, Type, eval};
use smallvec::SmallVec;

use super::{Kind, Operands, Term, Terms};

const WORD_BITS: u64 = 32;

struct Multiple {
    term: Term,
    factor: u64,
}

pub(super) fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

impl Terms {
    pub(super) fn integer_rule(&mut self, op: Op, ty: Type, from: Type, operands: &[Term]) -> Option<Term> {
        let times = |term: Term, factor: u64| Multiple { term, factor };
        let last = operands.last().and_then(|&it| self.bits(it));
        Some(match (op, operands) {
            (Op::Add, _) => self.sum(ty, operands.iter().map(|&it| times(it, 1))),
            (Op::Sub, &[a, b]) => self.sum(ty, [times(a, 1), times(b, u64::MAX)]),
            (Op::Neg, &[a]) => self.sum(ty, [times(a, u64::MAX)]),
            (Op::Shl, &[a, _]) => self.sum(ty, [times(a, 1 << last.filter(|&it| it < ty.bits().into())?)]),
            (Op::Mul, &[a, b] | &[b, a]) if let Some(factor) = self.bits(b) => self.sum(ty, [times(a, factor)]),
            (Op::Mul | Op::MulHigh(_) | Op::Min(_) | Op::Max(_), &[a, b]) => {
                self.intern(Kind::Op(op), ty, ty, &self.sorted([a, b]))
            }
            (Op::Not, &[a]) => {
                let ones = self.constant(ty, u64::MAX);
                self.bitwise(Op::Xor, ty, &[a, ones])
            }
            (Op::And | Op::Or | Op::Xor, _) => self.bitwise(op, ty, operands),
            (Op::Compare(relation, sign), &[a, b]) => self.compare(relation, sign, from, a, b),
            (Op::Shr(Sign::Unsigned), &[a, _]) if ty == Type::I64 && last == Some(WORD_BITS) => {
                let high = self.high(a);
                self.op(Op::Extend(Sign::Unsigned), ty, Type::I32, &[high])
            }
            (Op::Extend(Sign::Unsigned), &[a]) if (from, ty) == (Type::I32, Type::I64) => {
                let zero = self.constant(from, 0);
                self.op(Op::Pack, ty, from, &[a, zero])
            }
            (Op::Extend(Sign::Unsigned), &[a]) => {
                let [whole] = self.operands_of(a, Op::Truncate).filter(|&[it]| self.width(it) == ty)?;
                let mask = self.constant(ty, from.mask());
                self.bitwise(Op::And, ty, &[whole, mask])
            }
            (Op::Truncate, &[a]) if (from, ty) == (Type::I64, Type::I32) => self.low(a)?,
            (Op::Pack, &[low, high]) if ty == Type::I64 => self.pair(low, high)?,
            _ => return None,
        })
    }

    fn sum(&mut self, ty: Type, parts: impl IntoIterator<Item = Multiple>) -> Term {
        let mut pending: SmallVec<[Multiple; 8]> = parts.into_iter().collect();
        let (mut atoms, mut constant) = (SmallVec::<[Multiple; 8]>::new(), 0u64);
        while let Some(Multiple { term, factor }) = pending.pop() {
            if let Some(bits) = self.bits(term) {
                constant = constant.wrapping_add(bits.wrapping_mul(factor));
            } else if self.kind(term) == Kind::Op(Op::Add) {
                pending.extend(self.operands(term).iter().map(|&term| Multiple { term, factor }));
            } else if let Some([term, scale]) = self.operands_of(term, Op::Mul)
                && let Some(scale) = self.bits(scale)
            {
                pending.push(Multiple { term, factor: factor.wrapping_mul(scale) });
            } else if let Some(same) = atoms.iter_mut().find(|it| it.term == term) {
                same.factor = same.factor.wrapping_add(factor);
            } else {
                atoms.push(Multiple { term, factor });
            }
        }
        let mut summands = Operands::new();
        for Multiple { term, factor } in atoms {
            match factor & ty.mask() {
                0 => {}
                1 => summands.push(term),
                factor => {
                    let factor = self.constant(ty, factor);
                    summands.push(self.intern(Kind::Op(Op::Mul), ty, ty, &[term, factor]));
                }
            }
        }
        self.flat(Op::Add, ty, summands, constant & ty.mask(), 0)
    }

    fn bitwise(&mut self, op: Op, ty: Type, operands: &[Term]) -> Term {
        let identity = if op == Op::And { ty.mask() } else { 0 };
        let (mut pending, mut atoms, mut constant) = (Operands::from(operands), Operands::new(), identity);
        while let Some(term) = pending.pop() {
            if let Some(bits) = self.bits(term) {
                constant = eval::eval(op, ty, ty, [constant, bits, 0]).expect("it depends only on its operands");
            } else if self.kind(term) == Kind::Op(op) {
                pending.extend_from_slice(self.operands(term));
            } else if op == Op::Xor || !atoms.contains(&term) {
                atoms.push(term);
            }
        }
        match (op, &atoms[..]) {
            (Op::And | Op::Or, _) if constant == identity ^ ty.mask() => self.constant(ty, constant),
            (Op::And, &[only]) if constant == sign_bit(ty) && self.kind(only) == Kind::Op(Op::FAbs) => {
                self.constant(ty, 0)
            }
            (Op::Xor, &[only]) if constant == sign_bit(ty) && ty.bits() >= 32 => self.negated(only),
            (Op::And, &[only]) if constant == sign_bit(ty) - 1 && ty.bits() >= 32 => self.magnitude(only),
            _ => self.flat(op, ty, atoms, constant, identity),
        }
    }

    fn flat(&mut self, op: Op, ty: Type, mut operands: Operands, constant: u64, identity: u64) -> Term {
        self.sort(&mut operands);
        if constant != identity || operands.is_empty() {
            operands.push(self.constant(ty, constant));
        }
        if let [only] = operands[..] { only } else { self.intern(Kind::Op(op), ty, ty, &operands) }
    }

    /// Only `==` and `<` remain, with any constant on the right.
    fn compare(&mut self, relation: Relation, sign: Sign, ty: Type, a: Term, b: Term) -> Term {
        let largest = if sign == Sign::Signed { sign_bit(ty) - 1 } else { ty.mask() };
        let opposite = match (relation, self.bits(a)) {
            (Relation::Eq, Some(_)) if self.bits(b).is_none() => return self.compare(relation, sign, ty, b, a),
            (Relation::Eq, _) => {
                let operands = match self.bits(b) {
                    Some(_) => [self.op(Op::Sub, ty, ty, &[a, b]), self.constant(ty, 0)],
                    None => self.sorted([a, b]),
                };
                return self.intern(Kind::Op(Op::Compare(relation, Sign::Unsigned)), Type::Bool, ty, &operands);
            }
            (Relation::Gt, _) => return self.compare(Relation::Lt, sign, ty, b, a),
            (Relation::Lt, Some(bound)) if bound != largest && self.bits(b).is_none() => {
                let next = self.constant(ty, bound.wrapping_add(1));
                self.compare(relation, sign, ty, b, next)
            }
            (Relation::Lt, _) => return self.intern(Kind::Op(Op::Compare(relation, sign)), Type::Bool, ty, &[a, b]),
            _ => self.compare(relation.negated(), sign, ty, a, b),
        };
        self.not(opposite)
    }

    fn low(&mut self, pair: Term) -> Option<Term> {
        let operands = Operands::from(self.operands(pair));
        let low = |this: &mut Self, term: Term| this.op(Op::Truncate, Type::I32, Type::I64, &[term]);
        match self.kind(pair) {
            Kind::Op(Op::Pack | Op::Extend(_)) if self.width(operands[0]) == Type::I32 => Some(operands[0]),
            Kind::Op(Op::FNeg | Op::FAbs) => Some(low(self, operands[0])),
            Kind::Op(op @ (Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor)) => {
                let words: Operands = operands.iter().map(|&it| low(self, it)).collect();
                Some(self.op(op, Type::I32, Type::I32, &words))
            }
            _ => None,
        }
    }

    pub(super) fn high(&mut self, pair: Term) -> Term {
        if let Some(chosen) = self.distribute(&[pair], |this, operands| this.high(operands[0])) {
            return chosen;
        }
        match self.kind(pair) {
            Kind::Op(Op::Constant(bits)) => self.constant(Type::I32, bits >> WORD_BITS),
            Kind::Op(Op::Pack) => self.operands(pair)[1],
            Kind::Op(op @ (Op::FNeg | Op::FAbs)) => {
                let word = self.high(self.operands(pair)[0]);
                self.op(op, Type::F32, Type::F32, &[word])
            }
            _ => self.intern(Kind::High, Type::I32, Type::I64, &[pair]),
        }
    }

    fn pair(&mut self, low: Term, high: Term) -> Option<Term> {
        match self.kind(high) {
            Kind::High => {
                let whole = self.operands(high)[0];
                Some(whole).filter(|_| self.op(Op::Truncate, Type::I32, Type::I64, &[whole]) == low)
            }
            Kind::Op(op @ (Op::FNeg | Op::FAbs)) => {
                let inner = self.op(Op::Pack, Type::I64, Type::I32, &[low, self.operands(high)[0]]);
                Some(self.op(op, Type::F64, Type::F64, &[inner]))
            }
            _ => None,
        }
    }
}

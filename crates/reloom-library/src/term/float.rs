//! Floats: operands commute, and each negation has one place. Nothing is reassociated.

use reloom_ir::{FloatMode, FloatRelation, Op, Relation, Rounding, Type, eval};

use super::integer::sign_bit;
use super::{Kind, Term, Terms};
use crate::analysis::least_normal;

struct Signed {
    magnitude: Term,
    is_negated: bool,
}

impl Terms {
    pub fn negated(&mut self, term: Term) -> Term {
        let ty = self.float_type(term);
        self.op(Op::FNeg, ty, ty, &[term])
    }

    pub fn magnitude(&mut self, term: Term) -> Term {
        let ty = self.float_type(term);
        self.op(Op::FAbs, ty, ty, &[term])
    }

    fn float_type(&self, term: Term) -> Type {
        match self.width(term) {
            Type::I64 => Type::F64,
            Type::I32 => Type::F32,
            _ => Type::F16,
        }
    }

    pub(super) fn float_rule(&mut self, op: Op, ty: Type, from: Type, operands: &[Term]) -> Option<Term> {
        // Leaving a pair unfused is one of the things that `contract` allows.
        let unfused = |mode: FloatMode| FloatMode { contract: false, ..mode };
        Some(match (op, operands) {
            (Op::FNeg, &[a]) => self.operands_of::<1>(a, Op::FNeg)?[0],
            (Op::FAbs, &[a]) => {
                let [inner] = self.operands_of(a, Op::FNeg).or_else(|| self.operands_of(a, Op::FAbs))?;
                self.magnitude(inner)
            }
            (Op::CopySign, &[a, sign]) if self.kind(sign) == Kind::Op(Op::FAbs) => self.magnitude(a),
            (Op::FSub(mode), &[a, b]) => {
                let b = self.negated(b);
                self.op(Op::FAdd(mode), ty, ty, &[a, b])
            }
            // Machine code moves a float with its sign changed by adding -0.
            (Op::FAdd(mode), &[a, b] | &[b, a])
                if unfused(mode) == FloatMode::STRICT && self.bits(b) == Some(sign_bit(ty)) =>
            {
                a
            }
            (Op::FAdd(mode), &[a, b]) => self.intern(Kind::Op(Op::FAdd(unfused(mode))), ty, ty, &self.sorted([a, b])),
            (Op::FMul(mode), &[a, b]) if matches!(mode.rounding, Rounding::Nearest | Rounding::Zero) => {
                let (a, b) = (self.signed(a), self.signed(b));
                let factors = self.sorted([a.magnitude, b.magnitude]);
                let product = self.intern(Kind::Op(Op::FMul(unfused(mode))), ty, ty, &factors);
                if a.is_negated == b.is_negated { product } else { self.negated(product) }
            }
            (Op::Fma(mode), &[a, b, addend]) => {
                let (a, b) = (self.signed(a), self.signed(b));
                let [first, second] = self.sorted([a.magnitude, b.magnitude]);
                let first = if a.is_negated == b.is_negated { first } else { self.negated(first) };
                self.intern(Kind::Op(Op::Fma(unfused(mode))), ty, ty, &[first, second, addend])
            }
            (Op::FMin(_) | Op::FMax(_), &[a, b]) => self.intern(Kind::Op(op), ty, ty, &self.sorted([a, b])),
            (Op::FDiv(mode), _) => self.intern(Kind::Op(Op::FDiv(unfused(mode))), ty, ty, operands),
            (Op::FSqrt(mode), _) => self.intern(Kind::Op(Op::FSqrt(unfused(mode))), ty, ty, operands),
            (Op::FCompare(test), &[a, b]) => self.compare_floats(test, from, a, b),
            _ => return None,
        })
    }

    fn signed(&mut self, term: Term) -> Signed {
        // A choice has its negations inside, so the first of its values decides.
        let mut first = term;
        while let Some([_, yes, _]) = self.operands_of(first, Op::Select) {
            first = yes;
        }
        let is_negated = self.kind(first) == Kind::Op(Op::FNeg)
            || self.bits(first).is_some_and(|bits| bits & sign_bit(self.width(first)) != 0);
        Signed { magnitude: if is_negated { self.negated(term) } else { term }, is_negated }
    }

    /// Only ordered tests remain, with any constant on the right and no negation on the left.
    fn compare_floats(&mut self, test: FloatRelation, ty: Type, a: Term, b: Term) -> Term {
        if test.unordered {
            let opposite = self.compare_floats(test.negated(), ty, a, b);
            return self.not(opposite);
        }
        let (left, right) = (self.signed(a), self.signed(b));
        let is_in_order = match (self.bits(a), self.bits(b)) {
            (_, Some(_)) => true,
            (Some(_), None) => false,
            (None, None) => self[left.magnitude].digest <= self[right.magnitude].digest,
        };
        let (left, mut right, mut relation) =
            if is_in_order { (left, b, test.relation) } else { (right, a, test.relation.swapped()) };
        if left.is_negated {
            (right, relation) = (self.negated(right), relation.swapped());
        }
        if self.bits(right) == Some(sign_bit(ty)) {
            right = self.constant(ty, 0);
        }
        if let (Some(floor), Some(bits)) = (self.floor(left.magnitude, ty), self.bits(right)) {
            let bound = eval::to_f64(ty, bits);
            let is_ruled_out = match relation {
                Relation::Lt => bound <= floor,
                Relation::Le | Relation::Eq => bound < floor,
                _ => false,
            };
            if is_ruled_out {
                return self.truth(false);
            }
        }
        let op = Op::FCompare(FloatRelation { relation, unordered: false });
        self.intern(Kind::Op(op), Type::Bool, ty, &[left.magnitude, right])
    }

    fn floor(&self, term: Term, ty: Type) -> Option<f64> {
        let [inner] = self.operands_of(term, Op::FAbs)?;
        let is_normal = matches!(self.kind(inner), Kind::Argument(index) if self.is_normal[index]);
        Some(if is_normal { least_normal(ty) } else { 0.0 })
    }
}

//! Conditions and nested selects as ordered decision diagrams, so that it does not matter which test came first, or
//! whether two were joined by `||` or by a branch.

use reloom_ir::{Op, Relation, Sign, Type};

use super::{Kind, Operands, Term, Terms};

impl Terms {
    pub fn truth(&mut self, holds: bool) -> Term {
        self.constant(Type::Bool, holds.into())
    }

    /// Whether the condition starts by testing two floats for equality.
    pub fn is_equality(&self, condition: Term) -> bool {
        let test = self.first_test(&[condition]).map(|it| self.kind(it));
        matches!(test, Some(Kind::Op(Op::FCompare(test))) if test.relation == Relation::Eq)
    }

    pub(super) fn not(&mut self, condition: Term) -> Term {
        let (no, yes) = (self.truth(false), self.truth(true));
        self.diagram(condition, no, yes)
    }

    pub fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        if let Some([test, yes, no]) = self.operands_of(condition, Op::Select)
            && (self.bits(yes), self.bits(no)) == (Some(0), Some(1))
        {
            return self.select(test, otherwise, then);
        }
        let [then, otherwise] = self.under_bound(condition, [then, otherwise]);
        self.diagram(condition, then, otherwise)
    }

    fn diagram(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        let parts = [condition, then, otherwise];
        let Some(test) = self.first_test(&parts).filter(|_| self.bits(condition).is_none()) else {
            return if self.bits(condition) == Some(0) { otherwise } else { then };
        };
        if then == otherwise || self.nodes.len() > self.limit {
            return self.decision(condition, then, otherwise);
        }
        if let Some(&known) = self.choices.get(&parts) {
            return known;
        }
        let [yes, no] = [true, false].map(|holds| {
            let [condition, then, otherwise] = parts.map(|it| self.cofactor(it, test, holds));
            self.diagram(condition, then, otherwise)
        });
        let result = self.decision(test, yes, no);
        self.choices.insert(parts, result);
        result
    }

    fn decision(&mut self, test: Term, yes: Term, no: Term) -> Term {
        let ty = self.width(yes);
        if yes == no {
            return yes;
        }
        if ty == Type::Bool && (self.bits(yes), self.bits(no)) == (Some(1), Some(0)) {
            return test;
        }
        self.intern(Kind::Op(Op::Select), ty, Type::Bool, &[test, yes, no])
    }

    fn first_test(&self, terms: &[Term]) -> Option<Term> {
        let test_of = |&term: &Term| match self.operands_of(term, Op::Select) {
            Some([test, _, _]) => Some(test),
            None if self.width(term) == Type::Bool && self.bits(term).is_none() => Some(term),
            None => None,
        };
        terms.iter().filter_map(test_of).min_by_key(|&it| &self[it].digest)
    }

    fn cofactor(&mut self, term: Term, test: Term, holds: bool) -> Term {
        match self.operands_of(term, Op::Select) {
            _ if term == test => self.truth(holds),
            Some([own, yes, _]) if own == test && holds => yes,
            Some([own, _, no]) if own == test => no,
            _ => term,
        }
    }

    /// Takes `make` inside the selects among `operands`, if there are any.
    pub(super) fn distribute(
        &mut self,
        operands: &[Term],
        mut make: impl FnMut(&mut Self, &[Term]) -> Term,
    ) -> Option<Term> {
        let test = self.first_test(operands).filter(|_| self.nodes.len() <= self.limit)?;
        let [yes, no] = [true, false].map(|holds| {
            let operands: Operands = operands.iter().map(|&it| self.cofactor(it, test, holds)).collect();
            make(self, &operands)
        });
        Some(self.diagram(test, yes, no))
    }

    pub(super) fn choice_rule(&mut self, op: Op, ty: Type, from: Type, operands: &[Term]) -> Option<Term> {
        if from == Type::Bool {
            let (no, yes) = (self.constant(ty, 0), self.constant(ty, 1));
            let (then, otherwise) = match op {
                Op::Not => (no, yes),
                Op::And => (operands[1], no),
                Op::Or => (yes, operands[1]),
                Op::Xor => (self.not(operands[1]), operands[1]),
                Op::Extend(Sign::Unsigned) => (yes, no),
                Op::Extend(Sign::Signed) => (self.constant(ty, u64::MAX), no),
                _ => return None,
            };
            return Some(self.diagram(operands[0], then, otherwise));
        }
        // Compilers move these in and out of a choice freely, and fold anything into a choice between constants.
        let only_moves_bits = matches!(op, Op::FNeg | Op::FAbs | Op::Truncate | Op::Pack);
        let is_listed = |&it: &Term| match self.operands_of(it, Op::Select) {
            Some([_, yes, no]) => self.bits(yes).is_some() && self.bits(no).is_some(),
            None => self.bits(it).is_some(),
        };
        if !only_moves_bits && !operands.iter().all(is_listed) {
            return None;
        }
        self.distribute(operands, |this, operands| this.op(op, ty, from, operands))
    }
}

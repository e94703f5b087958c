//! What C asks of the second function: no signed operation overflows, no count is too large, and no divisor is zero.
//!
//! The promise covers an operation that only scales and adds, on the paths that go on to use it in an `int` index.

use reloom_ir::graph::{Instruction, Operation, Value};
use reloom_ir::tree::Claim;
use reloom_ir::{Op, Sign, Type};

use super::follow::Matches;
use super::index::{LARGEST_STRIDE, SMALL};
use super::state::{OpenClaim, Product, Proved, Site};
use crate::outcome::Obligation;
use crate::solve::Concern;
use crate::subject::SECOND;
use crate::term::{Prop, Range, Term, UNBOUNDED};

/// How many operations of one address are looked at.
const LONGEST_INDEX: usize = 256;

impl Product<'_> {
    /// Takes on the obligations of a pure instruction of the second function.
    pub fn claim(&mut self, site: Site, instruction: &Instruction, op: Op, operands: &[Term]) {
        let Some(claims) = self.sides[SECOND].claims else { return };
        let (result, types) = (instruction.results[0], &self.sides[SECOND].shape.graph.values);
        let Claim { no_overflow, count_in_range, non_negative } = claims.instructions[result];
        let signed = |this: &mut Self, at: usize| this.signed_value(instruction.operands[at], operands[at]);
        for at in
            (0..operands.len().min(2)).filter(|&at| non_negative[at] && types[instruction.operands[at]].is_integer())
        {
            let number = signed(self, at);
            self.require(site, Obligation::Sign, number, Range::NATURAL);
        }
        if count_in_range {
            let count = signed(self, 1);
            self.require(site, Obligation::ShiftCount, count, Range::new(0, i128::from(types[result].bits()) - 1));
        }
        if matches!(op, Op::Div(_) | Op::Rem(_)) {
            let divisor = signed(self, 1);
            self.require(site, Obligation::Divisor, divisor, Range::point(0));
        }
        if no_overflow {
            let [a, b] = [0, operands.len() - 1].map(|at| signed(self, at));
            let terms = &mut self.solver.terms;
            let exact = match op {
                Op::Add => Some(terms.add(a, b)),
                Op::Sub => Some(terms.subtract(a, b)),
                Op::Mul => terms.multiply(a, b),
                _ => Some(terms.affine(a, -1, 0)),
            };
            if let (Op::Mul, Some(product), None, None) = (op, exact, terms.as_constant(a), terms.as_constant(b)) {
                // Once it is multiplied out, nothing shows that this was a product of two numbers.
                let [x, y, own] = [a, b, product].map(|it| terms.at_least_zero(it));
                let (both, concern) = (terms.logic.and(x, y), Concern::All(terms[product].atoms().collect()));
                let (own, bounds) = (terms.logic.or(!both, own), terms.keeps_to_range(product));
                let known = terms.logic.and(own, bounds);
                self.solver.assume(Prop::TRUE, known, concern);
            }
            let terms = &mut self.solver.terms;
            // Of a product that is too long to write out, only the range is known.
            let exact =
                exact.unwrap_or_else(|| terms.fresh(crate::term::Name::Unknown, terms.range(a).times(terms.range(b))));
            let open =
                self.require(site, Obligation::Overflow, exact, Range::of_word(types[result].bits(), Sign::Signed));
            self.state.signed[result] = Some((exact, open)).filter(|_| op != Op::Abs);
        }
    }

    /// An operation that does not overflow has its true value.
    fn signed_value(&mut self, value: Value, word: Term) -> Term {
        let bits = self.sides[SECOND].shape.graph.values[value].bits();
        let is_latest =
            self.sides[SECOND].shape.escapes[value].is_none() || self.state.threads[SECOND].values[value] == word;
        match self.state.signed[value].filter(|_| is_latest) {
            Some((exact, Some(_))) => exact,
            known => {
                let terms = &mut self.solver.terms;
                let number = terms.number(terms.round(word), bits, Sign::Signed);
                // A product that was too long to write out has a range, which its word lacks.
                let is_wide = !terms.range(number).is_within(SMALL);
                known.map(|it| it.0).filter(|&it| is_wide && terms.range(it).is_within(SMALL)).unwrap_or(number)
            }
        }
    }

    fn require(&mut self, site: Site, obligation: Obligation, term: Term, range: Range) -> Option<usize> {
        let own = self.solver.terms.range(term);
        if if obligation == Obligation::Divisor { !own.contains(0) } else { own.is_within(range) } {
            return None;
        }
        self.state.claims.push(OpenClaim {
            obligation,
            term,
            range,
            guard: site.guard,
            promised: Prop::FALSE,
            line: site.line,
        });
        Some(self.state.claims.len() - 1)
    }

    /// Marks the operations of the `int` indices in an address, which has matched these items, as promised.
    pub fn cover_index(&mut self, site: Site, address: Value, matches: &Matches) {
        if self.state.claims.is_empty() || !self.options.small_indices {
            return;
        }
        let shape = &self.sides[SECOND].shape;
        let (mut pending, mut steps) = (vec![address], 0);
        while let Some(value) = pending.pop().filter(|_| steps < LONGEST_INDEX) {
            steps += 1;
            let Some(Instruction { operation: Operation::Pure(op), operands, .. }) = shape.instruction(value) else {
                continue;
            };
            let is_shared = shape.graph.values[value] == Type::I32;
            match op {
                Op::Mul if is_shared => self.cover_parts(site.guard, operands[0], None),
                Op::Add | Op::Sub | Op::Mul => pending.extend(operands),
                Op::Extend(Sign::Signed) if shape.graph.values[operands[0]] == Type::I32 => {
                    self.cover_parts(site.guard, operands[0], Some(matches));
                }
                _ => {}
            }
        }
    }

    /// Without matches it is an index of shared memory, which is not extended.
    fn cover_parts(&mut self, guard: Prop, index: Value, matches: Option<&Matches>) {
        let mut open = Vec::new();
        if !self.gather_parts(index, &mut open, &mut 0) {
            return;
        }
        open.retain(|&it| !self.solver.terms.logic.implies(guard, self.state.claims[it].promised));
        let word = self.state.threads[SECOND].values[index];
        if open.is_empty() || !matches.into_iter().flatten().all(|it| self.is_promised(it.guard, word, it.index)) {
            return;
        }
        for at in open {
            self.state.claims[at].promised = self.solver.terms.logic.or(self.state.claims[at].promised, guard);
        }
    }

    /// Adds the open claims of an index's operations. False if it is a hash, a difference or the low word of a `long`.
    fn gather_parts(&mut self, value: Value, open: &mut Vec<usize>, steps: &mut usize) -> bool {
        *steps += 1;
        let Some(Instruction { operation: Operation::Pure(op), operands, .. }) =
            self.sides[SECOND].shape.instruction(value)
        else {
            return true;
        };
        let range = |this: &mut Self, value: Value| {
            let number = this.signed_value(value, this.state.threads[SECOND].values[value]);
            this.solver.terms.range(number)
        };
        match *op {
            _ if *steps > LONGEST_INDEX => false,
            Op::Sub if operands.iter().all(|&it| !range(self, it).is_within(SMALL)) => false,
            Op::Add | Op::Sub | Op::Mul => {
                open.extend(self.state.signed[value].and_then(|it| it.1).filter(|&it| it < self.state.claims.len()));
                operands.iter().all(|&it| self.gather_parts(it, open, steps))
            }
            Op::Constant(_) => range(self, value).magnitude() < LARGEST_STRIDE,
            Op::Truncate => {
                self.solver.terms.range(self.state.threads[SECOND].values[operands[0]]).magnitude() <= u32::MAX.into()
            }
            _ => true,
        }
    }

    /// Proves the claims from this index on, and closes them.
    pub fn discharge(&mut self, start: usize) -> Proved {
        let (facts, mut is_informed) = (self.solver.fact_count(), false);
        for at in start..self.state.claims.len() {
            let claim = self.state.claims[at];
            let guard = self.solver.terms.logic.and(claim.guard, !claim.promised);
            if guard == Prop::FALSE {
                continue;
            }
            if !std::mem::replace(&mut is_informed, true) {
                self.assume_promised_parts();
            }
            let holds = self.statement(claim);
            if !self.solver.implies(guard, holds) {
                self.fail(claim.obligation, Site { side: SECOND, guard, line: claim.line })?;
            }
        }
        self.solver.keep_facts(facts);
        self.state.claims[start..].iter_mut().for_each(|it| it.guard = Prop::FALSE);
        Ok(())
    }

    fn statement(&mut self, claim: OpenClaim) -> Prop {
        let terms = &mut self.solver.terms;
        match claim.obligation {
            Obligation::Divisor => !terms.is_zero(claim.term),
            _ if claim.range.high == UNBOUNDED => terms.at_least_zero(claim.term),
            _ => terms.is_within(claim.term, claim.range),
        }
    }

    /// These serve only to prove other claims. The second function may divide by zero only where the first does.
    fn assume_promised_parts(&mut self) {
        for claim in self.state.claims.clone() {
            let guard = self.solver.terms.logic.and(claim.guard, claim.promised);
            if guard != Prop::FALSE {
                let (holds, atoms) = (self.statement(claim), self.solver.terms[claim.term].atoms().collect());
                self.solver.assume(guard, holds, Concern::All(atoms));
            }
        }
        for (guard, divisor) in self.state.trace.divisions.clone() {
            let (is_zero, atoms) =
                (self.solver.terms.is_zero(divisor), self.solver.terms[divisor].atoms().take(1).collect());
            self.solver.assume(guard, !is_zero, Concern::All(atoms));
        }
    }
}

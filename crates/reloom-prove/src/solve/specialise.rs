//! Rebuilds a term without the wraps that cannot happen under a guard, so that its normal form is the one for that case.

use rustc_hash::FxHashMap;

use super::state::Solver;
use crate::term::{Atom, Contraction, Function, Node, Prop, SMALLEST_WRAP, Sum, Term};

/// Each may cost a question to the solver.
const MOST_ATOMS: usize = 40;

impl Solver {
    /// The same number wherever the guard holds.
    pub fn specialise(&mut self, term: Term, guard: Prop) -> Term {
        self.specialise_sum(term, guard, &mut FxHashMap::default())
    }

    fn specialise_sum(&mut self, term: Term, guard: Prop, done: &mut FxHashMap<Atom, Term>) -> Term {
        let mut sum = self.terms[term].clone();
        for part in sum.parts.clone() {
            let own = self.specialise_atom(part.atom, guard, done);
            if own != self.terms.atoms[part.atom].term {
                sum = sum.plus(&Sum::from(part.atom), -part.factor).plus(&self.terms[own], part.factor);
            }
        }
        if sum.has_overflowed { term } else { self.terms.intern(sum) }
    }

    fn specialise_atom(&mut self, atom: Atom, guard: Prop, done: &mut FxHashMap<Atom, Term>) -> Term {
        let own = self.terms.atoms[atom].term;
        if done.contains_key(&atom) || done.len() >= MOST_ATOMS || matches!(self.terms[atom], Node::Variable(_)) {
            return done.get(&atom).copied().unwrap_or(own);
        }
        done.insert(atom, own);
        let simpler = match self.terms[atom].clone() {
            Node::Product(factors) => factors.into_iter().try_fold(self.terms.constant(1), |all, factor| {
                let factor = self.specialise_atom(factor, guard, done);
                self.terms.multiply(all, factor)
            }),
            Node::Floor(dividend, divisor) => self.usual_value(atom, guard).or_else(|| {
                let simpler = Some(self.specialise_sum(dividend, guard, done)).filter(|&it| it != dividend)?;
                Some(self.terms.floor(simpler, divisor))
            }),
            Node::Apply(Function::Quotient, operands) => {
                let simpler = [0, 1].map(|at| self.specialise_sum(operands[at], guard, done));
                let is_short = simpler.iter().all(|&it| self.terms.range(it).magnitude() < 1 << 64);
                let is_new = simpler[..] != operands[..] && (is_short || self.terms.as_constant(simpler[1]).is_none());
                is_new.then(|| self.terms.divide(simpler[0], simpler[1]))
            }
            Node::Apply(function @ Function::Op { op, ty, from }, operands)
                if function.is_interpreted() && operands.len() == op.arity() =>
            {
                let simpler: Vec<Term> = operands.iter().map(|&it| self.specialise_sum(it, guard, done)).collect();
                let word = (simpler[..] != operands[..])
                    .then(|| self.terms.operation(op, ty, from, &simpler, Contraction::Never));
                word.map(|it| self.terms.number(it, ty.bits(), reloom_ir::Sign::Signed))
            }
            _ => None,
        };
        done.insert(atom, simpler.unwrap_or(own));
        simpler.unwrap_or(own)
    }

    /// What a wrap is for small values, if it is always that under the guard.
    fn usual_value(&mut self, atom: Atom, guard: Prop) -> Option<Term> {
        let data = &self.terms.atoms[atom];
        if !matches!(data.node, Node::Floor(_, SMALLEST_WRAP..)) {
            return None;
        }
        let (own, sample) = (data.term, data.samples[0]);
        let usual = self.terms.constant(if sample.abs() <= 1 { sample } else { 0 });
        let is_usual = self.terms.equals(own, usual);
        self.guess(|solver| solver.implies(guard, is_usual)).then_some(usual)
    }
}

//! Loops. A short one of constant trip count is unrolled, since compilers differ in whether they do that.

use reloom_ir::Type;
use rustc_hash::FxHashMap;

use super::{Key, Kind, Term, Terms};

/// The longest such loop, in the reduction of `sinf`, has six iterations.
const MOST_UNROLLED: usize = 8;

/// One of a loop's variables.
pub struct Carried {
    pub first: Term,
    pub next: Term,
}

#[derive(Clone)]
pub enum Iteration {
    /// The value of each variable in the last iteration.
    Unrolled(Vec<Term>),
    Rolled(Term),
}

impl Terms {
    /// `variables` are in the order of their indices.
    pub fn iterate(&mut self, height: u32, repeats: Term, variables: &[Carried]) -> Iteration {
        let mut values: Vec<Term> = variables.iter().map(|it| it.first).collect();
        for _ in 0..MOST_UNROLLED {
            let mut done = FxHashMap::default();
            let repeats = self.substitute(repeats, height, &values, &mut done);
            match self.bits(repeats) {
                None => break,
                Some(0) => return Iteration::Unrolled(values),
                Some(_) => {}
            }
            values = variables.iter().map(|it| self.substitute(it.next, height, &values, &mut done)).collect();
        }
        let operands: Vec<Term> =
            [repeats].into_iter().chain(variables.iter().flat_map(|it| [it.first, it.next])).collect();
        Iteration::Rolled(self.intern(Kind::Loop { height }, Type::Bool, Type::Bool, &operands))
    }

    /// What `term` is after the loop.
    pub fn last(&mut self, height: u32, iteration: &Iteration, term: Term) -> Term {
        match iteration {
            Iteration::Unrolled(values) => self.substitute(term, height, values, &mut FxHashMap::default()),
            Iteration::Rolled(whole) => self.intern(Kind::Last, self.width(term), Type::Bool, &[*whole, term]),
        }
    }

    fn substitute(&mut self, term: Term, height: u32, values: &[Term], done: &mut FxHashMap<Term, Term>) -> Term {
        if self[term].free & 1 << height == 0 {
            return term;
        }
        if let Some(&known) = done.get(&term) {
            return known;
        }
        let result = match self.kind(term) {
            Kind::Variable { index, .. } => values[index],
            _ => self.map_operands(term, |this, it| this.substitute(it, height, values, done)),
        };
        done.insert(term, result);
        result
    }

    pub(super) fn free_variables(&self, key: &Key) -> u32 {
        let below = key.operands.iter().fold(0, |all, &it| all | self[it].free);
        let binder = if key.kind == Kind::Last { self.kind(key.operands[0]) } else { key.kind };
        match binder {
            Kind::Variable { height, .. } => 1 << height,
            Kind::Loop { height } => below & !(1 << height),
            _ => below,
        }
    }
}

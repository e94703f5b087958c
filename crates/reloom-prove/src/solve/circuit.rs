//! Two's-complement arithmetic as clauses for a SAT solver.

use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};
use rustc_hash::FxHashMap;

/// From the lowest bit. The last is the sign, and repeats without end.
pub type Bits = Vec<Lit>;

/// Stops the solver after a number of conflicts, which unlike time is the same on every run.
struct Conflicts {
    count: u64,
    limit: u64,
}

impl Callbacks for Conflicts {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        self.count += u64::from(kind == ClauseKind::Learnt);
    }

    fn stop(&self) -> bool {
        self.count >= self.limit
    }
}

pub struct Circuit {
    solver: Solver<Conflicts>,
    gates: FxHashMap<[Lit; 3], Lit>,
    pub one: Lit,
}

impl Circuit {
    pub fn new(most_conflicts: u64) -> Self {
        let mut solver = Solver::new(SolverOpts::default(), Conflicts { count: 0, limit: most_conflicts });
        let one = Lit::new(solver.new_var_default(), true);
        solver.add_clause_reuse(&mut vec![one]);
        Self { solver, gates: FxHashMap::default(), one }
    }

    pub fn size(&self) -> usize {
        self.gates.len()
    }

    pub fn conflicts(&self) -> u64 {
        self.solver.cb().count
    }

    pub fn is_unsatisfiable(&mut self) -> bool {
        self.solver.solve_limited(&[]) == lbool::FALSE
    }

    pub fn require(&mut self, bit: Lit) {
        self.solver.add_clause_reuse(&mut vec![bit]);
    }

    pub fn input(&mut self) -> Lit {
        Lit::new(self.solver.new_var_default(), true)
    }

    pub fn bit(&self, value: bool) -> Lit {
        if value { self.one } else { !self.one }
    }

    /// The one kind of gate.
    pub fn choose(&mut self, condition: Lit, then: Lit, otherwise: Lit) -> Lit {
        let settle = |arm: Lit, holds: bool| {
            if arm.var() == condition.var() && condition.var() != self.one.var() {
                self.bit((arm == condition) == holds)
            } else {
                arm
            }
        };
        let (then, otherwise) = (settle(then, true), settle(otherwise, false));
        if condition == self.one || then == otherwise {
            return then;
        } else if condition == !self.one {
            return otherwise;
        } else if then == !otherwise && then.var() == self.one.var() {
            return if then == self.one { condition } else { !condition };
        } else if !condition.sign() {
            return self.choose(!condition, otherwise, then);
        } else if !then.sign() {
            return !self.choose(condition, !then, !otherwise);
        }
        if let Some(&known) = self.gates.get(&[condition, then, otherwise]) {
            return known;
        }
        let out = self.input();
        for (guard, arm) in [(!condition, then), (condition, otherwise)] {
            self.solver.add_clause_reuse(&mut vec![guard, !arm, out]);
            self.solver.add_clause_reuse(&mut vec![guard, arm, !out]);
        }
        self.gates.insert([condition, then, otherwise], out);
        out
    }

    pub fn and(&mut self, a: Lit, b: Lit) -> Lit {
        self.choose(a.min(b), a.max(b), !self.one)
    }

    pub fn or(&mut self, a: Lit, b: Lit) -> Lit {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Lit, b: Lit) -> Lit {
        self.choose(a.min(b), !a.max(b), a.max(b))
    }

    pub fn constant(&self, value: i128, width: usize) -> Bits {
        (0..width).map(|at| self.bit(value >> at.min(127) & 1 == 1)).collect()
    }

    /// `total + (value << places)`, or the difference, in the width of `total`.
    pub fn accumulate(&mut self, total: &mut Bits, value: &[Lit], places: usize, subtracts: bool) {
        let mut carry = self.bit(subtracts);
        for (at, own) in total.iter_mut().skip(places).enumerate() {
            let other = if subtracts { !bit_at(value, at) } else { bit_at(value, at) };
            let differ = self.xor(*own, other);
            (*own, carry) = (self.xor(differ, carry), self.choose(differ, carry, *own));
        }
    }

    /// `total + value * factor`, by the factor's signed digits.
    pub fn accumulate_multiple(&mut self, total: &mut Bits, value: &[Lit], mut factor: i128) {
        for places in 0..total.len() {
            if factor & 1 == 1 {
                let digit = 2 - (factor & 3);
                self.accumulate(total, value, places, digit < 0);
                factor -= digit;
            }
            factor >>= 1;
        }
    }

    pub fn multiply(&mut self, a: &[Lit], b: &[Lit], width: usize) -> Bits {
        let mut total = self.constant(0, width);
        for (places, &digit) in b.iter().enumerate().take(width) {
            let row: Bits = a.iter().map(|&it| self.and(it, digit)).collect();
            self.accumulate(&mut total, &row, places, places + 1 == b.len());
        }
        total
    }

    /// How many of at most 127 bits are set.
    pub fn count(&mut self, bits: &[Lit]) -> Bits {
        let mut total = self.constant(0, 8);
        bits.iter().for_each(|&bit| self.accumulate(&mut total, &[bit, !self.one], 0, false));
        total
    }

    pub fn any(&mut self, bits: &[Lit]) -> Lit {
        bits.iter().fold(!self.one, |all, &it| self.or(all, it))
    }
}

pub fn bit_at(bits: &[Lit], at: usize) -> Lit {
    bits[at.min(bits.len() - 1)]
}

//! What is supposed to hold each time that two loops are at their headers. All of it is a guess, and is then checked.
//!
//! A variable either steps evenly, or is in a class of variables that are equal. Classes start as large as they can be,
//! and split where an iteration tells their members apart. The other invariants are tried and dropped in the same way.

use reloom_ir::graph::Operation;
use reloom_ir::tree::Claim;
use reloom_ir::{Op, Relation, Sign, Type};

use super::cells::integer_of;
use super::slice::{Entry, Test};
use super::state::{Product, Site};
use crate::subject::FIRST;
use crate::term::{Prop, Range, Term, Terms};

/// How many classes of the other function a variable is compared with, when none has the same term.
const MOST_COMPARISONS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Parameter(usize),
    Cell(usize),
}

/// A variable that does not step evenly.
#[derive(Clone, Copy)]
pub struct Variable {
    pub side: usize,
    pub slot: Slot,
    pub ty: Type,
    /// The width at which it is compared. If that is more than its own, it is extended.
    pub bits: u32,
    pub initial: Term,
    /// The index of the first variable of its class.
    pub class: usize,
    /// It keeps its initial value.
    pub is_fixed: bool,
}

impl Variable {
    /// An `int` is usually kept in a `long`, and a flag or a byte in something wider.
    fn sign(&self) -> Sign {
        if self.ty.bits() == 32 { Sign::Signed } else { Sign::Unsigned }
    }

    pub fn range(&self) -> Range {
        if self.bits == self.ty.bits() { Terms::range_of(self.ty) } else { Range::of_word(self.ty.bits(), self.sign()) }
    }

    /// The value as it is compared.
    pub fn extended(&self, terms: &mut Terms, value: Term) -> Term {
        let value = terms.round(value);
        if self.bits == self.ty.bits() { value } else { terms.number(value, self.ty.bits(), self.sign()) }
    }
}

/// Where one function has more variables of some width, and the other of a greater one, they may be the same.
fn widen(variables: &mut [Variable]) {
    let excess = |variables: &[Variable], bits: u32| -> i64 {
        variables.iter().filter(|it| it.bits == bits).map(|it| if it.side == FIRST { 1 } else { -1 }).sum()
    };
    for narrow in [1, 8, 16, 32] {
        let is_opposite = |&wide: &u32| wide > narrow && excess(variables, narrow) * excess(variables, wide) < 0;
        if let Some(wide) = [8, 16, 32, 64].into_iter().find(is_opposite) {
            variables.iter_mut().filter(|it| it.bits == narrow).for_each(|it| it.bits = wide);
        }
    }
}

pub struct Hypothesis {
    /// The first function's loop, and the second's if it has one.
    pub entries: Vec<Entry>,
    /// How many iterations of the second go with one of the first.
    pub factor: u64,
    pub variables: Vec<Variable>,
}

impl Hypothesis {
    /// The variables of a side that no variable of the other side equals.
    pub fn unpartnered(&self, side: usize) -> Vec<usize> {
        let mut has_partner = vec![false; self.variables.len()];
        self.variables.iter().filter(|it| it.side != side).for_each(|it| has_partner[it.class] = true);
        let is_alone = |it: &Variable| it.side == side && !it.is_fixed && !has_partner[it.class];
        (0..self.variables.len()).filter(|&it| is_alone(&self.variables[it])).collect()
    }

    /// For the first variable of each class, the narrowest range of its members.
    pub fn class_ranges(&self) -> Vec<Range> {
        let mut ranges: Vec<Range> = self.variables.iter().map(Variable::range).collect();
        for variable in &self.variables {
            if variable.range().width() < ranges[variable.class].width() {
                ranges[variable.class] = variable.range();
            }
        }
        ranges
    }
}

impl Product<'_> {
    pub fn hypothesis(&mut self, entries: Vec<Entry>, factor: u64) -> Hypothesis {
        let mut variables = Vec::new();
        for Entry { side, id, arrival, steps, .. } in &entries {
            let mut add = |slot, ty, initial| {
                variables.push(Variable {
                    side: *side,
                    slot,
                    ty,
                    bits: Type::bits(ty),
                    initial,
                    class: 0,
                    is_fixed: false,
                })
            };
            for (at, ty) in self.parameter_types(*side, *id).into_iter().enumerate().filter(|it| steps[it.0].is_none())
            {
                add(Slot::Parameter(at), ty, self.solver.terms.round(arrival.arguments[at]));
            }
            let written = &self.sides[*side].summaries[*id].cells;
            let arrays = self.objects.all.iter().filter_map(|it| it.cells).filter(|it| it.side == *side);
            for cells in arrays.filter(|it| written.contains(&(it.first..it.first + it.count))) {
                for cell in cells.first..cells.first + cells.count {
                    if !self.state.threads[*side].cells[cell].is_empty() {
                        let initial =
                            self.read_cell(Site { side: *side, guard: arrival.guard, line: 0 }, cell, cells.bytes_each);
                        add(Slot::Cell(cell), integer_of(cells.bytes_each), self.solver.terms.round(initial));
                    }
                }
            }
        }
        widen(&mut variables);
        variables.iter_mut().for_each(|it| it.initial = it.extended(&mut self.solver.terms, it.initial));
        let initial: Vec<Term> = variables.iter().map(|it| it.initial).collect();
        self.split_classes(&mut variables, &initial, entries[FIRST].arrival.guard);
        Hypothesis { entries, factor, variables }
    }

    /// Keeps together only the variables whose values are equal under the guard. Gives whether any class has split.
    pub fn split_classes(&mut self, variables: &mut [Variable], values: &[Term], guard: Prop) -> bool {
        let before: Vec<(usize, u32)> = variables.iter().map(|it| (it.class, it.bits)).collect();
        let mut leaders = rustc_hash::FxHashMap::default();
        for (at, variable) in variables.iter_mut().enumerate() {
            let value = self.solver.terms.reduce(values[at], variable.bits);
            variable.class = *leaders.entry((before[at], value)).or_insert(at);
        }
        let mut is_shared = vec![false; variables.len()];
        variables.iter().filter(|it| it.side != FIRST).for_each(|it| is_shared[it.class] = true);
        for own in 0..variables.len() {
            if variables[own].side == FIRST || variables[own].class != own {
                continue;
            }
            let is_leader =
                |&it: &usize| variables[it].side == FIRST && variables[it].class == it && before[it] == before[own];
            let mut others: Vec<usize> = (0..own).filter(is_leader).collect();
            self.solver.terms.spend(own / 8);
            others.sort_by_cached_key(|&it| (self.solver.distance(values[it], values[own]), is_shared[it]));
            others.truncate(MOST_COMPARISONS);
            if let Some(leader) =
                others.into_iter().find(|&it| self.solver.same(values[it], values[own], variables[own].bits, guard))
            {
                variables.iter_mut().filter(|it| it.class == own).for_each(|it| it.class = leader);
                is_shared[leader] = true;
            }
        }
        variables.iter().zip(before).any(|(variable, (class, _))| variable.class != class)
    }

    /// Each function's count of iterations, for the first's.
    pub fn iterations(&mut self, hypothesis: &Hypothesis, side: usize, count: Term) -> Term {
        self.solver.terms.affine(count, if side == FIRST { 1 } else { hypothesis.factor.into() }, 0)
    }

    /// The arguments of a header after `count` iterations of the first function, given the values of the variables.
    pub fn arguments(
        &mut self,
        hypothesis: &Hypothesis,
        side: usize,
        count: Term,
        values: &[Term],
    ) -> Vec<Option<Term>> {
        let iterations = self.iterations(hypothesis, side, count);
        let mut arguments = self.stepped(&hypothesis.entries[side], iterations);
        for (variable, &value) in hypothesis.variables.iter().zip(values).filter(|it| it.0.side == side) {
            if let Slot::Parameter(at) = variable.slot {
                arguments[at] = Some(value);
            }
        }
        arguments
    }

    /// The candidates for invariants, after `count` iterations. The list has the same length and order for any count.
    pub fn invariants(&mut self, hypothesis: &Hypothesis, count: Term, values: &[Term]) -> Vec<Option<Prop>> {
        let mut all = Vec::new();
        for entry in &hypothesis.entries {
            let iterations = self.iterations(hypothesis, entry.side, count);
            let arguments = self.arguments(hypothesis, entry.side, count, values);
            let [zero, previous] = [self.solver.terms.constant(0), self.solver.terms.affine(iterations, 1, -1)];
            let (now, before, first) =
                (self.tests(entry, &arguments), self.tests_after(entry, previous), self.tests_after(entry, zero));
            let is_first = self.solver.terms.is_zero(count);
            for (at, step) in self.test_steps(entry).into_iter().enumerate() {
                // A test at the top has passed for this iteration, and one at the bottom for the one before.
                all.push(now[at].stays.filter(|_| entry.side != FIRST && self.tests_first(entry, at)));
                all.push(before[at].stays.map(|it| self.solver.terms.logic.or(is_first, it)));
                all.push(step.and_then(|step| self.has_not_passed(first[at], step, iterations)));
            }
            let is_tested = self.tested_parameters(entry);
            for (at, ty) in self.parameter_types(entry.side, entry.id).into_iter().enumerate() {
                for sign in [Sign::Signed, Sign::Unsigned] {
                    let is_worth = is_tested[at].contains(&sign);
                    all.push(if is_worth { self.has_not_wrapped(entry, at, ty, sign, iterations) } else { None });
                }
            }
        }
        let ordered = hypothesis.entries.last().map(|it| self.ordered_parameters(it)).unwrap_or_default();
        for (variable, &value) in hypothesis.variables.iter().zip(values) {
            let is_counted = variable.ty.is_integer()
                && matches!(variable.slot, Slot::Parameter(at) if variable.side != FIRST && ordered[at]);
            let terms = &mut self.solver.terms;
            let numbers = is_counted
                .then(|| [variable.initial, value].map(|it| terms.number(it, variable.ty.bits(), Sign::Signed)));
            all.push(numbers.map(|[_, now]| terms.at_least_zero(now)));
            all.push(numbers.map(|[initial, now]| terms.at_most(now, initial)));
            all.push(numbers.map(|[initial, now]| terms.at_most(initial, now)));
        }
        all
    }

    /// For each parameter, whether its size may matter: it has a claim, at once or after additions.
    fn ordered_parameters(&self, entry: &Entry) -> Vec<bool> {
        let code = &self.sides[entry.side];
        let mut is_ordered = cranelift_entity::SecondaryMap::new();
        for instruction in code
            .shape
            .dominators
            .order
            .iter()
            .rev()
            .flat_map(|&it| code.shape.graph.blocks[it].instructions.iter().rev())
        {
            let (Operation::Pure(op), Some(&result)) = (&instruction.operation, instruction.results.first()) else {
                continue;
            };
            let is_claimed = code.claims.is_some_and(|it| it.instructions[result] != Claim::default());
            if is_claimed || is_ordered[result] && matches!(op, Op::Add | Op::Sub | Op::Mul) {
                instruction.operands.iter().for_each(|&it| is_ordered[it] = true);
            }
        }
        code.shape.graph.blocks[code.shape.loops[entry.id].header].parameters.iter().map(|&it| is_ordered[it]).collect()
    }

    /// Whether the loop's test with this index is not the last thing that an iteration does.
    pub fn tests_first(&self, entry: &Entry, test: usize) -> bool {
        let (shape, id) = (&self.sides[entry.side].shape, entry.id);
        shape
            .exiting(id)
            .nth(test)
            .is_some_and(|block| shape.graph.successors(block).all(|it| it != shape.loops[id].header))
    }

    /// For each parameter, the signs with which a test orders it. Any that is an `int` counts as signed.
    pub fn tested_parameters(&mut self, entry: &Entry) -> Vec<Vec<Sign>> {
        let types = self.parameter_types(entry.side, entry.id);
        let symbols: Vec<Option<Term>> =
            types.iter().zip(&entry.steps).map(|(&ty, step)| step.map(|_| self.unknown(ty))).collect();
        let comparisons: Vec<_> = self.tests(entry, &symbols).into_iter().filter_map(|it| it.comparison).collect();
        let terms = &self.solver.terms;
        let signs = |symbol: &Option<Term>| {
            let atom = symbol.and_then(|it| terms.as_atom(it));
            let own = comparisons.iter().filter(|it| atom.is_some_and(|atom| terms[it.2].factor_of(atom) != 0));
            own.filter(|it| !matches!(it.0, Relation::Eq | Relation::Ne)).map(|it| it.1).collect()
        };
        symbols.iter().map(signs).collect()
    }

    /// A counter that runs until it equals something has not yet gone past that.
    fn has_not_passed(&mut self, first: Test, step: Term, iterations: Term) -> Option<Prop> {
        let (Relation::Eq | Relation::Ne, _, difference, bits) = first.comparison? else { return None };
        let terms = &mut self.solver.terms;
        let step = terms.as_constant(step).filter(|&it| it != 0)?;
        let ahead = terms.affine(difference, -step.signum(), 0);
        let (distance, covered) = (terms.number(ahead, bits, Sign::Unsigned), terms.affine(iterations, step.abs(), 0));
        Some(terms.at_most(covered, distance))
    }

    /// The parameter's true value, as a number with this sign, fits its type.
    pub fn has_not_wrapped(
        &mut self,
        entry: &Entry,
        at: usize,
        ty: Type,
        sign: Sign,
        iterations: Term,
    ) -> Option<Prop> {
        let terms = &mut self.solver.terms;
        let (start, step) = (
            terms.number(entry.arrival.arguments[at], ty.bits(), sign),
            terms.number(entry.steps[at]?, ty.bits(), Sign::Signed),
        );
        let moved = terms.multiply(step, iterations)?;
        let value = terms.add(start, moved);
        Some(terms.is_within(value, Range::of_word(ty.bits(), sign)))
    }
}

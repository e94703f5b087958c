//! Evaluates single values of one iteration of a loop, without running it: its steps, its tests and its length.

use reloom_ir::graph::{Block, Operation, Terminator, Value};
use reloom_ir::{Effect, Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::Address;
use super::state::Product;
use super::thread::Arrival;
use crate::code::{Definition, LoopId};
use crate::subject::SECOND;
use crate::term::{Atom, Condition, MOST_COUNTED, Name, Prop, Range, Term, floor_div};

/// The counters and tests of real loops are a few operations from their variables.
const DEEPEST_SLICE: u32 = 48;
/// A loop whose variables do not step evenly is followed for this many iterations.
const MOST_SIMULATED: u64 = 66;

/// A loop, with the threads that are at its header.
#[derive(Clone)]
pub struct Entry {
    pub side: usize,
    pub id: LoopId,
    pub arrival: Arrival,
    /// The length of the trace when they came.
    pub start: usize,
    /// What each iteration adds to each of the header's parameters, where that is the same in all.
    pub steps: Vec<Option<Term>>,
}

/// A branch that may leave the loop.
#[derive(Clone, Copy)]
pub struct Test {
    /// Where it does not.
    pub stays: Option<Prop>,
    /// If it compares two integers: how, their difference and their width.
    pub comparison: Option<(Relation, Sign, Term, u32)>,
}

/// One iteration, in which some of the header's parameters have values.
struct Slice<'s, 'a> {
    product: &'s mut Product<'a>,
    entry: &'s Entry,
    parameters: &'s [Option<Term>],
    values: FxHashMap<Value, Option<Term>>,
    paths: FxHashMap<[Block; 2], Option<Prop>>,
    depth: u32,
}

impl Slice<'_, '_> {
    fn value(&mut self, value: Value) -> Option<Term> {
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        self.depth += 1;
        let term = if self.depth < DEEPEST_SLICE { self.compute(value) } else { None };
        self.depth -= 1;
        self.values.insert(value, term);
        term
    }

    fn compute(&mut self, value: Value) -> Option<Term> {
        let Entry { side, id, .. } = *self.entry;
        let shape = &self.product.sides[side].shape;
        let (home, header) = (shape.home(value)?, shape.loops[id].header);
        if !shape.contains(id, home) {
            return Some(self.product.state.threads[side].read(
                &mut self.product.solver.terms,
                shape,
                header,
                self.entry.arrival.guard,
                value,
            ));
        }
        match shape.definitions[value] {
            Definition::Parameter(_, at) if home == header => self.parameters[at],
            Definition::Parameter(_, at) if shape.header_at(shape.position[home]).is_none() => self.join(home, at),
            _ => {
                let instruction = shape.instruction(value)?;
                let operands: Vec<Term> =
                    instruction.operands.iter().map(|&it| self.value(it)).collect::<Option<_>>()?;
                match instruction.operation {
                    Operation::Pure(op) => Some(self.product.evaluate(side, instruction, op, &operands)),
                    Operation::Effect(Effect::Load(access)) if access.lanes == 1 && !access.is_strong() => {
                        let address = self.product.locate(side, access, operands[0]);
                        let earlier =
                            (side == SECOND).then(|| self.product.loaded_before(self.entry.start, &address)).flatten();
                        self.product.constant_at(&address.place).or(earlier)
                    }
                    Operation::Effect(_) => None,
                }
            }
        }
    }

    /// A parameter of a block, over its edges from within the loop.
    fn join(&mut self, block: Block, at: usize) -> Option<Term> {
        let shape = &self.product.sides[self.entry.side].shape;
        let mut sources = shape.dominators.predecessors[block].clone();
        sources.retain(|&it| shape.contains(self.entry.id, it));
        sources.dedup();
        let top = sources.iter().copied().reduce(|a, b| shape.dominators.common(a, b))?;
        let mut merged = None;
        for from in sources {
            for (number, edge) in
                shape.graph.blocks[from].terminator.edges().iter().enumerate().filter(|it| it.1.target == block)
            {
                let own = self.value(edge.arguments[at])?;
                merged = Some(match merged {
                    Some(others) if others != own => {
                        let taken = self.edge_path(top, from, number)?;
                        self.product.solver.terms.choose(taken, own, others)
                    }
                    _ => own,
                });
            }
        }
        merged
    }

    /// Where a thread that passes `top` goes on to take this edge of a block.
    fn edge_path(&mut self, top: Block, from: Block, edge: usize) -> Option<Prop> {
        let own = match &self.product.sides[self.entry.side].shape.graph.blocks[from].terminator {
            Terminator::Branch(condition, _) => self.condition(*condition)?.is(edge == 0),
            Terminator::Jump(_) => Prop::TRUE,
            _ => return None,
        };
        let reaches = self.path(top, from)?;
        Some(self.product.solver.terms.logic.and(reaches, own))
    }

    fn path(&mut self, top: Block, block: Block) -> Option<Prop> {
        let shape = &self.product.sides[self.entry.side].shape;
        if shape.innermost[block] != Some(self.entry.id) || self.depth >= DEEPEST_SLICE {
            return None;
        } else if block == top {
            return Some(Prop::TRUE);
        } else if let Some(&known) = self.paths.get(&[top, block]) {
            return known;
        }
        self.depth += 1;
        let edges = shape.dominators.predecessors[block].iter().flat_map(|&from| {
            shape
                .graph
                .successors(from)
                .enumerate()
                .filter(move |it| it.1 == block)
                .map(move |(number, _)| (from, number))
        });
        let reaches = edges.collect::<Vec<_>>().into_iter().try_fold(Prop::FALSE, |all, (from, number)| {
            let own = self.edge_path(top, from, number)?;
            Some(self.product.solver.terms.logic.or(all, own))
        });
        self.depth -= 1;
        self.paths.insert([top, block], reaches);
        reaches
    }

    fn condition(&mut self, value: Value) -> Option<Prop> {
        let flag = self.value(value)?;
        Some(self.product.solver.terms.truth(flag))
    }

    fn tests(&mut self) -> Vec<Test> {
        let (shape, id) = (&self.product.sides[self.entry.side].shape, self.entry.id);
        let exits = shape.exiting(id);
        let test = |block: Block| match &shape.graph.blocks[block].terminator {
            Terminator::Branch(condition, edges) => {
                let stays = self.condition(*condition).map(|it| it.is(shape.contains(id, edges[0].target)));
                Test { stays, comparison: self.comparison(*condition) }
            }
            _ => Test { stays: None, comparison: None },
        };
        exits.map(test).collect()
    }

    fn comparison(&mut self, condition: Value) -> Option<(Relation, Sign, Term, u32)> {
        let shape = &self.product.sides[self.entry.side].shape;
        let instruction = shape.instruction(condition)?;
        match instruction.operation {
            Operation::Pure(Op::Not) if self.depth < DEEPEST_SLICE => {
                self.depth += 1;
                let inner = self.comparison(instruction.operands[0]);
                self.depth -= 1;
                inner
            }
            Operation::Pure(Op::Compare(relation, sign)) => {
                let (a, b) = (self.value(instruction.operands[0])?, self.value(instruction.operands[1])?);
                let (difference, bits) =
                    (self.product.solver.terms.subtract(a, b), shape.graph.values[instruction.operands[0]].bits());
                Some((relation, sign, self.product.solver.terms.reduce(difference, bits), bits))
            }
            _ => None,
        }
    }
}

impl<'a> Product<'a> {
    fn slice<'s>(&'s mut self, entry: &'s Entry, parameters: &'s [Option<Term>]) -> Slice<'s, 'a> {
        Slice { product: self, entry, parameters, values: FxHashMap::default(), paths: FxHashMap::default(), depth: 0 }
    }

    /// What is said of the second function's loop is only a guess, so a load in it may stand for one before it. The
    /// answer never changes, since an invariant must be one formula wherever it is assumed or checked.
    fn loaded_before(&mut self, start: usize, address: &Address) -> Option<Term> {
        let trace = &self.state.trace;
        let mut earlier =
            trace.by_address.get(&address.place.address).into_iter().flatten().rev().filter(|&&it| it < start);
        *self.guessed_loads.entry((start, address.computed)).or_insert_with(|| trace.items[*earlier.next()?].value())
    }

    pub fn parameter_types(&self, side: usize, id: LoopId) -> Vec<Type> {
        let shape = &self.sides[side].shape;
        shape.graph.blocks[shape.loops[id].header].parameters.iter().map(|&it| shape.graph.values[it]).collect()
    }

    pub fn entry(&mut self, side: usize, id: LoopId, mut arrival: Arrival) -> Entry {
        arrival.arguments.iter_mut().for_each(|it| *it = self.solver.terms.simplify(*it, arrival.guard));
        let (types, first) = (self.parameter_types(side, id), self.solver.terms.atoms.next_key());
        let symbols: Vec<Option<Term>> = types.iter().map(|&ty| ty.is_integer().then(|| self.unknown(ty))).collect();
        let (mut entry, span) = (
            Entry { side, id, arrival, start: self.state.trace.items.len(), steps: Vec::new() },
            first..self.solver.terms.atoms.next_key(),
        );
        let next = self.next_values(&entry, &symbols);
        for ((symbol, next), ty) in symbols.into_iter().zip(next).zip(types) {
            let step = symbol.zip(next).map(|(symbol, next)| {
                let step = self.solver.terms.subtract(next, symbol);
                self.solver.terms.shorten(step, ty.bits())
            });
            entry.steps.push(step.filter(|&it| !self.mentions(it, &span)));
        }
        self.derive_steps(&mut entry);
        entry
    }

    /// A parameter also steps evenly if its next value is worked out from those that do, as `16 * (i + 1)` is.
    fn derive_steps(&mut self, entry: &mut Entry) {
        let (types, header) =
            (self.parameter_types(entry.side, entry.id), self.sides[entry.side].shape.loops[entry.id].header);
        let open: Vec<usize> =
            (0..types.len()).filter(|&it| types[it].is_integer() && entry.steps[it].is_none()).collect();
        if open.is_empty() || entry.steps.iter().all(Option::is_none) {
            return;
        }
        let count = self.solver.terms.fresh(Name::Counter, Range::NATURAL);
        let parameters = self.stepped(entry, count);
        let mut slice = self.slice(entry, &parameters);
        let next: Vec<Option<Term>> = open.iter().map(|&at| slice.join(header, at)).collect();
        for (at, next) in open.into_iter().zip(next) {
            let (Some(next), terms) = (next, &mut self.solver.terms) else { continue };
            let moved = terms.subtract(next, entry.arrival.arguments[at]);
            let moved = terms.reduce(moved, types[at].bits());
            let step = terms.constant(terms[moved].constant);
            let expected = terms.affine(count, terms[step].constant, terms[step].constant);
            entry.steps[at] = (moved == expected).then_some(step);
        }
    }

    fn next_values(&mut self, entry: &Entry, parameters: &[Option<Term>]) -> Vec<Option<Term>> {
        let header = self.sides[entry.side].shape.loops[entry.id].header;
        let mut slice = self.slice(entry, parameters);
        parameters.iter().enumerate().map(|(at, own)| own.and_then(|_| slice.join(header, at))).collect()
    }

    pub fn mentions(&mut self, term: Term, span: &std::ops::Range<Atom>) -> bool {
        let terms = &mut self.solver.terms;
        let (mut pending, mut seen): (Vec<Atom>, _) = (terms[term].atoms().collect(), FxHashSet::default());
        while let Some(atom) = pending.pop() {
            if span.contains(&atom) {
                return true;
            } else if atom > span.start && seen.insert(atom) {
                let operands = terms.operands(&terms[atom].clone());
                pending.extend(operands.into_iter().flat_map(|it| terms[it].atoms()));
            }
        }
        false
    }

    /// The parameters that step evenly, after this many iterations.
    pub fn stepped(&mut self, entry: &Entry, iterations: Term) -> Vec<Option<Term>> {
        let types = self.parameter_types(entry.side, entry.id);
        let terms = &mut self.solver.terms;
        let each = |((&start, step), ty): ((&Term, &Option<Term>), Type)| {
            let moved = terms.word_product(ty, (*step)?, iterations);
            let sum = terms.add(start, moved);
            Some(terms.shorten(sum, ty.bits()))
        };
        entry.arrival.arguments.iter().zip(&entry.steps).zip(types).map(each).collect()
    }

    pub fn tests(&mut self, entry: &Entry, parameters: &[Option<Term>]) -> Vec<Test> {
        self.slice(entry, parameters).tests()
    }

    pub fn tests_after(&mut self, entry: &Entry, iterations: Term) -> Vec<Test> {
        let parameters = self.stepped(entry, iterations);
        self.tests(entry, &parameters)
    }

    /// What each iteration adds to the difference that each test looks at.
    pub fn test_steps(&mut self, entry: &Entry) -> Vec<Option<Term>> {
        let [before, after] = [0, 1].map(|it| {
            let iterations = self.solver.terms.constant(it);
            self.tests_after(entry, iterations)
        });
        let step = |(before, after): (Test, Test)| {
            let ((_, _, first, bits), (_, _, second, _)) = before.comparison.zip(after.comparison)?;
            let step = self.solver.terms.subtract(second, first);
            Some(self.solver.terms.reduce(step, bits))
        };
        before.into_iter().zip(after).map(step).collect()
    }

    /// The most times that the loop seems to go back to its header, if its counter steps evenly to a constant.
    pub fn counted_repeats(&mut self, entry: &Entry) -> Option<u64> {
        self.most_repeats(entry, false)
    }

    /// With `may_vary` also for a counter that runs down from a small number, as that of a remainder does.
    pub fn most_repeats(&mut self, entry: &Entry, may_vary: bool) -> Option<u64> {
        let counter = self.solver.terms.fresh(Name::Counter, Range::new(0, MOST_COUNTED));
        let tests = self.tests_after(entry, counter);
        let (terms, counter) = (&self.solver.terms, self.solver.terms.as_atom(counter)?);
        let repeats = |test: Test| {
            let Some(branch) = terms.logic.branch(test.stays?) else {
                return (test.stays? == Prop::FALSE).then_some(0);
            };
            let (condition, stays) = (terms.tests[branch.test], branch.then == Prop::TRUE);
            let (sum, rest) = (&terms[condition.term()], terms.bounds(&terms[condition.term()].without(counter)));
            let slope = Some(sum.factor_of(counter))
                .filter(|_| branch.then == !branch.otherwise && branch.then.is_constant())?;
            let count = match condition {
                Condition::Zero(_) if !stays && slope.abs() == 1 && (may_vary || rest.width() == 0) => {
                    rest.scaled(-slope).high
                }
                Condition::AtLeastZero(_) if stays && slope < 0 => floor_div(rest.high, -slope) + 1,
                Condition::AtLeastZero(_) if !stays && slope > 0 => -floor_div(rest.low, slope),
                _ => return None,
            };
            u64::try_from(count).ok().filter(|_| count <= MOST_COUNTED)
        };
        tests.into_iter().filter_map(repeats).min()
    }

    /// As [`Self::counted_repeats`] for any variables, such as a stride that is halved, by following a short loop.
    pub fn simulated_repeats(&mut self, entry: &Entry) -> Option<u64> {
        let is_small = |this: &Self, it: &Term| this.solver.terms.range(*it).width() <= MOST_COUNTED;
        let mut parameters: Vec<Option<Term>> =
            entry.arrival.arguments.iter().map(|it| Some(*it).filter(|it| is_small(self, it))).collect();
        for repeats in 0..MOST_SIMULATED {
            let stays: Vec<Prop> = self.tests(entry, &parameters).into_iter().filter_map(|it| it.stays).collect();
            if stays.contains(&Prop::FALSE) {
                return Some(repeats);
            } else if !stays.contains(&Prop::TRUE) {
                return None;
            }
            parameters =
                self.next_values(entry, &parameters).into_iter().map(|it| it.filter(|it| is_small(self, it))).collect();
        }
        None
    }
}

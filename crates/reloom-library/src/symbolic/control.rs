//! Turns what flows into a block into selects over the branches that lead there, as gated SSA does, and loops into
//! their variables.

use reloom_ir::Type;
use reloom_ir::graph::{Block, Edge, Terminator};
use rustc_hash::FxHashMap;

use super::Symbolic;
use crate::analysis::Root;
use crate::term::{Carried, Iteration, Kind, Term};

/// The library nests its loops no deeper.
const HIGHEST_LOOP: u32 = 2;

/// Something that the edges into a block supply.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Parameter(usize),
    Memory(Root),
    /// Whether control gets back to the block, which is a loop's header, without leaving the loop.
    Repeats,
}

#[derive(Default)]
pub struct Loop {
    /// In an order that does not depend on that of the parameters. `None` if the loop is no part of the body.
    variables: Option<Vec<Variable>>,
    iteration: Option<Option<Iteration>>,
}

#[derive(Clone, Copy)]
struct Variable {
    flow: Flow,
    first: Term,
}

#[derive(Clone, Copy)]
enum Arrival {
    /// No path from here leads to the join, short of going round a loop.
    Never,
    With(Term),
    /// With a value that does not follow from the bindings.
    Opaque,
}

struct Gate {
    start: Block,
    join: Block,
    flow: Flow,
    known: FxHashMap<Block, Arrival>,
}

impl Symbolic<'_> {
    pub(super) fn parameter(&mut self, block: Block, at: usize) -> Option<Term> {
        if self.function.loops.is_header(block) {
            return self.variable(block, Flow::Parameter(at));
        }
        self.entering(block, Flow::Parameter(at))
    }

    /// What the edges supply that are not back edges.
    pub(super) fn entering(&mut self, block: Block, flow: Flow) -> Option<Term> {
        self.gate(self.function.dominators.parent(block), block, flow)
    }

    fn gate(&mut self, start: Block, join: Block, flow: Flow) -> Option<Term> {
        if !self.function.loops.is_reducible {
            return None;
        }
        match self.arrival(&mut Gate { start, join, flow, known: FxHashMap::default() }, start) {
            Arrival::With(term) => Some(term),
            Arrival::Never | Arrival::Opaque => None,
        }
    }

    fn arrival(&mut self, gate: &mut Gate, block: Block) -> Arrival {
        if let Some(&known) = gate.known.get(&block) {
            return known;
        }
        let arrival = self.step(|this| this.leave(gate, block)).unwrap_or(Arrival::Opaque);
        gate.known.insert(block, arrival);
        arrival
    }

    fn leave(&mut self, gate: &mut Gate, block: Block) -> Option<Arrival> {
        let (condition, edges) = match &self.function.graph.blocks[block].terminator {
            Terminator::Jump(edge) => return Some(self.follow(gate, block, edge)),
            Terminator::Return(_) => return Some(Arrival::Never),
            Terminator::Table(..) => return None,
            Terminator::Branch(condition, edges) => (*condition, edges),
        };
        let arrivals = edges.each_ref().map(|edge| self.follow(gate, block, edge));
        if let [Arrival::Never, only] | [only, Arrival::Never] = arrivals {
            return Some(only);
        }
        let sides = arrivals.map(|it| if let Arrival::With(term) = it { Some(term) } else { None });
        let condition = if sides[0] == sides[1] { None } else { self.term_in(condition, gate.join) };
        self.choose(condition, sides, self.type_of(gate.join, gate.flow)).map(Arrival::With)
    }

    fn follow(&mut self, gate: &mut Gate, from: Block, edge: &Edge) -> Arrival {
        let (dominators, loops) = (&self.function.dominators, &self.function.loops);
        let goes_round = gate.start == gate.join;
        if edge.target == gate.join {
            let term = match gate.flow {
                Flow::Parameter(at) => self.term_in(edge.arguments[at], gate.join),
                Flow::Memory(root) => {
                    let memory = self.memory(root, from, self.function.graph.blocks[from].instructions.len());
                    self.after_loops(memory, from, gate.join)
                }
                Flow::Repeats => Some(self.terms.truth(true)),
            };
            return term.map_or(Arrival::Opaque, Arrival::With);
        }
        let is_inside = if goes_round {
            loops.contains(gate.join, edge.target)
        } else {
            dominators.rank(edge.target) < dominators.rank(gate.join) && dominators.dominates(gate.start, edge.target)
        };
        if !is_inside && gate.flow == Flow::Repeats {
            return Arrival::With(self.terms.truth(false));
        }
        if !is_inside || dominators.rank(edge.target) <= dominators.rank(from) {
            return Arrival::Never;
        }
        self.arrival(gate, edge.target)
    }

    fn type_of(&self, block: Block, flow: Flow) -> Type {
        let graph = self.function.graph;
        match flow {
            Flow::Parameter(at) => graph.values[graph.blocks[block].parameters[at]],
            Flow::Memory(_) => Type::I64,
            Flow::Repeats => Type::Bool,
        }
    }

    /// What a term of `home` is in `block`, after the loops that end between the two.
    pub(super) fn after_loops(&mut self, mut term: Term, home: Block, block: Block) -> Option<Term> {
        let loops = &self.function.loops;
        for header in loops.around(home) {
            if self.terms[term].free == 0 || loops.contains(header, block) {
                break;
            }
            let height = loops.height(header);
            if height <= HIGHEST_LOOP && self.terms[term].free & 1 << height != 0 {
                let iteration = self.iteration(header)?;
                term = self.terms.last(height, &iteration, term);
            }
        }
        Some(term)
    }

    pub(super) fn variable(&mut self, header: Block, flow: Flow) -> Option<Term> {
        let index = self.variables(header)?.iter().position(|it| it.flow == flow)?;
        let kind = Kind::Variable { height: self.function.loops.height(header), index };
        Some(self.terms.leaf(kind, self.type_of(header, flow)))
    }

    fn variables(&mut self, header: Block) -> Option<Vec<Variable>> {
        if !self.loops.contains_key(&header) {
            let variables = self.find_variables(header);
            self.loops.insert(header, Loop { variables, iteration: None });
        }
        self.loops[&header].variables.clone()
    }

    fn find_variables(&mut self, header: Block) -> Option<Vec<Variable>> {
        let function = self.function;
        let changes_binding =
            self.bindings.iter().any(|it| function.loops.contains(header, function.place(it.value).block));
        if changes_binding || function.loops.height(header) > HIGHEST_LOOP {
            return None;
        }
        let parameters = (0..function.graph.blocks[header].parameters.len()).map(Flow::Parameter);
        let mut variables = Vec::new();
        for flow in parameters.chain(self.written_in_loop(header)?.map(Flow::Memory)) {
            let first = match flow {
                Flow::Memory(root) => {
                    let before = self.memory_from_before(root, header);
                    Some(self.unless_spent(before))
                }
                _ => self.entering(header, flow),
            };
            let first = first.unwrap_or_else(|| self.terms.unknown(self.type_of(header, flow)));
            variables.push(Variable { flow, first });
        }
        variables.sort_by_key(|it| self.terms[it.first].digest);
        Some(variables)
    }

    fn iteration(&mut self, header: Block) -> Option<Iteration> {
        let variables = self.variables(header)?;
        if let Some(known) = &self.loops[&header].iteration {
            return known.clone();
        }
        let iteration = self.iterate(header, &variables);
        self.loops.get_mut(&header)?.iteration = Some(iteration.clone());
        iteration
    }

    fn iterate(&mut self, header: Block, variables: &[Variable]) -> Option<Iteration> {
        let repeats = self.gate(header, header, Flow::Repeats)?;
        let mut carried = Vec::new();
        for &Variable { flow, first } in variables {
            carried.push(Carried { first, next: self.gate(header, header, flow)? });
        }
        self.trace.loops.push(header);
        Some(self.terms.iterate(self.function.loops.height(header), repeats, &carried))
    }
}

//! Runs blocks, in an order in which every path to one has arrived before it runs.

use std::ops::Range;

use reloom_ir::graph::{Block, Edge, Instruction, Operation, Terminator, Value};
use reloom_ir::{Effect, Op, Sign, Type};
use smallvec::SmallVec;

use super::state::{Product, Proved, Site};
use super::thread::{Arrival, Visit};
use super::trace::Event;
use crate::code::{Clobber, Definition, LoopId, Stop};
use crate::subject::{FIRST, SECOND};
use crate::term::{Prop, Term};

impl<'a> Product<'a> {
    /// Runs all that can run within a span, and gives the loops at whose headers threads then wait. A block runs only if
    /// it leads to a header or a latch before `horizon`.
    pub fn advance(&mut self, side: usize, span: &Range<usize>, horizon: Option<usize>) -> Proved<Vec<LoopId>> {
        let shape = &self.sides[side].shape;
        let (mut blocked, mut waiting, mut next) = (Vec::new(), Vec::new(), span.start);
        while let Some((&at, _)) = self.state.threads[side].pending.range(next..span.end).next() {
            next = at + 1;
            let is_held = horizon.is_some_and(|it| shape.next_loop[at] >= it);
            match (shape.stops[at], shape.header_at(at)) {
                _ if blocked.get(at) == Some(&true) => {}
                (Stop::Latch(id), _) => {
                    let thread = &mut self.state.threads[side];
                    let arrival = thread.take(&mut self.solver.terms, at);
                    next = shape.loops[id].span.start;
                    thread.arrive(next, arrival);
                }
                (Stop::Block(block), None) if !is_held => {
                    let arrival = self.state.threads[side].take(&mut self.solver.terms, at);
                    self.run_block(side, block, arrival)?;
                }
                // The only loop that waits needs no list of what it holds up.
                (_, Some(id)) if self.state.threads[side].pending.range(next..span.end).next().is_none() => {
                    waiting.push(id)
                }
                (_, header) => {
                    waiting.extend(header);
                    blocked.resize(span.end, false);
                    let mut pending = shape.successors(at);
                    while let Some(later) = pending.pop() {
                        self.solver.terms.spend(1);
                        if blocked.get_mut(later).is_some_and(|it| !std::mem::replace(it, true)) {
                            pending.extend(shape.successors(later));
                        }
                    }
                }
            }
        }
        Ok(waiting)
    }

    /// Starts one iteration for the threads at a loop's header that meet a condition, or for all if none does. The
    /// others wait for the next.
    pub fn step(&mut self, side: usize, id: LoopId, condition: Prop) -> Proved {
        let (own, thread) = (&self.sides[side].shape.loops[id], &mut self.state.threads[side]);
        let Arrival { guard, arguments } = thread.take(&mut self.solver.terms, own.span.start);
        let is_all = self.solver.guess(|solver| solver.implies(guard, condition) || solver.excludes(guard, condition));
        let [stepping, others] = [true, false]
            .map(|it| self.solver.terms.logic.and(guard, if is_all { it.into() } else { condition.is(it) }));
        self.state.threads[side].arrive(own.span.end, Arrival { guard: others, arguments: arguments.clone() });
        let arguments = arguments.into_iter().map(|it| self.solver.terms.simplify(it, stepping)).collect();
        self.run_block(side, own.header, Arrival { guard: stepping, arguments })
    }

    pub fn run_block(&mut self, side: usize, block: Block, Arrival { guard, arguments }: Arrival) -> Proved {
        let shape = &self.sides[side].shape;
        let data = &shape.graph.blocks[block];
        for (&parameter, argument) in data.parameters.iter().zip(arguments) {
            let argument =
                self.align(Site { side, guard, line: data.line }, argument, shape.graph.values[parameter].bits());
            self.state.threads[side].define(&mut self.solver.terms, shape, guard, parameter, argument);
        }
        for instruction in &data.instructions {
            let site = Site { side, guard, line: instruction.line };
            self.check_budget(site)?;
            let mut operands = self.read_all(site, block, &instruction.operands);
            if let Operation::Pure(Op::Compare(..) | Op::Min(_) | Op::Max(_)) = instruction.operation {
                let bits = shape.graph.values[instruction.operands[0]].bits();
                operands.iter_mut().for_each(|it| *it = self.align_compared(site, *it, bits));
            }
            let results = match &instruction.operation {
                Operation::Pure(op) => [self.pure(site, instruction, *op, &operands)][..].into(),
                Operation::Effect(effect) => self.effect(site, instruction, effect, &operands)?,
            };
            for (&value, result) in instruction.results.iter().zip(results) {
                self.state.threads[side].define(&mut self.solver.terms, shape, guard, value, result);
            }
            if matches!(instruction.operation, Operation::Effect(Effect::Exit | Effect::Trap)) {
                return Ok(());
            }
        }
        let site = Site { side, guard, line: data.line };
        self.solver.terms.spend(2 + data.instructions.len() / 2);
        self.check_budget(site)?;
        self.leave(site, block, &data.terminator)
    }

    fn read_all(&mut self, site: Site, block: Block, values: &[Value]) -> SmallVec<[Term; 4]> {
        let shape = &self.sides[site.side].shape;
        let read = |&value: &Value| {
            let term = self.state.threads[site.side].read(&mut self.solver.terms, shape, block, site.guard, value);
            let bits = shape.graph.values[value].bits();
            let term = if site.side == SECOND { self.solver.alias(term, bits, site.guard) } else { term };
            let is_carried = site.side == SECOND
                && matches!(shape.definitions[value], Definition::Parameter(home, _) if home != block);
            if is_carried || shape.escapes[value].is_some() { self.align(site, term, bits) } else { term }
        };
        values.iter().map(read).collect()
    }

    /// The value of a pure instruction, with no note taken of it.
    pub fn evaluate(&mut self, side: usize, instruction: &Instruction, op: Op, operands: &[Term]) -> Term {
        let types = &self.sides[side].shape.graph.values;
        let ty = types[instruction.results[0]];
        match instruction.operands.first() {
            Some(&first) => self.solver.terms.operation(op, ty, types[first], operands, self.sides[side].contraction),
            None => self.leaf(side, op, ty),
        }
    }

    fn pure(&mut self, site: Site, instruction: &Instruction, op: Op, operands: &[Term]) -> Term {
        let result = self.evaluate(site.side, instruction, op, operands);
        let types = &self.sides[site.side].shape.graph.values;
        let ty = types[instruction.results[0]];
        match op {
            Op::Extend(Sign::Signed) if types[instruction.operands[0]] == Type::I32 && self.options.small_indices => {
                self.note_extension(site.side, operands[0]);
            }
            Op::Div(_) | Op::Rem(_) if site.side == FIRST && self.sides[SECOND].claims.is_some() => {
                let divisor = self.solver.terms.number(operands[1], ty.bits(), Sign::Signed);
                self.state
                    .trace
                    .divisions
                    .extend(self.solver.terms.range(divisor).contains(0).then_some((site.guard, divisor)));
            }
            Op::Select => return self.align(site, result, ty.bits()),
            _ if ty.is_float() => self.note_arithmetic(site, op, ty, operands, result),
            _ => {}
        }
        if site.side == SECOND && !operands.is_empty() {
            self.claim(site, instruction, op, operands);
        }
        result
    }

    fn leave(&mut self, site: Site, block: Block, terminator: &Terminator) -> Proved {
        let code = &self.sides[site.side];
        let operands = self.read_all(site, block, terminator.operands());
        match terminator {
            Terminator::Jump(edge) => self.take_edge(site, block, edge, Prop::TRUE),
            Terminator::Branch(_, edges) => {
                let condition = self.solver.terms.truth(operands[0]);
                let condition = self.settle_exit(site, block, edges, condition);
                self.take_edge(site, block, &edges[0], condition);
                self.take_edge(site, block, &edges[1], !condition);
            }
            Terminator::Table(_, edges) => {
                let mut rest = Prop::TRUE;
                for (case, edge) in edges.iter().enumerate() {
                    let number = self.solver.terms.constant(case as i128);
                    let is_own = if case + 1 == edges.len() {
                        Prop::TRUE
                    } else {
                        self.solver.terms.words_equal(operands[0], number, 32)
                    };
                    let taken = self.solver.terms.logic.and(rest, is_own);
                    rest = self.solver.terms.logic.and(rest, !is_own);
                    self.take_edge(site, block, edge, taken);
                }
            }
            Terminator::Return(_) if code.interface.is_kernel => {}
            Terminator::Return(_) => {
                let operands = operands
                    .iter()
                    .map(|&it| self.solver.terms.round(it))
                    .zip(code.interface.results.iter().copied())
                    .collect();
                self.event(
                    site,
                    Event { instruction: None, operands, results: Vec::new(), clobber: Clobber::Everything },
                    None,
                )?;
            }
        }
        Ok(())
    }

    /// The second function stays in step with the first only if the tests of its loops are decided where they can be.
    fn settle_exit(&mut self, site: Site, block: Block, edges: &[Edge; 2], condition: Prop) -> Prop {
        let shape = &self.sides[site.side].shape;
        let is_left = |&id: &LoopId| edges.iter().any(|it| !shape.contains(id, it.target));
        let Some(id) = shape.innermost[block].filter(is_left).filter(|_| !condition.is_constant()) else {
            return condition;
        };
        self.state.threads[site.side].visits[id].open_tests += 1;
        let stays = shape.contains(id, edges[0].target);
        let is_sure = |&it: &bool| site.side == SECOND && self.solver.implies(site.guard, condition.is(it));
        [stays, !stays].into_iter().find(is_sure).map_or(condition, Prop::from)
    }

    fn take_edge(&mut self, site: Site, from: Block, edge: &Edge, condition: Prop) {
        let shape = &self.sides[site.side].shape;
        let guard = self.solver.terms.logic.and(site.guard, condition);
        if guard != Prop::FALSE {
            let (target, arguments) =
                (shape.target(from, edge.target), self.read_all(Site { guard, ..site }, from, &edge.arguments));
            if let Some(id) = shape.header_at(target) {
                self.state.threads[site.side].visits[id] = Visit::default();
            }
            self.state.threads[site.side].arrive(target, Arrival { guard, arguments: arguments.to_vec() });
        }
    }
}

//! Runs a group of lanes through segments until it parts, waits or ends.

use multiversion::multiversion;
use reloom_ir::{Builtin, Effect, Type};

use super::{Group, Machine, Outcome, State, stop};
use crate::address::{LOCAL_WINDOW, MAX_LOCAL};
use crate::lanes::{Lanes, each_lane, lanes_from, mask_from};
use crate::program::{Callee, Edge, Exit, Probe, Register, Step};
use crate::{FaultKind, Use};

/// After this many polls that saw no change, a loop gives way to the threads that it may be waiting for.
const PATIENCE: u32 = 64;
/// So does any loop once its warp's turn has cost this much, since a wait need not look like one: it may poll with a
/// weak load, or store as it goes.
const TIME_SLICE: u64 = 1 << 17;
/// Sampling visits every value of an operand that stays below this.
const LARGE_OPERAND: u64 = 1 << 12;
const MAX_CALL_DEPTH: usize = 1024;
const MAX_REGISTER_ROWS: usize = 1 << 23;

#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma+bmi1+bmi2+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+popcnt"
))]
pub(super) fn run_group(machine: &mut Machine, mut group: Group) -> Outcome {
    let program = machine.program;
    let rival = machine.nearest_rival(&group);
    machine.focus(group.lanes, group.calls.len());
    loop {
        let segment = &program.segments[group.segment as usize];
        machine.trace.reached[group.segment as usize] = true;
        machine.trace.cost += u64::from(segment.cost);
        if machine.trace.cost > machine.budget_end {
            return Err(stop(FaultKind::Budget, group.lanes, segment.line));
        }
        for step in &segment.steps {
            machine.step(step, &group)?;
        }
        group.segment = match &segment.exit {
            Exit::Jump(edge) => machine.follow(edge),
            Exit::Branch(condition, edges) => {
                machine.require_defined(*condition, Use::Branch, segment.line)?;
                let taken = machine.registers.truth(*condition);
                if taken != 0 && taken != group.lanes {
                    machine.part(&group, taken, &edges[0]);
                    machine.part(&group, group.lanes & !taken, &edges[1]);
                    return Ok(());
                }
                machine.follow(&edges[usize::from(taken == 0)])
            }
            Exit::Repeat(header) if machine.idle_polls < PATIENCE && machine.trace.cost < machine.turn_end => *header,
            exit => return machine.leave(group, exit, segment.line),
        };
        if group.segment >= rival {
            machine.park(group);
            return Ok(());
        }
    }
}

impl Machine<'_> {
    /// The segment from which on other lanes of the warp have the first turn.
    fn nearest_rival(&self, group: &Group) -> u32 {
        let rivals =
            self.warps[self.warp].groups.iter().filter(|it| it.state == State::Ready && self.options.schedule.lockstep);
        rivals.map(|rival| if rival.calls == group.calls { rival.segment } else { 0 }).min().unwrap_or(u32::MAX)
    }

    pub(super) fn park(&mut self, group: Group) {
        self.warps[self.warp].groups.push(group);
    }

    #[inline(always)]
    fn step(&mut self, step: &Step, group: &Group) -> Outcome {
        match step {
            Step::Pure(pure) => self.registers.compute(pure),
            Step::Probe(probe) => self.probe(probe),
            Step::Load(transfer) => self.load(transfer)?,
            Step::Store(transfer) => self.store(transfer)?,
            Step::Atomic(op, transfer, results) => self.atomic(*op, transfer, results)?,
            Step::Zero(result) => self.set_uniform(*result, 0),
            Step::Copy(transfers, available) => self.copy_to_shared(transfers, *available)?,
            Step::CommitCopies => self.detector.iter_mut().for_each(|it| it.commit_copies(self.warp, group.lanes)),
            &Step::WaitForCopies(left) => {
                self.detector.iter_mut().for_each(|it| it.wait_for_copies(self.warp, group.lanes, left.into()))
            }
            &Step::Fence { ordering, scope, line } => self.fence(ordering, scope, line),
            Step::Print { operands, result, line } => self.print(operands, *result, *line)?,
            Step::Thread(builtin, result) => {
                let words = match builtin {
                    Builtin::ThreadIndex(axis) => self.warps[self.warp].thread_index[*axis as usize],
                    _ => lanes_from(|lane| lane as u32),
                };
                self.registers.set_words(*result, words);
                self.registers.set_undefined(*result, 0);
            }
            Step::LocalAddress(offset, result) => {
                self.set_uniform(*result, LOCAL_WINDOW + u64::from(self.local_start(&group.calls) + offset));
            }
            Step::ActiveMask(result) => self.set_uniform(*result, group.lanes.into()),
        }
        Ok(())
    }

    #[inline(never)]
    fn probe(&mut self, probe: &Probe) {
        let first = self.program.decision_point(probe.decision as usize);
        let [stayed, turned, was_large] = &mut self.trace.reached[first..first + 3] else { return };
        if *stayed && *turned {
            return;
        }
        let (results, operands) = (self.registers.get(probe.result), self.registers.get(probe.operand));
        let (unchanged, active) =
            (if probe.result.ty == Type::Bool { [0; 32] } else { operands }, self.registers.active);
        let turning = mask_from(|lane| results[lane] != unchanged[lane]) & active;
        let size = |lane: usize| probe.operand.ty.as_integer().signed(operands[lane]).unsigned_abs();
        *stayed |= turning != active;
        *turned |= turning != 0;
        *was_large |= mask_from(|lane| size(lane) >= LARGE_OPERAND) & active != 0;
    }

    pub(super) fn set_uniform(&mut self, register: Register, bits: u64) {
        self.registers.set(register, &[bits; 32]);
        self.registers.set_undefined(register, 0);
    }

    #[inline(always)]
    pub(super) fn require_defined(&self, register: Register, usage: Use, line: u32) -> Outcome {
        match self.registers.undefined(register) {
            0 => Ok(()),
            lanes => Err(stop(FaultKind::Unwritten(usage), lanes, line)),
        }
    }

    #[inline(always)]
    fn follow(&mut self, edge: &Edge) -> u32 {
        self.trace.reached[self.program.segments.len() + edge.number as usize] = true;
        for &(to, from) in &edge.copies {
            self.registers.copy(to, from);
        }
        edge.target
    }

    /// Sends some of a group's lanes along an edge.
    fn part(&mut self, group: &Group, lanes: u32, edge: &Edge) {
        self.focus(lanes, group.calls.len());
        let segment = self.follow(edge);
        self.park(Group { lanes, segment, ..group.clone() });
    }

    /// Lets every other ready thread of the block run before these lanes go on.
    fn give_way(&mut self, group: Group) {
        self.start_turn();
        self.park(Group { state: State::Yielded, ..group });
    }

    pub(super) fn start_turn(&mut self) {
        (self.idle_polls, self.turn_end) = (0, self.trace.cost + TIME_SLICE);
    }

    /// Takes an exit after which the scheduler chooses anew.
    fn leave(&mut self, group: Group, exit: &Exit, line: u32) -> Outcome {
        match exit {
            Exit::Jump(_) | Exit::Branch(..) => unreachable!("`run_group` takes these itself"),
            Exit::Repeat(header) => {
                self.give_way(Group { segment: *header, ..group });
            }
            Exit::Sleep => self.give_way(Group { segment: group.segment + 1, ..group }),
            Exit::Table(selector, edges) => {
                self.require_defined(*selector, Use::Branch, line)?;
                let choices = self.registers.get(*selector).map(|choice| choice.min(edges.len() as u64 - 1));
                classes(&choices, group.lanes)
                    .for_each(|(choice, lanes)| self.part(&group, lanes, &edges[choice as usize]));
            }
            Exit::Call { callee: Callee::Routine(routine), arguments, .. } => {
                self.call(group, *routine, arguments, line)?
            }
            Exit::Call { callee: Callee::Address(address), arguments, results } => {
                self.require_defined(*address, Use::Address, line)?;
                let agree = |a: &Register, b: &Type| a.ty.bits() == b.bits();
                for (address, lanes) in classes(&self.registers.get(*address), group.lanes) {
                    let fits = |&routine: &u32| {
                        let callee = &self.program.routines[routine as usize];
                        (routine, callee.parameters.len(), callee.results.len())
                            == (routine.max(1), arguments.len(), results.len())
                            && arguments.iter().zip(&callee.parameters).all(|(a, b)| agree(a, &b.ty))
                            && results.iter().zip(&callee.results).all(|(a, b)| agree(a, b))
                    };
                    let routine = self.program.layout.routine_at(address).filter(fits);
                    let routine = routine.ok_or_else(|| stop(FaultKind::BadCall, lanes, line))?;
                    self.call(Group { lanes, ..group.clone() }, routine, arguments, line)?;
                }
            }
            Exit::Return(values) if !group.calls.is_empty() => self.return_from_call(group, values),
            Exit::Return(_) | Exit::EndThread => {
                self.warps[self.warp].alive &= !group.lanes;
                self.complete_collectives()?;
                self.complete_wave();
                self.complete_barriers();
            }
            Exit::Barrier { kind, operands, .. } => self.arrive_at_barrier(group, *kind, operands, line)?,
            Exit::Collective { effect: Effect::Intrinsic(op), operands, results } => {
                self.intrinsic(group, *op, operands, results)?
            }
            Exit::Collective { effect, operands, .. } => self.arrive_at_collective(group, effect, operands)?,
            Exit::Fault(kind) => return Err(stop(kind.clone(), group.lanes, line)),
        }
        Ok(())
    }

    /// Where the local memory of the function at the end of these calls starts.
    fn local_start(&self, calls: &[u32]) -> u32 {
        let caller = |&call: &u32| &self.program.routines[self.program.segments[call as usize].routine as usize];
        calls.iter().map(|call| caller(call).local_bytes).sum()
    }

    fn call(&mut self, mut group: Group, routine: u32, arguments: &[Register], line: u32) -> Outcome {
        let callee = &self.program.routines[routine as usize];
        group.calls.push(group.segment);
        let (depth, local_start) = (group.calls.len(), self.local_start(&group.calls));
        if depth > MAX_CALL_DEPTH
            || local_start + callee.local_bytes > MAX_LOCAL
            || self.registers.row_count() > MAX_REGISTER_ROWS
        {
            return Err(stop(FaultKind::Limit("the depth of calls"), group.lanes, line));
        }
        if self.warps[self.warp].frames.len() == depth {
            let rows = self.program.routines[1..].iter().map(|it| it.frame_rows).max().unwrap_or(0);
            self.warps[self.warp].frames.push(self.registers.grow(rows));
        }
        each_lane(group.lanes)
            .for_each(|lane| self.stacks[self.warp * 32 + lane].enter(local_start, callee.local_bytes, self.options));
        self.pass(group.lanes, (arguments, depth - 1), (&callee.parameters, depth));
        self.park(Group { segment: callee.entry, ..group });
        Ok(())
    }

    fn return_from_call(&mut self, mut group: Group, values: &[Register]) {
        let (depth, local_start) = (group.calls.len(), self.local_start(&group.calls));
        each_lane(group.lanes).for_each(|lane| self.stacks[self.warp * 32 + lane].leave(local_start));
        if let Some(call) = group.calls.pop()
            && let Exit::Call { results, .. } = &self.program.segments[call as usize].exit
        {
            self.pass(group.lanes, (values, depth), (results, depth - 1));
            self.park(Group { segment: call + 1, ..group });
        }
    }

    /// Copies registers at one depth of calls to registers at another.
    fn pass(&mut self, lanes: u32, (sources, from): (&[Register], usize), (targets, to): (&[Register], usize)) {
        for (&source, &target) in sources.iter().zip(targets) {
            self.focus(lanes, from);
            let (values, undefined) = (self.registers.get(source), self.registers.undefined(source));
            self.focus(lanes, to);
            self.registers.set(target, &values);
            self.registers.set_undefined(target, undefined);
        }
    }
}

/// Each value among `lanes`, with the lanes that hold it.
pub(super) fn classes(values: &Lanes<u64>, mut lanes: u32) -> impl Iterator<Item = (u64, u32)> {
    std::iter::from_fn(move || {
        let value = values[each_lane(lanes).next()?];
        let class = mask_from(|lane| values[lane] == value) & lanes;
        lanes &= !class;
        Some((value, class))
    })
}

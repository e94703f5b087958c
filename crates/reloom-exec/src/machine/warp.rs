//! Where threads wait for each other: warp collectives and barriers.

use std::mem::discriminant;

use reloom_ir::eval::eval;
use reloom_ir::{BarrierKind, Effect, NanRule, Op, ReduceKind, ShuffleKind, Type, VoteKind};

use super::control::classes;
use super::{BARRIERS, Group, Machine, Outcome, State, stop};
use crate::lanes::{Lanes, each_lane, mask_from};
use crate::program::{Exit, Register};
use crate::{FaultKind, Use};

/// The operands that lanes brought to the collectives at which they wait.
#[derive(Default)]
pub(super) struct Exchange {
    /// The mask first. For a shuffle the value, the lane and the width follow.
    pub operands: Vec<Lanes<u64>>,
    /// The lanes in which each operand is undefined.
    pub undefined: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Barrier {
    /// The lanes of each warp that have arrived.
    arrived: [u32; 32],
    /// How many threads it waits for, with zero for the whole block, once one has arrived.
    threads: Option<u32>,
    /// How many of those that arrived brought true, and how many false.
    votes: [u32; 2],
}

impl<'a> Machine<'a> {
    fn exit_of(&self, group: &Group) -> &'a Exit {
        &self.program.segments[group.segment as usize].exit
    }

    pub(super) fn arrive_at_collective(&mut self, group: Group, effect: &Effect, operands: &[Register]) -> Outcome {
        let (exchange, lacks_mask) =
            (&mut self.warps[self.warp].exchange, matches!(effect, Effect::Matrix(_) | Effect::Wave(_)));
        let length = exchange.operands.len().max(operands.len() + 1);
        exchange.operands.resize(length, [0; 32]);
        exchange.undefined.resize(length, 0);
        if lacks_mask {
            each_lane(group.lanes).for_each(|lane| exchange.operands[0][lane] = u32::MAX.into());
        }
        for (index, &register) in (usize::from(lacks_mask)..).zip(operands) {
            let (values, brought) = (self.registers.get(register), &mut exchange.operands[index]);
            each_lane(group.lanes).for_each(|lane| brought[lane] = values[lane]);
            exchange.undefined[index] = exchange.undefined[index] & !group.lanes | self.registers.undefined(register);
        }
        if let Effect::Wave(_) = effect {
            self.park(Group { state: State::AtWave, ..group });
            self.complete_wave();
            return Ok(());
        }
        self.park(Group { state: State::AtCollective, ..group });
        self.complete_collectives()
    }

    /// Lets each set of lanes go on that has all its living members at one kind of collective, not always the same one.
    pub(super) fn complete_collectives(&mut self) -> Outcome {
        let warp = &self.warps[self.warp];
        let mut kinds: Vec<(_, u32)> = Vec::new();
        for group in warp.groups.iter().filter(|group| group.state == State::AtCollective) {
            let Exit::Collective { effect, .. } = self.exit_of(group) else { continue };
            let matrix = if let Effect::Matrix(op) = *effect { Some((op, group.segment)) } else { None };
            match kinds.iter_mut().find(|(kind, _)| *kind == (discriminant(effect), matrix)) {
                Some((_, lanes)) => *lanes |= group.lanes,
                None => kinds.push(((discriminant(effect), matrix), group.lanes)),
            }
        }
        let (Some(&masks), alive) = (warp.exchange.operands.first(), warp.alive) else { return Ok(()) };
        for ((_, matrix), lanes) in kinds {
            for (_, members) in classes(&masks, lanes).filter(|&(mask, members)| mask as u32 & alive & !members == 0) {
                self.meet_lanes(members);
                let line = |segment: u32| self.program.segments[segment as usize].line;
                let results = matrix.map(|(op, at)| (op, line(at))).map(|(op, line)| self.matrix(op, members, line));
                self.release_collective(members, results.transpose()?.as_deref());
                if matrix.is_some() {
                    // What it did to shared memory is done for the whole warp.
                    self.meet_lanes(members);
                }
            }
        }
        Ok(())
    }

    /// `computed` has the results, if the collective is not one whose lanes may stand at different instructions.
    pub(super) fn release_collective(&mut self, members: u32, computed: Option<&[(Lanes<u64>, u32)]>) {
        for group in std::mem::take(&mut self.warps[self.warp].groups) {
            let lanes = group.lanes & members;
            if lanes != group.lanes {
                self.park(Group { lanes: group.lanes & !members, ..group.clone() });
            }
            let (Exit::Collective { effect, results, .. }, 1..) = (self.exit_of(&group), lanes) else { continue };
            self.focus(lanes, group.calls.len());
            for (index, &result) in results.iter().enumerate() {
                let (exchange, is_strict) = (&self.warps[self.warp].exchange, self.options.tracks_unspecified);
                let (values, undefined) = match computed {
                    Some(computed) => computed[index],
                    None if *effect == Effect::Elect => (election(members, result.ty), 0),
                    None => exchange.results(effect, result.ty, members, lanes, is_strict),
                };
                self.registers.set(result, &values);
                self.registers.set_undefined(result, undefined);
            }
            self.park(Group { lanes, segment: group.segment + 1, state: State::Ready, ..group });
        }
    }

    pub(super) fn arrive_at_barrier(
        &mut self,
        group: Group,
        kind: BarrierKind,
        operands: &[Register],
        line: u32,
    ) -> Outcome {
        operands.iter().try_for_each(|&register| self.require_defined(register, Use::Branch, line))?;
        for (number, lanes) in classes(&self.registers.get(operands[0]), group.lanes) {
            if number >= BARRIERS as u64 {
                return Err(stop(FaultKind::NoSuchBarrier(number as u32), lanes, line));
            }
            self.watch_arrival(&group, number as usize);
            let barrier = &mut self.barriers[number as usize];
            barrier.arrived[self.warp] |= lanes;
            barrier.threads = Some(self.registers.words(operands[1])[lanes.trailing_zeros() as usize]);
            if let Some(&condition) = operands.get(2) {
                let truth = self.registers.truth(condition);
                barrier.votes[0] += (lanes & truth).count_ones();
                barrier.votes[1] += (lanes & !truth).count_ones();
            }
            self.park(match kind {
                BarrierKind::Arrive => Group { lanes, segment: group.segment + 1, ..group.clone() },
                _ => Group { lanes, state: State::AtBarrier(number as u8), ..group.clone() },
            });
        }
        self.complete_barriers();
        Ok(())
    }

    /// A barrier counts whole warps, and one for the whole block does not wait for threads that have ended.
    pub(super) fn complete_barriers(&mut self) {
        for number in 0..BARRIERS {
            let Barrier { arrived, threads: Some(threads), .. } = &self.barriers[number] else { continue };
            let mut warps = self.warps.iter().zip(arrived);
            let is_complete = match *threads {
                0 => warps.all(|(warp, arrived)| warp.alive & !arrived == 0),
                threads => {
                    warps.filter(|&(warp, &arrived)| arrived != 0 && warp.alive & !arrived == 0).count() * 32
                        >= threads as usize
                }
            };
            if is_complete {
                self.release_barrier(number);
            }
        }
    }

    fn release_barrier(&mut self, number: usize) {
        self.watch_departure(number, self.barriers[number].threads);
        let ([ayes, noes], running) = (std::mem::take(&mut self.barriers[number]).votes, self.warp);
        for warp in 0..self.warps.len() {
            self.warp = warp;
            let mut groups = std::mem::take(&mut self.warps[warp].groups);
            for group in groups.iter_mut().filter(|group| group.state == State::AtBarrier(number as u8)) {
                if let Exit::Barrier { kind, result: Some(result), .. } = self.exit_of(group) {
                    let answer = match kind {
                        BarrierKind::All => (noes == 0).into(),
                        BarrierKind::Any => (ayes != 0).into(),
                        _ => ayes.into(),
                    };
                    self.focus(group.lanes, group.calls.len());
                    self.set_uniform(*result, answer);
                }
                // The last warp to arrive must not be the first to leave, or warps would not keep their order.
                (group.segment, group.state) = (group.segment + 1, State::Yielded);
            }
            self.warps[warp].groups = groups;
        }
        self.warp = running;
    }
}

impl Exchange {
    /// What `lanes` get from a collective of `members`, and the lanes in which that is undefined.
    fn results(&self, effect: &Effect, ty: Type, members: u32, lanes: u32, is_strict: bool) -> (Lanes<u64>, u32) {
        let values = &self.operands[1];
        let undefined = if self.undefined[1] & members != 0 { lanes } else { 0 };
        let answer = match *effect {
            Effect::Shuffle(kind) => return self.shuffle(kind, members, lanes, is_strict),
            Effect::Vote(kind) => {
                let ayes = mask_from(|lane| values[lane] != 0) & members;
                match kind {
                    VoteKind::All => (ayes == members).into(),
                    VoteKind::Any => (ayes != 0).into(),
                    VoteKind::Uniform => (ayes == 0 || ayes == members).into(),
                    VoteKind::Ballot => ayes.into(),
                }
            }
            Effect::Reduce(kind) => {
                let fold = |a, b| eval(reduction(kind, ty), ty, ty, [a, b, 0]).unwrap_or(a);
                each_lane(members).map(|lane| values[lane]).reduce(fold).unwrap_or(0)
            }
            _ => return (values.map(|own| (mask_from(|lane| values[lane] == own) & members).into()), undefined),
        };
        ([answer; 32], undefined)
    }

    /// A lane whose source is out of range or takes no part keeps its own value. PTX does not promise the second.
    fn shuffle(&self, kind: ShuffleKind, members: u32, lanes: u32, is_strict: bool) -> (Lanes<u64>, u32) {
        let (mut results, mut undefined) = ([0; 32], self.undefined[2]);
        for lane in each_lane(lanes) {
            let (operand, width) = (self.operands[2][lane] as usize % 32, self.operands[3][lane].clamp(1, 32) as usize);
            let (first, last) = (lane & !(width - 1), lane | (width - 1));
            let source = match kind {
                ShuffleKind::Index => Some(first | operand & (width - 1)),
                ShuffleKind::Up => lane.checked_sub(operand).filter(|&source| source >= first),
                ShuffleKind::Down => Some(lane + operand),
                ShuffleKind::Xor => Some(lane ^ operand),
            };
            let source = source.filter(|&source| source <= last).unwrap_or(lane);
            let is_absent = members & 1 << source == 0;
            let source = if is_absent { lane } else { source };
            undefined |= u32::from(is_absent && is_strict) << lane;
            results[lane] = self.operands[1][source];
            undefined |= (self.undefined[1] >> source & 1) << lane;
        }
        (results, undefined)
    }
}

/// The leader, or as a `Bool` whether each lane is that. PTX does not say which it is; here it is the lowest.
fn election(members: u32, ty: Type) -> Lanes<u64> {
    let leader = u64::from(members.trailing_zeros());
    std::array::from_fn(|lane| if ty == Type::Bool { (lane as u64 == leader).into() } else { leader })
}

fn reduction(kind: ReduceKind, ty: Type) -> Op {
    match kind {
        ReduceKind::Min(_) if ty.is_float() => Op::FMin(NanRule::Ignore),
        ReduceKind::Max(_) if ty.is_float() => Op::FMax(NanRule::Ignore),
        ReduceKind::Add => Op::Add,
        ReduceKind::Min(sign) => Op::Min(sign),
        ReduceKind::Max(sign) => Op::Max(sign),
        ReduceKind::And => Op::And,
        ReduceKind::Or => Op::Or,
        ReduceKind::Xor => Op::Xor,
    }
}

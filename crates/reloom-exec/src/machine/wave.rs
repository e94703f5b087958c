//! The operations of an AMD wave, which is one warp or two.

use std::ops::Range;

use reloom_ir::eval::wave::{self, Register};
use reloom_ir::{Effect, WaveOp};

use super::{Group, Machine, State};
use crate::lanes::{Lanes, lanes_from, mask_from};
use crate::program::Exit;

/// One result for each lane of a wave. `None` is not defined.
type Results = [Option<u64>; 64];

impl Machine<'_> {
    fn awaited(&self, group: &Group) -> Option<WaveOp> {
        match self.program.segments[group.segment as usize].exit {
            Exit::Collective { effect: Effect::Wave(op), .. } if group.state == State::AtWave => Some(op),
            _ => None,
        }
    }

    /// Lets the running warp's wave go on, if all its living lanes wait at one kind of operation.
    pub(super) fn complete_wave(&mut self) {
        let (running, pair) = (self.warp, self.warp & !1..self.warps.len().min((self.warp | 1) + 1));
        let first = [running, running ^ 1].into_iter().find_map(|it| self.warps.get(it)?.groups.first());
        let Some(op) = first.and_then(|it| self.awaited(it)) else { return };
        let warps = if op.lanes() == 32 { running..running + 1 } else { pair };
        let has_arrived = |warp: usize| {
            let there = self.warps[warp].groups.iter().filter(|it| self.awaited(it) == Some(op));
            there.fold(0, |lanes, it| lanes | it.lanes) == self.warps[warp].alive
        };
        if !warps.clone().all(has_arrived) || warps.clone().all(|it| self.warps[it].alive == 0) {
            return;
        }
        let results = self.wave_results(op, &warps);
        if let Some(detector) = &mut self.detector {
            detector.order.meet_warps(warps.clone());
        }
        for (half, warp) in warps.enumerate() {
            let share = |all: &Results| -> (Lanes<u64>, u32) {
                let own = &all[32 * half..];
                (lanes_from(|lane| own[lane].unwrap_or(0)), mask_from(|lane| own[lane].is_none()))
            };
            self.warp = warp;
            self.release_collective(self.warps[warp].alive, Some(&results.iter().map(share).collect::<Vec<_>>()));
        }
        self.warp = running;
    }

    fn wave_results(&self, op: WaveOp, warps: &Range<usize>) -> Vec<Results> {
        let living =
            |lane: usize| self.warps[warps.clone()].get(lane / 32).filter(|it| it.alive >> (lane % 32) & 1 != 0);
        // They follow the mask in each warp's exchange.
        let operand = |index: usize, lane: usize| {
            let exchange = &living(lane)?.exchange;
            (exchange.undefined[index + 1] >> (lane % 32) & 1 == 0).then_some(exchange.operands[index + 1][lane % 32])
        };
        match op {
            WaveOp::Sync => Vec::new(),
            WaveOp::Ballot => {
                let bits = (0..64).filter(|&lane| living(lane).is_some()).map(|lane| Some(operand(0, lane)? << lane));
                vec![[bits.sum(); 64]]
            }
            WaveOp::Shuffle => {
                let read = |lane: usize| match operand(1, lane)? as usize % 64 {
                    source if living(source).is_none() && !self.options.tracks_unspecified => operand(0, lane),
                    source => operand(0, source),
                };
                vec![std::array::from_fn(read)]
            }
            WaveOp::Multiply(product) => {
                let register = |index| -> Register { std::array::from_fn(|lane| Some(operand(index, lane)? as u32)) };
                let operands: Vec<Register> = (0..op.operand_types().len()).map(register).collect();
                wave::multiply(product, &operands).iter().map(|it| it.map(|word| word.map(u64::from))).collect()
            }
        }
    }
}

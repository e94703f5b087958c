//! Tensor-core operations, and the copies that feed them.

use reloom_ir::eval::matrix::{self, Register as Fragment};
use reloom_ir::{MatrixOp, Type};

use super::memory::Target;
use super::{Machine, Outcome, stop};
use crate::hazards::Action;
use crate::lanes::{Lanes, each_lane, lanes_from, mask_from};
use crate::program::{Register, Transfer};
use crate::{FaultKind, Use};

const ROW_BYTES: u64 = 16;

/// Each result, with the lanes in which it is undefined.
pub(super) type Results = Vec<(Lanes<u64>, u32)>;

impl Machine<'_> {
    /// The operands are those that the lanes left in the warp's exchange, after the mask.
    pub(super) fn matrix(&mut self, op: MatrixOp, members: u32, line: u32) -> Outcome<Results> {
        if members != u32::MAX {
            return Err(stop(FaultKind::Deadlock("a matrix instruction, which needs all 32 lanes"), members, line));
        }
        let (exchange, count) = (&self.warps[self.warp].exchange, op.operand_types().len());
        let (operands, undefined) = (&exchange.operands[1..=count], &exchange.undefined[1..=count]);
        let tagged = || operands.iter().copied().zip(undefined.iter().copied()).collect::<Results>();
        if op.has_address() && undefined[0] != 0 {
            return Err(stop(FaultKind::Unwritten(Use::Address), undefined[0], line));
        }
        match op {
            MatrixOp::Multiply(product) => {
                let [a, b, _] = product.fragments().map(|it| it.length);
                let results = matrix::multiply(product, operands);
                let (down, per_block) = (product.blocks()[0], results.len() / product.blocks()[0]);
                let columns = undefined[a..a + b].iter().fold(0, |all, it| all | it);
                let tainted = |index: usize| {
                    let rows = undefined[..a].iter().skip(index / per_block).step_by(down).fold(0, |all, it| all | it);
                    let is_in = |lanes: u32, group: usize| lanes >> (group * 4) & 0xf != 0;
                    let own = |lane: usize| {
                        if per_block == 1 { 0..2 } else { index % 2..index % 2 + 1 }.map(move |it| lane % 4 * 2 + it)
                    };
                    let lanes = (0..32).filter(|&lane| is_in(rows, lane / 4) || own(lane).any(|it| is_in(columns, it)));
                    lanes.fold(undefined[a + b + index], |all, lane| all | 1 << lane)
                };
                Ok(results.into_iter().enumerate().map(|(index, it)| (it, tainted(index))).collect())
            }
            MatrixOp::MultiplyCompressed(product) => {
                let unknown = || stop(FaultKind::Unsupported("a sparse product".into()), members, line);
                let taint = if undefined.iter().any(|&it| it != 0) { u32::MAX } else { 0 };
                Ok(matrix::multiply_compressed(product, operands)
                    .ok_or_else(unknown)?
                    .into_iter()
                    .map(|it| (it, taint))
                    .collect())
            }
            MatrixOp::MultiplyInGroup(product) => {
                let operands = tagged();
                self.multiply_in_group(product, &operands, line).map_err(|kind| stop(kind, members, line))
            }
            MatrixOp::LoadTile(tile) | MatrixOp::StoreTile(tile) => {
                let operands = tagged();
                self.move_tile(tile, operands[0].0[0] as u32, &operands[1..]).map_err(|kind| stop(kind, members, line))
            }
            MatrixOp::Pin(_) => Ok(tagged()),
            MatrixOp::Transpose => Ok(vec![transposed(true, (operands[0], undefined[0]))]),
            MatrixOp::Load(blocks) => {
                let (addresses, mut results) = (operands[0], Results::new());
                if let Some(record) = self.record(Action::Load, line) {
                    // Each row counts as a load by the lane that gives its address.
                    let rows = usize::from(blocks.count) * 8;
                    let offsets = lanes_from(|lane| addresses[lane % rows] as u32);
                    self.watch_shared_load(&offsets, u32::MAX >> (32 - rows), ROW_BYTES as u32, record);
                }
                for block in 0..blocks.count.into() {
                    let (mut values, mut undefined) = ([0; 32], 0);
                    for (lane, value) in values.iter_mut().enumerate() {
                        let loaded = self.row_word(&addresses, block, lane).and_then(|it| self.read(it, 4, lane));
                        let (word, is_unwritten) = loaded.map_err(|kind| stop(kind, 1 << lane, line))?;
                        (*value, undefined) = (word, undefined | u32::from(is_unwritten) << lane);
                    }
                    results.push(transposed(blocks.transposed, (values, undefined)));
                }
                Ok(results)
            }
            MatrixOp::Store(blocks) => {
                let addresses = operands[0];
                let stored: Results =
                    (1..count).map(|at| transposed(blocks.transposed, (operands[at], undefined[at]))).collect();
                for ((block, (values, undefined)), lane) in
                    stored.iter().enumerate().flat_map(|it| (0..32).map(move |lane| (it, lane)))
                {
                    let value = (values[lane], undefined >> lane & 1 != 0);
                    let blame = |kind| stop(kind, 1 << lane, line);
                    let target = self.row_word(&addresses, block, lane).map_err(blame)?;
                    if let Some(record) = self.record(Action::Store, line) {
                        self.watch_store(target, 4, lane, values[lane], record);
                    }
                    self.write(target, 4, lane, value, Type::I32).map_err(blame)?;
                }
                Ok(Results::new())
            }
        }
    }

    /// Where a lane's register of a block lies.
    fn row_word(&self, addresses: &Lanes<u64>, block: usize, lane: usize) -> Result<Target, FaultKind> {
        let row = addresses[block * 8 + lane / 4];
        if !row.is_multiple_of(ROW_BYTES) {
            return Err(FaultKind::Misaligned {
                bytes: ROW_BYTES as u32,
                place: self.describe(Target::Shared(row as u32)),
            });
        }
        Ok(Target::Shared(row as u32 + lane as u32 % 4 * 4))
    }

    /// Finishes at once, which is one of the times that it may.
    pub(super) fn copy_to_shared(&mut self, [to, from]: &[Transfer; 2], available: Register) -> Outcome {
        self.require_defined(available, Use::Address, to.line)?;
        let (targets, available, active) =
            (self.aligned_addresses(to)?, self.registers.get(available), self.registers.active);
        // A lane that reads nothing may have any address.
        self.registers.active =
            each_lane(active).filter(|&lane| available[lane] > 0).fold(0, |all, lane| all | 1 << lane);
        let sources = self.aligned_addresses(from)?;
        self.registers.active = active;
        for (lane, offset) in
            each_lane(active).flat_map(|lane| (0..to.access.bytes()).step_by(4).map(move |it| (lane, it)))
        {
            let (length, blame) =
                (available[lane].saturating_sub(offset.into()).min(4), |kind| stop(kind, 1 << lane, to.line));
            let (size, mut word) = (if length == 4 { 4 } else { 1 }, 0);
            for at in (0..length).step_by(size as usize) {
                let source = Target::Global(sources[lane] + u64::from(offset) + at);
                let (bits, _) = self.read(source, size, lane).map_err(blame)?;
                if let Some(record) = self.record(Action::Load, to.line) {
                    self.watch(source, size, lane, record);
                }
                word |= bits << (8 * at);
            }
            let target = Target::Shared(targets[lane] as u32 + offset);
            if let Some(record) = self.record(Action::Copy, to.line) {
                self.watch_store(target, 4, lane, word, record);
            }
            self.write(target, 4, lane, (word, false), Type::I32).map_err(blame)?;
        }
        Ok(())
    }
}

fn transposed(applies: bool, (values, undefined): (Fragment, u32)) -> (Fragment, u32) {
    if !applies {
        return (values, undefined);
    }
    let taint = matrix::transpose(&std::array::from_fn(|lane| u64::from((undefined >> lane & 1).wrapping_neg())));
    (matrix::transpose(&values), mask_from(|lane| taint[lane] != 0))
}

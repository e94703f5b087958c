//! Hopper's products. Each warp makes its own 16 rows.

use reloom_ir::eval::matrix;
use reloom_ir::{GroupProduct, MatrixOp, Type};

use super::descriptor::{Descriptor, Factor};
use super::{Done, Given, Snapshot};
use crate::machine::Machine;
use crate::machine::matrix::Results;
use crate::{FaultKind, Use};

impl Machine<'_> {
    /// `operands` are the scalars and then the registers.
    pub(in crate::machine) fn multiply_in_group(
        &mut self,
        product: GroupProduct,
        operands: &Results,
        line: u32,
    ) -> Done<Results> {
        let slots = MatrixOp::MultiplyInGroup(product).scalars();
        let (scalars, mut registers) = operands.split_at(slots.len());
        if product.sparsity.is_some() {
            return Err(FaultKind::Unsupported("a sparse product".into()));
        } else if scalars.iter().any(|&(_, undefined)| undefined != 0) {
            return Err(FaultKind::Unwritten(Use::Address));
        }
        let values: Vec<_> = scalars.iter().map(|&(values, _)| values).collect();
        let (given, mut snapshot) =
            (Given { slots: &slots, values: &values, lane: 0, line }, Snapshot { line, ..Snapshot::default() });
        let [a, b] = [0, 1].map(|side| Factor {
            format: product.factors[side],
            is_transposed: product.transposed[side],
            is_negated: product.negated[side],
        });
        let (rank, first_row) = (self.cluster.rank, self.warp as u32 % 4 * 16);
        let rows = match registers.split_off(..if product.a_in_registers { 4 } else { 0 }).unwrap_or_default() {
            [] => {
                self.rows(&mut snapshot, Descriptor::of_hopper(given.get("a"), rank)?, a, first_row..first_row + 16, 0)?
            }
            held => {
                let word = |row: usize, at: usize| {
                    let ((values, undefined), lane) = (&held[row / 8 + at / 4 * 2], row % 8 * 4 + at % 4);
                    (values[lane], undefined >> lane & 1 != 0)
                };
                (0..16).map(|row| a.row((0..8).map(|at| word(row, at)))).collect()
            }
        };
        let columns =
            self.rows(&mut snapshot, Descriptor::of_hopper(given.get("b"), rank)?, b, 0..product.n.into(), 0)?;
        self.units.products.entry(self.thread(0)).or_default().open.push(snapshot);
        let accumulates = product.accumulates.unwrap_or(given.get("accumulates") != 0);
        let mut sums = if accumulates { registers.to_vec() } else { vec![([0; 32], 0); product.sum_fragment().length] };
        let (each, mask) = (if product.sum == Type::F16 { 2 } else { 1 }, product.sum.mask());
        for (index, lane) in (0..usize::from(product.n) / 2).flat_map(|index| (0..32).map(move |lane| (index, lane))) {
            let (row, column) =
                (&rows[index / 2 % 2 * 8 + lane / 4], &columns[index / 4 * 8 + lane % 4 * 2 + index % 2]);
            let ((values, undefined), shift) = (&mut sums[index / each], index % each * 16);
            let terms = row.values.iter().zip(&column.values);
            let sum = matrix::add_products(product.sum, product.saturates, values[lane] >> shift & mask, terms);
            values[lane] = values[lane] & !(mask << shift) | (sum & mask) << shift;
            *undefined |= u32::from(row.is_undefined || column.is_undefined) << lane;
        }
        self.trace.cost += 64 * u64::from(product.n);
        Ok(sums)
    }
}

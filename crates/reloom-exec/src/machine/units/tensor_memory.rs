//! Blackwell's tensor memory and its products.

use reloom_ir::eval::matrix;
use reloom_ir::{Format, ProductKind, Sign, TensorAction, TensorOp, TensorProduct, Tile, Type};

use super::descriptor::{Descriptor, Factor, ROW_BYTES, Row};
use super::{Done, Given, Snapshot, in_block};
use crate::FaultKind;
use crate::lanes::Lanes;
use crate::machine::Machine;
use crate::machine::matrix::Results;
use crate::machine::memory::Target;
use crate::memory::UNWRITTEN_WORD;

const LANES: usize = 128;
const COLUMNS: usize = 512;
/// Columns are handed out in units of this many.
const UNIT: usize = 32;

pub(super) struct TensorMemory {
    /// Each word, and whether it is undefined.
    cells: Vec<(u64, bool)>,
    /// A bit for each unit that is allocated.
    taken: u32,
}

impl Default for TensorMemory {
    fn default() -> Self {
        Self { cells: vec![(UNWRITTEN_WORD.into(), true); LANES * COLUMNS], taken: 0 }
    }
}

impl TensorMemory {
    fn cell(&mut self, address: u32, [lane, column]: [usize; 2]) -> Done<&mut (u64, bool)> {
        let (lane, column) = (lane + (address >> 16) as usize, column + (address & 0xffff) as usize);
        if lane >= LANES || column >= COLUMNS || self.taken >> (column / UNIT) & 1 == 0 {
            return Err(FaultKind::Misuse("this reaches tensor memory that is not allocated"));
        }
        Ok(&mut self.cells[lane * COLUMNS + column])
    }
}

/// A thread's jobs are done in the order in which it started them.
pub(super) enum Job {
    Multiply(Box<Product>),
    /// An arrival at the barrier with this address.
    Arrive(u32),
}

pub(super) struct Product {
    shape: Shape,
    sum: u32,
    accumulates: bool,
    /// The rank of each block that has rows, with those, or with their address in its tensor memory.
    a: Vec<(usize, Result<Vec<Row>, u32>)>,
    b: Vec<Row>,
    source: Snapshot,
}

/// What a product's operand `shape` says.
#[derive(Clone, Copy)]
struct Shape {
    /// In each block.
    rows: u32,
    columns: u32,
    factors: [Factor; 2],
    sum: Type,
    saturates: bool,
}

impl Shape {
    fn new(bits: u32, product: TensorProduct, blocks: u32) -> Option<Self> {
        let field = |start: usize, width: u32| (bits >> start & ((1 << width) - 1)) as usize;
        let formats: &[Format] = match product.kind {
            ProductKind::Half | ProductKind::Tf32 => &[Format::F16, Format::BF16, Format::TF32],
            ProductKind::Narrow => &[Format::E4M3, Format::E5M2],
            ProductKind::Integer => &[Format::Byte(Sign::Unsigned), Format::Byte(Sign::Signed)],
            _ => &[],
        };
        let factor = |side: usize| {
            let format = *formats.get(field(7 + 3 * side, 3))?;
            Some(Factor { format, is_negated: field(13 + side, 1) != 0, is_transposed: field(15 + side, 1) != 0 })
        };
        let (rows, columns) = (field(24, 5) as u32 * 16 / blocks, field(17, 6) as u32 * 8);
        let is_dense = !product.is_sparse || field(2, 1) == 0;
        let is_plain = is_dense && !product.keeps_weights && (rows == 128 || (rows, blocks) == (64, 1));
        let sum = *[Type::F16, Type::F32, Type::I32].get(field(4, 2)).filter(|_| is_plain)?;
        Some(Self { rows, columns, factors: [factor(0)?, factor(1)?], sum, saturates: field(3, 1) != 0 })
    }

    /// Of 64 rows, each quarter of the lanes has 16.
    fn lane(self, row: usize) -> usize {
        if self.rows == 64 { row / 16 * 32 + row % 16 } else { row }
    }
}

impl Machine<'_> {
    fn tensor_memory(&mut self, rank: usize) -> &mut TensorMemory {
        self.units.memories.entry(rank).or_default()
    }

    pub(super) fn start_tensor_op(&mut self, op: TensorOp, given: Given) -> Done {
        let (thread, units) = (self.thread(given.lane), given.word("columns") as usize / UNIT);
        let mask = || match units.is_power_of_two()
            && units * UNIT == given.word("columns") as usize
            && units <= COLUMNS / UNIT
        {
            true => Ok((1u32 << units) - 1),
            false => Err(FaultKind::Misuse("the columns of tensor memory must be a power of two from 32 to 512")),
        };
        match op.action {
            // The blocks of a pair make the same requests, and so get the same columns.
            TensorAction::Allocate => {
                let (mask, memory) = (mask()?, self.tensor_memory(thread.0));
                let first = (0..COLUMNS / UNIT).step_by(units).find(|it| memory.taken & mask << it == 0);
                let first = first.ok_or(FaultKind::Deadlock("an allocation of tensor memory"))?;
                memory.taken |= mask << first;
                self.write(Target::Shared(given.word("to")), 4, given.lane, ((first * UNIT) as u64, false), Type::I32)?;
            }
            TensorAction::Free => {
                let (mask, memory) = (mask()?, self.tensor_memory(thread.0));
                memory.cell(given.word("address"), [0, units * UNIT - 1])?;
                memory.taken &= !(mask << ((given.word("address") & 0xffff) as usize / UNIT));
            }
            TensorAction::Commit { multicasts } => {
                let (barrier, receivers) = (given.word("barrier"), self.receivers(given.get("blocks"))?);
                let barriers =
                    receivers.into_iter().map(|rank| in_block(barrier, rank)).chain((!multicasts).then_some(barrier));
                self.units.jobs.extend(barriers.map(|it| (thread, Job::Arrive(it))));
                self.publish();
            }
            TensorAction::Multiply(product) => {
                let job = Job::Multiply(Box::new(self.start_product(product, op.for_pair, given)?));
                self.units.jobs.push((thread, job));
            }
            TensorAction::Copy(_) => return Err(FaultKind::Unsupported("`tcgen05.cp`".into())),
            _ => {}
        }
        Ok(())
    }

    /// Each block of a pair has half of the rows of `a` and half of the columns of `b`.
    fn start_product(&mut self, product: TensorProduct, for_pair: bool, given: Given) -> Done<Product> {
        let own = self.cluster.rank;
        let ranks = if for_pair { vec![own & !1, own | 1] } else { vec![own] };
        let has_mask = TensorProduct::MASK.iter().any(|it| given.get(it) != 0);
        let shape = Shape::new(given.word("shape"), product, ranks.len() as u32).filter(|_| !has_mask);
        let shape = shape.ok_or_else(|| FaultKind::Unsupported("this kind or shape of `tcgen05.mma`".into()))?;
        let (mut a, mut b, mut source) = (Vec::new(), Vec::new(), Snapshot { line: given.line, ..Snapshot::default() });
        for &rank in &ranks {
            let mut rows = |name, side: usize, count| {
                let matrix = Descriptor::of_blackwell(given.get(name), rank)?;
                self.rows(&mut source, matrix, shape.factors[side], 0..count, given.lane)
            };
            a.push((
                rank,
                if product.a_in_tensor_memory { Err(given.word("a")) } else { Ok(rows("a", 0, shape.rows)?) },
            ));
            b.extend(rows("b", 1, shape.columns / ranks.len() as u32)?);
        }
        self.trace.cost += 4 * u64::from(shape.rows * shape.columns);
        Ok(Product { shape, sum: given.word("sum"), accumulates: given.get("accumulates") != 0, a, b, source })
    }

    /// Does the jobs that the oldest arrival at the barrier stands behind, if there is one.
    pub(super) fn finish_jobs_for(&mut self, barrier: u32) -> Done<bool> {
        let jobs = &mut self.units.jobs;
        let Some(end) = jobs.iter().position(|(_, it)| matches!(*it, Job::Arrive(to) if to == barrier)) else {
            return Ok(false);
        };
        let (thread, _) = jobs.remove(end);
        let due: Vec<_> =
            jobs.extract_if(..end, |(owner, job)| *owner == thread && matches!(job, Job::Multiply(_))).collect();
        for (_, job) in due {
            let Job::Multiply(product) = job else { continue };
            self.finish_product(*product)?;
        }
        self.count_at(barrier, 1, 0).map(|()| true)
    }

    fn finish_product(&mut self, Product { shape, sum, accumulates, a, b, source }: Product) -> Done {
        self.require_unchanged(&source)?;
        for (rank, rows) in a {
            let memory = self.tensor_memory(rank);
            let mut held = |address, row| {
                let words = (0..ROW_BYTES as usize / 4).map(|at| memory.cell(address, [shape.lane(row), at]).copied());
                Ok(shape.factors[0].row(words.collect::<Done<Vec<_>>>()?))
            };
            let rows =
                rows.or_else(|address| (0..shape.rows as usize).map(|row| held(address, row)).collect::<Done<_>>())?;
            for ((at, row), (column, other)) in
                rows.iter().enumerate().flat_map(|row| b.iter().enumerate().map(move |it| (row, it)))
            {
                let cell = memory.cell(sum, [shape.lane(at), column])?;
                let ((start, was_undefined), mask) = (if accumulates { *cell } else { (0, false) }, shape.sum.mask());
                let total = matrix::add_products(
                    shape.sum,
                    shape.saturates,
                    start & mask,
                    row.values.iter().zip(&other.values),
                );
                *cell = (total & mask, was_undefined || row.is_undefined || other.is_undefined);
            }
        }
        Ok(())
    }

    /// Stores the registers, or without any loads them. A warp reaches only its own quarter of the lanes.
    pub(in crate::machine) fn move_tile(
        &mut self,
        tile: Tile,
        address: u32,
        stored: &[(Lanes<u64>, u32)],
    ) -> Done<Results> {
        if (address >> 16) as usize / 32 != self.warp % 4 {
            return Err(FaultKind::Misuse("these lanes of tensor memory belong to another warp"));
        }
        let (memory, mut loaded) = (self.tensor_memory(self.cluster.rank), vec![([0; 32], 0); tile.fragment().length]);
        let (parts, mask) = if tile.is_packed { (2, 0xffff) } else { (1, u64::from(u32::MAX)) };
        for (index, (values, undefined)) in loaded.iter_mut().enumerate() {
            for (thread, part) in (0..32).flat_map(|thread| (0..parts).map(move |part| (thread, part))) {
                let [lane, column] = tile.cell(thread, index);
                let cell = memory.cell(address, [lane, column + part])?;
                if let Some((values, undefined)) = stored.get(index) {
                    *cell = (values[thread] >> (16 * part) & mask, undefined >> thread & 1 != 0);
                }
                values[thread] |= (cell.0 & mask) << (16 * part);
                *undefined |= u32::from(cell.1) << thread;
            }
        }
        Ok(loaded)
    }
}

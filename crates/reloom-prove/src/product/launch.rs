//! What a function is given: parameters, addresses, and the ids and sizes of its launch.

use reloom_ir::{Axis, Builtin, Op, Symbol, Type};
use smallvec::SmallVec;

use super::state::Product;
use crate::pairing::MOST_THREADS;
use crate::solve::Concern;
use crate::subject::FIRST;
use crate::term::{Name, Prop, Range, Term, Terms};

const AXES: [Axis; 3] = [Axis::X, Axis::Y, Axis::Z];
/// The hardware's limits on each axis.
const LARGEST_BLOCK: [u32; 3] = [MOST_THREADS, MOST_THREADS, 64];
const LARGEST_GRID: [i128; 3] = [i32::MAX as i128, 65535, 65535];
/// No GPU has more shared memory than this.
const MOST_SHARED_BYTES: i128 = 1 << 24;

impl Product<'_> {
    /// The value of an operation without operands.
    pub fn leaf(&mut self, side: usize, op: Op, ty: Type) -> Term {
        let terms = &mut self.solver.terms;
        match op {
            Op::Constant(bits) => terms.word(ty, bits),
            Op::Parameter(index) => terms.variable(Name::Parameter(index), Terms::range_of(ty)),
            Op::Builtin(builtin) => self.builtin(builtin),
            Op::Address(symbol) => self.address_of(side, symbol, ty),
            _ => terms.variable(Name::Undefined(ty.bits()), Terms::range_of(ty)),
        }
    }

    fn address_of(&mut self, side: usize, symbol: Symbol, ty: Type) -> Term {
        let Some(id) = self.objects.id(side, symbol) else { return self.unknown(ty) };
        let align = self.objects.all[id as usize].align.into();
        let start = self.solver.terms.variable(Name::Object(id), Terms::range_of(ty).floor(align));
        self.solver.terms.affine(start, align, 0)
    }

    fn builtin(&mut self, builtin: Builtin) -> Term {
        let bounds = &self.sides[FIRST].interface.bounds;
        let block = |axis: Axis| match bounds.required_threads {
            Some(shape) => Range::point(shape[axis as usize].max(1).into()),
            None => Range::new(1, LARGEST_BLOCK[axis as usize].min(bounds.threads().unwrap_or(u32::MAX)).max(1).into()),
        };
        let range = match builtin {
            Builtin::BlockSize(axis) => block(axis),
            Builtin::ThreadIndex(axis) => Range::new(0, block(axis).high - 1),
            Builtin::GridSize(axis) => Range::new(1, LARGEST_GRID[axis as usize]),
            Builtin::BlockIndex(axis) => Range::new(0, LARGEST_GRID[axis as usize] - 1),
            Builtin::Lane => Range::new(0, 31),
            Builtin::DynamicSharedSize => Range::new(0, MOST_SHARED_BYTES),
            Builtin::GridWorkspace { .. } => Terms::range_of(Type::I32),
            Builtin::Cluster(value) => Range::new(value.bounds()[0].into(), value.bounds()[1].into()),
        };
        self.solver.terms.variable(Name::Builtin(builtin), range)
    }

    /// Each id is less than its size.
    pub fn assume_launch(&mut self) {
        for axis in AXES {
            for pair in [[Builtin::ThreadIndex, Builtin::BlockSize], [Builtin::BlockIndex, Builtin::GridSize]] {
                let [id, size] = pair.map(|it| self.builtin(it(axis)));
                let terms = &mut self.solver.terms;
                let atoms: SmallVec<_> = terms[id].atoms().chain(terms[size].atoms()).collect();
                let is_beyond = terms.at_most(size, id);
                self.solver.assume(Prop::TRUE, !is_beyond, Concern::All(atoms));
            }
        }
    }
}

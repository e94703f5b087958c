//! Launches that chance would hardly make. Each is one on which the kernels have agreed, pushed into a corner.

use reloom_ir::eval::from_f64;
use reloom_ir::{Sign, Type};

use super::inputs::{Hints, Input, Inputs, ParameterInput, Record};
use crate::flow::Role;
use crate::launch::MAX_GRID;
use crate::{Argument, Buffer, Distribution, Launch, Source};

/// Just past what 16 bits, a `float`, an `int`, an `unsigned`, 15 bits and 20 bits can count.
pub(super) const GRID_SIZES: [u64; 6] = [66_003, 17_000_007, 2_200_000_009, 4_400_000_011, 33_001, 1_100_005];
pub(super) const LOOP_SIZES: [u64; 4] = [300, 66_003, 1_100_005, 17_000_007];
/// Past what 12 and 16 bits can count, for loops whose every trip has other data.
pub(super) const VARIED_LOOP_SIZES: [u64; 2] = [4_203, 66_003];
/// Their squares are past what an `int` and an `unsigned` can count.
pub(super) const SIDES: [u32; 2] = [50_003, 70_001];
/// The items in a launch that looks for a rare value by chance.
const BULK_SIZE: u64 = 1 << 21;
/// Of the constants that the code compares with, the first this many are tried in each parameter.
const MOST_CONSTANTS: usize = 12;
const MOST_LIMITS: usize = 3;
const MOST_SHAPES: usize = 32;

/// Each family of floats has a launch to itself, since large values would widen the tolerance for small ones.
#[derive(Clone, Copy)]
enum Special {
    /// Where rounding to an integer turns, and what the code compares with. For integers, the small ones.
    Ties,
    /// Round the least normal number. For integers, the powers of two.
    Tiny,
    /// Where integers and narrower floats end.
    Large,
    NotFinite,
}

pub(super) struct Corners<'a> {
    pub base: &'a Launch,
    pub inputs: &'a Inputs,
    pub hints: &'a Hints,
    /// The least block that both kernels allow.
    pub least_block: Option<[u32; 3]>,
}

impl Corners<'_> {
    pub fn special_values(&self) -> Vec<Launch> {
        let launch = |special: Special| {
            let mut launch = self.base.clone();
            self.fill(&mut launch, |ty, role| self.special(special, ty, role));
            launch
        };
        [Special::Ties, Special::Tiny, Special::Large, Special::NotFinite].map(launch).into()
    }

    /// Each buffer holds one value throughout, as masks, ties and long runs need.
    pub fn uniform_values(&self) -> Vec<Launch> {
        let values = [(f64::NEG_INFINITY, 1), (0.0, 0), (f64::INFINITY, u64::MAX), (f64::NAN, 2)];
        values.map(|(float, integer)| self.uniform(self.base.clone(), float, integer)).into()
    }

    /// Each buffer of bytes holds one character throughout, since a parser goes on only while it meets its own.
    pub fn uniform_text(&self) -> impl Iterator<Item = Launch> {
        let launch = |letter: u8| {
            let mut launch = self.small();
            self.fill(&mut launch, |ty, _| Vec::from_iter((ty == Type::I8).then_some(letter.into())));
            launch
        };
        b"9 f\nZ\x80,\\\"".map(launch).into_iter().filter(|it| it.buffers != self.base.buffers)
    }

    /// Each buffer holds one constant throughout, which only one of the kernels looks for.
    pub fn sentinel_values(&self) -> Vec<Launch> {
        let launch = |&(width, bits): &(u32, u64)| {
            let mut launch = self.base.clone();
            // The bits of a small integer are a subnormal, which is no sentinel.
            let suits = |ty: Type, role: Role| if ty.is_float() { bits >> (width - 8) != 0 } else { !role.is_index };
            self.fill(&mut launch, |ty, role| Vec::from_iter((ty.bits() == width && suits(ty, role)).then_some(bits)));
            launch
        };
        let launches = self.hints.lone_sentinels.iter().rev().map(launch);
        launches.filter(|it| it != self.base).take(MOST_CONSTANTS).collect()
    }

    /// All floats lie just to one side of a constant that only one kernel compares with. Among other values, those of a
    /// tail that it flushes to zero would be too small to count.
    pub fn bands(&self) -> impl Iterator<Item = Launch> {
        let ends = |&it: &f64| [[it, it * 2.0], [it, it / 2.0], [-it, -it * 2.0], [-it, -it / 2.0]];
        let launch = |ends: [f64; 2]| {
            let mut launch = self.base.clone();
            self.for_numbers(&mut launch, |values, ty, _| {
                if ty.is_float() {
                    let [low, high] = [ends[0].min(ends[1]), ends[0].max(ends[1])].map(|it| from_f64(ty, it));
                    *values = Distribution { low, high, picks: Vec::new(), ..*values };
                }
            });
            launch
        };
        self.hints.lone_floats.iter().take(MOST_CONSTANTS).flat_map(ends).map(launch).filter(|it| it != self.base)
    }

    fn uniform(&self, mut launch: Launch, float: f64, integer: u64) -> Launch {
        self.fill(&mut launch, |ty, _| vec![if ty.is_float() { from_f64(ty, float) } else { integer & ty.mask() }]);
        launch
    }

    /// Draws the numbers in each buffer from those that `values` gives for their type, if it gives any.
    fn fill(&self, launch: &mut Launch, values: impl Fn(Type, Role) -> Vec<u64>) {
        self.for_numbers(launch, |old, ty, role| {
            let picks = values(ty, role);
            if !picks.is_empty() {
                (old.picks, old.pick_percent) = (picks, 100);
            }
        });
    }

    /// Changes the distribution of each number in the random buffers and variables.
    fn for_numbers(&self, launch: &mut Launch, change: impl Fn(&mut Distribution, Type, Role)) {
        let variables =
            launch.variables.iter_mut().map(|(_, buffer)| buffer).zip(self.inputs.variables.iter().map(|(_, it)| it));
        for (buffer, Record { fields, .. }) in launch.buffers.iter_mut().zip(&self.inputs.buffers).chain(variables) {
            let Buffer::Random { pattern, .. } = buffer else { continue };
            for (field, &(_, input)) in pattern.fields.iter_mut().zip(fields) {
                if let (Source::Values(values), Input::Number(ty, role)) = (&mut field.source, input) {
                    change(values, ty, role);
                }
            }
        }
    }

    /// With both signs, and the neighbours of each.
    fn special(&self, special: Special, ty: Type, role: Role) -> Vec<u64> {
        let sign = 1 << (ty.bits() - 1);
        let powers = |exponents: &[i32]| exponents.iter().map(|&it| from_f64(ty, 2f64.powi(it))).collect::<Vec<_>>();
        let centres: Vec<u64> = match (special, ty.is_float()) {
            (Special::Ties, true) => {
                let compared = self.hints.floats.iter().copied().filter(|it| (1e-4..1e3).contains(&it.abs()));
                // Halfway between two values of `bf16`, `f16` and `f32`, where rounding twice goes wrong.
                let halfway = [8, 11, 24].map(|digits| 1.0 + 0.5f64.powi(digits));
                [0.5, 1.0, 1.5, 2.5].into_iter().chain(halfway).chain(compared).map(|it| from_f64(ty, it)).collect()
            }
            (Special::Tiny, true) => vec![1, least_normal(ty) / 2, least_normal(ty), least_normal(ty) * 2],
            (Special::Large, true) => powers(&[7, 8, 11, 15, 16, 22, 23, 24, 31, 32, 52, 53, 63, 64]),
            (Special::NotFinite, true) => vec![1, from_f64(ty, 1.0), from_f64(ty, f64::INFINITY)],
            _ if role.is_index && ty != Type::I8 => Vec::new(),
            (Special::Ties, false) => vec![0, 2],
            (Special::Tiny, false) => (0..ty.bits()).map(|bit| 1 << bit).collect(),
            (Special::Large, false) => self.hints.integers.iter().map(|&it| it as u64).chain([sign]).collect(),
            (Special::NotFinite, false) => vec![0, sign],
        };
        let negated = |bits: u64| if ty.is_float() { bits ^ sign } else { bits.wrapping_neg() };
        let near = centres.into_iter().flat_map(|it| [it.wrapping_sub(1), it, it.wrapping_add(1)]);
        near.flat_map(|it| [it, negated(it)]).map(|it| it & ty.mask()).collect()
    }

    /// Each scalar in turn at the ends of its type, and at the constants that the code compares with.
    pub fn special_arguments(&self) -> Vec<Launch> {
        let values = |ty: Type, role: Role| -> Vec<u64> {
            if ty.is_float() {
                let compared = self.hints.floats.iter().copied().take(MOST_CONSTANTS);
                let special = compared.chain([-0.0, -1.0, f64::INFINITY, f64::NAN]).map(|it| from_f64(ty, it));
                // The largest number that has no reciprocal.
                return special.chain([least_normal(ty) / 4]).collect();
            }
            let compared = self.hints.integers.iter().rev().take(MOST_CONSTANTS).map(|&it| it as u64);
            let ends = [ty.mask(), ty.mask() >> 1, !(ty.mask() >> 1)].into_iter().filter(|_| !role.is_index);
            compared.chain(ends).map(|it| it & ty.mask()).collect()
        };
        let each = self.scalars().flat_map(|(at, ty, role)| values(ty, role).into_iter().map(move |bits| (at, bits)));
        each.map(|(at, bits)| with_scalar(self.small(), at, bits)).collect()
    }

    /// Several scalars at once equal what they are tested for, as the fast path for one shape needs.
    pub fn special_shapes(&self) -> Vec<Launch> {
        let mut launches = vec![self.small()];
        for (&at, values) in self.hints.equalities.iter().filter(|_| self.hints.equalities.len() > 1) {
            let set = launches.iter().flat_map(|it| values.iter().map(|&bits| with_scalar(it.clone(), at, bits)));
            launches = set.chain(launches.iter().cloned()).take(MOST_SHAPES).collect();
        }
        launches.retain(|it| it.arguments != self.base.arguments);
        launches
    }

    fn scalars(&self) -> impl Iterator<Item = (usize, Type, Role)> {
        self.inputs.parameters.iter().enumerate().filter_map(|(at, it)| match *it {
            ParameterInput::Plain(Input::Number(ty, role)) if ty.bits() > 8 => Some((at, ty, role)),
            _ => None,
        })
    }

    /// The parameters that may be sizes.
    pub fn sizes(&self) -> Vec<usize> {
        let is_size = |ty: Type, role: Role| ty.is_integer() && ty.bits() >= 32 && (role.is_index || role.is_compared);
        self.scalars().filter(|&(_, ty, role)| is_size(ty, role)).map(|(at, ..)| at).collect()
    }

    /// The base with only its first block.
    fn small(&self) -> Launch {
        let first = self.base.only_blocks.as_ref().map(|it| it[..1].to_vec());
        Launch { only_blocks: first, ..self.base.clone() }
    }

    /// One size is large and the grid is not, so any loop over it is long. The data are ones, so any count is high.
    pub fn large_size(&self, parameter: usize, size: u64) -> Launch {
        let launch = Launch { block: self.least_block.unwrap_or(self.base.block), ..self.small() };
        self.uniform(with_scalar(launch, parameter, size), 1.0, 1)
    }

    /// The same in a grid of one thread, if the kernels allow that.
    pub fn lone_thread(&self, parameter: usize, size: u64) -> Option<Launch> {
        self.least_block.map(|_| Launch { grid: [1; 3], only_blocks: None, ..self.large_size(parameter, size) })
    }

    /// A large size with zeros and ones, since a race does not show where each store leaves what was there.
    pub fn varied_large_size(&self, parameter: usize, size: u64) -> Launch {
        let mut launch = with_scalar(self.small(), parameter, size);
        launch.block = self.least_block.unwrap_or(launch.block);
        self.fill(&mut launch, |ty, _| vec![0, if ty.is_float() { from_f64(ty, 1.0) } else { 1 }]);
        launch
    }

    /// A large size with every bit of the data set, so that sums of integers overflow soonest.
    pub fn full_large_size(&self, parameter: usize, size: u64) -> Launch {
        self.uniform(self.large_size(parameter, size), 1.0, u64::MAX)
    }

    /// The first `blocks` blocks of a large grid, on integers from all over their types.
    pub fn bulk(&self, blocks: u32, seed: u64) -> Launch {
        let mut launch = self.large_grid(0, &self.bounds(), BULK_SIZE);
        launch.only_blocks = Some((0..blocks.min(launch.grid[0])).map(|it| [it, 0, 0]).collect());
        self.with_wide_integers(launch, seed)
    }

    /// A large size in a grid of one block, with such integers. The last of them may be a maximum, as no 1 among many is.
    pub fn wide_large_size(&self, parameter: usize, size: u64) -> Launch {
        let launch = Launch { grid: [1; 3], only_blocks: None, ..with_scalar(self.base.clone(), parameter, size) };
        self.with_wide_integers(Launch { block: self.least_block.unwrap_or(launch.block), ..launch }, 0)
    }

    fn with_wide_integers(&self, mut launch: Launch, seed: u64) -> Launch {
        for (buffer, Record { fields, .. }) in launch.buffers.iter_mut().zip(&self.inputs.buffers) {
            let Buffer::Random { pattern, .. } = buffer else { continue };
            pattern.seed = pattern.seed.wrapping_add(seed);
            for (field, &(_, input)) in pattern.fields.iter_mut().zip(fields) {
                let (Source::Values(values), Input::Number(ty, role)) = (&mut field.source, input) else { continue };
                values.picks.clear();
                if ty.is_integer() && (!role.is_index || seed % 2 == 1) {
                    let low = if values.element.sign == Sign::Signed { ty.mask() / 2 + 1 } else { 0 };
                    (values.low, values.high) = (low, low ^ ty.mask());
                }
            }
        }
        launch
    }

    /// A grid with a thread for each of `size` items, of which the last blocks run. The parameters are that size too.
    pub fn large_grid(&self, axis: usize, parameters: &[usize], size: u64) -> Launch {
        let mut launch = parameters.iter().fold(self.base.clone(), |launch, &at| with_scalar(launch, at, size));
        launch.grid[axis] = size.div_ceil(launch.block[axis].into()).min(MAX_GRID[axis].into()) as u32;
        let last = launch.grid[axis] - 1;
        with_blocks(launch, axis, &[last.saturating_sub(1), last])
    }

    /// A large grid whose other integers are all 3, so that a quotient of an id steps within the blocks that run.
    pub fn large_narrow_grid(&self, axis: usize, size: u64) -> Launch {
        let bounds = self.bounds();
        let others = self.scalars().filter(|(at, ty, _)| ty.is_integer() && !bounds.contains(at));
        others.fold(self.large_grid(axis, &bounds, size), |launch, (at, ..)| with_scalar(launch, at, 3))
    }

    /// The most rows that a launch can have, with each size in turn as their number and the others at 3. The grid alone
    /// stops at 65,535, so each block is one column of threads.
    pub fn tallest(&self) -> Vec<Launch> {
        let narrow = self.sizes().into_iter().fold(self.base.clone(), |it, at| with_scalar(it, at, 3));
        let base = Launch { block: [1, 1024, 1], ..narrow };
        let tall = |at| Corners { base: &base, ..*self }.large_grid(1, &[at], u64::from(MAX_GRID[1]) * 1024);
        self.sizes().into_iter().filter(|_| self.hints.block_axes[1]).map(tall).collect()
    }

    /// Every size is `side`, as in a large matrix, and a block runs that is near its far corner.
    pub fn large_square(&self, side: u32) -> Launch {
        let mut launch = self.sizes().into_iter().fold(self.base.clone(), |it, at| with_scalar(it, at, side.into()));
        // Of several axes, one that threads run along has a thread for each item, and any other a block.
        let is_tiled = self.hints.block_axes.iter().filter(|&&it| it).count() > 1;
        for axis in (0..3).filter(|&axis| self.hints.block_axes[axis]) {
            launch.grid[axis] = (side / if is_tiled { launch.block[axis] } else { 1 }).min(MAX_GRID[axis]);
        }
        Launch { only_blocks: Some(vec![launch.grid.map(|it| it - 1)]), ..launch }
    }

    /// Every size is at one of the code's largest limits, and the block's id times one or two of them is past 32 bits.
    pub fn at_limits(&self, axis: usize) -> Vec<Launch> {
        let launch = |(limit, stride): (u64, u64)| {
            let id = u32::try_from((1 << 32) / stride + 1).ok().filter(|&it| it < MAX_GRID[axis])?;
            let sized = self.sizes().into_iter().fold(self.small(), |it, at| with_scalar(it, at, limit));
            let mut launch = with_blocks(sized, axis, &[id]);
            launch.grid[axis] = id + 1;
            Some(launch)
        };
        let limits = self.hints.integers.iter().rev().filter(|&&it| (256..i32::MAX.into()).contains(&it));
        let strides = limits.take(MOST_LIMITS).map(|&it| it as u64).flat_map(|it| [(it, it), (it, it * it)]);
        strides.filter_map(launch).collect()
    }

    /// All sizes are just past 2^31, where only a sign tells an `int` from an `unsigned`: in rising order, and in falling.
    pub fn past_an_int(&self) -> [Launch; 2] {
        let sizes = self.sizes();
        [false, true].map(|falls| {
            let size = |rank: usize| (1 << 31) + 100 * if falls { sizes.len() - rank } else { rank + 1 } as u64;
            sizes
                .iter()
                .enumerate()
                .fold(with_blocks(self.small(), 0, &[0]), |launch, (rank, &at)| with_scalar(launch, at, size(rank)))
        })
    }

    pub fn largest_block(&self) -> Option<Launch> {
        (self.base.block[1..] == [1, 1]).then(|| Launch { block: [1024, 1, 1], ..self.small() })
    }

    /// The blocks at which a comparison of a block's id, or of a thread's in the grid, changes its answer.
    pub fn far_blocks(&self, axis: usize) -> Vec<Launch> {
        let threads = i64::from(self.base.block[axis]);
        let by_thread = self.hints.integers.iter().rev().take(MOST_CONSTANTS).map(|it| it / threads);
        let ids = self.hints.far_block_ids[axis].iter().copied().take(MOST_CONSTANTS).chain(by_thread);
        let launch = |id: u32| {
            let size = (i64::from(id + 2) * threads).min(i32::MAX.into()) as u64;
            let mut launch = self.large_grid(axis, &self.bounds(), size);
            launch.grid[axis] = id + 2;
            with_blocks(launch, axis, &[id - 1, id, id + 1])
        };
        ids.filter(|it| (2..i64::from(MAX_GRID[axis]) - 1).contains(it)).map(|it| launch(it as u32)).collect()
    }

    /// The sizes that ids are only compared with.
    pub fn bounds(&self) -> Vec<usize> {
        let is_bound = |ty: Type, role: Role| ty.is_integer() && ty.bits() >= 32 && role.is_compared && !role.is_index;
        self.scalars().filter(|&(_, ty, role)| is_bound(ty, role)).map(|(at, ..)| at).collect()
    }

    /// Each pointer in turn is one element past its buffer's start, as a slice of an array may be.
    pub fn unaligned(&self) -> Vec<Launch> {
        let moved = |(number, record): (usize, &Record)| with_pointer(self.small(), number, number, record.stride);
        self.inputs.buffers.iter().enumerate().map(moved).filter(|it| it.arguments != self.base.arguments).collect()
    }

    /// One buffer starts a few elements into the other, or one of `distances`. There are few threads, since they would race.
    pub fn overlapping(&self, [a, b]: [usize; 2], distances: &[u32]) -> Vec<Launch> {
        let lone = Launch { block: self.least_block.unwrap_or(self.base.block), ..self.small() };
        let stride = self.inputs.buffers[a].stride.max(self.inputs.buffers[b].stride);
        let farther = distances.iter().copied().filter(|it| it.is_multiple_of(stride) && *it > 4 * stride);
        let both_ways = |offset| [(a, b), (b, a)].map(|(old, new)| with_pointer(lone.clone(), old, new, offset));
        [stride, 4 * stride].into_iter().chain(farther).flat_map(both_ways).collect()
    }
}

fn least_normal(ty: Type) -> u64 {
    1 << from_f64(ty, f64::INFINITY).trailing_zeros()
}

fn with_scalar(mut launch: Launch, parameter: usize, new: u64) -> Launch {
    if let Some(Argument::Scalar(element, bits)) = launch.arguments.get_mut(parameter) {
        *bits = new & element.ty.mask();
    }
    launch
}

/// What pointed to the start of buffer `old` points into `new`.
pub(super) fn with_pointer(mut launch: Launch, old: usize, new: usize, offset: u32) -> Launch {
    for argument in
        launch.arguments.iter_mut().filter(|it| matches!(it, Argument::Pointer { buffer, .. } if *buffer == old))
    {
        *argument = Argument::Pointer { buffer: new, offset };
    }
    launch
}

fn with_blocks(launch: Launch, axis: usize, ids: &[u32]) -> Launch {
    let mut blocks: Vec<[u32; 3]> =
        ids.iter().map(|&id| std::array::from_fn(|at| if at == axis { id } else { 0 })).collect();
    blocks.dedup();
    Launch { only_blocks: Some(blocks), ..launch }
}

//! Makes launches for a kernel that came without one.

use reloom_ir::eval::from_f64;
use reloom_ir::{LaunchBounds, Type};

use super::corners::{Corners, with_pointer};
use super::guards::{self, Guards};
use super::inputs::{Hints, Input, Inputs, ParameterInput, Record};
use super::shapes::{arrangements, filling_shared};
use super::verdict::CheckOptions;
use crate::flow::Role;
use crate::random::Random;
use crate::{Argument, Buffer, Distribution, Element, Field, Launch, Pattern, Program, Source};

const DYNAMIC_SHARED: u32 = 96 << 10;
/// Keeps a product of three indices within 32 bits.
const LARGEST_INDEX: i64 = 1200;
/// How many are tried before shapes are solved from the shared arrays.
const USUAL_BLOCKS: usize = 12;

#[derive(Clone)]
pub(super) struct Generator {
    random: Random,
    inputs: Inputs,
    hints: Hints,
    bounds: [LaunchBounds; 2],
    /// Shapes under which the first kernel ran without a fault.
    proven_blocks: Vec<[u32; 3]>,
    /// A kernel that has only read unwritten shared memory may have been written for one size of block.
    pub wants_large_blocks: bool,
    pub guards: Guards,
    /// An effect has not run, perhaps for want of one size of block or grid.
    pub wants_guards_met: bool,
    thresholds_tried: usize,
    shared: u32,
    /// Pairs of buffers that neither kernel forbids to be one.
    pub aliases: Vec<[usize; 2]>,
    /// The threads of a block work together, so that fewer of them may not do the same.
    cooperates: bool,
    /// Whether the course of a run may depend on its arguments.
    has_sizes: bool,
    /// What the launch being made has in common, since real sizes and data are seldom independent.
    mood: Mood,
}

#[derive(Clone, Default)]
struct Mood {
    scale: usize,
    floats: usize,
    block: [u32; 3],
    grid: [u32; 3],
    sizes: Vec<i64>,
    has_large_size: bool,
}

impl Generator {
    pub fn new(programs: [&Program; 2], options: &CheckOptions) -> Self {
        let [mut inputs, other] = programs.map(Inputs::of);
        inputs.variables.retain(|(name, _)| other.variables.iter().any(|(known, _)| known == name));
        let pairs = inputs.parameters.iter().zip(&other.parameters).enumerate();
        let pointers = pairs.filter(|(at, _)| !options.restricted.contains(at)).filter_map(|(_, pair)| match pair {
            (&ParameterInput::Plain(Input::Pointer(number, _)), &ParameterInput::Plain(Input::Pointer(twin, _))) => {
                Some(number).filter(|_| !inputs.buffers[number].is_read_only && !other.buffers[twin].is_read_only)
            }
            _ => None,
        });
        let pointers: Vec<usize> = pointers.collect();
        let pairs = pointers.iter().flat_map(|&a| pointers.iter().map(move |&b| [a, b]));
        let aliases = pairs.filter(|&[a, b]| a != b && inputs.buffers[a].is_stored_to).collect();
        let is_size = |input: &Input| matches!(input, Input::Number(ty, role) if ty.is_integer() && (role.is_index || role.is_compared));
        let has_sizes = inputs.parameters.iter().any(|parameter| match parameter {
            ParameterInput::Plain(input) => is_size(input),
            ParameterInput::Aggregate(record) => record.fields.iter().any(|(_, input)| is_size(input)),
        });
        let bounds = programs.map(|it| it.interface.bounds);
        let most_threads = bounds.iter().filter_map(LaunchBounds::threads).fold(1024, u32::min);
        let is_block_free = bounds.iter().all(|it| it.required_threads.is_none());
        Self {
            random: Random::new(options.seed),
            hints: Hints::of(programs),
            bounds,
            guards: Guards::of(programs.map(|it| &it.flow), is_block_free.then_some(most_threads)),
            wants_guards_met: false,
            shared: if programs.iter().any(|it| it.layout.has_dynamic_shared) { DYNAMIC_SHARED } else { 0 },
            proven_blocks: Vec::new(),
            wants_large_blocks: false,
            thresholds_tried: 0,
            mood: Mood::default(),
            inputs,
            aliases,
            has_sizes,
            cooperates: programs.iter().any(|it| it.synchronises() || it.interface.bounds.threads().is_some()),
        }
    }

    /// A new launch, which often takes most of its parts from one of `parents`.
    pub fn launch(&mut self, parents: &[Launch]) -> Launch {
        let mut launch = self.fresh_launch();
        if !parents.is_empty() && self.random.percent(60) {
            let parent = &parents[self.random.below(parents.len())];
            self.cross(&mut launch, parent);
        }
        if self.random.percent(if self.has_sizes { 20 } else { 70 }) {
            self.add_threshold_block(&mut launch);
        }
        launch
    }

    /// Adds a block with the next of the ids at which the code changes course.
    fn add_threshold_block(&mut self, launch: &mut Launch) {
        let axes: Vec<usize> = (0..3).filter(|&axis| !self.hints.block_ids[axis].is_empty()).collect();
        let Some(blocks) = launch.only_blocks.as_mut().filter(|_| !axes.is_empty()) else { return };
        let (axis, turn) = (axes[self.thresholds_tried % axes.len()], self.thresholds_tried / axes.len());
        let (ids, mut block) = (&self.hints.block_ids[axis], blocks[0]);
        block[axis] = ids[turn % ids.len()];
        launch.grid[axis] = launch.grid[axis].max(block[axis] + 1);
        self.thresholds_tried += 1;
        if !blocks.contains(&block) {
            blocks.push(block);
        }
    }

    fn cross(&mut self, launch: &mut Launch, parent: &Launch) {
        if self.random.percent(85) {
            launch.block = parent.block;
        }
        if self.random.percent(40) {
            (launch.grid, launch.only_blocks) = (parent.grid, parent.only_blocks.clone());
        }
        self.inherit(&mut launch.arguments, &parent.arguments);
        for (buffer, inherited) in launch.buffers.iter_mut().zip(&parent.buffers) {
            if let (Buffer::Random { pattern, .. }, Buffer::Random { pattern: inherited, .. }) = (buffer, inherited)
                && self.random.percent(60)
            {
                pattern.fields.clone_from(&inherited.fields);
            }
        }
    }

    /// `launch` with two of its pointers made equal, if any may be.
    pub fn aliased(&mut self, launch: &Launch) -> Option<Launch> {
        let [replaced, kept] = (!self.aliases.is_empty()).then(|| self.random.pick(&self.aliases))?;
        Some(with_pointer(launch.clone(), replaced, kept, 0))
    }

    pub fn corners<'a>(&'a self, base: &'a Launch) -> Corners<'a> {
        let is_free = self.proven_blocks.is_empty() && self.bounds.iter().all(|it| it.required_threads.is_none());
        Corners {
            base,
            inputs: &self.inputs,
            hints: &self.hints,
            least_block: (is_free && !self.cooperates).then_some([1; 3]),
        }
    }

    fn inherit(&mut self, arguments: &mut [Argument], parents: &[Argument]) {
        for pair in arguments.iter_mut().zip(parents) {
            match pair {
                (Argument::Struct(members), Argument::Struct(parents)) => self.inherit(members, parents),
                (argument, parent) if self.random.percent(65) => argument.clone_from(parent),
                _ => {}
            }
        }
    }

    fn fresh_launch(&mut self) -> Launch {
        let (mut block, mut grid) = (self.block(), self.grid());
        if !self.guards.is_empty() && self.random.percent(if self.wants_guards_met { 80 } else { 25 }) {
            (block, grid) = guards::split(self.guards.steer(guards::join(block, grid), &mut self.random));
        }
        self.mood = Mood { scale: self.random.below(6), floats: self.random.below(16), block, grid, ..Mood::default() };
        let inputs = std::mem::take(&mut self.inputs);
        let arguments = inputs.parameters.iter().map(|parameter| match parameter {
            ParameterInput::Plain(input) => self.argument(*input),
            ParameterInput::Aggregate(record) => self.aggregate(record),
        });
        let arguments = arguments.collect();
        let buffers = inputs.buffers.iter().map(|record| self.buffer(record)).collect();
        let filled = if self.random.percent(75) { &inputs.variables[..] } else { &[] };
        let variables = filled.iter().map(|(name, record)| (name.clone(), self.buffer(record))).collect();
        self.inputs = inputs;
        Launch {
            grid,
            block,
            shared: self.shared,
            arguments,
            buffers,
            variables,
            cluster: None,
            only_blocks: Some(self.sample_blocks(grid)),
        }
    }

    fn bound(&self) -> Option<u32> {
        self.bounds.iter().filter_map(LaunchBounds::threads).min()
    }

    /// Finds the shapes that `suits` accepts: among the arrangements of a launch bound's threads, or else, if no usual
    /// block will do, among those that fill a shared array.
    pub fn find_block_shapes(&mut self, program: &Program, mut suits: impl FnMut(&Launch) -> bool) {
        let (axes, bound) = (self.hints.thread_axes[0], self.bound().filter(|&it| it <= 1024));
        let mut shapes = bound.map_or_else(|| filling_shared(program, axes), |threads| arrangements(threads, axes));
        if shapes.len() <= usize::from(bound.is_some()) || self.bounds.iter().any(|it| it.required_threads.is_some()) {
            return;
        }
        let launch = Launch { only_blocks: Some(vec![[0; 3]]), ..self.fresh_launch() };
        let mut suits = |&block: &[u32; 3]| suits(&Launch { block, ..launch.clone() });
        if bound.is_some()
            || !(0..USUAL_BLOCKS)
                .any(|_| Some(self.block()).filter(|it| it.iter().product::<u32>() >= 32).is_some_and(|it| suits(&it)))
        {
            shapes.retain(suits);
            self.proven_blocks = shapes;
        }
    }

    /// Notes a block that suited the kernel.
    pub fn keep_block(&mut self, block: [u32; 3]) {
        self.proven_blocks.extend(self.wants_large_blocks.then_some(block));
    }

    fn block(&mut self) -> [u32; 3] {
        if let Some(required) = self.bounds.iter().find_map(|it| it.required_threads) {
            return required;
        }
        if !self.proven_blocks.is_empty() && self.random.percent(95) {
            return self.random.pick(&self.proven_blocks);
        }
        let bound = self.bound();
        let mut threads = match (bound, self.random.below(10)) {
            (Some(bound), ..9) => bound,
            _ if self.wants_large_blocks && self.random.percent(60) => self.random.pick(&[256, 512, 1024, 1024]),
            (_, 0) => self.random.pick(&self.hints.sizes) as u32 + self.random.pick(&[0, 1]),
            (_, 1) => self.random.pick(&[1, 2, 8, 16, 48, 192, 512, 1024]),
            _ => self.random.pick(&[32, 32, 64, 64, 96, 128, 128, 256, 256]),
        }
        .clamp(1, bound.unwrap_or(1024).clamp(1, 1024));
        let mut shape = [1; 3];
        // An axis that only the second kernel reads, as it must to compute its lane, seldom suits the first.
        let [own, other] = self.hints.thread_axes;
        let tries_other = own != other && self.random.percent(10);
        let axes: Vec<usize> = (0..3).filter(|&axis| own[axis] || (tries_other && other[axis])).collect();
        let (&last, others) = axes.split_last().unwrap_or((&0, &[]));
        for &axis in others {
            let wanted =
                self.random.pick(if axis == 0 { &[32, 32, 32, 16, 16, 16, 8, 8, 4, 2][..] } else { &[2, 4, 8] });
            shape[axis] = (1..=wanted).rfind(|&size| threads.is_multiple_of(size)).unwrap_or(1);
            threads /= shape[axis];
        }
        let is_square = bound.is_none() && others.len() == 1 && self.random.percent(30);
        shape[last] = if is_square { shape[others[0]] } else { threads };
        shape
    }

    fn grid(&mut self) -> [u32; 3] {
        let is_small = self.random.percent(if self.has_sizes { 75 } else { 15 });
        self.hints.block_axes.map(|is_used| {
            let limit = if is_small { 4 } else { 4 << self.random.below(9) };
            if is_used { self.random.between(1, limit) as u32 } else { 1 }
        })
    }

    fn sample_blocks(&mut self, grid: [u32; 3]) -> Vec<[u32; 3]> {
        let mut blocks = vec![grid.map(|size| self.random.below(size as usize) as u32)];
        let low = grid.map(|size| self.random.below(2).min(size as usize - 1) as u32);
        let others = [([0; 3], if self.has_sizes { 80 } else { 30 }), (low, 40), (grid.map(|size| size - 1), 30)];
        blocks.extend(others.into_iter().filter(|&(_, chance)| self.random.percent(chance)).map(|(block, _)| block));
        blocks.sort_unstable_by_key(|&[x, y, z]| [z, y, x]);
        blocks.dedup();
        blocks
    }

    fn aggregate(&mut self, record: &Record) -> Argument {
        let (mut members, mut end) = (Vec::new(), 0);
        let padding = |bytes: u32| (0..bytes).map(|_| Argument::Scalar(Element::unsigned(Type::I8), 0));
        for &(offset, input) in &record.fields {
            members.extend(padding(offset - end));
            members.push(self.argument(input));
            end = offset + input.bytes();
        }
        members.extend(padding(record.stride - end));
        Argument::Struct(members)
    }

    fn argument(&mut self, input: Input) -> Argument {
        match input {
            // Code that tests a pointer has a path for a null one, or for one that is not aligned to a vector.
            Input::Pointer(_, role) if role.is_compared && self.random.percent(20) => {
                Argument::Scalar(Element::unsigned(Type::I64), 0)
            }
            Input::Pointer(buffer, role) if role.is_compared && self.random.percent(25) => {
                Argument::Pointer { buffer, offset: self.random.pick(&[2, 4, 4, 8]) }
            }
            Input::Pointer(buffer, _) => Argument::Pointer { buffer, offset: 0 },
            Input::Number(Type::I8, role) if role.is_compared && self.random.percent(50) => {
                Argument::Scalar(Element::unsigned(Type::I8), self.random.bits() & 1)
            }
            Input::Number(ty, _) if ty.is_float() => Argument::Scalar(Element::signed(ty), from_f64(ty, self.float())),
            Input::Number(Type::Bool, _) => Argument::Scalar(Element::unsigned(Type::I8), self.random.bits() & 1),
            Input::Number(ty, role) => Argument::Scalar(Element::signed(ty), self.integer(role) as u64 & ty.mask()),
        }
    }

    fn float(&mut self) -> f64 {
        let fraction = self.random.between(1, 1000) as f64 / 1000.0;
        match self.random.below(16) {
            _ if self.random.percent(3) => {
                self.random.pick(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0, 1e-40, 3e5, -1e12])
            }
            0 => self.random.pick(&self.hints.floats),
            1 => self.random.between(-2, 3) as f64,
            2 | 3 => -2.0 * fraction,
            4 => 20.0 * fraction - 10.0,
            5 => fraction / 20.0,
            6..=9 => 1.0 + 2.0 * fraction,
            _ => fraction,
        }
    }

    fn integer(&mut self, role: Role) -> i64 {
        let wide_chance = if role.is_index {
            0
        } else if role.is_compared {
            8
        } else {
            50
        };
        if self.random.percent(wide_chance) {
            let near_hint = self.random.pick(&self.hints.integers).wrapping_add(self.random.between(-1, 1));
            let bits = self.random.bits() as i64 >> self.random.pick(&[0, 0, 24, 44]);
            return if self.random.percent(25) { near_hint } else { bits };
        }
        let axis = self.random.pick(&[0, 0, 0, 1]);
        let (threads, blocks) = (i64::from(self.mood.block[axis]), i64::from(self.mood.grid[axis].min(4)));
        let scale = if self.random.percent(60) { self.mood.scale } else { self.random.below(6) };
        let size = match (self.random.below(40), scale) {
            (0, _) => self.random.between(-3, 0),
            (39, _) => 0,
            (1..=4, _) => self.random.pick(&self.hints.sizes) + self.random.between(-1, 2),
            (5..=7, _) => 1 << self.random.below(9),
            (8..=13, _) if !self.mood.sizes.is_empty() => self.random.pick(&self.mood.sizes),
            (_, 0) => self.random.between(1, 8),
            (_, 1 | 2) => self.random.between(4, 40),
            (_, 3) => self.random.between(20, 150),
            (_, 4) => self.random.between(threads * (blocks - 1) + 1, threads * blocks + 2).min(LARGEST_INDEX),
            _ => self.random.between(150, LARGEST_INDEX),
        };
        // A loop over the whole grid goes round several times only for a size well above the grid's.
        let is_large = !self.mood.has_large_size && self.random.percent(8);
        let size = if is_large { size.min(LARGEST_INDEX) * self.random.between(2, 12) } else { size };
        self.mood.has_large_size |= size > LARGEST_INDEX;
        self.mood.sizes.extend((size <= LARGEST_INDEX).then_some(size));
        size
    }

    fn buffer(&mut self, record: &Record) -> Buffer {
        let fields = record.fields.iter().map(|&(offset, input)| {
            let source = match input {
                Input::Pointer(buffer, _) => Source::Pointer(buffer),
                Input::Number(ty, _) if ty.is_float() => Source::Values(self.floats(ty)),
                Input::Number(ty, role) => Source::Values(self.integers(ty, role)),
            };
            Field { offset, source }
        });
        let fields = fields.collect();
        Buffer::Random {
            pattern: Pattern { seed: self.random.bits() >> 40, stride: record.stride, fields },
            count: None,
        }
    }

    fn floats(&mut self, ty: Type) -> Distribution {
        let kind = if self.random.percent(70) { self.mood.floats } else { self.random.below(16) };
        let hints = self.hints.floats.clone();
        let hint = self.random.pick(&hints).abs().clamp(1e-3, 3e4);
        let (low, high, picks, pick_percent) = match kind {
            0..=4 => (-1.0, 1.0, Vec::new(), 0),
            5 | 6 => (0.0, 1.0, Vec::new(), 0),
            7 => (0.5, 2.0, Vec::new(), 0),
            8 | 9 => (-4.0, 4.0, Vec::new(), 0),
            10 => (-100.0, 100.0, Vec::new(), 0),
            11 => (-2.0 * hint, 2.0 * hint, hints, 10),
            12 => (-1.0, 1.0, hints, 30),
            13 => (0.0, 1.0, vec![-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0], 100),
            14 => (-2.0, 2.0, vec![0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN], self.random.pick(&[1, 15])),
            _ => (
                -2.0,
                2.0,
                vec![1e-40, -1e-40, 1e-20, 1e-6, -1e-3, 3e5, -1e7, 5e9, 1e20, -1e30],
                self.random.pick(&[2, 30]),
            ),
        };
        let picks = picks.into_iter().map(|it| from_f64(ty, it)).collect();
        Distribution {
            element: Element::signed(ty),
            low: from_f64(ty, low),
            high: from_f64(ty, high),
            picks,
            pick_percent,
        }
    }

    fn integers(&mut self, ty: Type, role: Role) -> Distribution {
        let largest = (ty.mask() >> 1) as i64;
        let is_free = !role.is_index || ty == Type::I8;
        let size = self.mood.sizes.get(self.random.below(4)).copied().unwrap_or(30).max(1);
        let mut picks = Vec::new();
        let (low, high) = match self.random.below(if is_free { 14 } else { 10 }) {
            0 => (0, 1),
            1 => (-1, 3),
            2 => (0, 15),
            3 => (1, 20),
            4 => (0, 100),
            5 => (-100, 100),
            6 => (-2, size + 2),
            7 => (0, self.random.pick(&self.hints.sizes) + 1),
            8 => {
                picks.extend(self.hints.sizes.iter().chain(&self.mood.sizes).flat_map(|&it| [it - 1, it, it + 1]));
                (0, 40)
            }
            9 => (-30_000, 30_000),
            10 => {
                picks.extend(self.hints.integers.iter().flat_map(|&it| [it.wrapping_sub(1), it, it.wrapping_add(1)]));
                picks.extend([largest, !largest]);
                (!largest, largest)
            }
            11 => (0, largest >> (self.random.below(ty.bits() as usize) / 2)),
            _ => (!largest, largest),
        };
        let bits = |value: i64| value as u64 & ty.mask();
        let (low, high) = (bits(low.max(!largest)), bits(high.min(largest)));
        Distribution {
            element: Element::signed(ty),
            low,
            high,
            picks: picks.into_iter().map(bits).collect(),
            pick_percent: 50,
        }
    }
}

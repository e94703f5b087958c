//! Finds the branches at which the lanes of one wave may part. Here a wave may also be a warp, or part of one.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Instruction, Operation, Terminator, Value};
use reloom_ir::{Axis, Builtin, Effect, Interface, Op, Relation, ShuffleKind, Sign, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::Shape;

struct Divergence<'a> {
    shape: &'a Shape<'a>,
    lanes: u64,
    /// Each wave is consecutive values of `threadIdx.x`, from a multiple of its size.
    has_whole_rows: bool,
    /// `blockDim.x` is such a multiple too.
    has_whole_runs: bool,
    blocks: Blocks,
    is_varying: SecondaryMap<Value, bool>,
    is_divergent: SecondaryMap<Block, bool>,
    changed: bool,
}

/// What is known of a launch's blocks.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocks {
    Any,
    /// `blockDim.x` is a multiple of 32, and a thread's index along the grid's x fits an `int`.
    WholeWarps,
}

/// The branches at which a run of lanes may part, in reverse postorder.
pub struct Partings {
    pub branches: Vec<Block>,
    /// Those at which only one lane leaves the rest.
    pub single: FxHashSet<Block>,
    pub has_whole_rows: bool,
}

/// `lanes` is a power of two.
pub fn partings(shape: &Shape, interface: &Interface, lanes: u32, blocks: Blocks) -> Partings {
    let is_upper_index = |it: &Instruction| {
        matches!(it.operation, Operation::Pure(Op::Builtin(Builtin::ThreadIndex(Axis::Y | Axis::Z))))
    };
    let (has_whole_runs, has_one_row) = match interface.bounds.required_threads {
        Some([x, y, z]) => (x % lanes == 0, [y, z] == [1; 2]),
        // Code that reads neither index is for blocks of one row.
        None => (blocks == Blocks::WholeWarps && lanes <= 32, !shape.graph.instructions().any(is_upper_index)),
    };
    let ((is_varying, is_divergent), has_whole_rows) = (Default::default(), has_whole_runs || has_one_row);
    let mut this = Divergence {
        shape,
        lanes: lanes.into(),
        has_whole_rows,
        has_whole_runs,
        blocks,
        is_varying,
        is_divergent,
        changed: true,
    };
    while std::mem::take(&mut this.changed) {
        shape.dominators.order.iter().for_each(|&block| this.visit(block, interface));
    }
    let divergent = shape.dominators.order.iter().copied().filter(|&block| this.is_divergent[block]);
    let entered_alone: Vec<Block> = divergent.clone().filter_map(|block| this.single_lane_arm(block)).collect();
    let single = divergent.clone().filter(|&block| this.single_lane_side(block).is_some()).collect();
    let branches = divergent.filter(|&block| !entered_alone.iter().any(|&arm| shape.dominators.dominates(arm, block)));
    Partings { branches: branches.collect(), single, has_whole_rows }
}

impl Divergence<'_> {
    fn mark(&mut self, value: Value) {
        self.changed |= !std::mem::replace(&mut self.is_varying[value], true);
    }

    fn visit(&mut self, block: Block, interface: &Interface) {
        let data = &self.shape.graph.blocks[block];
        for &parameter in &data.parameters {
            if self.shape.incoming[parameter].iter().any(|&it| self.is_varying[it]) {
                self.mark(parameter);
            }
        }
        for instruction in &data.instructions {
            if self.varies(instruction, interface) {
                instruction.results.iter().for_each(|&it| self.mark(it));
            }
        }
        if let Terminator::Branch(value, _) | Terminator::Table(value, _) = data.terminator
            && self.is_varying[value]
        {
            self.part(block);
        }
    }

    fn varies(&self, instruction: &Instruction, interface: &Interface) -> bool {
        let operands = &instruction.operands[..];
        let any = |values: &[Value]| values.iter().any(|&it| self.is_varying[it]);
        let is_whole_wave = || self.lanes <= 32 && self.shape.constant(operands[0]) == Some(u32::MAX.into());
        match &instruction.operation {
            Operation::Pure(Op::Builtin(Builtin::ThreadIndex(Axis::X) | Builtin::Lane)) => true,
            Operation::Pure(Op::Builtin(Builtin::ThreadIndex(_))) => !self.has_whole_rows,
            Operation::Pure(Op::Parameter(_)) => !interface.is_kernel,
            Operation::Pure(op) => any(operands) && !self.numbers_waves(*op, operands),
            // The lanes of a wave load one address at one time. A generic one may be each lane's own memory.
            Operation::Effect(Effect::Load(access)) => {
                any(operands)
                    || access.space == Space::Local
                    || access.space == Space::Generic && !self.shape.graph.locals.is_empty()
            }
            Operation::Effect(Effect::Vote(_) | Effect::Reduce(_)) => !is_whole_wave(),
            Operation::Effect(Effect::Shuffle(kind)) => {
                let is_broadcast = *kind == ShuffleKind::Index && self.shape.constant(operands[3]) == Some(32);
                any(&operands[1..2]) && !(is_broadcast && is_whole_wave() && !any(&operands[2..3]))
            }
            Operation::Effect(effect) => !matches!(effect, Effect::Barrier(..) | Effect::ActiveMask),
        }
    }

    /// Whether a wave's lanes have consecutive values, from a multiple of its size.
    fn is_thread_index(&self, value: Value, depth: u32) -> bool {
        let is_sum = |a, b| self.is_thread_index(a, depth - 1) && !self.is_varying[b] && self.is_multiple(b, depth - 1);
        match self.shape.op(self.shape.original(value)).filter(|_| depth > 0) {
            Some((Op::Builtin(Builtin::ThreadIndex(Axis::X)), _)) => self.has_whole_rows,
            Some((Op::Builtin(Builtin::Lane), _)) => self.lanes <= 32,
            Some((Op::Extend(_) | Op::Truncate, &[inner])) => self.is_thread_index(inner, depth - 1),
            Some((Op::Add, &[a, b])) => is_sum(a, b) || is_sum(b, a),
            Some((Op::And, &[index, mask])) => {
                self.shape.constant(mask).is_some_and(|mask| !mask % self.lanes == 0)
                    && self.is_thread_index(index, depth - 1)
            }
            _ => false,
        }
    }

    /// Of the wave's size.
    fn is_multiple(&self, value: Value, depth: u32) -> bool {
        let is_multiple = |&it: &Value| self.is_multiple(it, depth - 1);
        match self.shape.op(self.shape.original(value)).filter(|_| depth > 0) {
            Some((Op::Constant(bits), _)) => bits % self.lanes == 0,
            Some((Op::Builtin(Builtin::BlockSize(Axis::X)), _)) => self.has_whole_runs,
            Some((Op::Mul | Op::And | Op::Extend(_) | Op::Truncate, operands)) => operands.iter().any(is_multiple),
            // What a signed division adds to a negative number.
            Some((Op::Shr(_), _)) => self.is_sign_of_natural(value, depth),
            Some((Op::Add | Op::Sub, operands)) => operands.iter().all(is_multiple),
            Some((Op::Shl, [shifted, count])) => {
                is_multiple(shifted) || self.shape.constant(*count).is_some_and(|it| it >= self.lanes.ilog2().into())
            }
            _ => false,
        }
    }

    /// Whether it is a thread's index in its block or in the grid, and is not negative.
    fn is_natural(&self, value: Value) -> bool {
        let op = |value| self.shape.op(self.shape.original(value));
        let has = |operands: &[Value], builtin| {
            operands.iter().any(|&it| op(it).is_some_and(|(op, _)| op == Op::Builtin(builtin)))
        };
        let is_first = |&it: &Value| matches!(op(it), Some((Op::Mul, factors)) if has(factors, Builtin::BlockIndex(Axis::X)) && has(factors, Builtin::BlockSize(Axis::X)));
        match op(value) {
            Some((Op::Builtin(_), _)) => true,
            Some((Op::Add, terms)) => {
                self.blocks == Blocks::WholeWarps
                    && has(terms, Builtin::ThreadIndex(Axis::X))
                    && terms.iter().any(is_first)
            }
            _ => false,
        }
    }

    fn is_sign_of_natural(&self, value: Value, depth: u32) -> bool {
        let Some((Op::Shr(_), &[shifted, count])) = self.shape.op(self.shape.original(value)).filter(|_| depth > 0)
        else {
            return false;
        };
        self.shape.constant(count) == Some(31) && self.is_natural(shifted)
            || self.is_sign_of_natural(shifted, depth - 1)
    }

    /// Whether the operation looks only at the bits of such an index that the lanes of a wave share.
    fn numbers_waves(&self, op: Op, operands: &[Value]) -> bool {
        let &[index, other] = operands else { return false };
        let Some(constant) = self.shape.constant(other).filter(|_| self.is_thread_index(index, MAX_DEPTH)) else {
            return false;
        };
        match op {
            Op::Shr(_) => constant >= self.lanes.ilog2().into(),
            // A negative number would round the other way.
            Op::Div(Sign::Signed) if !self.is_natural(index) => false,
            Op::And | Op::Div(_) | Op::Compare(Relation::Lt | Relation::Ge, _) => constant % self.lanes == 0,
            Op::Compare(Relation::Le | Relation::Gt, _) => constant % self.lanes == self.lanes - 1,
            _ => false,
        }
    }

    /// Marks what depends on the way that each lane took.
    fn part(&mut self, branch: Block) {
        let mut pending = vec![branch];
        while let Some(branch) = pending.pop() {
            if !std::mem::replace(&mut self.is_divergent[branch], true) {
                let region = self.shape.region(branch);
                self.mark_joins(branch, &region);
                pending.extend(self.mark_loop_results(branch, &region));
            }
        }
    }

    /// A block that two of the branch's edges reach by separate paths gives its parameters different values.
    fn mark_joins(&mut self, branch: Block, region: &[Block]) {
        let shape = self.shape;
        let goes_back = |from: Block, to: Block| shape.dominators.rank(to) <= shape.dominators.rank(from);
        // The last join, or successor of the branch, on every path to each block.
        let mut through: FxHashMap<Block, Block> = FxHashMap::default();
        let sources = |through: &FxHashMap<Block, Block>, block: Block, is_back: bool| {
            let predecessors =
                shape.dominators.predecessors[block].iter().filter(|&&it| goes_back(it, block) == is_back);
            let each =
                predecessors.filter_map(|&it| if it == branch { Some(block) } else { through.get(&it).copied() });
            each.collect::<FxHashSet<Block>>()
        };
        let blocks: Vec<Block> = region.iter().copied().chain(shape.join(branch)).collect();
        let mut joins: Vec<Block> = shape.join(branch).into_iter().collect();
        for &block in &blocks {
            let sources = sources(&through, block, false);
            joins.extend((sources.len() > 1).then_some(block));
            through.extend(sources.iter().next().map(|&only| (block, if sources.len() > 1 { block } else { only })));
        }
        joins.extend(blocks.iter().filter(|&&block| sources(&through, block, true).len() > 1));
        for join in joins {
            let differs = |it: &&Value| shape.incoming[**it].windows(2).any(|pair| pair[0] != pair[1]);
            shape.graph.blocks[join].parameters.iter().filter(differs).for_each(|&it| self.mark(it));
        }
    }

    /// Lanes that leave a loop at different times take different values out. Gives the later branches on those.
    fn mark_loop_results(&mut self, branch: Block, region: &[Block]) -> Vec<Block> {
        let shape = self.shape;
        if !region.contains(&branch) {
            return Vec::new();
        }
        let region: FxHashSet<Block> = region.iter().copied().collect();
        let cycle = shape.reach_back([branch], |it| region.contains(&it));
        let is_inside = |value: &Value| shape.home[*value].is_some_and(|it| cycle.contains(&it));
        let escapes = |value: &Value| is_inside(value) && shape.constant(*value).is_none();
        let mut branches = Vec::new();
        for &block in shape.dominators.order.iter().filter(|it| !cycle.contains(it)) {
            let data = &shape.graph.blocks[block];
            let parameters = data.parameters.iter().filter(|&&it| shape.incoming[it].iter().any(escapes));
            let users = data.instructions.iter().filter(|it| it.operands.iter().any(escapes));
            parameters.chain(users.flat_map(|it| &it.results)).for_each(|&it| self.mark(it));
            branches.extend(data.terminator.operands().iter().any(escapes).then_some(block));
        }
        branches
    }

    /// The successor that at most one lane of a wave goes to.
    fn single_lane_side(&self, branch: Block) -> Option<Block> {
        let Terminator::Branch(condition, edges) = &self.shape.graph.blocks[branch].terminator else { return None };
        let side = [true, false].into_iter().position(|holds| self.picks_one_lane(*condition, holds, MAX_DEPTH))?;
        Some(edges[side].target)
    }

    /// That successor, if nothing else leads to it.
    fn single_lane_arm(&self, branch: Block) -> Option<Block> {
        self.single_lane_side(branch).filter(|&arm| self.shape.dominators.predecessors[arm].len() == 1)
    }

    fn picks_one_lane(&self, condition: Value, holds: bool, depth: u32) -> bool {
        let Some((op, operands)) = self.shape.op(self.shape.original(condition)).filter(|_| depth > 0) else {
            return false;
        };
        match (op, holds, operands) {
            (Op::Not, _, &[inner]) => self.picks_one_lane(inner, !holds, depth - 1),
            (Op::And, true, _) | (Op::Or, false, _) => {
                operands.iter().any(|&it| self.picks_one_lane(it, holds, depth - 1))
            }
            (Op::Compare(Relation::Eq, _), true, &[a, b]) | (Op::Compare(Relation::Ne, _), false, &[a, b]) => {
                self.is_distinct_beside(a, b, depth) || self.is_distinct_beside(b, a, depth)
            }
            _ => false,
        }
    }

    /// Whether `value` differs in every lane of a wave, and `other` in none.
    fn is_distinct_beside(&self, value: Value, other: Value, depth: u32) -> bool {
        !self.is_varying[other] && depth > 0 && self.is_distinct(value, depth - 1)
    }

    fn is_distinct(&self, value: Value, depth: u32) -> bool {
        match self.shape.op(self.shape.original(value)) {
            Some((Op::Add, &[a, b])) => self.is_distinct_beside(a, b, depth) || self.is_distinct_beside(b, a, depth),
            Some((Op::Rem(_), &[index, period])) if self.is_thread_index(index, depth) => {
                self.shape.constant(period).is_some_and(|period| period >= self.lanes)
            }
            _ => self.is_thread_index(value, depth),
        }
    }
}

/// How far into a condition to look. Past it, more than one lane may pass.
const MAX_DEPTH: u32 = 8;

//! Finds the branches at which the lanes of one wave may part.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Instruction, Operation, Terminator, Value};
use reloom_ir::{Axis, Builtin, Effect, Interface, Op, Relation, ShuffleKind, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::Shape;

struct Divergence<'a> {
    shape: &'a Shape<'a>,
    lanes: u64,
    /// Each wave is consecutive values of `threadIdx.x`, from a multiple of its size.
    has_whole_rows: bool,
    is_varying: SecondaryMap<Value, bool>,
    is_divergent: SecondaryMap<Block, bool>,
    changed: bool,
}

/// In reverse postorder.
pub fn divergent_branches(shape: &Shape, interface: &Interface, lanes: u32) -> Vec<Block> {
    let is_upper_index = |it: &Instruction| {
        matches!(it.operation, Operation::Pure(Op::Builtin(Builtin::ThreadIndex(Axis::Y | Axis::Z))))
    };
    let has_whole_rows = match interface.bounds.required_threads {
        Some([x, y, z]) => x % lanes == 0 || [y, z] == [1; 2],
        // Code that reads neither index is for blocks of one row.
        None => !shape.graph.instructions().any(is_upper_index),
    };
    let (is_varying, is_divergent) = Default::default();
    let mut this = Divergence { shape, lanes: lanes.into(), has_whole_rows, is_varying, is_divergent, changed: true };
    while std::mem::take(&mut this.changed) {
        shape.dominators.order.iter().for_each(|&block| this.visit(block, interface));
    }
    let divergent = shape.dominators.order.iter().copied().filter(|&block| this.is_divergent[block]);
    let entered_alone: Vec<Block> = divergent.clone().filter_map(|block| this.single_lane_arm(block)).collect();
    divergent.filter(|&block| !entered_alone.iter().any(|&arm| shape.dominators.dominates(arm, block))).collect()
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
        let is_whole_wave = || self.lanes == 32 && self.shape.constant(operands[0]) == Some(u32::MAX.into());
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

    fn is_thread_index(&self, value: Value) -> bool {
        match self.shape.op(self.shape.original(value)) {
            Some((Op::Extend(_) | Op::Truncate, &[inner])) if self.shape.graph.values[value].bits() >= 16 => {
                self.is_thread_index(inner)
            }
            op => self.has_whole_rows && matches!(op, Some((Op::Builtin(Builtin::ThreadIndex(Axis::X)), _))),
        }
    }

    /// Whether the operation looks only at the bits of `threadIdx.x` that the lanes of a wave share.
    fn numbers_waves(&self, op: Op, operands: &[Value]) -> bool {
        let &[index, other] = operands else { return false };
        let Some(constant) = self.shape.constant(other).filter(|_| self.is_thread_index(index)) else { return false };
        match op {
            Op::Shr(_) => constant >= self.lanes.ilog2().into(),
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

    /// The successor that at most one lane of a wave enters.
    fn single_lane_arm(&self, branch: Block) -> Option<Block> {
        let Terminator::Branch(condition, edges) = &self.shape.graph.blocks[branch].terminator else { return None };
        let side = [true, false].into_iter().position(|holds| self.picks_one_lane(*condition, holds, MAX_DEPTH))?;
        Some(edges[side].target).filter(|&arm| self.shape.dominators.predecessors[arm].len() == 1)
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
            Some((Op::Builtin(Builtin::Lane), _)) => self.lanes == 32,
            Some((Op::Add, &[a, b])) => self.is_distinct_beside(a, b, depth) || self.is_distinct_beside(b, a, depth),
            Some((Op::And, &[index, mask])) if self.is_thread_index(index) => {
                self.shape.constant(mask).is_some_and(|mask| !mask % self.lanes == 0)
            }
            Some((Op::Rem(_), &[index, period])) if self.is_thread_index(index) => {
                self.shape.constant(period).is_some_and(|period| period >= self.lanes)
            }
            _ => self.is_thread_index(value),
        }
    }
}

/// How far into a condition to look. Past it, more than one lane may pass.
const MAX_DEPTH: u32 = 8;

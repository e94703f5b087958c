//! Builds a graph from code that writes registers many times, and puts it in SSA form.

use std::collections::BTreeSet;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{Block, BlockData, Dominators, Graph, Instruction, Operation, Terminator, Value, Values};
use crate::{Effect, Local, LocalId, Op, Type, id};

id!(
    /// A mutable cell of one type, which exists only until [`Builder::finish`].
    Register,
    "register"
);

/// Blocks may be filled in any order, and their edges are given without arguments. A [`Value`] may be used wherever
/// its definition dominates; anything else goes through a [`Register`].
pub struct Builder {
    graph: Graph,
    current: Block,
    registers: PrimaryMap<Register, Type>,
    /// What each register holds at the end of each block, as far as is known.
    held: FxHashMap<(Block, Register), Value>,
    /// The blocks that write each register, without immediate repeats.
    writers: SecondaryMap<Register, Vec<Block>>,
    /// Values that stand for what a register holds on entry to a block.
    incoming: Vec<(Block, Register, Value)>,
    /// Pure values that stay even if nothing uses them.
    kept: Vec<Value>,
    /// The input line that new instructions come from.
    pub line: u32,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// Starts in the entry block, to which nothing may jump.
    pub fn new() -> Self {
        let mut graph = Graph::default();
        let current = graph.blocks.push(BlockData::default());
        let (registers, held, writers, incoming, kept) = Default::default();
        Self { graph, current, registers, held, writers, incoming, kept, line: 0 }
    }

    /// A new block, which returns nothing until it is given a terminator.
    pub fn block(&mut self) -> Block {
        self.graph.blocks.push(BlockData::default())
    }

    pub fn current(&self) -> Block {
        self.current
    }

    pub fn switch_to(&mut self, block: Block) {
        self.current = block;
    }

    pub fn forbid_unrolling(&mut self) {
        self.graph.blocks[self.current].no_unroll = true;
    }

    pub fn local(&mut self, local: Local) -> LocalId {
        self.graph.locals.push(local)
    }

    pub fn register(&mut self, ty: Type) -> Register {
        self.registers.push(ty)
    }

    pub fn register_type(&self, register: Register) -> Type {
        self.registers[register]
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.graph.values[value]
    }

    pub fn read(&mut self, register: Register) -> Value {
        self.value_at_end(self.current, register)
    }

    /// The value must have the register's type.
    pub fn write(&mut self, register: Register, value: Value) {
        self.held.insert((self.current, register), value);
        if self.writers[register].last() != Some(&self.current) {
            self.writers[register].push(self.current);
        }
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.push(Operation::Pure(op), &[ty], operands)[0]
    }

    /// Keeps the instruction that gives this value, even if nothing uses it.
    pub fn keep(&mut self, value: Value) {
        self.kept.push(value);
    }

    /// Bits above the type's width are dropped.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.op(Op::Constant(bits & ty.mask()), ty, &[])
    }

    /// The same bits at another type of the same width.
    pub fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty { value } else { self.op(Op::Bitcast, ty, &[value]) }
    }

    pub fn effect(&mut self, effect: Effect, results: &[Type], operands: &[Value]) -> Values {
        self.push(Operation::Effect(effect), results, operands)
    }

    /// Ends the current block. Switch to another before adding more.
    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.graph.blocks[self.current];
        (block.terminator, block.line) = (terminator, self.line);
    }

    pub fn jump(&mut self, target: Block) {
        self.terminate(Terminator::Jump(target.into()));
    }

    pub fn branch(&mut self, condition: Value, then: Block, otherwise: Block) {
        self.terminate(Terminator::Branch(condition, [then.into(), otherwise.into()]));
    }

    /// Joins registers into block parameters, and drops unreachable blocks and pure code that nothing uses.
    pub fn finish(mut self) -> Graph {
        let dominators = self.graph.dominators();
        let mut same = Aliases::default();
        let mut joins = self.place_joins(&dominators, &mut same);
        remove_trivial_joins(&mut joins, &mut same);
        self.attach(joins, &dominators, &mut same);
        let mut graph = self.graph;
        keep_reachable(&mut graph, &dominators);
        remove_unused(&mut graph, self.kept);
        graph
    }

    fn push(&mut self, operation: Operation, results: &[Type], operands: &[Value]) -> Values {
        let results: Values = results.iter().map(|&ty| self.graph.values.push(ty)).collect();
        let instruction =
            Instruction { operation, operands: operands.into(), results: results.clone(), line: self.line };
        self.graph.blocks[self.current].instructions.push(instruction);
        results
    }

    fn value_at_end(&mut self, block: Block, register: Register) -> Value {
        *self.held.entry((block, register)).or_insert_with(|| {
            let value = self.graph.values.push(self.registers[register]);
            self.incoming.push((block, register, value));
            value
        })
    }

    fn place_joins(&mut self, dominators: &Dominators, same: &mut Aliases) -> Vec<Join> {
        let (mut joins, mut undefined) = (Vec::new(), Vec::new());
        let back_edges = BackEdges::of(dominators);
        let ranks = |blocks: &Vec<Block>| blocks.iter().map(|&it| dominators.rank(it)).collect();
        let writers: PrimaryMap<Register, BTreeSet<u32>> =
            self.registers.keys().map(|it| ranks(&self.writers[it])).collect();
        while let Some((block, register, value)) = self.incoming.pop() {
            if !dominators.is_reachable(block) {
                continue;
            }
            if block == Graph::ENTRY {
                let (operation, results) = (Operation::Pure(Op::Undefined), [value][..].into());
                undefined.push(Instruction { operation, operands: Values::new(), results, line: 0 });
            } else if let [writer] = self.writers[register][..]
                && writer != block
                && dominators.dominates(writer, block)
            {
                same.0.insert(value, self.held[&(writer, register)]);
            } else if let Some(above) = back_edges.unchanged_since(dominators, block, &writers[register]) {
                same.0.insert(value, self.value_at_end(above, register));
            } else {
                let sources = dominators.predecessors[block].iter().map(|&from| self.value_at_end(from, register));
                joins.push(Join { block, value, sources: sources.collect() });
            }
        }
        self.graph.blocks[Graph::ENTRY].instructions.splice(..0, undefined);
        joins.sort_by_key(|join| (dominators.rank(join.block), join.value));
        joins
    }

    fn attach(&mut self, joins: Vec<Join>, dominators: &Dominators, same: &mut Aliases) {
        for join in joins {
            self.graph.blocks[join.block].parameters.push(join.value);
            let mut previous = None;
            for (&from, source) in dominators.predecessors[join.block].iter().zip(join.sources) {
                if previous.replace(from) != Some(from) {
                    let edges = self.graph.blocks[from].terminator.edges_mut().iter_mut();
                    edges.filter(|edge| edge.target == join.block).for_each(|edge| edge.arguments.push(source));
                }
            }
        }
        for block in self.graph.blocks.values_mut() {
            let operands = block.instructions.iter_mut().flat_map(|instruction| &mut instruction.operands);
            operands.chain(block.terminator.uses_mut()).for_each(|value| *value = same.resolve(*value));
        }
    }
}

/// Blocks go by their ranks, so only a back edge leads to a lower one.
struct BackEdges {
    /// Each block that is the target of any, with the highest source. In order.
    headers: Vec<(u32, u32)>,
}

impl BackEdges {
    fn of(dominators: &Dominators) -> Self {
        let latch = |block: Block| dominators.predecessors[block].iter().map(|&from| dominators.rank(from)).max();
        let header = |(rank, &block): (u32, &Block)| Some((rank, latch(block).filter(|&it| it >= rank)?));
        Self { headers: (0..).zip(&dominators.order).filter_map(header).collect() }
    }

    /// A dominator from whose end no path to the start of `block` passes a writer. Going there at once spares a join
    /// in each block between, which in a deep nest of loops would be quadratically many.
    fn unchanged_since(&self, dominators: &Dominators, block: Block, writers: &BTreeSet<u32>) -> Option<Block> {
        let rank = dominators.rank(block);
        let mut floor = writers.range(..rank).next_back().copied().unwrap_or(0);
        if let Some(&later) = writers.range(rank..).next() {
            let below = self.headers.partition_point(|&(header, _)| header < later.max(rank + 1));
            let mut between = self.headers[..below].iter().rev().take_while(|&&(header, _)| header > floor);
            floor = between.find(|&&(_, latch)| latch >= later).map_or(floor, |&(header, _)| header);
        }
        let parent = |&it: &Block| (it != Graph::ENTRY).then(|| dominators.parent(it));
        std::iter::successors(parent(&block), parent).take_while(|&it| dominators.rank(it) >= floor).last()
    }
}

/// A block parameter to be, with its argument from each predecessor.
struct Join {
    block: Block,
    value: Value,
    sources: Values,
}

/// Values that turned out to be other values.
#[derive(Default)]
struct Aliases(FxHashMap<Value, Value>);

impl Aliases {
    fn resolve(&mut self, mut value: Value) -> Value {
        while let Some(&next) = self.0.get(&value) {
            if let Some(&skipped_to) = self.0.get(&next) {
                self.0.insert(value, skipped_to);
            }
            value = next;
        }
        value
    }
}

/// A join of one value and itself is that value.
fn remove_trivial_joins(joins: &mut Vec<Join>, same: &mut Aliases) {
    loop {
        let before = joins.len();
        joins.retain(|join| {
            let mut others = join.sources.iter().map(|&source| same.resolve(source)).filter(|&v| v != join.value);
            let Some(first) = others.next() else { return true };
            let trivial = others.all(|other| other == first);
            if trivial {
                same.0.insert(join.value, first);
            }
            !trivial
        });
        if joins.len() == before {
            return;
        }
    }
}

/// Renumbers the reachable blocks in reverse postorder.
fn keep_reachable(graph: &mut Graph, dominators: &Dominators) {
    let mut old = std::mem::take(&mut graph.blocks);
    for &block in &dominators.order {
        let mut data = std::mem::take(&mut old[block]);
        for edge in data.terminator.edges_mut() {
            edge.target = Block(dominators.rank(edge.target));
        }
        graph.blocks.push(data);
    }
}

fn remove_unused(graph: &mut Graph, mut pending: Vec<Value>) {
    let mut inputs: SecondaryMap<Value, Values> = SecondaryMap::new();
    for block in graph.blocks.values() {
        for instruction in &block.instructions {
            match instruction.operation {
                Operation::Pure(_) => inputs[instruction.results[0]] = instruction.operands.clone(),
                Operation::Effect(_) => pending.extend(&instruction.operands),
            }
        }
        pending.extend(block.terminator.operands());
        for edge in block.terminator.edges() {
            for (&parameter, &argument) in graph.blocks[edge.target].parameters.iter().zip(&edge.arguments) {
                inputs[parameter].push(argument);
            }
        }
    }
    let mut used: SecondaryMap<Value, bool> = SecondaryMap::new();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut used[value], true) {
            pending.extend(&inputs[value]);
        }
    }
    let kept: PrimaryMap<Block, Vec<bool>> =
        graph.blocks.values().map(|block| block.parameters.iter().map(|&value| used[value]).collect()).collect();
    for block in graph.blocks.values_mut() {
        block.parameters.retain(|&value| used[value]);
        block.instructions.retain(|it| matches!(it.operation, Operation::Effect(_)) || used[it.results[0]]);
        for edge in block.terminator.edges_mut() {
            let mut keep = kept[edge.target].iter();
            edge.arguments.retain(|_| keep.next() == Some(&true));
        }
    }
}

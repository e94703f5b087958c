//! A graph's loops, and an order of its blocks in which each loop's stand together.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use reloom_ir::graph::{Block, Dominators, Graph, Instruction, Value};

use crate::term::id;

id!(LoopId, "loop");

/// Each level of a nest multiplies the work of a proof, and takes stack.
const DEEPEST_NEST: usize = 16;

/// A place at which threads may wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Block(Block),
    /// On the way back to the loop's header.
    Latch(LoopId),
}

pub struct Loop {
    pub header: Block,
    pub parent: Option<LoopId>,
    /// The positions of its blocks, from the header. Its latch is at the end.
    pub span: Range<usize>,
    /// The positions that it leaves to.
    exits: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub enum Definition {
    #[default]
    None,
    Parameter(Block, usize),
    Result(Block, usize),
}

pub struct Shape<'a> {
    pub graph: &'a Graph,
    pub dominators: Dominators,
    /// Every edge leads to a later one, if a back edge is taken to lead to its latch.
    pub stops: Vec<Stop>,
    pub position: SecondaryMap<Block, usize>,
    pub innermost: SecondaryMap<Block, Option<LoopId>>,
    pub loops: PrimaryMap<LoopId, Loop>,
    pub definitions: SecondaryMap<Value, Definition>,
    /// For a value that is used outside the innermost loop that defines it, that loop.
    pub escapes: SecondaryMap<Value, Option<LoopId>>,
    /// For each position, the first header or latch that it leads to.
    pub next_loop: Vec<usize>,
}

impl<'a> Shape<'a> {
    /// Fails with a block of a loop that has several entries, or is nested too deeply.
    pub fn new(graph: &'a Graph) -> Result<Self, Block> {
        let (stops, position, innermost, loops, definitions, escapes, next_loop) = Default::default();
        let dominators = graph.dominators();
        let mut this = Self { graph, dominators, stops, position, innermost, loops, definitions, escapes, next_loop };
        this.find_loops()?;
        this.order_blocks();
        this.find_definitions();
        this.next_loop = vec![usize::MAX; this.stops.len()];
        for at in (0..this.stops.len()).rev() {
            let is_loop = this.header_at(at).is_some() || matches!(this.stops[at], Stop::Latch(_));
            let later = this.successors(at).into_iter().map(|it| this.next_loop[it]).min();
            this.next_loop[at] = if is_loop { at } else { later.unwrap_or(usize::MAX) };
        }
        Ok(this)
    }

    /// Outer loops come first, so each block ends up with its innermost.
    fn find_loops(&mut self) -> Result<(), Block> {
        let dominators = &self.dominators;
        for &header in &dominators.order {
            let is_back = |&it: &Block| dominators.rank(it) >= dominators.rank(header);
            let mut pending: Vec<Block> = dominators.predecessors[header].iter().copied().filter(is_back).collect();
            if pending.is_empty() {
                continue;
            }
            let parent = self.innermost[header];
            if pending.iter().any(|&it| !dominators.dominates(header, it))
                || self.around(parent).count() >= DEEPEST_NEST
            {
                return Err(header);
            }
            let id = self.loops.push(Loop { header, parent, span: 0..0, exits: Vec::new() });
            self.innermost[header] = Some(id);
            while let Some(block) = pending.pop() {
                if self.innermost[block].replace(id) != Some(id) {
                    pending.extend(&dominators.predecessors[block]);
                }
            }
        }
        Ok(())
    }

    /// The loop and those around it, from the inside.
    pub fn around(&self, innermost: Option<LoopId>) -> impl Iterator<Item = LoopId> {
        std::iter::successors(innermost, |&it| self.loops[it].parent)
    }

    fn order_blocks(&mut self) {
        let key = |&stop: &Stop| {
            let (innermost, own) = match stop {
                Stop::Block(block) => (self.innermost[block], self.dominators.rank(block)),
                Stop::Latch(id) => (Some(id), u32::MAX),
            };
            let headers = self.around(innermost).map(|it| self.dominators.rank(self.loops[it].header));
            let mut path: Vec<u32> = [own].into_iter().chain(headers).collect();
            path.reverse();
            path
        };
        let blocks = self.dominators.order.iter().copied().map(Stop::Block);
        let mut stops: Vec<Stop> = blocks.chain(self.loops.keys().map(Stop::Latch)).collect();
        stops.sort_by_cached_key(key);
        for (at, &stop) in stops.iter().enumerate() {
            match stop {
                Stop::Block(block) => self.position[block] = at,
                Stop::Latch(id) => self.loops[id].span = self.position[self.loops[id].header]..at,
            }
        }
        self.stops = stops;
        for id in self.loops.keys() {
            let span = self.loops[id].span.clone();
            let targets = self.blocks(id).flat_map(|block| self.successors(self.position[block]));
            self.loops[id].exits = targets.filter(|&it| it > span.end).collect();
        }
    }

    fn find_definitions(&mut self) {
        for (block, data) in &self.graph.blocks {
            data.parameters
                .iter()
                .enumerate()
                .for_each(|(at, &it)| self.definitions[it] = Definition::Parameter(block, at));
            for (at, instruction) in data.instructions.iter().enumerate() {
                instruction.results.iter().for_each(|&it| self.definitions[it] = Definition::Result(block, at));
            }
        }
        for (block, data) in self.graph.blocks.iter().filter(|_| !self.loops.is_empty()) {
            for value in
                data.instructions.iter().flat_map(|it| it.operands.iter().copied()).chain(data.terminator.uses())
            {
                let home = self.home(value).and_then(|it| self.innermost[it]);
                if home.is_some_and(|it| !self.contains(it, block)) {
                    self.escapes[value] = home;
                }
            }
        }
    }

    pub fn home(&self, value: Value) -> Option<Block> {
        match self.definitions[value] {
            Definition::Parameter(block, _) | Definition::Result(block, _) => Some(block),
            Definition::None => None,
        }
    }

    pub fn instruction(&self, value: Value) -> Option<&'a Instruction> {
        let Definition::Result(block, at) = self.definitions[value] else { return None };
        Some(&self.graph.blocks[block].instructions[at])
    }

    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        self.loops[id].span.contains(&self.position[block])
    }

    pub fn blocks(&self, id: LoopId) -> impl Iterator<Item = Block> {
        self.stops[self.loops[id].span.clone()]
            .iter()
            .filter_map(|it| if let Stop::Block(block) = *it { Some(block) } else { None })
    }

    /// The blocks that may leave the loop.
    pub fn exiting(&self, id: LoopId) -> impl Iterator<Item = Block> {
        self.blocks(id).filter(move |&block| self.graph.successors(block).any(|it| !self.contains(id, it)))
    }

    pub fn header_at(&self, position: usize) -> Option<LoopId> {
        let Stop::Block(block) = self.stops[position] else { return None };
        self.innermost[block].filter(|&it| self.loops[it].header == block)
    }

    /// Where an edge leads.
    pub fn target(&self, from: Block, to: Block) -> usize {
        match self.header_at(self.position[to]) {
            Some(id) if self.contains(id, from) => self.loops[id].span.end,
            _ => self.position[to],
        }
    }

    /// The later positions that threads may go on to. From a latch that is by way of further iterations.
    pub fn successors(&self, position: usize) -> Vec<usize> {
        match self.stops[position] {
            Stop::Block(block) => self.graph.successors(block).map(|to| self.target(block, to)).collect(),
            Stop::Latch(id) => self.loops[id].exits.clone(),
        }
    }

    pub fn line(&self, id: LoopId) -> u32 {
        let header = &self.graph.blocks[self.loops[id].header];
        header.instructions.iter().map(|it| it.line).find(|&it| it != 0).unwrap_or(header.line)
    }
}

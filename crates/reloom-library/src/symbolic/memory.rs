//! Loads, from tables and from local memory.
//!
//! Stores that are not the body's are forgotten. That is safe: the catalogue's bodies start on memory that nothing wrote,
//! so one that matches gives its result whatever was there.

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Block, Instruction, Operation, Value};
use reloom_ir::{Access, Effect, GlobalId, Op, Space, Type};

use super::Symbolic;
use super::control::Flow;
use crate::analysis::Root;
use crate::context::is_read_only;
use crate::term::{Kind, Term};

/// What an instruction may write, of the memory that a body can use.
#[derive(PartialEq)]
enum Writes {
    Nothing,
    Only(Root),
    Anything,
}

impl Symbolic<'_> {
    pub(super) fn table(&mut self, id: GlobalId) -> Option<Term> {
        if !self.context.is_table(id) {
            return None;
        }
        let owner = if self.context.is_constant(id) { None } else { Some(id.index() as u32) };
        Some(self.terms.table(&self.context.module.globals[id], owner))
    }

    pub(super) fn load(&mut self, access: Access, lane: usize, block: Block, at: usize) -> Option<Term> {
        let pointer = self.function.graph.blocks[block].instructions[at].operands[0];
        let root = self.function.pointers.root(pointer).filter(|_| access.is_plain())?;
        let address = self.term_in(pointer, block)?;
        let memory = match root {
            Root::Global(id) => self.table(id).filter(|_| is_read_only(access) || self.context.is_constant(id))?,
            _ => self.local_memory(pointer, block, at)?,
        };
        let address = self.lane_address(address, access, lane);
        Some(self.terms.load(access.ty, memory, address))
    }

    fn lane_address(&mut self, address: Term, access: Access, lane: usize) -> Term {
        let offset = self.terms.constant(Type::I64, lane as u64 * u64::from(access.ty.bytes()));
        self.terms.op(Op::Add, Type::I64, Type::I64, &[address, offset])
    }

    /// The memory that `pointer` points into, before the instruction `at`.
    pub(super) fn local_memory(&mut self, pointer: Value, block: Block, at: usize) -> Option<Term> {
        let root = self.local_root(pointer)?;
        Some(self.memory(root, block, at))
    }

    fn local_root(&self, pointer: Value) -> Option<Root> {
        self.function.pointers.root(pointer).filter(|root| match root {
            Root::Local(_) => true,
            Root::Parameter(_) => self.frame.is_some(),
            Root::Global(_) => false,
        })
    }

    pub(super) fn memory(&mut self, root: Root, block: Block, at: usize) -> Term {
        let instructions = &self.function.graph.blocks[block].instructions[..at];
        let may_write = |it: &Instruction| [Writes::Only(root), Writes::Anything].contains(&self.writes(it));
        let memory = match instructions.iter().rposition(may_write) {
            Some(writer) => self.step(|this| this.written(root, block, writer)),
            None => self.step(|this| Some(this.memory_on_entry(root, block))),
        };
        memory.unwrap_or_else(|| self.forget())
    }

    fn forget(&mut self) -> Term {
        self.trace.has_forgotten = true;
        self.terms.leaf(Kind::Unwritten, Type::I64)
    }

    fn writes(&self, instruction: &Instruction) -> Writes {
        let through = |pointer: Value| match self.function.pointers.root(pointer) {
            Some(Root::Global(_)) => Writes::Nothing,
            _ => self.local_root(pointer).map_or(Writes::Anything, Writes::Only),
        };
        match &instruction.operation {
            Operation::Pure(_) | Operation::Effect(Effect::Load(_)) => Writes::Nothing,
            Operation::Effect(Effect::Store(access)) if matches!(access.space, Space::Global | Space::Shared) => {
                Writes::Nothing
            }
            Operation::Effect(Effect::Store(access)) if access.is_plain() => through(instruction.operands[0]),
            _ => match self.context.callee(instruction) {
                Some(callee) => callee.pointer.map_or(Writes::Nothing, |it| through(instruction.operands[it as usize])),
                None => Writes::Anything,
            },
        }
    }

    fn written(&mut self, root: Root, block: Block, at: usize) -> Option<Term> {
        let instruction = &self.function.graph.blocks[block].instructions[at];
        if self.writes(instruction) != Writes::Only(root) {
            return None;
        }
        let Operation::Effect(Effect::Store(access)) = instruction.operation else {
            return self.call(block, at)?.memory;
        };
        let operands: Vec<Term> =
            instruction.operands.iter().map(|&it| self.term_in(it, block)).collect::<Option<_>>()?;
        let before = self.memory(root, block, at);
        let mut memory = self.unless_spent(before);
        for (lane, &value) in operands[1..].iter().enumerate() {
            let address = self.lane_address(operands[0], access, lane);
            memory = self.terms.store(memory, address, value);
        }
        Some(memory)
    }

    fn memory_on_entry(&mut self, root: Root, block: Block) -> Term {
        if let Some(&known) = self.memories.get(&(root, block)) {
            return known;
        }
        let function = self.function;
        let rank = function.dominators.rank(block);
        let is_before_body = |value: Value| rank <= function.dominators.rank(function.place(value).block);
        let memory = if rank == 0 || self.bindings.iter().any(|it| is_before_body(it.value)) {
            let passed = self.frame.as_ref().and_then(|it| it.memory).filter(|_| matches!(root, Root::Parameter(_)));
            passed.unwrap_or_else(|| self.terms.leaf(Kind::Unwritten, Type::I64))
        } else if !function.loops.is_header(block) {
            self.memory_from_before(root, block)
        } else {
            match self.written_in_loop(block) {
                Some(written) if written != Some(root) => self.memory_from_before(root, block),
                _ => self.variable(block, Flow::Memory(root)).unwrap_or_else(|| self.forget()),
            }
        };
        self.memories.insert((root, block), memory);
        memory
    }

    pub(super) fn memory_from_before(&mut self, root: Root, block: Block) -> Term {
        let Some(memory) = self.entering(block, Flow::Memory(root)) else { return self.forget() };
        if self.frame.is_none() && self.terms.is_choice(memory) && self.is_read_on_the_way(root, block) {
            self.spent.push(memory);
        }
        memory
    }

    /// What to put further stores on. If one side of a branch both wrote and read, the stores so far have had their use.
    pub(super) fn unless_spent(&mut self, memory: Term) -> Term {
        if self.spent.contains(&memory) { self.terms.leaf(Kind::Unwritten, Type::I64) } else { memory }
    }

    fn is_read_on_the_way(&self, root: Root, join: Block) -> bool {
        let function = self.function;
        let reads = |it: &Instruction| {
            matches!(it.operation, Operation::Effect(Effect::Load(_)))
                && function.pointers.root(it.operands[0]) == Some(root)
        };
        let blocks = function.region(join).unwrap_or_default().into_iter();
        let mut sides =
            blocks.filter(|&it| it != function.dominators.parent(join) && !function.loops.contains(join, it));
        sides.any(|it| function.graph.blocks[it].instructions.iter().any(reads))
    }

    /// The one memory that the loop writes, if it writes any. `None` if it may write several.
    pub(super) fn written_in_loop(&self, header: Block) -> Option<Option<Root>> {
        let function = self.function;
        let blocks = function.region(header)?.into_iter().filter(|&it| function.loops.contains(header, it));
        let mut written = None;
        for instruction in blocks.flat_map(|it| &function.graph.blocks[it].instructions) {
            match self.writes(instruction) {
                Writes::Nothing => {}
                Writes::Only(root) if *written.get_or_insert(root) == root => {}
                _ => return None,
            }
        }
        Some(written)
    }
}

//! The functions that call themselves, and so cannot be inlined.
//!
//! No calling convention is assumed. A register that a function's [`Convention`] does not pass holds a mark, and if a
//! mark turns out to be used, [`crate::conventions`] adds the register and has everything translated again.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;
use reloom_flow::{Action, Dag, Exit, Id, Kind, StepId};
use reloom_ir::graph::Block;
use reloom_ir::{FunctionId, Op, Space, Type};

use super::stack::Slot;
use super::{Place, Translated, Translator};
use crate::MAX_INSTRUCTIONS;
use crate::listing::{File, Register};

/// `(function, side, file, index)`: what a register holds where nothing passes it.
const MARK: Kind = Kind::Own(2);
const FILES: [File; 4] = [File::General, File::Uniform, File::Predicate, File::UniformPredicate];

pub const ON_STACK: &str = "a recursive function that has arrays or arguments on its stack is not supported";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    In,
    Out,
}

/// How a function is called. A type of 64 bits fills the next register too.
#[derive(Clone, PartialEq)]
pub struct Convention {
    pub id: FunctionId,
    /// The index of its first instruction.
    pub entry: usize,
    /// By side.
    pub passed: [BTreeMap<Register, Type>; 2],
    /// All that it may change, passed or not.
    pub changed: BTreeSet<Register>,
}

/// The end of a function. Until [`Self::settle`], its step has every register that may have changed.
pub struct Ending {
    step: StepId,
    /// Each with what it held at the start.
    others: Vec<(Register, Id)>,
}

impl Convention {
    pub fn new(id: usize, entry: usize) -> Self {
        Self { id: FunctionId::new(id), entry, passed: Default::default(), changed: BTreeSet::new() }
    }

    pub fn types(&self, side: Side) -> Vec<Type> {
        self.passed[side as usize].values().copied().collect()
    }
}

impl Ending {
    /// Leaves only the results, and gives the registers that end otherwise than they began.
    pub fn settle(&self, flow: &mut reloom_flow::Flow) -> Vec<Register> {
        flow.simplify();
        let is_reached = flow.placed_steps().contains(&self.step);
        let ends = flow.steps[self.step].operands.split_off(flow.results.len());
        let changed = self.others.iter().zip(ends).filter(|&(&(_, start), end)| is_reached && start != end);
        changed.map(|(&(register, _), _)| register).collect()
    }
}

fn mark(dag: &mut Dag, function: usize, side: Side, register: Register) -> Id {
    let operands = [function as u32, side as u32, register.file as u32, register.index.into()].map(|it| dag.word(it));
    dag.make(MARK, register.ty(), &operands)
}

/// The number of the function, the side and the register, if the value is a mark.
pub fn as_mark(dag: &Dag, id: Id) -> Option<(usize, Side, Register)> {
    let [function, side, file, index] = dag.as_kind(id, MARK)?.map(|it| dag.constant_of(it).unwrap_or(0) as usize);
    Some((function, [Side::In, Side::Out][side], Register { file: FILES[file], index: index as u16 }))
}

/// A block that calls the function with this number, and goes on to the next instruction.
pub fn call(t: &mut Translator, number: usize) -> Block {
    let (block, callee) = (t.flow.block(), &t.functions[number]);
    let exit = Exit::jump(t.block_at(t.next_place()));
    (t.flow.blocks[block].exit, t.flow.blocks[block].line) = (exit, t.instruction.position.line);
    t.within(block, |t| {
        let [inputs, outputs] = &callee.passed;
        let operands: Vec<Id> = inputs.iter().map(|(&register, &ty)| t.read_as(register, ty)).collect();
        let results = t.step(Action::Call(callee.id, callee.types(Side::In)), &callee.types(Side::Out), &operands);
        for &register in &callee.changed {
            let unknown = mark(t.dag(), number, Side::Out, register);
            t.write(register, unknown);
        }
        outputs.keys().zip(results).for_each(|(&register, result)| t.write(register, result));
    });
    block
}

impl Translator<'_> {
    pub(super) fn translate_function(&mut self, number: usize) -> Translated<Ending> {
        let (own, end) = (&self.functions[number], self.flow.block());
        let [inputs, outputs] = &own.passed;
        (self.function_end, self.flow.results) = (Some(end), own.types(Side::Out));
        self.instruction = &self.instructions[own.entry];
        self.flow.dag.line = self.instruction.position.line;
        self.within(self.block, |t| {
            for (index, (&register, &ty)) in (0..).zip(inputs) {
                let parameter = t.dag().op(Op::Parameter(index), ty, &[]);
                t.write(register, parameter);
            }
        });
        let start = self.block;
        self.translate_from(Place { call: None, index: own.entry }, MAX_INSTRUCTIONS)?;
        let registers: BTreeSet<Register> =
            self.held.keys().map(|&(_, it)| it).filter(|it| FILES.contains(&it.file)).collect();
        let initial = |register| (register, self.held.get(&(start, register)).copied());
        let others: Vec<(Register, Option<Id>)> = registers.into_iter().map(initial).collect();
        let others: Vec<_> =
            others.into_iter().map(|(it, held)| (it, held.unwrap_or_else(|| self.initial(it)))).collect();
        self.within(end, |t| {
            let mut operands: Vec<Id> = outputs.iter().map(|(&register, &ty)| t.read_as(register, ty)).collect();
            operands.extend(others.iter().map(|&(register, _)| t.read(register)));
            t.step(Action::Return, &[], &operands)
        });
        Ok(Ending { step: self.flow.blocks[end].steps[0], others })
    }

    /// What a register holds that nothing has written.
    pub(super) fn initial(&mut self, register: Register) -> Id {
        match self.function.filter(|_| FILES.contains(&register.file)) {
            Some(number) => mark(self.dag(), number, Side::In, register),
            None => self.dag().op(Op::Undefined, register.ty(), &[]),
        }
    }

    /// `None` if this access goes to memory.
    pub(super) fn slot(&mut self, space: Space) -> Translated<Option<Slot>> {
        let Some(number) = self.function.filter(|_| space == Space::Local) else {
            return Ok(self.survey.stack.slot(self.instruction));
        };
        let entry = self.place.call.map_or(self.functions[number].entry, |call| self.calls[call].entry);
        let found = self.survey.stack.own_word(self.instructions, entry, self.place.index);
        let index = found.and_then(|(word, words)| {
            let free = self.frames.values().map(|frame| frame.end).max().unwrap_or(0);
            let frame = self.frames.entry(self.place.call).or_insert(free..free.checked_add(words + 1)?);
            Some(frame.start + word)
        });
        let register = Register { file: File::Spill, index: index.ok_or_else(|| self.instruction.error(ON_STACK))? };
        Ok(Some(Slot { register, bit: 0 }))
    }
}

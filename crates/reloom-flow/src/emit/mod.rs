//! Writes the flow out as a graph, with a bitcast wherever bits are read at another type.

mod guards;
mod schedule;

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Builder, Graph, Register, Terminator, Value, Values};
use reloom_ir::{Access, Diagnostic, Effect, Local, Op, Sign, Symbol, Type, printf};

use crate::{Action, Flow, Id, Kind, StepId};

struct Emitter<'a> {
    flow: &'a Flow,
    builder: Builder,
    values: SecondaryMap<Id, Option<Value>>,
    results: SecondaryMap<StepId, Values>,
}

pub fn emit(mut flow: Flow, frame_size: u32) -> Result<Graph, Diagnostic> {
    guards::branch_on_guards(&mut flow);
    let (flow, dominators, live) = (&flow, flow.dominators(), flow.live());
    let placed = schedule::schedule(flow, &dominators, &live);
    let mut builder = Builder::new();
    if live.iter().any(|&id| matches!(flow.dag[id].kind, Kind::Op(Op::Address(Symbol::Local(_))))) {
        builder.local(Local { size: frame_size.max(1), align: 16 });
    }
    // A block that only one jump reaches goes on where that one stops.
    let continues = |block: Block| matches!(dominators.predecessors[block][..], [from] if flow.blocks[from].exit.selector.is_none());
    let mut blocks = SecondaryMap::with_default(Graph::ENTRY);
    let mut registers: SecondaryMap<Id, Option<Register>> = SecondaryMap::new();
    for &block in &dominators.order[1..] {
        blocks[block] = if continues(block) { blocks[dominators.parent(block)] } else { builder.block() };
        for &(_, id) in flow.blocks[block].phis.iter().filter(|(_, id)| live.binary_search(id).is_ok()) {
            registers[id] = Some(builder.register(flow.dag[id].ty));
        }
    }
    let mut emitter = Emitter { flow, builder, values: SecondaryMap::new(), results: SecondaryMap::new() };
    for &block in &dominators.order {
        let data = &flow.blocks[block];
        emitter.builder.switch_to(blocks[block]);
        for &(_, id) in &data.phis {
            emitter.values[id] = registers[id].map(|register| emitter.builder.read(register));
        }
        data.steps.iter().try_for_each(|&step| emitter.step(step))?;
        placed[block].iter().try_for_each(|&id| emitter.compute(id))?;
        emitter.builder.line = data.line;
        for &(phi, id) in data.exit.targets.iter().flat_map(|&target| &flow.blocks[target].phis) {
            if let (Some(register), Some(source)) = (registers[id], flow.source(phi, block)) {
                let value = emitter.value(source, flow.dag[id].ty)?;
                emitter.builder.write(register, value);
            }
        }
        let selector = data.exit.selector.map(|id| emitter.value(id, flow.dag.width(id))).transpose()?;
        let returned = if data.exit.targets.is_empty() { emitter.returned(&data.steps) } else { Vec::new() };
        let builder = &mut emitter.builder;
        builder.line = data.line;
        match (selector, &data.exit.targets[..]) {
            (None, []) => builder.terminate(Terminator::Return(returned)),
            (None, &[target, ..]) => builder.jump(blocks[target]),
            (Some(condition), &[then, otherwise]) if builder.type_of(condition) == Type::Bool => {
                builder.branch(condition, blocks[then], blocks[otherwise]);
            }
            (Some(index), targets) => {
                builder.terminate(Terminator::Table(index, targets.iter().map(|&it| blocks[it].into()).collect()))
            }
        }
    }
    Ok(emitter.builder.finish())
}

impl Emitter<'_> {
    /// Constants are made again at each use, at the type that it wants.
    fn is_ready(&self, id: Id) -> bool {
        self.values[id].is_some() || matches!(self.flow.dag[id].kind, Kind::Op(Op::Constant(_) | Op::Undefined))
    }

    fn value(&mut self, id: Id, ty: Type) -> Result<Value, Diagnostic> {
        self.compute(id)?;
        Ok(self.ready(id, ty))
    }

    fn ready(&mut self, id: Id, ty: Type) -> Value {
        match (self.values[id], self.flow.dag[id].kind) {
            (Some(value), _) => self.builder.bitcast(value, ty),
            (None, Kind::Op(op @ Op::Constant(_))) => self.builder.op(op, ty, &[]),
            (None, _) => self.builder.op(Op::Undefined, ty, &[]),
        }
    }

    fn compute(&mut self, root: Id) -> Result<(), Diagnostic> {
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            match self.flow.dag[id].operands().iter().find(|&&operand| !self.is_ready(operand)) {
                _ if self.is_ready(id) => drop(pending.pop()),
                Some(&operand) => pending.push(operand),
                None => self.values[id] = Some(self.instruction(id)?),
            }
        }
        Ok(())
    }

    /// A path on which the thread has ended gives anything.
    fn returned(&mut self, steps: &[StepId]) -> Vec<Value> {
        match steps.iter().find(|&&it| matches!(self.flow.steps[it].action, Action::Return)) {
            Some(&step) => self.results[step].to_vec(),
            None => self.flow.results.iter().map(|&ty| self.builder.op(Op::Undefined, ty, &[])).collect(),
        }
    }

    fn type_of(&self, id: Id) -> Type {
        self.values[id].map_or(self.flow.dag[id].ty, |value| self.builder.type_of(value))
    }

    fn instruction(&mut self, id: Id) -> Result<Value, Diagnostic> {
        let (node, line) = (self.flow.dag[id], self.flow.dag.line_of(id));
        let ([a, b, c, ..], lost) = (node.slots, || Diagnostic::at_line(line, "this value cannot be expressed"));
        self.builder.line = line;
        Ok(match node.kind {
            Kind::Result(step, index) => *self.results[step].get(usize::from(index)).ok_or_else(lost)?,
            Kind::Fixed(space, symbol, offset) => {
                let builder = &mut self.builder;
                let terms =
                    [builder.op(Op::Address(symbol), Type::I64, &[]), builder.constant(Type::I64, offset.into())];
                let address = builder.op(Op::Add, Type::I64, &terms);
                builder.effect(Effect::Load(Access::plain(space, node.ty)), &[node.ty], &[address])[0]
            }
            Kind::High => {
                let operands = [self.ready(a, node.from), self.builder.constant(Type::I32, node.ty.bits().into())];
                let shifted = self.builder.op(Op::Shr(Sign::Unsigned), node.from, &operands);
                self.builder.op(Op::Truncate, node.ty, &[shifted])
            }
            Kind::Op(Op::Select) => {
                let ty = self.type_of(b).max(self.type_of(c));
                let operands = [self.ready(a, Type::Bool), self.ready(b, ty), self.ready(c, ty)];
                self.builder.op(Op::Select, ty, &operands)
            }
            Kind::Op(op) => {
                let type_at =
                    |index| if index == 1 && matches!(op, Op::Shl | Op::Shr(_)) { Type::I32 } else { node.from };
                let operands: Values =
                    node.operands().iter().enumerate().map(|(index, &it)| self.ready(it, type_at(index))).collect();
                self.builder.op(op, node.ty, &operands)
            }
            _ => return Err(lost()),
        })
    }

    fn step(&mut self, id: StepId) -> Result<(), Diagnostic> {
        let step = &self.flow.steps[id];
        step.operands.iter().try_for_each(|&operand| self.compute(operand))?;
        self.builder.line = step.line;
        let mut operands = Values::new();
        for (index, &operand) in step.operands.iter().enumerate() {
            let width = self.flow.dag.width(operand);
            let is_policy = index + 1 == step.operands.len() && step.access().is_some_and(|it| it.hints.has_policy);
            let ty = match &step.action {
                Action::Effect(Effect::Store(access) | Effect::Atomic(_, access)) if index > 0 && !is_policy => {
                    access.ty
                }
                Action::Effect(Effect::Matrix(op)) => op.operand_types()[index],
                Action::Effect(Effect::Reduce(_)) if index == 1 => step.results[0],
                Action::Exchange(Effect::Wave(op)) => op.operand_types()[index],
                Action::Call(_, types) => types[index],
                Action::Return => self.flow.results[index],
                Action::Effect(Effect::Print) if index > 0 && self.type_of(operand) == Type::F64 => Type::F64,
                _ => width,
            };
            operands.push(self.ready(operand, ty));
        }
        let results = match &step.action {
            Action::Effect(effect) | Action::Exchange(effect) => {
                Some(self.builder.effect(effect.clone(), &step.results, &operands))
            }
            Action::Call(callee, _) => Some(self.builder.effect(Effect::Call(*callee), &step.results, &operands)),
            Action::Return => Some(operands),
            Action::Copy => Some(self.values[step.operands[0]].map_or(operands, |value| [value][..].into())),
            Action::Print(text) => {
                printf::expand(&mut self.builder, text, operands[0], operands[1]).map(|it| [it][..].into())
            }
            _ => None,
        };
        self.results[id] = results.ok_or_else(|| Diagnostic::at_line(step.line, "this effect cannot be expressed"))?;
        Ok(())
    }
}

//! Cuts graphs into segments and gives their values registers.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{self, Block, Dominators, Graph, Instruction, Module, Operation, Terminator, Value};
use reloom_ir::{
    Access, AsyncCopy, AtomicOp, Body, Builtin, Diagnostic, Effect, FunctionId, Intrinsic, LocalId, Op, Ordering,
    Reach, Route, Space, Symbol, Type,
};
use rustc_hash::FxHashMap;

use super::code::{Code, Details};
use super::displacements::Displacements;
use super::order::{Item, order};
use super::{Callee, Edge, Exit, Layout, Probe, Program, Pure, Register, Registers, Routine, Segment, Step, Transfer};
use crate::FaultKind;
use crate::address::MAX_LOCAL;
use crate::flow::{Decision, Flow, Site};

/// What a step that goes lane by lane takes from the budget, where a vector step takes 1.
const SLOW_COST: u32 = 16;

pub(super) fn compile(
    module: &Module,
    kernel: FunctionId,
    decisions: Option<Vec<Decision>>,
) -> Result<Program, Diagnostic> {
    let layout = Layout::new(module, kernel)?;
    let functions = layout.functions.clone();
    let flow = Flow::new(module, &functions);
    let is_flag = |site: &Site| {
        let role = flow.roles[site.value];
        let is_volatile = site.access.ordering == Ordering::Volatile && site.access.space != Space::Global;
        is_volatile && !site.is_store && (role.is_compared || role.is_index)
    };
    let mut program = Program {
        has_flags: flow.sites.iter().any(is_flag),
        interface: module.functions[kernel].interface.clone(),
        flow,
        layout,
        routines: Vec::new(),
        segments: Vec::new(),
        edge_count: 0,
        decisions,
        wraps: Vec::new(),
        launch_values: Vec::new(),
        block_values: Vec::new(),
        common_rows: 0,
        orders_blocks: false,
        communicates: false,
        needs_lockstep: false,
        awaits_launch: false,
    };
    for id in functions {
        if let Some(graph) = module.functions[id].body.defined() {
            Compiler::new(module, id, graph, &mut program).run()?;
        }
    }
    Ok(program)
}

/// How widely a value is the same.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    Launch,
    Block,
    #[default]
    Thread,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// The value with the same bits whose register this one shares.
    same_as: Option<Value>,
    spread: Spread,
    /// The segment that computes it, unless it arrives from outside.
    home: Option<u32>,
    outlives_home: bool,
    remaining_uses: u32,
    register: Option<Register>,
}

struct Compiler<'a> {
    module: &'a Module,
    id: FunctionId,
    graph: &'a Graph,
    program: &'a mut Program,
    dominators: Dominators,
    displacements: Displacements,
    values: SecondaryMap<Value, Usage>,
    starts: SecondaryMap<Block, u32>,
    latches: SecondaryMap<Block, u32>,
    local_offsets: SecondaryMap<LocalId, u32>,
    parameters: Vec<Register>,
    uniforms: FxHashMap<(Op, Type, [u32; 3]), Register>,
    /// Common rows that are free again, for values of one row and of two.
    free_rows: [Vec<u32>; 2],
    frame_rows: u32,
}

fn ends_segment(instruction: &Instruction) -> bool {
    use Effect::*;
    match &instruction.operation {
        Operation::Effect(Assembly(assembly)) => !matches!(assembly.reach, Reach::Hint | Reach::OtherLaunch),
        Operation::Effect(Load(_) | Store(_) | Atomic(..) | Fence(..) | Copy(_) | ActiveMask | Print) => false,
        operation => matches!(operation, Operation::Effect(_)),
    }
}

fn rows(ty: Type) -> u32 {
    ty.bytes().div_ceil(4)
}

impl<'a> Compiler<'a> {
    fn new(module: &'a Module, id: FunctionId, graph: &'a Graph, program: &'a mut Program) -> Self {
        let (values, starts, latches, local_offsets, parameters, uniforms, free_rows) = Default::default();
        let dominators = graph.dominators();
        Self {
            module,
            id,
            graph,
            program,
            dominators,
            displacements: Displacements::of(graph),
            values,
            starts,
            latches,
            local_offsets,
            parameters,
            uniforms,
            free_rows,
            frame_rows: 0,
        }
    }

    fn is_kernel(&self) -> bool {
        self.program.routines.is_empty()
    }

    fn run(mut self) -> Result<(), Diagnostic> {
        let interface = &self.module.functions[self.id].interface;
        let local_bytes = self.place_locals().ok_or_else(|| {
            Diagnostic::at_line(interface.line, format!("`{}` has more local memory than any GPU", interface.name))
        })?;
        if !self.is_kernel() {
            self.parameters =
                interface.parameters.iter().map(|it| self.frame_register(it.ty().unwrap_or(Type::I64))).collect();
        }
        let (items, entry) = (order(&self.dominators), self.program.segments.len() as u32);
        self.survey(&items, entry);
        for item in items {
            match item {
                Item::Block(block) => self.block(block),
                Item::Latch(header) => {
                    let line = self.graph.blocks[header].line;
                    self.finish_segment(Vec::new(), &[], Exit::Repeat(self.starts[header]), line);
                }
            }
        }
        let Self { parameters, frame_rows, .. } = self;
        self.program.routines.push(Routine {
            entry,
            parameters,
            results: interface.results.clone(),
            frame_rows,
            local_bytes: local_bytes.next_multiple_of(16),
            declared_local_bytes: local_bytes,
        });
        Ok(())
    }

    fn place_locals(&mut self) -> Option<u32> {
        let mut end = 0u32;
        for (id, local) in &self.graph.locals {
            self.local_offsets[id] = end.checked_next_multiple_of(local.align.max(16))?;
            end = self.local_offsets[id].checked_add(local.size).filter(|&end| end <= MAX_LOCAL)?;
        }
        Some(end)
    }

    /// Numbers the segments, and finds how each value is used.
    fn survey(&mut self, items: &[Item], mut segment: u32) {
        for &item in items {
            match item {
                Item::Latch(header) => self.latches[header] = segment,
                Item::Block(block) => {
                    self.starts[block] = segment;
                    for instruction in &self.graph.blocks[block].instructions {
                        self.survey_instruction(instruction, segment);
                        segment += u32::from(ends_segment(instruction));
                    }
                    self.graph.blocks[block].terminator.uses().for_each(|value| self.note_use(value, segment));
                }
            }
            segment += 1;
        }
    }

    fn survey_instruction(&mut self, instruction: &Instruction, segment: u32) {
        let (Instruction { operation, results, .. }, operands) =
            (instruction, self.displacements.operands(instruction));
        if self.displacements.absorbs(instruction) {
            return;
        }
        if *operation == Operation::Pure(Op::Bitcast) {
            self.values[results[0]].same_as = Some(self.original(operands[0]));
            return;
        }
        operands.iter().for_each(|&value| self.note_use(value, segment));
        let spread = match operation {
            Operation::Effect(_) | Operation::Pure(Op::Address(Symbol::Local(_))) => Spread::Thread,
            Operation::Pure(Op::Builtin(Builtin::ThreadIndex(_) | Builtin::Lane)) => Spread::Thread,
            Operation::Pure(Op::Parameter(_)) if !self.is_kernel() => Spread::Thread,
            Operation::Pure(Op::Builtin(Builtin::BlockIndex(_) | Builtin::Cluster(_))) => Spread::Block,
            &Operation::Pure(Op::Address(Symbol::Global(id))) if self.module.globals[id].space == Space::Shared => {
                Spread::Block
            }
            Operation::Pure(_) => {
                operands.iter().map(|&it| self.values[self.original(it)].spread).max().unwrap_or(Spread::Launch)
            }
        };
        for &result in results {
            self.values[result].spread = spread;
            self.values[result].home = (!ends_segment(instruction)).then_some(segment);
        }
    }

    fn original(&self, value: Value) -> Value {
        self.values[value].same_as.unwrap_or(value)
    }

    fn note_use(&mut self, value: Value, segment: u32) {
        let value = self.original(value);
        let usage = &mut self.values[value];
        usage.remaining_uses += 1;
        usage.outlives_home |= usage.home != Some(segment);
    }

    fn frame_register(&mut self, ty: Type) -> Register {
        self.frame_rows += rows(ty);
        Register { row: self.frame_rows - rows(ty), in_frame: true, ty }
    }

    fn common_register(&mut self, ty: Type) -> Register {
        self.program.common_rows += rows(ty);
        Register { row: self.program.common_rows - rows(ty), in_frame: false, ty }
    }

    fn temporary(&mut self, ty: Type) -> Register {
        match self.free_rows[rows(ty) as usize - 1].pop() {
            Some(row) => Register { row, in_frame: false, ty },
            None => self.common_register(ty),
        }
    }

    fn release(&mut self, register: Register) {
        self.free_rows[rows(register.ty) as usize - 1].push(register.row);
    }

    /// The value's register, which it gets at the first mention.
    fn register(&mut self, value: Value) -> Register {
        let (ty, value) = (self.graph.values[value], self.original(value));
        let register = match self.values[value] {
            Usage { register: Some(register), .. } => register,
            Usage { home: Some(_), outlives_home: false, .. } => self.temporary(ty),
            _ => self.frame_register(ty),
        };
        self.values[value].register = Some(register);
        Register { ty, ..register }
    }

    fn registers<C: FromIterator<Register>>(&mut self, values: &[Value]) -> C {
        values.iter().map(|&value| self.register(value)).collect()
    }

    /// Counts `uses` of each value off, and frees the temporaries that have none left.
    fn spend(&mut self, values: impl IntoIterator<Item = Value>, uses: u32) {
        for value in values {
            let value = self.original(value);
            self.values[value].remaining_uses -= uses;
            if let Usage { remaining_uses: 0, spread: Spread::Thread, register: Some(register), .. } =
                self.values[value]
                && !register.in_frame
            {
                self.release(register);
            }
        }
    }

    fn block(&mut self, block: Block) {
        let data = &self.graph.blocks[block];
        let (mut steps, mut start) = (Vec::new(), 0);
        for (index, instruction) in data.instructions.iter().enumerate() {
            match &instruction.operation {
                Operation::Pure(op) if *op == Op::Bitcast || self.displacements.absorbs(instruction) => continue,
                Operation::Pure(op) => {
                    steps.extend(self.pure(*op, instruction));
                    steps.extend(self.probe(instruction, &data.instructions[index + 1..]).map(Step::Probe));
                }
                Operation::Effect(effect) if ends_segment(instruction) => {
                    let exit = self.pause(effect, instruction);
                    self.finish_segment(
                        std::mem::take(&mut steps),
                        &data.instructions[start..=index],
                        exit,
                        instruction.line,
                    );
                    start = index + 1;
                }
                Operation::Effect(effect) => steps.extend(self.effect(effect, instruction)),
            }
            self.spend(self.displacements.operands(instruction), 1);
            self.spend(instruction.results.iter().copied(), 0);
        }
        let exit = match &data.terminator {
            Terminator::Jump(edge) => Exit::Jump(self.edge(block, edge)),
            Terminator::Branch(value, edges) => {
                Exit::Branch(self.register(*value), edges.each_ref().map(|it| self.edge(block, it)))
            }
            Terminator::Table(value, edges) => {
                Exit::Table(self.register(*value), edges.iter().map(|it| self.edge(block, it)).collect())
            }
            Terminator::Return(values) => Exit::Return(self.registers(values)),
        };
        self.spend(data.terminator.uses(), 1);
        self.finish_segment(steps, &data.instructions[start..], exit, data.line);
    }

    fn finish_segment(&mut self, steps: Vec<Step>, instructions: &[Instruction], exit: Exit, line: u32) {
        let step_cost = |step: &Step| match step {
            Step::Pure(Pure { code: Code::Div(_) | Code::Rem(_), .. }) => SLOW_COST,
            Step::Pure(Pure { code: Code::EachLane, .. }) => 4 * SLOW_COST,
            Step::Probe(_) => 0,
            Step::Pure(_) | Step::CommitCopies | Step::WaitForCopies(_) | Step::Fence { .. } => 1,
            Step::Load(transfer) if transfer.is_shared_words => 3 * transfer.values.len() as u32,
            _ => SLOW_COST,
        };
        let exit_cost = match exit {
            Exit::Jump(_) | Exit::Branch(..) | Exit::Repeat(_) => 2,
            Exit::Collective { effect: Effect::Matrix(_), .. } => 16 * SLOW_COST,
            Exit::Collective { effect: Effect::Wave(_), .. } => 4 * SLOW_COST,
            _ => SLOW_COST,
        };
        let effect_line = steps.iter().find_map(|step| match step {
            Step::Store(transfer) | Step::Atomic(_, transfer, _) => {
                matches!(transfer.access.space, Space::Global | Space::Generic).then_some(transfer.line)
            }
            Step::Print { line, .. } => Some(*line),
            _ => None,
        });
        let ships = matches!(exit, Exit::Collective { effect: Effect::Intrinsic(Intrinsic::Bulk(copy)), .. } if copy.route == Route::Store);
        let effect_line = effect_line.or(ships.then_some(line));
        let (cost, routine) =
            (exit_cost + steps.iter().map(step_cost).sum::<u32>(), self.program.routines.len() as u32);
        let instructions = instructions.len() as u32;
        self.program.segments.push(Segment { steps, exit, line, routine, cost, instructions, effect_line });
    }

    fn pure(&mut self, op: Op, instruction: &Instruction) -> Option<Step> {
        let value = instruction.results[0];
        let (ty, spread) = (self.graph.values[value], self.values[value].spread);
        let given: Registers = self.registers(&instruction.operands);
        let first = given.first().copied().unwrap_or(Register { row: 0, in_frame: false, ty: Type::I32 });
        let operands = std::array::from_fn(|index| given.get(index).copied().unwrap_or(first));
        let (code, details) = (Code::select(op, ty, first.ty), Details::of(op, ty, first.ty));
        let must_fit = self.program.flow.role(self.id, value).must_fit;
        if spread != Spread::Thread {
            let key = (op, ty, [operands[0].row | (first.ty as u32) << 28, operands[1].row, operands[2].row]);
            let result = self.uniforms.get(&key).copied().unwrap_or_else(|| {
                let result = self.common_register(ty);
                let list = if spread == Spread::Launch {
                    &mut self.program.launch_values
                } else {
                    &mut self.program.block_values
                };
                list.push(Pure { code, details, op, must_fit, result, operands });
                result
            });
            self.uniforms.insert(key, result);
            self.values[value].register = Some(result);
            return None;
        }
        if let Op::Parameter(index) = op {
            self.values[value].register = Some(self.parameters[index as usize]);
            return None;
        }
        let result = self.register(value);
        Some(match op {
            Op::Builtin(builtin) => Step::Thread(builtin, result),
            Op::Address(Symbol::Local(id)) => Step::LocalAddress(self.local_offsets[id], result),
            _ => Step::Pure(Pure { code, details, op, must_fit, result, operands }),
        })
    }

    fn probe(&mut self, instruction: &Instruction, later: &[Instruction]) -> Option<Probe> {
        let Instruction { operands, results, line, .. } = instruction;
        let (flow, known) = (&self.program.flow, self.program.decisions.as_mut()?);
        let decision = flow.decision(self.id, results[0])?;
        // A reader spells out the edge cases of one instruction, such as `bfind` of zero. Those are not the kernel's tests.
        let mut expansion = later.iter().take_while(|it| it.line == *line);
        if expansion.any(|it| it.operation == Operation::Pure(Op::Select) && it.operands[0] == results[0]) {
            return None;
        }
        let number = known.iter().position(|&it| it == decision).unwrap_or_else(|| {
            known.push(decision);
            known.len() - 1
        });
        let variable = operands[usize::from(flow.is_constant(self.id, operands[0]))];
        let result = self.register(results[0]);
        let operand = self.register(variable);
        Some(Probe { decision: number as u32, result, operand, line: *line })
    }

    fn effect(&mut self, effect: &Effect, instruction: &Instruction) -> Option<Step> {
        let Instruction { operands, results, line, .. } = instruction;
        let (operands, _) = effect.split_policy(operands);
        match *effect {
            Effect::Assembly(ref assembly) if assembly.reach == Reach::OtherLaunch => {
                self.program.awaits_launch = true;
                return None;
            }
            Effect::Copy(AsyncCopy::Commit) => return Some(Step::CommitCopies),
            Effect::Copy(AsyncCopy::Wait(groups)) => return Some(Step::WaitForCopies(groups)),
            Effect::Fence(ordering, scope) => {
                (self.program.orders_blocks, self.program.communicates) = (true, true);
                return Some(Step::Fence { ordering, scope, line: *line });
            }
            Effect::Copy(AsyncCopy::Start { bytes, .. }) => {
                let transfers = [(Space::Shared, operands[0]), (Space::Global, operands[1])].map(|(space, address)| {
                    self.transfer(Access { lanes: bytes / 4, ..Access::plain(space, Type::I32) }, address, &[], *line)
                });
                return Some(Step::Copy(Box::new(transfers), self.register(operands[2])));
            }
            _ => {}
        }
        let Some(access) = effect.access() else {
            self.program.needs_lockstep |= *effect == Effect::ActiveMask;
            let result = self.register(*results.first()?);
            return Some(match effect {
                Effect::Print => Step::Print { operands: self.registers(operands), result, line: *line },
                Effect::Assembly(_) => Step::Zero(result),
                _ => Step::ActiveMask(result),
            });
        };
        let communicates = access.is_strong() || matches!(effect, Effect::Atomic(..));
        self.program.communicates |= communicates;
        self.program.orders_blocks |= communicates && matches!(access.space, Space::Global | Space::Generic);
        self.program.needs_lockstep |= access.ordering == Ordering::Volatile;
        let values = if matches!(effect, Effect::Load(_)) { &results[..] } else { &operands[1..] };
        if let Effect::Atomic(AtomicOp::Increment | AtomicOp::Decrement, _) = effect {
            self.program.wraps.extend(self.program.flow.far_wrap(self.id, values[0]).map(|limit| (limit, *line)));
        }
        let transfer = self.transfer(access, operands[0], values, *line);
        Some(match effect {
            Effect::Load(_) => Step::Load(transfer),
            Effect::Atomic(op, _) => Step::Atomic(*op, transfer, self.registers(results)),
            _ => Step::Store(transfer),
        })
    }

    fn transfer(&mut self, access: Access, address: Value, values: &[Value], line: u32) -> Transfer {
        let content = |index: usize| values.get(index).map_or(access.ty, |&it| self.program.flow.content(self.id, it));
        let (contents, (base, displacement)) = (std::array::from_fn(content), self.displacements.split(address));
        Transfer {
            access,
            address: self.register(base),
            displacement,
            alignment_mask: access.bytes() - 1,
            is_shared_words: access.space == Space::Shared && access.ty.bits() == 32,
            values: self.registers(values),
            contents,
            line,
        }
    }

    /// The exit for an effect at which lanes may have to wait for others.
    fn pause(&mut self, effect: &Effect, instruction: &Instruction) -> Exit {
        let operands: Registers = self.registers(&instruction.operands);
        let results: Vec<Register> = self.registers(&instruction.results);
        let result = results.first().copied();
        match effect {
            &Effect::Barrier(kind, arrival) => Exit::Barrier { kind, arrival, operands, result },
            Effect::Call(id) => {
                match self.program.layout.routine_at(self.program.layout.address(Symbol::Function(*id))) {
                    Some(routine) => {
                        Exit::Call { callee: Callee::Routine(routine), arguments: operands.to_vec(), results }
                    }
                    None => Exit::Fault(missing_callee(&self.module.functions[*id])),
                }
            }
            Effect::CallIndirect(_) => {
                Exit::Call { callee: Callee::Address(operands[0]), arguments: operands[1..].to_vec(), results }
            }
            Effect::Sleep => Exit::Sleep,
            Effect::Intrinsic(op) => {
                self.program.orders_blocks |= matches!(op, Intrinsic::Bulk(copy) if copy.reduction.is_some());
                Exit::Collective { effect: effect.clone(), operands, results }
            }
            Effect::Trap => Exit::Fault(FaultKind::Trap),
            Effect::Exit => Exit::EndThread,
            Effect::Assembly(assembly) => Exit::Fault(unsupported_assembly(&assembly.template)),
            _ => Exit::Collective { effect: effect.clone(), operands, results },
        }
    }

    fn edge(&mut self, from: Block, edge: &graph::Edge) -> Edge {
        let is_back = self.dominators.dominates(edge.target, from);
        let target = if is_back { self.latches[edge.target] } else { self.starts[edge.target] };
        let pairs = self.graph.blocks[edge.target].parameters.iter().zip(&edge.arguments);
        let mut moves: Vec<_> = pairs.map(|(&to, &from)| (self.register(to), self.register(from))).collect();
        // A source that an earlier move overwrites is saved first.
        let mut overwritten = rustc_hash::FxHashSet::default();
        let mut copies = Vec::new();
        moves.retain(|(to, from)| (to.row, to.in_frame) != (from.row, from.in_frame));
        for (to, from) in &mut moves {
            if from.in_frame && overwritten.contains(&from.row) {
                let saved = self.temporary(from.ty);
                copies.push((saved, std::mem::replace(from, saved)));
            }
            overwritten.insert(to.row);
        }
        copies.iter().for_each(|&(saved, _)| self.release(saved));
        copies.append(&mut moves);
        self.program.edge_count += 1;
        Edge { number: self.program.edge_count as u32 - 1, target, copies }
    }
}

/// An ordinary `mov` stays inline PTX because of the special register that it reads, so that is named instead.
fn unsupported_assembly(template: &str) -> FaultKind {
    let mut words = template.split([' ', '\t', '\n', ',', ';']);
    let name = words.find(|word| word.starts_with(char::is_alphabetic)).unwrap_or(template);
    let register = words.filter_map(|word| word.strip_prefix('%')).map(|it| it.trim_start_matches('%'));
    FaultKind::Unsupported(match register.into_iter().find(|it| it.starts_with(char::is_alphabetic)) {
        Some(register) if register.starts_with("reserved_smem_offset") => format!(
            "a read of `%{register}` (the place of shared memory that only the driver provides, which cooperative \
             groups use for tiles of more than 32 threads)"
        ),
        Some(register) if name.starts_with("mov") => format!("a read of `%{register}`, which only a GPU has"),
        _ => format!("`{name}`"),
    })
}

fn missing_callee(callee: &graph::Function) -> FaultKind {
    let name = &callee.interface.name;
    match &callee.body {
        Body::Refused(why) => FaultKind::Unsupported(format!("`{name}` ({why})")),
        _ if name == "__assertfail" => FaultKind::Trap,
        _ => FaultKind::Unsupported(format!("`{name}`, which is defined elsewhere")),
    }
}

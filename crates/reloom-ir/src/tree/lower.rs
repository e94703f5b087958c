//! Turns a tree back into a graph, so that the executor can run any stage of recovery.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{Expr, Helper, Kind, Label, Loop, Statement, StatementKind, Tree, Variable};
use crate::graph::{self, Block, Builder, Graph, Register, Terminator, Value, Values};
use crate::{Access, Body, Effect, FunctionId, Interface, MatrixOp, Op, Relation, Sign, Space, Type};

/// What a function's source counts on, and its graph does not say. Where one is false, C gives the source no meaning, or
/// another than the graph's.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// For each pure instruction, by its result.
    pub instructions: SecondaryMap<Value, Claim>,
    /// The indices of the parameters that are `__restrict__`.
    pub restricted: Vec<u32>,
}

/// The [`Facts`](super::Facts) that the spelling of one instruction may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub no_overflow: bool,
    pub count_in_range: bool,
    /// Of its first two operands.
    pub non_negative: [bool; 2],
}

/// The same module with each tree as a graph.
pub fn lower(module: &super::Module) -> graph::Module {
    lower_with_claims(module).0
}

/// As [`lower`], with what the source of each function counts on.
pub fn lower_with_claims(module: &super::Module) -> (graph::Module, SecondaryMap<FunctionId, Claims>) {
    let mut claims = SecondaryMap::new();
    let functions = module.functions.iter().map(|(id, function)| graph::Function {
        interface: function.interface.clone(),
        warnings: function.warnings.clone(),
        body: match &function.body {
            Body::Defined(tree) => Body::Defined(Lowering::run(module, &function.interface, tree, &mut claims[id])),
            Body::External => Body::External,
            Body::Refused(why) => Body::Refused(why.clone()),
        },
    });
    let functions = functions.collect();
    (graph::Module { target: module.target.clone(), globals: module.globals.clone(), functions }, claims)
}

struct Lowering<'a> {
    module: &'a super::Module,
    tree: &'a Tree,
    builder: Builder,
    claims: &'a mut Claims,
    /// A register for each lane.
    variables: PrimaryMap<Variable, Vec<Register>>,
    labels: FxHashMap<Label, Block>,
    /// Where `Continue` and `Break` go, for each loop around the current statement.
    loops: Vec<[Block; 2]>,
    /// The expressions already evaluated for the current statement, and the order in which they were.
    evaluated: FxHashMap<Expr, Values>,
    history: Vec<Expr>,
}

impl<'a> Lowering<'a> {
    fn run(module: &'a super::Module, interface: &Interface, tree: &'a Tree, claims: &'a mut Claims) -> Graph {
        claims.restricted.clone_from(&tree.signature.restricted);
        let mut builder = Builder::new();
        let registers = tree.variables.values().map(|it| (0..it.lanes).map(|_| builder.register(it.ty)).collect());
        let variables = registers.collect();
        let (labels, loops, evaluated, history) = Default::default();
        let mut this = Self { module, tree, builder, claims, variables, labels, loops, evaluated, history };
        this.locals();
        this.statements(&tree.statements);
        let results = interface.results.iter().map(|&ty| this.builder.op(Op::Undefined, ty, &[])).collect();
        this.builder.terminate(Terminator::Return(results));
        this.builder.finish()
    }

    fn locals(&mut self) {
        for array in self.tree.locals.values() {
            let id = self.builder.local(array.layout);
            let unit = Type::integer(array.layout.align.min(8) * 8).unwrap_or(Type::I8);
            for offset in (0..array.layout.size).step_by(unit.bytes() as usize).filter(|_| array.zeroed) {
                let start = self.builder.op(Op::Address(crate::Symbol::Local(id)), Type::I64, &[]);
                let operands = [self.offset(start, offset.into()), self.builder.constant(unit, 0)];
                self.builder.effect(Effect::Store(Access::plain(Space::Local, unit)), &[], &operands);
            }
        }
    }

    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            self.builder.line = statement.lines.first();
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match &statement.kind {
            StatementKind::Assign(pairs) => self.assign(pairs),
            StatementKind::Effect { effect, operands, results } => self.effect(effect, operands, results),
            StatementKind::If { condition, then, otherwise } => {
                let condition = self.roots(&[*condition])[0];
                let after = self.builder.block();
                self.arm(condition, then, after);
                self.statements(otherwise);
                self.enter(after);
            }
            StatementKind::Loop(it) => self.repeat(it),
            StatementKind::Switch { value, cases, default } => {
                let (ty, value) = (self.tree.expressions[*value].ty, self.roots(&[*value])[0]);
                let after = self.builder.block();
                for case in cases {
                    let mut matches = self.builder.constant(Type::Bool, 0);
                    for &bits in &case.values {
                        let operands = [value, self.builder.constant(ty, bits)];
                        let equal = self.builder.op(Op::Compare(Relation::Eq, Sign::Signed), Type::Bool, &operands);
                        matches = self.builder.op(Op::Or, Type::Bool, &[matches, equal]);
                    }
                    self.arm(matches, &case.body, after);
                }
                self.statements(default);
                self.enter(after);
            }
            StatementKind::Break | StatementKind::Continue => {
                let targets = self.loops.last().expect("`break` and `continue` stand inside a loop");
                self.leave(Terminator::Jump(targets[usize::from(statement.kind == StatementKind::Break)].into()));
            }
            StatementKind::Return(values) => {
                let values = self.roots(values).to_vec();
                self.leave(Terminator::Return(values));
            }
            StatementKind::Goto(label) => {
                let target = self.label(*label);
                self.leave(Terminator::Jump(target.into()));
            }
            StatementKind::Label(label) => {
                let block = self.label(*label);
                self.enter(block);
            }
        }
    }

    /// Runs `body` and goes to `after` if the condition holds; carries on where it does not.
    fn arm(&mut self, condition: Value, body: &[Statement], after: Block) {
        let (taken, skipped) = (self.builder.block(), self.builder.block());
        self.builder.branch(condition, taken, skipped);
        self.builder.switch_to(taken);
        self.statements(body);
        self.builder.jump(after);
        self.builder.switch_to(skipped);
    }

    fn repeat(&mut self, it: &Loop) {
        self.assign(it.start.as_slice());
        let [test, body, step, after] = std::array::from_fn(|_| self.builder.block());
        self.builder.jump(if it.tests_last { body } else { test });
        self.builder.switch_to(test);
        match it.condition {
            Some(condition) => {
                let condition = self.roots(&[condition])[0];
                self.builder.branch(condition, body, after);
            }
            None => self.builder.jump(body),
        }
        self.builder.switch_to(body);
        self.loops.push([step, after]);
        self.statements(&it.body);
        self.loops.pop();
        self.enter(step);
        self.assign(it.step.as_slice());
        self.builder.jump(test);
        self.builder.switch_to(after);
    }

    fn assign(&mut self, pairs: &[(Variable, Expr)]) {
        let (variables, values): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let values = self.roots(&values);
        self.write(&variables, &values);
    }

    fn write(&mut self, variables: &[Variable], values: &[Value]) {
        for (&register, &value) in variables.iter().flat_map(|&it| &self.variables[it]).zip(values) {
            self.builder.write(register, value);
        }
    }

    fn effect(&mut self, effect: &Effect, operands: &[Expr], results: &[Variable]) {
        if effect.only_orders_registers() {
            return;
        }
        let operands = self.roots(operands);
        if let Effect::Fragments(op) = *effect {
            return self.fragments(op, &operands);
        }
        if let Effect::Helper(index) = *effect {
            return self.inline(&self.tree.helpers[index as usize], &operands, results);
        }
        if matches!(effect, Effect::Shuffle(_)) && self.builder.type_of(operands[1]).bits() == 64 {
            let value = self.wide_shuffle(effect, operands);
            return self.write(results, &[value]);
        }
        let types: Vec<Type> = if results.is_empty() {
            let given: Vec<Type> = operands.iter().map(|&it| self.builder.type_of(it)).collect();
            effect.result_types(&given, |id| &self.module.functions[id].interface)
        } else {
            results.iter().flat_map(|&it| &self.variables[it]).map(|&it| self.builder.register_type(it)).collect()
        };
        let values = self.builder.effect(effect.clone(), &types, &operands);
        self.write(results, &values);
    }

    fn inline(&mut self, helper: &Helper, arguments: &[Value], results: &[Variable]) {
        let (last, body) = helper.statements.split_last().expect("a helper ends with its `Return`");
        self.write(&helper.parameters, arguments);
        self.statements(body);
        let values = self.roots(&last.expressions());
        self.write(results, &values);
    }

    fn wide_shuffle(&mut self, effect: &Effect, mut operands: Values) -> Value {
        let ty = self.builder.type_of(operands[1]);
        let (bits, width) = (self.bitcast(operands[1], Type::I64), self.builder.constant(Type::I32, 32));
        let upper = self.builder.op(Op::Shr(Sign::Unsigned), Type::I64, &[bits, width]);
        let [high, low] = [upper, bits].map(|half| {
            operands[1] = self.builder.op(Op::Truncate, Type::I32, &[half]);
            self.builder.effect(effect.clone(), &[Type::I32], &operands)[0]
        });
        let whole = self.builder.op(Op::Pack, Type::I64, &[low, high]);
        self.bitcast(whole, ty)
    }

    fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        if self.builder.type_of(value) == ty { value } else { self.builder.op(Op::Bitcast, ty, &[value]) }
    }

    fn fragments(&mut self, op: MatrixOp, given: &[Value]) {
        let (arrays, scalars) = given.split_at(op.arrays().len());
        let (output, factors) = arrays.split_at(op.output().is_some().into());
        let mut operands = scalars.to_vec();
        for (&array, fragment) in factors.iter().chain(output).zip(op.inputs()) {
            for index in 0..fragment.length {
                let (access, address) = self.register_of(array, fragment.ty, index);
                operands.extend(self.builder.effect(Effect::Load(access), &[fragment.ty], &[address]));
            }
        }
        for (index, result) in
            self.builder.effect(Effect::Matrix(op), &op.result_types(), &operands).into_iter().enumerate()
        {
            let (access, address) = self.register_of(output[0], self.builder.type_of(result), index);
            self.builder.effect(Effect::Store(access), &[], &[address, result]);
        }
    }

    fn register_of(&mut self, array: Value, ty: Type, index: usize) -> (Access, Value) {
        let offset = self.builder.constant(Type::I64, index as u64 * u64::from(ty.bytes()));
        (Access::plain(Space::Local, ty), self.builder.op(Op::Add, Type::I64, &[array, offset]))
    }

    fn label(&mut self, label: Label) -> Block {
        *self.labels.entry(label).or_insert_with(|| self.builder.block())
    }

    fn enter(&mut self, block: Block) {
        self.builder.jump(block);
        self.builder.switch_to(block);
    }

    /// Ends the block and carries on in one that nothing reaches.
    fn leave(&mut self, terminator: Terminator) {
        self.builder.terminate(terminator);
        let unreachable = self.builder.block();
        self.builder.switch_to(unreachable);
    }

    /// The lanes of one statement's expressions, in a row.
    fn roots(&mut self, roots: &[Expr]) -> Values {
        let values = roots.iter().flat_map(|&root| self.expression(root)).collect();
        self.forget_since(0);
        values
    }

    fn forget_since(&mut self, mark: usize) {
        for expr in self.history.drain(mark..) {
            self.evaluated.remove(&expr);
        }
    }

    fn expression(&mut self, expr: Expr) -> Values {
        if let Some(values) = self.evaluated.get(&expr) {
            return values.clone();
        }
        let node = &self.tree.expressions[expr];
        let values = match (node.kind, &node.operands[..]) {
            (Kind::Op(Op::Select), &[condition, then, otherwise]) => {
                self.choose(node.ty, condition, [Some(then), Some(otherwise)])
            }
            (Kind::Op(Op::And), &[a, b]) if node.ty == Type::Bool => self.choose(node.ty, a, [Some(b), None]),
            (Kind::Op(Op::Or), &[a, b]) if node.ty == Type::Bool => self.choose(node.ty, a, [None, Some(b)]),
            _ => {
                let operands: Values = node.operands.iter().flat_map(|&operand| self.expression(operand)).collect();
                self.strict(expr, operands)
            }
        };
        self.evaluated.insert(expr, values.clone());
        self.history.push(expr);
        values
    }

    /// Evaluates one of two arms; a missing arm is the condition itself.
    fn choose(&mut self, ty: Type, condition: Expr, arms: [Option<Expr>; 2]) -> Values {
        let condition = self.expression(condition)[0];
        let result = self.builder.register(ty);
        let [then, otherwise, after] = std::array::from_fn(|_| self.builder.block());
        self.builder.branch(condition, then, otherwise);
        for (block, arm) in [then, otherwise].into_iter().zip(arms) {
            self.builder.switch_to(block);
            let mark = self.history.len();
            let value = arm.map_or(condition, |arm| self.expression(arm)[0]);
            self.forget_since(mark);
            self.builder.write(result, value);
            self.builder.jump(after);
        }
        self.builder.switch_to(after);
        [self.builder.read(result)][..].into()
    }

    fn strict(&mut self, expr: Expr, operands: Values) -> Values {
        let (node, facts) = (&self.tree.expressions[expr], &self.tree.facts);
        let non_negative = |at: usize| node.operands.get(at).is_some_and(|&it| facts[it].non_negative);
        let ty = node.ty;
        let value = match node.kind {
            Kind::Variable(variable) => {
                return self.variables[variable].iter().map(|&it| self.builder.read(it)).collect();
            }
            Kind::Load(access) => {
                return self.builder.effect(Effect::Load(access), &vec![ty; access.lanes.into()], &operands);
            }
            Kind::Vector => return operands,
            Kind::Op(Op::FunnelLeft) if ty == Type::I64 => {
                let (mask, back) =
                    (self.builder.constant(Type::I32, 63), self.builder.op(Op::Neg, Type::I32, &operands[2..]));
                let halves = [(Op::Shl, operands[2]), (Op::Shr(Sign::Unsigned), back)].map(|(op, count)| {
                    let count = self.builder.op(Op::And, Type::I32, &[count, mask]);
                    self.builder.op(op, ty, &[operands[0], count])
                });
                self.builder.op(Op::Or, ty, &halves)
            }
            Kind::Op(op) => {
                let claim = Claim {
                    no_overflow: facts[expr].no_overflow
                        && matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Abs),
                    count_in_range: facts[expr].count_in_range && matches!(op, Op::Shl | Op::Shr(_)),
                    non_negative: [0, 1].map(non_negative),
                };
                self.claimed(op, ty, &operands, claim)
            }
            Kind::Lane(lane) => operands[usize::from(lane)],
            Kind::Member(offset) => self.offset(operands[0], offset.into()),
            Kind::Element(size) => {
                let index = match self.builder.type_of(operands[1]).bits().cmp(&ty.bits()) {
                    std::cmp::Ordering::Less => {
                        let claim = Claim { non_negative: [non_negative(1), false], ..Claim::default() };
                        self.claimed(Op::Extend(Sign::Signed), ty, &operands[1..], claim)
                    }
                    std::cmp::Ordering::Equal => operands[1],
                    std::cmp::Ordering::Greater => self.builder.op(Op::Truncate, ty, &operands[1..]),
                };
                let size = self.builder.constant(ty, size.into());
                let offset = self.builder.op(Op::Mul, ty, &[index, size]);
                self.builder.op(Op::Add, ty, &[operands[0], offset])
            }
        };
        [value][..].into()
    }

    fn claimed(&mut self, op: Op, ty: Type, operands: &[Value], claim: Claim) -> Value {
        let value = self.builder.op(op, ty, operands);
        if claim != Claim::default() {
            self.claims.instructions[value] = claim;
            self.builder.keep(value);
        }
        value
    }

    fn offset(&mut self, address: Value, bytes: u64) -> Value {
        let ty = self.builder.type_of(address);
        let bytes = self.builder.constant(ty, bytes);
        self.builder.op(Op::Add, ty, &[address, bytes])
    }
}

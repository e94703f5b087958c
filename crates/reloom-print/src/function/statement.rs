//! Assignments and control flow.

use cranelift_entity::EntityRef;
use reloom_ir::tree::{Case, Expr, Loop, SourceType, Statement, StatementKind, Unroll, Variable};
use reloom_ir::{Effect, Op, Sign};

use super::Writer;
use super::scopes::{Plan, Step};
use crate::code::{Code, INT, plain};
use crate::layout::{Clause, Item};
use crate::{literal, types};

impl Writer<'_, '_> {
    pub(super) fn statements(&mut self, statements: &[Statement], plan: &Plan) {
        for (at, (statement, step)) in statements.iter().zip(&plan.0).enumerate() {
            self.lines = statement.lines.clone();
            let initialised = match &statement.kind {
                _ if self.has_labels => Vec::new(),
                StatementKind::Assign(_) | StatementKind::Effect { .. } => statement.targets().into_vec(),
                _ => Vec::new(),
            };
            for &variable in &step.declares {
                if !initialised.contains(&variable) || step.flow.reads.contains(&variable) {
                    self.declare(variable);
                }
            }
            match &statement.kind {
                // clang takes it that no path passes on a value that was never written.
                StatementKind::Assign(pairs)
                    if let [(variable, value)] = pairs[..]
                        && self.file.hip.is_none()
                        && self.variables[variable].is_none()
                        && self.tree.expressions.op(value) == Some(Op::Undefined)
                        && !plan.is_read_after(at, variable) =>
                {
                    self.declare(variable);
                }
                _ => self.statement(statement, step),
            }
        }
        plan.0.iter().flat_map(|step| &step.declares).for_each(|&variable| self.variables[variable] = None);
    }

    fn block(&mut self, statements: &[Statement], plan: &Plan) -> Vec<Item> {
        self.scoped(|this| this.statements(statements, plan))
    }

    fn clause(&mut self, head: String, statements: &[Statement], plan: &Plan) -> Clause {
        Clause::new(head, std::mem::take(&mut self.lines), self.block(statements, plan))
    }

    fn statement(&mut self, statement: &Statement, step: &Step) {
        match &statement.kind {
            StatementKind::Assign(pairs) => self.assign_all(pairs),
            StatementKind::Effect { effect, operands, results } => self.effect(effect, operands, results),
            StatementKind::If { condition, then, otherwise } => self.branch(*condition, [then, otherwise], step),
            StatementKind::Loop(it) => self.repeat(it, step),
            StatementKind::Switch { value, cases, default } => self.switch(*value, cases, default, step),
            StatementKind::Break => self.emit("break".into()),
            StatementKind::Continue => self.emit("continue".into()),
            StatementKind::Return(values) if let Some(helper) = self.helper => self.leave_helper(helper, values),
            StatementKind::Return(values) => {
                let types = self.interface.results.iter().map(|&ty| SourceType::Scalar(plain(ty)));
                let text = match values[..] {
                    [] => "return".into(),
                    [value] if self.interface.grouping.result.is_none() => {
                        format!("return {}", self.converted(value, &types.collect::<Vec<_>>()[0]).text)
                    }
                    // Braces forbid the conversions that an assignment makes.
                    _ => {
                        let values = values.iter().zip(&self.interface.results);
                        let values: Vec<String> =
                            values.map(|(&value, &ty)| self.typed(value, plain(ty)).text).collect();
                        format!("return {{{}}}", values.join(", "))
                    }
                };
                self.emit(text);
            }
            StatementKind::Goto(label) => self.emit(format!("goto label{}", label.index())),
            StatementKind::Label(label) => self.emit_declaration(format!("label{}:", label.index())),
        }
    }

    fn effect(&mut self, effect: &Effect, operands: &[Expr], results: &[Variable]) {
        if self.file.hip.is_some() && self.hip_effect(effect, operands, results) {
            return;
        }
        let result = results.first().copied();
        match effect {
            Effect::Load(access) => self.load_statement(*access, operands, result),
            Effect::Store(access) => self.store(*access, operands),
            Effect::Atomic(op, access) => self.atomic(*op, *access, operands, result),
            Effect::Fence(ordering, scope) => self.fence(*ordering, *scope),
            Effect::Sleep => {
                let nanoseconds = self.int_argument(operands[0]);
                self.emit(Code::call("__nanosleep", [nanoseconds], INT).text);
            }
            Effect::Barrier(kind, arrival) => self.barrier(*kind, *arrival, operands, results),
            Effect::Elect if results.len() < 2 => self.elect(operands[0], result),
            Effect::Elect => self.assembly(&crate::mnemonic::election(2), operands, results),
            Effect::Fragments(op) => self.fragments(*op, operands),
            Effect::Matrix(_) => unreachable!("recovery puts every fragment in an array"),
            Effect::Copy(step) => self.copy(*step, operands),
            Effect::Intrinsic(op) => self.intrinsic(*op, operands, result),
            Effect::Call(id) => self.call(*id, operands, results),
            Effect::Helper(index) => self.call_helper(*index as usize, operands, results),
            Effect::CallIndirect(grouping) => self.call_indirect(grouping, operands, results),
            Effect::Print => self.print(operands, result),
            Effect::Trap => self.emit("__trap()".into()),
            Effect::Exit => self.emit("asm volatile(\"exit;\")".into()),
            Effect::Assembly(assembly) => self.assembly(assembly, operands, results),
            _ => {
                let call = self.collective(effect, operands);
                self.deliver(call, result);
            }
        }
    }

    /// Assigns what an effect gives, or just performs it.
    pub(super) fn deliver(&mut self, code: Code, result: Option<Variable>) {
        let Some(variable) = result else { return self.emit(code.text) };
        let data = &self.tree.variables[variable];
        if data.is_embedded && matches!(code.ty, SourceType::Scalar(scalar) if scalar.ty == data.ty) {
            self.embedded = Some((variable, code));
            return;
        }
        let value = self.convert(code, &self.variable_type(variable));
        self.assign(variable, value);
    }

    fn assign(&mut self, variable: Variable, value: Code) {
        let is_declared = self.variables[variable].is_some();
        let text = self.assignment(variable, value);
        if is_declared { self.emit(text) } else { self.emit_declaration(text) }
    }

    /// Declares the variable too, if it is not in scope.
    fn assignment(&mut self, variable: Variable, value: Code) -> String {
        match &self.variables[variable] {
            Some(declared) => value.assigned_to(&declared.name),
            None => {
                let ty = match (self.variable_type(variable), &value.ty) {
                    (SourceType::Pointer { to, .. }, SourceType::Pointer { is_const, .. }) => {
                        types::pointer(*to, *is_const)
                    }
                    (ty, _) => ty,
                };
                format!("{} = {}", self.introduce(variable, ty), value.text)
            }
        }
    }

    /// The value for a variable. A pointer that is yet to be declared may turn out `const`.
    fn value_for(&mut self, variable: Variable, value: Expr) -> Code {
        match self.variable_type(variable) {
            SourceType::Pointer { to, .. } if self.variables[variable].is_none() => {
                self.converted(value, &types::pointer(*to, true))
            }
            ty => self.converted(value, &ty),
        }
    }

    pub(super) fn assign_all(&mut self, pairs: &[(Variable, Expr)]) {
        if let [(variable, value)] = *pairs {
            let value = self.value_for(variable, value);
            return self.assign(variable, value);
        }
        self.with_temporaries(|this| {
            let mut copies = Vec::new();
            for &(variable, value) in pairs {
                let ty = this.variable_type(variable);
                let (value, name) = (this.converted(value, &ty), this.file.namer.local("next"));
                let declaration = this.file.declaration(&ty, &name);
                this.emit_declaration(format!("{declaration} = {}", value.text));
                copies.push((variable, Code::atom(name, ty)));
            }
            copies.into_iter().for_each(|(variable, copy)| this.assign(variable, copy));
        });
    }

    fn branch(&mut self, condition: Expr, arms: [&[Statement]; 2], step: &Step) {
        let condition = self.value(condition, None);
        let is_inverted = arms[0].is_empty() && !arms[1].is_empty();
        let (first, condition) = if is_inverted { (1, condition.negated()) } else { (0, condition) };
        let mut clauses = vec![self.clause(format!("if ({})", condition.text), arms[first], &step.bodies[first])];
        if !is_inverted && !arms[1].is_empty() {
            let mut otherwise = self.clause("else".into(), arms[1], &step.bodies[1]);
            match &mut otherwise.body[..] {
                [Item::Control(chain)] if chain[0].head.starts_with("if ") => {
                    chain[0].head.insert_str(0, "else ");
                    clauses.append(chain);
                }
                _ => clauses.push(otherwise),
            }
        }
        self.items.push(Item::Control(clauses));
    }

    fn repeat(&mut self, it: &Loop, step: &Step) {
        match it.unroll {
            Unroll::Unspecified => {}
            Unroll::Fully => self.items.push(Item::line("#pragma unroll")),
            Unroll::By(factor) => self.items.push(Item::line(format!("#pragma unroll {factor}"))),
        }
        let scope = self.file.namer.enter_scope();
        let update = |this: &mut Self, pair: Option<(Variable, Expr)>| {
            pair.map_or(String::new(), |(variable, value)| {
                let value = this.value_for(variable, value);
                this.assignment(variable, value)
            })
        };
        let start = update(self, it.start);
        let condition = it.condition.map(|condition| self.value(condition, None).text);
        let advance = update(self, it.step);
        let spaced = |text: &str| if text.is_empty() { String::new() } else { format!(" {text}") };
        let item = match condition {
            Some(condition) if it.tests_last => Item::Braced(
                self.clause("do".into(), &it.body, &step.bodies[0]).looping(),
                format!(" while ({condition});"),
            ),
            _ => {
                let head = if it.start.is_some() || it.step.is_some() {
                    format!("for ({start};{};{})", spaced(&condition.unwrap_or_default()), spaced(&advance))
                } else {
                    format!("while ({})", condition.as_deref().unwrap_or("true"))
                };
                Item::Control(vec![self.clause(head, &it.body, &step.bodies[0]).looping()])
            }
        };
        self.items.push(item);
        self.file.namer.leave_scope(scope);
        if let Some((counter, _)) = it.start.filter(|_| step.owns_counter) {
            self.variables[counter] = None;
        }
    }

    fn switch(&mut self, value: Expr, cases: &[Case], default: &[Statement], step: &Step) {
        let ty = self.tree.expressions[value].ty;
        let value = self.integer(value, None);
        let value = self.widened(value);
        let sign = if ty.bits() < 32 && !value.is_signed_value { Sign::Unsigned } else { value.promoted().sign };
        let value = self.fit(value, sign);
        let lines = std::mem::take(&mut self.lines);
        let mut body = Vec::new();
        let label = |&bits: &u64| format!("case {}:", literal::integer(bits, ty, Some(sign)).text);
        let arms = cases.iter().map(|case| (case.values.iter().map(label).collect(), &case.body[..]));
        let fallback = (!default.is_empty()).then(|| (vec!["default:".to_owned()], default));
        for ((mut labels, statements), plan) in arms.chain(fallback).zip(&step.bodies) {
            let Some(head) = Vec::<String>::pop(&mut labels) else { continue };
            body.extend(labels.into_iter().map(Item::line));
            let mut clause = self.clause(head, statements, plan);
            let last = statements.last().map(|statement| &statement.kind);
            if !matches!(last, Some(StatementKind::Return(_) | StatementKind::Continue | StatementKind::Goto(_))) {
                clause.body.push(Item::Simple("break;".into(), Default::default()));
            }
            let declares = clause.body.iter().any(|item| matches!(item, Item::Line(..)));
            body.push(if declares { Item::Braced(clause, String::new()) } else { Item::Indented(clause) });
        }
        self.items.push(Item::Braced(Clause::new(format!("switch ({})", value.text), lines, body), String::new()));
    }
}

//! Statements: assignments, effects, branches and loops.

use reloom_ir::tree::{Case, Expr, Kind, Label, Loop, Statement, StatementKind, Unroll, Variable};
use reloom_ir::{Effect, Lines, Op, Sign, Symbol, Type};

use super::function::{Line, Place, Writer};
use super::operand::Operand;
use crate::ptx_types::arithmetic_type;

impl Writer<'_, '_> {
    pub(super) fn function(&mut self) {
        let statements = &self.tree.statements;
        let mut roots = Vec::new();
        Statement::walk(statements, &mut |statement| {
            roots.extend(statement.expressions());
            statement.targets().into_iter().for_each(|it| *self.assignments.entry(it).or_default() += 1);
            if let StatementKind::Label(label) = statement.kind {
                self.label(label);
            }
        });
        for expr in self.tree.expressions.reachable(roots) {
            match self.tree.expressions.op(expr) {
                Some(Op::Address(Symbol::Local(id))) if self.tree.locals[id].zeroed => self.clear_local(id),
                _ => {}
            }
        }
        self.statements(statements);
        if self.falls_through() {
            self.origin = Lines::default();
            self.emit("ret".into());
        }
    }

    /// Whether control can pass the last line.
    fn falls_through(&self) -> bool {
        match self.body.last().map(|(line, _)| line) {
            Some(Line::Branch { guard: None, .. }) => false,
            Some(Line::Instruction { guard: None, text }) => text != "ret",
            _ => true,
        }
    }

    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            self.origin = statement.lines.clone();
            self.afresh(|this| this.statement(statement));
        }
    }

    /// Evaluates expressions anew. Where there are labels a jump may pass any earlier code, so none is reused.
    fn afresh(&mut self, write: impl FnOnce(&mut Self)) {
        self.evaluated.clear();
        if self.labels.is_empty() { write(self) } else { self.isolated(write) }
    }

    fn block(&mut self, statements: &[Statement]) {
        let origin = self.origin.clone();
        self.skippable(|this| this.statements(statements));
        self.origin = origin;
    }

    fn label(&mut self, label: Label) -> Place {
        let new = self.place();
        *self.labels.entry(label).or_insert(new)
    }

    fn jump(&mut self, to: Place) {
        if self.falls_through() {
            self.push(Line::Branch { guard: None, to });
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match &statement.kind {
            StatementKind::Assign(pairs) => self.assign(pairs),
            StatementKind::Effect { effect, operands, results } => self.effect(effect, operands, results),
            StatementKind::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            StatementKind::Loop(it) => self.repeat(it),
            StatementKind::Switch { value, cases, default } => self.switch(*value, cases, default),
            StatementKind::Break | StatementKind::Continue => {
                let places = self.loops.last().expect("`break` and `continue` stand inside a loop");
                self.jump(places[usize::from(statement.kind == StatementKind::Break)]);
            }
            StatementKind::Return(values) => self.leave(values),
            StatementKind::Goto(label) => self.jump(self.labels[label]),
            StatementKind::Label(label) => self.push(Line::Label(self.labels[label])),
        }
    }

    fn assign(&mut self, pairs: &[(Variable, Expr)]) {
        let start = self.body.len();
        if let [(variable, leaf)] = *pairs
            && self.tree.expressions[leaf].operands.is_empty()
            && let [value] = self.lanes(leaf)[..]
            && self.share(variable, value)
        {
            return;
        }
        let targets: Vec<Operand> = pairs.iter().flat_map(|&(target, _)| self.variable(target)).collect();
        match (pairs, pairs.first().map(|&(_, value)| &self.tree.expressions[value])) {
            // A wider load is several instructions, and the first could overwrite the address.
            ([(_, load)], Some(node))
                if let Kind::Load(access) = node.kind
                    && access.bytes() <= 16 =>
            {
                self.on_behalf_of(*load, |this| this.load(access, &node.operands, Some(targets)));
            }
            _ => {
                let values: Vec<Operand> = pairs.iter().flat_map(|&(_, value)| self.lanes(value)).collect();
                if targets.len() != 1 || !self.redirect(values[0], targets[0], start) {
                    self.copy_all(&targets.into_iter().zip(values).collect::<Vec<_>>());
                }
            }
        }
        pairs.iter().for_each(|&(target, _)| self.assigned(target));
    }

    /// Does the `(to, from)` moves as if all at once.
    pub(super) fn copy_all(&mut self, moves: &[(Operand, Operand)]) {
        let sources: Vec<Operand> =
            moves.iter().enumerate().map(|(at, &(_, from))| self.saved_from(from, &moves[..at])).collect();
        moves.iter().zip(sources).for_each(|(&(to, _), from)| self.copy(to, from));
    }

    /// The value, in another register if one of the moves would overwrite it.
    fn saved_from(&mut self, value: Operand, moves: &[(Operand, Operand)]) -> Operand {
        match value.register() {
            Some(register) if moves.iter().any(|&(to, from)| to == Operand::Register(register) && to != from) => {
                let saved = Operand::Register(self.temporary_in(register.bank));
                self.copy(saved, value);
                saved
            }
            _ => value,
        }
    }

    /// Where an instruction puts a result that may not be wanted.
    pub(super) fn result_or_spare(&mut self, result: Option<Operand>, ty: Type) -> Operand {
        result.unwrap_or_else(|| Operand::Register(self.temporary(ty)))
    }

    fn effect(&mut self, effect: &Effect, operands: &[Expr], results: &[Variable]) {
        let into: Vec<Operand> = results.iter().flat_map(|&it| self.variable(it)).collect();
        let result = into.first().copied();
        match effect {
            Effect::Load(access) => drop(self.load(*access, operands, result.map(|_| into))),
            Effect::Store(access) => self.store(*access, operands),
            Effect::Atomic(op, access) => self.atomic(*op, *access, operands, &into),
            Effect::Sleep => {
                let nanoseconds = self.value(operands[0]);
                self.emit(format!("nanosleep.u32 {nanoseconds}"));
            }
            Effect::Fence(ordering, scope) => self.fence(*ordering, *scope),
            Effect::Barrier(kind, arrival) => self.barrier(*kind, *arrival, operands, result),
            Effect::WarpSync
            | Effect::Shuffle(_)
            | Effect::Vote(_)
            | Effect::ActiveMask
            | Effect::MatchAny
            | Effect::Reduce(_) => self.collective(effect, operands, result),
            Effect::Elect => self.assembly(&crate::mnemonic::election(into.len()), operands, &into),
            Effect::Call(id) => self.call(*id, operands, &into),
            Effect::CallIndirect(grouping) => {
                let types: Vec<Type> = results.iter().map(|&it| self.tree.variables[it].ty).collect();
                self.call_indirect(grouping, operands, &types, &into)
            }
            Effect::Fragments(op) => self.fragments(*op, operands),
            Effect::Matrix(_) => unreachable!("recovery puts every fragment in an array"),
            Effect::Helper(_) => unreachable!("nothing is outlined for PTX"),
            Effect::Wave(_) => drop(self.refuse("an operation of an AMD wave")),
            Effect::Copy(step) => self.copy_asynchronously(*step, operands),
            Effect::Intrinsic(op) => self.intrinsic(*op, operands, result),
            Effect::Print => self.print(operands, &into),
            Effect::Trap => self.emit("trap".into()),
            Effect::Exit => self.emit("exit".into()),
            Effect::Assembly(assembly) => self.assembly(assembly, operands, &into),
        }
        results.iter().for_each(|&it| self.assigned(it));
    }

    fn branch(&mut self, condition: Expr, then: &[Statement], otherwise: &[Statement]) {
        let condition = self.condition(condition);
        let (condition, then, otherwise) =
            if then.is_empty() { (condition.negated(), otherwise, then) } else { (condition, then, otherwise) };
        let (skip, start) = (self.place(), self.body.len());
        self.push(Line::Branch { guard: Some(condition.negated()), to: skip });
        self.block(then);
        if otherwise.is_empty() {
            if !self.guard_instead(start, condition) {
                self.push(Line::Label(skip));
            }
            return;
        }
        let after = self.place();
        self.jump(after);
        self.push(Line::Label(skip));
        self.block(otherwise);
        self.push(Line::Label(after));
    }

    /// Replaces the branch on line `start` with a guard, if it skips only one instruction.
    fn guard_instead(&mut self, start: usize, condition: Operand) -> bool {
        let [(_, tested), (skipped, origin)] = &mut self.body[start..] else { return false };
        match skipped {
            Line::Branch { guard: guard @ None, .. } | Line::Instruction { guard: guard @ None, .. } => {
                *guard = Some(condition)
            }
            Line::Computation { opcode, result, sources } => {
                *skipped = Line::Instruction { guard: Some(condition), text: format!("{opcode} {result}, {sources}") }
            }
            _ => return false,
        }
        origin.merge(tested);
        self.body.remove(start);
        true
    }

    /// Whether a counted loop is sure to pass its first test.
    fn is_entered(&self, it: &Loop) -> Option<bool> {
        let (expressions, (counter, start), condition) = (&self.tree.expressions, it.start?, it.condition?);
        let (Op::Compare(relation, sign), &[left, bound]) =
            (expressions.op(condition)?, &expressions[condition].operands[..])
        else {
            return None;
        };
        let number = |expr: Expr| Some(self.type_of(expr).number(expressions.as_constant(expr)?, sign));
        Some(expressions.as_variable(left)? == counter && relation.holds(number(start)?, number(bound)?))
    }

    fn repeat(&mut self, it: &Loop) {
        self.assign(it.start.as_slice());
        let mut assigned: Vec<Variable> = it.step.iter().map(|&(counter, _)| counter).collect();
        Statement::walk(&it.body, &mut |statement| assigned.extend(statement.targets()));
        assigned.iter().for_each(|&variable| self.assigned(variable));
        let tests_last = it.tests_last || self.is_entered(it) == Some(true);
        let [head, step, after] = std::array::from_fn(|_| self.place());
        let test = |this: &mut Self, condition: Expr, stays: bool, to: Place| {
            this.afresh(|this| {
                let condition = this.condition(condition);
                this.push(Line::Branch { guard: Some(if stays { condition } else { condition.negated() }), to });
            })
        };
        self.push(Line::Label(head));
        if it.unroll == Unroll::By(1) {
            self.push(Line::Directive(".pragma \"nounroll\";".into()));
        }
        self.skippable(|this| {
            it.condition.into_iter().filter(|_| !tests_last).for_each(|condition| test(this, condition, false, after));
            this.loops.push([step, after]);
            this.block(&it.body);
            this.loops.pop();
            this.push(Line::Label(step));
            this.afresh(|this| this.assign(it.step.as_slice()));
            match it.condition.filter(|_| tests_last) {
                Some(condition) => test(this, condition, true, head),
                None => this.jump(head),
            }
        });
        self.push(Line::Label(after));
    }

    fn switch(&mut self, value: Expr, cases: &[Case], default: &[Statement]) {
        let (ty, value) = (self.type_of(value), self.value(value));
        let (value, after) = (self.whole_byte(value, ty, Sign::Unsigned), self.place());
        let places: Vec<Place> = cases.iter().map(|_| self.place()).collect();
        self.skippable(|this| {
            for (case, &to) in cases.iter().zip(&places) {
                for &bits in &case.values {
                    let opcode = format!("setp.eq.{}", arithmetic_type(ty, Sign::Signed));
                    let matches = this.compute(opcode, Type::Bool, &[value, Operand::Literal(ty, bits)]);
                    this.push(Line::Branch { guard: Some(matches), to });
                }
            }
        });
        self.block(default);
        for (case, place) in cases.iter().zip(places) {
            self.jump(after);
            self.push(Line::Label(place));
            self.block(&case.body);
        }
        self.push(Line::Label(after));
    }
}

//! Checks that a tree is well formed: types agree, jumps have somewhere to go, and no variable is read where no path
//! has assigned it.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{Expr, Helper, Kind, Label, Loop, Statement, StatementKind, Tree, Variable};
use crate::{Diagnostic, Effect, Interface, Op, Type, graph};

/// The first fault in `tree`, as the body of a function of `module` with this interface.
pub fn verify(module: &graph::Module, interface: &Interface, tree: &Tree) -> Result<(), Diagnostic> {
    let check = |statements: &[Statement], helper: Option<&Helper>| {
        let mut labels = FxHashSet::default();
        Statement::walk(statements, &mut |statement| {
            if let StatementKind::Label(label) = statement.kind {
                labels.insert(label);
            }
        });
        let (results, is_assigned, is_checked, trail) = Default::default();
        let line = interface.line;
        let mut verifier =
            Verifier { module, interface, tree, results, labels, is_assigned, is_checked, trail, loops: 0, line };
        verifier.results = helper.map_or(interface.results.clone(), |it| verifier.variable_types(&it.results));
        helper.iter().flat_map(|it| &it.parameters).for_each(|&it| verifier.assign(it));
        if !verifier.labels.is_empty() {
            verifier.assign_all_in(statements);
        }
        verifier.statements(statements).map_err(|what| Diagnostic::at_line(verifier.line, what))
    };
    tree.helpers.iter().try_for_each(|it| check(&it.statements, Some(it)))?;
    check(&tree.statements, None)
}

type Verified = Result<(), String>;

/// What is learnt on the way down a path, and forgotten for a sibling.
#[derive(Clone, Copy)]
enum Fact {
    Assigned(Variable),
    Checked(Expr),
}

struct Verifier<'a> {
    module: &'a graph::Module,
    interface: &'a Interface,
    tree: &'a Tree,
    /// What a `Return` gives.
    results: Vec<Type>,
    labels: FxHashSet<Label>,
    /// On some path to the current statement.
    is_assigned: SecondaryMap<Variable, bool>,
    is_checked: SecondaryMap<Expr, bool>,
    trail: Vec<Fact>,
    /// How many are round the current statement.
    loops: usize,
    line: u32,
}

fn require(holds: bool, what: impl FnOnce() -> String) -> Verified {
    if holds { Ok(()) } else { Err(what()) }
}

impl Verifier<'_> {
    fn assign(&mut self, variable: Variable) {
        if !std::mem::replace(&mut self.is_assigned[variable], true) {
            self.trail.push(Fact::Assigned(variable));
        }
    }

    fn assign_all_in(&mut self, statements: &[Statement]) {
        Statement::walk(statements, &mut |statement| statement.targets().into_iter().for_each(|it| self.assign(it)));
    }

    fn statements(&mut self, statements: &[Statement]) -> Verified {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Verified {
        if statement.lines.first() != 0 {
            self.line = statement.lines.first();
        }
        if let StatementKind::Loop(it) = &statement.kind {
            return self.repeat(it);
        }
        statement.expressions().into_iter().try_for_each(|expr| self.expression(expr))?;
        match &statement.kind {
            StatementKind::Assign(pairs) => pairs.iter().try_for_each(|&pair| self.assignment(pair))?,
            StatementKind::Effect { effect, operands, results } => {
                require(self.accepts(effect, operands, results), || format!("{effect:?} has the wrong types"))?;
                results.iter().for_each(|&result| self.assign(result));
            }
            StatementKind::If { condition, .. } => self.condition(*condition)?,
            StatementKind::Switch { value, .. } => {
                require(self.tree.expressions[*value].ty.is_integer(), || "a switch is not on an integer".into())?;
            }
            StatementKind::Break | StatementKind::Continue => {
                require(self.loops > 0, || "`break` or `continue` stands outside any loop".into())?;
            }
            StatementKind::Return(values) => {
                require(self.types(values) == self.results, || "a result has the wrong type".into())?;
            }
            StatementKind::Goto(label) => require(self.labels.contains(label), || format!("there is no {label}"))?,
            StatementKind::Loop(_) | StatementKind::Label(_) => {}
        }
        self.arms(&statement.bodies())
    }

    /// No arm sees what another assigns, and what follows sees all.
    fn arms(&mut self, arms: &[&Vec<Statement>]) -> Verified {
        let (start, mut assigned) = (self.trail.len(), Vec::new());
        for arm in arms {
            self.statements(arm)?;
            for fact in self.trail.drain(start..) {
                match fact {
                    Fact::Checked(expr) => self.is_checked[expr] = false,
                    Fact::Assigned(variable) => {
                        self.is_assigned[variable] = false;
                        assigned.push(variable);
                    }
                }
            }
        }
        assigned.into_iter().for_each(|variable| self.assign(variable));
        Ok(())
    }

    fn repeat(&mut self, it: &Loop) -> Verified {
        if let Some(start) = it.start {
            self.expression(start.1)?;
            self.assignment(start)?;
        }
        // The first test comes before any way round the loop.
        it.condition.filter(|_| !it.tests_last).into_iter().try_for_each(|test| self.expression(test))?;
        self.assign_all_in(&it.body);
        self.loops += 1;
        self.statements(&it.body)?;
        self.loops -= 1;
        if let Some(step) = it.step {
            self.expression(step.1)?;
            self.assignment(step)?;
        }
        it.condition.into_iter().try_for_each(|test| self.expression(test).and_then(|()| self.condition(test)))
    }

    fn condition(&self, condition: Expr) -> Verified {
        require(self.types(&[condition]) == [Type::Bool], || "a condition is not a `Bool`".into())
    }

    fn assignment(&mut self, (variable, value): (Variable, Expr)) -> Verified {
        self.assign(variable);
        require(self.variable_types(&[variable]) == self.types(&[value]), || format!("{variable} gets the wrong type"))
    }

    fn lanes(&self, expr: Expr) -> usize {
        let node = &self.tree.expressions[expr];
        match node.kind {
            Kind::Variable(variable) => self.tree.variables[variable].lanes.into(),
            Kind::Load(access) => access.lanes.into(),
            Kind::Vector => node.operands.len(),
            _ => 1,
        }
    }

    /// One for each lane.
    fn types(&self, exprs: &[Expr]) -> Vec<Type> {
        exprs.iter().flat_map(|&it| std::iter::repeat_n(self.tree.expressions[it].ty, self.lanes(it))).collect()
    }

    fn variable_types(&self, variables: &[Variable]) -> Vec<Type> {
        let each = variables.iter().map(|&it| &self.tree.variables[it]);
        each.flat_map(|it| std::iter::repeat_n(it.ty, it.lanes.into())).collect()
    }

    fn accepts(&self, effect: &Effect, operands: &[Expr], results: &[Variable]) -> bool {
        let operands = self.types(operands);
        let results = match results {
            [] => effect.result_types(&operands, |id| &self.module.functions[id].interface),
            _ => self.variable_types(results),
        };
        match effect {
            Effect::Call(id) => self.module.functions[*id].interface.accepts(&results, &operands),
            Effect::Helper(index) => self.tree.helpers.get(*index as usize).is_some_and(|it| {
                operands == self.variable_types(&it.parameters) && results == self.variable_types(&it.results)
            }),
            Effect::Fragments(op) => operands.len() == op.arrays().len() + op.scalars().len(),
            Effect::Shuffle(_) if matches!(results[..], [ty] if ty.bits() == 64) => {
                operands == [Type::I32, results[0], Type::I32, Type::I32]
            }
            _ => effect.accepts(&results, &operands),
        }
    }

    fn expression(&mut self, root: Expr) -> Verified {
        let expressions = &self.tree.expressions;
        for expr in expressions.search_where([root], |it| !self.is_checked[it]) {
            let node = &expressions[expr];
            require(self.is_well_typed(expr), || {
                format!("{:?} cannot make {:?} of {:?}", node.kind, node.ty, self.types(&node.operands))
            })?;
            if let Kind::Variable(variable) = node.kind {
                require(self.is_assigned[variable], || format!("{variable} is read where no path assigns it"))?;
            }
            self.is_checked[expr] = true;
            self.trail.push(Fact::Checked(expr));
        }
        Ok(())
    }

    fn is_well_typed(&self, expr: Expr) -> bool {
        let node = &self.tree.expressions[expr];
        let (ty, operands) = (node.ty, self.types(&node.operands));
        let is_address = matches!(ty, Type::I32 | Type::I64);
        match node.kind {
            Kind::Op(Op::Parameter(index)) => {
                self.interface.parameters.get(index as usize).and_then(|it| it.ty()) == Some(ty)
            }
            Kind::Op(Op::FunnelLeft) if ty == Type::I64 => {
                operands == [ty, ty, Type::I32] && node.operands[0] == node.operands[1]
            }
            Kind::Op(op) => operands.len() == node.operands.len() && op.accepts(ty, &operands),
            Kind::Variable(variable) => self.tree.variables[variable].ty == ty,
            Kind::Load(access) => access.is_plain() && access.ty == ty && operands == [access.space.address_type()],
            Kind::Vector => matches!(node.operands.len(), 2 | 4) && operands == vec![ty; node.operands.len()],
            Kind::Lane(lane) => node.operands.len() == 1 && operands.get(usize::from(lane)) == Some(&ty),
            Kind::Element(_) => is_address && matches!(operands[..], [base, Type::I32 | Type::I64] if base == ty),
            Kind::Member(_) => is_address && operands == [ty],
        }
    }
}

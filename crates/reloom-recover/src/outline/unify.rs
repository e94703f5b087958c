//! Generalises runs of statements of one shape to a helper, with a parameter for each leaf that is not its own.

use reloom_analysis::{Code, assigned_in};
use reloom_ir::tree::{Expr, Facts, Helper, Kind, SourceType, Statement, StatementKind, Variable, VariableData};
use reloom_ir::{Effect, Op, Space, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::MOST_PARAMETERS;
use super::liveness::{Exposure, overwrites};
use super::shapes::is_leaf;
use crate::types::declare::SharedTypes;

pub struct Copy<'s> {
    pub statements: &'s [Statement],
    pub is_in_loop: bool,
}

pub struct Outlined {
    pub helper: Helper,
    /// One for each copy.
    pub calls: Vec<Call>,
    /// How many parameters stand for constants.
    pub constants: usize,
}

pub struct Call {
    pub operands: Vec<Expr>,
    pub results: Vec<Variable>,
}

/// What stands at one place, in each copy.
type Column = Vec<Expr>;

struct Unifier<'a, 'm> {
    code: &'a mut Code<'m>,
    shared: &'a SharedTypes,
    copies: &'a [Copy<'a>],
    /// The variables that each copy assigns.
    assigned: Vec<FxHashSet<Variable>>,
    /// The nodes of the statements that are in no copy.
    outside: FxHashSet<Expr>,
    done: FxHashMap<Column, Expr>,
    /// The helper's variables, in the order in which they were met.
    variables: Vec<(Variable, Column)>,
    /// For each copy, the variables that it writes and the local arrays that have been met.
    claimed: FxHashSet<(usize, Expr)>,
}

/// `whole` is the function that holds the copies.
pub fn unify(code: &mut Code, whole: &[Statement], copies: &[Copy], shared: &SharedTypes) -> Option<Outlined> {
    let mut roots = Vec::new();
    collect_outside(whole, copies, &mut roots);
    let (outside, assigned) = (code.reachable(roots), copies.iter().map(|it| assigned_in(it.statements)).collect());
    let (done, variables, claimed) = Default::default();
    let outside = outside.into_iter().collect();
    let mut unifier = Unifier { code, shared, copies, assigned, outside, done, variables, claimed };
    let statements = unifier.list(&copies.iter().map(|it| it.statements).collect::<Vec<_>>())?;
    unifier.finish(statements)
}

fn collect_outside(statements: &[Statement], copies: &[Copy], roots: &mut Vec<Expr>) {
    let is_copied = |it: &Statement| copies.iter().any(|copy| copy.statements.as_ptr_range().contains(&&raw const *it));
    for statement in statements.iter().filter(|it| !is_copied(it)) {
        roots.extend(statement.expressions());
        statement.bodies().into_iter().for_each(|body| collect_outside(body, copies, roots));
    }
}

impl Unifier<'_, '_> {
    fn list(&mut self, lists: &[&[Statement]]) -> Option<Vec<Statement>> {
        (0..lists[0].len()).map(|at| self.statement(&lists.iter().map(|it| &it[at]).collect::<Vec<_>>())).collect()
    }

    fn statement(&mut self, copies: &[&Statement]) -> Option<Statement> {
        let mut new = copies[0].clone();
        copies.iter().for_each(|it| new.lines.merge(&it.lines));
        // The width of a shuffle and the number of a barrier are spelt as literals.
        let takes_literals =
            matches!(&new.kind, StatementKind::Effect { effect, .. } if !matches!(effect, Effect::Store(_)));
        for (at, root) in new.expressions_mut().into_iter().enumerate() {
            let column: Column = copies.iter().map(|it| it.expressions()[at]).collect();
            if takes_literals && column.iter().any(|&it| it != column[0]) && self.has_constant(&column) {
                return None;
            }
            *root = self.expression(column)?;
        }
        for (at, target) in new.targets_mut().into_iter().enumerate() {
            let column = copies.iter().map(|it| self.code.read(it.targets()[at])).collect();
            let read = self.expression(column)?;
            *target = self.code.as_variable(read)?;
        }
        for (at, body) in new.bodies_mut().into_iter().enumerate() {
            *body = self.list(&copies.iter().map(|it| &it.bodies()[at][..]).collect::<Vec<_>>())?;
        }
        Some(new)
    }

    fn has_constant(&self, column: &[Expr]) -> bool {
        column.iter().any(|&it| self.code.as_bits(it).is_some())
    }

    fn expression(&mut self, column: Column) -> Option<Expr> {
        if let Some(&known) = self.done.get(&column) {
            return Some(known);
        }
        let node = self.code[column[0]].clone();
        let new = if is_leaf(self.code, column[0]) {
            self.leaf(&column)?
        } else {
            let operand = |at: usize| self.expression(column.iter().map(|&it| self.code[it].operands[at]).collect());
            let operands: Vec<Expr> = (0..node.operands.len()).map(operand).collect::<Option<_>>()?;
            // Unsimplified, so that each node stands for the copies' and may have their facts.
            self.code.intern(node.kind, node.ty, &operands)
        };
        let tree = &mut self.code.tree;
        for &old in column.iter().filter(|&&it| it != new) {
            let lines = tree.expressions.lines(old).clone();
            tree.expressions.add_lines(new, &lines);
        }
        let both = |a: Facts, b: Facts| Facts {
            non_negative: a.non_negative && b.non_negative,
            no_overflow: a.no_overflow && b.no_overflow,
            count_in_range: a.count_in_range && b.count_in_range,
        };
        tree.facts[new] = column.iter().map(|&it| tree.facts[it]).reduce(both)?;
        self.done.insert(column, new);
        Some(new)
    }

    fn leaf(&mut self, column: &Column) -> Option<Expr> {
        let is_assigned = |(assigned, &it): (&FxHashSet<Variable>, &Expr)| {
            self.code.as_variable(it).is_some_and(|it| assigned.contains(&it))
        };
        let assigned = self.assigned.iter().zip(column).filter(|&it| is_assigned(it)).count();
        let is_everywhere = match self.code.op_of(column[0]) {
            Some(Op::Address(Symbol::Global(id))) => self.code.module.globals[id].space != Space::Shared,
            op => matches!(op, Some(Op::Constant(_) | Op::Undefined | Op::Builtin(_))),
        };
        if is_everywhere && column.iter().all(|&it| it == column[0]) {
            return Some(column[0]);
        }
        let is_scratch = self.is_scratch(column);
        let is_array = |&it: &Expr| matches!(self.code.op_of(it), Some(Op::Address(Symbol::Local(_))));
        // What a copy writes must correspond one to one, where two parameters may well be one value.
        let may_be_written = assigned > 0 || column.iter().any(is_array);
        if ![0, column.len()].contains(&assigned)
            || may_be_written && !column.iter().enumerate().all(|(at, &it)| self.claimed.insert((at, it)))
        {
            return None;
        }
        if let Some(Op::Address(Symbol::Local(id))) = self.code.op_of(column[0]).filter(|_| is_scratch) {
            let own = self.code.tree.locals.push(self.code.tree.locals[id].clone());
            return Some(self.code.intern(Kind::Op(Op::Address(Symbol::Local(own))), self.code.ty(column[0]), &[]));
        }
        let each: Vec<VariableData> = column.iter().map(|&it| self.declaration(it)).collect::<Option<_>>()?;
        let signature = &self.code.tree.signature;
        let origin = |it: &VariableData| {
            it.points_into.map(|at| (&signature.parameters[at as usize].ty, signature.restricted.contains(&at)))
        };
        if each.iter().any(|it| it.pointee != each[0].pointee || origin(it) != origin(&each[0])) {
            return None;
        }
        let variable = self.code.tree.variables.push(each[0].clone());
        self.variables.push((variable, column.clone()));
        Some(self.code.read(variable))
    }

    /// Whether they are like local arrays that carry nothing into a copy or out of one.
    fn is_scratch(&self, column: &Column) -> bool {
        let array = |it: Expr| match self.code.op_of(it)? {
            Op::Address(Symbol::Local(id)) => {
                Some(&self.code.tree.locals[id]).map(|it| (it.layout, &it.declaration.ty))
            }
            _ => None,
        };
        array(column[0]).is_some()
            && column.iter().all(|&it| {
                array(it) == array(column[0])
                    && !self.outside.contains(&it)
                    && self.copies.iter().all(|copy| overwrites(self.code, copy.statements, it))
            })
    }

    /// A variable that can hold the leaf.
    fn declaration(&self, leaf: Expr) -> Option<VariableData> {
        let (code, plain) =
            (&*self.code, VariableData { lanes: self.code.lanes(leaf), ..VariableData::new(self.code.ty(leaf)) });
        let pointer = |ty: &SourceType, name: &str| VariableData {
            name: name.into(),
            pointee: Some(if let SourceType::Array(element, _) = ty { (**element).clone() } else { ty.clone() }),
            ..plain.clone()
        };
        let data = match code[leaf].kind {
            Kind::Variable(variable) => code.tree.variables[variable].clone(),
            Kind::Op(Op::Parameter(index)) => match &code.tree.signature.parameters[index as usize].ty {
                SourceType::Pointer { to, .. } => {
                    VariableData { pointee: Some((**to).clone()), points_into: Some(index), ..plain }
                }
                SourceType::Scalar(scalar) => VariableData { sign: scalar.sign, ..plain },
                _ => return None,
            },
            Kind::Op(Op::Address(Symbol::Local(id))) => pointer(&code.tree.locals[id].declaration.ty, ""),
            Kind::Op(Op::Address(Symbol::Global(id))) if code.module.globals[id].space == Space::Shared => {
                let shape = code.hints.shapes.iter().find(|(own, _)| *own == id).map(|(_, ty)| ty);
                let declared = self.shared.globals.get(id)?;
                pointer(shape.unwrap_or(&declared.ty), &declared.name)
            }
            Kind::Op(Op::Address(_)) => return None,
            _ => plain,
        };
        (data.pointee.is_some() || !code.holds_pointer(leaf)).then_some(data)
    }

    /// Chooses the parameters and the results.
    fn finish(self, mut statements: Vec<Statement>) -> Option<Outlined> {
        let (code, written) = (self.code, assigned_in(&statements));
        let exposure = Exposure::of(code, &statements);
        // What one call reads, another may have written, and so may the same one round a loop.
        let passed = self.variables.iter().filter(|(it, _)| exposure.read.contains(it));
        let passed: FxHashSet<(usize, Expr)> =
            passed.flat_map(|(_, column)| column.iter().copied().enumerate()).collect();
        let is_needed = |(at, leaf): (usize, &Expr)| {
            let is_passed =
                |other: usize| passed.contains(&(other, *leaf)) && (other != at || self.copies[at].is_in_loop);
            self.outside.contains(leaf) || (0..self.copies.len()).any(is_passed)
        };
        let is_result = |(variable, column): &&(Variable, Column)| {
            written.contains(variable) && column.iter().enumerate().any(is_needed)
        };
        let results: Vec<&(Variable, Column)> = self.variables.iter().filter(is_result).collect();
        let is_parameter = |it: &&(Variable, Column)| {
            exposure.read.contains(&it.0) || is_result(it) && !exposure.assigned.contains(&it.0)
        };
        let parameters: Vec<&(Variable, Column)> = self.variables.iter().filter(is_parameter).collect();
        let is_plain = |(it, _): &&(Variable, Column)| {
            (&code.tree.variables[*it].pointee, code.tree.variables[*it].lanes) == (&None, 1)
        };
        if parameters.len() + results.len() > MOST_PARAMETERS || !results.iter().all(is_plain) {
            return None;
        }
        let call = |at: usize| Call {
            operands: parameters.iter().map(|(_, column)| column[at]).collect(),
            results: results.iter().filter_map(|(_, column)| code.as_variable(column[at])).collect(),
        };
        let calls = (0..self.copies.len()).map(call).collect();
        let constants =
            parameters.iter().filter(|(_, column)| column.iter().any(|&it| code.as_bits(it).is_some())).count();
        let [parameters, results] = [parameters, results].map(|all| all.iter().map(|(it, _)| *it).collect::<Vec<_>>());
        let mut last = Statement::from(StatementKind::Return(results.iter().map(|&it| code.read(it)).collect()));
        if let ([result], Some(Statement { kind: StatementKind::Assign(pairs), lines })) =
            (&results[..], statements.last())
            && let [(target, value)] = pairs[..]
            && target == *result
        {
            last = Statement { kind: StatementKind::Return(vec![value]), lines: lines.clone() };
            statements.pop();
        }
        statements.push(last);
        Some(Outlined { helper: Helper { name: String::new(), parameters, results, statements }, calls, constants })
    }
}

//! The tree's text form, for dumps and for tests of passes. It has all that a tree computes, and no names or facts.
//!
//! ```text
//! kernel fill(Pointer, Scalar(I32))
//! var x0:I32
//!   for x0 = 0; Compare(Lt,Signed)[x0, Parameter(1)]; x0 = Add[x0, 1]
//!     Store(space:Global,ty:F32,lanes:1)[Element(4)[Parameter(0):I64, x0], 1.5:F32]
//! ```
//!
//! Operations are spelt as in the graph's text. A type stands after a colon unless it is the [`usual_type`].
//! Indentation nests statements. `x0 = 1 | x1 = 2` assigns both at once, and `let e7 = ...` names an expression.
//! Each helper follows the function, after a line such as `helper x2 x3 -> x4`.

use std::collections::BTreeSet;
use std::fmt;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::{Expr, Kind, Statement, StatementKind, Tree, Unroll, Variable};
use crate::graph::spell;
use crate::{Op, Type, eval};

/// An expression of more nodes than this is defined once, by a `let`.
const LONGEST_INLINE: usize = 48;

pub(super) fn usual_type(kind: Kind, operands: &[Type]) -> Type {
    match (kind, operands) {
        (Kind::Load(access), _) => access.ty,
        (Kind::Op(Op::Compare(..) | Op::FCompare(_)), _) => Type::Bool,
        (Kind::Op(Op::Select), &[_, ty, _]) | (_, &[ty, ..]) => ty,
        _ => Type::I32,
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (mut roots, mut variables) = (Vec::new(), BTreeSet::new());
        for body in self.bodies() {
            Statement::walk(body, &mut |statement| {
                roots.extend(statement.expressions());
                variables.extend(statement.targets());
            });
        }
        variables.extend(self.helpers.iter().flat_map(|it| it.parameters.iter().chain(&it.results)));
        let nodes = self.expressions.reachable(roots);
        variables.extend(nodes.iter().filter_map(|&it| self.expressions.as_variable(it)));
        for array in self.locals.values() {
            writeln!(f, "local {}{}", spell(&array.layout), if array.zeroed { " zeroed" } else { "" })?;
        }
        let declare = |&variable: &Variable| match &self.variables[variable] {
            data if data.lanes == 1 => format!(" {variable}:{:?}", data.ty),
            data => format!(" {variable}:{:?}x{}", data.ty, data.lanes),
        };
        if !variables.is_empty() {
            writeln!(f, "var{}", variables.iter().map(declare).collect::<String>())?;
        }
        let (mut texts, mut named): (FxHashMap<Expr, (String, usize)>, usize) = Default::default();
        for expr in nodes {
            let (operands, sizes): (Vec<&str>, Vec<usize>) = self.expressions[expr]
                .operands
                .iter()
                .map(|it| &texts[it])
                .map(|(text, size)| (&text[..], size))
                .unzip();
            let (text, size) = (self.node_text(expr, &operands), 1 + sizes.iter().sum::<usize>());
            if size > LONGEST_INLINE {
                writeln!(f, "let e{named} = {text}")?;
                texts.insert(expr, (format!("e{named}"), 1));
                named += 1;
            } else {
                texts.insert(expr, (text, size));
            }
        }
        let text = |expr| texts[&expr].0.clone();
        write_statements(f, &self.statements, 1, &text)?;
        for helper in &self.helpers {
            let [parameters, results] = [&helper.parameters, &helper.results]
                .map(|all| all.iter().map(|it| format!(" {it}")).collect::<String>());
            writeln!(f, "helper{parameters} ->{results}")?;
            write_statements(f, &helper.statements, 1, &text)?;
        }
        Ok(())
    }
}

impl Tree {
    fn node_text(&self, expr: Expr, operands: &[&str]) -> String {
        let node = &self.expressions[expr];
        let name = match node.kind {
            Kind::Variable(variable) => return variable.to_string(),
            Kind::Op(Op::Constant(bits)) if node.ty == Type::Bool => return (bits == 1).to_string(),
            Kind::Op(Op::Constant(bits)) if node.ty.is_integer() => node.ty.signed(bits).to_string(),
            Kind::Op(Op::Constant(bits)) if eval::to_f64(node.ty, bits).is_finite() => {
                format!("{:?}", eval::to_f64(node.ty, bits))
            }
            Kind::Op(op) => spell(&op),
            other => spell(&other),
        };
        let types: Vec<Type> = node.operands.iter().map(|&it| self.expressions[it].ty).collect();
        let ty = if node.ty == usual_type(node.kind, &types) { String::new() } else { format!(":{:?}", node.ty) };
        if operands.is_empty() { name + &ty } else { format!("{name}{ty}[{}]", operands.join(", ")) }
    }
}

fn write_statements(
    f: &mut fmt::Formatter,
    statements: &[Statement],
    depth: usize,
    text: &dyn Fn(Expr) -> String,
) -> fmt::Result {
    let indent = "  ".repeat(depth);
    let list = |exprs: &[Expr]| exprs.iter().map(|&expr| text(expr)).collect::<Vec<_>>().join(", ");
    let pairs = |pairs: &[(Variable, Expr)]| {
        pairs.iter().map(|&(variable, value)| format!("{variable} = {}", text(value))).collect::<Vec<_>>().join(" | ")
    };
    for statement in statements {
        let (head, arms) = match &statement.kind {
            StatementKind::Assign(assigned) if assigned.is_empty() => continue,
            StatementKind::Assign(assigned) => (pairs(assigned), Vec::new()),
            StatementKind::Effect { effect, operands, results } => {
                let results: String = results.iter().map(|variable| format!("{variable} <- ")).collect();
                (format!("{results}{}[{}]", spell(effect), list(operands)), Vec::new())
            }
            StatementKind::If { condition, otherwise, .. } => {
                (format!("if {}", text(*condition)), vec![None, (!otherwise.is_empty()).then(|| "else".into())])
            }
            StatementKind::Loop(it) => {
                let (keyword, condition) = (if it.tests_last { "do" } else { "for" }, list(it.condition.as_slice()));
                let [start, step] = [it.start, it.step].map(|it| pairs(it.as_slice()));
                let unroll =
                    if it.unroll == Unroll::default() { String::new() } else { format!("; {}", spell(&it.unroll)) };
                (format!("{keyword} {start}; {condition}; {step}{unroll}"), vec![None])
            }
            StatementKind::Switch { value, cases, .. } => {
                let arms = cases.iter().map(|case| format!("case {:?}", case.values)).chain(["default".into()]);
                (format!("switch {}", text(*value)), arms.map(Some).collect())
            }
            StatementKind::Break => ("break".into(), Vec::new()),
            StatementKind::Continue => ("continue".into(), Vec::new()),
            StatementKind::Return(values) => (format!("return {}", list(values)), Vec::new()),
            StatementKind::Goto(label) => (format!("goto {}", label.index()), Vec::new()),
            StatementKind::Label(label) => (format!("label {}", label.index()), Vec::new()),
        };
        writeln!(f, "{indent}{}", head.trim_end())?;
        for (arm, body) in arms.iter().zip(statement.bodies()) {
            arm.iter().try_for_each(|arm| writeln!(f, "{indent}{arm}"))?;
            write_statements(f, body, depth + 1, text)?;
        }
    }
    Ok(())
}

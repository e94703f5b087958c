//! The tree's text form, for dumps. It is read by people only; tests write the graph's.

use std::fmt::{self, Write};

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::{Expr, Kind, Statement, StatementKind, Tree, Variable};
use crate::graph::spell;
use crate::{Op, eval};

/// An expression of more nodes than this is defined once, under its id, at the end.
const LONGEST_INLINE: usize = 48;

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut roots = Vec::new();
        Statement::walk(&self.statements, &mut |statement| roots.extend(statement.expressions()));
        let mut texts: FxHashMap<Expr, (String, usize)> = FxHashMap::default();
        let mut definitions = String::new();
        for expr in self.expressions.reachable(roots) {
            let operands = self.expressions[expr].operands.iter().map(|operand| &texts[operand]);
            let size = 1 + operands.clone().map(|it| it.1).sum::<usize>();
            let text = self.node_text(expr, &operands.map(|it| it.0.as_str()).collect::<Vec<_>>());
            if size > LONGEST_INLINE {
                writeln!(definitions, "where {expr} = {text}")?;
                texts.insert(expr, (expr.to_string(), 1));
            } else {
                texts.insert(expr, (text, size));
            }
        }
        write_statements(f, &self.statements, 1, &|expr| texts[&expr].0.clone())?;
        f.write_str(&definitions)
    }
}

impl Tree {
    fn node_text(&self, expr: Expr, operands: &[&str]) -> String {
        let node = &self.expressions[expr];
        let name = match node.kind {
            Kind::Op(Op::Constant(bits)) if node.ty.is_float() => return format!("{:?}", eval::to_f64(node.ty, bits)),
            Kind::Op(Op::Constant(bits)) => return node.ty.signed(bits).to_string(),
            Kind::Op(op) if operands.is_empty() => return spell(&op),
            Kind::Variable(variable) => return variable.to_string(),
            Kind::Op(op) => spell(&op),
            Kind::Load(access) => format!("Load({:?},{})", access.space, access.lanes),
            other => format!("{other:?}"),
        };
        format!("{name}.{:?}[{}]", node.ty, operands.join(", "))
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
            StatementKind::Assign(assigned) => (pairs(assigned), Vec::new()),
            StatementKind::Effect { effect, operands, results } => {
                let results: String = results.iter().map(|variable| format!("{variable} = ")).collect();
                (format!("{results}{}[{}]", spell(effect), list(operands)), Vec::new())
            }
            StatementKind::If { condition, .. } => {
                (format!("if {}", text(*condition)), vec![None, Some("else".into())])
            }
            StatementKind::Loop(it) => {
                let (keyword, condition) = (if it.tests_last { "do" } else { "for" }, list(it.condition.as_slice()));
                (
                    format!("{keyword} {}; {condition}; {}", pairs(it.start.as_slice()), pairs(it.step.as_slice())),
                    vec![None],
                )
            }
            StatementKind::Switch { value, cases, .. } => {
                let arms = cases.iter().map(|case| format!("case {:?}", case.values)).chain(["default".into()]);
                (format!("switch {}", text(*value)), arms.map(Some).collect())
            }
            StatementKind::Break => ("break".into(), Vec::new()),
            StatementKind::Continue => ("continue".into(), Vec::new()),
            StatementKind::Return(values) => (format!("return {}", list(values)), Vec::new()),
            StatementKind::Goto(label) => (format!("goto {}", label.index()), Vec::new()),
            StatementKind::Label(label) => (format!("{}:", label.index()), Vec::new()),
        };
        writeln!(f, "{indent}{}", head.trim_end())?;
        for (arm, body) in arms.iter().zip(statement.bodies()).filter(|(_, body)| !body.is_empty()) {
            arm.iter().try_for_each(|arm| writeln!(f, "{indent}{arm}"))?;
            write_statements(f, body, depth + 1, text)?;
        }
    }
    Ok(())
}

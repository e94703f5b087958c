//! Keeps the input lines of unrolled copies that are dropped in favour of a plain loop.

use reloom_analysis::{Code, expressions_in};
use reloom_ir::Lines;
use reloom_ir::tree::{Statement, StatementKind};

/// The copies' effects come in the loop's order. A float goes to its like, if the loop has just one.
pub fn absorb(code: &mut Code, copies: &[Statement], kept: &mut [Statement]) {
    code.log.ledger.retire(copies);
    let effects = |statements: &[Statement]| {
        let mut found: Vec<Lines> = Vec::new();
        Statement::walk(statements, &mut |it| found.extend(is_effect(it).then(|| it.lines.clone())));
        found
    };
    let (dropped, period, mut at) = (effects(copies), effects(kept).len(), 0);
    Statement::walk_mut(kept, &mut |it| {
        if is_effect(it) && dropped.len().is_multiple_of(period) {
            dropped.iter().skip(at).step_by(period).for_each(|lines| it.lines.merge(lines));
            at += 1;
        }
    });
    let nodes = code.reachable(expressions_in(kept));
    for old in
        code.reachable(expressions_in(copies)).into_iter().filter(|&it| code.ty(it).is_float()).collect::<Vec<_>>()
    {
        let mut alike = nodes.iter().filter(|&&it| (code[it].kind, code.ty(it)) == (code[old].kind, code.ty(old)));
        if let (Some(&only), None) = (alike.next(), alike.next()) {
            let lines = code.tree.expressions.lines(old).clone();
            code.tree.expressions.add_lines(only, &lines);
        }
    }
}

/// The input line of the first of the statements that has one, for a remark. It is 0 if none are wanted.
pub fn first_line(code: &Code, statements: &[Statement]) -> u32 {
    let line_of = |statement: &Statement| {
        let own = statement.expressions().into_iter().map(|it| code.tree.expressions.lines(it).first());
        let inner = statement.bodies().into_iter().map(|body| first_line(code, body));
        [statement.lines.first()].into_iter().chain(own).chain(inner).find(|&line| line != 0)
    };
    statements.iter().take_while(|_| code.options.explain).find_map(line_of).unwrap_or(0)
}

fn is_effect(statement: &Statement) -> bool {
    matches!(statement.kind, StatementKind::Effect { .. })
}

//! Lets an effect stand where its result is used: `x = shuffle(sum); sum += x;` prints as `sum += shuffle(sum);`.

use reloom_analysis::{Code, definitions, for_each_list, has_effect, has_label};
use reloom_ir::tree::{Kind, Statement, StatementKind, Variable};
use reloom_ir::{Cache, Effect, Ordering, Space};

/// In names, numbers and operators. An effect would be lost in a longer statement.
const LONGEST_HOST: u32 = 64;

pub fn embed(code: &mut Code, statements: &mut Vec<Statement>) {
    if has_label(statements) {
        return;
    }
    let (definitions, readers) = (definitions(statements), code.readers(statements));
    for_each_list(statements, &mut |list| {
        for pair in list.windows(2) {
            if let StatementKind::Effect { effect, results, .. } = &pair[0].kind
                && let [result] = results[..]
                && is_one_expression(code, effect)
                && !code.hints.named.contains(result)
                && (definitions[&result].len(), readers.get(&result)) == (1, Some(&1))
                && is_read_first_and_once(code, result, &pair[1])
            {
                code.tree.variables[result].is_embedded = true;
            }
        }
    });
}

fn is_one_expression(code: &Code, effect: &Effect) -> bool {
    match effect {
        Effect::Helper(index) => {
            let may_write = |it: &Effect| matches!(it, Effect::Store(_) | Effect::Atomic(..) | Effect::Helper(_));
            !has_effect(&code.tree.helpers[*index as usize].statements, may_write)
        }
        Effect::Load(access) | Effect::Atomic(_, access) => {
            matches!(access.ordering, Ordering::Volatile | Ordering::Relaxed) && access.lanes == 1
        }
        _ => matches!(effect, Effect::Shuffle(_) | Effect::Vote(_) | Effect::Reduce(_)),
    }
}

/// Whether the statement always reads the variable, once, and reads no memory that the effect could change.
fn is_read_first_and_once(code: &Code, variable: Variable, statement: &Statement) -> bool {
    let is_suitable = match &statement.kind {
        StatementKind::Effect { effect, .. } => matches!(effect, Effect::Store(_)),
        // Several results are references, and the `return` of those is not printed.
        StatementKind::Return(values) => values.len() == 1,
        kind => matches!(kind, StatementKind::Assign(_) | StatementKind::If { .. }),
    };
    let (mut pending, mut reads): (Vec<_>, _) = (statement.expressions().into_iter().map(|it| (it, true)).collect(), 0);
    while let Some((expr, is_certain)) = pending.pop() {
        match code[expr].kind {
            _ if code.size(expr) > LONGEST_HOST => return false,
            Kind::Load(access) if access.cache != Cache::ReadOnly && access.space != Space::Local => return false,
            Kind::Variable(read) if read == variable => reads += if is_certain { 1 } else { 2 },
            _ => pending.extend(
                code[expr]
                    .operands
                    .iter()
                    .enumerate()
                    .map(|(at, &it)| (it, is_certain && (at == 0 || !code.is_lazy(expr)))),
            ),
        }
    }
    is_suitable && reads == 1
}

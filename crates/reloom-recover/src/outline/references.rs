//! Makes calls suit their helpers. C++ binds a reference only to a variable of the very type, and a value needs none.

use reloom_analysis::{Code, assign, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Sign};

use super::for_each_helper;

pub fn bind(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut pairs = Vec::new();
    for_each_list(statements, &mut |list| bind_in(code, list, &mut pairs));
    for_each_helper(code, |code, body| for_each_list(body, &mut |list| bind_in(code, list, &mut pairs)));
    // A variable's sign changes only how its uses are spelt.
    while let Some(pair) = pairs.iter().find(|[a, b]| code.tree.variables[*a].sign != code.tree.variables[*b].sign) {
        pair.iter().for_each(|&it| code.tree.variables[it].sign = Sign::Unsigned);
    }
}

/// Adds each reference with the variable that it is bound to.
fn bind_in(code: &mut Code, list: &mut Vec<Statement>, pairs: &mut Vec<[Variable; 2]>) {
    for mut statement in std::mem::take(list) {
        let mut after = Vec::new();
        if let StatementKind::Effect { effect: Effect::Helper(index), operands, results } = &mut statement.kind {
            let helper = &code.tree.helpers[*index as usize];
            let (parameters, references) = (helper.parameters.clone(), helper.references().to_vec());
            if let [result] = results[..] {
                take_argument(code, list, operands, result);
            }
            for (result, reference) in results.iter_mut().zip(references) {
                let operand = parameters.iter().position(|&it| it == reference).map(|at| &mut operands[at]);
                if let Some(operand) = operand.filter(|it| code.as_variable(**it) != Some(*result)) {
                    let copy = code.duplicate(*result);
                    list.push(assign(copy, std::mem::replace(operand, code.read(copy))));
                    after.push(assign(std::mem::replace(result, copy), code.read(copy)));
                }
                pairs.push([*result, reference]);
            }
        }
        list.push(statement);
        list.append(&mut after);
    }
}

/// `x = a; x = f(x);` becomes `x = f(a);`.
fn take_argument(code: &mut Code, before: &mut Vec<Statement>, operands: &mut [Expr], result: Variable) {
    let Some(StatementKind::Assign(pairs)) = before.last().map(|it| &it.kind) else { return };
    let mut readers = operands.iter_mut().filter(|it| code.variables_in([**it]).contains(&result));
    if let (&[(target, value)], Some(operand), None) = (&pairs[..], readers.next(), readers.next())
        && target == result
        && code.as_variable(*operand) == Some(result)
    {
        *operand = value;
        before.pop();
    }
}

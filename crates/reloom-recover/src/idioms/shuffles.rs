//! Undoes the splitting of a 64-bit shuffle into one for each word, the upper first, as CUDA's headers do it.

use reloom_analysis::{Code, Substitution, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind};
use reloom_ir::{Effect, Op, Sign, Type};

pub fn join(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut words = Substitution::default();
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            if list.last_mut().is_none_or(|upper| join_pair(code, upper, &statement, &mut words).is_none()) {
                list.push(statement);
            }
        }
    });
    if !words.is_empty() {
        code.substitute_all(statements, &mut words);
    }
}

fn join_pair(code: &mut Code, upper: &mut Statement, lower: &Statement, words: &mut Substitution) -> Option<()> {
    let (
        StatementKind::Effect { effect: first @ Effect::Shuffle(_), operands, results },
        StatementKind::Effect { effect, operands: others, results: theirs },
    ) = (&mut upper.kind, &lower.kind)
    else {
        return None;
    };
    let (&[high], &[low]) = (&results[..], &theirs[..]) else { return None };
    if first != effect || [0, 2, 3].iter().any(|&at| operands[at] != others[at]) || code.ty(operands[1]) != Type::I32 {
        return None;
    }
    let [whole] = code.operands_of(others[1], Op::Truncate).filter(|&[it]| code.ty(it) == Type::I64)?;
    if halves(code, whole) != [others[1], operands[1]]
        || others.iter().any(|&it| code.variables_in([it]).contains(&high))
    {
        return None;
    }
    let result = code.variable(Type::I64);
    (operands[1], *results) = (whole, vec![result]);
    upper.lines.merge(&lower.lines);
    let result = code.read(result);
    for (variable, half) in [low, high].into_iter().zip(halves(code, result)) {
        words.insert(code.read(variable), half);
    }
    code.count("wide shuffle");
    Some(())
}

fn halves(code: &mut Code, whole: Expr) -> [Expr; 2] {
    let width = code.int(32);
    [whole, code.binary(Op::Shr(Sign::Unsigned), whole, width)].map(|it| code.resize(it, Type::I32, Sign::Unsigned))
}

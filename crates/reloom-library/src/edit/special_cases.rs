//! Undoes the folding of the user's arithmetic into a body's last select.
//!
//! A logarithm ends in `x == 0 ? -inf : y`, and `-2 * logf(x)` is compiled as `x == 0 ? inf : -2 * y`. That becomes
//! `-2 * (x == 0 ? -inf : y)` again. So it is with the `x == 1 ? 1 : y` of a power, and with what `hypotf` and
//! `rhypotf` give for an infinite argument.

use reloom_ir::graph::{Graph, Value, Values};
use reloom_ir::{Op, Relation, Type, eval};

use super::Writer;
use crate::analysis::Analysis;

/// How many of the user's operations are looked through.
const MOST_FOLDED: usize = 4;

/// An operation on one value and on constants.
struct Step<'g> {
    op: Op,
    ty: Type,
    operands: &'g [Value],
    /// Which of those is not a constant.
    varying: usize,
    constants: [u64; 3],
}

/// A select that has a constant on one side.
struct Case {
    condition: Value,
    /// Which of the select's operands the constant is.
    side: usize,
    bits: u64,
    other: Value,
}

/// `select(condition, constant, steps(inner))`. There may be two selects of one constant.
struct Folded<'g> {
    /// The outermost comes first.
    cases: Vec<Case>,
    /// What the steps turn into that constant.
    special: f64,
    /// The last comes first.
    steps: Vec<Step<'g>>,
}

pub fn unfold_special_cases(function: &Analysis) -> Graph {
    let mut graph = function.graph.clone();
    for (block, data) in &function.graph.blocks {
        let mut writer = Writer { graph: &mut graph, instructions: Vec::new(), line: 0 };
        for instruction in &data.instructions {
            let Some(Folded { cases, special, steps }) =
                instruction.results.first().and_then(|&it| folded(function, it))
            else {
                writer.instructions.push(instruction.clone());
                continue;
            };
            let first = steps.last().expect("something was folded");
            writer.line = instruction.line;
            let special = writer.op(Op::Constant(eval::from_f64(first.ty, special)), first.ty, &[]);
            let mut result = first.operands[first.varying];
            for case in cases.iter().rev() {
                let mut select = [case.condition, result, result];
                select[case.side] = special;
                result = writer.op(Op::Select, first.ty, &select);
            }
            for step in steps.iter().rev() {
                let mut operands = Values::from(step.operands);
                operands[step.varying] = result;
                result = writer.op(step.op, step.ty, &operands);
            }
            writer.define(instruction.results[0], result);
        }
        graph.blocks[block].instructions = writer.instructions;
    }
    graph
}

fn case(function: &Analysis, value: Value) -> Option<Case> {
    let (Op::Select, select) = function.pure(value)? else { return None };
    [1, 2].into_iter().find_map(|side| {
        Some(Case { condition: select[0], side, bits: constant(function, select[side])?, other: select[3 - side] })
    })
}

fn folded<'g>(function: &Analysis<'g>, value: Value) -> Option<Folded<'g>> {
    let outer = case(function, value)?;
    let wanted = outer.bits;
    let inner = case(function, function.bits_of(outer.other)).filter(|it| it.bits == wanted);
    let cases: Vec<Case> = [outer].into_iter().chain(inner).collect();
    let last = step(function, cases.last()?.other)?;
    let ty = last.ty;
    let has_test = |number: f64| cases.iter().any(|it| tests_for(function, it.condition, number, MOST_FOLDED));
    let is_infinite = eval::to_f64(ty, wanted).is_infinite();
    let special = match is_infinite {
        _ if has_test(1.0) => 1.0,
        true if has_test(f64::INFINITY) => f64::INFINITY,
        false if has_test(f64::INFINITY) => 0.0,
        true => f64::NEG_INFINITY,
        false => return None,
    };
    let earlier = |it: &Step<'g>| step(function, it.operands[it.varying]).filter(|it| it.ty == ty);
    let mut steps: Vec<Step> = std::iter::successors(Some(last), earlier).take(MOST_FOLDED).collect();
    while !steps.is_empty() {
        let result = steps.iter().try_rfold(eval::from_f64(ty, special), |value, step| {
            let mut operands = step.constants;
            operands[step.varying] = value;
            eval::eval(step.op, ty, ty, operands)
        });
        if result == Some(wanted) {
            return Some(Folded { cases, special, steps });
        }
        steps.pop();
    }
    None
}

fn step<'g>(function: &Analysis<'g>, value: Value) -> Option<Step<'g>> {
    let value = function.bits_of(value);
    let (op @ (Op::FMul(_) | Op::FAdd(_) | Op::FSub(_) | Op::Fma(_) | Op::FDiv(_)), operands) = function.pure(value)?
    else {
        return None;
    };
    let varying = operands.iter().position(|&it| constant(function, it).is_none())?;
    let mut constants = [0; 3];
    for (at, &operand) in operands.iter().enumerate().filter(|&(at, _)| at != varying) {
        constants[at] = constant(function, operand)?;
    }
    Some(Step { op, ty: function.graph.values[value], operands, varying, constants })
}

fn constant(function: &Analysis, value: Value) -> Option<u64> {
    if let (Op::Constant(bits), _) = function.pure(function.bits_of(value))? { Some(bits) } else { None }
}

fn tests_for(function: &Analysis, condition: Value, number: f64, depth: usize) -> bool {
    let is_number = |&it: &Value| constant(function, it) == Some(eval::from_f64(function.graph.values[it], number));
    match function.pure(condition) {
        Some((Op::FCompare(test), operands)) => {
            matches!(test.relation, Relation::Eq | Relation::Ne) && operands.iter().any(is_number)
        }
        Some((Op::Not | Op::And | Op::Or, operands)) if depth > 0 => {
            operands.iter().any(|&it| tests_for(function, it, number, depth - 1))
        }
        _ => false,
    }
}

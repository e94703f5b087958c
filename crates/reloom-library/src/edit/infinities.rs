//! Undoes the folding of the user's arithmetic into a body's last select.
//!
//! A logarithm ends in `x == 0 ? -inf : y`, and `-2 * logf(x)` is compiled as `x == 0 ? inf : -2 * y`. That becomes
//! `-2 * (x == 0 ? -inf : y)` again.

use reloom_ir::graph::{Graph, Operation, Value};
use reloom_ir::{Op, eval};

use super::Writer;
use crate::analysis::Analysis;

/// `select(condition, infinity, op(operands))`, or the same with its sides exchanged.
struct Folded<'g> {
    /// Which of the select's operands the infinity is.
    side: usize,
    op: Op,
    operands: &'g [Value],
    /// Which of those is not a constant.
    varying: usize,
    /// What that must be for `op` to give the infinity.
    bits: u64,
}

pub fn unfold_infinities(function: &Analysis) -> Graph {
    let mut graph = function.graph.clone();
    for (block, data) in &function.graph.blocks {
        let mut writer = Writer { graph: &mut graph, instructions: Vec::new(), line: 0 };
        for instruction in &data.instructions {
            let is_select = instruction.operation == Operation::Pure(Op::Select);
            let Some(folded) =
                [1, 2].into_iter().filter(|_| is_select).find_map(|it| folded(function, &instruction.operands, it))
            else {
                writer.instructions.push(instruction.clone());
                continue;
            };
            let (mut sides, mut operands) = (instruction.operands.clone(), folded.operands.to_vec());
            let ty = function.graph.values[operands[folded.varying]];
            writer.line = instruction.line;
            sides[1..].fill(operands[folded.varying]);
            sides[folded.side] = writer.op(Op::Constant(folded.bits), ty, &[]);
            operands[folded.varying] = writer.op(Op::Select, ty, &sides);
            let result = writer.op(folded.op, ty, &operands);
            writer.define(instruction.results[0], result);
        }
        graph.blocks[block].instructions = writer.instructions;
    }
    graph
}

fn folded<'g>(function: &Analysis<'g>, select: &[Value], side: usize) -> Option<Folded<'g>> {
    let beneath = |mut value: Value| {
        while let Some((Op::Bitcast, &[operand])) = function.pure(value) {
            value = operand;
        }
        value
    };
    let constant =
        |value: Value| if let (Op::Constant(bits), _) = function.pure(beneath(value))? { Some(bits) } else { None };
    let (wanted, other) = (constant(select[side])?, beneath(select[3 - side]));
    let (op @ (Op::FMul(_) | Op::FAdd(_) | Op::FSub(_) | Op::Fma(_) | Op::FDiv(_)), operands) = function.pure(other)?
    else {
        return None;
    };
    let (ty, varying) = (function.graph.values[other], operands.iter().position(|&it| constant(it).is_none())?);
    let mut values = [0; 3];
    for (at, &operand) in operands.iter().enumerate().filter(|&(at, _)| at != varying) {
        values[at] = constant(operand)?;
    }
    let bits = eval::from_f64(ty, f64::NEG_INFINITY);
    values[varying] = bits;
    let is_same = eval::to_f64(ty, wanted).is_infinite() && eval::eval(op, ty, ty, values) == Some(wanted);
    is_same.then_some(Folded { side, op, operands, varying, bits })
}

//! Changes to a graph: putting a call where a body's result was, and taking the body out.

mod dead_code;
mod extract;
mod joins;

pub use dead_code::remove_dead_code;
pub use extract::{Helper, extract, interface};
pub use joins::{merge_joins, split_joins};
use reloom_ir::graph::{Graph, Instruction, Operation, Value, Values};
use reloom_ir::{Effect, FloatMode, FunctionId, Op, Type, eval};
use rustc_hash::FxHashMap;

use crate::analysis::Analysis;
use crate::call::Operand;
use crate::search::{Finding, Substitute};

/// Appends instructions of one input line to a list.
struct Writer<'g> {
    graph: &'g mut Graph,
    instructions: Vec<Instruction>,
    line: u32,
}

impl Writer<'_> {
    fn push(&mut self, operation: Operation, ty: Type, operands: &[Value]) -> Value {
        let result = self.graph.values.push(ty);
        let results = Values::from_slice(&[result]);
        self.instructions.push(Instruction { operation, operands: operands.into(), results, line: self.line });
        result
    }

    fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.push(Operation::Pure(op), ty, operands)
    }

    fn cast(&mut self, value: Value, ty: Type) -> Value {
        if self.graph.values[value] == ty { value } else { self.op(Op::Bitcast, ty, &[value]) }
    }

    /// The value as a float of type `ty`, or its negative.
    fn signed(&mut self, value: Value, ty: Type, is_negated: bool) -> Value {
        let value = self.cast(value, ty);
        if is_negated { self.op(Op::FNeg, ty, &[value]) } else { value }
    }
}

/// The graph with each finding's value defined anew. What defined it before stays, unused.
///
/// `helper` gives the id by which to call the helper of the finding with some index.
pub fn substitute(function: &Analysis, findings: &[Finding], helper: impl Fn(usize) -> FunctionId) -> Graph {
    let mut graph = function.graph.clone();
    let mut definitions: FxHashMap<Value, Vec<Instruction>> = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate() {
        let mut writer =
            Writer { graph: &mut graph, instructions: Vec::new(), line: line_of(function, finding.site.value) };
        write_call(&mut writer, function, finding, helper(index));
        let last = writer.instructions.last_mut().expect("there is a call");
        last.results[0] = finding.site.value;
        definitions.insert(finding.site.value, writer.instructions);
    }
    let Graph { blocks, values, .. } = &mut graph;
    for block in blocks.values_mut() {
        let mut redefine = |defined: &mut [Value]| {
            let mut instructions = Vec::new();
            for value in defined {
                if let Some(definition) = definitions.remove(value) {
                    instructions.extend(definition);
                    *value = values.push(values[*value]);
                }
            }
            instructions
        };
        let mut instructions = redefine(&mut block.parameters);
        for mut instruction in block.instructions.drain(..) {
            let after = redefine(&mut instruction.results);
            instructions.push(instruction);
            instructions.extend(after);
        }
        block.instructions = instructions;
    }
    graph
}

fn write_call(writer: &mut Writer, function: &Analysis, finding: &Finding, helper: FunctionId) {
    let ty = match &finding.substitute {
        Substitute::Library(call) => call.ty,
        Substitute::Helper(helper) => helper.interface.results[0],
    };
    let arguments: Values = finding.arguments.iter().map(|it| writer.signed(it.value, ty, it.is_negated)).collect();
    let result = match &finding.substitute {
        Substitute::Helper(_) => writer.push(Operation::Effect(Effect::Call(helper)), ty, &arguments),
        Substitute::Library(call) => {
            let operands = call.operands.iter().map(|&operand| match operand {
                Operand::Argument(index) | Operand::NotNegative(index) => arguments[index],
                Operand::Magnitude(index) => writer.op(Op::FAbs, ty, &[arguments[index]]),
                Operand::Constant(value) => writer.op(Op::Constant(eval::from_f64(ty, value)), ty, &[]),
            });
            let operands: Values = operands.collect();
            writer.op(Op::Library(call.function), ty, &operands)
        }
    };
    let result = writer.signed(result, ty, finding.is_negated);
    match function.pure(finding.site.value) {
        Some((Op::Fma(mode), &[_, _, addend])) if finding.site.is_product => {
            writer.op(Op::FAdd(FloatMode { contract: true, ..mode }), ty, &[addend, result])
        }
        _ => writer.cast(result, function.graph.values[finding.site.value]),
    };
}

/// The last line that a value is made by. The source map gives the rest of a body to whatever uses its result.
fn line_of(function: &Analysis, value: Value) -> u32 {
    if let Some(instruction) = function.instruction(value) {
        return instruction.line;
    }
    let sources = function.sources(value).unwrap_or_default().into_iter();
    sources.filter_map(|it| Some(function.instruction(it)?.line)).max().unwrap_or(0)
}

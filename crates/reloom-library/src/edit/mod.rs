//! Changes to a graph: putting a call where a body's result was, and taking the body out.

mod dead_code;
mod extract;
mod joins;
mod special_cases;

use cranelift_entity::EntityRef;
pub use dead_code::remove_dead_code;
pub use extract::{extract, interface};
pub use joins::{merge_joins, split_joins};
use reloom_ir::graph::{Graph, Instruction, Operation, Value, Values};
use reloom_ir::{Effect, FloatMode, FunctionId, Op, Rounding, Sign, Type, eval};
use rustc_hash::FxHashMap;
pub use special_cases::unfold_special_cases;

use crate::analysis::{Analysis, Floor};
use crate::call::Operand;
use crate::finding::{Argument, Finding, Substitute};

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

    /// Gives `value` the bits of `last`, which is the last instruction's result and has no use.
    fn define(&mut self, value: Value, last: Value) {
        self.cast(last, self.graph.values[value]);
        self.instructions.last_mut().expect("something gave `last`").results[0] = value;
    }

    /// The value as a float of type `ty`, or its negative.
    fn signed(&mut self, value: Value, ty: Type, is_negated: bool) -> Value {
        let value = self.cast(value, ty);
        if is_negated { self.op(Op::FNeg, ty, &[value]) } else { value }
    }
}

/// The graph with each finding's value defined anew. What defined it before stays, unused.
///
/// A helper is called by its finding's index, counted on from `first_helper`.
pub fn substitute(function: &Analysis, findings: &[Finding], first_helper: FunctionId) -> Graph {
    let mut graph = function.graph.clone();
    let mut definitions: FxHashMap<Value, Vec<Instruction>> = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate() {
        let mut writer =
            Writer { graph: &mut graph, instructions: Vec::new(), line: line_of(function, finding.site.value) };
        write_call(&mut writer, function, finding, FunctionId::new(first_helper.index() + index));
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
        Substitute::Helper { helper, .. } => helper.interface.results[0],
    };
    let argument = |writer: &mut Writer, index: usize, ty: Type| {
        let Argument { value, is_negated } = finding.arguments[index];
        writer.signed(value, ty, is_negated)
    };
    let result = match &finding.substitute {
        Substitute::Helper { .. } => {
            let arguments: Values = (0..finding.arguments.len()).map(|it| argument(writer, it, ty)).collect();
            writer.push(Operation::Effect(Effect::Call(helper)), ty, &arguments)
        }
        Substitute::Library(call) => {
            let operands = call.operands.iter().map(|&operand| {
                let (conversion, value) = match operand {
                    Operand::Constant(value) => return writer.op(Op::Constant(eval::from_f64(ty, value)), ty, &[]),
                    Operand::Literal => unreachable!("the search puts the constant in its place"),
                    Operand::Argument(index) => return argument(writer, index, ty),
                    Operand::Magnitude(index) | Operand::Normal(index) => {
                        let value = argument(writer, index, ty);
                        if finding.arguments[index].floor(function) >= Floor::Zero {
                            return value;
                        }
                        (Op::FAbs, value)
                    }
                    Operand::Single(index) => (Op::FloatToFloat(Rounding::Nearest), argument(writer, index, Type::F32)),
                    Operand::Integer(index) => {
                        let bits = argument(writer, index, Type::F32);
                        (Op::IntToFloat(Sign::Signed, Rounding::Nearest), writer.cast(bits, Type::I32))
                    }
                };
                writer.op(conversion, ty, &[value])
            });
            let operands: Values = operands.collect();
            writer.op(Op::Library(call.function), ty, &operands)
        }
    };
    let result = writer.signed(result, ty, finding.is_negated);
    let result = match function.pure(finding.site.value) {
        Some((Op::Fma(mode), &[_, _, addend])) if finding.site.is_product => {
            writer.op(Op::FAdd(FloatMode { contract: true, ..mode }), ty, &[addend, result])
        }
        _ => result,
    };
    writer.define(finding.site.value, result);
}

/// The last line that a value is made by. The source map gives the rest of a body to whatever uses its result.
fn line_of(function: &Analysis, value: Value) -> u32 {
    if let Some(instruction) = function.instruction(value) {
        return instruction.line;
    }
    let sources = function.sources(value).unwrap_or_default().into_iter();
    sources.filter_map(|it| Some(function.instruction(it)?.line)).max().unwrap_or(0)
}

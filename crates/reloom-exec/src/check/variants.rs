//! A kernel as another compiler or another maths library might round it, or another GPU might fill its gaps.

use reloom_ir::eval::from_f64;
use reloom_ir::graph::{Graph, Instruction, Module, Operation, Value};
use reloom_ir::{Body, FloatMode, FunctionId, LibraryFunction, Op, Rounding, Sign, Type};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variant {
    Unfused,
    Fused,
    /// Library functions come out a few units in the last place larger.
    Larger,
    Smaller,
    /// Quotients by zero and unwritten registers have other values than the executor's usual ones.
    Scrambled,
    /// Only unwritten registers have.
    Unwritten,
}

/// Neither zero nor all ones, and large as a float.
pub(super) const SCRAMBLED_BYTE: u8 = 0x6b;

impl Variant {
    pub const ROUNDINGS: [Self; 4] = [Self::Unfused, Self::Fused, Self::Larger, Self::Smaller];

    /// `module` with only `functions` defined, unless the variant changes nothing.
    pub fn apply(self, module: &Module, functions: &[FunctionId]) -> Option<Module> {
        let mut is_changed = false;
        let functions = module.functions.iter().map(|(id, function)| {
            let body = match function.body.defined().filter(|_| functions.contains(&id)) {
                Some(graph) => Body::Defined(self.rewrite(graph, &mut is_changed)),
                None => Body::External,
            };
            reloom_ir::Function { interface: function.interface.clone(), body, warnings: Vec::new() }
        });
        let variant = Module { target: None, globals: module.globals.clone(), functions: functions.collect() };
        is_changed.then_some(variant)
    }

    fn rewrite(self, original: &Graph, is_changed: &mut bool) -> Graph {
        let products = original.instructions().filter_map(|it| match it.operation {
            Operation::Pure(Op::FMul(mode)) if mode.contract => Some((it.results[0], [it.operands[0], it.operands[1]])),
            _ => None,
        });
        let products: FxHashMap<Value, [Value; 2]> = products.collect();
        let mut graph = original.clone();
        for block in graph.blocks.values_mut() {
            for instruction in std::mem::take(&mut block.instructions) {
                let Operation::Pure(op) = instruction.operation else {
                    block.instructions.push(instruction);
                    continue;
                };
                let (result, operands) = (instruction.results[0], &instruction.operands[..]);
                let ty = graph.values[result];
                let mut emit = |op, operands: &[Value]| {
                    let results = [graph.values.push(ty)];
                    let operation = Operation::Pure(op);
                    block.instructions.push(Instruction {
                        operation,
                        operands: operands.into(),
                        results: results[..].into(),
                        ..instruction
                    });
                    results[0]
                };
                let replacement = self.replace(op, ty, operands, &products, &mut emit);
                *is_changed |= replacement.is_some();
                let (op, operands) = replacement.unwrap_or_else(|| (op, operands.to_vec()));
                block.instructions.push(Instruction {
                    operation: Operation::Pure(op),
                    operands: operands.into(),
                    ..instruction
                });
            }
        }
        graph
    }

    /// The last operation of what stands in for `op`. Those before it go to `emit`.
    fn replace(
        self,
        op: Op,
        ty: Type,
        operands: &[Value],
        products: &FxHashMap<Value, [Value; 2]>,
        emit: &mut impl FnMut(Op, &[Value]) -> Value,
    ) -> Option<(Op, Vec<Value>)> {
        Some(match (self, op) {
            (Self::Unfused, Op::Fma(mode)) if mode.rounding == Rounding::Nearest => {
                (Op::FAdd(mode), vec![emit(Op::FMul(mode), &operands[..2]), operands[2]])
            }
            (Self::Fused, Op::FAdd(mode) | Op::FSub(mode)) if mode.contract => {
                let side = operands.iter().position(|it| products.contains_key(it))?;
                let [a, b] = products[&operands[side]];
                let mut fused = vec![a, b, operands[1 - side]];
                if matches!(op, Op::FSub(_)) {
                    let subtracted = if side == 0 { 2 } else { 0 };
                    fused[subtracted] = emit(Op::FNeg, &[fused[subtracted]]);
                }
                (Op::Fma(mode), fused)
            }
            (Self::Larger | Self::Smaller, Op::Library(function))
                if !matches!(function, LibraryFunction::Round | LibraryFunction::Fmod | LibraryFunction::Remainder) =>
            {
                let error = 3.0 * if ty == Type::F64 { f64::EPSILON } else { f32::EPSILON.into() };
                let factor = from_f64(ty, if self == Self::Larger { 1.0 + error } else { 1.0 - error });
                // Rounding down moves a subnormal too, which some libraries give as zero.
                let rounding = if self == Self::Larger { Rounding::Nearest } else { Rounding::Zero };
                (
                    Op::FMul(FloatMode { rounding, ..FloatMode::STRICT }),
                    vec![emit(op, operands), emit(Op::Constant(factor), &[])],
                )
            }
            (Self::Scrambled, Op::Div(_) | Op::Rem(_)) => {
                let one = emit(Op::Constant(1), &[]);
                (op, vec![operands[0], emit(Op::Max(Sign::Unsigned), &[operands[1], one])])
            }
            (Self::Scrambled | Self::Unwritten, Op::Undefined) => {
                (Op::Constant(u64::from_le_bytes([SCRAMBLED_BYTE; 8]) & ty.mask()), Vec::new())
            }
            _ => return None,
        })
    }
}

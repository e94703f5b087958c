//! Tensor-core operations and asynchronous copies, as calls of small wrappers.

use reloom_ir::tree::{Expr, Scalar, SourceType};
use reloom_ir::{AsyncCopy, Format, Fragment, MatrixOp, Sign, Type};

use super::Writer;
use super::wrapper::Wrapper;
use crate::code::{Code, INT};
use crate::cuda::{shared_operand, statement};
use crate::layout::Item;
use crate::{cuda, mnemonic, types};

const WRAPPER: &str = "__device__ __forceinline__ void";

fn element(fragment: Fragment) -> SourceType {
    SourceType::Scalar(Scalar::new(fragment.ty, if fragment.ty.is_float() { Sign::Signed } else { Sign::Unsigned }))
}

impl Writer<'_, '_> {
    pub(super) fn any_pointer(&mut self, address: Expr) -> Code {
        let code = self.pointer_to(address, &SourceType::Void);
        if code.is_pointer() { code } else { self.cast_pointer(code, types::pointer(SourceType::Void, true)) }
    }

    /// The arguments stand in the order of PTX's operands, with the output first.
    pub(super) fn fragments(&mut self, op: MatrixOp, operands: &[Expr]) {
        let (arrays, scalars) = operands.split_at(op.arrays().len());
        let each = |(&array, fragment): (&Expr, Fragment)| self.pointer_to(array, &element(fragment));
        let mut arguments: Vec<Code> = arrays.iter().zip(op.arrays()).map(each).collect();
        let at = if op.output().is_some() { arguments.len() } else { 0 };
        arguments.splice(at..at, self.scalar_arguments(&op.scalars(), scalars));
        let name = match op {
            _ if self.file.hip.is_some() => self.hip_matrix(op),
            MatrixOp::Pin(fragment) => format!("{}<{}>", self.pin(fragment), fragment.length),
            _ => self.cuda_matrix(op),
        };
        self.emit(Code::call(&name, arguments, INT).text);
    }

    fn pin(&mut self, fragment: Fragment) -> String {
        let wish = if fragment.ty.is_float() { "pin_floats" } else { "pin_words" };
        self.file.helper(wish, |file, name| {
            let registers = file.declaration(&types::pointer(element(fragment), false), "registers");
            let pin =
                format!("asm volatile(\"\" : \"+{}\"(registers[i]) :: \"memory\");", cuda::constraint(fragment.ty));
            let body = ["#pragma unroll".into(), format!("for (int i = 0; i < N; ++i) {pin}")].map(Item::line);
            Item::braced(format!("template <int N> {WRAPPER} {name}({registers})"), body.into(), "")
        })
    }

    fn cuda_matrix(&mut self, op: MatrixOp) -> String {
        self.file.helper_for(&format!("{op:?}"), &op.name(), |file, name| {
            let (mut wrapper, mut results, mut registers) = (Wrapper::default(), Vec::new(), Vec::new());
            let names = if op.is_product() { &["sum", "a", "b"][..] } else { &["fragment"] };
            let mut arrays = Vec::new();
            for (at, (fragment, name)) in op.arrays().into_iter().zip(names).enumerate() {
                let is_output = at == 0 && op.output().is_some();
                arrays.push(file.declaration(&types::pointer(element(fragment), !is_output), name));
                for place in (0..fragment.length).map(|index| format!("{name}[{index}]")) {
                    match is_output {
                        true => results.push(wrapper.output(if op.updates() { '+' } else { '=' }, fragment.ty, &place)),
                        false => registers.push(wrapper.input(fragment.ty, &place)),
                    }
                }
            }
            let scalars: Vec<String> = op.scalars().into_iter().map(|slot| wrapper.scalar(file, slot)).collect();
            let at = if op.output().is_some() { 0 } else { scalars.len() };
            wrapper.parameters.splice(at..at, arrays);
            let instruction = op.instruction(&results, &[scalars, registers, results.clone()].concat());
            Item::braced(wrapper.head("void", name), wrapper.body(&instruction, !op.only_computes()), "")
        })
    }

    fn hip_matrix(&mut self, op: MatrixOp) -> String {
        self.file.casts_pointers |= op.has_address();
        let (helper, arguments) = match op {
            MatrixOp::Multiply(it) => {
                let formats = self.file.hip_helper("Format");
                let [a, b] = it.factors.map(|it: Format| format!("{formats}::{}", it.name()));
                let sum = if it.sum == Type::F16 {
                    ", true"
                } else if it.saturates {
                    ", false, true"
                } else {
                    ""
                };
                ("multiply_matrices", format!("{}, {}, {a}, {b}{sum}", it.m, it.k))
            }
            MatrixOp::Load(it) => ("load_matrices", format!("{}, {}", it.count, it.transposed)),
            MatrixOp::Store(it) => ("store_matrices", format!("{}, {}", it.count, it.transposed)),
            MatrixOp::Transpose => return self.file.hip_helper("transpose_matrix"),
            // Whatever it serves is refused.
            MatrixOp::Pin(_) => return String::new(),
            _ => {
                self.refuse_instruction(&op.mnemonic());
                return String::new();
            }
        };
        format!("{}<{arguments}>", self.file.hip_helper(helper))
    }

    pub(super) fn copy(&mut self, step: AsyncCopy, operands: &[Expr]) {
        let AsyncCopy::Start { bytes, .. } = step else {
            // HIP's copies have finished when they return.
            if self.file.hip.is_none() {
                let wish = if let AsyncCopy::Wait(pending) = step {
                    format!("cp_async_wait_{pending}")
                } else {
                    "cp_async_commit".into()
                };
                let body = statement(&(mnemonic::copy(step, &[]) + ";"), &[], &[], true);
                let name = self.file.helper(&wish, |_, name| Item::braced(format!("{WRAPPER} {name}()"), body, ""));
                self.emit(format!("{name}()"));
            }
            return;
        };
        let mut arguments =
            vec![self.any_pointer(operands[0]), self.any_pointer(operands[1]), self.int_argument(operands[2])];
        let is_whole = self.tree.expressions.as_constant(operands[2]) == Some(bytes.into());
        arguments.pop_if(|_| is_whole);
        let name = if self.file.hip.is_some() {
            self.file.casts_pointers = true;
            format!("{}<{bytes}>", self.file.hip_helper("copy_to_shared"))
        } else {
            let mut parameters = vec!["const void* to", "const void* from"];
            let mut inputs = vec![shared_operand("to"), "\"l\"(from)".into()];
            if !is_whole {
                parameters.push("unsigned available");
                inputs.push("\"r\"(available)".into());
            }
            if let Some(&policy) = operands.get(3) {
                arguments.push(self.integer(policy, None));
                parameters.push("unsigned long long policy");
                inputs.push("\"l\"(policy)".into());
            }
            let numbers: Vec<String> = (0..inputs.len()).map(|at| format!("%{at}")).collect();
            let instruction = mnemonic::copy(step, &numbers) + ";";
            let opcode = instruction.split(' ').next().unwrap_or_default().replace(".shared.global", "");
            let wish = format!("{}_{bytes}{}", mnemonic::wrapper_name(&opcode), if is_whole { "" } else { "_padded" });
            let (body, parameters) = (statement(&instruction, &[], &inputs, true), parameters.join(", "));
            self.file.helper(&wish, |_, name| Item::braced(format!("{WRAPPER} {name}({parameters})"), body, ""))
        };
        self.emit(Code::call(&name, arguments, INT).text);
    }
}

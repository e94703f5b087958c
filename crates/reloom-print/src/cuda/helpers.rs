//! Small `__device__` functions for the operations that CUDA has no name for.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{AtomicOp, Fp8, Scope, Sign, Type};

use crate::code::{Code, UNSIGNED, plain};
use crate::file::File;
use crate::layout::Item;
use crate::types::LANES;

const QUALIFIERS: &str = "__device__ __forceinline__";
const PARAMETERS: [&str; 3] = ["a", "b", "c"];

/// The letter of an `asm` operand. Predicates, bytes and 16-bit floats have to travel as other types.
pub fn constraint(ty: Type) -> char {
    match ty {
        Type::I8 | Type::I16 | Type::F16 | Type::BF16 => 'h',
        Type::Bool | Type::I32 => 'r',
        Type::I64 => 'l',
        Type::F32 => 'f',
        Type::F64 => 'd',
    }
}

pub fn ptx_type(ty: Type) -> String {
    format!("{ty:?}").to_lowercase().replace('i', "b")
}

impl File<'_> {
    /// The name of a function that returns one expression.
    pub fn small_function(&mut self, wish: &str, result: &str, parameters: &str, value: &str) -> String {
        self.helper(wish, |_, name| {
            let body = vec![Item::line(format!("return {value};"))];
            Item::braced(format!("{QUALIFIERS} {result} {name}({parameters})"), body, "")
        })
    }

    /// Calls a helper that returns `value`, an expression in `a`, `b` and `c`, which have the first type.
    pub fn formula(&mut self, wish: &str, [operand, result]: [Scalar; 2], value: &str, arguments: Vec<Code>) -> Code {
        let (operand, result_name) = (self.scalar_name(operand), self.scalar_name(result));
        let parameters: Vec<String> =
            PARAMETERS[..arguments.len()].iter().map(|it| format!("{operand} {it}")).collect();
        Code::call(&self.small_function(wish, result_name, &parameters.join(", "), value), arguments, result)
    }

    /// To a byte, or from one to a half.
    pub fn convert_fp8(&mut self, value: Code, format: Fp8, to: Scalar) -> Code {
        let (narrows, name) = (to.ty == Type::I8, format!("{format:?}").to_lowercase());
        if self.hip.is_some() {
            let helper = self.hip_helper(if narrows { "to_fp8" } else { "from_fp8" });
            return Code::call(&format!("{helper}<{}>", &name[3..]), [value], to);
        }
        self.includes.insert("cuda_fp8.h");
        let (wish, from, body) = match narrows {
            true => (
                format!("to_{name}"),
                plain(Type::F32),
                format!("__nv_cvt_float_to_fp8(a, __NV_SATFINITE, __NV_{format:?})"),
            ),
            false => (
                format!("from_{name}"),
                Scalar::new(Type::I8, Sign::Unsigned),
                format!("__nv_cvt_fp8_to_halfraw(a, __NV_{format:?})"),
            ),
        };
        self.formula(&wish, [from, to], &body, vec![value])
    }

    /// Calls a helper that is one PTX instruction. The arguments must have the types that it is to take.
    pub fn instruction(&mut self, mnemonic: &str, result: Scalar, arguments: Vec<Code>) -> Code {
        let operands: Vec<String> = (0..=arguments.len())
            .map(|at| if at > 0 && arguments[at - 1].is_pointer() { format!("[%{at}]") } else { format!("%{at}") })
            .collect();
        let template = format!("{mnemonic} {};", operands.join(", "));
        let name = self.wrap_assembly(&mnemonic.replace('.', "_"), &template, result, &arguments);
        Code::call(&name, arguments, result)
    }

    pub(super) fn special_register(&mut self, wish: &str, register: &str) -> Code {
        Code::call(&self.wrap_assembly(wish, &format!("mov.u32 %0, %%{register};"), UNSIGNED, &[]), [], UNSIGNED)
    }

    fn wrap_assembly(&mut self, wish: &str, template: &str, result: Scalar, arguments: &[Code]) -> String {
        let carrier =
            |scalar: Scalar| if scalar.ty.bits() == 16 { Scalar::new(Type::I16, Sign::Unsigned) } else { scalar };
        self.helper(wish, |file, name| {
            let (mut parameters, mut inputs) = (Vec::new(), Vec::new());
            for (argument, parameter) in arguments.iter().zip(PARAMETERS) {
                parameters.push(file.declaration(&argument.ty, parameter));
                let value = file.reinterpret(Code::atom(parameter, argument.ty.clone()), carrier(argument.scalar()));
                inputs.push(format!("\"{}\"({})", constraint(argument.scalar().ty), value.text));
            }
            let touches_memory = arguments.iter().any(Code::is_pointer);
            let volatile = if touches_memory || template.contains(".sync") { " volatile" } else { "" };
            let inputs = if inputs.is_empty() { String::new() } else { format!(" : {}", inputs.join(", ")) };
            let clobbers = if touches_memory { " : \"memory\"" } else { "" };
            let returned = file.reinterpret(Code::atom("result", SourceType::Scalar(carrier(result))), result);
            let body = [
                format!("{} result;", file.scalar_name(carrier(result))),
                format!("asm{volatile}(\"{template}\" : \"={}\"(result){inputs}{clobbers});", constraint(result.ty)),
                format!("return {};", returned.text),
            ];
            let head = format!("{QUALIFIERS} {} {name}({})", file.scalar_name(result), parameters.join(", "));
            Item::braced(head, body.map(Item::line).into(), "")
        })
    }

    /// An atomic that CUDA has no function for.
    pub fn atomic_instruction(&mut self, op: AtomicOp, ty: Scalar, scope: Scope, arguments: Vec<Code>) -> Code {
        let scope = if scope == Scope::System { "sys" } else { "gpu" };
        let (name, sign) = match op {
            AtomicOp::Add if ty.ty.is_float() => ("add.noftz", None),
            AtomicOp::Add => ("add", Some(Sign::Unsigned)),
            AtomicOp::Min(sign) => ("min", Some(sign)),
            AtomicOp::Max(sign) => ("max", Some(sign)),
            AtomicOp::And => ("and", None),
            AtomicOp::Or => ("or", None),
            AtomicOp::Xor => ("xor", None),
            AtomicOp::Increment => ("inc", Some(Sign::Unsigned)),
            AtomicOp::Decrement => ("dec", Some(Sign::Unsigned)),
            AtomicOp::Exchange => ("exch", None),
            AtomicOp::CompareExchange => ("cas", None),
        };
        let suffix = match sign.filter(|_| ty.ty.is_integer()) {
            Some(sign) => format!("{}{}", if sign == Sign::Signed { 's' } else { 'u' }, ty.ty.bits()),
            None => ptx_type(ty.ty),
        };
        self.instruction(&format!("atom.{scope}.{name}.{suffix}"), ty, arguments)
    }

    /// The name of a function that loads, or stores, a vector lane by lane. C++ cannot copy a volatile struct.
    pub fn volatile_vector(&mut self, scalar: Scalar, lanes: u8, stores: bool) -> String {
        let vector = self.vector(scalar, lanes).name;
        let lane = self.scalar_name(if scalar.ty.bits() == 16 { plain(Type::I16) } else { scalar });
        let wish = format!("{}_volatile_{}", if stores { "store" } else { "load" }, vector.trim_start_matches('_'));
        self.helper(&wish, |_, name| {
            let copies = LANES[..lanes.into()].iter().enumerate().map(|(at, field)| {
                let memory = format!("((volatile {lane}*)address)[{at}]");
                let value =
                    if scalar.ty.bits() == 16 { format!("({lane}&)value.{field}") } else { format!("value.{field}") };
                if stores { format!("{memory} = {value};") } else { format!("{value} = {memory};") }
            });
            let (head, body): (_, Vec<String>) = if stores {
                (format!("void {name}({vector}* address, {vector} value)"), copies.collect())
            } else {
                let body = [format!("{vector} value;")].into_iter().chain(copies).chain(["return value;".into()]);
                (format!("{vector} {name}(const {vector}* address)"), body.collect())
            };
            Item::braced(format!("{QUALIFIERS} {head}"), body.into_iter().map(Item::line).collect(), "")
        })
    }
}

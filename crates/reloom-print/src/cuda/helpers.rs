//! Small `__device__` functions for the operations that CUDA has no name for.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{ClusterValue, Fp8, Sign, Type};

use crate::code::{Code, SIZE, UNSIGNED, plain};
use crate::file::File;
use crate::layout::Item;
use crate::qualifiers::QUALIFIERS;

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
        let (family, options) = self.fp8_names(format);
        let (wish, from, body) = match narrows {
            true => (format!("to_{name}"), plain(Type::F32), format!("__nv_cvt_float_to_{family}(a, {options})")),
            false => (
                format!("from_{name}"),
                Scalar::new(Type::I8, Sign::Unsigned),
                format!("__nv_cvt_{family}_to_halfraw(a, __NV_{format:?})"),
            ),
        };
        self.formula(&wish, [from, to], &body, vec![value])
    }

    /// The first goes into the lower byte.
    pub fn pair_to_fp8(&mut self, values: [Code; 2], format: Fp8) -> Code {
        let ((family, options), wish) = (self.fp8_names(format), format!("to_{format:?}x2").to_lowercase());
        let body = format!("__nv_cvt_float2_to_{family}x2(make_float2(a, b), {options})");
        self.formula(&wish, [plain(Type::F32), Scalar::new(Type::I16, Sign::Unsigned)], &body, values.into())
    }

    /// The format as the names of conversions have it, and the last arguments of one that rounds to it.
    fn fp8_names(&mut self, format: Fp8) -> (String, String) {
        self.includes.insert(match format.bits() {
            4 => "cuda_fp4.h",
            6 => "cuda_fp6.h",
            _ => "cuda_fp8.h",
        });
        let options = match format.bits() {
            8 => format!("__NV_SATFINITE, __NV_{format:?}"),
            _ => format!("__NV_{format:?}, cudaRoundNearest"),
        };
        (format!("fp{}", format.bits()), options)
    }

    /// Between a pair of 16-bit floats and a word.
    pub fn bit_cast(&mut self, value: Code, to: SourceType) -> Code {
        let helper = self.helper("as", |_, name| {
            let head = format!("template <class To, class From> {QUALIFIERS} To {name}(From value)");
            let body = ["To result;", "memcpy(&result, &value, sizeof(To));", "return result;"];
            Item::braced(head, body.map(Item::line).into(), "")
        });
        let call = Code::call(&format!("{helper}<{}>", self.type_name(&to)), [value], UNSIGNED);
        Code { ty: to, ..call }
    }

    /// Calls a helper that is one PTX instruction. The arguments must have the types that it is to take.
    pub fn instruction(&mut self, mnemonic: &str, result: Scalar, arguments: Vec<Code>) -> Code {
        let operands: Vec<String> = (0..=arguments.len()).map(|at| format!("%{at}")).collect();
        let template = format!("{mnemonic} {};", operands.join(", "));
        let name = self.wrap_assembly(&mnemonic.replace('.', "_"), &template, result, &arguments);
        Code::call(&name, arguments, result)
    }

    pub(super) fn cluster_value(&mut self, value: ClusterValue) -> Code {
        let (name, register) = (value.register().replace('.', "_"), value.register());
        if value != ClusterValue::IsExplicit {
            return self.special_register(&name, &register);
        }
        Code::call(
            &self.wrap_assembly(
                &name,
                &format!("{{ .reg .pred p; mov.pred p, %%{register}; selp.u32 %0, 1, 0, p; }}"),
                UNSIGNED,
                &[],
            ),
            [],
            UNSIGNED,
        )
    }

    /// The same place in the shared memory of another block.
    pub fn in_block(&mut self, arguments: Vec<Code>) -> Code {
        let name = self.wrap_assembly("in_block", "mapa.shared::cluster.u32 %0, %1, %2;", UNSIGNED, &arguments);
        Code::call(&name, arguments, UNSIGNED)
    }

    /// nvcc takes what `__cvta_shared_to_generic` gives to be in the block's own memory.
    pub fn cluster_to_generic(&mut self, offset: Code) -> Code {
        let name = self.wrap_assembly(
            "cluster_address",
            "cvta.shared::cluster.u64 %0, %1;",
            SIZE,
            std::slice::from_ref(&offset),
        );
        Code::call(&name, [offset], SIZE)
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
            let volatile = if template.contains(".sync") { " volatile" } else { "" };
            let inputs = if inputs.is_empty() { String::new() } else { format!(" : {}", inputs.join(", ")) };
            let returned = file.reinterpret(Code::atom("result", SourceType::Scalar(carrier(result))), result);
            let body = [
                format!("{} result;", file.scalar_name(carrier(result))),
                format!("asm{volatile}(\"{template}\" : \"={}\"(result){inputs});", constraint(result.ty)),
                format!("return {};", returned.text),
            ];
            let head = format!("{QUALIFIERS} {} {name}({})", file.scalar_name(result), parameters.join(", "));
            Item::braced(head, body.map(Item::line).into(), "")
        })
    }
}

//! The floating-point operations and conversions that HIP spells differently. `None` leaves one to CUDA's spelling.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{Approximation, FloatMode, LibraryFunction, Op, Rounding, Sign, Type};

use crate::code::{Code, Form, plain};
use crate::file::File;
use crate::floats::{is_narrow, rounded};
use crate::layout::Item;

impl File<'_> {
    fn direction(&mut self, rounding: Rounding) -> Code {
        let name = format!("{}::{}", self.hip_helper("Rounding"), format!("{rounding:?}").to_lowercase());
        Code::atom(name, SourceType::Void)
    }

    pub fn hip_reinterpret(&mut self, code: &Code, to: Scalar) -> Option<Code> {
        let (name, result) = match (code.scalar().ty, to.ty) {
            (Type::BF16, _) => ("bfloat16_as_bits", Scalar::new(Type::I16, Sign::Unsigned)),
            (_, Type::BF16) => ("bits_as_bfloat16", to),
            _ => return None,
        };
        self.narrow(Type::BF16);
        Some(self.call_helper(name, [code.clone()], result))
    }

    /// Rounds to a 16-bit float by way of `float`, to which `convert` rounds the number in a given direction.
    pub fn hip_narrowed(
        &mut self,
        code: Code,
        to: Type,
        rounding: Rounding,
        convert: impl Fn(&mut Self, Code, Rounding) -> Code,
    ) -> Code {
        let from = code.scalar();
        // An integer that `float` rounds is beyond the range of `half`.
        let single = if rounding != Rounding::Nearest || (to == Type::F16 && !from.ty.is_float()) {
            convert(self, code, rounding)
        } else {
            let parameter = Code::atom("a", code.ty.clone());
            let neighbours = [Rounding::Down, Rounding::Up].map(|it| convert(self, parameter.clone(), it));
            let wish = format!("odd_float_of_{}", self.scalar_name(from));
            let value = self.call_helper("odd_neighbour", neighbours, from);
            self.formula(&wish, [from, plain(Type::F32)], &value.text, vec![code])
        };
        self.float_to_float(single, to, rounding)
    }

    pub fn hip_float_to_float(&mut self, code: &Code, to: Type, rounding: Rounding) -> Option<Code> {
        let (from, code, result) = (code.scalar().ty, code.clone(), plain(to));
        if is_narrow(to) {
            self.narrow(to);
        }
        let is_literal =
            code.text.trim_start_matches('-').starts_with(|it: char| it.is_ascii_digit()) && !code.text.contains(' ');
        Some(match (from, to, rounding) {
            (Type::BF16, ..) => self.float_to_float(Code::call("float", [code], plain(Type::F32)), to, rounding),
            (Type::F64, Type::F16 | Type::BF16, _) => {
                self.hip_narrowed(code, to, rounding, |file, it, rounding| file.float_to_float(it, Type::F32, rounding))
            }
            (Type::F32, Type::F16, Rounding::Nearest) if !is_literal => self.call_helper("to_half", [code], result),
            (Type::F32, Type::BF16, Rounding::Nearest) => Code::call("hip_bfloat16", [code], result),
            (Type::F32, Type::BF16, _) => {
                let direction = self.direction(rounding);
                self.call_helper("bfloat16_directed", [code, direction], result)
            }
            _ => return None,
        })
    }

    /// HIP's conversions are C's, which are undefined out of range.
    pub fn hip_float_to_integer(&mut self, code: Code, to: Scalar, rounding: Rounding) -> Code {
        let from = if code.scalar().ty == Type::F64 { Type::F64 } else { Type::F32 };
        let mut value = self.float_to_float(code, from, Rounding::Nearest);
        if rounding != Rounding::Zero {
            value = self.float_operation(Op::RoundToWhole(rounding), from, vec![value]);
        }
        let (float, integer) = (self.scalar_name(plain(from)), self.scalar_name(to));
        let (bits, is_signed) = (to.ty.bits(), to.sign == Sign::Signed);
        let wish = format!("{float}_to_{}{bits}", if is_signed { "int" } else { "uint" });
        let name = self.helper(&wish, |_, name| {
            let (f, digits) = (if from == Type::F32 { "f" } else { "" }, bits - u32::from(is_signed));
            let least = if is_signed { format!("-0x1p{digits}{f}") } else { format!("0.0{f}") };
            let most = u64::MAX >> (64 - digits);
            let of_nan = if bits == 64 || from == Type::F64 { 1u64 << (bits - 1) } else { 0 };
            let body = [
                format!("{integer} whole = a < 0x1p{digits}{f} ? ({integer})fmax{f}(a, {least}) : {most:#x};"),
                format!("return isnan(a) ? ({integer}){of_nan:#x} : whole;"),
            ];
            let head = format!("__device__ __forceinline__ {integer} {name}({float} a)");
            Item::braced(head, body.map(Item::line).into(), "")
        });
        Code::call(&name, [value], to)
    }

    pub fn hip_float_operation(&mut self, op: Op, ty: Type, operands: &[Code]) -> Option<Code> {
        let (result, operands) = (plain(ty), operands.to_vec());
        let sign_bit = |file: &mut Self, operation: &str| {
            let bits = file.reinterpret(operands[0].clone(), plain(Type::I16));
            file.reinterpret(Code { text: format!("{} {operation}", bits.text), ..bits }, result)
        };
        Some(match (op, ty) {
            _ if let Some((name, _, mode)) = rounded(op) => return self.hip_rounded(op, name, mode, ty, operands),
            (Op::Approximate { function, flush }, _) => self.hip_approximation(function, flush, ty, operands),
            (Op::FNeg, Type::BF16) => sign_bit(self, "^ 0x8000"),
            (Op::FAbs, Type::BF16) => sign_bit(self, "& 0x7fff"),
            (Op::FMin(_) | Op::FMax(_), Type::BF16) => self.in_float(op, ty, Rounding::Nearest, operands),
            (Op::Saturate, Type::F32) => self.call_helper("saturate", operands, result),
            (Op::Library(LibraryFunction::FastExp), _) => self.call_helper("fast_exp", operands, result),
            (Op::Library(LibraryFunction::FastExp10), _) => self.call_helper("fast_exp10", operands, result),
            (Op::Library(LibraryFunction::FastPow), _) => self.call_helper("fast_pow", operands, result),
            _ => return None,
        })
    }

    fn in_float(&mut self, op: Op, ty: Type, rounding: Rounding, operands: Vec<Code>) -> Code {
        self.through_float(ty, rounding, operands, |file, wide| file.float_operation(op, Type::F32, wide))
    }

    /// Flushes the operands of `op`, and then its result.
    fn flushing(&mut self, op: Op, ty: Type, operands: Vec<Code>) -> Code {
        let flush = |file: &mut Self, code: Code| match code.form {
            Form::Flushed => code,
            _ => Code { form: Form::Flushed, ..file.float_operation(Op::Flush, ty, vec![code]) },
        };
        let operands = operands.into_iter().map(|it| flush(self, it)).collect();
        let unflushed = self.float_operation(op, ty, operands);
        flush(self, unflushed)
    }

    fn hip_rounded(&mut self, op: Op, name: &str, mode: FloatMode, ty: Type, mut operands: Vec<Code>) -> Option<Code> {
        let (result, is_exact) = (plain(ty), self.hip.is_some_and(|hip| hip.exact));
        let may_fuse = matches!(name, "add" | "sub" | "mul");
        Some(match (ty, mode.rounding) {
            _ if mode.flush => self.flushing(with_mode(op, FloatMode { flush: false, ..mode }), ty, operands),
            (Type::BF16, Rounding::Nearest) if name == "fma" => {
                self.narrow(ty);
                self.call_helper("fma_bfloat16", operands, result)
            }
            // The functions of HIP's header may be fused whatever this file says.
            (Type::F16, Rounding::Nearest) if may_fuse && (is_exact || !mode.contract) => {
                self.narrow(ty);
                let natives: Vec<Code> =
                    operands.into_iter().map(|it| self.call_helper("native_half", [it], result)).collect();
                Code::call("__half", [self.call_helper(&format!("{name}_rn"), natives, result)], result)
            }
            (Type::F16, Rounding::Nearest) => return None,
            (Type::F16 | Type::BF16, rounding) => {
                self.in_float(with_mode(op, FloatMode { contract: true, ..mode }), ty, rounding, operands)
            }
            (_, Rounding::Nearest) if mode.contract || !may_fuse => return None,
            (_, Rounding::Nearest) if is_exact => self.float_operation(with_mode(op, FloatMode::PLAIN), ty, operands),
            (_, Rounding::Nearest) => self.call_helper(&format!("{name}_rn"), operands, result),
            (_, rounding) => {
                operands.push(self.direction(rounding));
                self.call_helper(&format!("{name}_directed"), operands, result)
            }
        })
    }

    /// AMD's instructions are within the errors that PTX allows, and always flush. Without that, the library serves.
    fn hip_approximation(&mut self, function: Approximation, flush: bool, ty: Type, mut operands: Vec<Code>) -> Code {
        use Approximation::*;
        let (result, unflushed) = (plain(ty), Op::Approximate { function, flush: false });
        let name = match (ty, function, flush) {
            (Type::F32, Exp2, true) => "__builtin_amdgcn_exp2f",
            (Type::F32, Log2, true) => "__builtin_amdgcn_logf",
            (Type::F32, Reciprocal, true) => "__builtin_amdgcn_rcpf",
            (Type::F32, ReciprocalSqrt, true) => "__builtin_amdgcn_rsqf",
            (Type::F32, Sqrt, true) => "__builtin_amdgcn_sqrtf",
            (Type::F32, Divide, true) => {
                let divisor = operands.split_off(1);
                operands.push(self.hip_approximation(Reciprocal, true, ty, divisor));
                return self.flushing(Op::FMul(FloatMode::PLAIN), ty, operands);
            }
            (Type::F64, ReciprocalSqrt, true) => {
                let coarse = self.call_helper("upper_word", operands, result);
                let root = self.flushing(unflushed, ty, vec![coarse]);
                return self.call_helper("upper_word", [root], result);
            }
            (_, _, true) => return self.flushing(unflushed, ty, operands),
            (Type::F16 | Type::BF16, ..) => return self.in_float(unflushed, ty, Rounding::Nearest, operands),
            (Type::F64, Reciprocal, _) => {
                let coarse = self.call_helper("upper_word", operands, result);
                let inverse = self.inverse(coarse);
                return self.call_helper("upper_word", [inverse], result);
            }
            (Type::F64, ReciprocalSqrt, _) => return self.inverse(Code::call("sqrt", operands, result)),
            (_, Reciprocal, _) => return self.inverse(operands.swap_remove(0)),
            (_, Divide, _) => return self.call_helper("fast_divide", operands, result),
            (_, DivideFull, _) => return self.float_operation(Op::FDiv(FloatMode::PLAIN), ty, operands),
            (_, Sqrt, _) => return self.float_operation(Op::FSqrt(FloatMode::PLAIN), ty, operands),
            (_, Exp2, _) => "exp2f",
            (_, Log2, _) => "log2f",
            (_, Sin, _) => "__sinf",
            (_, Cos, _) => "__cosf",
            (_, Tanh, _) => "tanhf",
            (_, ReciprocalSqrt, _) => "rsqrtf",
        };
        Code::call(name, operands, result)
    }

    fn inverse(&mut self, code: Code) -> Code {
        let ty = code.scalar().ty;
        let one = self.float_constant(reloom_ir::eval::from_f64(ty, 1.0), ty);
        self.float_operation(Op::FDiv(FloatMode::PLAIN), ty, vec![one, code])
    }
}

fn with_mode(mut op: Op, new: FloatMode) -> Op {
    if let Op::FAdd(mode) | Op::FSub(mode) | Op::FMul(mode) | Op::FDiv(mode) | Op::Fma(mode) | Op::FSqrt(mode) = &mut op
    {
        *mode = new;
    }
    op
}

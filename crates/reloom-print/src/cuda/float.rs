//! Floating-point operations and conversions, on operands that are already printed.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{
    Approximation, FloatMode, FloatRelation, LibraryFunction, NanRule, Op, Relation, Rounding, Sign, Type, eval,
};

use super::helpers::ptx_type;
use crate::code::{BOOL, Code, Form, operator, plain};
use crate::file::File;
use crate::floats::{is_narrow, rounded};
use crate::literal;

/// How CUDA and PTX name a rounding.
fn rounding_names(rounding: Rounding) -> (&'static str, &'static str) {
    match rounding {
        Rounding::Nearest => ("rn", "rn"),
        Rounding::Zero => ("rz", "rz"),
        Rounding::Down => ("rd", "rm"),
        Rounding::Up => ("ru", "rp"),
    }
}

fn integer_stem(ty: Type, sign: Sign) -> &'static str {
    match (ty, sign) {
        (Type::I64, Sign::Signed) => "ll",
        (Type::I64, Sign::Unsigned) => "ull",
        (_, Sign::Signed) => "int",
        (_, Sign::Unsigned) => "uint",
    }
}

/// A function of `math.h`, for `float` or `double`.
fn mathematical(name: &str, ty: Type, arguments: Vec<Code>) -> Code {
    Code::call(&format!("{name}{}", if ty == Type::F32 { "f" } else { "" }), arguments, plain(ty))
}

/// Leaves to C the widening of one operand.
fn arithmetic(mut operands: Vec<Code>, operator: &'static str, result: Scalar) -> Code {
    let (mut right, mut left) = (operands.swap_remove(1), operands.swap_remove(0));
    let widens = |code: &Code| matches!(code.form, Form::Conversion { widens: true, .. });
    if widens(&right) {
        right = right.implicit();
    } else if widens(&left) {
        left = left.implicit();
    }
    Code::binary(left, operator, right, result)
}

impl File<'_> {
    fn float_stem(&mut self, ty: Type) -> &'static str {
        if is_narrow(ty) { self.narrow(ty).stem } else { self.scalar_name(plain(ty)) }
    }

    pub fn float_constant(&mut self, bits: u64, ty: Type) -> Code {
        let code = if is_narrow(ty) {
            let wide = eval::eval(Op::FloatToFloat(Rounding::Nearest), Type::F32, ty, [bits, 0, 0]);
            wide.and_then(|it| literal::float(it, Type::F32)).map(|it| self.float_to_float(it, ty, Rounding::Nearest))
        } else {
            literal::float(bits, ty)
        };
        code.unwrap_or_else(|| self.reinterpret(literal::mask(bits, ty.as_integer()), plain(ty)))
    }

    /// The same bits as another type of the same width in the IR. Between integers there is nothing to do.
    pub fn reinterpret(&mut self, code: Code, to: Scalar) -> Code {
        let from = code.scalar();
        if from.ty == to.ty || !(from.ty.is_float() || to.ty.is_float()) {
            return code;
        }
        if from.ty.is_float() && to.ty.is_float() {
            let bits = self.reinterpret(code, Scalar::new(Type::I16, Sign::Unsigned));
            return self.reinterpret(bits, to);
        }
        if let Some(code) = self.hip.and_then(|_| self.hip_reinterpret(&code, to)) {
            return code;
        }
        let (float, integer) = if from.ty.is_float() { (from.ty, to) } else { (to.ty, from) };
        let (integer_name, sign) = match (float, integer.sign) {
            (Type::F64, _) => ("longlong", Sign::Signed),
            (Type::F32, sign) => (integer_stem(Type::I32, sign), sign),
            (_, Sign::Signed) if from.ty.is_float() => ("short", Sign::Signed),
            _ => ("ushort", Sign::Unsigned),
        };
        let float_name = self.float_stem(float);
        if from.ty.is_float() {
            Code::call(&format!("__{float_name}_as_{integer_name}"), [code], Scalar::new(to.ty, sign))
        } else {
            Code::call(&format!("__{integer_name}_as_{float_name}"), [code], to)
        }
    }

    /// A cast that C would also make unasked.
    fn conversion(&mut self, operand: Code, to: Type, widens: bool) -> Code {
        let cast = self.cast(&operand, SourceType::Scalar(plain(to)));
        Code { form: Form::Conversion { operand: Box::new(operand), widens }, ..cast }
    }

    /// The operand must read as `sign` already.
    pub fn integer_to_float(&mut self, code: Code, from: Type, sign: Sign, to: Type, rounding: Rounding) -> Code {
        if !is_narrow(to) && (rounding == Rounding::Nearest || from.bits() < to.bits()) {
            return self.conversion(code, to, true);
        }
        if self.hip.is_some() && is_narrow(to) {
            let code = Code { ty: SourceType::scalar(from, sign), ..code };
            return self.hip_narrowed(code, to, rounding, |file, code, rounding| {
                file.integer_to_float(code, from, sign, Type::F32, rounding)
            });
        }
        let (suffix, _) = rounding_names(rounding);
        let name = format!("__{}2{}_{suffix}", integer_stem(from, sign), self.float_stem(to));
        Code::call(&name, [code], plain(to))
    }

    pub fn float_to_integer(&mut self, code: Code, to: Scalar, rounding: Rounding) -> Code {
        if self.hip.is_some() {
            return self.hip_float_to_integer(code, to, rounding);
        }
        let from = self.float_stem(code.scalar().ty);
        let (suffix, _) = rounding_names(rounding);
        Code::call(&format!("__{from}2{}_{suffix}", integer_stem(to.ty, to.sign)), [code], to)
    }

    pub fn float_to_float(&mut self, code: Code, to: Type, rounding: Rounding) -> Code {
        let from = code.scalar().ty;
        if from == to {
            return code;
        }
        if let Some(code) = self.hip.and_then(|_| self.hip_float_to_float(&code, to, rounding)) {
            return code;
        }
        if is_narrow(from) {
            let wide = Code::call(&format!("__{}2float", self.float_stem(from)), [code], plain(Type::F32));
            return self.float_to_float(wide, to, rounding);
        }
        let name = format!("__{}2{}", self.float_stem(from), self.float_stem(to));
        match (from, to, rounding) {
            (_, Type::F64, _) => self.conversion(code, to, true),
            (_, Type::F32, Rounding::Nearest) => self.conversion(code, to, false),
            (_, _, Rounding::Nearest) => Code::call(&name, [code], plain(to)),
            // Rounding twice in one direction is rounding once.
            (Type::F64, Type::F16 | Type::BF16, _) => {
                let single = self.float_to_float(code, Type::F32, rounding);
                self.float_to_float(single, to, rounding)
            }
            _ => {
                let (suffix, _) = rounding_names(rounding);
                Code::call(&format!("{name}_{suffix}"), [code], plain(to))
            }
        }
    }

    /// HIP's `<=` and `>=` on 16-bit floats are true of NaN.
    fn comparable(&mut self, code: Code) -> Code {
        let is_widened = self.hip.is_some() && is_narrow(code.scalar().ty);
        if is_widened { self.float_to_float(code, Type::F32, Rounding::Nearest) } else { code }
    }

    pub fn is_nan(&mut self, code: Code) -> Code {
        let code = self.comparable(code);
        Code::call(if is_narrow(code.scalar().ty) { "__hisnan" } else { "isnan" }, [code], BOOL)
    }

    pub fn float_comparison(&mut self, test: FloatRelation, operands: Vec<Code>) -> Code {
        let operands: Vec<Code> = operands.into_iter().map(|it| self.comparable(it)).collect();
        let ty = operands[0].scalar().ty;
        match (test.relation, test.unordered) {
            (Relation::Ne, true) if !is_narrow(ty) => arithmetic(operands, "!=", BOOL),
            (_, true) => self.float_comparison(test.negated(), operands).negated(),
            (Relation::Ne, false) => self.formula(
                &format!("less_or_greater_{}", ptx_type(ty)),
                [plain(ty), BOOL],
                "a < b || a > b",
                operands,
            ),
            (relation, false) => arithmetic(operands, operator(relation), BOOL),
        }
    }

    /// Any operation whose operands and result have one float type.
    pub fn float_operation(&mut self, op: Op, ty: Type, operands: Vec<Code>) -> Code {
        if let Some(code) = self.hip.and_then(|_| self.hip_float_operation(op, ty, &operands)) {
            return code;
        }
        let (result, suffix) = (plain(ty), ptx_type(ty));
        if let Some((name, operator, mode)) = rounded(op) {
            return self.rounded_operation((name, operator), mode, ty, operands);
        }
        let extreme = if matches!(op, Op::FMin(_)) { "min" } else { "max" };
        match op {
            Op::Approximate { function, flush } => self.approximation(function, flush, ty, operands),
            Op::Flush => {
                let (name, smallest) = match ty {
                    Type::F16 => ("flush_f16", "6.1035156e-5f"),
                    Type::F64 => ("flush_f64", "2.2250738585072014e-308"),
                    _ => ("flush_f32", "1.1754944e-38f"),
                };
                let (wide, f) = if ty == Type::F64 { (ty, "") } else { (Type::F32, "f") };
                let operands =
                    operands.into_iter().map(|it| self.float_to_float(it, wide, Rounding::Nearest)).collect();
                let value = format!("fabs{f}(a) < {smallest} ? copysign{f}(0.0{f}, a) : a");
                let flushed = self.formula(name, [plain(wide); 2], &value, operands);
                self.float_to_float(flushed, ty, Rounding::Nearest)
            }
            Op::FNeg if is_narrow(ty) => Code::call("__hneg", operands, result),
            Op::FAbs if is_narrow(ty) => Code::call("__habs", operands, result),
            Op::FMin(rule) | Op::FMax(rule) if is_narrow(ty) => Code::call(
                &format!("__h{extreme}{}", if rule == NanRule::Ignore { "" } else { "_nan" }),
                operands,
                result,
            ),
            _ if is_narrow(ty) => self
                .through_float(ty, Rounding::Nearest, operands, |file, wide| file.float_operation(op, Type::F32, wide)),
            Op::FNeg => Code::unary("-", &operands[0], result),
            Op::FAbs => mathematical("fabs", ty, operands),
            Op::FMin(NanRule::Ignore) | Op::FMax(NanRule::Ignore) => mathematical(&format!("f{extreme}"), ty, operands),
            Op::FMin(_) | Op::FMax(_) => {
                let value = format!(
                    "isnan(a) || isnan(b) ? a + b : f{extreme}{}(a, b)",
                    if ty == Type::F32 { "f" } else { "" }
                );
                self.formula(&format!("{extreme}_nan_{suffix}"), [result; 2], &value, operands)
            }
            Op::Saturate if ty == Type::F32 => Code::call("__saturatef", operands, result),
            Op::Saturate => self.formula("saturate_f64", [result; 2], "a > 0.0 ? fmin(a, 1.0) : 0.0", operands),
            Op::RoundToWhole(Rounding::Nearest) => mathematical("rint", ty, operands),
            Op::RoundToWhole(Rounding::Zero) => mathematical("trunc", ty, operands),
            Op::RoundToWhole(Rounding::Down) => mathematical("floor", ty, operands),
            Op::RoundToWhole(Rounding::Up) => mathematical("ceil", ty, operands),
            Op::Library(function) => mathematical(&library_name(function), ty, operands),
            _ => mathematical("copysign", ty, operands),
        }
    }

    /// Computes a 16-bit float in `float`, which has enough bits that the second rounding does no harm.
    pub fn through_float(
        &mut self,
        ty: Type,
        rounding: Rounding,
        operands: Vec<Code>,
        compute: impl FnOnce(&mut Self, Vec<Code>) -> Code,
    ) -> Code {
        let wide = operands.into_iter().map(|it| self.float_to_float(it, Type::F32, rounding)).collect();
        let result = compute(self, wide);
        self.float_to_float(result, ty, rounding)
    }

    fn rounded_operation(
        &mut self,
        names: (&str, &'static str),
        mode: FloatMode,
        ty: Type,
        operands: Vec<Code>,
    ) -> Code {
        let ((name, operator), (rounding, ptx_rounding)) = (names, rounding_names(mode.rounding));
        let (result, is_nearest) = (plain(ty), mode.rounding == Rounding::Nearest);
        let may_fuse = matches!(name, "add" | "sub" | "mul");
        let is_plain = is_nearest && (mode.contract || !may_fuse);
        let has_narrow_form = is_nearest && (may_fuse || name == "fma");
        if mode.flush && (ty == Type::F32 || (ty == Type::F16 && has_narrow_form)) {
            let rounding = if is_plain && may_fuse { String::new() } else { format!(".{ptx_rounding}") };
            return self.instruction(&format!("{name}{rounding}.ftz.{}", ptx_type(ty)), result, operands);
        }
        if mode.flush {
            let operands = operands.into_iter().map(|it| self.float_operation(Op::Flush, ty, vec![it])).collect();
            let unflushed = self.rounded_operation(names, FloatMode { flush: false, ..mode }, ty, operands);
            return self.float_operation(Op::Flush, ty, vec![unflushed]);
        }
        match (ty, name) {
            (Type::F16 | Type::BF16, _) if has_narrow_form => {
                Code::call(&format!("__h{name}{}", if is_plain { "" } else { "_rn" }), operands, result)
            }
            (Type::F16 | Type::BF16, _) => self.through_float(ty, mode.rounding, operands, |file, wide| {
                file.rounded_operation(names, mode, Type::F32, wide)
            }),
            (_, "fma" | "sqrt") if is_plain => mathematical(name, ty, operands),
            _ if is_plain => arithmetic(operands, operator, result),
            (Type::F32, "fma") => Code::call(&format!("__fmaf_{rounding}"), operands, result),
            (_, "fma") => Code::call(&format!("__fma_{rounding}"), operands, result),
            (Type::F32, _) => Code::call(&format!("__f{name}_{rounding}"), operands, result),
            _ => Code::call(&format!("__d{name}_{rounding}"), operands, result),
        }
    }

    fn approximation(&mut self, function: Approximation, flush: bool, ty: Type, operands: Vec<Code>) -> Code {
        // The second is the function that nvcc compiles to exactly this instruction, without `.ftz`, on `float`.
        let (opcode, intrinsic) = match function {
            Approximation::Exp2 => ("ex2.approx", Some("exp2f")),
            Approximation::Log2 => ("lg2.approx", Some("__log2f")),
            Approximation::Sin => ("sin.approx", Some("__sinf")),
            Approximation::Cos => ("cos.approx", Some("__cosf")),
            Approximation::Tanh => ("tanh.approx", Some("__tanhf")),
            Approximation::Reciprocal => ("rcp.approx", None),
            Approximation::ReciprocalSqrt => ("rsqrt.approx", Some("rsqrtf")),
            Approximation::Sqrt => ("sqrt.approx", None),
            Approximation::Divide => ("div.approx", Some("__fdividef")),
            Approximation::DivideFull => ("div.full", None),
        };
        match (ty, flush, intrinsic) {
            (Type::F32, false, Some(name)) => Code::call(name, operands, plain(ty)),
            (Type::F64, false, Some("rsqrtf")) => Code::call("rsqrt", operands, plain(ty)),
            _ => {
                let flush = if flush { ".ftz" } else { "" };
                self.instruction(&format!("{opcode}{flush}.{}", ptx_type(ty)), plain(ty), operands)
            }
        }
    }
}

/// The variants are named after the functions of `math.h`.
fn library_name(function: LibraryFunction) -> String {
    format!("{function:?}").to_lowercase().replace("fast", "__")
}

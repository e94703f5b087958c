//! Expressions, and the conversions between the C types that one IR type may have.

use reloom_ir::tree::{Expr, Kind, Scalar, SourceType};
use reloom_ir::{Access, NanRule, Op, Relation, Sign, Symbol, Type};

use super::Writer;
use crate::code::{BOOL, Code, INT, Precedence, SIZE, UNSIGNED, integer_type, plain};
use crate::floats::before_flush;
use crate::literal;
use crate::types::{self, LANES};

impl Writer<'_, '_> {
    /// The expression in the C type that comes most naturally, which for an integer may be a pointer.
    ///
    /// `prefer` asks for a C type of that sign where it costs nothing, or casts only leaves. It promises nothing.
    pub(super) fn value(&mut self, expr: Expr, prefer: Option<Sign>) -> Code {
        let tree = self.tree;
        let node = &tree.expressions[expr];
        self.lines.merge(tree.expressions.lines(expr));
        let mut code = match node.kind {
            Kind::Variable(variable) => self.variable(variable),
            Kind::Load(access) => self.load(access, node.operands[0], prefer),
            Kind::Vector => self.make_vector(&node.operands, Scalar::new(node.ty, prefer.unwrap_or(Sign::Signed))),
            Kind::Lane(lane) => {
                let vector = self.value(node.operands[0], None);
                let scalar = if let SourceType::Vector(scalar, _) = vector.ty { scalar } else { plain(node.ty) };
                let text = format!("{}.{}", vector.at_least(Precedence::Postfix), LANES[usize::from(lane)]);
                Code::atom(text, SourceType::Scalar(scalar))
            }
            Kind::Op(Op::Address(Symbol::Function(id))) => {
                let function = Code::atom(&self.file.functions[&id].name, SourceType::Void);
                self.file.cast(&function, SourceType::pointer(SourceType::Void))
            }
            Kind::Element(_)
            | Kind::Member(_)
            | Kind::Op(Op::Address(_) | Op::SharedToGeneric | Op::GenericToShared) => self.address(expr),
            Kind::Op(op) => self.operation(expr, op, prefer),
        };
        if code.is_pointer() {
            code.width = node.ty.bits();
        } else if node.ty.is_integer() && code.width != node.ty.bits() {
            code = code.modulo(node.ty.bits());
        }
        let either = tree.facts[expr].non_negative && (code.is_signed_value || code.is_unsigned_value);
        code.known(Sign::Signed, either).known(Sign::Unsigned, either)
    }

    fn operation(&mut self, expr: Expr, op: Op, prefer: Option<Sign>) -> Code {
        let expressions = &self.tree.expressions;
        let (ty, operands) = (expressions[expr].ty, &expressions[expr].operands[..]);
        match op {
            Op::Constant(bits) => self.constant(bits, ty, prefer),
            Op::Undefined => self.constant(0, ty, prefer),
            Op::Parameter(index) => {
                let declared = self.tree.signature.parameters[index as usize].ty.clone();
                self.file.reinterpret(Code::atom(&self.parameters[index as usize], declared), plain(ty))
            }
            Op::Builtin(builtin) if self.file.hip.is_some() => self.hip_builtin(builtin).known(Sign::Signed, true),
            Op::Builtin(builtin) => self.file.builtin(builtin).known(Sign::Signed, true),
            Op::Select => self.select(operands, ty, prefer),
            Op::Not if ty == Type::Bool => self.value(operands[0], None).negated(),
            Op::And | Op::Or | Op::Xor if ty == Type::Bool => {
                let operator = [(Op::And, "&&"), (Op::Or, "||")]
                    .into_iter()
                    .find(|&(known, _)| known == op)
                    .map_or("!=", |(_, symbol)| symbol);
                Code::binary(self.value(operands[0], None), operator, self.value(operands[1], None), BOOL)
            }
            Op::Bitcast => self.bitcast(operands[0], Scalar::new(ty, prefer.unwrap_or(Sign::Signed))),
            Op::IntToFloat(sign, rounding) => {
                let value = self.exact(operands[0], sign);
                self.file.integer_to_float(value, expressions[operands[0]].ty, sign, ty, rounding)
            }
            Op::FloatToInt(sign, rounding) => {
                let value = self.value(operands[0], None);
                self.file.float_to_integer(value, Scalar::new(ty, sign), rounding)
            }
            Op::FloatToFloat(rounding) => {
                let value = self.value(operands[0], None);
                self.file.float_to_float(value, ty, rounding)
            }
            Op::IsShared | Op::IsLocal => {
                let address = self.value(operands[0], None);
                let pointer = self.cast_pointer(address, SourceType::pointer(SourceType::Void));
                let names = match op {
                    Op::IsShared => ["__isShared", "__builtin_amdgcn_is_shared"],
                    _ => ["__isLocal", "__builtin_amdgcn_is_private"],
                };
                // CUDA's give an `unsigned`.
                let test = Code::call(names[usize::from(self.file.hip.is_some())], [pointer], BOOL);
                self.file.cast(&test, SourceType::Scalar(BOOL))
            }
            Op::InBlock | Op::ClusterToGeneric => {
                if self.file.hip.is_some() {
                    self.refuse_instruction("shared::cluster");
                }
                let words = operands.iter().map(|&it| self.converted(it, &SourceType::Scalar(UNSIGNED)));
                let words: Vec<Code> = words.map(|it| Code { ty: SourceType::Scalar(UNSIGNED), ..it }).collect();
                if op == Op::InBlock {
                    return self.file.in_block(words);
                }
                let word = self.file.cast(&words[0], SourceType::Scalar(UNSIGNED));
                let offset = self.file.cast(&word, SourceType::Scalar(SIZE));
                self.file.cluster_to_generic(offset)
            }
            Op::FloatToFp8(format) | Op::Fp8ToHalf(format) => {
                if self.file.hip.is_some() && format.bits() < 8 {
                    self.refuse_instruction(&format!("cvt.{format:?}x2").to_lowercase());
                }
                let value = self.integer(operands[0], None);
                self.file.convert_fp8(
                    value,
                    format,
                    Scalar::new(ty, if ty.is_float() { Sign::Signed } else { Sign::Unsigned }),
                )
            }
            Op::FCompare(test)
                if operands[0] == operands[1]
                    && test.relation == if test.unordered { Relation::Ne } else { Relation::Eq } =>
            {
                let value = self.value(operands[0], None);
                let is_nan = self.file.is_nan(value);
                if test.unordered { is_nan } else { is_nan.negated() }
            }
            Op::FCompare(test) => {
                let operands = self.values(operands);
                self.file.float_comparison(test, operands)
            }
            Op::FAdd(mode) if let Some(magnitude) = self.negative_constant(operands[1]) => {
                let operands = vec![self.value(operands[0], None), self.file.float_constant(magnitude, ty)];
                self.file.float_operation(Op::FSub(mode), ty, operands)
            }
            Op::FMin(NanRule::Ignore) | Op::FMax(NanRule::Ignore)
                if self.file.hip.is_none()
                    && let Some(inner) = before_flush(&self.tree.expressions, operands) =>
            {
                let (mnemonic, values) =
                    (if matches!(op, Op::FMin(_)) { "min.ftz.f32" } else { "max.ftz.f32" }, self.values(&inner));
                self.file.instruction(mnemonic, plain(ty), values)
            }
            // LLVM 19 gives the result the sign of an operand whose sign it knows, even if that is a NaN and is left out.
            Op::FMin(_) | Op::FMax(_) if self.fixes_signs && ty.bits() >= 32 => {
                let operands = self.values(operands);
                let extreme = self.file.float_operation(op, ty, operands);
                self.file.call_helper("opaque", [extreme], plain(ty))
            }
            _ if ty.is_float() => {
                let operands = self.values(operands);
                self.file.float_operation(op, ty, operands)
            }
            _ => self.integer_operation(expr, op, prefer),
        }
    }

    /// The bits of `-x`, if `x` is a negative `float` or `double`.
    fn negative_constant(&self, expr: Expr) -> Option<u64> {
        let (ty, bits) = (self.tree.expressions[expr].ty, self.tree.expressions.as_constant(expr)?);
        (ty.bits() >= 32 && ty.signed(bits) < 0 && literal::float(bits, ty).is_some()).then(|| bits & ty.mask() >> 1)
    }

    fn values(&mut self, operands: &[Expr]) -> Vec<Code> {
        operands.iter().map(|&operand| self.value(operand, None)).collect()
    }

    fn constant(&mut self, bits: u64, ty: Type, sign: Option<Sign>) -> Code {
        match ty {
            Type::Bool => Code::atom((bits != 0).to_string(), SourceType::Scalar(BOOL)),
            _ if ty.is_float() => self.file.float_constant(bits, ty),
            _ => literal::integer(bits, ty, sign),
        }
    }

    fn bitcast(&mut self, operand: Expr, to: Scalar) -> Code {
        let node = &self.tree.expressions[operand];
        match node.kind {
            Kind::Load(access) => self.load(Access { ty: to.ty, ..access }, node.operands[0], Some(to.sign)),
            Kind::Op(Op::Pack) if to.ty == Type::F64 => {
                let halves = [node.operands[1], node.operands[0]].map(|half| self.integer(half, None));
                Code::call("__hiloint2double", halves, to)
            }
            _ => {
                let value = self.integer(operand, None);
                self.file.reinterpret(value, to)
            }
        }
    }

    fn select(&mut self, operands: &[Expr], ty: Type, prefer: Option<Sign>) -> Code {
        if let Some(code) = self.lowest_bit([operands[0], operands[1], operands[2]]) {
            return code;
        }
        let (mut condition, mut arms) = (self.value(operands[0], None), [operands[1], operands[2]]);
        if let Some(positive) = condition
            .text
            .strip_prefix('!')
            .filter(|it| it.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.".contains(&it)))
        {
            condition = Code::atom(positive, condition.ty.clone());
            arms.reverse();
        }
        let [then, otherwise] = arms.map(|arm| self.value(arm, prefer));
        if !ty.is_integer() {
            return Code::conditional(&condition, &then, &otherwise, then.ty.clone());
        }
        if let Some((pointer, [then, otherwise])) = common_pointer([&then, &otherwise]) {
            return Code::conditional(&condition, &then, &otherwise, pointer);
        }
        let arms = [then, otherwise].map(|arm| self.as_integer(arm));
        self.merge(arms, |then, otherwise, common| {
            Code::conditional(&condition, &then, &otherwise, SourceType::Scalar(common))
        })
    }

    pub(super) fn make_vector(&mut self, lanes: &[Expr], scalar: Scalar) -> Code {
        if let Some(packed) = self.packed_pair(lanes, scalar) {
            return packed;
        }
        let make = self.file.vector(scalar, lanes.len() as u8).make;
        let values: Vec<Code> = lanes.iter().map(|&lane| self.converted(lane, &SourceType::Scalar(scalar))).collect();
        Code { ty: SourceType::Vector(scalar, lanes.len() as u8), ..Code::call(&make, values, scalar) }
    }

    /// As [`Self::value`], but never a pointer.
    pub(super) fn integer(&mut self, expr: Expr, prefer: Option<Sign>) -> Code {
        let value = self.value(expr, prefer);
        self.as_integer(value)
    }

    pub(super) fn as_integer(&mut self, code: Code) -> Code {
        match code.width {
            _ if !code.is_pointer() => code,
            32 => {
                let offset = self.file.generic_to_shared(code);
                self.file.cast(&offset, SourceType::Scalar(integer_type(32, Sign::Unsigned)))
            }
            _ => self.file.cast(&code, SourceType::Scalar(SIZE)),
        }
    }

    /// An integer whose C value is the IR's, read with this sign.
    pub(super) fn exact(&mut self, expr: Expr, sign: Sign) -> Code {
        let value = self.integer(expr, (!self.tree.facts[expr].non_negative).then_some(sign));
        self.fit(value, sign)
    }

    pub(super) fn fit(&mut self, code: Code, sign: Sign) -> Code {
        if code.reads_as(sign) { code } else { self.file.cast_integer(&code, integer_type(code.width, sign)) }
    }

    /// In a C type that is as wide as the IR's once it is promoted.
    pub(super) fn widened(&mut self, code: Code) -> Code {
        if code.promoted().ty.bits() >= code.width {
            return code;
        }
        self.file.cast_integer(&code, integer_type(code.width, code.promoted().sign))
    }

    /// In exactly this type, as overloads and `asm` need.
    pub(super) fn typed(&mut self, expr: Expr, scalar: Scalar) -> Code {
        let value = self.integer(expr, Some(scalar.sign));
        let is_same = types::same(&value.ty, &SourceType::Scalar(scalar));
        if is_same || !scalar.ty.is_integer() { value } else { self.file.cast_integer(&value, scalar) }
    }

    /// Fit to be assigned to, or passed as, the type.
    pub(super) fn converted(&mut self, expr: Expr, ty: &SourceType) -> Code {
        let node = &self.tree.expressions[expr];
        let value = match (ty, node.kind) {
            (SourceType::Vector(scalar, _), Kind::Vector) => self.make_vector(&node.operands, *scalar),
            (SourceType::Vector(..), Kind::Load(access)) => self.load_as(access, &node.operands, ty, true),
            (SourceType::Vector(..), Kind::Op(_)) => Code::atom("{}", ty.clone()),
            (SourceType::Pointer { to, .. }, Kind::Element(_) | Kind::Member(_) | Kind::Op(Op::Address(_))) => {
                self.pointer_to(expr, to)
            }
            (SourceType::Scalar(scalar), Kind::Op(Op::Bitcast))
                if self.tree.expressions[node.operands[0]].ty == scalar.ty =>
            {
                self.value(node.operands[0], None)
            }
            (SourceType::Scalar(scalar), Kind::Op(Op::Constant(_) | Op::Bitcast | Op::Truncate) | Kind::Load(_)) => {
                self.value(expr, Some(scalar.sign))
            }
            _ => self.value(expr, None),
        };
        self.convert(value, ty)
    }

    pub(super) fn convert(&mut self, code: Code, ty: &SourceType) -> Code {
        match (ty, &code.ty) {
            (SourceType::Scalar(scalar), _) => {
                let value = self.as_integer(code);
                self.file.reinterpret(value, *scalar).implicit()
            }
            (SourceType::Pointer { to, is_const }, SourceType::Pointer { to: from, is_const: was_const })
                if (*is_const || !was_const) && (types::same(to, from) || **to == SourceType::Void) =>
            {
                code
            }
            (SourceType::Pointer { .. }, _) if code.literal() == Some(0) => Code::atom("nullptr", ty.clone()),
            (SourceType::Pointer { to, is_const }, from) => {
                let is_const = *is_const && matches!(from, SourceType::Pointer { is_const: true, .. });
                let code = if code.is_pointer() { code } else { self.file.reinterpret(code, plain(Type::I64)) };
                self.cast_pointer(code, types::pointer((**to).clone(), is_const))
            }
            _ if types::same(ty, &code.ty) => code,
            // Vectors that differ in sign. Each expression that makes one can make either, so this is a variable.
            _ => Code::new(format!("({}&){}", self.file.type_name(ty), code.text), Precedence::Unary, ty.clone()),
        }
    }

    /// An address, which may be an integer, as this type of pointer.
    pub(super) fn cast_pointer(&mut self, address: Code, ty: SourceType) -> Code {
        let width = address.width;
        let address = match width {
            _ if address.is_pointer() => address,
            32 => self.file.shared_to_generic(address),
            _ => self.widened(address),
        };
        self.file.casts_pointers |= !types::same(&address.ty, &ty);
        let pointer = if types::same(&address.ty, &ty) { address } else { self.file.cast(&address, ty) };
        Code { width, ..pointer }
    }

    /// An argument of type `int`, in which a constant is plain.
    pub(super) fn int_argument(&mut self, expr: Expr) -> Code {
        self.converted(expr, &SourceType::Scalar(INT))
    }
}

/// The type in which C can compare, or choose between, two pointers, or a pointer and null.
pub fn common_pointer(sides: [&Code; 2]) -> Option<(SourceType, [Code; 2])> {
    let pointer = sides.into_iter().find(|side| side.is_pointer())?;
    let to = pointer.ty.element()?;
    let side = |side: &Code| match side.ty.element() {
        Some(other) => types::same(to, other).then(|| side.clone()),
        None => (side.literal() == Some(0) && side.width == 64).then(|| Code::atom("nullptr", SourceType::Void)),
    };
    let is_const = sides.iter().any(|side| matches!(side.ty, SourceType::Pointer { is_const: true, .. }));
    Some((types::pointer(to.clone(), is_const), [side(sides[0])?, side(sides[1])?]))
}

//! Integer operations, with just the casts that make C compute what the IR does.

use reloom_ir::tree::{Expr, Scalar, SourceType};
use reloom_ir::{Op, Relation, Sign, Type};

use super::Writer;
use super::expression::common_pointer;
use crate::code::{BOOL, Code, Form, INT, UNSIGNED, common_type, integer_type, operator, plain};
use crate::literal;
use crate::types::{self, CHAR};

impl Writer<'_, '_> {
    pub(super) fn integer_operation(&mut self, expr: Expr, op: Op, prefer: Option<Sign>) -> Code {
        let expressions = &self.tree.expressions;
        let (ty, operands) = (expressions[expr].ty, &expressions[expr].operands[..]);
        let (width, is_long) = (ty.bits(), expressions[operands[0]].ty == Type::I64);
        if let Some(code) = self.file.hip.and_then(|_| self.hip_integer_operation(op, ty, operands)) {
            return code;
        }
        if let Some(code) = self.rotation(expr) {
            return code;
        }
        let (name, result) = match op {
            Op::Add | Op::Sub | Op::Mul => return self.arithmetic(expr, op, prefer),
            Op::Neg => return self.negation(expr, prefer),
            Op::Abs => return self.absolute(expr),
            Op::And | Op::Or | Op::Xor => return self.bitwise(op, operands, prefer),
            Op::Not => {
                let value = self.integer(operands[0], prefer);
                let value = self.widened(value);
                return Code::unary("~", &value, value.promoted()).modulo(width);
            }
            Op::Shl | Op::Shr(_) => return self.shift(expr, op, prefer),
            Op::Div(sign) | Op::Rem(sign) => return self.division(op, sign, operands),
            Op::Compare(relation, sign) => return self.comparison(relation, sign, operands),
            Op::Extend(sign) => return self.extension(operands[0], sign, width),
            Op::Truncate => return self.truncation(operands[0], ty, prefer),
            Op::Pack => return self.pack(operands, width),
            Op::Dot4(left, right) => return self.dot_product([left, right], operands),
            Op::Min(sign) | Op::Max(sign) if !is_long => {
                let [a, b] = self.ordered(operands, sign);
                let common = common_type(&a, &b);
                return Code::call(if op == Op::Min(sign) { "min" } else { "max" }, [a, b], common)
                    .modulo(width)
                    .known(sign, true);
            }
            Op::MulHigh(sign) if width < 32 => {
                let [a, b] = [operands[0], operands[1]].map(|operand| self.exact(operand, sign));
                let wide = Scalar::new(Type::I32, sign);
                let [a, b] =
                    [a, b].map(|it| if it.promoted() == wide { it } else { self.file.cast_integer(&it, wide) });
                let product = Code::binary(a, "*", b, wide);
                return Code::binary(product, ">>", literal::count(width.into()), wide).modulo(width).known(sign, true);
            }
            Op::Min(Sign::Signed) => ("llmin", plain(ty)),
            Op::Max(Sign::Signed) => ("llmax", plain(ty)),
            Op::Min(sign) => ("ullmin", Scalar::new(ty, sign)),
            Op::Max(sign) => ("ullmax", Scalar::new(ty, sign)),
            Op::MulHigh(Sign::Signed) => (if is_long { "__mul64hi" } else { "__mulhi" }, plain(ty)),
            Op::MulHigh(sign) => (if is_long { "__umul64hi" } else { "__umulhi" }, Scalar::new(ty, sign)),
            Op::PopCount => (if is_long { "__popcll" } else { "__popc" }, INT),
            Op::LeadingZeros => (if is_long { "__clzll" } else { "__clz" }, INT),
            Op::BitReverse => (if is_long { "__brevll" } else { "__brev" }, Scalar::new(ty, Sign::Unsigned)),
            Op::FunnelLeft => ("__funnelshift_l", UNSIGNED),
            Op::FunnelRight => ("__funnelshift_r", UNSIGNED),
            _ => {
                let arguments =
                    [self.integer(operands[0], None), self.integer(operands[1], None), self.mask(operands[2], None)];
                return Code::call("__byte_perm", arguments, UNSIGNED);
            }
        };
        let arguments: Vec<Code> = operands.iter().map(|&operand| self.integer(operand, None)).collect();
        let call = Code::call(name, arguments, result);
        match op {
            Op::PopCount => call.known(Sign::Unsigned, true),
            // It is declared unsigned on Arm hosts.
            Op::LeadingZeros => self.file.cast_integer(&call, INT).known(Sign::Unsigned, true),
            _ => call,
        }
    }

    /// Casts one of two operands, a literal if there is one, so that C converts the other.
    fn cast_one(&mut self, [a, b]: [Code; 2], to: Scalar) -> [Code; 2] {
        match literal::with_suffix(&b, to) {
            Some(b) => [a, b],
            None => [self.file.cast_integer(&a, to), b],
        }
    }

    /// Whether arithmetic is to be signed throughout, and what to ask of its operands.
    fn preference(&self, expr: Expr, prefer: Option<Sign>) -> Option<Sign> {
        if self.tree.facts[expr].no_overflow {
            prefer.filter(|&sign| sign == Sign::Signed)
        } else {
            Some(Sign::Unsigned)
        }
    }

    /// Makes an operand's C type signed, if the value may have to be negative.
    fn signed_if(&mut self, code: Code, prefer: Option<Sign>) -> Code {
        let promoted = code.promoted();
        if prefer == Some(Sign::Signed) && promoted.sign == Sign::Unsigned && promoted.ty.bits() >= code.width {
            return self.file.cast_integer(&code, integer_type(code.width, Sign::Signed));
        }
        code
    }

    fn arithmetic(&mut self, expr: Expr, op: Op, prefer: Option<Sign>) -> Code {
        let expressions = &self.tree.expressions;
        let (ty, operands) = (expressions[expr].ty, &expressions[expr].operands);
        let (width, prefer) = (ty.bits(), self.preference(expr, prefer));
        let [a, mut b] = [operands[0], operands[1]].map(|operand| {
            let is_constant = expressions.as_constant(operand).is_some();
            self.value(operand, prefer.filter(|&sign| !is_constant || sign == Sign::Signed))
        });
        let mut operator = [(Op::Add, "+"), (Op::Sub, "-")]
            .into_iter()
            .find(|&(known, _)| known == op)
            .map_or("*", |(_, symbol)| symbol);
        if let Some(value @ ..0) = b.literal().filter(|&it| op == Op::Add && -it <= (ty.mask() >> 1).into()) {
            (operator, b) = ("-", literal::integer(-value as u64, ty, Some(Sign::Signed)));
        }
        match (a.is_pointer(), operator, b.is_pointer()) {
            (true, "+" | "-", false) => return self.byte_offset(a, operator, b),
            (false, "+", true) => return self.byte_offset(b, operator, a),
            _ => {}
        }
        let mut sides = [a, b].map(|side| {
            let side = self.as_integer(side);
            self.signed_if(side, prefer)
        });
        let [left, right] = [sides[0].magnitude, sides[1].magnitude];
        let magnitude = if op == Op::Mul { left + right } else { left.max(right) + 1 };
        let common = common_type(&sides[0], &sides[1]);
        let may_overflow = if width < 32 { magnitude > 30 } else { !self.tree.facts[expr].no_overflow };
        if may_overflow && (common.sign == Sign::Signed || common.ty.bits() < width) {
            sides = self.cast_one(sides, integer_type(width.max(32), Sign::Unsigned));
        } else if common.ty.bits() < width {
            sides = self.cast_one(sides, plain(ty));
        }
        let common = common_type(&sides[0], &sides[1]);
        let stays_exact = self.tree.facts[expr].no_overflow
            && common.sign == Sign::Signed
            && sides.iter().all(|it| it.is_signed_value);
        let [a, b] = sides;
        Code { magnitude: magnitude.min(64), ..Code::binary(a, operator, b, common) }
            .modulo(width)
            .known(Sign::Signed, stays_exact)
    }

    pub(super) fn byte_offset(&mut self, pointer: Code, operator: &'static str, offset: Code) -> Code {
        let is_const = matches!(pointer.ty, SourceType::Pointer { is_const: true, .. });
        let is_bytes = pointer.ty.element().is_some_and(|it| matches!(it, SourceType::Scalar(_)) && it.size() == 1);
        let bytes = if is_bytes { pointer } else { self.cast_pointer(pointer, types::pointer(CHAR, is_const)) };
        let offset = if offset.width < 64 { self.fit(offset, Sign::Signed) } else { offset };
        Code { ty: bytes.ty.clone(), width: bytes.width, ..Code::binary(bytes, operator, offset, INT) }
    }

    fn negation(&mut self, expr: Expr, prefer: Option<Sign>) -> Code {
        let prefer = self.preference(expr, prefer);
        let value = self.integer(self.tree.expressions[expr].operands[0], prefer);
        let (mut value, width) = (self.signed_if(value, prefer), self.tree.expressions[expr].ty.bits());
        let may_overflow = value.magnitude > 30 && (width < 32 || !self.tree.facts[expr].no_overflow);
        if may_overflow && value.promoted().sign == Sign::Signed {
            value = self.file.cast_integer(&value, integer_type(width.max(32), Sign::Unsigned));
        }
        let value = self.widened(value);
        Code::unary("-", &value, value.promoted()).modulo(width)
    }

    fn absolute(&mut self, expr: Expr) -> Code {
        let node = &self.tree.expressions[expr];
        let (width, value) = (node.ty.bits(), self.exact(node.operands[0], Sign::Signed));
        if width >= 32 && !self.tree.facts[expr].no_overflow {
            let unsigned = Scalar::new(node.ty, Sign::Unsigned);
            let body = format!("a < 0 ? -({})a : a", self.file.scalar_name(unsigned));
            return self.file.formula(&format!("magnitude{width}"), [plain(node.ty), unsigned], &body, vec![value]);
        }
        let (name, result) = if width == 64 { ("llabs", plain(node.ty)) } else { ("abs", INT) };
        let value = self.signed_if(value, Some(Sign::Signed));
        Code::call(name, [value], result).modulo(width).known(Sign::Unsigned, true)
    }

    /// An operand that is a set of bits.
    pub(super) fn mask(&mut self, expr: Expr, prefer: Option<Sign>) -> Code {
        match self.tree.expressions.as_constant(expr) {
            Some(bits) => literal::mask(bits, self.tree.expressions[expr].ty),
            None => self.integer(expr, prefer),
        }
    }

    /// Combines two values bit by bit, or chooses one, so that what holds of both holds of the result.
    pub(super) fn merge(&mut self, mut sides: [Code; 2], combine: impl FnOnce(Code, Code, Scalar) -> Code) -> Code {
        let width = sides[0].width;
        let may_be_negative = sides.iter().any(|side| !side.is_unsigned_value);
        if width == 64
            && may_be_negative
            && common_type(&sides[0], &sides[1]).ty == Type::I32
            && common_type(&sides[0], &sides[1]).sign == Sign::Unsigned
        {
            sides = self.cast_one(sides, plain(Type::I64));
        }
        let common = common_type(&sides[0], &sides[1]);
        let is_signed = sides.iter().all(|it| it.is_signed_value) && (common.sign == Sign::Signed || !may_be_negative);
        let [a, b] = sides;
        combine(a, b, common).modulo(width).known(Sign::Signed, is_signed).known(Sign::Unsigned, !may_be_negative)
    }

    fn bitwise(&mut self, op: Op, operands: &[Expr], prefer: Option<Sign>) -> Code {
        let operator = [(Op::And, "&"), (Op::Or, "|")]
            .into_iter()
            .find(|&(known, _)| known == op)
            .map_or("^", |(_, symbol)| symbol);
        let prefer = prefer.filter(|&sign| sign == Sign::Unsigned);
        let sides = [operands[0], operands[1]].map(|operand| self.mask(operand, prefer));
        let is_unsigned = op == Op::And && sides.iter().any(|side| side.is_unsigned_value);
        let is_small = op == Op::And && sides.iter().any(|side| side.is_unsigned_value && side.is_signed_value);
        let result = self.merge(sides, |a, b, common| Code::binary(a, operator, b, common));
        result.known(Sign::Unsigned, is_unsigned).known(Sign::Signed, is_small)
    }

    fn shift(&mut self, expr: Expr, op: Op, prefer: Option<Sign>) -> Code {
        let expressions = &self.tree.expressions;
        let (width, operands) = (expressions[expr].ty.bits(), &expressions[expr].operands);
        let sign = if let Op::Shr(sign) = op { Some(sign) } else { None };
        let value = match sign {
            Some(sign) => self.exact(operands[0], sign),
            None => self.integer(operands[0], prefer),
        };
        let count = self.integer(operands[1], Some(Sign::Unsigned));
        let in_range =
            count.literal().map_or(self.tree.facts[expr].count_in_range, |it| (0..width.into()).contains(&it));
        let (is_positive, places) = (value.is_signed_value && value.is_unsigned_value, count.literal());
        let shifted = if in_range {
            let value = self.widened(value);
            let result = value.promoted();
            Code::binary(value, if sign.is_some() { ">>" } else { "<<" }, count, result)
        } else {
            let bits = width.max(32);
            let (name, body) = match sign {
                None => ("shift_left", format!("b < {bits} ? a << b : 0")),
                Some(Sign::Unsigned) => ("shift_right", format!("b < {bits} ? a >> b : 0")),
                Some(Sign::Signed) => ("shift_right_signed", format!("a >> min(b, {}u)", bits - 1)),
            };
            let scalar = Scalar::new(if bits == 64 { Type::I64 } else { Type::I32 }, sign.unwrap_or(Sign::Unsigned));
            let ty = self.file.scalar_name(scalar);
            let name = self.file.small_function(&format!("{name}{bits}"), ty, &format!("{ty} a, unsigned b"), &body);
            Code::call(&name, [value, count], scalar)
        };
        let Some(sign) = sign else { return shifted.modulo(width) };
        let shifted =
            if sign == Sign::Signed && !is_positive { self.guard_signed_shift(shifted, places) } else { shifted };
        shifted.modulo(width).known(sign, true).known(Sign::Signed, is_positive).known(Sign::Unsigned, is_positive)
    }

    /// Two operands that C will convert to their values read with this sign.
    pub(super) fn ordered(&mut self, operands: &[Expr], sign: Sign) -> [Code; 2] {
        let sides = self.ordered_values(operands, sign).map(|side| self.as_integer(side));
        self.order(sides, sign)
    }

    fn ordered_values(&mut self, operands: &[Expr], sign: Sign) -> [Code; 2] {
        let is_positive = |&operand: &Expr| {
            let node = &self.tree.expressions[operand];
            self.tree.facts[operand].non_negative
                || self.tree.expressions.as_constant(operand).is_some_and(|it| node.ty.signed(it) >= 0)
        };
        let prefer = (!operands.iter().all(is_positive)).then_some(sign);
        [operands[0], operands[1]].map(|operand| self.value(operand, prefer))
    }

    fn order(&mut self, mut sides: [Code; 2], sign: Sign) -> [Code; 2] {
        let width = sides[0].width;
        for at in 0..2 {
            let common = common_type(&sides[0], &sides[1]);
            if sign == Sign::Unsigned && (common.sign, common.ty.bits()) == (sign, width) {
                return sides;
            }
            sides[at] = self.fit(sides[at].clone(), sign);
        }
        let may_be_negative = sides.iter().any(|side| !side.is_unsigned_value);
        if sign == Sign::Signed && may_be_negative && common_type(&sides[0], &sides[1]).sign == Sign::Unsigned {
            let signed = integer_type(width, sign);
            return sides.map(|it| if it.promoted().sign == sign { it } else { self.file.cast_integer(&it, signed) });
        }
        sides
    }

    fn division(&mut self, op: Op, sign: Sign, operands: &[Expr]) -> Code {
        let mut sides = self.ordered(operands, sign);
        let (width, divisor_is_positive) = (sides[0].width, sides[1].is_unsigned_value);
        let is_positive = sides.iter().all(|side| side.is_signed_value && side.is_unsigned_value);
        // The most negative `int` over -1 fits only the wider type.
        if !divisor_is_positive && common_type(&sides[0], &sides[1]).ty.bits() < width {
            sides = self.cast_one(sides, plain(Type::I64));
        }
        if self.file.hip.is_some() && sign == Sign::Unsigned {
            sides = self.guard_division(operands, sides);
        }
        let (common, [a, b]) = (common_type(&sides[0], &sides[1]), sides);
        let is_exact = sign == Sign::Unsigned || divisor_is_positive || op == Op::Rem(sign);
        let power =
            b.literal().filter(|&it| op == Op::Div(Sign::Signed) && !is_positive && it > 0 && it.count_ones() == 1);
        let mut result = Code::binary(a, if op == Op::Div(sign) { "/" } else { "%" }, b, common);
        if let Some(power) = power {
            result = self.guard_signed_shift(result, Some(power.ilog2().into()));
        }
        result.modulo(width).known(sign, is_exact).known(Sign::Signed, is_positive).known(Sign::Unsigned, is_positive)
    }

    fn comparison(&mut self, relation: Relation, sign: Sign, operands: &[Expr]) -> Code {
        let is_equality = matches!(relation, Relation::Eq | Relation::Ne);
        let (sides, sign) = if is_equality {
            let a = self.value(operands[0], None);
            let sign = if a.is_signed_value && (a.scalar().sign == Sign::Signed || !a.is_unsigned_value) {
                Sign::Signed
            } else {
                Sign::Unsigned
            };
            let is_constant = self.tree.expressions.as_constant(operands[1]).is_some();
            ([a, self.value(operands[1], is_constant.then_some(sign))], sign)
        } else {
            (self.ordered_values(operands, sign), sign)
        };
        if let Some((_, [a, b])) = common_pointer([&sides[0], &sides[1]])
            && (is_equality || sides.iter().all(Code::is_pointer))
        {
            return Code::binary(a, operator(relation), b, BOOL);
        }
        let mut sides = sides.map(|side| self.as_integer(side));
        if is_equality && sides[0].scalar().ty == Type::Bool && sides[1].literal() == Some(0) {
            let flag = sides[0].clone().modulo(1);
            return if relation == Relation::Ne { flag } else { flag.negated() };
        }
        if !is_equality || common_type(&sides[0], &sides[1]).ty.bits() != sides[0].width {
            sides = self.order(sides, sign);
        }
        let [a, b] = sides;
        Code::binary(a, operator(relation), b, BOOL)
    }

    /// The operand itself, since C extends it by its value wherever that is needed.
    fn extension(&mut self, operand: Expr, sign: Sign, width: u32) -> Code {
        let mut value = if self.tree.expressions[operand].ty == Type::Bool {
            let flag = self.value(operand, None);
            if sign == Sign::Signed { Code { magnitude: 1, ..Code::unary("-", &flag, INT) } } else { flag }
        } else {
            self.exact(operand, sign)
        };
        value.is_unsigned_value |= sign == Sign::Unsigned;
        Code { width, is_signed_value: true, ..value }
    }

    fn truncation(&mut self, operand: Expr, ty: Type, prefer: Option<Sign>) -> Code {
        if ty == Type::I32
            && let Some((name, double)) = self.half_of_double(operand)
        {
            return Code::call(name, [self.value(double, None)], INT);
        }
        let value = self.integer(operand, None);
        if value.scalar().ty.bits() <= 32 {
            return Code { form: if value.literal().is_some() { Form::Other } else { value.form.clone() }, ..value }
                .modulo(ty.bits());
        }
        self.file.cast(&value, SourceType::scalar(ty, prefer.unwrap_or(Sign::Signed)))
    }

    /// The function that takes this word out of a `double`, and the `double`.
    fn half_of_double(&self, bits: Expr) -> Option<(&'static str, Expr)> {
        let expressions = &self.tree.expressions;
        let (name, bits) = match (expressions.op(bits)?, &expressions[bits].operands[..]) {
            (Op::Shr(_), &[whole, count]) if expressions.as_constant(count) == Some(32) => ("__double2hiint", whole),
            _ => ("__double2loint", bits),
        };
        (expressions.op(bits)? == Op::Bitcast).then(|| (name, expressions[bits].operands[0]))
    }

    fn pack(&mut self, operands: &[Expr], width: u32) -> Code {
        if let Some(pair) = self.bits_of_pair([operands[0], operands[1]]) {
            return pair;
        }
        let (low, high) = (self.exact(operands[0], Sign::Unsigned), self.integer(operands[1], Some(Sign::Unsigned)));
        let high = if width == 64 {
            self.file.cast(&high, SourceType::Scalar(integer_type(64, Sign::Unsigned)))
        } else {
            high
        };
        let (result, common) = (high.promoted(), common_type(&high, &low));
        Code::binary(Code::binary(high, "<<", literal::count((width / 2).into()), result), "|", low, common)
            .modulo(width)
    }

    fn dot_product(&mut self, signs: [Sign; 2], operands: &[Expr]) -> Code {
        let result = Scalar::new(Type::I32, signs[0].min(signs[1]));
        let arguments = operands.iter().map(|&operand| self.typed(operand, result)).collect();
        if signs[0] == signs[1] {
            return Code::call("__dp4a", arguments, result);
        }
        let [a, b] = signs.map(|sign| if sign == Sign::Signed { "s32" } else { "u32" });
        self.file.instruction(&format!("dp4a.{a}.{b}"), result, arguments)
    }
}

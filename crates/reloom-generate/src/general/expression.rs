//! Expressions. None has an effect, and each is defined for every value of its operands.

use super::scope::{Array, Scope, Variable};
use super::{Generator, INPUT_LENGTH};
use crate::data::{F32, F64, I32, Type, U32};
use crate::syntax::{Node, Text};

/// Something to assign to.
pub struct Place {
    pub text: String,
    pub ty: Type,
}

/// A value of `ty` from `operands` of that type, any of which may stand in for it.
fn operation(ty: Type, template: &str, operands: Vec<Node>) -> Node {
    let count = operands.len();
    let text = Text::new(format!("({ty})({template})"), operands).or(format!("({ty})1"));
    (0..count).fold(text, |text, index| text.or(format!("${index}"))).into()
}

/// A value of `ty` from operands of other types.
fn foreign(ty: Type, template: &str, operands: impl IntoIterator<Item = Node>) -> Node {
    Text::new(format!("({ty}){template}"), operands).or(format!("({ty})1")).into()
}

impl Generator {
    pub fn convert(&mut self, value: Node, from: Type, to: Type) -> Node {
        let template = match (from, to) {
            _ if from == to => return value,
            // A double may be subnormal as a float.
            (F64, F32) if self.is_fast_math => "floor($0)".into(),
            (F32, Type::Unsigned(32)) if self.percent(30) => "__float_as_uint(not_nan($0))".into(),
            (F64, Type::Signed(64)) if self.percent(30) => "__double_as_longlong(not_nan($0))".into(),
            (Type::Float(_), Type::Signed(bits)) => {
                let limit = 0.99 * f64::from(bits - 1).exp2();
                format!("within<{from}>($0, {:e}, {limit:e})", -limit)
            }
            (Type::Float(_), Type::Unsigned(bits)) => {
                format!("within<{from}>($0, 0, {:e})", 0.99 * f64::from(bits).exp2())
            }
            _ => "$0".into(),
        };
        foreign(to, &template, [value])
    }

    pub fn constant(&mut self, ty: Type) -> Node {
        Node::leaf(ty.literal(self.value(ty)))
    }

    /// An index below `length`.
    pub fn index(&mut self, scope: &Scope, length: usize) -> String {
        let mut steps: Vec<&str> = scope.counters.iter().map(|it| it.name.as_str()).collect();
        if length == INPUT_LENGTH && self.percent(60) {
            let step = if steps.is_empty() { self.random.u32(..100).to_string() } else { self.pick(&steps).into() };
            return format!("{} + {step}", self.pick(&["tid", "gid", "m"]));
        }
        steps.extend(scope.is_kernel.then_some("gid"));
        steps.extend(scope.variables.iter().filter(|it| !it.ty.is_float()).map(|it| it.name.as_str()));
        if steps.is_empty() || self.percent(30) {
            return self.random.usize(..length).to_string();
        }
        let (first, second, factor) = (self.pick(&steps), self.pick(&steps), self.random.u32(2..10));
        match self.random.u32(..4) {
            0 => format!("((u32){first} * {factor} + (u32){second}) % {length}"),
            1 => format!("((u32){first} + {factor}) % {length}"),
            _ => format!("(u32){first} % {length}"),
        }
    }

    pub fn place(&mut self, scope: &Scope) -> Place {
        if !scope.structs.is_empty() && self.percent(25) {
            let whole = self.pick(&scope.structs);
            let Variable { name, ty } = self.pick(&self.members_of(&whole));
            return Place { text: name, ty };
        }
        if !scope.variables.is_empty() && self.percent(65) {
            let Variable { name, ty } = self.pick(&scope.variables);
            return Place { text: name, ty };
        }
        let Array { name, ty, length } = self.pick(&scope.arrays);
        let index = self.index(scope, length);
        match self.random.u32(..10) {
            0 => Place { text: format!("((volatile {ty}*){name})[{index}]"), ty },
            1 if !ty.is_float() => Place { text: format!("((u8*){name})[{index}]"), ty: Type::Unsigned(8) },
            _ => Place { text: format!("{name}[{index}]"), ty },
        }
    }

    /// An element of an array that nothing assigns. The inputs are taken more often than the table.
    pub fn load(&mut self, scope: &Scope, ty: Type) -> Node {
        if self.is_plain && !scope.is_kernel {
            return self.constant(ty);
        }
        let first = usize::from(scope.is_kernel && (self.percent(80) || self.is_plain));
        let array = self.pick(&scope.constants[first..]);
        let is_far = self.first_block != 0 && array.length == INPUT_LENGTH && self.percent(70);
        let element = if is_far {
            self.far_element(scope, array.name)
        } else {
            format!("{}[{}]", array.name, self.index(scope, array.length))
        };
        self.read(element, array.ty, ty)
    }

    fn read(&mut self, text: String, from: Type, to: Type) -> Node {
        self.convert(Text::new(text, []).or(format!("({from})1")).into(), from, to)
    }

    fn operand(&mut self, scope: &Scope, ty: Type) -> Node {
        let values: Vec<&Variable> = scope.values.iter().chain(&scope.counters).chain(&scope.counters).collect();
        match self.random.u32(..4) {
            0 if !values.is_empty() => {
                let value = self.pick(&values);
                self.read(value.name.clone(), value.ty, ty)
            }
            1 if scope.is_kernel || self.percent(30) => self.load(scope, ty),
            _ => {
                let place = self.place(scope);
                self.read(place.text, place.ty, ty)
            }
        }
    }

    pub fn expression(&mut self, scope: &Scope, ty: Type, depth: u32) -> Node {
        if depth == 0 || self.percent(20) {
            return self.operand(scope, ty);
        }
        if self.percent(20) {
            let other = self.any_type();
            let value = self.expression(scope, other, depth);
            return self.convert(value, other, ty);
        }
        let first = self.expression(scope, ty, depth - 1);
        let second = if self.percent(45) { self.constant(ty) } else { self.expression(scope, ty, depth - 1) };
        if self.percent(8) {
            let condition = self.condition(scope, 0);
            return Text::new(format!("({ty})($2 ? $0 : $1)"), [first, second, condition]).or("$0").or("$1").into();
        }
        if ty.is_float() {
            return self.float_operation(scope, ty, first, second);
        }
        operation(ty, &self.integer_operation(ty), vec![first, second])
    }

    fn integer_operation(&mut self, ty: Type) -> String {
        let (wide, bits) = (ty.wrapping(), ty.bits());
        let count = self.random.u32(1..bits);
        let shift = if self.percent(65) { count.to_string() } else { format!("($1 & {})", wide.bits() - 1) };
        match self.random.u32(..24) {
            0..=9 => {
                format!("({wide})$0 {} ({wide})$1", self.pick(&["+", "+", "-", "-", "*", "*", "^", "^", "&", "|"]))
            }
            10 => format!("({wide})$0 << {shift}"),
            11 | 12 => format!("$0 >> {shift}"),
            13 => format!("$0 {} divisor<{ty}>($1)", self.pick(&["/", "%"])),
            14 => format!("$0 {} {}", self.pick(&["/", "%"]), self.pick(&[2, 3, 7, 8, 10, 24, 100, 127])),
            15 => format!("{}($0, $1)", self.pick(&["min", "max"])),
            16 => format!("$0 {} $1", self.pick(&["<", "<=", "==", "!="])),
            17 => self.pick(&["~$0".into(), format!("-({wide})$0"), format!("$0 < 0 ? -({wide})$0 : ({wide})$0")]),
            18 => format!("({wide})$0 << {count} | $0 >> {}", bits - count),
            19 => format!("$0 >> {count} & {}", (1u32 << self.random.u32(1..12)) - 1),
            // Signed arithmetic that cannot overflow, which a compiler may therefore widen.
            20 => format!("(i16)$0 * (i8)$1 {} (u16)$0", self.pick(&["+", "-"])),
            21 => self
                .pick(&["(i64)(i32)$0 * (i32)$1", "(u64)(u32)$0 * (u32)$1 + (u32)$0", "(i64)(i32)$0 - (u32)$1"])
                .into(),
            22 => format!("__byte_perm($0, $1, {:#x})", self.random.u16(..) & 0x7777),
            _ => {
                let unary = ["__popc($0)", "__popcll($0)", "__clz($0)", "__clzll($0)", "__ffs((i32)$0)", "__brev($0)"];
                let binary =
                    ["__umulhi($0, $1)", "__mulhi($0, $1)", "__umul64hi($0, $1)", "__funnelshift_r($0, $1, $1)"];
                self.pick(&[&unary[..], &binary[..]].concat()).into()
            }
        }
    }

    fn float_operation(&mut self, scope: &Scope, ty: Type, first: Node, second: Node) -> Node {
        let (suffix, product) = if ty == F32 { ("f", "__fmul_rn") } else { ("", "__dmul_rn") };
        let template = match self.random.u32(..14) {
            0..=2 => {
                // The product of these fits in a float's 24 bits.
                let [a, b] = [Type::Signed(8), Type::Signed(16)].map(|small| self.expression(scope, small, 0));
                let fused = format!("fma{suffix}(({ty})$1, ({ty})$2, $0)");
                let text = self.pick(&[fused, format!("(({ty})$1 * $2 + $0)"), format!("($0 - ({ty})$1 * $2)")]);
                return Text::new(text, [first, a, b]).or("$0").into();
            }
            3 | 4 if !self.is_fast_math => format!("{product}($0, $1)"),
            // A constant divisor could become a product, which could then be fused.
            5 if !self.is_fast_math && scope.is_kernel => "$0 / (($1 < 0) + in0[gid] % 100 + 0.25f)".into(),
            6 if !self.is_fast_math => format!("sqrt{suffix}($0)"),
            7 => format!("{}{suffix}($0, $1)", self.pick(&["fmin", "fmax"])),
            8 => format!("{}{suffix}($0)", self.pick(&["fabs", "floor", "ceil", "trunc", "rint"])),
            9 => "-$0".into(),
            _ => format!("$0 {} $1", self.pick(&["+", "-"])),
        };
        operation(ty, &template, vec![first, second])
    }

    pub fn condition(&mut self, scope: &Scope, depth: u32) -> Node {
        if depth > 0 && self.percent(25) {
            let (operator, parts) = (self.pick(&["&&", "||"]), [self.condition(scope, 0), self.condition(scope, 0)]);
            return Text::new(format!("($0 {operator} $1)"), parts).or("$0").or("$1").into();
        }
        let comparison = self.pick(&["<", "<=", ">", ">=", "<", ">", "==", "!="]);
        if !scope.counters.is_empty() && self.percent(20) {
            let (counter, most) = (self.pick(&scope.counters), self.pick(&[8, 8, super::MAX_LONG]));
            return Node::leaf(format!("{} {comparison} {}", counter.name, self.random.u32(1..most)));
        }
        let ty = if self.percent(40) { self.pick(&[I32, U32]) } else { self.any_type() };
        let first = self.expression(scope, ty, depth);
        if !ty.is_float() && self.percent(30) {
            let (mask, test) = (self.pick(&["1", "6", "31", "0x80"]), self.pick(&["==", "!="]));
            return Text::new(format!("($0 & {mask}) {test} 0"), [first]).into();
        }
        let second = if self.percent(50) { self.constant(ty) } else { self.expression(scope, ty, 0) };
        let template = if self.percent(15) { format!("!($0 {comparison} $1)") } else { format!("$0 {comparison} $1") };
        Text::new(template, [first, second]).into()
    }

    pub fn struct_value(&mut self, scope: &Scope) -> Node {
        let mut wholes: Vec<&str> = scope.structs.iter().map(String::as_str).collect();
        wholes.extend(scope.values.iter().find_map(|it| it.name.strip_suffix(".m0")));
        if !wholes.is_empty() && self.percent(60) {
            return Node::leaf(self.pick(&wholes));
        }
        let members: Vec<Node> = self.members.clone().into_iter().map(|ty| self.expression(scope, ty, 0)).collect();
        let holes: Vec<String> = (0..members.len()).map(|index| format!("${index}")).collect();
        Text::new(format!("Item@{{{}}}", holes.join(", ")), members).or("Item@{}").into()
    }
}

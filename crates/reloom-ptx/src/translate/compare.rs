//! Comparisons and selections.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{FloatRelation, Op, Relation, Sign, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction};

pub const RELATIONS: &[(&str, Relation)] = &[
    ("eq", Relation::Eq),
    ("ne", Relation::Ne),
    ("lt", Relation::Lt),
    ("le", Relation::Le),
    ("gt", Relation::Gt),
    ("ge", Relation::Ge),
];
const UNSIGNED_RELATIONS: &[(&str, Relation)] =
    &[("lo", Relation::Lt), ("ls", Relation::Le), ("hi", Relation::Gt), ("hs", Relation::Ge)];
const IS_NAN: FloatRelation = FloatRelation { relation: Relation::Ne, unordered: true };

#[derive(Clone, Copy)]
enum Test {
    Integer(Relation, Sign),
    Float(FloatRelation),
    EitherIsNan,
    NeitherIsNan,
}

impl<'a> Translator<'a> {
    fn test(&mut self, data: DataType) -> Translated<Test> {
        let plain = self.modifiers.choice(RELATIONS);
        if data.ty.is_integer() {
            return Ok(match plain {
                Some(relation @ (Relation::Eq | Relation::Ne)) => Test::Integer(relation, Sign::Signed),
                Some(relation) => Test::Integer(relation, data.sign),
                None => Test::Integer(self.modifiers.required(UNSIGNED_RELATIONS)?, Sign::Unsigned),
            });
        }
        require(data.ty.is_float())?;
        let unordered = |name: &str| {
            RELATIONS.iter().find(|&&(known, _)| Some(known) == name.strip_suffix('u')).map(|&(_, relation)| relation)
        };
        match plain.or_else(|| self.modifiers.take(unordered)) {
            Some(relation) => Ok(Test::Float(FloatRelation { relation, unordered: plain.is_none() })),
            None => self.modifiers.required(&[("nan", Test::EitherIsNan), ("num", Test::NeitherIsNan)]),
        }
    }

    fn compare_floats(&mut self, relation: FloatRelation, a: Value, b: Value) -> Value {
        self.op(Op::FCompare(relation), Type::Bool, &[a, b])
    }

    fn holds(&mut self, test: Test, a: Value, b: Value) -> Value {
        let (relation, op) = match test {
            Test::Integer(relation, sign) => return self.compare(relation, sign, a, b),
            Test::Float(relation) => return self.compare_floats(relation, a, b),
            Test::EitherIsNan => (IS_NAN, Op::Or),
            Test::NeitherIsNan => (IS_NAN.negated(), Op::And),
        };
        let sides = [a, b].map(|side| self.compare_floats(relation, side, side));
        if a == b { sides[0] } else { self.apply(op, &sides) }
    }

    /// `setp` and `set`.
    pub(super) fn comparison(&mut self, instruction: &Instruction<'a>) -> Translated {
        let result = (instruction.opcode == "set").then(|| self.modifiers.data_type()).transpose()?;
        let data = self.modifiers.data_type()?;
        let test = self.test(data)?;
        let flush = data.ty.is_float() && self.modifiers.flag("ftz");
        let combine = self.modifiers.choice(&[("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)]);
        let (destination, sources) = self.destination_and_sources(instruction, 2 + usize::from(combine.is_some()))?;
        let mut flags = Values::new();
        for (a, b) in self.lanes(&sources[0], data)?.into_iter().zip(self.lanes(&sources[1], data)?) {
            let (a, b) = (self.flushed(a, flush), self.flushed(b, flush));
            flags.push(self.holds(test, a, b));
        }
        let (first, second) = destination.split_pair();
        // The second predicate of a scalar comparison is the first one's complement.
        if result.is_none() && second.is_some() && flags.len() == 1 {
            flags.push(self.apply(Op::Not, &flags[..1]));
        }
        if let Some(op) = combine {
            let other = self.source(&sources[2], Type::Bool)?;
            flags.iter_mut().for_each(|flag| *flag = self.apply(op, &[*flag, other]));
        }
        let Some(result) = result else {
            return [first].into_iter().chain(second).zip(flags).try_for_each(|(to, flag)| self.write(to, flag));
        };
        let lane = Type::integer(result.bytes() * 8 / data.lanes).ok_or(Fault::Unsupported)?;
        require(result.ty != Type::Bool && (result.ty.is_integer() || result.lanes == data.lanes))?;
        for flag in &mut flags {
            *flag = if result.ty.is_float() {
                let (one, zero) = (self.float(result.ty, 1.0), self.constant(result.ty, 0));
                self.select(*flag, one, zero)
            } else {
                self.op(Op::Extend(Sign::Signed), lane, &[*flag])
            };
        }
        require(result.whole().is_some())?;
        let whole = self.join(&flags);
        self.write(destination, whole)
    }

    /// `selp` and `slct`.
    pub(super) fn selection(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ty = self.modifiers.scalar()?.ty;
        let tested = if instruction.opcode == "slct" { self.modifiers.scalar()?.ty } else { Type::Bool };
        let flush = tested == Type::F32 && self.modifiers.flag("ftz");
        let (destination, sources) = self.destination_and_sources(instruction, 3)?;
        let (values, mut condition) = (self.sources(&sources[..2], ty)?, self.source(&sources[2], tested)?);
        if tested.is_float() {
            let (value, zero) = (self.flushed(condition, flush), self.constant(tested, 0));
            condition = self.compare_floats(FloatRelation { relation: Relation::Ge, unordered: false }, value, zero);
        } else if tested.is_integer() {
            condition = self.compare_with(Relation::Ge, Sign::Signed, condition, 0);
        }
        let result = self.select(condition, values[0], values[1]);
        self.write(destination, result)
    }

    /// `testp`.
    pub(super) fn classify(&mut self, instruction: &Instruction<'a>) -> Translated {
        use Relation::{Eq, Ge, Gt, Lt};
        let ty = self.modifiers.scalar()?.ty;
        require(matches!(ty, Type::F32 | Type::F64))?;
        let smallest = if ty == Type::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let class = ["finite", "infinite", "number", "notanumber", "normal", "subnormal"].map(|name| (name, name));
        let class = self.modifiers.required(&class)?;
        let [destination, source] = self.operands(instruction)?;
        let value = self.source(source, ty)?;
        let magnitude = self.apply(Op::FAbs, &[value]);
        let is = |this: &mut Self, relation, bound| {
            let bound = this.float(ty, bound);
            this.compare_floats(FloatRelation { relation, unordered: false }, magnitude, bound)
        };
        let result = match class {
            "finite" => is(self, Lt, f64::INFINITY),
            "infinite" => is(self, Eq, f64::INFINITY),
            "number" => self.holds(Test::NeitherIsNan, value, value),
            "notanumber" => self.holds(Test::EitherIsNan, value, value),
            "subnormal" => {
                let bounds = [is(self, Gt, 0.0), is(self, Lt, smallest)];
                self.apply(Op::And, &bounds)
            }
            // PTX counts zero as normal.
            _ => {
                let sides = [is(self, Eq, 0.0), is(self, Ge, smallest)];
                let bounds = [self.apply(Op::Or, &sides), is(self, Lt, f64::INFINITY)];
                self.apply(Op::And, &bounds)
            }
        };
        self.write(destination, result)
    }
}

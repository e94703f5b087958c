//! What an expression comes to in a trial.

use std::hash::{BuildHasher, Hash};

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{FloatMode, FloatRelation, Op, Relation, Rounding, Sign, Space, Type, eval};
use rustc_hash::FxBuildHasher;

use super::{Life, Run};
use crate::algebra::{Overflow, Range};

/// An index with no range of its own is drawn below this, so that a product of four does not overflow.
const INDEX_SPAN: i128 = 128;
const MOST_THREADS: i128 = 1024;

/// A hash in which every bit depends on all of the input.
pub fn mix(value: impl Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(value);
    let product = u128::from(hash ^ 0x2d35_8dcc_aa6c_78a5) * u128::from(hash.rotate_left(32) ^ 0x9e37_79b9_7f4a_7c15);
    (product >> 64) as u64 ^ product as u64
}

/// What something is in two independent draws. Where they agree, it depends only on what was given.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value([u64; 2]);

impl Value {
    pub(super) const UNDEFINED: Self = Self([u64::MAX - 7, u64::MAX - 11]);

    pub(super) fn just(bits: u64) -> Self {
        Self([bits; 2])
    }

    pub(super) fn arbitrary(key: u64, ty: Type) -> Self {
        Self([key, if ty == Type::Bool { key } else { mix(key) }]).map(|it| it & ty.mask())
    }

    pub fn known(self) -> Option<u64> {
        (self.0[0] == self.0[1]).then_some(self.0[0])
    }

    pub(super) fn holds(self) -> bool {
        self.0[0] & 1 == 1
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self([change(self.0[0]), change(self.0[1])])
    }

    fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self([join(self.0[0], other.0[0]), join(self.0[1], other.0[1])])
    }

    pub(super) fn minus(self, other: Self, ty: Type) -> Self {
        self.zip(other, |a, b| a.wrapping_sub(b) & ty.mask())
    }
}

impl Run<'_, '_, '_> {
    #[inline(always)]
    pub fn value(&mut self, expr: Expr) -> Value {
        let (value, life) =
            if let Some(known) = self.trial.code.slots.get(expr) { known } else { self.first_value(expr) };
        self.life = self.life.min(life);
        value
    }

    fn first_value(&mut self, expr: Expr) -> (Value, Life) {
        let outer = std::mem::replace(&mut self.life, Life::Run);
        self.trial.work += 1;
        let value = self.compute(expr);
        let life = match (self.trial.code[expr].kind, std::mem::replace(&mut self.life, outer)) {
            (Kind::Op(Op::Constant(_)), _) => Life::Always,
            (Kind::Variable(_), _) => Life::Variable,
            (_, Life::Run) => Life::Run,
            _ => Life::Step,
        };
        self.trial.code.slots.set(expr, value, life);
        (value, life)
    }

    fn compute(&mut self, expr: Expr) -> Value {
        let node = &self.trial.code[expr];
        let (kind, ty, count) = (node.kind, node.ty, node.operands.len());
        let operands = match node.operands[..] {
            [] => [expr; 4],
            [a] => [a; 4],
            [a, b] => [a, b, b, b],
            [a, b, c] => [a, b, c, c],
            [a, b, c, d, ..] => [a, b, c, d],
        };
        match kind {
            Kind::Op(Op::Constant(bits)) => return Value::just(bits),
            Kind::Op(Op::Undefined) => return Value::UNDEFINED,
            _ if count == 0 => return self.draw(expr, mix((self.sample.seed, expr))),
            Kind::Load(access) if access.space != Space::Parameter => {
                self.life = Life::Step;
                return self.load(access, operands[0]);
            }
            Kind::Op(Op::Select) => {
                let arm = if self.holds(operands[0]) { 1 } else { 2 };
                return self.value(operands[arm]);
            }
            _ => {}
        }
        let mut values = [Value::default(); 4];
        for at in 0..count {
            values[at] = self.value(operands[at]);
        }
        let [a, b, ..] = values;
        match kind {
            Kind::Element(size) => {
                let last = self.trial.code.ty(operands[1]);
                a.zip(b, |base, index| {
                    base.wrapping_add((last.signed(index) as u64).wrapping_mul(size.into())) & ty.mask()
                })
            }
            Kind::Member(offset) => a.map(|base| base.wrapping_add(offset.into()) & ty.mask()),
            Kind::Op(Op::Add) => a.zip(b, |a, b| a.wrapping_add(b) & ty.mask()),
            Kind::Op(Op::Mul) => a.zip(b, |a, b| a.wrapping_mul(b) & ty.mask()),
            Kind::Op(op) => self.operate(expr, op, &mut values[..count]),
            _ => self.draw(expr, mix((self.sample.seed, kind, &values[..count]))),
        }
    }

    fn is_index(&mut self, expr: Expr) -> bool {
        self.trial.overflow == Overflow::Excluded && self.trial.code.is_index_like(expr)
    }

    /// Any value that the expression may have.
    fn draw(&mut self, expr: Expr, key: u64) -> Value {
        let ty = self.trial.code.ty(expr);
        if !ty.is_integer() || self.trial.code.is_pointer(expr) {
            return Value::arbitrary(key, ty);
        }
        let is_leaf = self.trial.code[expr].operands.is_empty();
        let range = if is_leaf { self.trial.code.range(expr) } else { Range::of(ty) };
        let (low, span) = match range.high - range.low + 1 {
            span if span > MOST_THREADS && range.high > 2 * INDEX_SPAN && self.is_index(expr) => {
                (range.low.max(1), INDEX_SPAN)
            }
            span => (range.low, span),
        };
        let below = |random: u64, end: i128| ((u128::from(random) * end as u128) >> 64) as i128;
        let first = below(key, span);
        let second = first + 1 + below(mix(key), span - 1);
        let second = if second < span { second } else { second - span };
        Value([first, second].map(|it| (low + it) as u64 & ty.mask()))
    }

    fn operate(&mut self, expr: Expr, op: Op, values: &mut [Value]) -> Value {
        use Op::*;
        let (ty, from) = (self.trial.code.ty(expr), self.trial.code.ty(self.trial.code[expr].operands[0]));
        let computed = |values: &[Value]| {
            let mask = mask_for(op, from);
            let operand = |at: usize, draw: usize| values.get(at).map_or(0, |it| it.0[draw] & mask);
            let at =
                |draw| eval::eval(op, ty, from, [operand(0, draw), operand(1, draw), operand(2, draw)]).unwrap_or(0);
            let first = at(0);
            Value([first, if values.iter().all(|it| it.known().is_some()) { first } else { at(1) }])
        };
        let sign = 1 << (ty.bits() - 1);
        let op = match op {
            FAdd(FloatMode::PLAIN) => FAdd(FloatMode::STRICT),
            FSub(FloatMode::PLAIN) => FSub(FloatMode::STRICT),
            FMul(FloatMode::PLAIN) => FMul(FloatMode::STRICT),
            _ => op,
        };
        match op {
            _ if values.iter().all(|it| it.known().is_some()) => return computed(values),
            Add | Sub | Mul | Neg | And | Or | Xor | Not | Extend(_) | Truncate | Bitcast | Pack | FNeg | FAbs
            | SharedToGeneric | GenericToShared => return computed(values),
            Shl | Shr(_) | FunnelLeft | FunnelRight | Div(_) | Rem(_) if values[values.len() - 1].known().is_some() => {
                return computed(values);
            }
            Compare(relation, sign) => return Value::just(self.compare(expr, relation, sign, values).into()),
            Min(sign) | Max(sign) => {
                let is_less = self.compare(expr, Relation::Lt, sign, values);
                return values[usize::from(is_less != (op == Min(sign)))];
            }
            FCompare(relation) => return Value::just(self.compare_floats(relation, values[0], values[1]).into()),
            // Where indices may be taken not to overflow, contraction is left to the compiler too.
            Fma(FloatMode::STRICT) if self.trial.overflow == Overflow::Excluded => {
                let product = self.operate(expr, FMul(FloatMode::STRICT), &mut [values[0], values[1]]);
                return self.hashed(expr, FAdd(FloatMode::STRICT), &mut [product, values[2]]);
            }
            FSub(mode) => {
                values[1] = values[1].map(|it| it ^ sign);
                return self.hashed(expr, FAdd(mode), values);
            }
            // Compilers move a negation from one factor to the other, or out of the product.
            FMul(mode) | FDiv(mode) | Fma(mode) if mode.rounding == Rounding::Nearest => {
                let signs = values[0].zip(values[1], |a, b| (a ^ b) & sign);
                values[..2].iter_mut().for_each(|it| *it = it.map(|bits| bits & !sign));
                values[2..].iter_mut().for_each(|addend| *addend = addend.zip(signs, |a, b| a ^ b));
                return self.hashed(expr, op, values).zip(signs, |a, b| a ^ b);
            }
            _ => {}
        }
        self.hashed(expr, op, values)
    }

    fn hashed(&mut self, expr: Expr, op: Op, values: &mut [Value]) -> Value {
        if crate::reroll::commutes(Kind::Op(op)) {
            values[..2].sort_unstable();
        }
        self.draw(expr, mix((self.sample.seed, op, &*values)))
    }

    fn toss(&self, key: impl Hash) -> bool {
        mix((self.sample.seed, key)) & 1 == 1
    }

    /// Indices are compared by their difference, and data by its place in a random order.
    fn compare(&mut self, expr: Expr, relation: Relation, sign: Sign, values: &[Value]) -> bool {
        let (a, b, ty) = (values[0], values[1], self.trial.code.ty(self.trial.code[expr].operands[0]));
        let (forwards, backwards) = (a.minus(b, ty), b.minus(a, ty));
        let is_flag = values.iter().all(|it| it.0.iter().all(|&bits| bits <= 1));
        if is_flag || forwards.known().is_some() {
            return relation.holds(ty.number(a.0[0], sign), ty.number(b.0[0], sign));
        }
        let by_difference = sign == Sign::Signed && self.is_index(expr);
        let is_less = |a: Value, b: Value| {
            if by_difference {
                let difference = a.minus(b, ty).map(|it| ty.signed(it) as u64);
                let complement = difference.map(|it| !it);
                self.toss(difference.min(complement)) == (difference < complement)
            } else {
                mix((self.sample.seed, sign, a)) < mix((self.sample.seed, sign, b))
            }
        };
        let is_bounded =
            by_difference || b.known().is_some_and(|it| ty.number(it, sign) < Range::of_sign(ty, sign).high);
        let is_at_most =
            || if is_bounded { is_less(a, b.map(|it| it.wrapping_add(1) & ty.mask())) } else { !is_less(b, a) };
        match relation {
            Relation::Eq | Relation::Ne => self.toss((0, forwards.min(backwards))) == (relation == Relation::Eq),
            Relation::Lt | Relation::Ge => is_less(a, b) == (relation == Relation::Lt),
            Relation::Le | Relation::Gt => is_at_most() == (relation == Relation::Le),
        }
    }

    fn compare_floats(&self, test: FloatRelation, a: Value, b: Value) -> bool {
        let relation = if test.unordered { test.negated() } else { test }.relation;
        let key = if a <= b { (relation, a, b) } else { (relation.swapped(), b, a) };
        self.toss(key) != test.unordered
    }
}

/// An undefined value has bits outside its type.
fn mask_for(op: Op, from: Type) -> u64 {
    if matches!(op, Op::Shl | Op::Shr(_)) { from.mask() | Type::I32.mask() } else { from.mask() }
}

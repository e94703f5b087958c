//! Seeded property tests: whatever the algebra says of a random index is true at random points, extremes above all.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Interface, Op, Parameter, Relation, Sign, Type, eval, graph};
use rustc_hash::FxHashMap;

use super::{Known, Linear, Range};
use crate::code::{Code, Options};

const SEEDS: u64 = 3000;
const POINTS: usize = 24;
const RELATIONS: [Relation; 6] = [Relation::Eq, Relation::Ne, Relation::Lt, Relation::Le, Relation::Gt, Relation::Ge];
const CONSTANTS: [i64; 16] = [0, 1, 2, 3, 4, 7, 8, 12, 31, 255, 256, 1000, -1, -4, i32::MAX as i64, i32::MIN as i64];

struct Subject<'m> {
    code: Code<'m>,
    random: fastrand::Rng,
    /// Two `int` parameters, a `long` one and two counters.
    leaves: Vec<(Expr, Range)>,
}

type Point = FxHashMap<Expr, u64>;

impl Subject<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Nothing of it is simplified.
    fn integer(&mut self, ty: Type, depth: u32) -> Expr {
        let (sign, constant) = (self.pick(&[Sign::Signed, Sign::Unsigned]), self.pick(&CONSTANTS));
        let (constant, other) = (self.code.constant(ty, constant), if ty == Type::I32 { Type::I64 } else { Type::I32 });
        let Some(below) = depth.checked_sub(1) else {
            let leaves = self.leaves.iter().map(|&(leaf, _)| leaf).filter(|&it| self.code.ty(it) == ty);
            return self.pick(&leaves.chain([constant]).collect::<Vec<_>>());
        };
        let depths = [below, self.random.u32(..=below)];
        let [a, b] = depths.map(|depth| self.integer(ty, depth));
        let (small, count) = (self.pick(&[2, 3, 4, 8, 10, 32]), self.pick(&[1, 2, 3, 5, 16, 31]));
        let (small, count) = (self.code.constant(ty, small), self.code.int(count));
        let (op, operands) = match self.random.u32(..18) {
            0..4 => (Op::Add, vec![a, b]),
            4 => (Op::Sub, vec![a, b]),
            5 => (Op::Mul, vec![a, b]),
            6..8 => (self.pick(&[Op::Add, Op::Mul, Op::And, Op::And, Op::Or, Op::Xor]), vec![a, constant]),
            8..10 => (self.pick(&[Op::Div(sign), Op::Rem(sign), Op::Mul]), vec![a, small]),
            10..12 => (self.pick(&[Op::Shl, Op::Shr(sign)]), vec![a, count]),
            12 => (self.pick(&[Op::Neg, Op::Not, Op::Abs]), vec![a]),
            13 => (self.pick(&[Op::Min(sign), Op::Max(sign), Op::Or]), vec![a, b]),
            14 => (Op::Select, vec![self.condition(below / 2), a, b]),
            15 => (Op::Extend(sign), vec![self.code.intern(Kind::Op(Op::Truncate), Type::I16, &[a])]),
            _ => (if ty == Type::I32 { Op::Truncate } else { Op::Extend(sign) }, vec![self.integer(other, below)]),
        };
        self.code.intern(Kind::Op(op), ty, &operands)
    }

    fn condition(&mut self, depth: u32) -> Expr {
        let op = Op::Compare(self.pick(&RELATIONS), self.pick(&[Sign::Signed, Sign::Signed, Sign::Unsigned]));
        let (ty, depths) = (self.pick(&[Type::I32, Type::I32, Type::I64]), [depth, self.random.u32(..=depth)]);
        let sides = depths.map(|depth| self.integer(ty, depth));
        self.code.intern(Kind::Op(op), Type::Bool, &sides)
    }

    fn point(&mut self) -> Point {
        let leaves = self.leaves.clone();
        let value = |(leaf, range): (Expr, Range)| {
            let anywhere = self.random.i128(range.low..=range.high);
            let near = self.pick(&[0, 0, range.low, range.high, 1 << 31, 1 << 32, 1 << 16, anywhere]);
            let value = (near + self.random.i128(-4..=4)).clamp(range.low, range.high);
            (leaf, value as u64 & self.code.ty(leaf).mask())
        };
        leaves.into_iter().map(value).collect()
    }

    fn bits(&self, expr: Expr, point: &mut Point) -> u64 {
        if let Some(&bits) = point.get(&expr) {
            return bits;
        }
        let (node, mut operands) = (&self.code[expr], [0; 3]);
        operands.iter_mut().zip(&node.operands).for_each(|(bits, &it)| *bits = self.bits(it, point));
        let from = node.operands.first().map_or(node.ty, |&it| self.code.ty(it));
        let bits = eval::eval(self.code.op_of(expr).unwrap(), node.ty, from, operands).unwrap();
        *point.entry(expr).or_insert(bits)
    }

    fn signed(&self, expr: Expr, point: &mut Point) -> i128 {
        self.code.ty(expr).signed(self.bits(expr, point)).into()
    }

    fn value_of(&self, sum: &Linear, point: &mut Point) -> i128 {
        let term = |(atom, factor): (Expr, i128)| {
            self.code.factors(atom).into_iter().map(|it| self.signed(it, point)).fold(factor, i128::wrapping_mul)
        };
        sum.terms().map(term).fold(sum.constant, i128::wrapping_add)
    }

    /// Fails with the expressions and the point as text.
    fn require(&mut self, shown: &[Expr], holds: impl Fn(&Self, &mut Point) -> bool) {
        for _ in 0..POINTS {
            let mut point = self.point();
            if !holds(self, &mut point) {
                self.code.tree.statements = vec![reloom_ir::tree::StatementKind::Return(shown.to_vec()).into()];
                let values: Vec<i128> = self.leaves.iter().map(|&(leaf, _)| self.signed(leaf, &mut point)).collect();
                panic!("at {values:?}:\n{}", self.code.tree);
            }
        }
    }
}

fn for_each_seed(test: impl Fn(&mut Subject, Type)) {
    let types = [Type::I32, Type::I32, Type::I64];
    let interface = Interface { parameters: types.map(Parameter::Scalar).into(), ..Interface::default() };
    let (module, options) = (graph::Module::default(), Options::default());
    for seed in 0..SEEDS {
        let mut code = Code::new(&module, &interface, &options);
        let parameter = |(index, ty)| (code.op(Op::Parameter(index), ty, &[]), Range::of(ty));
        let mut leaves: Vec<_> = (0..).zip(types).map(parameter).collect();
        for range in [Range::below(1024), Range::below(1 << 31)] {
            let counter = code.counter(Type::I32, range);
            leaves.push((code.read(counter), range));
        }
        test(&mut Subject { code, random: fastrand::Rng::with_seed(seed), leaves }, types[seed as usize % 3]);
    }
}

#[test]
fn a_sum_is_its_expression_modulo_the_width() {
    for_each_seed(|subject, ty| {
        let expr = subject.integer(ty, 4);
        let sum = subject.code.sum(expr);
        let spelt = subject.code.spell(&sum, ty);
        subject.require(&[expr, spelt], |it, point| {
            let bits = it.bits(expr, point);
            it.value_of(&sum, point) as u64 & ty.mask() == bits && it.bits(spelt, point) == bits
        });
    });
}

#[test]
fn an_exact_sum_is_the_number_itself_and_within_its_range() {
    for_each_seed(|subject, ty| {
        let (expr, sign) = (subject.integer(ty, 3), subject.pick(&[Sign::Signed, Sign::Unsigned]));
        let Some(sum) = subject.code.unwrapped_sum(expr, sign) else { return };
        let range = subject.code.range_of_sum(&sum);
        subject.require(&[expr], |it, point| {
            let number = ty.number(it.bits(expr, point), sign);
            it.value_of(&sum, point) == number && Range::just(number).is_within(range)
        });
    });
}

#[test]
fn a_range_holds_every_value() {
    for_each_seed(|subject, ty| {
        let expr = subject.integer(ty, 4);
        let range = subject.code.range(expr);
        subject.require(&[expr], |it, point| Range::just(it.signed(expr, point)).is_within(range));
    });
}

#[test]
fn normalising_keeps_the_value() {
    for_each_seed(|subject, ty| {
        for expr in [subject.integer(ty, 4), subject.condition(3)] {
            let normal = subject.code.normalize(expr);
            subject.require(&[expr, normal], |it, point| it.bits(expr, point) == it.bits(normal, point));
        }
    });
}

#[test]
fn what_follows_from_guards_holds_wherever_they_do() {
    let decided = std::cell::Cell::new(0);
    for_each_seed(|subject, _| {
        let guards = [0, 1, 1].map(|depth| subject.condition(depth));
        let mut known = Known::default();
        guards.iter().for_each(|&it| known.assume(&mut subject.code, it));
        for depth in [0, 1, 1, 2] {
            let claim = subject.condition(depth);
            let by_guards = known.decide(&mut subject.code, claim);
            let Some(holds) = by_guards.or(subject.code.implies(guards[0], claim).then_some(true)) else { continue };
            decided.update(|it| it + 1);
            subject.require(&[&guards[..], &[claim]].concat(), |it, point| {
                guards.iter().any(|&guard| it.bits(guard, point) == 0) || it.bits(claim, point) == u64::from(holds)
            });
        }
    });
    assert!(decided.get() > SEEDS / 4, "{decided:?}");
}

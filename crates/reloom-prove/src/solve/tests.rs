//! Seeded random expressions, held against `eval`.

use fastrand::Rng;
use reloom_ir::{FloatMode, Op, Relation, Rounding, Sign, Type};

use super::linear::Model;
use super::search::Valuation;
use super::state::Solver;
use crate::term::{Contraction, Name, Node, Prop, Range, Term, Terms};

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
/// Divisors, masks and the reciprocals that compilers use for them, some of which are one off.
const CONSTANTS: [u64; 24] = [
    0,
    1,
    2,
    3,
    4,
    7,
    8,
    9,
    14,
    16,
    31,
    32,
    63,
    255,
    0xff00,
    1000,
    0x38e3_8e39,
    0x38e3_8e38,
    0x9249_2493,
    0x2492_4925,
    0x6666_6667,
    0xaaaa_aaab,
    0x8000_0000,
    0xcccc_cccc_cccc_cccd,
];

/// A term, with its bits at the chosen point.
#[derive(Clone, Copy)]
struct Word {
    term: Term,
    ty: Type,
    bits: u64,
}

struct Case {
    random: Rng,
    solver: Solver,
    point: Model,
    words: Vec<Word>,
}

impl Case {
    fn new(seed: u64, operations: usize) -> Self {
        let mut this = Self {
            random: Rng::with_seed(seed),
            solver: Solver::new(u64::MAX / 2),
            point: Model::default(),
            words: Vec::new(),
        };
        (0..3).for_each(|_| this.add_variable());
        (0..operations).for_each(|_| _ = this.add_operation());
        this
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn add_variable(&mut self) {
        let ty = self.pick(&[Type::I8, Type::I16, Type::I32, Type::I32, Type::I32, Type::I64]);
        let whole = Terms::range_of(ty);
        let range = self.pick(&[whole, whole, Range::new(0, 111), Range::new(-5, 20), Range::new(0, whole.high)]);
        let (anywhere, small) = (self.random.i128(range.low..=range.high), self.random.i128(-9..9));
        let value =
            self.pick(&[anywhere, anywhere, small, range.low, range.high, range.high - 1]).clamp(range.low, range.high);
        let term = self.solver.terms.fresh(Name::Unknown, range);
        self.point.extend(self.solver.terms.as_atom(term).map(|it| (it, value)));
        self.words.push(Word { term, ty, bits: value as u64 & ty.mask() });
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Word {
        Word { term: self.solver.terms.word(ty, bits & ty.mask()), ty, bits: bits & ty.mask() }
    }

    /// Often a constant, and otherwise a recent value.
    fn operand(&mut self, ty: Type, constant_percent: u32) -> Word {
        let own: Vec<Word> = self.words.iter().rev().copied().filter(|it| it.ty == ty).take(4).collect();
        if own.is_empty() || self.random.u32(..100) < constant_percent {
            let (bits, is_negative) = (self.pick(&CONSTANTS), self.random.u32(..5) == 0);
            return self.constant(ty, if is_negative { bits.wrapping_neg() } else { bits });
        }
        self.pick(&own)
    }

    fn add_operation(&mut self) -> Option<()> {
        use Op::*;
        let (sign, at) = (self.pick(&[Sign::Signed, Sign::Unsigned]), self.random.usize(..self.words.len().min(4)));
        let first = self.words[self.words.len() - 1 - at];
        let relation = self.pick(&[Relation::Eq, Relation::Ne, Relation::Lt, Relation::Le, Relation::Gt, Relation::Ge]);
        let op = self.pick(&[
            Add,
            Add,
            Sub,
            Mul,
            Mul,
            MulHigh(sign),
            Div(sign),
            Rem(sign),
            Neg,
            Abs,
            Min(sign),
            Max(sign),
            And,
            And,
            Or,
            Xor,
            Not,
            Shl,
            Shr(sign),
            Shr(sign),
            FunnelLeft,
            FunnelRight,
            BytePermute,
            Dot4(sign, Sign::Signed),
            Compare(relation, sign),
            Compare(relation, sign),
            Select,
            Extend(sign),
            Truncate,
            Pack,
        ]);
        let other = self.pick(&INTEGERS);
        let (ty, operands) = match op {
            Shl | Shr(_) => {
                let places = self.random.u64(..=u64::from(first.ty.bits()));
                (
                    first.ty,
                    vec![
                        first,
                        if self.random.u32(..6) == 0 {
                            self.operand(Type::I32, 0)
                        } else {
                            self.constant(Type::I32, places)
                        },
                    ],
                )
            }
            Select => (other, vec![first, self.operand(other, 30), self.operand(other, 30)]),
            Extend(_) | Truncate => (other, vec![first]),
            Pack => (Type::integer(2 * first.ty.bits())?, vec![first, self.operand(first.ty, 20)]),
            _ => {
                let others: Vec<Word> = (1..op.arity()).map(|_| self.operand(first.ty, 55)).collect();
                (if matches!(op, Compare(..)) { Type::Bool } else { first.ty }, [&[first][..], &others].concat())
            }
        };
        let types: Vec<Type> = operands.iter().map(|it| it.ty).collect();
        if !op.accepts(ty, &types) || matches!(op, Div(_) | Rem(_)) && operands[1].bits == 0 {
            return None;
        }
        let bits =
            reloom_ir::eval::eval(op, ty, first.ty, [0, 1, 2].map(|at| operands.get(at).map_or(0, |it| it.bits)))?;
        let terms: Vec<Term> = operands.iter().map(|it| it.term).collect();
        let term = self.solver.terms.operation(op, ty, first.ty, &terms, Contraction::Never);
        self.words.push(Word { term, ty, bits });
        Some(())
    }

    /// Whether 128 bits hold every product and dividend at the point.
    fn can_be_evaluated(&self) -> bool {
        let (terms, mut values) = (&self.solver.terms, Valuation::new(self.point.clone()));
        let mut fits = |node: &Node| match node {
            Node::Product(factors) => {
                factors.iter().try_fold(1_i128, |all, &it| all.checked_mul(values.atom(terms, it)))
            }
            Node::Floor(dividend, _) => terms[*dividend].parts.iter().try_fold(terms[*dividend].constant, |all, it| {
                all.checked_add(it.factor.checked_mul(values.atom(terms, it.atom))?)
            }),
            _ => Some(0),
        };
        !terms.is_exhausted() && terms.atoms.values().all(|it| fits(&it.node).is_some())
    }

    /// A comparison of recent values that holds at the point.
    fn truth(&mut self) -> Prop {
        let at = self.random.usize(..self.words.len().min(5));
        let a = self.words[self.words.len() - 1 - at];
        if a.ty == Type::Bool {
            return self.solver.terms.truth(a.term).is(a.bits == 1);
        }
        let near = a.bits.wrapping_add(self.random.u64(..3)).wrapping_sub(1);
        let b = if self.random.bool() { self.constant(a.ty, near) } else { self.operand(a.ty, 20) };
        let (relation, sign) =
            (self.pick(&[Relation::Eq, Relation::Lt, Relation::Le]), self.pick(&[Sign::Signed, Sign::Unsigned]));
        let holds = relation.holds(a.ty.number(a.bits, sign), a.ty.number(b.bits, sign));
        self.solver.terms.compare(relation, sign, a.ty.bits(), a.term, b.term).is(holds)
    }
}

/// A longer run takes a count from the environment.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("RELOOM_SEEDS").map_or(usual, |it| it.parse().expect("a count of seeds"))
}

#[test]
fn a_normal_form_has_the_value_that_eval_gives_and_is_in_its_range() {
    let mut compared = 0;
    for seed in seeds(20_000) {
        let Some(case) = Some(Case::new(seed, 12)).filter(Case::can_be_evaluated) else { continue };
        let (terms, mut values) = (&case.solver.terms, Valuation::new(case.point.clone()));
        for (at, word) in case.words.iter().enumerate() {
            let value = values.term(terms, word.term);
            assert_eq!(value as u64 & word.ty.mask(), word.bits, "value {at} of seed {seed}");
            assert!(
                !terms.range(word.term).is_bounded() || terms.range(word.term).contains(value),
                "value {at} of seed {seed}"
            );
            compared += 1;
        }
    }
    assert!(compared > 100_000);
}

#[test]
fn what_holds_at_some_point_is_never_excluded() {
    let mut searched = 0;
    for seed in seeds(500) {
        let mut case = Case::new(seed, 7);
        let [a, b, c, d] = [(); 4].map(|()| case.truth());
        let (context, goal) = (case.solver.terms.logic.and(a, b), case.solver.terms.logic.and(c, d));
        let is_excluded = case.solver.excludes(context, goal);
        assert!(!is_excluded || case.solver.terms.is_exhausted(), "seed {seed}");
        searched += u32::from(case.solver.model.is_some());
    }
    assert!(searched > 100);
}

/// Clauses make the search split, backjump and learn conflicts, and earlier questions leave it models.
#[test]
fn clauses_that_hold_at_some_point_are_never_excluded() {
    for seed in seeds(300) {
        let mut case = Case::new(seed, 7);
        let mut all = Prop::TRUE;
        for _ in 0..6 {
            let [holds, fails] = [case.truth(), !case.truth()];
            let clause = case.solver.terms.logic.or(holds, fails);
            case.solver.guess(|solver| solver.excludes(all, fails));
            let is_excluded = case.solver.guess(|solver| solver.excludes(all, clause));
            assert!(!is_excluded || case.solver.terms.is_exhausted(), "seed {seed}");
            all = case.solver.terms.logic.and(all, clause);
        }
    }
}

#[test]
fn a_tie_matters_only_where_the_arms_are_not_what_is_compared() {
    let mut terms = Terms::new(u64::MAX / 2);
    let [a, b, c] = [(); 3].map(|()| terms.fresh(Name::Unknown, Terms::range_of(Type::I32)));
    let largest = terms.operation(Op::Max(Sign::Signed), Type::I32, Type::I32, &[a, b], Contraction::Never);
    let mut select = |relation, arms: [Term; 2]| {
        let flag =
            terms.operation(Op::Compare(relation, Sign::Signed), Type::Bool, Type::I32, &[a, b], Contraction::Never);
        terms.operation(Op::Select, Type::I32, Type::Bool, &[flag, arms[0], arms[1]], Contraction::Never)
    };
    assert_eq!([select(Relation::Gt, [a, b]), select(Relation::Ge, [a, b])], [largest; 2]);
    assert_eq!([select(Relation::Lt, [b, a]), select(Relation::Le, [b, a])], [largest; 2]);
    assert_eq!(select(Relation::Eq, [a, b]), b);
    assert_ne!(select(Relation::Gt, [a, c]), select(Relation::Ge, [a, c]));
}

#[test]
fn a_neutral_operand_leaves_a_float_as_it_is_unless_the_mode_changes_it() {
    let mut terms = Terms::new(u64::MAX / 2);
    let value = terms.fresh(Name::Unknown, Terms::range_of(Type::F32));
    let mut is_kept = |op, constant: f32| {
        let constant = terms.word(Type::F32, constant.to_bits().into());
        terms.operation(op, Type::F32, Type::F32, &[value, constant], Contraction::Free) == value
    };
    assert!(is_kept(Op::FMul(FloatMode::PLAIN), 1.0) && is_kept(Op::FAdd(FloatMode::STRICT), -0.0));
    assert!(!is_kept(Op::FAdd(FloatMode::PLAIN), 0.0));
    assert!(!is_kept(Op::FAdd(FloatMode { rounding: Rounding::Down, ..FloatMode::STRICT }), -0.0));
    assert!(!is_kept(Op::FMul(FloatMode { flush: true, ..FloatMode::PLAIN }), 1.0));
}

#[test]
fn words_that_differ_at_some_point_are_never_the_same_there() {
    let mut compared = 0;
    for seed in seeds(500) {
        let mut case = Case::new(seed, 9);
        let (guard, last) = (case.truth(), case.words[case.words.len() - 1]);
        for other in case.words.iter().filter(|it| it.ty == last.ty && it.bits != last.bits).rev().take(2) {
            let is_same = case.solver.same(last.term, other.term, last.ty.bits(), guard);
            assert!(!is_same || case.solver.terms.is_exhausted(), "seed {seed}");
            compared += 1;
        }
    }
    assert!(compared > 300);
}

#[test]
fn the_sat_solver_takes_identities_of_bits() {
    let mut solver = Solver::new(u64::MAX / 2);
    let [a, b] = [(); 2].map(|()| solver.terms.fresh(Name::Unknown, Terms::range_of(Type::I32)));
    let mut apply =
        |op, operands: &[Term]| solver.terms.operation(op, Type::I32, Type::I32, operands, Contraction::Never);
    let (either, both) = (apply(Op::Or, &[a, b]), apply(Op::And, &[a, b]));
    let not_both = apply(Op::Not, &[both]);
    let (long_way, short_way) = (apply(Op::And, &[either, not_both]), apply(Op::Xor, &[a, b]));
    assert!(solver.same(long_way, short_way, 32, Prop::TRUE));
    assert!(!solver.same(long_way, either, 32, Prop::TRUE));
}

//! The ranges and known bits of each operation hold every result, for all bytes in each of many intervals.

use reloom_ir::Sign::{Signed, Unsigned};
use reloom_ir::Type::{I8, I16, I32};
use reloom_ir::{Op, Type, eval};
use reloom_rules::{Range, possible_bits};

const INTERVALS: [(i128, i128); 9] =
    [(0, 0), (1, 1), (4, 4), (0, 7), (3, 12), (-9, -2), (-5, 6), (120, 127), (-128, -121)];

/// Each with its result's type and its second operand's.
fn operations() -> Vec<(Op, Type, Type)> {
    use Op::*;
    let mut all: Vec<_> = [Add, Sub, Mul, Neg, Abs, And, Or, Xor].map(|op| (op, I8, I8)).into();
    for sign in [Signed, Unsigned] {
        all.extend([Min(sign), Max(sign), Div(sign), Rem(sign)].map(|op| (op, I8, I8)));
        all.extend([(Shr(sign), I8, I32), (Shl, I8, I32), (Extend(sign), I16, I8)]);
    }
    all
}

#[test]
fn every_result_is_allowed() {
    let mut ranged = 0;
    for (op, ty, second) in operations() {
        for intervals in INTERVALS.into_iter().flat_map(|a| INTERVALS.map(|b| [a, b])) {
            let types = [I8, second];
            let values = |at: usize| (intervals[at].0..=intervals[at].1).map(move |it| it as u64 & types[at].mask());
            let count = values(1).next().filter(|_| values(1).count() == 1);
            let bits = possible_bits(op, ty, I8, count, |at| values(at).fold(0, |all, it| all | it));
            let range = Range::of_operation(op, ty, I8, |at| Range { low: intervals[at].0, high: intervals[at].1 });
            let range = range.filter(|it| it.is_within(Range::of(ty)));
            ranged += usize::from(range.is_some());
            for (a, b) in values(0).flat_map(|a| values(1).map(move |b| (a, b))) {
                let result = eval::eval(op, ty, I8, [a, b, 0]).unwrap();
                assert_eq!(result & !bits, 0, "{op:?} of {a} and {b} in {intervals:?}");
                let number = Range::just(ty.signed(result).into());
                assert!(range.is_none_or(|it| number.is_within(it)), "{op:?} of {a} and {b} in {intervals:?}");
            }
        }
    }
    assert!(ranged > 800, "{ranged}");
}

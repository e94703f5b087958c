//! Restores 64-bit division and remainder.
//!
//! LLVM inverts the divisor, multiplies, and corrects the result twice. Its hundred instructions come out differently
//! each time, so they are compared with their template in a normal form.

use std::collections::BTreeSet;

use reloom_flow::{Dag, Flow, Id, Kind, Substitution};
use reloom_ir::{Approximation, FloatMode, Op, Rounding, Sign, Type};
use reloom_symbolic::{Forms, Pair, Reading};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pattern::Match;

const UNSIGNED: Sign = Sign::Unsigned;
/// With the upper word of the divisor, and for one that has none.
const ESTIMATES: [&str; 2] = [
    "h = float high; l = float low; b = fma h 0x4f800000 l; r = rcp b; scaled = fmul r 0x5f7ffffc",
    "l = float low; b = fma 0 0x4f800000 l; r = rcp b; scaled = fmul r 0x5f7ffffc",
];
/// How many values a sequence has at most, and how deep they lie.
const MAX_VALUES: usize = 400;
/// How many factors are tried as words of an operand. Two of the quotient or of the negated divisor may come first.
const MAX_WORDS: usize = 5;
/// How far into the operands a proof looks. Where one is a product, its terms may have been merged with the sequence's.
const OPERAND_DEPTHS: [usize; 2] = [0, 5];

/// The lower word and the upper.
type Words = [Id; 2];

/// `2^64 / divisor`, from a float's reciprocal and two steps of Newton's method.
fn inverse(divisor: Pair<'_>, mode: FloatMode) -> Pair<'_> {
    let [low, high] = [divisor.low, divisor.high].map(|it| it.widened().to_float(Rounding::Nearest));
    let (base, just_below) = (2f64.powi(32), 2f64.powi(64) - 2f64.powi(42));
    let reciprocal = high.apply(Op::Fma(mode), &[low.number(base), low]).estimate(Approximation::Reciprocal);
    let scaled = reciprocal.apply(Op::FMul(mode), &[low.number(just_below)]);
    let high = scaled.apply(Op::FMul(mode), &[low.number(base.recip())]);
    let high = if mode.flush { high.flushed() } else { high }.apply(Op::RoundToWhole(Rounding::Zero), &[]);
    let low = high.apply(Op::Fma(mode), &[low.number(-base), scaled]);
    let [low, high] = [low, high].map(|it| it.to_integer(Type::I32).low);
    (0..2).fold(Pair { low, high }, |it, _| it + it.high_product(-divisor * it))
}

/// Whether a quotient that is estimated with this inverse is at most two too small, whatever the dividend: it loses
/// less than `(2^64 - inverse * divisor) / divisor` to the inverse, and less than one to rounding.
fn is_near_inverse(inverse: u64, divisor: u64) -> bool {
    let shortfall = (1u128 << 64).checked_sub(u128::from(inverse) * u128::from(divisor));
    shortfall.is_some_and(|it| it <= 2 * u128::from(divisor))
}

/// The quotient and the remainder.
fn divide<'a>(dividend: Pair<'a>, divisor: Pair<'a>, inverse: Pair<'a>) -> [Pair<'a>; 2] {
    let (forms, quotient) = (dividend.low.forms(), dividend.high_product(inverse));
    let remainder = dividend - divisor * quotient;
    let remainders = [remainder, remainder - divisor, remainder - divisor - divisor];
    let [is_done, is_done_next] = [remainders[0], remainders[1]]
        .map(|it| it.high.equals(divisor.high).select(it.low.is_below(divisor.low), it.high.is_below(divisor.high)));
    let quotients = [0, 1, 2].map(|more| quotient + forms.pair(more));
    [quotients, remainders].map(|[first, second, third]| first.if_else(is_done, second.if_else(is_done_next, third)))
}

/// A guess at what is divided. Only the proof decides.
#[derive(Clone, Copy)]
struct Guess {
    dividend: Words,
    divisor: Words,
    inverse: Inverse,
}

#[derive(Clone, Copy)]
enum Inverse {
    Estimated(FloatMode),
    /// That of a constant, which LLVM computes beforehand.
    Constant(u64),
}

impl Guess {
    /// What each of these values is proved to be.
    fn prove(self, dag: &mut Dag, results: &[Id], depth: usize) -> Vec<(Id, Id)> {
        let forms = Forms::default();
        let mut reading = Reading::new(&forms);
        let operands = [self.dividend, self.divisor].map(|[low, high]| dag.pack(low, high));
        let [a, b] = [(self.dividend, operands[0]), (self.divisor, operands[1])].map(|(words, whole)| {
            let [low, high] = words.map(|it| reading.form(dag, it, depth).low);
            reading.bind(whole, Pair { low, high })
        });
        let inverse = match self.inverse {
            Inverse::Estimated(mode) => inverse(b, mode),
            Inverse::Constant(bits) => forms.pair(bits),
        };
        let expected = divide(a, b, inverse);
        let (mut proved, mut is_telling) = (Vec::new(), false);
        for &id in results {
            let (form, ty) = (reading.form(dag, id, MAX_VALUES), dag.width(id));
            for (op, whole) in [Op::Div(UNSIGNED), Op::Rem(UNSIGNED)].into_iter().zip(expected) {
                let parts = if ty == Type::I64 { [whole; 2] } else { [whole.low.widened(), whole.high.widened()] };
                let Some(index) = parts.iter().position(|&it| it == form) else { continue };
                dag.line = dag.line_of(id);
                let whole = dag.apply(op, &operands);
                proved.push((id, dag.part(whole, index as u32 * u32::BITS, ty)));
                // A word that is always zero would agree with a wrong guess too.
                is_telling |= form.as_constant().is_none();
            }
        }
        if is_telling { proved } else { Vec::new() }
    }
}

/// Whether it chooses between an estimate and another choice, by a comparison that is itself a choice of words.
fn corrects_twice(dag: &Dag, id: Id) -> bool {
    let is_choice = |id: Id| dag[id].kind == Kind::Op(Op::Select);
    let is_correction = |id: Id| {
        let condition = dag[id].slots[0];
        is_choice(id) && (is_choice(condition) || dag[condition].operands().iter().any(|&it| is_choice(it)))
    };
    is_correction(id) && dag[id].operands()[1..].iter().any(|&arm| is_correction(arm))
}

/// The values before a result, the latest first, as far back as the divisions that are restored already.
fn before(dag: &Dag, result: Id, restored: &Substitution) -> Vec<Id> {
    let (mut pending, mut found) = (BTreeSet::from([result]), Vec::new());
    while let Some(id) = pending.pop_last().filter(|_| found.len() < MAX_VALUES) {
        found.push(id);
        pending.extend(dag[id].operands().iter().filter(|_| !restored.contains(id)));
    }
    found
}

/// The words that these values multiply by a factor that passes the test, each once.
fn cofactors(dag: &mut Dag, values: &[Id], test: impl Fn(&Dag, Id) -> bool) -> Vec<Id> {
    let (mut words, mut seen) = (Vec::new(), FxHashSet::default());
    for &id in values {
        let Some([a, b]) = dag.as_op(id, Op::Mul).or(dag.as_op(id, Op::MulHigh(UNSIGNED))) else { continue };
        for (word, other) in [(a, b), (b, a)] {
            if test(dag, other) {
                words.extend(if dag[id].ty == Type::I64 { [dag.low(word), dag.high(word)] } else { [word; 2] });
            }
        }
    }
    words.retain(|&it| dag[it].ty.bits() == u32::BITS && it != Dag::ZERO && seen.insert(it));
    words
}

/// Each way to make a value of one or two of the first of these words, the earliest first.
fn pairs(words: &[Id]) -> Vec<Words> {
    let words = &words[..words.len().min(MAX_WORDS)];
    let ordered =
        (0..words.len()).flat_map(|at| words[..at].iter().flat_map(move |&it| [[it, words[at]], [words[at], it]]));
    ordered.chain(words.iter().map(|&low| [low, Dag::ZERO])).collect()
}

/// The dividend is among what is multiplied by something that comes from the estimate.
fn guesses_by_estimate(dag: &mut Dag, values: &[Id], restored: &Substitution) -> Option<Vec<Guess>> {
    let (estimate, found) =
        values.iter().find_map(|&id| Some((id, ESTIMATES.into_iter().find_map(|it| Match::of(dag, it, &dag[id]))?)))?;
    let Kind::Op(Op::FMul(mode)) = dag[estimate].kind else { return None };
    let (divisor, mut later) =
        ([found.get("low")?, found.get("high").unwrap_or(Dag::ZERO)], FxHashSet::from_iter([estimate]));
    let is_later = |dag: &Dag, later: &FxHashSet<Id>, id: Id| {
        !restored.contains(id) && dag[id].operands().iter().any(|it| later.contains(it))
    };
    for &id in values.iter().rev() {
        later.extend(is_later(dag, &later, id).then_some(id));
    }
    let mut words = cofactors(dag, values, |_, it| later.contains(&it));
    words.retain(|&it| !is_later(dag, &later, it) && !divisor.contains(&it));
    Some(
        pairs(&words)
            .into_iter()
            .map(|dividend| Guess { dividend, divisor, inverse: Inverse::Estimated(mode) })
            .collect(),
    )
}

/// A constant divisor and its inverse are both factors.
fn guesses_by_constant(dag: &mut Dag, values: &[Id]) -> Vec<Guess> {
    let is_constant = |dag: &Dag, id| dag.constant_of(id).is_some();
    let mut constants = cofactors(dag, values, |_, _| true);
    constants.retain(|&it| is_constant(dag, it));
    let (constants, mut dividends) = (pairs(&constants), pairs(&cofactors(dag, values, is_constant)));
    dividends.sort_unstable_by_key(|&[low, high]| (high == Dag::ZERO, low.max(high)));
    let number = |words: Words| words.iter().rev().fold(0, |bits, &it| bits << 32 | dag.constant_of(it).unwrap_or(0));
    let both = constants.iter().flat_map(|&divisor| constants.iter().map(move |&it| (divisor, number(it))));
    let with_each = |(divisor, inverse)| {
        dividends.iter().map(move |&dividend| Guess { dividend, divisor, inverse: Inverse::Constant(inverse) })
    };
    both.filter(|&(divisor, inverse)| is_near_inverse(inverse, number(divisor))).flat_map(with_each).collect()
}

pub fn restore(flow: &mut Flow) {
    let (live, dag) = (flow.live(), &mut flow.dag);
    // The words of a quotient and a remainder are all corrected on one condition.
    let (mut conditions, mut results) = (Vec::new(), FxHashMap::<Id, Vec<Id>>::default());
    for id in live.into_iter().filter(|&id| corrects_twice(dag, id) && dag[id].ty.bits() >= u32::BITS) {
        conditions.extend(Some(dag[id].slots[0]).filter(|it| !results.contains_key(it)));
        results.entry(dag[id].slots[0]).or_default().push(id);
    }
    let mut substitution = Substitution::default();
    for condition in conditions {
        let values = before(dag, condition, &substitution);
        let mut guesses = guesses_by_constant(dag, &values);
        guesses.extend(guesses_by_estimate(dag, &values, &substitution).unwrap_or_default());
        let attempts = OPERAND_DEPTHS.into_iter().flat_map(|depth| guesses.iter().map(move |guess| (guess, depth)));
        let mut proofs = attempts.map(|(guess, depth)| guess.prove(dag, &results[&condition], depth));
        proofs.find(|it| !it.is_empty()).into_iter().flatten().for_each(|(old, new)| substitution.insert(old, new));
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_divides() {
        let random = (1..40u64).map(|it| it.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (it * 5 % 64));
        let values: Vec<u64> = random.chain([1, 2, 3, 1 << 32, u32::MAX.into(), 1 << 63, u64::MAX]).collect();
        for (a, b) in values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).filter(|&(_, b)| b != 0) {
            let forms = Forms::default();
            let least = (u64::MAX / b).saturating_sub(1);
            assert!(is_near_inverse(least, b) && !is_near_inverse(least.wrapping_sub(1), b) || least == 0);
            for inverse in [inverse(forms.pair(b), FloatMode::STRICT), forms.pair(least)] {
                assert_eq!(
                    divide(forms.pair(a), forms.pair(b), inverse).map(Pair::as_constant),
                    [Some(a / b), Some(a % b)]
                );
            }
        }
    }
}

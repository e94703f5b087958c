//! Puts 64-bit values back together from pairs of words.
//!
//! `IADD3 R2, P0, R4, R6` and `IADD3.X R3, R5, R7, P0` become the upper word of `R5:R4 + R7:R6`. Where that and `R2`
//! are then used as a pair, the pair is the sum itself, because its lower word is `R2`.

use reloom_ir::{Op, Relation, Sign, Type};
use smallvec::{SmallVec, smallvec};

use super::wide_bits::is_rotation;
use crate::{Dag, Id, Kind, Node};

const SIGNS: [Sign; 2] = [Sign::Signed, Sign::Unsigned];
/// How many terms of an upper word are looked through for the parts of a product.
pub(super) const MAX_TERMS: usize = 8;
/// How many selects and bitwise operations deep a pair is looked into, to see if it belongs together.
const MAX_DEPTH: u32 = 4;

pub fn split_or_join(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, ..] = node.slots;
    match node.kind {
        Kind::High => upper_half(dag, a, node.ty),
        Kind::Op(Op::Truncate) => {
            let Kind::ResultPair(step, index) = dag[a].kind else { return None };
            let word = dag.make(Kind::Result(step, index), Type::I32, &[]);
            Some(dag.resize(word, node.ty, Sign::Unsigned))
        }
        Kind::Op(Op::Pack) if node.ty == Type::I64 => {
            join(dag, a, b).or_else(|| distribute(dag, a, b)).or_else(|| extend(dag, a, b))
        }
        Kind::Op(Op::Pack) => match dag.as_kind(b, Kind::High) {
            Some([whole]) if dag.low(whole) == a => Some(whole),
            _ => dag.is(b, 0).then(|| dag.resize(a, node.ty, Sign::Unsigned)),
        },
        _ => None,
    }
}

fn upper_half(dag: &mut Dag, whole: Id, half: Type) -> Option<Id> {
    let [first, second, ..] = dag[whole].slots;
    match dag[whole].kind {
        Kind::Op(Op::Constant(bits)) => Some(dag.constant(half, bits >> half.bits())),
        Kind::Op(Op::Pack) => Some(second),
        Kind::Op(Op::Extend(Sign::Unsigned)) => Some(dag.constant(half, 0)),
        Kind::Op(Op::Extend(sign)) => {
            let low = dag.resize(first, half, sign);
            Some(dag.with(Op::Shr(sign), low, (half.bits() - 1).into()))
        }
        Kind::ResultPair(step, index) => Some(dag.make(Kind::Result(step, index + 1), half, &[])),
        Kind::Bank(bank, offset) => Some(dag.make(Kind::Bank(bank, offset + half.bytes()), half, &[])),
        _ => None,
    }
}

/// The 64-bit value that these are evidently the two words of.
pub fn join(dag: &mut Dag, low: Id, high: Id) -> Option<Id> {
    let is_low = |dag: &Dag, factor: i64, values: &[Id]| dag.has_low_word(low, &[(factor, values)]);
    let [first, second, third, ..] = dag[high].slots;
    let direct = match (dag[low].kind, dag[high].kind) {
        (_, Kind::High) => is_low(dag, 1, &[first]).then_some(first),
        (Kind::Result(step, index), next) if index % 2 == 0 && next == Kind::Result(step, index + 1) => {
            Some(dag.make(Kind::ResultPair(step, index), Type::I64, &[]))
        }
        (kind @ Kind::Bank(bank, offset), next) if offset % 8 == 0 && next == Kind::Bank(bank, offset + 4) => {
            Some(dag.make(kind, Type::I64, &[]))
        }
        (_, Kind::Op(Op::Shr(sign))) => {
            dag.constant_of(second).filter(|count| (1..32).contains(count)).and_then(|count| {
                let is_extension = sign == Sign::Signed && count == 31 && is_low(dag, 1, &[first]);
                let raised = if is_extension { 0 } else { 32 - count };
                is_low(dag, 1 << raised, &[first]).then(|| {
                    let whole = dag.resize(first, Type::I64, sign);
                    dag.with(Op::Shl, whole, raised)
                })
            })
        }
        (_, Kind::Op(Op::FunnelLeft)) => {
            dag.constant_of(third).filter(|&count| count < 32 && is_low(dag, 1 << count, &[first])).map(|count| {
                let whole = dag.pack(first, second);
                dag.with(Op::Shl, whole, count)
            })
        }
        (_, Kind::Op(Op::MulHigh(sign))) if is_low(dag, 1, &[first, second]) => {
            let factors = [first, second].map(|factor| dag.resize(factor, Type::I64, sign));
            Some(dag.apply(Op::Mul, &factors))
        }
        (_, Kind::Op(Op::Add | Op::Sub)) => join_product(dag, low, high),
        _ => None,
    };
    direct.or_else(|| join_right_shift(dag, low, high))
}

fn join_right_shift(dag: &mut Dag, low: Id, high: Id) -> Option<Id> {
    let [whole] = dag.as_op(low, Op::Truncate)?;
    let (sign, [value, count]) = SIGNS.into_iter().find_map(|sign| Some((sign, dag.as_op(whole, Op::Shr(sign))?)))?;
    let upper = dag.high(value);
    let shifted =
        dag.as_op(high, Op::Shr(sign)).filter(|&[word, by]| by == count && is_upper_word(dag, word, value, 0));
    let is_shifted = shifted.is_some()
        || dag.apply(Op::Shr(sign), &[upper, count]) == high
        || shifted_through_pair(dag, high, sign)
            .is_some_and(|(word, by)| dag.is(count, by) && is_upper_word(dag, word, value, 0));
    is_shifted.then_some(whole)
}

/// `(x, n)` if the value is `x >> n` as `LEA.HI` computes it: the upper word of `x << 32 - n`.
fn shifted_through_pair(dag: &mut Dag, value: Id, sign: Sign) -> Option<(Id, u64)> {
    let [raised] = dag.as_kind(value, Kind::High)?;
    let (extended, count) = dag.as_with(raised, Op::Shl).filter(|&(_, count)| count < 32)?;
    Some((unextended(dag, extended, sign)?, 32 - count))
}

fn is_upper_word(dag: &mut Dag, word: Id, whole: Id, depth: u32) -> bool {
    match (dag.as_op(word, Op::Select), dag.as_op(whole, Op::Select)) {
        (Some([condition, a, b]), Some([same, x, y])) if condition == same && depth < MAX_DEPTH => {
            is_upper_word(dag, a, x, depth + 1) && is_upper_word(dag, b, y, depth + 1)
        }
        _ => dag.high(whole) == word,
    }
}

pub(super) fn collect_terms(dag: &mut Dag, value: Id, terms: &mut SmallVec<[Id; MAX_TERMS]>, depth: usize) {
    let [a, b, ..] = dag[value].slots;
    match dag[value].kind {
        Kind::Op(op @ (Op::Add | Op::Sub)) if terms.len() + depth < MAX_TERMS => {
            collect_terms(dag, a, terms, depth + 1);
            let b = if op == Op::Sub { dag.apply(Op::Neg, &[b]) } else { b };
            collect_terms(dag, b, terms, depth + 1);
        }
        _ => terms.push(value),
    }
}

/// The word that a 64-bit value extends with this sign.
pub fn unextended(dag: &mut Dag, value: Id, sign: Sign) -> Option<Id> {
    if let Some(bits) = dag.constant_of(value) {
        return (Type::I32.number(bits, sign) as u64 == bits).then(|| dag.word(bits as u32));
    }
    dag.as_op(value, Op::Extend(sign)).map(|[narrow]| dag.resize(narrow, Type::I32, sign))
}

/// What `term` is `factor` times, as far as its outermost operation shows.
fn cofactor(dag: &mut Dag, term: Id, factor: Id) -> Option<Id> {
    let is_multiple = |dag: &Dag, id: Id, times: i64| dag.has_low_word(id, &[(times, &[factor])]);
    let [a, b, ..] = dag[term].slots;
    match dag[term].kind {
        _ if is_multiple(dag, term, -1) => Some(dag.word(u32::MAX)),
        _ if is_multiple(dag, term, 1) => Some(dag.word(1)),
        Kind::Op(Op::Mul) => {
            [(a, b), (b, a)].into_iter().find_map(|(it, other)| is_multiple(dag, it, 1).then_some(other))
        }
        Kind::Op(Op::Shl) => {
            let power = 1u64.unbounded_shl(dag.constant_of(b)? as u32);
            if dag.is(factor, power) { Some(a) } else { is_multiple(dag, a, 1).then(|| dag.word(power as u32)) }
        }
        _ => None,
    }
}

/// A 64-bit product is the wide product of the lower words, with the two cross products added to its upper word.
fn join_product(dag: &mut Dag, low: Id, high: Id) -> Option<Id> {
    let mut terms = SmallVec::new();
    collect_terms(dag, high, &mut terms, 0);
    let is_upper = |&term: &Id| dag.as_kind(term, Kind::High).is_some_and(|[it]| dag.low_word(it) == dag.low_word(low));
    let base = terms.remove(terms.iter().position(is_upper)?);
    let base = dag[base].slots[0];
    let splits: SmallVec<[(Id, Option<Id>); 3]> = match dag.as_op(base, Op::Add) {
        Some([a, b]) => smallvec![(a, Some(b)), (b, Some(a))],
        None => smallvec![(base, None)],
    };
    for (product, addend) in splits {
        let factors = dag.as_op(product, Op::Mul).unwrap_or([product, dag.constant(Type::I64, 1)]);
        let [Some(a), Some(b)] = factors.map(|factor| unextended(dag, factor, Sign::Unsigned)) else { continue };
        let mut uppers = [Dag::ZERO; 2];
        let is_whole = terms.iter().all(|&term| {
            let of_b = if dag.is(b, 1) { Some(term) } else { cofactor(dag, term, b) };
            let of_a = cofactor(dag, term, a);
            // In a square both cross products look alike, and one belongs to each side.
            let found =
                of_b.filter(|_| of_a.is_none() || uppers[0] == Dag::ZERO).map(|it| (0, it)).or(of_a.map(|it| (1, it)));
            found.map(|(side, upper)| uppers[side] = dag.sum(&[uppers[side], upper])).is_some()
        });
        if is_whole {
            let factors = [dag.pack(a, uppers[0]), dag.pack(b, uppers[1])];
            let product = dag.apply(Op::Mul, &factors);
            return Some(addend.map_or(product, |addend| dag.sum(&[product, addend])));
        }
    }
    let rest = dag.sum(&terms);
    let raised = dag.pack(Dag::ZERO, rest);
    Some(dag.sum(&[base, raised]))
}

const LIKELY: u32 = 2;
pub(super) const CERTAIN: u32 = 3;

/// How surely two words are one value. It only chooses among exact spellings.
pub(super) fn affinity(dag: &mut Dag, low: Id, high: Id, depth: u32) -> u32 {
    if join(dag, low, high).is_some() {
        return CERTAIN;
    }
    let ([a, b, ..], [d, e, ..]) = (dag[low].slots, dag[high].slots);
    match (dag[low].kind, dag[high].kind) {
        _ if is_rotation(dag, low, high) => LIKELY,
        (Kind::Phi(_, block), Kind::Phi(_, other)) if block == other && low != high => LIKELY,
        (Kind::Op(Op::Constant(_)), Kind::Op(Op::Constant(_))) => LIKELY,
        (Kind::Op(Op::Select), Kind::Op(Op::Select)) if a == d => LIKELY,
        (Kind::Op(op @ (Op::And | Op::Or | Op::Xor | Op::Not)), other)
            if other == Kind::Op(op) && depth < MAX_DEPTH =>
        {
            let pairs = [(a, d), (a, e), (b, d), (b, e)];
            pairs.into_iter().fold(0, |most, (low, high)| most.max(affinity(dag, low, high, depth + 1)))
        }
        _ => u32::from(dag.is(high, 0)),
    }
}

/// An operation that was done to each word is done to the pair.
fn distribute(dag: &mut Dag, low: Id, high: Id) -> Option<Id> {
    let ([a, b, c, ..], [d, e, f, ..]) = (dag[low].slots, dag[high].slots);
    match (dag[low].kind, dag[high].kind) {
        (Kind::Op(Op::Select), Kind::Op(Op::Select)) if a == d => {
            let (then, otherwise) = (dag.pack(b, e), dag.pack(c, f));
            Some(dag.select(a, then, otherwise))
        }
        // With a small constant, ptxas leaves the upper word alone.
        (Kind::Op(op @ (Op::And | Op::Or | Op::Xor)), other)
            if other != Kind::Op(op) && dag.constant_of(b).is_some() =>
        {
            let (whole, neutral) = (join(dag, a, high)?, dag.word(if op == Op::And { u32::MAX } else { 0 }));
            let constant = dag.pack(b, neutral);
            Some(dag.apply(op, &[whole, constant]))
        }
        // Likewise with a word that was extended, such as the next byte of a hash.
        (Kind::Op(op @ (Op::Or | Op::Xor)), other) if other != Kind::Op(op) && dag.constant_of(high).is_none() => {
            let (kept, word) =
                [(a, b), (b, a)].into_iter().find(|&(it, _)| affinity(dag, it, high, MAX_DEPTH) >= LIKELY)?;
            let sides = [dag.pack(kept, high), dag.resize(word, Type::I64, Sign::Unsigned)];
            Some(dag.apply(op, &sides))
        }
        (Kind::Op(Op::Not), Kind::Op(Op::Not)) => {
            let whole = dag.pack(a, d);
            Some(dag.not(whole))
        }
        (Kind::Op(op @ (Op::And | Op::Or | Op::Xor)), other) if other == Kind::Op(op) => {
            let scores = [(d, e), (e, d)].map(|(d, e)| affinity(dag, a, d, 0) + affinity(dag, b, e, 0));
            let (d, e) = if scores[0] >= scores[1] { (d, e) } else { (e, d) };
            (scores[0].max(scores[1]) >= CERTAIN).then(|| {
                let sides = [dag.pack(a, d), dag.pack(b, e)];
                dag.apply(op, &sides)
            })
        }
        _ => None,
    }
}

/// A pair with a zero in it is the other word, extended or raised.
fn extend(dag: &mut Dag, low: Id, high: Id) -> Option<Id> {
    if dag.is(high, 0) {
        let (word, count) =
            dag.as_with(low, Op::Shr(Sign::Unsigned)).filter(|&(_, count)| count < 32).unwrap_or((low, 0));
        return Some(match dag.as_kind(word, Kind::High).filter(|[whole]| !is_word_arithmetic(dag, *whole)) {
            Some([whole]) => dag.with(Op::Shr(Sign::Unsigned), whole, 32 + count),
            None => dag.resize(low, Type::I64, Sign::Unsigned),
        });
    }
    match (dag[high].kind, dag[high].slots[0]) {
        (Kind::OfUpperWord(function), word) if dag.is(low, 0) => {
            let whole = dag.as_kind(word, Kind::High).map_or_else(|| dag.pack(low, word), |[whole]| whole);
            Some(dag.op(Op::Approximate { function, flush: true }, Type::F64, &[whole]))
        }
        _ => None,
    }
}

/// Whether a 64-bit value only exists because an instruction on words is defined through one.
fn is_word_arithmetic(dag: &Dag, value: Id) -> bool {
    matches!(dag[value].kind, Kind::Op(Op::Mul | Op::Shl | Op::Add)) || dag[value].ty.is_float()
}

pub fn follow_carries(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, d, e] = node.slots;
    match node.kind {
        Kind::AddCarries => {
            let lows = summed_words(dag, d, e)?;
            let sum = wide_sum(dag, lows, [a, b, c]);
            Some(dag.high(sum))
        }
        Kind::CompareUpper(relation, sign) => {
            let is_equality = matches!(relation, Relation::Eq | Relation::Ne);
            let swapped = |sign| dag.as_op(c, Op::Compare(relation.swapped(), sign)).map(|[y, x]| [x, y]);
            let lower = |sign| dag.as_op(c, Op::Compare(relation, sign)).or(swapped(sign));
            let [x, y] = lower(Sign::Unsigned).or(lower(Sign::Signed).filter(|_| is_equality))?;
            if dag.width(x) != Type::I32 {
                return None;
            }
            let (left, right) = (dag.pack(x, a), dag.pack(y, b));
            Some(dag.compare(relation, sign, left, right))
        }
        _ => None,
    }
}

/// A word of a sum, and whether it is negated.
type Term = (Id, bool);

fn carried_terms(dag: &Dag, carry: Id, least: u8) -> Option<SmallVec<[Term; 4]>> {
    let Kind::Carry(negated, amount) = dag[carry].kind else { return None };
    let terms = dag[carry].operands().iter().copied().zip(negated);
    (amount == least).then(|| terms.filter(|&term| term != (Dag::ZERO, false)).collect())
}

/// The lower words whose sum carries exactly `first + second` into the upper word.
fn summed_words(dag: &Dag, first: Id, second: Id) -> Option<[Term; 3]> {
    // Several negated words alone could carry once more.
    let has_plain = |terms: &[Term]| terms.iter().any(|&(_, is_negated)| !is_negated);
    // One that was computed as a word may start a longer negation, whose other carries would be left beside this one.
    let is_cut = |word: Id| matches!(dag[word].kind, Kind::Op(Op::Truncate) | Kind::Result(..) | Kind::Bank(..));
    let carries_once = |carry| {
        carried_terms(dag, carry, 1).filter(|it| it.len() <= 2 && has_plain(it) || it.len() == 1 && is_cut(it[0].0))
    };
    let terms = [(first, second), (second, first)].into_iter().find_map(|(one, other)| {
        if other == Dag::FALSE {
            return carries_once(one).or((one == Dag::FALSE).then(SmallVec::new));
        }
        if let Some(terms) = carried_terms(dag, other, 2) {
            return (carried_terms(dag, one, 1)? == terms && has_plain(&terms)).then_some(terms);
        }
        // Two additions in a row, the second of which takes the first's result.
        let (earlier, mut later) = (carries_once(one)?, carries_once(other)?);
        let partial: SmallVec<[_; 2]> =
            earlier.iter().map(|(word, negated)| (if *negated { -1 } else { 1 }, std::slice::from_ref(word))).collect();
        later.remove(later.iter().position(|&(word, negated)| !negated && dag.has_low_word(word, &partial))?);
        drop(partial);
        Some(earlier.into_iter().chain(later).collect())
    })?;
    Some([0, 1, 2].map(|index| terms.get(index).copied().unwrap_or((Dag::ZERO, false))))
}

/// Any pairing of the words gives the same sum, so this takes the one whose pairs most look like values.
fn wide_sum(dag: &mut Dag, lows: [Term; 3], highs: [Id; 3]) -> Id {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let (words, are_negated) = (lows.map(|(word, _)| word), lows.map(|(_, is_negated)| is_negated));
    let (mut best_score, mut best) = (0, highs);
    for order in orders {
        let paired = [0, 1, 2].map(|at| if are_negated[at] { dag.not(highs[order[at]]) } else { highs[order[at]] });
        let score = 1 + (0..3).map(|at| affinity(dag, words[at], paired[at], 0)).sum::<u32>();
        if score > best_score {
            (best_score, best) = (score, paired);
        }
    }
    let mut terms = [0, 1, 2].map(|at| {
        let pair = dag.pack(words[at], best[at]);
        if are_negated[at] { dag.apply(Op::Neg, &[pair]) } else { pair }
    });
    terms.sort_by_key(|&term| dag.constant_of(term).is_some());
    dag.sum(&terms)
}

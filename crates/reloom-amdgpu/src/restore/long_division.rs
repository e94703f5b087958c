//! Restores 64-bit division and remainder.
//!
//! LLVM inverts the divisor, multiplies, and corrects the result twice. Its hundred instructions come out differently
//! each time, so the two selects at their end are recognised by what they compute.

use cranelift_entity::{EntityRef, SecondaryMap};
use reloom_flow::{Dag, Flow, Id, Kind, Substitution};
use reloom_ir::{Op, Sign, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pattern::Match;

const UNSIGNED: Sign = Sign::Unsigned;
const ESTIMATE: &str = "h = float high; l = float low; b = fma h 0x4f800000 l; r = rcp b; scaled = fmul r 0x5f7ffffc";
const TRIALS: usize = 96;
/// A quotient and a remainder must take this many values in the trials, so that no agreement is by chance.
const MIN_DISTINCT: usize = 12;
/// How many values before the result are searched for its operands, and how many are tried as words of the dividend.
const MAX_SEARCH: usize = 400;
const MAX_WORDS: usize = 24;

/// The lower word and the upper.
type Pair = [Id; 2];

struct Trials(SecondaryMap<Id, Vec<u64>>);

/// In every other trial it is cut to a random length.
fn random(source: u64, trial: usize, bits: u32) -> u64 {
    let mix = |it: u64| (it ^ it >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let random = mix(mix(mix(source * TRIALS as u64 + trial as u64 + 1)));
    random >> (64 - bits + (mix(random) >> 40) as u32 % bits * (trial as u32 % 2))
}

impl Trials {
    /// Runs the values, with random numbers for whatever is not computed from others.
    fn run(dag: &Dag, live: &[Id]) -> Self {
        let mut values: SecondaryMap<Id, Vec<u64>> = SecondaryMap::new();
        for &id in live {
            let node = &dag[id];
            let in_trial = |trial: usize| {
                let operands = [0, 1, 2].map(|index| node.operands().get(index).map_or(0, |&it| values[it][trial]));
                let computed = match node.kind {
                    Kind::Op(op) => eval::eval(op, node.ty, node.from, operands),
                    Kind::High => Some(operands[0] >> node.ty.bits()),
                    // An argument may be read both whole and in parts.
                    Kind::Bank(_, offset) => {
                        Some(random(1 << 32 | u64::from(offset / 8), trial, 64) >> (offset % 8 * 8))
                    }
                    _ => None,
                };
                computed.unwrap_or_else(|| random(id.index() as u64, trial, node.ty.bits())) & dag.possible_bits(id)
            };
            values[id] = (0..TRIALS).map(in_trial).collect();
        }
        values[Dag::ZERO] = vec![0; TRIALS];
        Self(values)
    }

    /// Each trial in which the divisor is not zero, with the dividend and the divisor.
    fn usable(&self, operands: [Pair; 2]) -> impl Iterator<Item = (usize, u64, u64)> {
        let in_trial = move |trial: usize| {
            let [a, b] = operands.map(|[low, high]| self.0[high][trial] << 32 | self.0[low][trial] & 0xffff_ffff);
            (trial, a, b)
        };
        (0..TRIALS).map(in_trial).filter(|it| it.2 != 0)
    }

    /// The one operation, and the first bit of its result, that the value always is.
    fn form(&self, id: Id, ty: Type, operands: [Pair; 2]) -> Option<(Op, u32)> {
        let forms = [Op::Div(UNSIGNED), Op::Rem(UNSIGNED)].into_iter().flat_map(|op| [(op, 0), (op, 32)]);
        let mut fitting = forms.filter(|&(op, start)| {
            let exact = |a: u64, b: u64| if op == Op::Div(UNSIGNED) { a / b } else { a % b };
            start + ty.bits() <= 64
                && self.usable(operands).all(|(trial, a, b)| exact(a, b) >> start & ty.mask() == self.0[id][trial])
        });
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// Whether the code really divides these: the quotients vary, and one of the values is the uncorrected remainder.
    fn divides(&self, operands: [Pair; 2], before: &[Id]) -> bool {
        let quotients: FxHashSet<u64> = self.usable(operands).map(|(_, a, b)| a / b).collect();
        let is_remainder = |&id: &Id| {
            let is_near = |value: u64, a: u64, b: u64| {
                (0..3).any(|more| b.wrapping_mul(more).wrapping_add(a % b) as u32 == value as u32)
            };
            self.usable(operands).all(|(trial, a, b)| is_near(self.0[id][trial], a, b))
                && self.0[id].iter().collect::<FxHashSet<_>>().len() >= MIN_DISTINCT
        };
        quotients.len() >= MIN_DISTINCT && before.iter().any(is_remainder)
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

/// Whether the value is computed from these words and constants alone. A dividend may only seem to have no upper
/// word, because the trials never set it.
fn depends_only_on(dag: &Dag, value: Id, operands: [Pair; 2]) -> bool {
    let words = operands.as_flattened();
    // A pair may also be used whole.
    let is_pair = |id: Id| operands.iter().any(|pair| pair.iter().all(|&word| dag[word].operands() == [id]));
    let is_word = |id: Id| words.contains(&id) || is_pair(id);
    let (mut pending, mut seen) = (vec![value], FxHashSet::default());
    while let Some(id) = pending.pop() {
        match dag[id].operands() {
            _ if !seen.insert(id) || is_word(id) || dag.constant_of(id).is_some() => {}
            [] => return false,
            operands => pending.extend(operands),
        }
    }
    true
}

/// The values just before the result, the factors among them, and the divisors: those inverted, and constants.
fn candidates(dag: &Dag, result: Id) -> (Vec<Id>, Vec<Id>, Vec<Pair>) {
    let (mut order, mut seen, mut next) = (vec![result], FxHashSet::default(), 0);
    let (mut words, mut divisors) = (vec![Dag::ZERO], Vec::new());
    while let Some(&id) = order.get(next).filter(|_| next < MAX_SEARCH) {
        next += 1;
        let node = &dag[id];
        let factors = node.operands().iter().filter(|_| matches!(node.kind, Kind::Op(Op::Mul | Op::MulHigh(UNSIGNED))));
        for &factor in factors {
            let factor = dag.as_op(factor, Op::Extend(UNSIGNED)).map_or(factor, |[it]| it);
            match dag.constant_of(factor) {
                Some(_) => divisors.push([factor, Dag::ZERO]),
                None => words.extend((words.len() < MAX_WORDS && !words.contains(&factor)).then_some(factor)),
            }
        }
        divisors.extend(Match::of(dag, ESTIMATE, node).and_then(|it| Some([it.get("low")?, it.get("high")?])));
        order.extend(node.operands().iter().filter(|&&it| seen.insert(it)));
    }
    divisors.sort_unstable();
    divisors.dedup();
    (order, words, divisors)
}

pub fn restore(flow: &mut Flow) {
    let (live, dag) = (flow.live(), &mut flow.dag);
    let results: Vec<Id> = live.iter().copied().filter(|&id| corrects_twice(dag, id)).collect();
    if results.is_empty() || !live.iter().any(|&id| dag[id].kind == Kind::Op(Op::MulHigh(UNSIGNED))) {
        return;
    }
    let (trials, mut substitution) = (Trials::run(dag, &live), Substitution::default());
    // Both words of a result are corrected on one condition, and the upper may be too dull to be told by itself.
    let mut divisions: FxHashMap<Id, [Pair; 2]> = FxHashMap::default();
    for &id in &results {
        let ((before, words, divisors), ty) = (candidates(dag, id), dag.width(id));
        let dividends = words.iter().flat_map(|&high| words.iter().map(move |&low| [low, high]));
        let found = dividends.flat_map(|a| divisors.iter().map(move |&b| [a, b])).find(|&operands| {
            trials.form(id, ty, operands).is_some_and(|form| form.1 == 0)
                && trials.divides(operands, &before)
                && (operands[0][1] != Dag::ZERO || depends_only_on(dag, id, operands))
        });
        divisions.extend(found.map(|operands| (dag[id].slots[0], operands)));
    }
    for id in results {
        let ty = dag.width(id);
        if let Some(&operands) = divisions.get(&dag[id].slots[0])
            && let Some((op, start)) = trials.form(id, ty, operands)
        {
            dag.line = dag.line_of(id);
            let operands = operands.map(|pair| {
                let [low, high] = pair.map(|it| dag.resize(it, Type::I32, UNSIGNED));
                dag.pack(low, high)
            });
            let whole = dag.apply(op, &operands);
            substitution.insert(id, dag.part(whole, start, ty));
        }
    }
    flow.substitute(substitution);
}

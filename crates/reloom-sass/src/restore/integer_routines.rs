//! Restores 16-bit and 64-bit division and remainder from ptxas's subroutines, where one equals its template.

use reloom_flow::{Dag, Flow, Id, Kind, Substitution};
use reloom_ir::{Op, Rounding, Sign, Type};
use reloom_symbolic::{Forms, Pair, Reading};

use super::calls::{Call, Inliner};
use crate::templates::integer;
use crate::translate::Subroutine;

/// The words that a routine may read: those of its operands, a constant operand's, and a zero.
const MAX_WORDS: usize = 8;

/// All values are the subroutine's.
pub struct Division {
    sign: Sign,
    /// One word each for 16 bits, and else the lower and the upper.
    operands: [Vec<Id>; 2],
    results: Vec<Outcome>,
}

struct Outcome {
    output: Id,
    op: Op,
    is_upper: bool,
}

/// The values that these are computed from, themselves included.
fn cone(dag: &Dag, mut pending: Vec<Id>) -> Vec<Id> {
    let mut found = std::collections::BTreeSet::new();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(dag[id].operands());
        }
    }
    found.into_iter().collect()
}

/// The words among these values that come from outside.
fn inputs(dag: &mut Dag, values: &[Id]) -> Vec<Id> {
    let mut words = Vec::new();
    for &id in values {
        match dag[id].ty {
            _ if !dag[id].operands().is_empty() || dag.constant_of(id).is_some() => {}
            Type::I64 => words.extend([dag.low(id), dag.high(id)]),
            Type::Bool => {}
            _ => words.push(id),
        }
    }
    words.sort_unstable();
    words.dedup();
    words
}

/// Each way to make a value of one or two of these words.
fn pairs(words: &[Id]) -> Vec<Vec<Id>> {
    let ordered = words.iter().flat_map(|&low| words.iter().map(move |&high| [low, high]));
    let whole = ordered.filter(|[low, high]| low != high).map(Vec::from);
    whole.chain(words.iter().map(|&low| vec![low, Dag::ZERO])).collect()
}

/// Each guess at the operands. Only the proof decides among them.
fn guesses(dag: &mut Dag, values: &[Id]) -> Vec<[Vec<Id>; 2]> {
    let words = inputs(dag, values);
    let converts = |id: &&Id, from| matches!(dag[**id].kind, Kind::Op(Op::IntToFloat(..))) && dag[**id].from == from;
    if words.len() > MAX_WORDS {
        return Vec::new();
    }
    if values.iter().any(|id| converts(&id, Type::I16)) {
        return pairs(&words).iter().map(|pair| [vec![pair[0]], vec![pair[1]]]).collect();
    }
    let is_divisor =
        |id: &&Id| converts(id, Type::I64) && dag[**id].kind == Kind::Op(Op::IntToFloat(Sign::Unsigned, Rounding::Up));
    let Some(&inverted) = values.iter().find(is_divisor) else { return Vec::new() };
    let below = cone(dag, vec![inverted]);
    let of_divisor = inputs(dag, &below);
    let mut others: Vec<Id> = words.into_iter().filter(|it| !of_divisor.contains(it)).collect();
    if others.is_empty() {
        let factors: Vec<u64> =
            values.iter().filter_map(|&id| dag.as_with(id, Op::Mul)).map(|(_, bits)| bits).collect();
        others.extend(factors.into_iter().take(MAX_WORDS).map(|bits| dag.word(bits as u32)));
        others.sort_unstable();
        others.dedup();
    }
    let dividends = pairs(&others);
    pairs(&of_divisor).iter().flat_map(|b| dividends.iter().map(move |a| [a.clone(), b.clone()])).collect()
}

fn prove(dag: &Dag, outputs: &[Id], operands: &[Vec<Id>; 2], sign: Sign) -> Vec<Outcome> {
    let forms = Forms::default();
    let mut reading = Reading::new(&forms);
    let [a, b] = operands.each_ref().map(|words| match words[..] {
        [low, high] => Pair { low: reading.form(dag, low, 0).low, high: reading.form(dag, high, 0).low },
        _ if sign == Sign::Unsigned => reading.bind(words[0], (forms.unknown() & u32::from(u16::MAX)).widened()),
        _ => reading.form(dag, words[0], 0),
    });
    let is_long = operands[0].len() == 2;
    let results =
        if is_long { integer::long(a, b, sign) } else { integer::short(a.low, b.low, sign).map(|it| it.widened()) };
    let outcome = |&output: &Id| {
        let form = reading.form(dag, output, usize::MAX).low;
        [Op::Div(sign), Op::Rem(sign)].into_iter().zip(results).find_map(|(op, result)| {
            let is_upper = is_long && form == result.high;
            (is_upper || form == result.low).then_some(Outcome { output, op, is_upper })
        })
    };
    outputs.iter().filter_map(outcome).collect()
}

pub fn recognise(subroutine: &mut Subroutine) -> Option<Division> {
    let dag = &mut subroutine.dag;
    // Each ends by choosing all ones for a zero divisor.
    let is_choice =
        |id: Id| dag[id].kind == Kind::Op(Op::Select) && dag[id].operands().iter().any(|&it| dag.is(it, u64::MAX));
    let is_result =
        |&id: &Id| dag[id].ty == Type::I32 && (is_choice(id) || dag[id].operands().iter().any(|&it| is_choice(it)));
    let outputs: Vec<Id> = subroutine.outputs.iter().map(|it| it.value).filter(is_result).collect();
    let values = cone(dag, outputs.clone());
    guesses(dag, &values).into_iter().find_map(|operands| {
        [Sign::Signed, Sign::Unsigned].into_iter().find_map(|sign| {
            let results = prove(dag, &outputs, &operands, sign);
            (!results.is_empty()).then(|| Division { sign, operands: operands.clone(), results })
        })
    })
}

/// Whether a word is proved to be its lower half, extended.
fn is_short(dag: &Dag, word: Id, sign: Sign) -> bool {
    match (sign, dag[word].kind) {
        (Sign::Unsigned, _) => dag.possible_bits(word) <= u16::MAX.into(),
        (_, Kind::Op(Op::Extend(Sign::Signed))) => true,
        (_, Kind::Op(Op::Shr(Sign::Signed))) => dag.constant_of(dag[word].slots[1]) >= Some(u16::BITS.into()),
        (_, Kind::Op(Op::Constant(bits))) => i16::try_from(bits as i32).is_ok(),
        _ => dag.possible_bits(word) <= i16::MAX as u64,
    }
}

impl Division {
    pub fn restore(&self, flow: &mut Flow, call: &Call, subroutine: &Subroutine, substitution: &mut Substitution) {
        let (mut inliner, line) = (Inliner::new(flow, call, subroutine), flow.steps[call.step].line);
        let dag = &mut flow.dag;
        let operands = self.operands.each_ref().map(|words| {
            let words: Vec<Id> = words.iter().map(|&it| inliner.value(dag, it)).collect();
            dag.line = line;
            match words[..] {
                [low, high] => Some(dag.pack(low, high)),
                _ => is_short(dag, words[0], self.sign).then_some(words[0]),
            }
        });
        let [Some(a), Some(b)] = operands else { return };
        for &(output, within) in &call.outputs {
            if let Some(&Outcome { op, is_upper, .. }) = self.results.iter().find(|it| it.output == within) {
                let whole = dag.apply(op, &[a, b]);
                substitution.insert(output, dag.part(whole, u32::from(is_upper) * u32::BITS, Type::I32));
            }
        }
    }
}

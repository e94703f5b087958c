//! Spells carries and halves of pairs with the graph's operations on words, once no 64-bit value wants them.

use reloom_ir::{Op, Relation, Sign, Type};

use super::wide::unextended;
use crate::{Dag, Id, Kind, Node};

/// In bytes. A larger factor is not an element's size.
const WIDEST_ELEMENT: u64 = 16;

pub fn spell_words(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    match node.kind {
        Kind::High if node.ty == Type::I32 => upper_word(dag, a),
        Kind::Op(Op::Truncate) if node.ty == Type::I32 => lower_word(dag, a),
        Kind::Op(op @ (Op::And | Op::Xor)) if node.ty == Type::I32 => scale_last(dag, op, a, b),
        Kind::Carry(negated, least) => Some(carry(dag, [a, b, c], negated, least)),
        Kind::AddCarries => {
            let terms = node.slots.map(|term| dag.resize(term, Type::I32, Sign::Unsigned));
            Some(dag.sum(&terms))
        }
        Kind::CompareUpper(relation, sign) => {
            let (is_equal, decided) = (dag.compare(Relation::Eq, sign, a, b), dag.compare(relation, sign, a, b));
            Some(dag.select(is_equal, c, decided))
        }
        _ => None,
    }
}

/// ptxas masks an index after scaling it to bytes: `i * 4 & 12` was `(i & 3) * 4`.
fn scale_last(dag: &mut Dag, op: Op, scaled: Id, mask: Id) -> Option<Id> {
    let product = dag.as_with(scaled, Op::Mul).filter(|(_, size)| size.is_power_of_two());
    let shift = dag.as_with(scaled, Op::Shl).or(product.map(|(index, size)| (index, size.ilog2().into())));
    let (index, count) = shift.filter(|&(_, count)| count <= WIDEST_ELEMENT.ilog2().into())?;
    let mask = dag.constant_of(mask).filter(|mask| mask % (1 << count) == 0 && mask >> 31 == 0)?;
    let masked = dag.with(op, index, mask >> count);
    Some(dag.with(Op::Shl, masked, count))
}

/// The two words that a 64-bit product multiplies, and their sign.
pub fn word_factors(dag: &mut Dag, product: Id) -> Option<(Sign, [Id; 2])> {
    let [a, b] = dag.as_op(product, Op::Mul)?;
    [Sign::Unsigned, Sign::Signed]
        .into_iter()
        .find_map(|sign| Some((sign, [unextended(dag, a, sign)?, unextended(dag, b, sign)?])))
}

/// The word that a value is 2^32 times.
fn raised_word(dag: &mut Dag, value: Id) -> Option<Id> {
    match dag.constant_of(value) {
        Some(bits) => (bits as u32 == 0).then(|| dag.high(value)),
        None => dag.as_op(value, Op::Pack).filter(|&[low, _]| dag.is(low, 0)).map(|[_, high]| high),
    }
}

/// `IMAD.HI`, `LEA.HI` and `SHF` are defined through pairs, but mostly do arithmetic on words.
fn upper_word(dag: &mut Dag, whole: Id) -> Option<Id> {
    if let Some((sign, factors)) = word_factors(dag, whole) {
        return Some(dag.apply(Op::MulHigh(sign), &factors));
    }
    if let Some([a, b]) = dag.as_op(whole, Op::Add) {
        let (rest, word) = [(a, b), (b, a)].into_iter().find_map(|(rest, it)| Some((rest, raised_word(dag, it)?)))?;
        let upper = dag.high(rest);
        return Some(dag.sum(&[upper, word]));
    }
    let (value, count) = dag.as_with(whole, Op::Shl).filter(|&(_, count)| count < 32)?;
    if let Some([low, high]) = dag.as_op(value, Op::Pack) {
        let count = dag.word(count as u32);
        return Some(dag.apply(Op::FunnelLeft, &[low, high, count]));
    }
    let (sign, word) =
        [Sign::Unsigned, Sign::Signed].into_iter().find_map(|sign| Some((sign, unextended(dag, value, sign)?)))?;
    Some(dag.with(Op::Shr(sign), word, 32 - count))
}

fn lower_word(dag: &mut Dag, whole: Id) -> Option<Id> {
    word_factors(dag, whole).map(|(_, factors)| dag.apply(Op::Mul, &factors))
}

fn carry(dag: &mut Dag, words: [Id; 3], negated: [bool; 3], least: u8) -> Id {
    let terms: Vec<(Id, bool)> = words.into_iter().zip(negated).filter(|&term| term != (Dag::ZERO, false)).collect();
    match (least, &terms[..]) {
        (1, &[(a, false), (b, false)]) => {
            let sum = dag.sum(&[a, b]);
            dag.compare(Relation::Lt, Sign::Unsigned, sum, a)
        }
        (1, &[(a, false), (b, true)] | &[(b, true), (a, false)]) => dag.compare(Relation::Ge, Sign::Unsigned, a, b),
        _ => {
            let mut total = dag.constant(Type::I64, (negated.iter().filter(|&&it| it).count() as u64) << 32);
            for (word, is_negated) in terms {
                let wide = dag.resize(word, Type::I64, Sign::Unsigned);
                total = dag.apply(if is_negated { Op::Sub } else { Op::Add }, &[total, wide]);
            }
            dag.compare_with(Relation::Ge, Sign::Unsigned, total, u64::from(least) << 32)
        }
    }
}

//! Restores 32-bit division and remainder, and the upper half of a 64-bit product.

use reloom_ir::{Approximation, Op, Relation, Rounding, Sign, Type};

use reloom_flow::restore::division::{corrected_twice, remainder};
use reloom_flow::restore::words::word_factors;
use reloom_flow::{Dag, Id, Kind, Node};

const UNSIGNED: Sign = Sign::Unsigned;
/// Added to a reciprocal's bits: times 2^32, and two units lower.
const SCALE_DOWNWARDS: u64 = 0x0fff_fffe;

pub fn restore(dag: &mut Dag, node: Node) -> Option<Id> {
    let (Kind::Op(op), [a, b, c, ..]) = (node.kind, node.slots) else { return None };
    match op {
        Op::Add | Op::Sub if node.ty == Type::I32 => remainder(dag, op, a, b),
        Op::Add => upper_product(dag, a, b),
        Op::Select if node.ty == Type::I64 => signed_upper_product(dag, a, b, c),
        Op::Select => corrected_twice(dag, node, inverted)
            .or_else(|| without_zero_check(dag, a, b, c))
            .or_else(|| with_sign(dag, a, b, c))
            .or_else(|| {
                let ([corrected], [product]) = (dag.as_kind(b, Kind::High)?, dag.as_kind(c, Kind::High)?);
                signed_upper_product(dag, a, corrected, product).map(|whole| dag.high(whole))
            }),
        _ => None,
    }
}

/// The divisor, if this is ptxas's first estimate of `2^32 / divisor`.
fn inverted(dag: &Dag, estimate: Id) -> Option<Id> {
    let [scaled] = dag.as_op(estimate, Op::FloatToInt(UNSIGNED, Rounding::Zero))?;
    let (reciprocal, SCALE_DOWNWARDS) = dag.as_with(scaled, Op::Add)? else { return None };
    let [float] = dag.as_op(reciprocal, Op::Approximate { function: Approximation::Reciprocal, flush: true })?;
    let (Kind::Op(Op::IntToFloat(sign, Rounding::Up)), [divisor, ..]) = (dag[float].kind, dag[float].slots) else {
        return None;
    };
    // As a signed number, the magnitude 2^31 gives an estimate of 0. That is near enough for any dividend.
    let is_magnitude = dag[divisor].kind == Kind::Op(Op::Abs) || dag.possible_bits(divisor) >> 31 == 0;
    (dag[float].ty == Type::F32 && (sign == UNSIGNED || is_magnitude)).then_some(divisor)
}

/// ptxas gives all ones for a zero divisor, as the graph's operations do.
fn without_zero_check(dag: &mut Dag, condition: Id, result: Id, otherwise: Id) -> Option<Id> {
    let Kind::Op(Op::Div(_) | Op::Rem(_)) = dag[result].kind else { return None };
    let (Kind::Op(Op::Compare(Relation::Ne, _)), [a, b, ..]) = (dag[condition].kind, dag[condition].slots) else {
        return None;
    };
    let tested = if dag.is(a, 0) { b } else { dag.is(b, 0).then_some(a)? };
    let divisor = dag[result].slots[1];
    let is_divisor = divisor == tested || dag.as_op(divisor, Op::Abs) == Some([tested]);
    (is_divisor && dag.not(tested) == otherwise).then_some(result)
}

/// Signed division divides the magnitudes and then negates.
fn with_sign(dag: &mut Dag, condition: Id, then: Id, otherwise: Id) -> Option<Id> {
    let against = |relation| dag.as_with(condition, Op::Compare(relation, Sign::Signed));
    let (tested, magnitude, negated) = match (against(Relation::Ge), against(Relation::Lt)) {
        (Some((tested, 0)), _) => (tested, then, otherwise),
        (_, Some((tested, 0))) => (tested, otherwise, then),
        _ => return None,
    };
    let Kind::Op(op @ (Op::Div(UNSIGNED) | Op::Rem(UNSIGNED))) = dag[magnitude].kind else { return None };
    dag.as_op(negated, Op::Neg).filter(|&[value]| value == magnitude)?;
    let is_positive = |id: Id| dag.possible_bits(id) >> 31 == 0;
    let signed = |id: Id| dag.as_op(id, Op::Abs).map(|[it]| it).or(is_positive(id).then_some(id));
    let (a, b) = (signed(dag[magnitude].slots[0])?, signed(dag[magnitude].slots[1])?);
    let has_sign = match op {
        Op::Rem(_) => tested == a,
        _ if dag.as_op(tested, Op::Xor).is_some_and(|sides| sides == [a, b] || sides == [b, a]) => true,
        _ => (tested == a && is_positive(b)) || (tested == b && is_positive(a)),
    };
    has_sign.then(|| {
        dag.apply(if matches!(op, Op::Div(_)) { Op::Div(Sign::Signed) } else { Op::Rem(Sign::Signed) }, &[a, b])
    })
}

/// `mul.hi.s64` by a positive constant: the unsigned product, less the constant if the other factor is negative.
fn signed_upper_product(dag: &mut Dag, condition: Id, corrected: Id, product: Id) -> Option<Id> {
    let (value, factor) = dag.as_with(product, Op::MulHigh(UNSIGNED)).filter(|&(_, factor)| factor >> 63 == 0)?;
    if dag.width(value) != Type::I64 {
        return None;
    }
    let upper = dag.high(value);
    let is_negative = dag.compare_with(Relation::Lt, Sign::Signed, upper, 0);
    (condition == is_negative && corrected == dag.with(Op::Add, product, factor.wrapping_neg()))
        .then(|| dag.with(Op::MulHigh(Sign::Signed), value, factor))
}

/// `mul.hi.u64`: the product of the upper words, plus what the middle and lowest products carry into it.
fn upper_product(dag: &mut Dag, partial: Id, carry: Id) -> Option<Id> {
    let unsigned_factors =
        |dag: &mut Dag, id| word_factors(dag, id).and_then(|(sign, words)| (sign == UNSIGNED).then_some(words));
    let [carry] = dag.as_op(carry, Op::Extend(UNSIGNED))?;
    let [top, middle_part] = dag.as_op(partial, Op::Add)?;
    let [middle_upper, overflow] = dag.as_op(middle_part, Op::Pack)?;
    let [middle] = dag.as_kind(middle_upper, Kind::High)?;
    let crosses: [Id; 2] = dag.as_op(middle, Op::Add)?;
    let (uppers, first, second) =
        (unsigned_factors(dag, top)?, unsigned_factors(dag, crosses[0])?, unsigned_factors(dag, crosses[1])?);
    let wrapped = dag.compare(Relation::Lt, UNSIGNED, middle, crosses[0]);
    let [low_sum, addend] = dag.as_op(carry, Op::Compare(Relation::Lt, UNSIGNED))?;
    let addends: [Id; 2] = dag.as_op(low_sum, Op::Add)?;
    if dag.resize(wrapped, Type::I32, UNSIGNED) != overflow || !addends.contains(&addend) {
        return None;
    }
    let other = |[a, b]: [Id; 2], known: Id| if a == known { Some(b) } else { (b == known).then_some(a) };
    [(first, second), (second, first)].into_iter().find_map(|(with_a, with_b)| {
        let (b_low, a_low) = (other(with_a, uppers[0])?, other(with_b, uppers[1])?);
        let lowest = addends.into_iter().find(|&it| dag.has_low_word(low_sum, &[(1, &[it]), (1, &[middle])]))?;
        let factors = dag.as_op(lowest, Op::MulHigh(UNSIGNED))?;
        (factors == [a_low, b_low] || factors == [b_low, a_low]).then(|| {
            let operands = [dag.pack(a_low, uppers[0]), dag.pack(b_low, uppers[1])];
            dag.apply(Op::MulHigh(UNSIGNED), &operands)
        })
    })
}

//! Restores 32-bit division and remainder, and the upper half of a 64-bit product.
//!
//! ptxas estimates a quotient from a float's reciprocal, at most two too small, and then corrects it. The corrections
//! accept the exact quotient as well, so putting that in the estimate's place lets them all fold away.

use reloom_ir::{Approximation, Op, Relation, Rounding, Sign, Type};

use reloom_flow::restore::remainders::{below_divisor, remainder};
use reloom_flow::restore::words::word_factors;
use reloom_flow::{Dag, Id, Kind, Node};

const UNSIGNED: Sign = Sign::Unsigned;
/// Added to a reciprocal's bits: times 2^32, and two units lower.
const SCALE_DOWNWARDS: u64 = 0x0fff_fffe;

pub fn restore(dag: &mut Dag, node: Node) -> Option<Id> {
    let (Kind::Op(op), [a, b, c, ..]) = (node.kind, node.slots) else { return None };
    match op {
        Op::MulHigh(UNSIGNED) if node.ty == Type::I32 => {
            [(a, b), (b, a)].into_iter().find_map(|(inverse, dividend)| {
                let divisor = inverted(dag, inverse)?;
                Some(dag.apply(Op::Div(UNSIGNED), &[dividend, divisor]))
            })
        }
        Op::Add | Op::Sub if node.ty == Type::I32 => remainder(dag, op, a, b),
        Op::Add => upper_product(dag, a, b),
        Op::Compare(relation, UNSIGNED) => {
            below_divisor(dag, relation, a, b).or_else(|| below_divisor(dag, relation.swapped(), b, a))
        }
        Op::Select if node.ty == Type::I64 => signed_upper_product(dag, a, b, c),
        Op::Select => without_zero_check(dag, a, b, c).or_else(|| with_sign(dag, a, b, c)).or_else(|| {
            let ([corrected], [product]) = (dag.as_kind(b, Kind::High)?, dag.as_kind(c, Kind::High)?);
            signed_upper_product(dag, a, corrected, product).map(|whole| dag.high(whole))
        }),
        _ => None,
    }
}

/// The divisor, if this is `2^32 / divisor` as one step of Newton's method refines it.
fn inverted(dag: &Dag, inverse: Id) -> Option<Id> {
    let [a, b] = dag.as_op(inverse, Op::Add)?;
    [(a, b), (b, a)].into_iter().find_map(|(step, estimate)| {
        let [scaled] = dag.as_op(estimate, Op::FloatToInt(UNSIGNED, Rounding::Zero))?;
        let (reciprocal, _) = dag.as_with(scaled, Op::Add).filter(|it| it.1 == SCALE_DOWNWARDS)?;
        let [float] = dag.as_op(reciprocal, Op::Approximate { function: Approximation::Reciprocal, flush: true })?;
        let [divisor] = [UNSIGNED, Sign::Signed]
            .into_iter()
            .find_map(|sign| dag.as_op(float, Op::IntToFloat(sign, Rounding::Up)))?;
        let factors: [Id; 2] = dag.as_op(step, Op::MulHigh(UNSIGNED))?;
        let error = -(dag.fingerprint(divisor) * dag.fingerprint(estimate));
        let is_step =
            [[0, 1], [1, 0]].iter().any(|&[x, y]| factors[x] == estimate && dag.fingerprint(factors[y]) == error);
        (is_step && dag.width(divisor) == Type::I32).then_some(divisor)
    })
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
    let (tested, magnitude, negated) = match dag.as_with(condition, Op::Compare(Relation::Ge, Sign::Signed)) {
        Some((tested, 0)) => (tested, then, otherwise),
        _ => {
            (dag.as_with(condition, Op::Compare(Relation::Lt, Sign::Signed)).filter(|it| it.1 == 0)?.0, otherwise, then)
        }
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
    let (value, factor) = dag.as_with(product, Op::MulHigh(UNSIGNED)).filter(|it| it.1 >> 63 == 0)?;
    let upper = dag.high(value);
    let is_negative = dag.compare_with(Relation::Lt, Sign::Signed, upper, 0);
    (condition == is_negative && corrected == dag.with(Op::Add, product, factor.wrapping_neg()))
        .then(|| dag.with(Op::MulHigh(Sign::Signed), value, factor))
}

/// `mul.hi.u64`: the product of the upper words, plus what the middle and lowest products carry into it.
fn upper_product(dag: &mut Dag, partial: Id, carry: Id) -> Option<Id> {
    let unsigned_factors = |dag: &mut Dag, id| word_factors(dag, id).filter(|it| it.0 == UNSIGNED).map(|it| it.1);
    let [carry] = dag.as_op(carry, Op::Extend(UNSIGNED))?;
    let [top, middle_part] = dag.as_op(partial, Op::Add)?;
    let [middle_upper, overflow] = dag.as_op(middle_part, Op::Pack)?;
    let [middle] = dag.as_kind(middle_upper, Kind::High)?;
    let crosses: [Id; 2] = dag.as_op(middle, Op::Add)?;
    let (uppers, first, second) =
        (unsigned_factors(dag, top)?, unsigned_factors(dag, crosses[0])?, unsigned_factors(dag, crosses[1])?);
    let wrapped = dag.compare(Relation::Lt, UNSIGNED, middle, crosses[0]);
    let [low_sum, _] = dag.as_op(carry, Op::Compare(Relation::Lt, UNSIGNED))?;
    if dag.resize(wrapped, Type::I32, UNSIGNED) != overflow {
        return None;
    }
    let other =
        |pair: [Id; 2], known: Id| [(0, 1), (1, 0)].into_iter().find(|it| pair[it.0] == known).map(|it| pair[it.1]);
    [(first, second), (second, first)].into_iter().find_map(|(with_a, with_b)| {
        let (b_low, a_low) = (other(with_a, uppers[0])?, other(with_b, uppers[1])?);
        let addends: [Id; 2] = dag.as_op(low_sum, Op::Add)?;
        let lowest = addends
            .into_iter()
            .find(|&it| dag.fingerprint(it) + dag.fingerprint(middle) == dag.fingerprint(low_sum))?;
        let factors = dag.as_op(lowest, Op::MulHigh(UNSIGNED))?;
        (factors == [a_low, b_low] || factors == [b_low, a_low]).then(|| {
            let operands = [dag.pack(a_low, uppers[0]), dag.pack(b_low, uppers[1])];
            dag.apply(Op::MulHigh(UNSIGNED), &operands)
        })
    })
}

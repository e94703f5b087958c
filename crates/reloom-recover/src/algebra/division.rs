//! Restores division by a constant, which compilers turn into a multiply and a shift, and other integer idioms.
//!
//! `mulhi(x, 0x38e38e39) >> 1` becomes `x / 9`, only if the two agree on all of `x`'s range.

use reloom_ir::tree::{Expr, Statement};
use reloom_ir::{Op, Relation, Sign, Type};

use super::{Overflow, Range};
use crate::code::Code;

/// `floor(value * multiplier / 2^shift)`, with the value read with this sign.
#[derive(Clone, Copy)]
struct Scaled {
    value: Expr,
    sign: Sign,
    multiplier: i128,
    shift: u32,
}

pub fn restore(code: &mut Code, statements: &mut [Statement]) {
    type Rule = fn(&mut Code, Expr) -> Option<Expr>;
    let rounds: [&[(&str, Rule)]; 2] = [
        &[("signed division", signed_by_magic), ("signed division", signed_by_power_of_two)],
        &[
            ("unsigned division", unsigned_by_magic),
            ("unsigned division", scaled_quotient),
            ("remainder", remainder),
            ("packed bytes", super::bytes::unpack_dot_product),
            ("division bypass", bypass),
            ("rotate", rotate),
            ("min, max, abs", extremum),
        ],
    ];
    for rules in rounds {
        code.rewrite_all(statements, |code, expr| {
            let applies = code.ty(expr).is_integer() && !code[expr].operands.is_empty();
            let found = rules.iter().filter(|_| applies).find_map(|(name, rule)| Some((name, rule(code, expr)?)));
            found.map_or(expr, |(name, better)| {
                code.count(name);
                better
            })
        });
    }
}

fn both_ways([a, b]: [Expr; 2]) -> [(Expr, Expr); 2] {
    [(a, b), (b, a)]
}

fn scaled(code: &mut Code, expr: Expr) -> Option<Scaled> {
    let (ty, operands) = (code.ty(expr), code[expr].operands.clone());
    match (code.op_of(expr)?, &operands[..]) {
        (Op::MulHigh(sign), &[value, magic]) => {
            Some(Scaled { value, sign, multiplier: ty.number(code.as_bits(magic)?, sign), shift: ty.bits() })
        }
        (Op::Mul, &[wide, magic]) => {
            let Op::Extend(sign) = code.op_of(wide)? else { return None };
            let (value, multiplier) = (code[wide].operands[0], code.as_signed(magic)?);
            let fits =
                Range::of_sign(code.ty(value), sign).times(Range::just(multiplier)).is_within(Range::of_sign(ty, sign));
            (fits && code.ty(value) != Type::Bool).then_some(Scaled { value, sign, multiplier, shift: 0 })
        }
        (Op::Shr(Sign::Unsigned), &[sum, count]) if let Some(found) = by_long_multiplier(code, sum) => {
            Some(Scaled { shift: found.shift + code.as_bits(count)? as u32, ..found })
        }
        (Op::Shr(sign), &[inner, count]) => {
            let count = code.as_bits(count)? as u32;
            scaled(code, inner)
                .filter(|it| {
                    it.sign == sign || sign == Sign::Unsigned && it.multiplier > 0 && is_never_negative(code, it.value)
                })
                .map(|it| Scaled { shift: it.shift + count, ..it })
        }
        (Op::Truncate, &[inner]) => {
            // A logical shift does for an arithmetic one when the bits that it brings in are cut off.
            let logical = code.with_constant(inner, Op::Shr(Sign::Unsigned));
            let found = match logical.filter(|it| it.1 as u32 + ty.bits() == code.ty(inner).bits()) {
                Some((product, count)) => {
                    scaled(code, product).map(|it| Scaled { shift: it.shift + count as u32, ..it })
                }
                None => scaled(code, inner),
            };
            found.filter(|it| code.ty(it.value).bits() <= ty.bits() && it.multiplier.abs() >> it.shift.min(127) == 0)
        }
        (Op::Add, &[a, b]) => both_ways([a, b]).into_iter().find_map(|(high, other)| {
            let is_product = matches!(code.op_of(high), Some(Op::MulHigh(_) | Op::Truncate));
            let found = is_product.then(|| scaled(code, high))?.filter(|it| it.shift == ty.bits())?;
            let multiplier = found.multiplier + (1 << ty.bits());
            if found.sign == Sign::Signed {
                return (other == found.value && found.multiplier < 0).then_some(Scaled { multiplier, ..found });
            }
            let (difference, count) = code.with_constant(other, Op::Shr(Sign::Unsigned))?;
            let is_average = count == 1 && code.operands_of(difference, Op::Sub) == Some([found.value, high]);
            is_average.then_some(Scaled { multiplier, shift: found.shift + 1, ..found })
        }),
        _ => None,
    }
}

/// `mulhi(x, low) + (long)x * high`, for a 64-bit multiplier of a 32-bit value.
fn by_long_multiplier(code: &Code, sum: Expr) -> Option<Scaled> {
    both_ways(code.operands_of(sum, Op::Add)?).into_iter().find_map(|(lower, upper)| {
        let [lower] = code.operands_of(lower, Op::Extend(Sign::Unsigned))?;
        let ((value, low), (wide, high)) =
            (code.with_constant(lower, Op::MulHigh(Sign::Unsigned))?, code.with_constant(upper, Op::Mul)?);
        let is_whole = code.operands_of(wide, Op::Extend(Sign::Unsigned)) == Some([value])
            && high >> 32 == 0
            && code.ty(value) == Type::I32;
        is_whole.then_some(Scaled { value, sign: Sign::Unsigned, multiplier: (high << 32 | low).into(), shift: 32 })
    })
}

/// A compiler shifts a signed product logically only where it knows this, or where the top bits will be lost.
fn is_never_negative(code: &mut Code, value: Expr) -> bool {
    let overflow = code.index_overflow();
    code.is_index_like(value)
        && code.exact_sum(value, Sign::Signed, overflow).is_some_and(|it| code.range_of_sum(&it).low >= 0)
}

/// The `d` for which the multiplier is `2^shift / d` rounded up, closely enough for values up to `largest`.
fn divisor(scaled: Scaled, largest: i128) -> Option<i128> {
    let (power, multiplier) =
        (1u128.checked_shl(scaled.shift)?, u128::try_from(scaled.multiplier).ok().filter(|&it| it > 1)?);
    let divisor = power.div_ceil(multiplier);
    let excess = divisor.checked_mul(multiplier)? - power;
    (divisor > 2 && excess > 0 && excess.checked_mul(largest as u128)? < power).then_some(divisor as i128)
}

fn divide(code: &mut Code, value: Expr, divisor: i128, sign: Sign, ty: Type) -> Option<Expr> {
    let word = code
        .operands_of(value, Op::Extend(sign))
        .filter(|&[it]| code.ty(it) == Type::I32 && divisor <= i32::MAX.into());
    let value = word.map_or(value, |[it]| it);
    let divisor =
        (divisor <= Range::of_sign(code.ty(value), sign).high).then(|| code.constant(code.ty(value), divisor))?;
    let quotient = code.binary(Op::Div(sign), value, divisor);
    Some(code.resize(quotient, ty, sign))
}

/// The value whose sign bit this is.
fn sign_bit_of(code: &Code, expr: Expr) -> Option<Expr> {
    let resized = code.operands_of(expr, Op::Truncate).or(code.operands_of(expr, Op::Extend(Sign::Unsigned)));
    let (value, count) = code.with_constant(resized.map_or(expr, |[it]| it), Op::Shr(Sign::Unsigned))?;
    let whole = code.operands_of(value, Op::Truncate).and_then(|[it]| code.with_constant(it, Op::Shr(Sign::Unsigned)));
    let whole = whole.filter(|it| it.1 as u32 + code.ty(value).bits() == code.ty(it.0).bits()).map_or(value, |it| it.0);
    (count as u32 == code.ty(value).bits() - 1).then_some(whole)
}

fn signed_by_magic(code: &mut Code, expr: Expr) -> Option<Expr> {
    both_ways(code.operands_of(expr, Op::Add)?).into_iter().find_map(|(floor, correction)| {
        let signed = sign_bit_of(code, correction)?;
        let found = scaled(code, floor).filter(|it| it.sign == Sign::Signed)?;
        let same_sign = |it: Scaled| it.value == found.value && it.sign == Sign::Signed && it.multiplier > 0;
        if signed != found.value && !scaled(code, signed).is_some_and(same_sign) {
            return None;
        }
        let divisor = divisor(found, Range::of(code.ty(found.value)).high)?;
        divide(code, found.value, divisor, Sign::Signed, code.ty(expr))
    })
}

/// `(x + (x < 0 ? 7 : 0)) >> 3`, or the same with the low bits masked off instead.
fn signed_by_power_of_two(code: &mut Code, expr: Expr) -> Option<Expr> {
    let ty = code.ty(expr);
    let (biased, count, mask) = match code.with_constant(expr, Op::And) {
        Some((biased, mask)) => (biased, mask.trailing_zeros(), Some(mask)),
        None => code.with_constant(expr, Op::Shr(Sign::Signed)).map(|it| (it.0, it.1 as u32, None))?,
    };
    let (value, count) = both_ways(code.operands_of(biased, Op::Add)?).into_iter().find_map(|(value, bias)| {
        let (signs, dropped) = code.with_constant(bias, Op::Shr(Sign::Unsigned))?;
        let (bits, all_signs) = (ty.bits() - dropped as u32, Some((value, u64::from(ty.bits() - 1))));
        let is_bias = code.with_constant(signs, Op::Shr(Sign::Signed)) == all_signs || bits == 1 && signs == value;
        (is_bias && (bits == count || mask.is_some() && bits < count)).then_some((value, bits))
    })?;
    let quotient = divide(code, value, 1 << count, Sign::Signed, ty)?;
    let Some(mask) = mask else { return Some(quotient) };
    let (rounded, mask) = (code.scale(quotient, 1 << count), code.constant(ty, mask | ((1 << count) - 1)));
    Some(code.binary(Op::And, rounded, mask))
}

fn unsigned_by_magic(code: &mut Code, expr: Expr) -> Option<Expr> {
    // A further shift of an exact quotient is a larger divisor.
    if let Some((quotient, count)) = code.with_constant(expr, Op::Shr(Sign::Unsigned))
        && let Some((value, divisor)) = code.with_constant(quotient, Op::Div(Sign::Unsigned))
    {
        return divide(
            code,
            value,
            i128::from(divisor).checked_mul(1 << count.min(63))?,
            Sign::Unsigned,
            code.ty(expr),
        );
    }
    let mut found = scaled(code, expr).filter(|it| it.shift >= 16 && it.multiplier > 0)?;
    let padding = found.multiplier.trailing_zeros().min(found.shift - 16);
    (found.multiplier, found.shift) = (found.multiplier >> padding, found.shift - padding);
    let sum =
        code.is_index_like(found.value).then(|| code.exact_sum(found.value, Sign::Signed, Overflow::Wraps)).flatten();
    let range = match sum {
        Some(sum) => code.range_of_sum(&sum),
        None => code.range(found.value),
    };
    let whole = Range::of_sign(code.ty(found.value), Sign::Unsigned);
    let largest = if range.low >= 0 { range.high } else { (found.sign == Sign::Unsigned).then_some(whole.high)? };
    // On a short range several divisors fit, and only the one that the compiler meant makes remainders whole again.
    let mut divisor = divisor(found, largest).filter(|&it| (it * found.multiplier - (1 << found.shift)) < it)?;
    let mut value = found.value;
    if let Some((unshifted, count)) = code.with_constant(value, Op::Shr(Sign::Unsigned)).filter(|it| it.1 < 32) {
        (value, divisor) = (unshifted, divisor << count);
    }
    divide(code, value, divisor, Sign::Unsigned, code.ty(expr))
}

/// `mulhi(x, m) << 2 & ~31` is `(mulhi(x, m) >> 3) * 32`.
fn scaled_quotient(code: &mut Code, expr: Expr) -> Option<Expr> {
    let (shifted, mask) = code.with_constant(expr, Op::And)?;
    let (product, raised) = match code.op_of(shifted)? {
        Op::Shl => code.with_constant(shifted, Op::Shl).map(|it| (it.0, it.1 as i64))?,
        Op::Mul => code
            .with_constant(shifted, Op::Mul)
            .filter(|it| it.1.is_power_of_two())
            .map(|it| (it.0, it.1.ilog2().into()))?,
        Op::Shr(Sign::Unsigned) => {
            code.with_constant(shifted, Op::Shr(Sign::Unsigned)).map(|it| (it.0, -(it.1 as i64)))?
        }
        _ => (shifted, 0),
    };
    let (zeros, ty) = (mask.trailing_zeros(), code.ty(expr));
    let count = Some(i64::from(zeros) - raised).filter(|&it| zeros > 0 && it > 0 && it < ty.bits().into())?;
    scaled(code, product)?;
    let count = code.int(count);
    let whole = code.binary(Op::Shr(Sign::Unsigned), product, count);
    let quotient = unsigned_by_magic(code, whole)?;
    let (multiple, mask) = (code.scale(quotient, 1 << zeros), code.constant(ty, mask | ((1 << zeros) - 1)));
    Some(code.binary(Op::And, multiple, mask))
}

/// `x - x / y * y`, in data. In an index the algebra finds it.
fn remainder(code: &mut Code, expr: Expr) -> Option<Expr> {
    let ty = code.ty(expr);
    let candidates = match code.op_of(expr)? {
        Op::Sub => vec![(code[expr].operands[0], code[expr].operands[1], 1)],
        Op::Add => both_ways(code.operands_of(expr, Op::Add)?).map(|it| (it.0, it.1, -1)).to_vec(),
        _ => return None,
    };
    let narrow = |code: &mut Code, it: Expr| code.resize(it, ty, Sign::Signed);
    candidates.into_iter().find_map(|(value, product, direction)| {
        both_ways(code.operands_of(product, Op::Mul)?).into_iter().find_map(|(quotient, factor)| {
            let quotient = code.operands_of(quotient, Op::Truncate).map_or(quotient, |[wide]| wide);
            let Op::Div(sign) = code.op_of(quotient)? else { return None };
            let [dividend, divisor] = code.operands_of(quotient, Op::Div(sign))?;
            let expected = narrow(code, divisor);
            let matches = code.scale(expected, direction) == factor && narrow(code, dividend) == value;
            matches.then(|| {
                let remainder = code.binary(Op::Rem(sign), dividend, divisor);
                narrow(code, remainder)
            })
        })
    })
}

/// `(a | b) >> 32 == 0 ? (unsigned)a / (unsigned)b : a / b`.
fn bypass(code: &mut Code, expr: Expr) -> Option<Expr> {
    let [condition, then, otherwise] = code.operands_of(expr, Op::Select)?;
    let Op::Compare(relation @ (Relation::Eq | Relation::Ne), _) = code.op_of(condition)? else { return None };
    let (short, long) = if relation == Relation::Eq { (then, otherwise) } else { (otherwise, then) };
    let (tested, 0) = code.with_constant(condition, code.op_of(condition)?)? else { return None };
    let either = match code.with_constant(tested, Op::And) {
        Some((either, 0xffff_ffff_0000_0000)) => either,
        _ => Some(tested).filter(|&it| code.ty(it) == Type::I32)?,
    };
    let whole = code.operands_of(long, Op::Truncate).map_or(long, |[wide]| wide);
    let narrow_op = match code.op_of(whole)? {
        Op::Div(_) => Op::Div(Sign::Unsigned),
        Op::Rem(_) => Op::Rem(Sign::Unsigned),
        _ => return None,
    };
    let operands = Some(code[whole].operands.clone()).filter(|_| code.ty(whole) == Type::I64)?;
    let checked = code.flatten(either, Op::Or);
    let all_short = operands.iter().all(|&it| {
        let count = code.int(32);
        let upper = code.binary(Op::Shr(Sign::Unsigned), it, count);
        let upper = code.resize(upper, Type::I32, Sign::Unsigned);
        checked.iter().any(|&part| part == it || code.is_same_arithmetic(part, upper))
            || code.range(it).is_within(Range::below(1 << 32))
            || {
                code.exact_sum(it, Sign::Unsigned, Overflow::Wraps)
                    .is_some_and(|sum| code.range_of_sum(&sum).high < 1 << 32)
            }
    });
    let narrow: [Expr; 2] =
        code.operands_of(code.operands_of(short, Op::Extend(Sign::Unsigned)).map_or(short, |[it]| it), narrow_op)?;
    let is_lower_word = |(narrow, &wide): (Expr, &Expr)| {
        let lower = code.resize(wide, Type::I32, Sign::Unsigned);
        code.is_same_arithmetic(narrow, lower)
    };
    (all_short && narrow.into_iter().zip(&operands).all(is_lower_word)).then_some(long)
}

/// `x << 7 | x >> 25`.
fn rotate(code: &mut Code, expr: Expr) -> Option<Expr> {
    let operands =
        code.operands_of(expr, Op::Or).or(code.operands_of(expr, Op::Add)).filter(|_| code.ty(expr) == Type::I32)?;
    both_ways(operands).into_iter().find_map(|(left, right)| {
        let ((value, up), (same, down)) =
            (code.with_constant(left, Op::Shl)?, code.with_constant(right, Op::Shr(Sign::Unsigned))?);
        (value == same && up + down == 32)
            .then(|| code.op(Op::FunnelLeft, Type::I32, &[value, value, code[left].operands[1]]))
    })
}

/// `a < b ? a : b`, and `x < 0 ? -x : x`.
fn extremum(code: &mut Code, expr: Expr) -> Option<Expr> {
    let [condition, then, otherwise] = code.operands_of(expr, Op::Select)?;
    let Op::Compare(relation, sign) = code.op_of(condition)? else { return None };
    let [a, b] = code.operands_of(condition, Op::Compare(relation, sign))?;
    let (if_less, if_greater) = match relation {
        Relation::Lt | Relation::Le => (then, otherwise),
        Relation::Gt | Relation::Ge => (otherwise, then),
        Relation::Eq | Relation::Ne => return None,
    };
    if (if_less, if_greater) == (a, b) {
        Some(code.binary(Op::Min(sign), a, b))
    } else if (if_less, if_greater) == (b, a) {
        Some(code.binary(Op::Max(sign), a, b))
    } else {
        let is_negated =
            sign == Sign::Signed && code.as_bits(b) == Some(0) && code.operands_of(if_less, Op::Neg) == Some([a]);
        (is_negated && if_greater == a).then(|| code.op(Op::Abs, code.ty(a), &[a]))
    }
}

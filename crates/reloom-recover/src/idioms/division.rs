//! Restores division by a constant, which compilers turn into a multiply and a shift, and other integer idioms.
//!
//! `mulhi(x, 0x38e38e39) >> 1` becomes `x / 9`, only if the two agree on all of `x`'s range.

use reloom_analysis::{Code, Linear, Range, sole_assignment};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};

/// `(x - x / 7 * 7) << 5` has its quotient this deep.
const DEEPEST_QUOTIENT: u32 = 4;
/// The algebra finds shorter magic numbers, by trying every value.
const SHORTEST_SHIFT: u32 = 16;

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
        &[
            ("signed division", signed_by_magic),
            ("signed division", scaled_signed_quotient),
            ("signed division", signed_by_power_of_two),
        ],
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
    Statement::walk_mut(statements, &mut |statement| {
        if let Some(pairs) = bypass_for_several(code, &statement.kind) {
            statement.kind = StatementKind::Assign(pairs);
            code.count("division bypass");
        }
    });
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
            let found = match logical.filter(|&(_, count)| count as u32 + ty.bits() == code.ty(inner).bits()) {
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
    range_of(code, value).low >= 0
}

/// The algebra knows more of an index than its operands' ranges say.
fn range_of(code: &mut Code, value: Expr) -> Range {
    let sum = if code.is_index_like(value) { code.unwrapped_sum(value, Sign::Signed) } else { None };
    match sum {
        Some(sum) => code.range_of_sum(&sum),
        None => code.range(value),
    }
}

/// The `d` for which the multiplier is `2^shift / d` rounded up, closely enough for values up to `largest`.
///
/// With `m * d = 2^shift + e`, `x * m / 2^shift` is `x / d + x * e / (d * 2^shift)`. While `x * e < 2^shift` the second
/// part is below `1 / d`, so it never carries `x / d` past a whole number. For a negative `x` it is at most that and not
/// zero, so the floor is one below the quotient, which adding the sign bit makes good.
fn divisor(scaled: Scaled, largest: i128) -> Option<i128> {
    let (power, multiplier) =
        (1u128.checked_shl(scaled.shift)?, u128::try_from(scaled.multiplier).ok().filter(|&it| it > 1)?);
    let divisor = power.div_ceil(multiplier);
    let excess = divisor.checked_mul(multiplier)? - power;
    let divisor = u64::try_from(divisor).ok().filter(|&it| it > 2)?;
    (excess > 0 && excess.checked_mul(largest as u128)? < power).then_some(divisor.into())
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
    let whole = whole
        .filter(|&(wide, by)| by as u32 + code.ty(value).bits() == code.ty(wide).bits())
        .map_or(value, |(wide, _)| wide);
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

/// The same with a logical shift, which will do where the bits that it brings in are then shifted out.
fn scaled_signed_quotient(code: &mut Code, expr: Expr) -> Option<Expr> {
    matches!(code.op_of(expr)?, Op::Shl | Op::Mul)
        .then(|| with_lost_bits(code, expr, 0, DEEPEST_QUOTIENT))
        .filter(|&it| it != expr)
}

/// An expression that equals this one but for its `lost` highest bits.
fn with_lost_bits(code: &mut Code, expr: Expr, lost: u64, depth: u32) -> Expr {
    let kept = code.ty(expr).mask().unbounded_shr(lost as u32);
    if let Some((value, _)) = code.with_constant(expr, Op::And).filter(|&(_, mask)| lost > 0 && mask & kept == kept) {
        return value;
    }
    let Some(op @ (Op::Add | Op::Sub | Op::Mul | Op::Shl)) = code.op_of(expr).filter(|_| depth > 0) else {
        return expr;
    };
    let (value, constant) = (code[expr].operands[0], code.as_bits(code[expr].operands[1]));
    let gained = match (op, constant) {
        (Op::Shl, Some(count)) => count.min(64),
        (Op::Shl, None) => return expr,
        (Op::Mul, Some(factor)) => factor.trailing_zeros().into(),
        _ => 0,
    };
    for (floor, correction) in code.operands_of(expr, Op::Add).into_iter().flat_map(both_ways) {
        if let Some((product, count)) = code.with_constant(floor, Op::Shr(Sign::Unsigned))
            && count <= lost
            && sign_bit_of(code, correction).is_some()
        {
            let floor = code.binary(Op::Shr(Sign::Signed), product, code[floor].operands[1]);
            let sum = code.binary(Op::Add, floor, correction);
            if let Some(quotient) = signed_by_magic(code, sum) {
                return quotient;
            }
        }
    }
    if lost + gained == 0 {
        return expr;
    }
    let is_operand = |it: Expr| it == value || op != Op::Shl;
    let new =
        code.map_operands(
            expr,
            |code, it| if is_operand(it) { with_lost_bits(code, it, lost + gained, depth - 1) } else { it },
        );
    if new == expr { expr } else { remainder(code, new).unwrap_or(new) }
}

/// `(x + (x < 0 ? 7 : 0)) >> 3`, or the same with the low bits masked off instead.
fn signed_by_power_of_two(code: &mut Code, expr: Expr) -> Option<Expr> {
    let ty = code.ty(expr);
    if let Some((shifted, mask)) = code.with_constant(expr, Op::And)
        && let Some((value, count)) = code.with_constant(shifted, Op::Shl)
    {
        let mask = code.constant(ty, ty.signed(mask) >> count.min(63));
        let rounded = code.binary(Op::And, value, mask);
        let multiple = signed_by_power_of_two(code, rounded)?;
        return Some(code.binary(Op::Shl, multiple, code[shifted].operands[1]));
    }
    let (biased, count, mask) = match code.with_constant(expr, Op::And) {
        Some((biased, mask)) => (biased, mask.trailing_zeros(), Some(mask)),
        None => {
            code.with_constant(expr, Op::Shr(Sign::Signed)).map(|(shifted, count)| (shifted, count as u32, None))?
        }
    };
    let (value, count) = both_ways(code.operands_of(biased, Op::Add)?).into_iter().find_map(|(value, bias)| {
        // ptxas takes a short bias of a `long` from its upper word alone.
        let bias = code.operands_of(bias, Op::Extend(Sign::Unsigned)).map_or(bias, |[it]| it);
        let ((signs, dropped), width) = (code.with_constant(bias, Op::Shr(Sign::Unsigned))?, code.ty(bias).bits());
        let bits = width.checked_sub(dropped as u32)?;
        let spread = code.with_constant(signs, Op::Shr(Sign::Signed)).filter(|it| it.1 == u64::from(width - 1));
        let is_bias = has_sign_of(code, value, spread.map(|it| it.0).or((bits == 1).then_some(signs))?);
        (is_bias && (bits == count || mask.is_some() && bits < count)).then_some((value, bits))
    })?;
    let quotient = divide(code, value, 1 << count, Sign::Signed, ty)?;
    let Some(mask) = mask else { return Some(quotient) };
    let (rounded, mask) = (code.scale(quotient, 1 << count), code.constant(ty, mask | ((1 << count) - 1)));
    Some(code.binary(Op::And, rounded, mask))
}

/// A number has the sign of its upper word, and a quotient by a power of two that of the biased dividend.
fn has_sign_of(code: &mut Code, value: Expr, other: Expr) -> bool {
    let top = |sign| {
        let (whole, count) = code.with_constant(code.operands_of::<1>(other, Op::Truncate)?[0], Op::Shr(sign))?;
        (count == u64::from(code.ty(whole).bits() - code.ty(other).bits())).then_some(whole)
    };
    let other = top(Sign::Unsigned).or(top(Sign::Signed)).unwrap_or(other);
    let divisor = code.with_constant(value, Op::Div(Sign::Signed)).map(|(_, it)| it).filter(|it| it.is_power_of_two());
    value == other
        || divisor.filter(|_| code.ty(other) == code.ty(value)).is_some_and(|divisor| {
            let count = code.int(divisor.ilog2());
            let shifted = code.binary(Op::Shr(Sign::Signed), other, count);
            signed_by_power_of_two(code, shifted) == Some(value)
        })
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
    let mut found = scaled(code, expr).filter(|it| it.shift >= SHORTEST_SHIFT && it.multiplier > 0)?;
    let padding = found.multiplier.trailing_zeros().min(found.shift - SHORTEST_SHIFT);
    (found.multiplier, found.shift) = (found.multiplier >> padding, found.shift - padding);
    let range = range_of(code, found.value);
    let whole = Range::of_sign(code.ty(found.value), Sign::Unsigned);
    let largest = if range.low >= 0 { range.high } else { (found.sign == Sign::Unsigned).then_some(whole.high)? };
    // On a short range several divisors fit, and only the one that the compiler meant makes remainders whole again.
    let excess = |divisor: i128| divisor as u128 * found.multiplier as u128 - (1 << found.shift);
    let mut divisor = divisor(found, largest).filter(|&it| excess(it) < it as u128)?;
    let mut value = found.value;
    if let Some((unshifted, count)) =
        code.with_constant(value, Op::Shr(Sign::Unsigned)).filter(|&(_, count)| count < 32)
    {
        (value, divisor) = (unshifted, divisor << count);
    }
    divide(code, value, divisor, Sign::Unsigned, code.ty(expr))
}

/// `mulhi(x, m) << 2 & ~31` is `(mulhi(x, m) >> 3) * 32`.
fn scaled_quotient(code: &mut Code, expr: Expr) -> Option<Expr> {
    let (shifted, mask) = code.with_constant(expr, Op::And)?;
    let (product, raised) = match code.op_of(shifted)? {
        Op::Shl => code.with_constant(shifted, Op::Shl).map(|(shifted, count)| (shifted, count as i64))?,
        Op::Mul => code
            .with_constant(shifted, Op::Mul)
            .filter(|&(_, factor)| factor.is_power_of_two())
            .map(|(product, factor)| (product, factor.ilog2().into()))?,
        Op::Shr(Sign::Unsigned) => {
            code.with_constant(shifted, Op::Shr(Sign::Unsigned)).map(|(shifted, count)| (shifted, -(count as i64)))?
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
        Op::Add => both_ways(code.operands_of(expr, Op::Add)?).map(|(value, product)| (value, product, -1)).to_vec(),
        _ => return None,
    };
    let narrow = |code: &mut Code, it: Expr| code.resize(it, ty, Sign::Signed);
    candidates.into_iter().find_map(|(value, product, direction)| {
        both_ways(code.operands_of(product, Op::Mul)?).into_iter().find_map(|(quotient, factor)| {
            let (quotient, direction) =
                code.operands_of(quotient, Op::Neg).map_or((quotient, direction), |[it]| (it, -direction));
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
        let upper = upper_word(code, it);
        checked.iter().any(|&part| part == it || code.ty(part) == Type::I32 && upper.contains(&code.sum(part)))
            || range_of(code, it).is_within(Range::below(1 << 32))
    });
    let narrow: [Expr; 2] =
        code.operands_of(code.operands_of(short, Op::Extend(Sign::Unsigned)).map_or(short, |[it]| it), narrow_op)?;
    let is_lower_word = |(narrow, &wide): (Expr, &Expr)| {
        let lower = code.resize(wide, Type::I32, Sign::Unsigned);
        code.ty(narrow) == Type::I32 && code.sum(narrow) == code.sum(lower)
    };
    (all_short && narrow.into_iter().zip(&operands).all(is_lower_word)).then_some(long)
}

/// The same as a branch, whose arms give both the quotient and the remainder.
fn bypass_for_several(code: &mut Code, statement: &StatementKind) -> Option<Vec<(Variable, Expr)>> {
    let StatementKind::If { condition, then, otherwise } = statement else { return None };
    let (then, otherwise) = (sole_assignment(then)?, sole_assignment(otherwise)?);
    let whole = |&(target, value): &(Variable, Expr)| {
        let &(_, other) = otherwise.iter().find(|it| it.0 == target).filter(|_| then.len() == otherwise.len())?;
        let choice = code.select(*condition, value, other);
        Some((target, bypass(code, choice)?))
    };
    then.iter().map(whole).collect()
}

/// Sums that equal the upper word of a long: as it stands, and as a back end computes that of a product.
fn upper_word(code: &mut Code, long: Expr) -> Vec<Linear> {
    let count = code.int(32);
    let shifted = code.binary(Op::Shr(Sign::Unsigned), long, count);
    let mut words = vec![code.resize(shifted, Type::I32, Sign::Unsigned)];
    if let Some((word, Sign::Signed)) = code.as_wrapped(long) {
        let count = code.int(31);
        words.push(code.binary(Op::Shr(Sign::Signed), word, count));
    }
    let mut sums: Vec<Linear> = words.into_iter().map(|it| code.sum(it)).collect();
    let Some(factors) = code.operands_of::<2>(long, Op::Mul) else { return sums };
    let [a, b] = factors.map(|it| code.resize(it, Type::I32, Sign::Unsigned));
    let [uppers_of_a, uppers_of_b] = factors.map(|it| upper_word(code, it));
    let (lower_a, lower_b) = (code.sum(a), code.sum(b));
    for (x, y) in both_ways([a, b]) {
        let carry = code.binary(Op::MulHigh(Sign::Unsigned), x, y);
        for (upper_a, upper_b) in
            uppers_of_a.iter().take(2).flat_map(|a| uppers_of_b.iter().take(2).map(move |b| (a, b)))
        {
            let crossed =
                code.product(upper_a, &lower_b, Type::I32).plus(&code.product(&lower_a, upper_b, Type::I32), 1);
            sums.push(code.sum(carry).plus(&crossed, 1).wrapped(Type::I32));
        }
    }
    sums
}

/// `x << 7 | x >> 25`, where the left shift may have gone into a product that `x` is.
fn rotate(code: &mut Code, expr: Expr) -> Option<Expr> {
    let ty = Some(code.ty(expr)).filter(|it| it.bits() >= 32)?;
    let operands = code.operands_of(expr, Op::Or).or(code.operands_of(expr, Op::Add))?;
    both_ways(operands).into_iter().find_map(|(left, right)| {
        let (value, down) = code.with_constant(right, Op::Shr(Sign::Unsigned))?;
        let up = u64::from(ty.bits()).checked_sub(down).filter(|&it| it > 0 && down > 0)?;
        let is_raised = match (code.with_constant(value, Op::Mul), code.with_constant(left, Op::Mul)) {
            (Some((factor, constant)), Some(product)) => product == (factor, constant << up & ty.mask()),
            _ => code.with_constant(left, Op::Shl) == Some((value, up)),
        };
        let count = code.int(up);
        is_raised.then(|| code.op(Op::FunnelLeft, ty, &[value, value, count]))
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

//! Operations on integers and on plain bits.

use crate::{Op, Sign, Type};

/// The result may have stray bits above its type's width.
#[inline(always)]
pub(super) fn eval(op: Op, result: Type, from: Type, [a, b, c]: [u64; 3]) -> Option<u64> {
    let number = |bits: u64, sign: Sign| from.number(bits, sign);
    let joined = b << 32 | a;
    Some(match op {
        Op::Constant(bits) => bits,
        Op::Undefined => 0,
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::MulHigh(sign) => (number(a, sign).wrapping_mul(number(b, sign)) >> from.bits()) as u64,
        // Dividing 128 bits is many times slower.
        Op::Div(sign) if from.bits() < 64 => {
            (number(a, sign) as i64).checked_div(number(b, sign) as i64).unwrap_or(-1) as u64
        }
        Op::Rem(sign) if from.bits() < 64 => {
            (number(a, sign) as i64).checked_rem(number(b, sign) as i64).unwrap_or(-1) as u64
        }
        Op::Div(sign) => number(a, sign).checked_div(number(b, sign)).unwrap_or(-1) as u64,
        Op::Rem(sign) => number(a, sign).checked_rem(number(b, sign)).unwrap_or(-1) as u64,
        Op::Neg => a.wrapping_neg(),
        Op::Abs => from.signed(a).unsigned_abs(),
        Op::Min(sign) => number(a, sign).min(number(b, sign)) as u64,
        Op::Max(sign) => number(a, sign).max(number(b, sign)) as u64,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => a.unbounded_shl(b as u32),
        Op::Shr(sign) => (number(a, sign) >> b.min(64)) as u64,
        Op::FunnelLeft if result == Type::I64 => a.rotate_left(c as u32),
        Op::FunnelLeft => joined << (c % 32) >> 32,
        Op::FunnelRight => joined >> (c % 32),
        Op::PopCount => a.count_ones().into(),
        Op::LeadingZeros => (a.leading_zeros() - (64 - from.bits())).into(),
        Op::BitReverse => a.reverse_bits() >> (64 - from.bits()),
        Op::BytePermute => (0..4).map(|byte| (joined >> ((c >> (4 * byte) & 7) * 8) & 0xff) << (8 * byte)).sum(),
        Op::Dot4(left, right) => {
            let product = |byte: u32| Type::I8.number(a >> (8 * byte), left) * Type::I8.number(b >> (8 * byte), right);
            c.wrapping_add((0..4).map(product).sum::<i128>() as u64)
        }
        Op::Compare(relation, sign) => relation.holds(number(a, sign), number(b, sign)).into(),
        Op::Select if a != 0 => b,
        Op::Select => c,
        Op::Extend(sign) => number(a, sign) as u64,
        Op::Truncate | Op::Bitcast => a,
        Op::Pack => b << (result.bits() / 2) | a,
        _ => return None,
    })
}

//! Pure operations on a whole warp. The common ones are loops that compile to vector code; the rest go to `eval`.

use reloom_ir::eval::eval;
use reloom_ir::{Op, Sign, Type};

use super::registers::RegisterFile;
use crate::address::{CLUSTER_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES, in_block};
use crate::lanes::{Lanes, each_lane, lanes_from, mask_from};
use crate::program::{Code, Details, Pure};

const CANONICAL_NAN: u32 = 0x7fff_ffff;

/// One lane's result of an operation that has operands.
pub(super) fn evaluate(pure: &Pure, operands: [u64; 3]) -> u64 {
    match pure.op {
        Op::SharedToGeneric | Op::ClusterToGeneric => SHARED_WINDOW + operands[0],
        Op::InBlock => in_block(operands[0] as u32, operands[1] as usize).into(),
        Op::GenericToShared => (operands[0].wrapping_sub(SHARED_WINDOW) as u32).into(),
        Op::IsShared => CLUSTER_WINDOW.contains(&operands[0]).into(),
        Op::IsLocal => (operands[0].wrapping_sub(LOCAL_WINDOW) < WINDOW_BYTES).into(),
        op => eval(op, pure.result.ty, pure.operands[0].ty, operands).unwrap_or(0),
    }
}

#[inline(always)]
fn satisfies<T: PartialOrd>([less, equal, greater]: [bool; 3], a: T, b: T) -> bool {
    (less & (a < b)) | (equal & (a == b)) | (greater & (a > b))
}

/// A float's bits as an integer that sorts as the float does, with -0 below +0.
#[inline(always)]
fn rank(bits: u32) -> i32 {
    (bits ^ ((bits as i32 >> 31) as u32 >> 1)) as i32
}

#[inline(always)]
fn extreme(a: u32, b: u32, a_wins: bool) -> u32 {
    let [a_is_nan, b_is_nan] = [f32::from_bits(a).is_nan(), f32::from_bits(b).is_nan()];
    let chosen = if b_is_nan | (a_wins & !a_is_nan) { a } else { b };
    if a_is_nan & b_is_nan { CANONICAL_NAN } else { chosen }
}

#[inline(always)]
fn blend(condition: &Lanes<u32>, then: &Lanes<u32>, otherwise: &Lanes<u32>) -> Lanes<u32> {
    lanes_from(|lane| then[lane] & condition[lane].wrapping_neg() | otherwise[lane] & condition[lane].wrapping_sub(1))
}

impl RegisterFile {
    #[inline(always)]
    pub(super) fn compute(&mut self, pure: &Pure) {
        if self.is_tainted {
            self.pass_on_undefined(pure);
        }
        let Details { flip, spare, outcomes, unordered, .. } = pure.details;
        let signed = |bits: u32| (bits << spare) as i32 >> spare;
        match pure.code {
            Code::Add => self.narrow(pure, u32::wrapping_add),
            Code::Sub => self.narrow(pure, u32::wrapping_sub),
            Code::Mul => self.narrow(pure, u32::wrapping_mul),
            Code::MulHigh(Sign::Unsigned) => {
                self.narrow(pure, |a, b| ((u64::from(a) * u64::from(b)) >> (32 - spare)) as u32)
            }
            Code::MulHigh(Sign::Signed) => {
                self.narrow(pure, |a, b| ((i64::from(signed(a)) * i64::from(signed(b))) >> (32 - spare)) as u32);
            }
            Code::Div(Sign::Unsigned) => self.narrow(pure, |a, b| a.checked_div(b).unwrap_or(!0)),
            Code::Rem(Sign::Unsigned) => self.narrow(pure, |a, b| a.checked_rem(b).unwrap_or(!0)),
            Code::Div(Sign::Signed) => {
                self.narrow(pure, |a, b| if b == 0 { !0 } else { signed(a).wrapping_div(signed(b)) as u32 })
            }
            Code::Rem(Sign::Signed) => {
                self.narrow(pure, |a, b| if b == 0 { !0 } else { signed(a).wrapping_rem(signed(b)) as u32 })
            }
            Code::Neg => self.narrow(pure, |a, _| a.wrapping_neg()),
            Code::Min => self.narrow(pure, |a, b| (a ^ flip as u32).min(b ^ flip as u32) ^ flip as u32),
            Code::Max => self.narrow(pure, |a, b| (a ^ flip as u32).max(b ^ flip as u32) ^ flip as u32),
            Code::And => self.narrow(pure, |a, b| a & b),
            Code::Or => self.narrow(pure, |a, b| a | b),
            Code::Xor => self.narrow(pure, |a, b| a ^ b),
            Code::Not => self.narrow(pure, |a, _| !a),
            Code::Shl => self.narrow(pure, u32::unbounded_shl),
            Code::Shr(Sign::Unsigned) => self.narrow(pure, u32::unbounded_shr),
            Code::Shr(Sign::Signed) => self.narrow(pure, |a, b| (signed(a) >> b.min(31)) as u32),
            Code::Compare => {
                self.narrow(pure, |a, b| satisfies(outcomes, a ^ flip as u32, b ^ flip as u32).into());
            }
            Code::Resize => self.narrow(pure, |a, _| (a ^ flip as u32).wrapping_sub(flip as u32)),
            Code::Select => self.select(pure),
            Code::WideAdd => self.wide(pure, u64::wrapping_add),
            Code::WideSub => self.wide(pure, u64::wrapping_sub),
            Code::WideMul => self.wide(pure, u64::wrapping_mul),
            Code::WideAnd => self.wide(pure, |a, b| a & b),
            Code::WideOr => self.wide(pure, |a, b| a | b),
            Code::WideXor => self.wide(pure, |a, b| a ^ b),
            Code::WideShl => self.wide(pure, |a, b| a.unbounded_shl(b as u32)),
            Code::WideShr => self.wide(pure, |a, b| a.unbounded_shr(b as u32)),
            Code::WideCompare => {
                self.wide(pure, |a, b| satisfies(outcomes, a ^ flip, b ^ flip).into());
            }
            Code::Widen(_) => self.wide(pure, |a, _| (a ^ flip).wrapping_sub(flip)),
            Code::SingleAdd => self.single(pure, |a, b, _| a + b),
            Code::SingleSub => self.single(pure, |a, b, _| a - b),
            Code::SingleMul => self.single(pure, |a, b, _| a * b),
            Code::SingleDiv => self.single(pure, |a, b, _| a / b),
            Code::SingleFma => self.single(pure, f32::mul_add),
            Code::SingleSqrt => self.single(pure, |a, _, _| a.sqrt()),
            Code::SingleNeg => self.narrow(pure, |a, _| a ^ 1 << 31),
            Code::SingleAbs => self.narrow(pure, |a, _| a & !(1 << 31)),
            Code::SingleMin => self.narrow(pure, |a, b| extreme(a, b, rank(a) < rank(b))),
            Code::SingleMax => self.narrow(pure, |a, b| extreme(a, b, rank(a) > rank(b))),
            Code::SingleCompare => {
                self.narrow(pure, |a, b| {
                    let (a, b) = (f32::from_bits(a), f32::from_bits(b));
                    (satisfies(outcomes, a, b) | (unordered & (a.is_nan() | b.is_nan()))).into()
                });
            }
            Code::SingleFromInt => self.narrow(pure, |a, _| (a as i32 as f32).to_bits()),
            Code::DoubleAdd => self.double(pure, |a, b, _| a + b),
            Code::DoubleSub => self.double(pure, |a, b, _| a - b),
            Code::DoubleMul => self.double(pure, |a, b, _| a * b),
            Code::DoubleFma => self.double(pure, f64::mul_add),
            Code::EachLane => self.each_lane(pure),
        }
    }

    #[inline(always)]
    fn narrow(&mut self, pure: &Pure, op: impl Fn(u32, u32) -> u32) {
        let (a, b, mask) = (self.words(pure.operands[0]), self.words(pure.operands[1]), pure.details.mask);
        self.set_words(pure.result, lanes_from(|lane| op(a[lane], b[lane]) & mask));
    }

    #[inline(always)]
    fn wide(&mut self, pure: &Pure, op: impl Fn(u64, u64) -> u64) {
        let (a, b) = (self.get(pure.operands[0]), self.get(pure.operands[1]));
        self.set(pure.result, &lanes_from(|lane| op(a[lane], b[lane])));
    }

    #[inline(always)]
    fn single(&mut self, pure: &Pure, op: impl Fn(f32, f32, f32) -> f32) {
        let (a, b, c) = (self.words(pure.operands[0]), self.words(pure.operands[1]), self.words(pure.operands[2]));
        let mut results = [0; 32];
        for lane in 0..32 {
            let value = op(f32::from_bits(a[lane]), f32::from_bits(b[lane]), f32::from_bits(c[lane]));
            results[lane] = if value.is_nan() { CANONICAL_NAN } else { value.to_bits() };
        }
        self.set_words(pure.result, results);
    }

    #[inline(always)]
    fn double(&mut self, pure: &Pure, op: impl Fn(f64, f64, f64) -> f64) {
        let (a, b, c) = (self.get(pure.operands[0]), self.get(pure.operands[1]), self.get(pure.operands[2]));
        let mut results = [0; 32];
        for lane in 0..32 {
            results[lane] = op(f64::from_bits(a[lane]), f64::from_bits(b[lane]), f64::from_bits(c[lane])).to_bits();
        }
        // Which NaN the host gives is its own affair.
        if mask_from(|lane| f64::from_bits(results[lane]).is_nan()) & self.active != 0 {
            return self.each_lane(pure);
        }
        self.set(pure.result, &results);
    }

    #[inline(always)]
    fn select(&mut self, pure: &Pure) {
        let [condition, then, otherwise] = pure.operands;
        let condition = *self.words(condition);
        self.set_words(pure.result, blend(&condition, self.words(then), self.words(otherwise)));
        if pure.result.is_wide() {
            self.set_upper_words(pure.result, blend(&condition, self.upper_words(then), self.upper_words(otherwise)));
        }
    }

    /// Neighbouring lanes with equal operands share one evaluation, so a uniform value is computed once.
    #[inline(never)]
    fn each_lane(&mut self, pure: &Pure) {
        let [a, b, c] = pure.operands.map(|register| self.get(register));
        let (mut results, mut previous) = ([0; 32], None);
        for lane in each_lane(self.active) {
            let operands = [a[lane], b[lane], c[lane]];
            results[lane] = match previous {
                Some((same, result)) if same == operands => result,
                _ => evaluate(pure, operands),
            };
            previous = Some((operands, results[lane]));
        }
        self.set(pure.result, &results);
    }

    /// A result is undefined if an operand that it depends on is.
    #[inline(never)]
    pub(super) fn pass_on_undefined(&mut self, pure: &Pure) {
        let [a, b, c] = pure.operands.map(|register| self.undefined(register));
        let truth = |index: usize| self.truth(pure.operands[index]);
        let lanes = match (pure.op, pure.result.ty) {
            (Op::Undefined, _) if self.tracks_unspecified => u32::MAX,
            (Op::Div(_) | Op::Rem(_), _) if self.tracks_unspecified => {
                let divisors = self.get(pure.operands[1]);
                a | b | mask_from(|lane| divisors[lane] == 0)
            }
            (Op::Add | Op::Sub | Op::Mul | Op::Shl, _)
                if self.tracks_overflow && pure.must_fit && pure.operands[0].ty == Type::I32 =>
            {
                let (x, y) = (self.words(pure.operands[0]), self.words(pure.operands[1]));
                a | b | mask_from(|lane| overflows(pure.op, x[lane] as i32, y[lane] as i32))
            }
            _ if a | b | c == 0 || pure.op.arity() == 0 => 0,
            (Op::Select, _) => a | (b & truth(0)) | (c & !truth(0)),
            (Op::And, Type::Bool) => (a & (b | truth(1))) | (b & truth(0)),
            (Op::Or, Type::Bool) => (a & (b | !truth(1))) | (b & !truth(0)),
            // As with a load, what is partly defined counts as defined: its halves may part again.
            (Op::Pack, _) => a & b,
            _ => a | b | c,
        };
        self.set_undefined(pure.result, lanes);
    }
}

fn overflows(op: Op, a: i32, b: i32) -> bool {
    match op {
        Op::Add => a.checked_add(b).is_none(),
        Op::Sub => a.checked_sub(b).is_none(),
        Op::Mul => a.checked_mul(b).is_none(),
        _ => i32::try_from(i64::from(a) << b.clamp(0, 32)).is_err(),
    }
}

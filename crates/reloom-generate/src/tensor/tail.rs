//! The elementwise operations that are fused after an operator. None jumps, so another rounding moves a result little.

use super::Random;

/// In the template `$0` is the value, `$1` an element of another input, `$c` a constant, and `#` a float's suffix.
pub type Step = (&'static str, &'static str);

const REAL: [Step; 27] = [
    ("Add", "$0 + $1"),
    ("Add", "$1 + $0"),
    ("Add", "$0 + $c"),
    ("Subtract", "$0 - $1"),
    ("Subtract", "$c - $0"),
    ("Multiply", "$0 * $1"),
    ("Multiply", "$0 * $c"),
    ("Divide", "$0 / (fabs#($1) + $c)"),
    ("Axpy", "$0 + $c * $1"),
    ("Maximum", "fmax#($0, $1)"),
    ("Minimum", "fmin#($0, $1)"),
    ("Relu", "fmax#($0, 0.0#)"),
    ("Relu6", "fmin#(fmax#($0, 0.0#), 6.0#)"),
    ("LeakyRelu", "$0 > 0.0# ? $0 : $0 * 0.1#"),
    ("PRelu", "$0 > 0.0# ? $0 : $0 * $1"),
    ("Clip", "fmin#(fmax#($0, -$c), $c)"),
    ("Abs", "fabs#($0)"),
    ("Square", "$0 * $0"),
    ("Sqrt", "sqrt#(fabs#($0) + $c)"),
    ("Sigmoid", "1.0# / (1.0# + exp#(-$0))"),
    ("Swish", "$0 / (1.0# + exp#(-$0))"),
    ("HardSwish", "$0 * fmin#(fmax#($0 + 3.0#, 0.0#), 6.0#) / 6.0#"),
    ("Tanh", "tanh#($0)"),
    ("Gelu", "0.5# * $0 * (1.0# + erf#($0 * 0.70710678#))"),
    ("Exp", "exp#(-fabs#($0))"),
    ("Log", "log#(fabs#($0) + $c)"),
    ("Softsign", "$0 / (1.0# + fabs#($0))"),
];

/// No chain of these overflows on bytes.
const WHOLE: [Step; 15] = [
    ("Add", "$0 + $1"),
    ("Add", "$0 + $c"),
    ("Subtract", "$0 - $1"),
    ("Subtract", "$c - $0"),
    ("Multiply", "($0 >> 7) * $1"),
    ("Requantize", "($0 + 32) >> 6"),
    ("Divide", "$0 / $c"),
    ("Remainder", "$0 % ($c + 100)"),
    ("Maximum", "max($0, $1)"),
    ("Minimum", "min($0, $1)"),
    ("Relu", "max($0, 0)"),
    ("Clip", "min(max($0, -128), 127)"),
    ("Abs", "abs($0)"),
    ("Xor", "$0 ^ $1"),
    ("Select", "$1 > 0 ? $0 : $c"),
];

/// No two in a row have one name.
pub fn random(random: &mut Random, is_real: bool, count: i64) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    while (steps.len() as i64) < count {
        let step = random.pick(if is_real { &REAL[..] } else { &WHOLE });
        if steps.last().is_none_or(|last| last.0 != step.0) {
            steps.push(step);
        }
    }
    steps
}

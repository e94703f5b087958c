//! Reads arithmetic that a compiler narrowed to 16 bits, by trying every value of the one small number that goes in.
//!
//! `q = t * 37 >> 8; ((t - q & 254) >> 1) + q >> 2` is `t / 7` for each `t` that can occur.

use std::collections::BTreeSet;

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Sign, Type};

use super::{Linear, Range};
use crate::code::Code;
use crate::rewrite::Substitution;

/// Each is tried. Compilers narrow only arithmetic on thread ids and short counters.
const MOST_VALUES: i128 = 4096;
/// How far below a value its one input is looked for.
const MOST_NODES: usize = 64;
/// A larger one is a 16-bit value wrapping round.
const LARGEST_JUMP: i128 = 60_000;
/// A staircase with more would explain nothing.
const MOST_QUOTIENTS: usize = 3;

impl Code<'_> {
    /// A sum of a few quotients that equals `expr`, a 16-bit value, or a choice in an index.
    pub(super) fn by_enumeration(&mut self, expr: Expr) -> Option<Linear> {
        let is_choice =
            matches!(self.op_of(expr)?, Op::Select | Op::Min(Sign::Unsigned) | Op::Xor) && self.ty(expr) == Type::I32;
        let is_narrowed = matches!(self.ty(expr), Type::I8 | Type::I16)
            && matches!(
                self.op_of(expr)?,
                Op::Shr(_) | Op::And | Op::MulHigh(_) | Op::Select | Op::Div(_) | Op::Rem(_)
            );
        if !(is_narrowed || is_choice) || !self.is_index_like(expr) {
            return None;
        }
        self.enumerated(expr, is_narrowed)
    }

    /// The same for 16-bit arithmetic that was done in 32-bit registers, if it beats `plain`, the sum read step by step.
    pub(super) fn plainer_by_enumeration(&mut self, expr: Expr, plain: &Linear) -> Option<Linear> {
        let cuts_bits = matches!(self.op_of(expr)?, Op::Shr(_) | Op::And | Op::Extend(_)) && self.ty(expr) == Type::I32;
        if !cuts_bits || !self.is_index_like(expr) || !plain.atoms().any(|it| self.is_awkward(it)) {
            return None;
        }
        // A clamp is no staircase, though a few steps can pass for one.
        let clamps = |it: &Expr| matches!(self.op_of(*it), Some(Op::Min(_) | Op::Max(_)));
        if self.reachable([expr]).iter().any(clamps) {
            return None;
        }
        self.enumerated(expr, true).filter(|it| self.length_of_sum(it) < self.length_of_sum(plain))
    }

    /// Whether an atom holds more than one division, a shifted product, or something that the algebra cannot read.
    fn is_awkward(&self, atom: Expr) -> bool {
        let ops: Vec<Op> = self.reachable([atom]).into_iter().filter_map(|it| self.op_of(it)).collect();
        let is_shift = self
            .with_constant(atom, Op::Div(Sign::Unsigned))
            .is_some_and(|(_, divisor)| divisor >= 256 && divisor.is_power_of_two());
        ops.iter().filter(|it| matches!(it, Op::Div(_) | Op::Rem(_))).count() > 1
            || is_shift && (ops.contains(&Op::Mul) || ops.contains(&Op::Sub))
            || ops.iter().any(|it| matches!(it, Op::And | Op::Shr(_) | Op::Truncate))
    }

    fn enumerated(&mut self, expr: Expr, is_narrowed: bool) -> Option<Linear> {
        let input = self.sole_input(expr)?;
        let sum = self.unwrapped_sum(input, Sign::Signed)?;
        let range =
            Some(self.range_of_sum(&sum)).filter(|it| it.low >= 0 && it.high < MOST_VALUES && it.high > it.low + 1)?;
        let placeholder = self.variable_for(input);
        let placeholder = self.read(placeholder);
        let alone = self.substitute(expr, &mut Substitution::from_iter([(input, placeholder)]));
        let values = self.tabulate(alone, &[(placeholder, (range.low..=range.high).map(|it| it as u64).collect())])?;
        let (slope, quotients) = staircase(&values, range)?;
        // A choice with one threshold is a quotient only if it looks like one.
        let is_natural = |it: &Jumps| it.offset == 0 || it.divisor < range.high || it.factor == -slope * it.divisor;
        if !(is_narrowed || quotients.iter().all(is_natural)) {
            return None;
        }
        if !quotients.iter().all(|it| it.factor.abs() < LARGEST_JUMP) {
            return None;
        }
        let mut formula = sum.times(slope).shifted(values[0] - slope * range.low);
        for Jumps { offset, divisor, factor } in quotients {
            let quotient = self.quotient(&sum.clone().shifted(offset), divisor, Type::I32)?;
            formula = formula.plus(&quotient.shifted(-((range.low + offset) / divisor)), factor);
        }
        Some(formula)
    }

    /// The earliest 32-bit value of few possibilities through which everything in `expr` comes.
    fn sole_input(&mut self, expr: Expr) -> Option<Expr> {
        let (mut frontier, mut cuts) = (BTreeSet::from([expr]), Vec::new());
        for _ in 0..MOST_NODES {
            let Some(node) = frontier.pop_last() else { break };
            cuts.extend((frontier.is_empty() && node != expr && self.ty(node) == Type::I32).then_some(node));
            if self[node].operands.is_empty() {
                break;
            }
            frontier.extend(self[node].operands.iter().filter(|&&it| self.as_bits(it).is_none()));
        }
        cuts.into_iter().rev().find(|&cut| {
            let sum = self.unwrapped_sum(cut, Sign::Signed);
            sum.is_some_and(|it| self.range_of_sum(&it).is_within(Range::below(MOST_VALUES)))
        })
    }
}

/// The term `(x + offset) / divisor * factor`.
struct Jumps {
    offset: i128,
    divisor: i128,
    factor: i128,
}

/// A slope, and each series of evenly spaced jumps on top of it.
fn staircase(values: &[i128], range: Range) -> Option<(i128, Vec<Jumps>)> {
    let mut jumps: Vec<i128> = values.windows(2).map(|it| it[1] - it[0]).collect();
    let count = |of: i128| jumps.iter().filter(|&&it| it == of).count();
    let slope = [0, jumps[0], jumps[1]].into_iter().rev().max_by_key(|&it| count(it) + usize::from(it == 0))?;
    jumps.iter_mut().for_each(|it| *it -= slope);
    let mut quotients: Vec<Jumps> = Vec::new();
    while let Some(first) = jumps.iter().position(|&it| it != 0) {
        let factor = jumps[first];
        // A remainder falls by as much as it has risen since it last did.
        let (run, rise) = quotients.last().map_or((1, slope), |it| (it.divisor, it.factor));
        let natural = (rise != 0 && factor % rise == 0).then(|| usize::try_from(-factor / rise * run).ok()).flatten();
        let repeats =
            |period: &usize| *period > first.max(1) && jumps[first..].iter().step_by(*period).all(|&it| it != 0);
        let period = natural.filter(repeats).or_else(|| (first + 1..=jumps.len() + 1).find(repeats))?;
        jumps[first..].iter_mut().step_by(period).for_each(|it| *it -= factor);
        let period = period as i128;
        quotients.push(Jumps {
            offset: (-(range.low + first as i128 + 1)).rem_euclid(period),
            divisor: period,
            factor,
        });
        if quotients.len() > MOST_QUOTIENTS {
            return None;
        }
    }
    Some((slope, quotients))
}

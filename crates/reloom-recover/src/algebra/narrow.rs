//! Reads arithmetic that a compiler narrowed to 16 bits, by trying every value of the one small number that goes in.
//!
//! `q = t * 37 >> 8; ((t - q & 254) >> 1) + q >> 2` is `t / 7` for each `t` that can occur.

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Linear, Overflow, Range};
use crate::code::Code;

const MOST_VALUES: i128 = 4096;
const MOST_NODES: usize = 64;
const MOST_QUOTIENTS: usize = 3;

impl Code<'_> {
    /// A sum of a few quotients that equals `expr`, a 16-bit value, or a choice in an index.
    pub(super) fn by_trial(&mut self, expr: Expr, overflow: Overflow) -> Option<Linear> {
        let is_choice = matches!(self.op_of(expr)?, Op::Select | Op::Min(reloom_ir::Sign::Unsigned) | Op::Xor)
            && self.ty(expr) == Type::I32;
        let is_narrowed = matches!(self.ty(expr), Type::I8 | Type::I16)
            && matches!(
                self.op_of(expr)?,
                Op::Shr(_) | Op::And | Op::MulHigh(_) | Op::Select | Op::Div(_) | Op::Rem(_)
            );
        (is_narrowed || is_choice && overflow == Overflow::Excluded).then_some(())?;
        let input = self.is_index_like(expr).then(|| self.sole_input(expr))??;
        let sum = self.exact_sum(input, reloom_ir::Sign::Signed, overflow)?;
        let range =
            Some(self.range_of_sum(&sum)).filter(|it| it.low >= 0 && it.high < MOST_VALUES && it.high > it.low + 1)?;
        let placeholder = self.variable_for(input);
        let placeholder = self.read(placeholder);
        let alone = self.substitute(expr, &mut FxHashMap::from_iter([(input, placeholder)]));
        let values = self.tabulate(alone, &[(placeholder, (range.low..=range.high).map(|it| it as u64).collect())])?;
        let (slope, quotients) = staircase(&values, range)?;
        // A choice with one threshold is a quotient only if it looks like one.
        let is_natural = |it: &(i128, i128, i128)| it.0 == 0 || it.1 < range.high || it.2 == -slope * it.1;
        (is_narrowed || quotients.iter().all(is_natural)).then_some(())?;
        let mut formula = sum.times(slope).shifted(values[0] - slope * range.low);
        for (offset, divisor, factor) in quotients {
            let quotient = self.quotient(&sum.clone().shifted(offset), divisor, Type::I32)?;
            formula = formula.plus(&quotient.shifted(-((range.low + offset) / divisor)), factor);
        }
        Some(formula)
    }

    /// The one 32-bit value through which everything in `expr` comes.
    fn sole_input(&mut self, expr: Expr) -> Option<Expr> {
        if let [leaf] = self
            .reachable([expr])
            .into_iter()
            .filter(|&it| self[it].operands.is_empty() && self.as_bits(it).is_none())
            .collect::<Vec<_>>()[..]
        {
            return Some(leaf).filter(|&it| self.ty(it) == Type::I32);
        }
        let (mut pending, mut seen, mut input) = (vec![expr], FxHashSet::default(), None);
        while let Some(node) = pending.pop() {
            match self.operands_of(node, Op::Truncate) {
                _ if !seen.insert(node) || self.as_bits(node).is_some() => {}
                Some([wide]) if *input.get_or_insert(wide) == wide => {}
                None if !self[node].operands.is_empty() && seen.len() < MOST_NODES => {
                    pending.extend(&self[node].operands)
                }
                _ => return None,
            }
        }
        input
    }
}

/// `(offset, divisor, factor)`: the term `(x + offset) / divisor * factor`.
type Jumps = (i128, i128, i128);

/// A slope, and each series of evenly spaced jumps on top of it.
fn staircase(values: &[i128], range: Range) -> Option<(i128, Vec<Jumps>)> {
    let mut jumps: Vec<i128> = values.windows(2).map(|it| it[1] - it[0]).collect();
    let count = |of: i128| jumps.iter().filter(|&&it| it == of).count();
    let slope = [0, jumps[0], jumps[1]].into_iter().rev().max_by_key(|&it| count(it) + usize::from(it == 0))?;
    jumps.iter_mut().for_each(|it| *it -= slope);
    let mut quotients: Vec<(i128, i128, i128)> = Vec::new();
    while let Some(first) = jumps.iter().position(|&it| it != 0) {
        let factor = jumps[first];
        // A remainder falls by as much as it has risen since it last did.
        let rise = quotients.last().map_or((1, slope), |it| (it.1, it.2));
        let natural =
            (rise.1 != 0 && factor % rise.1 == 0).then(|| usize::try_from(-factor / rise.1 * rise.0).ok()).flatten();
        let repeats =
            |period: &usize| *period > first.max(1) && jumps[first..].iter().step_by(*period).all(|&it| it != 0);
        let period = natural.filter(repeats).or_else(|| (first + 1..=jumps.len() + 1).find(repeats))?;
        jumps[first..].iter_mut().step_by(period).for_each(|it| *it -= factor);
        let period = period as i128;
        quotients.push(((-(range.low + first as i128 + 1)).rem_euclid(period), period, factor));
        (quotients.len() <= MOST_QUOTIENTS).then_some(())?;
    }
    Some((slope, quotients))
}

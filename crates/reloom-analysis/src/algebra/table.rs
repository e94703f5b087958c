//! Proves and finds formulas by trying every value, which a block's few threads and short loops allow.

use std::borrow::Cow;

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Type, eval};

use super::Linear;
use crate::code::Code;
use crate::expr_map::ExprMap;

/// All the threads of a block, times a loop of 64.
const MOST_POINTS: i128 = 1 << 16;
/// For one function. Past it nothing more is proved this way.
const MOST_ENUMERATED: usize = 40_000_000;
/// A formula with more would explain nothing.
const MOST_QUOTIENTS: usize = 6;
/// How many divisors are weighed for one step.
const MOST_DIVISORS: usize = 4096;
/// A divisor is judged by this many of its periods.
const LOOKAHEAD: usize = 3;

impl Code<'_> {
    /// The ids, parameters, variables and loads that the expressions depend on.
    pub fn leaves(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let is_leaf = |it: &Expr| match self[*it].kind {
            Kind::Op(op) => op.arity() == 0 && !matches!(op, Op::Constant(_)),
            _ => true,
        };
        let mut found = self.tree.expressions.search(roots);
        found.retain(is_leaf);
        found.sort_unstable();
        found
    }

    /// The values of `expr`, read as signed, at each of the points that the columns give the leaves.
    pub fn tabulate(&self, expr: Expr, columns: &[(Expr, Vec<u64>)]) -> Option<Vec<i128>> {
        let (ty, bits) = (self.ty(expr), self.column(expr, columns)?);
        Some(bits.iter().map(|&bits| if ty == Type::Bool { bits.into() } else { ty.signed(bits).into() }).collect())
    }

    /// As [`Self::tabulate`], giving bit patterns.
    fn column(&self, expr: Expr, columns: &[(Expr, Vec<u64>)]) -> Option<Vec<u64>> {
        let count = columns.first().map_or(1, |(_, values)| values.len());
        let mut values: ExprMap<Cow<[u64]>> = columns.iter().map(|(leaf, values)| (*leaf, values[..].into())).collect();
        let (mut pending, mut needed) = (vec![expr], Vec::new());
        while let Some(node) = pending.pop() {
            if !values.contains(node) {
                self.op_of(node).filter(|it| it.arity() > 0 || matches!(it, Op::Constant(_) | Op::Undefined))?;
                values.insert(node, Cow::default());
                needed.push(node);
                pending.extend(&self[node].operands);
            }
        }
        needed.sort_unstable();
        for node in needed {
            let (op, ty) = (self.op_of(node)?, self.ty(node));
            let from = self[node].operands.first().map_or(ty, |&it| self.ty(it));
            let operands = std::array::from_fn(|at| self[node].operands.get(at).map_or(&[0][..], |&it| &values[it]));
            let length = operands.iter().map(|it| it.len()).max().unwrap_or(1);
            let column = eval::eval_columns(op, ty, from, operands, length)?;
            values.insert(node, column.into());
        }
        let column = std::mem::take(values.get_or_insert(expr, Cow::default()));
        Some(if column.len() == count { column.into_owned() } else { vec![column[0]; count] })
    }

    /// Every combination of the leaves' values, if there are few enough.
    pub fn all_points(&mut self, leaves: &[Expr]) -> Option<Vec<(Expr, Vec<u64>)>> {
        let ranges: Vec<_> = leaves.iter().map(|&leaf| self.range(leaf)).collect();
        let count = ranges
            .iter()
            .try_fold(1, |count, it| Some(count * (it.high - it.low + 1)).filter(|&it| it <= MOST_POINTS))?;
        let mut period = 1;
        let column = |(&leaf, range): (&Expr, super::Range)| {
            let (mut values, mask) = (Vec::with_capacity(count as usize), self.ty(leaf).mask());
            (range.low..=range.high).for_each(|value| values.resize(values.len() + period, value as u64 & mask));
            period = values.len();
            (1..count as usize / period).for_each(|_| values.extend_from_within(..period));
            (leaf, values)
        };
        Some(leaves.iter().zip(ranges).map(column).collect())
    }

    /// Whether `condition` is true wherever all of `given` are. Any of those that cannot be tried are left out.
    pub fn holds_everywhere(&mut self, condition: Expr, given: &[Expr]) -> bool {
        let claim = (condition, given.to_vec());
        let holds = self.cache.proofs.get(&claim).copied().unwrap_or_else(|| self.try_everywhere(condition, given));
        self.cache.proofs.insert(claim, holds);
        holds
    }

    fn try_everywhere(&mut self, condition: Expr, given: &[Expr]) -> bool {
        let leaves = self.leaves([condition]);
        let Some(points) = (self.cache.enumerated < MOST_ENUMERATED).then(|| self.all_points(&leaves)).flatten() else {
            return false;
        };
        self.cache.enumerated += points.first().map_or(1, |(_, values)| values.len()) * (1 + given.len());
        let Some(mut holds) = self.column(condition, &points) else { return false };
        let mut assumptions = given.iter().filter_map(|&it| self.column(it, &points));
        while holds.contains(&0) {
            let Some(assumed) = assumptions.next() else { return false };
            holds.iter_mut().zip(assumed).for_each(|(holds, assumed)| *holds |= assumed ^ 1);
        }
        true
    }

    /// Writes `values[n]` as a constant plus multiples of `n` and of quotients of `n`. Gives the divisors too.
    pub fn formula_for(&mut self, values: &[i128], n: &Linear) -> Option<(Linear, Vec<i128>)> {
        let (start, quotients) = quotients_for(&values.iter().copied().map(Some).collect::<Vec<_>>(), 1)?;
        let mut formula = Linear::from(start);
        for &(divisor, factor) in &quotients {
            formula = formula.plus(&self.quotient(n, divisor, Type::I32)?, factor);
        }
        Some((formula, quotients.into_iter().map(|(divisor, _)| divisor).collect()))
    }
}

/// A constant, and `(divisor, factor)` pairs, such that `values[n]` is the constant plus each `n / divisor * factor`.
///
/// Across a gap, the step is put down to the likeliest divisor: one that ends there and divides, or is a multiple of, the
/// divisors so far, or `hint`.
pub fn quotients_for(values: &[Option<i128>], hint: usize) -> Option<(i128, Vec<(i128, i128)>)> {
    let mut quotients: Vec<(usize, i128)> = Vec::new();
    let predict = |quotients: &[(usize, i128)], n: usize| {
        quotients.iter().map(|&(divisor, factor)| (n / divisor) as i128 * factor).sum::<i128>()
    };
    let mut known = values.iter().enumerate().filter_map(|(n, value)| Some((n, (*value)?))).peekable();
    let (mut previous, first) = known.next()?;
    if known.peek().is_some_and(|&(next, value)| next == previous + 1 && value != first) {
        quotients.push((1, known.peek()?.1 - first));
    }
    let mut start = first - predict(&quotients, previous);
    let origin = previous;
    for (n, value) in known {
        let excess = value - start - predict(&quotients, n);
        if excess != 0 {
            // A period shorter than the gap at the start shows first as the distance between two steps.
            let candidates = (previous + 1..=n).flat_map(|end| {
                (1..=origin + 1)
                    .filter(move |&times| end % times == 0 && end / times > n - origin - 1)
                    .map(move |times| end / times)
                    .take(3)
            });
            let explains = |divisor: usize| {
                let ahead = values
                    .iter()
                    .enumerate()
                    .skip(n)
                    .take(LOOKAHEAD * divisor)
                    .filter_map(|(at, value)| Some((at, (*value)?)));
                let fits = |&(at, value): &(usize, i128)| {
                    value == start + predict(&quotients, at) + ((at / divisor - origin / divisor) as i128) * excess
                };
                ahead.take_while(fits).count()
            };
            let is_related = |divisor: usize| quotients.last().is_none_or(|&(last, _)| divisor.is_multiple_of(last));
            let divisor = candidates
                .take(MOST_DIVISORS)
                .max_by_key(|&it| (is_related(it), explains(it), it.is_multiple_of(hint)))?;
            let steps = (n / divisor - origin / divisor) as i128;
            if steps != 1 || quotients.len() >= MOST_QUOTIENTS {
                return None;
            }
            start -= (origin / divisor) as i128 * excess;
            quotients.push((divisor, excess));
        }
        previous = n;
    }
    Some((start, quotients.into_iter().map(|(divisor, factor)| (divisor as i128, factor)).collect()))
}

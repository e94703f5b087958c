//! Proves and finds formulas by trying every value, which a block's few threads and short loops allow.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Type, eval};
use rustc_hash::FxHashMap;

use super::Linear;
use crate::code::Code;

const MOST_POINTS: i128 = 1 << 16;
const MOST_QUOTIENTS: usize = 6;

impl Code<'_> {
    /// The ids, parameters, variables and loads that the expressions depend on.
    pub fn leaves(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let is_leaf = |it: &Expr| match self[*it].kind {
            Kind::Op(op) => op.arity() == 0 && !matches!(op, Op::Constant(_)),
            _ => true,
        };
        self.reachable(roots).into_iter().filter(is_leaf).collect()
    }

    /// The values of `expr`, read as signed, at each of the points that the columns give the leaves.
    pub fn tabulate(&self, expr: Expr, columns: &[(Expr, Vec<u64>)]) -> Option<Vec<i128>> {
        let count = columns.first().map_or(1, |column| column.1.len());
        let mut values: FxHashMap<Expr, Vec<u64>> = columns.iter().cloned().collect();
        for node in self.reachable([expr]) {
            if values.contains_key(&node) {
                continue;
            }
            let (op, ty) = (self.op_of(node)?, self.ty(node));
            let from = self[node].operands.first().map_or(ty, |&it| self.ty(it));
            let operands: Vec<&Vec<u64>> = self[node].operands.iter().map(|it| &values[it]).collect();
            let at = |point: usize| {
                eval::eval(op, ty, from, std::array::from_fn(|it| operands.get(it).map_or(0, |it| it[point])))
            };
            let column = (0..count).map(at).collect::<Option<_>>()?;
            values.insert(node, column);
        }
        let ty = self.ty(expr);
        Some(
            values[&expr]
                .iter()
                .map(|&bits| if ty == Type::Bool { bits.into() } else { ty.signed(bits).into() })
                .collect(),
        )
    }

    /// Every combination of the leaves' values, if there are few enough.
    pub fn all_points(&mut self, leaves: &[Expr]) -> Option<Vec<(Expr, Vec<u64>)>> {
        let ranges: Vec<_> = leaves.iter().map(|&leaf| self.range(leaf)).collect();
        let count = ranges
            .iter()
            .try_fold(1, |count, it| Some(count * (it.high - it.low + 1)).filter(|&it| it <= MOST_POINTS))?;
        let mut period = 1;
        let column = |(&leaf, range): (&Expr, super::Range)| {
            let (size, mask) = (range.high - range.low + 1, self.ty(leaf).mask());
            let values = (0..count as u32)
                .map(|point| (range.low as u64).wrapping_add((point / period % size as u32).into()) & mask)
                .collect();
            period *= size as u32;
            (leaf, values)
        };
        Some(leaves.iter().zip(ranges).map(column).collect())
    }

    /// Whether `condition` is true wherever all of `given` are. Any of those that cannot be tried are left out.
    pub fn holds_everywhere(&mut self, condition: Expr, given: &[Expr]) -> bool {
        let leaves = self.leaves([condition]);
        let Some(points) = self.all_points(&leaves) else { return false };
        let Some(values) = self.tabulate(condition, &points) else { return false };
        let mut failures: Vec<usize> = (0..values.len()).filter(|&it| values[it] == 0).collect();
        for &assumed in given {
            if let Some(holds) = Some(()).filter(|_| !failures.is_empty()).and_then(|_| self.tabulate(assumed, &points))
            {
                failures.retain(|&point| holds[point] != 0);
            }
        }
        failures.is_empty()
    }

    /// Writes `values[n]` as a constant plus multiples of `n` and of quotients of `n`. Gives the divisors too.
    pub fn formula_for(&mut self, values: &[i128], n: &Linear) -> Option<(Linear, Vec<i128>)> {
        let mut steps: Vec<i128> = std::iter::once(0).chain(values.windows(2).map(|it| it[1] - it[0])).collect();
        let (mut formula, mut divisors) = (Linear::from(*values.first()?), Vec::new());
        for divisor in 1..steps.len() {
            let factor = steps[divisor];
            if factor != 0 {
                steps.iter_mut().step_by(divisor).for_each(|step| *step -= factor);
                formula = formula.plus(&self.quotient(n, divisor as i128, Type::I32)?, factor);
                divisors.push(divisor as i128);
                if divisors.len() > MOST_QUOTIENTS {
                    return None;
                }
            }
        }
        Some((formula, divisors))
    }
}

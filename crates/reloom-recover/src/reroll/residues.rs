//! Fits guards on one thread id as bounds on `n = copy * span + id` and on its remainders.
//!
//! A cooperative load of a tile with a halo tests `n % 18 >= 1 && n < 324`, and the compiler simplifies that differently
//! in each copy. So the guards are tabulated, and bounds are chosen greedily until every point outside is excluded.

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Type};

use super::column::Copies;
use super::fit::{Fitter, LARGEST_TABLE};

/// Besides the divisors in the code, every modulus up to this is tried: a tile's rows are short.
const SMALL_MODULI: i128 = 32;
/// Two for each of three dimensions.
const MOST_BOUNDS: usize = 6;

/// `(n % modulus - limit) * direction >= 0`.
#[derive(Clone, Copy)]
struct Bound {
    modulus: u32,
    direction: i64,
    limit: u32,
}

impl Bound {
    fn excludes(self, point: u32) -> bool {
        (i64::from(point % self.modulus) - i64::from(self.limit)) * self.direction < 0
    }
}

impl Fitter<'_, '_> {
    /// Conditions that together hold where the parts do.
    pub(super) fn by_remainders(
        &mut self,
        parts: &Copies<Vec<Expr>>,
        leaf: Option<Expr>,
        span: i128,
    ) -> Option<Vec<Expr>> {
        let total = Some(parts.len() * span as usize).filter(|&it| it <= LARGEST_TABLE)? as u32;
        let [outside, inside] = self.points(parts, leaf, span)?;
        if outside.is_empty() {
            return Some(Vec::new());
        }
        let candidates = tightest_bounds(&self.moduli(parts, span, total), &inside)?;
        let mut chosen = cover(&candidates, outside.clone(), total)?;
        round_to_rows(&mut chosen, &outside);
        // Enough unrelated moduli fit anything, and explain nothing.
        let divides = |a: &Bound, b: &Bound| b.modulus.is_multiple_of(a.modulus) || b.modulus == total;
        if !chosen.iter().all(|a| chosen.iter().all(|b| divides(a, b) || divides(b, a))) {
            return None;
        }
        chosen.sort_by_key(|it| std::cmp::Reverse((it.modulus, it.direction)));
        let position = self.position(leaf, span);
        let spell = |Bound { modulus, direction, limit }| {
            let value = match modulus == total {
                true => position.clone(),
                false => self.code.remainder(&position, modulus.into(), Type::I32)?,
            };
            self.code.at_least_zero(&value.shifted(-i128::from(limit)).times(direction.into()), Type::I32)
        };
        chosen.into_iter().map(spell).collect()
    }

    /// Each `n` at which the parts are evaluated: those where they fail, and those where they hold.
    fn points(&mut self, parts: &Copies<Vec<Expr>>, leaf: Option<Expr>, span: i128) -> Option<[Vec<u32>; 2]> {
        let (ids, mut points) =
            (Vec::from_iter(leaf.map(|it| (it, (0..span as u64).collect()))), [Vec::new(), Vec::new()]);
        for (copy, parts) in parts.iter().enumerate().filter_map(|(copy, it)| Some((copy, it.as_ref()?))) {
            let whole = self.code.all(parts.iter().copied());
            let given: Vec<Vec<i128>> =
                self.given[copy].iter().filter_map(|&it| self.code.tabulate(it, &ids)).collect();
            for (id, holds) in self.code.tabulate(whole, &ids)?.into_iter().enumerate() {
                if given.iter().all(|given| given[id] != 0) {
                    points[usize::from(holds != 0)].push((copy * span as usize + id) as u32);
                }
            }
        }
        Some(points)
    }

    fn moduli(&self, parts: &Copies<Vec<Expr>>, span: i128, total: u32) -> Vec<u32> {
        let code = &*self.code;
        let nodes = code.reachable(parts.iter().flatten().flatten().copied());
        let divisions = nodes.iter().filter(|&&it| matches!(code.op_of(it), Some(Op::Div(_) | Op::Rem(_))));
        let own = divisions.filter_map(|&it| code.as_signed(code[it].operands[1]));
        let mut divisors: Vec<i128> = own.chain(self.divisors.iter().copied()).chain([1]).collect();
        divisors.sort_unstable();
        divisors.dedup();
        let products = divisors.iter().flat_map(|a| divisors.iter().map(move |b| a * b));
        let all = products.chain((2..=SMALL_MODULI).flat_map(|it| [it, it * span]));
        let mut moduli: Vec<u32> =
            all.filter(|it| (2..total.into()).contains(it)).map(|it| it as u32).chain([total]).collect();
        moduli.sort_unstable();
        moduli.dedup();
        moduli
    }
}

/// The bounds that every point inside meets, and that some remainder does not.
fn tightest_bounds(moduli: &[u32], inside: &[u32]) -> Option<Vec<Bound>> {
    let mut bounds = Vec::new();
    for &modulus in moduli {
        let mut remainders = inside.iter().map(|it| it % modulus);
        let (mut low, mut high) = remainders.next().map(|it| (it, it))?;
        while let Some(next) = remainders.next().filter(|_| low > 0 || high + 1 < modulus) {
            (low, high) = (low.min(next), high.max(next));
        }
        bounds.extend((low > 0).then_some(Bound { modulus, direction: 1, limit: low }));
        bounds.extend((high + 1 < modulus).then_some(Bound { modulus, direction: -1, limit: high }));
    }
    Some(bounds)
}

fn cover(candidates: &[Bound], mut outside: Vec<u32>, total: u32) -> Option<Vec<Bound>> {
    let mut chosen = Vec::new();
    while !outside.is_empty() {
        let gains = candidates.iter().map(|&it| (outside.iter().filter(|&&point| it.excludes(point)).count(), it));
        let (gain, best) =
            gains.max_by_key(|&(gain, it)| (gain, it.modulus == total, std::cmp::Reverse(it.modulus)))?;
        if gain == 0 || chosen.len() == MOST_BOUNDS {
            return None;
        }
        outside.retain(|&point| !best.excludes(point));
        chosen.push(best);
    }
    Some(chosen)
}

/// A bound on a row is a multiple of the row's length, though a bound on the column may hide that.
fn round_to_rows(chosen: &mut Vec<Bound>, outside: &[u32]) {
    for (at, Bound { modulus, direction, limit }) in chosen.clone().into_iter().enumerate() {
        for unit in chosen.clone().iter().map(|it| it.modulus).filter(|&it| it < modulus && modulus % it == 0) {
            let mut rounded = chosen.clone();
            rounded[at].limit = limit / unit * unit + if direction > 0 { 0 } else { unit - 1 };
            if outside.iter().all(|&point| rounded.iter().any(|it| it.excludes(point))) {
                *chosen = rounded;
            }
        }
    }
}

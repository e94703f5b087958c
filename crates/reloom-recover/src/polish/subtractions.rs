//! Keeps the subtractions of an `int` index ahead of its additions.
//!
//! Only the whole of `a + b + i - 34` is promised to fit, and `a + b + i` is larger. No part of `a - 34 + b + i` is.

use reloom_analysis::{Code, Linear};
use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Sign, Type};
use rustc_hash::FxHashSet;

/// A sum that is no part of a longer one.
pub struct Sum {
    pub written: Expr,
    pub terms: Linear,
    /// The promise may cover it.
    pub is_index: bool,
    /// It holds no data, so its terms may go into a group.
    pub may_share: bool,
}

/// What an address sign-extends or a variable may carry to one, with the terms and factors of that.
pub fn indices(code: &Code, roots: &[Expr], nodes: &[Expr]) -> FxHashSet<Expr> {
    let index = |&node: &Expr| match code[node].kind {
        Kind::Element(_) => Some(code[node].operands[1]),
        Kind::Op(Op::Extend(Sign::Signed)) => Some(code[node].operands[0]),
        _ => None,
    };
    let (mut found, mut pending) = (FxHashSet::default(), Vec::from_iter(nodes.iter().filter_map(index)));
    pending.extend(roots);
    while let Some(next) = pending.pop() {
        if found.insert(next) && matches!(code.op_of(next), Some(Op::Add | Op::Sub | Op::Mul)) {
            pending.extend(&code[next].operands);
        }
    }
    found
}

/// `(row + 1) * n - 1` as `row * n + n - 1`: a lone product has no place for the subtraction but its end.
pub fn multiplied_out(code: &mut Code, sum: Linear) -> Linear {
    let parts = |code: &Code| {
        let (product, factor) = sum.terms().next().filter(|_| sum.terms().len() == 1 && sum.constant < 0)?;
        let [left, right] = code.operands_of(product, Op::Mul).filter(|_| factor > 0)?;
        let [row, rows] = code.operands_of(left, Op::Add)?;
        Some((row, code.as_signed(rows).filter(|&it| it > 0)?, right, factor))
    };
    let Some((row, rows, length, factor)) = parts(code) else { return sum };
    let start = code.binary(Op::Mul, row, length);
    Linear::atom(start).plus(&Linear::atom(length), rows).times(factor).shifted(sum.constant)
}

#[derive(Default)]
pub struct Subtractions {
    /// The groups that have taken a subtraction in.
    groups: Vec<Expr>,
}

impl Subtractions {
    pub fn add_group(&mut self, group: Expr, terms: &Linear) {
        self.groups.extend(self.occur_in(terms).then_some(group));
    }

    pub fn is_group(&self, atom: Expr) -> bool {
        self.groups.contains(&atom)
    }

    pub fn occur_in(&self, sum: &Linear) -> bool {
        sum.constant < 0 || sum.terms().any(|(atom, factor)| factor < 0 || self.is_group(atom))
    }

    /// Whether adding up these terms could overflow where the input does not. It cannot if the input adds them all up too.
    pub fn may_overflow(&self, code: &mut Code, terms: &Linear, sums: &[Sum]) -> bool {
        let added = terms.only(|_, factor| factor > 0);
        let has_all = |sum: &Sum| added.terms().all(|(atom, factor)| sum.terms.factor_of(atom) >= factor);
        added.terms().len() > 1
            && !sums.iter().any(|sum| !self.occur_in(&sum.terms) && has_all(sum))
            && !code.fits(&added, Type::I32, Sign::Signed)
    }
}

/// `terms` has at least two that are added, and is in the order in which those are to be written.
pub fn write_early(code: &mut Code, terms: &[(Expr, i128)], constant: i128) -> Expr {
    let (added, subtracted): (Vec<_>, Vec<_>) = terms.iter().partition(|&&(_, factor)| factor > 0);
    // A programmer writes `row * n + (column - 1)`. Among more terms no place is more natural than another.
    let at = usize::from(added.len() == 2);
    let mut parts: Vec<Expr> = added.iter().map(|&(atom, factor)| code.scale(atom, factor)).collect();
    let less = subtracted.into_iter().fold(parts[at], |total, (atom, factor)| append(code, total, atom, factor));
    parts[at] = code.offset(less, constant.min(0));
    let total = parts[1..].iter().fold(parts[0], |total, &it| append(code, total, it, 1));
    code.offset(total, constant.max(0))
}

/// `total + atom * factor`, as it is written.
pub fn append(code: &mut Code, total: Expr, atom: Expr, factor: i128) -> Expr {
    let term = code.scale(atom, factor.abs());
    code.intern(Kind::Op(if factor < 0 { Op::Sub } else { Op::Add }), Type::I32, &[total, term])
}

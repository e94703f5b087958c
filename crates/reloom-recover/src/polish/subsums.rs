//! Groups the terms that several indices share, so that they can become one temporary.
//!
//! `a * 64 + i * 8 + b` and `a * 64 + b + 3` become `(a * 64 + b) + i * 8` and `(a * 64 + b) + 3`.

use std::cmp::Reverse;

use reloom_analysis::{Code, Linear, Substitution, expressions_in};
use reloom_ir::tree::{Expr, Statement};
use reloom_ir::{Op, Type};
use rustc_hash::FxHashSet;

use super::subtractions::{self, Subtractions, Sum, append};

/// Every pair of sums is compared, so only this many distinct ones are.
const MOST_SUMS: usize = 96;
/// In names, numbers and operators. A longer one is no index.
const LONGEST_SUM: u32 = 400;
/// Each group costs a search of all pairs.
const MOST_GROUPS: usize = 24;
/// A longer value is likely to get a name of its own.
const NAMED_SIZE: u32 = 5;
/// What declaring a temporary costs, in names and operators.
const DECLARATION: i64 = 3;

pub fn group(code: &mut Code, statements: &mut [Statement]) {
    let mut grouping = Grouping { sums: whole_sums(code, statements), ..Grouping::default() };
    grouping.find_groups(code);
    // Sums hold smaller sums in their atoms, and those have lower ids.
    let mut done = Substitution::default();
    for sum in &grouping.sums {
        let (old, is_early) = (sum.written, sum.is_index && grouping.must_subtract_early(code, &sum.terms));
        if is_early || sum.terms.atoms().any(|it| grouping.groups.contains(&it)) {
            let grouped = grouping.write(code, &sum.terms, is_early);
            let new =
                code.map_operands(grouped, |code, it| if it == old { it } else { code.substitute(it, &mut done) });
            done.insert(old, code.inherit(old, new));
            done.get_or_insert(grouped, new);
        }
    }
    code.substitute_all(statements, &mut done);
}

fn whole_sums(code: &mut Code, statements: &[Statement]) -> Vec<Sum> {
    let roots = expressions_in(statements);
    let nodes = code.reachable(roots.iter().copied());
    let indices = subtractions::indices(code, &roots, &nodes);
    let is_sum = |code: &Code, it: Expr| code.ty(it) == Type::I32 && matches!(code.op_of(it), Some(Op::Add | Op::Sub));
    let outer = nodes.iter().filter(|&&it| !is_sum(code, it)).flat_map(|&it| code[it].operands.clone());
    let whole: FxHashSet<Expr> = outer.chain(roots).filter(|&it| is_sum(code, it)).collect();
    let mut sums = Vec::new();
    for written in nodes.into_iter().filter(|it| whole.contains(it)) {
        if code.size(written) <= LONGEST_SUM {
            let terms = terms(code, written);
            let is_index = indices.contains(&written) && code.is_plain_index(&terms);
            let terms = if is_index { subtractions::multiplied_out(code, terms) } else { terms };
            sums.push(Sum { written, terms, is_index, may_share: code.is_index_like(written) });
        }
    }
    sums
}

#[derive(Default)]
struct Grouping {
    sums: Vec<Sum>,
    groups: Vec<Expr>,
    subtractions: Subtractions,
}

impl Grouping {
    fn find_groups(&mut self, code: &mut Code) {
        let mut tried = Vec::new();
        while tried.len() < MOST_GROUPS
            && let Some(best) = best_group(code, &self.sums, &tried)
        {
            self.take_out(code, &best);
            tried.push(best);
        }
    }

    /// A group that may be larger than the indices which hold it takes in the most that they subtract.
    fn take_out(&mut self, code: &mut Code, terms: &Linear) {
        let may_overflow = self.subtractions.may_overflow(code, terms, &self.sums);
        let holders = self.sums.iter().filter(|it| may_overflow && it.is_index && multiple(it, terms) == Some(1));
        let group = terms.clone().shifted(holders.map(|it| it.terms.constant).fold(0, i128::min));
        let atom = self.write(code, &group, may_overflow && self.subtractions.occur_in(&group));
        for sum in &mut self.sums {
            let Some(factor) = multiple(sum, &group) else { continue };
            let rest = sum.terms.clone().plus(&group, -factor);
            if !(may_overflow && sum.is_index && self.subtractions.occur_in(&rest)) {
                sum.terms = rest.plus(&Linear::atom(atom), factor);
            }
        }
        self.subtractions.add_group(atom, &group);
        self.groups.push(atom);
    }

    fn must_subtract_early(&self, code: &mut Code, sum: &Linear) -> bool {
        self.subtractions.occur_in(sum) && self.subtractions.may_overflow(code, sum, &self.sums)
    }

    /// Groups go first, so that no brackets are needed round one that gets no temporary.
    fn write(&self, code: &mut Code, sum: &Linear, is_early: bool) -> Expr {
        let leads =
            |&(atom, factor): &(Expr, i128)| factor == 1 && self.groups.contains(&atom) && code.size(atom) > NAMED_SIZE;
        let lowered = sum.terms().find(|&(atom, factor)| factor > 0 && self.subtractions.is_group(atom));
        let first = lowered.or_else(|| sum.terms().find(leads));
        if first.is_none() && !is_early {
            return code.spell_terms(sum, Type::I32);
        }
        let mut ordered: Vec<_> = sum.terms().collect();
        ordered.sort_by_key(|&term @ (atom, factor)| {
            let is_product = code.op_of(atom) == Some(Op::Mul);
            (Some(term) != first, factor < 0, !(is_early && is_product), Reverse(factor.abs()), code.rank(atom))
        });
        if is_early {
            return subtractions::write_early(code, &ordered, sum.constant);
        }
        let start = code.scale(ordered[0].0, ordered[0].1);
        let total = ordered[1..].iter().fold(start, |total, &(atom, factor)| append(code, total, atom, factor));
        code.offset(total, sum.constant)
    }
}

/// The terms as they are written.
fn terms(code: &Code, expr: Expr) -> Linear {
    match (code.op_of(expr), &code[expr].operands[..]) {
        (Some(Op::Constant(_)), _) => code.as_signed(expr).unwrap_or(0).into(),
        (Some(Op::Add), &[a, b]) => terms(code, a).plus(&terms(code, b), 1),
        (Some(Op::Sub), &[a, b]) => terms(code, a).minus(&terms(code, b)),
        (Some(Op::Mul), &[a, b]) if code.as_bits(b).is_some() => Linear::atom(a).times(code.as_signed(b).unwrap_or(0)),
        _ => Linear::atom(expr),
    }
}

fn multiple(sum: &Sum, group: &Linear) -> Option<i128> {
    let (atom, unit) = group.terms().next().filter(|_| sum.may_share)?;
    let factor = sum.terms.factor_of(atom) / unit;
    (factor != 0 && group.terms().all(|(atom, own)| sum.terms.factor_of(atom) == own * factor)).then_some(factor)
}

fn best_group(code: &Code, sums: &[Sum], tried: &[Linear]) -> Option<Linear> {
    let mut distinct: Vec<Linear> = Vec::new();
    for sum in sums.iter().filter(|it| it.may_share && it.terms.terms().len() > 1).map(|it| it.terms.without_constant())
    {
        if distinct.len() < MOST_SUMS && !distinct.contains(&sum) {
            distinct.push(sum);
        }
    }
    let mut candidates = distinct.clone();
    let mut seen: FxHashSet<Linear> = distinct.iter().cloned().collect();
    for (at, first) in distinct.iter().enumerate() {
        let common = distinct[..at].iter().map(|second| first.only(|atom, factor| second.factor_of(atom) == factor));
        candidates.extend(common.filter(|it| it.terms().len() > 1 && seen.insert(it.clone())));
    }
    let saving = |group: &Linear| {
        let size: u32 = group
            .terms()
            .map(|(atom, factor)| code.size(atom).min(NAMED_SIZE) + if factor.abs() == 1 { 1 } else { 3 })
            .sum::<u32>()
            - 1;
        let uses = sums.iter().filter(|sum| multiple(sum, group).is_some()).count() as i64;
        (uses - 1) * i64::from(size) - uses - DECLARATION
    };
    candidates
        .into_iter()
        .filter(|it| !tried.contains(it))
        .map(|it| (saving(&it), it))
        .filter(|&(saving, _)| saving >= 0)
        .rev()
        .max_by_key(|&(saving, _)| saving)
        .map(|(_, group)| group)
}

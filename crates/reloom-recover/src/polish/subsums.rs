//! Groups the terms that several indices share, so that they can become one temporary.
//!
//! `a * 64 + i * 8 + b` and `a * 64 + b + 3` become `(a * 64 + b) + i * 8` and `(a * 64 + b) + 3`.

use reloom_analysis::{Code, Linear, Substitution, expressions_in};
use reloom_ir::tree::{Expr, Kind, Statement};
use reloom_ir::{Op, Type};
use rustc_hash::FxHashSet;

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
    let roots = expressions_in(statements);
    let nodes = code.reachable(roots.iter().copied());
    let is_sum = |code: &Code, it: Expr| code.ty(it) == Type::I32 && matches!(code.op_of(it), Some(Op::Add | Op::Sub));
    let outer = nodes.iter().filter(|&&it| !is_sum(code, it)).flat_map(|&it| code[it].operands.clone());
    let whole: FxHashSet<Expr> = outer.chain(roots).filter(|&it| is_sum(code, it)).collect();
    let whole: Vec<Expr> = nodes
        .iter()
        .copied()
        .filter(|&it| whole.contains(&it) && code.size(it) <= LONGEST_SUM && code.is_index_like(it))
        .collect();
    let mut sums: Vec<Linear> = whole.iter().map(|&it| terms(code, it)).collect();
    let mut groups: Vec<Expr> = Vec::new();
    while groups.len() < MOST_GROUPS
        && let Some(best) = best_group(code, &sums)
    {
        let atom = write(code, &best, &groups);
        for sum in &mut sums {
            if let Some(factor) = multiple(sum, &best) {
                *sum = sum.clone().plus(&best, -factor).plus(&Linear::atom(atom), factor);
            }
        }
        groups.push(atom);
    }
    // Sums hold smaller sums in their atoms, and those have lower ids.
    let mut done = Substitution::default();
    for (&old, sum) in whole.iter().zip(&sums).filter(|it| it.1.atoms().any(|it| groups.contains(&it))) {
        let grouped = write(code, sum, &groups);
        let new = code.map_operands(grouped, |code, it| if it == old { it } else { code.substitute(it, &mut done) });
        done.insert(old, code.inherit(old, new));
        done.get_or_insert(grouped, new);
    }
    code.substitute_all(statements, &mut done);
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

/// Groups go first, so that no brackets are needed round one that gets no temporary.
fn write(code: &mut Code, sum: &Linear, groups: &[Expr]) -> Expr {
    let Some((first, _)) =
        sum.terms().find(|&(atom, factor)| factor == 1 && groups.contains(&atom) && code.size(atom) > NAMED_SIZE)
    else {
        return code.spell_terms(sum, Type::I32);
    };
    let mut rest: Vec<_> = sum.terms().filter(|&(atom, _)| atom != first).collect();
    rest.sort_by_key(|&(atom, factor)| (factor < 0, std::cmp::Reverse(factor.abs()), code.rank(atom)));
    let total = rest.into_iter().fold(first, |total, (atom, factor)| {
        let term = code.scale(atom, factor.abs());
        code.intern(Kind::Op(if factor < 0 { Op::Sub } else { Op::Add }), Type::I32, &[total, term])
    });
    code.offset(total, sum.constant)
}

fn multiple(sum: &Linear, group: &Linear) -> Option<i128> {
    let (atom, unit) = group.terms().next()?;
    let factor = sum.factor_of(atom) / unit;
    (factor != 0 && group.terms().all(|(atom, own)| sum.factor_of(atom) == own * factor)).then_some(factor)
}

fn best_group(code: &Code, sums: &[Linear]) -> Option<Linear> {
    let mut distinct: Vec<Linear> = Vec::new();
    for sum in sums.iter().filter(|it| it.terms().len() > 1).map(Linear::without_constant) {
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
        .map(|it| (saving(&it), it))
        .filter(|&(saving, _)| saving >= 0)
        .rev()
        .max_by_key(|&(saving, _)| saving)
        .map(|(_, group)| group)
}

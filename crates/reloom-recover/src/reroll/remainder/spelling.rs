//! The ways to write a plain loop, which differ only where something overflows. Which is right is left to the proof.

use reloom_analysis::{Code, Linear, Range, Substitution, assigned_in, expressions_in};
use reloom_ir::tree::{Expr, Kind, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::symbolic::Widths;

/// Rewrites a loop between two assignments, and says how its indices are to be compared. Nothing if it does not apply.
type Spelling = fn(&mut Code, &mut [Statement]) -> Option<Widths>;

/// The plainest first.
pub(super) const SPELLINGS: [Spelling; 5] = [
    restart,
    |_, _| Some(Widths::AsWritten),
    widen_counter,
    |code, rolled| restart(code, rolled).and_then(|_| widen_indices(code, rolled)),
    widen_indices,
];

fn plain_loop(rolled: &mut [Statement]) -> &mut Loop {
    match &mut rolled[1].kind {
        StatementKind::Loop(it) => it,
        _ => unreachable!("the loop stands between two assignments"),
    }
}

/// With a counter that starts where its index does.
fn restart(code: &mut Code, rolled: &mut [Statement]) -> Option<Widths> {
    let read_after = code.variables_in(rolled[2].expressions());
    let it = plain_loop(rolled);
    let (counter, _) = it.step.filter(|(it, _)| !read_after.contains(it))?;
    *it = crate::loops::restart::restarted(code, it, counter, true)?;
    Some(Widths::AsWritten)
}

/// Makes the counter a `long`. The unrolled code may count its iterations, and so never make a last step that overflows.
fn widen_counter(code: &mut Code, rolled: &mut [Statement]) -> Option<Widths> {
    let it = plain_loop(rolled);
    let ((counter, start), (_, next), test) = (it.start?, it.step?, it.condition?);
    let op @ Op::Compare(relation @ (Relation::Lt | Relation::Le), sign) = code.op_of(test)? else { return None };
    let ([tested, bound], read) = (code.operands_of(test, op)?, code.read(counter));
    let step = code.sum(next).minus(&Linear::atom(read));
    if tested != read || code.ty(read) != Type::I32 || step.as_constant() == Some(1) {
        return None;
    }
    let (wide, step) = (code.variable(Type::I64), code.spell(&step, Type::I32));
    let (value, step) = (code.read(wide), code.resize(step, Type::I64, Sign::Unsigned));
    let [start, bound] = [start, bound].map(|it| code.resize(it, Type::I64, sign));
    (it.start, it.step) = (Some((wide, start)), Some((wide, code.binary(Op::Add, value, step))));
    it.condition = Some(code.compare(relation, Sign::Signed, value, bound));
    let narrow = code.resize(value, Type::I32, sign);
    code.substitute_all(rolled, &mut Substitution::from_iter([(read, narrow)]));
    Some(Widths::AsWritten)
}

/// Computes in 64 bits each index that moves, as other copies may have.
fn widen_indices(code: &mut Code, rolled: &mut [Statement]) -> Option<Widths> {
    let it = plain_loop(rolled);
    let (mut varying, mut wide) = (assigned_in(&it.body), Substitution::default());
    varying.extend(it.step.map(|(counter, _)| counter));
    for element in code.reachable(expressions_in(&it.body)) {
        let (kind @ Kind::Element(_), &[base, index]) = (code[element].kind, &code[element].operands[..]) else {
            continue;
        };
        let index = if code.ty(index) == Type::I64 { code.sum(index) } else { code.exact_sum(index, Sign::Signed) };
        let mut whole = Linear::from(index.constant);
        for (atom, factor) in index.terms() {
            let mut product = Linear::from(factor);
            for part in code.factors(atom) {
                let value = long_value(code, part, &varying).unwrap_or_else(|| Linear::atom(part));
                product = code.product(&product, &value, Type::I64);
            }
            whole = whole.plus(&product, 1);
        }
        if whole != index && code.mentions(element, &varying) {
            let index = code.spell_index(&whole);
            wide.insert(element, code.make(kind, code.ty(element), &[base, index]));
        }
    }
    let has_changed = !wide.is_empty();
    code.substitute_all(&mut it.body, &mut wide);
    code.normalize_all(&mut it.body);
    let addresses = code.accesses(&it.body).into_iter().map(|it| it.address);
    let wrapped: Vec<_> = code.reachable(addresses).into_iter().filter_map(|it| code.as_wrapped(it)).collect();
    let may_wrap = |(word, sign): (Expr, Sign)| match sign {
        // A loaded word is extended in every copy alike.
        Sign::Unsigned => !matches!(code[word].kind, Kind::Load(_)) && code.mentions(word, &varying),
        // The low word of a `long` counter is no `int` of the input's, so nothing keeps it from wrapping.
        Sign::Signed => {
            let parts: Vec<Expr> = code.sum(word).atoms().flat_map(|it| code.factors(it)).collect();
            parts.into_iter().any(|it| code.op_of(it) == Some(Op::Truncate) && code.mentions(it, &varying))
        }
    };
    match wrapped.into_iter().any(may_wrap) || code.options.exact {
        true => has_changed.then_some(Widths::AsWritten),
        false => Some(Widths::Long),
    }
}

/// What a sign-extended word of an index is if it does not wrap as it moves. What it starts from may still have wrapped.
fn long_value(code: &mut Code, atom: Expr, varying: &FxHashSet<Variable>) -> Option<Linear> {
    let (word, Sign::Signed) = code.as_wrapped(atom).filter(|&(it, _)| code.ty(it) == Type::I32)? else { return None };
    let sum = code.sum(word);
    if !code.is_scaled_modestly(&sum) {
        return None;
    }
    let moving = sum.only(|it, _| code.mentions(it, varying));
    if !moving.is_constant() && code.true_value(atom).is_some() {
        return Some(sum);
    }
    let rest = sum.minus(&moving);
    // A compiler scales a stride, and may subtract the negation of an index.
    let scale = match rest.factors().all(|it| it < 0) && rest.constant <= 0 {
        _ if rest.constant == 0
            && let Some((_, factor)) = rest.sole_term() =>
        {
            factor
        }
        true => -1,
        false => 1,
    };
    let start = code.spell(&rest.divided(scale)?, Type::I32);
    Some(code.exact_sum(start, Sign::Signed).times(scale).plus(&moving, 1))
}

/// Gives the proved loop a counter of its own, with the range that the proof has shown.
pub(super) fn own_counter(code: &mut Code, rolled: &mut [Statement]) -> Option<()> {
    let it = plain_loop(rolled);
    let ((old, start), (_, next), test) = (it.start?, it.step?, it.condition?);
    let (read, new) = (code.read(old), code.variable_for(start));
    let step = code.sum(next).minus(&Linear::atom(read)).wrapped(code.ty(read));
    let is_signed = matches!(code.op_of(test), Some(Op::Compare(_, Sign::Signed)));
    let slack = code.as_inequality(test).filter(|it| is_signed && it.factor_of(read) != 0);
    code.mark_counter(new);
    if slack.is_some() && code[test].operands.contains(&read) || code.range_of_variable(old).is_some() && is_signed {
        // The proof takes a stride that is not constant as unsigned, and has shown that adding it never overflows.
        let rises = slack.as_ref().is_some_and(|it| it.factor_of(read) < 0);
        code.set_range_from(new, start, &if rises { 1.into() } else { step });
    }
    let is_read_after = code.variables_in(rolled[2].expressions()).contains(&old);
    if let (Some(slack), Some(range)) = (slack, code.range_of_variable(new))
        && slack.factor_of(read) == -1
        && !is_read_after
        && code.as_variable(start).is_none()
    {
        let last = code.range_of_sum(&slack.plus(&Linear::atom(read), 1)).high;
        code.set_range(new, Some(range.intersect(Range { high: last, ..range }).unwrap_or(range)));
    }
    let results = rolled[2].targets();
    code.rename(rolled, &FxHashMap::from_iter([(old, new)]));
    rolled[2].targets_mut().into_iter().zip(results).for_each(|(target, result)| *target = result);
    Some(())
}

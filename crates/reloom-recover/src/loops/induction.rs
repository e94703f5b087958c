//! Undoes strength reduction: variables that step together become expressions of one counter.
//!
//! `do { *p = 0; p += 4; left -= 1; } while (left != 0)` becomes `for (i = 0; i < n; ++i) start[i] = 0`.

use reloom_ir::tree::{Expr, Loop, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::algebra::{Linear, Overflow, Range};
use crate::code::{Code, Substitution};

const MOST_SIMULATED: i128 = 2048;

#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub variable: Variable,
    pub start: Expr,
    pub next: Expr,
}

#[derive(Default)]
pub(super) struct Counted {
    /// The loop without its body, if it now has a new counter.
    pub header: Option<Loop>,
    /// The variables that are no longer needed, in terms of the counter.
    pub closed_forms: FxHashMap<Variable, Expr>,
    /// A new counter, and its value during the last iteration.
    pub last: Option<(Expr, Expr)>,
}

/// What each iteration adds to the variable, if that is always the same.
pub(super) fn step_of(code: &mut Code, it: &Carried, varying: &FxHashSet<Variable>) -> Option<Linear> {
    let own = code.read(it.variable);
    if !code.ty(own).is_integer() || code.size(it.next) > 400 {
        return None;
    }
    let overflow = if code.is_pointer(own) { code.index_overflow() } else { Overflow::Wraps };
    let step = code.sum(it.next, overflow).minus(&code.sum(own, overflow)).wrapped(code.ty(own));
    step.terms.iter().all(|term| !code.mentions(term.0, varying) && !code.summary(term.0).has_load).then_some(step)
}

/// Tells the algebra about the variable that replaces a carried one.
pub(super) fn carry_over_knowledge(
    code: &mut Code,
    it: &Carried,
    new: Variable,
    stays: Expr,
    varying: &FxHashSet<Variable>,
) {
    let (old, read) = (code.read(it.variable), code.read(new));
    if code.pointers.contains(&old) {
        code.pointers.insert(read);
    } else if code.algebra.counters.contains(&it.variable) {
        code.algebra.counters.insert(new);
        let is_bounded = |code: &mut Code| signed_bound(code, stays, old).is_some_and(|factor| factor < 0);
        if !code.options.exact
            && step_of(code, it, varying).is_some_and(|step| code.range_of_sum(&step).low >= 0)
            && is_bounded(code)
        {
            let start = code.index_sum(it.start);
            let low = code.range_of_sum(&start).low;
            code.algebra
                .ranges
                .extend((low >= 0).then(|| (new, Range { low: 0, ..Range::of(code.tree.variables[new].ty) })));
        }
    }
}

/// An unsigned bound on a counter that starts small and rises, as the signed one that it equals.
pub(super) fn signed_test(
    code: &mut Code,
    carried: &[Carried],
    stays: Expr,
    varying: &FxHashSet<Variable>,
) -> Option<Expr> {
    let Op::Compare(relation @ (Relation::Lt | Relation::Le), Sign::Unsigned) = code.op_of(stays)? else { return None };
    let ([tested, bound], modest) =
        (code.operands_of(stays, Op::Compare(relation, Sign::Unsigned))?, Range::below(1 << 29));
    let it = carried.iter().find(|it| it.next == tested || code.as_variable(tested) == Some(it.variable))?;
    let (step, start) = (step_of(code, it, varying)?, code.sum(it.start, Overflow::Wraps));
    let is_modest =
        [code.range_of_sum(&step), code.range_of_sum(&start), code.range(bound)].iter().all(|it| it.is_within(modest));
    (is_modest && code.ty(tested) == Type::I32).then(|| code.compare(relation, Sign::Signed, tested, bound))
}

/// The variable's factor in a signed comparison that keeps the loop going.
fn signed_bound(code: &mut Code, stays: Expr, variable: Expr) -> Option<i128> {
    let signed =
        code.conjuncts(stays).into_iter().filter(|&it| matches!(code.op_of(it), Some(Op::Compare(_, Sign::Signed))));
    signed
        .collect::<Vec<_>>()
        .into_iter()
        .find_map(|it| Some(code.as_inequality(it)?.factor_of(variable)).filter(|&it| it != 0))
}

pub(super) fn reduce(
    code: &mut Code,
    carried: &[Carried],
    stays: Expr,
    varying: &FxHashSet<Variable>,
    may_count: bool,
) -> Counted {
    let mut stepping: Vec<(Carried, Linear)> = Vec::new();
    for it in carried {
        let own = code.read(it.variable);
        if (code.is_pointer(own) || code.is_index_like(own)) && !code.mentions(it.start, varying) {
            stepping.extend(step_of(code, it, varying).map(|step| (*it, step)));
        }
    }
    let counted = may_count.then(|| new_counter(code, &stepping, stays, varying)).flatten();
    let mut counted = counted.or_else(|| existing_counter(code, &stepping, stays)).unwrap_or_default();
    let mut forms: Substitution = counted.closed_forms.iter().map(|(&it, &form)| (code.read(it), form)).collect();
    for it in carried.iter().filter(|it| stepping.iter().all(|other| other.0.variable != it.variable)) {
        let form = lagging(code, it, &stepping, varying).map(|form| code.substitute(form, &mut forms));
        counted.closed_forms.extend(form.map(|form| (it.variable, form)));
    }
    (0..counted.closed_forms.len()).for_each(|_| code.count("induction variable"));
    counted
}

/// A variable that each iteration computes for the next from the stepping ones, as a function of those.
fn lagging(
    code: &mut Code,
    it: &Carried,
    stepping: &[(Carried, Linear)],
    varying: &FxHashSet<Variable>,
) -> Option<Expr> {
    let is_stepping = |variable: &Variable| stepping.iter().any(|it| it.0.variable == *variable);
    let inputs = code.variables_in([it.next]);
    let applies = code.ty(it.next) == Type::I32
        && inputs.iter().any(is_stepping)
        && inputs.iter().all(|it| is_stepping(it) || !varying.contains(it));
    (applies && code.is_index_like(it.next) && !code.mentions(it.start, varying)).then_some(())?;
    let (mut earlier, mut starts) = (Substitution::default(), Substitution::default());
    for (other, step) in stepping {
        let read = code.read(other.variable);
        let step = code.spell(step, code.ty(read));
        earlier.insert(read, code.binary(Op::Sub, read, step));
        starts.insert(read, other.start);
    }
    let form = code.substitute(it.next, &mut earlier);
    let first = code.substitute(form, &mut starts);
    (code.sum(first, Overflow::Wraps) == code.sum(it.start, Overflow::Wraps)).then_some(form)
}

/// `start + amount`, where the amount is `step * trips`.
fn advanced(code: &mut Code, start: Expr, step: &Linear, trips: &Linear) -> Expr {
    let is_narrow =
        step.terms.iter().all(|it| code.ty(it.0) == Type::I32) && (!code.options.exact || step.terms.is_empty());
    if code.ty(start) != Type::I64 {
        let amount = code.product(step, trips, Type::I32);
        let amount = code.spell(&amount, code.ty(start));
        return code.binary(Op::Add, start, amount);
    }
    let size = crate::algebra::gcd(crate::algebra::gcd(step.stride(), step.constant), 1 << 16);
    let step = step.divided(size).expect("the size divides the step");
    let amount = code.product(&step, trips, if is_narrow { Type::I32 } else { Type::I64 });
    let index = code.spell_index(&amount, code.index_overflow());
    code.element(start, size as u32, index)
}

/// By trying the test at each iteration, where all that it reads starts at a constant and steps by one.
fn simulated_trips(code: &mut Code, stepping: &[(Carried, Linear)], stays: Expr) -> Option<i128> {
    let column = |leaf: Expr| {
        let (it, step) = stepping.iter().find(|it| code.as_variable(leaf) == Some(it.0.variable))?;
        let (start, step) = (code.as_signed(it.start)?, step.as_constant()?);
        Some((leaf, (0..MOST_SIMULATED).map(|trip| (start + step * trip) as u64 & code.ty(leaf).mask()).collect()))
    };
    let columns: Vec<_> = code.leaves([stays]).into_iter().map(column).collect::<Option<_>>()?;
    code.tabulate(stays, &columns)?.iter().position(|&it| it == 0).map(|it| it as i128 + 1)
}

/// `(end, unit)` such that a counter from zero, by `unit`, reaches `end` when two stepping values meet or cross.
fn solved_trips(
    code: &mut Code,
    stepping: &[(Carried, Linear)],
    stays: Expr,
    varying: &FxHashSet<Variable>,
) -> Option<(Linear, i128)> {
    let Op::Compare(relation, sign) = code.op_of(stays)? else { return None };
    let operands = code[stays].operands.clone();
    let ty = code.ty(operands[0]);
    let mut starts: Substitution = stepping.iter().map(|it| (code.read(it.0.variable), it.0.start)).collect();
    let mut sides = Vec::new();
    for &side in &operands {
        let (sum, mut slope) = (code.sum(side, Overflow::Wraps), Linear::default());
        let mut fixed = sum.clone();
        for (it, step) in stepping {
            let own = code.read(it.variable);
            fixed.add_term(own, -sum.factor_of(own));
            slope = slope.plus(step, sum.factor_of(own));
        }
        fixed.terms.iter().all(|it| !code.mentions(it.0, varying) && !code.summary(it.0).has_load).then_some(())?;
        let first = code.substitute(side, &mut starts);
        sides.push((code.sum(first, Overflow::Wraps), slope.wrapped(ty).as_constant()?));
    }
    let (gap, slope) = (sides[0].0.clone().minus(&sides[1].0).wrapped(ty), sides[0].1 - sides[1].1);
    let (end, unit) = match relation {
        _ if slope == 0 => return None,
        Relation::Ne => (gap.times(-slope.signum()).shifted(slope.abs()), slope.abs()),
        _ => {
            // The count may be the same from either end of a range of starts, as for `i = tid; i < 256; i += 64`.
            let range = code.range_of_sum(&sides[0].0);
            let [fewest, most] = [range.low, range.high]
                .map(|start| constant_trips(&[(start.into(), sides[0].1), sides[1].clone()], relation, sign, ty));
            let is_narrow = range.high - range.low < slope.abs()
                && (range.low >= 0 || sign == Sign::Signed || range.low == range.high);
            (fewest.filter(|_| is_narrow && fewest == most)?.into(), 1)
        }
    };
    (ty == Type::I32 || end.terms.is_empty()).then_some((end, unit))
}

/// For a loop that runs a constant number of times, or until two stepping values meet.
fn new_counter(
    code: &mut Code,
    stepping: &[(Carried, Linear)],
    stays: Expr,
    varying: &FxHashSet<Variable>,
) -> Option<Counted> {
    let solved = solved_trips(code, stepping, stays, varying);
    let (mut end, mut unit) = solved.or_else(|| Some((simulated_trips(code, stepping, stays)?.into(), 1)))?;
    // A count that was rounded down to whole rounds of an unrolled loop keeps its unit.
    let is_rounded = end.terms.iter().any(|it| matches!(code.op_of(it.0), Some(Op::Div(_))));
    if let Some(trips) = end.divided(unit).filter(|_| !is_rounded) {
        (end, unit) = (trips, 1);
    }
    let limit = i128::from(i32::MAX);
    let range = match end.as_constant() {
        Some(trips) => Some(Range::below(trips)).filter(|_| unit == 1 && (1..limit).contains(&trips))?,
        None => Some(Range::below(limit)).filter(|_| !code.options.exact)?,
    };
    let counter = code.counter(Type::I32, range);
    let read = code.read(counter);
    let each = |(it, step): &(Carried, Linear)| {
        Some((it.variable, advanced(code, it.start, &step.divided(unit)?, &Linear::atom(read))))
    };
    let closed_forms = stepping.iter().filter_map(each).collect();
    let (last, end) = (code.spell(&end.clone().shifted(-unit), Type::I32), code.spell(&end, Type::I32));
    Some(Counted {
        header: Some(code.counted_loop(counter, end, unit, Vec::new())),
        closed_forms,
        last: Some((read, last)),
    })
}

/// For an ordering between two values, each given at the first test and with its step.
fn constant_trips(sides: &[(Linear, i128)], relation: Relation, sign: Sign, ty: Type) -> Option<i128> {
    let [a, b] = [0, 1].map(|it| sides[it].0.as_constant().map(|value| ty.number(value as u64, sign)));
    let (a, b, slope) = (a?, b?, sides[0].1 - sides[1].1);
    let estimate = ((b - a) / slope).max(0);
    let holds = |test: i128| relation.holds(a + sides[0].1 * test, b + sides[1].1 * test);
    let failing = if holds(0) { (estimate..estimate + 3).find(|&test| !holds(test) && holds(test - 1))? } else { 0 };
    let fits = |start: i128, step: i128| Range::just(start + step * failing).is_within(Range::of_sign(ty, sign));
    (relation != Relation::Eq && fits(a, sides[0].1) && fits(b, sides[1].1)).then_some(failing + 1)
}

/// For a loop that tests one of its stepping variables, of which the others are multiples.
fn existing_counter(code: &mut Code, stepping: &[(Carried, Linear)], stays: Expr) -> Option<Counted> {
    let (main, main_step) = stepping.iter().find(|it| {
        let own = code.read(it.0.variable);
        code.ty(own) == Type::I32
            && !code.is_pointer(own)
            && (signed_bound(code, stays, own).is_some()
                || matches!(code.op_of(stays), Some(Op::Compare(Relation::Lt, _)))
                    && code[stays].operands[0] == it.0.next)
    })?;
    let own = code.read(main.variable);
    let distance = Linear::atom(own).minus(&code.exact_sum(main.start, Sign::Signed, code.index_overflow())?);
    let mut closed_forms = FxHashMap::default();
    for (it, step) in stepping.iter().filter(|it| it.0.variable != main.variable) {
        let ratio = match (main_step.as_constant(), main_step.terms.first()) {
            (Some(unit), _) => step.divided(unit),
            (None, first) => {
                let ratio = first.map_or(0, |&(atom, factor)| step.factor_of(atom) / factor);
                (main_step.times(ratio) == *step).then(|| ratio.into())
            }
        };
        if let Some(ratio) = ratio.filter(|_| !code.options.exact || code.ty(it.start) == Type::I32) {
            closed_forms.insert(it.variable, advanced(code, it.start, &ratio, &distance));
        }
    }
    Some(Counted { closed_forms, ..Counted::default() })
}

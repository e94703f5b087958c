//! Undoes strength reduction: variables that step together become expressions of one counter.
//!
//! `do { *p = 0; p += 4; left -= 1; } while (left != 0)` becomes `for (i = 0; i < n; ++i) start[i] = 0`.

use reloom_analysis::{Code, Known, Linear, Range, Substitution};
use reloom_ir::tree::{Expr, Loop, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// A test is tried at each iteration up to this many.
const MOST_SIMULATED: i128 = 2048;
/// In names, numbers and operators. Anything longer is no plain step.
const LONGEST_STEP: u32 = 400;
/// A start, a step and a bound below this cannot add up to the sign bit.
const MODEST: i128 = 1 << 29;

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

/// What each iteration adds to the variable, modulo its width, if that is always the same.
pub fn step_of(code: &mut Code, variable: Variable, next: Expr, varying: &FxHashSet<Variable>) -> Option<Linear> {
    let own = code.read(variable);
    if !code.ty(own).is_integer() || code.size(next) > LONGEST_STEP {
        return None;
    }
    let step = code.sum(next).minus(&code.sum(own)).wrapped(code.ty(own));
    step.atoms().all(|atom| !code.mentions(atom, varying) && !code.summary(atom).has_load).then(|| step.clone())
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
        (code.operands_of(stays, Op::Compare(relation, Sign::Unsigned))?, Range::below(MODEST));
    let it = carried.iter().find(|it| it.next == tested || code.as_variable(tested) == Some(it.variable))?;
    let (step, start) = (step_of(code, it.variable, it.next, varying)?, code.sum(it.start));
    let is_modest =
        [code.range_of_sum(&step), code.range_of_sum(&start), code.range(bound)].iter().all(|it| it.is_within(modest));
    (is_modest && code.ty(tested) == Type::I32).then(|| code.compare(relation, Sign::Signed, tested, bound))
}

/// `known` holds on entering the loop, and is given if the loop may have a new counter.
pub(super) fn reduce(
    code: &mut Code,
    carried: &[Carried],
    stays: Expr,
    varying: &FxHashSet<Variable>,
    known: Option<&Known>,
) -> Counted {
    let mut stepping: Vec<(Carried, Linear)> = Vec::new();
    for it in carried {
        let own = code.read(it.variable);
        if (code.is_pointer(own) || code.is_index_like(own)) && !code.mentions(it.start, varying) {
            stepping.extend(step_of(code, it.variable, it.next, varying).map(|step| (*it, step)));
        }
    }
    let mut counted = known.and_then(|known| new_counter(code, &stepping, stays, varying, known)).unwrap_or_default();
    let mut forms: Substitution = counted.closed_forms.iter().map(|(&it, &form)| (code.read(it), form)).collect();
    for it in carried.iter().filter(|it| stepping.iter().all(|&(own, _)| own.variable != it.variable)) {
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
    let is_stepping = |variable: &Variable| stepping.iter().any(|&(own, _)| own.variable == *variable);
    let inputs = code.variables_in([it.next]);
    let applies = code.ty(it.next) == Type::I32
        && inputs.iter().any(is_stepping)
        && inputs.iter().all(|it| is_stepping(it) || !varying.contains(it));
    if !applies || !code.is_index_like(it.next) || code.mentions(it.start, varying) {
        return None;
    }
    let (mut earlier, mut starts) = (Substitution::default(), Substitution::default());
    for (other, step) in stepping {
        let read = code.read(other.variable);
        let step = code.spell(step, code.ty(read));
        earlier.insert(read, code.binary(Op::Sub, read, step));
        starts.insert(read, other.start);
    }
    let form = code.substitute(it.next, &mut earlier);
    let first = code.substitute(form, &mut starts);
    (code.sum(first) == code.sum(it.start)).then_some(form)
}

/// `start + step * trips`, at the width of `start`.
pub fn advanced(code: &mut Code, start: Expr, step: &Linear, trips: &Linear) -> Expr {
    let ty = code.ty(start);
    let [step, trips] = [step, trips].map(|it| code.modulo(it, ty.max(Type::I32)));
    let amount = code.product(&step, &trips, ty);
    let amount = code.spell(&amount, ty);
    code.binary(Op::Add, start, amount)
}

/// By trying the test at each iteration, where all that it reads starts at a constant and steps by one.
fn simulated_trips(code: &mut Code, stepping: &[(Carried, Linear)], stays: Expr) -> Option<i128> {
    let column = |leaf: Expr| {
        let (it, step) = stepping.iter().find(|&&(own, _)| code.as_variable(leaf) == Some(own.variable))?;
        let (start, step) = (code.as_signed(it.start)?, step.as_constant()?);
        Some((leaf, (0..MOST_SIMULATED).map(|trip| (start + step * trip) as u64 & code.ty(leaf).mask()).collect()))
    };
    let columns: Vec<_> = code.leaves([stays]).into_iter().map(column).collect::<Option<_>>()?;
    code.tabulate(stays, &columns)?.iter().position(|&it| it == 0).map(|it| it as i128 + 1)
}

/// The number of iterations: `end / unit`.
struct Trips {
    end: Linear,
    unit: i128,
    /// The reading of `end` that is not negative.
    sign: Sign,
    ty: Type,
}

/// For a loop that goes on until two stepping values meet, or cross after a constant number of steps.
fn solved_trips(
    code: &mut Code,
    stepping: &[(Carried, Linear)],
    stays: Expr,
    varying: &FxHashSet<Variable>,
    known: &Known,
) -> Option<Trips> {
    let op @ Op::Compare(relation, sign) = code.op_of(stays)? else { return None };
    let operands: [Expr; 2] = code.operands_of(stays, op)?;
    let ty = code.ty(operands[0]);
    let mut starts: Substitution = stepping.iter().map(|(it, _)| (code.read(it.variable), it.start)).collect();
    let [left, right] = operands.map(|side| {
        let (sum, mut slope) = (code.sum(side), Linear::default());
        let mut fixed = sum.clone();
        for (it, step) in stepping {
            let own = code.read(it.variable);
            // A narrower variable wraps before the sum does.
            if code.ty(own) == ty {
                fixed.add_term(own, -sum.factor_of(own));
                slope = slope.plus(step, sum.factor_of(own));
            }
        }
        let is_fixed = fixed.atoms().all(|atom| !code.mentions(atom, varying) && !code.summary(atom).has_load);
        let slope = slope.wrapped(ty).as_constant().filter(|_| is_fixed)?;
        Some((code.substitute(side, &mut starts), slope))
    });
    let ((left, left_slope), (right, right_slope)) = (left?, right?);
    let slope = Some(left_slope - right_slope).filter(|&it| it != 0)?;
    if relation == Relation::Ne {
        let gap = code.sum(left).minus(&code.sum(right));
        return until_equal(code, gap.times(-slope.signum()).shifted(slope.abs()).wrapped(ty), slope.abs(), ty, known);
    }
    // The count may be the same from either end of a range of starts, as for `i = tid; i < 256; i += 64`.
    let (first, bound) = (code.unwrapped_sum(left, sign)?, code.unwrapped_sum(right, sign)?.as_constant()?);
    let range = code.range_of_sum(&first);
    let [fewest, most] = [range.low, range.high]
        .map(|start| constant_trips([(start, left_slope), (bound, right_slope)], relation, sign, ty));
    let end = fewest.filter(|_| range.high - range.low < slope.abs() && fewest == most)?;
    Some(Trips { end: end.into(), unit: 1, sign: Sign::Signed, ty: Type::I32 })
}

/// For a count from zero, by `unit`, that stops when it is `end` modulo the type's width. The first test is at `unit`.
fn until_equal(code: &mut Code, end: Linear, unit: i128, ty: Type, known: &Known) -> Option<Trips> {
    let (sign, end) = [Sign::Signed, Sign::Unsigned].into_iter().find_map(|sign| {
        let end = known.value(code, &end, ty, sign);
        known.proves(code, &end.clone().shifted(-1)).then_some((sign, end))
    })?;
    // A count that steps over its end by a power of two never ends.
    let meets = end.divided(unit).is_some()
        || unit.count_ones() == 1 && (code.alignment(&end) >= unit || !code.options.exact && !end.is_constant());
    let is_word = ty != Type::I64 || code.fits(&end, Type::I32, Sign::Signed);
    meets.then_some(Trips { end, unit, sign, ty: if is_word { Type::I32 } else { ty } })
}

/// For a loop that runs a constant number of times, or until two stepping values meet.
fn new_counter(
    code: &mut Code,
    stepping: &[(Carried, Linear)],
    stays: Expr,
    varying: &FxHashSet<Variable>,
    known: &Known,
) -> Option<Counted> {
    let Trips { mut end, mut unit, sign, ty } = solved_trips(code, stepping, stays, varying, known).or_else(|| {
        Some(Trips { end: simulated_trips(code, stepping, stays)?.into(), unit: 1, sign: Sign::Signed, ty: Type::I32 })
    })?;
    // A count that was rounded down to whole rounds of an unrolled loop keeps its unit.
    let is_rounded = end.atoms().any(|atom| matches!(code.op_of(atom), Some(Op::Div(_))));
    if let Some(trips) = end.divided(unit).filter(|_| !is_rounded) {
        (end, unit) = (trips, 1);
    }
    let limit = Range::of(ty).high;
    let counter = match (end.as_constant(), sign) {
        (Some(trips), _) => {
            code.counter(ty, Some(Range::below(trips)).filter(|_| unit == 1 && (1..limit).contains(&trips))?)
        }
        (None, Sign::Signed) => code.counter(ty, Range::below(limit)),
        (None, Sign::Unsigned) => code.variable(ty),
    };
    code.mark_counter(counter);
    let read = code.read(counter);
    let trips = code.exact_sum(read, sign);
    let each =
        |(it, step): &(Carried, Linear)| Some((it.variable, advanced(code, it.start, &step.divided(unit)?, &trips)));
    let closed_forms = stepping.iter().filter_map(each).collect();
    let (last, end) = (code.spell(&end.clone().shifted(-unit), ty), code.spell(&end, ty));
    let condition = Some(code.compare(Relation::Lt, sign, read, end));
    let header = Loop { condition, ..code.counted_loop(counter, end, unit, Vec::new()) };
    Some(Counted { header: Some(header), closed_forms, last: Some((read, last)) })
}

/// For an ordering between two values, each given at the first test and with its step.
fn constant_trips(
    [(a, left), (b, right)]: [(i128, i128); 2],
    relation: Relation,
    sign: Sign,
    ty: Type,
) -> Option<i128> {
    let estimate = ((b - a) / (left - right)).max(0);
    let holds = |test: i128| relation.holds(a + left * test, b + right * test);
    let failing = if holds(0) { (estimate..estimate + 3).find(|&test| !holds(test) && holds(test - 1))? } else { 0 };
    let fits = |start: i128, step: i128| Range::just(start + step * failing).is_within(Range::of_sign(ty, sign));
    (relation != Relation::Eq && fits(a, left) && fits(b, right)).then_some(failing + 1)
}

//! Finds one iteration of the loop as it was written, in a remainder loop or at the start of an unrolled body.

use reloom_analysis::{Code, Linear, Range, Substitution, assign, assigned_in, expressions_in, has_jump};
use reloom_ir::tree::{Expr, Kind, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::FACTORS;
use crate::loops::rotate::entry_values;
use crate::origins::first_line;
use crate::symbolic::look_alike;

/// How many combinations of those values are compared with the unrolled body.
const MOST_GUESSES: usize = 48;
/// How many values are tried for each variable after the first copy.
const MOST_CANDIDATES: usize = 4;

/// One iteration of the loop as it was written.
#[derive(Clone)]
pub(super) struct Iteration {
    pub counter: Variable,
    pub step: Expr,
    pub body: Vec<Statement>,
    pub factor: usize,
    /// How far the bound must move, for each step of the counter, to give one more iteration.
    pub stride: i128,
    /// It is the body of a remainder loop.
    pub is_leftover: bool,
    /// The loop that it is from, without a body.
    pub header: Loop,
    /// Where remarks about the loop go.
    pub line: u32,
}

impl Iteration {
    /// With an `int` for a counter from zero that is unsigned, so that a signed guard can become its test.
    pub fn with_ranged_counter(&self, code: &mut Code) -> Self {
        let mut ranged = self.clone();
        if let Some((old, zero)) = self.header.start
            && (code.as_bits(zero), code.ty(zero)) == (Some(0), Type::I32)
            && code.range_of_variable(old).is_none()
        {
            ranged.counter = code.counter(Type::I32, Range::below(i32::MAX.into()));
            ranged.header.start = Some((ranged.counter, zero));
            code.rename(&mut ranged.body, &FxHashMap::from_iter([(old, ranged.counter)]));
            code.normalize_all(&mut ranged.body);
        }
        ranged
    }
}

/// The variable that the loop tests and steps, and its next value.
pub(super) fn counter_of(code: &Code, it: &Loop) -> Option<(Variable, Expr)> {
    let tested = code.variables_in(it.condition);
    it.step.or_else(|| match &it.body.last()?.kind {
        StatementKind::Assign(pairs) => {
            pairs.iter().copied().find(|&(target, _)| tested.contains(&target) && code.is_counter(target))
        }
        _ => None,
    })
}

/// The lesser side and the greater, whichever way round they are written.
pub(super) fn as_less(code: &Code, test: Expr) -> Option<([Expr; 2], Sign)> {
    match (code.op_of(test)?, &code[test].operands[..]) {
        (Op::Compare(Relation::Lt, sign), &[a, b]) | (Op::Compare(Relation::Gt, sign), &[b, a]) => Some(([a, b], sign)),
        _ => None,
    }
}

fn header_of(it: &Loop) -> Loop {
    Loop { body: Vec::new(), ..*it }
}

/// `left = k; do ... while (--left != 0)` as the `for` loop that it is unless `k` is 0, which the proof must rule out.
pub(super) fn counted_up(code: &mut Code, it: &Loop, before: &[Statement]) -> Option<Loop> {
    let (counter, next) = counter_of(code, it).filter(|_| it.tests_last)?;
    let (tested, 0) = code.with_constant(it.condition?, Op::Compare(Relation::Ne, Sign::Signed))? else { return None };
    let read = Some(code.read(counter)).filter(|&it| it == tested)?;
    let step = code.sum(next).minus(&Linear::atom(read)).as_constant().filter(|it| it.abs() == 1)?;
    let start = *entry_values(code, before).get(read)?;
    let (end, moved) = (code.sum(start).times(-step), code.scale(read, step));
    let (end, mut body) = (code.spell(&end, code.ty(read)), it.body.clone());
    if let Some(Statement { kind: StatementKind::Assign(pairs), .. }) = body.last_mut() {
        pairs.retain(|&(variable, _)| variable != counter);
    }
    let old_value = code.binary(Op::Add, start, moved);
    code.substitute_all(&mut body, &mut Substitution::from_iter([(read, old_value)]));
    Some(code.counted_loop(counter, end, 1, body))
}

/// The body of a loop that runs `n % factor` times, which is the original's as it stands.
pub(super) fn leftover_iteration(code: &mut Code, it: &Loop) -> Option<Iteration> {
    let ((counter, next), test) = (it.step?, it.condition?);
    let ([read, end], Sign::Signed) = as_less(code, test)? else { return None };
    let factor = code
        .with_constant(end, Op::And)
        .map(|(_, mask)| mask + 1)
        .or(code.with_constant(end, Op::Rem(Sign::Unsigned)).map(|(_, divisor)| divisor))? as usize;
    // With a stride that is not constant, only the main loop still has the test as it was written.
    let has_plain_stride = !code
        .reachable([end])
        .iter()
        .any(|&it| matches!(code.op_of(it), Some(Op::Div(_))) && code.as_bits(code[it].operands[1]).is_none());
    let is_plain = has_plain_stride
        && FACTORS.contains(&factor)
        && code.with_constant(next, Op::Add) == Some((read, 1))
        && !has_jump(&it.body);
    is_plain.then(|| Iteration {
        counter,
        step: code.constant(code.ty(read), 1),
        body: it.body.clone(),
        factor,
        stride: stride_of(code, end),
        is_leftover: true,
        header: header_of(it),
        line: first_line(code, &it.body),
    })
}

/// What the distance to the bound was divided by to give this trip count.
fn stride_of(code: &Code, count: Expr) -> i128 {
    let divisor = |it: Expr| match code.op_of(it)? {
        Op::Div(_) => code.as_signed(code[it].operands[1]),
        Op::Shr(_) => code.as_bits(code[it].operands[1]).filter(|&it| it < 16).map(|it| 1 << it),
        _ => None,
    };
    code.reachable([count]).into_iter().filter_map(divisor).find(|&it| it > 1).unwrap_or(1)
}

/// The first of `factor` copies that make up the loop's body.
pub(super) fn first_copy(code: &mut Code, it: &Loop, factor: usize) -> Option<Iteration> {
    let (counter, next) = counter_of(code, it).filter(|_| code.constant_trips(it).is_none() && !has_jump(&it.body))?;
    let (read, mut body) = (code.read(counter), it.body.clone());
    let step =
        code.sum(next).minus(&Linear::atom(read)).divided(factor as i128).filter(|it| it.factor_of(read) == 0)?;
    let step = code.spell(&step, code.ty(read));
    let mut updates = body
        .pop_if(|it| matches!(it.kind, StatementKind::Assign(_)))
        .map_or(Vec::new(), |it| it.targets().into_iter().zip(it.expressions()).collect());
    updates.retain(|&(target, _)| target != counter);
    // Each copy loads something that the others do not, if any load moves.
    let loads = code.tree.expressions.search_where(expressions_in(&it.body), |it| code.summary(it).has_load);
    let moving = loads
        .into_iter()
        .filter(|&it| matches!(code[it].kind, Kind::Load(_)) && code.variables_in([it]).contains(&counter));
    if !body.len().is_multiple_of(factor) || (1..factor).contains(&moving.count()) {
        return None;
    }
    let whole = [body.clone(), vec![StatementKind::Assign(updates.clone()).into()]].concat();
    let later = assigned_in(&body[body.len() / factor..]);
    body.truncate(body.len() / factor);
    let guesses: Vec<Vec<Expr>> =
        updates.iter().map(|&update| after_first_copy(code, update, &whole, &body, &later, factor)).collect();
    let outputs: Vec<Variable> = updates.iter().map(|&(target, _)| target).collect();
    let stride = if it.step.is_some() && it.start.is_some_and(|(_, start)| code.as_bits(start) == Some(0)) {
        stride_of(code, it.condition?)
    } else {
        1
    };
    let combinations = guesses.iter().fold(1usize, |all, it| all.saturating_mul(it.len()));
    (0..combinations.min(MOST_GUESSES)).find_map(|mut number| {
        let pick = |(&variable, guesses): (&Variable, &Vec<Expr>)| {
            let guess = guesses[number % guesses.len()];
            number /= guesses.len();
            (variable, guess)
        };
        let pairs: Vec<_> = outputs.iter().zip(&guesses).map(pick).collect();
        let body = [body.clone(), vec![StatementKind::Assign(pairs).into()]].concat();
        let advance = assign(counter, code.binary(Op::Add, read, step));
        let repeated: Vec<Statement> = (0..factor).flat_map(|_| body.iter().chain([&advance]).cloned()).collect();
        look_alike(code, [&whole, &repeated], &outputs).then_some(Iteration {
            counter,
            step,
            body,
            factor,
            stride,
            is_leftover: false,
            header: header_of(it),
            line: first_line(code, &it.body),
        })
    })
}

/// What a variable may hold after the first copy, likeliest first.
fn after_first_copy(
    code: &mut Code,
    (variable, next): (Variable, Expr),
    whole: &[Statement],
    first: &[Statement],
    later: &FxHashSet<Variable>,
    factor: usize,
) -> Vec<Expr> {
    let read = code.read(variable);
    if let Some(step) = code
        .ty(next)
        .is_integer()
        .then(|| code.sum(next).minus(&Linear::atom(read)))
        .filter(|it| it.factor_of(read) == 0)
        && let Some(step) =
            step.divided(factor as i128).filter(|it| it.atoms().all(|it| !code.mentions(it, &assigned_in(whole))))
    {
        let step = code.spell(&step, code.ty(next));
        return vec![code.binary(Op::Add, read, step)];
    }
    let root = |code: &Code, it: Expr| (code.op_of(it), code.ty(it), code.lanes(it));
    let own = assigned_in(first);
    let mut alike = code.reachable(expressions_in(whole));
    alike.retain(|&it| match code.as_variable(it) {
        _ if root(code, it) != root(code, next) || code.is_index_like(it) != code.is_index_like(next) => false,
        Some(variable) => own.contains(&variable),
        None => {
            code.op_of(it).is_none()
                || code.variables_in([it]).iter().any(|it| *it == variable || own.contains(it))
                || !code.variables_in([next]).contains(&variable)
        }
    });
    // Those on the way to the variable's next value are as many in each copy, so the first copy's last one is known.
    let path = code.reachable([next]);
    let on_path: Vec<Expr> = alike.iter().copied().filter(|it| path.contains(it)).collect();
    let likeliest = on_path.get((on_path.len() / factor).saturating_sub(1)).copied();
    alike.retain(|&it| !code.mentions(it, later));
    alike.sort_by_key(|&it| (Some(it) != likeliest, !on_path.contains(&it)));
    alike.truncate(MOST_CANDIDATES);
    alike
}

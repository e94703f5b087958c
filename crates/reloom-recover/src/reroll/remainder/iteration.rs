//! One iteration of the loop as it was written, and how a remainder loop gives it.

use reloom_analysis::{Code, Linear, Range, Substitution, assigned_in, has_jump};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::FxHashMap;

use super::FACTORS;
use super::surroundings::Values;
use crate::loops::induction::{advanced, step_of};
use crate::loops::rotate::entry_values;
use crate::origins::first_line;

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

    /// With a counter of the iterations, of which the old counter and each variable that steps evenly are functions.
    /// Gives those functions too.
    pub fn counted(&self, code: &mut Code, entry: &Values, stride: i128) -> Option<(Self, Substitution)> {
        let counter = code.counter(Type::I32, Range::below(i32::MAX.into()));
        let (count, mut body) = (Linear::atom(code.read(counter)), self.body.clone());
        let mut varying = assigned_in(&body);
        varying.insert(self.counter);
        let mut steps = vec![(self.counter, code.sum(self.step))];
        if let Some((Statement { kind: StatementKind::Assign(updates), .. }, work)) = body.split_last_mut() {
            let in_work = assigned_in(work);
            updates.retain(|&(variable, next)| {
                let is_free = code.is_index_like(next) && !in_work.contains(&variable) && entry.contains_key(&variable);
                let step = is_free.then(|| step_of(code, variable, next, &varying)).flatten();
                step.map(|it| steps.push((variable, it))).is_none()
            });
        }
        let mut values: Substitution = entry.iter().map(|(&variable, &value)| (code.read(variable), value)).collect();
        let mut forms = Substitution::default();
        for (variable, step) in steps {
            let own = self.header.start.filter(|&(started, _)| started == variable);
            let start = own.map(|(_, it)| code.substitute(it, &mut values)).or(entry.get(&variable).copied())?;
            let form = advanced(code, start, &step, &count);
            forms.insert(code.read(variable), form);
        }
        let mut steady = forms.clone();
        for (&variable, &value) in entry.iter().filter(|(it, _)| !varying.contains(it)) {
            steady.insert(code.read(variable), value);
        }
        code.substitute_all(&mut body, &mut steady);
        // The starts cancel where the copies counted from them.
        code.rewrite_all(&mut body, |code, it| {
            let is_moved =
                matches!(code.op_of(it), Some(Op::Add | Op::Sub)) && code.variables_in([it]).contains(&counter);
            let spelt = is_moved.then(|| code.sum(it)).map(|sum| code.spell(&sum, code.ty(it)));
            spelt.filter(|&spelt| code.size(spelt) < code.size(it)).unwrap_or(it)
        });
        code.normalize_all(&mut body);
        let header = Loop { start: Some((counter, code.int(0))), ..Loop::default() };
        Some((Self { counter, step: code.int(1), body, stride, header, ..*self }, forms))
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

pub(super) fn header_of(it: &Loop) -> Loop {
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
pub(super) fn stride_of(code: &Code, count: Expr) -> i128 {
    let divisor = |it: Expr| match code.op_of(it)? {
        Op::Div(_) => code.as_signed(code[it].operands[1]),
        Op::Shr(_) => code.as_bits(code[it].operands[1]).filter(|&it| it < 16).map(|it| 1 << it),
        _ => None,
    };
    code.reachable([count]).into_iter().filter_map(divisor).find(|&it| it > 1).unwrap_or(1)
}

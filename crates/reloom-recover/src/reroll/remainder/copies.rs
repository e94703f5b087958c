//! Finds one iteration at the start of an unrolled body: its statements, and what it leaves in each variable.

use reloom_analysis::{
    Code, ExprSet, Linear, Substitution, assign, assigned_in, definitions, expressions_in, has_jump,
};
use reloom_ir::Access;
use reloom_ir::tree::{Expr, Kind, Loop, Statement, StatementKind, Variable};
use rustc_hash::FxHashSet;

use super::iteration::{Iteration, counter_of, header_of, stride_of};
use crate::loops::rotate::entry_values;
use crate::origins::first_line;
use crate::symbolic::look_alike;

/// How many combinations of values for the variables are compared with the unrolled body.
const MOST_GUESSES: usize = 48;
/// How many values are tried for each variable.
const MOST_CANDIDATES: usize = 4;
/// The first copy may have this many statements more than its share, since the last one's are more often inlined.
const MOST_EXTRA: usize = 2;

/// An unrolled body, as its work and the assignment that ends it.
struct Unrolled<'a> {
    work: &'a [Statement],
    /// But for the counter's.
    updates: Vec<(Variable, Expr)>,
    factor: usize,
    /// What one copy adds to each variable that steps evenly, the counter first.
    steps: Vec<(Variable, Linear)>,
}

/// The first of `factor` copies that make up the loop's body. `before` leads into the loop.
pub(super) fn first_copy(code: &mut Code, it: &Loop, before: &[Statement], factor: usize) -> Option<Iteration> {
    let (counter, next) = counter_of(code, it).filter(|_| code.constant_trips(it).is_none() && !has_jump(&it.body))?;
    let read = code.read(counter);
    let (work, mut updates) = match it.body.split_last() {
        Some((Statement { kind: StatementKind::Assign(pairs), .. }, work)) => (work, pairs.clone()),
        _ => (&it.body[..], Vec::new()),
    };
    updates.retain(|&(target, _)| target != counter);
    let (mut steps, varying) = (vec![(counter, step_of_a_copy(code, read, next, factor)?)], assigned_in(&it.body));
    for &(variable, next) in updates.iter() {
        let read = code.read(variable);
        let step = code.ty(next).is_integer().then(|| step_of_a_copy(code, read, next, factor)).flatten();
        let is_steady = |it: &Linear| it.atoms().all(|it| !code.mentions(it, &varying));
        steps.extend(step.filter(is_steady).map(|it| (variable, it)));
    }
    // Each copy loads something that the others do not, if any load moves.
    let loads = code.tree.expressions.search_where(expressions_in(&it.body), |it| code.summary(it).has_load);
    let moving = loads.into_iter().filter_map(|it| match code[it].kind {
        Kind::Load(access) if code.variables_in([it]).contains(&counter) => Some(usize::from(access.lanes)),
        _ => None,
    });
    if (1..factor).contains(&moving.sum()) {
        return None;
    }
    // Copies may each have a variable of their own that starts one step further on.
    let entry = entry_values(code, before);
    let starts = steps.iter().filter_map(|&(variable, _)| Some((variable, *entry.get(code.read(variable))?)));
    let starts = Statement::from(StatementKind::Assign(starts.collect()));
    let (step, unrolled) = (code.spell(&steps[0].1, code.ty(read)), Unrolled { work, updates, factor, steps });
    let advance = assign(counter, code.binary(reloom_ir::Op::Add, read, step));

    let share = work.len().div_ceil(factor);
    let lengths = (share..=work.len().min(share + MOST_EXTRA)).filter(|&it| {
        count_effects(&work[..it]) * factor == count_effects(work) && (it == share || work.len() != share * factor)
    });
    let body = lengths.into_iter().find_map(|length| unrolled.copy_of_length(code, length, &starts, &advance))?;
    let counts_from_zero = it.step.is_some() && it.start.is_some_and(|(_, start)| code.as_bits(start) == Some(0));
    Some(Iteration {
        counter,
        step,
        body: with_own_lanes(code, body, &advance),
        factor,
        stride: if counts_from_zero { stride_of(code, it.condition?) } else { 1 },
        is_leftover: false,
        header: header_of(it),
        line: first_line(code, &it.body),
    })
}

fn count_effects(statements: &[Statement]) -> usize {
    let mut count = 0;
    Statement::walk(statements, &mut |it| count += usize::from(matches!(it.kind, StatementKind::Effect { .. })));
    count
}

impl Unrolled<'_> {
    /// The first `length` statements with an assignment that ends them, if repeating those looks like the whole.
    fn copy_of_length(
        &self,
        code: &mut Code,
        length: usize,
        starts: &Statement,
        advance: &Statement,
    ) -> Option<Vec<Statement>> {
        let ending = StatementKind::Assign(self.updates.clone()).into();
        let whole = [std::slice::from_ref(starts), self.work, &[ending]].concat();
        let guesses: Vec<Vec<Expr>> = self.updates.iter().map(|&it| self.after_first_copy(code, it, length)).collect();
        let outputs: Vec<Variable> = self.updates.iter().map(|&(target, _)| target).collect();
        let combinations = guesses.iter().fold(1usize, |all, it| all.saturating_mul(it.len()));
        (0..combinations.min(MOST_GUESSES)).find_map(|mut number| {
            let pick = |(&variable, guesses): (&Variable, &Vec<Expr>)| {
                let guess = guesses[number % guesses.len()];
                number /= guesses.len();
                (variable, guess)
            };
            let ending = StatementKind::Assign(outputs.iter().zip(&guesses).map(pick).collect()).into();
            let body = [&self.work[..length], &[ending]].concat();
            let copies = (0..self.factor).flat_map(|_| body.iter().chain([advance]));
            let repeated: Vec<Statement> = [starts].into_iter().chain(copies).cloned().collect();
            look_alike(code, [&whole, &repeated], &outputs).then_some(body)
        })
    }

    /// What a variable may hold after a first copy of `length` statements, likeliest first.
    fn after_first_copy(&self, code: &mut Code, (variable, next): (Variable, Expr), length: usize) -> Vec<Expr> {
        let read = code.read(variable);
        let is_stepping = |variable: &Variable| self.steps.iter().any(|(it, _)| it == variable);
        if is_stepping(&variable) {
            return vec![self.stepped(code, read, 1)];
        } else if !code.summary(next).has_load && code.variables_in([next]).iter().any(is_stepping) && {
            let assigned = assigned_in(self.work);
            let is_data = |it: &Variable| assigned.contains(it) || self.updates.iter().any(|(own, _)| own == it);
            code.variables_in([next]).iter().all(|it| is_stepping(it) || !is_data(it))
        } {
            return vec![self.stepped(code, next, 1 - self.factor as i128)];
        }
        let (own, later) = (assigned_in(&self.work[..length]), assigned_in(&self.work[length..]));
        let path = self.path(code, read, next);
        // A variable on the way to its next value, which the first copy hands to the second.
        let rest = expressions_in(&self.work[length..]).into_iter().chain([next]);
        let mut handed = code.variables_in(rest);
        handed.retain(|it| own.contains(it) && !later.contains(it));
        let mut handed: Vec<Expr> = handed.into_iter().map(|it| code.read(it)).collect();
        handed.retain(|&it| path.contains(it) && (code.ty(it), code.lanes(it)) == (code.ty(next), code.lanes(next)));
        if let ([_], Some(_)) = (&handed[..], code.as_variable(next)) {
            return handed;
        }

        let root = |code: &Code, it: Expr| (code.op_of(it), code.ty(it), code.lanes(it));
        let mut alike = code.reachable(expressions_in(self.work).into_iter().chain(self.updates.iter().map(|it| it.1)));
        alike.retain(|&it| match code.as_variable(it) {
            _ if root(code, it) != root(code, next) || code.is_index_like(it) != code.is_index_like(next) => false,
            Some(variable) => own.contains(&variable),
            None => {
                code.op_of(it).is_none()
                    || code.variables_in([it]).iter().any(|it| *it == variable || own.contains(it))
                    || !code.variables_in([next]).contains(&variable)
            }
        });
        // Those on the way are as many in each copy, so the first copy's last one is known.
        let below = code.reachable([next]);
        let mut on_path: Vec<Expr> = alike.iter().copied().filter(|&it| path.contains(it)).collect();
        if on_path.is_empty() {
            on_path = alike.iter().copied().filter(|it| below.contains(it)).collect();
        }
        let likeliest = on_path.get((on_path.len() / self.factor).saturating_sub(1)).copied();
        alike.retain(|&it| !code.mentions(it, &later) && !handed.contains(&it));
        alike.extend(&handed);
        alike.sort_by_key(|&it| (Some(it) != likeliest, !on_path.contains(&it) && !handed.contains(&it)));
        alike.truncate(MOST_CANDIDATES);
        alike
    }

    /// The value with each variable that steps evenly so many copies further on.
    fn stepped(&self, code: &mut Code, value: Expr, copies: i128) -> Expr {
        let mut moved = Substitution::default();
        for (variable, step) in &self.steps {
            let read = code.read(*variable);
            let amount = code.spell(&step.times(copies), code.ty(read));
            moved.insert(read, code.binary(reloom_ir::Op::Add, read, amount));
        }
        code.substitute(value, &mut moved)
    }

    /// The values through which `from` reaches `to`, across the assignments of the work.
    fn path(&self, code: &Code, from: Expr, to: Expr) -> ExprSet {
        let definitions = definitions(self.work);
        let inputs = |it: Expr| -> Vec<Expr> {
            let values = code.as_variable(it).and_then(|it| definitions.get(&it)).into_iter().flatten().flatten();
            code[it].operands.iter().chain(values).copied().collect()
        };
        let (mut pending, mut seen, mut edges) = (vec![to], FxHashSet::from_iter([to]), Vec::new());
        while let Some(user) = pending.pop() {
            for input in inputs(user) {
                edges.push((input, user));
                pending.extend(seen.insert(input).then_some(input));
            }
        }
        edges.sort_unstable();
        let (mut pending, mut path) = (vec![from], ExprSet::default());
        while let Some(input) = pending.pop() {
            for &(_, user) in edges[edges.partition_point(|it| it.0 < input)..].iter().take_while(|it| it.0 == input) {
                if !path.contains(user) {
                    path.add(user);
                    pending.push(user);
                }
            }
        }
        path
    }
}

/// The body with a load for each lane of a vector that it would not keep aligned, as one that served several copies.
fn with_own_lanes(code: &mut Code, mut body: Vec<Statement>, advance: &Statement) -> Vec<Statement> {
    let updates =
        body.last().into_iter().chain([advance]).flat_map(|it| it.targets().into_iter().zip(it.expressions()));
    let mut next: Substitution = updates.map(|(variable, value)| (code.read(variable), value)).collect();
    code.rewrite_all(&mut body, |code, expr| {
        let Kind::Lane(lane) = code[expr].kind else { return expr };
        let vector = code[expr].operands[0];
        let (Kind::Load(access), &[address]) = (code[vector].kind, &code[vector].operands[..]) else { return expr };
        let later = code.substitute(address, &mut next);
        let step = code.sum(later).minus(&code.sum(address));
        if step.as_constant().is_none_or(|it| it % i128::from(access.bytes()) == 0) {
            return expr;
        }
        let index = code.int(lane);
        let element = code.make(Kind::Element(access.ty.bytes()), code.ty(address), &[address, index]);
        let own = code.load(Access { lanes: 1, ..access }, element);
        let own = code.normalize(own);
        code.inherit(vector, own)
    });
    body
}

/// What each of `factor` copies adds to a variable that goes from `read` to `next` in all of them.
fn step_of_a_copy(code: &mut Code, read: Expr, next: Expr, factor: usize) -> Option<Linear> {
    let whole = Some(code.sum(next).minus(&Linear::atom(read))).filter(|it| it.factor_of(read) == 0)?;
    // The compiler may have multiplied the stride by the factor before it extended it.
    whole.divided(factor as i128).or_else(|| code.with_true_values(&whole).divided(factor as i128))
}

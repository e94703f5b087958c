//! Small values for what decides a trip count, and the paths that they take through an unrolled construct.

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::FACTORS;
use super::iteration::Iteration;
use crate::algebra::Range;
use crate::code::{Code, Substitution, assigned_in};

/// The conditions that decide how often the body runs, as opposed to those inside its copies.
pub(super) fn skeleton_conditions(code: &mut Code, region: &[Statement], main: &Loop) -> Vec<Expr> {
    let mut found: Vec<Expr> = main.condition.into_iter().chain(main.start.map(|it| it.1)).collect();
    let bounds = leaves(code, found.iter().copied());
    let mut pending = vec![region];
    while let Some(statements) = pending.pop() {
        for statement in statements {
            match &statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    let is_control =
                        leaves(code, [*condition]).iter().all(|it| bounds.contains(it) || code.is_index_like(*it));
                    found.extend(is_control.then_some(*condition));
                    pending.extend([&then[..], otherwise].into_iter().filter(|_| is_control));
                }
                StatementKind::Loop(it) => found.extend(it.condition),
                _ => {}
            }
        }
    }
    found
}

/// The ids, parameters, variables and loads under the roots, without looking into addresses.
pub(super) fn leaves(code: &Code, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let (mut pending, mut seen, mut found): (Vec<Expr>, FxHashSet<Expr>, Vec<Expr>) =
        (roots.into_iter().collect(), FxHashSet::default(), Vec::new());
    while let Some(expr) = pending.pop() {
        match code.op_of(expr) {
            _ if !seen.insert(expr) => {}
            Some(Op::Constant(_) | Op::Undefined) => {}
            Some(op) if op.arity() > 0 && code[expr].operands.iter().all(|&it| !code.ty(it).is_float()) => {
                pending.extend(&code[expr].operands)
            }
            _ => found.push(expr),
        }
    }
    found.sort_unstable();
    found
}

/// Draws small values for what decides the trip count, such that the conditions around the loop hold.
pub(super) struct Sampler<'a> {
    pub controls: &'a [Expr],
    pub known: &'a [Expr],
    pub state: u64,
    pub drawn: usize,
}

impl Sampler<'_> {
    fn below(&mut self, end: i128) -> i128 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        i128::from(self.state >> 33) % end
    }

    pub fn draw(&mut self, code: &mut Code, iteration: &Iteration) -> Option<Substitution> {
        self.drawn += 1;
        let reach = (3 * iteration.factor as i128 + 2)
            * code.as_signed(iteration.step).map_or(3, i128::abs).saturating_mul(iteration.stride).clamp(1, 1 << 16);
        let mut sample = Substitution::default();
        for &leaf in self.controls {
            let range = if code.ty(leaf) == Type::Bool { Range::below(2) } else { code.range(leaf) };
            let is_id = matches!(code.op_of(leaf), Some(Op::Builtin(_)));
            let value =
                if self.below(3) == 0 || is_id && self.below(2) == 0 { self.below(5) - 1 } else { self.below(reach) };
            sample.insert(leaf, code.constant(code.ty(leaf), value.clamp(range.low, range.high)));
        }
        let mut values = sample.clone();
        let is_possible = self.known.iter().all(|&it| {
            let holds = code.substitute(it, &mut values);
            code.as_bits(holds) != Some(0)
        });
        is_possible.then_some(sample)
    }
}

pub(super) fn count_trips(
    code: &mut Code,
    [start, test, step]: [Expr; 3],
    counter: Variable,
    sample: &Substitution,
    most: usize,
) -> Option<usize> {
    let (read, mut values) = (code.read(counter), sample.clone());
    let [mut value, test, step] = [start, test, step].map(|it| code.substitute(it, &mut values));
    for trips in 0..most {
        let mut current = Substitution::from_iter([(read, value)]);
        let holds = code.substitute(test, &mut current);
        if code.as_bits(holds)? == 0 {
            return Some(trips);
        }
        value = code.substitute(step, &mut current);
    }
    None
}

pub(super) type Values = FxHashMap<Variable, Expr>;

/// Follows the branches that the sample takes, if they meet no work but the main loop. Gives what the variables hold
/// on entering that loop, and at the end in terms of what it leaves.
pub(super) fn bypass(
    code: &mut Code,
    region: &[Statement],
    main: &Loop,
    sample: &Substitution,
) -> Option<(Values, Values)> {
    let (mut pending, mut values, mut entry): (Vec<&Statement>, Values, _) =
        (region.iter().rev().collect(), Values::default(), None);
    while let Some(statement) = pending.pop() {
        let mut current: Substitution = values.iter().map(|(&variable, &value)| (code.read(variable), value)).collect();
        let mut decide = |code: &mut Code, it: Expr| {
            let symbolic = code.substitute(it, &mut current);
            let concrete = code.substitute(symbolic, &mut sample.clone());
            code.as_bits(concrete).map(|it| it == 1)
        };
        match &statement.kind {
            StatementKind::Assign(pairs) => {
                let mut chosen = Substitution::default();
                for &(variable, value) in pairs {
                    let value = code.substitute(value, &mut current);
                    values.insert(
                        variable,
                        code.rewrite(value, &mut chosen, &mut |code, it| with_no_remainder(code, it, sample)),
                    );
                }
            }
            StatementKind::If { condition, then, otherwise } => {
                pending.extend(if decide(code, *condition)? { then } else { otherwise }.iter().rev())
            }
            StatementKind::Loop(it) if std::ptr::eq(&**it, main) => {
                entry = Some(values.clone());
                assigned_in(std::slice::from_ref(statement)).iter().for_each(|it| _ = values.remove(it));
            }
            StatementKind::Loop(it) if !it.tests_last => {
                let mut start: Substitution = it.start.iter().map(|it| (code.read(it.0), it.1)).collect();
                let test = code.substitute(it.condition?, &mut start);
                (!decide(code, test)?).then_some(())?;
            }
            _ => return None,
        }
    }
    Some((entry?, values))
}

/// Takes a count of iterations left over as zero, and a choice that depends on one as decided.
fn with_no_remainder(code: &mut Code, expr: Expr, sample: &Substitution) -> Expr {
    let operands = code[expr].operands.clone();
    let concrete = |code: &mut Code, it: Expr| {
        let value = code.substitute(it, &mut sample.clone());
        code.as_bits(value)
    };
    let is_small_power = |code: &Code, it: Expr, less: u64| {
        code.as_bits(it).is_some_and(|it| it < 32 && FACTORS.contains(&((it + less) as usize)))
    };
    match code.op_of(expr) {
        Some(op @ (Op::And | Op::Rem(_)))
            if is_small_power(code, operands[1], u64::from(op == Op::And))
                && code.size(operands[0]) > 1
                && concrete(code, expr) == Some(0) =>
        {
            code.constant(code.ty(expr), 0)
        }
        Some(Op::Select) => concrete(code, operands[0]).map_or(expr, |holds| operands[2 - holds as usize]),
        _ => expr,
    }
}

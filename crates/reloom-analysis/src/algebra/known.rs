//! What the guards around a statement say of its integers.
//!
//! Under `if (i < n)`, `i + 1` does not overflow. Each guard is a sum that is at least zero, and a claim is proved by
//! subtracting a few of those from it, as in Fourier-Motzkin elimination.

use std::cell::Cell;

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Linear, Range, gcd};
use crate::code::Code;
use crate::statements::{assigned_in, falls_through};

/// Only the innermost facts are kept, since a proof tries their combinations.
const MOST_FACTS: usize = 16;
/// How many of them one proof may use.
const LONGEST_PROOF: u32 = 3;
/// A quotient's dividend may need another quotient to show that it does not wrap.
const DEEPEST_DEFINITION: u32 = 2;
/// Past this a factor could overflow when a proof scales it.
const LARGEST_FACTOR: i128 = 1 << 40;
/// In bits. Likewise for the constant.
const LARGEST_CONSTANT: u32 = 80;

#[derive(Clone, Default)]
pub struct Known {
    /// Each is at least zero.
    bounds: Vec<Linear>,
    /// Each is true.
    conditions: Vec<Expr>,
    /// How many atoms are being defined.
    nesting: Cell<u32>,
}

impl Known {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.bounds.is_empty()
    }

    /// Whether no values at all meet the bounds.
    pub fn is_impossible(&self, code: &mut Code) -> bool {
        self.bounds.iter().any(|bound| self.proves(code, &bound.times(-1).shifted(-1)))
    }

    /// Whether any bound says something of the atom.
    pub fn mentions(&self, atom: Expr) -> bool {
        self.bounds.iter().any(|bound| bound.factor_of(atom) != 0)
    }

    /// What is known where `condition` is `holds`.
    pub fn under(&self, code: &mut Code, condition: Expr, holds: bool) -> Known {
        let (mut known, condition) = (self.clone(), if holds { condition } else { code.not(condition) });
        known.assume(code, condition);
        known
    }

    /// What is known at the start of every iteration of the loop.
    pub fn in_loop(&self, code: &mut Code, it: &Loop) -> Known {
        let mut known = self.clone();
        if !known.is_empty() {
            let mut assigned = assigned_in(&it.body);
            assigned.extend(it.start.iter().chain(&it.step).map(|&(counter, _)| counter));
            known.forget(code, &assigned);
        }
        // The last test sees a counter outside its range, but a test that passes does not.
        it.condition.filter(|_| !it.tests_last).into_iter().for_each(|test| known.assume(code, test));
        known
    }

    /// Visits each statement for which `is_wanted`, inner ones first, with what is known where it starts. The visitor is
    /// also given the list so far, and adds the statement or what replaces it.
    pub fn walk(
        mut self,
        code: &mut Code,
        statements: &mut Vec<Statement>,
        is_wanted: &impl Fn(&Code, &Statement) -> bool,
        visit: &mut impl FnMut(&mut Code, &Known, Statement, &mut Vec<Statement>),
    ) {
        fn holds(statements: &[Statement], test: &impl Fn(&Statement) -> bool) -> bool {
            statements
                .iter()
                .any(|it| test(it) || it.is_compound() && it.bodies().into_iter().any(|body| holds(body, test)))
        }
        let holds_wanted = |code: &Code, statements: &[Statement]| holds(statements, &|it| is_wanted(code, it));
        let Some(last) = statements.iter().rposition(|it| holds_wanted(code, std::slice::from_ref(it))) else { return };
        let rest = statements.split_off(last + 1);
        for (at, mut statement) in std::mem::take(statements).into_iter().enumerate() {
            match &mut statement.kind {
                StatementKind::If { condition, then, otherwise } => {
                    for (holds, arm) in [(true, then), (false, otherwise)] {
                        if holds_wanted(code, arm) {
                            self.under(code, *condition, holds).walk(code, arm, is_wanted, visit);
                        }
                    }
                }
                StatementKind::Loop(it) if holds_wanted(code, &it.body) => {
                    self.in_loop(code, it).walk(code, &mut it.body, is_wanted, visit);
                }
                StatementKind::Loop(_) => {}
                _ => {
                    statement.bodies_mut().into_iter().for_each(|body| self.clone().walk(code, body, is_wanted, visit))
                }
            }
            let start = statements.len();
            if is_wanted(code, &statement) {
                visit(code, &self, statement, statements);
            } else {
                statements.push(statement);
            }
            statements.iter().skip(start).take_while(|_| at < last).for_each(|it| self.pass(code, it));
        }
        statements.extend(rest);
    }

    /// Moves on to the statement after this one.
    pub fn pass(&mut self, code: &mut Code, statement: &Statement) {
        match &statement.kind {
            StatementKind::Label(_) => *self = Self::default(),
            StatementKind::If { condition, then, otherwise } if falls_through(then) != falls_through(otherwise) => {
                *self = self.under(code, *condition, falls_through(then));
            }
            _ => {}
        }
        if !self.is_empty() {
            self.forget(code, &assigned_in(std::slice::from_ref(statement)));
        }
    }

    pub fn forget(&mut self, code: &Code, assigned: &FxHashSet<Variable>) {
        self.conditions.retain(|&it| !code.mentions(it, assigned));
        self.bounds.retain(|bound| bound.atoms().all(|atom| !code.mentions(atom, assigned)));
    }

    pub fn assume(&mut self, code: &mut Code, condition: Expr) {
        for part in code.conjuncts(condition) {
            if !code.summary(part).has_unsteady_load {
                self.conditions.drain(..self.conditions.len().saturating_sub(MOST_FACTS));
                self.conditions.push(part);
            }
            match code.op_of(part) {
                Some(Op::Compare(relation, sign)) => {
                    let sides = [0, 1].map(|at| code[part].operands[at]);
                    let sums = sides.map(|side| code.sum(side));
                    self.assume_comparison(code, relation, sign, code.ty(sides[0]), &sums);
                }
                Some(Op::Or) => {
                    let mut open = code.flatten(part, Op::Or);
                    if open.len() == 2 {
                        open.retain(|&it| self.decide(code, it) != Some(false));
                    }
                    if let [only] = open[..] {
                        self.assume(code, only);
                    }
                }
                _ => {}
            }
        }
    }

    /// Of two sums modulo the type's width.
    pub fn assume_comparison(
        &mut self,
        code: &mut Code,
        relation: Relation,
        sign: Sign,
        ty: Type,
        sides: &[Linear; 2],
    ) {
        use Relation::*;
        let is_equality = matches!(relation, Eq | Ne);
        let readings = [Sign::Unsigned, Sign::Signed];
        for &reading in &readings[usize::from(!is_equality && sign == Sign::Signed)..] {
            let [a, b] = sides.each_ref().map(|side| self.value(code, side, ty, reading));
            // What is below a value whose top bit is clear has it clear too, and so reads the same either way.
            let (lesser, greater) = if matches!(relation, Lt | Le) { (&a, &b) } else { (&b, &a) };
            if !is_equality && reading != sign {
                if !self.proves(code, greater) {
                    continue;
                }
                self.assume_bound(code, lesser.clone());
            }
            let (excess, opposite) = (a.clone().minus(&b), b.minus(&a));
            match relation {
                Ge => self.assume_bound(code, excess),
                Gt => self.assume_bound(code, excess.shifted(-1)),
                Le => self.assume_bound(code, opposite),
                Lt => self.assume_bound(code, opposite.shifted(-1)),
                Eq => [excess, opposite].into_iter().for_each(|it| self.assume_bound(code, it)),
                Ne => {
                    let distance = [excess, opposite].into_iter().find(|it| self.proves(code, it));
                    distance.into_iter().for_each(|it| self.assume_bound(code, it.shifted(-1)));
                }
            }
        }
    }

    /// Takes `bound >= 0` as true.
    pub fn assume_bound(&mut self, code: &mut Code, bound: Linear) {
        // Memory may change, so all that lasts of a loaded value is its range.
        let loaded = bound.only(|atom, _| code.summary(atom).has_unsteady_load);
        let range = code.range_of_sum(&loaded);
        let bound = bound.minus(&loaded).shifted(range.high);
        if range.is_saturated() || bound.is_constant() || code.range_of_sum(&bound).low >= 0 {
            return;
        }
        let bound = bound.in_lowest_terms();
        if bound.factors().all(|it| it.abs() < LARGEST_FACTOR) && !self.bounds.contains(&bound) {
            self.bounds.drain(..self.bounds.len().saturating_sub(MOST_FACTS));
            self.bounds.push(bound.clone());
            self.assume_of_word(code, &bound);
        }
    }

    /// A word that would read as negative if it had wrapped, and does not, has not.
    fn assume_of_word(&mut self, code: &mut Code, bound: &Linear) {
        let Some((atom, 1)) = bound.sole_term() else { return };
        let Some((word, Sign::Signed)) = code.as_wrapped(atom) else { return };
        let (ty, sum) = (code.ty(word), code.sum(word));
        let unit = code.alignment(&sum);
        let least = -bound.constant.div_euclid(unit) * unit;
        if least >= 0 && self.is_within(code, &sum, Range { high: i128::from(ty.mask()) + least, ..Range::of(ty) }) {
            self.assume_bound(code, sum.times(-1).shifted(Range::of(ty).high));
            self.assume_bound(code, sum.shifted(bound.constant));
        }
    }

    pub fn decide(&self, code: &mut Code, condition: Expr) -> Option<bool> {
        if self.conditions.contains(&condition) {
            return Some(true);
        }
        let operands = code[condition].operands.clone();
        match code.op_of(condition)? {
            Op::Constant(bits) => Some(bits == 1),
            Op::Not => self.decide(code, operands[0]).map(|holds| !holds),
            Op::Compare(relation, sign) => {
                let sums = [0, 1].map(|at| code.sum(operands[at]));
                self.decide_comparison(code, relation, sign, code.ty(operands[0]), &sums)
            }
            join @ (Op::And | Op::Or) => {
                let decisive = join == Op::Or;
                let parts: Vec<_> = code.flatten(condition, join).into_iter().map(|it| self.decide(code, it)).collect();
                if parts.contains(&Some(decisive)) { Some(decisive) } else { parts.into_iter().min()? }
            }
            _ => None,
        }
    }

    /// Of two sums modulo the type's width.
    pub fn decide_comparison(
        &self,
        code: &mut Code,
        relation: Relation,
        sign: Sign,
        ty: Type,
        [a, b]: &[Linear; 2],
    ) -> Option<bool> {
        if matches!(relation, Relation::Eq | Relation::Ne) {
            let difference = a.clone().minus(b).wrapped(ty);
            if let Some(constant) = difference.as_constant() {
                return Some(relation.holds(constant, 0));
            }
            if difference.constant % code.alignment(&difference.without_constant()) != 0 {
                return Some(relation == Relation::Ne);
            }
            return [difference.times(-1), difference].into_iter().find_map(|it| {
                let distance = self.value(code, &it, ty, Sign::Unsigned);
                Some(self.decide_bound(code, &distance.shifted(-1))? == (relation == Relation::Ne))
            });
        }
        let excess = self.value(code, a, ty, sign).minus(&self.value(code, b, ty, sign));
        self.decide_bound(code, &excess.as_bound(relation)?)
    }

    fn decide_bound(&self, code: &mut Code, bound: &Linear) -> Option<bool> {
        if self.proves_by_cases(code, bound) {
            return Some(true);
        }
        self.proves_by_cases(code, &bound.times(-1).shifted(-1)).then_some(false)
    }

    /// A minimum is at least what both of its operands are.
    fn proves_by_cases(&self, code: &mut Code, bound: &Linear) -> bool {
        let is_split = |&(atom, factor): &(Expr, i128)| {
            code.op_of(atom) == Some(if factor > 0 { Op::Min(Sign::Signed) } else { Op::Max(Sign::Signed) })
        };
        let split = bound.terms().find(is_split).filter(|_| !self.bounds.is_empty());
        self.proves(code, bound)
            || split.is_some_and(|(atom, factor)| {
                code[atom].operands.clone().into_iter().all(|operand| {
                    let sum = code.sum(operand);
                    let value = self.value(code, &sum, code.ty(atom), Sign::Signed);
                    self.proves(code, &bound.clone().plus(&Linear::atom(atom), -factor).plus(&value, factor))
                })
            })
    }

    /// The number that a sum modulo the type's width stands for.
    pub fn value(&self, code: &mut Code, sum: &Linear, ty: Type, sign: Sign) -> Linear {
        if let Some(unwrapped) = self.unwrapped(code, sum, ty, sign) {
            return unwrapped;
        } else if ty.bits() >= 32 {
            return code.wrapped(sum, ty, sign);
        }
        let narrow = code.spell(sum, ty);
        code.exact_sum(narrow, sign)
    }

    /// As [`Self::value`], if it needs no new atom.
    pub fn unwrapped(&self, code: &mut Code, sum: &Linear, ty: Type, sign: Sign) -> Option<Linear> {
        let digits = code.with_wrapped_remainders(sum.clone(), ty);
        let by_range = code.unwrapped(&digits, ty, sign);
        if by_range.is_some() || self.bounds.is_empty() {
            return by_range;
        }
        // A guard on `(int)(a + b)` bounds `a + b + 1` only as that atom plus one.
        let mut words: SmallVec<[Expr; 4]> = SmallVec::new();
        for atom in self.bounds.iter().rev().flat_map(Linear::atoms) {
            if !words.contains(&atom) && code.as_wrapped(atom).is_some_and(|(word, _)| code.ty(word) == ty) {
                words.push(atom);
            }
        }
        let mut readings = vec![sum.clone()];
        for atom in words {
            let word = code.modulo(&Linear::atom(atom), ty);
            let Some((leading, unit)) = word.terms().next() else { continue };
            let factor = sum.factor_of(leading) / unit;
            if factor != 0 {
                readings.push(sum.clone().plus(&word, -factor).wrapped(ty).plus(&Linear::atom(atom), factor));
            }
        }
        let allowed = Range::of_sign(ty, sign);
        // A large constant may have been read with the other sign.
        // And a negative number has wrapped once, if it is read as unsigned.
        let turns = |it: &Linear| match (Range::just(it.constant).is_small(), sign) {
            (true, Sign::Signed) => [Some(0), None],
            (true, Sign::Unsigned) => [Some(0), it.factors().chain([it.constant]).any(|it| it < 0).then_some(1)],
            (false, _) => [Some(0), Some(-it.constant.signum())],
        };
        let turned = readings
            .iter()
            .flat_map(|it| turns(it).into_iter().flatten().map(|turns| it.clone().shifted(turns << ty.bits())));
        turned.into_iter().find(|it| self.is_within(code, it, allowed))
    }

    pub fn is_within(&self, code: &mut Code, sum: &Linear, range: Range) -> bool {
        self.proves(code, &sum.times(-1).shifted(range.high)) && self.proves(code, &sum.clone().shifted(-range.low))
    }

    /// Whether `sum >= 0`.
    pub fn proves(&self, code: &mut Code, sum: &Linear) -> bool {
        self.lowest(code, sum, 0) >= 0
    }

    pub fn range(&self, code: &mut Code, sum: &Linear) -> Range {
        Range { low: self.lowest(code, sum, i128::MAX), high: -self.lowest(code, &sum.times(-1), i128::MAX) }
    }

    /// A lower bound. The search ends at one that reaches the goal.
    fn lowest(&self, code: &mut Code, sum: &Linear, goal: i128) -> i128 {
        let range = code.range_of_sum(sum);
        if range.low >= goal || self.bounds.is_empty() || goal == 0 && range.high < 0 {
            return range.low.max(-i128::MAX);
        }
        let mut definitions = Vec::new();
        // Defining an atom takes proofs of its own, which may meet it again.
        if self.nesting.get() < DEEPEST_DEFINITION {
            self.nesting.update(|it| it + 1);
            sum.atoms().for_each(|atom| self.define(code, atom, &mut definitions));
            self.nesting.update(|it| it - 1);
        }
        let depth = LONGEST_PROOF + definitions.len() as u32 / 4;
        let mut facts: SmallVec<[&Linear; 24]> = definitions.iter().chain(self.bounds.iter().rev()).collect();
        eliminate(code, sum, goal, &mut facts, depth).max(-i128::MAX)
    }

    /// Adds the two bounds that tie an extremum, a quotient, or a value rounded down by a mask, to what it was made from.
    fn define(&self, code: &mut Code, atom: Expr, definitions: &mut Vec<Linear>) {
        let (word, reading) = code.as_wrapped(atom).unwrap_or((atom, Sign::Signed));
        let Some(op) = code.op_of(word).filter(|_| definitions.len() < 2 * LONGEST_PROOF as usize) else { return };
        if word != atom && op != Op::And {
            return;
        }
        let ty = code.ty(word);
        if let Op::Min(Sign::Signed) | Op::Max(Sign::Signed) = op {
            for operand in code[atom].operands.clone() {
                let sum = code.sum(operand);
                let excess = self.value(code, &sum, ty, Sign::Signed).minus(&Linear::atom(atom));
                definitions.push(excess.times(if op == Op::Min(Sign::Signed) { 1 } else { -1 }));
            }
        }
        let Some((operand, constant)) = code.with_constant(word, op).filter(|_| ty.is_integer()) else { return };
        let (sign, scale, unit) = match op {
            Op::Div(Sign::Unsigned) if constant > 1 => (Sign::Unsigned, constant, constant),
            Op::Shr(sign) if (1..32).contains(&constant) => (sign, 1 << constant, 1 << constant),
            Op::And if constant % 2 == 0 && constant != 0 => (reading, 1, 1 << constant.trailing_zeros()),
            _ => return,
        };
        let sum = code.sum(operand);
        let value = self.value(code, &sum, ty, sign);
        let kept = constant | (unit - 1);
        let rounds_down = op != Op::And
            || kept == ty.mask()
            || (kept + 1).is_power_of_two() && self.is_within(code, &value, Range { low: 0, high: kept.into() });
        if rounds_down && i128::from(unit) < LARGEST_FACTOR {
            let remainder = value.clone().plus(&Linear::atom(atom), -i128::from(scale));
            definitions.extend([remainder.times(-1).shifted(i128::from(unit) - 1), remainder]);
            value.atoms().for_each(|inner| self.define(code, inner, definitions));
        }
    }
}

/// A lower bound on the sum, by cancelling its atoms against up to `depth` of the facts.
fn eliminate(code: &mut Code, sum: &Linear, goal: i128, facts: &mut [&Linear], depth: u32) -> i128 {
    let mut best = code.range_of_sum(sum).low;
    if depth == 0 || sum.factors().any(|it| it.abs() >= LARGEST_FACTOR) || sum.constant.abs() >> LARGEST_CONSTANT != 0 {
        return best;
    }
    for at in 0..facts.len() {
        if best >= goal {
            break;
        }
        let fact = facts[at];
        // The atom that matters most is cancelled exactly.
        let shared = sum.terms().filter(|&(atom, own)| own * fact.factor_of(atom) > 0);
        let reach = |&(atom, own): &(Expr, i128)| -code.range_of_sum(&Linear::atom(atom).times(own)).low;
        let Some((atom, own)) = shared.max_by_key(reach) else { continue };
        let theirs = fact.factor_of(atom);
        let unit = gcd(own, theirs);
        let scale = theirs.abs() / unit;
        let rest = sum.times(scale).plus(fact, -own.abs() / unit);
        facts.swap(0, at);
        let scaled_goal = (goal - 1).saturating_mul(scale).saturating_add(1);
        let low = eliminate(code, &rest, scaled_goal, &mut facts[1..], depth - 1);
        facts.swap(0, at);
        if !Range::just(low).is_saturated() {
            best = best.max(-(-low).div_euclid(scale));
        }
    }
    best
}

//! Tells whether two pieces of code do the same, by running both on stand-ins for the values that are not given.
//!
//! A stand-in is a pair of random numbers. Sums and products of them are computed, so a reassociated sum still agrees;
//! a floating-point operation gives a hash of its operands; and a comparison gives a random answer that depends only on
//! what is compared, so that a test which real data would rarely pass is taken half of the time.

mod history;
mod slots;
mod values;

use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use rustc_hash::FxHashSet;

use self::history::{Conflicts, History};
use self::slots::Life;
pub use self::slots::Slots;
pub use self::values::{Value, mix};
use crate::algebra::Overflow;
use crate::code::Code;

/// How many statements one run may execute.
const FUEL: usize = 20_000;
/// The fuel of a run that only asks whether the statements end soon.
const LITTLE_FUEL: usize = 64;
/// One step of unrolled code does the work of at most this many in a loop.
const MOST_COPIES: usize = 32;
/// How many samples that make a rolled loop run long are tried on the original, in case that ends and the loop never does.
pub const LONG_SAMPLES: usize = 24;

/// The values that are given, and the seed of all the others.
#[derive(Clone, Default)]
pub struct Sample {
    pub seed: u64,
    pub given: Vec<(Expr, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Original,
    Replacement,
}

/// What several runs share.
pub struct Trial<'a, 'm> {
    pub code: &'a mut Code<'m>,
    overflow: Overflow,
    conflicts: Conflicts,
    /// The addresses of the statements that have run on the way to an outcome.
    visited: FxHashSet<usize>,
    /// How many expressions have been computed.
    pub work: usize,
    /// A jump that goes where the end of the statements does.
    pub ending: Next,
}

impl<'a, 'm> Trial<'a, 'm> {
    pub fn new(code: &'a mut Code<'m>, overflow: Overflow) -> Self {
        Self {
            code,
            overflow,
            conflicts: Conflicts::default(),
            visited: FxHashSet::default(),
            work: 0,
            ending: Next::Statement,
        }
    }

    pub fn start<'t>(&'t mut self, sample: &'t Sample) -> Run<'t, 'a, 'm> {
        self.code.slots.start_run();
        for &(expr, bits) in &sample.given {
            let life = if self.code.as_variable(expr).is_some() { Life::Variable } else { Life::Run };
            self.code.slots.set(expr, Value::just(bits), life);
        }
        let (history, visited) = Default::default();
        Run { trial: self, sample, life: Life::Always, history, visited, steps: 0, fuel: FUEL }
    }

    /// Whether both come to their end, and `replacement` will do in the place of `original`.
    ///
    /// The one that is known to end runs first. That bounds the other, which may be a wrong guess that never does.
    pub fn admits(&mut self, pair: [&[Statement]; 2], ends: Side, sample: &Sample, outputs: &[Variable]) -> bool {
        let [original, replacement] = pair;
        let (first, second) = if ends == Side::Original { (original, replacement) } else { (replacement, original) };
        let Some(one) = self.outcome(first, FUEL, sample, outputs) else { return false };
        let Some(other) = self.outcome(second, one.fuel_for_other(ends), sample, outputs) else { return false };
        if ends == Side::Original { one.admits(&other) } else { other.admits(&one) }
    }

    /// `None` if the statements do not come to their end.
    fn outcome(&mut self, list: &[Statement], fuel: usize, sample: &Sample, outputs: &[Variable]) -> Option<Outcome> {
        let ending = self.ending;
        let mut run = self.start(sample).with_fuel(fuel);
        [Next::Statement, ending].contains(&run.list(list)?).then(|| run.outcome(outputs))
    }

    pub fn has_run_all(&self, statements: &[Statement]) -> bool {
        let mut all = true;
        Statement::walk(statements, &mut |it| {
            all &= matches!(it.kind, StatementKind::Assign(_)) || self.visited.contains(&std::ptr::from_ref(it).addr())
        });
        all
    }
}

/// What a run did, and what it left in some variables.
pub struct Outcome {
    steps: usize,
    effects: u64,
    values: Vec<Value>,
}

impl Outcome {
    /// The most steps that the other side can need, if it does the same as this `side`.
    pub fn fuel_for_other(&self, side: Side) -> usize {
        (self.steps * if side == Side::Original { MOST_COPIES } else { 2 } + LITTLE_FUEL).min(FUEL)
    }

    /// Whether `other` will do in this one's place.
    pub fn admits(&self, other: &Outcome) -> bool {
        self.effects == other.effects
            && self.values.iter().zip(&other.values).all(|(a, b)| a == b || *a == Value::UNDEFINED)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Statement,
    Break,
    Continue,
    Return,
}

pub struct Run<'t, 'a, 'm> {
    trial: &'t mut Trial<'a, 'm>,
    sample: &'t Sample,
    /// The shortest life of the values that the one being computed has needed so far.
    life: Life,
    history: History,
    visited: Vec<usize>,
    steps: usize,
    /// The most steps that it may take.
    fuel: usize,
}

impl Run<'_, '_, '_> {
    pub fn brief(self) -> Self {
        self.with_fuel(LITTLE_FUEL)
    }

    pub fn with_fuel(self, fuel: usize) -> Self {
        Self { fuel, ..self }
    }

    pub fn outcome(&mut self, outputs: &[Variable]) -> Outcome {
        let read = |&variable: &Variable| {
            let read = self.trial.code.read(variable);
            self.value(read)
        };
        let values = outputs.iter().map(read).collect();
        self.trial.visited.extend(self.visited.drain(..));
        Outcome { steps: self.steps, effects: self.history.total(), values }
    }

    pub fn holds(&mut self, condition: Expr) -> bool {
        self.value(condition).holds()
    }

    /// `None` once the run has gone on for too long.
    pub fn assign(&mut self, pairs: &[(Variable, Expr)]) -> Option<()> {
        self.steps = Some(self.steps + 1).filter(|&it| it <= self.fuel)?;
        if let [(variable, value)] = *pairs {
            let value = self.value(value);
            self.set(variable, value);
        } else {
            let values: Vec<Value> = pairs.iter().map(|it| self.value(it.1)).collect();
            pairs.iter().zip(values).for_each(|(pair, value)| self.set(pair.0, value));
        }
        self.trial.code.slots.end_step();
        Some(())
    }

    fn set(&mut self, variable: Variable, value: Value) {
        let read = self.trial.code.read(variable);
        self.trial.code.slots.set(read, value, Life::Variable);
    }

    pub fn list(&mut self, statements: &[Statement]) -> Option<Next> {
        for statement in statements {
            if !matches!(statement.kind, StatementKind::Assign(_)) {
                self.visited.push(std::ptr::from_ref(statement).addr());
            }
            let next = self.statement(statement)?;
            if next != Next::Statement {
                return Some(next);
            }
        }
        Some(Next::Statement)
    }

    fn statement(&mut self, statement: &Statement) -> Option<Next> {
        match &statement.kind {
            StatementKind::Assign(pairs) => self.assign(pairs)?,
            StatementKind::Effect { effect, operands, results } => {
                let identity = self.perform(effect, operands);
                for (at, &result) in results.iter().enumerate() {
                    let ty = self.trial.code.tree.variables[result].ty;
                    self.set(result, Value::arbitrary(mix((self.sample.seed, identity, at)), ty));
                }
                self.assign(&[])?;
            }
            StatementKind::If { condition, then, otherwise } => {
                let arm = if self.holds(*condition) { then } else { otherwise };
                return self.list(arm);
            }
            StatementKind::Loop(it) => {
                self.assign(it.start.as_slice())?;
                let mut skips_test = it.tests_last;
                while std::mem::take(&mut skips_test) || it.condition.is_none_or(|test| self.holds(test)) {
                    match self.list(&it.body)? {
                        Next::Break => break,
                        Next::Return => return Some(Next::Return),
                        _ => self.assign(it.step.as_slice())?,
                    }
                }
            }
            StatementKind::Break => return Some(Next::Break),
            StatementKind::Continue => return Some(Next::Continue),
            StatementKind::Return(values) if values.is_empty() => return Some(Next::Return),
            _ => return None,
        }
        Some(Next::Statement)
    }
}

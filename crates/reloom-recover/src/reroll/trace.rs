//! Runs statements symbolically, to what they do and what they leave in their variables.
//!
//! Two runs that share a [`Tracer`] name the same load and the same effect's result alike, so they can be compared.

use std::collections::BTreeMap;

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op};
use rustc_hash::FxHashMap;

use crate::algebra::Overflow;
use crate::code::{Code, Substitution};
use crate::memory::alias::Clobber;

const FUEL: usize = 6000;

#[derive(Default)]
pub(super) struct Tracer {
    /// A name for each load, by the number of the last effect that could change it; or for each result of an effect.
    names: FxHashMap<(Option<Expr>, usize, usize), Expr>,
}

#[derive(Default)]
pub(super) struct Trace {
    /// Each with the condition under which it happens.
    pub effects: Vec<(Expr, Effect, Vec<Expr>)>,
    pub values: BTreeMap<Variable, Expr>,
    /// How often the body of a loop ran.
    pub iterations: usize,
    clobbers: Vec<(usize, Clobber)>,
    steps: usize,
}

impl Tracer {
    /// `known` gives values to ids, parameters, variables and loads. Every loop's test must come out constant.
    pub fn run(&mut self, code: &mut Code, statements: &[Statement], known: &Substitution) -> Option<Trace> {
        let (mut trace, always) = (Trace::default(), code.truth(true));
        Run { code, tracer: self, trace: &mut trace, known }.list(statements, always)?;
        Some(trace)
    }
}

struct Run<'a, 'm> {
    code: &'a mut Code<'m>,
    tracer: &'a mut Tracer,
    trace: &'a mut Trace,
    known: &'a Substitution,
}

impl Run<'_, '_> {
    fn list(&mut self, statements: &[Statement], guard: Expr) -> Option<()> {
        for statement in statements {
            self.trace.steps = Some(self.trace.steps + 1).filter(|&it| it < FUEL)?;
            match &statement.kind {
                StatementKind::Assign(pairs) => self.assign(pairs),
                StatementKind::Effect { effect, operands, results } => {
                    let (number, operands) = (self.trace.effects.len(), self.values(operands));
                    let done = StatementKind::Effect {
                        effect: effect.clone(),
                        operands: operands.clone(),
                        results: Vec::new(),
                    };
                    self.trace.clobbers.extend(self.code.clobber(&done.into()).map(|it| (number + 1, it)));
                    self.trace.effects.push((guard, effect.clone(), operands));
                    for (at, &result) in results.iter().enumerate() {
                        let read = self.code.read(result);
                        let name = self.name((None, number, at), read);
                        self.trace.values.insert(result, name);
                    }
                }
                StatementKind::If { condition, then, otherwise } => self.branch(*condition, then, otherwise, guard)?,
                StatementKind::Loop(it) => {
                    self.assign(it.start.as_slice());
                    let mut is_first = true;
                    while std::mem::take(&mut is_first) && it.tests_last || self.holds(it.condition?)? {
                        self.trace.iterations = Some(self.trace.iterations + 1).filter(|&it| it < FUEL)?;
                        self.list(&it.body, guard)?;
                        self.assign(it.step.as_slice());
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn holds(&mut self, condition: Expr) -> Option<bool> {
        let value = self.values(&[condition])[0];
        self.code.as_bits(value).map(|it| it == 1)
    }

    fn branch(&mut self, condition: Expr, then: &[Statement], otherwise: &[Statement], guard: Expr) -> Option<()> {
        if let Some(holds) = self.holds(condition) {
            return self.list(if holds { then } else { otherwise }, guard);
        }
        let (condition, before) = (self.values(&[condition])[0], self.trace.values.clone());
        let taken = self.code.binary(Op::And, guard, condition);
        self.list(then, taken)?;
        let if_taken = std::mem::replace(&mut self.trace.values, before);
        let negated = self.code.not(condition);
        let skipped = self.code.binary(Op::And, guard, negated);
        self.list(otherwise, skipped)?;
        for variable in
            if_taken.keys().chain(self.trace.values.keys()).copied().collect::<std::collections::BTreeSet<_>>()
        {
            let [a, b] = [&if_taken, &self.trace.values]
                .map(|it| it.get(&variable).copied().unwrap_or_else(|| self.code.read(variable)));
            self.trace.values.insert(variable, self.code.select(condition, a, b));
        }
        Some(())
    }

    fn assign(&mut self, pairs: &[(Variable, Expr)]) {
        let values = self.values(&pairs.iter().map(|it| it.1).collect::<Vec<_>>());
        self.trace.values.extend(pairs.iter().map(|it| it.0).zip(values));
    }

    fn name(&mut self, key: (Option<Expr>, usize, usize), like: Expr) -> Expr {
        let known = self
            .tracer
            .names
            .get(&key)
            .copied()
            .filter(|&it| (self.code.ty(it), self.code.lanes(it)) == (self.code.ty(like), self.code.lanes(like)));
        known.unwrap_or_else(|| {
            let variable = self.code.variable_for(like);
            *self.tracer.names.entry(key).insert_entry(self.code.read(variable)).get()
        })
    }

    /// Compilers fold a negation into a constant dividend in some copies and not in others.
    fn negated(&mut self, value: Expr) -> Expr {
        let mut node = self.code[value].clone();
        match node.kind {
            Kind::Op(Op::FDiv(mode))
                if mode.rounding == reloom_ir::Rounding::Nearest && self.code.as_bits(node.operands[0]).is_some() =>
            {
                node.operands[0] = self.code.op(Op::FNeg, node.ty, &node.operands[..1]);
                self.code.make(node.kind, node.ty, &node.operands)
            }
            _ => self.code.op(Op::FNeg, node.ty, &[value]),
        }
    }

    fn values(&mut self, expressions: &[Expr]) -> Vec<Expr> {
        let mut done = Substitution::default();
        expressions.iter().map(|&it| self.value(it, &mut done)).collect()
    }

    fn value(&mut self, expr: Expr, done: &mut Substitution) -> Expr {
        let assigned = self.code.as_variable(expr).and_then(|it| self.trace.values.get(&it));
        if let Some(&known) = assigned.or(self.known.get(&expr)).or(done.get(&expr)) {
            return known;
        }
        let mut node = self.code[expr].clone();
        node.operands.iter_mut().for_each(|it| *it = self.value(*it, done));
        if let Kind::Op(Op::FSub(mode)) = node.kind {
            (node.kind, node.operands[1]) = (Kind::Op(Op::FAdd(mode)), self.negated(node.operands[1]));
        }
        if super::shape::commutes(node.kind) {
            node.operands[..2].sort_unstable();
        }
        let rebuilt = self.code.make(node.kind, node.ty, &node.operands);
        let is_index = self.code.is_index_like(rebuilt);
        let value = match self.code[rebuilt].kind {
            Kind::Load(access) if access.space != reloom_ir::Space::Parameter => {
                let address = self.code[rebuilt].operands[0];
                let place = self.code.place(access, address);
                let changed =
                    self.trace.clobbers.iter().rev().find(|it| self.code.changes(&it.1, &place)).map_or(0, |it| it.0);
                self.name((Some(rebuilt), changed, 0), rebuilt)
            }
            Kind::Element(size) => self.code.normalize_address(rebuilt, size),
            Kind::Op(Op::Add | Op::Sub) if !is_index => {
                let sum = self.code.sum(rebuilt, Overflow::Wraps);
                self.code.spell(&sum, node.ty)
            }
            _ if is_index => self.code.normalize(rebuilt),
            _ => rebuilt,
        };
        done.insert(expr, value);
        value
    }
}

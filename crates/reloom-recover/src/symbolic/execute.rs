//! Runs statements.

use reloom_analysis::{Linear, assigned_in, contains, has_jump, leaves_loop};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};

use super::value::{Key, Meaning, not};
use super::{Comparison, OPEN_TEST, Proved, Prover, require};

/// A loop inside a body is run as it stands, if it is no longer than this.
const MOST_TRIPS: usize = 64;

/// Where control goes after a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    Onward,
    Break,
    Continue,
    Return,
}

/// What to do at a loop's test that the case does not decide.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Undecided {
    #[default]
    Fail,
    /// Go round again. What follows is only good for guessing.
    Stay,
    Split,
}

#[derive(Default)]
pub(super) struct Tests {
    pub undecided: Undecided,
    /// The last test of the current loop, and its value where the loop goes on.
    pub last: Option<(Expr, bool)>,
    /// The operands of that test's comparison, if they were asked for, such that it holds where the loop goes on.
    pub comparison: Option<Comparison>,
    pub wants_comparison: bool,
    pub was_forced: bool,
    /// A loop's test is being evaluated.
    pub is_open: bool,
}

impl Prover<'_, '_> {
    pub(super) fn list(&mut self, statements: &[Statement]) -> Proved<Jump> {
        for statement in statements {
            let jump = self.statement(statement)?;
            if jump != Jump::Onward {
                return Ok(jump);
            }
        }
        Ok(Jump::Onward)
    }

    /// The value of one of a statement's expressions.
    pub(super) fn root(&mut self, expr: Expr) -> Proved<Linear> {
        self.start_statement();
        self.value(expr)
    }

    pub(super) fn assign(&mut self, pairs: &[(Variable, Expr)]) -> Proved {
        self.start_statement();
        let values: Vec<_> = pairs.iter().map(|&(to, from)| Ok((to, self.value(from)?))).collect::<Proved<_>>()?;
        self.state.variables.extend(values);
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Proved<Jump> {
        match &statement.kind {
            StatementKind::Assign(pairs) => self.assign(pairs)?,
            StatementKind::Effect { effect, operands, results } => {
                self.start_statement();
                let name = self.perform(statement, effect, operands)?;
                for (at, &result) in results.iter().enumerate() {
                    let value = self.symbol(Key::Result(name, at), self.source.tree.variables[result].ty, None);
                    self.state.variables.insert(result, value);
                }
            }
            StatementKind::If { condition, then, otherwise } => return self.branch(*condition, then, otherwise),
            StatementKind::Loop(it) => {
                let outer = std::mem::take(&mut self.tests);
                let is_counted = self.follower.is_some() && self.depth == 0;
                self.depth += 1;
                let jump = match self.enter(it)? {
                    Jump::Onward if is_counted => self.follow(it)?,
                    Jump::Onward => self.finish(it)?,
                    jump => jump,
                };
                (self.tests, self.depth) = (outer, self.depth - 1);
                return Ok(if jump == Jump::Break { Jump::Onward } else { jump });
            }
            StatementKind::Break => return Ok(Jump::Break),
            StatementKind::Continue => return Ok(Jump::Continue),
            StatementKind::Return(values) if values.is_empty() => return Ok(Jump::Return),
            _ => return Err("it holds a `switch`, a `goto` or a result"),
        }
        Ok(Jump::Onward)
    }

    fn branch(&mut self, condition: Expr, then: &[Statement], otherwise: &[Statement]) -> Proved<Jump> {
        let leaves = |arm: &[Statement]| {
            leaves_loop(arm, &StatementKind::Break)
                || self.tests.undecided != Undecided::Fail
                    && contains(arm, &|it| matches!(it, StatementKind::Return(_)))
        };
        let holds = match [then, otherwise].map(leaves) {
            [then_leaves, otherwise_leaves] if then_leaves != otherwise_leaves => {
                self.stays(condition, otherwise_leaves)? == otherwise_leaves
            }
            _ => {
                let value = self.root(condition)?;
                let is_loop = |kind: &StatementKind| matches!(kind, StatementKind::Loop(_));
                let splits = [then, otherwise].iter().any(|arm| has_jump(arm) || contains(arm, &is_loop));
                if value.as_constant().is_none() && !splits && !self.is_control(&value) {
                    return self.both_arms(&value, [then, otherwise]).map(|()| Jump::Onward);
                }
                self.split(&value)?
            }
        };
        self.list(if holds { then } else { otherwise })
    }

    fn both_arms(&mut self, condition: &Linear, arms: [&[Statement]; 2]) -> Proved {
        let (before, depth) = (self.state.variables.clone(), self.guards.len());
        let mut marks = [self.certain.len(); 2];
        self.guards.extend(self.conjuncts(condition));
        self.list(arms[0])?;
        self.guards.truncate(depth);
        let first = std::mem::replace(&mut self.state.variables, before);
        marks[1] = self.certain.len();
        self.guards.extend(self.conjuncts(&not(condition)));
        self.list(arms[1])?;
        self.guards.truncate(depth);
        self.join_risks(marks)?;
        let second = self.state.variables.clone();
        let mut assigned: Vec<Variable> = arms.into_iter().flat_map(assigned_in).collect();
        assigned.sort_unstable();
        assigned.dedup();
        for variable in assigned {
            self.state.variables.remove(&variable);
            let [then, otherwise] =
                [&first, &second].map(|it| it.get(&variable).cloned().unwrap_or_else(|| self.variable(variable)));
            let merged = self.select(condition, then, otherwise, self.source.tree.variables[variable].ty);
            self.state.variables.insert(variable, merged);
        }
        Ok(())
    }

    /// Whether the condition compares only what the plain loop's test does.
    fn is_control(&mut self, condition: &Linear) -> bool {
        match condition.atoms().next().and_then(|it| self.meanings.get(&it)).cloned() {
            _ if self.controls.is_empty() || !self.guards.is_empty() => false,
            Some(Meaning::Comparison(it)) => {
                let atoms = it.sides.iter().flat_map(Linear::atoms);
                self.terms.leaves(atoms).iter().all(|it| self.controls.contains(it))
            }
            Some(Meaning::All(parts)) => parts.iter().all(|it| self.is_control(it)),
            _ => false,
        }
    }

    /// Takes the condition as true on some paths and as false on the others.
    fn split(&mut self, condition: &Linear) -> Proved<bool> {
        let condition = self.reduced(condition.clone(), reloom_ir::Type::Bool);
        let Some((atom, direction)) = condition.terms().next() else { return Ok(condition.constant == 1) };
        require(self.guards.is_empty(), "a jump depends on data")?;
        let holds = match self.meanings.get(&atom).cloned() {
            Some(Meaning::All(parts)) => parts.iter().try_fold(true, |all, it| Ok(all && self.split(it)?))?,
            Some(Meaning::Comparison(it)) if let Some(holds) = self.decided(&it) => holds,
            _ => self.choose()?,
        };
        self.assume(&Linear::atom(atom), holds);
        Ok(holds == (direction == 1))
    }

    pub(super) fn assume(&mut self, condition: &Linear, holds: bool) {
        let Some((atom, direction)) = condition.terms().next() else { return };
        let holds = holds == (direction == 1);
        self.case.chosen.push((atom, holds));
        self.invariants.clear();
        match self.meanings.get(&atom).cloned() {
            Some(Meaning::Comparison(comparison)) => {
                let Comparison { relation, sign, ty, sides } = *comparison;
                let relation = if holds { relation } else { relation.negated() };
                self.case.known.assume_comparison(&mut self.terms, relation, sign, ty, &sides);
            }
            Some(Meaning::All(parts)) if holds => parts.iter().for_each(|it| self.assume(it, true)),
            _ => {}
        }
    }

    /// Whether the loop goes on, which it does where its test is `when`.
    fn stays(&mut self, test: Expr, when: bool) -> Proved<bool> {
        self.tests.is_open = true;
        let value = self.root(test);
        self.tests.is_open = false;
        let value = value?;
        self.tests.last = Some((test, when));
        if self.tests.wants_comparison {
            self.tests.comparison = Some(self.comparison(test, when)?);
            return Ok(true);
        }
        match (value.as_constant(), self.tests.undecided) {
            (Some(holds), _) => Ok((holds == 1) == when),
            (None, Undecided::Fail) if self.follower.is_some() => Err(OPEN_TEST),
            (None, Undecided::Fail) => Err("the plain loop's test does not follow from the trip count"),
            (None, Undecided::Stay) => {
                self.tests.was_forced = true;
                Ok(true)
            }
            (None, Undecided::Split) => Ok(self.split(&value)? == when),
        }
    }

    fn comparison(&mut self, test: Expr, when: bool) -> Proved<Comparison> {
        let node = self.source[test].clone();
        let (Some(reloom_ir::Op::Compare(relation, sign)), &[a, b]) = (self.source.op_of(test), &node.operands[..])
        else {
            return Err("the loop's test is not one comparison");
        };
        let relation = if when { relation } else { relation.negated() };
        Ok(Comparison { relation, sign, ty: self.source.ty(a), sides: [self.value(a)?, self.value(b)?] })
    }

    /// Runs a loop's start, and its test if that comes first. Gives `Break` if that ends it.
    pub(super) fn enter(&mut self, it: &Loop) -> Proved<Jump> {
        self.assign(it.start.as_slice())?;
        let stays = it.condition.filter(|_| !it.tests_last).map_or(Ok(true), |test| self.stays(test, true))?;
        Ok(if stays { Jump::Onward } else { Jump::Break })
    }

    /// Runs a loop's body, step and test. Gives `Onward` if it goes round again.
    pub(super) fn iterate(&mut self, it: &Loop) -> Proved<Jump> {
        if let jump @ (Jump::Break | Jump::Return) = self.list(&it.body)? {
            return Ok(jump);
        }
        self.assign(it.step.as_slice())?;
        let stays = it.condition.map_or(Ok(true), |test| self.stays(test, true))?;
        Ok(if stays { Jump::Onward } else { Jump::Break })
    }

    /// Runs a loop that has been entered to its end.
    pub(super) fn finish(&mut self, it: &Loop) -> Proved<Jump> {
        for _ in 0..MOST_TRIPS {
            let jump = self.iterate(it)?;
            if jump != Jump::Onward {
                return Ok(jump);
            }
        }
        Err("a loop inside it is too long")
    }
}

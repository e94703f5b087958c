//! Statements, and ways to walk them.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::{Expr, Label, Variable};
use crate::{Effect, Lines};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub kind: StatementKind,
    pub lines: Lines,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatementKind {
    /// Evaluates every value and then assigns every variable. A tree that is ready to print has one pair in each.
    Assign(Vec<(Variable, Expr)>),
    /// As in the graph, except that an access has one result and one value, which are vectors if it has several
    /// lanes. A shuffle may move 64 bits, as two of a word each, the upper first.
    /// `results` is empty if none is used.
    Effect {
        effect: Effect,
        operands: Vec<Expr>,
        results: Vec<Variable>,
    },
    If {
        condition: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    Loop(Box<Loop>),
    /// Runs the one case that lists the value, or else `default`. Nothing falls through, and no case holds a `Break`
    /// of a loop around the switch.
    Switch {
        value: Expr,
        cases: Vec<Case>,
        default: Vec<Statement>,
    },
    /// Leaves the innermost loop.
    Break,
    /// Goes to the innermost loop's step.
    Continue,
    Return(Vec<Expr>),
    Goto(Label),
    Label(Label),
}

/// `for (start; condition; step) body`, or `do body while (condition)` with no start or step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Loop {
    pub start: Option<(Variable, Expr)>,
    /// Without one, only the body leaves the loop.
    pub condition: Option<Expr>,
    pub tests_last: bool,
    pub step: Option<(Variable, Expr)>,
    pub body: Vec<Statement>,
    pub unroll: Unroll,
}

/// What to ask of the compiler that builds the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unroll {
    #[default]
    Unspecified,
    Fully,
    /// By this factor; 1 is not at all.
    By(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// Bit patterns of the value's type.
    pub values: Vec<u64>,
    pub body: Vec<Statement>,
}

impl From<StatementKind> for Statement {
    fn from(kind: StatementKind) -> Self {
        Self { kind, lines: Lines::default() }
    }
}

impl Statement {
    /// The expressions of this statement itself, without those of the statements inside it.
    #[inline]
    pub fn expressions(&self) -> SmallVec<[Expr; 4]> {
        use StatementKind::*;
        match &self.kind {
            Assign(pairs) if let [(_, value)] = pairs[..] => SmallVec::from_slice(&[value]),
            Assign(pairs) => pairs.iter().map(|&(_, value)| value).collect(),
            Effect { operands, .. } | Return(operands) => SmallVec::from_slice(operands),
            If { condition: value, .. } | Switch { value, .. } => SmallVec::from_slice(&[*value]),
            Loop(it) => [it.start.map(|s| s.1), it.condition, it.step.map(|s| s.1)].into_iter().flatten().collect(),
            Break | Continue | Goto(_) | Label(_) => SmallVec::new(),
        }
    }

    /// In the order of [`Self::expressions`].
    #[inline]
    pub fn expressions_mut(&mut self) -> SmallVec<[&mut Expr; 4]> {
        use StatementKind::*;
        match &mut self.kind {
            Assign(pairs) => pairs.iter_mut().map(|pair| &mut pair.1).collect(),
            Effect { operands, .. } | Return(operands) => operands.iter_mut().collect(),
            If { condition: value, .. } | Switch { value, .. } => smallvec![value],
            Loop(it) => {
                let (start, step) = (it.start.as_mut().map(|s| &mut s.1), it.step.as_mut().map(|s| &mut s.1));
                [start, it.condition.as_mut(), step].into_iter().flatten().collect()
            }
            Break | Continue | Goto(_) | Label(_) => SmallVec::new(),
        }
    }

    /// The variables that this statement itself assigns.
    #[inline]
    pub fn targets(&self) -> SmallVec<[Variable; 4]> {
        match &self.kind {
            StatementKind::Assign(pairs) if let [(target, _)] = pairs[..] => SmallVec::from_slice(&[target]),
            StatementKind::Assign(pairs) => pairs.iter().map(|&(target, _)| target).collect(),
            StatementKind::Effect { results, .. } => SmallVec::from_slice(results),
            StatementKind::Loop(it) => it.start.iter().chain(&it.step).map(|pair| pair.0).collect(),
            _ => SmallVec::new(),
        }
    }

    pub fn targets_mut(&mut self) -> Vec<&mut Variable> {
        match &mut self.kind {
            StatementKind::Assign(pairs) => pairs.iter_mut().map(|pair| &mut pair.0).collect(),
            StatementKind::Effect { results, .. } => results.iter_mut().collect(),
            StatementKind::Loop(it) => it.start.iter_mut().chain(&mut it.step).map(|pair| &mut pair.0).collect(),
            _ => Vec::new(),
        }
    }

    #[inline]
    pub fn is_compound(&self) -> bool {
        matches!(self.kind, StatementKind::If { .. } | StatementKind::Loop(_) | StatementKind::Switch { .. })
    }

    /// The lists of statements directly inside this one.
    #[inline]
    pub fn bodies(&self) -> SmallVec<[&Vec<Statement>; 2]> {
        match &self.kind {
            StatementKind::If { then, otherwise, .. } => [then, otherwise].into(),
            StatementKind::Loop(it) => smallvec![&it.body],
            StatementKind::Switch { cases, default, .. } => cases.iter().map(|it| &it.body).chain([default]).collect(),
            _ => SmallVec::new(),
        }
    }

    #[inline]
    pub fn bodies_mut(&mut self) -> SmallVec<[&mut Vec<Statement>; 2]> {
        match &mut self.kind {
            StatementKind::If { then, otherwise, .. } => [then, otherwise].into(),
            StatementKind::Loop(it) => smallvec![&mut it.body],
            StatementKind::Switch { cases, default, .. } => {
                cases.iter_mut().map(|case| &mut case.body).chain([default]).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// Visits each of `statements` and all inside them, in the order of the text.
    pub fn walk<'a>(statements: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
        for statement in statements {
            visit(statement);
            match &statement.kind {
                StatementKind::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|arm| Self::walk(arm, visit))
                }
                StatementKind::Loop(it) => Self::walk(&it.body, visit),
                StatementKind::Switch { .. } => statement.bodies().iter().for_each(|body| Self::walk(body, visit)),
                _ => {}
            }
        }
    }

    pub fn walk_mut(statements: &mut [Statement], visit: &mut impl FnMut(&mut Statement)) {
        for statement in statements {
            visit(statement);
            if statement.is_compound() {
                statement.bodies_mut().iter_mut().for_each(|body| Self::walk_mut(body, visit));
            }
        }
    }
}

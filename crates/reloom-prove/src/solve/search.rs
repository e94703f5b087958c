//! Looks for values that make some propositions true, and so shows that there are none.
//!
//! It starts from the linear constraints that the propositions force. Each solution of those is held against all that
//! was left out: the other tests, choices, facts, products and functions. What it breaks is added, or split on. So only
//! what matters is ever looked at, and a split that a contradiction does not rest on has its other case skipped. The
//! literals that one does rest on are not tried together again.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::linear::{Bounds, Failure, Model, Reasons, System};
use super::premise::Premise;
use super::state::Solver;
use crate::term::{
    Atom, Condition, Literal, MOST_COUNTED, Name, Node, Prop, Range, SMALLEST_WRAP, Sum, Term, Terms, Test, UNBOUNDED,
    floor_div,
};

/// How deep a model is evaluated. Below that, samples stand in: a model only guides the search.
const DEEPEST_EVALUATION: u32 = 600;

/// A linear system that takes longer than this is split into simpler ones.
const WORK_PER_SYSTEM: u64 = 2_500;

/// A proposition that must hold, as far as it is not yet decided.
#[derive(Clone)]
struct Goal {
    prop: Prop,
    reasons: Reasons,
    tests: Vec<Test>,
    /// How many of the decided literals it has been simplified by.
    applied: usize,
}

#[derive(Clone)]
pub struct Constraint {
    pub sum: Sum,
    pub range: Range,
    pub reasons: Reasons,
}

/// What a branch has taken in, so that it does so once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lemma {
    Premise(usize),
    Fact(usize),
    Definition(Atom),
    Congruence([Atom; 2]),
    Sign(Atom),
}

#[derive(Clone, Default)]
pub struct Branch {
    pub system: System,
    /// What the system was made from.
    pub constraints: Vec<Constraint>,
    /// The atoms of the system, in order.
    pub atoms: Vec<Atom>,
    pub lemmas: FxHashSet<Lemma>,
    pub products_tried: u32,
    goals: Vec<Goal>,
    decided: Vec<(Literal, Reasons)>,
    non_zero: Vec<(Term, Reasons)>,
    depth: u32,
}

/// One side of a split.
pub enum Case {
    Literal(Literal),
    Ranges(Vec<(Sum, Range)>),
}

/// What to do about a solution that is not yet a model.
pub enum Step {
    /// The branch has learnt something.
    Again,
    /// The cases cover all that these reasons allow.
    Split(Vec<Case>, Reasons),
}

/// A solution of the linear system, extended to every term.
pub struct Valuation {
    pub model: Model,
    derived: FxHashMap<Atom, i128>,
    /// Chooses the data that the model leaves open, in place of its samples.
    seed: Option<u64>,
    /// That data comes from all over its range, and is not small.
    is_wide: bool,
    depth: u32,
}

impl Valuation {
    pub fn new(model: Model) -> Self {
        Self { model, derived: FxHashMap::default(), seed: None, is_wide: false, depth: 0 }
    }

    pub fn with_data(model: Model, seed: u64) -> Self {
        Self { seed: Some(seed), ..Self::new(model) }
    }

    pub fn with_wide_data(seed: u64) -> Self {
        Self { is_wide: true, ..Self::with_data(Model::default(), seed) }
    }

    pub fn term(&mut self, terms: &Terms, term: Term) -> i128 {
        terms[term].evaluate(|it| self.atom(terms, it))
    }

    pub fn holds(&mut self, terms: &Terms, prop: Prop) -> bool {
        terms.logic.evaluate(prop, |test| terms.tests[test].holds(self.term(terms, terms.tests[test].term())))
    }

    pub fn atom(&mut self, terms: &Terms, atom: Atom) -> i128 {
        if let Some(&known) = self.model.get(&atom).or(self.derived.get(&atom)) {
            return known;
        }
        let value = self.by_definition(terms, atom);
        self.derived.insert(atom, value);
        value
    }

    /// What the atom would be, from the values of its operands.
    pub fn by_definition(&mut self, terms: &Terms, atom: Atom) -> i128 {
        let data = &terms.atoms[atom];
        self.depth += 1;
        let value = match &data.node {
            _ if self.depth > DEEPEST_EVALUATION => data.samples[0],
            // Outside its loop, a count is that of the last iteration.
            Node::Variable(Name::Counter(_)) if data.range.width() <= MOST_COUNTED => data.range.high,
            Node::Variable(Name::Unknown(_)) if let Some(seed) = self.seed.filter(|_| self.is_wide) => {
                let noise = FxBuildHasher.hash_one(FxBuildHasher.hash_one((seed, atom, "data")));
                data.range.low + i128::from(noise) % (data.range.high - data.range.low + 1)
            }
            Node::Variable(Name::Unknown(_)) if let Some(seed) = self.seed => {
                // Every other seed draws from three values, so that some are equal.
                let noise = FxBuildHasher.hash_one((seed, atom, "data")) >> 24;
                let spread = if seed >> 32 & 1 == 0 { 3 } else { 255 };
                (i128::from(noise % spread) - i128::from(spread / 2)).clamp(data.range.low, data.range.high)
            }
            Node::Variable(_) => self.model.get(&atom).copied().unwrap_or(data.samples[0]),
            Node::Product(factors) => factors.iter().fold(1_i128, |all, &it| all.wrapping_mul(self.atom(terms, it))),
            Node::Floor(dividend, divisor) => floor_div(self.term(terms, *dividend), *divisor),
            Node::Choice(condition, arms) => {
                let arm = arms[usize::from(!self.holds(terms, *condition))];
                self.term(terms, arm)
            }
            Node::Apply(function, operands) => {
                let values: Vec<i128> = operands.iter().map(|&it| self.term(terms, it)).collect();
                function.evaluate(&values, data.range)
            }
        };
        self.depth -= 1;
        value
    }

    /// Those that have a value so far, in order.
    fn atoms(&self) -> Vec<Atom> {
        let mut atoms: Vec<Atom> = self.model.keys().chain(self.derived.keys()).copied().collect();
        atoms.sort_unstable();
        atoms
    }

    pub fn work(&self) -> usize {
        self.derived.len()
    }
}

impl Branch {
    pub fn assume(&mut self, terms: &mut Terms, prop: Prop, reasons: Reasons) {
        self.goals.push(Goal { prop, reasons, tests: terms.logic.tests(prop), applied: 0 });
    }

    pub fn constrain(&mut self, terms: &Terms, sum: Sum, range: Range, reasons: Reasons) -> Result<(), Failure> {
        let mut pending = vec![Constraint { sum, range, reasons }];
        while let Some(constraint) = pending.pop() {
            for atom in constraint.sum.atoms() {
                let Err(at) = self.atoms.binary_search(&atom) else { continue };
                self.atoms.insert(at, atom);
                self.system.require(&atom.into(), Bounds::new(terms.atoms[atom].range, 0))?;
                match &terms[atom] {
                    &Node::Floor(dividend, divisor) => {
                        let remainder = terms[dividend].plus(&atom.into(), -divisor);
                        pending.push(Constraint { sum: remainder, range: Range::new(0, divisor - 1), reasons: 0 });
                    }
                    Node::Product(factors) => {
                        let mention = |&it: &Atom| Constraint { sum: it.into(), range: Range::ALL, reasons: 0 };
                        pending.extend(factors.iter().map(mention));
                    }
                    _ => {}
                }
            }
            self.system.require(&constraint.sum, Bounds::new(constraint.range, constraint.reasons))?;
            self.constraints.push(constraint);
        }
        Ok(())
    }

    fn decide(&mut self, terms: &Terms, literal: Literal, reasons: Reasons) -> Result<(), Failure> {
        if let Some(&(earlier, own)) = self.decided.iter().find(|(it, _)| it.test == literal.test) {
            return if earlier == literal { Ok(()) } else { Err(Failure::Infeasible(own | reasons)) };
        }
        self.decided.push((literal, reasons));
        let condition = terms.tests[literal.test];
        let range = match (condition, literal.holds) {
            (Condition::AtLeastZero(_), true) => Range::NATURAL,
            (Condition::AtLeastZero(_), false) => Range::new(-UNBOUNDED, -1),
            (Condition::Zero(_), true) => Range::point(0),
            (Condition::Zero(term), false) => {
                self.non_zero.push((term, reasons));
                Range::ALL
            }
        };
        self.system.require(&terms[condition.term()], Bounds::new(terms.range(condition.term()), 0))?;
        self.constrain(terms, terms[condition.term()].clone(), range, reasons)
    }

    /// Decides every literal that a goal forces.
    fn propagate(&mut self, terms: &mut Terms) -> Result<(), Failure> {
        let mut next = 0;
        while let Some(goal) = self.goals.get_mut(next) {
            for &(literal, reasons) in self.decided[goal.applied..].iter().filter(|it| goal.tests.contains(&it.0.test))
            {
                let rest = terms.logic.given(goal.prop, literal);
                if rest != goal.prop {
                    (goal.prop, goal.reasons) = (rest, goal.reasons | reasons);
                }
            }
            goal.applied = self.decided.len();
            let (prop, reasons) = (goal.prop, goal.reasons);
            if terms.is_exhausted() {
                return Err(Failure::TooHard);
            } else if prop == Prop::FALSE {
                return Err(Failure::Infeasible(reasons));
            }
            let forced = terms.logic.forced(prop);
            next = if forced.is_empty() { next + 1 } else { 0 };
            forced.into_iter().rev().try_for_each(|literal| self.decide(terms, literal, reasons))?;
        }
        self.goals.retain(|it| it.prop != Prop::TRUE);
        Ok(())
    }

    /// Decides against the last open literal of each conflict. Gives whether there was any.
    fn avoid(&mut self, terms: &mut Terms, conflicts: &[Vec<Literal>]) -> Result<bool, Failure> {
        terms.spend(conflicts.len() / 4);
        let before = self.decided.len();
        'conflicts: for conflict in conflicts {
            let (mut open, mut all) = (None, 0);
            for &literal in conflict {
                match self.decided.iter().find(|(it, _)| it.test == literal.test) {
                    Some(&(own, reasons)) if own == literal => all |= reasons,
                    None if open.is_none() => open = Some(literal),
                    _ => continue 'conflicts,
                }
            }
            let Literal { test, holds } = open.ok_or(Failure::Infeasible(all))?;
            self.decide(terms, Literal { test, holds: !holds }, all)?;
        }
        Ok(self.decided.len() > before)
    }

    fn split_on_goal(&self, terms: &Terms, values: &mut Valuation) -> Option<Step> {
        if let Some(&(term, reasons)) = self.non_zero.iter().find(|it| values.term(terms, it.0) == 0) {
            let sides = [Range::new(1, UNBOUNDED), Range::new(-UNBOUNDED, -1)];
            return Some(Step::Split(sides.map(|it| Case::Ranges(vec![(terms[term].clone(), it)])).into(), reasons));
        }
        let broken = self.goals.iter().find(|it| !values.holds(terms, it.prop))?;
        let test = terms.logic.branch(broken.prop)?.test;
        let now = terms.tests[test].holds(values.term(terms, terms.tests[test].term()));
        Some(Step::Split([now, !now].map(|holds| Case::Literal(Literal { test, holds })).into(), 0))
    }

    /// Wraps are what makes elimination inexact. Most cannot happen, which a case of their own soon shows.
    fn split_on_wrap(&mut self, terms: &Terms) -> Option<Vec<Case>> {
        let is_open = |&it: &Atom| {
            matches!(terms[it], Node::Floor(_, SMALLEST_WRAP..))
                && self.system.bounds_of(it).range.width() > 0
                && !self.lemmas.contains(&Lemma::Sign(it))
        };
        let wrap = self.atoms.iter().copied().rfind(is_open)?;
        self.lemmas.insert(Lemma::Sign(wrap));
        let usual = terms.atoms[wrap].samples[0].clamp(-1, 1);
        let cases = [Range::point(usual), Range::new(usual + 1, UNBOUNDED), Range::new(-UNBOUNDED, usual - 1)];
        Some(cases.map(|it| Case::Ranges(vec![(wrap.into(), it)])).into())
    }
}

/// One question to the solver.
pub struct Search<'a> {
    pub solver: &'a mut Solver,
    pub context: Prop,
    pub goal: Prop,
    /// The context in pieces, which are taken in only as they come to matter.
    pub premises: Vec<Premise>,
    /// The count of work at which it gives up.
    pub deadline: u64,
    /// The indices of the facts that a solution broke.
    pub facts: Vec<usize>,
    /// How many choices among data it has been about to look into.
    pub definitions: u32,
    /// The case taken at each depth, if it is a literal.
    pub path: Vec<Option<Literal>>,
    /// Sets of literals that have turned out not to hold together.
    pub conflicts: Vec<Vec<Literal>>,
}

impl Search<'_> {
    /// A solution that breaks nothing known, or why there is none.
    pub fn run(&mut self, mut branch: Branch) -> Result<(Branch, Valuation), Failure> {
        loop {
            let terms = &mut self.solver.terms;
            branch.propagate(terms)?;
            while branch.avoid(terms, &self.conflicts)? {
                branch.propagate(terms)?;
            }
            let remaining = self.deadline.saturating_sub(terms.logic.budget.spent);
            let allowed = remaining.min(WORK_PER_SYSTEM);
            let mut left = allowed;
            let solution = if allowed == 0 { Err(Failure::TooHard) } else { branch.system.solve(&mut left) };
            terms.spend((allowed - left) as usize + branch.constraints.len() / 2);
            if matches!(solution, Err(Failure::TooHard))
                && remaining > allowed
                && let Some(cases) = branch.split_on_wrap(terms)
            {
                return self.split(branch, cases, 0);
            }
            let mut values = Valuation::new(solution?);
            let step = self.refine(&mut branch, &mut values)?;
            self.solver.terms.spend(values.work() / 2);
            match step {
                None => return Ok((branch, values)),
                Some(Step::Again) => {}
                Some(Step::Split(cases, reasons)) => return self.split(branch, cases, reasons),
            }
        }
    }

    fn refine(&mut self, branch: &mut Branch, values: &mut Valuation) -> Result<Option<Step>, Failure> {
        if self.add_broken(branch, values, &branch.atoms.clone()) {
            return Ok(Some(Step::Again));
        }
        if let Some(step) = branch.split_on_goal(&self.solver.terms, values) {
            return Ok(Some(step));
        }
        let wrong = self.wrong_definition(branch, values);
        if wrong.is_some_and(|it| self.solver.terms.atoms[it].is_data) {
            self.definitions += 1;
            if self.definitions.is_power_of_two()
                && let Some(witness) = self.witness(branch, values)
            {
                *values = witness;
                return Ok(self.add_hidden(branch, values).then_some(Step::Again));
            }
        }
        if let Some(atom) = wrong {
            self.add_definition(branch, atom);
            return Ok(Some(Step::Again));
        }
        if self.add_congruence(branch, values)? {
            return Ok(Some(Step::Again));
        }
        if let Some(step) = self.refine_products(branch, values)? {
            return Ok(Some(step));
        }
        Ok((self.add_hidden(branch, values) || self.add_related(branch, &branch.atoms.clone(), |_, _| true))
            .then_some(Step::Again))
    }

    /// What the values happen to meet may rest on atoms that the system has not seen, and break what is known of those.
    pub fn add_hidden(&mut self, branch: &mut Branch, values: &mut Valuation) -> bool {
        let mut seen = 0;
        loop {
            let atoms = values.atoms();
            if atoms.len() == std::mem::replace(&mut seen, atoms.len()) {
                return false;
            } else if self.add_broken(branch, values, &atoms)
                || self.add_related(branch, &atoms, |terms, prop| !values.holds(terms, prop))
            {
                return true;
            }
        }
    }

    fn split(&mut self, branch: Branch, cases: Vec<Case>, mut all: Reasons) -> Result<(Branch, Valuation), Failure> {
        let own = Reasons::checked_shl(1, branch.depth).ok_or(Failure::TooHard)?;
        for case in cases {
            let (mut next, terms) = (Branch { depth: branch.depth + 1, ..branch.clone() }, &self.solver.terms);
            self.path.truncate(branch.depth as usize);
            self.path.push(if let Case::Literal(literal) = case { Some(literal) } else { None });
            let entered = match case {
                Case::Literal(literal) => next.decide(terms, literal, own),
                Case::Ranges(ranges) => {
                    ranges.into_iter().try_for_each(|(sum, range)| next.constrain(terms, sum, range, own))
                }
            };
            match entered.and_then(|()| self.run(next)) {
                Err(Failure::Infeasible(reasons)) if reasons & own != 0 => {
                    all |= reasons & !own;
                    let cases = (0..=branch.depth as usize).filter(|at| reasons >> at & 1 == 1).map(|at| self.path[at]);
                    self.conflicts.extend(cases.collect::<Option<Vec<_>>>());
                }
                other => return other,
            }
        }
        Err(Failure::Infeasible(all))
    }
}

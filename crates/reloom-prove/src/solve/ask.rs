//! The questions that may be asked, and the order in which the methods are tried on one.

use reloom_ir::Op;

use super::blast::{self, Effort};
use super::linear::{Failure, Model};
use super::premise::Premise;
use super::search::{Branch, Search, Valuation};
use super::state::Solver;
use crate::term::{Atom, Function, Node, Prop, SAMPLES, Term};

/// The most work that one question may take.
const WORK_PER_QUESTION: u64 = 150_000;
const WORK_PER_GUESS: u64 = 15_000;
/// A proof that will succeed spends little on searches that fail, so an impatient solver counts those this many
/// times more.
const FAILURE_PENALTY: u64 = 4;
/// With more facts than this, a search that ignores most of them is faster.
const MOST_SAMPLED_FACTS: usize = 200;
/// How many models are kept for later questions.
const MOST_MODELS: usize = 8;
/// A question may need others, about operands, and those others again.
const MOST_NESTED_QUESTIONS: u32 = 8;

impl Solver {
    pub(super) fn value_in_model(&self, term: Term) -> Option<i128> {
        Some(Valuation::new(self.model.clone()?).term(&self.terms, term))
    }

    /// Those of the terms that equal `wanted` modulo 2^32 at some point that the guard and the facts allow.
    pub fn equal_somewhere(&mut self, guard: Prop, wanted: Term, terms: &[Term]) -> Option<Vec<bool>> {
        // Nearly any values meet this goal, which is there to bring in the facts about both terms.
        let multiple = self.terms.affine(*terms.first()?, 3, 1);
        let is_multiple = self.terms.is_as_given(wanted, multiple);
        self.model = None;
        self.guess(|solver| solver.search(guard, !is_multiple));
        let mut values = Valuation::new(self.model.take()?);
        let wanted = values.term(&self.terms, wanted) as u32;
        Some(terms.iter().map(|&it| values.term(&self.terms, it) as u32 == wanted).collect())
    }

    /// Asks what may well be false, with little effort.
    pub fn guess<T>(&mut self, ask: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.is_guessing, true);
        let deadline = self.deadline.min(self.terms.logic.budget.spent + WORK_PER_GUESS);
        let outer = std::mem::replace(&mut self.deadline, deadline);
        let answer = ask(self);
        (self.is_guessing, self.deadline) = (before, outer);
        answer
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        self.terms.is_exhausted() || self.terms.logic.budget.spent >= self.deadline
    }

    /// Whether the proposition and every fact hold at one of the fixed points, so that no proof is worth looking for.
    fn has_sample(&mut self, prop: Prop) -> bool {
        let terms = &self.terms;
        let holds_at = |at: usize| {
            let holds =
                |prop| terms.logic.evaluate(prop, |it| terms.tests[it].holds(terms.sample(terms.tests[it].term(), at)));
            holds(prop) && self.facts.iter().rev().all(|it| holds(it.prop))
        };
        let has_sample = self.facts.len() <= MOST_SAMPLED_FACTS && (0..SAMPLES).any(holds_at);
        self.terms.spend(1);
        has_sample
    }

    /// Values for which the guard holds: those that were found already, if they do.
    pub fn model_of(&mut self, guard: Prop, found: Option<Model>) -> Option<Model> {
        found.filter(|it| Valuation::new(it.clone()).holds(&self.terms, guard)).or_else(|| {
            self.guess(|solver| solver.search(Prop::TRUE, guard));
            self.model.take()
        })
    }

    pub fn implies(&mut self, context: Prop, prop: Prop) -> bool {
        self.excludes(context, !prop)
    }

    pub fn equivalent(&mut self, context: Prop, a: Prop, b: Prop) -> bool {
        let differ = self.terms.logic.xor(a, b);
        self.excludes(context, differ)
    }

    pub fn is_possible(&mut self, prop: Prop) -> bool {
        !self.excludes(Prop::TRUE, prop)
    }

    /// Whether the goal is false wherever the context is true.
    pub fn excludes(&mut self, context: Prop, goal: Prop) -> bool {
        let both = self.terms.logic.and(context, goal);
        if both == Prop::FALSE || self.excluded.contains_key(&both) {
            return true;
        }
        if both == Prop::TRUE
            || self.possible.contains(&(both, self.is_guessing))
            || self.questions >= MOST_NESTED_QUESTIONS
            || self.is_out_of_time()
        {
            return false;
        }
        if self.has_sample(both) {
            self.model = None;
            self.possible.insert((both, self.is_guessing));
            return false;
        }
        // A goal that adds nothing asks whether the context can hold at all.
        let (context, goal) =
            if both == context { (Prop::TRUE, both) } else { (context, self.terms.logic.restrict(goal, context)) };
        self.questions += 1;
        let is_excluded = self.enumerator.excludes(&mut self.terms, context, goal) || self.search(context, goal);
        self.questions -= 1;
        if is_excluded {
            self.excluded.insert(both, self.facts.len());
        } else {
            self.possible.insert((both, self.is_guessing));
        }
        is_excluded
    }

    fn search(&mut self, context: Prop, goal: Prop) -> bool {
        let mut branch = Branch::default();
        branch.assume(&mut self.terms, goal, 0);
        let premises = Premise::all_of(&mut self.terms, context);
        let budget = &self.terms.logic.budget;
        let start = budget.spent;
        let deadline = self.deadline.min(start + WORK_PER_QUESTION);
        let mut search = Search {
            solver: self,
            context,
            goal,
            premises,
            deadline,
            facts: Vec::new(),
            definitions: 0,
            path: Vec::new(),
            conflicts: Vec::new(),
        };
        if let Some(model) = search.earlier_witness() {
            self.model = Some(model);
            return false;
        }
        let (result, used) = (search.run(branch), search.facts);
        let is_excluded = match result {
            Err(Failure::Infeasible(_)) => true,
            Err(Failure::TooHard) => {
                self.model = None;
                false
            }
            Ok((branch, mut values)) => {
                let props: Vec<Prop> = used.iter().map(|&it| self.facts[it].prop).chain([goal, context]).collect();
                let is_spurious = branch.atoms.iter().any(|&it| self.has_wrong_bits(it, &mut values));
                // The true bits may happen to make a model as well.
                let mut leaves = values.model.clone();
                leaves
                    .retain(|&it, _| !matches!(self.terms[it], Node::Apply(function, _) if function.is_interpreted()));
                leaves.retain(|&it, _| matches!(self.terms[it], Node::Variable(_) | Node::Apply(..)));
                let mut exact = Valuation::new(leaves);
                let is_model = !is_spurious || props.iter().all(|&it| exact.holds(&self.terms, it));
                if is_model {
                    self.models.push_back(values.model.clone());
                    self.models.drain(..self.models.len().saturating_sub(MOST_MODELS));
                }
                self.model = Some(values.model);
                !is_model && !self.is_guessing && blast::excludes(&mut self.terms, &props, Effort::BRIEF)
            }
        };
        if self.is_impatient && !is_excluded && self.questions <= 1 {
            let budget = &mut self.terms.logic.budget;
            budget.limit = budget.limit.saturating_sub(budget.spent.saturating_sub(start) * FAILURE_PENALTY);
        }
        used.into_iter().for_each(|it| self.facts[it].is_used |= is_excluded);
        is_excluded
    }

    fn has_wrong_bits(&self, atom: Atom, values: &mut Valuation) -> bool {
        use Op::{And, BitReverse, FunnelLeft, FunnelRight, Or, Shl, Shr, Xor};
        let Node::Apply(Function::Op { op, .. }, _) = self.terms[atom] else { return false };
        matches!(op, And | Or | Xor | Shl | Shr(_) | FunnelLeft | FunnelRight | BitReverse)
            && values.atom(&self.terms, atom) != values.by_definition(&self.terms, atom)
    }
}

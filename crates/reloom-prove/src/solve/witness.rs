//! Ends a search early where random data is a model. That spares it the long chains of choices that data goes through,
//! as in an arg-max. It can only say that there is no proof.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::linear::Model;
use super::search::{Branch, Lemma, Search, Valuation};
use super::state::Solver;
use crate::term::{Name, Node, Prop, Term};

/// Enough to meet a few conditions that each hold half of the time.
const TRIES: u32 = 8;

impl Search<'_> {
    /// One of the latest models, if it meets the goal and all that bears on that. Questions come in runs.
    pub fn earlier_witness(&mut self) -> Option<Model> {
        (0..self.solver.models.len()).rev().find_map(|at| {
            let mut values = Valuation::new(std::mem::take(&mut self.solver.models[at]));
            let holds =
                values.holds(&self.solver.terms, self.goal) && !self.add_hidden(&mut Branch::default(), &mut values);
            self.solver.terms.spend(1 + values.work() / 4);
            self.facts.clear();
            self.solver.models[at] = values.model;
            holds.then(|| self.solver.models[at].clone())
        })
    }

    /// Values that meet the goal and all that the branch has taken in, with the solution's ids, parameters and counts.
    pub fn witness(&mut self, branch: &Branch, solution: &Valuation) -> Option<Valuation> {
        let taken_in = |lemma: &Lemma| match *lemma {
            Lemma::Premise(index) => Some(self.premises[index].prop),
            Lemma::Fact(index) => Some(self.solver.facts[index].prop),
            _ => None,
        };
        let mut props: Vec<Prop> = branch.lemmas.iter().filter_map(taken_in).collect();
        props.sort_unstable();
        let terms = &mut self.solver.terms;
        let mut variables = solution.model.clone();
        variables.retain(|&it, _| matches!(terms[it], Node::Variable(_)));
        (0..TRIES).find_map(|attempt| {
            let mut kept = variables.clone();
            kept.retain(|&it, _| attempt == 0 || !matches!(terms[it], Node::Variable(Name::Unknown(_))));
            let mut values = Valuation::with_data(kept, FxBuildHasher.hash_one((attempt, self.definitions)));
            let holds = values.holds(terms, self.goal) && props.iter().all(|&it| values.holds(terms, it));
            terms.spend(values.work() / 4);
            holds.then_some(values)
        })
    }
}

impl Solver {
    /// Whether two words of data have the same low bits at every point that is tried.
    pub fn agree_at_random(&self, words: [Term; 2], bits: u32) -> bool {
        let terms = &self.terms;
        let agree = |[a, b]: [i128; 2]| a.wrapping_sub(b) & ((1 << bits) - 1) == 0;
        let agree_with = |mut values: Valuation| agree(words.map(|it| values.term(terms, it)));
        let is_data = words.iter().any(|&it| terms[it].atoms().any(|it| terms.atoms[it].is_data));
        is_data
            && terms.samples(words[0]).into_iter().zip(terms.samples(words[1])).all(|(a, b)| agree([a, b]))
            && (0..2 * TRIES).all(|seed| agree_with(Valuation::with_wide_data(seed.into())))
    }
}

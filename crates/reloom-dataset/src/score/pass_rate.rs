//! pass@k: the chance that one of k answers to a problem is right, by the estimator of Chen et al. (2021).

use std::collections::BTreeMap;

#[derive(Default)]
pub struct PassRates {
    /// How many problems have so many answers, of which so many are right. The latest problem is among them.
    problems: BTreeMap<(u64, u64), u64>,
    latest: Option<(String, (u64, u64))>,
}

impl PassRates {
    /// The answers to one problem come one after another.
    pub fn add(&mut self, problem: &str, is_right: bool) {
        let before = self.latest.take().filter(|(latest, _)| latest == problem).map(|(_, counts)| counts);
        if let Some(count) = before.and_then(|it| self.problems.get_mut(&it)) {
            *count -= 1;
        }
        let (answers, right) = before.unwrap_or_default();
        let counts = (answers + 1, right + u64::from(is_right));
        *self.problems.entry(counts).or_default() += 1;
        self.latest = Some((problem.into(), counts));
    }

    pub fn most_answers(&self) -> u64 {
        self.problems.iter().filter(|&(_, &count)| count > 0).map(|(&(answers, _), _)| answers).max().unwrap_or(0)
    }

    /// A problem with fewer than k answers passes if one of them is right.
    pub fn at(&self, k: u64) -> Option<f64> {
        let chance = |(answers, right): (u64, u64)| {
            let all_wrong = (0..k.min(answers))
                .map(|drawn| (answers - right).saturating_sub(drawn) as f64 / (answers - drawn) as f64);
            1.0 - all_wrong.product::<f64>()
        };
        let total: u64 = self.problems.values().sum();
        let sum: f64 = self.problems.iter().map(|(&counts, &problems)| chance(counts) * problems as f64).sum();
        (total > 0).then(|| sum / total as f64)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_the_draws_that_have_a_right_answer() {
        let mut rates = super::PassRates::default();
        [true, false, false, false].into_iter().for_each(|it| rates.add("a", it));
        [false; 4].into_iter().for_each(|it| rates.add("b", it));
        // Of the six pairs of the first problem's answers, three have the right one.
        assert_eq!([1, 2, 4, 9].map(|k| rates.at(k).unwrap()), [0.125, 0.25, 0.5, 0.5]);
    }
}

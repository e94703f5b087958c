//! The counts of a campaign.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::build::{Flavour, Form};
use super::compare::Stage;
use super::finding::Finding;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub kernels: usize,
    pub refused: usize,
    pub wrong_readers: usize,
    pub wrong_answers: usize,
    /// Those of the wrong answers that are right with `--exact`.
    pub right_when_exact: usize,
}

impl Counts {
    pub fn wrong(&self) -> usize {
        self.wrong_readers + self.wrong_answers
    }

    pub fn right(&self) -> usize {
        self.kernels - self.refused - self.wrong()
    }
}

#[derive(Default)]
pub struct Summary {
    /// How many kernels were tried.
    pub kernels: BTreeMap<(Form, Flavour), usize>,
    pub findings: Vec<Finding>,
}

impl Summary {
    pub fn total(&self) -> Counts {
        self.count(|_, _| true)
    }

    fn count(&self, is_wanted: impl Fn(Form, Flavour) -> bool) -> Counts {
        let tried = self.kernels.iter().filter(|((form, flavour), _)| is_wanted(*form, *flavour));
        let mut counts = Counts { kernels: tried.map(|(_, count)| count).sum(), ..Counts::default() };
        for finding in self.findings.iter().filter(|it| is_wanted(it.form, it.flavour)) {
            match finding.failure.stage {
                _ if finding.failure.is_refusal => counts.refused += 1,
                Stage::Reader => counts.wrong_readers += 1,
                Stage::Answer => counts.wrong_answers += 1,
            }
            counts.right_when_exact += usize::from(finding.is_right_when_exact == Some(true));
        }
        counts
    }
}

fn row(f: &mut fmt::Formatter, label: impl fmt::Display, counts: Counts) -> fmt::Result {
    let Counts { kernels, refused, wrong_readers, wrong_answers, right_when_exact } = counts;
    let right = counts.right();
    writeln!(
        f,
        "{label:<10}{kernels:>8}{right:>8}{refused:>9}{wrong_readers:>14}{wrong_answers:>14}{right_when_exact:>20}"
    )
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        writeln!(f, "           kernels   right  refused  wrong reader  wrong answer  right with --exact")?;
        let (forms, flavours): (BTreeSet<Form>, BTreeSet<Flavour>) = self.kernels.keys().copied().unzip();
        forms.into_iter().try_for_each(|form| row(f, form, self.count(|it, _| it == form)))?;
        writeln!(f)?;
        flavours.into_iter().try_for_each(|flavour| row(f, flavour, self.count(|_, it| it == flavour)))?;
        writeln!(f)?;
        row(f, "all", self.total())
    }
}

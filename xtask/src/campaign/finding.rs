//! A kernel that failed in one form, and the folder that shows it.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::Result;

use super::build::{Flavour, Form};
use super::compare::{self, Batch, Failure, Outcome};
use super::reduce::reduce;
use reloom_generate::case::{self, Case};

pub struct Finding {
    pub case: Case,
    /// All the cases that shared its file.
    pub file: Arc<[Case]>,
    pub flavour: Flavour,
    pub form: Form,
    pub failure: Failure,
    /// Only a wrong answer is tried with `--exact`.
    pub is_right_when_exact: Option<bool>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { case, flavour, form, failure: Failure { stage, is_refusal, message }, is_right_when_exact, .. } =
            self;
        let verdict = if *is_refusal { "refused" } else { "wrong" };
        let exact = match is_right_when_exact {
            Some(true) => " (right with --exact)",
            Some(false) => " (with --exact too)",
            None => "",
        };
        let message = message.lines().take(2).collect::<Vec<_>>().join(" ");
        write!(f, "seed {}, {flavour}, {form}: {verdict} at the {stage}{exact}: {message}", case.tag)
    }
}

impl Finding {
    fn outcomes(&self, batch: &mut Batch) -> Result<Vec<Outcome>> {
        let read = batch.read(self.form)?;
        batch.outcomes(&read, self.form, self.failure.stage)
    }

    pub fn reduce(&mut self, rounds: usize) -> Result<()> {
        let is_alike = |outcome: Outcome| {
            outcome.is_err_and(|it| it.stage == self.failure.stage && it.is_refusal == self.failure.is_refusal)
        };
        let fails =
            |cases| Ok(self.outcomes(&mut Batch::new(cases, self.flavour)?)?.into_iter().map(is_alike).collect());
        self.case = reduce(self.case.clone(), rounds, fails)?;
        Ok(())
    }

    /// Writes all that is needed to see the failure again: the kernel alone, unless it is right then.
    pub fn save(&self, parent: &Path) -> Result<()> {
        let folder = parent.join(format!("{}-{}-{}", self.case.tag, self.flavour, self.form));
        fs::create_dir_all(&folder)?;
        let mut batch = Batch::new(vec![self.case.clone()], self.flavour)?;
        let alone = self.outcomes(&mut batch)?.remove(0);
        if alone.is_ok() {
            batch = Batch::new(self.file.to_vec(), self.flavour)?;
        }
        fs::write(folder.join("source.cu"), case::source(&batch.cases))?;
        fs::write(folder.join("launch.json"), format!("{}\n", self.case.launch()))?;
        fs::write(folder.join("input").with_extension(self.form.extension()), batch.builds.input(self.form)?)?;
        let kernels = batch.read(self.form)?.unwrap_or_default();
        if let Some(text) = compare::answer(&kernels, self.form, false)?.text {
            fs::write(folder.join(if self.form == Form::Gfx1100 { "answer.s" } else { "answer.cu" }), text)?;
        }
        let alone = alone.map_or_else(|it| it.message, |()| "it is right, so its whole file is saved".into());
        Ok(fs::write(folder.join("NOTE"), format!("{self}\nAlone: {alone}\n"))?)
    }
}

//! What is said of decompiled kernels. It holds none of them, so a library's can be said a part at a time.

use std::collections::{BTreeMap, HashSet};

use reloom::{Diagnostic, Kernel, Report, Verdict};

use crate::Status;
use crate::terminal::note;

pub const LEFT_OUT: &str = "is left out";

/// About one kernel.
pub struct Said {
    name: String,
    copy: String,
    diagnostics: Vec<Diagnostic>,
    verdict: Option<Verdict>,
    has_failed: bool,
    is_proved: bool,
    is_partial: bool,
}

impl Said {
    pub fn of(reports: &[Report]) -> Vec<Self> {
        let said = |report @ Report { kernel, error, warnings, notes, verdict, unproved, .. }: &Report| Self {
            name: kernel.name(),
            copy: kernel.copy_name(),
            diagnostics: warnings.iter().chain(notes).chain(error).cloned().collect(),
            verdict: verdict.clone(),
            has_failed: error.is_some(),
            is_proved: unproved.is_none(),
            is_partial: report.is_partial(),
        };
        reports.iter().map(said).collect()
    }
}

pub struct Messages {
    /// What becomes of a kernel that failed, if there are others.
    fate: Option<&'static str>,
    /// Kernels that call one function share what there is to say about it.
    shown: HashSet<String>,
    status: Status,
    written: usize,
    unproved: usize,
    pub copies: Copies,
}

impl Messages {
    pub fn new(fate: &'static str, kernels: usize) -> Self {
        let (shown, copies) = Default::default();
        Self { fate: (kernels > 1).then_some(fate), shown, status: Status::Done, written: 0, unproved: 0, copies }
    }

    pub fn report(&mut self, diagnostic: &Diagnostic) {
        if self.shown.insert(diagnostic.to_string()) {
            self.status = self.status.max(Status::report(diagnostic));
        }
    }

    pub fn show(&mut self, kernels: Vec<Said>) {
        for Said { name, copy, diagnostics, verdict, has_failed, is_proved, is_partial } in kernels {
            diagnostics.iter().for_each(|it| self.report(it));
            if let Some(verdict) = verdict {
                note(format_args!("{name}: {verdict}"));
                self.status = self.status.max(Status::of(&verdict));
            }
            if let Some(fate) = self.fate.filter(|_| has_failed) {
                note(format_args!("note: `{name}` {fate}"));
            }
            if is_partial {
                note(format_args!("note: `{name}` is only for reading, and its file does not build"));
                self.status = self.status.max(Status::Failed);
            }
            *self.copies.0.entry(copy).or_default() += 1;
            self.written += usize::from(!has_failed && !is_partial);
            self.unproved += usize::from(!has_failed && !is_partial && !is_proved);
        }
    }

    pub fn finish(&self) -> Status {
        match (self.unproved, self.written) {
            (0, _) => {}
            (1, 1) => note("note: the answer is not proved; `decompile --explain` says why"),
            (count, all) => {
                let verb = if count == 1 { "is" } else { "are" };
                note(format_args!("note: {count} of {all} answers {verb} not proved; `decompile --explain` says why"));
            }
        }
        self.status
    }
}

/// All at once.
pub fn show(reports: &[Report], fate: &'static str) -> Status {
    let mut messages = Messages::new(fate, reports.len());
    messages.show(Said::of(reports));
    messages.finish()
}

/// How many kernels were taken from each architecture and form.
#[derive(Default)]
pub struct Copies(BTreeMap<String, usize>);

impl Copies {
    pub fn of(kernels: &[Kernel]) -> Self {
        let mut counts = BTreeMap::new();
        kernels.iter().for_each(|kernel| *counts.entry(kernel.copy_name()).or_default() += 1);
        Self(counts)
    }

    /// `input` is for a command that may read another.
    pub fn show(&self, input: Option<&str>) {
        let parts: Vec<String> = self.0.iter().map(|(copy, count)| format!("{count} from {copy}")).collect();
        if !parts.is_empty() {
            let place = input.map(|it| format!(" in `{it}`")).unwrap_or_default();
            note(format_args!("note: kernels taken{place}: {}", parts.join(", ")));
        }
    }
}

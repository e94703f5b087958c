//! Shows how far `reloom dataset` has got: as a bar on a terminal, and as a line now and then in a log.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressState, ProgressStyle};
use reloom_dataset::Progress;

use crate::note;

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Meter {
    bar: ProgressBar,
    /// What is counted, in the plural.
    unit: &'static str,
    logged: Cell<Instant>,
}

impl Meter {
    pub fn new(unit: &'static str) -> Self {
        let status = move |it: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = out.write_str(&status(it.pos(), it.len(), unit, it.per_sec(), it.eta()));
        };
        let style = ProgressStyle::with_template("{wide_bar} {status}").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style.with_key("status", status));
        Self { bar, unit, logged: Cell::new(Instant::now()) }
    }
}

fn status(done: u64, total: Option<u64>, unit: &str, rate: f64, left: Duration) -> String {
    format!("{done}/{} {unit}, {rate:.1} a second, {} left", total.unwrap_or(0), HumanDuration(left))
}

impl Progress for Meter {
    fn start(&self, total: u64, resumed: u64) {
        if resumed > 0 {
            self.bar.suspend(|| note(format_args!("note: resuming after {resumed} of {total} {}", self.unit)));
        }
        self.bar.set_length(total);
        self.bar.set_position(resumed);
        self.bar.reset_eta();
    }

    fn advance(&self) {
        let bar = &self.bar;
        bar.inc(1);
        if bar.is_hidden() && self.logged.get().elapsed() >= LOG_INTERVAL {
            self.logged.set(Instant::now());
            note(status(bar.position(), bar.length(), self.unit, bar.per_sec(), bar.eta()));
        }
    }

    fn fail(&self, message: &str) {
        self.bar.suspend(|| note(format_args!("error: {message}")));
    }

    fn note(&self, message: &str) {
        self.bar.suspend(|| note(format_args!("note: {message}")));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

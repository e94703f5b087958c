//! Missed-optimisation remarks: what a pass left as the compiler made it, and the condition that failed.

use std::collections::BTreeMap;

use reloom_ir::Diagnostic;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    SecondUnrolling,
    Unrolled,
    Repeated,
    Header,
    MagicNumber,
}

/// Passes try a place several times. The last reason stands, unless a later try succeeds and withdraws it.
#[derive(Default)]
pub struct Remarks {
    reasons: BTreeMap<(u32, Subject), &'static str>,
}

impl Remarks {
    pub fn add(&mut self, line: u32, subject: Subject, reason: &'static str) {
        self.reasons.insert((line, subject), reason);
    }

    pub fn withdraw(&mut self, line: u32, subject: Subject) {
        self.reasons.remove(&(line, subject));
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let explain = |(&(line, subject), &reason): (&(u32, Subject), &&str)| {
            let message = match subject {
                Subject::SecondUnrolling => {
                    "the loops that start here stay apart, though one may be the other unrolled"
                }
                Subject::Unrolled => "this unrolled loop stays apart from its remainder",
                Subject::Repeated => "the statements that repeat from here are not rerolled",
                Subject::Header => "this loop is not a counted `for`",
                Subject::MagicNumber => "this product is not restored to a division",
            };
            Diagnostic::at_line(line, message).with_help(reason)
        };
        self.reasons.iter().map(explain).collect()
    }
}

//! What became of an answer, and why.

use reloom::{Diagnostic, Difference, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Result, brief};

/// What became of an answer. Of those for several kernels, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It behaves as the input does.
    Right,
    /// It compiles, and neither could be shown.
    Undecided,
    /// A launch tells it from the input.
    Wrong,
    /// It is null or empty, does not compile, has no such kernel, or is no translation.
    Invalid,
    /// The row's input is null, empty or cannot be read.
    Unreadable,
    /// The row lacks data or a callee, so no answer can be checked.
    Incomplete,
}

/// What a right answer rests on, from the strongest to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    Proof,
    Tests,
    /// The row's own launch alone.
    Launch,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub outcome: Outcome,
    pub reason: String,
    /// Only a right answer has any.
    pub evidence: Option<Evidence>,
}

impl Outcome {
    pub fn because(self, reason: impl Into<String>) -> Finding {
        Finding { outcome: self, reason: reason.into(), evidence: None }
    }
}

impl Evidence {
    pub fn word(self) -> &'static str {
        match self {
            Self::Proof => "proof",
            Self::Tests => "tests",
            Self::Launch => "launch",
        }
    }
}

impl Finding {
    pub fn right(evidence: Evidence) -> Self {
        Self { outcome: Outcome::Right, reason: String::new(), evidence: Some(evidence) }
    }

    pub fn undecided(error: &Diagnostic) -> Self {
        Outcome::Undecided.because(brief(error))
    }

    pub fn of(checked: Result<Verdict>) -> Self {
        match checked {
            Ok(Verdict::Same(it)) if it.evidence == reloom::Evidence::Proof => Self::right(Evidence::Proof),
            Ok(Verdict::Same(it)) if it.excused > 0 => {
                let reason = "except under launches in which it differs from the input as the reference does";
                Self { reason: reason.into(), ..Self::right(Evidence::Tests) }
            }
            Ok(Verdict::Same(_)) => Self::right(Evidence::Tests),
            Ok(Verdict::Different(it)) => Outcome::Wrong.because(describe(&it)),
            Ok(Verdict::Undecided(why)) => Outcome::Undecided.because(in_terms_of_rows(&why)),
            Err(error) => Self::undecided(&error),
        }
    }

    pub fn is_right(&self) -> bool {
        self.outcome == Outcome::Right
    }

    /// Says that a right answer is known to be so for this shape of block only.
    pub fn in_blocks(self, block: Option<[u32; 3]>) -> Self {
        match block.filter(|_| self.is_right()) {
            Some([x, y, z]) => {
                let comma = if self.reason.is_empty() { "" } else { ", " };
                Self { reason: format!("in blocks of {x} x {y} x {z} threads{comma}{}", self.reason), ..self }
            }
            None => self,
        }
    }
}

fn in_terms_of_rows(text: &str) -> String {
    text.replace("the first kernel", "the input").replace("the second kernel", "the answer")
}

/// The first difference, and enough of the launch for a model to go on.
fn describe(Difference { place, values: [first, second], launch, aliases, .. }: &Difference) -> String {
    let launch: Value = launch.to_json().parse().unwrap_or_default();
    let arguments: Vec<String> = launch["args"].as_array().into_iter().flatten().map(argument).collect();
    format!(
        "at {}, the input has {first} and the answer {second}, with grid {}, block {} and arguments ({}){}",
        in_terms_of_rows(place),
        launch["grid"],
        launch["block"],
        arguments.join(", "),
        if *aliases { ", of which two overlap" } else { "" }
    )
}

fn argument(it: &Value) -> String {
    match (&it["struct"], &it["pointer"], &it["offset"]) {
        (Value::Array(members), ..) => format!("{{{}}}", members.iter().map(argument).collect::<Vec<_>>().join(", ")),
        (_, Value::Null, _) => it["value"].to_string(),
        (_, buffer, Value::Null) => format!("buffer {buffer}"),
        (_, buffer, offset) => format!("buffer {buffer} + {offset} bytes"),
    }
}

//! What a check found, and how that reads.

use std::fmt;

pub use reloom_exec::check::{Cause, Doubt};
use reloom_exec::{Element, Place, check, printf};

use crate::Launch;
use crate::launch::spell;

/// What [`check`](crate::check()) found.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// They are proved to agree, or every store and `printf` ran and they agreed.
    Same(Agreement),
    /// A launch tells the kernels apart.
    Different(Box<Difference>),
    /// Neither could be shown, for this reason.
    Undecided(Doubt),
}

/// How well two kernels agree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agreement {
    /// How it is known.
    pub evidence: Evidence,
    /// The largest relative tolerance that a float needed, or 0.
    pub tolerance: f64,
    /// Some value agreed only when the kernels' multiplies and adds were fused or unfused alike.
    pub contraction: bool,
    /// The proof takes library functions by their names, so another toolkit's may round differently.
    pub library: bool,
    /// How many launches were compared. A proof needs none.
    pub launches: u32,
    /// The share of each kernel's instructions that ran, from 0 to 1. A proof covers all.
    pub coverage: [f64; 2],
    /// How many other launches [`check_with_reference`](crate::check_with_reference) set aside, since the reference and the
    /// second kernel differ from the first alike.
    pub excused: usize,
}

/// How two kernels are known to agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// On every launch in which the first ends, stays inside its buffers and has no race.
    Proof,
    /// On the launches that were tried.
    Tests,
}

impl Evidence {
    /// `proof` or `tests`.
    pub fn word(self) -> &'static str {
        match self {
            Evidence::Proof => "proof",
            Evidence::Tests => "tests",
        }
    }
}

/// Where two kernels first differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// Such as `byte 12 of buffer 1`.
    pub place: String,
    /// What each kernel does there.
    pub values: [String; 2],
    /// Reproduces it.
    pub launch: Launch,
    /// Two of the launch's arguments point into one buffer.
    pub aliases: bool,
}

pub(super) fn describe(evidence: check::Evidence) -> (String, [String; 2]) {
    match evidence {
        check::Evidence::Store { place, ty, values } => {
            let digits = ty.bytes() as usize * 2;
            let value = |bits| format!("{} (0x{bits:0digits$x})", spell(Element::signed(ty), bits));
            match place {
                Place::Buffer { offset, .. } => {
                    (format!("{place} (element {})", offset / i64::from(ty.bytes())), values.map(value))
                }
                _ => (place.to_string(), values.map(value)),
            }
        }
        check::Evidence::Print(calls) => {
            let call = |call: printf::Call| {
                let arguments = call.arguments.iter().map(|argument| match argument {
                    printf::Value::Bits(ty, bits) => format!(", {}", spell(Element::signed(*ty), *bits)),
                    printf::Value::Text(text) => format!(", \"{}\"", text.escape_ascii()),
                });
                let (format, arguments) = (call.format.escape_ascii(), arguments.collect::<String>());
                format!("printf(\"{format}\"{arguments}) in thread {} of block {:?}", call.thread, call.block)
            };
            ("a call of `printf`".into(), calls.map(|it| it.map_or("no call".into(), call)))
        }
        check::Evidence::Hazard(hazard) => {
            let [first, second] = hazard.parties.each_ref().map(|it| it.line);
            (format!("lines {first} and {second} of the second kernel"), ["no race".into(), hazard.to_string()])
        }
        check::Evidence::Fault(fault) => {
            (format!("line {} of the second kernel", fault.line), ["no fault".into(), fault.to_string()])
        }
    }
}

impl Verdict {
    /// `same`, `different` or `undecided`.
    pub fn word(&self) -> &'static str {
        match self {
            Verdict::Same(_) => "same",
            Verdict::Different(_) => "different",
            Verdict::Undecided(_) => "undecided",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ", self.word())?;
        match self {
            Verdict::Same(Agreement { evidence: Evidence::Proof, contraction, library, .. }) => {
                let closeness = match (contraction, library) {
                    (false, false) => "bit for bit",
                    (true, false) => "up to contraction",
                    (false, true) => "up to library functions",
                    (true, true) => "up to contraction and library functions",
                };
                write!(f, "{closeness}; proved")
            }
            Verdict::Same(Agreement { tolerance, contraction, launches, coverage, .. }) => {
                match (*tolerance == 0.0, contraction) {
                    (true, false) => write!(f, "bit for bit")?,
                    (true, true) => write!(f, "up to contraction")?,
                    (false, false) => write!(f, "within a relative {tolerance:e}")?,
                    (false, true) => write!(f, "within a relative {tolerance:e}, up to contraction")?,
                }
                let [first, second] = coverage.map(|share| (share * 100.0).floor());
                let plural = if *launches == 1 { "" } else { "es" };
                write!(f, "; {launches} launch{plural} ran {first}% and {second}% of the code")
            }
            Verdict::Different(difference) => {
                let Difference { place, values: [first, second], launch, aliases } = &**difference;
                writeln!(f, "at {place}\n  first:  {first}\n  second: {second}")?;
                if *aliases {
                    writeln!(
                        f,
                        "  note:   two arguments overlap in one buffer; `__restrict__` in a source rules that out"
                    )?;
                }
                write!(f, "  launch: {}", launch.to_json())
            }
            Verdict::Undecided(why) => f.write_str(why),
        }
    }
}

//! Counts the approximate instructions that a kernel's results rest on.

use reloom_ir::graph::{Graph, Instruction, Operation, Value};
use reloom_ir::{Approximation, LibraryFunction, Op};
use rustc_hash::FxHashMap;

use crate::workers::on_workers;
use crate::{Diagnostic, Form, Kernel};

/// The kinds of shortcut that hardware has, as a message names them.
const SHORTCUTS: [&str; 7] = [
    "an approximate exponential",
    "an approximate logarithm",
    "an approximate sine or cosine",
    "an approximate hyperbolic tangent",
    "an approximate quotient",
    "an approximate square root",
    "arithmetic that flushes subnormals",
];
const EXPONENTIAL: usize = 0;
const LOGARITHM: usize = 1;
const SINE: usize = 2;
const TANH: usize = 3;
const QUOTIENT: usize = 4;
const ROOT: usize = 5;
const FLUSHING: usize = 6;

/// How often a kernel takes each of the hardware's shortcuts, and how often it does accurately what that stands for.
///
/// The executor gives an approximate instruction the accurate result, so no test tells the two apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Approximations {
    taken: [u64; SHORTCUTS.len()],
    avoided: [u64; SHORTCUTS.len()],
}

impl Approximations {
    /// A shortcut that these take in a larger share of its places than any of `models` does.
    pub fn beyond(&self, models: &[&Self]) -> Option<&'static str> {
        let exceeds = |model: &Self, kind: usize| match model.taken[kind] {
            0 => true,
            taken => self.taken[kind] * model.avoided[kind] > taken * self.avoided[kind],
        };
        let mut kinds = (0..SHORTCUTS.len()).filter(|&kind| self.taken[kind] > 0);
        kinds.find(|&kind| models.iter().all(|model| exceeds(model, kind))).map(|kind| SHORTCUTS[kind])
    }

    /// A shortcut that these take, and that `model` avoids somewhere. Counting cannot show that the places match.
    pub fn mixed_in(&self, model: &Self) -> Option<&'static str> {
        (0..FLUSHING).find(|&kind| self.taken[kind] > 0 && model.avoided[kind] > 0).map(|kind| SHORTCUTS[kind])
    }

    fn count(&mut self, op: Op, is_refined: bool) {
        use LibraryFunction::*;
        let (taken, avoided): (&[usize], &[usize]) = match op {
            Op::Approximate { function, .. } => match function {
                Approximation::Exp2 => (&[EXPONENTIAL], &[]),
                Approximation::Log2 => (&[LOGARITHM], &[]),
                Approximation::Sin | Approximation::Cos => (&[SINE], &[]),
                Approximation::Tanh => (&[TANH], &[]),
                Approximation::Reciprocal | Approximation::Divide | Approximation::DivideFull => (&[QUOTIENT], &[]),
                Approximation::ReciprocalSqrt | Approximation::Sqrt => (&[ROOT], &[]),
            },
            Op::Library(FastExp | FastExp10) => (&[EXPONENTIAL], &[]),
            Op::Library(FastLog | FastLog10) => (&[LOGARITHM], &[]),
            Op::Library(FastPow) => (&[EXPONENTIAL, LOGARITHM], &[]),
            Op::Library(FastTan) => (&[SINE, QUOTIENT], &[]),
            Op::Library(Exp | Exp2 | Exp10 | Expm1 | Sinh | Cosh | Erf | Erfc | Erfcx | Normcdf) => {
                (&[], &[EXPONENTIAL])
            }
            Op::Library(Log | Log2 | Log10 | Log1p | Asinh | Acosh | Atanh) => (&[], &[LOGARITHM]),
            Op::Library(Pow | Cbrt | Rcbrt) => (&[], &[EXPONENTIAL, LOGARITHM]),
            Op::Library(Sin | Cos | Tan | Sinpi | Cospi) => (&[], &[SINE]),
            Op::Library(Tanh) => (&[], &[TANH, EXPONENTIAL]),
            Op::Library(Hypot | Rhypot) | Op::FSqrt(_) => (&[], &[ROOT]),
            Op::FDiv(_) => (&[], &[QUOTIENT]),
            Op::FAdd(mode) | Op::FSub(mode) | Op::FMul(mode) | Op::Fma(mode) if mode.flush => (&[FLUSHING], &[]),
            _ => (&[], &[]),
        };
        let (taken, avoided) = if is_refined { (avoided, taken) } else { (taken, avoided) };
        taken.iter().for_each(|&kind| self.taken[kind] += 1);
        avoided.iter().for_each(|&kind| self.avoided[kind] += 1);
    }
}

impl Kernel {
    /// Those in the bodies of accurate maths functions do not count.
    pub fn approximations(&self) -> Result<Approximations, Diagnostic> {
        on_workers(|| {
            let named = reloom_library::recognise(self.module(), &[self.id.into()]);
            let mut found = Approximations::default();
            for graph in named.reachable(&[self.id.into()]).into_iter().filter_map(|it| named.graph(it.function()?)) {
                // In machine code many such bodies are not known by name.
                let links = (self.form() != Form::Ptx).then(|| Links::of(graph));
                for instruction in graph.instructions() {
                    if let Operation::Pure(op) = instruction.operation {
                        found.count(op, links.as_ref().is_some_and(|it| it.is_refined(instruction)));
                    }
                }
            }
            Ok(found)
        })
    }
}

/// Where each value comes from, and where it goes.
#[derive(Default)]
struct Links<'a> {
    definitions: FxHashMap<Value, &'a Instruction>,
    uses: FxHashMap<Value, Vec<&'a Instruction>>,
}

fn op(instruction: &Instruction) -> Option<Op> {
    if let Operation::Pure(op) = instruction.operation { Some(op) } else { None }
}

impl<'a> Links<'a> {
    fn of(graph: &'a Graph) -> Self {
        let mut links = Self::default();
        for instruction in graph.instructions().filter(|it| op(it).is_some()) {
            links.definitions.insert(instruction.results[0], instruction);
            instruction.operands.iter().for_each(|&it| links.uses.entry(it).or_default().push(instruction));
        }
        links
    }

    /// The instructions that take the value, or what is made of it in so many more steps.
    fn after(&self, value: Value, steps: u32) -> Vec<&'a Instruction> {
        let uses = self.uses.get(&value).into_iter().flatten();
        let later = uses.clone().filter(|_| steps > 0).flat_map(|it| self.after(it.results[0], steps - 1));
        uses.copied().chain(later).collect()
    }

    fn comes_from(&self, value: Value, steps: u32, is_source: &impl Fn(Op) -> bool) -> bool {
        let Some(definition) = self.definitions.get(&value) else { return false };
        op(definition).is_some_and(is_source)
            || steps > 0 && definition.operands.iter().any(|&it| self.comes_from(it, steps - 1, is_source))
    }

    /// Whether it is an approximation that is only one step towards an accurate result.
    fn is_refined(&self, instruction: &Instruction) -> bool {
        let Some(Op::Approximate { function, .. }) = op(instruction) else { return false };
        let (argument, result) = (instruction.operands[0], instruction.results[0]);
        let fmas = |steps| self.after(result, steps).into_iter().filter(|it| matches!(op(it), Some(Op::Fma(_))));
        match function {
            _ if self.comes_from(argument, 0, &|op| matches!(op, Op::Constant(_))) => true,
            // The argument is whole, or has had its whole part taken off and what its product lost to rounding put back.
            Approximation::Exp2 => {
                let is_whole = |op| matches!(op, Op::RoundToWhole(_));
                let is_corrected = self.comes_from(self.unsigned(argument), 1, &|op| matches!(op, Op::Fma(_)));
                self.comes_from(self.unsigned(argument), 0, &is_whole)
                    || is_corrected && self.comes_from(argument, 3, &is_whole)
            }
            // The change of base is in two parts.
            Approximation::Log2 => fmas(0).count() >= 2,
            // A step of Newton's brings the argument and the estimate together again, or the quotient is an integer's.
            Approximation::Reciprocal | Approximation::ReciprocalSqrt | Approximation::Sqrt => {
                let is_argument = |&it: &Value| self.unsigned(it) == self.unsigned(argument);
                let is_of_integers = self.comes_from(argument, 2, &|op| matches!(op, Op::IntToFloat(..)))
                    && self.after(result, 3).iter().any(|it| matches!(op(it), Some(Op::FloatToInt(..))));
                is_of_integers || fmas(2).any(|it| it.operands.iter().any(is_argument))
            }
            _ => false,
        }
    }

    /// The value before any change of its type or its sign, which machine code may write as a sum with zero.
    fn unsigned(&self, value: Value) -> Value {
        let is_zero = |&it: &Value| self.comes_from(it, 2, &|op| matches!(op, Op::Constant(0 | 0x8000_0000)));
        let before = |value: &Value| {
            let definition = self.definitions.get(value)?;
            match (op(definition)?, &definition.operands[..]) {
                (Op::FNeg | Op::Flush | Op::Bitcast, &[operand]) => Some(operand),
                (Op::FAdd(_) | Op::FSub(_), &[operand, other]) if is_zero(&other) => Some(operand),
                _ => None,
            }
        };
        std::iter::successors(Some(value), before).last().unwrap_or(value)
    }
}

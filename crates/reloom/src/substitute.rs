//! What else than its results decides whether one kernel may stand in for another. A check on a CPU sees none of it.

use reloom_ir::graph::Operation;
use reloom_ir::{Approximation, Interface, LibraryFunction, Op};

use crate::workers::on_workers;
use crate::{CheckOptions, Diagnostic, Kernel, Launch};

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

    fn count(&mut self, op: Op) {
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
        taken.iter().for_each(|&kind| self.taken[kind] += 1);
        avoided.iter().for_each(|&kind| self.avoided[kind] += 1);
    }
}

impl Kernel {
    /// Those in the bodies of the accurate maths functions that reloom knows do not count.
    pub fn approximations(&self) -> Result<Approximations, Diagnostic> {
        on_workers(|| {
            let named = reloom_library::recognise(self.module(), &[self.id.into()]);
            let graphs = named.reachable(&[self.id.into()]).into_iter().filter_map(|it| named.graph(it.function()?));
            let mut found = Approximations::default();
            for instruction in graphs.flat_map(|graph| graph.instructions()) {
                if let Operation::Pure(op) = instruction.operation {
                    found.count(op);
                }
            }
            Ok(found)
        })
    }

    /// Why a launch that is written for `model` may not start this kernel. The words go on from "it". Both are PTX.
    pub fn launch_obstacle(&self, model: &Kernel) -> Option<String> {
        const MAX_THREADS: u32 = 1024;
        let [own, other] = [self, model].map(|it| &it.function().interface);
        let [threads, wanted] = [own, other].map(|it| it.bounds.threads().unwrap_or(MAX_THREADS).min(MAX_THREADS));
        let is_dynamic = |kernel: &Kernel| kernel.resources().is_ok_and(|it| it.has_dynamic_shared);
        let clusters = |it: &Interface| (it.bounds.cluster, it.bounds.needs_cluster, it.bounds.max_cluster_blocks);
        Some(match own.bounds.required_threads {
            _ if threads < wanted => format!("allows {threads} threads a block, and not {wanted}"),
            Some([x, y, z]) if own.bounds.required_threads != other.bounds.required_threads => {
                format!("allows only blocks of {x} x {y} x {z} threads")
            }
            _ if clusters(own) != clusters(other) && clusters(own) != Default::default() => {
                "needs other clusters".into()
            }
            _ if is_dynamic(self) && !is_dynamic(model) => "needs dynamic shared memory, and is given none".into(),
            _ if sizes(own) == sizes(other) && offsets(own) != offsets(other) => {
                "has its parameters at other offsets".into()
            }
            _ => return None,
        })
    }
}

fn sizes(interface: &Interface) -> Vec<u32> {
    interface.parameters.iter().map(|it| it.layout().0).collect()
}

fn offsets(interface: &Interface) -> Vec<u64> {
    let place = |end: &mut u64, (size, align): (u32, u32)| {
        let start = end.next_multiple_of(align.max(1).into());
        *end = start + u64::from(size);
        Some(start)
    };
    interface.parameters.iter().map(|it| it.layout()).scan(0, place).collect()
}

impl Launch {
    /// The threads of a block along each axis.
    pub fn block(&self) -> [u32; 3] {
        self.inner.block
    }
}

impl CheckOptions {
    /// The same, but every launch that is made has a block of this shape.
    pub fn with_block(self, block: [u32; 3]) -> Self {
        Self { block: Some(block), ..self }
    }
}

//! Whether two kernels behave alike.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rayon::prelude::*;
use reloom_exec::check::{self as engine, CheckError, Evidence};
use reloom_exec::{Element, Place, printf};
use reloom_ir::graph::{self, Module};
use reloom_ir::{Op, tree};

use crate::launch::spell;
use crate::workers::{counting, on_workers};
use crate::{Diagnostic, Form, Kernel, Kind, Launch};

/// How to check.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The one launch to use. Without it, launches are made to suit the kernels.
    pub launch: Option<Launch>,
    /// Allow no tolerance and no other contraction.
    pub exact: bool,
    /// Also cut buffers to what the first kernel touches, so that a load that has lost its guard faults.
    pub fit_buffers: bool,
    /// Chooses the launches that are made.
    pub seed: u64,
    /// The one shape of block that launches are made with.
    pub(crate) block: Option<[u32; 3]>,
    /// Rises by one for each kernel that [`check_all`] has done, for another thread to watch.
    pub progress: Option<Arc<AtomicUsize>>,
}

/// What [`check`] found.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Every store and `printf` ran, and they agreed.
    Same(Agreement),
    /// A launch tells the kernels apart.
    Different(Box<Difference>),
    /// Neither could be shown, for this reason.
    Undecided(String),
}

/// How well two kernels agree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agreement {
    /// The largest relative tolerance that a float needed, or 0.
    pub tolerance: f64,
    /// Some value agreed only when the kernels' multiplies and adds were fused or unfused alike.
    pub contraction: bool,
    /// How many launches were compared.
    pub launches: u32,
    /// The share of each kernel's instructions that ran, from 0 to 1.
    pub coverage: [f64; 2],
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
}

/// Runs both kernels on the CPU and compares their stores to global memory and their `printf` calls.
///
/// The first is taken to be right: a launch under which it faults or has a race says nothing against the second.
///
/// ```
/// use reloom::{Input, Verdict};
///
/// let kernel = |instruction: &str| {
///     let ptx = format!(
///         ".entry twice(.param .u64 data) .maxntid 1, 1, 1 {{
///             .reg .b32 %r; .reg .b64 %rd;
///             ld.param.u64 %rd, [data]; ld.global.u32 %r, [%rd]; {instruction}; st.global.u32 [%rd], %r; ret;
///         }}"
///     );
///     Input::read("twice.ptx", ptx.as_bytes())?.kernels(&Default::default()).map(|mut all| all.remove(0))
/// };
/// let (sum, options) = (kernel("add.u32 %r, %r, %r")?, Default::default());
/// assert!(matches!(reloom::check(&sum, &kernel("shl.b32 %r, %r, 1")?, &options)?, Verdict::Same(_)));
/// assert!(matches!(reloom::check(&sum, &kernel("shl.b32 %r, %r, 2")?, &options)?, Verdict::Different(_)));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
pub fn check(first: &Kernel, second: &Kernel, options: &CheckOptions) -> Result<Verdict, Diagnostic> {
    on_workers(|| {
        let verdict = compare([first, second], [first.module(), second.module()], options, !options.exact)?;
        let have_two_makers = (first.form() == Form::Amdgpu) != (second.form() == Form::Amdgpu);
        Ok(match verdict {
            Verdict::Same(_) => verdict,
            _ if have_two_makers && !options.exact => across_libraries([first, second], options).unwrap_or(verdict),
            _ => verdict,
        })
    })
}

/// Two makers' maths libraries round differently, which the comparison allows for only where it can see the calls.
/// So this compares both kernels with NVIDIA's one as recovered. It gives nothing if either still differs.
fn across_libraries(kernels: [&Kernel; 2], options: &CheckOptions) -> Option<Verdict> {
    let side = usize::from(kernels[0].form() == Form::Amdgpu);
    let nvidia = kernels[side];
    let recovered = reloom_recover::recover(nvidia.module(), &[nvidia.id], &Default::default());
    let lowered = tree::lower(&recovered.program.module);
    let mut graphs = lowered.functions.values().filter_map(|function| function.body.defined());
    let is_call = |it: &graph::Instruction| matches!(it.operation, graph::Operation::Pure(Op::Library(_)));
    graphs.any(|graph| graph.instructions().any(is_call)).then_some(())?;
    let mut modules = kernels.map(Kernel::module);
    modules[side] = &lowered;
    let faithful = compare([nvidia; 2], [nvidia.module(), &lowered], options, true).ok()?;
    match (faithful, compare(kernels, modules, options, true).ok()?) {
        (Verdict::Different(_), _) | (_, Verdict::Different(_)) => None,
        (Verdict::Same(first), Verdict::Same(second)) => {
            let (tolerance, contraction) =
                (first.tolerance + second.tolerance, first.contraction || second.contraction);
            Some(Verdict::Same(Agreement { tolerance, contraction, ..second }))
        }
        (undecided @ Verdict::Undecided(_), _) | (_, undecided) => Some(undecided),
    }
}

/// Checks each of `first` against the one of `second` with its symbol or its name, or the only one if both have one.
pub fn check_all(
    first: &[Kernel],
    second: &[Kernel],
    options: &CheckOptions,
) -> Result<Vec<Result<Verdict, Diagnostic>>, Diagnostic> {
    let partner = |kernel: &Kernel| {
        second.iter().find(|it| it.symbol() == kernel.symbol()).or_else(|| {
            let name = kernel.name();
            let mut candidates = second.iter().filter(|it| first.len().max(second.len()) == 1 || it.name() == name);
            candidates.next().filter(|_| candidates.next().is_none())
        })
    };
    let verdict = |kernel| match partner(kernel) {
        Some(partner) => check(kernel, partner, options),
        None => Ok(Verdict::Undecided("the second input has no such kernel".into())),
    };
    on_workers(|| Ok(first.par_iter().map(|kernel| counting(&options.progress, 1, || verdict(kernel))).collect()))
}

/// Each kernel's code is in its one of `modules`. With `small_indices` the second may assume that no index overflows.
pub(crate) fn compare(
    kernels: [&Kernel; 2],
    modules: [&Module; 2],
    options: &CheckOptions,
    small_indices: bool,
) -> Result<Verdict, Diagnostic> {
    let launch = options.launch.as_ref().map(|it| it.inner.clone());
    let settings = engine::CheckOptions {
        launch,
        exact: options.exact,
        fit_buffers: options.fit_buffers,
        small_indices,
        seed: options.seed,
    };
    let bounded = options.block.map(|block| {
        let mut module = modules[0].clone();
        module.functions[kernels[0].id].interface.bounds.required_threads = Some(block);
        module
    });
    let modules = [bounded.as_ref().unwrap_or(modules[0]), modules[1]];
    let verdict = engine::check([0, 1].map(|side| (modules[side], kernels[side].id)), &settings);
    match verdict {
        Ok(engine::Verdict::Same { closeness, launches, coverage }) => Ok(Verdict::Same(Agreement {
            tolerance: closeness.tolerance,
            contraction: closeness.contraction,
            launches,
            coverage,
        })),
        Ok(engine::Verdict::Different { evidence, launch }) => {
            let (place, values) = describe(evidence);
            let launch = Launch { kernel: Some(kernels[0].name()), inner: *launch };
            Ok(Verdict::Different(Box::new(Difference { place, values, launch })))
        }
        Ok(engine::Verdict::Undecided(why)) => Ok(Verdict::Undecided(why)),
        Err(CheckError::Refused(side, why)) => Err(kernels[side].input.locate(Kind::Unusable, &why)),
        Err(CheckError::Misfit(misfit)) => Err(crate::run::misfit(kernels[0], &misfit)),
    }
}

fn describe(evidence: Evidence) -> (String, [String; 2]) {
    match evidence {
        Evidence::Store { place, ty, values } => {
            let digits = ty.bytes() as usize * 2;
            let value = |bits| format!("{} (0x{bits:0digits$x})", spell(Element::signed(ty), bits));
            match place {
                Place::Buffer { offset, .. } => {
                    (format!("{place} (element {})", offset / i64::from(ty.bytes())), values.map(value))
                }
                _ => (place.to_string(), values.map(value)),
            }
        }
        Evidence::Print(calls) => {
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
        Evidence::Fault(fault) => {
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
            Verdict::Same(Agreement { tolerance, contraction, launches, coverage }) => {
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
                let Difference { place, values: [first, second], launch } = &**difference;
                write!(f, "at {place}\n  first:  {first}\n  second: {second}\n  launch: {}", launch.to_json())
            }
            Verdict::Undecided(why) => f.write_str(why),
        }
    }
}

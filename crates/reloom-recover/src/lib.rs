//! Undoes the compiler: from a graph to a tree that reads like source.

mod branches;
mod dead_code;
mod flow;
mod idioms;
mod loops;
mod memory;
mod origins;
mod outline;
mod passes;
mod pipeline;
mod polish;
mod reroll;
mod settle;
mod ssa;
mod symbolic;
mod types;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use passes::names as passes;
pub use pipeline::run_passes;
use rayon::prelude::*;
use reloom_analysis::Code;
pub use reloom_analysis::Options;
use reloom_ir::graph;
use reloom_ir::tree::{self, Program};
use reloom_ir::{Body, Diagnostic, FunctionId, Interface, Symbol};
use reloom_library::{Counts, Rewritten};

use crate::pipeline::{Finished, Recovery};
use crate::types::declare::SharedUsage;
pub use crate::types::mangling::misfit;

/// In values of the graph.
const LARGEST_WRAPPER: usize = 100;
const LARGEST_WITH_WRAPPERS: usize = 200_000;

#[derive(Default)]
pub struct Recovered {
    /// Has the ids of the input, and then any helpers. Functions that were not asked for are `External`.
    pub program: Program,
    /// How often each rule fired.
    pub statistics: BTreeMap<&'static str, u64>,
    /// What was left as the compiler made it, and why.
    pub remarks: BTreeMap<FunctionId, Vec<Diagnostic>>,
    pub dump: String,
}

/// Recovers `roots` and all that they refer to, in parallel on the current rayon pool, whose threads need large stacks.
pub fn recover(module: &graph::Module, roots: &[Symbol], options: &Options) -> Recovered {
    recover_prepared(&prepare(module, roots, options), roots, &|_| options)
}

/// What the passes start from: the module with its library functions by name, unless the options keep their bodies.
pub fn prepare<'m>(module: &'m graph::Module, roots: &[Symbol], options: &Options) -> Rewritten<'m> {
    let keeps_bodies = options.exact || options.skip.iter().any(|it| it == "library");
    let mut rewritten =
        if keeps_bodies { Rewritten::unchanged(module) } else { reloom_library::recognise(module, roots) };
    let is_unoptimised = |it: &Interface| options.sources.get(&it.name).is_some_and(|it| it.is_unoptimised);
    // A debug build calls `min` and `make_float3`. The toolkit's are private to the file, or have no debug data.
    let is_wrapper = |it: &Interface, graph: &graph::Graph| {
        graph.values.len() <= LARGEST_WRAPPER && (it.name.contains("_INTERNAL_") || !is_unoptimised(it))
    };
    for (id, _) in module.functions.iter().filter(|(_, it)| is_unoptimised(&it.interface)) {
        rewritten.inline(id, LARGEST_WITH_WRAPPERS, is_wrapper);
    }
    rewritten
}

/// The rest of [`recover`], with options for each function.
pub fn recover_prepared<'o>(
    rewritten: &Rewritten,
    roots: &[Symbol],
    options: &(dyn Fn(FunctionId) -> &'o Options + Sync),
) -> Recovered {
    let module = rewritten.declarations();
    let analyse = |id: FunctionId| {
        let function = &module.functions[id];
        let graph = rewritten.graph(id)?;
        let work = || Recovery::analyse(Code::new(module, &function.interface, options(id)), graph);
        Some((id, contained(&function.interface, work).flatten()))
    };
    let needed = rewritten.reachable(roots);
    let functions: Vec<FunctionId> =
        needed.iter().filter_map(|it| if let Symbol::Function(id) = *it { Some(id) } else { None }).collect();
    let mut analysed: Vec<_> = functions.into_par_iter().filter_map(analyse).collect();
    let mut usage = SharedUsage::default();
    for recovery in analysed.iter_mut().filter_map(|(_, recovery)| recovery.as_mut().ok()) {
        usage.add(&mut recovery.code, &recovery.declared, &recovery.usages);
    }
    let shared = usage.decide(module, &needed);
    let finish = |(id, recovery): (FunctionId, Result<Recovery, _>)| {
        (id, recovery.and_then(|it| contained(&module.functions[id].interface, || it.finish(&shared)).flatten()))
    };
    let finished: Vec<_> = analysed.into_par_iter().map(finish).collect();

    let declare = |function: &graph::Function| tree::Function {
        interface: function.interface.clone(),
        warnings: function.warnings.clone(),
        body: if let Body::Refused(why) = &function.body { Body::Refused(why.clone()) } else { Body::External },
    };
    let functions = module.functions.values().map(declare).collect();
    let module = tree::Module { target: module.target.clone(), globals: module.globals.clone(), functions };
    let mut recovered = Recovered {
        program: Program { module, globals: shared.globals, ..Program::default() },
        ..Recovered::default()
    };
    let Counts { recognised, outlined } = rewritten.count(&needed);
    let counts = [("library function", recognised), ("library variant", outlined)];
    recovered.statistics.extend(counts.into_iter().filter(|&(_, count)| count > 0));
    for (id, result) in finished {
        let body = match result {
            Ok(Finished { tree, shapes, statistics, remarks, dump }) => {
                shapes.into_iter().for_each(|(id, ty)| recovered.program.globals[id].ty = ty);
                statistics
                    .into_iter()
                    .for_each(|(rule, count)| *recovered.statistics.entry(rule).or_default() += count);
                recovered.remarks.insert(id, remarks);
                recovered.dump += &dump;
                Body::Defined(tree)
            }
            Err(why) => {
                // The input has no helpers, so nothing else would blame a kernel for one. They come after their callers.
                for caller in rewritten.callers_of_helper(id) {
                    recovered.program.module.functions[caller].body = Body::Refused(why.clone());
                }
                Body::Refused(why)
            }
        };
        recovered.program.module.functions[id].body = body;
    }
    recovered
}

/// A bug that one function meets refuses that function and no other.
fn contained<T>(interface: &Interface, work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| bug(interface, Diagnostic::at_line(interface.line, "")))
}

/// `fault` says where recovery went wrong, and how if that is known.
fn bug(interface: &Interface, fault: Diagnostic) -> Diagnostic {
    let separator = if fault.message.is_empty() { "" } else { ": " };
    let message = format!("reloom failed while recovering `{}`{separator}{}", interface.name, fault.message);
    Diagnostic { message, ..fault }.with_help("this is a bug in reloom; `--no-reroll` or `--exact` may avoid it")
}

//! Undoes the inlining of the maths library, on the graph.
//!
//! A tell-tale constant says where to look. The values around it are run symbolically from some supposed arguments, to
//! terms in a normal form. One whose digest is in the [`Catalogue`] becomes [`reloom_ir::Op::Library`]. One that only resembles a
//! function becomes a call to a helper that holds its code. See `docs/library.md`.

mod analysis;
mod call;
mod catalogue;
mod context;
mod edit;
mod finding;
pub mod probe;
mod rewritten;
mod samples;
mod search;
mod symbolic;
mod telltales;
mod term;

use std::collections::{BTreeMap, BTreeSet};

pub use call::{Call, FUNCTIONS, Operand};
pub use catalogue::{Catalogue, Key};
use rayon::prelude::*;
use reloom_ir::graph::{Graph, Module, Value};
use reloom_ir::{FunctionId, Symbol};
pub use rewritten::{Counts, Rewritten};
use rustc_hash::FxHashSet;

use crate::analysis::Analysis;
use crate::context::Context;
use crate::finding::{Finding, Helper, Substitute};
use crate::telltales::Anchor;

/// One function after the search.
struct Change {
    graph: Graph,
    /// For each finding, its helper. Calls name that by its index here, counted on from the module's last function.
    helpers: Vec<Option<Helper>>,
}

/// Rewrites `roots` and all that they refer to, in parallel on the current rayon pool.
pub fn recognise<'m>(module: &'m Module, roots: &[Symbol]) -> Rewritten<'m> {
    let needed: BTreeSet<Symbol> = roots.iter().flat_map(|&root| module.reachable(root)).collect();
    let defined =
        needed.iter().filter_map(|it| Some((it.function()?, module.functions[it.function()?].body.defined()?)));
    let graphs: Vec<(FunctionId, &Graph)> = defined.collect();
    let anchors: Vec<Vec<Anchor>> = graphs.par_iter().map(|(_, graph)| telltales::find(graph)).collect();
    if anchors.iter().all(Vec::is_empty) {
        return Rewritten::unchanged(module);
    }
    let context = Context::new(module, &needed);
    let change = |((id, graph), anchors)| Some((id, rewrite(&context, graph, anchors)?));
    // The library's own out-of-line functions go with the bodies that call them, and are not worth searching first.
    let (leaves, others): (Vec<_>, Vec<_>) =
        graphs.iter().copied().zip(anchors).partition(|((id, _), _)| context.is_callee(*id));
    let mut changes: BTreeMap<FunctionId, Change> = others.into_par_iter().filter_map(change).collect();
    let remaining = graphs.iter().map(|(id, graph)| changes.get(id).map_or(*graph, |it| &it.graph));
    let mentioned: FxHashSet<Symbol> =
        remaining.take_while(|_| !leaves.is_empty()).flat_map(rewritten::mentions).collect();
    let is_needed = |id: FunctionId| mentioned.contains(&id.into()) || roots.contains(&id.into());
    changes.par_extend(leaves.into_par_iter().filter(|((id, _), _)| is_needed(*id)).filter_map(change));
    Rewritten::new(module, changes)
}

fn rewrite(context: &Context, graph: &Graph, mut anchors: Vec<Anchor>) -> Option<Change> {
    anchors.extend(
        graph.instructions().filter_map(|call| {
            Some(Anchor { suspects: context.callee(call)?.suspects?, value: *call.results.first()? })
        }),
    );
    if anchors.is_empty() {
        return None;
    }
    let prepared = edit::split_joins(&edit::unfold_special_cases(&Analysis::new(graph)));
    let function = Analysis::new(&prepared);
    let mut findings = search::find(context, &function, Catalogue::built_in(), &anchors);
    let mut changed = apply(context, &function, &findings)?;
    let defined: FxHashSet<Value> = changed.instructions().flat_map(|it| &it.results).copied().collect();
    let is_in_vain =
        |it: &mut Finding| matches!(it.substitute, Substitute::Helper { anchor, .. } if defined.contains(&anchor));
    if findings.extract_if(.., is_in_vain).count() > 0 {
        changed = apply(context, &function, &findings)?;
    }
    edit::merge_joins(&mut changed, graph.blocks.len());
    let helpers = findings.into_iter().map(|it| match it.substitute {
        Substitute::Helper { helper, .. } => Some(*helper),
        Substitute::Library(_) => None,
    });
    Some(Change { graph: changed, helpers: helpers.collect() })
}

fn apply(context: &Context, function: &Analysis, findings: &[Finding]) -> Option<Graph> {
    if findings.is_empty() {
        return None;
    }
    let first_helper = context.module.functions.next_key();
    let substituted = edit::substitute(function, findings, first_helper);
    let finite = findings.iter().flat_map(|it| it.loops.iter().copied()).collect();
    Some(edit::remove_dead_code(substituted, context, &finite, first_helper))
}

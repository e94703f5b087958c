//! What a helper is called: as in the source if debug data says, and otherwise for what it does.

use std::collections::BTreeMap;

use reloom_analysis::{Code, expressions_in, has_effect};
use reloom_ir::tree::{Helper, Statement};
use reloom_ir::{Effect, Op, ShuffleKind, Space};

pub fn choose(code: &Code, helper: &Helper) -> String {
    in_source(code, helper).unwrap_or_else(|| by_role(code, helper))
}

/// The inlined function that most of its lines came from.
fn in_source(code: &Code, helper: &Helper) -> Option<String> {
    let (inlined, mut lines) = (&code.source()?.inlined, Vec::<u32>::new());
    Statement::walk(&helper.statements, &mut |it| lines.extend(it.lines.as_slice()));
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for line in &lines {
        let run = inlined.get(inlined.partition_point(|it| it.lines.end() < line)).filter(|it| it.lines.contains(line));
        run.into_iter().for_each(|it| *counts.entry(&it.name).or_default() += 1);
    }
    counts.into_iter().find(|&(_, count)| 2 * count > lines.len()).map(|(name, _)| name.into())
}

fn by_role(code: &Code, helper: &Helper) -> String {
    let (body, nodes) = (&helper.statements, code.reachable(expressions_in(&helper.statements)));
    let computes = |test: fn(Op) -> bool| nodes.iter().any(|&it| code.op_of(it).is_some_and(test));
    let stores = |space: Space| has_effect(body, |it| matches!(it, Effect::Store(access) if access.space == space));
    let reduction = match () {
        () if has_effect(body, |it| *it == Effect::Shuffle(ShuffleKind::Up)) => "scan",
        () if computes(|op| matches!(op, Op::FMax(_) | Op::Max(_))) => "max",
        () if computes(|op| matches!(op, Op::FMin(_) | Op::Min(_))) => "min",
        () if computes(|op| matches!(op, Op::FCompare(_) | Op::FMul(_))) => "reduce",
        () => "sum",
    };
    let has_shuffle = has_effect(body, |it| matches!(it, Effect::Shuffle(_) | Effect::Reduce(_)));
    let has_barrier = has_effect(body, |it| matches!(it, Effect::Barrier(..)));
    let is_float = nodes.iter().any(|&it| code.ty(it).is_float());
    match () {
        () if has_barrier && (has_shuffle || helper.results.len() == 1) => return format!("block_{reduction}"),
        () if has_shuffle => return format!("warp_{reduction}"),
        () if has_barrier => "stage",
        () if stores(Space::Shared) || has_effect(body, |it| matches!(it, Effect::Copy(_))) => "fill_tile",
        () if stores(Space::Global) => "process",
        () if !is_float && computes(|op| op == Op::Xor) => "mix",
        () if !is_float && computes(|op| matches!(op, Op::MulHigh(_))) => "fast_divide",
        () if helper.results.len() == 1 => "evaluate",
        () => "update",
    }
    .into()
}

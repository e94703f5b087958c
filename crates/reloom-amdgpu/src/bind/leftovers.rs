//! Deals with what is still in the flow that the graph cannot say.

use reloom_flow::{Flow, Id, Kind, Substitution};
use reloom_ir::{Diagnostic, Op};
use rustc_hash::FxHashSet;

use super::{KEEP_DESCRIPTOR, launch};
use crate::values::Own;

const DIVISION: &[Own] = &[Own::DivisionScale, Own::DivisionFlag, Own::DivisionFma];
const REFUSED: &[(&[Own], &str)] = &[
    (&[Own::Arguments], "a pointer that walks through the arguments is only supported with one struct among them"),
    (&[Own::DispatchPacket], "this use of the dispatch packet is not supported"),
    (&[Own::Code, Own::TableEntry], "pointers to functions are not supported"),
    (DIVISION, "this is not part of a division sequence that is known"),
];

fn is_among(flow: &Flow, id: Id, kinds: &[Own]) -> bool {
    kinds.iter().any(|own| own.kind() == flow.dag[id].kind)
}

/// Where a variable has no value yet, its register may still hold a step of a division that has been restored.
pub fn forget_stale(flow: &mut Flow, divisions: &FxHashSet<u32>) {
    let mut substitution = Substitution::default();
    for id in flow.live() {
        if is_among(flow, id, DIVISION) && divisions.contains(&flow.dag.line_of(id)) {
            substitution.insert(id, flow.dag.op(Op::Undefined, flow.dag.width(id), &[]));
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}

pub fn refuse(flow: &Flow) -> Result<(), Diagnostic> {
    for id in flow.live() {
        let line = flow.dag.line_of(id);
        if let Some((_, why)) = REFUSED.iter().find(|(kinds, _)| is_among(flow, id, kinds)) {
            return Err(Diagnostic::at_line(line, *why));
        }
        if let Kind::Bank(launch::UNKNOWN_BANK, offset) = flow.dag[id].kind {
            let why = format!("offset {offset} of the hidden arguments or the dispatch packet is not supported");
            return Err(Diagnostic::at_line(line, why).with_help("`malloc` and `assert` need the runtime's services"));
        }
        if let Some(number) = flow.dag.as_kind(id, Own::Initial.kind()).and_then(|[it]| flow.dag.constant_of(it)) {
            let why = format!("what scalar register {number} holds at the start is not known");
            return Err(Diagnostic::at_line(line, why).with_help(KEEP_DESCRIPTOR));
        }
    }
    Ok(())
}

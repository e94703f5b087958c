//! Restores the operations that ptxas calls a subroutine for, and inlines any other call of one that only computes.

use reloom_flow::{Flow, Substitution};

use super::calls::{Inliner, calls};
use super::{integer_routines, slow_paths};
use crate::translate::Subroutine;

pub fn restore(flow: &mut Flow, subroutines: &mut [Subroutine]) {
    if subroutines.is_empty() {
        return;
    }
    let divisions: Vec<_> = subroutines.iter_mut().map(integer_routines::recognise).collect();
    let (mut substitution, mut checks) = (Substitution::default(), Vec::new());
    let predecessors = flow.dominators().predecessors;
    for call in calls(flow, subroutines) {
        let subroutine = &subroutines[call.number];
        match &divisions[call.number] {
            Some(division) => division.restore(flow, &call, subroutine, &mut substitution),
            None => checks.extend(slow_paths::restore(flow, &predecessors, &call, subroutine, &mut substitution)),
        }
    }
    flow.substitute(substitution);
    let mut substitution = Substitution::default();
    for call in calls(flow, subroutines) {
        let mut inliner = Inliner::new(flow, &call, &subroutines[call.number]);
        for &(output, within) in &call.outputs {
            substitution.insert(output, inliner.value(&mut flow.dag, within));
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
    slow_paths::remove_idle(flow, &checks);
}

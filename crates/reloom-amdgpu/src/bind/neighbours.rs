//! Finds the variable of an address that only a code object's layout gives.
//!
//! LLVM folds the constant of `table[i - 1]` into the address, which then lies in the variable before `table`. Only the
//! whole sum tells which is meant, so an access that may leave its variable chooses when it runs.

use cranelift_entity::EntityRef;
use reloom_flow::layout::{Bounds, Offsets, Region, address_in};
use reloom_flow::{Flow, Id, Kind};
use reloom_ir::{GlobalId, Op, Space, Symbol};
use rustc_hash::FxHashSet;

use crate::listing::Object;
use crate::restore::orders::bases;

/// How many additions of an address are looked through.
const MAX_DEPTH: u32 = 8;

/// The variable and the named ones on either side of it, each at its distance from that variable.
fn regions(objects: &[Object], id: GlobalId) -> Vec<Region> {
    let region = |(index, object): (usize, &Object)| {
        let start = i32::try_from(object.address?.wrapping_sub(objects[id.index()].address?) as i64).ok()?;
        Some(Region { start: start.into(), symbol: Symbol::Global(GlobalId::new(index)) })
    };
    let named = objects.iter().enumerate().filter(|(_, it)| !it.name.starts_with('.')).filter_map(region);
    let before = named.clone().filter(|it| it.start < 0).max_by_key(|it| it.start);
    let after = named.filter(|it| it.start > 0).min_by_key(|it| it.start);
    [before, Some(Region { start: 0, symbol: Symbol::Global(id) }), after].into_iter().flatten().collect()
}

/// How far an address is from `base`, as a word.
fn distance(flow: &mut Flow, address: Id, base: Id, depth: u32) -> Id {
    let Some(terms) = flow.dag.as_op::<2>(address, Op::Add).filter(|_| depth > 0) else {
        let whole = flow.dag.apply(Op::Sub, &[address, base]);
        return flow.dag.low(whole);
    };
    let counts_from_base = bases(flow, terms[0]).contains(&Some(base));
    let [pointer, index] = if counts_from_base { terms } else { [terms[1], terms[0]] };
    let words = [distance(flow, pointer, base, depth - 1), flow.dag.low(index)];
    flow.dag.sum(&words)
}

/// The `doubtful` variables are those that an address was found in which need not be meant for them.
pub fn choose(flow: &mut Flow, objects: &[Object], doubtful: &FxHashSet<GlobalId>, max_threads: Option<u32>) {
    for step in flow.placed_steps().into_iter().filter(|_| !doubtful.is_empty()) {
        let data = &flow.steps[step];
        let Some(access) = data.access().filter(|it| matches!(it.space, Space::Global | Space::Generic)) else {
            continue;
        };
        let (address, line) = (data.operands[0], data.line);
        let [Some(base)] = Vec::from_iter(bases(flow, address))[..] else { continue };
        let Kind::Op(Op::Address(Symbol::Global(id))) = flow.dag[base].kind else { continue };
        if !doubtful.contains(&id) {
            continue;
        }
        flow.dag.line = line;
        let (offset, end) = (distance(flow, address, base, MAX_DEPTH), objects[id.index()].size as i64);
        let range = Offsets::new(flow, max_threads).range(offset);
        let mut regions = regions(objects, id);
        if let Some(Bounds { least, most }) = range {
            let (may_be_before, may_be_after) = (least < 0, most + i64::from(access.bytes()) > end);
            regions.retain(|it| (it.start >= 0 || may_be_before) && (it.start <= 0 || may_be_after));
        }
        if regions.len() > 1 {
            flow.steps[step].operands[0] = address_in(&mut flow.dag, offset, &regions, Space::Global);
        }
    }
}

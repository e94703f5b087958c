//! Puts the factors of a product, and the sums that a loop carries, back in one order.
//!
//! ptxas swaps them freely to suit its register banks, so that copies of one statement no longer look alike. Where both
//! are loaded, the one from the earlier array goes first, and sums follow the order of their factors.

use reloom_ir::{Effect, Op, Sign, Space, Type};

use crate::{Action, Dag, Flow, Id, Kind, Node, Substitution};

/// How many conversions, and how many additions of an address, are looked through.
const MAX_DEPTH: usize = 6;

/// The offset in bank 0 of the pointer that an address is counted from.
fn pointer_of(dag: &Dag, address: Id, depth: usize) -> Option<u64> {
    match dag[address].kind {
        Kind::Bank(0, offset) if dag[address].ty == Type::I64 => Some(offset.into()),
        Kind::Op(Op::Add) if depth < MAX_DEPTH => {
            dag[address].operands().iter().find_map(|&it| pointer_of(dag, it, depth + 1))
        }
        _ => None,
    }
}

/// The constant part of a shared address, which says which array it is in.
fn constant_part(dag: &Dag, address: Id, depth: usize) -> u64 {
    match dag.as_op::<2>(address, Op::Add).filter(|_| depth < MAX_DEPTH) {
        Some(terms) => terms.iter().fold(0, |sum, &it| (sum + constant_part(dag, it, depth + 1)) & Type::I32.mask()),
        None => dag.constant_of(address).unwrap_or(0),
    }
}

/// Where a value was loaded from, as far as is needed to order two.
fn origin(flow: &Flow, value: Id) -> Option<(Space, u64)> {
    let dag = &flow.dag;
    let sources = std::iter::successors(Some(value), |&id| <[Id; 1]>::try_from(dag[id].operands()).ok().map(|[it]| it));
    let step = dag[sources.take(MAX_DEPTH).last()?].kind.step()?;
    let (Action::Effect(Effect::Load(access)), &[address]) = (&flow.steps[step].action, &flow.steps[step].operands[..])
    else {
        return None;
    };
    let place = if access.space == Space::Shared {
        constant_part(dag, address, 0)
    } else {
        pointer_of(dag, address, 0).unwrap_or(0)
    };
    Some((access.space, place))
}

pub fn order(flow: &mut Flow) {
    let mut substitution = Substitution::default();
    for id in flow.live() {
        let node = flow.dag[id];
        let Kind::Op(Op::Fma(_) | Op::FMul(_) | Op::Mul | Op::Dot4(Sign::Signed, Sign::Signed)) = node.kind else {
            continue;
        };
        if origin(flow, node.slots[0]).zip(origin(flow, node.slots[1])).is_some_and(|(first, second)| first > second) {
            let mut operands = node.operands().to_vec();
            operands.swap(0, 1);
            flow.dag.line = flow.dag.line_of(id);
            substitution.insert(id, flow.dag.make_from(node.kind, node.ty, node.from, &operands));
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
    for block in flow.blocks.keys() {
        let mut phis = std::mem::take(&mut flow.blocks[block].phis);
        phis.sort_by_cached_key(|&(phi, _)| {
            flow.incoming[phi].iter().find_map(|&(_, source)| match flow.dag[source] {
                Node { kind: Kind::Op(Op::Fma(_) | Op::Dot4(..)), slots: [a, b, ..], .. } => {
                    origin(flow, a).zip(origin(flow, b))
                }
                _ => None,
            })
        });
        flow.blocks[block].phis = phis;
    }
}

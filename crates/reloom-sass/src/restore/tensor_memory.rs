//! Undoes ptxas's expansion of `tcgen05`.
//!
//! To allocate, one elected lane finds free columns, notes them in shared memory that is set aside for the system, tells
//! the other block of a pair, and stores their address. To free them, the warp first checks those notes. All of that goes.

use reloom_flow::{Action, Dag, Flow, Id, Kind, Step, StepId, Substitution};
use reloom_ir::graph::Block;
use reloom_ir::{
    Access, AtomicOp, Effect, Intrinsic, Mbarrier, MbarrierAction, Op, ProductKind, Sign, Space, TensorAction,
    TensorOp, Type,
};

use super::rank;
use crate::target::Target;
use crate::translate::COLUMN_BITS;

/// Where a product's `shape` has the format of `a`, and what TF32 is there.
const FORMAT_FIELD: (u64, u64) = (7 << 7, 2 << 7);
/// The bit of it that says that `a` is sparse.
const SPARSE: u64 = 1 << 2;

fn tensor_op(step: &mut Step) -> Option<&mut TensorOp> {
    if let Action::Effect(Effect::Intrinsic(Intrinsic::Tensor(op))) = &mut step.action { Some(op) } else { None }
}

/// Whether the step is an allocation or its end whose operands have not been found.
pub fn is_unfinished(step: &Step) -> bool {
    let Action::Effect(Effect::Intrinsic(op)) = step.action else { return false };
    step.operands.len() != op.slots().len()
}

/// A search for free columns, and the step that has become its allocation.
pub struct Found {
    search: StepId,
    allocation: StepId,
}

pub fn restore(flow: &mut Flow, target: Target) -> Vec<Found> {
    let steps: Vec<StepId> =
        flow.placed_steps().into_iter().filter(|&it| tensor_op(&mut flow.steps[it]).is_some()).collect();
    // A kernel has one size of group, which only some instructions show.
    let for_pair = steps.iter().any(|&it| tensor_op(&mut flow.steps[it]).is_some_and(|op| op.for_pair));
    let mut searches = Vec::new();
    for &id in &steps {
        let (step, dag) = (&mut flow.steps[id], &mut flow.dag);
        let Some(&mut TensorOp { action, .. }) = tensor_op(step) else { continue };
        match action {
            TensorAction::Allocate => searches.push(id),
            TensorAction::Free => {
                step.operands = freed(dag, step.operands[0]).map_or(vec![step.operands[0]], Vec::from)
            }
            TensorAction::Multiply(_) => settle_product(step, dag),
            _ => {}
        }
        if matches!(action, TensorAction::Free | TensorAction::Relinquish) {
            tensor_op(step).into_iter().for_each(|op| op.for_pair = for_pair);
        }
    }
    if steps.is_empty() {
        return Vec::new();
    }
    let found = find_allocations(flow, &searches, target);
    drop_notes(flow, target);
    found
}

/// Where what a search left in a register is read after all, as an uninitialised variable, it comes from the stored address.
pub fn read_back(flow: &mut Flow, found: &[Found]) {
    let (live, mut substitution) = (if found.is_empty() { Vec::new() } else { flow.live() }, Substitution::default());
    for &Found { search, allocation } in found {
        let (unit, dominators) = (flow.result(search, 0), flow.dominators());
        let place = |&block: &Block| Some((block, flow.blocks[block].steps.iter().position(|&it| it == allocation)?));
        let Some((block, at)) = dominators.order.iter().find_map(place).filter(|_| live.contains(&unit)) else {
            continue;
        };
        let Step { guard, line, ref operands, .. } = flow.steps[allocation];
        let action = Action::Effect(Effect::Load(Access::plain(Space::Shared, Type::I32)));
        let load = Step { action, guard, operands: operands[..1].into(), results: [Type::I32][..].into(), line };
        let load = flow.steps.push(load);
        flow.blocks[block].steps.insert(at + 1, load);
        let address = flow.result(load, 0);
        substitution.insert(unit, flow.dag.with(Op::Shr(Sign::Unsigned), address, COLUMN_BITS));
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}

/// The searches for free columns, once the allocations stand in for them.
pub fn searches(flow: &mut Flow) -> Vec<StepId> {
    let mut searches = flow.placed_steps();
    searches.retain(|&it| {
        is_unfinished(&flow.steps[it])
            && tensor_op(&mut flow.steps[it]).is_some_and(|op| op.action == TensorAction::Allocate)
    });
    searches
}

fn settle_product(step: &mut Step, dag: &Dag) {
    let (shape, metadata) = (dag.constant_of(step.operands[4]), step.operands[3]);
    let Some(TensorOp { action: TensorAction::Multiply(product), .. }) = tensor_op(step) else { return };
    if product.kind == ProductKind::Half && shape.is_some_and(|it| it & FORMAT_FIELD.0 == FORMAT_FIELD.1) {
        product.kind = ProductKind::Tf32;
    }
    if metadata == Dag::ZERO && shape.is_none_or(|it| it & SPARSE == 0) {
        product.is_sparse = false;
        step.operands.remove(3);
    }
}

/// The address and the number of the columns, from `~(ones << first)`. Some versions also clear a bit 16 places higher.
fn freed(dag: &mut Dag, kept: Id) -> Option<[Id; 2]> {
    let mut cleared = dag.not(kept);
    if let Some(parts) = dag.as_op::<2>(cleared, Op::Or) {
        cleared = parts
            .into_iter()
            .find(|&it| dag.as_op::<2>(it, Op::Shl).is_some_and(|[_, by]| dag.as_with(by, Op::Add).is_none()))?;
    }
    let [ones, first] = match dag.constant_of(cleared) {
        Some(bits @ 1..) => {
            [dag.word((bits as u16 >> bits.trailing_zeros().min(15)).into()), dag.word(bits.trailing_zeros())]
        }
        _ => dag.as_op(cleared, Op::Shl)?,
    };
    let units = dag.constant_of(ones).filter(|it| (it + 1).is_power_of_two())?.count_ones();
    Some([dag.with(Op::Shl, first, COLUMN_BITS), dag.word(units << COLUMN_BITS)])
}

/// Whether the step is at an address that is set aside for the system, in any block.
pub fn is_reserved(step: &Step, dag: &mut Dag, target: Target) -> bool {
    let Action::Effect(effect) = &step.action else { return false };
    let addresses = effect.addresses().into_iter().zip(&step.operands).filter(|((it, _), _)| it.space == Space::Shared);
    addresses.map(|(_, &address)| address).any(|address| {
        let own = rank::as_in_block(dag, address).map_or(address, |[own, _]| own);
        dag.as_with(own, Op::Add)
            .is_some_and(|(top, offset)| rank::is_top(dag, top) && offset < target.shared_start.into())
    })
}

/// The store of the address becomes the allocation. In the second block of a pair it follows a load of the same word.
fn find_allocations(flow: &mut Flow, searches: &[StepId], target: Target) -> Vec<Found> {
    let mut found = Vec::new();
    let of_pair = searches.iter().copied().find(|&it| tensor_op(&mut flow.steps[it]).is_some_and(|op| op.for_pair));
    for block in flow.dominators().order {
        let steps = flow.blocks[block].steps.clone();
        let is_noted = |step: &Step| matches!(step.action, Action::Effect(Effect::Atomic(AtomicOp::Or, _)));
        if !steps.iter().any(|&it| is_noted(&flow.steps[it]) && is_reserved(&flow.steps[it], &mut flow.dag, target)) {
            continue;
        }
        let sources: Vec<StepId> =
            searches.iter().chain(&steps).copied().filter(|&it| flow.steps[it].results[..] == [Type::I32]).collect();
        let units: Vec<Id> = sources.iter().map(|&it| flow.result(it, 0)).collect();
        for id in steps {
            let step = &flow.steps[id];
            let (Action::Effect(Effect::Store(_)), &[to, value]) = (&step.action, &step.operands[..]) else { continue };
            let is_scaled = |unit: &Id| flow.dag.has_low_word(value, &[(1 << COLUMN_BITS, &[*unit])]);
            let Some(source) = units.iter().position(is_scaled).map(|at| sources[at]) else { continue };
            let is_handed_over = flow.steps[source].access().is_some() && flow.steps[source].operands[0] == to;
            let Some(search) = searches.contains(&source).then_some(source).or(of_pair.filter(|_| is_handed_over))
            else {
                continue;
            };
            let (action, columns) = (flow.steps[search].action.clone(), flow.steps[search].operands[0]);
            if admit_whole_warp(flow, block) {
                (flow.steps[id].action, flow.steps[id].operands) = (action, vec![to, columns]);
                found.extend((source == search).then_some(Found { search, allocation: id }));
            }
        }
    }
    found
}

/// Takes the election out of the nearest branch above the block that has one.
fn admit_whole_warp(flow: &mut Flow, mut block: Block) -> bool {
    let dominators = flow.dominators();
    while block != dominators.order[0] {
        block = dominators.parent(block);
        let Some(condition) = flow.blocks[block].exit.condition(&flow.dag) else { continue };
        if let Some(elected) = crate::translate::election_in(flow, condition) {
            let mut everyone = Substitution::default();
            everyone.insert(elected, Dag::TRUE);
            flow.blocks[block].exit.selector = Some(everyone.apply(&mut flow.dag, condition));
            return true;
        }
    }
    false
}

/// Each check of the notes passes: columns that are freed were allocated, and the permit has not been given up.
fn drop_notes(flow: &mut Flow, target: Target) {
    let mut passed = Substitution::default();
    for id in flow.placed_steps() {
        if !is_reserved(&flow.steps[id], &mut flow.dag, target) {
            continue;
        }
        let result = match flow.steps[id].action {
            Action::Effect(Effect::Load(access)) if access.ty == Type::I8 => Some(flow.dag.constant(access.ty, 0)),
            Action::Effect(Effect::Load(_)) => Some(flow.dag.word(u32::MAX)),
            Action::Effect(Effect::Intrinsic(Intrinsic::Mbarrier(Mbarrier {
                action: MbarrierAction::Test { .. },
                ..
            }))) => Some(Dag::TRUE),
            _ => None,
        };
        for (index, ty) in (0..).zip(flow.steps[id].results.clone()) {
            let old = flow.dag.make(Kind::Result(id, index), ty, &[]);
            passed.insert(old, result.unwrap_or(old));
            if let Some(word) = result.filter(|_| ty == Type::I32) {
                let pair = [
                    flow.dag.make(Kind::ResultPair(id, index), Type::I64, &[]),
                    flow.dag.resize(word, Type::I64, Sign::Signed),
                ];
                passed.insert(pair[0], pair[1]);
            }
        }
        flow.steps[id].guard = Dag::FALSE;
    }
    flow.substitute(passed);
}

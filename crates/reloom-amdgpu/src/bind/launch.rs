//! Turns what the runtime passes beside a kernel's own arguments into the graph's builtins.

use reloom_flow::{Action, Dag, Flow, Id, Kind, Substitution};
use reloom_ir::{Axis, Builtin, Effect, Op, Relation, Sign, Space, Type};

use crate::restore::thread_indices;
use crate::setup::{HIDDEN_BYTES, Setup};
use crate::translate::packet_contents;
use crate::values::Own;

/// Holds the hidden arguments that have no meaning here.
pub const UNKNOWN_BANK: u8 = 2;
/// Where the dispatch packet has the size of shared memory, static and dynamic.
const ALL_SHARED: u32 = 28;
/// One value may only be found by way of another, as the size of the last block is.
const MAX_ROUNDS: usize = 4;
const AXES: [Axis; 3] = [Axis::X, Axis::Y, Axis::Z];

/// A value, the offset of a byte within it, and its size.
type Field = (Id, u32, u32);

fn builtin(dag: &mut Dag, builtin: Builtin) -> Id {
    dag.op(Op::Builtin(builtin), Type::I32, &[])
}

/// The field that holds this byte. No block is partial, and no grid has an offset.
fn hidden_field(dag: &mut Dag, offset: u32) -> Option<Field> {
    let (value, size) = match offset {
        0..12 => (builtin(dag, Builtin::GridSize(AXES[offset as usize / 4])), 4),
        12..18 => (builtin(dag, Builtin::BlockSize(AXES[(offset as usize - 12) / 2])), 2),
        18..64 => (Dag::ZERO, 2),
        120..124 => (builtin(dag, Builtin::DynamicSharedSize), 4),
        _ => return None,
    };
    Some((value, offset % size, size))
}

fn dispatch_field(dag: &mut Dag, offset: u32) -> Option<Field> {
    let (value, size) = match offset {
        4..10 => (builtin(dag, Builtin::BlockSize(AXES[(offset as usize - 4) / 2])), 2),
        10..12 => (Dag::ZERO, 2),
        12..24 => {
            let axis = AXES[(offset as usize - 12) / 4];
            let factors = [Builtin::GridSize(axis), Builtin::BlockSize(axis)].map(|it| builtin(dag, it));
            (dag.apply(Op::Mul, &factors), 4)
        }
        _ => return None,
    };
    Some((value, offset % size, size))
}

fn read(dag: &mut Dag, field: fn(&mut Dag, u32) -> Option<Field>, offset: u32, ty: Type) -> Id {
    match (field(dag, offset), Type::integer(ty.bits() / 2)) {
        (Some((value, within, size)), _) if within + ty.bytes() <= size => dag.part(value, 8 * within, ty),
        (Some(_), Some(half)) => {
            let [low, high] = [offset, offset + half.bytes()].map(|at| read(dag, field, at, half));
            dag.pack(low, high)
        }
        _ => dag.make(Kind::Bank(UNKNOWN_BANK, offset), ty, &[]),
    }
}

fn is_upper_half(dag: &mut Dag) -> Id {
    let number = AXES.into_iter().rev().fold(Dag::ZERO, |rows, axis| {
        let factors = [rows, builtin(dag, Builtin::BlockSize(axis))];
        let terms = [dag.apply(Op::Mul, &factors), builtin(dag, Builtin::ThreadIndex(axis))];
        dag.sum(&terms)
    });
    let half = dag.with(Op::And, number, 32);
    dag.compare_with(Relation::Ne, Sign::Unsigned, half, 0)
}

/// Code that takes the first index out of the register, or another, was built to get all three.
fn unpacks_indices(flow: &Flow, live: &[Id]) -> bool {
    let with = |id: Id, op| {
        flow.dag
            .as_with(id, op)
            .and_then(|(word, bits)| (flow.dag[word].kind == Own::ThreadIndices.kind()).then_some(bits))
    };
    live.iter().any(|&id| {
        with(id, Op::And) == Some(0x3ff) || with(id, Op::Shr(Sign::Unsigned)).is_some_and(|count| count >= 10)
    })
}

pub fn bind(flow: &mut Flow, setup: &Setup, hidden_start: u32) {
    for _ in 0..MAX_ROUNDS {
        let (mut substitution, live) = (Substitution::default(), flow.live());
        for &id in &live {
            let (node, dag) = (flow.dag[id], &mut flow.dag);
            dag.line = dag.line_of(id);
            let value = match node.kind {
                Kind::Bank(0, offset) if (hidden_start..hidden_start + HIDDEN_BYTES).contains(&offset) => {
                    read(dag, hidden_field, offset - hidden_start, node.ty)
                }
                Kind::Bank(1, ALL_SHARED)
                    if let (Some(fixed), Type::I32) = (setup.field("group_segment_fixed_size"), node.ty) =>
                {
                    let dynamic = builtin(dag, Builtin::DynamicSharedSize);
                    dag.with(Op::Add, dynamic, fixed)
                }
                Kind::Bank(1, offset) => read(dag, dispatch_field, offset, node.ty),
                Kind::Result(step, lane) | Kind::ResultPair(step, lane) => {
                    let step = &flow.steps[step];
                    let Action::Effect(Effect::Load(access)) = step.action else { continue };
                    let address = dag.with(Op::Add, step.operands[0], u64::from(lane) * 4);
                    let is_flat = matches!(access.space, Space::Global | Space::Generic);
                    packet_contents(dag, address, node.ty).filter(|_| is_flat).unwrap_or(id)
                }
                kind if kind == Own::ThreadIndices.kind() && setup.thread_axes().is_none() => {
                    let count = if unpacks_indices(flow, &live) { 3 } else { 1 };
                    thread_indices(&mut flow.dag, count)
                }
                kind if kind == Own::UpperHalf.kind() => is_upper_half(dag),
                _ => continue,
            };
            substitution.insert(id, value);
        }
        if substitution.is_empty() {
            return;
        }
        flow.substitute(substitution);
    }
}

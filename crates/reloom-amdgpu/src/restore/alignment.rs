//! Splits accesses into pieces that are aligned, as the graph's have to be.
//!
//! AMD's hardware takes any address, so LLVM merges four neighbouring bytes, or four floats, wherever they start.

use cranelift_entity::SecondaryMap;
use reloom_flow::{Action, Flow, Id, Kind, Step, StepId, Substitution};
use reloom_ir::{Access, Effect, Op, Type};
use rustc_hash::FxHashSet;

use crate::values::Own;

const ALL: u32 = 64;

/// How many of a value's lowest bits are zero: as a number, and as an address that counts from an aligned pointer.
#[derive(Clone, Copy, PartialEq)]
struct Zeros {
    number: u32,
    address: u32,
}

fn derive(flow: &Flow, known: &SecondaryMap<Id, Zeros>, id: Id, of_argument: &impl Fn(u32) -> Option<u32>) -> Zeros {
    let (dag, node) = (&flow.dag, &flow.dag[id]);
    let [a, b, ..] = node.slots.map(|it| known[it]);
    let count = dag.constant_of(node.slots[1]).map(|it| it.min(ALL.into()) as u32);
    let plain = |zeros: u32| Zeros { number: zeros.min(ALL), address: zeros.min(ALL) };
    let least = |a: Zeros, b: Zeros| Zeros { number: a.number.min(b.number), address: a.address.min(b.address) };
    let pointer = Zeros { number: 0, address: ALL };
    match node.kind {
        Kind::Phi(phi, _) => flow.sources(phi).map(|source| known[source]).fold(plain(ALL), least),
        Kind::Op(Op::Undefined) => plain(ALL),
        Kind::Op(Op::Address(_)) => pointer,
        kind if kind == Own::Arguments.kind() => pointer,
        Kind::Bank(_, offset) if node.ty == Type::I64 => Zeros { number: 0, address: of_argument(offset).unwrap_or(0) },
        Kind::Result(..) if node.ty == Type::I64 => pointer,
        Kind::Op(Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Min(_) | Op::Max(_)) => least(a, b),
        Kind::Op(Op::Select) => least(b, known[node.slots[2]]),
        Kind::Op(Op::And) => Zeros { number: a.number.max(b.number), address: a.address.max(b.address) },
        Kind::Op(Op::Mul) => plain(a.number + b.number),
        Kind::Op(Op::Shl) => plain(a.number + count.unwrap_or(0)),
        Kind::Op(Op::Shr(_)) => plain(a.number.saturating_sub(count.unwrap_or(ALL))),
        Kind::High => plain(a.number.saturating_sub(node.ty.bits())),
        Kind::Op(Op::Pack) if a.number >= node.from.bits() => plain(node.from.bits() + b.number),
        Kind::Op(Op::Pack | Op::Truncate | Op::Extend(_) | Op::Neg | Op::Abs) => a,
        _ => plain(dag.possible_bits(id).trailing_zeros()),
    }
}

/// `of_argument` gives the zeros of a pointer among the arguments. The `marked` accesses are known to be strong,
/// and so to be aligned.
pub fn split_accesses(flow: &mut Flow, marked: &FxHashSet<StepId>, of_argument: impl Fn(u32) -> Option<u32>) {
    let (live, mut zeros) = (flow.live(), SecondaryMap::with_default(Zeros { number: ALL, address: ALL }));
    loop {
        let mut has_changed = false;
        for &id in &live {
            let found = derive(flow, &zeros, id, &of_argument);
            has_changed |= std::mem::replace(&mut zeros[id], found) != found;
        }
        if !has_changed {
            break;
        }
    }
    let mut substitution = Substitution::default();
    for block in flow.blocks.keys() {
        for step in std::mem::take(&mut flow.blocks[block].steps) {
            let pieces = match flow.steps[step].action {
                Action::Effect(Effect::Load(access) | Effect::Store(access)) => {
                    let alignment = zeros[flow.steps[step].operands[0]].address.min(3);
                    let piece = Type::integer(8 << alignment).map_or(access.ty, |it| it.min(access.ty));
                    let is_one_event = marked.contains(&step) || access.is_strong() && access.bytes() <= 1 << alignment;
                    if is_one_event || piece == access.ty && access.lanes == 1 {
                        vec![step]
                    } else {
                        split(flow, step, access, piece, &mut substitution)
                    }
                }
                _ => vec![step],
            };
            flow.blocks[block].steps.extend(pieces);
        }
    }
    flow.substitute(substitution);
}

fn split(flow: &mut Flow, whole: StepId, access: Access, ty: Type, substitution: &mut Substitution) -> Vec<StepId> {
    let Step { guard, line, operands, .. } = flow.steps[whole].clone();
    let (piece, mut steps) = (Access { ty, lanes: 1, ..access }, Vec::new());
    flow.dag.line = line;
    for lane in 0..usize::from(access.lanes) {
        let mut loaded = Vec::new();
        for start in (0..access.ty.bytes()).step_by(ty.bytes() as usize) {
            let address = flow.dag.with(Op::Add, operands[0], (lane as u32 * access.ty.bytes() + start).into());
            let (effect, operands, results) = match operands.get(lane + 1) {
                Some(&value) => (Effect::Store(piece), vec![address, flow.dag.part(value, 8 * start, ty)], &[][..]),
                None => (Effect::Load(piece), vec![address], &[ty][..]),
            };
            let step = flow.steps.push(Step {
                action: Action::Effect(effect),
                guard,
                operands,
                results: results.into(),
                line,
            });
            loaded.extend(results.first().map(|_| flow.result(step, 0)));
            steps.push(step);
        }
        while loaded.len() > 1 {
            loaded = loaded.chunks(2).map(|pair| flow.dag.pack(pair[0], pair[1])).collect();
        }
        if let [value] = loaded[..] {
            substitution.insert(flow.result(whole, lane), value);
        }
    }
    steps
}

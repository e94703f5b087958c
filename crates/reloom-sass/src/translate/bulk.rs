//! Bulk and tensor copies, asynchronous releases, and the fences that order them with other accesses.
//!
//! An operand in brackets is the first of a row of uniform registers.

use reloom_flow::{Action, Id};
use reloom_ir::{
    Assembly, AtomicOp, BulkCopy, Effect, Intrinsic, Op, Proxied, Reach, Reduction, Route, Scope, Sign, Space,
    TensorAction, Tiling, Type,
};

use super::operand::INTEGER_TYPES;
use super::{Opcodes, Translated, Translator, memory, tensor_memory};
use crate::listing::Register;

pub const OPCODES: Opcodes = &[
    ("UTMALDG", |t| copy_box(t, load_route(t), false)),
    ("UTMASTG", |t| copy_box(t, Route::Store, false)),
    ("UTMAREDG", |t| copy_box(t, Route::Store, true)),
    ("UTMAPF", |t| t.required(&[("L2", ())]).and_then(|()| copy_box(t, Route::Prefetch, false))),
    ("UBLKCP", |t| copy_bytes(t, false)),
    ("UBLKRED", |t| copy_bytes(t, true)),
    ("UBLKPF", prefetch_bytes),
    ("UTMACMDFLUSH", commit),
    ("UTMACCTL", control_map),
    ("FENCE", fence),
    ("UREDGR", |t| t.required(&[("ADD", ())]).and_then(|()| release(t, "red", ".add"))),
    ("USTGR", |t| release(t, "st", "")),
];

/// Sizes are counted in units of this power of two.
const SIZE_BITS: u64 = 4;
const FLOAT_TYPES: &[(&str, Type)] =
    &[("F16", Type::F16), ("BF16", Type::BF16), ("F32", Type::F32), ("F64", Type::F64)];

type Named = Vec<(&'static str, Id)>;

fn load_route(t: &Translator) -> Route {
    if t.target.loads_remotely { Route::RemoteLoad } else { Route::Load }
}

fn reduction_op(t: &mut Translator) -> Translated<AtomicOp> {
    let ops = Reduction::OPS.map(|(name, op)| (name.to_uppercase(), op));
    t.required(&ops.each_ref().map(|(name, op)| (name.as_str(), *op)))
}

/// The destination and the barrier, which are neighbours.
fn destination(t: &mut Translator, row: Register) -> Named {
    vec![("to", t.read(row)), ("barrier", t.read(row.plus(1)))]
}

fn finish(t: &mut Translator, copy: BulkCopy, mut named: Named) -> Translated {
    let has_policy = t.is_at("desc");
    if has_policy {
        named.push(("policy", t.indexed_value("desc", Type::I64)?));
    }
    t.intrinsic(Intrinsic::Bulk(BulkCopy { has_policy, ..copy }), &named);
    Ok(())
}

fn copy_box(t: &mut Translator, route: Route, reduces: bool) -> Translated {
    let rank = t.required(&[("1D", 1), ("2D", 2), ("3D", 3), ("4D", 4), ("5D", 5)])?;
    let tiling = Tiling { rank, has_four_rows: t.flag(if route == Route::Store { "SCATTER4" } else { "GATHER4" }) };
    let reduction = reduces.then(|| reduction_op(t)).transpose()?.map(|op| Reduction { op, element: None });
    let (multicasts, for_pair, row, map) = (t.flag("MULTICAST"), t.flag("2CTA"), t.register_row()?, t.register_row()?);
    let mut named = match route {
        Route::Store => vec![("from", t.read(row))],
        Route::Prefetch => Vec::new(),
        _ => destination(t, row),
    };
    let coordinates = tiling.coordinates().iter().zip(named.len() as u16..);
    named.extend(coordinates.map(|(&name, at)| (name, t.read(row.plus(at)))).collect::<Named>());
    named.push(("map", t.read_as(map, Type::I64)));
    if multicasts {
        let word = t.word()?;
        named.push(("blocks", t.dag().high(word)));
    }
    let route = if multicasts { Route::RemoteLoad } else { route };
    finish(t, BulkCopy { tensor: Some(tiling), reduction, multicasts, for_pair, ..BulkCopy::plain(route) }, named)
}

/// One word has the size, and above it the blocks of a multicast.
fn size_and_blocks(t: &mut Translator) -> Translated<Named> {
    let (word, dag) = (t.word()?, t.dag());
    let units = dag.with(Op::And, word, 0xffff);
    Ok(vec![("bytes", dag.with(Op::Shl, units, SIZE_BITS)), ("blocks", dag.high(word))])
}

fn copy_bytes(t: &mut Translator, reduces: bool) -> Translated {
    let spaces = [("S", true), ("G", false)];
    let route = match [t.required(&spaces)?, t.required(&spaces)?] {
        [true, false] if t.modifiers.contains(&"MULTICAST") => Route::RemoteLoad,
        [true, false] => load_route(t),
        [true, true] => Route::Between,
        [false, true] => Route::Store,
        [false, false] => return Err(t.unsupported()),
    };
    let reduction = reduces.then(|| reduction_op(t)).transpose()?.map(|op| {
        t.ignore(&["RN"]);
        let float = t.choice(FLOAT_TYPES).map(|ty| (ty, Sign::Signed));
        Reduction { op, element: float.or_else(|| t.choice(&INTEGER_TYPES[4..])).or(Some((Type::I32, Sign::Unsigned))) }
    });
    let (to, from) = (t.register_row()?, t.register_row()?);
    let mut named = if route == Route::Store { vec![("to", t.read_as(to, Type::I64))] } else { destination(t, to) };
    let is_from_shared = matches!(route, Route::Store | Route::Between);
    named.push(("from", t.read_as(from, if is_from_shared { Type::I32 } else { Type::I64 })));
    named.extend(size_and_blocks(t)?);
    let copy = BulkCopy { reduction, multicasts: t.flag("MULTICAST"), ..BulkCopy::plain(route) };
    finish(t, copy, named)
}

fn prefetch_bytes(t: &mut Translator) -> Translated {
    let ((), from, mut named) = (t.required(&[("L2", ())])?, t.register_row()?, size_and_blocks(t)?);
    named.push(("from", t.read_as(from, Type::I64)));
    finish(t, BulkCopy::plain(Route::Prefetch), named)
}

/// It also ends the acquiring of a tensor map.
fn commit(t: &mut Translator) -> Translated {
    match t.last_effect() {
        Some((_, Effect::Intrinsic(Intrinsic::AcquireMap(_)))) => Ok(()),
        _ => t.signal(Intrinsic::BulkCommit),
    }
}

/// A wait for stores that an acquire follows is for their writes too. Says whether this acquire is part of another
/// operation in that way.
pub fn absorb_acquire(t: &mut Translator) -> bool {
    let Some((step, &Effect::Intrinsic(op))) = t.last_effect() else { return false };
    if let Intrinsic::BulkWait { pending, .. } = op {
        let whole = Intrinsic::BulkWait { pending, only_reads: false };
        t.flow.steps[step].action = Action::Effect(Effect::Intrinsic(whole));
    }
    matches!(op, Intrinsic::BulkWait { .. } | Intrinsic::ClusterWait { .. })
}

fn control_map(t: &mut Translator) -> Translated {
    let op = t.required(&[("PF", Intrinsic::PrefetchMap), ("IV", Intrinsic::AcquireMap(Scope::System))])?;
    let map = t.register_row().map(|row| t.read_as(row, Type::I64))?;
    t.intrinsic(op, &[("map", map)]);
    Ok(())
}

fn fence(t: &mut Translator) -> Translated {
    t.required(&[("VIEW", ())]).and(t.required(&[("ASYNC", ())]))?;
    if t.flag("T") {
        return t.signal(tensor_memory::alone(TensorAction::WaitForStores));
    }
    t.ignore(&["S"]);
    let memory = if t.flag("G") {
        Proxied::Global
    } else if t.absorb_release(Scope::Device) {
        Proxied::All
    } else {
        let next = t.upcoming().find(|(opcode, _)| !super::only_computes(opcode));
        let starts_init = next.is_some_and(|(opcode, modifiers)| opcode == "SYNCS" && modifiers.contains(&"EXCH"));
        // Some versions of ptxas make one for each `mbarrier.init`.
        if !t.absorb_release(Scope::Block) && starts_init {
            return Ok(());
        }
        Proxied::Shared
    };
    t.signal(Intrinsic::ProxyFence(memory))
}

/// A store or a sum in global memory that waits for earlier writes, and that the thread does not wait for.
fn release(t: &mut Translator, name: &str, operation: &str) -> Translated {
    t.required(&[("NA", ())])?;
    let (ty, sign) = if t.flag("64") {
        (Type::I64, Sign::Unsigned)
    } else {
        t.choice(INTEGER_TYPES).unwrap_or((Type::I32, Sign::Unsigned))
    };
    let (device, scope) =
        (t.required(&[("STRONG", ""), ("MMIO", ".mmio")])?, t.required(&[("GPU", "gpu"), ("SYS", "sys")])?);
    let address = memory::brackets(t).and_then(|it| memory::resolve(t, it, Space::Global))?;
    let value = t.source(ty)?;
    t.require(ty.bits() >= 16 && t.survey.waterfalls.contains(&t.place.index))?;
    t.absorb_release(Scope::Block);
    let letter = if sign == Sign::Signed { 's' } else { 'u' };
    let template = format!("{name}.async{device}.release.{scope}.global{operation}.{letter}{} [%0], %1;", ty.bits());
    t.effect(Effect::Assembly(Box::new(Assembly { template, reach: Reach::Memory })), &[], &[address, value]);
    Ok(())
}

//! How PTX spells accesses, fences and barriers, for the PTX printer and for CUDA's inline assembly alike.

use reloom_ir::{
    Access, Arrival, Assembly, AsyncCopy, AtomicOp, BarrierKind, Cache, Eviction, Hints, Ordering, Prefetch, Reach,
    Scope, Sign, Space, Type,
};

use crate::ptx_types::{memory_type, numeric_type};

/// The first generation with fences that only acquire or only release.
const ONE_WAY_FENCES: u32 = 90;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
}

pub fn space(space: Space) -> &'static str {
    match space {
        Space::Generic => "",
        Space::Global => ".global",
        Space::Shared => ".shared",
        Space::Local => ".local",
        Space::Constant => ".const",
        Space::Parameter => ".param",
    }
}

fn scope(scope: Scope) -> &'static str {
    match scope {
        Scope::Block => ".cta",
        Scope::Cluster => ".cluster",
        Scope::Device => ".gpu",
        Scope::System => ".sys",
    }
}

fn ordering(ordering: Ordering) -> &'static str {
    match ordering {
        Ordering::Weak => "",
        Ordering::Volatile => ".volatile",
        Ordering::Relaxed => ".relaxed",
        Ordering::Acquire => ".acquire",
        Ordering::Release => ".release",
        Ordering::AcquireRelease => ".acq_rel",
        Ordering::Sequential => ".sc",
    }
}

fn cache_operator(access: Access, direction: Direction) -> &'static str {
    match (access.cache, direction) {
        (Cache::AllLevels, Direction::Load) => ".ca",
        (Cache::AllLevels, Direction::Store) => ".wb",
        (Cache::GlobalLevel, _) => ".cg",
        (Cache::Streaming, _) => ".cs",
        (Cache::LastUse, Direction::Load) => ".lu",
        (Cache::Bypass, Direction::Load) => ".cv",
        (Cache::Bypass, Direction::Store) => ".wt",
        (Cache::Default | Cache::ReadOnly | Cache::LastUse, _) => "",
    }
}

fn hints(hints: Hints) -> String {
    let eviction = |level: u8, priority: Option<Eviction>| match priority {
        None => String::new(),
        Some(Eviction::NoAllocate) => format!(".L{level}::no_allocate"),
        Some(other) => format!(".L{level}::evict_{}", format!("{other:?}").to_lowercase()),
    };
    let prefetch = match hints.prefetch {
        None => "",
        Some(Prefetch::Bytes64) => ".L2::64B",
        Some(Prefetch::Bytes128) => ".L2::128B",
        Some(Prefetch::Bytes256) => ".L2::256B",
    };
    let policy = if hints.has_policy { ".L2::cache_hint" } else { "" };
    format!("{}{}{policy}{prefetch}", eviction(1, hints.first_level), eviction(2, hints.second_level))
}

/// The access without what has no meaning in its space: only global memory has caches, and no other thread reaches
/// local memory, constants or parameters.
pub fn meaningful(access: Access) -> Access {
    let plain = Access { lanes: access.lanes, ..Access::plain(access.space, access.ty) };
    match access.space {
        Space::Global | Space::Generic => access,
        Space::Shared => Access { ordering: access.ordering, scope: access.scope, ..plain },
        Space::Local | Space::Constant | Space::Parameter => plain,
    }
}

/// `ld` or `st`, up to the shape and the type.
pub fn transfer(access: Access, direction: Direction) -> String {
    let opcode = if direction == Direction::Load { "ld" } else { "st" };
    let (scope, operator) = match access.ordering {
        Ordering::Weak => ("", cache_operator(access, direction)),
        Ordering::Volatile => ("", ""),
        _ => (scope(access.scope), ""),
    };
    let is_read_only = access.cache == Cache::ReadOnly || access.hints.is_read_only;
    let coherence = if is_read_only && access.space == Space::Global { ".nc" } else { "" };
    let (ordering, space) = (ordering(access.ordering), space(access.space));
    format!("{opcode}{ordering}{scope}{space}{operator}{coherence}{}", hints(access.hints))
}

/// The end of a load's or a store's mnemonic.
pub fn shape(ty: Type, lanes: u32) -> String {
    if lanes == 1 { format!(".{}", memory_type(ty)) } else { format!(".v{lanes}.{}", memory_type(ty)) }
}

/// Whether `red` can stand for an `atom` whose result is not used.
pub fn can_reduce(op: AtomicOp, access: Access) -> bool {
    !matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange) && !access.ordering.acquires()
}

/// What follows `atom` or `red`, if PTX has the operation. Lanes of 16 bits go in pairs, a register to each.
pub fn atomic(op: AtomicOp, access: Access) -> Option<String> {
    let ty = access.ty;
    let (is_whole, bits) = (matches!(ty, Type::I32 | Type::I64), format!("b{}", ty.bits()));
    let (name, type_name, exists) = match op {
        AtomicOp::Add if matches!(ty, Type::F16 | Type::BF16) => ("add.noftz", numeric_type(ty, Sign::Signed), true),
        AtomicOp::Add => ("add", memory_type(ty), ty.bits() >= 32),
        AtomicOp::Min(sign) => ("min", numeric_type(ty, sign), is_whole),
        AtomicOp::Max(sign) => ("max", numeric_type(ty, sign), is_whole),
        AtomicOp::And => ("and", bits, is_whole),
        AtomicOp::Or => ("or", bits, is_whole),
        AtomicOp::Xor => ("xor", bits, is_whole),
        AtomicOp::Increment => ("inc", memory_type(ty), ty == Type::I32),
        AtomicOp::Decrement => ("dec", memory_type(ty), ty == Type::I32),
        AtomicOp::Exchange => ("exch", bits, ty.bits() >= 32),
        AtomicOp::CompareExchange => ("cas", bits, ty.bits() >= 16),
    };
    let is_paired = ty.bits() == 16 && access.lanes > 1;
    let (registers, pair) = if is_paired { (access.lanes / 2, "x2") } else { (access.lanes, "") };
    let vector = if registers > 1 { format!(".v{registers}") } else { String::new() };
    let is_ordered = access.ordering.acquires() || access.ordering.releases();
    let ordering = if is_ordered { ordering(access.ordering) } else { "" };
    let scope = if access.scope == Scope::Device && !is_ordered { "" } else { scope(access.scope) };
    exists.then(|| {
        format!("{ordering}{scope}{}.{name}{}{vector}.{type_name}{pair}", space(access.space), hints(access.hints))
    })
}

pub fn fence(order: Ordering, reach: Scope, generation: u32) -> String {
    match (order, reach) {
        (Ordering::Sequential, Scope::Device) => "membar.gl".into(),
        (Ordering::Sequential, Scope::Block | Scope::System) => format!("membar{}", scope(reach)),
        (Ordering::Acquire | Ordering::Release, _) if generation < ONE_WAY_FENCES => {
            fence(Ordering::AcquireRelease, reach, generation)
        }
        _ => format!("fence{}{}", ordering(order), scope(reach)),
    }
}

pub fn barrier(kind: BarrierKind, arrival: Arrival) -> String {
    let opcode = if arrival == Arrival::Aligned { "bar" } else { "barrier" };
    let operation = match kind {
        BarrierKind::Wait => "sync",
        BarrierKind::Arrive => "arrive",
        BarrierKind::Count => "red.popc.u32",
        BarrierKind::All => "red.and.pred",
        BarrierKind::Any => "red.or.pred",
    };
    format!("{opcode}.{operation}")
}

/// The whole instruction, given the names of its operands. All bytes are available if that operand is left out.
pub fn copy(step: AsyncCopy, operands: &[String]) -> String {
    match (step, operands) {
        (AsyncCopy::Start { bytes, skips_first_level, hints: own }, [to, from, rest @ ..]) => {
            let rest: String = rest.iter().map(|it| format!(", {it}")).collect();
            let level = if skips_first_level { "cg" } else { "ca" };
            format!("cp.async.{level}.shared.global{} [{to}], [{from}], {bytes}{rest}", hints(own))
        }
        (AsyncCopy::Wait(pending), _) => format!("cp.async.wait_group {pending}"),
        _ => "cp.async.commit_group".into(),
    }
}

/// A name for a function that wraps the instruction: `ld.acquire.gpu` gives `ld_acquire_gpu`.
pub fn wrapper_name(mnemonic: &str) -> String {
    mnemonic.replace("::", "_").replace('.', "_")
}

/// CUDA has no function for it.
pub fn election(results: usize) -> Assembly {
    let template = ["{ .reg .pred unused; elect.sync _|unused, %0; }", "elect.sync _|%0, %1;", "elect.sync %1|%0, %2;"];
    Assembly { template: template[results.min(2)].into(), reach: Reach::Registers }
}

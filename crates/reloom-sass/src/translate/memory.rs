//! Loads, stores, atomics and fences.

use reloom_ir::{
    Access, Assembly, AsyncCopy, AtomicOp, Cache, Effect, Eviction, Hints, Intrinsic, Op, Ordering, Prefetch, Reach,
    Relation, Scope, Sign, Space, Type,
};
use smallvec::smallvec;

use super::operand::INTEGER_TYPES;
use super::{Opcodes, Translated, Translator};
use crate::listing::{Address, Form};
use reloom_flow::{Action, Dag, Id};

pub const OPCODES: Opcodes = &[
    ("LD", |t| load(t, Space::Generic)),
    ("LDG", |t| load(t, Space::Global)),
    ("LDS", |t| load(t, Space::Shared)),
    ("LDL", |t| load(t, Space::Local)),
    ("LDC LDCU ULDC", load_constant),
    ("ST", |t| store(t, Space::Generic)),
    ("STG", |t| store(t, Space::Global)),
    ("STS", |t| store(t, Space::Shared)),
    ("STL", |t| store(t, Space::Local)),
    ("LDGSTS", copy_to_shared),
    ("LDGDEPBAR", commit_copies),
    ("DEPBAR", wait_for_copies),
    ("ATOM", |t| atomic(t, Space::Generic, true)),
    ("ATOMG", |t| atomic(t, Space::Global, true)),
    ("ATOMS", |t| atomic(t, Space::Shared, true)),
    ("RED REDG", |t| atomic(t, Space::Global, false)),
    ("QSPC", test_address),
    ("MEMBAR", fence),
    ("CCTL", control_cache),
];

const EVICTIONS: &[(&str, Eviction)] =
    &[("EF", Eviction::First), ("EL", Eviction::Last), ("EU", Eviction::Unchanged), ("NA", Eviction::NoAllocate)];
const PREFETCHES: &[(&str, Prefetch)] =
    &[("LTC64B", Prefetch::Bytes64), ("LTC128B", Prefetch::Bytes128), ("LTC256B", Prefetch::Bytes256)];
/// Each way to tell the caches about an address, as PTX.
const CACHE_HINTS: &[(&str, &str)] = &[
    ("PF1", "prefetch.L1 [%0];"),
    ("PF2", "prefetch.L2 [%0];"),
    ("PML2", "prefetch.global.L2::evict_last [%0];"),
    ("DML2", "applypriority.global.L2::evict_normal [%0], 128;"),
];
const SCOPES: &[(&str, Scope)] =
    &[("CTA", Scope::Block), ("SM", Scope::Block), ("GPU", Scope::Device), ("SYS", Scope::System)];

/// The type and number of the lanes that an access moves, and how a narrow one is extended.
fn shape(t: &mut Translator) -> (Type, u8, Sign) {
    if let Some((ty, sign)) = t.choice(&INTEGER_TYPES[..4]) {
        return (ty, 1, sign);
    }
    (Type::I32, t.choice(&[("32", 1), ("64", 2), ("128", 4)]).unwrap_or(1), Sign::Unsigned)
}

pub fn transfer(t: &mut Translator, space: Space) -> Translated<(Access, Sign)> {
    // ptxas picks these by itself: that all lanes have one address, and that no other multiprocessor needs the line.
    t.ignore(&["U", "PRIVATE"]);
    let (ty, lanes, sign) = shape(t);
    let mut access = Access { lanes, ..Access::plain(space, ty) };
    // Before sm_80 a weak access names a scope too, which says nothing.
    (access.ordering, access.scope) = match (t.flag("STRONG"), t.choice(SCOPES)) {
        (false, _) => (Ordering::Weak, access.scope),
        (true, Some(Scope::System)) => (Ordering::Volatile, Scope::System),
        (true, Some(scope)) => (Ordering::Relaxed, scope),
        (true, None) => return Err(t.unsupported()),
    };
    let (is_read_only, is_last_use) = (t.flag("CONSTANT"), t.flag("LU"));
    let mut hints = Hints { first_level: t.choice(EVICTIONS), prefetch: t.choice(PREFETCHES), ..Hints::NONE };
    // The frame is laid out anew, and its hints with it.
    if space == Space::Local {
        return Ok((access, sign));
    }
    let is_weak = access.ordering == Ordering::Weak;
    t.require(is_weak || !(is_read_only || is_last_use))?;
    access.cache = match hints.first_level.take_if(|it| is_weak && *it == Eviction::First) {
        _ if is_last_use => Cache::LastUse,
        Some(_) => Cache::Streaming,
        None if is_read_only => Cache::ReadOnly,
        None => Cache::Default,
    };
    hints.is_read_only = is_read_only && access.cache != Cache::ReadOnly;
    Ok((Access { hints, ..access }, sign))
}

/// Takes a descriptor as a cache policy. Which of them are only the default shows once all blocks are read.
pub fn policy(t: &mut Translator, address: &Address, hints: &mut Hints) -> Option<Id> {
    let descriptor = address.descriptor.filter(|it| !it.is_fixed())?;
    hints.has_policy = true;
    // A copy may keep its shared address in the lower word, which no policy uses.
    if descriptor.index % 2 == 1 {
        let upper = t.read(descriptor);
        return Some(t.dag().pack(Dag::ZERO, upper));
    }
    Some(t.read_as(descriptor, Type::I64))
}

pub fn brackets<'a>(t: &mut Translator<'a>) -> Translated<&'a Address<'a>> {
    let operand = t.operand()?;
    match &operand.form {
        Form::Memory(address) if operand.suffix.is_empty() => Ok(address),
        _ => Err(t.unexpected(operand)),
    }
}

pub fn resolve(t: &mut Translator, address: &Address, space: Space) -> Translated<Id> {
    if matches!(space, Space::Shared | Space::Local) {
        return t.offset_in(address);
    }
    t.required(&[("E", ())])?;
    let mut terms = Vec::new();
    for &(register, suffix) in address.registers.iter().rev() {
        t.require(matches!(suffix, "" | "64" | "U32"))?;
        let value = t.read_as(register, if suffix == "U32" { Type::I32 } else { Type::I64 });
        terms.push(t.dag().resize(value, Type::I64, Sign::Unsigned));
    }
    terms.push(t.dag().constant(Type::I64, address.offset as u64));
    Ok(t.dag().sum(&terms))
}

fn load(t: &mut Translator, space: Space) -> Translated {
    t.unused_predicates()?;
    if space == Space::Global && t.flag("256") {
        return super::wide_access::load(t);
    }
    let ((mut access, sign), destination, address) = (transfer(t, space)?, t.register()?, brackets(t)?);
    let lanes = usize::from(access.lanes);
    let values = match t.slot(space)? {
        Some(slot) if access.ty != Type::I32 => {
            let word = t.read(slot.register);
            smallvec![t.dag().part(word, slot.bit, access.ty)]
        }
        Some(slot) => (0..lanes).map(|lane| t.read(slot.register.plus(lane as u16))).collect(),
        None => {
            let mut operands = vec![resolve(t, address, space)?];
            operands.extend(policy(t, address, &mut access.hints));
            t.effect(Effect::Load(access), &[access.ty; 4][..lanes], &operands)
        }
    };
    for (lane, value) in (0..).zip(values) {
        let word = t.dag().resize(value, Type::I32, sign);
        t.write(destination.plus(lane), word);
    }
    Ok(())
}

fn load_constant(t: &mut Translator) -> Translated {
    let ((ty, lanes, sign), destination, operand) = (shape(t), t.register()?, t.operand()?);
    let Form::Bank(bank, address) = &operand.form else { return Err(t.unexpected(operand)) };
    for (lane, value) in (0..).zip(t.read_bank(*bank, address, ty, lanes.into())?) {
        let word = t.dag().resize(value, Type::I32, sign);
        t.write(destination.plus(lane), word);
    }
    Ok(())
}

fn store(t: &mut Translator, space: Space) -> Translated {
    if space == Space::Global && t.flag("256") {
        return super::wide_access::store(t);
    }
    let ((mut access, sign), address, source) = (transfer(t, space)?, brackets(t)?, t.register()?);
    let mut operands = vec![resolve(t, address, space)?];
    for lane in 0..access.lanes.into() {
        let word = t.read(source.plus(lane));
        operands.push(t.dag().resize(word, access.ty, sign));
    }
    operands.extend(policy(t, address, &mut access.hints));
    match t.slot(space)? {
        Some(slot) if access.ty != Type::I32 => {
            let (old, dag) = (t.read(slot.register), t.dag());
            let new = dag.resize(operands[1], Type::I32, Sign::Unsigned);
            let kept = !(access.ty.mask() << slot.bit) & Type::I32.mask();
            let parts = [dag.with(Op::And, old, kept), dag.with(Op::Shl, new, slot.bit.into())];
            let word = dag.apply(Op::Or, &parts);
            t.write(slot.register, word)
        }
        Some(slot) => (0..).zip(&operands[1..]).for_each(|(lane, &word)| t.write(slot.register.plus(lane), word)),
        None => drop(t.effect(Effect::Store(access), &[], &operands)),
    }
    Ok(())
}

/// Where its predicate fails it writes zeros. With `.ZFILL` the source's address has the number of zeros added.
fn copy_to_shared(t: &mut Translator) -> Translated {
    let (skips_first_level, is_padded) = (t.flag("BYPASS"), t.flag("ZFILL"));
    let ((access, _), to, from) = (transfer(t, Space::Global)?, brackets(t)?, brackets(t)?);
    let mut hints = Hints { prefetch: access.hints.prefetch, ..Hints::NONE };
    let policy = policy(t, from, &mut hints);
    let (to, mut from) = (resolve(t, to, Space::Shared)?, resolve(t, from, Space::Global)?);
    t.require(access.ty == Type::I32 && access.ordering == Ordering::Weak)?;
    let (is_read, bytes, dag) = (t.predicate_or(Dag::TRUE)?, access.bytes(), t.dag());
    let mut available = dag.word(bytes);
    if is_padded {
        let zeros = dag.with(Op::And, from, (bytes - 1).into());
        let count = dag.low(zeros);
        (from, available) = (dag.apply(Op::Sub, &[from, zeros]), dag.apply(Op::Sub, &[available, count]));
    }
    let operands: Vec<Id> = [to, from, dag.select(is_read, available, Dag::ZERO)].into_iter().chain(policy).collect();
    t.effect(Effect::Copy(AsyncCopy::Start { bytes: bytes as u8, skips_first_level, hints }), &[], &operands);
    Ok(())
}

fn commit_copies(t: &mut Translator) -> Translated {
    t.effect(Effect::Copy(AsyncCopy::Commit), &[], &[]);
    Ok(())
}

/// The scoreboard may be another instruction's, and both kinds of copy use one. Waiting too often does no harm.
fn wait_for_copies(t: &mut Translator) -> Translated {
    let serves_allocator = t.upcoming().next().is_some_and(|(opcode, _)| opcode == "UTCATOMSWS");
    if t.flag("LE") && !serves_allocator && (t.survey.has_copies || t.survey.has_bulk_groups) {
        let (_, pending) = (t.operand()?, t.number()?.min(u8::MAX.into()) as u8);
        if t.survey.has_copies {
            t.effect(Effect::Copy(AsyncCopy::Wait(pending)), &[], &[]);
        }
        if t.survey.has_bulk_groups {
            t.signal(Intrinsic::BulkWait { pending, only_reads: true })?;
        }
    }
    t.skip_operands();
    Ok(())
}

/// The type of each lane of an atomic, how many there are, and its sign.
fn atomic_type(t: &mut Translator) -> (Type, u8, Sign) {
    let types = [
        ("32", (Type::I32, 1, Sign::Unsigned)),
        ("S32", (Type::I32, 1, Sign::Signed)),
        ("64", (Type::I64, 1, Sign::Unsigned)),
        ("S64", (Type::I64, 1, Sign::Signed)),
        ("F32", (Type::F32, 1, Sign::Signed)),
        ("F32x2", (Type::F32, 2, Sign::Signed)),
        ("F32x4", (Type::F32, 4, Sign::Signed)),
        ("F64", (Type::F64, 1, Sign::Signed)),
        ("F16x2", (Type::F16, 2, Sign::Signed)),
        ("BF16x2", (Type::BF16, 2, Sign::Signed)),
    ];
    // Every atomic is strong, and the hardware has one way to round and flush each type.
    t.ignore(&["FTZ", "RN", "STRONG"]);
    t.choice(&types).unwrap_or((Type::I32, 1, Sign::Unsigned))
}

fn atomic(t: &mut Translator, space: Space, gives_old: bool) -> Translated {
    let ((ty, lanes, sign), scope) = (atomic_type(t), t.choice(SCOPES).unwrap_or_default());
    let mut access = Access { lanes, ordering: Ordering::Relaxed, scope, ..Access::plain(space, ty) };
    // `.CAST.SPIN` gives whether it swapped, and `.POPC.INC` adds one for each lane.
    let (gives_success, counts) = (t.flag("CAST"), t.flag("POPC") && t.flag("INC"));
    // It lets the swap fail early, and the loop round it tries again.
    t.ignore(&["SPIN"]);
    let op = match () {
        () if gives_success => AtomicOp::CompareExchange,
        () if counts => AtomicOp::Add,
        () => t.required(&[
            ("ADD", AtomicOp::Add),
            ("MIN", AtomicOp::Min(sign)),
            ("MAX", AtomicOp::Max(sign)),
            ("AND", AtomicOp::And),
            ("OR", AtomicOp::Or),
            ("XOR", AtomicOp::Xor),
            ("INC", AtomicOp::Increment),
            ("DEC", AtomicOp::Decrement),
            ("EXCH", AtomicOp::Exchange),
            ("CAS", AtomicOp::CompareExchange),
        ])?,
    };
    t.require(op == AtomicOp::Add || !ty.is_float())?;
    let flag = t.optional_predicate_register()?;
    let destination =
        (gives_old && t.peek().is_some_and(|it| it.register().is_some())).then(|| t.register()).transpose()?;
    let place = brackets(t)?;
    let mut operands = vec![resolve(t, place, space)?];
    let expected = (op == AtomicOp::CompareExchange).then(|| t.source(ty)).transpose()?;
    operands.extend(expected);
    match (lanes, ty) {
        _ if counts => operands.push(t.dag().constant(ty, 1)),
        (1, _) => operands.push(t.source(ty.as_integer())?),
        (_, Type::F32) => {
            t.register().map(|first| operands.extend((0..lanes).map(|at| t.read(first.plus(at.into())))))?
        }
        _ => t.word().map(|pair| operands.extend([t.dag().low(pair), t.dag().high(pair)]))?,
    }
    operands.extend(policy(t, place, &mut access.hints));
    let mut olds = t.effect(Effect::Atomic(op, access), &[ty; 4][..lanes.into()], &operands);
    if ty.bits() == 16 {
        olds = [t.dag().pack(olds[0], olds[1])][..].into();
    }
    // A generic atomic says whether the hardware could do it; the graph's always can.
    let succeeded = match expected {
        Some(expected) if gives_success => t.dag().compare(Relation::Eq, sign, olds[0], expected),
        _ => Dag::TRUE,
    };
    if gives_success {
        olds[0] = t.dag().resize(succeeded, ty, Sign::Unsigned);
    }
    flag.into_iter().for_each(|flag| t.write(flag, succeeded));
    if let Some(first) = destination {
        (0..).zip(olds).for_each(|(lane, old)| t.write(first.plus(lane), old));
    }
    Ok(())
}

/// Here global memory is whatever is in neither window, constants included.
fn test_address(t: &mut Translator) -> Translated {
    let space = t.required(&[("S", Space::Shared), ("L", Space::Local), ("G", Space::Global)])?;
    let (flag, unused, address) = (t.predicate_register()?, t.register()?, brackets(t)?);
    t.require(unused.is_fixed())?;
    let (address, dag) = (resolve(t, address, Space::Generic)?, t.dag());
    let windows @ [is_shared, is_local] = [Op::IsShared, Op::IsLocal].map(|op| dag.op(op, Type::Bool, &[address]));
    let is_private = dag.apply(Op::Or, &windows);
    let result = match space {
        Space::Shared => is_shared,
        Space::Local => is_local,
        _ => dag.not(is_private),
    };
    t.write(flag, result);
    Ok(())
}

/// `MEMBAR.ALL` only releases. What acquires is the `CCTL.IVALL` or the `NOP` after it, where ptxas has a choice.
fn fence(t: &mut Translator) -> Translated {
    let ordering = t.required(&[("SC", Ordering::Sequential), ("ALL", Ordering::Release)])?;
    let scope = if t.flag("VC") { Scope::System } else { t.required(SCOPES)? };
    let may_acquire = ordering == Ordering::Release && scope == Scope::Block && !t.target.has_one_sided_fences;
    t.effect(Effect::Fence(if may_acquire { Ordering::AcquireRelease } else { ordering }, scope), &[], &[]);
    Ok(())
}

fn control_cache(t: &mut Translator) -> Translated {
    if let Some(template) = t.choice(CACHE_HINTS) {
        let address = brackets(t).and_then(|address| resolve(t, address, Space::Generic))?;
        let hint = Assembly { template: template.into(), reach: Reach::Hint };
        t.effect(Effect::Assembly(Box::new(hint)), &[], &[address]);
        return Ok(());
    }
    if t.modifiers == ["E", "C", "LDCU", "IV", "DEEP"] {
        // It is the start of acquiring a tensor map.
        t.modifiers.clear();
        t.skip_operands();
        return t.require(t.upcoming().any(|it| it == ("UTMACCTL", &["IV"])));
    }
    // Every scope wider than the block acquires so.
    t.required(&[("IVALL", ())])?;
    if !super::bulk::absorb_acquire(t) {
        acquire(t, Scope::System);
    }
    Ok(())
}

/// The shared loads just before it show no order, and any of them may be the one that acquires.
pub fn acquire(t: &mut Translator, scope: Scope) {
    for &step in t.flow.blocks[t.block].steps.iter().rev() {
        match &mut t.flow.steps[step].action {
            Action::Effect(Effect::Load(access)) if access.space == Space::Shared => {
                access.ordering = Ordering::Volatile
            }
            Action::Effect(Effect::Load(access) | Effect::Store(access))
                if access.space != Space::Shared && !access.is_strong() => {}
            _ => break,
        }
    }
    t.effect(Effect::Fence(Ordering::Acquire, scope), &[], &[]);
}

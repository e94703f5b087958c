//! Loads, stores, atomics and fences.

use reloom_ir::{Access, AsyncCopy, AtomicOp, Cache, Effect, Op, Ordering, Relation, Scope, Sign, Space, Type};

use super::operand::INTEGER_TYPES;
use super::{Opcodes, Translated, Translator};
use crate::listing::{Address, Form, Register};
use reloom_flow::{Dag, Id};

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
    ("CCTL", invalidate_cache),
];

/// Eviction priorities and prefetch sizes, which change no result.
const HINTS: &[&str] = &["EL", "EU", "NA", "LTC64B", "LTC128B", "LTC256B", "PRIVATE", "U"];
const SCOPES: &[(&str, Scope)] =
    &[("CTA", Scope::Block), ("SM", Scope::Block), ("GPU", Scope::Device), ("SYS", Scope::System)];

/// The type and number of the lanes that an access moves, and how a narrow one is extended.
fn shape(t: &mut Translator) -> (Type, u8, Sign) {
    if let Some((ty, sign)) = t.choice(&INTEGER_TYPES[..4]) {
        return (ty, 1, sign);
    }
    (Type::I32, t.choice(&[("32", 1), ("64", 2), ("128", 4)]).unwrap_or(1), Sign::Unsigned)
}

fn transfer(t: &mut Translator, space: Space) -> (Access, Sign) {
    t.ignore(HINTS);
    let (ty, lanes, sign) = shape(t);
    let caches = [("CONSTANT", Cache::ReadOnly), ("EF", Cache::Streaming), ("LU", Cache::LastUse)];
    let cache = t.choice(&caches).filter(|_| space != Space::Local).unwrap_or_default();
    t.ignore(&["EF"]);
    // Volatile, relaxed and uncached accesses all become `.STRONG`, and volatile promises the most.
    let ordering = if t.flag("STRONG") { Ordering::Volatile } else { Ordering::Weak };
    t.choice(SCOPES);
    (Access { lanes, cache, ordering, ..Access::plain(space, ty) }, sign)
}

pub fn brackets<'a>(t: &mut Translator<'a>) -> Translated<&'a Address<'a>> {
    let operand = t.operand()?;
    match &operand.form {
        Form::Memory(address) if operand.suffix.is_empty() => Ok(address),
        _ => Err(t.unexpected(operand)),
    }
}

fn resolve(t: &mut Translator, address: &Address, space: Space) -> Translated<Id> {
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
    let ((access, sign), destination, address) = (transfer(t, space), t.register()?, brackets(t)?);
    let lanes = usize::from(access.lanes);
    let values = match t.stack.slot(t.instruction) {
        Some(slot) => (0..lanes).map(|lane| t.read(slot.plus(lane as u16))).collect(),
        None => resolve(t, address, space).map(|at| t.effect(Effect::Load(access), &[access.ty; 4][..lanes], &[at]))?,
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
    let ((access, sign), address, source) = (transfer(t, space), brackets(t)?, t.register()?);
    let mut operands = vec![resolve(t, address, space)?];
    for lane in 0..access.lanes.into() {
        let word = t.read(source.plus(lane));
        operands.push(t.dag().resize(word, access.ty, sign));
    }
    match t.stack.slot(t.instruction) {
        Some(slot) => (0..).zip(&operands[1..]).for_each(|(lane, &word)| t.write(slot.plus(lane), word)),
        None => drop(t.effect(Effect::Store(access), &[], &operands)),
    }
    Ok(())
}

/// Where its predicate fails it writes zeros. With `.ZFILL` the source's address has the number of zeros added.
fn copy_to_shared(t: &mut Translator) -> Translated {
    let (skips_first_level, is_padded) = (t.flag("BYPASS"), t.flag("ZFILL"));
    let ((access, _), to, from) = (transfer(t, Space::Global), brackets(t)?, brackets(t)?);
    let (to, mut from) = (resolve(t, to, Space::Shared)?, resolve(t, from, Space::Global)?);
    t.require(access.ty == Type::I32)?;
    let (is_read, bytes, dag) = (t.predicate_or(Dag::TRUE)?, access.bytes(), t.dag());
    let mut available = dag.word(bytes);
    if is_padded {
        let zeros = dag.with(Op::And, from, (bytes - 1).into());
        let count = dag.low(zeros);
        (from, available) = (dag.apply(Op::Sub, &[from, zeros]), dag.apply(Op::Sub, &[available, count]));
    }
    let operands = [to, from, dag.select(is_read, available, Dag::ZERO)];
    t.effect(
        Effect::Copy(AsyncCopy::Start { bytes: bytes as u8, skips_first_level, hints: access.hints }),
        &[],
        &operands,
    );
    Ok(())
}

fn commit_copies(t: &mut Translator) -> Translated {
    t.effect(Effect::Copy(AsyncCopy::Commit), &[], &[]);
    Ok(())
}

/// The scoreboard may be another instruction's, but waiting for copies too often does no harm.
fn wait_for_copies(t: &mut Translator) -> Translated {
    t.ignore(&["LE"]);
    if t.has_copies {
        let (_, pending) = (t.operand()?, t.number()?);
        t.effect(Effect::Copy(AsyncCopy::Wait(pending.min(u8::MAX.into()) as u8)), &[], &[]);
    }
    t.skip_operands();
    Ok(())
}

/// The type of each lane of an atomic, how many there are, and its sign.
fn atomic_type(t: &mut Translator) -> (Type, u32, Sign) {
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
    t.ignore(&["FTZ", "RN", "STRONG"]);
    t.choice(&types).unwrap_or(types[0].1)
}

fn atomic(t: &mut Translator, space: Space, gives_old: bool) -> Translated {
    let ((ty, lanes, sign), scope) = (atomic_type(t), t.choice(SCOPES).unwrap_or_default());
    let access = Access { ordering: Ordering::Relaxed, scope, ..Access::plain(space, ty) };
    // `.CAST.SPIN` gives whether it swapped, and `.POPC.INC` adds one for each lane.
    let (gives_success, counts) = (t.flag("CAST"), t.flag("POPC") && t.flag("INC"));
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
    let address = brackets(t).and_then(|address| resolve(t, address, space))?;
    if ty == Type::F32 && lanes > 1 {
        flag.into_iter().for_each(|flag| t.write(flag, Dag::TRUE));
        return add_vector(t, Access { lanes: lanes as u8, ..access }, address, destination);
    }
    let whole = if lanes == 1 { ty.as_integer() } else { Type::I32 };
    let expected = (op == AtomicOp::CompareExchange).then(|| t.source(whole)).transpose()?;
    let value = if counts { t.dag().constant(whole, 1) } else { t.source(whole)? };
    let mut olds = Vec::new();
    for lane in 0..lanes {
        let at = t.dag().with(Op::Add, address, (lane * ty.bytes()).into());
        let operands: Vec<Id> = [at].into_iter().chain(expected).chain([t.dag().part(value, lane * 16, ty)]).collect();
        olds.extend(t.effect(Effect::Atomic(op, access), &[ty], &operands));
    }
    let old = if let [low, high] = olds[..] { t.dag().pack(low, high) } else { olds[0] };
    // A generic atomic says whether the hardware could do it; the graph's always can.
    let succeeded = match expected {
        Some(expected) if gives_success => t.dag().compare(Relation::Eq, sign, old, expected),
        _ => Dag::TRUE,
    };
    let result = if gives_success { t.dag().resize(succeeded, Type::I32, Sign::Unsigned) } else { old };
    flag.into_iter().for_each(|flag| t.write(flag, succeeded));
    destination.into_iter().for_each(|destination| t.write(destination, result));
    Ok(())
}

/// Each element is an atomic of its own.
fn add_vector(t: &mut Translator, access: Access, address: Id, destination: Option<Register>) -> Translated {
    let (source, add) = (t.register()?, Effect::Atomic(AtomicOp::Add, Access { lanes: 1, ..access }));
    for lane in 0..u16::from(access.lanes) {
        let operands = [t.dag().with(Op::Add, address, u64::from(lane) * 4), t.read(source.plus(lane))];
        let old = t.effect(add.clone(), &[access.ty], &operands)[0];
        destination.into_iter().for_each(|first| t.write(first.plus(lane), old));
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

fn fence(t: &mut Translator) -> Translated {
    let ordering = t.required(&[("SC", Ordering::Sequential), ("ALL", Ordering::AcquireRelease)])?;
    let scope = if t.flag("VC") { Scope::System } else { t.required(SCOPES)? };
    t.effect(Effect::Fence(ordering, scope), &[], &[]);
    Ok(())
}

/// It completes a fence, or else makes the access before it an acquire.
fn invalidate_cache(t: &mut Translator) -> Translated {
    if t.choice(&[("PF1", ()), ("PF2", ())]).is_some() {
        t.ignore(&["E"]);
        return brackets(t).map(drop);
    }
    t.required(&[("IVALL", ())])?;
    let last = t.flow.blocks[t.block].steps.last().map(|&step| &t.flow.steps[step].action);
    if !matches!(last, Some(reloom_flow::Action::Effect(Effect::Fence(..)))) {
        t.effect(Effect::Fence(Ordering::AcquireRelease, Scope::System), &[], &[]);
    }
    Ok(())
}

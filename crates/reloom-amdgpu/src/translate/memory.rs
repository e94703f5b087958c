//! Loads, stores, atomics and fences. Shared and scratch addresses stay offsets until memory is bound.

use reloom_flow::{Action, Dag, Id, Kind};
use reloom_ir::{Access, Arrival, AtomicOp, BarrierKind, Cache, Effect, Op, Ordering, Scope, Sign, Space, Type};

use super::{Opcodes, Translated, Translator};
use crate::listing::Value;
use crate::program::Site;
use crate::setup::SCRATCH_OFFSET;
use crate::values::{Build, Own};

pub const OPCODES: Opcodes = &[
    (
        "{global,flat,scratch,ds}_load_{u8,i8,u16,i16,b32,b64,b96,b128} s_load_{u8,i8,u16,i16,b32,b64,b96,b128,b256,b512} \
         {global,flat,scratch}_load_d16{,_hi}_{u8,i8,b16} ds_load_{u8,i8,u16}_d16{,_hi} ds_load_2addr{,_stride64}_b{32,64}",
        load,
    ),
    (
        "{global,flat,scratch,ds}_store_b{8,16,32,64,96,128} {global,flat,scratch}_store_d16_hi_b{8,16} \
         ds_store_b{8,16}_d16_hi ds_store_2addr{,_stride64}_b{32,64}",
        store,
    ),
    (
        "{global,flat}_atomic_{add,sub,inc,dec,min,max}_u{32,64} {global,flat}_atomic_{min,max}_i{32,64} \
         {global,flat}_atomic_{and,or,xor,swap,cmpswap}_b{32,64} {global,flat}_atomic_add_f{32,64} \
         ds_{add,sub,inc,dec,min,max}{,_rtn}_u{32,64} ds_{min,max}{,_rtn}_i{32,64} ds_add{,_rtn}_f{32,64} \
         ds_{and,or,xor,cmpstore}{,_rtn}_b{32,64} ds_storexchg_rtn_b{32,64}",
        atomic,
    ),
    ("buffer_gl{0,1}_inv global_{inv,wb,wbinv}", fence),
];

/// How far an address is proved to be into one of the runtime's own buffers, none of which reaches 64 KiB.
pub fn small_offset(dag: &Dag, start: Id, address: Id) -> Option<u32> {
    u16::try_from(dag.distance(start, address)?).ok().map(u32::from)
}

/// What this address holds, if it is a fixed place among the arguments or in the dispatch packet.
pub fn packet_contents(dag: &mut Dag, address: Id, ty: Type) -> Option<Id> {
    [Own::Arguments, Own::DispatchPacket].into_iter().zip(0..).find_map(|(packet, bank)| {
        let start = dag.own(packet, Type::I64, &[]);
        let offset = small_offset(dag, start, address)?;
        Some(dag.make(Kind::Bank(bank, offset), ty, &[]))
    })
}

/// Two, since they may be one value, unless all four are one event.
fn words_at_once(access: Access, count: u16) -> usize {
    if access.is_strong() && count == 4 { 4 } else { 2 }
}

impl Translator<'_> {
    fn space(&self) -> Space {
        match self.instruction.opcode.split('_').next() {
            Some("ds") => Space::Shared,
            Some("scratch") => Space::Local,
            Some("flat") => Space::Generic,
            _ => Space::Global,
        }
    }

    /// The type of each piece that it moves, and how many there are.
    fn shape(&self) -> (Type, u16) {
        let size = self.instruction.opcode.rsplit_once("_b").and_then(|(_, bits)| bits.parse::<u16>().ok());
        size.filter(|&bits| bits > 32).map_or((self.ty(), 1), |bits| (Type::I32, bits / 32))
    }

    /// From this operand, and from the last one where that is a scalar base.
    fn address(&mut self, index: usize) -> Translated<Id> {
        let (space, last) = (self.space(), self.instruction.operands.len().saturating_sub(1).min(8));
        let (base, offset) = match space {
            Space::Shared => (self.read(index, Type::I32)?, Dag::ZERO),
            Space::Generic => (self.read(index, Type::I64)?, Dag::ZERO),
            Space::Local if last == 3 => {
                (self.check_scratch_buffer(index).map(|()| Dag::ZERO)?, self.read(index, Type::I32)?)
            }
            Space::Local => (self.read(last, Type::I32)?, self.read(index, Type::I32)?),
            _ if self.plain(last)? == Value::Nothing => (self.read(index, Type::I64)?, Dag::ZERO),
            _ if self.is_scalar() => match self.plain(2)? {
                Value::Integer(offset) => {
                    self.read(1, Type::I64).map(|it| (self.dag().with(Op::Add, it, offset as u64), Dag::ZERO))?
                }
                _ => (self.read(1, Type::I64)?, self.read(2, Type::I32)?),
            },
            _ => (self.read(last, Type::I64)?, self.read(index, Type::I32)?),
        };
        let (fixed, dag) = (self.setting("offset")?.unwrap_or(0), self.dag());
        let offset = dag.resize(offset, dag.width(base), Sign::Unsigned);
        let sum = dag.sum(&[base, offset]);
        Ok(dag.with(Op::Add, sum, fixed as u64))
    }

    /// gfx90a reaches scratch memory as a buffer. Its descriptor is the one that the kernel starts with, moved on to the
    /// wave's own part.
    fn check_scratch_buffer(&mut self, address: usize) -> Translated {
        let (words, offset) = (self.words(2, 4)?, self.setup.initial_registers().last().map_or(0, |&(it, _)| it));
        let [base, third, fourth, offset] = [0, 2, 3, offset].map(|number| {
            let number = self.dag().word(number.into());
            self.dag().own(Own::Initial, Type::I32, &[number])
        });
        let is_set = |field| self.setup.field(field) == Some(1);
        let is_given = is_set("user_sgpr_private_segment_buffer") && is_set(SCRATCH_OFFSET);
        let (start, dag) = (self.dag().sum(&[base, offset]), &self.out.flow.dag);
        let is_scratch = is_given && dag.distance(start, words[0]) == Some(0) && words[2..] == [third, fourth];
        if !is_scratch
            || self.plain(3)? != Value::Integer(0)
            || self.flag("offen") == (self.plain(address)? == Value::Nothing)
        {
            return Err(self.error("buffer instructions are only supported on a kernel's own scratch memory"));
        }
        Ok(())
    }

    /// One address, or two for an instruction that has two.
    fn addresses(&mut self, index: usize) -> Translated<Vec<Id>> {
        let address = self.address(index)?;
        if !self.is("2addr") {
            return Ok(vec![address]);
        }
        let stride = u64::from(self.ty().bytes()) * if self.is("stride64") { 64 } else { 1 };
        let offsets = [self.setting("offset0")?, self.setting("offset1")?];
        Ok(offsets.map(|it| self.dag().with(Op::Add, address, (it.unwrap_or(0) as u64).wrapping_mul(stride))).into())
    }

    /// What the cache modifiers say about a load or a store.
    fn access(&mut self, ty: Type) -> Translated<Access> {
        let plain = Access::plain(self.space(), ty);
        if plain.space == Space::Shared {
            return Ok(plain);
        }
        let [glc, slc, dlc] = ["glc", "slc", "dlc"].map(|it| self.flag(it));
        let (hint, scope) = (self.modifier("th"), self.scope()?);
        if hint.is_some_and(|it| !it.starts_with("TH_LOAD") && !it.starts_with("TH_STORE")) {
            return Err(self.bad_modifier("th"));
        }
        Ok(match () {
            () if plain.space == Space::Local => plain,
            () if scope.is_some_and(|it| it != Scope::System) => {
                Access { ordering: Ordering::Relaxed, scope: scope.unwrap_or_default(), ..plain }
            }
            // RDNA3 has the same bits for every scope. With all three, a store is only non-temporal.
            () if scope.is_some() || (glc || dlc) && !slc || glc && self.is("_load") => {
                Access { ordering: Ordering::Volatile, scope: Scope::System, ..plain }
            }
            () if (slc || hint.is_some()) && plain.space == Space::Global => {
                Access { cache: if hint == Some("TH_LOAD_LU") { Cache::LastUse } else { Cache::Streaming }, ..plain }
            }
            () => plain,
        })
    }

    fn scope(&mut self) -> Translated<Option<Scope>> {
        match self.modifier("scope") {
            None | Some("SCOPE_CU") => Ok(None),
            Some("SCOPE_SE") => Ok(Some(Scope::Block)),
            Some("SCOPE_DEV") => Ok(Some(Scope::Device)),
            Some("SCOPE_SYS") => Ok(Some(Scope::System)),
            Some(_) => Err(self.bad_modifier("scope")),
        }
    }

    fn load_pieces(&mut self, access: Access, address: Id, count: u16) -> Vec<Id> {
        let (mut values, piece) = (Vec::new(), words_at_once(access, count));
        for first in (0..count).step_by(piece) {
            let lanes = usize::from(count - first).min(piece);
            let places = [0, 1, 2, 3].map(|at| self.dag().with(Op::Add, address, 4 * u64::from(first + at)));
            let known = places[..lanes].iter().map(|&place| self.known_contents(access, place));
            if let Some(known) = known.collect::<Option<Vec<Id>>>() {
                values.extend(known);
                continue;
            }
            let effect = Effect::Load(Access { lanes: lanes as u8, ..access });
            let step = self.effect(effect, &places[..1], &[access.ty; 4][..lanes]);
            values.extend((0..lanes).map(|lane| self.out.flow.result(step, lane)));
        }
        values
    }

    fn known_contents(&mut self, access: Access, address: Id) -> Option<Id> {
        if access.space.address_type() != Type::I64 || access.space == Space::Local {
            return None;
        }
        let dag = self.dag();
        let (entry, offset) = dag.as_with(address, Op::Add).unwrap_or((address, 0));
        if let Some([target]) = dag.as_kind(entry, Own::TableEntry.kind()).filter(|_| offset & !4 == 0) {
            return Some(dag.part(target, 8 * offset as u32, access.ty));
        }
        packet_contents(dag, address, access.ty).or_else(|| self.load_for_printf(access, address))
    }

    /// Whether a barrier or a wider fence comes just before, with no access to memory between.
    fn follows_ordering(&self) -> bool {
        let dominators = &self.program.dominators;
        let before = |site: &Site| <[Site; 1]>::try_from(&dominators.predecessors[*site][..]).ok().map(|[it]| it);
        let earlier =
            std::iter::successors(before(&self.site), before).filter_map(|site| self.program.instruction(site));
        let mut others = earlier
            .map(|it| it.opcode)
            .filter(|it| !it.starts_with("v_") && (!it.starts_with("s_") || it.contains("barrier")));
        others.next().is_some_and(|it| it.contains("barrier") || it == "buffer_gl1_inv")
    }
}

fn load(t: &mut Translator) -> Translated {
    let (ty, count) = t.shape();
    let (access, addresses) = (t.access(ty)?, t.addresses(1)?);
    let values: Vec<Id> = addresses.into_iter().flat_map(|address| t.load_pieces(access, address, count)).collect();
    let sign = t.sign();
    if t.is("_d16") {
        let (Value::Registers(register, 1) | Value::Half(register, _)) = t.plain(0)? else {
            return Err(t.unexpected(0));
        };
        let half = t.dag().resize(values[0], Type::I16, sign);
        t.set_half(register, t.is("_hi"), half);
        return Ok(());
    }
    let first = t.registers(0, values.len() as u16)?;
    for (at, value) in (0..).zip(values) {
        let word = t.dag().resize(value, Type::I32, sign);
        t.set(first.plus(at), word);
    }
    Ok(())
}

fn store(t: &mut Translator) -> Translated {
    let (ty, count) = t.shape();
    let access = t.access(ty)?;
    for (index, address) in (1..).zip(t.addresses(0)?) {
        let values = match t.plain(index)? {
            Value::Half(..) => vec![t.read(index, ty)?],
            _ => {
                let start = 16 * u32::from(t.is("_hi"));
                t.words(index, count)?.into_iter().map(|word| t.dag().part(word, start, ty)).collect()
            }
        };
        for (at, values) in (0..).zip(values.chunks(words_at_once(access, count))) {
            let address = t.dag().with(Op::Add, address, 8 * at);
            if !t.store_for_printf(address, values) {
                t.effect(
                    Effect::Store(Access { lanes: values.len() as u8, ..access }),
                    &[&[address], values].concat(),
                    &[],
                );
            }
        }
    }
    Ok(())
}

fn atomic(t: &mut Translator) -> Translated {
    let (ty, sign, space) = (t.ty(), t.sign(), t.space());
    let returns = match space {
        Space::Shared => t.is("_rtn"),
        _ => t.flag("glc") | t.modifier("th").is_some_and(|it| it.ends_with("RETURN")),
    };
    // RDNA3 shows no scope. Its sum of floats is never used for the system's, which it cannot serve.
    let unmarked = match space {
        _ if space == Space::Shared || ty.is_float() => Scope::Device,
        _ if t.setup.marks_scopes() => Scope::Block,
        _ => Scope::System,
    };
    let scope = t.scope()?.unwrap_or(unmarked);
    // A hint, which PTX's atomics have no place for.
    t.flag("slc");
    let operations = [
        ("cmps", AtomicOp::CompareExchange),
        ("swap", AtomicOp::Exchange),
        ("xchg", AtomicOp::Exchange),
        ("_min", AtomicOp::Min(sign)),
        ("_max", AtomicOp::Max(sign)),
        ("_and", AtomicOp::And),
        ("_or", AtomicOp::Or),
        ("_xor", AtomicOp::Xor),
        ("_inc", AtomicOp::Increment),
        ("_dec", AtomicOp::Decrement),
    ];
    let (op, first) =
        (operations.iter().find(|(name, _)| t.is(name)).map_or(AtomicOp::Add, |&(_, it)| it), usize::from(returns));
    let mut operands = vec![t.address(first)?];
    match op {
        AtomicOp::CompareExchange if space == Space::Shared => {
            operands.extend([t.read(first + 2, ty)?, t.read(first + 1, ty)?])
        }
        AtomicOp::CompareExchange => {
            let words = t.words(first + 1, ty.bytes() as u16 / 2)?;
            let values = words
                .chunks(words.len() / 2)
                .rev()
                .map(|it| if let &[low, high] = it { t.dag().pack(low, high) } else { it[0] });
            operands.extend(values);
        }
        _ if t.is("_sub") => operands.push(t.read(first + 1, ty).map(|it| t.dag().apply(Op::Neg, &[it]))?),
        _ => operands.push(t.read(first + 1, ty)?),
    }
    let old = match t.atomic_for_printf(&operands)? {
        Some(old) => old,
        None => {
            let access = Access { ordering: Ordering::Relaxed, scope, ..Access::plain(space, ty) };
            let step = t.effect(Effect::Atomic(op, access), &operands, &[ty]);
            t.out.flow.result(step, 0)
        }
    };
    if returns { t.write(old) } else { Ok(()) }
}

/// In a block of one wave, this is all that is left of `__syncthreads`.
fn fence(t: &mut Translator) -> Translated {
    let scope = t.scope()?.unwrap_or(if t.is("gl1") { Scope::System } else { Scope::Block });
    let is_one_wave = t.setup.has_one_wave();
    let is_implied = scope == Scope::Block && (t.is("_wb") || t.follows_ordering());
    match scope {
        _ if is_implied || t.printing.is_some() => {}
        Scope::Block if is_one_wave => {
            _ = t.unguarded(Effect::Barrier(BarrierKind::Wait, Arrival::Aligned), &[Dag::ZERO; 2], &[])
        }
        _ => _ = t.effect(Effect::Fence(Ordering::Sequential, scope), &[], &[]),
    }
    Ok(())
}

/// It may be a release, of any scope.
pub fn wait_for_stores(t: &mut Translator) -> Translated {
    (0..t.instruction.operands.len()).try_for_each(|index| t.operand(index).map(drop))?;
    // The counts after the first look like modifiers.
    t.used_modifiers = u64::MAX;
    if t.printing.is_none() {
        t.step(Action::Effect(Effect::Fence(Ordering::Release, Scope::System)), t.guard, &[], &[]);
    }
    Ok(())
}

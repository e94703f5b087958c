//! Loads, stores, atomics and fences.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{
    Access, AtomicOp, Cache, Effect, Eviction, Hints, Op, Ordering, Prefetch, Scope, Sign, Space, Symbol, Type,
};

use super::scope::Entity;
use super::slot::Slot;
use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction, Operand, OperandKind};

const SPACES: &[(&str, Space)] = &[
    ("global", Space::Global),
    ("shared", Space::Shared),
    ("shared::cta", Space::Shared),
    ("param", Space::Parameter),
    ("param::entry", Space::Parameter),
    ("param::func", Space::Parameter),
    ("local", Space::Local),
    ("const", Space::Constant),
];
const ORDERINGS: &[(&str, Ordering)] = &[
    ("weak", Ordering::Weak),
    ("volatile", Ordering::Volatile),
    ("relaxed", Ordering::Relaxed),
    ("acquire", Ordering::Acquire),
    ("release", Ordering::Release),
    ("acq_rel", Ordering::AcquireRelease),
    ("sc", Ordering::Sequential),
];
const LOAD_CACHES: &[(&str, Cache)] = &[
    ("ca", Cache::AllLevels),
    ("cg", Cache::GlobalLevel),
    ("cs", Cache::Streaming),
    ("lu", Cache::LastUse),
    ("cv", Cache::Bypass),
];
const STORE_CACHES: &[(&str, Cache)] =
    &[("wb", Cache::AllLevels), ("cg", Cache::GlobalLevel), ("cs", Cache::Streaming), ("wt", Cache::Bypass)];

const EVICTIONS: &[(&str, Eviction)] = &[
    ("evict_normal", Eviction::Normal),
    ("evict_unchanged", Eviction::Unchanged),
    ("evict_first", Eviction::First),
    ("evict_last", Eviction::Last),
    ("no_allocate", Eviction::NoAllocate),
];
const PREFETCHES: &[(&str, Prefetch)] =
    &[("L2::64B", Prefetch::Bytes64), ("L2::128B", Prefetch::Bytes128), ("L2::256B", Prefetch::Bytes256)];

/// What an instruction moves: `count` elements of `access.ty`.
struct Transfer {
    access: Access,
    count: usize,
    sign: Sign,
    /// Its address is in the shared memory of any block of the cluster, and the access is generic.
    is_remote: bool,
}

impl Transfer {
    /// The `(offset, access)` of each piece, since an access has at most 4 lanes and 16 bytes.
    fn pieces(&self) -> impl Iterator<Item = (u64, Access)> + use<> {
        let lanes = self.count.min(4).min(16 / self.access.ty.bytes() as usize);
        let access = Access { lanes: lanes as u8, ..self.access };
        (0..self.count / lanes).map(move |piece| (piece as u64 * u64::from(access.bytes()), access))
    }

    /// How many operands follow the first.
    fn sources(&self) -> usize {
        1 + usize::from(self.access.hints.has_policy)
    }
}

impl<'a> Translator<'a> {
    pub(super) fn space(&mut self) -> Space {
        self.modifiers.choice(SPACES).unwrap_or(Space::Generic)
    }

    pub(super) fn hints(&mut self) -> Hints {
        let mut eviction = |level: &str| {
            self.modifiers.take(|it| EVICTIONS.iter().find(|&&(name, _)| Some(name) == it.strip_prefix(level)))
        };
        let [first_level, second_level] = ["L1::", "L2::"].map(|level| eviction(level).map(|&(_, priority)| priority));
        let (prefetch, has_policy) = (self.modifiers.choice(PREFETCHES), self.modifiers.flag("L2::cache_hint"));
        Hints { first_level, second_level, prefetch, has_policy, is_read_only: false }
    }

    /// The instruction's last operand, if the hints say that it is a cache policy.
    pub(super) fn policy(&mut self, instruction: &Instruction<'a>, hints: Hints) -> Translated<Option<Value>> {
        instruction.operands.last().filter(|_| hints.has_policy).map(|it| self.source(it, Type::I64)).transpose()
    }

    fn transfer(&mut self, caches: &[(&str, Cache)]) -> Translated<Transfer> {
        let (data, vector) = (self.modifiers.data_type()?, self.modifiers.vector());
        let (ty, count) = data.whole().map_or((data.ty, 2), |ty| (ty, vector));
        require(ty != Type::Bool && (data.whole().is_some() || vector == 1))?;
        let access = Access {
            cache: self.modifiers.choice(caches).unwrap_or_default(),
            ordering: self.modifiers.choice(ORDERINGS).unwrap_or_default(),
            scope: self.modifiers.scope().unwrap_or_default(),
            hints: self.hints(),
            ..Access::plain(self.space(), ty)
        };
        let transfer = Transfer { access, count, sign: data.sign, is_remote: self.modifiers.flag("shared::cluster") };
        // The pieces would be seen at different times, or be unable to take the hint.
        require(transfer.pieces().count() == 1 || !access.is_strong() && access.hints.second_level.is_none())?;
        Ok(transfer)
    }

    fn start(&mut self, address: &Operand<'a>, transfer: &Transfer) -> Translated<Value> {
        if !transfer.is_remote {
            return self.address(address, transfer.access.space);
        }
        let offset = self.address(address, Space::Shared)?;
        Ok(self.op(Op::ClusterToGeneric, Type::I64, &[offset]))
    }

    /// The `.param` variable that an address names, unless it lives in memory, and the offset into it.
    fn slot_at(&mut self, address: &Operand<'a>, transfer: &mut Transfer) -> Translated<Option<(Slot, u32)>> {
        let OperandKind::Address { base: Some(name), offset, .. } = address.kind else { return Ok(None) };
        if transfer.access.space != Space::Parameter {
            return Ok(None);
        }
        match self.lookup(name, address.position)? {
            Entity::Slot(slot) => {
                let bytes = u64::from(transfer.access.ty.bytes());
                if offset % bytes != 0 || offset.saturating_add(bytes * transfer.count as u64) > slot.size.into() {
                    return Err(address.error(format!("this access is misaligned or outside `{name}`")).into());
                }
                return Ok(Some((slot, offset as u32)));
            }
            Entity::Symbol(Symbol::Local(_)) => transfer.access.space = Space::Local,
            Entity::Register(_) => transfer.access.space = self.parameter_space,
            _ => {}
        }
        Ok(None)
    }

    pub(super) fn load(&mut self, instruction: &Instruction<'a>) -> Translated {
        let mut transfer = self.transfer(LOAD_CACHES)?;
        if self.modifiers.flag("nc") || (instruction.opcode == "ldu" && transfer.access.space == Space::Global) {
            match transfer.access.cache {
                Cache::Default => transfer.access.cache = Cache::ReadOnly,
                _ => transfer.access.hints.is_read_only = true,
            }
        }
        require(!transfer.access.ordering.releases())?;
        let (destination, sources) = self.destination_and_sources(instruction, transfer.sources())?;
        let ty = transfer.access.ty;
        let mut values = Values::new();
        if let Some((slot, offset)) = self.slot_at(&sources[0], &mut transfer)? {
            values.extend((0..transfer.count as u32).map(|at| self.read_slot(&slot, offset + at * ty.bytes(), ty)));
        } else {
            let start = self.start(&sources[0], &transfer)?;
            let policy = self.policy(instruction, transfer.access.hints)?;
            for (offset, access) in transfer.pieces() {
                let operands: Values = [self.with(Op::Add, start, offset)].into_iter().chain(policy).collect();
                values.extend(self.effect(Effect::Load(access), &[ty; 4][..access.lanes.into()], &operands)?);
            }
        }
        self.write_vector(destination, &values, Some(transfer.sign))
    }

    /// A store of 256 bits leaves out the elements that are `_`.
    fn store_some(
        &mut self,
        instruction: &Instruction<'a>,
        access: Access,
        address: &Operand<'a>,
        parts: &[Operand<'a>],
    ) -> Translated {
        let is_plain = !access.is_strong() && access.hints.second_level.is_none();
        require(is_plain && matches!(access.space, Space::Global | Space::Generic))?;
        let (start, policy) = (self.address(address, access.space)?, self.policy(instruction, access.hints)?);
        let (size, is_left_out) = (access.bytes() as usize, |it: &Operand| it.name() == Some("_"));
        require(parts.len() * size == 32 && size >= 4)?;
        for (half, parts) in parts.chunks(16 / size).enumerate() {
            let lanes = if parts.iter().any(is_left_out) { 1 } else { parts.len() };
            for (at, piece) in parts.chunks(lanes).enumerate().filter(|(_, it)| !is_left_out(&it[0])) {
                let mut operands: Values = [self.with(Op::Add, start, (half * 16 + at * size) as u64)][..].into();
                for part in piece {
                    operands.push(self.narrowed_source(part, access.ty)?);
                }
                operands.extend(policy);
                self.effect(Effect::Store(Access { lanes: lanes as u8, ..access }), &[], &operands)?;
            }
        }
        Ok(())
    }

    pub(super) fn store(&mut self, instruction: &Instruction<'a>) -> Translated {
        if self.modifiers.flag("async") {
            return self.store_remotely(instruction);
        }
        let mut transfer = self.transfer(STORE_CACHES)?;
        require(!transfer.access.ordering.acquires())?;
        let (address, sources) = self.destination_and_sources(instruction, transfer.sources())?;
        let ty = transfer.access.ty;
        if let OperandKind::Vector(parts) = &sources[0].kind
            && parts.iter().any(|it| it.name() == Some("_"))
        {
            require(parts.len() == transfer.count && !transfer.is_remote)?;
            return self.store_some(instruction, transfer.access, address, parts);
        }
        let values = self.vector_source(&sources[0], ty, transfer.count)?;
        if let Some((slot, offset)) = self.slot_at(address, &mut transfer)? {
            (0..).zip(values).for_each(|(at, value)| self.write_slot(&slot, offset + at * ty.bytes(), value));
            return Ok(());
        }
        if matches!(transfer.access.space, Space::Parameter | Space::Constant) {
            return Err(address.error("this memory is read-only").into());
        }
        let start = self.start(address, &transfer)?;
        let (mut values, policy) = (values.into_iter(), self.policy(instruction, transfer.access.hints)?);
        for (offset, access) in transfer.pieces() {
            let address = self.with(Op::Add, start, offset);
            let operands: Values =
                [address].into_iter().chain(values.by_ref().take(access.lanes.into())).chain(policy).collect();
            self.effect(Effect::Store(access), &[], &operands)?;
        }
        Ok(())
    }

    /// `atom` and `red`. A vector is atomic only element by element, so one of eight lanes may become two accesses.
    pub(super) fn atomic(&mut self, instruction: &Instruction<'a>) -> Translated {
        let data @ DataType { ty, sign, .. } = self.modifiers.data_type()?;
        let op = self.modifiers.required(&[
            ("add", AtomicOp::Add),
            ("min", AtomicOp::Min(sign)),
            ("max", AtomicOp::Max(sign)),
            ("and", AtomicOp::And),
            ("or", AtomicOp::Or),
            ("xor", AtomicOp::Xor),
            ("inc", AtomicOp::Increment),
            ("dec", AtomicOp::Decrement),
            ("exch", AtomicOp::Exchange),
            ("cas", AtomicOp::CompareExchange),
        ])?;
        let (whole, count) = (data.whole().ok_or(Fault::Unsupported)?, self.modifiers.vector());
        let is_scalar_integer = ty.is_integer() && count == 1 && data.lanes == 1;
        require(is_scalar_integer || (ty.is_float() && op == AtomicOp::Add))?;
        if matches!(ty, Type::F16 | Type::BF16) {
            self.modifiers.flag("noftz");
        }
        let access = Access {
            ordering: self.modifiers.choice(&ORDERINGS[2..6]).unwrap_or(Ordering::Relaxed),
            scope: self.modifiers.scope().unwrap_or_default(),
            hints: self.hints(),
            ..Access::plain(self.space(), ty)
        };
        let is_remote = self.modifiers.flag("shared::cluster");
        let transfer = Transfer { access, count: count * data.lanes as usize, sign, is_remote };
        let (gives_old, compares) = (instruction.opcode == "atom", op == AtomicOp::CompareExchange);
        let sources = transfer.sources() + usize::from(gives_old) + usize::from(compares);
        let (first, _) = self.destination_and_sources(instruction, sources)?;
        let operands = &instruction.operands[gives_old.into()..];
        let (start, policy) = (self.start(&operands[0], &transfer)?, self.policy(instruction, access.hints)?);
        let expected = compares.then(|| self.source(&operands[1], ty)).transpose()?;
        let elements = self.vector_source(&operands[1 + usize::from(compares)], whole, count)?;
        let values: Values = elements.into_iter().flat_map(|element| self.split(element, ty)).collect();
        let (mut values, mut lanes) = (values.into_iter(), Values::new());
        for (offset, access) in transfer.pieces() {
            let (address, own) = (self.with(Op::Add, start, offset), values.by_ref().take(access.lanes.into()));
            let operands: Values = [address].into_iter().chain(expected).chain(own).chain(policy).collect();
            lanes.extend(self.effect(Effect::Atomic(op, access), &[ty; 4][..access.lanes.into()], &operands)?);
        }
        let olds: Values = lanes.chunks(data.lanes as usize).map(|element| self.join(element)).collect();
        if gives_old { self.write_vector(first, &olds, None) } else { Ok(()) }
    }

    pub(super) fn fence(&mut self, instruction: &Instruction<'a>) -> Translated {
        if instruction.has("proxy") || instruction.has("mbarrier_init") {
            return self.special_fence(instruction);
        }
        let (ordering, scope) = if instruction.opcode == "membar" {
            let levels = [("cta", Scope::Block), ("gl", Scope::Device), ("sys", Scope::System)];
            (Ordering::Sequential, self.modifiers.required(&levels)?)
        } else {
            let ordering = self.modifiers.choice(&ORDERINGS[3..]).unwrap_or(Ordering::AcquireRelease);
            (ordering, self.modifiers.scope().ok_or(Fault::Unsupported)?)
        };
        let [] = self.operands(instruction)?;
        self.effect(Effect::Fence(ordering, scope), &[], &[]).map(drop)
    }
}

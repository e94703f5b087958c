//! Loads, stores, atomics and fences.

use reloom_ir::graph::Values;
use reloom_ir::{Access, AtomicOp, Cache, Effect, Op, Ordering, Scope, Sign, Space, Symbol, Type};

use super::call::Slot;
use super::scope::Entity;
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

/// Eviction priorities and prefetch sizes, which change no result.
const HINTS: &[&str] = &[
    "L1::evict_normal",
    "L1::evict_unchanged",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
    "L2::evict_normal",
    "L2::evict_first",
    "L2::evict_last",
    "L2::64B",
    "L2::128B",
    "L2::256B",
];

/// What an instruction moves: `count` elements of `access.ty`.
struct Transfer {
    access: Access,
    count: usize,
    sign: Sign,
    /// How many operands follow the usual ones: a cache policy.
    extra_operands: usize,
}

impl Transfer {
    /// The `(offset, access)` of each piece, since an access has at most 4 lanes and 16 bytes.
    fn pieces(&self) -> impl Iterator<Item = (u64, Access)> + use<> {
        let lanes = self.count.min(4).min(16 / self.access.ty.bytes() as usize);
        let access = Access { lanes: lanes as u8, ..self.access };
        (0..self.count / lanes).map(move |piece| (piece as u64 * u64::from(access.bytes()), access))
    }
}

impl<'a> Translator<'a> {
    pub(super) fn space(&mut self) -> Space {
        self.modifiers.choice(SPACES).unwrap_or(Space::Generic)
    }

    /// Drops the hints, and gives the number of operands that they bring.
    pub(super) fn drop_hints(&mut self) -> usize {
        while self.modifiers.take(|modifier| HINTS.contains(&modifier).then_some(())).is_some() {}
        self.modifiers.flag("L2::cache_hint").into()
    }

    fn transfer(&mut self, caches: &[(&str, Cache)]) -> Translated<Transfer> {
        let (data, vector) = (self.modifiers.data_type()?, self.modifiers.vector());
        let (ty, count) = data.whole().map_or((data.ty, 2), |ty| (ty, vector));
        require(ty != Type::Bool && (data.whole().is_some() || vector == 1))?;
        let access = Access {
            cache: self.modifiers.choice(caches).unwrap_or_default(),
            ordering: self.modifiers.choice(ORDERINGS).unwrap_or_default(),
            scope: self.modifiers.scope().unwrap_or_default(),
            ..Access::plain(self.space(), ty)
        };
        Ok(Transfer { access, count, sign: data.sign, extra_operands: self.drop_hints() })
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
            transfer.access.cache = Cache::ReadOnly;
        }
        let (destination, sources) = self.destination_and_sources(instruction, 1 + transfer.extra_operands)?;
        let ty = transfer.access.ty;
        let mut values = Values::new();
        if let Some((slot, offset)) = self.slot_at(&sources[0], &mut transfer)? {
            values.extend((0..transfer.count as u32).map(|at| self.read_slot(&slot, offset + at * ty.bytes(), ty)));
        } else {
            let start = self.address(&sources[0], transfer.access.space)?;
            for (offset, access) in transfer.pieces() {
                let address = self.with(Op::Add, start, offset);
                values.extend(self.effect(Effect::Load(access), &[ty; 4][..access.lanes.into()], &[address])?);
            }
        }
        self.write_vector(destination, &values, Some(transfer.sign))
    }

    pub(super) fn store(&mut self, instruction: &Instruction<'a>) -> Translated {
        let mut transfer = self.transfer(STORE_CACHES)?;
        let (address, sources) = self.destination_and_sources(instruction, 1 + transfer.extra_operands)?;
        let ty = transfer.access.ty;
        let values = self.vector_source(&sources[0], ty, transfer.count)?;
        if let Some((slot, offset)) = self.slot_at(address, &mut transfer)? {
            (0..).zip(values).for_each(|(at, value)| self.write_slot(&slot, offset + at * ty.bytes(), value));
            return Ok(());
        }
        if matches!(transfer.access.space, Space::Parameter | Space::Constant) {
            return Err(address.error("this memory is read-only").into());
        }
        let start = self.address(address, transfer.access.space)?;
        let mut values = values.into_iter();
        for (offset, access) in transfer.pieces() {
            let address = self.with(Op::Add, start, offset);
            let operands: Values = [address].into_iter().chain(values.by_ref().take(access.lanes.into())).collect();
            self.effect(Effect::Store(access), &[], &operands)?;
        }
        Ok(())
    }

    /// `atom` and `red`. Packed and vector forms are atomic only element by element, and are translated so.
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
            ordering: self.modifiers.choice(ORDERINGS).unwrap_or(Ordering::Relaxed),
            scope: self.modifiers.scope().unwrap_or_default(),
            ..Access::plain(self.space(), ty)
        };
        let (gives_old, compares) = (instruction.opcode == "atom", op == AtomicOp::CompareExchange);
        let sources = 1 + usize::from(gives_old) + usize::from(compares) + self.drop_hints();
        let (first, _) = self.destination_and_sources(instruction, sources)?;
        let operands = &instruction.operands[gives_old.into()..];
        let mut address = self.address(&operands[0], access.space)?;
        let expected = compares.then(|| self.source(&operands[1], ty)).transpose()?;
        let mut olds = Values::new();
        for element in self.vector_source(&operands[1 + usize::from(compares)], whole, count)? {
            let mut lanes = Values::new();
            for value in self.split(element, ty) {
                let operands: Values = [address].into_iter().chain(expected).chain([value]).collect();
                lanes.extend(self.effect(Effect::Atomic(op, access), &[ty], &operands)?);
                address = self.with(Op::Add, address, ty.bytes().into());
            }
            olds.push(self.join(&lanes));
        }
        if gives_old { self.write_vector(first, &olds, None) } else { Ok(()) }
    }

    pub(super) fn fence(&mut self, instruction: &Instruction<'a>) -> Translated {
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

//! Loads, stores, atomics and `printf`.

use reloom_ir::eval::eval;
use reloom_ir::{AtomicOp, FloatMode, NanRule, Op, Space, Type};

use super::{Machine, Outcome, stop};
use crate::address::{CLUSTER_WINDOW, LOCAL_WINDOW, PARAMETER_WINDOW, SHARED_WINDOW, WINDOW_BYTES};
use crate::hazards::{Action, Record};
use crate::lanes::{Lanes, each_lane, lanes_from, spread};
use crate::memory::read_bits;
use crate::program::{Register, Transfer};
use crate::{FaultKind, Schedule, Use, printf};

const MAX_PRINTS: usize = 1 << 20;
const MAX_STRING_BYTES: u64 = 1 << 16;

/// An address, with the memory that it is in.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Global(u64),
    Shared(u32),
    Local(u32),
    Parameter(u32),
}

impl Target {
    #[inline(always)]
    pub fn of(space: Space, address: u64) -> Self {
        let offset = (address % WINDOW_BYTES) as u32;
        match (space, address - u64::from(offset)) {
            (Space::Shared, _) => Target::Shared(address as u32),
            (Space::Generic, window) if CLUSTER_WINDOW.contains(&window) => {
                Target::Shared((address - SHARED_WINDOW) as u32)
            }
            (Space::Generic | Space::Local, LOCAL_WINDOW) => Target::Local(offset),
            (Space::Generic | Space::Parameter | Space::Constant, PARAMETER_WINDOW) => Target::Parameter(offset),
            _ => Target::Global(address),
        }
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn load(&mut self, transfer: &Transfer) -> Outcome {
        self.require_defined(transfer.address, Use::Address, transfer.line)?;
        self.idle_polls += u32::from(transfer.access.is_strong());
        self.watch_order(transfer)?;
        self.watch_load(transfer);
        if transfer.is_shared_words && self.load_shared_words(transfer).is_some() {
            return Ok(());
        }
        self.load_each_lane(transfer)
    }

    /// Gives up if anything needs a closer look.
    #[inline(always)]
    fn load_shared_words(&mut self, transfer: &Transfer) -> Option<()> {
        for (index, &register) in (0..).zip(&transfer.values) {
            self.registers.set_words(register, self.shared.gather(&self.word_indices(transfer, index)?)?);
            self.registers.set_undefined(register, 0);
        }
        Some(())
    }

    /// Gives up if anything needs a closer look. Storing a value a second time does no harm.
    #[inline(always)]
    fn store_shared_words(&mut self, transfer: &Transfer, record: Option<Record>) -> Option<()> {
        for (index, &register) in (0..).zip(&transfer.values) {
            let indices = self.word_indices(transfer, index).filter(|_| self.registers.undefined(register) == 0)?;
            if let (Some(detector), Some(record)) = (&mut self.detector, record) {
                let silent = self.shared.holding(&indices, self.registers.words(register))?;
                let offsets = lanes_from(|lane| u32::from(indices[lane]) * 4);
                if !detector.store_shared(&offsets, self.registers.active, silent, record) {
                    return None;
                }
            }
            self.shared.scatter(&indices, self.registers.words(register), self.lanes_in_order())?;
        }
        Some(())
    }

    /// Which word of shared memory has each lane's value with this index.
    #[inline(always)]
    fn word_indices(&self, transfer: &Transfer, index: u32) -> Option<Lanes<u16>> {
        let alignment_mask = if index == 0 { transfer.alignment_mask } else { 0 };
        self.shared.word_indices(&self.shared_offsets(transfer, index * 4), alignment_mask)
    }

    /// Each lane's address, and this many bytes more. Idle lanes copy a running one.
    #[inline(always)]
    pub(super) fn shared_offsets(&self, transfer: &Transfer, extra: u32) -> Lanes<u32> {
        let (mut bases, active) = (*self.registers.words(transfer.address), self.registers.active);
        if active != u32::MAX {
            let stand_in = self.registers.words(transfer.address)[active.trailing_zeros() as usize % 32];
            bases = lanes_from(|lane| stand_in ^ (stand_in ^ bases[lane]) & spread(active, lane));
        }
        let displacement = (transfer.displacement as u32).wrapping_add(extra);
        lanes_from(|lane| bases[lane].wrapping_add(displacement))
    }

    #[inline(never)]
    fn load_each_lane(&mut self, transfer: &Transfer) -> Outcome {
        let (addresses, size) = (self.aligned_addresses(transfer)?, transfer.access.ty.bytes());
        // Each call is compiled for what it knows.
        match (transfer.access.space, size) {
            (Space::Global, 4) => self.load_from(Space::Global, 4, &addresses, transfer),
            (space, size) => self.load_from(space, size, &addresses, transfer),
        }
    }

    #[inline(always)]
    fn load_from(&mut self, space: Space, size: u32, addresses: &Lanes<u64>, transfer: &Transfer) -> Outcome {
        for (extra, &register) in (0..).step_by(size as usize).zip(&transfer.values) {
            let (mut values, mut undefined) = ([0; 32], 0);
            for lane in each_lane(self.registers.active) {
                let target = Target::of(space, addresses[lane] + extra);
                let (bits, is_unwritten) =
                    self.read(target, size, lane).map_err(|kind| stop(kind, 1 << lane, transfer.line))?;
                values[lane] = bits;
                undefined |= u32::from(is_unwritten) << lane;
            }
            self.registers.set(register, &values);
            self.registers.set_undefined(register, undefined);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store(&mut self, transfer: &Transfer) -> Outcome {
        self.require_defined(transfer.address, Use::Address, transfer.line)?;
        if transfer.access.space != Space::Local {
            self.idle_polls = 0;
        }
        self.watch_order(transfer)?;
        let record = self.begin_access(transfer, Action::Store);
        if transfer.is_shared_words && self.store_shared_words(transfer, record).is_some() {
            return Ok(());
        }
        self.store_each_lane(transfer, record)
    }

    #[inline(never)]
    fn store_each_lane(&mut self, transfer: &Transfer, record: Option<Record>) -> Outcome {
        let (addresses, size) = (self.aligned_addresses(transfer)?, transfer.access.ty.bytes());
        match (transfer.access.space, size) {
            (Space::Global, 4) => self.store_to(Space::Global, 4, &addresses, transfer, record),
            (space, size) => self.store_to(space, size, &addresses, transfer, record),
        }
    }

    #[inline(always)]
    fn store_to(
        &mut self,
        space: Space,
        size: u32,
        addresses: &Lanes<u64>,
        transfer: &Transfer,
        record: Option<Record>,
    ) -> Outcome {
        for (index, &register) in transfer.values.iter().enumerate() {
            let (values, undefined) = (self.registers.get(register), self.registers.undefined(register));
            for lane in self.lanes_in_order() {
                let target = Target::of(space, addresses[lane] + index as u64 * u64::from(size));
                let value = (values[lane], undefined & 1 << lane != 0);
                if let Some(record) = record {
                    self.watch_store(target, size, lane, values[lane], record);
                }
                self.write(target, size, lane, value, transfer.contents[index])
                    .map_err(|kind| stop(kind, 1 << lane, transfer.line))?;
            }
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, transfer: &Transfer, results: &[Register]) -> Outcome {
        let addresses = self.aligned_addresses(transfer)?;
        self.idle_polls += 1;
        self.watch_order(transfer)?;
        let action = if op == AtomicOp::CompareExchange { Action::CompareExchange } else { Action::Atomic };
        if let Some(record) = self.begin_access(transfer, action) {
            self.watch_each_lane(transfer, record);
        }
        results.iter().enumerate().try_for_each(|(index, &result)| self.update(op, transfer, &addresses, index, result))
    }

    /// An atomic on the element of the access with this index.
    fn update(
        &mut self,
        op: AtomicOp,
        transfer: &Transfer,
        addresses: &Lanes<u64>,
        index: usize,
        result: Register,
    ) -> Outcome {
        let (ty, operand) = (transfer.access.ty, index + usize::from(op == AtomicOp::CompareExchange));
        let [first, last] = [transfer.values[index], transfer.values[operand]];
        let (expected, values) = (self.registers.get(first), self.registers.get(last));
        let undefined_operands = self.registers.undefined(first) | self.registers.undefined(last);
        let (content, offset) = (transfer.contents[operand], index as u64 * u64::from(ty.bytes()));
        let (mut results, mut undefined) = ([0; 32], 0);
        for lane in self.lanes_in_order() {
            let (target, blame) = (Target::of(transfer.access.space, addresses[lane] + offset), |kind| {
                stop(kind, 1 << lane, transfer.line)
            });
            let (old, was_undefined) = self.read(target, ty.bytes(), lane).map_err(blame)?;
            let new = combine(op, ty, matches!(target, Target::Global(_)), [old, expected[lane], values[lane]]);
            let is_undefined = undefined_operands & 1 << lane != 0 || was_undefined && op != AtomicOp::Exchange;
            self.write(target, ty.bytes(), lane, (new, is_undefined), content).map_err(blame)?;
            if new != old {
                self.idle_polls = 0;
            }
            results[lane] = old;
            undefined |= u32::from(was_undefined) << lane;
        }
        self.registers.set(result, &results);
        self.registers.set_undefined(result, undefined);
        Ok(())
    }

    pub(super) fn print(&mut self, operands: &[Register], result: Register, line: u32) -> Outcome {
        operands.iter().try_for_each(|&register| self.require_defined(register, Use::Print, line))?;
        let values: Vec<_> = operands.iter().map(|&register| self.registers.get(register)).collect();
        for lane in each_lane(self.registers.active) {
            let blame = |kind| stop(kind, 1 << lane, line);
            if self.trace.prints.len() >= MAX_PRINTS {
                return Err(blame(FaultKind::Limit("calls of `printf`")));
            }
            let format = self.read_string(values[0][lane], lane).map_err(blame)?;
            let conversions = printf::conversions(&format);
            let mut arguments = Vec::new();
            for (index, (register, values)) in operands.iter().zip(&values).skip(1).enumerate() {
                arguments.push(match (conversions.get(index), values[lane]) {
                    (Some(b's'), 0) => printf::Value::Text(b"(null)".to_vec()),
                    (Some(b's'), address) => printf::Value::Text(self.read_string(address, lane).map_err(blame)?),
                    (_, bits) => printf::Value::Bits(register.ty, bits),
                });
            }
            let thread = (self.warp * 32 + lane) as u32;
            self.trace.prints.push(printf::Call { block: self.block, thread, format, arguments });
        }
        self.set_uniform(result, operands.len() as u64 - 1);
        Ok(())
    }

    fn read_string(&mut self, address: u64, lane: usize) -> Result<Vec<u8>, FaultKind> {
        let mut text = Vec::new();
        for offset in 0..MAX_STRING_BYTES {
            self.trace.cost += 1;
            match self.read(Target::of(Space::Generic, address.wrapping_add(offset)), 1, lane)? {
                (_, true) => return Err(FaultKind::Unwritten(Use::Print)),
                (0, _) => return Ok(text),
                (byte, _) => text.push(byte as u8),
            }
        }
        Err(FaultKind::Limit("the length of a string"))
    }

    /// The running lanes, in the order in which they get to memory.
    #[inline(always)]
    fn lanes_in_order(&self) -> impl Iterator<Item = usize> + use<> {
        let Schedule { reversed, rotation, .. } = self.options.schedule;
        let active = self.registers.active.rotate_right(rotation);
        let flip = if reversed { 31 } else { 0 };
        each_lane(if reversed { active.reverse_bits() } else { active })
            .map(move |lane| ((lane ^ flip) + rotation as usize) % 32)
    }

    #[inline(always)]
    pub(super) fn aligned_addresses(&self, transfer: &Transfer) -> Outcome<Lanes<u64>> {
        self.require_defined(transfer.address, Use::Address, transfer.line)?;
        let (bases, width_mask) = (self.registers.get(transfer.address), transfer.address.ty.mask());
        let addresses = lanes_from(|lane| bases[lane].wrapping_add(transfer.displacement) & width_mask);
        let (stray_bits, bytes) = (u64::from(transfer.alignment_mask), transfer.alignment_mask + 1);
        if addresses.iter().fold(0, |any, address| any | address) & stray_bits != 0
            && let Some(lane) = each_lane(self.registers.active).find(|&lane| addresses[lane] & stray_bits != 0)
        {
            let place = self.describe(Target::of(transfer.access.space, addresses[lane]));
            return Err(stop(FaultKind::Misaligned { bytes, place }, 1 << lane, transfer.line));
        }
        Ok(addresses)
    }

    /// The value, and whether it is undefined.
    #[inline(always)]
    pub(super) fn read(&mut self, target: Target, size: u32, lane: usize) -> Result<(u64, bool), FaultKind> {
        let value = match target {
            Target::Global(address) => return Ok((self.global.load(address, size)?, false)),
            Target::Shared(offset) => self
                .shared
                .load(offset, size)
                .map(|(bits, is_unwritten)| (bits, is_unwritten && self.options.tracks_unwritten)),
            Target::Local(offset) => self.stacks[self.warp * 32 + lane].load(offset, size),
            Target::Parameter(offset) => {
                self.parameters.get(offset as usize..(offset + size) as usize).map(|bytes| (read_bits(bytes), false))
            }
        };
        value.ok_or_else(|| self.out_of_bounds(target, size, false))
    }

    #[inline(always)]
    pub(super) fn write(
        &mut self,
        target: Target,
        size: u32,
        lane: usize,
        (bits, is_undefined): (u64, bool),
        content: Type,
    ) -> Result<(), FaultKind> {
        let done = match target {
            Target::Global(_) if is_undefined => return Err(FaultKind::Unwritten(Use::Store)),
            Target::Global(address) => return self.global.store(address, size, bits, content),
            Target::Shared(offset) => self.shared.store(offset, size, bits, is_undefined),
            Target::Local(offset) => self.stacks[self.warp * 32 + lane].store(offset, size, bits, is_undefined),
            Target::Parameter(_) => return Err(FaultKind::ReadOnly { place: self.describe(target) }),
        };
        done.ok_or_else(|| self.out_of_bounds(target, size, true))
    }

    #[cold]
    fn out_of_bounds(&self, target: Target, bytes: u32, is_store: bool) -> FaultKind {
        let is_shared = matches!(target, Target::Shared(_));
        FaultKind::OutOfBounds { bytes, is_store, is_shared, place: self.describe(target) }
    }

    #[cold]
    pub(super) fn describe(&self, target: Target) -> String {
        match target {
            Target::Global(address) => self.global.global.place(address).to_string(),
            Target::Shared(offset) => self.program.layout.describe_shared(offset),
            Target::Local(offset) => format!("byte {offset} of local memory"),
            Target::Parameter(offset) => format!("byte {offset} of the parameters"),
        }
    }
}

/// What an atomic leaves in memory.
pub(super) fn combine(op: AtomicOp, ty: Type, is_global: bool, [old, expected, value]: [u64; 3]) -> u64 {
    let op = match op {
        // The adder at global memory flushes single-precision subnormals.
        AtomicOp::Add if ty.is_float() => {
            Op::FAdd(FloatMode { flush: is_global && ty == Type::F32, ..FloatMode::STRICT })
        }
        AtomicOp::Min(_) if ty.is_float() => Op::FMin(NanRule::Ignore),
        AtomicOp::Max(_) if ty.is_float() => Op::FMax(NanRule::Ignore),
        AtomicOp::Add => Op::Add,
        AtomicOp::Min(sign) => Op::Min(sign),
        AtomicOp::Max(sign) => Op::Max(sign),
        AtomicOp::And => Op::And,
        AtomicOp::Or => Op::Or,
        AtomicOp::Xor => Op::Xor,
        AtomicOp::Increment => return if old >= value { 0 } else { old + 1 },
        AtomicOp::Decrement => return if old == 0 || old > value { value } else { old - 1 },
        AtomicOp::Exchange => return value,
        AtomicOp::CompareExchange => return if old == expected { value } else { old },
    };
    eval(op, ty, ty, [old, value, 0]).unwrap_or(old)
}

//! Turns the device library's `printf`, which is inlined, back into one effect.
//!
//! The library sends the format and the arguments to the host in packets, through a buffer that waves share. With the
//! format known, every branch of that is decided if the lane is alone and the host answers at once. So translation
//! follows that one way through, plays the host, and collects the message.

use cranelift_entity::EntityRef;
use reloom_flow::{Dag, Id, Kind, Substitution, variable};
use reloom_ir::{Access, Effect, Global, GlobalId, Op, Ordering, Sign, Space, Symbol, Type, printf};

use super::memory::small_offset;
use super::{Translated, Translator};
use crate::program::Site;
use crate::values::{Build, Own};

/// Where among the hidden arguments the runtime passes the buffer.
const HOSTCALL_BUFFER: u32 = 80;
/// Offsets in the buffer. Its first three words point to the other parts.
const PARTS: [u32; 3] = [0x1000, PAYLOAD, 0x3000];
const PAYLOAD: u32 = 0x2000;
const FREE_PACKETS: u32 = 24;
const READY_PACKETS: u32 = 32;
/// Bits of a packet's first word, above which it has the number of 64-bit values that follow.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const LENGTH_START: u64 = 5;
/// How many instructions may lie between electing a lane and its taking a packet.
const MAX_ELECTION: usize = 2000;

pub struct Message {
    /// Known from the first access to it.
    buffer: Option<Id>,
    payload: [Id; 16],
    values: Vec<Id>,
    is_complete: bool,
}

impl Translator<'_> {
    /// Each packet starts with the election of the first lane, which then takes it off the list of free ones.
    pub(super) fn notice_printf(&mut self, read: Id) -> Translated {
        if self.printing.is_some() || read != self.lane() {
            return Ok(());
        }
        let program = self.program;
        let onwards = |site: &Site| program.nodes[*site].next.sites().last().copied();
        let later = std::iter::successors(onwards(&self.site), onwards).take(MAX_ELECTION);
        let first = later
            .filter_map(|site| program.instruction(site))
            .find(|it| it.opcode.contains("atomic") || it.opcode == self.instruction.opcode);
        let takes_packet =
            first.is_some_and(|it| it.opcode.ends_with("cmpswap_b64") && it.modifiers.contains(&("offset", "24")));
        if !takes_packet || !program.instructions().any(|it| it.opcode == "s_sendmsg") {
            return Ok(());
        }
        if self.guard != Dag::TRUE {
            return Err(self.error("`printf` is not supported where lanes that are switched off have to run along"));
        }
        self.printing =
            Some(Message { buffer: None, payload: [Dag::ZERO; 16], values: Vec::new(), is_complete: false });
        Ok(())
    }

    /// As lane 0 would see it.
    fn offset_in_buffer(&mut self, address: Id) -> Option<u32> {
        let (buffer, dag) = (self.printing.as_ref()?.buffer?, &mut self.out.flow.dag);
        let mut first_lane = Substitution::default();
        first_lane.insert(dag.lane(), Dag::ZERO);
        first_lane.insert(dag.own(Own::UpperHalf, Type::Bool, &[]), Dag::FALSE);
        let (line, address) = (dag.line, first_lane.apply(dag, address));
        dag.line = line;
        small_offset(dag, buffer, address)
    }

    pub(super) fn load_for_printf(&mut self, access: Access, address: Id) -> Option<Id> {
        let (message, dag) = (self.printing.as_mut()?, &mut self.out.flow.dag);
        if message.buffer.is_none() && access.ordering == Ordering::Volatile {
            let start = dag.with(Op::Add, address, u64::from(FREE_PACKETS).wrapping_neg());
            let hostcall = self.setup.hidden_start.map(|it| Kind::Bank(0, it + HOSTCALL_BUFFER));
            message.buffer = (Some(dag[start].kind) == hostcall).then_some(start);
        }
        let Some(offset) = self.offset_in_buffer(address) else { return self.load_string(access.ty, address) };
        let (message, dag) = (self.printing.as_ref()?, &mut self.out.flow.dag);
        let word = match PARTS.get(offset as usize / 8) {
            Some(&part) => {
                let pointer = dag.with(Op::Add, message.buffer?, part.into());
                dag.part(pointer, offset % 8 * 8, Type::I32)
            }
            None => offset
                .checked_sub(PAYLOAD)
                .and_then(|it| message.payload.get(it as usize / 4))
                .copied()
                .unwrap_or(Dag::ZERO),
        };
        Some(dag.resize(word, access.ty, Sign::Unsigned))
    }

    /// Literals have names that start with a dot, and never change.
    fn load_string(&mut self, ty: Type, address: Id) -> Option<Id> {
        let dag = &mut self.out.flow.dag;
        let globals = self.symbols.module.globals.values().chain(&self.out.variables.globals);
        globals.enumerate().filter(|(_, it)| it.name.starts_with('.')).find_map(|(index, global)| {
            let symbol = Symbol::Global(GlobalId::new(index));
            let start = dag.op(Op::Address(symbol), Type::I64, &[]);
            let offset = u32::try_from(dag.distance(start, address)?).ok()?;
            let byte = |at: u32| global.data.get(offset as usize + at as usize).copied().unwrap_or(0);
            Some(match global.is_external {
                true => dag.make(Kind::Fixed(Space::Global, symbol, offset), ty, &[]),
                false => dag.constant(ty, (0..ty.bytes()).rev().fold(0, |bits, at| bits << 8 | u64::from(byte(at)))),
            })
        })
    }

    /// Says whether the store was to the buffer.
    pub(super) fn store_for_printf(&mut self, address: Id, words: &[Id]) -> bool {
        let (Some(offset), Some(message)) = (self.offset_in_buffer(address), &mut self.printing) else { return false };
        let slots = message.payload.iter_mut().skip(offset.wrapping_sub(PAYLOAD) as usize / 4);
        slots.zip(words).for_each(|(slot, &word)| *slot = word);
        true
    }

    /// What the atomic gives, if it is on the buffer. Every exchange succeeds.
    pub(super) fn atomic_for_printf(&mut self, operands: &[Id]) -> Translated<Option<Id>> {
        if self.printing.as_ref().is_some_and(|message| message.buffer.is_none()) {
            return Err(self.error("this starts like a call to the host, but not on the runtime's buffer"));
        }
        let Some(offset) = self.offset_in_buffer(operands[0]) else { return Ok(None) };
        match offset {
            READY_PACKETS => self.receive_packet()?,
            FREE_PACKETS => drop(self.printing.take_if(|message| message.is_complete)),
            _ => {}
        }
        Ok(Some(operands[1]))
    }

    fn receive_packet(&mut self) -> Translated {
        let unknown = self.error("this call to the host is not a `printf` that can be read");
        let (Some(message), dag) = (&mut self.printing, &mut self.out.flow.dag) else { return Err(unknown) };
        let Some(flags) =
            dag.constant_of(message.payload[0]).filter(|it| (it & BEGINS != 0) == message.values.is_empty())
        else {
            return Err(unknown);
        };
        let pairs = message.payload[2..].chunks(2).take((flags >> LENGTH_START & 7) as usize);
        message.values.extend(pairs.map(|pair| dag.pack(pair[0], pair[1])));
        message.payload[0] = dag.word((flags & !BEGINS) as u32);
        if flags & ENDS == 0 {
            return Ok(());
        }
        // The first value says which stream it is for.
        let values = std::mem::take(&mut message.values);
        let operands =
            values.get(1..).and_then(|it| self.with_known_format(it).or_else(|| self.with_missing_format(it)));
        let step = self.effect(Effect::Print, &operands.ok_or(unknown)?, &[Type::I32]);
        let result = self.out.flow.result(step, 0);
        if let Some(message) = &mut self.printing {
            (message.payload[0], message.is_complete) = (result, true);
        }
        Ok(())
    }

    /// Takes a string off the front of the values, and gives its text and the address of a copy.
    fn take_string(&mut self, values: &mut &[Id]) -> Option<(Vec<u8>, Id)> {
        let mut text = Vec::new();
        while !text.contains(&0) {
            text.extend(self.dag().constant_of(*values.split_off_first()?)?.to_le_bytes());
        }
        text.truncate(text.iter().position(|&byte| byte == 0)? + 1);
        let variables = &mut self.out.variables;
        let known = variables.globals.iter().position(|it| it.data == text).unwrap_or(variables.globals.len());
        let global = variable(format!("{}_text{known}", self.setup.name), Space::Global, text.len() as u64, 1);
        let (symbol, _) = variables.declare(Global { data: text.clone(), ..global });
        Some((text, self.dag().op(Op::Address(symbol), Type::I64, &[])))
    }

    fn with_known_format(&mut self, mut values: &[Id]) -> Option<Vec<Id>> {
        let (format, address) = self.take_string(&mut values)?;
        let mut operands = vec![address];
        for (conversion, ty) in printf::conversions(&format)? {
            let value = if conversion == b's' {
                self.take_string(&mut values).map(|(_, copy)| copy)?
            } else {
                *values.split_off_first()?
            };
            operands.push(as_argument(self.dag(), value, ty));
        }
        Some(operands)
    }

    /// The format is then the values that come from one symbol, and each argument's type shows in how it was made.
    fn with_missing_format(&mut self, values: &[Id]) -> Option<Vec<Id>> {
        let dag = self.dag();
        let format = source_string(dag, *values.first()?, 24)?;
        let mut operands = vec![dag.op(Op::Address(format), Type::I64, &[])];
        let mut strings = vec![format];
        for &value in values {
            match source_string(dag, value, 24) {
                Some(string) if strings.last() == Some(&string) => {}
                Some(string) => {
                    strings.push(string);
                    operands.push(dag.op(Op::Address(string), Type::I64, &[]));
                }
                None if dag.possible_bits(value) >> 32 == 0 => operands.push(dag.low(value)),
                None => operands.push(value),
            }
        }
        Some(operands)
    }
}

fn as_argument(dag: &mut Dag, value: Id, ty: Type) -> Id {
    match ty {
        Type::F64 if dag[value].ty != ty => dag.convert(Op::Bitcast, ty, Type::I64, &[value]),
        _ => dag.resize(value, ty, Sign::Unsigned),
    }
}

/// The missing string that a value holds bytes of.
fn source_string(dag: &Dag, value: Id, depth: u32) -> Option<Symbol> {
    match dag[value].kind {
        Kind::Fixed(_, symbol, _) => Some(symbol),
        Kind::High | Kind::Op(Op::Or | Op::Pack | Op::Extend(_) | Op::Truncate | Op::Shl | Op::And) if depth > 0 => {
            source_string(dag, dag[value].slots[0], depth - 1)
        }
        _ => None,
    }
}

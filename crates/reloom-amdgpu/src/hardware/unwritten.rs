//! A register starts with whatever the last wave left in it, so nothing may depend on one that was never written.
//!
//! LLVM does read such registers, where only a part of the result is used. So this follows the value through the
//! instructions whose whole result it spoils, and reports only an address, a condition or a stored value that is spoilt
//! on every path. Registers that only some paths write are left to `check`, which runs the code with other values there.

use std::collections::BTreeMap;

use reloom_ir::Diagnostic;

use super::dataflow::{State, Wave};
use super::operation::{Operation, Unit};
use crate::listing::{Instruction, Register, Value};
use crate::program::destinations;
use crate::setup::{Initial, Setup};

/// The starts of the opcodes, after `s_`, `v_` or `v_dual_`, whose result depends on each word of every operand.
const STRICT: &[&str] = &[
    "mov_",
    "add",
    "sub",
    "mul_",
    "mad_",
    "fma",
    "lshl_add",
    "lshl_b32",
    "lshlrev_b32",
    "ashr_i32",
    "ashrrev_i32",
    "cmp_",
];
const REGISTERS: usize = Register::FIRST_SLOT.0 as usize;

/// An unwritten register, and the line that read it.
type Origin = (Register, u32);

/// The registers that have no value on any path.
#[derive(Clone)]
struct Spoilt {
    /// A bit for each that some path writes.
    written: [u64; REGISTERS / 64],
    /// Those that hold what was computed from an unwritten one.
    derived: BTreeMap<Register, Origin>,
}

impl State for Spoilt {
    fn join(&mut self, other: &Self) -> bool {
        let before = (self.written, self.derived.len());
        let newly = other.derived.iter().filter(|&(&register, _)| !self.is_written(register));
        let newly: Vec<(Register, Origin)> = newly.map(|(&register, &origin)| (register, origin)).collect();
        self.derived.retain(|&register, _| !other.is_written(register) || other.derived.contains_key(&register));
        self.derived.extend(newly);
        self.written.iter_mut().zip(other.written).for_each(|(own, other)| *own |= other);
        before != (self.written, self.derived.len())
    }
}

pub fn check(wave: &Wave, setup: &Setup) -> Result<(), Diagnostic> {
    let mut start = Spoilt { written: Default::default(), derived: BTreeMap::new() };
    let sizes = |(first, initial)| {
        first..first + 1 + u16::from(matches!(initial, Initial::Arguments | Initial::DispatchPacket))
    };
    let temporaries =
        (7..=9).map(|it| Register::FIRST_TEMPORARY.plus(it)).filter(|_| wave.target.generation.fills_temporaries);
    let others = [Register::EXEC, Register::EXEC_HIGH, Register::FIRST_VECTOR].into_iter().chain(temporaries);
    for register in setup.initial_registers().into_iter().flat_map(sizes).map(Register).chain(others) {
        start.write(register);
    }
    wave.analyse(start, Spoilt::apply, Spoilt::check)
}

impl Spoilt {
    fn is_written(&self, register: Register) -> bool {
        self.written[register.index() / 64] >> (register.0 % 64) & 1 != 0
    }

    fn write(&mut self, register: Register) {
        self.written[register.index() / 64] |= 1 << (register.0 % 64);
        self.derived.remove(&register);
    }

    fn origin(&self, register: Register, operation: &Operation) -> Option<Origin> {
        if self.is_written(register) {
            self.derived.get(&register).copied()
        } else {
            Some((register, operation.line()))
        }
    }

    fn apply(&mut self, operation: &Operation) {
        let mut results = Vec::new();
        for part in operation.instruction.parts().filter(|it| is_strict(it)) {
            let Some((result, _)) = part.operands.split_first().filter(|_| destinations(part) > 0) else { continue };
            let sources = part.operands.iter().skip(if part.opcode.contains("fmac") { 0 } else { destinations(part) });
            // Each word of a wide integer result depends on that word of the operands, and perhaps on no other.
            let is_wordwise = result.registers().count() > 1 && !part.opcode.contains("f64");
            for (word, register) in result.registers().enumerate() {
                let words = sources.clone().flat_map(|it| it.registers().enumerate());
                let mut used = words.filter(|&(at, _)| !is_wordwise || at == word);
                results.extend(used.find_map(|(_, it)| self.origin(it, operation)).map(|origin| (register, origin)));
            }
        }
        operation.writes.iter().for_each(|&it| self.write(it));
        self.derived.extend(results);
        // The lanes that come on have kept their own values.
        if operation.writes.contains(&Register::EXEC) && !narrows_exec(operation) {
            self.derived.clear();
        }
        if operation.starts_with(&["v_movreld"]) {
            operation.writes.iter().flat_map(|it| it.indexed()).for_each(|it| self.write(it));
        }
    }

    fn check(&self, operation: &Operation) -> Result<(), Diagnostic> {
        let (instruction, is_memory) = (operation.instruction, !operation.queues.is_empty());
        let sources = instruction.operands.get(destinations(instruction)..).unwrap_or_default();
        let is_condition =
            operation.starts_with(&["v_cmpx", "s_cmp", "s_cbranch_vcc"]) && !operation.opcode().ends_with("16");
        let origin = |register| self.origin(register, operation);
        let found = match sources.split_first() {
            _ if is_condition => operation.reads.iter().find_map(|&it| origin(it)).map(|it| ("condition", it)),
            Some((address, rest)) if is_memory && !operation.starts_with(&["ds_swizzle"]) => {
                let bases = rest.iter().flat_map(|it| it.registers()).filter(|it| !it.is_vector());
                let address = address.registers().chain(bases).find_map(origin).map(|it| ("address", it));
                // A spill may save an unwritten register, and a wide store may have padding in it.
                let is_seen = operation.starts_with(&["global_"]) || operation.unit == Unit::Shared;
                let data: Option<Vec<_>> =
                    rest.first().filter(|_| is_seen).and_then(|it| it.registers().map(origin).collect());
                address.or(data.and_then(|it| Some(("value", *it.first()?))))
            }
            _ => None,
        };
        let Some((what, (register, line))) = found else { return Ok(()) };
        let reader = if line == operation.line() { String::new() } else { format!(", as read on line {line}") };
        Err(operation.error(
            format!("this {what} depends on `{register}`{reader}, which nothing has written"),
            "a register starts with what an earlier wave left in it",
        ))
    }
}

fn narrows_exec(operation: &Operation) -> bool {
    let masks_itself = operation.instruction.register(1) == Some(Register::EXEC);
    operation.starts_with(&["v_cmpx", "s_and_saveexec"])
        || masks_itself && operation.starts_with(&["s_and_b", "s_and_not1_b"])
}

fn is_strict(instruction: &Instruction) -> bool {
    let name = ["v_dual_", "v_", "s_"].iter().find_map(|it| instruction.opcode.strip_prefix(it)).unwrap_or_default();
    let is_short = |count| matches!(instruction.value(count), Some(Value::Integer(0..32)));
    match name {
        "lshl_b64" => is_short(2),
        "lshlrev_b64" => is_short(1),
        _ if name.ends_with("16") || name.contains("mix") || !instruction.modifiers.is_empty() => false,
        _ => STRICT.iter().any(|it| name.starts_with(it)),
    }
}

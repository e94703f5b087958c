//! On CDNA a result of the vector unit takes a fixed time to reach some readers, and the code must fill that time.
//!
//! The counts are those of LLVM's `GCNHazardRecognizer`. Where it has several for one kind of MFMA, this has the least.

use reloom_ir::Diagnostic;

use super::dataflow::{Fact, Facts, Wave};
use super::hazards::TRANSCENDENTAL;
use super::operation::{Operation, Unit};
use crate::listing::{Family, Register, Value};
use crate::translate::shape_of;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Writer {
    Ordinary,
    Transcendental,
    /// With the wait states that its result takes.
    Matrix(u32),
}

/// The most that any reader of an ordinary result needs.
const LONGEST: u32 = 5;

pub fn check(wave: &Wave) -> Result<(), Diagnostic> {
    if !wave.operations().any(|it| it.instruction.dialect.is_cdna()) {
        return Ok(());
    }
    wave.analyse(Facts::new(), apply, |results, operation| results.iter().try_for_each(|it| check_one(it, operation)))
}

fn writer(operation: &Operation) -> Writer {
    let Some((size, _, types)) = shape_of(operation.opcode()).filter(|_| operation.starts_with(&["v_mfma"])) else {
        return if operation.starts_with(TRANSCENDENTAL) { Writer::Transcendental } else { Writer::Ordinary };
    };
    let (is_later, has_floats) = (operation.instruction.dialect.family == Family::Cdna3, types.ends_with("f32"));
    let passes = if is_later && !has_floats && size > 4 { size / 4 } else { size / 2 };
    Writer::Matrix(u32::from(passes) + if is_later && has_floats { 2 } else { 3 })
}

fn apply(results: &mut Facts<(Register, Writer)>, operation: &Operation) {
    let states = match (operation.opcode(), operation.instruction.value(0)) {
        ("s_nop", Some(Value::Integer(count))) => (count & 15) + 1,
        _ => 1,
    };
    (0..states).for_each(|_| results.age(|_| true));
    results.end(|it| it.age >= if let (_, Writer::Matrix(states)) = it.key { states } else { LONGEST });
    if operation.unit == Unit::Vector {
        results.end(|it| operation.writes.contains(&it.key.0));
        operation.writes.iter().for_each(|&register| results.start((register, writer(operation)), operation.line()));
    }
}

/// How many wait states must come between the write of a register and this.
fn needed(register: Register, writer: Writer, reader: &Operation) -> u32 {
    let instruction = reader.instruction;
    let is_at =
        |index: usize| instruction.operands.get(index).is_some_and(|it| it.registers().any(|it| it == register));
    let (is_read, is_vector) = (reader.reads.contains(&register), reader.unit == Unit::Vector);
    let (is_later, is_matrix) = (instruction.dialect.family == Family::Cdna3, reader.starts_with(&["v_mfma"]));
    match writer {
        // The cores pass a sum on among themselves.
        Writer::Matrix(states) if is_matrix => states * u32::from(is_at(1) || is_at(2)),
        Writer::Matrix(states) => states * u32::from(is_read || is_vector && reader.writes.contains(&register)),
        _ if !is_read => 0,
        _ if !register.is_vector() => match reader.unit {
            Unit::VectorMemory => 5,
            Unit::Vector if reader.starts_with(&["v_div_fmas"]) && register == Register::VCC => 4,
            Unit::Vector if reader.starts_with(&["v_readlane", "v_writelane"]) && is_at(2) => 4,
            Unit::Vector if is_later && register.pair() != Register::VCC && register.pair() != Register::EXEC => 2,
            _ => 0,
        },
        _ if is_matrix || is_vector && instruction.modifiers.iter().any(|&(name, _)| name == "row_mask") => 2,
        _ if is_later && reader.starts_with(&["v_readlane", "v_readfirstlane"]) => 1,
        Writer::Transcendental if is_later && is_vector && !reader.starts_with(TRANSCENDENTAL) => 1,
        _ => 0,
    }
}

fn check_one(
    &Fact { key: (register, writer), age, line }: &Fact<(Register, Writer)>,
    operation: &Operation,
) -> Result<(), Diagnostic> {
    match needed(register, writer, operation) {
        states if age < states => Err(operation.error(
            format!("`{register}` is used too soon after line {line} writes it"),
            format!("that takes {states} wait states, so `s_nop {}` must come before this", states - age - 1),
        )),
        _ => Ok(()),
    }
}

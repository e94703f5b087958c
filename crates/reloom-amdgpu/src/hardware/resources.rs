//! A kernel gets only what its descriptor and its metadata ask for, and only if the loader can find it.

use std::collections::BTreeSet;

use reloom_flow::{Flow, Kind};
use reloom_ir::Diagnostic;

use super::dataflow::Wave;
use super::operation::Operation;
use super::target::{Erratum, FEWEST_INITIAL_REGISTERS};
use crate::listing::{Family, Register, Value, integer};
use crate::setup::{SCRATCH_OFFSET, Setup};

const ENTRY_ALIGNMENT: u64 = 256;
/// The hidden arguments that have a value, by their distance from the first. The runtime fills only those that are listed.
const HIDDEN: &[(u32, &str)] = &[
    (0, "hidden_block_count_x"),
    (4, "hidden_block_count_y"),
    (8, "hidden_block_count_z"),
    (12, "hidden_group_size_x"),
    (14, "hidden_group_size_y"),
    (16, "hidden_group_size_z"),
    (120, "hidden_dynamic_lds_size"),
];

/// The line and the offset of each argument that is read and used.
pub struct ArgumentReads(BTreeSet<(u32, u32)>);

impl ArgumentReads {
    pub fn of(flow: &Flow) -> Self {
        let read = |id| {
            if let Kind::Bank(0, offset) = flow.dag[id].kind { Some((flow.dag.line_of(id), offset)) } else { None }
        };
        Self(flow.live().into_iter().filter_map(read).collect())
    }
}

pub fn check(wave: &Wave, setup: &Setup, reads: &ArgumentReads) -> Result<(), Diagnostic> {
    if !setup.is_described() {
        return Ok(());
    }
    check_entry(setup)?;
    check_metadata(setup)?;
    check_arguments(setup, reads)?;
    let initial = setup.initial_registers().last().map_or(0, |&(last, _)| last + 1);
    if wave.target.has(Erratum::FewInitialRegisters) && !setup.dialect.is_wide && initial < FEWEST_INITIAL_REGISTERS {
        let message = format!("on {} a wave must start with 16 scalar registers set", wave.target.name);
        let help = "`.amdhsa_user_sgpr_count` must make up that number with the block's indices";
        return Err(Diagnostic::at_line(setup.field_line("user_sgpr_count"), message).with_help(help));
    }
    wave.operations().try_for_each(|it| check_registers(it, setup).and_then(|()| check_scratch(it, setup)))
}

/// A text that starts at the kernel's label says nothing of this.
fn check_entry(setup: &Setup) -> Result<(), Diagnostic> {
    let breach = |message, help| Err(Diagnostic::at_line(setup.line, message).with_help(help));
    match setup.linkage {
        Some(linkage) if linkage.is_typed && !linkage.is_exported() => {
            breach("this kernel is not exported, so it cannot be launched", "it needs `.globl`, and no `.hidden`")
        }
        Some(linkage) if linkage.is_typed && linkage.alignment < ENTRY_ALIGNMENT => {
            breach("a kernel must start at a multiple of 256 bytes", "`.p2align 8` must come before its label")
        }
        _ => Ok(()),
    }
}

/// The runtime sets memory aside as the metadata says.
fn check_metadata(setup: &Setup) -> Result<(), Diagnostic> {
    for (field, size) in setup.metadata.iter().flat_map(|it| &it.segments) {
        if let Some(needed) = setup.field(field).filter(|&needed| needed > u64::from(*size)) {
            let message = format!("`.amdhsa_{field}` is {needed}, but the metadata asks for only {size} bytes");
            return Err(Diagnostic::at_line(setup.field_line(field), message));
        }
    }
    Ok(())
}

fn check_registers(operation: &Operation, setup: &Setup) -> Result<(), Diagnostic> {
    // The accumulators follow the other vector registers.
    let files = [
        ("next_free_sgpr", Register(0)..Register::VCC, 0),
        ("next_free_vgpr", Register::FIRST_VECTOR..Register::FIRST_ACCUMULATOR, 0),
        ("accum_offset", Register::FIRST_VECTOR..Register::FIRST_ACCUMULATOR, 0),
        ("next_free_vgpr", Register::FIRST_ACCUMULATOR..Register::FIRST_SLOT, setup.field("accum_offset").unwrap_or(0)),
    ];
    for (field, file, first) in files {
        let highest = operation.reads.iter().chain(&operation.writes).filter(|it| file.contains(it)).max();
        let Some((register, count)) = highest.zip(setup.field(field)) else { continue };
        let number = first.saturating_add((register.0 - file.start.0).into());
        if number >= count {
            return Err(operation.error(
                format!("`{register}` is past the {count} registers that line {} asks for", setup.field_line(field)),
                format!("`.amdhsa_{field}` must be at least {}", number.saturating_add(1)),
            ));
        }
    }
    Ok(())
}

fn check_scratch(operation: &Operation, setup: &Setup) -> Result<(), Diagnostic> {
    let switch = if setup.dialect.family == Family::Cdna2 { SCRATCH_OFFSET } else { "enable_private_segment" };
    let is_off = setup.field(switch) == Some(0);
    let size = setup.field("private_segment_fixed_size").filter(|_| setup.field("uses_dynamic_stack") != Some(1));
    let is_direct = operation.starts_with(&["scratch_"]);
    // Code with no scratch memory may still test whether a flat address is in it.
    let is_flat = size != Some(0) && operation.instruction.value(1) == Some(Value::Name("src_private_base"));
    let field = match () {
        () if is_off && (is_direct || is_flat) => switch,
        () if is_direct && size.is_some_and(|size| size <= least_reach(operation)) => "private_segment_fixed_size",
        () => return Ok(()),
    };
    Err(operation.error(
        format!("this uses scratch memory that line {} does not ask for", setup.field_line(field)),
        format!("`.amdhsa_{field}` must be larger"),
    ))
}

/// An offset that a scratch access is sure to reach: that of its last word, if no register is added to that.
fn least_reach(operation: &Operation) -> u64 {
    let instruction = operation.instruction;
    let is_fixed = instruction.operands.iter().filter(|it| it.value == Value::Nothing).count() == 2;
    let offset = instruction.modifiers.iter().find(|&&(name, _)| name == "offset").and_then(|&(_, it)| integer(it));
    let words = (operation.reads.len() + operation.writes.len()) as i64;
    if is_fixed { offset.unwrap_or(0).saturating_add(4 * (words - 1)).max(0) as u64 } else { 0 }
}

fn check_arguments(setup: &Setup, reads: &ArgumentReads) -> Result<(), Diagnostic> {
    // A size of 0 in the descriptor leaves it open.
    let described = setup.field("kernarg_size").filter(|&size| size > 0);
    for &(line, offset) in &reads.0 {
        let breach = |message: String| Err(Diagnostic::at_line(line, message));
        let hidden = HIDDEN.iter().find(|&&(distance, _)| setup.hidden_start.map(|it| it + distance) == Some(offset));
        // A wide load also reads the padding after the last argument.
        if hidden.is_none() && offset >= setup.own_size {
            continue;
        }
        if let Some(size) = described.filter(|&size| size <= offset.into()) {
            let line = setup.field_line("kernarg_size");
            return breach(format!(
                "this reads offset {offset} of the arguments, past the {size} bytes that line {line} asks for"
            ));
        }
        let Some(metadata) = setup.metadata else { continue };
        if let Some(size) = metadata.argument_bytes.filter(|&size| size <= offset) {
            return breach(format!("this reads offset {offset} of the arguments, past the metadata's {size} bytes"));
        }
        let is_listed = |kind| metadata.arguments.iter().any(|it| it.offset == offset && it.kind == kind);
        if let Some((_, kind)) = hidden.filter(|&&(_, kind)| !is_listed(kind)) {
            return breach(format!("this reads `{kind}`, which the metadata does not list at offset {offset}"));
        }
    }
    Ok(())
}

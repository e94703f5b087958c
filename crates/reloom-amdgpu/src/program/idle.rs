//! The instructions that a lane can pass over.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::braces::expand;
use crate::listing::{Family, Instruction, Value};

/// What only gives a hint, or waits for the thread's own results. Only a wait for all its stores is translated.
pub const IDLE: &str = "s_nop s_clause s_delay_alu s_setprio s_set_inst_prefetch_distance s_{i,d}cache_inv \
    s_waitcnt{,_vscnt,_vmcnt,_expcnt,_lgkmcnt,_depctr} s_wait_{alu,idle,loadcnt,storecnt,dscnt,kmcnt,expcnt,samplecnt,bvhcnt} \
    s_wait_{loadcnt,storecnt}_dscnt";

/// Whether it only waits or gives a hint.
pub fn is_idle(instruction: &Instruction) -> bool {
    static OPCODES: LazyLock<FxHashSet<String>> = LazyLock::new(|| IDLE.split(' ').flat_map(expand).collect());
    match instruction.opcode {
        "s_sendmsg" => instruction.value(0) == Some(Value::Name("sendmsg(MSG_DEALLOC_VGPRS)")),
        opcode => opcode.starts_with("s_") && OPCODES.contains(opcode) && !drains_stores(instruction),
    }
}

/// Whether it waits until no store is under way.
fn drains_stores(instruction: &Instruction) -> bool {
    let count = instruction.operands.last().map(|it| it.value);
    match (instruction.opcode, count) {
        ("s_waitcnt_vscnt" | "s_wait_storecnt", Some(Value::Integer(count))) => count == 0,
        ("s_wait_storecnt_dscnt", Some(Value::Integer(counts))) => counts >> 8 == 0,
        // It has no instruction for a release, and one counter for loads and stores.
        ("s_waitcnt", _) if instruction.dialect.family == Family::Cdna2 => {
            matches!(instruction.value(0), Some(Value::Name("vmcnt(0)") | Value::Integer(0)))
        }
        (opcode, _) => opcode == "s_wait_idle",
    }
}

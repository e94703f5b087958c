//! Instructions that may not follow each other closely, since the hardware has no interlock for them.

use reloom_ir::Diagnostic;

use super::dataflow::{Fact, Facts, Wave};
use super::operation::{Operation, Unit};
use super::target::{ALU_COUNTER, Erratum, Target};
use crate::listing::{Register, Value};

pub const TRANSCENDENTAL: &[&str] = &["v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"];
/// A transcendental result is safe after more than this many vector instructions, or after two more of its kind.
const TRANSCENDENTAL_DISTANCE: u32 = 5;
/// What may stand in a clause of any kind.
const FILLERS: &[&str] = &["s_nop", "s_delay_alu", "s_sleep"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hazard {
    /// A result, and whether another transcendental instruction has followed.
    Transcendental(Register, bool),
    /// `v_cmpx` was the last vector instruction.
    ComparedIntoExec,
    /// Its length, and its kind once the first instruction has shown that.
    Clause(u32, Option<ClauseKind>),
    RegistersFreed,
}

/// As in LLVM's `SIInsertHardClauses`: vector loads, stores and atomics are kinds apart, and flat ones again.
type ClauseKind = (Unit, [bool; 3]);

fn clause_kind(operation: &Operation) -> ClauseKind {
    let has = |part| operation.unit == Unit::VectorMemory && operation.opcode().contains(part);
    (operation.unit, ["flat_", "_store", "_atomic"].map(has))
}

pub fn check(wave: &Wave) -> Result<(), Diagnostic> {
    let target = wave.target;
    let apply = |hazards: &mut Facts<Hazard>, operation: &Operation| {
        advance(hazards, operation);
        start(target, hazards, operation);
    };
    wave.analyse(Facts::new(), apply, |hazards, operation| {
        check_overlap(target, operation)?;
        hazards.iter().try_for_each(|hazard| check_one(target, hazard, operation))
    })
}

fn advance(hazards: &mut Facts<Hazard>, operation: &Operation) {
    let is_vector = operation.unit == Unit::Vector;
    // Vector memory instructions wait for the ALU themselves. LLVM takes a call or a return to be long enough.
    let drains_alu = matches!(operation.unit, Unit::VectorMemory | Unit::Shared)
        || operation.waits.contains(&(ALU_COUNTER, 0))
        || operation.starts_with(&["s_swappc", "s_setpc"]);
    for Fact { key, age, line } in std::mem::replace(hazards, Facts::new()).iter().copied() {
        let later = match key {
            Hazard::Transcendental(register, is_followed) => {
                let (is_another, age) = (operation.starts_with(TRANSCENDENTAL), age + u32::from(is_vector));
                let is_over = drains_alu
                    || is_followed && is_another
                    || age > TRANSCENDENTAL_DISTANCE
                    || operation.writes.contains(&register);
                (!is_over).then_some((Hazard::Transcendental(register, is_followed || is_another), age))
            }
            Hazard::ComparedIntoExec => (!is_vector || operation.opcode() == "v_nop").then_some((key, age)),
            Hazard::Clause(length, kind) => {
                let kind = kind.or((!FILLERS.contains(&operation.opcode())).then(|| clause_kind(operation)));
                (age + 1 < length).then_some((Hazard::Clause(length, kind), age + 1))
            }
            Hazard::RegistersFreed => Some((key, age)),
        };
        if let Some((key, age)) = later {
            hazards.add(Fact { key, age, line });
        }
    }
}

fn start(target: Target, hazards: &mut Facts<Hazard>, operation: &Operation) {
    let mut start = |hazard| hazards.start(hazard, operation.line());
    match (operation.opcode(), operation.instruction.value(0)) {
        ("s_clause", Some(Value::Integer(bits))) => start(Hazard::Clause((bits & 63) as u32 + 1, None)),
        ("s_sendmsg", Some(Value::Name("sendmsg(MSG_DEALLOC_VGPRS)"))) => start(Hazard::RegistersFreed),
        _ if operation.starts_with(&["v_cmpx"]) => start(Hazard::ComparedIntoExec),
        _ if operation.starts_with(TRANSCENDENTAL) && target.has(Erratum::TranscendentalUse) => {
            operation.writes.iter().for_each(|&register| start(Hazard::Transcendental(register, false)))
        }
        _ => {}
    }
}

fn check_one(target: Target, &Fact { key, line, .. }: &Fact<Hazard>, operation: &Operation) -> Result<(), Diagnostic> {
    let mut registers = operation.reads.iter().chain(&operation.writes);
    Err(match key {
        Hazard::Transcendental(register, _)
            if operation.unit == Unit::Vector && operation.reads.contains(&register) =>
        {
            operation.error(
                format!("`{register}` is read too soon after the transcendental instruction on line {line}"),
                format!("on {}, `s_waitcnt_depctr 0xfff` must come between them", target.name),
            )
        }
        Hazard::ComparedIntoExec if operation.starts_with(&["v_permlane"]) => operation.error(
            format!("lanes are permuted too soon after the `v_cmpx` on line {line}"),
            "a vector instruction other than `v_nop` must come between them",
        ),
        Hazard::Clause(length, kind)
            if !FILLERS.contains(&operation.opcode())
                && (operation.unit == Unit::Scalar || kind.is_some_and(|it| it != clause_kind(operation))) =>
        {
            operation.error(
                format!("`{}` may not be in the clause that starts on line {line}", operation.opcode()),
                format!("that clause has {length} instructions, which must be of one kind, with no wait or branch"),
            )
        }
        Hazard::RegistersFreed if registers.any(|it| it.is_vector()) => operation.error(
            format!("vector registers are used after line {line} has freed them"),
            "`MSG_DEALLOC_VGPRS` belongs just before `s_endpgm`",
        ),
        _ => return Ok(()),
    })
}

fn check_overlap(target: Target, operation: &Operation) -> Result<(), Diagnostic> {
    if !operation.starts_with(&["v_mad_u64_u32", "v_mad_i64_i32"]) || !target.has(Erratum::MultiplyAddOverlap) {
        return Ok(());
    }
    // Only the addend's lower word, since LLVM lets the upper one overlap where it has no value.
    let mut sources = (2..5).filter_map(|index| operation.instruction.register(index));
    match sources.find(|it| it.is_vector() && operation.writes.contains(it)) {
        Some(register) => Err(operation.error(
            format!("`{register}` is both an operand and a result of `{}`", operation.opcode()),
            format!("on {} the result needs registers of its own", target.name),
        )),
        None => Ok(()),
    }
}

//! Branches, jump tables and calls, and the instructions that only steer the scheduler.

use reloom_ir::graph::Block;
use reloom_ir::{Assembly, Effect, Op, Reach, Relation, Sign, Type};
use rustc_hash::FxHashSet;

use super::{Call, Opcodes, Place, Translated, Translator, barrier, functions, jump_table, members, subroutine};
use crate::MAX_NESTING;
use crate::listing::{Code, Form, INSTRUCTION_BYTES, Instruction, Operand, Register};
use reloom_flow::{Action, Dag, Exit, Id, Kind};

pub const OPCODES: Opcodes = &[
    ("BRA", branch),
    ("BRX BRXU", jump_table::translate),
    ("CALL", call),
    ("RET", resume),
    ("EXIT", exit),
    ("BPT", trap),
    ("LEPC", return_address),
    ("BSYNC ENDCOLLECTIVE", reconverge),
    ("NOP", barrier::no_operation),
    ("BSSY BREAK YIELD ERRBAR CGAERRBAR", scheduling),
    ("NANOSLEEP", sleep),
    ("BMOV", move_barrier),
    ("ACQBULK", |t| order_grids(t, "wait")),
    ("PREEXIT", |t| order_grids(t, "launch_dependents")),
];

/// The standard convention passes arguments from this register up, and results in it and the next.
const FIRST_ARGUMENT: Register = Register::general(4);
/// Enough for `__assertfail`, which takes the most.
const ARGUMENT_WORDS: u16 = 10;
/// How far before a call its return address may be set.
const RETURN_ADDRESS_REACH: usize = 1024;

/// How many jumps in a row one is threaded through.
const MAX_THREADED: usize = 1024;

pub fn index_of(code: &Code, operand: &Operand) -> Option<usize> {
    match operand.form {
        Form::Label(label) => code.labels.get(label).copied(),
        _ => u64::try_from(operand.number()?)
            .ok()
            .map(|target| code.offset_of(target))
            .filter(|it| it % INSTRUCTION_BYTES == 0)
            .map(|it| (it / INSTRUCTION_BYTES) as usize),
    }
}

/// Where a guarded jump to `target` ends up, if it only meets jumps under the same guard there.
fn thread(code: &Code, instructions: &[Instruction], jump: &Instruction, mut target: usize) -> usize {
    fn guard_of<'a>(it: &Instruction<'a>) -> Option<&'a str> {
        let is_plain = it.opcode == "BRA" && it.modifiers.is_empty() && it.operands.len() == 1;
        it.guard.as_ref().filter(|_| is_plain).map(|guard| guard.text)
    }
    let Some(guard) = guard_of(jump) else { return target };
    for _ in 0..MAX_THREADED {
        let next =
            instructions.iter().skip(target).find(|it| it.opcode != "BSSY").filter(|it| guard_of(it) == Some(guard));
        match next.and_then(|next| index_of(code, &next.operands[0])) {
            Some(further) if further > target && further < instructions.len() => target = further,
            _ => break,
        }
    }
    target
}

/// ptxas leaves some instructions in under a condition that is constant.
pub fn never_runs(instruction: &Instruction) -> bool {
    let own = instruction.operands.first().filter(|_| instruction.opcode == "BRA" && instruction.modifiers == ["U"]);
    instruction.guard.iter().chain(own).any(|it| matches!(it.text, "!PT" | "!UPT"))
}

pub fn leaders(code: &Code, instructions: &[Instruction]) -> FxHashSet<usize> {
    let jumps = instructions.iter().filter(|it| matches!(it.opcode, "BRA" | "CALL") && !it.modifiers.contains(&"ANY"));
    let jumps = jumps.filter(|it| !never_runs(it));
    let direct =
        jumps.filter_map(|jump| Some(thread(code, instructions, jump, index_of(code, jump.operands.last()?)?)));
    let functions = code.labels.iter().filter(|(name, _)| name.starts_with('$')).map(|(_, &index)| index);
    direct
        .chain(functions)
        .chain(instructions.iter().flat_map(jump_table::labels).filter_map(|it| code.labels.get(it).copied()))
        .collect()
}

fn destination(t: &mut Translator) -> Translated<usize> {
    let operand = t.operand()?;
    let missing =
        || t.instruction.error(format!("there is no code at `{}`", operand.text.trim_matches(['`', '(', ')'])));
    index_of(t.code, operand).filter(|&index| index < t.instructions.len()).ok_or_else(missing)
}

/// Ends the block: goes to `target` if the guard and `condition` hold, and otherwise on.
fn leave(t: &mut Translator, condition: Id, target: Block) {
    let guard = t.guard;
    let condition = t.dag().apply(Op::And, &[guard, condition]);
    if condition == Dag::TRUE {
        t.exit = Some(Exit::jump(target));
        return;
    }
    let next = t.block_at(t.next_place());
    if t.instruction.opcode != "CALL" && !t.survey.leaders.contains(&t.next_place().index) {
        t.only_predecessor.insert(next, t.block);
        t.facts.insert(next, t.flow.dag.not(condition));
    }
    t.exit = Some(Exit::branch(condition, target, next));
}

fn branch(t: &mut Translator) -> Translated {
    // It promises that all lanes go the same way.
    t.ignore(&["U"]);
    if t.survey.waterfalls.contains(&t.place.index) && t.flag("ANY") {
        // The lane has been served on its first trip.
        t.skip_operands();
        return t.require(t.guard == Dag::FALSE);
    }
    let mut condition = t.predicate_or(Dag::TRUE)?;
    if let Some(if_diverged) = t.choice(&[("DIV", true), ("CONV", false)]) {
        // The path for a diverged warp is always right. The other is shorter, but only says its mask if that is full.
        let mask = t.peek().is_some_and(|operand| operand.register().is_some()).then(|| t.word()).transpose()?;
        let mask = mask.filter(|_| condition == Dag::TRUE && t.guard == Dag::TRUE);
        let diverged = mask.map_or(Dag::TRUE, |mask| t.dag().make(Kind::Diverged, Type::Bool, &[mask]));
        (t.guard, condition) = (Dag::TRUE, if if_diverged { diverged } else { t.dag().not(diverged) });
        members::gather_whole_warp(t);
    }
    let index = thread(t.code, t.instructions, t.instruction, destination(t)?);
    if condition != Dag::FALSE {
        let target = t.block_at(Place { index, ..t.place });
        leave(t, condition, target);
    }
    Ok(())
}

/// ptxas also uses `CALL` as a far jump, for which it sets no return address.
fn expects_return(t: &Translator) -> bool {
    if matches!(t.instruction.operands.last().map(|it| &it.form), Some(Form::Label(label)) if !label.starts_with(".L"))
    {
        return true;
    }
    let resume = (t.next_place().index as u64 * INSTRUCTION_BYTES) as i64;
    let before = t.instructions[..t.place.index].iter().rev().take(RETURN_ADDRESS_REACH);
    before
        .filter(|it| matches!(it.opcode, "MOV" | "LEPC"))
        .any(|it| it.operands.last().and_then(Operand::number) == Some(resume))
}

fn call(t: &mut Translator) -> Translated {
    // Calls are followed, so the hardware's count of their depth is not needed.
    t.ignore(&["NOINC"]);
    let is_linked = t.peek().is_some_and(|it| matches!(it.form, Form::Label(name) if t.code.labels.contains_key(name)));
    if t.required(&[("ABS", true), ("REL", false)])? && !is_linked {
        return call_address(t);
    }
    let condition = t.predicate_or(Dag::TRUE)?;
    if t.peek().is_some_and(|operand| operand.register().is_some()) {
        t.require(condition == Dag::TRUE && t.guard == Dag::TRUE)?;
        return call_pointer(t);
    }
    let index = destination(t)?;
    let target = if expects_return(t) {
        t.require(t.function_end.is_none() || t.function.is_some())?;
        if condition == Dag::TRUE && t.guard == Dag::TRUE && subroutine::call(t, index)? {
            return Ok(());
        }
        enter(t, index)?
    } else {
        t.block_at(Place { index, ..t.place })
    };
    leave(t, condition, target);
    Ok(())
}

/// A block that runs the function at `entry`, or a copy of it, and returns to the next instruction.
fn enter(t: &mut Translator, entry: usize) -> Translated<Block> {
    if let Some(number) = t.functions.iter().position(|it| it.entry == entry) {
        return Ok(functions::call(t, number));
    }
    let callers = std::iter::successors(t.place.call, |&call| t.calls[call].resume.call);
    if callers.clone().any(|call| t.calls[call].entry == entry) {
        t.recursive.get_or_insert(entry);
        return Err(t.instruction.error("this recursion is not supported"));
    }
    if callers.count() >= MAX_NESTING {
        return Err(t.instruction.error("this call is past the limit of nesting 256 deep"));
    }
    let call = Some(t.calls.push(Call { entry, resume: t.next_place() }));
    Ok(t.block_at(Place { index: entry, call }))
}

/// ptxas copies every function whose address is taken behind the kernel, and a pointer is the offset of one.
fn call_pointer(t: &mut Translator) -> Translated {
    let (offset, prefix) = (t.word()?, format!("${}$", t.code.name));
    let mut entries: Vec<usize> =
        t.code.labels.iter().filter(|(name, _)| name.starts_with(&prefix)).map(|(_, &index)| index).collect();
    entries.sort_unstable();
    if destination(t).ok() != Some(0) || entries.is_empty() {
        let error = t.instruction.error("the listing does not say which functions this may call");
        return Err(error.with_help("`nvdisasm` or the cubin would"));
    }
    let (mut otherwise, line) = (t.flow.block(), t.instruction.position.line);
    t.within(otherwise, |t| t.effect(Effect::Trap, &[], &[]));
    for entry in entries.into_iter().rev() {
        let is_chosen = t.dag().compare_with(Relation::Eq, Sign::Signed, offset, entry as u64 * INSTRUCTION_BYTES);
        let (callee, test) = (enter(t, entry)?, t.flow.block());
        (t.flow.blocks[test].exit, t.flow.blocks[test].line) = (Exit::branch(is_chosen, callee, otherwise), line);
        otherwise = test;
    }
    t.exit = Some(Exit::jump(otherwise));
    Ok(())
}

/// A call to the runtime, such as `vprintf`.
fn call_address(t: &mut Translator) -> Translated {
    let callee = t.operand()?;
    let mut operands = vec![match callee.form {
        Form::Label(name) => t.address_of(name, 0, Type::I64),
        _ => t.bits_of(callee, Type::I64)?,
    }];
    operands.extend((0..ARGUMENT_WORDS).map(|word| t.read(FIRST_ARGUMENT.plus(word))));
    for (word, result) in (0..).zip(t.step(Action::CallAddress, &[Type::I32; 2], &operands)) {
        t.write(FIRST_ARGUMENT.plus(word), result);
    }
    Ok(())
}

/// Its other operands give the address that the call left for it.
fn resume(t: &mut Translator) -> Translated {
    t.ignore(&["REL", "ABS", "NODEC"]);
    let condition = t.predicate_or(Dag::TRUE)?;
    t.skip_operands();
    let target = t.place.call.map(|call| t.block_at(t.calls[call].resume)).or(t.function_end);
    let target = target.ok_or_else(|| t.instruction.error("this returns from a function that nothing called"))?;
    leave(t, condition, target);
    Ok(())
}

fn exit(t: &mut Translator) -> Translated {
    let (condition, end) = (t.predicate_or(Dag::TRUE)?, t.flow.block());
    if t.function.is_some() {
        t.within(end, |t| t.effect(Effect::Exit, &[], &[]));
    }
    leave(t, condition, end);
    Ok(())
}

/// Its operand is a code for the debugger.
fn trap(t: &mut Translator) -> Translated {
    t.required(&[("TRAP", ())])?;
    t.skip_operands();
    t.effect(Effect::Trap, &[], &[]);
    exit(t)
}

/// Calls are followed, so a return address is never read.
fn return_address(t: &mut Translator) -> Translated {
    t.assign(|t| {
        t.skip_operands();
        Ok(t.dag().constant(Type::I64, 0))
    })
}

fn reconverge(t: &mut Translator) -> Translated {
    members::gather_whole_warp(t);
    scheduling(t)
}

/// These say where lanes wait for each other or give way, and when the faults of earlier accesses are reported. Their
/// operands are convergence barriers, predicates and labels, and they write no register.
fn scheduling(t: &mut Translator) -> Translated {
    t.ignore(&["RECONVERGENT", "RELIABLE"]);
    t.require(t.instruction.opcode == "BMOV" || t.instruction.registers().all(Register::is_predicate))?;
    t.skip_operands();
    Ok(())
}

fn sleep(t: &mut Translator) -> Translated {
    if t.flag("SYNCS") {
        return super::mbarrier::limit_test(t);
    }
    // Before sm_80 the whole warp sleeps.
    t.ignore(&["WARP"]);
    let nanoseconds = t.word()?;
    t.effect(Effect::Sleep, &[], &[nanoseconds]);
    Ok(())
}

/// Saves, restores or clears a convergence barrier, which says nothing about one thread.
fn move_barrier(t: &mut Translator) -> Translated {
    t.ignore(&["32", "CLEAR"]);
    let is_barrier = |operand: &Operand| operand.text.strip_prefix('B').is_some_and(|it| it.parse::<u8>().is_ok());
    t.require(t.instruction.operands.iter().any(is_barrier))?;
    if !t.peek().is_some_and(is_barrier) {
        t.assign(|_| Ok(Dag::ZERO))?;
    }
    scheduling(t)
}

/// Programmatic dependent launch.
fn order_grids(t: &mut Translator, action: &str) -> Translated {
    let assembly = Assembly { template: format!("griddepcontrol.{action};"), reach: Reach::OtherLaunch };
    t.effect(Effect::Assembly(Box::new(assembly)), &[], &[]);
    Ok(())
}

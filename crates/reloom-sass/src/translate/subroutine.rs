//! Reads a short subroutine that only computes as a function of its registers, and inlines one that has no branches.
//!
//! ptxas gives each copy of its routines for division and roots other registers, and folds constants into it. Some
//! listings do not name it. So only its meaning can tell what it is.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use reloom_flow::{Action, Dag, Exit, Flow, Id, Kind, Substitution};
use reloom_ir::graph::{Block, Graph};
use reloom_ir::{Op, Type};

use super::{Place, Translated, Translator};
use crate::listing::{File, INSTRUCTION_BYTES, Register};

/// A longer subroutine is inlined block by block. The longest of ptxas's that is restored has about 300, in a debug build.
const MAX_FUNCTION: usize = 400;
/// Past this, the search for a straight subroutine's end would cost more than its blocks do.
const MAX_STRAIGHT: usize = 256;

/// `(call, number)`: that output of an [`Action::Subroutine`].
pub const OUTPUT: Kind = Kind::Own(1);

pub struct Subroutine {
    pub dag: Dag,
    inputs: Vec<Register>,
    /// How many instructions it has.
    length: usize,
    /// What stands for each input.
    pub parameters: Vec<Id>,
    pub outputs: Vec<Output>,
}

/// What it leaves in a register that it changes.
#[derive(Clone)]
pub struct Output {
    register: Register,
    pub value: Id,
}

/// `None` unless it may divide or take a root, and has no effects, loops or calls.
fn as_function(caller: &Translator, entry: usize) -> Option<Subroutine> {
    let body = caller.instructions[entry..]
        .iter()
        .take(MAX_FUNCTION)
        .take_while(|it| it.opcode != "RET" || it.guard.is_some());
    // For a constant divisor the estimate may be folded away, and only the caller's check shows a division.
    let before =
        caller.instructions[..caller.place.index].iter().rev().take(MAX_FUNCTION).take_while(|it| it.opcode != "CALL");
    if !(body.map(|it| it.opcode).any(|it| it == "MUFU") || before.map(|it| it.opcode).any(|it| it == "FCHK")) {
        return None;
    }
    let mut t = Translator::new(caller.source, &[], None);
    let end = t.flow.block();
    t.function_end = Some(end);
    t.translate_from(Place { call: None, index: entry }, MAX_FUNCTION).ok()?;
    let dominators = t.flow.dominators();
    let goes_on = |&block: &Block| {
        let targets = &t.flow.blocks[block].exit.targets;
        targets.iter().all(|&it| dominators.rank(it) > dominators.rank(block)) && targets.is_empty() == (block == end)
    };
    if !(t.flow.steps.is_empty() && t.names.is_empty() && !t.is_lost && dominators.order.iter().all(goes_on)) {
        return None;
    }
    let mut registers: Vec<Register> = t.held.keys().map(|&(_, it)| it).filter(|it| it.file != File::Hidden).collect();
    registers.sort_unstable();
    registers.dedup();
    let starts: Vec<Id> = (0..).zip(&registers).map(|(at, it)| t.dag().op(Op::Parameter(at), it.ty(), &[])).collect();
    t.held.extend(registers.iter().zip(&starts).map(|(&register, &id)| ((Graph::ENTRY, register), id)));
    let ends: Vec<Id> = registers.iter().map(|&register| t.held_in(end, register)).collect();
    t.close_phis();
    let mut selects = phis_as_selects(&mut t.flow);
    let ends = ends.into_iter().map(|id| selects.apply(t.dag(), id));
    let changed = registers.iter().zip(ends).zip(&starts).filter(|&((_, end), &start)| end != start);
    let outputs = changed.map(|((&register, value), _)| Output { register, value }).collect();
    Some(Subroutine { dag: t.flow.dag, inputs: registers, length: t.translated, parameters: starts, outputs })
}

/// Gated SSA, for a flow with no loops. A branch one side of which never gets to the phi decides nothing about it.
fn phis_as_selects(flow: &mut Flow) -> Substitution {
    let (dominators, mut substitution) = (flow.dominators(), Substitution::default());
    for &join in &dominators.order[1..] {
        let top = dominators.parent(join);
        let above = &dominators.order[dominators.rank(top) as usize..dominators.rank(join) as usize];
        for &(phi, id) in &flow.blocks[join].phis {
            let mut values: SecondaryMap<Block, Option<Id>> = SecondaryMap::new();
            for &block in above.iter().rev() {
                let Exit { selector, targets } = &flow.blocks[block].exit;
                let direct = flow.source(phi, block);
                let sides: Vec<Id> =
                    targets.iter().filter_map(|&to| if to == join { direct } else { values[to] }).collect();
                flow.dag.line = flow.blocks[block].line;
                values[block] = match (selector, &sides[..]) {
                    (&Some(condition), &[then, otherwise]) => Some(flow.dag.select(condition, then, otherwise)),
                    _ => sides.first().copied(),
                };
            }
            values[top].into_iter().for_each(|value| substitution.insert(id, value));
        }
    }
    substitution
}

/// Translates an unconditional call, unless the subroutine at `entry` has to be inlined block by block.
pub fn call(t: &mut Translator, entry: usize) -> Translated<bool> {
    t.require(t.modifiers.is_empty() && t.peek().is_none())?;
    if !t.subroutine_numbers.contains_key(&entry) {
        let found = as_function(t, entry);
        t.subroutine_numbers.insert(entry, found.is_some().then_some(t.subroutines.len()));
        t.subroutines.extend(found);
    }
    if let Some(number) = t.subroutine_numbers[&entry] {
        let Subroutine { inputs, outputs, .. } = &t.subroutines[number];
        let (inputs, outputs) = (inputs.clone(), outputs.clone());
        // The fast path, before the branch to here, has read its operands under what was known there.
        let known = t.only_predecessor.get(&t.block).and_then(|check| t.facts.get(check)).map_or(Dag::TRUE, |&it| it);
        let values: Vec<Id> = inputs.into_iter().map(|register| t.read(register)).collect();
        let mut operands: Vec<Id> = values.into_iter().map(|value| t.flow.dag.under(known, value)).collect();
        // Last comes the return address, which the caller has put in a register too.
        operands.push(t.flow.dag.constant(Type::I32, t.code.statements[t.place.index].address + INSTRUCTION_BYTES));
        let call = t.step(Action::Subroutine(number), &[Type::I32], &operands)[0];
        // It may yet be inlined.
        t.translated += t.subroutines[number].length;
        for (index, Output { register, .. }) in (0..).zip(outputs) {
            let operands = [call, t.dag().word(index)];
            let output = t.dag().make(OUTPUT, register.ty(), &operands);
            t.write(register, output);
        }
        return Ok(true);
    }
    // A function that is kept as one gives each copy of a callee its own frame.
    let Some(body) = straight(t, entry).filter(|_| t.function.is_none()) else { return Ok(false) };
    let (call, place) = (t.instruction, t.place);
    for index in body {
        (t.instruction, t.place.index) = (&t.instructions[index], index);
        t.translate_instruction();
    }
    (t.instruction, t.place, t.guard) = (call, place, Dag::TRUE);
    t.skip_operands();
    Ok(true)
}

/// The instructions from `entry` to its return, if none of them is a jump or the target of one.
fn straight(t: &Translator, entry: usize) -> Option<Range<usize>> {
    let is_jump = |opcode| matches!(opcode, "RET" | "BRA" | "BRX" | "BRXU" | "CALL" | "EXIT" | "BPT");
    let end = entry + t.instructions[entry..].iter().take(MAX_STRAIGHT).position(|it| is_jump(it.opcode))?;
    let last = &t.instructions[end];
    let is_return = last.opcode == "RET" && last.guard.is_none() && last.operands.len() <= 2;
    (is_return && (entry + 1..=end).all(|index| !t.survey.leaders.contains(&index))).then_some(entry..end)
}

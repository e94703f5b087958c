//! Jumps through a table of offsets in the bank of literals.
//!
//! nvdisasm notes each target once, however often the table has it, so only the table says which index leads where.

use reloom_flow::{Action, Dag, Exit, Id, Kind};
use reloom_ir::{Op, Sign, Topic};

use super::{Place, Translated, Translator};
use crate::listing::{INSTRUCTION_BYTES, Instruction};
use crate::target::LITERAL_BANK;

const ENTRY_BYTES: u64 = 4;

pub fn labels<'a>(instruction: &Instruction<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    instruction.note.strip_prefix("BRANCH_TARGETS").into_iter().flat_map(|labels| labels.split(',').map(str::trim))
}

/// The entry that a value was loaded from.
struct Lookup {
    /// Where entry 0 is in the bank.
    start: u64,
    index: Id,
}

fn lookup(t: &Translator, value: Id) -> Option<Lookup> {
    let dag = &t.flow.dag;
    let Kind::Result(step, 0) = dag[value].kind else { return None };
    let step = &t.flow.steps[step];
    let (Action::ReadBank(LITERAL_BANK), &[offset]) = (&step.action, &step.operands[..]) else { return None };
    let (mut scaled, mut start) = (offset, 0u32);
    while let Some((rest, addend)) = dag.as_with(scaled, Op::Add) {
        (scaled, start) = (rest, start.wrapping_add(addend as u32));
    }
    let shifted = dag.as_with(scaled, Op::Shl).filter(|&(_, count)| count == ENTRY_BYTES.ilog2().into());
    let (index, _) = shifted.or(dag.as_with(scaled, Op::Mul).filter(|&(_, factor)| factor == ENTRY_BYTES))?;
    Some(Lookup { start: start.into(), index })
}

/// The entries from `start` on, for as long as they lead to the noted targets. They count from their function's start.
fn entries(t: &Translator, start: u64, noted: &[usize]) -> Vec<usize> {
    let first = t.place.index - (t.code.statements[t.place.index].address / INSTRUCTION_BYTES) as usize;
    let (words, _) = t.literals.get(start as usize..).unwrap_or_default().as_chunks();
    let offsets = words.iter().map(|&word| u64::from(u32::from_le_bytes(word)));
    let target = |offset: u64| {
        let index = first + (offset / INSTRUCTION_BYTES) as usize;
        (offset.is_multiple_of(INSTRUCTION_BYTES) && noted.contains(&index)).then_some(index)
    };
    offsets.map_while(target).collect()
}

pub fn translate(t: &mut Translator) -> Translated {
    let offset = t.word()?;
    // What follows takes the jump's own address away again.
    t.skip_operands();
    let instruction = t.instruction;
    let lacking = || {
        instruction
            .error("the listing lacks this jump's table")
            .about(Topic::Omission)
            .with_help("`nvdisasm` without `-c`, or the cubin, has it")
    };
    let noted: Option<Vec<usize>> = labels(instruction).map(|label| t.code.labels.get(label).copied()).collect();
    let noted = noted.filter(|it| !it.is_empty()).ok_or_else(lacking)?;
    let Lookup { start, index } = lookup(t, offset).filter(|_| t.guard == Dag::TRUE).ok_or_else(|| t.unsupported())?;
    let clamp = t.flow.dag.as_with(index, Op::Min(Sign::Unsigned));
    let length = clamp.map_or(t.flow.dag.possible_bits(index), |(_, last)| last) as usize + 1;
    let mut targets = match t.literals {
        // With as many targets as entries none is repeated, and they are noted in order.
        [] if length == noted.len() => noted.clone(),
        [] => return Err(lacking()),
        _ => entries(t, start, &noted),
    };
    targets.truncate(length);
    let is_whole = match clamp {
        Some(_) => targets.len() == length,
        None => noted.iter().all(|it| targets.contains(it)),
    };
    if !is_whole {
        return Err(instruction.error("this jump's table does not agree with its targets"));
    }
    // The graph's table takes its last edge for any index past the end, so it needs no clamp.
    let selector = Some(clamp.map_or(index, |(unclamped, _)| unclamped));
    let targets = targets.into_iter().map(|index| t.block_at(Place { index, ..t.place })).collect();
    t.exit = Some(Exit { selector, targets });
    Ok(())
}

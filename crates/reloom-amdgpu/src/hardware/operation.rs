//! An instruction as the hardware issues it: its unit, its registers and its counters.

use reloom_ir::Diagnostic;
use smallvec::SmallVec;

use super::target::{Generation, Queue};
use crate::listing::{Instruction, Register, Value, integer};
use crate::program::{destinations, writes_unnamed_vcc};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// With branches, waits and messages.
    Scalar,
    ScalarMemory,
    Vector,
    VectorMemory,
    Shared,
}

pub struct Operation<'a> {
    pub instruction: &'a Instruction<'a>,
    pub unit: Unit,
    pub reads: SmallVec<[Register; 8]>,
    pub writes: SmallVec<[Register; 4]>,
    /// Those that it joins. A flat access may go either way, so it joins two.
    pub queues: &'static [Queue],
    /// Each counter that it waits for, and how many operations may be left on that.
    pub waits: SmallVec<[(&'static str, u32); 2]>,
}

impl<'a> Operation<'a> {
    pub fn new(instruction: &'a Instruction<'a>, generation: &Generation) -> Self {
        let (mut reads, mut writes) = (SmallVec::new(), SmallVec::new());
        for part in instruction.parts() {
            let (results, sources) = part.operands.split_at(destinations(part).min(part.operands.len()));
            let has = |words: &[&str]| words.iter().any(|it| part.opcode.contains(it));
            let updates = has(&["mac_", "acc_", "v_swap", "s_addk", "s_mulk", "s_bitset"]);
            writes.extend(results.iter().flat_map(|it| it.registers()));
            reads.extend(results.iter().filter(|_| updates).chain(sources).flat_map(|it| it.registers()));
            // The short encodings may leave `VCC` unnamed.
            let takes_mask = part.opcode.starts_with("v_") && has(&["cndmask", "_co_ci_"]);
            let reads_vcc = takes_mask && sources.len() == 2 || has(&["v_div_fmas", "s_cbranch_vcc"]);
            reads
                .extend(reads_vcc.then_some(Register::VCC).into_iter().chain(has(&["movrel"]).then_some(Register::M0)));
            writes.extend(writes_unnamed_vcc(part).then_some(Register::VCC));
            writes.extend(has(&["v_cmpx", "saveexec"]).then_some(Register::EXEC));
        }
        let (family, name) = instruction.opcode.split_once('_').unwrap_or_default();
        let returns = destinations(instruction) > 0;
        let (unit, queues): (_, &[Queue]) = match family {
            "s" if name.starts_with("load") => (Unit::ScalarMemory, &[Queue::Scalar]),
            "s" => (Unit::Scalar, &[]),
            "v" => (Unit::Vector, &[]),
            "ds" => (Unit::Shared, &[Queue::Shared]),
            "buffer" => (Unit::VectorMemory, &[]),
            "flat" if returns => (Unit::VectorMemory, &[Queue::VectorLoad, Queue::Shared]),
            "flat" => (Unit::VectorMemory, &[Queue::VectorStore, Queue::Shared]),
            _ if returns || name == "inv" => (Unit::VectorMemory, &[Queue::VectorLoad]),
            _ => (Unit::VectorMemory, &[Queue::VectorStore]),
        };
        Self { instruction, unit, reads, writes, queues, waits: waits(instruction, generation) }
    }

    pub fn opcode(&self) -> &'a str {
        self.instruction.opcode
    }

    pub fn line(&self) -> u32 {
        self.instruction.position.line
    }

    pub fn starts_with(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.opcode().starts_with(start))
    }

    pub fn error(&self, message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        self.instruction.error(message).with_help(help)
    }
}

fn waits(instruction: &Instruction, generation: &Generation) -> SmallVec<[(&'static str, u32); 2]> {
    let Some(&(_, fields)) = generation.waits.iter().find(|&&(opcode, _)| opcode == instruction.opcode) else {
        return SmallVec::new();
    };
    let names =
        instruction.operands.iter().filter_map(|it| if let Value::Name(name) = it.value { Some(name) } else { None });
    let words = names.chain(instruction.modifiers.iter().map(|&(name, _)| name)).flat_map(|it| it.split('&'));
    let count = |&(counter, first, width): &(&'static str, u32, u32)| {
        let named = |word: &str| integer(word.strip_prefix(counter)?.strip_prefix('(')?.strip_suffix(')')?.trim());
        let field = |bits: i64| match (counter, width) {
            // CDNA has two more bits of this count at the top.
            ("vmcnt", 4) => bits & 15 | (bits >> 14 & 3) << 4,
            _ => bits >> first & ((1 << width) - 1),
        };
        let count = match instruction.operands.last().map(|it| it.value) {
            _ if width == 0 => 0,
            // The count is then added to a register's.
            _ if instruction.register(0).is_some() => return None,
            Some(Value::Integer(bits)) => field(bits),
            // A counter that is not named has the largest count that its field holds, and LLVM relies on that wait.
            _ => words.clone().filter_map(named).next_back().unwrap_or(field(-1)),
        };
        Some((counter, count.try_into().ok()?))
    };
    fields.iter().filter_map(count).collect()
}

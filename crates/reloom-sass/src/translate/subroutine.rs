//! Inlines subroutines that have no branches, and restores those that are ptxas's 16-bit and 64-bit division.
//!
//! Each copy of such a routine takes its operands in different registers, and some listings do not name it. So a routine
//! that estimates a reciprocal is run on sample operands, to see which registers hold what.

use std::ops::Range;

use reloom_ir::{Op, Sign, Type, eval};
use rustc_hash::FxHashMap;

use super::{Translated, Translator};
use crate::listing::{File, Register};
use reloom_flow::{Dag, Id, Stage, Substitution};

const MAX_INSTRUCTIONS: usize = 256;

/// Dividends and divisors, of both signs and many sizes at either width.
const SAMPLES: [(u64, u64); 8] = [
    (0x1234_5678_9abc_7ef1, 0x0000_0003_0000_0107),
    (0xfedc_ba98_7654_b210, 0x0000_0000_0001_0013),
    (0x7fff_ffff_ffff_7fff, 0xffff_ffff_ffff_fff5),
    (0x8000_0000_0001_8001, 0xf123_4567_89ab_fdef),
    (0xffff_ffff_ffff_ffff, 0x0000_0000_0000_0001),
    (0x0000_0000_0000_0005, 0x4000_0000_0000_4007),
    (0x0000_0001_0000_0400, 0x0000_0001_0000_0400),
    (0xc000_0000_ffff_c123, 0x0123_0000_ffff_0033),
];

/// The instructions from `entry` to its return, if none of them is a jump or the target of one.
pub fn straight(t: &Translator, entry: usize) -> Option<Range<usize>> {
    let is_jump = |opcode| matches!(opcode, "RET" | "BRA" | "BRX" | "BRXU" | "CALL" | "EXIT" | "BPT");
    let end = entry + t.instructions[entry..].iter().take(MAX_INSTRUCTIONS).position(|it| is_jump(it.opcode))?;
    let last = &t.instructions[end];
    let is_return = last.opcode == "RET" && last.guard.is_none() && last.operands.len() <= 2;
    (is_return && (entry + 1..=end).all(|index| !t.leaders.contains(&index))).then_some(entry..end)
}

/// The call's own modifiers and operands must all have been taken.
pub fn inline(t: &mut Translator, body: Range<usize>) -> Translated {
    t.require(t.modifiers.is_empty() && t.peek().is_none())?;
    let division = find_division(t, &body)?;
    let restored = division.map(|division| division.results(t));
    run(t, body)?;
    restored.into_iter().flatten().for_each(|(register, value)| t.write(register, value));
    Ok(())
}

fn run(t: &mut Translator, body: Range<usize>) -> Translated {
    let (call, place) = (t.instruction, t.place);
    for index in body {
        (t.instruction, t.place.index) = (&t.instructions[index], index);
        t.translate_instruction()?;
    }
    (t.instruction, t.place, t.guard) = (call, place, Dag::TRUE);
    t.skip_operands();
    Ok(())
}

struct Division {
    ty: Type,
    /// The words of the dividend and then of the divisor.
    inputs: Vec<Register>,
    /// Each register that ends up holding this word of this operation.
    outputs: Vec<(Register, Op, u32)>,
}

impl Division {
    fn results(&self, t: &mut Translator) -> Vec<(Register, Id)> {
        let words: Vec<Id> = self.inputs.iter().map(|&register| t.read(register)).collect();
        let dag = t.dag();
        let operands = match words[..] {
            [a, b, c, d] => [dag.pack(a, b), dag.pack(c, d)],
            _ => [dag.low(words[0]), dag.low(words[1])],
        };
        let result = |&(register, op, word): &(Register, Op, u32)| {
            let whole = dag.apply(op, &operands);
            let word = if self.ty == Type::I64 { dag.part(whole, word * 32, Type::I32) } else { whole };
            (register, dag.resize(word, Type::I32, sign_of(op)))
        };
        self.outputs.iter().map(result).collect()
    }
}

fn sign_of(op: Op) -> Sign {
    if matches!(op, Op::Div(Sign::Signed) | Op::Rem(Sign::Signed)) { Sign::Signed } else { Sign::Unsigned }
}

fn find_division(t: &mut Translator, body: &Range<usize>) -> Translated<Option<Division>> {
    let instructions = &t.instructions[body.clone()];
    let has = |opcode, modifiers: &[&str]| {
        instructions.iter().any(|it| it.opcode == opcode && it.modifiers.iter().any(|it| modifiers.contains(it)))
    };
    let ty = match (has("MUFU", &["RCP"]), has("I2F", &["U64"]), has("I2F", &["U16", "S16"])) {
        (true, true, _) => Type::I64,
        (true, _, true) => Type::I16,
        _ => return Ok(None),
    };
    let sign = if has("I2F", &["S16"]) || instructions.iter().any(|it| it.opcode == "IABS") {
        Sign::Signed
    } else {
        Sign::Unsigned
    };
    // On 16 bits a signed routine also divides unsigned samples, since they fit in its words.
    let signs = if ty == Type::I16 { &[sign][..] } else { &[Sign::Signed, Sign::Unsigned] };
    // In a block that nothing reaches, each register that the routine reads is a phi of its own.
    let (block, known_phis) = (t.block, t.open_phis.len());
    t.block = t.flow.block();
    run(t, body.clone())?;
    let scratch = std::mem::replace(&mut t.block, block);
    let read = t.open_phis.split_off(known_phis).into_iter().zip(&t.flow.blocks[scratch].phis);
    let read: FxHashMap<Id, Register> = read.map(|((_, register, _), &(_, id))| (id, register)).collect();
    let general = (0..255).map(Register::general).filter_map(|it| Some((it, *t.held.get(&(scratch, it))?)));
    let written: Vec<(Register, Id)> = general.filter(|(_, id)| !read.contains_key(id)).collect();
    let mut inputs: Vec<(Id, Register)> =
        read.into_iter().filter(|it| matches!(it.1.file, File::General | File::Uniform)).collect();
    inputs.sort_unstable_by_key(|input| input.0);
    let count = if ty == Type::I64 { 4 } else { 2 };
    if !t.flow.blocks[scratch].steps.is_empty() || inputs.len() > count + 2 {
        return Ok(None);
    }
    let dag = t.dag();
    dag.enter(Stage::Probing);
    let found = arrangements(&inputs, count).into_iter().find_map(|inputs| probe(dag, ty, signs, &inputs, &written));
    dag.enter(Stage::Reading);
    Ok(found)
}

/// Every ordered choice of `count` items.
fn arrangements<T: Copy + PartialEq>(items: &[T], count: usize) -> Vec<Vec<T>> {
    (0..count).fold(vec![Vec::new()], |shorter, _| {
        let longer = |start: &Vec<T>| -> Vec<Vec<T>> {
            items.iter().filter(|item| !start.contains(item)).map(|&item| [start, &[item][..]].concat()).collect()
        };
        shorter.iter().flat_map(longer).collect()
    })
}

fn probe(
    dag: &mut Dag,
    ty: Type,
    signs: &[Sign],
    inputs: &[(Id, Register)],
    written: &[(Register, Id)],
) -> Option<Division> {
    let words = inputs.len() as u32 / 2;
    let ops = signs.iter().flat_map(|&sign| [Op::Div(sign), Op::Rem(sign)]);
    let word_of = |bits: u64, op, word: u32| (ty.number(bits, sign_of(op)) >> (32 * word)) as u32;
    let mut outputs = Vec::new();
    for op in ops {
        let mut matching: Vec<_> = (0..words).flat_map(|word| written.iter().map(move |&it| (it, word))).collect();
        for (a, b) in SAMPLES.map(|(a, b)| (a & ty.mask(), b & ty.mask())) {
            let mut sample = Substitution::default();
            for (index, &(id, _)) in (0..).zip(inputs) {
                sample.insert(id, dag.word(word_of(if index < words { a } else { b }, op, index % words)));
            }
            let expected = eval::eval(op, ty, ty, [a, b, 0])?;
            matching.retain(|&((_, id), word)| {
                let found = sample.apply(dag, id);
                dag.constant_of(found)
                    .is_some_and(|bits| (bits ^ u64::from(word_of(expected, op, word))) & ty.mask() == 0)
            });
        }
        if (0..words).all(|word| matching.iter().any(|it| it.1 == word)) {
            outputs.extend(matching.into_iter().map(|((register, _), word)| (register, op, word)));
        }
    }
    (!outputs.is_empty()).then(|| Division { ty, inputs: inputs.iter().map(|input| input.1).collect(), outputs })
}

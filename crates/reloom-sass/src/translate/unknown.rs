//! Stands in for an instruction that is not understood, so that the rest can be read and one refusal can name them all.

use reloom_flow::Id;
use reloom_ir::{Assembly, Effect, Reach, Type};

use super::Translator;
use crate::listing::{Instruction, Register};

/// How many registers its result may fill: a warp group's accumulators go by its shape, and `.x32` by that number.
fn width(instruction: &Instruction) -> u16 {
    let of = |modifier: &&str| match modifier.split('x').collect::<Vec<_>>()[..] {
        ["", count] => count.parse().ok(),
        [_, columns, _] => {
            Some(columns.parse::<u16>().ok()? / if instruction.modifiers.contains(&"F16") { 4 } else { 2 })
        }
        _ => None,
    };
    instruction.modifiers.iter().find_map(of).unwrap_or(instruction.words()).clamp(1, 128)
}

/// It is taken to write its first register and any predicates before that, and to read every other that it names.
pub fn stand_in(t: &mut Translator) {
    let instruction = t.instruction;
    let leading = instruction.operands.iter().map_while(|it| it.register().filter(|_| !it.inverted && !it.negated));
    let predicates = leading.clone().take_while(|it| it.is_predicate()).count();
    let has_others = instruction.operands.len() > 1;
    let written: Vec<Register> = leading.take(predicates + usize::from(has_others)).collect();
    let words = |it: &Register| if it.is_predicate() { 1 } else { width(instruction) };
    let all_of = |first: &Register| (0..words(first)).map(|word| first.plus(word)).collect::<Vec<_>>();
    let results: Vec<Register> =
        written.iter().filter(|it| !it.is_fixed()).flat_map(all_of).take(u8::MAX.into()).collect();
    let (mut spellings, mut operands) = (Vec::new(), Vec::<Id>::new());
    let name = |first: usize, count: usize| match count {
        1 => format!("%{first}"),
        _ => format!("%{first}..%{}", first + count - 1),
    };
    for (index, operand) in instruction.operands.iter().enumerate() {
        if let Some(register) = written.get(index) {
            let first = results.iter().position(|it| it == register);
            spellings.push(first.map_or("_".into(), |first| name(first, words(register).into())));
            continue;
        }
        let mut spelling = String::new();
        for piece in
            operand.text.replace(".reuse", "").split_inclusive(|it: char| !it.is_ascii_alphanumeric() && it != '_')
        {
            let word = piece.trim_end_matches(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            let Some(register) = Register::parse(word).filter(|it| !it.is_fixed()) else {
                spelling += piece;
                continue;
            };
            // An accumulator is as wide as the result, and `R2.64` is a pair.
            let (first, is_pair) = (results.len() + operands.len(), operand.text.contains(&format!("{word}.64")));
            if written.contains(&register) && words(&register) > 4 {
                operands.extend(all_of(&register).into_iter().map(|it| t.read(it)));
            } else {
                operands
                    .push(t.read_as(register, if is_pair && !register.is_predicate() { Type::I64 } else { Type::I32 }));
            }
            spelling += &(name(first, results.len() + operands.len() - first) + &piece[word.len()..]);
        }
        spellings.push(spelling);
    }
    let template = format!("{} {}", instruction.mnemonic(), spellings.join(", ")).trim_end().into();
    let types: Vec<Type> = results.iter().map(|it| it.ty()).collect();
    let assembly = Assembly { template, reach: Reach::Unknown };
    let values = t.effect(Effect::Assembly(Box::new(assembly)), &types, &operands);
    results.into_iter().zip(values).for_each(|(register, value)| t.write(register, value));
}

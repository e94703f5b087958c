//! Places the instructions that a reader dissolved, by the registers that the text names.
//!
//! Such are copies, loads of parameters, and the steps of a division in SASS. The text is read as if it had no jumps.

use std::collections::{BTreeSet, HashMap};

use super::{Destinations, Users};
use crate::input::code_of;
use crate::{Form, InputLine};

/// How many registers an operand of SASS takes that names only the first: as its result, and as a source.
fn widths(instruction: &str) -> [u32; 2] {
    let mut parts = instruction.split_whitespace().next().unwrap_or_default().split('.');
    let (opcode, modifiers) = (parts.next().unwrap_or_default(), parts.collect::<Vec<_>>());
    let of_type = |name: &&str| if name.ends_with("64") { 2 } else { 1 };
    let typed = |kinds: &[char]| {
        modifiers.iter().find(|it| it.starts_with(kinds) && it.ends_with(char::is_numeric)).map_or(1, of_type)
    };
    match opcode {
        "DADD" | "DMUL" | "DFMA" | "DMNMX" | "DSETP" => [2, 2],
        "F2F" => [modifiers.first().map_or(1, of_type), modifiers.get(1).map_or(1, of_type)],
        "F2I" => [typed(&['S', 'U']), typed(&['F'])],
        "I2F" => [typed(&['F']), typed(&['S', 'U'])],
        "FRND" => [typed(&['F']); 2],
        _ if modifiers.contains(&"128") => [4, 4],
        _ if modifiers.contains(&"64") => [2, 2],
        _ => [1, 1],
    }
}

/// `width` does not hold for a predicate or inside an address.
fn registers(text: &str, width: u32) -> impl Iterator<Item = String> {
    let words = text.split_inclusive(['[', ']']).flat_map(move |piece| {
        let width = if piece.ends_with(']') { 1 } else { width };
        piece
            .split(|it: char| !(it.is_ascii_alphanumeric() || matches!(it, '%' | '_' | '.')))
            .map(move |it| (it, width))
    });
    words.flat_map(|(word, width)| {
        let (name, suffix) = word.split_once('.').unwrap_or((word, ""));
        let bank = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let number = name[bank.len()..].parse::<u32>().ok().filter(|_| matches!(bank, "R" | "UR" | "P" | "UP"));
        // `R8.64` is the pair of `R8` and `R9`.
        let count = if bank.ends_with('P') { 1 } else { width.max(if suffix == "64" { 2 } else { 1 }) };
        let upper = (1..count).filter_map(move |at| Some(format!("{bank}{}", number?.saturating_add(at))));
        (name.starts_with('%') || number.is_some()).then(|| name.to_owned()).into_iter().chain(upper)
    })
}

pub(super) fn place(input: &[InputLine], form: Form, destinations: &mut Destinations) {
    let mut users: HashMap<String, Users> = HashMap::new();
    let mut following = None;
    for line in input.iter().rev().filter(|line| line.is_instruction) {
        let code = code_of(&line.text, form);
        let (guard, rest) =
            code.split_once(char::is_whitespace).filter(|(first, _)| first.starts_with('@')).unwrap_or(("", code));
        let operands = rest.trim_start().split_once(char::is_whitespace).map_or("", |(_, operands)| operands);
        let first = operands.split_once(',').filter(|(first, _)| !first.contains('['));
        let (written, read) = first.unwrap_or(("", operands));
        let [result_width, source_width] = widths(rest);
        let mut nearest = BTreeSet::new();
        for register in registers(written, result_width) {
            nearest.extend(users.get(&register).into_iter().flat_map(Users::nearest));
            if guard.is_empty() {
                users.remove(&register);
            }
        }
        // A branch or a call goes with the code that follows it.
        if rest.starts_with("CALL") || !guard.is_empty() && rest.trim_start().to_lowercase().starts_with("bra") {
            nearest.extend(following.and_then(|it| destinations.get(&it)).into_iter().flatten());
        }
        let kept = destinations.get(&line.number);
        for register in registers(guard, 1).chain(registers(read, source_width)) {
            users.entry(register).or_default().add(kept.unwrap_or(&nearest), kept.is_none());
        }
        if kept.is_none() && !nearest.is_empty() {
            destinations.insert(line.number, nearest);
        }
        following = destinations.contains_key(&line.number).then_some(line.number).or(following);
    }
}

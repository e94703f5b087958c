//! Places the instructions that a reader dissolved, by the registers that the text names.
//!
//! Such are copies, loads of parameters, and the steps of a division in SASS. The text is read as if it had no jumps.

use std::collections::{BTreeSet, HashMap};

use super::{Destinations, Users};
use crate::input::code_of;
use crate::{Form, InputLine};

fn registers(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|it: char| !(it.is_ascii_alphanumeric() || matches!(it, '%' | '_' | '.')));
    words.flat_map(|word| {
        let (name, suffix) = word.split_once('.').unwrap_or((word, ""));
        let bank = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let number = name[bank.len()..].parse::<u32>().ok().filter(|_| matches!(bank, "R" | "UR" | "P" | "UP"));
        // `R8.64` is the pair of `R8` and `R9`.
        let upper = number.filter(|_| suffix == "64").map(|it| format!("{bank}{}", it.saturating_add(1)));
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
        let mut nearest = BTreeSet::new();
        for register in registers(written) {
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
        for register in registers(guard).chain(registers(read)) {
            users.entry(register).or_default().add(kept.unwrap_or(&nearest), kept.is_none());
        }
        if kept.is_none() && !nearest.is_empty() {
            destinations.insert(line.number, nearest);
        }
        following = destinations.contains_key(&line.number).then_some(line.number).or(following);
    }
}

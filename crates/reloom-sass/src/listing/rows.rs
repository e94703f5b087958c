//! The lines of a debugger and of a profiler, which give each instruction the address at which it was loaded.
//!
//! cuda-gdb prints `=> 0x7f2200004c10 <+16>: S2R R0, SR_TID.X`, and Nsight Compute's source page as CSV
//! `"0x7f2200004c10","S2R R0, SR_TID.X","1"`. Both name a function as its source does.

use csv_core::{ReadRecordResult, Reader};

use super::integer;

pub struct Row<'a> {
    pub instruction: &'a str,
    pub loaded_at: u64,
    /// From the start of its function.
    pub offset: Option<u64>,
}

fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// The cells of a line of CSV, as far as each stands in it unchanged.
fn cells(line: &str) -> Vec<&str> {
    let (mut reader, mut bytes, mut ends) = (Reader::new(), vec![0; line.len()], vec![0; line.len() + 1]);
    let (_, _, written, mut count) = reader.read_record(line.as_bytes(), &mut bytes, &mut ends);
    let (result, .., last) = reader.read_record(&[], &mut bytes[written..], &mut ends[count..]);
    count += if result == ReadRecordResult::Record { last } else { 0 };
    let (mut start, mut rest) = (0, line);
    let borrow = |&end: &usize| {
        let cell = str::from_utf8(&bytes[std::mem::replace(&mut start, end)..end]).ok()?;
        let (found, after) = rest[rest.find(cell)?..].split_at(cell.len());
        rest = after;
        Some(found.trim())
    };
    ends[..count].iter().map_while(borrow).collect()
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.strip_prefix("=>").or(line.strip_prefix("*>")).unwrap_or(line).trim_start();
        if !line.starts_with("0x") && !line.starts_with("\"0x") {
            return None;
        }
        Self::of_debugger(line).or_else(|| match cells(line)[..] {
            [first, instruction, ..] => Some(Self { instruction, loaded_at: address(first)?, offset: None }),
            _ => None,
        })
    }

    fn of_debugger(line: &'a str) -> Option<Self> {
        let (first, rest) = line.split_once(" <")?;
        let (place, instruction) = rest.split_once(">:")?;
        let offset = place.rsplit_once('+').map_or(Some(0), |(_, number)| integer(number))?;
        Some(Self { instruction: instruction.trim(), loaded_at: address(first)?, offset: Some(offset as u64) })
    }
}

/// The name of the function that this line starts.
pub fn heading(line: &str) -> Option<&str> {
    let declaration = match line.strip_prefix("Dump of assembler code for function ") {
        Some(rest) => rest.strip_suffix(':')?,
        None if line.trim_start_matches('"').starts_with("Kernel Name") => cells(line).get(1)?,
        None => return None,
    };
    Some(declared_name(declaration))
}

/// `scale` of `void ns::scale<float>(float *, int)`. A symbol stays as it is.
pub fn declared_name(declaration: &str) -> &str {
    let head = reloom_mangling::split_signature(declaration).map_or(declaration, |(head, _)| head);
    let mut depth = 0;
    let is_argument = |it: char| {
        depth += i32::from(it == '>') - i32::from(it == '<');
        depth > 0 || it == '<'
    };
    let plain = head.trim_end_matches(is_argument);
    plain.rsplit([' ', ':']).next().unwrap_or(plain)
}

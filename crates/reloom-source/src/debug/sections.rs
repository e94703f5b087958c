//! The bytes of the debugging sections, which PTX spells out as directives.

use std::collections::BTreeMap;

/// What stands for the address of a function's frame. Every other address is 1, since a pair of zeros ends a list.
pub const FRAME: u64 = 2;

#[derive(Default)]
pub struct Sections<'t> {
    bytes: BTreeMap<&'t str, Vec<u8>>,
    /// Each label's offset in its section.
    labels: BTreeMap<&'t str, u64>,
}

impl<'t> Sections<'t> {
    pub fn insert(&mut self, name: &'t str, bytes: Vec<u8>) {
        self.bytes.insert(name, bytes);
    }

    pub fn get(&self, name: &str) -> &[u8] {
        self.bytes.get(name).map_or(&[], |it| it)
    }

    /// The string at a label in `.debug_str`.
    pub fn string(&self, label: &str) -> Option<&str> {
        let rest = self.get(".debug_str").get(usize::try_from(self.evaluate(label)?).ok()?..)?;
        std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
    }

    /// A label may be used before it is defined, so the first pass only finds them.
    pub fn assemble(lines: &[(u32, &'t str)]) -> Result<Self, String> {
        let mut this = Self::default();
        for _ in 0..2 {
            this.bytes.clear();
            let mut section = None;
            for &(number, line) in lines {
                match (line.strip_prefix(".section"), section) {
                    (Some(rest), _) => section = rest.split_whitespace().next(),
                    (_, Some(name)) => this.add(name, line).ok_or_else(|| format!("line {number} is no data"))?,
                    _ => {}
                }
                section = section.filter(|_| !line.ends_with('}'));
            }
        }
        Ok(this)
    }

    fn add(&mut self, section: &'t str, line: &'t str) -> Option<()> {
        let line = line.trim_matches(['{', '}']).trim();
        if let Some(label) = line.strip_suffix(':') {
            self.labels.insert(label, self.get(section).len() as u64);
        } else if !line.is_empty() {
            let (directive, values) = line.split_once(char::is_whitespace)?;
            let width = 1 << [".b8", ".b16", ".b32", ".b64"].iter().position(|it| *it == directive)?;
            for value in values.split(',') {
                let bytes = self.evaluate(value)?.to_le_bytes();
                self.bytes.entry(section).or_default().extend(&bytes[..width]);
            }
        }
        Some(())
    }

    /// A number, a name, or the sum or the difference of two.
    fn evaluate(&self, text: &str) -> Option<u64> {
        let term = |text: &str| match text.trim() {
            "" => Some(0),
            hex if let Some(digits) = hex.strip_prefix("0x") => u64::from_str_radix(digits, 16).ok(),
            decimal if decimal.starts_with(|it: char| it.is_ascii_digit()) => decimal.parse().ok(),
            section if section.starts_with(".debug_") => Some(0),
            frame if frame.starts_with("__local_depot") => Some(FRAME),
            name => Some(self.labels.get(name).copied().unwrap_or(1)),
        };
        match (text.split_once('+'), text.split_once('-')) {
            (Some((a, b)), _) => Some(term(a)?.wrapping_add(term(b)?)),
            (_, Some((a, b))) => Some(term(a)?.wrapping_sub(term(b)?)),
            _ => term(text),
        }
    }
}

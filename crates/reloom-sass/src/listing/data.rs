//! Assembles a data section's directives back into bytes, objects and relocations.

use rustc_hash::FxHashMap;

use super::{Code, INSTRUCTION_BYTES, integer};

const MAX_GAP_BYTES: u64 = 1 << 26;

/// Counts the bytes of a listing's data that its text does not spell out.
#[derive(Default)]
pub struct Gaps(u64);

impl Gaps {
    fn add(&mut self, bytes: u64, section: &str) -> Result<(), String> {
        self.0 = self.0.saturating_add(bytes);
        match self.0 > MAX_GAP_BYTES {
            true => Err(format!("`{section}` is past the limit of 64 MiB of gaps a file")),
            false => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Section<'a> {
    pub name: &'a str,
    pub line: u32,
    pub size: u64,
    pub align: u32,
    /// Its first bytes; the rest is zero.
    pub bytes: Vec<u8>,
    pub objects: Vec<Object<'a>>,
    pub references: Vec<Reference<'a>>,
    labels: FxHashMap<&'a str, u64>,
    /// `(name, size)` as each `.size` directive gives them.
    sizes: Vec<(&'a str, &'a str)>,
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub name: &'a str,
    pub offset: u64,
    pub size: u64,
}

/// A value that is an expression of symbols.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub offset: u64,
    pub width: usize,
    text: &'a str,
}

impl<'a> Reference<'a> {
    /// `(symbol, addend)`, if it is an address such as `fun@R_CUDA_G64((table + 0x4))`.
    pub fn address(&self) -> Option<(&'a str, i64)> {
        let text = self.text.strip_prefix("fun@R_CUDA_G64").unwrap_or(self.text).trim_matches(['(', ')']);
        let (name, addend) = match text.split_once(" + ") {
            Some((name, addend)) => (name, integer(addend)?),
            None => (text, 0),
        };
        (self.width == 8 && !name.contains(['@', ' ', '('])).then_some((name, addend))
    }
}

impl<'a> Section<'a> {
    pub fn new(name: &'a str, line: u32) -> Self {
        Self { name, line, align: 1, ..Self::default() }
    }

    /// Says whether the line is a directive or a label.
    pub fn line(&mut self, word: &'a str, rest: &'a str, gaps: &mut Gaps) -> Result<bool, String> {
        let count = || integer(rest).and_then(|it| u32::try_from(it).ok()).ok_or(format!("`{rest}` is not a size"));
        match word {
            ".byte" => self.values(1, rest, gaps)?,
            ".short" => self.values(2, rest, gaps)?,
            ".word" => self.values(4, rest, gaps)?,
            ".dword" => self.values(8, rest, gaps)?,
            ".zero" => self.size += u64::from(count()?),
            ".align" => {
                let align = count()?.clamp(1, 1 << 16).next_power_of_two();
                self.align = self.align.max(align);
                self.size = self.size.next_multiple_of(align.into());
            }
            // A shared variable's has its alignment too.
            ".size" => self.sizes.extend(rest.split(',').next().zip(rest.split(',').nth(1))),
            _ => match word.strip_suffix(':').filter(|_| rest.is_empty()) {
                Some(label) => drop(self.labels.insert(label, self.size)),
                None if word.strip_prefix('.').is_some_and(|name| name.starts_with(char::is_alphanumeric)) => {
                    return Err(format!("`{word}` is not supported in data"));
                }
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    fn values(&mut self, width: usize, list: &'a str, gaps: &mut Gaps) -> Result<(), String> {
        gaps.add(self.size - self.bytes.len() as u64, self.name)?;
        self.bytes.resize(self.size as usize, 0);
        for text in list.split(',').map(str::trim) {
            let is_expression = text.contains('@') || text.starts_with(|first: char| !first.is_ascii_digit());
            if integer(text).is_none() && (width == 1 || !is_expression) {
                return Err(format!("`{text}` is not a number"));
            }
            let value = integer(text).unwrap_or_else(|| {
                self.references.push(Reference { offset: self.size, width, text });
                0
            });
            self.bytes.extend(&value.to_le_bytes()[..width]);
            self.size += width as u64;
        }
        Ok(())
    }

    /// A number, or the distance between two labels.
    fn evaluate(&self, text: &str) -> Option<u64> {
        let text = text.trim().trim_matches(['(', ')']);
        match text.split_once(" - ") {
            Some((end, start)) => self.labels.get(end)?.checked_sub(*self.labels.get(start)?),
            None => integer(text).map(|size| size as u64),
        }
    }

    pub fn finish(&mut self, gaps: &mut Gaps) -> Result<(), String> {
        for reference in std::mem::take(&mut self.references) {
            match self.evaluate(reference.text) {
                Some(value) => self.bytes[reference.offset as usize..][..reference.width]
                    .copy_from_slice(&value.to_le_bytes()[..reference.width]),
                None => self.references.push(reference),
            }
        }
        for &(name, size) in &self.sizes {
            match (self.labels.get(name), self.evaluate(size)) {
                // The symbols that nothing here defines are listed after the last section.
                (None, Some(_)) | (_, Some(0)) => {}
                (Some(&offset), Some(size)) if offset.saturating_add(size) <= self.size => {
                    self.objects.push(Object { name, offset, size });
                }
                _ => return Err(format!("`{}` ends before `{name}` does", self.name)),
            }
        }
        self.objects.sort_by_key(|object| object.offset);
        // Objects that overlap each get a copy.
        let copied: u64 = self.objects.iter().map(|it| self.slice(it.offset, it.size).len() as u64).sum();
        gaps.add(copied.saturating_sub(self.bytes.len() as u64), self.name)
    }

    /// Its first `limit` bytes at most, with the offset of each label of `code` that it names.
    pub fn with_labels(&self, code: &Code, limit: usize) -> Vec<u8> {
        let mut bytes = self.slice(0, limit as u64).to_vec();
        bytes.resize(self.size.min(limit as u64) as usize, 0);
        for reference in &self.references {
            // `label@srel`, or `(label - .text.function)`.
            let label = reference.text.trim_matches(['(', ')']).split(['@', ' ']).next().unwrap_or_default();
            let place = bytes.get_mut(reference.offset as usize..reference.offset as usize + reference.width);
            if let (Some(&index), Some(place)) = (code.labels.get(label), place) {
                place.copy_from_slice(&(index as u64 * INSTRUCTION_BYTES).to_le_bytes()[..reference.width]);
            }
        }
        bytes
    }

    /// The bytes of this range that the listing spells out.
    pub fn slice(&self, offset: u64, size: u64) -> &[u8] {
        let clamp = |at: u64| at.min(self.bytes.len() as u64) as usize;
        &self.bytes[clamp(offset)..clamp(offset + size)]
    }
}

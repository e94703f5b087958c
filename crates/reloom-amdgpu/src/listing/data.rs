//! Variables, from the directives that fill them.

use super::{Address, integer};

const MAX_BYTES: u64 = 1 << 30;
const MAX_GAP_BYTES: u64 = 1 << 26;

pub struct Object<'a> {
    pub name: &'a str,
    pub address: Option<u64>,
    pub align: u32,
    pub size: u64,
    /// The rest is zero.
    pub bytes: Vec<u8>,
    /// The offsets that hold addresses.
    pub pointers: Vec<(u64, Address<'a>)>,
}

impl<'a> Address<'a> {
    /// Reads `name`, `name+8` or `name-8`.
    pub fn named(text: &'a str) -> Self {
        let at = text.rfind(['+', '-']).unwrap_or(text.len());
        match integer(text[at..].trim_start_matches('+')) {
            Some(offset) => Self::Named(text[..at].trim_matches('"'), offset),
            None => Self::Named(text.trim_matches('"'), 0),
        }
    }
}

impl<'a> Object<'a> {
    pub fn new(name: &'a str, address: Option<u64>, align: u32) -> Self {
        Self { name, address, align, size: 0, bytes: Vec::new(), pointers: Vec::new() }
    }

    /// Reads `name, size, alignment`.
    pub fn common(operands: &'a str) -> Result<Self, String> {
        let mut parts = operands.split(',').map(str::trim);
        let (name, size) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let mut object = Self::new(name, None, parts.next().and_then(integer).unwrap_or(1).clamp(1, 4096) as u32);
        object.extend(".zero", size, &mut 0).map(|_| object)
    }

    /// Says whether the line is data. `gaps` counts the listing's bytes that its text does not spell out.
    pub fn extend(&mut self, directive: &str, operands: &'a str, gaps: &mut u64) -> Result<bool, String> {
        let number = |text: &str| integer(text.trim()).ok_or_else(|| format!("`{}` is not a number", text.trim()));
        let width = match directive {
            ".byte" => 1,
            ".short" | ".hword" | ".2byte" => 2,
            ".long" | ".int" | ".4byte" => 4,
            ".quad" | ".8byte" => 8,
            ".ascii" | ".asciz" | ".string" => {
                let text = operands.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
                self.push(&unescape(text.ok_or("this string is not closed")?), gaps)?;
                return self.grow(u64::from(directive != ".ascii")).map(|()| true);
            }
            ".zero" | ".space" => {
                let (count, byte) = operands.split_once(',').unwrap_or((operands, "0"));
                let (start, count, byte) = (self.size, number(count)? as u64, number(byte)? as u8);
                self.grow(count)?;
                if byte != 0 {
                    self.fill(start, 0, gaps)?;
                    self.fill(self.size, byte, gaps)?;
                }
                return Ok(true);
            }
            ".fill" | ".float" | ".double" | ".octa" | ".incbin" | ".word" => {
                return Err(format!("`{directive}` is not supported in data"));
            }
            _ => return Ok(false),
        };
        for operand in operands.split(',').map(str::trim) {
            if width == 8 && integer(operand).is_none() {
                self.pointers.push((self.size, Address::named(operand)));
                self.push(&[0; 8], gaps)?;
            } else {
                self.push(&number(operand)?.to_le_bytes()[..width], gaps)?;
            }
        }
        Ok(true)
    }

    fn grow(&mut self, count: u64) -> Result<(), String> {
        self.size = self.size.saturating_add(count);
        if self.size > MAX_BYTES {
            Err(format!("`{}` is past the limit of 1 GiB a variable", self.name))
        } else {
            Ok(())
        }
    }

    fn fill(&mut self, end: u64, byte: u8, gaps: &mut u64) -> Result<(), String> {
        *gaps += end - self.bytes.len() as u64;
        if *gaps > MAX_GAP_BYTES {
            return Err(format!("`{}` is past the limit of 64 MiB of gaps a file", self.name));
        }
        self.bytes.resize(end as usize, byte);
        Ok(())
    }

    fn push(&mut self, bytes: &[u8], gaps: &mut u64) -> Result<(), String> {
        self.fill(self.size, 0, gaps)?;
        self.bytes.extend(bytes);
        self.size += bytes.len() as u64;
        Ok(())
    }
}

fn unescape(text: &str) -> Vec<u8> {
    let (mut rest, mut bytes) = (text.bytes().peekable(), Vec::new());
    while let Some(byte) = rest.next() {
        bytes.push(match rest.next_if(|_| byte == b'\\') {
            None => byte,
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(first @ b'0'..=b'7') => {
                let more = std::iter::from_fn(|| rest.next_if(|it| matches!(it, b'0'..=b'7'))).take(2);
                more.fold(first - b'0', |value, digit| value << 3 | (digit - b'0'))
            }
            Some(b'x' | b'X') => {
                let digits = std::iter::from_fn(|| char::from(rest.next_if(u8::is_ascii_hexdigit)?).to_digit(16));
                digits.fold(0, |value: u8, digit| value << 4 | digit as u8)
            }
            Some(other) => other,
        });
    }
    bytes
}

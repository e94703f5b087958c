//! The text that a kernel's `printf` calls make.

use std::fmt;

use fish_printf::Arg;
use reloom_exec::printf::{Call, Value, conversions};
use reloom_ir::Type;

/// Stops a field width from filling the memory.
const MAX_BYTES: usize = 1 << 17;

struct Capped(String);

impl fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// A format that does not suit its arguments comes out as it is.
pub(crate) fn text(call: &Call) -> String {
    // C counts bytes, and the formatter cannot cut a character in two. So it is run twice, with two different ASCII
    // stand-ins for each other byte, and those bytes are where its results differ.
    let bytes = formatted(call, 0x80).zip(formatted(call, 0x81)).map(|(first, second)| {
        first.bytes().zip(second.bytes()).map(|(a, b)| if a == b { a } else { a | 0x80 }).collect::<Vec<u8>>()
    });
    String::from_utf8_lossy(bytes.as_ref().unwrap_or(&call.format)).into_owned()
}

/// `flip` has the bits to change in an argument's bytes that are not ASCII.
fn formatted(call: &Call, flip: u8) -> Option<String> {
    let ascii = |byte: u8| if byte.is_ascii() { byte } else { byte ^ flip };
    let mut arguments: Vec<Arg> = (conversions(&call.format).into_iter().zip(&call.arguments))
        .map(|(letter, argument)| match *argument {
            Value::Text(ref text) => Arg::String(text.iter().map(|&byte| char::from(ascii(byte))).collect()),
            Value::Bits(Type::F64, bits) => Arg::Float(f64::from_bits(bits)),
            Value::Bits(_, bits) if b"aAeEfFgG".contains(&letter) => Arg::Float(f64::from_bits(bits)),
            Value::Bits(ty, bits) if b"di*".contains(&letter) => Arg::SInt(ty.signed(bits), ty.bits() as u8),
            Value::Bits(_, bits) if letter == b'c' => Arg::UInt(ascii(bits as u8).into()),
            Value::Bits(_, bits) => Arg::UInt(bits),
        })
        .collect();
    let (template, mut text) = (String::from_utf8_lossy(&call.format), Capped(String::new()));
    fish_printf::printf_c_locale(&mut text, &*template, &mut arguments).ok().map(|_| text.0)
}

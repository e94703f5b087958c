//! What a call of `printf` leaves behind.

use reloom_ir::Type;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub block: [u32; 3],
    /// The thread's number within its block.
    pub thread: u32,
    pub format: Vec<u8>,
    pub arguments: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bits(Type, u64),
    /// What the pointer of a `%s` led to at the time of the call.
    Text(Vec<u8>),
}

/// The letter of the conversion that takes each argument, with `*` for a width or a precision.
pub fn conversions(format: &[u8]) -> Vec<u8> {
    let (mut letters, mut is_inside) = (Vec::new(), false);
    for &byte in format {
        match byte {
            b'%' => is_inside = !is_inside,
            b'*' if is_inside => letters.push(byte),
            b'h' | b'l' | b'j' | b'z' | b't' | b'L' => {}
            _ if is_inside && byte.is_ascii_alphabetic() => {
                letters.push(byte);
                is_inside = false;
            }
            _ => {}
        }
    }
    letters
}

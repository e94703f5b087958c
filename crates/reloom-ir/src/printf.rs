//! Turns a call of `vprintf`, whose arguments lie in a buffer, back into a `printf` with operands.

use crate::graph::{Builder, Value};
use crate::{Access, Effect, Op, Space, Type};

/// The type of each argument that a format consumes, or `None` if it has a conversion that CUDA does not.
///
/// The format ends at its first zero byte.
pub fn argument_types(format: &[u8]) -> Option<Vec<Type>> {
    Some(conversions(format)?.into_iter().map(|conversion| conversion.1).collect())
}

/// As [`argument_types`], each with the letter or the `*` that asks for it.
pub fn conversions(format: &[u8]) -> Option<Vec<(u8, Type)>> {
    let mut bytes = format.iter().copied().take_while(|&byte| byte != 0);
    let mut types = Vec::new();
    while bytes.any(|byte| byte == b'%') {
        let mut integer = Type::I32;
        loop {
            let letter = bytes.next()?;
            match letter {
                b'%' => {}
                b'c' => types.push((letter, Type::I32)),
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => types.push((letter, integer)),
                b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => types.push((letter, Type::F64)),
                b'p' | b's' => types.push((letter, Type::I64)),
                other => {
                    match other {
                        b'*' => types.push((letter, Type::I32)),
                        b'l' | b'z' | b'j' | b't' => integer = Type::I64,
                        b'0'..=b'9' | b'#' | b' ' | b'+' | b'-' | b'.' | b'h' => {}
                        _ => return None,
                    }
                    continue;
                }
            }
            break;
        }
    }
    Some(types)
}

/// Loads what the format `text` asks for from `buffer`, where each argument is aligned to its size, and prints it.
///
/// Gives the call's result, or adds nothing if the format is not understood.
pub fn expand(builder: &mut Builder, text: &[u8], format: Value, buffer: Value) -> Option<Value> {
    let mut operands = vec![format];
    let mut end = 0u64;
    for ty in argument_types(text)? {
        let offset = end.next_multiple_of(ty.bytes().into());
        end = offset + u64::from(ty.bytes());
        let offset = builder.constant(Type::I64, offset);
        let address = builder.op(Op::Add, Type::I64, &[buffer, offset]);
        operands.extend(builder.effect(Effect::Load(Access::plain(Space::Generic, ty)), &[ty], &[address]));
    }
    Some(builder.effect(Effect::Print, &[Type::I32], &operands)[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_give_their_promoted_types() {
        let types = argument_types(b"%5.2f%% of %*lld, %hhu %s\0 %d");
        assert_eq!(types, Some(vec![Type::F64, Type::I32, Type::I64, Type::I32, Type::I64]));
    }

    #[test]
    fn unknown_and_unfinished_conversions_are_declined() {
        assert_eq!(argument_types(b"%n"), None);
        assert_eq!(argument_types(b"100%"), None);
    }
}

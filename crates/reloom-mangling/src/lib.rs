//! What a mangled C++ symbol says. One that cannot be read is a name like any other, and gives `None`.

mod hip;
pub mod readable;
pub mod reserved;

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
pub use hip::cuda_symbol;

/// A symbol may refer back to its own parts, so that each few bytes double its text.
const MAX_TEXT_BYTES: usize = 1 << 16;

struct Capped(String);

impl fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_TEXT_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

fn text(symbol: &str, options: DemangleOptions) -> Option<String> {
    let (parsed, mut text) = (symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok())??, Capped(String::new()));
    parsed.structured_demangle(&mut text, &options).ok().map(|()| text.0)
}

/// The whole declaration, such as `void ns::scale<float>(float*, int)`.
pub fn demangle(symbol: &str) -> Option<String> {
    text(symbol, DemangleOptions::new())
}

/// The name with any namespaces and template arguments, such as `ns::scale<float>`.
pub fn name(symbol: &str) -> Option<String> {
    text(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// The last word in the name of a `static` function, which nvcc puts in a namespace that is made from its file's path.
pub fn static_name(symbol: &str) -> Option<String> {
    let name = name(symbol).filter(|it| it.starts_with("_INTERNAL_"))?;
    let word = readable::family(&name).rsplit("::").next()?.to_owned();
    word.chars().all(readable::is_word).then_some(word)
}

/// The name of a variable in plain namespaces, such as `ns::gain`, if that alone gives the symbol back.
pub fn qualified_variable(symbol: &str) -> Option<String> {
    let name = demangle(symbol)?;
    let mangled: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
    (symbol == format!("_ZN{mangled}E") && name.contains("::")).then_some(name)
}

/// The text before a declaration's parameter list, and each parameter's.
pub fn split_signature(declaration: &str) -> Option<(&str, Vec<&str>)> {
    let text = declaration.strip_suffix(')')?;
    let (mut depth, mut end, mut parameters) = (0, text.len(), Vec::new());
    for (at, character) in text.char_indices().rev() {
        match character {
            ',' | '(' if depth == 0 => {
                parameters.extend(Some(text[at + 1..end].trim()).filter(|it| !it.is_empty()));
                end = at;
                if character == '(' {
                    parameters.reverse();
                    return Some((&text[..at], parameters));
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
    }
    None
}

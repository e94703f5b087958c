//! Launch files: the JSON that says how to start a kernel.

mod keys;
pub(crate) mod npy;
mod read;
mod write;

use std::io;

use reloom_exec::Element;
use reloom_ir::eval::to_f64;
use reloom_ir::{Position, Type};

use crate::{Diagnostic, Kernel};

const ELEMENTS: [(&str, Element); 12] = [
    ("f16", Element::signed(Type::F16)),
    ("bf16", Element::signed(Type::BF16)),
    ("f32", Element::signed(Type::F32)),
    ("f64", Element::signed(Type::F64)),
    ("i8", Element::signed(Type::I8)),
    ("i16", Element::signed(Type::I16)),
    ("i32", Element::signed(Type::I32)),
    ("i64", Element::signed(Type::I64)),
    ("u8", Element::unsigned(Type::I8)),
    ("u16", Element::unsigned(Type::I16)),
    ("u32", Element::unsigned(Type::I32)),
    ("u64", Element::unsigned(Type::I64)),
];

/// The grid, the block and the arguments of one launch, with the contents of its buffers.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub(crate) kernel: Option<String>,
    pub(crate) inner: reloom_exec::Launch,
}

impl Launch {
    /// Reads a launch file, which diagnostics call `name`. `open` gives the bytes of each `.npy` file that it names.
    pub fn from_json(name: &str, json: &[u8], open: impl Fn(&str) -> io::Result<Vec<u8>>) -> Result<Self, Diagnostic> {
        let (json, _, _) = encoding_rs::UTF_8.decode(json);
        let root = serde_json::from_str(&json).map_err(|error| {
            let text = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let position = Position { line: error.line() as u32, column: error.column() as u32, length: 1 };
            Diagnostic::unusable(format!("the launch is not JSON: {error}")).at(name, position, text)
        })?;
        read::launch(&root, &open).map_err(|problem| Diagnostic::unusable(problem).at(name, Position::default(), ""))
    }

    /// A launch file that needs no other file.
    pub fn to_json(&self) -> String {
        write::launch(self).to_string()
    }

    /// The name of the kernel that it is for, if it says.
    pub fn kernel(&self) -> Option<&str> {
        self.kernel.as_deref()
    }

    /// Refuses a variable that the module of none of these kernels has, since its values would go nowhere.
    pub(crate) fn check_variables(&self, kernels: &[&Kernel]) -> Result<(), Diagnostic> {
        let symbols = || kernels.iter().flat_map(|it| it.module().globals.values()).map(|it| it.name.as_str());
        let mut names = self.inner.variables.iter().map(|(name, _)| name.as_str());
        let Some(unknown) = names.find(|name| symbols().all(|symbol| symbol != *name)) else { return Ok(()) };
        let error = Diagnostic::unusable(format!("the launch fills `{unknown}`, which is not a variable's symbol"));
        let distance = |symbol: &&str| {
            strsim::damerau_levenshtein(&reloom_mangling::name(symbol).unwrap_or(symbol.to_string()), unknown)
        };
        Err(match symbols().min_by_key(distance) {
            Some(nearest) => error.with_help(format!("the nearest is `{nearest}`")),
            None => error,
        })
    }
}

fn element_name(element: Element) -> &'static str {
    ELEMENTS.iter().find(|&&(_, known)| known == element).map_or("u8", |&(name, _)| name)
}

/// The shortest text that reads back as the same value.
pub(crate) fn spell(Element { ty, sign }: Element, bits: u64) -> String {
    match ty {
        Type::F64 => format!("{:?}", to_f64(ty, bits)),
        _ if ty.is_float() => format!("{:?}", to_f64(ty, bits) as f32),
        _ => ty.number(bits, sign).to_string(),
    }
}

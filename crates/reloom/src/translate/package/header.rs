//! `kernels.hpp`. What comes from the input is in it only as an identifier made here, or as an escaped string.

use std::collections::HashSet;

use super::{Entry, Package, Variable};

const TEMPLATE: &str = include_str!("kernels.hpp");
/// The line of the template that the functions replace.
const PLACE: &str = "  // FUNCTIONS\n";
const MAX_NAME_BYTES: usize = 96;

/// Names the header's functions. The same calls in the same order give the same names.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn of_kernel(&mut self, kernel: &Entry) -> String {
        self.fresh("launch", &kernel.name)
    }

    pub fn of_variable(&mut self, variable: &Variable) -> String {
        let symbol = &variable.original_symbol;
        self.fresh("find", &reloom_mangling::demangle(symbol).unwrap_or_else(|| symbol.clone()))
    }

    fn fresh(&mut self, verb: &str, name: &str) -> String {
        let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut wish = format!("{verb}_{}", words.collect::<Vec<_>>().join("_"));
        wish.truncate(MAX_NAME_BYTES);
        let (wish, mut number) = (wish.trim_end_matches('_'), 1);
        let mut name = wish.to_owned();
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{wish}_{number}");
        }
        name
    }
}

fn literal(text: &str) -> String {
    let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || byte == b'_' {
        true => char::from(byte).into(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escaped).collect::<String>())
}

fn launcher(name: &str, module: usize, kernel: &Entry) -> String {
    let (mut parameters, mut addresses) = (String::new(), String::new());
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        let ty = parameter.host_type.clone().unwrap_or_else(|| format!("Bytes<{}>", parameter.size));
        parameters += &format!(", {ty} a{index}");
        addresses += &format!("&a{index}, ");
    }
    format!(
        "  hipError_t {name}(const Launch& how{parameters}) {{\n    void* arguments[] = {{{addresses}nullptr}};\n    \
         return Start{}({module}, {}, how, arguments);\n  }}\n",
        if kernel.is_cooperative { "Cooperative" } else { "" },
        literal(&kernel.symbol)
    )
}

pub fn write(package: &Package) -> String {
    let (mut names, mut functions) = (Names::default(), Vec::new());
    for (number, module) in package.modules.iter().enumerate() {
        let kernels = module.kernels.iter().filter(|it| it.is_translated());
        functions.extend(kernels.map(|it| launcher(&names.of_kernel(it), number, it)));
        functions.extend(module.variables.iter().map(|it| {
            format!(
                "  hipError_t {}(void** address, std::size_t* bytes = nullptr) {{\n    \
                 return Locate({number}, {}, address, bytes);\n  }}\n",
                names.of_variable(it),
                literal(&it.symbol)
            )
        }));
    }
    TEMPLATE.replacen(PLACE, &functions.join("\n"), 1)
}

//! Reads PTX into the graph.
//!
//! `syntax` parses every instruction in one shape (guard, opcode, modifiers, operands), `symbols` lays out what a
//! module declares, and `translate` gives each instruction its meaning.

mod symbols;
mod syntax;
mod translate;

use rayon::prelude::*;
use reloom_ir::graph::Module;
use reloom_ir::{Body, Diagnostic};

use crate::symbols::Symbols;
use crate::syntax::{Lexer, TokenKind, Unit};

const MAX_FILE_BYTES: usize = u32::MAX as usize;
const MAX_INSTRUCTIONS: usize = 1_000_000;
const MAX_NESTING: usize = 256;
/// How many bytes that the text does not spell out may lie between initial values.
const MAX_GAP_BYTES: u64 = 1 << 26;

/// Whether the text has a directive that only PTX has. It may still be malformed.
pub fn is_ptx(text: &str) -> bool {
    let mut lexer = Lexer::new(text);
    loop {
        let token = lexer.next_token();
        match (token.kind, token.text) {
            (TokenKind::End, _) => return false,
            (TokenKind::Directive, ".entry" | ".func" | ".address_size") => return true,
            (TokenKind::Directive, ".version") if lexer.clone().next_token().kind == TokenKind::Number => return true,
            _ => {}
        }
    }
}

/// One module for each in the text, which may be the output of `cuobjdump -ptx`.
///
/// A function that cannot be read is [`Body::Refused`], and the rest stands. It is an error only if the text has no
/// function at all.
pub fn read(text: &str) -> Result<Vec<Module>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::at_line(1, "the input is past the limit of 4 GiB a file"));
    }
    let units = syntax::parse(text);
    if units.iter().all(|unit| unit.functions.is_empty()) {
        let first_error = units.into_iter().flat_map(|unit| unit.errors).next();
        return Err(first_error.unwrap_or_else(|| {
            Diagnostic::at_line(1, "there is no function in this PTX").with_help("a kernel starts with `.entry`")
        }));
    }
    let units: Vec<&Unit> = units.iter().filter(|unit| !unit.functions.is_empty()).collect();
    Ok(units.par_iter().map(|unit| read_unit(unit, MAX_GAP_BYTES / units.len() as u64)).collect())
}

fn read_unit(unit: &Unit, gap_budget: u64) -> Module {
    let (mut module, symbols) = Symbols::declare(unit, gap_budget);
    let translated: Vec<_> =
        symbols.functions.values().as_slice().par_iter().map(|it| translate::function(&module, &symbols, it)).collect();
    for (function, (body, warnings)) in module.functions.values_mut().zip(translated) {
        (function.body, function.warnings) = (body, warnings);
    }
    // Text that belongs to no function may have been meant as one, so it is reported with the nearest.
    for error in &unit.errors {
        let defined = module.functions.values_mut().filter(|function| !matches!(function.body, Body::External));
        if let Some(nearest) = defined.min_by_key(|it| it.interface.line.abs_diff(error.position.line)) {
            nearest.warnings.push(Diagnostic { message: format!("{error}; this text is skipped"), ..error.clone() });
        }
    }
    module
}

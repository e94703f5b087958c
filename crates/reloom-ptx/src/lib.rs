//! Reads PTX into the graph.
//!
//! `syntax` parses every instruction in one shape (guard, opcode, modifiers, operands), `symbols` lays out what a
//! module declares, and `translate` gives each instruction its meaning.

mod symbols;
mod syntax;
mod translate;

use rayon::prelude::*;
use reloom_ir::graph::{Graph, Module, Operation};
use reloom_ir::{Diagnostic, Grouping, Op, Symbol};
use rustc_hash::FxHashSet;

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
            // It may be part of a path, in the text round the code.
            (TokenKind::UnclosedComment, rest) => return is_ptx(&rest.replace('*', "")),
            (TokenKind::Directive, ".entry" | ".func" | ".address_size") => return true,
            (TokenKind::Directive, ".version") if lexer.clone().next_token().kind == TokenKind::Number => return true,
            _ => {}
        }
    }
}

/// One module for each in the text, which may be the output of `cuobjdump -ptx`, with `-sass` or without.
///
/// A function that cannot be read is [`reloom_ir::Body::Refused`], and the rest stands. Prose round the code is passed over, and
/// code that belongs to no function is an error.
pub fn read(text: &str) -> Result<Vec<Module>, Diagnostic> {
    read_with(text, false)
}

/// As [`read`], with a [stand-in](reloom_ir::Reach::Unknown) for each instruction that is not understood, unless it is a jump.
pub fn read_partly(text: &str) -> Result<Vec<Module>, Diagnostic> {
    read_with(text, true)
}

fn read_with(text: &str, is_partial: bool) -> Result<Vec<Module>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::at_line(1, "the input is past the limit of 4 GiB a file"));
    }
    let units = syntax::parse(text);
    if let Some(error) = units.iter().find_map(|unit| unit.stray.clone()) {
        return Err(error);
    }
    if units.iter().all(|unit| unit.functions.is_empty()) {
        return Err(
            Diagnostic::at_line(1, "there is no function in this PTX").with_help("a kernel starts with `.entry`")
        );
    }
    let units: Vec<&Unit> = units.iter().filter(|unit| !unit.functions.is_empty()).collect();
    Ok(units.par_iter().map(|unit| read_unit(unit, MAX_GAP_BYTES / units.len() as u64, is_partial)).collect())
}

fn read_unit(unit: &Unit, gap_budget: u64, is_partial: bool) -> Module {
    let (mut module, symbols) = Symbols::declare(unit, gap_budget);
    let translated: Vec<_> = symbols
        .functions
        .values()
        .as_slice()
        .par_iter()
        .map(|it| translate::function(&module, &symbols, it, is_partial))
        .collect();
    for (function, (body, warnings)) in module.functions.values_mut().zip(translated) {
        (function.body, function.warnings) = (body, warnings);
    }
    forget_private_groupings(&mut module, &symbols);
    module
}

/// Only code outside the module needs a function to take its aggregates whole, and separate values read better.
fn forget_private_groupings(module: &mut Module, symbols: &Symbols) {
    let graphs = module.functions.values().filter_map(|function| function.body.defined());
    let in_code = graphs.flat_map(Graph::instructions).filter_map(|instruction| match instruction.operation {
        Operation::Pure(Op::Address(symbol)) => Some(symbol),
        _ => None,
    });
    let in_data = module.globals.values().flat_map(|global| &global.relocations).map(|relocation| relocation.target);
    let addressed: FxHashSet<Symbol> = in_code.chain(in_data).collect();
    for (id, function) in &mut module.functions {
        let is_shared = symbols.functions[id].is_visible || addressed.contains(&Symbol::Function(id));
        if !is_shared && function.body.defined().is_some() {
            function.interface.grouping = Grouping::default();
        }
    }
}

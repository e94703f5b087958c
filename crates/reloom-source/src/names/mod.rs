//! A names file: declarations of structs and kernels as CUDA has them, and new names for variables. See `docs/names.md`.

mod constants;
mod cursor;
mod parser;
mod tokens;
mod types;

use reloom_ir::tree::Declaration;
use reloom_ir::{Diagnostic, Position};

#[derive(Debug, Default)]
pub struct Names {
    pub prototypes: Vec<Prototype>,
    pub renamings: Vec<Renaming>,
    pub notes: Vec<Note>,
}

#[derive(Debug)]
pub struct Prototype {
    /// A kernel's symbol, or its name in the source.
    pub kernel: String,
    pub position: Position,
    pub parameters: Vec<(Declaration, Position)>,
}

#[derive(Debug)]
pub struct Renaming {
    pub kernel: String,
    pub position: Position,
    pub old: Old,
    pub new: String,
}

#[derive(Debug)]
pub enum Old {
    Name(String),
    /// The variable that holds what this line of input computes.
    Line(u32),
}

/// A comment for the line on which some code starts.
#[derive(Debug)]
pub struct Note {
    pub kernel: String,
    pub position: Position,
    /// Which of the places that have the code, counting from 1.
    pub occurrence: u32,
    pub code: String,
    pub text: String,
}

pub fn parse(text: &str) -> Result<Names, Diagnostic> {
    parser::parse(&tokens::split(text)?)
}

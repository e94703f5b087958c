//! The operands of an `asm` statement.

use reloom_ir::Type;

use crate::cuda::constraint;

/// They are numbered as they are collected, so outputs come before inputs.
#[derive(Default)]
pub(super) struct Constraints {
    pub outputs: Vec<String>,
    pub inputs: Vec<String>,
    /// C has no predicates, so instructions before and after move them from and to integers.
    before: String,
    after: String,
}

impl Constraints {
    /// The number of the operand that is added next.
    pub fn next(&self) -> usize {
        self.outputs.len() + self.inputs.len()
    }

    /// This and [`Self::input`] give the instruction's name for what they add, which for a `Bool` is `predicate`.
    pub fn output(&mut self, direction: char, ty: Type, place: &str, predicate: &str) -> String {
        let number = self.next();
        self.outputs.push(format!("\"{direction}{}\"({place})", constraint(ty)));
        if ty != Type::Bool {
            return format!("%{number}");
        }
        self.before += &format!(".reg .pred {predicate}; ");
        self.after += &format!(" selp.b32 %{number}, 1, 0, {predicate};");
        predicate.into()
    }

    pub fn input(&mut self, ty: Type, value: &str, predicate: &str) -> String {
        let number = self.next();
        self.inputs.push(format!("\"{}\"({value})", constraint(ty)));
        if ty != Type::Bool {
            return format!("%{number}");
        }
        self.before += &format!(".reg .pred {predicate}; setp.ne.b32 {predicate}, %{number}, 0; ");
        predicate.into()
    }

    /// The instruction, in a scope with the moves of its predicates if it has any.
    pub fn around(&self, instruction: &str) -> String {
        let Self { before, after, .. } = self;
        if before.is_empty() { instruction.into() } else { format!("{{ {before}{instruction}{after} }}") }
    }
}

//! Labels, branches, and the ways out of a function.

use reloom_ir::graph::{Edge, Terminator, Value};
use reloom_ir::{Diagnostic, Effect, Type};

use super::{Translated, Translator, require};
use crate::syntax::{Instruction, Token};

impl<'a> Translator<'a> {
    pub(super) fn place_label(&mut self, label: Token) -> Result<(), Diagnostic> {
        let block = self.label(label.text, label.position)?;
        self.builder.line = label.position.line;
        self.builder.jump(block);
        self.builder.switch_to(block);
        Ok(())
    }

    /// Ends the block and carries on in one that nothing reaches.
    fn end_block(&mut self, terminator: Terminator) {
        self.builder.terminate(terminator);
        let next = self.builder.block();
        self.builder.switch_to(next);
    }

    pub(super) fn branch(&mut self, instruction: &Instruction<'a>, guard: Option<Value>) -> Translated {
        self.modifiers.flag("uni");
        let [label] = self.operands(instruction)?;
        let target = self.label(label.name().ok_or_else(|| label.error("expected a label"))?, label.position)?;
        match guard {
            Some(guard) => {
                let next = self.builder.block();
                self.builder.branch(guard, target, next);
                self.builder.switch_to(next);
            }
            None => self.end_block(Terminator::Jump(target.into())),
        }
        Ok(())
    }

    pub(super) fn branch_by_table(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.modifiers.flag("uni");
        require(self.modifiers.flag("idx"))?;
        let [index, list] = self.operands(instruction)?;
        let index = self.source(index, Type::I32)?;
        let edges = self.targets(list)?.into_iter().map(Edge::from).collect();
        self.end_block(Terminator::Table(index, edges));
        Ok(())
    }

    /// `ret`, `exit` and `trap`.
    pub(super) fn leave(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.modifiers.flag("uni");
        let [] = self.operands(instruction)?;
        match instruction.opcode {
            "trap" => drop(self.effect(Effect::Trap, &[], &[])?),
            "exit" if !self.function.is_kernel => drop(self.effect(Effect::Exit, &[], &[])?),
            _ => {}
        }
        self.return_results();
        Ok(())
    }

    pub(super) fn return_results(&mut self) {
        let values = self.results.iter().map(|&register| self.builder.read(register)).collect();
        self.end_block(Terminator::Return(values));
    }
}

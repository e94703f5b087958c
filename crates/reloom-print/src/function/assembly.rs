//! Inline PTX.

use reloom_ir::tree::{Expr, Scalar, SourceType, Variable};
use reloom_ir::{Assembly, Reach, Sign, Type};

use super::Writer;
use crate::code::{Code, INT, plain};
use crate::template::substitute;
use crate::{cuda, literal};

/// The type that a value travels as, if `asm` cannot take its own.
fn carrier(ty: Type) -> Option<Scalar> {
    match ty {
        Type::Bool => Some(INT),
        Type::I8 | Type::F16 | Type::BF16 => Some(Scalar::new(Type::I16, Sign::Unsigned)),
        _ => None,
    }
}

/// The parts of an `asm` statement, as they are collected.
#[derive(Default)]
struct Parts {
    outputs: Vec<String>,
    inputs: Vec<String>,
    /// How the template names each result and then each operand.
    spellings: Vec<String>,
    /// C has no predicates, so instructions before and after move them from and to integers.
    before: String,
    after: String,
}

impl Parts {
    /// Spells the output or input that is about to be added.
    fn add(&mut self, ty: Type, is_read: bool) {
        let number = self.outputs.len() + self.inputs.len();
        self.spellings.push(format!("{}{number}", if ty == Type::Bool { 'p' } else { '%' }));
        if ty == Type::Bool {
            self.before += &format!(".reg .pred p{number}; ");
            if is_read {
                self.before += &format!("setp.ne.b32 p{number}, %{number}, 0; ");
            }
        }
    }
}

impl Writer<'_, '_> {
    pub(super) fn assembly(&mut self, assembly: &Assembly, operands: &[Expr], results: &[Variable]) {
        if assembly.reach == Reach::Unknown {
            return self.unknown_instruction(&assembly.template, operands, results);
        }
        let needs_temporary = |it: &Variable| carrier(self.tree.variables[*it].ty).is_some();
        let has_temporaries = results.iter().any(needs_temporary);
        results.iter().for_each(|&result| self.declare(result));
        if has_temporaries {
            self.with_temporaries(|this| this.assembly_statement(assembly, operands, results));
        } else {
            self.assembly_statement(assembly, operands, results);
        }
    }

    /// A call of a function that does not exist, with the results by address.
    fn unknown_instruction(&mut self, text: &str, operands: &[Expr], results: &[Variable]) {
        self.file.is_partial = true;
        let mut arguments = vec![Code::atom(literal::string(text.as_bytes()), SourceType::Void)];
        for &result in results {
            self.declare(result);
            arguments.push(Code::atom(format!("&{}", self.variable(result).text), SourceType::Void));
        }
        arguments.extend(operands.iter().map(|&operand| self.value(operand, None)));
        self.emit(Code::call("UNKNOWN", arguments, INT).text);
    }

    fn assembly_statement(&mut self, assembly: &Assembly, operands: &[Expr], results: &[Variable]) {
        let (mut parts, mut copies) = (Parts::default(), Vec::new());
        for (at, &result) in results.iter().enumerate() {
            let (ty, mut target) = (self.tree.variables[result].ty, self.variable(result));
            if let Some(carrier) = carrier(ty) {
                target = Code::atom(self.file.namer.local("bits"), SourceType::Scalar(carrier));
                let declaration = self.file.declaration(&target.ty, &target.text);
                self.emit_declaration(declaration);
                copies.push((result, target.clone()));
            }
            parts.add(ty, false);
            parts.outputs.push(format!("\"={}\"({})", cuda::constraint(ty), target.text));
            if ty == Type::Bool {
                parts.after += &format!(" selp.b32 %{at}, 1, 0, p{at};");
            }
        }
        operands.iter().for_each(|&operand| self.assembly_input(operand, &mut parts));
        let mut template = substitute(&assembly.template, &parts.spellings, "%%");
        if !parts.before.is_empty() {
            template = format!("{{ {}{template}{} }}", parts.before, parts.after);
        }
        let clobbers = if assembly.reach.includes_memory() { "\"memory\"" } else { "" };
        let mut sections = vec![parts.outputs.join(", "), parts.inputs.join(", "), clobbers.to_owned()];
        // One colon stays, since `%%` is an escape only in a statement that has one.
        while sections.len() > 1 && sections.pop_if(|section| section.is_empty()).is_some() {}
        let sections: String = sections.iter().map(|it| format!(" : {it}").trim_end().to_owned()).collect();
        self.emit(format!("asm volatile({}{sections})", literal::string(template.as_bytes())));
        copies.into_iter().for_each(|(variable, bits)| self.deliver(bits, Some(variable)));
    }

    fn assembly_input(&mut self, operand: Expr, parts: &mut Parts) {
        let ty = self.tree.expressions[operand].ty;
        let mut value = self.value(operand, None);
        if ty != Type::I64 {
            value = self.as_integer(value);
        }
        let wanted = carrier(ty).unwrap_or(plain(ty));
        value = self.file.reinterpret(value, wanted);
        if value.scalar().ty != wanted.ty {
            value = self.file.cast(&value, SourceType::Scalar(wanted));
        }
        parts.add(ty, true);
        parts.inputs.push(format!("\"{}\"({})", cuda::constraint(ty), value.text));
    }
}

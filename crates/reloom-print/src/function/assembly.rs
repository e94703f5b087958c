//! Inline PTX.

use reloom_ir::tree::{Expr, Scalar, SourceType, Variable};
use reloom_ir::{Assembly, Reach, Sign, Type};

use super::Writer;
use super::constraints::Constraints;
use crate::code::{Code, INT, plain};
use crate::literal;
use crate::template::substitute;

/// The type that a value travels as, if `asm` cannot take its own.
fn carrier(ty: Type) -> Option<Scalar> {
    match ty {
        Type::Bool => Some(INT),
        Type::I8 | Type::F16 | Type::BF16 => Some(Scalar::new(Type::I16, Sign::Unsigned)),
        _ => None,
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
        let (mut parts, mut spellings, mut copies) = (Constraints::default(), Vec::new(), Vec::new());
        for (at, &result) in results.iter().enumerate() {
            let (ty, mut target) = (self.tree.variables[result].ty, self.variable(result));
            if let Some(carrier) = carrier(ty) {
                target = Code::atom(self.file.namer.local("bits"), SourceType::Scalar(carrier));
                let declaration = self.file.declaration(&target.ty, &target.text);
                self.emit_declaration(declaration);
                copies.push((result, target.clone()));
            }
            spellings.push(parts.output('=', ty, &target.text, &format!("p{at}")));
        }
        for &operand in operands {
            let (ty, predicate) = (self.tree.expressions[operand].ty, format!("p{}", parts.next()));
            spellings.push(parts.input(ty, &self.assembly_input(operand).text, &predicate));
        }
        let template = parts.around(&substitute(&assembly.template, &spellings, "%%"));
        let clobbers = if assembly.reach.includes_memory() { "\"memory\"" } else { "" };
        let mut sections = vec![parts.outputs.join(", "), parts.inputs.join(", "), clobbers.to_owned()];
        // One colon stays, since `%%` is an escape only in a statement that has one.
        while sections.len() > 1 && sections.pop_if(|section| section.is_empty()).is_some() {}
        let sections: String = sections.iter().map(|it| format!(" : {it}").trim_end().to_owned()).collect();
        self.emit(format!("asm volatile({}{sections})", literal::string(template.as_bytes())));
        copies.into_iter().for_each(|(variable, bits)| self.deliver(bits, Some(variable)));
    }

    fn assembly_input(&mut self, operand: Expr) -> Code {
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
        value
    }
}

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

struct Output {
    variable: Variable,
    /// The operand that is tied to it.
    initial: Option<Expr>,
    needs_temporary: bool,
}

impl Writer<'_, '_> {
    pub(super) fn assembly(&mut self, assembly: &Assembly, operands: &[Expr], results: &[Variable]) {
        if assembly.reach == Reach::Unknown {
            return self.unknown_instruction(&assembly.template, operands, results);
        }
        let outputs: Vec<Output> = (0..results.len()).map(|at| self.output(assembly, operands, results, at)).collect();
        for output in &outputs {
            match output.initial.filter(|_| !output.needs_temporary) {
                Some(value) if self.tree.expressions.as_variable(value) == Some(output.variable) => {}
                Some(value) => self.assign_all(&[(output.variable, value)]),
                None => self.declare(output.variable),
            }
        }
        if outputs.iter().any(|output| output.needs_temporary) {
            self.with_temporaries(|this| this.assembly_statement(assembly, operands, &outputs));
        } else {
            self.assembly_statement(assembly, operands, &outputs);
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

    fn output(&self, assembly: &Assembly, operands: &[Expr], results: &[Variable], at: usize) -> Output {
        let (variable, expressions) = (results[at], &self.tree.expressions);
        let tied =
            assembly.tied.iter().find(|&&(result, _)| result as usize == at).map(|&(_, operand)| operand as usize);
        let initial = tied.map(|operand| operands[operand]);
        let is_this = |expr: Expr| expressions.as_variable(expr) == Some(variable);
        let others = operands.iter().enumerate().filter(|&(index, _)| Some(index) != tied).map(|(_, &operand)| operand);
        // Giving the variable its initial value must not change what another operand reads.
        let would_clobber =
            initial.is_some_and(|it| !is_this(it)) && expressions.reachable(others).into_iter().any(is_this);
        Output {
            variable,
            initial,
            needs_temporary: would_clobber || carrier(self.tree.variables[variable].ty).is_some(),
        }
    }

    fn assembly_statement(&mut self, assembly: &Assembly, operands: &[Expr], outputs: &[Output]) {
        let (mut parts, mut copies) = (Parts::default(), Vec::new());
        for (at, output) in outputs.iter().enumerate() {
            let ty = self.tree.variables[output.variable].ty;
            let mut target = self.variable(output.variable);
            if output.needs_temporary {
                let temporary = SourceType::Scalar(carrier(ty).unwrap_or(plain(ty)));
                let initial = output.initial.map(|it| format!(" = {}", self.converted(it, &temporary).text));
                target = Code::atom(self.file.namer.local("bits"), temporary);
                let declaration = self.file.declaration(&target.ty, &target.text);
                self.emit_declaration(declaration + &initial.unwrap_or_default());
                copies.push((output.variable, target.clone()));
            }
            let direction = if output.initial.is_some() { '+' } else { '=' };
            parts.add(ty, output.initial.is_some());
            parts.outputs.push(format!("\"{direction}{}\"({})", cuda::constraint(ty), target.text));
            if ty == Type::Bool {
                parts.after += &format!(" selp.b32 %{at}, 1, 0, p{at};");
            }
        }
        for (at, &operand) in operands.iter().enumerate() {
            match assembly.tied.iter().find(|&&(_, input)| input as usize == at) {
                Some(&(result, _)) => parts.spellings.push(parts.spellings[result as usize].clone()),
                None => self.assembly_input(operand, &mut parts),
            }
        }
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

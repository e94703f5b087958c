//! Calls, and `printf`.

use reloom_ir::tree::{Declaration, Expr, SourceType, Variable};
use reloom_ir::{FunctionId, Grouping, Passed, Type};

use super::Writer;
use crate::code::{Code, Form, INT, Precedence, plain};
use crate::types::{self, CHAR, piece_name};
use crate::{inventory, literal};
use reloom_mangling::reserved::is_reserved;

impl Writer<'_, '_> {
    pub(super) fn call(&mut self, id: FunctionId, operands: &[Expr], results: &[Variable]) {
        let callee = self.file.functions[&id].clone();
        let functions = &self.file.functions;
        let is_overloaded = functions.iter().any(|(&other, it)| other != id && it.name == callee.name);
        let grouping = &self.file.program.module.functions[id].interface.grouping;
        let mut arguments = Vec::new();
        for passed in grouping.passed(operands.len()) {
            if passed.align.is_some() {
                arguments.push(self.argument(&passed, operands));
                continue;
            }
            let (operand, ty) = (operands[passed.scalars.start], &callee.parameters[passed.scalars.start]);
            let value = self.converted(operand, ty);
            // A function of the library may have the same name, too.
            let must_match = is_overloaded || (is_reserved(&callee.name) && callee.runtime_result.is_none());
            arguments.push(if must_match && !types::same(&value.ty, ty) {
                self.file.cast(&value, ty.clone())
            } else {
                value
            });
        }
        let call = Code::call(&callee.name, arguments, INT);
        match callee.runtime_result {
            Some(ty) => self.deliver(Code::atom(call.text, ty), results.first().copied()),
            None => self.receive(call.text, results, grouping.result),
        }
    }

    /// An argument whose parameter has the plainest type that can hold it.
    fn argument(&mut self, passed: &Passed, operands: &[Expr]) -> Code {
        let own = &operands[passed.scalars.clone()];
        let ty = self.tree.expressions[own[0]].ty;
        if passed.align.is_none() {
            return self.converted(own[0], &SourceType::Scalar(plain(ty)));
        }
        // Braces forbid the conversions that an assignment makes.
        let pieces: Vec<String> = own.iter().map(|&piece| self.typed(piece, plain(ty)).text).collect();
        let name = self.file.packed_type(&vec![ty; own.len()], passed.align);
        Code::atom(format!("{name}{{{}}}", pieces.join(", ")), SourceType::Void)
    }

    pub(super) fn call_indirect(&mut self, grouping: &Grouping, operands: &[Expr], results: &[Variable]) {
        let (scalars, passed) = (&operands[1..], grouping.passed(operands.len() - 1));
        let types: Vec<Type> = scalars.iter().map(|&operand| self.tree.expressions[operand].ty).collect();
        let parameters: Vec<String> =
            passed.iter().map(|it| self.file.packed_type(&types[it.scalars.clone()], it.align)).collect();
        let result = self.file.packed_type(&self.types_of(results), grouping.result);
        let target = self.converted(operands[0], &SourceType::pointer(SourceType::Void)).at_least(Precedence::Unary);
        let arguments: Vec<Code> = passed.iter().map(|it| self.argument(it, scalars)).collect();
        let call = Code::call(&format!("(({result} (*)({})){target})", parameters.join(", ")), arguments, INT);
        self.receive(call.text, results, grouping.result);
    }

    /// Gives each piece of the function's aggregate parameters a variable of its own.
    pub(super) fn unpack_parameters(&mut self) {
        for passed in self.interface.grouping.arguments.iter().filter(|it| it.align.is_some()) {
            let aggregate = self.parameters[passed.scalars.start].clone();
            for (field, index) in passed.scalars.clone().enumerate() {
                let Declaration { name, ty } = &self.tree.signature.parameters[index];
                let scalar = plain(self.interface.parameters[index].ty().unwrap_or(Type::I64));
                let piece = Code::atom(format!("{aggregate}.{}", piece_name(field)), SourceType::Scalar(scalar));
                let value = self.convert(piece, ty);
                self.parameters[index] = self.file.namer.local(name);
                let declaration = self.file.declaration(ty, &self.parameters[index]);
                self.emit_declaration(format!("{declaration} = {}", value.text));
            }
        }
    }

    fn types_of(&self, variables: &[Variable]) -> Vec<Type> {
        variables.iter().map(|&variable| self.tree.variables[variable].ty).collect()
    }

    fn receive(&mut self, call: String, results: &[Variable], align: Option<u32>) {
        let types = self.types_of(results);
        let result = |text: String, ty: Type| Code::atom(text, SourceType::Scalar(plain(ty)));
        match *results {
            [] => self.emit(call),
            [only] if align.is_none() => self.deliver(result(call, types[0]), Some(only)),
            _ => self.with_temporaries(|this| {
                let (ty, name) = (this.file.packed_type(&types, align), this.file.namer.local("results"));
                this.emit_declaration(format!("{ty} {name} = {call}"));
                for (at, &variable) in results.iter().enumerate() {
                    this.deliver(result(format!("{name}.{}", piece_name(at)), types[at]), Some(variable));
                }
            }),
        }
    }

    pub(super) fn print(&mut self, operands: &[Expr], result: Option<Variable>) {
        let text = types::pointer(CHAR, true);
        let mut arguments = vec![match inventory::format(self.file.program, self.tree, operands[0]) {
            Some(format) => Code::atom(literal::string(format), text),
            None => self.converted(operands[0], &text),
        }];
        for &operand in &operands[1..] {
            let value = self.value(operand, None);
            // An argument must have its width in the IR, which for a shared address is less than a pointer's.
            let value = if value.width == 32 { self.as_integer(value) } else { value };
            // C promotes a `float` argument by itself.
            let is_promoted =
                matches!(&value.form, Form::Conversion { operand, .. } if operand.scalar().ty == Type::F32);
            arguments.push(if is_promoted { value.implicit() } else { self.widened(value) });
        }
        self.deliver(Code::call("printf", arguments, INT), result);
    }
}

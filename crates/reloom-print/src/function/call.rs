//! Calls, and `printf`.

use reloom_ir::tree::{Expr, SourceType, Variable};
use reloom_ir::{FunctionId, Type};

use super::Writer;
use crate::code::{Code, Form, INT, Precedence, plain};
use crate::file::result_field;
use crate::types::{self, CHAR};
use crate::{cuda, inventory, literal};

impl Writer<'_, '_> {
    pub(super) fn call(&mut self, id: FunctionId, operands: &[Expr], results: &[Variable]) {
        let callee = self.file.functions[&id].clone();
        let functions = &self.file.functions;
        let is_overloaded = functions.iter().any(|(&other, it)| other != id && it.name == callee.name);
        let mut arguments = Vec::new();
        for (&operand, ty) in operands.iter().zip(&callee.parameters) {
            let value = self.converted(operand, ty);
            // A function of the library may have the same name, too.
            let must_match = is_overloaded || (cuda::is_reserved(&callee.name) && callee.runtime_result.is_none());
            arguments.push(if must_match && !types::same(&value.ty, ty) {
                self.file.cast(&value, ty.clone())
            } else {
                value
            });
        }
        let call = Code::call(&callee.name, arguments, INT);
        match callee.runtime_result {
            Some(ty) => self.deliver(Code::atom(call.text, ty), results.first().copied()),
            None => self.receive(call.text, results),
        }
    }

    pub(super) fn call_indirect(&mut self, operands: &[Expr], results: &[Variable]) {
        let types: Vec<Type> = operands[1..].iter().map(|&operand| self.tree.expressions[operand].ty).collect();
        let parameters: Vec<&str> = types.iter().map(|&ty| self.file.scalar_name(plain(ty))).collect();
        let result = self.file.result_type(&self.types_of(results));
        let target = self.converted(operands[0], &SourceType::pointer(SourceType::Void)).at_least(Precedence::Unary);
        let arguments =
            operands[1..].iter().zip(types).map(|(&it, ty)| self.converted(it, &SourceType::Scalar(plain(ty))));
        let arguments: Vec<Code> = arguments.collect();
        let call = Code::call(&format!("(({result} (*)({})){target})", parameters.join(", ")), arguments, INT);
        self.receive(call.text, results);
    }

    fn types_of(&self, variables: &[Variable]) -> Vec<Type> {
        variables.iter().map(|&variable| self.tree.variables[variable].ty).collect()
    }

    fn receive(&mut self, call: String, results: &[Variable]) {
        let types = self.types_of(results);
        let result = |text: String, ty: Type| Code::atom(text, SourceType::Scalar(plain(ty)));
        match *results {
            [] => self.emit(call),
            [only] => self.deliver(result(call, types[0]), Some(only)),
            _ => self.with_temporaries(|this| {
                let (ty, name) = (this.file.result_type(&types), this.file.namer.local("results"));
                this.emit_declaration(format!("{ty} {name} = {call}"));
                for (at, &variable) in results.iter().enumerate() {
                    this.deliver(result(format!("{name}.{}", result_field(at)), types[at]), Some(variable));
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

//! The helpers that recovery has outlined, and calls of them.

use reloom_ir::tree::{Expr, Helper, Variable};
use reloom_ir::{FunctionId, Lines};

use super::Writer;
use crate::code::{Code, INT};
use crate::file::File;
use crate::layout::{self, Clause, Item};
use crate::qualifiers::QUALIFIERS;

impl File<'_> {
    /// The names of a function's helpers, and the definitions of those that no earlier function has had.
    pub fn outlined(&mut self, id: FunctionId) -> (Vec<String>, Vec<Item>) {
        let (mut names, mut items) = (Vec::new(), Vec::new());
        let Some(tree) = self.program.module.functions[id].body.defined() else { return (names, items) };
        for helper in &tree.helpers {
            let scope = self.namer.enter_scope();
            let (result, parameters, body) = Writer::new(self, id, tree, &names).definition(helper);
            self.namer.leave_scope(scope);
            let text = format!("{result} {}({parameters})\n{}", helper.name, layout::render(&body).text);
            let name = self.outlined_names.entry(text).or_insert_with(|| {
                let name = self.namer.global(&helper.name);
                let head = format!("{QUALIFIERS} {result} {name}({parameters})");
                items.extend([Item::Braced(Clause::new(head, Lines::default(), body), String::new()), Item::blank()]);
                name
            });
            names.push(name.clone());
        }
        (names, items)
    }
}

impl<'a> Writer<'_, 'a> {
    /// The type of its result, its list of parameters, and its body.
    fn definition(mut self, helper: &'a Helper) -> (String, String, Vec<Item>) {
        self.helper = Some(helper);
        let outputs = helper.references().iter().filter(|it| !helper.parameters.contains(it));
        let declared: Vec<Variable> = helper.parameters.iter().chain(outputs).copied().collect();
        let mut parameters = Vec::new();
        for &variable in &declared {
            let mut declaration = self.introduce(variable, self.variable_type(variable));
            if let Some(end) = declaration.rfind(' ').filter(|_| helper.references().contains(&variable)) {
                declaration.insert(end, '&');
            }
            parameters.push(declaration);
        }
        let result = match helper.results[..] {
            [only] => self.file.type_name(&self.variable_type(only)),
            _ => "void".into(),
        };
        (result, parameters.join(", "), self.outermost(&helper.statements, &declared))
    }

    /// References have their values already.
    pub(super) fn leave_helper(&mut self, helper: &Helper, values: &[Expr]) {
        if let ([value], [result]) = (values, &helper.results[..]) {
            let value = self.converted(*value, &self.variable_type(*result));
            self.emit(format!("return {}", value.text));
        }
    }

    pub(super) fn call_helper(&mut self, index: usize, operands: &[Expr], results: &[Variable]) {
        let helper = &self.tree.helpers[index];
        let passed = operands.iter().zip(&helper.parameters);
        let mut arguments: Vec<Code> =
            passed.map(|(&operand, &parameter)| self.converted(operand, &self.variable_type(parameter))).collect();
        for (&result, own) in results.iter().zip(helper.references()) {
            self.declare(result);
            arguments.extend((!helper.parameters.contains(own)).then(|| self.variable(result)));
        }
        let call = Code::call(&self.helper_names[index], arguments, INT);
        match helper.results[..] {
            [only] => self.deliver(Code::atom(call.text, self.variable_type(only)), results.first().copied()),
            _ => self.emit(call.text),
        }
    }
}

//! Prints one function's code.

mod access;
mod assembly;
mod atomic;
mod bits;
mod call;
mod constraints;
mod expression;
mod helper;
mod hip;
mod integer;
mod matrix;
mod pairs;
mod place;
mod scopes;
mod statement;
mod warp;
mod wrapper;

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use reloom_ir::tree::{Declaration, Helper, Scalar, SourceType, Statement, Tree, Variable};
use reloom_ir::{FunctionId, Interface, Lines, LocalId, Op, Type};

use self::scopes::Plan;
use crate::code::{BOOL, Code};
use crate::file::File;
use crate::globals;
use crate::layout::Item;

pub struct Writer<'f, 'a> {
    file: &'f mut File<'a>,
    interface: &'a Interface,
    tree: &'a Tree,
    parameters: Vec<String>,
    grid_constants: Vec<u32>,
    /// What each of the tree's helpers is called.
    helper_names: &'f [String],
    /// The one that is being printed, in place of the function's own statements.
    helper: Option<&'a Helper>,
    /// The variables that are in scope.
    variables: SecondaryMap<Variable, Option<Declaration>>,
    /// The text of the last effect, if it is to stand in the next statement for its result.
    embedded: Option<(Variable, Code)>,
    /// The local arrays that the code names.
    locals: BTreeMap<LocalId, Declaration>,
    /// A jump may not pass an initialisation, so a function with labels declares everything first.
    has_labels: bool,
    /// Some float's sign is cleared or set, so a compiler may know that of a NaN.
    fixes_signs: bool,
    /// The statements of the block being printed.
    items: Vec<Item>,
    /// The input lines of what has been printed since the last statement.
    lines: Lines,
}

impl<'f, 'a> Writer<'f, 'a> {
    pub fn new(file: &'f mut File<'a>, id: FunctionId, tree: &'a Tree, helper_names: &'f [String]) -> Self {
        let (interface, grid_constants) =
            (&file.program.module.functions[id].interface, file.functions[&id].grid_constants.clone());
        let (parameters, helper, variables, embedded, locals, has_labels, items, lines) = Default::default();
        let fixes_signs = file.hip.is_some()
            && tree.expressions.all().any(|it| matches!(tree.expressions.op(it), Some(Op::FAbs | Op::CopySign)));
        Self {
            file,
            interface,
            tree,
            parameters,
            grid_constants,
            helper_names,
            helper,
            variables,
            embedded,
            locals,
            has_labels,
            fixes_signs,
            items,
            lines,
        }
    }

    pub fn body(mut self, parameters: Vec<String>) -> Vec<Item> {
        self.parameters = parameters;
        self.unpack_parameters();
        let statements = &self.tree.statements;
        self.outermost(statements, &[])
    }

    fn outermost(mut self, statements: &[Statement], declared: &[Variable]) -> Vec<Item> {
        let plan;
        (plan, self.has_labels) = Plan::of(self.tree, statements, declared);
        self.declare_locals(statements);
        self.statements(statements, &plan);
        self.items
    }

    fn declare_locals(&mut self, statements: &[Statement]) {
        for id in scopes::named_locals(self.tree, statements) {
            let array = &self.tree.locals[id];
            let (size, wish) = (array.layout.size.into(), &array.declaration.ty);
            let ty = if wish.size() >= u64::max(size, 1) { wish.clone() } else { globals::words(size, 1) };
            let name = self.file.namer.local(&array.declaration.name);
            let declaration = self.file.aligned_declaration(&ty, &name, array.layout.align);
            self.items.push(Item::line(declaration + if array.zeroed { " = {};" } else { ";" }));
            self.locals.insert(id, Declaration { name, ty });
        }
    }

    /// The type that a variable has, or will be declared with.
    fn variable_type(&self, variable: Variable) -> SourceType {
        let data = &self.tree.variables[variable];
        let scalar = if data.ty == Type::Bool { BOOL } else { Scalar::new(data.ty, data.sign) };
        match (&self.variables[variable], &data.pointee) {
            (Some(declared), _) => declared.ty.clone(),
            (None, _) if data.lanes > 1 => SourceType::Vector(scalar, data.lanes),
            (None, _) if let Some(index) = data.points_into => {
                self.tree.signature.parameters[index as usize].ty.clone()
            }
            (None, Some(pointee)) if data.ty.is_integer() => SourceType::pointer(pointee.clone()),
            (None, _) => SourceType::Scalar(scalar),
        }
    }

    /// Names the variable in the current scope, and gives its declaration.
    fn introduce(&mut self, variable: Variable, ty: SourceType) -> String {
        let wish = &self.tree.variables[variable].name;
        let name = self.file.namer.local(if wish.is_empty() { "value" } else { wish });
        let declaration = self.file.declaration(&ty, &name);
        self.variables[variable] = Some(Declaration { name, ty });
        declaration
    }

    /// Declares the variable without a value, unless it is in scope.
    fn declare(&mut self, variable: Variable) {
        if self.variables[variable].is_none() {
            let declaration = self.introduce(variable, self.variable_type(variable));
            self.items.push(Item::line(declaration + ";"));
        }
    }

    fn variable(&self, variable: Variable) -> Code {
        if let Some((_, effect)) = self.embedded.as_ref().filter(|&&(result, _)| result == variable) {
            return effect.clone();
        }
        let declared = self.variables[variable].as_ref().expect("the plan declares a variable before it is read");
        Code::atom(&declared.name, declared.ty.clone())
    }

    /// Adds a statement, given without its semicolon.
    fn emit(&mut self, text: String) {
        self.items.push(Item::Simple(text + ";", self.lines.clone()));
    }

    fn emit_declaration(&mut self, text: String) {
        self.items.push(Item::Line(text + ";", self.lines.clone()));
    }

    /// The statements that `print` adds, in a scope of their own.
    fn scoped(&mut self, print: impl FnOnce(&mut Self)) -> Vec<Item> {
        let (outer, scope) = (std::mem::take(&mut self.items), self.file.namer.enter_scope());
        print(self);
        self.file.namer.leave_scope(scope);
        std::mem::replace(&mut self.items, outer)
    }

    /// Runs `print`, which declares names of its own, where no jump can pass them.
    fn with_temporaries(&mut self, print: impl FnOnce(&mut Self)) {
        if self.has_labels {
            let body = self.scoped(print);
            self.items.push(Item::braced("", body, ""));
        } else {
            print(self);
        }
    }
}

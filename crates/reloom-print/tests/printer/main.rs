//! The printer, on trees built by hand.

mod declarations;
mod expressions;
mod integers;
mod statements;

use std::cell::RefCell;

use reloom_ir::tree::{
    Declaration, Expr, Facts, Function, Kind, Loop, Program, SourceType, Statement, StatementKind, Tree, Variable,
    VariableData,
};
use reloom_ir::{
    Access, Body, Effect, FunctionId, Global, Interface, Op, Parameter, Relation, Sign, Space, Symbol, Type,
};

const FLOAT: Access = Access {
    space: Space::Global,
    ty: Type::F32,
    lanes: 1,
    cache: reloom_ir::Cache::Default,
    hints: reloom_ir::Hints::NONE,
    ordering: reloom_ir::Ordering::Weak,
    scope: reloom_ir::Scope::Device,
};

fn signed(ty: Type) -> SourceType {
    SourceType::scalar(ty, Sign::Signed)
}

fn array(element: SourceType, length: u64) -> SourceType {
    SourceType::Array(Box::new(element), length)
}

/// Builds a kernel called `k`.
#[derive(Default)]
struct Kernel {
    program: RefCell<Program>,
    tree: RefCell<Tree>,
    interface: RefCell<Interface>,
}

impl Kernel {
    fn node(&self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        self.tree.borrow_mut().expressions.intern(kind, ty, operands)
    }

    fn type_of(&self, expr: Expr) -> Type {
        self.tree.borrow().expressions[expr].ty
    }

    fn op(&self, op: Op, ty: Type, operands: &[Expr]) -> Expr {
        self.node(Kind::Op(op), ty, operands)
    }

    /// With the type of its first operand.
    fn apply(&self, op: Op, operands: &[Expr]) -> Expr {
        self.op(op, self.type_of(operands[0]), operands)
    }

    /// As [`Self::apply`], known not to overflow.
    fn index(&self, op: Op, operands: &[Expr]) -> Expr {
        self.with_facts(self.apply(op, operands), Facts { no_overflow: true, ..Facts::default() })
    }

    fn with_facts(&self, expr: Expr, facts: Facts) -> Expr {
        self.tree.borrow_mut().facts[expr] = facts;
        expr
    }

    fn int(&self, value: i32) -> Expr {
        self.op(Op::Constant((value as u32).into()), Type::I32, &[])
    }

    fn float(&self, value: f32) -> Expr {
        self.op(Op::Constant(value.to_bits().into()), Type::F32, &[])
    }

    fn less(&self, a: Expr, b: Expr) -> Expr {
        self.op(Op::Compare(Relation::Lt, Sign::Signed), Type::Bool, &[a, b])
    }

    fn parameter(&self, name: &str, ty: SourceType) -> Expr {
        let index = self.interface.borrow().parameters.len() as u32;
        let parameter = match &ty {
            SourceType::Scalar(scalar) => Parameter::Scalar(scalar.ty),
            SourceType::Pointer { .. } => Parameter::Pointer,
            _ => Parameter::Aggregate { size: ty.size() as u32, align: ty.align() },
        };
        self.interface.borrow_mut().parameters.push(parameter);
        self.tree.borrow_mut().signature.parameters.push(Declaration { name: name.into(), ty });
        match parameter.ty() {
            Some(ty) => self.op(Op::Parameter(index), ty, &[]),
            None => self.op(Op::Address(Symbol::Parameter(index)), Type::I64, &[]),
        }
    }

    fn floats(&self, name: &str) -> Expr {
        self.parameter(name, SourceType::pointer(signed(Type::F32)))
    }

    fn declare(&self, data: VariableData) -> (Variable, Expr) {
        let ty = data.ty;
        let variable = self.tree.borrow_mut().variables.push(data);
        (variable, self.node(Kind::Variable(variable), ty, &[]))
    }

    fn variable(&self, name: &str, ty: Type) -> (Variable, Expr) {
        self.declare(VariableData { name: name.into(), ..VariableData::new(ty) })
    }

    /// The address of a new global, which `adjust` may change.
    fn global(&self, name: &str, space: Space, ty: SourceType, adjust: impl FnOnce(&mut Global)) -> Expr {
        let (data, relocations) = Default::default();
        let (size, align) = (ty.size(), ty.align());
        let mut global = Global {
            name: name.into(),
            space,
            size,
            align,
            element: None,
            is_external: false,
            is_managed: false,
            data,
            relocations,
        };
        adjust(&mut global);
        let id = self.program.borrow_mut().module.globals.push(global);
        self.program.borrow_mut().globals.push(Declaration { name: name.into(), ty });
        self.op(Op::Address(Symbol::Global(id)), space.address_type(), &[])
    }

    fn element(&self, base: Expr, size: u32, index: Expr) -> Expr {
        self.node(Kind::Element(size), self.type_of(base), &[base, index])
    }

    fn member(&self, base: Expr, offset: u32) -> Expr {
        self.node(Kind::Member(offset), self.type_of(base), &[base])
    }

    fn load(&self, access: Access, address: Expr) -> Expr {
        self.node(Kind::Load(access), access.ty, &[address])
    }

    /// `for (counter = 0; counter < 4; ++counter) body`
    fn count(&self, (counter, value): (Variable, Expr), body: Vec<Statement>) -> Statement {
        let (start, step) = (Some((counter, self.int(0))), Some((counter, self.index(Op::Add, &[value, self.int(1)]))));
        let condition = Some(self.less(value, self.int(4)));
        StatementKind::Loop(Box::new(Loop { start, condition, step, body, ..Loop::default() })).into()
    }

    fn finish(&self, statements: Vec<Statement>) -> (Program, FunctionId) {
        let mut tree = Tree { statements, ..self.tree.borrow().clone() };
        tree.signature.plain_name = Some("k".into());
        let interface = Interface { name: "k".into(), is_kernel: true, ..self.interface.borrow().clone() };
        let mut program = self.program.borrow().clone();
        let id = program.module.functions.push(Function { interface, body: Body::Defined(tree), warnings: Vec::new() });
        (program, id)
    }

    fn file(&self, statements: Vec<Statement>) -> String {
        let (program, id) = self.finish(statements);
        let printed = reloom_print::cuda(&program, &[id.into()]);
        assert_eq!(printed.text.lines().count(), printed.lines.len());
        printed.text
    }

    /// The lines inside the kernel, less one level of indentation.
    fn body(&self, statements: Vec<Statement>) -> Vec<String> {
        let file = self.file(statements);
        let lines = file.lines().skip_while(|line| !line.starts_with("__global__")).skip_while(|it| !it.ends_with('{'));
        lines.skip(1).filter_map(|line| line.strip_prefix("  ")).map(str::to_owned).collect()
    }

    /// The expression as it is assigned to a signed variable.
    fn show(&self, expr: Expr) -> String {
        let (shown, _) = self.variable("shown", self.type_of(expr));
        let lines = self.body(vec![assign(shown, expr)]);
        let (_, value) = lines.last().unwrap().split_once("shown = ").unwrap();
        value.trim_end_matches(';').to_owned()
    }
}

fn assign(variable: Variable, value: Expr) -> Statement {
    StatementKind::Assign(vec![(variable, value)]).into()
}

fn effect(effect: Effect, operands: &[Expr], results: &[Variable]) -> Statement {
    StatementKind::Effect { effect, operands: operands.into(), results: results.into() }.into()
}

fn store(access: Access, address: Expr, value: Expr) -> Statement {
    effect(Effect::Store(access), &[address, value], &[])
}

fn branch(condition: Expr, then: Vec<Statement>, otherwise: Vec<Statement>) -> Statement {
    StatementKind::If { condition, then, otherwise }.into()
}

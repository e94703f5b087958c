//! The tree's verifier finds what a faulty pass would leave.

use reloom_ir::tree::{self, Expr, Kind, Loop, Statement, StatementKind, Tree, Variable, VariableData};
use reloom_ir::{Access, Effect, Interface, Op, Ordering, Space, Type};

struct Parts {
    tree: Tree,
    flag: Variable,
    read: Expr,
    yes: Expr,
    address: Expr,
}

fn verdict(make: impl FnOnce(&mut Parts) -> Vec<Statement>) -> String {
    let mut tree = Tree::default();
    let flag = tree.variables.push(VariableData::new(Type::Bool));
    let read = tree.expressions.intern(Kind::Variable(flag), Type::Bool, &[]);
    let [yes, address] = [Type::Bool, Type::I64].map(|ty| tree.expressions.constant(ty, 1));
    let mut parts = Parts { tree, flag, read, yes, address };
    parts.tree.statements = make(&mut parts);
    tree::verify(&Default::default(), &Interface::default(), &parts.tree)
        .map_or_else(|it| it.message, |()| "valid".into())
}

impl Parts {
    fn set(&self) -> Statement {
        StatementKind::Assign(vec![(self.flag, self.yes)]).into()
    }

    fn test(&self) -> Statement {
        branch(self.read, vec![], vec![])
    }
}

fn branch(condition: Expr, then: Vec<Statement>, otherwise: Vec<Statement>) -> Statement {
    StatementKind::If { condition, then, otherwise }.into()
}

fn repeat(condition: Expr, tests_last: bool, body: Vec<Statement>) -> Statement {
    StatementKind::Loop(Box::new(Loop { condition: Some(condition), tests_last, body, ..Loop::default() })).into()
}

#[test]
fn a_read_needs_a_path_that_assigns() {
    let unassigned = "x0 is read where no path assigns it";
    assert_eq!(verdict(|it| vec![it.test(), it.set()]), unassigned);
    assert_eq!(verdict(|it| vec![branch(it.yes, vec![it.set(), it.test()], vec![it.test()])]), unassigned);
    assert_eq!(verdict(|it| vec![repeat(it.read, true, vec![])]), unassigned);
    assert_eq!(verdict(|it| vec![repeat(it.read, false, vec![it.set()])]), unassigned);
    assert_eq!(verdict(|it| vec![repeat(it.read, true, vec![it.set()])]), "valid");
    assert_eq!(verdict(|it| vec![branch(it.yes, vec![], vec![it.set()]), it.test()]), "valid");
}

#[test]
fn types_agree() {
    assert!(verdict(|it| vec![StatementKind::Assign(vec![(it.flag, it.address)]).into()]).contains("wrong type"));
    assert!(verdict(|it| vec![branch(it.address, vec![], vec![])]).contains("not a `Bool`"));
    let mixed = |it: &mut Parts| it.tree.expressions.intern(Kind::Op(Op::And), Type::Bool, &[it.yes, it.address]);
    assert!(verdict(|it| vec![branch(mixed(it), vec![], vec![])]).contains("cannot make"));
    let store = |ty, operands| StatementKind::Effect {
        effect: Effect::Store(Access::plain(Space::Global, ty)),
        operands,
        results: vec![],
    };
    assert!(verdict(|it| vec![store(Type::I32, vec![it.address; 2]).into()]).contains("wrong types"));
    assert_eq!(verdict(|it| vec![store(Type::I64, vec![it.address; 2]).into()]), "valid");
}

#[test]
fn a_strong_load_is_no_expression_and_a_jump_has_a_target() {
    let volatile = Kind::Load(Access { ordering: Ordering::Volatile, ..Access::plain(Space::Global, Type::I32) });
    let switch = |value| StatementKind::Switch { value, cases: vec![], default: vec![] }.into();
    assert!(
        verdict(|it| vec![switch(it.tree.expressions.intern(volatile, Type::I32, &[it.address]))])
            .contains("cannot make")
    );
    assert!(verdict(|_| vec![StatementKind::Break.into()]).contains("outside any loop"));
}

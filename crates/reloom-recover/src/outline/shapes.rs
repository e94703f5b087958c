//! Numbers statements so that two get one number if they differ only in their leaves.

use std::mem::{Discriminant, discriminant};

use reloom_analysis::{Code, ExprMap, has_effect, has_jump};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Unroll};
use reloom_ir::{Effect, Space, Type};
use rustc_hash::FxHashMap;

/// What a helper may get as a parameter.
pub fn is_leaf(code: &Code, expr: Expr) -> bool {
    let is_field = matches!(code[expr].kind, Kind::Load(access) if access.space == Space::Parameter);
    code[expr].operands.is_empty() || is_field && !code.summary(expr).has_variable && !code.summary(expr).has_load
}

#[derive(PartialEq, Eq, Hash)]
enum Head {
    Leaf(Type, u8),
    Node(Kind, Type),
    List,
    Effect(Effect),
    /// Which of a start, a test, a test at the end and a step it has.
    Loop([bool; 4], Unroll),
    Switch(Vec<Vec<u64>>),
    Other(Discriminant<StatementKind>),
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub number: u32,
    /// In names, numbers and operators.
    pub size: u32,
    /// It means the same inside another function.
    pub may_move: bool,
}

pub struct List<'s> {
    pub statements: &'s [Statement],
    pub shapes: Vec<Shape>,
    pub is_in_loop: bool,
}

#[derive(Default)]
struct Numbering<'s> {
    numbers: FxHashMap<(Head, Vec<u32>), u32>,
    expressions: ExprMap<u32>,
    lists: Vec<List<'s>>,
}

/// Every list of statements, each before those inside it.
pub fn lists<'s>(code: &Code, statements: &'s [Statement]) -> Vec<List<'s>> {
    let mut numbering = Numbering::default();
    numbering.list(code, statements, false);
    numbering.lists
}

impl<'s> Numbering<'s> {
    fn number(&mut self, head: Head, parts: Vec<u32>) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry((head, parts)).or_insert(next)
    }

    fn expression(&mut self, code: &Code, expr: Expr) -> u32 {
        if let Some(&known) = self.expressions.get(expr) {
            return known;
        }
        let number = if is_leaf(code, expr) {
            self.number(Head::Leaf(code.ty(expr), code.lanes(expr)), Vec::new())
        } else {
            let parts = code[expr].operands.iter().map(|&it| self.expression(code, it)).collect();
            self.number(Head::Node(code[expr].kind, code.ty(expr)), parts)
        };
        self.expressions.insert(expr, number);
        number
    }

    /// Its number and its size.
    fn list(&mut self, code: &Code, statements: &'s [Statement], is_in_loop: bool) -> (u32, u32) {
        let index = self.lists.len();
        self.lists.push(List { statements, shapes: Vec::new(), is_in_loop });
        let shapes: Vec<Shape> = statements.iter().map(|it| self.statement(code, it, is_in_loop)).collect();
        let number = self.number(Head::List, shapes.iter().map(|it| it.number).collect());
        let size = shapes.iter().fold(0, |sum, it| it.size.saturating_add(sum));
        self.lists[index].shapes = shapes;
        (number, size)
    }

    fn statement(&mut self, code: &Code, statement: &'s Statement, is_in_loop: bool) -> Shape {
        let (head, own) = match &statement.kind {
            StatementKind::Effect { effect, .. } => (Head::Effect(effect.clone()), 1),
            StatementKind::Loop(it) => {
                let parts = [it.start.is_some(), it.condition.is_some(), it.tests_last, it.step.is_some()];
                (Head::Loop(parts, it.unroll), 3)
            }
            StatementKind::Switch { cases, .. } => {
                (Head::Switch(cases.iter().map(|it| it.values.clone()).collect()), 1 + 3 * cases.len() as u32)
            }
            kind @ StatementKind::Assign(_) => (Head::Other(discriminant(kind)), 2),
            kind => (Head::Other(discriminant(kind)), 1),
        };
        let roots = statement.expressions();
        let mut size = roots.iter().fold(own, |sum, &it| code.size(it).saturating_add(sum));
        let mut parts: Vec<u32> = roots.iter().map(|&it| self.expression(code, it)).collect();
        parts.push(self.number(Head::List, Vec::new()));
        for data in statement.targets().into_iter().map(|it| &code.tree.variables[it]) {
            parts.push(self.number(Head::Leaf(data.ty, data.lanes), Vec::new()));
        }
        for body in statement.bodies() {
            let (number, inner) = self.list(code, body, is_in_loop || matches!(head, Head::Loop(..)));
            parts.push(number);
            size = size.saturating_add(inner);
        }
        let whole = std::slice::from_ref(statement);
        let needs_its_function = |it: &Effect| {
            use Effect::*;
            matches!(it, Call(_) | CallIndirect(_) | Print | Exit | Fragments(_) | Assembly(_))
        };
        let may_move = !has_jump(whole) && !has_effect(whole, needs_its_function);
        Shape { number: self.number(head, parts), size, may_move }
    }
}

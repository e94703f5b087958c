//! Which statements can change what a load reads.

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Access, Cache, Effect, Op, Reach, Space, Symbol, Type};

use crate::algebra::Linear;
use crate::code::Code;

/// The memory that an access touches.
#[derive(Clone)]
pub struct Place {
    access: Access,
    space: Space,
    /// The pointer, and the bytes added to it modulo 2^32.
    pub object: Option<(Expr, Linear)>,
}

/// What a statement may write, or let other threads write.
#[derive(Clone)]
pub enum Clobber {
    Store(Box<Place>),
    /// All memory but the thread's own.
    OtherThreads,
    Everything,
}

impl Code<'_> {
    pub fn place(&mut self, access: Access, address: Expr) -> Place {
        let object = self.split_low_address(address);
        let space = match object.as_ref().and_then(|it| self.op_of(it.0)) {
            Some(Op::Address(Symbol::Global(id))) => self.module.globals[id].space,
            Some(Op::Address(Symbol::Local(_))) => Space::Local,
            Some(Op::Address(Symbol::Parameter(_))) => Space::Parameter,
            Some(Op::Parameter(_)) if self.interface.is_kernel && access.space == Space::Generic => Space::Global,
            _ => access.space,
        };
        Place { access, space, object }
    }

    /// Of the statement itself, without those inside it.
    pub fn clobber(&mut self, statement: &Statement) -> Option<Clobber> {
        let StatementKind::Effect { effect, operands, .. } = &statement.kind else { return None };
        match effect {
            Effect::Store(access) if !access.is_strong() => {
                Some(Clobber::Store(Box::new(self.place(*access, operands[0]))))
            }
            Effect::Load(access) if !access.is_strong() => None,
            Effect::Assembly(assembly) if assembly.reach != Reach::Memory => None,
            Effect::Matrix(op) if !op.has_address() => None,
            Effect::Fragments(_) => Some(Clobber::Everything),
            Effect::Print | Effect::Trap | Effect::Exit | Effect::ActiveMask | Effect::Sleep => None,
            Effect::Store(access) | Effect::Atomic(_, access)
                if matches!(access.space, Space::Local | Space::Generic) =>
            {
                Some(Clobber::Everything)
            }
            Effect::Call(_) | Effect::CallIndirect(_) | Effect::Assembly(_) => Some(Clobber::Everything),
            _ => Some(Clobber::OtherThreads),
        }
    }

    /// Of the statements and all inside them.
    pub fn clobbers(&mut self, statements: &[Statement]) -> Vec<Clobber> {
        let mut found = Vec::new();
        Statement::walk(statements, &mut |statement| found.extend(self.clobber(statement)));
        found
    }

    /// Whether every load in `expr` reads the same throughout the statements.
    pub fn survives(&mut self, expr: Expr, statements: &[Statement]) -> bool {
        let clobbers = if self.summary(expr).has_load { self.clobbers(statements) } else { return true };
        self.reachable([expr]).into_iter().all(|node| {
            let Kind::Load(access) = self[node].kind else { return true };
            let place = self.place(access, self[node].operands[0]);
            !clobbers.iter().any(|it| self.changes(it, &place))
        })
    }

    pub fn changes(&mut self, clobber: &Clobber, load: &Place) -> bool {
        if load.access.cache == Cache::ReadOnly || matches!(load.space, Space::Constant | Space::Parameter) {
            return false;
        }
        match clobber {
            Clobber::Store(store) => self.may_overlap(store, load),
            Clobber::OtherThreads => load.space != Space::Local,
            Clobber::Everything => true,
        }
    }

    /// Within one thread, and while the variables in the two addresses keep their values.
    pub fn may_overlap(&mut self, a: &Place, b: &Place) -> bool {
        if a.space != b.space && a.space != Space::Generic && b.space != Space::Generic {
            return false;
        }
        let (Some((first, at)), Some((second, other_at))) = (&a.object, &b.object) else { return true };
        if first == second {
            let distance = at.clone().minus(other_at).wrapped(Type::I32);
            let is_fixed = self.variables_in(at.terms.iter().map(|it| it.0).chain([*first])).is_empty();
            let is_apart =
                distance.constant >= b.access.bytes().into() || -distance.constant >= a.access.bytes().into();
            return !(distance.terms.is_empty()
                && is_apart
                && is_fixed
                && at.terms.iter().all(|it| !self.summary(it.0).has_load));
        }
        let is_distinct = |it: Expr| match self.op_of(it) {
            Some(Op::Address(Symbol::Global(id))) => !self.module.globals[id].is_external,
            op => matches!(op, Some(Op::Address(_))),
        };
        let is_symbol = |it: Expr| matches!(self.op_of(it), Some(Op::Address(_)));
        !(is_symbol(*first) && is_symbol(*second) && (is_distinct(*first) || is_distinct(*second)))
    }
}

//! Which statements can change what a load reads.

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Access, Cache, Effect, Intrinsic, Op, Space, Symbol};

use crate::cache::Location;
use crate::code::Code;
use crate::statements::has_effect;

/// The memory that an access touches.
#[derive(Clone, Copy)]
pub struct Place {
    access: Access,
    space: Space,
    pub location: Option<Location>,
}

/// What a statement may write, or let other threads write.
#[derive(Clone, Copy)]
pub enum Clobber {
    Store(Place),
    /// All memory but the thread's own.
    OtherThreads,
    Everything,
}

impl Code<'_> {
    pub fn place(&mut self, access: Access, address: Expr) -> Place {
        let location = self.locate(address);
        let space = match location.and_then(|it| self.op_of(it.base)) {
            Some(Op::Address(Symbol::Global(id))) => self.module.globals[id].space,
            Some(Op::Address(Symbol::Local(_))) => Space::Local,
            Some(Op::Address(Symbol::Parameter(_))) => Space::Parameter,
            Some(Op::Parameter(_)) if self.interface.is_kernel && access.space == Space::Generic => Space::Global,
            _ => access.space,
        };
        Place { access, space, location }
    }

    /// Of the statement itself, without those inside it.
    pub fn clobber(&mut self, statement: &Statement) -> Option<Clobber> {
        let StatementKind::Effect { effect, operands, .. } = &statement.kind else { return None };
        match effect {
            Effect::Store(access) if !access.is_strong() => Some(Clobber::Store(self.place(*access, operands[0]))),
            Effect::Load(access) if !access.is_strong() => None,
            Effect::Assembly(assembly) if !assembly.reach.includes_memory() => None,
            Effect::Matrix(op) if op.only_computes() => None,
            Effect::Helper(index) => {
                has_effect(&self.tree.helpers[*index as usize].statements, |_| true).then_some(Clobber::Everything)
            }
            Effect::Fragments(_) | Effect::Intrinsic(Intrinsic::GroupFence) => Some(Clobber::Everything),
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
        let clobbers = if self.summary(expr).has_unsteady_load { self.clobbers(statements) } else { return true };
        self.reachable([expr]).into_iter().all(|node| {
            let Kind::Load(access) = self[node].kind else { return true };
            let place = self.place(access, self[node].operands[0]);
            !clobbers.iter().any(|it| self.changes(it, &place))
        })
    }

    pub fn changes(&self, clobber: &Clobber, load: &Place) -> bool {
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
    fn may_overlap(&self, a: &Place, b: &Place) -> bool {
        if a.space != b.space && a.space != Space::Generic && b.space != Space::Generic {
            return false;
        }
        let (Some(at), Some(other)) = (a.location, b.location) else { return true };
        let (first, second) = (at.base, other.base);
        if first == second {
            let distance = i64::from(at.constant.wrapping_sub(other.constant));
            let is_apart = distance >= b.access.bytes().into() || -distance >= a.access.bytes().into();
            return !(at.row == other.row && at.is_fixed && is_apart);
        }
        let is_distinct = |it: Expr| match self.op_of(it) {
            Some(Op::Address(Symbol::Global(id))) => !self.module.globals[id].is_external,
            op => matches!(op, Some(Op::Address(_))),
        };
        let is_symbol = |it: Expr| matches!(self.op_of(it), Some(Op::Address(_)));
        !(is_symbol(first) && is_symbol(second) && (is_distinct(first) || is_distinct(second)))
    }
}

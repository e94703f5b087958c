//! What a statement reads and writes, and so whether two statements may change places.

use reloom_ir::Effect;
use reloom_ir::tree::{Kind, Statement, StatementKind, Variable};

use crate::alias::{Clobber, Place};
use crate::code::Code;
use crate::statements::{expressions_in, has_jump};

#[derive(Default)]
pub struct Footprint {
    reads: Vec<Variable>,
    writes: Vec<Variable>,
    /// Where it loads or stores.
    accessed: Vec<Place>,
    clobbers: Vec<Clobber>,
    /// It has a shuffle, a vote or a barrier.
    has_event: bool,
    /// It has a jump, or an effect that nothing is moved across.
    is_fixed: bool,
}

impl Code<'_> {
    pub fn footprint(&mut self, statements: &[Statement]) -> Footprint {
        let mut this = Footprint { is_fixed: has_jump(statements), ..Footprint::default() };
        for node in self.reachable(expressions_in(statements)) {
            match self[node].kind {
                Kind::Variable(variable) => this.reads.push(variable),
                Kind::Load(access) => this.accessed.push(self.place(access, self[node].operands[0])),
                _ => {}
            }
        }
        Statement::walk(statements, &mut |statement| {
            this.writes.extend(statement.targets());
            this.is_fixed |= matches!(statement.kind, StatementKind::Label(_));
            let StatementKind::Effect { effect, operands, .. } = &statement.kind else { return };
            this.clobbers.extend(self.clobber(statement));
            match effect {
                Effect::Store(access) if access.is_plain() => this.accessed.push(self.place(*access, operands[0])),
                Effect::Shuffle(_) | Effect::Vote(_) | Effect::Barrier(..) => this.has_event = true,
                _ => this.is_fixed = true,
            }
        });
        this
    }

    /// Whether neighbouring statements do the same in either order.
    pub fn may_exchange(&self, a: &Footprint, b: &Footprint) -> bool {
        !(a.is_fixed || b.is_fixed || a.has_event && b.has_event || self.disturbs(a, b) || self.disturbs(b, a))
    }

    /// Whether the first may write what the second reads or writes.
    pub fn disturbs(&self, writer: &Footprint, other: &Footprint) -> bool {
        writer.writes.iter().any(|it| other.reads.contains(it) || other.writes.contains(it))
            || writer.clobbers.iter().any(|clobber| other.accessed.iter().any(|it| self.changes(clobber, it)))
    }
}

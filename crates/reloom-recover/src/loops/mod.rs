//! Undoes what compilers do to loops that they keep: rotation and strength reduction.

pub mod close;
pub mod counters;
mod induction;
pub mod middle_exit;
pub mod restart;
pub mod rotate;
pub mod twice;
pub mod waits;

use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Relation, Sign, Type};

use crate::algebra::Range;
use crate::code::Code;

impl Code<'_> {
    /// A new variable that takes only values in `range`.
    pub fn counter(&mut self, ty: Type, range: Range) -> Variable {
        let counter = self.variable(ty);
        self.algebra.ranges.insert(counter, range);
        self.algebra.counters.insert(counter);
        counter
    }

    /// `for (counter = 0; counter < end; counter += step) body`.
    pub fn counted_loop(&mut self, counter: Variable, end: Expr, step: i128, body: Vec<Statement>) -> Loop {
        let (read, zero) = (self.read(counter), self.constant(self.ty(end), 0));
        let condition = Some(self.compare(Relation::Lt, Sign::Signed, read, end));
        Loop {
            start: Some((counter, zero)),
            condition,
            step: Some((counter, self.offset(read, step))),
            body,
            ..Loop::default()
        }
    }

    /// `(counter, trips)` for a loop that counts from zero to a constant by ones, and that nothing else ends.
    pub fn constant_trips(&self, it: &Loop) -> Option<(Variable, i128)> {
        let ((counter, start), (_, step)) = (it.start?, it.step?);
        let (read, end) = self.with_constant(it.condition?, Op::Compare(Relation::Lt, Sign::Signed))?;
        let range = Range::below(end.into());
        let counts = self.as_bits(start) == Some(0) && self.with_constant(step, Op::Add) == Some((read, 1));
        let is_whole = self.algebra.ranges.get(&counter) == Some(&range) && !crate::code::has_jump(&it.body);
        (counts && is_whole && self.as_variable(read) == Some(counter)).then_some((counter, end.into()))
    }
}

pub fn into_statement(it: Loop) -> Statement {
    StatementKind::Loop(Box::new(it)).into()
}

//! Counted loops, and the ranges of their counters.

use reloom_ir::tree::{Expr, Loop, Statement, Variable};
use reloom_ir::{Op, Relation, Sign};
use reloom_rules::Range;

use crate::code::Code;
use crate::linear::Linear;
use crate::statements::has_jump;

impl Code<'_> {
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
        let is_whole = self.range_of_variable(counter) == Some(range) && !has_jump(&it.body);
        (counts && is_whole && self.as_variable(read) == Some(counter)).then_some((counter, end.into()))
    }

    /// For a counter that moves from `start` by `step` and never wraps.
    pub fn set_range_from(&mut self, counter: Variable, start: Expr, step: &Linear) {
        let (first, whole) = (self.exact_sum(start, Sign::Signed), Range::of(self.ty(start)));
        let (first, step) = (self.range_of_sum(&first), self.range_of_sum(step));
        let low = if step.low >= 0 { first.low } else { whole.low };
        let high = if step.high <= 0 { first.high } else { whole.high };
        self.set_range(counter, Some(Range { low, high }));
        self.mark_counter(counter);
    }
}

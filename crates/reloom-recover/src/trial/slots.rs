//! The values that a run has computed, each kept for as long as it holds.

use cranelift_entity::SecondaryMap;
use reloom_ir::tree::Expr;

use super::Value;

const STEP_BITS: u32 = 32;

/// How long a value holds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Life {
    /// Until a variable or memory changes.
    #[default]
    Step,
    /// It is a variable's, which holds until that is assigned again.
    Variable,
    Run,
    Always,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    value: Value,
    last_moment: u64,
    life: Life,
}

#[derive(Default)]
pub struct Slots {
    slots: SecondaryMap<Expr, Slot>,
    /// The number of the run, and below it that of the step.
    now: u64,
}

impl Slots {
    pub(super) fn start_run(&mut self) {
        self.now = ((self.now >> STEP_BITS) + 1) << STEP_BITS;
    }

    pub(super) fn end_step(&mut self) {
        self.now += 1;
    }

    #[inline]
    pub(super) fn get(&self, expr: Expr) -> Option<(Value, Life)> {
        self.slots.get(expr).filter(|it| it.last_moment >= self.now).map(|it| (it.value, it.life))
    }

    #[inline]
    pub(super) fn set(&mut self, expr: Expr, value: Value, life: Life) {
        let last_moment = match life {
            Life::Step => self.now,
            Life::Variable | Life::Run => self.now | u64::from(u32::MAX),
            Life::Always => u64::MAX,
        };
        self.slots[expr] = Slot { value, last_moment, life };
    }
}

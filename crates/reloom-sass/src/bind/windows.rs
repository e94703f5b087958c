//! Turns a load through the generic address of a constant or a parameter back into a read of its bank.
//!
//! `LD [c[0x0][0x50] + x]` becomes `LDC c[0x3][x]`. Only a whole address tells which variable is meant, so the window by
//! itself gets no value.

use reloom_flow::{Action, Kind, Substitution};
use reloom_ir::{Effect, Op, Space, Type};

use super::Binder;
use crate::target::USER_BANK;

impl Binder<'_> {
    pub(super) fn read_through_windows(&mut self) {
        let (flow, target) = (&mut *self.flow, self.kernel.target);
        for (bank, (slot, start)) in [(USER_BANK, (target.constant_window, 0)), (0, target.parameter_window)] {
            let mut at_zero = Substitution::default();
            for id in flow.live() {
                if matches!(flow.dag[id].kind, Kind::Bank(0, offset) if offset & !4 == slot) {
                    at_zero.insert(id, flow.dag.constant(flow.dag[id].ty, 0));
                }
            }
            if at_zero.is_empty() {
                continue;
            }
            let window = flow.dag.make(Kind::Bank(0, slot), Type::I32, &[]);
            for step in flow.placed_steps() {
                let (step, dag) = (&mut flow.steps[step], &mut flow.dag);
                let is_generic = matches!(&step.action, Action::Effect(Effect::Load(it)) if it.space == Space::Generic);
                if !is_generic && !matches!(step.action, Action::ReadBank(_)) {
                    continue;
                }
                let (whole, distance) = (dag.fingerprint(step.operands[0]), at_zero.apply(dag, step.operands[0]));
                if is_generic && whole == dag.fingerprint(window) + dag.fingerprint(distance) {
                    let offset = dag.low(distance);
                    (step.action, step.operands[0]) = (Action::ReadBank(bank), dag.with(Op::Add, offset, start.into()));
                } else if !is_generic && whole == dag.fingerprint(distance) {
                    // The window was added and taken away again.
                    step.operands[0] = distance;
                }
            }
            flow.simplify();
        }
    }
}

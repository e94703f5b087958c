//! Finds the accesses that go through a window of the generic space to constants, parameters or shared memory.
//!
//! `LD [c[0x0][0x50] + x]` becomes `LDC c[0x3][x]`. Only a whole address tells which variable is meant, so the window by
//! itself gets no value.

use reloom_flow::{Action, Dag, Id, Kind, Substitution};
use reloom_ir::{Diagnostic, Effect, Op, Space, Type};

use super::{Binder, Bound};
use crate::target::{SHARED_WINDOW, USER_BANK};

/// How many additions of an address are looked through.
const MAX_DEPTH: u32 = 8;

/// The offset in shared memory and the window's upper word, if the address is a sum with that word in one term.
fn in_shared_window(dag: &mut Dag, address: Id, depth: u32) -> Option<[Id; 2]> {
    if let Some(words) = dag.as_op::<2>(address, Op::Pack) {
        return (dag[words[1]].kind == Kind::Bank(0, SHARED_WINDOW + 4)).then_some(words);
    }
    let [a, b] = dag.as_op(address, Op::Add).filter(|_| depth > 0)?;
    // A distance between two addresses has the window twice.
    let ([offset, window], rest) = match [a, b].map(|term| in_shared_window(dag, term, depth - 1)) {
        [Some(words), None] => (words, b),
        [None, Some(words)] => (words, a),
        _ => return None,
    };
    if matches!(dag[rest].kind, Kind::Op(Op::Sub | Op::Neg)) {
        return None;
    }
    let rest = dag.low(rest);
    Some([dag.sum(&[offset, rest]), window])
}

/// Whether that holds in all 64 bits.
fn is_sum(dag: &mut Dag, whole: Id, terms: [Id; 2]) -> bool {
    let sum = dag.sum(&terms);
    dag.distance(sum, whole) == Some(0)
}

impl Binder<'_> {
    /// A carry chain may pair the window's upper word with any part of the offset, and only all of it tells which array
    /// is meant.
    pub(super) fn gather_shared_offsets(&mut self) {
        for step in self.flow.placed_steps() {
            let (step, dag) = (&mut self.flow.steps[step], &mut self.flow.dag);
            if step.access().is_some_and(|it| it.space == Space::Generic)
                && let Some([offset, window]) = in_shared_window(dag, step.operands[0], MAX_DEPTH)
            {
                step.operands[0] = dag.pack(offset, window);
            }
        }
    }

    /// From `sm_90`, a generic address of shared memory is an offset beside the window's upper word. Apart from that
    /// word, the offset is a number like any other, and nothing ties it to its array.
    pub(super) fn refuse_split_shared_address(&mut self) -> Bound<()> {
        let (flow, live) = (&*self.flow, self.flow.live());
        let is_word = |id: Id, offset| flow.dag[id].kind == Kind::Bank(0, offset);
        if live.iter().any(|&id| is_word(id, SHARED_WINDOW)) {
            return Ok(());
        }
        let mut steps = flow.placed_steps().into_iter().map(|step| &flow.steps[step]);
        match steps.find(|step| step.operands.iter().any(|&id| is_word(id, SHARED_WINDOW + 4))) {
            Some(step) => {
                let message = "storing the two words of a generic address of shared memory apart is not supported";
                Err(Diagnostic::at_line(step.line, message))
            }
            None => Ok(()),
        }
    }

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
            let window = flow.dag.make(Kind::Bank(0, slot), Type::I64, &[]);
            for step in flow.placed_steps() {
                let (step, dag) = (&mut flow.steps[step], &mut flow.dag);
                let is_generic = matches!(&step.action, Action::Effect(Effect::Load(it)) if it.space == Space::Generic);
                if !is_generic && !matches!(step.action, Action::ReadBank(_)) {
                    continue;
                }
                let (whole, distance) = (step.operands[0], at_zero.apply(dag, step.operands[0]));
                if is_generic && is_sum(dag, whole, [window, distance]) {
                    let offset = dag.low(distance);
                    (step.action, step.operands[0]) = (Action::ReadBank(bank), dag.with(Op::Add, offset, start.into()));
                } else if !is_generic && dag.distance(whole, distance) == Some(0) {
                    // The window was added and taken away again.
                    step.operands[0] = distance;
                }
            }
            flow.simplify();
        }
    }
}

//! Binds shared memory in code whose addresses keep their block's rank, and the addresses of parameters.
//!
//! Such an address may be mapped to another block or packed into a descriptor, so it cannot be put right where it is used.
//! Instead the symbol takes the place of what the address starts from: `(rank << 24) + 0x410` becomes `shared + 0x10`.

use reloom_flow::layout::{Parameters, Region};
use reloom_flow::{Action, Dag, Flow, Id, Kind, Substitution};
use reloom_ir::{Axis, Builtin, ClusterValue, Diagnostic, Effect, Op, Rounding, Sign, Space, Topic, Type};
use rustc_hash::FxHashSet;

use super::{Binder, Bound};
use crate::restore::{rank, tensor_memory};
use crate::target::{DYNAMIC_ALIGNMENT, SHARED_WINDOW};

/// Of a shared address, the bits below the rank.
const OFFSET_MASK: u64 = (1 << rank::SHIFT) - 1;

/// Each sum of `start` and a constant: the sum, its other terms, and that constant.
fn sums_from(flow: &mut Flow, start: Id) -> Vec<(Id, Id, i64)> {
    let live = flow.live();
    let sum = |id: Id| {
        let (variable, constant) = flow.dag.as_with(id, Op::Add)?;
        Some((id, rank::without_term(&mut flow.dag, variable, start)?, flow.dag[id].ty.signed(constant)))
    };
    live.into_iter().filter_map(sum).collect()
}

/// Puts symbols in place of `start`, which stands for offset `origin` in their memory.
fn rebase(flow: &mut Flow, start: Id, origin: i64, regions: &[Region]) -> Substitution {
    let (mut substitution, ty) = (Substitution::default(), flow.dag[start].ty);
    let zero = flow.dag.constant(ty, 0);
    for (id, others, constant) in sums_from(flow, start).into_iter().chain([(start, zero, 0)]) {
        let offset = origin + constant;
        let Some(region) = regions.iter().rfind(|it| it.start <= offset).or(regions.first()) else { break };
        let terms = [flow.dag.op(Op::Address(region.symbol), ty, &[]), others];
        let variable = flow.dag.sum(&terms);
        substitution.insert(id, flow.dag.with(Op::Add, variable, (offset - region.start) as u64));
    }
    substitution
}

/// The values that are computed from this one.
fn dependents(flow: &Flow, source: Id) -> FxHashSet<Id> {
    let (live, mut found) = (flow.live(), FxHashSet::from_iter([source]));
    loop {
        let count = found.len();
        for &id in &live {
            let depends = match flow.dag[id].kind {
                Kind::Phi(phi, _) => flow.sources(phi).any(|it| found.contains(&it)),
                _ => flow.dag[id].operands().iter().any(|it| found.contains(it)),
            };
            found.extend(depends.then_some(id));
        }
        if found.len() == count {
            return found;
        }
    }
}

impl Binder<'_> {
    pub(super) fn bind_ranked_shared(&mut self) -> Bound<()> {
        let (top, start) = (rank::top(&mut self.flow.dag), i64::from(self.kernel.target.shared_start));
        self.refuse_bookkeeping()?;
        let ranked = dependents(self.flow, top);
        let own = |step: &reloom_flow::Step| match &step.action {
            Action::Effect(Effect::Intrinsic(_)) => false,
            Action::Effect(effect) => effect.addresses().first().is_some_and(|(it, _)| it.space == Space::Shared),
            _ => false,
        };
        let accesses: Vec<_> = self.flow.placed_steps().into_iter().filter(|&it| own(&self.flow.steps[it])).collect();
        if ranked.len() == 1 && accesses.is_empty() {
            // No address is made of it.
            let (dag, mut plain) = (&mut self.flow.dag, Substitution::default());
            let rank = dag.op(Op::Builtin(Builtin::Cluster(ClusterValue::Rank)), Type::I32, &[]);
            plain.insert(top, dag.with(Op::Shl, rank, rank::SHIFT));
            self.flow.substitute(plain);
            return Ok(());
        }
        let (size, align) = match self.symbols.shared(self.kernel) {
            Some(recorded) => recorded,
            None if self.symbols.is_complete => (0, DYNAMIC_ALIGNMENT),
            None => {
                let why = "the listing lacks the size of shared memory, which this code counts on";
                let error = Diagnostic::at_line(self.kernel.line, why).about(Topic::Omission);
                return Err(error.with_help(self.kernel.signature().help));
            }
        };
        let goes_past = sums_from(self.flow, top).iter().any(|&(.., constant)| constant >= start + size as i64);
        self.declare_shared(size, align, size == 0 || goes_past);
        for step in accesses {
            let address = self.flow.steps[step].operands[0];
            if !ranked.contains(&address) {
                let offset = self.flow.dag.with(Op::And, address, OFFSET_MASK);
                self.flow.steps[step].operands[0] = self.locate(offset, &self.shared.clone(), Space::Shared);
            }
        }
        let mut conversions = Substitution::default();
        for id in self.flow.live() {
            let dag = &mut self.flow.dag;
            let is_window = |it: &[Id; 2]| dag[it[1]].kind == Kind::Bank(0, SHARED_WINDOW + 4);
            if let Some([offset, _]) = dag.as_op(id, Op::Pack).filter(is_window) {
                let is_own = rank::without_term(dag, offset, top).is_some();
                let op = if is_own { Op::SharedToGeneric } else { Op::ClusterToGeneric };
                conversions.insert(id, dag.op(op, Type::I64, &[offset]));
            } else if let Some(operands) = rank::as_in_block(dag, id).filter(|[own, _]| ranked.contains(own)) {
                let operands = [operands[0], dag.with(Op::And, operands[1], 0xff)];
                conversions.insert(id, dag.apply(Op::InBlock, &operands));
            }
        }
        self.flow.rewrite(conversions);
        let symbols = rebase(self.flow, top, 0, &self.shared);
        self.flow.substitute(symbols);
        Ok(())
    }

    fn refuse_bookkeeping(&mut self) -> Bound<()> {
        let (flow, target) = (&mut *self.flow, self.kernel.target);
        let is_left = |&id: &reloom_flow::StepId| {
            tensor_memory::is_unfinished(&flow.steps[id])
                || tensor_memory::is_reserved(&flow.steps[id], &mut flow.dag, target)
        };
        let Some(step) = flow.blocks.values().flat_map(|it| &it.steps).copied().find(is_left) else { return Ok(()) };
        let message = "this use of the memory that is set aside for the system is not supported";
        Err(Diagnostic::at_line(flow.steps[step].line, message))
    }

    /// A tensor map is used by its generic address. With several structs, only a whole address tells which is meant.
    pub(super) fn bind_parameter_addresses(&mut self, parameters: &Parameters) {
        let ((slot, origin), regions) = (self.kernel.target.parameter_window, parameters.aggregates());
        let is_window = |dag: &Dag, id: Id| matches!(dag[id].kind, Kind::Bank(0, offset) if offset & !4 == slot);
        if regions.is_empty() || !self.flow.live().into_iter().any(|id| is_window(&self.flow.dag, id)) {
            return;
        }
        let window = self.flow.dag.make(Kind::Bank(0, slot), Type::I64, &[]);
        let mut substitution = rebase(self.flow, window, origin.into(), &regions);
        if regions.len() == 1 {
            let dag = &mut self.flow.dag;
            let whole = substitution.apply(dag, window);
            for (word, part) in [(slot, dag.low(whole)), (slot + 4, dag.high(whole))] {
                substitution.insert(dag.make(Kind::Bank(0, word), Type::I32, &[]), part);
            }
        }
        self.flow.substitute(substitution);
    }

    /// A cluster's place along an axis is the block's times a reciprocal that the driver has rounded up.
    pub(super) fn bind_cluster_values(&mut self) {
        let (Some(constants), mut substitution) = (self.kernel.target.cluster, Substitution::default()) else { return };
        for id in self.flow.live() {
            let dag = &mut self.flow.dag;
            let value = match dag[id].kind {
                Kind::ClusterRank => Some(ClusterValue::Rank),
                Kind::Bank(0, offset) if dag[id].ty == Type::I64 && constants.value_at(offset).is_some() => {
                    let [low, high] = [offset, offset + 4].map(|at| match constants.value_at(at) {
                        Some(value) => dag.op(Op::Builtin(Builtin::Cluster(value)), Type::I32, &[]),
                        None => dag.make(Kind::Bank(0, at), Type::I32, &[]),
                    });
                    substitution.insert(id, dag.pack(low, high));
                    continue;
                }
                Kind::Bank(0, offset) if let Some(value) = constants.value_at(offset & !3) => {
                    let word = dag.op(Op::Builtin(Builtin::Cluster(value)), Type::I32, &[]);
                    substitution.insert(id, dag.part(word, offset % 4 * 8, dag[id].ty));
                    continue;
                }
                Kind::Op(Op::FloatToInt(Sign::Unsigned, Rounding::Zero)) => {
                    quotient_axis(dag, dag[id].slots[0], constants.reciprocals).map(ClusterValue::Index)
                }
                _ => None,
            };
            if let Some(value) = value {
                substitution.insert(id, dag.op(Op::Builtin(Builtin::Cluster(value)), Type::I32, &[]));
            }
        }
        if !substitution.is_empty() {
            self.flow.substitute(substitution);
        }
    }
}

fn quotient_axis(dag: &Dag, product: Id, reciprocals: u32) -> Option<Axis> {
    let (Kind::Op(Op::FMul(_)), [a, b, ..]) = (dag[product].kind, dag[product].slots) else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(index, reciprocal)| {
        let Kind::Op(Op::IntToFloat(..)) = dag[index].kind else { return None };
        let Kind::Op(Op::Builtin(Builtin::BlockIndex(axis))) = dag[dag[index].slots[0]].kind else { return None };
        (dag[reciprocal].kind == Kind::Bank(0, reciprocals + 4 * axis as u32)).then_some(axis)
    })
}

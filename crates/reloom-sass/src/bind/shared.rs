//! Lays out shared memory, and finds its generic addresses.

use reloom_flow::layout::{Offsets, Region};
use reloom_flow::{Action, Id, Kind, variable};
use reloom_ir::{Access, AsyncCopy, Diagnostic, Effect, Global, Op, Sign, Space, Topic, Type};

use super::{Binder, Bound};
use crate::target::{DYNAMIC_ALIGNMENT, SHARED_WINDOW};

/// The most static shared memory that a kernel can have.
const MAX_STATIC_SHARED: u64 = 48 << 10;

/// How many bytes of shared memory the effect accesses at its first operand.
fn shared_bytes(effect: &Effect) -> Option<u32> {
    match *effect {
        Effect::Copy(AsyncCopy::Start { bytes, .. }) => Some(bytes.into()),
        Effect::Matrix(op) => op.has_address().then_some(16),
        _ => effect.access().filter(|it| it.space == Space::Shared).map(Access::bytes),
    }
}

impl Binder<'_> {
    /// A cubin only says how much static shared memory there is. Dynamic memory follows it, if the code goes there.
    pub(super) fn lay_out_shared(&mut self) -> Bound<()> {
        let start = i64::from(self.kernel.target.shared_start);
        let (live, mut addresses) = (self.flow.live(), Vec::new());
        for step in self.flow.placed_steps().into_iter().map(|step| &self.flow.steps[step]) {
            let Action::Effect(effect) = &step.action else { continue };
            addresses.extend(shared_bytes(effect).map(|bytes| (step.operands[0], bytes)));
        }
        let converted: Vec<Id> = live.iter().filter_map(|&id| self.generic_shared(id)).collect();
        if addresses.is_empty() && converted.is_empty() {
            return Ok(());
        }
        let (mut offsets, recorded) =
            (Offsets::new(self.flow, self.kernel.max_threads()), self.symbols.shared(self.kernel));
        let is_past_static =
            |&(address, _): &(Id, u32)| offsets.may_start_from(address, start + MAX_STATIC_SHARED as i64);
        if recorded.is_none() && addresses.iter().any(is_past_static) {
            let why = "the listing lacks the size of shared memory, and the code goes past the most that can be static";
            return Err(Diagnostic::at_line(self.kernel.line, why)
                .about(Topic::Omission)
                .with_help(self.kernel.signature().help));
        }
        let (size, align) = recorded.unwrap_or_else(|| {
            let ends =
                addresses.iter().map(|&(address, bytes)| Some(offsets.range(address)?.most + i64::from(bytes) - start));
            let end =
                ends.collect::<Option<Vec<i64>>>().filter(|_| converted.is_empty()).and_then(|it| it.into_iter().max());
            let size =
                end.map_or(MAX_STATIC_SHARED, |end| (end.max(1) as u64).next_multiple_of(4).min(MAX_STATIC_SHARED));
            let message = format!("the listing lacks the size of shared memory; it is taken to be {size} static bytes");
            let help = if end.is_some() { "no access goes further" } else { "that is the most there can be" };
            self.warnings.push(Diagnostic::at_line(self.kernel.line, message).about(Topic::SharedSize).with_help(help));
            (size, DYNAMIC_ALIGNMENT)
        });
        let end = start + size as i64;
        let may_be_padded =
            self.kernel.info.is_some() && align >= DYNAMIC_ALIGNMENT && size % u64::from(DYNAMIC_ALIGNMENT) == 0;
        let mut all = addresses.iter().map(|&(address, _)| address).chain(converted);
        let has_dynamic = size == 0 || (may_be_padded && all.any(|address| offsets.may_start_from(address, end)));
        let align = addresses.iter().map(|&(_, bytes)| bytes).fold(align, u32::max);
        self.declare_shared(size, align, has_dynamic);
        Ok(())
    }

    /// The static memory, and the dynamic memory after it.
    pub(super) fn declare_shared(&mut self, size: u64, align: u32, has_dynamic: bool) {
        let start = i64::from(self.kernel.target.shared_start);
        if size > 0 {
            let symbol = self.declare(variable("shared".into(), Space::Shared, size, align));
            self.shared.push(Region { start, symbol });
        }
        if has_dynamic {
            let global = variable("dynamic_shared".into(), Space::Shared, 0, align.max(DYNAMIC_ALIGNMENT));
            let symbol = self.declare(Global { is_external: true, ..global });
            self.shared.push(Region { start: start + size as i64, symbol });
        }
    }

    /// The offset in shared memory, if this value is its generic address.
    pub(super) fn generic_shared(&mut self, id: Id) -> Option<Id> {
        let dag = &mut self.flow.dag;
        let is_window = |id: Id, offset| dag[id].kind == Kind::Bank(0, offset);
        let [a, b, ..] = dag[id].slots;
        match (dag[id].kind, dag[id].ty) {
            (Kind::Op(Op::Pack), Type::I64) if is_window(b, SHARED_WINDOW + 4) => Some(a),
            (Kind::Op(Op::Add), Type::I64) if is_window(a, SHARED_WINDOW) => Some(dag.low(b)),
            (Kind::Op(Op::Add), Type::I64) if is_window(b, SHARED_WINDOW) => Some(dag.low(a)),
            (Kind::Bank(0, offset), _) if offset & !4 == SHARED_WINDOW => {
                Some(dag.word(self.kernel.target.shared_start))
            }
            _ => None,
        }
    }

    /// `id` is the generic address of `offset`, or a word of the window itself.
    pub(super) fn bind_generic_shared(&mut self, id: Id, offset: Id) -> Id {
        let (node, target) = (self.flow.dag[id], self.kernel.target);
        let start = u64::from(target.shared_start);
        let is_partial = start > 0 && Offsets::new(self.flow, None).base(offset).constant < start as i64;
        if is_partial && node.kind == Kind::Op(Op::Pack) {
            // The rest of the offset is added later, in 64 bits.
            let first = self.flow.dag.word(target.shared_start);
            let first = self.locate(first, &self.shared.clone(), Space::Shared);
            let dag = &mut self.flow.dag;
            let terms =
                [dag.op(Op::SharedToGeneric, Type::I64, &[first]), dag.resize(offset, Type::I64, Sign::Unsigned)];
            let sum = dag.sum(&terms);
            return dag.with(Op::Add, sum, start.wrapping_neg());
        }
        let address = self.locate(offset, &self.shared.clone(), Space::Shared);
        let generic = self.flow.dag.op(Op::SharedToGeneric, Type::I64, &[address]);
        let Kind::Bank(_, offset) = node.kind else { return generic };
        let window = self.flow.dag.with(Op::Add, generic, start.wrapping_neg());
        self.flow.dag.part(window, (offset - SHARED_WINDOW) * 8, node.ty)
    }
}

//! Calls to the functions that the driver supplies: `printf`, `malloc`, `free` and `assert`.

use reloom_ir::graph::Function;
use reloom_ir::{
    Access, Body, BulkCopy, Effect, Interface, Intrinsic, Op, Parameter, Route, Space, Symbol, Type, printf,
};

use super::{Binder, Bound};
use crate::target::{ADDRESS_BANK, NAMED_BANK};
use reloom_flow::{Action, Dag, Id, Kind, Step, StepId, Substitution};

const FUNCTIONS: &[(&str, &[Type], &[Type])] = &[
    ("vprintf", &[Type::I64, Type::I64], &[Type::I32]),
    ("malloc", &[Type::I64], &[Type::I64]),
    ("free", &[Type::I64], &[]),
    ("__assertfail", &[Type::I64, Type::I64, Type::I32, Type::I64, Type::I64], &[]),
];

pub fn declaration(name: &str) -> Option<Function> {
    let &(_, parameters, results) = FUNCTIONS.iter().find(|&&(known, ..)| known == name)?;
    let parameters = parameters.iter().copied().map(Parameter::Scalar).collect();
    let interface = Interface { name: name.into(), parameters, results: results.into(), ..Interface::default() };
    Some(Function { interface, body: Body::External, warnings: Vec::new() })
}

impl Binder<'_> {
    pub(super) fn bind_calls(&mut self) -> Bound<()> {
        self.drop_remote_copies();
        let mut substitution = Substitution::default();
        for block in self.flow.blocks.keys() {
            let steps = self.flow.blocks[block].steps.clone();
            let mut since_last_call = 0;
            for (index, &step) in steps.iter().enumerate() {
                if let Action::CallAddress = self.flow.steps[step].action {
                    self.flow.dag.line = self.flow.steps[step].line;
                    self.bind_call(step, &steps[since_last_call..index], &mut substitution)?;
                    since_last_call = index;
                }
            }
        }
        if !substitution.is_empty() {
            self.flow.substitute(substitution);
            reloom_flow::restore::pairs::pair_phis(self.flow);
        }
        Ok(())
    }

    /// Where the hardware cannot copy to another block, ptxas tests the destination and calls the driver for those. It does
    /// so again for a copy that may be remote.
    fn drop_remote_copies(&mut self) {
        let is_copy = |binder: &Self, step: &Step| match (
            &step.action,
            step.operands.first().and_then(|&it| binder.target_of(it)),
        ) {
            (Action::CallAddress, Some(Symbol::Global(id))) => {
                let name = &binder.symbols.module.globals[id].name;
                name.starts_with("__cuda_syscall_cp_async_bulk") && name.ends_with("unicast")
            }
            _ => false,
        };
        if !self.flow.placed_steps().into_iter().any(|it| is_copy(self, &self.flow.steps[it])) {
            return;
        }
        let (dominators, mut local) = (self.flow.dominators(), Substitution::default());
        for &block in &dominators.order {
            let &[before] = &dominators.predecessors[block][..] else { continue };
            let exit = &self.flow.blocks[before].exit;
            if let Some(mut test) = exit.condition(&self.flow.dag)
                && self.flow.blocks[block].steps.iter().any(|&it| is_copy(self, &self.flow.steps[it]))
            {
                test = if exit.targets[0] == block { test } else { self.flow.dag.not(test) };
                local.insert(test, Dag::FALSE);
                local.insert(self.flow.dag.not(test), Dag::TRUE);
            }
        }
        if local.is_empty() {
            return;
        }
        for step in self.flow.steps.values_mut() {
            if let Action::Effect(Effect::Intrinsic(Intrinsic::Bulk(BulkCopy { route: route @ Route::Load, .. }))) =
                &mut step.action
            {
                *route = Route::RemoteLoad;
            }
        }
        self.flow.substitute(local);
    }

    fn is_symbol(&self, address: Id) -> bool {
        matches!(self.flow.dag[address].kind, Kind::Bank(ADDRESS_BANK | NAMED_BANK, _))
    }

    fn name_of(&self, address: Id) -> Option<&str> {
        let Kind::Bank(NAMED_BANK, offset) = self.flow.dag[address].kind else { return None };
        Some(&self.kernel.names[offset as usize / 8])
    }

    fn target_of(&self, address: Id) -> Option<Symbol> {
        match self.flow.dag[address].kind {
            Kind::Bank(ADDRESS_BANK, offset) => {
                self.symbols.addresses.get(&offset).and_then(|&(symbol, addend)| (addend == 0).then_some(symbol))
            }
            _ => self.symbols.find(self.name_of(address)?),
        }
    }

    /// Each argument starts at a register whose number is a multiple of its words.
    fn arguments(&mut self, step: StepId, types: impl Iterator<Item = Type>) -> Vec<Id> {
        let (words, mut next) = (self.flow.steps[step].operands[1..].to_vec(), 0usize);
        let take = |ty: Type| {
            let count = ty.bytes() as usize / 4;
            next = next.next_multiple_of(count) + count;
            if count == 2 { self.flow.dag.pack(words[next - 2], words[next - 1]) } else { words[next - 1] }
        };
        types.map(take).collect()
    }

    fn bind_call(&mut self, step: StepId, before: &[StepId], substitution: &mut Substitution) -> Bound<()> {
        let (module, address) = (&self.symbols.module, self.flow.steps[step].operands[0]);
        let lacks_format = !self.symbols.is_complete
            && self.is_symbol(address)
            && self.name_of(address).is_none_or(|it| it == "vprintf");
        let (action, operands, results) = match self.target_of(address).filter(|_| !lacks_format) {
            Some(Symbol::Function(id)) => {
                let interface = &module.functions[id].interface;
                let operands = self.arguments(step, interface.parameters.iter().filter_map(|it| it.ty()));
                let format = match self.target_of(operands[0]).filter(|_| interface.name == "vprintf") {
                    Some(Symbol::Global(format)) if !module.globals[format].is_external => {
                        Some(&module.globals[format].data)
                    }
                    _ => None,
                };
                let format = format.filter(|text| printf::argument_types(text).is_some());
                (
                    format.map_or(Action::Effect(Effect::Call(id)), |text| Action::Print(text.clone())),
                    operands,
                    interface.results.clone(),
                )
            }
            _ if lacks_format => {
                let unknown = "the listing does not say what this calls, and it does not look like `printf`";
                let operands = self.unnamed_print(step, before).ok_or_else(|| self.error(unknown.into()))?;
                (Action::Effect(Effect::Print), operands, vec![Type::I32])
            }
            _ => {
                let callee = self
                    .name_of(address)
                    .map_or("through a pointer".into(), |it| format!("of `{it}`, compiled apart,"));
                return Err(self.error(format!("calls {callee} are not supported")));
            }
        };
        let flow = &mut *self.flow;
        let words =
            [flow.result(step, 0), flow.result(step, 1), flow.dag.make(Kind::ResultPair(step, 0), Type::I64, &[])];
        (flow.steps[step].action, flow.steps[step].operands, flow.steps[step].results) =
            (action, operands, results[..].into());
        let result = if results.is_empty() { flow.dag.op(Op::Undefined, Type::I64, &[]) } else { flow.result(step, 0) };
        let whole = flow.dag.resize(result, Type::I64, reloom_ir::Sign::Unsigned);
        for (old, new) in words.into_iter().zip([flow.dag.low(whole), flow.dag.high(whole), whole]) {
            substitution.insert(old, new);
        }
        Ok(())
    }

    /// With no format to go by, the arguments are what was just stored in the buffer, each at its own width.
    fn unnamed_print(&mut self, step: StepId, before: &[StepId]) -> Option<Vec<Id>> {
        let [format, buffer] = self.arguments(step, [Type::I64; 2].into_iter())[..] else { return None };
        if !self.is_symbol(format) {
            return None;
        }
        if self.flow.dag.is(buffer, 0) {
            return Some(vec![format]);
        }
        let dag = &mut self.flow.dag;
        let window = dag.make(Kind::Bank(0, self.kernel.target.local_window), Type::I64, &[]);
        let start = u32::try_from(dag.distance(window, buffer)?).ok()?;
        let mut stored = std::collections::BTreeMap::new();
        for store in before.iter().map(|&step| &self.flow.steps[step]) {
            let Action::Effect(Effect::Store(Access { space: Space::Local, ty, .. })) = store.action else { continue };
            let Some(offset) = dag.constant_of(store.operands[0]).and_then(|it| (it as u32).checked_sub(start)) else {
                continue;
            };
            stored.extend((0..).zip(&store.operands[1..]).map(|(lane, &value)| (offset + lane * ty.bytes(), value)));
        }
        let (mut operands, mut end) = (vec![format], 0u32);
        for (offset, value) in stored {
            let bytes = dag[value].ty.bytes();
            if bytes < 4 || offset != end.next_multiple_of(bytes) {
                break;
            }
            end = offset + bytes;
            operands.push(value);
        }
        (operands.len() > 1).then_some(operands)
    }
}

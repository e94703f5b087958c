//! Finds the functions and variables that a kernel can reach, and gives each an address.

use std::ops::Range;

use reloom_ir::graph::{Module, Operation};
use reloom_ir::{Body, Builtin, Diagnostic, Effect, FunctionId, GRID_WORKSPACE, GlobalId, Op, Space, Symbol};
use rustc_hash::FxHashMap;

use crate::address::{
    FUNCTION_WINDOW, MAX_CLUSTER, MAX_STATIC_SHARED, PARAMETER_WINDOW, RANK_BITS, SHARED_WINDOW, variable_address,
};

/// Lies before each shared variable, so that running off one does not land in the next.
const SHARED_GAP: u64 = 64;
/// Swizzled addresses count on the low bits of dynamic shared memory's start being zero.
const DYNAMIC_ALIGNMENT: u64 = 1024;
/// What the system keeps at the start of shared memory, from sm_90.
const RESERVED_SHARED: u64 = 1024;
const MAX_PARAMETER_BYTES: u64 = 1 << 20;
const MAX_RELOCATION_OFFSET: u64 = 1 << 30;

#[derive(Default)]
pub(crate) struct Layout {
    /// Those with a body, the kernel first.
    pub functions: Vec<FunctionId>,
    /// Of everything but local memory. Shared variables have offsets into their window.
    pub addresses: FxHashMap<Symbol, u64>,
    /// Those of the module are in the order of their names.
    pub variables: Vec<Variable>,
    pub shared: Vec<(String, Range<u32>)>,
    pub dynamic_start: u32,
    pub has_dynamic_shared: bool,
    /// The code deals with clusters or asynchronous units, and so may count on the bits of a shared address.
    pub is_as_on_hardware: bool,
    /// Where each parameter lies in its window.
    pub parameter_offsets: Vec<usize>,
}

pub(crate) struct Variable {
    /// A cooperative launch's workspace has none.
    pub id: Option<GlobalId>,
    pub name: String,
    pub size: u64,
    /// The bytes after it, as far as the widest load that its alignment allows.
    pub padding: u64,
    pub data: Vec<u8>,
    pub is_writable: bool,
    pub is_external: bool,
}

fn shows_addresses(operation: &Operation) -> bool {
    use Operation::Pure;
    matches!(
        operation,
        Operation::Effect(Effect::Intrinsic(_))
            | Pure(Op::InBlock | Op::ClusterToGeneric | Op::Builtin(Builtin::Cluster(_)))
    )
}

impl Layout {
    pub fn new(module: &Module, kernel: FunctionId) -> Result<Self, Diagnostic> {
        let interface = &module.functions[kernel].interface;
        let refuse = |why: &str| Diagnostic::at_line(interface.line, format!("cannot run `{}`: {why}", interface.name));
        match &module.functions[kernel].body {
            Body::Defined(_) if interface.is_kernel => {}
            Body::Defined(_) => return Err(refuse("it is not a kernel")),
            Body::External => return Err(refuse("it is defined elsewhere")),
            Body::Refused(why) => return Err(why.clone()),
        }
        let mut layout = Self::default();
        let mut globals = Vec::new();
        for symbol in module.reachable(kernel) {
            match symbol {
                Symbol::Function(id) if module.functions[id].body.defined().is_some() => {
                    layout.addresses.insert(symbol, FUNCTION_WINDOW + layout.functions.len() as u64);
                    layout.functions.push(id);
                }
                Symbol::Global(id) => globals.push(id),
                _ => {}
            }
        }
        let graphs = layout.functions.iter().filter_map(|&id| module.functions[id].body.defined());
        let operations = || graphs.clone().flat_map(|it| it.instructions()).map(|it| &it.operation);
        layout.is_as_on_hardware = operations().any(shows_addresses);
        let reads_workspace =
            operations().any(|it| matches!(it, Operation::Pure(Op::Builtin(Builtin::GridWorkspace { .. }))));
        globals.sort_by_key(|&id| (&module.globals[id].name, id));
        let (shared, others): (Vec<_>, Vec<_>) =
            globals.iter().partition(|&&id| module.globals[id].space == Space::Shared);
        layout.place_shared(module, &shared).ok_or_else(|| refuse("it has more shared memory than any GPU"))?;
        layout.place_variables(module, &others).ok_or_else(|| refuse("a variable's initialiser is too large"))?;
        layout.variables.extend(reads_workspace.then(|| Variable {
            id: None,
            name: GRID_WORKSPACE.into(),
            size: 8,
            padding: 0,
            data: Vec::new(),
            is_writable: true,
            is_external: false,
        }));
        let mut end = 0u64;
        for (index, parameter) in (0..).zip(&interface.parameters) {
            let start = end.next_multiple_of(16);
            layout.addresses.insert(Symbol::Parameter(index), PARAMETER_WINDOW + start);
            layout.parameter_offsets.push(start as usize);
            let (size, _) = parameter.layout();
            end = start + u64::from(size);
        }
        if end > MAX_PARAMETER_BYTES {
            return Err(refuse("its parameters are larger than any GPU allows"));
        }
        Ok(layout)
    }

    /// Zero for a function that has no body.
    pub fn address(&self, symbol: Symbol) -> u64 {
        self.addresses.get(&symbol).copied().unwrap_or(0)
    }

    /// Its address, if the kernel is for a cooperative launch.
    pub fn grid_workspace(&self) -> Option<u64> {
        self.variables.iter().rposition(|it| it.name == GRID_WORKSPACE).map(variable_address)
    }

    pub fn routine_at(&self, address: u64) -> Option<u32> {
        address.checked_sub(FUNCTION_WINDOW).filter(|&it| it < self.functions.len() as u64).map(|it| it as u32)
    }

    pub fn describe_shared(&self, offset: u32) -> String {
        let dynamic = self.has_dynamic_shared.then_some(("dynamic shared memory".to_owned(), self.dynamic_start));
        let starts = self.shared.iter().map(|(name, range)| (format!("`{name}`"), range.start)).chain(dynamic);
        let (rank, is_remote) =
            (offset >> RANK_BITS, self.is_as_on_hardware && (1..MAX_CLUSTER).contains(&(offset >> RANK_BITS)));
        let offset = i64::from(if is_remote { offset % (1 << RANK_BITS) } else { offset } as i32);
        let owner = starts.reduce(
            |owner, (name, start)| if offset + SHARED_GAP as i64 / 2 >= start.into() { (name, start) } else { owner },
        );
        let (name, start) = owner.unwrap_or(("shared memory".into(), 0));
        let block = if is_remote { format!(" in the block of rank {rank}") } else { String::new() };
        format!("byte {} of {name}{block}", offset - i64::from(start))
    }

    fn place_shared(&mut self, module: &Module, ids: &[GlobalId]) -> Option<()> {
        let (dynamic, fixed): (Vec<_>, Vec<_>) = ids.iter().partition(|&&id| module.globals[id].is_external);
        let (mut end, gap) = if self.is_as_on_hardware { (RESERVED_SHARED, 0) } else { (0, SHARED_GAP) };
        for id in fixed {
            let global = &module.globals[id];
            let start = (end + gap).next_multiple_of(u64::from(global.align).max(16));
            end = start.checked_add(global.size).filter(|&end| end <= MAX_STATIC_SHARED)?;
            self.addresses.insert(Symbol::Global(id), start);
            self.shared.push((global.name.clone(), start as u32..end as u32));
        }
        let declared = dynamic.iter().map(|&id: &GlobalId| module.globals[id].align.into()).fold(16, u64::max);
        let start = (end + gap).next_multiple_of(if self.is_as_on_hardware {
            declared.min(DYNAMIC_ALIGNMENT)
        } else {
            DYNAMIC_ALIGNMENT
        });
        (self.dynamic_start, self.has_dynamic_shared) = (start as u32, !dynamic.is_empty());
        self.addresses.extend(dynamic.into_iter().map(|id| (Symbol::Global(id), start)));
        Some(())
    }

    fn place_variables(&mut self, module: &Module, ids: &[GlobalId]) -> Option<()> {
        self.addresses
            .extend(ids.iter().enumerate().map(|(number, &id)| (Symbol::Global(id), variable_address(number))));
        for &id in ids {
            let global = &module.globals[id];
            let mut data = global.data.clone();
            for relocation in &global.relocations {
                let is_shared =
                    matches!(relocation.target, Symbol::Global(id) if module.globals[id].space == Space::Shared);
                let target = self.address(relocation.target) + if is_shared { SHARED_WINDOW } else { 0 };
                let at = (relocation.offset < MAX_RELOCATION_OFFSET).then_some(relocation.offset as usize)?;
                data.resize(data.len().max(at + 8), 0);
                data[at..at + 8].copy_from_slice(&target.wrapping_add_signed(relocation.addend).to_le_bytes());
            }
            let (name, size, is_writable) = (global.name.clone(), global.size, global.space == Space::Global);
            let padding = size.wrapping_neg() % u64::from(global.align.clamp(1, 16));
            self.variables.push(Variable {
                id: Some(id),
                name,
                size,
                padding,
                data,
                is_writable,
                is_external: global.is_external,
            });
        }
        Some(())
    }
}

//! Joins kernels of several modules into one, as a linker would, so that they can be written to one file.
//!
//! Recovery and the printers then see one module, and so declare each struct and each helper once.

mod names;
mod target;

use std::collections::{HashMap, VecDeque};

use cranelift_entity::PrimaryMap;
pub(crate) use names::numbered;
use reloom_ir::graph::Module;
use reloom_ir::{Body, FunctionId, GlobalId, Space, Symbol};

use crate::copy::{self, fingerprint};
use crate::variables::is_state;
use crate::{Input, Kernel};

/// A function or a variable in one of the modules that are linked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Item {
    module: usize,
    symbol: Symbol,
}

struct Linker<'a> {
    /// A kernel of each module.
    members: Vec<&'a Kernel>,
    by_name: HashMap<&'a str, Vec<Item>>,
    /// What each item is in the result.
    placed: HashMap<Item, Symbol>,
    /// Those that are still to be copied, in the order of their new ids.
    pending: VecDeque<Item>,
    /// The ids that have been given.
    functions: PrimaryMap<FunctionId, ()>,
    globals: PrimaryMap<GlobalId, ()>,
}

/// The same kernels in one module, and the ids there of `variables`, which each come with a kernel of their module.
pub(crate) fn link(kernels: &[Kernel], variables: &[(&Kernel, GlobalId)]) -> (Vec<Kernel>, Vec<GlobalId>) {
    let mut linker = Linker::new(kernels);
    let items: Vec<Item> = kernels.iter().map(|it| linker.item(it, Symbol::Function(it.id))).collect();
    let roots: Vec<FunctionId> = items.iter().filter_map(|&item| linker.add(item).function()).collect();
    let mut kept: Vec<GlobalId> =
        variables.iter().filter_map(|&(kernel, id)| linker.place(linker.item(kernel, id.into())).global()).collect();
    kept.sort_unstable();
    kept.dedup();

    let inputs = linker.members.iter().map(|it| &it.input);
    let (sources, modules) = (Input::in_sequence(inputs), Vec::from_iter(linker.members.iter().map(|it| it.module())));
    let mut linked = Module { target: target::common(&modules), ..Module::default() };
    let mut first_kernels: HashMap<usize, FunctionId> = HashMap::new();
    items.iter().zip(&roots).for_each(|(item, &root)| _ = first_kernels.entry(item.module).or_insert(root));
    let mut reporters = HashMap::new();
    while let Some(Item { module, symbol }) = linker.pending.pop_front() {
        let lines_before = sources.lines_before(&linker.members[module].input);
        let new_symbol = |symbol| linker.place(Item { module, symbol });
        match symbol {
            Symbol::Function(id) => {
                let original = &modules[module].functions[id];
                let mut copy = copy::function(original, new_symbol, |line| line.saturating_add(lines_before));
                if let Some(why) = target::obstacle(&copy, modules[module], linked.target.as_deref()) {
                    copy.body = Body::Refused(why);
                }
                linked.functions.push(copy);
            }
            Symbol::Global(id) => {
                let id = linked.globals.push(copy::global(&modules[module].globals[id], new_symbol));
                reporters.insert(Symbol::Global(id), first_kernels[&module]);
            }
            Symbol::Local(_) | Symbol::Parameter(_) => {}
        }
    }
    names::resolve_clashes(&mut linked, &roots, |symbol| symbol.function().unwrap_or_else(|| reporters[&symbol]));
    (sources.with_module(linked, kernels), kept)
}

impl<'a> Linker<'a> {
    fn new(kernels: &'a [Kernel]) -> Self {
        let mut members: Vec<&Kernel> = Vec::new();
        let mut by_name: HashMap<&str, Vec<Item>> = HashMap::new();
        for kernel in kernels {
            if members.iter().rev().any(|member| member.is_read_with(kernel)) {
                continue;
            }
            let functions = kernel.module().functions.iter().map(|(id, it)| (&it.interface.name, id.into()));
            let globals = kernel.module().globals.iter().map(|(id, it)| (&it.name, id.into()));
            for (name, symbol) in functions.chain(globals) {
                by_name.entry(name).or_default().push(Item { module: members.len(), symbol });
            }
            members.push(kernel);
        }
        let (placed, pending, functions, globals) = Default::default();
        Self { members, by_name, placed, pending, functions, globals }
    }

    fn item(&self, kernel: &Kernel, symbol: Symbol) -> Item {
        let module = self.members.iter().position(|member| member.is_read_with(kernel));
        Item { module: module.expect("each kernel's module is a member"), symbol }
    }

    /// Gives the item a new place of its own.
    fn add(&mut self, item: Item) -> Symbol {
        let symbol = match item.symbol {
            Symbol::Function(_) => self.functions.push(()).into(),
            Symbol::Global(_) => self.globals.push(()).into(),
            other => return other,
        };
        self.placed.entry(item).or_insert(symbol);
        self.pending.push_back(item);
        symbol
    }

    fn place(&mut self, item: Item) -> Symbol {
        if let Some(&symbol) = self.placed.get(&item) {
            return symbol;
        }
        let symbol = match self.stand_in(item) {
            Some(other) => self.place(other),
            None => self.add(item),
        };
        self.placed.insert(item, symbol);
        symbol
    }

    /// Another item that this one is the same as: the definition of what it only declares, or an earlier copy.
    fn stand_in(&self, item: Item) -> Option<Item> {
        let module = |item: Item| self.members[item.module].module();
        let name = match item.symbol {
            Symbol::Function(id) => &module(item).functions[id].interface.name,
            Symbol::Global(id) if module(item).globals[id].space != Space::Shared => &module(item).globals[id].name,
            _ => return None,
        };
        let namesakes = self.by_name[name.as_str()].iter().copied();
        let mut earlier = namesakes.clone().take_while(|other| other.module < item.module).peekable();
        if self.is_external(item) {
            let definition = namesakes.filter(|&other| !self.is_external(other)).find(|&it| self.fits(item, it));
            return definition.or_else(|| earlier.find(|&other| self.fits(item, other)));
        }
        earlier.peek()?;
        if item.symbol.global().is_some_and(|id| is_state(module(item), id)) {
            // The copies of one file for several architectures have one set of variables.
            let is_same_file = |other: Item| self.members[other.module].shares_module_with(self.members[item.module]);
            return earlier.find(|&other| is_same_file(other) && !self.is_external(other) && self.fits(item, other));
        }
        let own = fingerprint(module(item), item.symbol)?;
        earlier.find(|&other| fingerprint(module(other), other.symbol).is_some_and(|it| it == own))
    }

    fn is_external(&self, item: Item) -> bool {
        let module = self.members[item.module].module();
        match item.symbol {
            Symbol::Function(id) => matches!(module.functions[id].body, Body::External),
            symbol => symbol.global().is_some_and(|id| module.globals[id].is_external),
        }
    }

    /// Whether the code that uses `item` can use `other` as it is.
    fn fits(&self, item: Item, other: Item) -> bool {
        let [own, others] = [item, other].map(|it| self.members[it.module].module());
        match (item.symbol, other.symbol) {
            (Symbol::Function(a), Symbol::Function(b)) => {
                let (a, b) = (&own.functions[a].interface, &others.functions[b].interface);
                a.parameters.iter().map(|it| it.ty()).eq(b.parameters.iter().map(|it| it.ty()))
                    && a.results == b.results
            }
            (Symbol::Global(a), Symbol::Global(b)) => {
                let (a, b) = (&own.globals[a], &others.globals[b]);
                a.space == b.space && (a.size == b.size || (a.is_external && a.size == 0))
            }
            _ => false,
        }
    }
}

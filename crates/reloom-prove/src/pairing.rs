//! Which variables and functions of the two modules stand for each other.

use reloom_ir::graph::{Graph, Operation};
use reloom_ir::{Effect, FunctionId, Global, GlobalId, Interface, Op, Parameter, Space, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Objects;
use crate::outcome::{Obligation, Unproved};
use crate::subject::{FIRST, SECOND, Subject};

pub struct Pairing<'a> {
    pub subjects: [Subject<'a>; 2],
    /// For each of the second's variables, the first's.
    partners: FxHashMap<GlobalId, GlobalId>,
    /// The functions whose addresses are taken.
    addressed: Vec<[FunctionId; 2]>,
}

/// What a function leads to, in the order in which it is first mentioned.
#[derive(Default)]
struct Reach {
    globals: Vec<GlobalId>,
    addressed: Vec<FunctionId>,
}

impl<'a> Pairing<'a> {
    pub fn new(subjects: [Subject<'a>; 2]) -> Result<Self, Unproved> {
        let mut this = Self { subjects, partners: FxHashMap::default(), addressed: Vec::new() };
        let [first, second] = subjects.map(reach);
        let line = this.interface(SECOND, subjects[SECOND].function).line;
        let unpaired = || Unproved::new(Obligation::Variable, SECOND, line);
        for id in second.addressed {
            let name = &this.interface(SECOND, id).name;
            let partner = first.addressed.iter().find(|&&it| this.interface(FIRST, it).name == *name);
            this.addressed.push([*partner.ok_or_else(unpaired)?, id]);
        }
        let mut free = first.globals;
        // Only the launch sees shared memory, so its names may differ.
        for by_name in [true, false] {
            for &id in &second.globals {
                let own = this.global(SECOND, id);
                let fits = |&it: &GlobalId| {
                    let other = this.global(FIRST, it);
                    let is_named = if by_name { other.name == own.name } else { own.space == Space::Shared };
                    is_named && (other.space, other.size, other.is_external) == (own.space, own.size, own.is_external)
                };
                if let Some(at) = free.iter().position(fits).filter(|_| !this.partners.contains_key(&id)) {
                    this.partners.insert(id, free.remove(at));
                }
            }
        }
        let is_alike = |(&second, &first): (&GlobalId, &GlobalId)| this.start_alike([first, second]);
        if this.partners.iter().all(is_alike) { Ok(this) } else { Err(unpaired()) }
    }

    pub fn interface(&self, side: usize, id: FunctionId) -> &'a Interface {
        &self.subjects[side].module.functions[id].interface
    }

    fn global(&self, side: usize, id: GlobalId) -> &'a Global {
        &self.subjects[side].module.globals[id]
    }

    fn start_alike(&self, ids: [GlobalId; 2]) -> bool {
        let [a, b] = [FIRST, SECOND].map(|side| self.global(side, ids[side]));
        let [left, right] =
            [a, b].map(|it| &it.data[..it.data.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)]);
        let correspond = |first: Symbol, second: Symbol| match (first, second) {
            (Symbol::Global(first), Symbol::Global(second)) => self.partners.get(&second) == Some(&first),
            (Symbol::Function(first), Symbol::Function(second)) => self.addressed.contains(&[first, second]),
            _ => false,
        };
        let mut relocations = a.relocations.iter().zip(&b.relocations);
        left == right
            && a.relocations.len() == b.relocations.len()
            && relocations.all(|(x, y)| (x.offset, x.addend) == (y.offset, y.addend) && correspond(x.target, y.target))
    }

    /// The pairs that must be proved whatever is called.
    pub fn roots(&self) -> Vec<[FunctionId; 2]> {
        [self.subjects.map(|it| it.function)].into_iter().chain(self.addressed.iter().copied()).collect()
    }

    /// The variables and functions whose addresses two graphs take.
    pub fn objects(&self, graphs: [&Graph; 2]) -> Objects {
        let mut objects = Objects::default();
        let mentioned = [FIRST, SECOND].map(|side| {
            let mut ids: Vec<GlobalId> = addresses(graphs[side]).filter_map(Symbol::global).collect();
            ids.sort_unstable();
            ids.dedup();
            ids.into_iter().map(|id| (id, self.global(side, id))).collect()
        });
        objects.add_globals(mentioned, &self.partners);
        for pair in &self.addressed {
            objects.add([FIRST, SECOND].map(|side| (side, pair[side].into())), Space::Constant, 0, [1; 2]);
        }
        objects
    }
}

fn addresses(graph: &Graph) -> impl Iterator<Item = Symbol> {
    graph
        .instructions()
        .filter_map(|it| if let Operation::Pure(Op::Address(symbol)) = it.operation { Some(symbol) } else { None })
}

pub fn callees(graph: &Graph) -> impl Iterator<Item = FunctionId> {
    graph
        .instructions()
        .filter_map(|it| if let Operation::Effect(Effect::Call(id)) = it.operation { Some(id) } else { None })
}

fn reach(subject: Subject) -> Reach {
    let (mut found, mut seen) = (Reach::default(), FxHashSet::default());
    let mut pending = std::collections::VecDeque::from([Symbol::Function(subject.function)]);
    while let Some(symbol) = pending.pop_front() {
        let taken: Vec<Symbol> = match symbol {
            _ if !seen.insert(symbol) => continue,
            Symbol::Function(id) => {
                pending.extend(subject.graph(id).into_iter().flat_map(callees).map(Symbol::Function));
                subject.graph(id).into_iter().flat_map(addresses).collect()
            }
            Symbol::Global(id) => {
                found.globals.push(id);
                subject.module.globals[id].relocations.iter().map(|it| it.target).collect()
            }
            Symbol::Local(_) | Symbol::Parameter(_) => continue,
        };
        for function in taken.iter().filter_map(|it| it.function()) {
            if !found.addressed.contains(&function) {
                found.addressed.push(function);
            }
        }
        pending.extend(taken);
    }
    found
}

/// Whether the second takes the same bytes, and every launch that the first does.
pub fn interfaces_agree(first: &Interface, second: &Interface) -> bool {
    let layout = |it: &Interface| -> Vec<_> {
        let parameters = it
            .parameters
            .iter()
            .map(|&it| (it.layout(), it.ty().map(|ty| ty.bits()), matches!(it, Parameter::Aggregate { .. })));
        parameters.chain(it.results.iter().map(|ty| ((0, 0), Some(ty.bits()), false))).collect()
    };
    let (own, other) = (&first.bounds, &second.bounds);
    layout(first) == layout(second)
        && first.is_kernel == second.is_kernel
        && other.required_threads.is_none_or(|it| own.required_threads == Some(it))
        && other.threads().is_none_or(|most| own.threads().unwrap_or(MOST_THREADS) <= most)
        && other.cluster == own.cluster
}

/// In a block, on every GPU.
pub const MOST_THREADS: u32 = 1024;

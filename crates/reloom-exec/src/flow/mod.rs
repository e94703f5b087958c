//! Follows values across functions and private memory, to guess what a kernel's inputs and outputs hold.
//!
//! The guesses choose test data and tolerances. They never change what a kernel computes.

mod addresses;
mod contents;
mod decisions;
mod thresholds;

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Graph, Instruction, Module, Operation, Terminator, Value};
use reloom_ir::{Access, AsyncCopy, Effect, Format, FunctionId, MatrixOp, Op, Space, Symbol, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::addresses::{Address, Root, gcd};
use self::contents::Content;
pub(crate) use self::contents::Role;
pub(crate) use self::decisions::Decision;

/// A value of any function, by number.
pub(crate) type Node = usize;

#[derive(Clone)]
pub(crate) enum Source {
    Op(Op, SmallVec<[Node; 3]>),
    /// One of these.
    Merge(Vec<Node>),
    /// Read from memory that the host fills, or that nothing was seen to store to.
    Loaded,
    Opaque,
}

/// One value that is loaded or stored.
pub(crate) struct Site {
    pub access: Access,
    pub address: Node,
    /// How many bytes past the address the value lies.
    pub extra: u32,
    pub value: Node,
    pub is_store: bool,
}

#[derive(Default)]
pub(crate) struct Flow {
    first_nodes: FxHashMap<FunctionId, Node>,
    pub types: Vec<Type>,
    pub sources: Vec<Source>,
    /// Each defined node, mostly after its operands.
    order: Vec<Node>,
    pub sites: Vec<Site>,
    /// The registers that tensor cores read as floats.
    float_uses: Vec<(Node, Type)>,
    pub addresses: Vec<Address>,
    pub roles: Vec<Role>,
    contents: Vec<Content>,
    decisions: Vec<Option<Decision>>,
    /// The length of each jump table.
    pub table_lengths: Vec<usize>,
}

impl Flow {
    /// The kernel is the first of `functions`.
    pub fn new(module: &Module, functions: &[FunctionId]) -> Self {
        let graphs = || functions.iter().filter_map(|&id| Some((id, module.functions[id].body.defined()?)));
        let mut flow = Self::default();
        for (id, graph) in graphs() {
            flow.first_nodes.insert(id, flow.types.len());
            flow.types.extend(graph.values.values());
        }
        flow.sources = vec![Source::Merge(Vec::new()); flow.types.len()];
        let ports: FxHashMap<_, _> = graphs().map(|(id, _)| (id, flow.add_ports(module, id))).collect();
        graphs().for_each(|(id, graph)| flow.add_graph(id, graph, &ports, id == functions[0]));
        flow.roles = flow.find_roles();
        flow.addresses = flow.find_addresses();
        flow.forward_private_stores(module);
        flow.roles = flow.find_roles();
        flow.addresses = flow.find_addresses();
        flow.contents = flow.find_contents();
        flow.decisions = flow.find_decisions();
        flow
    }

    /// The float type that a stored value holds one or more of, or else its own type.
    pub fn content(&self, function: FunctionId, value: Value) -> Type {
        let node = self.first_nodes[&function] + value.index();
        match (self.contents[node], self.types[node]) {
            (_, own) if own.is_float() || matches!(self.sources[node], Source::Op(Op::Extend(_), _)) => own,
            (Content::Float(ty), own) if ty.bits() <= own.bits() => ty,
            (Content::Float(Type::F32), Type::I16) => Type::BF16,
            (_, own) => own,
        }
    }

    pub fn role(&self, function: FunctionId, value: Value) -> Role {
        self.roles[self.first_nodes[&function] + value.index()]
    }

    pub fn decision(&self, function: FunctionId, value: Value) -> Option<Decision> {
        self.decisions[self.first_nodes[&function] + value.index()]
    }

    pub fn is_constant(&self, function: FunctionId, value: Value) -> bool {
        self.constant(self.first_nodes[&function] + value.index()).is_some()
    }

    fn add_merge(&mut self, ty: Type, inputs: Vec<Node>) -> Node {
        self.types.push(ty);
        self.sources.push(Source::Merge(inputs));
        self.order.push(self.types.len() - 1);
        self.types.len() - 1
    }

    /// Nodes for a function's parameters and for its results.
    fn add_ports(&mut self, module: &Module, id: FunctionId) -> [Vec<Node>; 2] {
        let interface = &module.functions[id].interface;
        let parameters = interface.parameters.iter().map(|it| it.ty().unwrap_or(Type::I64)).collect();
        [parameters, interface.results.clone()]
            .map(|types| types.into_iter().map(|ty| self.add_merge(ty, Vec::new())).collect())
    }

    fn connect(&mut self, targets: impl IntoIterator<Item = Node>, inputs: impl IntoIterator<Item = Node>) {
        for (target, input) in targets.into_iter().zip(inputs) {
            if let Source::Merge(merged) = &mut self.sources[target] {
                merged.push(input);
            }
        }
    }

    fn add_graph(
        &mut self,
        id: FunctionId,
        graph: &Graph,
        ports: &FxHashMap<FunctionId, [Vec<Node>; 2]>,
        is_kernel: bool,
    ) {
        let first = self.first_nodes[&id];
        let nodes =
            |values: &[Value]| values.iter().map(|value| first + value.index()).collect::<SmallVec<[Node; 3]>>();
        for block in graph.blocks.values() {
            self.order.extend(nodes(&block.parameters));
            for Instruction { operation, operands, results, .. } in &block.instructions {
                let (operands, results) = (nodes(operands), nodes(results));
                self.order.extend(&results);
                match operation {
                    Operation::Pure(Op::Parameter(index)) if !is_kernel => {
                        self.connect(results, [ports[&id][0][*index as usize]])
                    }
                    Operation::Pure(op) => self.sources[results[0]] = Source::Op(*op, operands),
                    Operation::Effect(Effect::Shuffle(_) | Effect::Reduce(_)) => self.connect(results, [operands[1]]),
                    Operation::Effect(Effect::Wave(reloom_ir::WaveOp::Shuffle)) => self.connect(results, [operands[0]]),
                    Operation::Effect(Effect::Call(callee)) if ports.contains_key(callee) => {
                        self.connect(ports[callee][0].iter().copied(), operands);
                        self.connect(results, ports[callee][1].iter().copied());
                    }
                    Operation::Effect(effect) => {
                        let (operands, _) = effect.split_policy(&operands);
                        self.add_effect(effect, operands, &results);
                    }
                }
            }
            for edge in block.terminator.edges() {
                self.connect(nodes(&graph.blocks[edge.target].parameters), nodes(&edge.arguments));
            }
            match &block.terminator {
                Terminator::Return(values) => self.connect(ports[&id][1].iter().copied(), nodes(values)),
                Terminator::Table(_, edges) => self.table_lengths.push(edges.len()),
                _ => {}
            }
        }
    }

    fn add_effect(&mut self, effect: &Effect, operands: &[Node], results: &[Node]) {
        let source = if effect.addresses().is_empty() { Source::Opaque } else { Source::Loaded };
        results.iter().for_each(|&node| self.sources[node] = source.clone());
        let access = match *effect {
            Effect::Matrix(MatrixOp::Multiply(product)) => {
                let ty = match product.factors[0] {
                    Format::F16 => Type::F16,
                    Format::BF16 => Type::BF16,
                    Format::TF32 => Type::F32,
                    _ => return,
                };
                let [a, b, _] = product.fragments();
                return self.float_uses.extend(operands[..a.length + b.length].iter().map(|&it| (it, ty)));
            }
            Effect::Matrix(op) if op.has_address() => Access::plain(Space::Shared, Type::I32),
            Effect::Copy(AsyncCopy::Start { .. }) => {
                let word = [self.add_merge(Type::I32, Vec::new())];
                self.add_effect(&Effect::Load(Access::plain(Space::Global, Type::I32)), &operands[1..2], &word);
                return self.add_effect(
                    &Effect::Store(Access::plain(Space::Shared, Type::I32)),
                    &[operands[0], word[0]],
                    &[],
                );
            }
            Effect::Load(access) | Effect::Store(access) | Effect::Atomic(_, access) => access,
            _ => return,
        };
        for (values, is_store) in [(results, false), (&operands[1..], true)] {
            for (index, &value) in (0..).zip(values) {
                let extra = index % u32::from(access.lanes) * access.ty.bytes();
                self.sites.push(Site { access, address: operands[0], extra, value, is_store });
            }
        }
    }

    /// Makes each load of shared or local memory a merge of all that is stored to the same variable at the same size.
    fn forward_private_stores(&mut self, module: &Module) {
        let mut cells: FxHashMap<(Symbol, u32), Node> = FxHashMap::default();
        for index in 0..self.sites.len() {
            let Site { access, address, value, is_store, .. } = self.sites[index];
            let symbol = match self.addresses[address].roots.first() {
                Some(&Root::Symbol(symbol @ Symbol::Local(_))) => symbol,
                Some(&Root::Symbol(symbol @ Symbol::Global(id))) if module.globals[id].space == Space::Shared => symbol,
                _ => continue,
            };
            let cell = *cells
                .entry((symbol, access.ty.bits()))
                .or_insert_with(|| self.add_merge(access.ty.as_integer(), Vec::new()));
            if is_store {
                self.connect([cell], [value]);
            } else {
                self.sources[value] = Source::Merge(vec![cell]);
            }
        }
    }

    pub fn constant(&self, node: Node) -> Option<u64> {
        match &self.sources[node] {
            Source::Op(Op::Constant(bits), _) => Some(*bits),
            Source::Op(Op::Bitcast, operands) => self.constant(operands[0]),
            _ => None,
        }
    }

    /// Applies `transfer` to every node until nothing changes, or for a few rounds: the result is only a guess.
    fn solve<T: Clone + PartialEq>(&self, start: T, transfer: impl Fn(Node, &[T]) -> T) -> Vec<T> {
        const MAX_ROUNDS: usize = 12;
        let mut facts = vec![start; self.types.len()];
        for _ in 0..MAX_ROUNDS {
            let mut changed = false;
            for &node in &self.order {
                let fact = transfer(node, &facts);
                changed |= fact != facts[node];
                facts[node] = fact;
            }
            if !changed {
                break;
            }
        }
        facts
    }
}

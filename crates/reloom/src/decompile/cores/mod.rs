//! Puts a kernel's `mma` on AMD's matrix cores. One that they cannot do stays, and is printed as shuffles.

mod code;
mod fragments;
mod layout;
mod tidy;

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use reloom_ir::graph::{Block, Graph, Instruction, Module, Operation, Value};
use reloom_ir::{
    Body, Cores, Effect, Format, FunctionId, Interface, MatrixOp, Op, Product, Rounding, Sign, Type, WaveOp,
};
use rustc_hash::FxHashMap;

use self::code::{Code, Patch, Table};
use self::layout::{Role, Scheme, Sources};
use super::lockstep::{Convergence, Shape};

/// The bits of a float that count in `tf32`.
const TF32_BITS: u32 = !0x1fff;

/// A block, and how many of its instructions come before.
type Place = (Block, usize);

/// A block, its new parameters, and what each predecessor gives them.
type Join = (Block, Vec<Value>, Vec<(Block, Vec<Value>)>);

/// A fragment, and the layout that it is wanted in.
type Conversion = (Role, Vec<Sources>, Vec<Value>);

/// Where each was made, and what it is.
type Made<T> = Vec<(Place, T)>;

struct Lowering<'a> {
    shape: &'a Shape<'a>,
    warps: Convergence<'a>,
    /// How many loops each block is in.
    depths: SecondaryMap<Block, u32>,
    /// Of each effect, by its first result.
    places: FxHashMap<Value, Place>,
    values: PrimaryMap<Value, Type>,
    patches: BTreeMap<Place, Patch>,
    joins: Vec<Join>,
    /// What each sum that was named in advance has turned out to be.
    defined: FxHashMap<Value, Value>,
    converted: FxHashMap<Conversion, Made<Vec<Value>>>,
    fetched: FxHashMap<Table<(Value, usize)>, Made<Table<Value>>>,
    line: u32,
}

struct Multiply<'a> {
    scheme: Scheme,
    instruction: &'a Instruction,
    /// Its own, and then that of the product that it is made with, if that comes later.
    places: [Place; 2],
    /// In AMD's layout.
    sums: Vec<Value>,
}

fn product(instruction: &Instruction) -> Option<Product> {
    match instruction.operation {
        Operation::Effect(Effect::Matrix(MatrixOp::Multiply(product))) => Some(product),
        _ => None,
    }
}

/// The module, unless none of the kernels has such a product.
pub(super) fn lowered(module: &Module, kernels: impl Iterator<Item = FunctionId>, cores: Cores) -> Option<Module> {
    let mut changed: Option<Module> = None;
    for id in kernels {
        let (function, can_lower) =
            (&module.functions[id], |it| product(it).is_some_and(|it| Scheme::of(it, cores).is_some()));
        if let Some(graph) =
            function.body.defined().filter(|it| function.interface.is_kernel && it.instructions().any(can_lower))
        {
            let body = Body::Defined(lower(graph.clone(), &function.interface, cores));
            changed.get_or_insert_with(|| module.clone()).functions[id].body = body;
        }
    }
    changed
}

pub(super) fn is_used(module: &Module, kernel: FunctionId) -> bool {
    let mut instructions = module.functions[kernel].body.defined().into_iter().flat_map(Graph::instructions);
    instructions.any(|it| matches!(it.operation, Operation::Effect(Effect::Wave(WaveOp::Multiply(_)))))
}

fn lower(mut before: Graph, interface: &Interface, cores: Cores) -> Graph {
    tidy::split_edges(&mut before);
    let shape = Shape::of(&before);
    let mut this = Lowering::new(&shape, interface);
    // MFMA writes its registers in every lane, even those of a warp that is switched off.
    let waves = (cores.lanes() == 64).then(|| Convergence::of(&shape, interface, 64));
    let is_open = |&&block: &&Block| {
        before.blocks[block].instructions.iter().any(|it| product(it).is_some())
            && waves.as_ref().is_none_or(|it| it.leaves_none_waiting(block))
    };
    let groups: Vec<Vec<Multiply>> =
        shape.dominators.order.iter().filter(is_open).flat_map(|&it| this.groups(it, cores)).collect();
    groups.iter().for_each(|group| this.multiply(group));

    let mut graph = before.clone();
    let multiplies: Vec<&Multiply> = groups.iter().flatten().collect();
    this.return_sums(&mut graph, &multiplies);
    let Lowering { values, mut patches, joins, defined, .. } = this;
    graph.values = values;
    for (header, parameters, arguments) in joins {
        graph.blocks[header].parameters.extend(parameters);
        arguments
            .into_iter()
            .for_each(|(from, given)| graph.blocks[from].terminator.edges_mut()[0].arguments.extend(given));
    }
    let replaced: rustc_hash::FxHashSet<Place> = multiplies.iter().map(|it| it.places[0]).collect();
    for (block, data) in &mut graph.blocks {
        let mut old = std::mem::take(&mut data.instructions).into_iter();
        for index in 0..=old.len() {
            data.instructions.extend(patches.remove(&(block, index)).into_iter().flat_map(|it| it.instructions));
            data.instructions.extend(old.next().filter(|_| !replaced.contains(&(block, index))));
        }
        let operands = data.instructions.iter_mut().flat_map(|it| &mut it.operands);
        operands.chain(data.terminator.uses_mut()).for_each(|it| *it = defined.get(it).copied().unwrap_or(*it));
    }
    let is_load = |it: Value| matches!(shape.effect(it), Some(Effect::Matrix(_)));
    tidy::remove_unused(&mut graph, |it| it.index() >= before.values.len() || is_load(it));
    graph
}

impl<'a> Lowering<'a> {
    fn new(shape: &'a Shape<'a>, interface: &Interface) -> Self {
        let (mut depths, mut places) = (SecondaryMap::<Block, u32>::new(), FxHashMap::default());
        for (block, data) in &shape.graph.blocks {
            let latches = shape.dominators.predecessors[block].iter().copied();
            let latches: Vec<Block> = latches.filter(|&it| shape.dominators.dominates(block, it)).collect();
            depths[block] += u32::from(!latches.is_empty());
            shape.reach_back(latches, |it| it != block).into_iter().for_each(|it| depths[it] += 1);
            let effects =
                data.instructions.iter().enumerate().filter(|(_, it)| matches!(it.operation, Operation::Effect(_)));
            places.extend(effects.filter_map(|(index, it)| Some((*it.results.first()?, (block, index)))));
        }
        let (patches, joins, defined, converted, fetched) = Default::default();
        let (warps, values) = (Convergence::of(shape, interface, 32), shape.graph.values.clone());
        Self { shape, warps, depths, places, values, patches, joins, defined, converted, fetched, line: interface.line }
    }

    fn code(&mut self, at: Place) -> Code<'_> {
        Code { values: &mut self.values, patch: self.patches.entry(at).or_default(), line: self.line }
    }

    /// A block's products, alone or in the pairs that one WMMA makes. Their sums are named at once, for loops to use.
    fn groups(&mut self, block: Block, cores: Cores) -> Vec<Vec<Multiply<'a>>> {
        let (shape, mut groups) = (self.shape, Vec::<Vec<Multiply>>::new());
        // The groups that have room for another, and whose sums have not been used.
        let mut open: Vec<usize> = Vec::new();
        for (index, instruction) in shape.graph.blocks[block].instructions.iter().enumerate() {
            open.retain(|&it| !groups[it][0].instruction.results.iter().any(|it| instruction.operands.contains(it)));
            let Some(scheme) = product(instruction).and_then(|it| Scheme::of(it, cores)) else { continue };
            let sums = instruction.results.iter().map(|&it| self.values.push(shape.graph.values[it])).collect();
            let multiply = Multiply { scheme, instruction, places: [(block, index); 2], sums };
            let left = |it: &Multiply| it.fragments()[0].iter().map(|&it| shape.original(it)).collect::<Vec<_>>();
            match open.iter().position(|&it| groups[it][0].scheme == scheme && left(&groups[it][0]) == left(&multiply))
            {
                Some(found) => {
                    let group = &mut groups[open.remove(found)];
                    group[0].places[1] = (block, index);
                    group.push(multiply);
                }
                None => {
                    open.extend(scheme.takes_pairs().then_some(groups.len()));
                    groups.push(vec![multiply]);
                }
            }
        }
        groups.sort_by_key(|group| group[0].places[1]);
        for Multiply { scheme, instruction, places, sums } in groups.iter().flatten() {
            let key = (Role::Sum, scheme.sources(Role::Sum), instruction.results.to_vec());
            self.converted.insert(key, vec![(places[1], sums.clone())]);
        }
        groups
    }

    fn multiply(&mut self, group: &[Multiply]) {
        let [first, last] = [&group[0], &group[group.len() - 1]];
        let (scheme, at) = (first.scheme, first.places[1]);
        let members = [first, last].into_iter().take(1 + usize::from(scheme.takes_pairs()));
        let right: Vec<Value> = members.clone().flat_map(|it| it.fragments()[1]).copied().collect();
        self.line = last.instruction.line;
        let mut native = |role, fragment: &[Value]| {
            let words = self.native((scheme, role), fragment, at, at.0, 0);
            self.typed(words, self.values[fragment[0]], at)
        };
        let mut factors = [native(Role::Right, &right), native(Role::Left, first.fragments()[0])];
        let mut sums: Vec<Value> = members.flat_map(|it| native(Role::Sum, it.fragments()[2])).collect();

        let (mut code, has_halves) = (self.code(at), scheme.product.sum == Type::F16);
        if scheme.product.factors[0] == Format::TF32 {
            factors.iter_mut().flatten().for_each(|word| *word = code.with(Op::And, *word, TF32_BITS));
        }
        if has_halves {
            sums = sums.into_iter().flat_map(|word| widened(&mut code, word)).collect();
        }
        for step in scheme.steps() {
            let (op, zero) = (WaveOp::Multiply(step.product), code.word(0));
            let words = factors.iter().zip(step.starts).flat_map(|(words, start)| {
                (start..start + step.product.factor_words()).map(|at| words.get(at).copied().unwrap_or(zero))
            });
            let operands: Vec<Value> = words.chain(sums).collect();
            sums = code.effect(Effect::Wave(op), &op.result_types(), &operands).to_vec();
        }
        if has_halves {
            sums = sums.chunks(2).map(|pair| narrowed(&mut code, [pair[0], pair[1]])).collect();
        }
        self.defined.extend(group.iter().flat_map(|it| &it.sums).copied().zip(sums));
    }

    /// Has each use of a product's sums take them back from AMD's layout. Most of those uses are then dead.
    fn return_sums(&mut self, graph: &mut Graph, multiplies: &[&Multiply]) {
        let owners: FxHashMap<Value, (usize, usize)> = (multiplies.iter().enumerate())
            .flat_map(|(owner, it)| it.instruction.results.iter().enumerate().map(move |(at, &it)| (it, (owner, at))))
            .collect();
        let mut returned: FxHashMap<(usize, Place), Vec<Value>> = FxHashMap::default();
        // What brings sums back goes before all else at its place, since that may use them.
        let mut others = std::mem::take(&mut self.patches);
        for (block, data) in &mut graph.blocks {
            let added = others.range_mut((block, 0)..=(block, usize::MAX)).flat_map(|(_, it)| &mut it.instructions);
            let operands = data.instructions.iter_mut().chain(added).flat_map(|it| &mut it.operands);
            for value in operands.chain(data.terminator.uses_mut()) {
                let Some(&(owner, register)) = owners.get(value) else { continue };
                let &Multiply { scheme, instruction, places: [_, (home, index)], ref sums } = multiplies[owner];
                let place = self.place_of_return((home, index + 1), block);
                self.line = instruction.line;
                *value = returned.entry((owner, place)).or_insert_with(|| {
                    let mut code = self.code(place);
                    scheme.way_back().iter().map(|it| code.gather(it.map(|(word, lane)| (sums[word], lane)))).collect()
                })[register];
            }
        }
        others
            .into_iter()
            .for_each(|(place, it)| self.patches.entry(place).or_default().instructions.extend(it.instructions));
    }
}

impl Multiply<'_> {
    /// Of `a`, `b` and the sum.
    fn fragments(&self) -> [&[Value]; 3] {
        let mut rest = &self.instruction.operands[..];
        self.scheme.product.fragments().map(|it| rest.split_off(..it.length).unwrap_or_default())
    }
}

fn widened(code: &mut Code, word: Value) -> [Value; 2] {
    [word, code.with(Op::Shr(Sign::Unsigned), word, 16)].map(|it| {
        let bits = code.op(Op::Truncate, Type::I16, &[it]);
        let half = code.op(Op::Bitcast, Type::F16, &[bits]);
        code.op(Op::FloatToFloat(Rounding::Nearest), Type::F32, &[half])
    })
}

fn narrowed(code: &mut Code, floats: [Value; 2]) -> Value {
    let halves = floats.map(|it| {
        let half = code.op(Op::FloatToFloat(Rounding::Nearest), Type::F16, &[it]);
        code.op(Op::Bitcast, Type::I16, &[half])
    });
    code.op(Op::Pack, Type::I32, &halves)
}

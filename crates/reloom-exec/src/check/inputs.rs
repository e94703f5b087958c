//! What a kernel's code says about the launches that suit it.

use std::collections::{BTreeMap, BTreeSet};

use reloom_ir::eval::to_f64;
use reloom_ir::{Builtin, Cache, GRID_WORKSPACE, Op, Parameter, Relation, Symbol, Type};
use rustc_hash::FxHashMap;

use crate::Program;
use crate::flow::{Role, Root, Site, Source, gcd};

/// How many pointers deep buffers are made.
const MAX_DEPTH: u32 = 3;
const MAX_STRIDE: u64 = 1 << 12;
const MAX_RECORDS: usize = 1 << 10;
const LARGEST_HINT: i64 = 1 << 13;

#[derive(Clone, Copy)]
pub(super) enum Input {
    Number(Type, Role),
    /// To the buffer that the record with this number describes.
    Pointer(usize, Role),
}

impl Input {
    pub fn bytes(self) -> u32 {
        match self {
            Input::Number(ty, _) => ty.bytes(),
            Input::Pointer(..) => 8,
        }
    }
}

/// What each element of a buffer, a variable or an aggregate parameter holds.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub stride: u32,
    /// By offset, without overlaps.
    pub fields: Vec<(u32, Input)>,
    pub is_stored_to: bool,
    /// Some load promises that nothing writes it.
    pub is_read_only: bool,
}

#[derive(Clone)]
pub(super) enum ParameterInput {
    Plain(Input),
    Aggregate(Record),
}

#[derive(Clone, Default)]
pub(super) struct Inputs {
    pub parameters: Vec<ParameterInput>,
    pub buffers: Vec<Record>,
    /// Those without an initialiser, by name.
    pub variables: Vec<(String, Record)>,
}

impl Inputs {
    pub fn of(program: &Program) -> Self {
        let mut sites: FxHashMap<Root, Vec<&Site>> = FxHashMap::default();
        for site in &program.flow.sites {
            program.flow.addresses[site.address]
                .roots
                .iter()
                .for_each(|&root| sites.entry(root).or_default().push(site));
        }
        let mut reader = Reader { program, sites, buffers: Vec::new() };
        let parameters =
            (0..).zip(&program.interface.parameters).map(|(index, &it)| reader.parameter(index, it)).collect();
        let unset = program.layout.variables.iter().filter(|it| it.data.iter().all(|&byte| byte == 0));
        let unset = unset.filter(|it| it.name != GRID_WORKSPACE).filter_map(|it| Some((it.name.clone(), it.id?)));
        let variables =
            unset.map(|(name, id)| (name, reader.record(&[Root::Symbol(Symbol::Global(id))], None, 1))).collect();
        Self { parameters, variables, buffers: reader.buffers }
    }
}

struct Reader<'a> {
    program: &'a Program,
    sites: FxHashMap<Root, Vec<&'a Site>>,
    buffers: Vec<Record>,
}

/// The type of the numbers that a value of type `ty` holds.
fn element(ty: Type, role: Role) -> Type {
    match role.float {
        _ if ty.is_float() => ty,
        Some(float) if float.bits() <= ty.bits() && !role.is_index => float,
        Some(Type::F32) if ty == Type::I16 => Type::BF16,
        _ => ty,
    }
}

impl Reader<'_> {
    fn parameter(&mut self, index: u32, parameter: Parameter) -> ParameterInput {
        let (flow, root) = (&self.program.flow, Root::Parameter(index));
        let Some(ty) = parameter.ty() else {
            let (size, _) = parameter.layout();
            return ParameterInput::Aggregate(self.record(&[Root::Symbol(Symbol::Parameter(index))], Some(size), 0));
        };

        let reads = flow
            .sources
            .iter()
            .zip(&flow.roles)
            .filter(|(it, _)| matches!(it, Source::Op(Op::Parameter(it), _) if *it == index));
        let role = reads.fold(Role::default(), |role, (_, &read)| role.or(read));
        if parameter == Parameter::Pointer || self.sites.contains_key(&root) {
            return ParameterInput::Plain(self.pointer(&[root], role, 0));
        }
        ParameterInput::Plain(Input::Number(
            Some(element(ty, role)).filter(|it| it.bits() == ty.bits()).unwrap_or(ty),
            role,
        ))
    }

    fn pointer(&mut self, roots: &[Root], role: Role, depth: u32) -> Input {
        let number = self.buffers.len();
        self.buffers.push(Record::default());
        self.buffers[number] = self.record(roots, None, depth + 1);
        Input::Pointer(number, role)
    }

    /// What the accesses through `roots` expect. Without a `size`, they are to an array.
    fn record(&mut self, roots: &[Root], size: Option<u32>, depth: u32) -> Record {
        let flow = &self.program.flow;
        let sites: Vec<&Site> = roots.iter().filter_map(|root| self.sites.get(root)).flatten().copied().collect();
        let is_stored_to = sites.iter().any(|site| site.is_store);
        let is_read_only = sites.iter().any(|site| site.access.cache == Cache::ReadOnly);
        let is_loaded = sites.iter().any(|site| !site.is_store);
        let mut sites: Vec<&Site> = sites.into_iter().filter(|site| site.is_store != is_loaded).collect();
        // An array in a struct could reach anywhere, so the fields with a fixed place come first.
        sites.sort_by_key(|site| size.is_some() && flow.addresses[site.address].step != 0);
        let offset = |site: &Site| flow.addresses[site.address].offset.wrapping_add(site.extra.into());
        let kind = |site: &Site| {
            (element(site.access.ty, flow.roles[site.value]), self.sites.contains_key(&Root::Loaded(site.value)))
        };

        let widest = sites.iter().map(|site| u64::from(site.access.ty.bytes())).max().unwrap_or(4);
        let step = sites.iter().fold(0, |step, site| gcd(step, flow.addresses[site.address].step));
        let extent = sites.iter().map(|site| offset(site).unsigned_abs() + widest).max().unwrap_or(widest);
        let is_array = sites.iter().all(|site| kind(site) == kind(sites[0]) && matches!(kind(site), (_, false)));
        let stride = size.unwrap_or(match step {
            _ if is_array => sites.first().map(|site| kind(site)).map_or(4, |(ty, _)| ty.bytes()),
            0 => extent.min(MAX_STRIDE).next_multiple_of(widest) as u32,
            step => step.min(MAX_STRIDE).next_multiple_of(widest) as u32,
        });

        let mut cells: BTreeMap<u32, (Type, Role, Vec<Root>)> = BTreeMap::new();
        for site in sites.iter().filter(|_| stride != 0) {
            let ((ty, is_pointer), step) = (kind(site), flow.addresses[site.address].step);
            let step = gcd(step, stride.into()).max(ty.bytes().into()) as usize;
            for part in (0..site.access.ty.bytes()).step_by(ty.bytes() as usize) {
                let first = offset(site).wrapping_add(part.into()).rem_euclid(step as i64) as u32;
                for at in (first..stride).step_by(step) {
                    let (_, role, roots) = cells.entry(at).or_insert((ty, Role::default(), Vec::new()));
                    *role = role.or(flow.roles[site.value]);
                    roots.extend(is_pointer.then_some(Root::Loaded(site.value)));
                }
            }
        }
        let (mut fields, mut end) = (Vec::new(), 0);
        for (at, (ty, role, roots)) in cells {
            if at >= end && at.is_multiple_of(ty.bytes()) && at + ty.bytes() <= stride {
                let is_pointer =
                    !roots.is_empty() && ty == Type::I64 && depth < MAX_DEPTH && self.buffers.len() < MAX_RECORDS;
                fields.push((at, if is_pointer { self.pointer(&roots, role, depth) } else { Input::Number(ty, role) }));
                end = at + ty.bytes();
            }
        }
        if fields.is_empty() && size.is_none() {
            return Record {
                stride: 4,
                fields: vec![(0, Input::Number(Type::I32, Role::default()))],
                is_stored_to,
                is_read_only,
            };
        }
        Record { stride, fields, is_stored_to, is_read_only }
    }
}

/// What either kernel looks at.
#[derive(Clone, Default)]
pub(super) struct Hints {
    /// The small constants that integers are compared with or divided by.
    pub sizes: Vec<i64>,
    /// Every constant that integers are compared with.
    pub integers: Vec<i64>,
    pub floats: Vec<f64>,
    /// Those, other than zero, that only one kernel compares with.
    pub lone_floats: Vec<f64>,
    /// For each parameter, the constants other than zero that it is tested to equal.
    pub equalities: BTreeMap<usize, BTreeSet<u64>>,
    /// The width and the bits of each constant that only one kernel compares with or starts a search from.
    pub lone_sentinels: Vec<(u32, u64)>,
    /// Of each kernel.
    pub thread_axes: [[bool; 3]; 2],
    pub block_axes: [bool; 3],
    /// For each axis, the block ids on both sides of where a comparison changes its answer.
    pub block_ids: [Vec<u32>; 3],
    /// The places at which it does so that only a large grid has.
    pub far_block_ids: [BTreeSet<i64>; 3],
}

impl Hints {
    pub fn of(programs: [&Program; 2]) -> Self {
        let mut hints = Self::default();
        let mut floats: [Vec<f64>; 2] = Default::default();
        for (side, flow) in programs.iter().map(|it| &it.flow).enumerate() {
            hints.integers.extend(flow.table_lengths.iter().map(|&length| length as i64));
            for source in &flow.sources {
                let Source::Op(op, operands) = source else { continue };
                let constants = operands.iter().filter_map(|&it| Some((flow.types[it], flow.constant(it)?)));
                match *op {
                    Op::Builtin(Builtin::ThreadIndex(axis) | Builtin::BlockSize(axis)) => {
                        hints.thread_axes[side][axis as usize] = true
                    }
                    Op::Builtin(Builtin::BlockIndex(axis) | Builtin::GridSize(axis)) => {
                        hints.block_axes[axis as usize] = true
                    }
                    Op::Compare(..) | Op::Min(_) | Op::Max(_) | Op::Div(_) | Op::Rem(_) => {
                        hints.integers.extend(constants.map(|(ty, bits)| ty.signed(bits)));
                        if let Op::Compare(Relation::Eq | Relation::Ne, _) = op
                            && let Source::Op(Op::Parameter(at), _) = flow.sources[operands[0]]
                            && let Some(bits @ 1..) = flow.constant(operands[1])
                        {
                            hints.equalities.entry(at as usize).or_default().insert(bits);
                        }
                    }
                    Op::FCompare(_) | Op::FMin(_) | Op::FMax(_) => {
                        floats[side].extend(constants.map(|(ty, bits)| to_f64(ty, bits)))
                    }
                    _ => {}
                }
            }
        }
        for axis in (0..3).filter(|&axis| hints.block_axes[axis]) {
            let thresholds = programs.iter().flat_map(|it| it.flow.block_thresholds(axis));
            hints.far_block_ids[axis] = thresholds.clone().filter(|&it| it >= LARGEST_HINT).collect();
            let ids: BTreeSet<i64> =
                thresholds.filter(|it| (1..LARGEST_HINT).contains(it)).flat_map(|it| [it - 1, it, it + 1]).collect();
            hints.block_ids[axis] = ids.into_iter().map(|it| it as u32).collect();
        }
        let [own, other] = programs.map(|it| it.flow.sentinels());
        hints.lone_sentinels = own.symmetric_difference(&other).copied().collect();
        hints.integers.extend([0, 1]);
        hints.integers.sort_unstable();
        hints.integers.dedup();
        hints.sizes = hints.integers.iter().copied().filter(|it| (0..=LARGEST_HINT).contains(it)).collect();
        hints.floats.extend(floats.iter().flatten().chain(&[0.0, 1.0]));
        hints.floats.retain(|it| it.is_finite());
        hints.floats.sort_by(f64::total_cmp);
        hints.floats.dedup();
        let is_lone = |it: &f64| *it != 0.0 && floats[0].contains(it) != floats[1].contains(it);
        hints.lone_floats = hints.floats.iter().copied().filter(is_lone).collect();
        hints
    }
}

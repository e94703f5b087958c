//! Gives names to memory: arguments become parameters, and offsets become addresses of symbols.

mod arguments;
mod launch;
mod leftovers;
mod neighbours;

use cranelift_entity::EntityRef;
use reloom_flow::layout::{Base, Bounds, Offsets, Parameters, Region, Signature, address_in};
use reloom_flow::restore::{factors, stores};
use reloom_flow::{Action, Flow, Id, Kind, Substitution, variable};
use reloom_ir::{
    Access, Cache, Diagnostic, Effect, Global, LocalId, Op, Parameter, Relation, Sign, Space, Symbol, Topic, Type,
};

use crate::hardware::{ArgumentReads, Footprints};
use crate::listing::Object;
use crate::max_shared_bytes;
use crate::restore::{self, alignment, flat::APERTURES, orders};
use crate::setup::Setup;
use crate::translation::Translation;
use crate::values::Own;

const ALIGNMENT: u32 = 16;
const KEEP_DESCRIPTOR: &str = "the kernel's `.amdhsa_kernel` block, or the code object, would say";

pub struct Binding {
    pub parameters: Vec<Parameter>,
    /// The bytes of scratch memory that a thread has.
    pub frame_size: u32,
    pub footprints: Footprints,
    pub argument_reads: ArgumentReads,
}

struct Binder<'a> {
    translation: &'a mut Translation,
    setup: &'a Setup<'a>,
}

pub fn bind(translation: &mut Translation, setup: &Setup, objects: &[Object]) -> Result<Binding, Diagnostic> {
    let unknown = || {
        Diagnostic::at_line(setup.line, "the size of this kernel's arguments is not known").with_help(KEEP_DESCRIPTOR)
    };
    let (flow, threads) = (&mut translation.flow, setup.bounds().threads());
    let argument_reads = ArgumentReads::of(flow);
    launch::bind(flow, setup, setup.hidden_start.ok_or_else(unknown)?);
    leftovers::forget_stale(flow, &translation.divisions);
    restore::finish(flow);
    let footprints = Footprints::of(flow);
    let marked = orders::restore(flow, threads);
    alignment::split_accesses(flow, &marked, |offset| setup.pointer_alignment(offset));
    neighbours::choose(flow, objects, &translation.doubtful_variables, threads);
    factors::order(flow);
    stores::sort(flow, threads);
    arguments::index(flow);
    let help = "the `.amdgpu_metadata` block, or the code object, would have it";
    let signature =
        Signature { name: setup.name, line: setup.line, first: 0, recorded: setup.arguments.as_deref(), help };
    let parameters = Parameters::find(flow, &signature, &mut translation.warnings)?;
    arguments::check_indexed(flow, &parameters)?;
    let mut binder = Binder { translation, setup };
    let (shared, frame_size) = (binder.lay_out_shared()?, binder.size_of(Space::Local, "private_segment_fixed_size")?);
    binder.bind_addresses(&shared, &parameters)?;
    leftovers::refuse(&binder.translation.flow)?;
    Ok(Binding { parameters: parameters.declared(), frame_size: frame_size as u32, footprints, argument_reads })
}

/// The upper word of flat addresses in this space. No address of global memory has it.
fn aperture(space: Space) -> u32 {
    if space == Space::Shared { 0x4000_0000 } else { 0x5000_0000 }
}

/// The regions that an offset can be in. Nothing is counted from beyond the start of the last to get to another.
fn candidates<'a>(offsets: &mut Offsets, offset: Id, regions: &'a [Region]) -> &'a [Region] {
    let holder = |offset: i64| regions.iter().rposition(|region| region.start <= offset).unwrap_or(0);
    let last = regions.len() - 1;
    if last == 0 {
        return regions;
    }
    match (offsets.range(offset), offsets.base(offset)) {
        (Some(Bounds { least, most }), _) if holder(least) == holder(most) => &regions[holder(least)..=holder(most)],
        (_, base @ Base { descends: false, .. }) if holder(base.least()) == last => &regions[last..],
        _ => regions,
    }
}

impl Binder<'_> {
    /// Each offset into the space with the size of its access, and the aperture if flat addresses lead there too.
    fn offsets(&self, space: Space) -> Vec<(Id, Option<u32>)> {
        let flow = &self.translation.flow;
        let accessed = |step| {
            flow.steps[step]
                .access()
                .filter(|it| it.space == space)
                .map(|it| (flow.steps[step].operands[0], Some(it.bytes())))
        };
        let is_aperture = |&id: &Id| APERTURES.iter().any(|&(own, of)| (own.kind(), of) == (flow.dag[id].kind, space));
        let converted = flow.live().into_iter().filter(is_aperture);
        flow.placed_steps().into_iter().filter_map(accessed).chain(converted.map(|it| (it, None))).collect()
    }

    /// As the descriptor gives it, or else as far as any access can reach.
    fn size_of(&mut self, space: Space, field: &str) -> Result<u64, Diagnostic> {
        let what = if space == Space::Shared { "shared" } else { "scratch" };
        let refuse = |why: String| Diagnostic::at_line(self.setup.line, why);
        if space == Space::Local && self.setup.field("uses_dynamic_stack") == Some(1) && !self.offsets(space).is_empty()
        {
            return Err(refuse("a stack whose size is only known when it runs is not supported".into()));
        }
        if let Some(size) = self.setup.field(field) {
            return Ok(size);
        }
        let mut ranges = Offsets::new(&self.translation.flow, self.setup.bounds().threads());
        let mut ends = self
            .offsets(space)
            .into_iter()
            .map(|(offset, bytes)| Some(ranges.range(offset)?.most.max(0) as u64 + u64::from(bytes?)));
        let size = ends
            .try_fold(0, |most, end| end.map(|end| end.max(most)))
            .filter(|&size| size <= max_shared_bytes(self.setup.target.unwrap_or_default()));
        let size = size.ok_or_else(|| {
            refuse(format!("the size of this kernel's {what} memory is not known")).with_help(KEEP_DESCRIPTOR)
        })?;
        if space == Space::Shared && size > 0 {
            let warning =
                refuse(format!("the listing lacks the size of shared memory; it is taken to be {size} static bytes"));
            self.translation.warnings.push(warning.about(Topic::SharedSize).with_help("no access goes further"));
        }
        Ok(size)
    }

    /// Dynamic shared memory follows the static.
    fn lay_out_shared(&mut self) -> Result<Vec<Region>, Diagnostic> {
        let (offsets, size) = (self.offsets(Space::Shared), self.size_of(Space::Shared, "group_segment_fixed_size")?);
        let most = max_shared_bytes(self.setup.target.unwrap_or_default());
        if size > most {
            let message = format!("this is past the limit of {} KiB of shared memory a block", most >> 10);
            return Err(Diagnostic::at_line(self.setup.line, message));
        }
        let mut ranges = Offsets::new(&self.translation.flow, self.setup.bounds().threads());
        let has_dynamic = size == 0
            || self.setup.declares_dynamic_shared()
            || offsets.iter().any(|&(offset, _)| ranges.may_start_from(offset, size as i64));
        let fixed = (size > 0).then(|| (0, variable("shared".into(), Space::Shared, size, ALIGNMENT)));
        let dynamic = has_dynamic.then(|| {
            (size, Global { is_external: true, ..variable("dynamic_shared".into(), Space::Shared, 0, ALIGNMENT) })
        });
        let globals = fixed.into_iter().chain(dynamic).filter(|_| !offsets.is_empty());
        Ok(globals
            .map(|(start, global)| {
                let (symbol, _) = self.translation.variables.declare(global);
                Region { start: start as i64, symbol }
            })
            .collect())
    }

    fn bind_addresses(&mut self, shared: &[Region], parameters: &Parameters) -> Result<(), Diagnostic> {
        let flat: Vec<Space> = APERTURES
            .iter()
            .map(|&(_, space)| space)
            .filter(|&it| self.offsets(it).iter().any(|(_, bytes)| bytes.is_none()))
            .collect();
        let (flow, threads) = (&mut self.translation.flow, self.setup.bounds().threads());
        let (frame, aggregates) =
            ([Region { start: 0, symbol: Symbol::Local(LocalId::new(0)) }], parameters.aggregates());
        let locate = |flow: &mut Flow, offset: Id, space: Space| {
            let regions = match space {
                Space::Shared => shared,
                Space::Local => &frame,
                _ => &aggregates,
            };
            if regions.is_empty() {
                return Err(Diagnostic::at_line(flow.dag.line, "this indexes the arguments outside any struct"));
            }
            let candidates = candidates(&mut Offsets::new(flow, threads), offset, regions);
            Ok(address_in(&mut flow.dag, offset, candidates, space))
        };
        for step in flow.placed_steps() {
            flow.dag.line = flow.steps[step].line;
            if let Action::ReadBank(_) = flow.steps[step].action {
                flow.steps[step].action =
                    Action::Effect(Effect::Load(Access::plain(Space::Parameter, flow.steps[step].results[0])));
            }
            if let Some(Access { space: space @ (Space::Shared | Space::Local | Space::Parameter), .. }) =
                flow.steps[step].access()
            {
                flow.steps[step].operands[0] = locate(flow, flow.steps[step].operands[0], space)?;
            } else if flow.steps[step].access().is_some_and(|it| it.space == Space::Generic) {
                // A flat pointer keeps the hardware's form, and its upper word decides where each access goes.
                let pointer = flow.steps[step].operands[0];
                for &space in &flat {
                    let (offset, high) = (flow.dag.low(pointer), flow.dag.high(pointer));
                    let (regions, dag) = (if space == Space::Shared { shared } else { &frame }, &mut flow.dag);
                    let address = address_in(dag, offset, regions, space);
                    let generic = if space == Space::Shared {
                        dag.op(Op::SharedToGeneric, Type::I64, &[address])
                    } else {
                        address
                    };
                    let is_there = dag.compare_with(Relation::Eq, Sign::Unsigned, high, aperture(space).into());
                    flow.steps[step].operands[0] = dag.select(is_there, generic, flow.steps[step].operands[0]);
                }
            }
        }
        let mut substitution = Substitution::default();
        for id in flow.live() {
            let (node, line) = (flow.dag[id], flow.dag.line_of(id));
            flow.dag.line = line;
            let value = match (node.kind, &aggregates[..]) {
                (kind, _) if kind == Own::SharedAperture.kind() => flow.dag.word(aperture(Space::Shared)),
                (kind, _) if kind == Own::ScratchAperture.kind() => flow.dag.word(aperture(Space::Local)),
                (Kind::Bank(0, offset), _) => {
                    let outside = || {
                        Diagnostic::at_line(
                            line,
                            format!("this reads offset {offset} of the arguments, where there is none"),
                        )
                    };
                    parameters.read(&mut flow.dag, offset, node.ty).ok_or_else(outside)?
                }
                // A pointer that walks through the arguments can only be in the one struct.
                (kind, [only]) if kind == Own::Arguments.kind() => {
                    forget_global_space(flow);
                    let start = flow.dag.op(Op::Address(only.symbol), Type::I64, &[]);
                    flow.dag.with(Op::Add, start, only.start.wrapping_neg() as u64)
                }
                _ => continue,
            };
            substitution.insert(id, value);
        }
        flow.substitute(substitution);
        Ok(())
    }
}

fn forget_global_space(flow: &mut Flow) {
    for step in flow.steps.values_mut() {
        if let Action::Effect(Effect::Load(access @ Access { space: Space::Global, .. })) = &mut step.action {
            (access.space, access.cache) = (Space::Generic, Cache::Default);
        }
    }
}

//! A kernel's parameters: from its attributes, or else from its mangled name and the offsets that it reads.

use std::collections::{BTreeMap, BTreeSet};

use reloom_ir::{Diagnostic, Op, Parameter, Space, Symbol, Type};

use super::offsets::{Offsets, Region};
use super::signature::{self, Declared};
use crate::{Action, Dag, Flow, Id, Kind};

/// How many layouts are tried for a signature that has structs of unknown size.
const MAX_LAYOUTS: usize = 20_000;

/// What the input says about a kernel's parameters.
pub struct Signature<'a> {
    pub name: &'a str,
    pub line: u32,
    /// Where in bank 0 they start.
    pub first: u32,
    /// The offset from there and the size of each.
    pub recorded: Option<&'a [(u32, u32)]>,
    /// Which form of the input would have them recorded.
    pub help: &'a str,
}

pub struct Parameters {
    /// Where in bank 0 they start.
    first: u32,
    /// Each with its offset from there.
    placed: Vec<(u32, Parameter)>,
}

/// What the code reads, by offset from the first parameter.
#[derive(Default)]
struct Reads {
    /// The widest type at each offset; a float if it is used as one.
    types: BTreeMap<u32, Type>,
    /// Where reads through a register start.
    indexed: BTreeSet<u32>,
}

impl Reads {
    fn of(flow: &Flow, first: u32) -> Self {
        let (mut reads, dag) = (Self::default(), &flow.dag);
        let mut note = |id: Id, ty: Type| {
            if let Kind::Bank(0, offset) = dag[id].kind
                && let Some(offset) = offset.checked_sub(first).filter(|_| ty.bits() == dag[id].ty.bits())
            {
                let known = reads.types.entry(offset).or_insert(ty);
                *known = std::cmp::max_by_key(*known, ty, |ty| (ty.bits(), matches!(ty, Type::F32 | Type::F64)));
            }
        };
        for id in flow.live() {
            note(id, dag[id].ty);
            dag[id]
                .operands()
                .iter()
                .filter(|_| dag[id].from.is_float())
                .for_each(|&operand| note(operand, dag[id].from));
        }
        let steps = flow.placed_steps().into_iter().map(|step| &flow.steps[step]);
        let indexed = steps.filter(|step| matches!(step.action, Action::ReadBank(0)));
        for base in indexed.map(|step| Offsets::new(flow, None).base(step.operands[0])) {
            // Any parameter between two that are chosen may be chosen too.
            let least = (base.least() - i64::from(first)).max(0);
            let starts = least..=(base.constant - i64::from(first)).min(u16::MAX.into());
            reads.indexed.extend(starts.map(|start| start as u32));
        }
        reads
    }

    fn has_pair_in(&self, offset: u32, size: u32) -> bool {
        self.types.range(offset..offset + size).any(|(_, ty)| ty.bytes() == 8)
    }

    fn last(&self) -> Option<u32> {
        self.types.keys().chain(&self.indexed).copied().max()
    }
}

impl Parameters {
    pub fn find(flow: &Flow, kernel: &Signature, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let first = kernel.first;
        let (reads, declared) = (Reads::of(flow, first), signature::parameters(kernel.name));
        let mut warn = |what: &str| {
            let warning = Diagnostic::at_line(
                kernel.line,
                format!("the listing lacks {what}; it is inferred from what the code reads"),
            );
            warnings.push(warning.with_help(kernel.help));
        };
        let placed = match (kernel.recorded, declared) {
            (Some(ranges), declared) => recorded(first, ranges, declared.filter(|it| it.len() == ranges.len()), &reads),
            (None, Some(declared)) => {
                if declared.contains(&Declared::Unknown) {
                    warn("the size of a struct parameter");
                }
                let mut search = Search { reads: &reads, placed: Vec::new(), budget: MAX_LAYOUTS };
                let unfit = || {
                    Diagnostic::at_line(
                        kernel.line,
                        "no layout of the parameters in this name fits what the code reads",
                    )
                };
                search.place(&declared, 0).then_some(search.placed).ok_or_else(unfit)?
            }
            (None, None) => {
                warn("the list of parameters");
                as_read(&reads)
            }
        };
        Ok(Self { first, placed })
    }

    pub fn declared(&self) -> Vec<Parameter> {
        self.placed.iter().map(|&(_, parameter)| parameter).collect()
    }

    pub fn aggregates(&self) -> Vec<Region> {
        let aggregates = (0..).zip(&self.placed).filter(|(_, (_, parameter))| parameter.ty().is_none());
        aggregates
            .map(|(index, (start, _))| Region { start: (self.first + start).into(), symbol: Symbol::Parameter(index) })
            .collect()
    }

    /// What bank 0 holds at this offset, if that is among the parameters.
    pub fn read(&self, dag: &mut Dag, bank_offset: u32, ty: Type) -> Option<Id> {
        let offset = bank_offset.checked_sub(self.first)?;
        let index = self.placed.iter().rposition(|&(start, _)| start <= offset)?;
        let (start, parameter) = self.placed[index];
        let ((size, align), within) = (parameter.layout(), offset - start);
        if within + ty.bytes() <= size && ty.bytes() <= align && within.is_multiple_of(ty.bytes()) {
            let Some(whole) = parameter.ty() else {
                return Some(dag.make(Kind::Fixed(Space::Parameter, Symbol::Parameter(index as u32), within), ty, &[]));
            };
            let value = dag.op(Op::Parameter(index as u32), whole, &[]);
            return Some(dag.part(value, within * 8, ty));
        }
        // ptxas reads a whole word, even where that takes in padding or the next parameter.
        let Some(half) = Type::integer(ty.bits() / 2) else { return (within < size + 8).then(|| dag.constant(ty, 0)) };
        let (low, high) = (self.read(dag, bank_offset, half)?, self.read(dag, bank_offset + half.bytes(), half)?);
        Some(dag.pack(low, high))
    }
}

/// A struct is aligned within the bank, which shows if it asks for more than the first parameter's place has.
fn recorded(
    first: u32,
    ranges: &[(u32, u32)],
    declared: Option<Vec<Declared>>,
    reads: &Reads,
) -> Vec<(u32, Parameter)> {
    let mut end = 0u32;
    let place = |(index, &(offset, size)): (usize, &(u32, u32))| {
        let natural = 1 << (offset | size | 16).trailing_zeros();
        let reaches = |align: &u32| (first + end).next_multiple_of(*align) == first + offset;
        let scalar = match declared.as_ref().map(|declared| declared[index]) {
            Some(Declared::Scalar(ty)) => Some(ty),
            Some(Declared::Vector(..)) => None,
            Some(Declared::Unknown) if size > 4 => None,
            _ => reads
                .types
                .get(&offset)
                .copied()
                .filter(|ty| ty.bytes() == size && ty.bits() >= 32)
                .or(Type::integer(size * 8)),
        };
        let is_indexed = reads.indexed.range(offset..offset + size).next().is_some();
        let scalar = scalar.filter(|ty| ty.bytes() == size && reaches(&size) && !is_indexed);
        let least = match declared.as_ref().map(|declared| declared[index]) {
            Some(Declared::Vector(_, align)) => align,
            _ if reads.has_pair_in(offset, size) => 8,
            _ => 4,
        };
        let align = (0..12).map(|power| least.min(natural) << power).find(reaches).unwrap_or(natural);
        end = offset + size;
        (offset, scalar.map_or(Parameter::Aggregate { size, align }, Parameter::Scalar))
    };
    ranges.iter().enumerate().map(place).collect()
}

/// Finds the smallest structs with which every read falls on a parameter.
struct Search<'a> {
    reads: &'a Reads,
    placed: Vec<(u32, Parameter)>,
    budget: usize,
}

impl Search<'_> {
    fn place(&mut self, declared: &[Declared], end: u32) -> bool {
        let Some((&next, rest)) = declared.split_first() else {
            return self.reads.last().is_none_or(|last| last < end);
        };
        let room = self.reads.last().unwrap_or(0).saturating_sub(end) + 8;
        let choices: Vec<Parameter> = match next {
            Declared::Scalar(ty) => vec![Parameter::Scalar(ty)],
            Declared::Vector(size, align) => vec![Parameter::Aggregate { size, align }],
            Declared::Unknown => {
                let layouts = (4..=room).step_by(4).flat_map(|size| [(size, 4), (size, 8)]);
                layouts
                    .filter(|(size, align)| size % align == 0)
                    .map(|(size, align)| Parameter::Aggregate { size, align })
                    .collect()
            }
        };
        choices.into_iter().any(|parameter| {
            let (size, align) = parameter.layout();
            let offset = end.next_multiple_of(align);
            self.budget = self.budget.saturating_sub(1);
            self.placed.push((offset, parameter));
            let fits = self.budget > 0 && self.fits(end, offset, parameter) && self.place(rest, offset + size);
            self.placed.truncate(self.placed.len() - usize::from(!fits));
            fits
        })
    }

    fn fits(&self, padding_start: u32, offset: u32, parameter: Parameter) -> bool {
        let (size, align) = parameter.layout();
        let agrees = |(&at, &ty): (&u32, &Type)| match parameter.ty() {
            _ if at < offset => false,
            Some(declared) => (ty.bytes() < 8 || size == 8) && (!ty.is_float() || declared.is_float()),
            None => ty.bytes() <= align.max(4),
        };
        self.reads.types.range(padding_start..offset + size).all(agrees)
            && (parameter.ty().is_none() || self.reads.indexed.range(offset..offset + size).next().is_none())
    }
}

/// One scalar for each read, and the fewest that fill the gaps between.
fn as_read(reads: &Reads) -> Vec<(u32, Parameter)> {
    let (mut placed, mut end) = (Vec::new(), 0u32);
    for (&offset, &ty) in &reads.types {
        if offset < end {
            continue;
        }
        while end.next_multiple_of(ty.bytes()) < offset {
            let mut fillers = [Type::I64, Type::I32, Type::I16, Type::I8].into_iter();
            let filler = fillers.find(|it| end.next_multiple_of(it.bytes()) + it.bytes() <= offset).unwrap_or(Type::I8);
            end = end.next_multiple_of(filler.bytes());
            placed.push((end, Parameter::Scalar(filler)));
            end += filler.bytes();
        }
        placed.push((offset, Parameter::Scalar(if ty.bits() < 32 { ty.as_integer() } else { ty })));
        end = offset + ty.bytes();
    }
    placed
}

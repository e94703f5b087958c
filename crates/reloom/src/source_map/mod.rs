//! Which lines of the input became which lines of source.
//!
//! Recovery keeps the origin of each statement and expression that survives it. The instructions that it dissolves,
//! such as the arithmetic of each unrolled copy's address, go with the nearest instructions that use their results.
//! `values` finds those in the graph, and `registers` in the text for the instructions that never reached the graph.

mod registers;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::input::listing;
use crate::{Form, InputLine, Kernel, Unit};

/// How many lines of source a dissolved instruction goes with, at most. The first are kept.
const MAX_USERS: usize = 8;

/// What [`Unit::source_map`] found. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceMap {
    /// The input's symbols of the kernels that it is about.
    pub kernels: Vec<String>,
    /// What diagnostics call their input.
    pub input_name: String,
    /// The input of those kernels, and of the functions that they call.
    pub input: Vec<InputLine>,
    /// For each line of the source, the numbers of the lines of `input` that it came from, in order.
    pub lines: Vec<Vec<u32>>,
    /// In the order of their first lines.
    pub loops: Vec<SourceLoop>,
}

/// A loop in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLoop {
    /// The line of its head.
    pub first_line: u32,
    /// The last line of its body, or its closing brace.
    pub last_line: u32,
    /// How many instructions of the input its lines came from, every unrolled copy included.
    pub instructions: usize,
}

/// The lines of source, from 0, that each line of input went into.
type Destinations = BTreeMap<u32, BTreeSet<usize>>;

impl Unit {
    /// Ties each line of the source to the instructions that it came from. For a unit that joins several modules, this
    /// is the first of [`Self::source_maps`].
    ///
    /// ```
    /// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../../examples/matmul.ptx"))?;
    /// let decompiled = reloom::decompile(&input.kernels(&Default::default())?, &Default::default())?;
    /// let (unit, map) = (&decompiled.units[0], decompiled.units[0].source_map());
    ///
    /// let product = unit.source.lines().position(|line| line.contains("+= left[")).unwrap();
    /// let origins = map.input.iter().filter(|line| map.lines[product].contains(&line.number));
    /// assert_eq!(origins.filter(|line| line.text.contains("fma.rn")).count(), 16);
    /// # Ok::<(), reloom::Diagnostic>(())
    /// ```
    pub fn source_map(&self) -> SourceMap {
        self.source_maps().next().expect("a unit has a kernel")
    }

    /// A map for each text that the unit's kernels were read from.
    pub fn source_maps(&self) -> impl Iterator<Item = SourceMap> {
        let mut lines_before = &self.lines_before[..];
        self.kernels.chunk_by(Kernel::is_read_with).map(move |kernels| {
            let map = self.map_module(kernels, lines_before[0]);
            lines_before = &lines_before[kernels.len()..];
            map
        })
    }

    fn map_module(&self, kernels: &[Kernel], lines_before: u32) -> SourceMap {
        let input = listing(kernels);
        let numbers: BTreeSet<u32> = input.iter().map(|line| line.number).collect();
        let mut destinations = Destinations::new();
        for (line, origins) in self.origins.iter().enumerate() {
            let own = origins.as_slice().iter().filter_map(|origin| origin.checked_sub(lines_before));
            own.filter(|it| numbers.contains(it)).for_each(|it| _ = destinations.entry(it).or_default().insert(line));
        }
        let module = kernels[0].module();
        for id in kernels.iter().flat_map(Kernel::functions).collect::<BTreeSet<_>>() {
            if let Some(graph) = module.functions[id].body.defined() {
                values::place(graph, &mut destinations);
            }
        }
        // AMD's registers go by ranges, which the text alone does not show.
        if kernels[0].form() != Form::Amdgpu {
            registers::place(&input, kernels[0].form(), &mut destinations);
        }
        let (mut lines, mut instructions) =
            (vec![Vec::new(); self.origins.len()], vec![Vec::new(); self.origins.len()]);
        for origin in &input {
            for &line in destinations.get(&origin.number).into_iter().flatten() {
                lines[line].push(origin.number);
                instructions[line].extend(origin.is_instruction.then_some(origin.number));
            }
        }
        let is_own = |span: &&Range<usize>| {
            kernels.len() == self.kernels.len() || lines[(*span).clone()].iter().any(|from| !from.is_empty())
        };
        let loops = self.loops.iter().filter(is_own).map(|span| SourceLoop {
            first_line: span.start as u32 + 1,
            last_line: span.end as u32,
            instructions: instructions[span.clone()].iter().flatten().collect::<BTreeSet<_>>().len(),
        });
        let (loops, input_name) = (loops.collect(), kernels[0].input_name().into());
        SourceMap { kernels: kernels.iter().map(|it| it.symbol().into()).collect(), input_name, input, lines, loops }
    }
}

/// Where a value's users went: those that recovery kept, and those that it dissolved too.
#[derive(Clone, Default)]
struct Users([BTreeSet<usize>; 2]);

impl Users {
    fn nearest(&self) -> &BTreeSet<usize> {
        &self.0[usize::from(self.0[0].is_empty())]
    }

    fn add(&mut self, lines: &BTreeSet<usize>, is_dissolved: bool) {
        let own = &mut self.0[usize::from(is_dissolved)];
        own.extend(lines.iter().take(MAX_USERS));
        while own.len() > MAX_USERS {
            own.pop_last();
        }
    }
}

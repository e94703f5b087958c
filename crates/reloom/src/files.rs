//! Decides what each file of output holds: which kernels, and which variables besides those that they use.

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use reloom_ir::{GlobalId, Symbol};

use crate::link::link;
use crate::variables::{is_state, state};
use crate::{Kernel, Report};

/// How kernels are dealt to files.
///
/// Given all the kernels of a module, the files have all of its variables too, since the host may use any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// A file for each module.
    #[default]
    Modules,
    /// One file for all. Where modules have a symbol in common, the later one gets a new symbol and a warning.
    OneFile,
    /// A file for each kernel, except that kernels with a variable in common share one.
    SmallFiles,
}

/// What one file holds. It is all of one module, which may have been linked.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub kernels: Vec<Kernel>,
    /// These are kept whether or not a kernel uses them.
    pub variables: Vec<GlobalId>,
    /// Where each kernel is among all that were given.
    places: Vec<usize>,
}

impl Contents {
    /// The same variables with some of the kernels.
    pub fn with_kernels(&self, kernels: Vec<Kernel>) -> Self {
        Self { kernels, variables: self.variables.clone(), places: Vec::new() }
    }
}

/// Where the kernels of the files, one file after another, are among those that were given.
pub(crate) struct Order(Vec<usize>);

impl Order {
    /// Sorts the files' reports as the kernels were given, and has them name those and not linked copies.
    pub fn restore(&self, reports: Vec<Report>) -> Vec<Report> {
        let sorted: BTreeMap<usize, Report> = self.0.iter().copied().zip(reports).collect();
        sorted.into_values().map(|report| Report { kernel: report.kernel.original().clone(), ..report }).collect()
    }
}

/// Calls `make` for each file, in parallel. Without a layout, each kernel is alone with only what it needs.
pub(crate) fn make_each<T: Send>(
    kernels: &[Kernel],
    layout: Option<Layout>,
    make: impl Fn(&Contents) -> T + Sync,
    is_written: impl Fn(&T) -> bool + Sync,
) -> (Vec<T>, Order) {
    let places: Vec<usize> = (0..kernels.len()).collect();
    let are_together = |&a: &usize, &b: &usize| {
        layout.is_some_and(|layout| layout == Layout::OneFile || kernels[a].shares_module_with(&kernels[b]))
    };
    let make_group = |places: &[usize]| {
        let whole = gather(kernels, places, layout.is_some());
        let (files, loose) = if layout == Some(Layout::SmallFiles) { split(whole) } else { (vec![whole], Vec::new()) };
        let (mut files, mut made) = (files.into_iter(), Vec::new());
        // Variables that no kernel leads to go into the first file that comes out.
        while !loose.is_empty()
            && !made.last().is_some_and(|(_, result)| is_written(result))
            && let Some(mut file) = files.next()
        {
            file.variables.extend(&loose);
            made.push((file.places.clone(), make(&file)));
        }
        made.par_extend(files.as_slice().par_iter().map(|file| (file.places.clone(), make(file))));
        made
    };
    let groups: Vec<&[usize]> = places.chunk_by(are_together).collect();
    let (places, results): (Vec<Vec<usize>>, Vec<T>) = groups.into_par_iter().flat_map_iter(make_group).unzip();
    (results, Order(places.concat()))
}

/// The kernels at these places, in one module.
fn gather(all: &[Kernel], places: &[usize], keeps_variables: bool) -> Contents {
    let kernels: Vec<Kernel> = places.iter().map(|&place| all[place].clone()).collect();
    let mut variables: Vec<(&Kernel, GlobalId)> = Vec::new();
    for unit in kernels.chunk_by(Kernel::shares_module_with).filter(|it| keeps_variables && it[0].is_whole_module(it)) {
        for module in unit.chunk_by(Kernel::is_read_with) {
            variables.extend(state(module[0].module()).map(|id| (&module[0], id)));
        }
    }
    let mut seen = HashSet::new();
    let is_one_module = kernels.iter().all(|kernel| kernel.is_read_with(&kernels[0]) && seen.insert(kernel.id));
    let (kernels, variables) = match is_one_module {
        true => (kernels.clone(), variables.into_iter().map(|(_, id)| id).collect()),
        false => link(&kernels, &variables),
    };
    Contents { kernels, variables, places: places.to_vec() }
}

/// The smallest files that have each variable once, and the variables that belong with no kernel.
fn split(whole: Contents) -> (Vec<Contents>, Vec<GlobalId>) {
    let module = whole.kernels[0].module();
    let kernels = whole.kernels.iter().map(|kernel| Symbol::Function(kernel.id));
    let roots: Vec<Symbol> = kernels.chain(whole.variables.iter().map(|&id| id.into())).collect();
    let (mut sets, mut first_users) = (UnionFind::new(roots.len()), HashMap::new());
    for (index, &root) in roots.iter().enumerate() {
        for id in module.reachable(root).into_iter().filter_map(Symbol::global).filter(|&id| is_state(module, id)) {
            sets.union(index, *first_users.entry(id).or_insert(index));
        }
    }
    let (mut files, mut numbers) = (Vec::<Contents>::new(), HashMap::new());
    for (index, (kernel, &place)) in whole.kernels.iter().zip(&whole.places).enumerate() {
        let number = *numbers.entry(sets.find_mut(index)).or_insert(files.len());
        files.resize_with(files.len().max(number + 1), Contents::default);
        files[number].kernels.push(kernel.clone());
        files[number].places.push(place);
    }
    let mut loose = Vec::new();
    for (index, &id) in (whole.kernels.len()..).zip(&whole.variables) {
        numbers.get(&sets.find_mut(index)).map_or(&mut loose, |&number| &mut files[number].variables).push(id);
    }
    (files, loose)
}

//! Takes a library a part at a time. The text and the graphs of thousands of kernels would not fit in memory at once.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use petgraph::unionfind::UnionFind;

use super::selection::Matching;
use super::{Input, Kernel, Listed, Selection, copies};
use crate::Diagnostic;

/// How much code a part has, unless its kernels must stay together. It is some 60,000 instructions of SASS.
const PART_BYTES: u64 = 1 << 20;

/// Some of the kernels of an input, which have not been read yet.
///
/// Kernels of one symbol are in one part, and so are those of a module that has variables. Decompiling each part with
/// [`Layout::SmallFiles`](crate::Layout::SmallFiles) therefore keeps every variable and every kernel once.
#[derive(Clone, Debug)]
pub struct Part {
    pub(crate) matching: Matching,
    /// No other part has a kernel, so that it is an error if none of these can be read.
    pub(crate) is_whole: bool,
}

impl Input {
    /// The kernels of [`Self::kernels`], in parts that each take little memory. Text is one part.
    ///
    /// ```
    /// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../../examples/matmul.ptx"))?;
    /// let (parts, mut sources) = (input.parts(&Default::default())?, Vec::new());
    /// let decompile = |part: &reloom::Part| reloom::decompile(&part.kernels()?, &Default::default());
    /// reloom::in_turn(&parts, decompile, |decompiled| {
    ///     sources.extend(decompiled?.units.into_iter().map(|unit| unit.source));
    ///     Ok(())
    /// })?;
    /// assert!(sources[0].contains("matmul("));
    /// # Ok::<(), reloom::Diagnostic>(())
    /// ```
    pub fn parts(&self, selection: &Selection) -> Result<Vec<Part>, Diagnostic> {
        let matching = self.matching_some(selection)?;
        if self.0.binary.is_none() || matching.ordinal.is_some() {
            return Ok(vec![Part { matching, is_whole: true }]);
        }
        let parts = pack(inseparable(&matching.copies), |copies| weight(copies));
        let is_whole = parts.len() == 1;
        Ok(parts.into_iter().map(|sets| Part { matching: matching.only(sets.concat()), is_whole }).collect())
    }
}

impl Part {
    /// Reads them. One that cannot be read fails when it is used.
    pub fn kernels(&self) -> Result<Vec<Kernel>, Diagnostic> {
        self.matching.choose(self.is_whole)
    }

    /// Every copy of them that the selection left.
    pub fn list(&self) -> Result<Vec<Listed>, Diagnostic> {
        self.matching.list()
    }

    /// One for each kernel that it may have. Of those with one symbol, some may turn out to be the same kernel.
    pub fn symbols(&self) -> Vec<String> {
        copies::group(self.matching.copies.clone()).iter().map(|it| it[0].symbol().to_owned()).collect()
    }

    /// How many kernels it has at most.
    pub fn count(&self) -> usize {
        if self.matching.ordinal.is_some() { 1 } else { self.symbols().len() }
    }
}

/// The smallest sets of copies that must be read together, in the order of the input.
fn inseparable(copies: &[Kernel]) -> Vec<Vec<Kernel>> {
    fn join<K: Eq + Hash>(sets: &mut UnionFind<usize>, keys: impl Iterator<Item = Option<K>>) {
        let mut firsts = HashMap::new();
        for (index, key) in keys.enumerate() {
            key.into_iter().for_each(|key| _ = sets.union(index, *firsts.entry(key).or_insert(index)));
        }
    }
    let mut sets = UnionFind::new(copies.len());
    let has_variables = |copy: &Kernel| copy.stored().is_some_and(|it| !it.variables().is_empty());
    join(&mut sets, copies.iter().map(|it| Some(it.symbol())));
    join(&mut sets, copies.iter().map(|it| has_variables(it).then(|| it.unit())));
    let (mut firsts, mut found) = (HashMap::new(), BTreeMap::<usize, Vec<Kernel>>::new());
    for (index, copy) in copies.iter().enumerate() {
        found.entry(*firsts.entry(sets.find_mut(index)).or_insert(index)).or_default().push(copy.clone());
    }
    found.into_values().collect()
}

/// How much code is read of these copies, at most.
pub(crate) fn weight(copies: &[Kernel]) -> u64 {
    let largest = |copies: &Vec<Kernel>| copies.iter().filter_map(|it| Some(it.entry()?.code_bytes)).max();
    copies::group(copies.to_vec()).iter().filter_map(largest).sum()
}

/// Runs of the items that each weigh as much as a part may, or are one item.
pub(crate) fn pack<T>(items: Vec<T>, weight: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (mut runs, mut total) = (Vec::<Vec<T>>::new(), 0u64);
    for item in items {
        let own = weight(&item);
        total = total.saturating_add(own);
        match runs.last_mut().filter(|_| total <= PART_BYTES) {
            Some(run) => run.push(item),
            None => {
                runs.push(vec![item]);
                total = own;
            }
        }
    }
    runs
}

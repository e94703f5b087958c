//! Builds a data set from CUDA source.

mod generate;
mod layout;
mod pairs;
mod sources;
mod split;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use generate::{GenerateOptions, generate};
pub use layout::{Layout, Targets};
use reloom::Diagnostic;
use serde_json::{Value, json};
pub use split::{Grouping, Split};

use self::layout::Pair;
use self::pairs::Harvest;
use self::split::{Groups, hash};
use crate::journal::Journal;
use crate::pipeline::Job;
use crate::table::Output;
use crate::text::listings;
use crate::{Result, Workers};

/// What to build.
pub struct BuildOptions {
    pub layout: Layout,
    /// Where else to look for headers.
    pub include_folders: Vec<PathBuf>,
    /// Macros, each `NAME` or `NAME=VALUE`.
    pub definitions: Vec<String>,
    /// One row for all the kernels of a file.
    pub whole_files: bool,
    /// Add the column `launch`, from the file of this name beside each source. A `*` stands for the source's stem.
    pub launches: Option<String>,
    /// Add the column `check`, and keep the rows whose reference is not right.
    pub check: bool,
    /// Add the column `path`.
    pub paths: bool,
}

/// What [`build`] did.
#[derive(Debug, Default)]
pub struct Built {
    pub sources: u64,
    /// Sources that gave fewer rows than they have kernels, or do not build.
    pub failed: u64,
    pub rows: u64,
    pub duplicates: u64,
    /// Pairs that are left out because their own reference is not right.
    pub set_apart: u64,
}

/// Writes a row for each distinct kernel in the `.cu` files at or under `roots`. With no row, it writes nothing.
pub fn build(roots: &[PathBuf], output: &Path, options: &BuildOptions, workers: Workers) -> Result<Built> {
    let BuildOptions { ref layout, whole_files, check, paths, ref launches, .. } = *options;
    let columns = layout.columns(&[
        ("check", check),
        ("split", layout.split.is_some()),
        ("path", paths),
        ("launch", launches.is_some()),
    ]);
    let (target, total) = (Output::plan(output, None, &columns)?, sources::count(roots, output)?);
    if total == 0 {
        return Err(Diagnostic::unusable("there is no .cu file among the sources"));
    }
    layout.try_compilers()?;
    let (mut journal, mut built) = (Journal::beside(output)?, Built::default());
    let settings = ("build", layout.schema, &layout.targets, layout.rolled, check, whole_files);
    let job = Job { settings, total, journal: Some(&mut journal), work: |source: &_| pairs::harvest(source, options) };
    let (mut has_rows, mut groups) = (false, Groups::default());
    workers.run(job, sources::read(roots, options).map(Ok), |harvest: &Harvest| {
        built.sources += 1;
        built.failed += u64::from(!harvest.failures.is_empty());
        built.set_apart += harvest.set_apart.len() as u64;
        has_rows |= !harvest.pairs.is_empty();
        harvest.failures.iter().for_each(|why| workers.progress.fail(&format!("{}: {why}", harvest.path)));
        harvest.set_apart.iter().for_each(|why| workers.progress.note(&format!("{}: {why}", harvest.path)));
        if let Some(split) = &layout.split {
            harvest
                .pairs
                .iter()
                .for_each(|(it, source)| groups.add(split.group(&it.family, &harvest.relative_path), source));
        }
    })?;
    if has_rows {
        let mut rows = Rows { layout, groups, seen: HashSet::new(), variants: HashMap::new(), built: &mut built };
        target.write(journal.results()?.flat_map(|harvest| match harvest {
            Ok(harvest) => rows.of(&harvest).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))?;
    }
    journal.remove().map(|()| built)
}

/// Makes rows of pairs, in order, leaving out those that came before.
struct Rows<'a> {
    layout: &'a Layout,
    groups: Groups,
    seen: HashSet<u128>,
    /// How many rows each name has.
    variants: HashMap<u128, u64>,
    built: &'a mut Built,
}

impl Rows<'_> {
    fn of(&mut self, harvest: &Harvest) -> Vec<Value> {
        harvest.pairs.iter().filter_map(|(pair, _)| self.row(harvest, pair)).collect()
    }

    fn row(&mut self, harvest: &Harvest, pair: &Pair) -> Option<Value> {
        if !self.seen.insert(hash(&listings::anonymous(&pair.input, &pair.symbol))) {
            self.built.duplicates += 1;
            return None;
        }
        self.built.rows += 1;
        let count = self.variants.entry(hash(&pair.family)).or_default();
        let mut row = pair.row(self.layout.schema, std::mem::replace(count, *count + 1));
        let side = |split: &Split| split.side(self.groups.leader(split.group(&pair.family, &harvest.relative_path)));
        (row["split"], row["path"]) = (json!(self.layout.split.as_ref().map(side)), json!(harvest.path));
        Some(row)
    }
}

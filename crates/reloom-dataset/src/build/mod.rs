//! Builds a data set from CUDA source.

mod pairs;
mod sources;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use arrow_schema::DataType::Utf8;
use reloom::{CompileOptions, Diagnostic, Form};
use serde_json::{Value, json};

use self::pairs::{Harvest, Pair};
use crate::journal::Journal;
use crate::pipeline::Job;
use crate::schema::try_compiler;
use crate::table::{Column, Output};
use crate::text::listings;
use crate::{Result, Schema, Workers, digest};

/// What to build.
pub struct BuildOptions {
    pub schema: Schema,
    /// For nvcc. clang builds for gfx1100, within the same time.
    pub compiler: CompileOptions,
    /// Where else to look for headers.
    pub include_folders: Vec<PathBuf>,
    /// Add the column `rolled_ptx`.
    pub rolled: bool,
    /// Add the column `check`.
    pub check: bool,
    /// Add the column `path`.
    pub paths: bool,
    /// Add the column `split`.
    pub split: Option<Split>,
}

/// How rows are dealt to `train` and `test`. A row's side depends on no other row.
pub struct Split {
    /// The share of groups that go to `test`.
    pub test_fraction: f64,
    pub grouping: Grouping,
    pub seed: u64,
}

/// What makes two kernels variants of each other.
#[derive(Clone, Copy)]
pub enum Grouping {
    /// Their name, without template arguments.
    Name,
    File,
    Folder,
}

/// What [`build`] did.
#[derive(Debug, Default)]
pub struct Built {
    pub sources: u64,
    /// Sources that gave fewer rows than they have kernels, or do not build.
    pub failed: u64,
    pub rows: u64,
    pub duplicates: u64,
}

/// Writes a row for each distinct kernel in the `.cu` files at or under `roots`. With no row, it writes nothing.
pub fn build(roots: &[PathBuf], output: &Path, options: &BuildOptions, workers: Workers) -> Result<Built> {
    let BuildOptions { schema, compiler, rolled, check, .. } = options;
    let columns = columns(options);
    let (target, total) = (Output::plan(output, None, &columns)?, sources::count(roots, output)?);
    if total == 0 {
        return Err(Diagnostic::unusable("there is no .cu file among the sources"));
    }
    try_compiler(schema.input_form(), compiler)?;
    if *schema == Schema::SassRdna3 {
        try_compiler(Form::Amdgpu, &options.amd_compiler())?;
    }
    let (mut journal, mut built) = (Journal::beside(output)?, Built::default());
    let settings = ("build", schema, &compiler.architecture, compiler.time_limit, rolled, check);
    let job = Job { settings, total, journal: Some(&mut journal), work: |source: &_| pairs::harvest(source, options) };
    let mut has_rows = false;
    workers.run(job, sources::read(roots, &options.include_folders).map(Ok), |harvest: &Harvest| {
        built.sources += 1;
        built.failed += u64::from(!harvest.failures.is_empty());
        has_rows |= !harvest.pairs.is_empty();
        harvest.failures.iter().for_each(|why| workers.progress.fail(&format!("{}: {why}", harvest.path)));
    })?;
    if has_rows {
        let mut rows = Rows { options, seen: HashSet::new(), variants: HashMap::new(), built: &mut built };
        target.write(journal.results()?.flat_map(|harvest| match harvest {
            Ok(harvest) => rows.of(&harvest).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))?;
    }
    journal.remove().map(|()| built)
}

impl BuildOptions {
    fn amd_compiler(&self) -> CompileOptions {
        let mut compiler = self.compiler.clone();
        compiler.architecture = None;
        compiler
    }
}

fn columns(options: &BuildOptions) -> Vec<Column> {
    let published: &[&str] = match options.schema {
        Schema::PtxCuda => &["file", "name", "kernel", "input", "output"],
        Schema::SassRdna3 => &["file_id", "function_id", "cuda", "hip"],
    };
    let BuildOptions { rolled, check, paths, ref split, .. } = *options;
    let optional = [("rolled_ptx", rolled), ("check", check), ("split", split.is_some()), ("path", paths)];
    let optional = optional.into_iter().filter_map(|(name, is_wanted)| is_wanted.then_some(name));
    published.iter().copied().chain(optional).map(|name| (name, Utf8)).collect()
}

/// Makes rows of pairs, in order, leaving out those that came before.
struct Rows<'a> {
    options: &'a BuildOptions,
    seen: HashSet<u128>,
    /// How many rows each name has.
    variants: HashMap<u128, u64>,
    built: &'a mut Built,
}

impl Rows<'_> {
    fn of(&mut self, harvest: &Harvest) -> Vec<Value> {
        harvest.pairs.iter().filter_map(|pair| self.row(harvest, pair)).collect()
    }

    /// It has every optional column. The output takes those that are wanted.
    fn row(&mut self, harvest: &Harvest, pair: &Pair) -> Option<Value> {
        if !self.seen.insert(hash(&listings::anonymous(&pair.input, &pair.symbol))) {
            self.built.duplicates += 1;
            return None;
        }
        self.built.rows += 1;
        let family = pair.name.split('<').next().unwrap_or_default();
        let mut row = match self.options.schema {
            Schema::PtxCuda => {
                let count = self.variants.entry(hash(family)).or_default();
                let number = std::mem::replace(count, *count + 1).to_string();
                json!({ "file": family, "name": number, "kernel": null, "input": pair.input, "output": pair.reference })
            }
            Schema::SassRdna3 => json!({
                "file_id": format!("{}_O2", &harvest.digest[..40]),
                "function_id": digest(&pair.input)[..32],
                "cuda": pair.input,
                "hip": pair.reference,
            }),
        };
        (row["rolled_ptx"], row["check"], row["path"]) = (json!(pair.rolled), json!(pair.check), json!(harvest.path));
        row["split"] = json!(self.options.split.as_ref().map(|split| split.side(family, &harvest.relative_path)));
        Some(row)
    }
}

impl Split {
    fn side(&self, name: &str, path: &str) -> &'static str {
        let group = match self.grouping {
            Grouping::Name => name,
            Grouping::File => path,
            Grouping::Folder => Path::new(path).parent().and_then(Path::to_str).unwrap_or_default(),
        };
        let draw = f64::from(hash(&format!("{} {group}", self.seed)) as u32) / 2f64.powi(32);
        if draw < self.test_fraction { "test" } else { "train" }
    }
}

fn hash(text: &str) -> u128 {
    u128::from_str_radix(&digest(text)[..32], 16).expect("a digest is hexadecimal")
}

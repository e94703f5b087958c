//! The arguments of `reloom dataset build` and `generate`.

use std::path::PathBuf;

use clap::{Args, value_parser};
use reloom::Diagnostic;
use reloom_dataset::{BuildOptions, GenerateOptions, Grouping, Layout, Schema, Split, Targets};

use super::{Limit, schemas};

#[derive(Args)]
pub struct Build {
    /// .cu files, or folders with some
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,
    #[command(flatten)]
    pub common: Common,
    /// Look for headers in this folder too; may be repeated
    #[arg(short = 'I', long, value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Define a macro; may be repeated
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Make one row of all the kernels in a file
    #[arg(long)]
    whole_files: bool,
    /// Add the column `launch`, from the launch file of this name beside each source; `*` is the source's stem
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "*.json")]
    launches: Option<String>,
    /// Add the column `check`, and keep the rows whose own reference does not score as right
    #[arg(long)]
    check: bool,
    /// Add the column `path`: the source file
    #[arg(long)]
    paths: bool,
    /// What the kernels that stay on one side of the split have in common; near-duplicates always do
    #[arg(long, value_name = "WHAT", default_value = "name", value_parser = ["name", "file", "folder"], requires = "test_fraction")]
    group_by: String,
    /// Make another split
    #[arg(long, value_name = "N", default_value_t = 0, requires = "test_fraction")]
    seed: u64,
}

#[derive(Args)]
pub struct Generate {
    /// How many rows to make
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub count: u64,
    /// The first row's seed; the others count up from it, so a shard starts where another ends
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The share of general kernels; the rest are tensor operators
    #[arg(long, value_name = "SHARE", default_value_t = 0.2, value_parser = fraction)]
    general_fraction: f64,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Common {
    /// Which languages to pair
    #[arg(long, value_parser = schemas())]
    schema: Schema,
    /// A .parquet or .jsonl file, or a folder for Parquet shards
    #[arg(short, long, value_name = "FILE|DIR/")]
    pub output: PathBuf,
    /// What nvcc builds for [default: sm_90 for sass-rdna3, and otherwise sm_80]
    #[arg(long, value_name = "sm_NN,...", value_delimiter = ',')]
    arch: Vec<String>,
    /// What clang builds for [default: gfx1100]
    #[arg(long, value_name = "gfxNNNN")]
    gpu: Option<String>,
    /// Levels of optimisation, from 0 to 3 [default: 3 for nvcc and 2 for clang]
    #[arg(short = 'O', long, value_name = "LEVEL,...", value_delimiter = ',', value_parser = value_parser!(u8).range(..=3))]
    optimisation: Vec<u8>,
    /// Pass an argument to nvcc; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<String>,
    /// Pass an argument to clang; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    clang_flag: Vec<String>,
    #[command(flatten)]
    limit: Limit,
    /// Add the column `rolled_ptx`: the input as PTX, with its loops restored
    #[arg(long)]
    rolled: bool,
    /// Add the column `split`, with about this share of the kernels as `test` and the rest as `train`
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    test_fraction: Option<f64>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("it must be a number from 0 to 1")
}

impl Common {
    fn layout(&self, grouping: Grouping, seed: u64) -> Layout {
        let targets = Targets {
            architectures: self.arch.clone(),
            gpu: self.gpu.clone(),
            optimisations: self.optimisation.clone(),
            nvcc_flags: self.nvcc_flag.clone(),
            clang_flags: self.clang_flag.clone(),
            time_limit: self.limit.duration(),
        };
        let split = self.test_fraction.map(|test_fraction| Split { test_fraction, grouping, seed });
        Layout { schema: self.schema, targets, rolled: self.rolled, split }
    }
}

impl Build {
    pub fn options(&self) -> BuildOptions {
        let grouping = match self.group_by.as_str() {
            "file" => Grouping::File,
            "folder" => Grouping::Folder,
            _ => Grouping::Name,
        };
        BuildOptions {
            layout: self.common.layout(grouping, self.seed),
            include_folders: self.include.clone(),
            definitions: self.define.clone(),
            whole_files: self.whole_files,
            launches: self.launches.clone(),
            check: self.check,
            paths: self.paths,
        }
    }
}

impl Generate {
    pub fn options(&self) -> Result<GenerateOptions, Diagnostic> {
        let end = self.seed.checked_add(self.count).ok_or(Diagnostic::unusable("the seeds go past 2^64"))?;
        let layout = self.common.layout(Grouping::Name, 0);
        Ok(GenerateOptions { layout, seeds: self.seed..end, general_fraction: self.general_fraction })
    }
}

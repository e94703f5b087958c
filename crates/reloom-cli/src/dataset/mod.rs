//! `reloom dataset`.

mod meter;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use reloom::{CompileOptions, Diagnostic};
use reloom_dataset::{BuildOptions, Built, Grouping, Predicted, Schema, ScoreOptions, Split, Workers};

use self::meter::Meter;
use crate::{Status, files, note};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile .cu files into a data set of paired kernels
    Build(Build),
    /// Add reloom's answers to a data set, as the columns `prediction` and `error`
    Predict(Predict),
    /// Score a column of answers, from reloom or from a model
    Score(Score),
}

#[derive(Args)]
struct Build {
    /// .cu files, or folders with some
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Which languages to pair
    #[arg(long, value_parser = schemas())]
    schema: Schema,
    /// A .parquet or .jsonl file, or a folder for Parquet shards
    #[arg(short, long, value_name = "FILE|DIR/")]
    output: PathBuf,
    /// Look for headers in this folder too; may be repeated
    #[arg(short = 'I', long, value_name = "DIR")]
    include: Vec<PathBuf>,
    /// What nvcc builds for [default: sm_80 for ptx-cuda, sm_90 for sass-rdna3]
    #[arg(long, value_name = "sm_NN")]
    arch: Option<String>,
    #[command(flatten)]
    limit: Limit,
    /// Add the column `rolled_ptx`: the input as PTX, with its loops restored
    #[arg(long)]
    rolled: bool,
    /// Add the column `check`: whether the two halves behave alike on the CPU
    #[arg(long)]
    check: bool,
    /// Add the column `path`: the source file
    #[arg(long)]
    paths: bool,
    /// Add the column `split`, with about this share of the kernels as `test` and the rest as `train`
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    test_fraction: Option<f64>,
    /// What the kernels that stay on one side of the split have in common
    #[arg(long, value_name = "WHAT", default_value = "name", value_parser = ["name", "file", "folder"], requires = "test_fraction")]
    group_by: String,
    /// Make another split
    #[arg(long, value_name = "N", default_value_t = 0, requires = "test_fraction")]
    seed: u64,
}

#[derive(Args)]
struct Predict {
    #[command(flatten)]
    data: Data,
    /// A .parquet or .jsonl file, or a folder for Parquet shards
    #[arg(short, long, value_name = "FILE|DIR/")]
    output: PathBuf,
}

#[derive(Args)]
struct Score {
    #[command(flatten)]
    data: Data,
    /// The column of answers
    #[arg(long, value_name = "NAME", default_value = "prediction")]
    column: String,
    /// Also write the rows with their verdicts, which lets a killed run resume
    #[arg(short, long, value_name = "FILE|DIR/")]
    output: Option<PathBuf>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// What answers are built for [default: sm_80 for ptx-cuda, gfx1100 for sass-rdna3]
    #[arg(long, value_name = "sm_NN|gfxNNNN")]
    arch: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Args)]
struct Data {
    /// Parquet or JSON Lines: a file, or a folder of shards
    #[arg(value_name = "FILE|DIR")]
    input: PathBuf,
    /// Which languages it pairs [default: as its columns tell]
    #[arg(long, value_parser = schemas())]
    schema: Option<Schema>,
}

#[derive(Args)]
struct Limit {
    /// How long a compiler may take over one source or answer
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(default_value_t = CompileOptions::default().time_limit.as_secs() as u32)]
    time_limit: u32,
}

impl Limit {
    fn compiler(&self, architecture: &Option<String>) -> CompileOptions {
        let mut options = CompileOptions::default();
        (options.architecture, options.time_limit) =
            (architecture.clone(), Duration::from_secs(self.time_limit.into()));
        options
    }
}

fn schemas() -> impl TypedValueParser<Value = Schema> {
    PossibleValuesParser::new(Schema::ALL.map(Schema::name)).try_map(|name| name.parse::<Schema>())
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("it must be a number from 0 to 1")
}

pub fn main(arguments: &Arguments, jobs: Option<NonZeroUsize>) -> Result<Status, Diagnostic> {
    let threads = jobs.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
    let meter = Meter::new(if matches!(arguments.command, Command::Build(_)) { "sources" } else { "rows" });
    let workers = Workers { threads, progress: &meter };
    let (summary, failed) = match &arguments.command {
        Command::Build(it) => {
            let Built { sources, failed, rows, duplicates } =
                reloom_dataset::build(&it.sources, &it.output, &it.options(), workers)?;
            if rows == 0 {
                return Err(Diagnostic::unusable("no source gave a row, so nothing is written"));
            }
            (format!("sources: {sources}, failed: {failed}, duplicates left out: {duplicates}, rows: {rows}"), failed)
        }
        Command::Predict(Predict { data, output }) => {
            let Predicted { rows, failed, unproved } =
                reloom_dataset::predict(&data.input, output, data.schema, workers)?;
            let unproved = if unproved == 0 { String::new() } else { format!(", not proved: {unproved}") };
            (format!("rows: {rows}, failed: {failed}{unproved}"), failed)
        }
        Command::Score(Score { data, column, output, json, arch, limit }) => {
            let options = ScoreOptions { column: column.clone(), schema: data.schema, compiler: limit.compiler(arch) };
            let summary = reloom_dataset::score(&data.input, output.as_deref(), &options, workers)?;
            drop(meter);
            files::print(&if *json { format!("{}\n", summary.to_json()) } else { format!("{summary}\n") })?;
            return Ok(Status::Done);
        }
    };
    drop(meter);
    note(summary);
    Ok(if failed == 0 { Status::Done } else { Status::Failed })
}

impl Build {
    fn options(&self) -> BuildOptions {
        let grouping = match self.group_by.as_str() {
            "file" => Grouping::File,
            "folder" => Grouping::Folder,
            _ => Grouping::Name,
        };
        BuildOptions {
            schema: self.schema,
            compiler: self.limit.compiler(&self.arch),
            include_folders: self.include.clone(),
            rolled: self.rolled,
            check: self.check,
            paths: self.paths,
            split: self.test_fraction.map(|test_fraction| Split { test_fraction, grouping, seed: self.seed }),
        }
    }
}

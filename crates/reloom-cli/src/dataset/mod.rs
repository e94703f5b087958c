//! `reloom dataset`.

mod making;
mod meter;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use reloom::{CompileOptions, Diagnostic};
use reloom_dataset::{Built, Predicted, Schema, ScoreOptions, Workers};

use self::making::{Build, Generate};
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
    /// Make a data set from random kernels: tensor operators and general ones
    Generate(Generate),
    /// Add reloom's answers to a data set, as the columns `prediction` and `error`
    Predict(Predict),
    /// Score a column of answers, from reloom or from a model
    Score(Score),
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
    /// The column of answers, or of lists of them
    #[arg(long, value_name = "NAME", default_value = "prediction")]
    column: String,
    /// Also write the rows with their verdicts, which lets a killed run resume
    #[arg(short, long, value_name = "FILE|DIR/")]
    output: Option<PathBuf>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// The values of k for pass@k [default: 1, 5, 10, 100 and the most answers that a row has]
    #[arg(long, value_name = "K,...", value_delimiter = ',', value_parser = clap::value_parser!(u64).range(1..))]
    pass_at: Vec<u64>,
    /// Let an answer's compiler read any file that you can, and quote it
    #[arg(long)]
    allow_files: bool,
    /// What answers are built for [default: the row's `answer_arch`, or else sm_80 or gfx1100]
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
    fn duration(&self) -> Duration {
        Duration::from_secs(self.time_limit.into())
    }
}

fn schemas() -> impl TypedValueParser<Value = Schema> {
    PossibleValuesParser::new(Schema::ALL.map(Schema::name)).try_map(|name| name.parse::<Schema>())
}

pub fn main(arguments: &Arguments, jobs: Option<NonZeroUsize>) -> Result<Status, Diagnostic> {
    let threads = jobs.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
    let meter = Meter::new(match arguments.command {
        Command::Build(_) => "sources",
        Command::Generate(_) => "batches",
        _ => "rows",
    });
    let workers = Workers { threads, progress: &meter };
    let (summary, failed) = match &arguments.command {
        Command::Build(it) => {
            let Built { sources, failed, rows, duplicates, set_apart } =
                reloom_dataset::build(&it.sources, &it.common.output, &it.options(), workers)?;
            if rows == 0 {
                let error = Diagnostic::unusable("no source gave a row, so nothing is written");
                return Err(if set_apart == 0 {
                    error
                } else {
                    error.with_help("`--check` keeps the rows that are set apart")
                });
            }
            let apart = if set_apart == 0 { String::new() } else { format!(", set apart: {set_apart}") };
            (
                format!("sources: {sources}, failed: {failed}{apart}, duplicates left out: {duplicates}, rows: {rows}"),
                failed,
            )
        }
        Command::Generate(it) => {
            let options = it.options()?;
            reloom_dataset::generate(&it.common.output, &options, workers)?;
            (format!("rows: {}, next seed: {}", it.count, options.seeds.end), 0)
        }
        Command::Predict(Predict { data, output }) => {
            let Predicted { rows, failed, unproved } =
                reloom_dataset::predict(&data.input, output, data.schema, workers)?;
            let unproved = if unproved == 0 { String::new() } else { format!(", not proved: {unproved}") };
            (format!("rows: {rows}, failed: {failed}{unproved}"), failed)
        }
        Command::Score(Score { data, column, output, json, pass_at, allow_files, arch, limit }) => {
            let mut compiler = CompileOptions::default();
            (compiler.architecture, compiler.time_limit, compiler.confined) =
                (arch.clone(), limit.duration(), !allow_files);
            let options =
                ScoreOptions { column: column.clone(), schema: data.schema, compiler, pass_at: pass_at.clone() };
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

//! `reloom check`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use reloom::{CheckOptions, Diagnostic, Kernel, Launch, Verdict};
use serde_json::{Value, json};

use crate::terminal::printable;
use crate::{PairChoice, Status, files, progress};

#[derive(Args)]
pub struct Arguments {
    /// The kernel that is taken to be right: PTX, SASS, a binary, a .cu file, or - for standard input
    #[arg(value_name = "A")]
    first: PathBuf,
    /// The kernel to compare with it
    #[arg(value_name = "B")]
    second: PathBuf,
    /// Use just this launch [default: make launches that suit the kernels]
    #[arg(long, value_name = "FILE")]
    launch: Option<PathBuf>,
    #[command(flatten)]
    choice: PairChoice,
    /// Call a kernel undecided if its check takes longer
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// Allow no tolerance and no other contraction
    #[arg(long)]
    exact: bool,
    /// Call them the same only with a proof
    #[arg(long)]
    prove: bool,
    /// Also cut buffers to what A touches, so that a load of B's beyond them is a difference
    #[arg(long, conflicts_with = "launch")]
    fit_buffers: bool,
    /// Make other launches
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "launch")]
    seed: u64,
    /// Print one line of JSON for each kernel
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    limit.filter(|it| !it.is_zero()).ok_or("it must be a positive number of seconds")
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let mut options = CheckOptions::default();
    options.launch = arguments.launch.as_deref().map(files::read_launch).transpose()?.map(|(launch, _)| launch);
    (options.exact, options.fit_buffers, options.seed) = (arguments.exact, arguments.fit_buffers, arguments.seed);
    options.prove = arguments.prove;
    let [first, second] = read_sides(arguments, options.launch.as_ref().and_then(Launch::kernel))?;
    options.time_limit = arguments.time_limit;
    let verdicts = progress::checking(first.len(), |done, launches| {
        (options.progress, options.launches) = (Some(done), Some(launches));
        reloom::check_all(&first, &second, &options)
    })?;
    let mut status = Status::Done;
    for (kernel, verdict) in first.iter().zip(verdicts) {
        let verdict = match verdict {
            Ok(verdict) => verdict,
            Err(error) if first.len() == 1 => return Err(error),
            Err(error) => {
                Status::report(&error);
                Verdict::Undecided(error.message().into())
            }
        };
        files::print(&match (arguments.json, first.len()) {
            (true, _) => format!("{}\n", to_json(kernel, &verdict)),
            (false, 1) => printable(&format!("{verdict}\n")),
            (false, _) => printable(&format!("{}: {verdict}\n", kernel.name())),
        })?;
        status = status.max(Status::of(&verdict));
    }
    Ok(status)
}

/// Source is built for the architecture of the other side, so that side is read first.
fn read_sides(arguments: &Arguments, name: Option<&str>) -> Result<[Vec<Kernel>; 2], Diagnostic> {
    let paths = [&arguments.first, &arguments.second];
    // The second side's kernels are found by those of the first, and a lone one may have any name.
    let mut selections = arguments.choice.selections(name);
    selections[1].kernel = None;
    let early = usize::from(files::is_cuda(paths[0]));
    let mut sides = [Vec::new(), Vec::new()];
    sides[early] = files::read_or_build_kernels(paths[early], &selections[early], None)?;
    let architecture = sides[early].iter().find_map(Kernel::nvcc_architecture);
    sides[1 - early] = files::read_or_build_kernels(paths[1 - early], &selections[1 - early], architecture)?;
    Ok(sides)
}

fn to_json(kernel: &Kernel, verdict: &Verdict) -> Value {
    let mut row = json!({ "kernel": kernel.name(), "symbol": kernel.symbol(), "verdict": verdict.word() });
    match verdict {
        Verdict::Same(it) => {
            (row["tolerance"], row["contraction"]) = (json!(it.tolerance), json!(it.contraction));
            (row["launches"], row["coverage"]) = (json!(it.launches), json!(it.coverage));
            (row["evidence"], row["library"]) = (json!(it.evidence.word()), json!(it.library));
        }
        Verdict::Different(it) => {
            (row["place"], row["values"], row["aliases"]) = (json!(it.place), json!(it.values), json!(it.aliases));
            row["launch"] = it.launch.to_json().parse().unwrap_or_default();
        }
        Verdict::Undecided(why) => row["reason"] = json!(why.reason),
    }
    row
}

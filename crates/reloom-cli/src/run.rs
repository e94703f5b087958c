//! `reloom run`.

use std::path::{Path, PathBuf};

use clap::Args;
use reloom::{Diagnostic, RunOptions};

use crate::claims::Claims;
use crate::{Choice, Status, files, note, progress};

#[derive(Args)]
pub struct Arguments {
    /// PTX, SASS, AMD's assembly, a binary, a .cu file, or - for standard input
    input: PathBuf,
    /// The grid, the block and the arguments, as JSON
    #[arg(long, value_name = "FILE")]
    launch: PathBuf,
    /// Write each buffer to DIR/buffer<N>.npy
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// How much work one block may do, in simple instructions of one warp
    #[arg(long, value_name = "N", default_value_t = RunOptions::default().budget)]
    budget: u64,
    /// Do not look for data races
    #[arg(long)]
    no_races: bool,
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let (launch, launch_files) = files::read_launch(&arguments.launch)?;
    let kernels = files::read_or_build_kernels(&arguments.input, &arguments.choice.selection(launch.kernel()), None)?;
    let [kernel] = &kernels[..] else {
        let name = if kernels[0].symbol() == kernels[1].symbol() {
            format!("{}#1", kernels[0].symbol())
        } else {
            kernels[0].symbol().into()
        };
        let message = format!("{} kernels fit, and a launch is for one", kernels.len());
        return Err(Diagnostic::unusable(message).with_help(format!("choose it by name, as in `--kernel {name}`")));
    };
    let mut options = RunOptions::default();
    (options.budget, options.races) = (arguments.budget, !arguments.no_races);
    let output = progress::during("running", || reloom::run(kernel, &launch, &options))?;
    output.warnings.iter().for_each(|warning| _ = Status::report(warning));
    let mut claims = Claims::of_inputs(launch_files.iter().chain([&arguments.input]));
    claims.output(Path::new("-"))?;
    let mut arrays = Vec::new();
    for (folder, (number, buffer)) in arguments.out.iter().cycle().zip(output.buffers.iter().enumerate()) {
        let Some(array) = buffer else {
            note(format_args!("note: buffer {number} is unbounded, so it is not written"));
            continue;
        };
        let path = folder.join(format!("buffer{number}.npy"));
        claims.output(&path)?;
        arrays.push((path, array));
    }
    files::print(&output.printed)?;
    arguments.out.iter().try_for_each(|folder| files::create_folder(folder))?;
    for (path, array) in arrays {
        files::write(&path, &array.to_npy().map_err(|error| files::cannot_write(&path, error))?)?;
    }
    Ok(Status::Done)
}

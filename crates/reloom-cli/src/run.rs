//! `reloom run`.

use std::path::PathBuf;

use clap::Args;
use reloom::{Diagnostic, RunOptions};

use crate::{Choice, Status, files, note, progress};

#[derive(Args)]
pub struct Arguments {
    /// PTX, SASS, a binary, a .cu file, or - for standard input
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
}

pub fn main(arguments: &Arguments) -> Result<Status, Diagnostic> {
    let launch = files::read_launch(&arguments.launch)?;
    let kernels = files::read_or_build_kernels(&arguments.input, &arguments.choice.selection(launch.kernel()), None)?;
    let [kernel] = &kernels[..] else {
        let message = format!("{} kernels fit, and a launch is for one", kernels.len());
        return Err(Diagnostic::unusable(message)
            .with_help(format!("choose it by name, as in `--kernel {}`", kernels[0].symbol())));
    };
    let mut options = RunOptions::default();
    options.budget = arguments.budget;
    let output = progress::during("running", || reloom::run(kernel, &launch, &options))?;
    files::print(&output.printed)?;
    if let Some(folder) = &arguments.out {
        files::create_folder(folder)?;
        for (number, buffer) in output.buffers.iter().enumerate() {
            let Some(array) = buffer else {
                note(format_args!("note: buffer {number} is unbounded, so it is not written"));
                continue;
            };
            let bytes = array
                .to_npy()
                .map_err(|error| Diagnostic::unusable(format!("cannot encode buffer {number}: {error}")))?;
            files::write(&folder.join(format!("buffer{number}.npy")), &bytes)?;
        }
    }
    Ok(Status::Done)
}

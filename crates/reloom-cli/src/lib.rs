//! The `reloom` command, as a library so that the Python package can start it too.

mod check;
mod claims;
mod dataset;
mod decompile;
mod diff;
mod doctor;
mod files;
mod help;
mod list;
mod messages;
mod package;
mod progress;
mod run;
mod source_map;
mod terminal;
mod translate;
mod view;

use std::ffi::OsString;
use std::num::NonZeroUsize;

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use reloom::{Diagnostic, Form, Kind, Selection, Verdict};

use crate::terminal::note;

/// Decompiles GPU kernels, runs them on a CPU, and checks that two agree.
#[derive(Parser)]
#[command(name = "reloom", version, after_help = help::MAIN)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// How many threads to use; it never changes the result [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", display_order = 100)]
    jobs: Option<NonZeroUsize>,
}

#[derive(Subcommand)]
enum Command {
    /// Turn PTX, SASS or AMD's code into CUDA, HIP or rolled PTX
    #[command(after_help = help::DECOMPILE)]
    Decompile(decompile::Arguments),
    /// Write a page that shows the input beside the source, line for line
    #[command(after_help = help::VIEW)]
    View(view::Arguments),
    /// Build NVIDIA kernels for an AMD GPU
    #[command(after_help = help::TRANSLATE)]
    Translate(translate::Arguments),
    /// Run a kernel on the CPU
    #[command(after_help = help::RUN)]
    Run(run::Arguments),
    /// Say whether two kernels behave alike
    #[command(after_help = help::CHECK)]
    Check(check::Arguments),
    /// Show what changed in the kernels between two versions, builds or architectures
    #[command(after_help = help::DIFF)]
    Diff(diff::Arguments),
    /// Show an input's kernels, and the architectures and forms that each is stored in
    #[command(after_help = help::LIST)]
    List(list::Arguments),
    /// Build a data set of paired kernels, answer its rows, or score answers
    #[command(
        after_help = help::dataset(&help::DATASET),
        mut_subcommand("build", |it| it.after_help(help::dataset(&help::DATASET[..1]))),
        mut_subcommand("generate", |it| it.after_help(help::dataset(&help::DATASET[1..2]))),
        mut_subcommand("predict", |it| it.after_help(help::dataset(&help::DATASET[2..3]))),
        mut_subcommand("score", |it| it.after_help(help::dataset(&help::DATASET[3..])))
    )]
    Dataset(dataset::Arguments),
    /// Show which outside tools were found, and how to install the rest
    #[command(after_help = help::DOCTOR)]
    Doctor,
    /// Print a script that completes reloom's commands and options in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
}

#[derive(Args)]
struct Choice {
    /// Take only the kernels whose symbol, plain name or family matches, or the one with this @id
    #[arg(long, value_name = "GLOB")]
    kernel: Option<String>,
    /// Take the code for this architecture [default: the newest]
    #[arg(long, value_name = "sm_NN|gfxNNNN")]
    arch: Option<String>,
    /// Take the code in this form [default: PTX where there is some]
    #[arg(long, value_name = "FORM", value_parser = ["ptx", "sass"])]
    from: Option<String>,
}

impl Choice {
    /// `fallback` names the kernel if the command line does not.
    fn selection(&self, fallback: Option<&str>) -> Selection {
        let mut selection = Selection::default();
        selection.kernel = self.kernel.as_deref().or(fallback).map(str::to_owned);
        selection.architecture = self.arch.clone();
        selection.form = self.from.as_deref().map(|name| if name == "ptx" { Form::Ptx } else { Form::Sass });
        selection
    }
}

/// What to take of two inputs.
#[derive(Args)]
struct PairChoice {
    #[command(flatten)]
    both: Choice,
    /// Take or build A for this architecture, in place of --arch
    #[arg(long, value_name = "sm_NN|gfxNNNN")]
    arch_a: Option<String>,
    /// Likewise for B
    #[arg(long, value_name = "sm_NN|gfxNNNN")]
    arch_b: Option<String>,
}

impl PairChoice {
    fn selections(&self, fallback: Option<&str>) -> [Selection; 2] {
        [&self.arch_a, &self.arch_b].map(|own| {
            let mut selection = self.both.selection(fallback);
            selection.architecture = own.clone().or(selection.architecture);
            selection
        })
    }
}

/// How a command ended. Of several, the greatest is the one to report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done,
    Undecided,
    Failed,
    Unusable,
}

impl Status {
    fn of(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Same(_) => Status::Done,
            Verdict::Different(_) => Status::Failed,
            Verdict::Undecided(_) => Status::Undecided,
        }
    }

    fn code(self) -> u8 {
        match self {
            Status::Done => 0,
            Status::Failed => 1,
            Status::Unusable => 2,
            Status::Undecided => 3,
        }
    }

    /// Shows a diagnostic.
    fn report(diagnostic: &Diagnostic) -> Self {
        terminal::show(diagnostic);
        match diagnostic.kind() {
            Kind::Warning | Kind::Note => Status::Done,
            Kind::Unusable => Status::Unusable,
            _ => Status::Failed,
        }
    }
}

fn completions(shell: Shell) -> Result<Status, Diagnostic> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "reloom", &mut script);
    files::print(&String::from_utf8_lossy(&script)).map(|()| Status::Done)
}

/// Runs a command line, whose first word is the program's name, and gives the exit status.
pub fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    reloom_memory::exit_when_exhausted(Status::Unusable.code());
    let CommandLine { command, jobs } = CommandLine::parse_from(words);
    let work = || match &command {
        Command::Decompile(arguments) => decompile::main(arguments),
        Command::View(arguments) => view::main(arguments),
        Command::Translate(arguments) => translate::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Check(arguments) => check::main(arguments),
        Command::Diff(arguments) => diff::main(arguments),
        Command::List(arguments) => list::main(arguments),
        Command::Dataset(arguments) => dataset::main(arguments, jobs),
        Command::Doctor => doctor::main(),
        Command::Completions { shell } => completions(*shell),
    };
    let ending = jobs.map_or_else(work, |threads| reloom::with_threads(threads, work)?);
    ending.unwrap_or_else(|error| Status::report(&error)).code()
}

//! Adds the digests of the toolkit's maths functions to the catalogue of `reloom-library`.

mod probes;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use probes::Probe;
use rayon::prelude::*;
use reloom_ir::Type;
use reloom_ir::graph::Module;
use reloom_library::probe::{self, Unusable};
use reloom_library::{Call, Catalogue, Key, Operand};
use reloom_toolchain::NVCC;

const CATALOGUE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/reloom-library/catalogue.txt");
const ARCHITECTURES: &str = "sm_75,sm_80,sm_86,sm_89,sm_90,sm_100,sm_120,sm_75:sm_120";
/// The default, and what changes a body. `-use_fast_math` implies some of these, and calls the intrinsics.
const FLAGS: &[&[&str]] = &[&[], &["-ftz=true"], &["-prec-div=false", "-prec-sqrt=false"], &["-fmad=false"]];

#[derive(clap::Args)]
pub struct Options {
    /// The compiler of another toolkit. Its cubins are still read with the installed nvdisasm.
    #[arg(long)]
    nvcc: Option<PathBuf>,
    /// Those that the compiler lacks are passed over. `A:B` assembles the PTX of A for B, as a driver would.
    #[arg(long, value_delimiter = ',', default_value = ARCHITECTURES)]
    arch: Vec<String>,
    /// Only these functions, by their names for a `double`
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Drop what the catalogue has, which is of no use once the normal form or a reader has changed
    #[arg(long)]
    fresh: bool,
    /// Keep the compiler's output in this folder, and use what is already there. Each toolkit needs its own.
    #[arg(long)]
    cache: Option<PathBuf>,
}

struct Build<'a> {
    architecture: &'a str,
    flags: &'a [&'a str],
    folder: &'a Path,
    only: &'a [String],
}

pub fn run(options: &Options) -> Result<()> {
    let nvcc = options.nvcc.clone().or_else(|| NVCC.find()).context("nvcc was not found")?;
    let scratch = tempfile::tempdir()?;
    let folder = options.cache.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;
    let supported = String::from_utf8(output(Command::new(&nvcc).arg("--list-gpu-code"))?)?;
    let architectures =
        options.arch.iter().filter(|names| names.split(':').all(|name| supported.lines().any(|it| it == name)));
    let builds: Vec<Build> = architectures
        .flat_map(|architecture| {
            FLAGS.iter().map(move |flags| Build { architecture, flags, folder, only: &options.only })
        })
        .collect();
    builds.par_iter().try_for_each(|it| it.compile(&nvcc))?;

    let text = if options.fresh { String::new() } else { fs::read_to_string(CATALOGUE)? };
    let mut catalogue = Catalogue::parse(&text).map_err(|line| anyhow!("the catalogue has a bad line: {line}"))?;
    for build in &builds {
        let unreadable = |why| anyhow!("{}: {why}", build.title());
        let ptx = reloom_ptx::read(&fs::read_to_string(build.file("ptx"))?).map_err(unreadable)?;
        harvest(&format!("PTX for {}", build.title()), &ptx[0], &build.probes(), &mut catalogue);
        let sass = reloom_sass::read(&fs::read_to_string(build.file("sass"))?).map_err(unreadable)?;
        harvest(&format!("cubin for {}", build.title()), &sass[0], &build.probes(), &mut catalogue);
    }
    Ok(fs::write(CATALOGUE, catalogue.to_string())?)
}

impl Build<'_> {
    fn title(&self) -> String {
        [&[self.architecture], self.flags].concat().join(" ")
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.title().replace([' ', '=', ':'], "")))
    }

    fn probes(&self) -> Vec<Probe> {
        let is_wanted = |probe: &Probe| {
            self.only.is_empty() || self.only.contains(&Call { ty: Type::F64, ..probe.call.clone() }.name())
        };
        probes::all(self.flags.is_empty()).into_iter().filter(is_wanted).collect()
    }

    fn compile(&self, nvcc: &Path) -> Result<()> {
        let (source, listing) = (probes::source(&self.probes()), self.file("sass"));
        if listing.exists() {
            if fs::read_to_string(self.file("cu"))? == source {
                return Ok(());
            }
            fs::remove_file(&listing)?;
        }
        fs::write(self.file("cu"), source)?;
        let (virtual_name, real_name) =
            self.architecture.split_once(':').unwrap_or((self.architecture, self.architecture));
        for (from, to, architecture) in [("cu", "ptx", virtual_name), ("ptx", "cubin", real_name)] {
            let mut command = Command::new(nvcc);
            command.args([format!("-{to}"), format!("-arch={architecture}")]).args(self.flags);
            output(command.arg(self.file(from)).arg("-o").arg(self.file(to)))?;
        }
        Ok(fs::write(listing, reloom_toolchain::disassemble(&fs::read(self.file("cubin"))?, &[])?)?)
    }
}

/// Adds each probe's entries, and prints which gave none.
fn harvest(title: &str, module: &Module, probes: &[Probe], catalogue: &mut Catalogue) {
    let entries = |(index, probe): (usize, &Probe)| {
        let name = probes::name(index);
        let (id, _) = module.kernels().find(|(_, it)| it.interface.name == name).ok_or(Unusable::Misshapen)?;
        probe::entries(module, id, &probe.call, catalogue)
    };
    let outcomes: Vec<_> = probes.par_iter().enumerate().map(entries).collect();
    // A body stands for other exponents only if two of them give it, since then nothing in it is derived from one.
    let keys_of = |entries: &Vec<(Key, Call)>| entries.iter().map(|&(key, _)| key).collect();
    let keys: Vec<Vec<Key>> = outcomes.iter().flatten().map(keys_of).collect();
    let is_sound = |(key, call): &&(Key, Call)| {
        !call.operands.contains(&Operand::Literal) || keys.iter().filter(|it| it.contains(key)).count() > 1
    };
    let (mut added, mut unusable) = (0, BTreeMap::<Unusable, Vec<String>>::new());
    for (probe, outcome) in probes.iter().zip(outcomes) {
        match outcome {
            Ok(entries) => {
                added += entries.iter().filter(is_sound).filter(|(key, call)| catalogue.insert(*key, call)).count()
            }
            Err(why) => unusable.entry(why).or_default().push(probe.call.to_string()),
        }
    }
    println!("{title}: {added} new");
    unusable.into_iter().for_each(|(why, calls)| println!("  {why:?}: {}", calls.join(" ")));
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

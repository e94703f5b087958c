//! Decompiles each file of `tests/corpus`, rebuilds the source with nvcc or ptxas, and checks the result against the input.

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use reloom::{CheckOptions, DecompileOptions, Kernel, Language, Launch, Verdict};
use reloom_toolchain::NVCC;

const MODES: [(&str, Language, bool); 3] =
    [("default", Language::Cuda, false), ("exact", Language::Cuda, true), ("ptx", Language::Ptx, false)];

fn symbols(kernels: &[Kernel]) -> Vec<&str> {
    let mut symbols: Vec<&str> = kernels.iter().map(Kernel::symbol).collect();
    symbols.sort_unstable();
    symbols
}

/// The kernels of PTX that ptxas accepts.
fn assembled(ptx: &str, architecture: &str) -> Vec<Kernel> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rolled.ptx"), ptx).unwrap();
    let mut ptxas = Command::new(NVCC.find().unwrap().with_file_name("ptxas"));
    let output = ptxas.args(["-O0", "-arch", architecture, "rolled.ptx"]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}\n{ptx}", String::from_utf8_lossy(&output.stderr));
    support::read("rolled.ptx", ptx.as_bytes())
}

fn round_trip(path: &Path, language: Language, exact: bool) {
    let text = fs::read_to_string(path).unwrap();
    let original = match path.extension().is_some_and(|it| it == "cu") {
        true => support::build(path, &text, "sm_80"),
        false => support::read(&path.to_string_lossy(), text.as_bytes()),
    };
    let mut options = DecompileOptions::default();
    (options.language, options.exact) = (language, exact);
    // Rolled PTX keeps every bit of a float, but not an index that overflows. Only this check allows just that.
    let is_run = !path.parent().unwrap().ends_with("builds");
    options.check = is_run && language == Language::Ptx;
    let decompiled = reloom::decompile(&original, &options).unwrap();
    if let Some(error) = decompiled.reports.iter().find_map(|report| report.error.as_ref()) {
        panic!("{error}");
    }
    let source = &decompiled.units[0].source;
    let architecture = original[0].architecture().unwrap();
    let rebuilt = match language {
        Language::Ptx => assembled(source, architecture),
        _ => support::build(Path::new("decompiled.cu"), source, architecture),
    };
    assert_eq!(symbols(&rebuilt), symbols(&original));
    if !is_run {
        return;
    }
    for report in decompiled.reports.iter().filter(|_| options.check) {
        assert!(matches!(report.verdict, Some(Verdict::Same(_))), "{report:?}\n{source}");
    }
    let given = fs::read(path.with_extension("json")).ok();
    let given = given.map(|json| Launch::from_json("the launch", &json, |name| fs::read(name)).unwrap());
    for launch in (!options.check).then_some(None).into_iter().chain(given.map(Some)) {
        let mut options = CheckOptions::default();
        let is_given = launch.is_some();
        (options.exact, options.fit_buffers, options.launch) = (exact || language == Language::Ptx, true, launch);
        let verdicts = reloom::check_all(&original, &rebuilt, &options).unwrap();
        for ((kernel, report), verdict) in original.iter().zip(&decompiled.reports).zip(verdicts) {
            match verdict.unwrap_or_else(|error| panic!("{error}")) {
                Verdict::Same(_) => {}
                // One launch need not reach every store.
                Verdict::Undecided(why) if is_given && why.ends_with("never ran") => {}
                // nvcc moves a constant out of an index that wraps below its buffer, even if the sum is `unsigned`.
                verdict if exact && report.unproved.is_none() && verdict.to_string().contains("at byte -") => {}
                verdict => panic!("{}: {verdict}\n{source}", kernel.name()),
            }
        }
    }
}

fn main() -> std::process::ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/corpus");
    let files = glob::glob(&format!("{}/*/*", glob::Pattern::escape(&root.to_string_lossy()))).unwrap().flatten();
    let mut trials = Vec::new();
    for path in files.filter(|path| path.extension().is_some_and(|it| it == "cu" || it == "ptx")) {
        for (mode, language, exact) in MODES {
            let (name, path) = (format!("{}::{mode}", path.strip_prefix(&root).unwrap().display()), path.clone());
            trials.push(Trial::test(name, move || {
                round_trip(&path, language, exact);
                Ok(())
            }));
        }
    }
    assert!(!trials.is_empty(), "{} holds no cases", root.display());
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

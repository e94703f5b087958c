//! Recovery keeps the meaning of random programs. `RELOOM_SEEDS=1000..2000` tries others.

mod program;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use reloom::{CheckOptions, DecompileOptions, Kernel, Verdict};

fn seeds(count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("RELOOM_SEEDS") else { return 0..count };
    let (start, end) = text.split_once("..").expect("RELOOM_SEEDS is a range");
    start.parse().unwrap()..end.parse().unwrap()
}

/// The kernels of these seeds, from a file that stays for the command line to read.
fn generate(test: &str, seeds: Range<u64>) -> Vec<Kernel> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}.ptx"));
    let text = program::HEADER.to_owned() + &seeds.map(program::kernel).collect::<String>();
    std::fs::write(&path, &text).unwrap();
    support::read(&path.to_string_lossy(), text.as_bytes())
}

/// A random program may have a store that nothing reaches, but most must be decided.
fn assert_sound(results: Vec<Result<Verdict, String>>) {
    let failures: Vec<&str> = results.iter().filter_map(|it| it.as_ref().err().map(String::as_str)).collect();
    assert!(failures.is_empty(), "{} of {} failed:\n{}", failures.len(), results.len(), failures.join("\n"));
    let same = results.iter().filter(|it| matches!(it, Ok(Verdict::Same(_)))).count();
    assert!(same * 4 >= results.len() * 3, "only {same} of {} are the same", results.len());
}

fn recover_each(test: &str, seeds: Range<u64>, configure: impl Fn(usize, &mut DecompileOptions) + Sync) {
    let recover = |(index, kernel): (usize, Kernel)| {
        let mut options = DecompileOptions::default();
        options.check = true;
        configure(index, &mut options);
        let report = reloom::decompile(&[kernel], &options).unwrap().reports.remove(0);
        match (report.error, report.verdict) {
            (None, Some(verdict)) => Ok(verdict),
            (error, verdict) => {
                Err(format!("{options:?}\n{}\n{}", error.unwrap(), verdict.map_or(String::new(), |it| it.to_string())))
            }
        }
    };
    assert_sound(generate(test, seeds).into_par_iter().enumerate().map(recover).collect());
}

#[test]
fn recovery_keeps_the_meaning() {
    recover_each("default", seeds(150), |_, _| {});
}

#[test]
fn exact_recovery_keeps_every_bit() {
    recover_each("exact", seeds(150), |_, options| options.exact = true);
}

#[test]
fn no_pass_depends_on_another_for_being_right() {
    let passes = reloom::passes();
    recover_each("without_one", seeds(10 * passes.len() as u64), |index, it| {
        it.skip_passes = vec![passes[index % passes.len()].into()]
    });
}

#[test]
fn the_meaning_holds_after_each_pass() {
    let passes = reloom::passes();
    recover_each("prefixes", seeds(10 * passes.len() as u64), |index, options| {
        options.skip_passes = passes[index % passes.len()..].iter().map(|&it| it.into()).collect();
    });
}

#[test]
fn the_printed_source_keeps_the_meaning() {
    let kernels = generate("printed", seeds(40));
    for exact in [false, true] {
        let (mut decompiling, mut checking) = (DecompileOptions::default(), CheckOptions::default());
        (decompiling.exact, checking.exact) = (exact, exact);
        let source = reloom::decompile(&kernels, &decompiling).unwrap().units.remove(0).source;
        let rebuilt = support::build(Path::new("decompiled.cu"), &source, "sm_80");
        assert_eq!(rebuilt.len(), kernels.len());
        let verdicts = kernels.iter().zip(reloom::check_all(&kernels, &rebuilt, &checking).unwrap());
        let judge = |(kernel, verdict): (&Kernel, Result<Verdict, _>)| match verdict.unwrap() {
            verdict @ Verdict::Different(_) => Err(format!("{} with exact = {exact}: {verdict}", kernel.name())),
            verdict => Ok(verdict),
        };
        assert_sound(verdicts.map(judge).collect());
    }
}

#[test]
fn the_translation_for_amd_keeps_the_meaning() {
    let mut options = reloom::TranslateOptions::default();
    options.check = true;
    let judge = |report: reloom::Report| match (report.error, report.verdict) {
        (None, Some(verdict)) => Ok(verdict),
        (error, verdict) => Err(format!("{}\n{}", error.unwrap(), verdict.map_or(String::new(), |it| it.to_string()))),
    };
    let translated = reloom::translate(&generate("translated", seeds(16)), &options).unwrap();
    assert_sound(translated.reports.into_iter().map(judge).collect());
}

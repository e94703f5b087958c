use clap::Parser;

use super::build::{Builds, Flavour, Form};
use super::compare::{Batch, Stage};
use super::{Options, reduce, run};
use reloom_generate::case;
use reloom_generate::general::{self, Settings};

const SETTINGS: Settings = Settings { size: 8, is_fast_math: false, is_plain: false };

#[test]
fn seeded_kernels_are_right_in_every_form_and_flavour() {
    let words = "campaign --count 48 --per-file 8 --flavours default,fast-math,rdc,ptxas-o0,cicc-o0,debug";
    let summary = run(&Options::parse_from(words.split(' '))).unwrap();
    let total = summary.total();
    assert_eq!((total.kernels, total.wrong()), (48 * 5, 0), "\n{summary}");
    assert!(total.refused * 20 <= total.kernels, "\n{summary}");
}

#[test]
fn a_kernel_that_differs_from_its_reference_is_wrong() {
    let right = general::case(0, SETTINGS);
    let mut batch = Batch::new(vec![right.clone()], Flavour::Default).unwrap();
    let changed = case::source(&[right]).replace("blockDim.x + tid;", "blockDim.x + tid / 2;");
    batch.builds = Builds::new(changed, Flavour::Default);
    let read = batch.read(Form::Ptx).unwrap();
    let failure = batch.outcomes(&read, Form::Ptx, Stage::Reader).unwrap().remove(0).unwrap_err();
    assert_eq!((failure.stage, failure.is_refusal), (Stage::Reader, false), "{}", failure.message);
}

#[test]
fn reduction_keeps_the_failure_and_a_defined_program() {
    let has_switch = |case: &case::Case| case.program.source("").contains("switch");
    let whole = (0..).map(|seed| general::case(seed, SETTINGS)).find(has_switch).unwrap();
    let reduced = reduce::reduce(whole.clone(), 20, |cases| Ok(cases.iter().map(has_switch).collect())).unwrap();
    let source = reduced.program.source("");
    assert!(has_switch(&reduced) && !source.contains("case "), "{source}");
    assert!(source.lines().count() * 2 < whole.program.source("").lines().count(), "{source}");
    Batch::new(vec![reduced], Flavour::Default).unwrap();
}

//! What `check` proves, what it must not, and what the models of failed proofs find.

mod mutants;
mod mutation;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::sync::LazyLock;

use reloom::{CheckOptions, Evidence, Kernel, Verdict};

static KERNELS: LazyLock<Vec<Kernel>> =
    LazyLock::new(|| support::build(Path::new("pairs.cu"), include_str!("pairs.cu"), "sm_80"));

fn names(prefix: &str) -> Vec<String> {
    KERNELS.iter().map(Kernel::name).filter(|it| it.starts_with(prefix) && !it.ends_with("_twin")).collect()
}

fn verdict(name: &str, prove: bool) -> Verdict {
    let kernel = |name: &str| KERNELS.iter().find(|it| it.name() == name).unwrap();
    let mut options = CheckOptions::default();
    options.prove = prove;
    reloom::check(kernel(name), kernel(&format!("{name}_twin")), &options).unwrap()
}

#[test]
fn twins_that_do_the_same_are_proved() {
    let names = names("same_");
    assert_eq!(names.len(), 12);
    for name in names {
        let verdict = verdict(&name, false);
        assert!(matches!(&verdict, Verdict::Same(it) if it.evidence == Evidence::Proof), "{name}: {verdict}");
    }
}

#[test]
fn near_misses_are_not() {
    let names = names("near_");
    assert_eq!(names.len(), 29);
    for name in names {
        let verdict = verdict(&name, true);
        assert!(!matches!(verdict, Verdict::Same(_)), "{name}: {verdict}");
    }
}

#[test]
fn without_a_proof_the_reason_names_the_obligation() {
    assert_eq!(verdict("near_unguarded_load", false).word(), "same");
    let reason = verdict("near_unguarded_load", true).to_string();
    assert!(reason.starts_with("undecided: there is no proof: ") && reason.contains("at line"), "{reason}");
}

#[test]
fn a_model_finds_a_difference_that_needs_one_exact_value() {
    for (name, value) in
        [("near_one_argument", "411522631"), ("near_one_block", "200000001"), ("near_one_value", "1592594996")]
    {
        let verdict = verdict(name, false);
        assert!(matches!(&verdict, Verdict::Different(it) if it.launch.to_json().contains(value)), "{name}: {verdict}");
    }
}

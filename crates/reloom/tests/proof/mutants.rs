//! An answer with one fault is never proved, unless the fault changes no result.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use rayon::prelude::*;
use reloom_exec::check::{CheckOptions, Verdict, check};
use reloom_ir::{Body, graph, tree};
use reloom_prove::{Options, Subject, prove};

use crate::mutation::mutate;
use crate::support;

/// Between them: tiles, remainders, shuffles, atomics, calls, magic divisions and packed halves.
const KERNELS: [&str; 10] = [
    "tensor/conv_002",
    "tensor/matmul_002",
    "tensor/pool_002",
    "classic/argmax_shuffle",
    "classic/bitonic_sort_block",
    "classic/half2_residual",
    "classic/histogram_shared",
    "classic/matmul_tiled",
    "classic/rational_add_noinline",
    "classic/timestamp_fields",
];
const MUTANTS_EACH: usize = 40;

/// How many of the kernel's mutants are not proved.
fn rejected_mutants(name: &str) -> usize {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/corpus/{name}.cu"));
    let ptx = support::ptx_file(&path, &fs::read_to_string(&path).unwrap(), "sm_80");
    let input = reloom_ptx::read(&fs::read_to_string(ptx).unwrap()).unwrap().remove(0);
    let (id, _) = input.kernels().next().unwrap();
    let (answer, claims) =
        tree::lower_with_claims(&reloom_recover::recover(&input, &[id.into()], &Default::default()).program.module);
    let is_proved = |answer: &graph::Module| {
        let second = Subject { claims: Some(&claims), ..Subject::new(answer, id) };
        prove(Subject::new(&input, id), second, Options { exact: false, small_indices: true, is_impatient: false })
            .is_ok()
    };
    assert!(is_proved(&answer), "{name}");
    let mut random = Rng::with_seed(1);
    let mutants = std::iter::repeat_with(|| {
        let mut mutant = answer.clone();
        let Body::Defined(graph) = &mut mutant.functions[id].body else { panic!("{name} is refused") };
        mutate(graph, &mut random).map(|fault| (mutant, fault))
    });
    let proved =
        mutants.flatten().take(MUTANTS_EACH).filter(|(mutant, _)| is_proved(mutant)).inspect(|(mutant, fault)| {
            let options = CheckOptions {
                small_indices: true,
                suspicion: Some(Default::default()),
                is_brief: true,
                ..CheckOptions::default()
            };
            let verdict = check([(&input, id), (mutant, id)], &options).unwrap();
            assert!(!matches!(verdict, Verdict::Different { .. }), "{name} with {fault} is proved: {verdict:?}");
        });
    MUTANTS_EACH - proved.count()
}

#[test]
fn no_mutant_that_changes_a_result_is_proved() {
    let workers = rayon::ThreadPoolBuilder::new().stack_size(64 << 20).build().unwrap();
    let rejected: usize = workers.install(|| KERNELS.par_iter().map(|it| rejected_mutants(it)).sum());
    assert!(rejected > KERNELS.len() * MUTANTS_EACH * 2 / 3, "only {rejected} faults made a difference");
}

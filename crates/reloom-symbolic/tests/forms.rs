//! Values with one form are equal, and sums have one form however they are carried.

#[path = "../../reloom-flow/tests/random/mod.rs"]
mod random;

use random::{Random, evaluate, program};
use reloom_flow::{Flow, Kind};
use reloom_ir::Type;
use reloom_symbolic::{Forms, Pair, Reading, Word};

#[test]
fn equal_forms_have_equal_values() {
    let mut proved = 0;
    for seed in 0..600 {
        let (mut dag, mut random, forms) = (Flow::new(&[]).dag, Random(seed), Forms::default());
        let (values, mut reading) = (program(&mut dag, seed), Reading::new(&forms));
        let found: Vec<Pair> = values.iter().map(|&id| reading.form(&dag, id, usize::MAX)).collect();
        let runs: Vec<Vec<u64>> = (0..32).map(|_| evaluate(&dag, &values, random.inputs())).collect();
        for (a, &id) in values.iter().enumerate() {
            if let Some(bits) = found[a].as_constant().filter(|_| found[a] == found[a]) {
                assert!(runs.iter().all(|run| run[a] == bits & dag[id].ty.mask()), "seed {seed}");
            }
            for b in (0..a).filter(|&b| values[b] != id && dag[values[b]].ty == dag[id].ty && found[a] == found[b]) {
                assert!(runs.iter().all(|run| run[a] == run[b]), "seed {seed}");
                proved += 1;
            }
        }
    }
    assert!(proved > 1000, "{proved}");
}

#[test]
fn constants_fold_as_eval_says() {
    for seed in 0..300 {
        let (mut dag, inputs, forms) = (Flow::new(&[]).dag, Random(seed).inputs(), Forms::default());
        let (values, mut reading) = (program(&mut dag, seed), Reading::new(&forms));
        for (index, bits) in (0..).zip(inputs) {
            reading.bind(dag.make(Kind::Bank(0, 4 * index), Type::I32, &[]), forms.pair(bits.into()));
        }
        for (&id, expected) in values.iter().zip(evaluate(&dag, &values, inputs)) {
            let found = reading.form(&dag, id, usize::MAX).as_constant();
            assert!(found.is_none_or(|bits| bits & dag[id].ty.mask() == expected), "seed {seed}");
        }
    }
}

#[test]
fn carries_add_up_alike_in_any_order_and_none_may_be_lost() {
    let forms = Forms::default();
    let [a, b, c] = [0; 3].map(|_| Pair { low: forms.unknown(), high: forms.unknown() });
    assert!(a + b + c == a + (c + b) && a - b + b == a && a - (b - c) == c + a - b);
    assert!((a + b).high != a.high + b.high);
    assert!((a.low + b.low).is_below(a.low) & 1 == Word::sum(&[a.low, b.low]).high);
    assert!((a.low + 1).is_above(a.low) != forms.truth(true));
}

#[test]
fn the_order_of_tests_and_the_signs_of_factors_do_not_show() {
    let forms = Forms::default();
    let [a, b, c] = [0; 3].map(|_| forms.unknown());
    let (p, q) = (a.is_above(9), b.is_zero());
    assert!(p.select(q.select(a, b), b) == (q & !a.is_below(10)).select(a, b));
    let [a, b, c] = [a, b, c].map(Word::as_float);
    assert!((-a).fma(b, c) == (-b).fma(a, c) && a.fma(-b, c) == (-a).fma(b, c));
    assert!((-a).fma(b, c) != a.fma(b, c) && a.fma(b, c) != a.fma(c, b));
}

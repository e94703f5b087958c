//! Polynomials and the rules on words hold modulo 2^n, on values that wrap too.

mod random;

use random::{Random, evaluate, program};
use reloom_flow::restore::{simplify, wide, wide_bits, words};
use reloom_flow::{Dag, Flow, Id, Kind, Rules, Stage, Substitution};
use reloom_ir::{Op, Sign, Type};

const RULES: &[(Stage, Rules)] = &[
    (Stage::Reading, simplify::simplify),
    (Stage::Reading, wide::split_or_join),
    (Stage::Widening, wide::follow_carries),
    (Stage::Widening, wide_bits::join),
    (Stage::Narrowing, words::spell_words),
    (Stage::Finishing, wide_bits::spell_rotation),
];

fn word(dag: &mut Dag, index: u32) -> Id {
    dag.make(Kind::Bank(0, 4 * index), Type::I32, &[])
}

#[test]
fn rules_keep_every_value_at_every_stage() {
    for seed in 0..1500 {
        let (mut literal, mut dag) = (Flow::new(&[]).dag, Flow::new(RULES).dag);
        let (original, mut values) = (program(&mut literal, seed), program(&mut dag, seed));
        for stage in [Stage::Reading, Stage::Widening, Stage::Narrowing, Stage::Finishing] {
            dag.enter(stage);
            let mut again = Substitution::default();
            values.iter_mut().for_each(|id| *id = again.apply(&mut dag, *id));
            let mut random = Random(seed);
            for inputs in (0..8).map(|_| random.inputs()) {
                let found = evaluate(&dag, &values, inputs);
                assert_eq!(found, evaluate(&literal, &original, inputs), "seed {seed}, {inputs:x?}");
                assert!(values.iter().zip(found).all(|(&id, bits)| bits & !dag.possible_bits(id) == 0), "seed {seed}");
            }
        }
    }
}

#[test]
fn what_polynomials_prove_holds() {
    let mut proved = 0;
    for seed in 0..200 {
        let (mut dag, mut random) = (Flow::new(&[]).dag, Random(seed));
        let values = program(&mut dag, seed);
        let runs: Vec<Vec<u64>> = (0..16).map(|_| evaluate(&dag, &values, random.inputs())).collect();
        for (a, b) in (0..values.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            if dag.low_word(values[a]) == dag.low_word(values[b]) {
                assert!(runs.iter().all(|run| run[a] as u32 == run[b] as u32), "seed {seed}");
            }
            if let Some(distance) = dag.distance(values[a], values[b]).filter(|_| values[a] != values[b]) {
                assert!(
                    runs.iter().all(|run| dag[values[a]].ty.signed(run[b].wrapping_sub(run[a])) == distance),
                    "seed {seed}"
                );
                proved += 1;
            }
        }
    }
    assert!(proved > 200, "{proved}");
}

#[test]
fn products_are_multiplied_out_modulo_a_word() {
    let dag = &mut Flow::new(&[]).dag;
    let [x, y] = [0, 1].map(|index| word(dag, index));
    let factors = [Op::Add, Op::Sub].map(|op| dag.apply(op, &[x, y]));
    let product = dag.apply(Op::Mul, &factors);
    assert!(dag.has_low_word(product, &[(1, &[x, x]), (-1, &[y, y])]));
    assert!(!dag.has_low_word(product, &[(1, &[x, x]), (1, &[y, y])]));
    let raised = dag.with(Op::Shl, product, 16);
    let lost = dag.with(Op::Mul, raised, 1 << 16);
    assert_eq!(dag.distance(Dag::ZERO, lost), Some(0));
}

#[test]
fn equal_low_words_do_not_make_equal_addresses() {
    let dag = &mut Flow::new(&[]).dag;
    let index = word(dag, 0);
    let next = dag.with(Op::Add, index, 1);
    let [signed, unsigned] = [Sign::Signed, Sign::Unsigned].map(|sign| dag.resize(index, Type::I64, sign));
    let (wrapped, moved) = (dag.resize(next, Type::I64, Sign::Signed), dag.with(Op::Add, signed, 1 << 32));
    assert!(dag.low_word(signed) == dag.low_word(unsigned) && dag.low_word(signed) == dag.low_word(moved));
    assert_eq!([unsigned, wrapped, moved].map(|it| dag.distance(signed, it)), [None, None, Some(1 << 32)]);
}

#[test]
fn a_chain_past_the_cap_costs_no_more_and_still_finds_its_pair() {
    let dag = &mut Flow::new(&[]).dag;
    let (mut narrow, mut wide) = (Dag::ZERO, dag.constant(Type::I64, 0));
    for index in 0..5000 {
        let term = word(dag, index);
        let extended = dag.resize(term, Type::I64, Sign::Signed);
        [narrow, wide] = [[narrow, term], [wide, extended]].map(|terms| {
            let sum = dag.sum(&terms);
            if index % 100 == 0 { dag.apply(Op::Mul, &[sum, sum]) } else { sum }
        });
    }
    assert!(dag.low_word(narrow) == dag.low_word(wide));
}

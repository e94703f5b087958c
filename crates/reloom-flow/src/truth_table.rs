//! Spells a bitwise function of three words, which an instruction gives as its truth table.

use reloom_ir::Op;

use crate::{Dag, Id};

/// The truth tables of the three inputs themselves.
const INPUTS: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// The table with one input fixed to zero, and to one.
fn cofactors(table: u8, input: usize) -> (u8, u8) {
    let distance = 4 >> input;
    let (off, on) = (table & !INPUTS[input], table & INPUTS[input]);
    (off | off << distance, on | on >> distance)
}

/// Peels off inputs that one operation joins to the rest, and splits on an input only where there is none.
pub fn formula(dag: &mut Dag, mut table: u8, inputs: [Id; 3]) -> Id {
    for (index, &input) in inputs.iter().enumerate() {
        let (off, on) = cofactors(table, index);
        if dag.is(input, 0) || dag.is(input, u64::MAX) {
            table = if dag.is(input, 0) { off } else { on };
        }
    }
    if matches!(table, 0 | 0xff) {
        return dag.constant(dag.width(inputs[0]), if table == 0 { 0 } else { u64::MAX });
    }
    let used = (0..3).rev().map(|index| (inputs[index], cofactors(table, index))).filter(|(_, (off, on))| off != on);
    let peeled = used.clone().filter_map(|(input, (off, on))| match (off, on) {
        (0, rest) => Some((false, Op::And, input, rest)),
        (rest, 0xff) => Some((false, Op::Or, input, rest)),
        (rest, 0) => Some((true, Op::And, input, rest)),
        (0xff, rest) => Some((true, Op::Or, input, rest)),
        _ => (off == !on).then_some((false, Op::Xor, input, off)),
    });
    if let Some((inverts, op, input, rest)) = peeled.min_by_key(|&(inverts, ..)| inverts) {
        let sides = [formula(dag, rest, inputs), if inverts { dag.not(input) } else { input }];
        return dag.apply(op, &sides);
    }
    let plainest = used.min_by_key(|(_, (off, on))| [off, on].iter().filter(|it| !INPUTS.contains(it)).count());
    let (input, (off, on)) = plainest.unwrap_or((inputs[0], cofactors(table, 0)));
    let (when_on, when_off, inverse) = (formula(dag, on, inputs), formula(dag, off, inputs), dag.not(input));
    let sides = [dag.apply(Op::And, &[when_on, input]), dag.apply(Op::And, &[when_off, inverse])];
    dag.apply(Op::Or, &sides)
}

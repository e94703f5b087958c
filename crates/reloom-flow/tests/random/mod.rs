//! Seeded programs in the manner of machine code, and what each of their values is by `reloom_ir::eval`.

use reloom_flow::{Dag, Id, Kind};
use reloom_ir::{Op, Relation, Sign, Type, eval};
use rustc_hash::FxHashMap;

const EDGES: [u32; 12] = [0, 1, 2, 3, 31, 32, 0xffff, 0x1_0000, 0x7fff_ffff, 0x8000_0000, 0xffff_fffe, 0xffff_ffff];
const RELATIONS: [Relation; 6] = [Relation::Eq, Relation::Ne, Relation::Lt, Relation::Le, Relation::Gt, Relation::Ge];

pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ mixed >> 27
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }

    /// The words of bank 0 that a program reads.
    pub fn inputs(&mut self) -> [u32; 4] {
        [0; 4].map(|_| if self.next().is_multiple_of(3) { self.next() as u32 } else { self.pick(&EDGES) })
    }
}

/// The same seed gives the same values in the same order, whatever the DAG's rules make of them.
pub fn program(dag: &mut Dag, seed: u64) -> Vec<Id> {
    let mut random = Random(seed);
    let mut words: Vec<Id> = (0..4).map(|index| dag.make(Kind::Bank(0, 4 * index), Type::I32, &[])).collect();
    words.extend([Dag::ZERO, dag.word(random.pick(&EDGES))]);
    let mut others = Vec::new();
    for _ in 0..10 {
        // Neighbours are often the two words of a pair.
        let [[a, b], [c, d]] = [0; 2].map(|_| {
            let at = random.next() as usize % (words.len() / 2) * 2;
            [words[at], if random.next().is_multiple_of(4) { random.pick(&words) } else { words[at + 1] }]
        });
        let (sign, relation) = (random.pick(&[Sign::Signed, Sign::Unsigned]), random.pick(&RELATIONS));
        let (count, more) = (random.pick(&[1, 2, 16, 31]), random.pick(&words));
        let [low, high] = match random.next() % 13 {
            0 | 1 => {
                let negated = [0; 3].map(|_| random.next().is_multiple_of(3));
                let lows = [a, c, random.pick(&[Dag::ZERO, more])];
                let signed = [0, 1, 2].map(|at| if negated[at] { dag.apply(Op::Neg, &[lows[at]]) } else { lows[at] });
                let [first, second] = [1, 2].map(|least| dag.make(Kind::Carry(negated, least), Type::Bool, &lows));
                let operands = [b, dag.not(d), Dag::ZERO, first, random.pick(&[second, Dag::FALSE])];
                [dag.sum(&signed), dag.make(Kind::AddCarries, Type::I32, &operands)]
            }
            2 | 3 => {
                let factors = [a, c].map(|it| dag.resize(it, Type::I64, sign));
                let terms = [dag.apply(Op::Mul, &factors), dag.pack(random.pick(&[Dag::ZERO, more]), Dag::ZERO)];
                let whole = dag.sum(&terms);
                let crosses = [[a, d], [b, random.pick(&[c, c, more])]].map(|it| dag.apply(Op::Mul, &it));
                let terms = [dag.high(whole), crosses[0], crosses[1]];
                [dag.low(whole), dag.sum(&terms[..random.pick(&[1, 2, 3])])]
            }
            4 => [dag.with(Op::Shl, a, count), dag.with(Op::Shr(sign), a, random.pick(&[32 - count, 32 - count, 31]))],
            5 => [dag.apply(random.pick(&[Op::Add, Op::Sub, Op::Mul]), &[a, c]), dag.apply(Op::MulHigh(sign), &[a, c])],
            6 => {
                let lower = dag.compare(relation, random.pick(&[Sign::Unsigned, sign]), a, c);
                let holds = dag.make(Kind::CompareUpper(relation, sign), Type::Bool, &[b, d, lower]);
                others.push(holds);
                [dag.select(holds, a, c), dag.select(holds, b, d)]
            }
            7 => [[a, c], [b, d]].map(|it| dag.apply(random.pick(&[Op::And, Op::Or, Op::Xor]), &it)),
            8 => {
                let whole = dag.pack(a, b);
                let shifted = dag.with(random.pick(&[Op::Shl, Op::Shr(sign)]), whole, count + random.pick(&[0, 32]));
                let upper = [dag.high(shifted), dag.with(Op::Shr(sign), b, count)];
                [dag.low(shifted), random.pick(&upper)]
            }
            9 => {
                let [op, other] = [0; 2].map(|_| random.pick(&[Op::FunnelLeft, Op::FunnelLeft, Op::FunnelRight]));
                let count = dag.word(count as u32);
                [dag.apply(op, &[b, a, count]), dag.apply(other, &[a, b, count])]
            }
            10 => [b, a],
            11 => {
                let [first, second] = [a, b].map(|it| dag.apply(Op::PopCount, &[it]));
                let partial = dag.apply(random.pick(&[Op::Add, Op::Sub]), &[more, first]);
                [dag.sum(&[partial, second]), c]
            }
            _ => {
                let (half, holds) = (dag.low(a), dag.compare(relation, sign, a, c));
                [dag.resize(random.pick(&[half, holds]), Type::I32, sign), dag.with(Op::Add, a, count)]
            }
        };
        words.extend([low, high]);
        let (whole, other) = (dag.pack(low, high), dag.pack(c, d));
        others.extend([whole, dag.apply(Op::Sub, &[whole, other]), dag.compare(relation, sign, whole, other)]);
    }
    [words, others].concat()
}

pub fn evaluate(dag: &Dag, values: &[Id], inputs: [u32; 4]) -> Vec<u64> {
    let mut known = FxHashMap::default();
    values.iter().map(|&id| value(dag, id, inputs, &mut known)).collect()
}

fn value(dag: &Dag, id: Id, inputs: [u32; 4], known: &mut FxHashMap<Id, u64>) -> u64 {
    if let Some(&bits) = known.get(&id) {
        return bits;
    }
    let node = &dag[id];
    let operands: Vec<u64> = node.operands().iter().map(|&it| value(dag, it, inputs, known)).collect();
    let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).copied().unwrap_or(0));
    let bits = match node.kind {
        Kind::Op(op) => eval::eval(op, node.ty, node.from, [a, b, c]).unwrap(),
        Kind::Bank(_, offset) => {
            inputs[offset as usize / 4..].iter().rev().fold(0, |all, &it| all << 32 | u64::from(it))
        }
        Kind::Rotated(count) => {
            assert_eq!(a as u32, b.rotate_left(count.into()) as u32);
            b.rotate_left(count.into())
        }
        Kind::High => a >> node.ty.bits(),
        Kind::Carry(negated, least) => {
            let total: u64 =
                operands.iter().zip(negated).map(|(&it, negated)| if negated { (1 << 32) - it } else { it }).sum();
            (total >> 32 >= least.into()).into()
        }
        Kind::AddCarries => operands.iter().sum(),
        Kind::CompareUpper(..) if a == b => c,
        Kind::CompareUpper(relation, sign) => {
            relation.holds(Type::I32.number(a, sign), Type::I32.number(b, sign)).into()
        }
        kind => panic!("no program has {kind:?}"),
    };
    *known.entry(id).or_insert(bits & node.ty.mask())
}

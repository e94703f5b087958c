//! Evaluates terms at one value of the arguments.

use reloom_ir::{Op, eval};
use rustc_hash::FxHashMap;

use super::{ARGUMENTS, Key, Kind, Term, Terms};

/// `fmod` takes one iteration for each bit between two exponents.
const MOST_ITERATIONS: u32 = 4096;
/// In all of a term's loops together.
const MOST_ITERATIONS_IN_ALL: u32 = 8 * MOST_ITERATIONS;
/// Where every table and local array is taken to start. Each has a memory of its own.
const BASE_ADDRESS: u64 = 1 << 20;

pub struct Sampler {
    arguments: [u64; ARGUMENTS],
    known: FxHashMap<Term, Option<u64>>,
    /// The innermost is last.
    loops: Vec<Running>,
    /// A memory's value is the number of its last store, from 1.
    stores: Vec<Stored>,
    iterations: u32,
}

struct Running {
    height: u32,
    variables: Vec<u64>,
    known: FxHashMap<Term, Option<u64>>,
}

struct Stored {
    before: u64,
    address: u64,
    bytes: u64,
    bits: u64,
}

impl Sampler {
    pub fn new(arguments: [u64; ARGUMENTS]) -> Self {
        Self { arguments, known: FxHashMap::default(), loops: Vec::new(), stores: Vec::new(), iterations: 0 }
    }

    /// `None` if it reads what nothing wrote, or takes too long.
    pub fn value(&mut self, terms: &Terms, term: Term) -> Option<u64> {
        if let Some(bits) = terms.bits(term) {
            return Some(bits);
        }
        if let Some(&known) = self.known(terms, term).get(&term) {
            return known;
        }
        let value = self.compute(terms, term);
        self.known(terms, term).insert(term, value);
        value
    }

    fn known(&mut self, terms: &Terms, term: Term) -> &mut FxHashMap<Term, Option<u64>> {
        let innermost = self.loops.iter_mut().rfind(|it| terms[term].free & 1 << it.height != 0);
        innermost.map_or(&mut self.known, |it| &mut it.known)
    }

    fn compute(&mut self, terms: &Terms, term: Term) -> Option<u64> {
        let &Key { kind, ty, from, ref operands } = &terms[term].key;
        let mut operand = |at: usize| operands.get(at).map_or(Some(0), |&it| self.value(terms, it));
        match kind {
            Kind::Argument(index) => Some(self.arguments[index]),
            Kind::Op(Op::Select) => match operand(0) {
                Some(0) => operand(2),
                Some(_) => operand(1),
                // Putting tests in order may put one ahead of the test that guards it.
                None => operand(1).filter(|&then| operand(2) == Some(then)),
            },
            Kind::Op(op @ (Op::Add | Op::And | Op::Or | Op::Xor)) => {
                let first = operand(0)?;
                (1..operands.len()).try_fold(first, |all, at| eval::eval(op, ty, ty, [all, operand(at)?, 0]))
            }
            Kind::Op(op) => eval::eval(op, ty, from, [operand(0)?, operand(1)?, operand(2)?]),
            Kind::HasExponent(exponents) => Some(exponents.includes(operand(0)?).into()),
            Kind::High => Some(operand(0)? >> 32),
            Kind::Frame { .. } | Kind::Table(_) => Some(BASE_ADDRESS),
            Kind::Unwritten => Some(0),
            Kind::Store => {
                let stored =
                    Stored { before: operand(0)?, address: operand(1)?, bytes: from.bytes().into(), bits: operand(2)? };
                self.stores.push(stored);
                Some(self.stores.len() as u64)
            }
            Kind::Load => {
                let (memory, address) = (operand(0)?, operand(1)?);
                if let Some(table) = terms.tables.get(&operands[0]) {
                    return table.read(address.wrapping_sub(BASE_ADDRESS), ty);
                }
                let byte = |at: u32| self.byte(memory, address.wrapping_add(at.into()));
                (0..ty.bytes()).try_rfold(0, |bits, at| Some(bits << 8 | byte(at)?))
            }
            Kind::Variable { height, index } => {
                Some(self.loops.iter().rfind(|it| it.height == height)?.variables[index])
            }
            Kind::Last => self.after_loop(terms, operands[0], operands[1]),
            Kind::Unknown(_) | Kind::Literal(_) | Kind::Loop { .. } => None,
        }
    }

    fn byte(&self, mut memory: u64, address: u64) -> Option<u64> {
        loop {
            let store = self.stores.get(memory.checked_sub(1)? as usize)?;
            let offset = address.wrapping_sub(store.address);
            if offset < store.bytes {
                return Some(store.bits >> (8 * offset) & 0xff);
            }
            memory = store.before;
        }
    }

    fn after_loop(&mut self, terms: &Terms, whole: Term, term: Term) -> Option<u64> {
        let Kind::Loop { height } = terms.kind(whole) else { return None };
        let (&repeats, carried) = terms.operands(whole).split_first()?;
        let each = |this: &mut Self, at: usize| carried.chunks(2).map(|pair| this.value(terms, pair[at])).collect();
        let mut variables: Option<Vec<u64>> = each(self, 0);
        for _ in 0..MOST_ITERATIONS {
            if self.iterations == MOST_ITERATIONS_IN_ALL {
                break;
            }
            self.iterations += 1;
            self.loops.push(Running { height, variables: variables?, known: FxHashMap::default() });
            let outcome = self.value(terms, repeats);
            if outcome != Some(1) {
                let last = outcome.and_then(|_| self.value(terms, term));
                self.loops.pop();
                return last;
            }
            variables = each(self, 1);
            self.loops.pop();
        }
        None
    }
}

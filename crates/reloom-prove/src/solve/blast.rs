//! Hands a question about bits, such as whether `(a & b) | (a & ~b)` is `a`, to a SAT solver.

use batsat::Lit;
use reloom_ir::{Op, Sign, Type};
use rustc_hash::FxHashMap;

use super::circuit::{Bits, Circuit, bit_at};
use crate::term::{Atom, Condition, Function, Node, Prop, Range, Sum, Term, Terms};

/// Past this, or past the depth of its [`Effort`], an atom is an input, which can only make a proof fail.
const MOST_GATES: usize = 12_000;
/// What a gate and a conflict cost, in the units of the budget.
const GATE_WORK: usize = 3;
const CONFLICT_WORK: usize = 60;

#[derive(Clone, Copy)]
pub struct Effort {
    depth: u32,
    conflicts: u64,
}

impl Effort {
    /// For one of the many questions of a search.
    pub const BRIEF: Self = Self { depth: 12, conflicts: 2_000 };
    /// For two whole formulas, where the proof would otherwise fail.
    pub const LAST_RESORT: Self = Self { depth: 100, conflicts: 20_000 };
}

struct Blaster<'a> {
    terms: &'a Terms,
    circuit: Circuit,
    atoms: FxHashMap<Atom, Option<Bits>>,
    props: FxHashMap<Prop, Lit>,
    /// How much deeper atoms are computed.
    depth: u32,
}

/// Whether no values make all of the propositions true.
pub fn excludes(terms: &mut Terms, props: &[Prop], Effort { depth, conflicts }: Effort) -> bool {
    let circuit = Circuit::new(conflicts);
    let mut blaster = Blaster { terms, circuit, atoms: FxHashMap::default(), props: FxHashMap::default(), depth };
    for &prop in props {
        let bit = blaster.prop(prop);
        blaster.circuit.require(bit);
    }
    let mut circuit = blaster.circuit;
    let is_excluded = circuit.is_unsatisfiable();
    terms.spend(circuit.size() * GATE_WORK + circuit.conflicts() as usize * CONFLICT_WORK);
    is_excluded
}

/// With its sign.
fn width(range: Range) -> Option<usize> {
    range.is_bounded().then(|| (129 - (!range.low.min(0)).max(range.high).max(0).leading_zeros()) as usize)
}

impl Blaster<'_> {
    fn prop(&mut self, prop: Prop) -> Lit {
        let Some(branch) = self.terms.logic.branch(prop) else { return self.circuit.bit(prop == Prop::TRUE) };
        if let Some(&known) = self.props.get(&prop) {
            return known;
        }
        let condition = self.terms.tests[branch.test];
        let holds = match (self.term(condition.term()), condition) {
            (Some(bits), Condition::Zero(_)) => !self.circuit.any(&bits),
            (Some(bits), Condition::AtLeastZero(_)) => !bit_at(&bits, usize::MAX),
            (None, _) => self.circuit.input(),
        };
        let [then, otherwise] = [branch.then, branch.otherwise].map(|it| self.prop(it));
        let bit = self.circuit.choose(holds, then, otherwise);
        self.props.extend([(prop, bit), (!prop, !bit)]);
        bit
    }

    fn term(&mut self, term: Term) -> Option<Bits> {
        self.sum(&self.terms[term], width(self.terms.range(term))?)
    }

    fn sum(&mut self, sum: &Sum, width: usize) -> Option<Bits> {
        let mut total = self.circuit.constant(sum.constant, width);
        for part in sum.parts.iter().filter(|it| (it.factor.trailing_zeros() as usize) < width) {
            let own = self.atom(part.atom).filter(|_| self.circuit.size() < 2 * MOST_GATES)?;
            self.circuit.accumulate_multiple(&mut total, &own, part.factor);
        }
        Some(total)
    }

    fn atom(&mut self, atom: Atom) -> Option<Bits> {
        if let Some(known) = self.atoms.get(&atom) {
            return known.clone();
        }
        let range = self.terms.atoms[atom].range;
        let bits = width(range).map(|width| {
            self.depth -= 1;
            let is_affordable = self.depth > 0 && self.circuit.size() < MOST_GATES;
            let computed = if is_affordable { self.compute(atom, width) } else { None };
            self.depth += 1;
            computed.unwrap_or_else(|| self.input(range, width))
        });
        self.atoms.insert(atom, bits.clone());
        bits
    }

    fn input(&mut self, range: Range, width: usize) -> Bits {
        let mut bits: Bits = (0..width).map(|_| self.circuit.input()).collect();
        if range.low >= 0 {
            bits[width - 1] = !self.circuit.one;
        }
        self.confine(&bits, range);
        bits
    }

    fn confine(&mut self, bits: &[Lit], range: Range) {
        let width = bits.len().max(width(range).unwrap_or(0)) + 1;
        for (bound, subtracts) in [(-range.low, false), (range.high, true)] {
            let mut slack = self.circuit.constant(bound, width);
            self.circuit.accumulate(&mut slack, bits, 0, subtracts);
            self.circuit.require(!slack[width - 1]);
        }
    }

    fn compute(&mut self, atom: Atom, width: usize) -> Option<Bits> {
        match &self.terms[atom] {
            Node::Product(factors) => factors[1..].iter().try_fold(self.atom(factors[0])?, |all, &factor| {
                let own = self.atom(factor).filter(|_| self.circuit.size() < MOST_GATES)?;
                Some(self.circuit.multiply(&all, &own, width))
            }),
            &Node::Floor(dividend, divisor) if divisor.count_ones() == 1 => {
                let places = divisor.trailing_zeros() as usize;
                Some(self.sum(&self.terms[dividend], places + width)?.split_off(places))
            }
            &Node::Floor(dividend, divisor) => {
                let dividend = self.term(dividend)?;
                let quotient = self.input(self.terms.atoms[atom].range, width);
                let wide = dividend.len().max(width + divisor.ilog2() as usize + 1) + 1;
                let mut remainder: Bits = (0..wide).map(|at| bit_at(&dividend, at)).collect();
                self.circuit.accumulate_multiple(&mut remainder, &quotient, -divisor);
                self.confine(&remainder, Range::new(0, divisor - 1));
                Some(quotient)
            }
            &Node::Choice(condition, [then, otherwise]) => {
                let (then, otherwise) = (self.sum(&self.terms[then], width)?, self.sum(&self.terms[otherwise], width)?);
                let condition = self.prop(condition);
                Some(then.into_iter().zip(otherwise).map(|(a, b)| self.circuit.choose(condition, a, b)).collect())
            }
            Node::Apply(function @ Function::Op { op, ty, from }, operands)
                if function.is_interpreted() && ty == from =>
            {
                let word = |(at, &it): (usize, &Term)| self.sum(&self.terms[it], function.width_of(at)? as usize);
                let words: Vec<Bits> = operands.iter().enumerate().map(word).collect::<Option<_>>()?;
                self.operation(*op, *ty, words)
            }
            Node::Variable(_) | Node::Apply(..) => None,
        }
    }

    fn operation(&mut self, op: Op, ty: Type, mut words: Vec<Bits>) -> Option<Bits> {
        let gate = match op {
            Op::And => Circuit::and,
            Op::Or => Circuit::or,
            Op::Xor => Circuit::xor,
            Op::BitReverse => return Some(words.pop()?.into_iter().rev().collect()),
            Op::PopCount => return Some(self.circuit.count(&words[0])),
            Op::LeadingZeros => {
                let mut is_clear = self.circuit.one;
                let mut so_far = |&bit: &Lit| {
                    is_clear = self.circuit.and(is_clear, !bit);
                    is_clear
                };
                let zeros: Bits = words[0].iter().rev().map(&mut so_far).collect();
                return Some(self.circuit.count(&zeros));
            }
            Op::Shl | Op::Shr(_) => {
                let fill = if op == Op::Shr(Sign::Signed) { bit_at(&words[0], usize::MAX) } else { !self.circuit.one };
                let (count, beyond) = words[1].split_at(ty.bits().ilog2() as usize);
                let (shifted, is_gone) =
                    (self.shift(words[0].clone(), count, op == Op::Shl, fill), self.circuit.any(beyond));
                return Some(shifted.into_iter().map(|it| self.circuit.choose(is_gone, fill, it)).collect());
            }
            Op::FunnelLeft | Op::FunnelRight => {
                let shifted = self.shift(words[..2].concat(), &words[2][..5], op == Op::FunnelLeft, !self.circuit.one);
                return Some(shifted[if op == Op::FunnelLeft { 32..64 } else { 0..32 }].to_vec());
            }
            _ => return None,
        };
        words
            .into_iter()
            .reduce(|all, word| all.into_iter().zip(word).map(|(a, b)| gate(&mut self.circuit, a, b)).collect())
    }

    fn shift(&mut self, mut word: Bits, count: &[Lit], is_left: bool, fill: Lit) -> Bits {
        for (stage, &digit) in count.iter().enumerate() {
            let source = |at: usize| if is_left { at.checked_sub(1 << stage) } else { Some(at + (1 << stage)) };
            let moved = |at: usize| source(at).and_then(|it| word.get(it).copied()).unwrap_or(fill);
            word = (0..word.len()).map(|at| self.circuit.choose(digit, moved(at), word[at])).collect();
        }
        word
    }
}

//! Gives the values of a flow their forms.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Approximation, Op, Relation, Sign, Type};
use rustc_hash::FxHashMap;

use crate::diagram::Atom;
use crate::{Float, Forms, Pair, Word};

const SIGN_BIT: u32 = 1 << 31;
/// A reading that has looked at this many values takes any others as unknown, so a wrong guess costs little.
const MAX_VALUES: usize = 1000;

pub struct Reading<'a> {
    forms: &'a Forms,
    known: FxHashMap<Id, Pair<'a>>,
}

impl<'a> Reading<'a> {
    pub fn new(forms: &'a Forms) -> Self {
        Self { forms, known: FxHashMap::default() }
    }

    /// Says what a value is, unless it has a form already. Gives the form that it then has.
    pub fn bind(&mut self, id: Id, form: Pair<'a>) -> Pair<'a> {
        *self.known.entry(id).or_insert(form)
    }

    /// Looks through this many operations. What lies below them, and has no form yet, is an unknown from then on.
    pub fn form(&mut self, dag: &Dag, id: Id, depth: usize) -> Pair<'a> {
        if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let node = &dag[id];
        // A word of a pair stays a part of it, however little is known of the pair.
        let is_half = matches!(node.kind, Kind::High | Kind::Op(Op::Truncate));
        let form = if node.operands().is_empty() {
            self.leaf(node)
        } else if (depth == 0 && !is_half) || self.known.len() > MAX_VALUES {
            self.unknown(node.ty)
        } else {
            let depth = depth.saturating_sub(1);
            let operands: Vec<Pair> = node.operands().iter().map(|&it| self.form(dag, it, depth)).collect();
            let known =
                self.sum_of_three(dag, id).or_else(|| self.difference(dag, id)).or_else(|| interpret(node, &operands));
            known.unwrap_or_else(|| Pair::apply(node.kind, node.ty, node.from, &operands))
        };
        self.bind(id, form)
    }

    /// Two words and a carry carry at most one, which two additions in a row would not show.
    fn sum_of_three(&self, dag: &Dag, id: Id) -> Option<Pair<'a>> {
        let [partial, c] = dag.as_op(id, Op::Add).filter(|_| dag[id].ty == Type::I64)?;
        let [a, b] = dag.as_op(partial, Op::Add)?;
        let word = |id| self.known.get(&id).filter(|it| it.high.as_constant() == Some(0)).map(|it| it.low);
        Some(Word::sum(&[word(a)?, word(b)?, word(c)?]))
    }

    /// `IADD.64` subtracts by adding a negated pair, which would borrow and then carry.
    fn difference(&self, dag: &Dag, id: Id) -> Option<Pair<'a>> {
        let [a, b] = dag.as_op(id, Op::Add).filter(|_| dag[id].ty == Type::I64)?;
        let (minuend, [subtrahend]) =
            [(a, b), (b, a)].into_iter().find_map(|(it, other)| Some((it, dag.as_op(other, Op::Neg)?)))?;
        Some(*self.known.get(&minuend)? - *self.known.get(&subtrahend)?)
    }

    fn unknown(&self, ty: Type) -> Pair<'a> {
        let word = self.forms.unknown();
        match ty.bits() {
            _ if ty == Type::Bool => word.is_negative().widened(),
            64 => Pair { low: word, high: self.forms.unknown() },
            _ => (word & ty.mask() as u32).widened(),
        }
    }

    /// A leaf is named by its kind, so the readings of two flows agree on banks and builtins.
    fn leaf(&self, node: &Node) -> Pair<'a> {
        let result = |kind, ty, is_high| Atom::Result { kind, ty, from: ty, operands: Vec::new(), is_high };
        let word = |kind| self.forms.atom(result(kind, Type::I32, false), u32::MAX);
        match (node.kind, node.ty.as_integer()) {
            (Kind::Op(Op::Constant(bits)), Type::Bool) => self.forms.truth(bits != 0).widened(),
            (Kind::Op(Op::Constant(bits)), _) => self.forms.pair(bits),
            (Kind::ResultPair(step, index), _) => {
                Pair { low: word(Kind::Result(step, index)), high: word(Kind::Result(step, index + 1)) }
            }
            (Kind::Bank(bank, offset), Type::I64) => {
                Pair { low: word(node.kind), high: word(Kind::Bank(bank, offset + 4)) }
            }
            (kind, Type::I32) => word(kind).widened(),
            (_, ty) => self.unknown(ty),
        }
    }
}

/// `None` for an operation that is an atom.
fn interpret<'a>(node: &Node, operands: &[Pair<'a>]) -> Option<Pair<'a>> {
    let [a, b, c, d, e] = [0, 1, 2, 3, 4].map(|index| operands[index.min(operands.len() - 1)]);
    let (forms, bits) = (a.low.forms, node.ty.bits());
    let is_float = |ty| matches!(ty, Type::F32 | Type::F64);
    Some(match node.kind {
        Kind::Op(Op::And) => a.zip(b, |a, b| a & b),
        Kind::Op(Op::Or) => a.zip(b, |a, b| a | b),
        Kind::Op(Op::Xor) => a.zip(b, |a, b| a ^ b),
        Kind::Op(Op::Not) if node.ty == Type::Bool => (!a.low).widened(),
        Kind::Op(Op::Not) => a.zip(forms.pair(node.ty.mask()), |a, b| a ^ b),
        Kind::Op(Op::Select) => b.if_else(a.low, c),
        Kind::Op(Op::Truncate | Op::Extend(Sign::Unsigned)) if node.ty != Type::Bool => {
            a.zip(forms.pair(node.ty.mask() & node.from.mask()), |a, b| a & b)
        }
        Kind::Op(Op::Extend(Sign::Signed)) if node.from == Type::I32 => Pair { high: a.low.is_negative(), ..a },
        Kind::Op(Op::Pack) if bits == 64 => Pair { low: a.low, high: b.low },
        Kind::High if bits == 32 => a.high.widened(),
        Kind::Op(Op::Compare(relation, sign)) if node.from == Type::I32 => {
            compare(relation, sign, [a.low, b.low], forms.truth(relation.holds(0, 0))).widened()
        }
        Kind::Op(Op::Compare(relation, sign)) if node.from == Type::I64 => {
            let lower = compare(relation, Sign::Unsigned, [a.low, b.low], forms.truth(relation.holds(0, 0)));
            compare(relation, sign, [a.high, b.high], lower).widened()
        }
        Kind::CompareUpper(relation, sign) => compare(relation, sign, [a.low, b.low], c.low).widened(),
        Kind::Carry(negated, least) => carries([a.low, b.low, c.low], negated, least)?.widened(),
        Kind::AddCarries => Word::sum(&[a.low, b.low, c.low, d.low & 1, e.low & 1]).low.widened(),
        // It is not documented, but ptxas leaves signs off its operands.
        Kind::DividesSlowly => {
            Pair::apply(node.kind, node.ty, node.from, &[a, b].map(|it| it.low.as_float().abs().bits))
        }
        Kind::OfUpperWord(function) => a.low.upper_estimate(function).widened(),
        Kind::Op(Op::IntToFloat(Sign::Unsigned, rounding)) if node.ty == Type::F32 => a.to_float(rounding).bits,
        Kind::Op(op) if is_float(node.from) => {
            let floats: Vec<Float> = operands.iter().map(|&bits| Float { bits, ty: node.from }).collect();
            float(op, node.ty, &floats)?
        }
        Kind::Op(op) if node.ty == Type::I32 && node.from == Type::I32 => word(op, a.low, b.low)?.widened(),
        Kind::Op(op) if node.ty == Type::I64 && node.from == Type::I64 => pair(op, a, b)?,
        _ => return None,
    })
}

/// `tie` is the outcome where the two are equal.
fn compare<'a>(relation: Relation, sign: Sign, words: [Word<'a>; 2], tie: Word<'a>) -> Word<'a> {
    let [a, b] = words.map(|it| if sign == Sign::Signed { it ^ SIGN_BIT } else { it });
    match relation {
        Relation::Eq => a.equals(b) & tie,
        Relation::Ne => !a.equals(b) | tie,
        Relation::Lt => a.borrows(b, tie),
        Relation::Gt => b.borrows(a, tie),
        Relation::Ge => !a.borrows(b, !tie),
        Relation::Le => !b.borrows(a, !tie),
    }
}

fn carries<'a>(words: [Word<'a>; 3], negated: [bool; 3], least: u8) -> Option<Word<'a>> {
    let forms = words[0].forms;
    let mut terms: Vec<Word> =
        words.into_iter().zip(negated).map(|(it, negated)| if negated { !it } else { it }).collect();
    terms.push(forms.constant(negated.iter().filter(|&&it| it).count() as u32));
    let count = Word::sum(&terms).high;
    let twice = || count.is_above(1);
    match (count.bound(), least) {
        (0 | 1, 1) => Some(!count.is_zero()),
        (2, 1) => Some(forms.holds(count.value() - (twice() & 1).value())),
        (_, 2) => Some(twice()),
        _ => None,
    }
}

fn word<'a>(op: Op, a: Word<'a>, b: Word<'a>) -> Option<Word<'a>> {
    Some(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Neg => -a,
        Op::Mul => a * b,
        Op::MulHigh(Sign::Unsigned) => a.high_product(b),
        Op::Min(_) | Op::Max(_) => a.commuting(op, b),
        Op::Shl => a << b,
        Op::Shr(Sign::Unsigned) => a >> b,
        Op::Shr(Sign::Signed) if b.as_constant() == Some(31) => a.is_negative(),
        _ => return None,
    })
}

fn pair<'a>(op: Op, a: Pair<'a>, b: Pair<'a>) -> Option<Pair<'a>> {
    Some(match (op, b.low.as_constant()) {
        (Op::Add, _) => a + b,
        (Op::Sub, _) => a - b,
        (Op::Neg, _) => -a,
        (Op::Mul, _) => a * b,
        (Op::Shl, Some(count)) => a * a.low.forms.pair(1u64.unbounded_shl(count)),
        (Op::Shr(Sign::Unsigned), Some(count @ 32..)) => (a.high >> (count - 32)).widened(),
        _ => return None,
    })
}

fn float<'a>(op: Op, ty: Type, operands: &[Float<'a>]) -> Option<Pair<'a>> {
    let (&a, others) = operands.split_first()?;
    Some(match op {
        Op::FNeg => (-a).bits,
        Op::FAbs => a.abs().bits,
        Op::FCompare(test) if test.unordered => (!a.is(test.relation.negated(), others[0])).widened(),
        Op::FCompare(test) => a.is(test.relation, others[0]).widened(),
        Op::Approximate {
            function: function @ (Approximation::Reciprocal | Approximation::ReciprocalSqrt),
            flush: true,
        } if ty == Type::F64 => Pair { low: a.bits.low.forms.constant(0), high: a.upper().upper_estimate(function) },
        Op::FAdd(_) | Op::FSub(_) | Op::FMul(_) | Op::Fma(_) => a.apply(op, others).bits,
        _ => return None,
    })
}

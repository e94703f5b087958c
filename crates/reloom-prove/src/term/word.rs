//! Words: how a term of n bits is read as a number, and what is known of its bits.

use reloom_ir::{Op, Sign, Type};
use smallvec::SmallVec;

use super::arena::{Function, Node, Term, Terms};
use super::logic::Prop;
use super::quotient::SMALLEST_WRAP;
use super::range::Range;
use super::sum::{Atom, Part};

/// A mask with more runs of ones than this stays a bitwise operation.
const MOST_RUNS: u32 = 4;
/// How many operands of one bitwise operation are gathered into a list.
const MOST_GATHERED: usize = 12;

fn signed(value: i128, bits: u32) -> i128 {
    value << (128 - bits) >> (128 - bits)
}

fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

impl Terms {
    /// The one term with the least factors that is the same word.
    pub fn reduce(&mut self, word: Term, bits: u32) -> Term {
        let sum = &self[word];
        let is_short = |it: i128| signed(it, bits) == it;
        if bits == 1 || is_short(sum.constant) && sum.parts.iter().all(|it| is_short(it.factor)) {
            return word;
        }
        self.intern(sum.map(|it| signed(it.factor, bits)).with_constant(signed(sum.constant, bits)))
    }

    /// As [`Self::reduce`], unless that would lose the range that says which number the word is, or its true value.
    pub fn shorten(&mut self, word: Term, bits: u32) -> Term {
        let reduced = self.reduce(word, bits);
        let either = Range::of_word(bits, Sign::Signed).union(Range::of_word(bits, Sign::Unsigned));
        if reduced == word || self.range(reduced).is_within(either) {
            return reduced;
        } else if self.range(word).is_within(either) {
            return word;
        }
        // A quotient of a word that has wrapped has a long factor, which is part of its value.
        let is_kept = |it: Part| {
            bits == 32 && it.factor.abs() < 1 << 62 && signed(it.factor, bits) != 0 && self.has_wrap(it.atom)
        };
        let sum = self[word].map(|it| if is_kept(it) { it.factor } else { signed(it.factor, bits) });
        self.intern(sum.with_constant(self[reduced].constant))
    }

    pub fn has_wrap(&self, monomial: Atom) -> bool {
        self.factors(monomial).into_iter().any(|it| matches!(self[it], Node::Floor(_, SMALLEST_WRAP..)))
    }

    /// The operands of a bitwise operation as signed numbers, if the atom is one.
    fn bitwise_operands(&mut self, atom: Atom) -> Option<(Op, SmallVec<[Term; 4]>)> {
        let Node::Apply(Function::Op { op: op @ (Op::And | Op::Or | Op::Xor), ty, .. }, operands) = self[atom].clone()
        else {
            return None;
        };
        Some((op, operands.into_iter().map(|it| self.number(it, ty.bits(), Sign::Signed)).collect()))
    }

    /// `(a | b) >= 8` and the like, by which compilers test two values at once.
    pub(super) fn bitwise_at_least(&mut self, atom: Atom, least: i128) -> Option<Prop> {
        let (op, operands) = self.bitwise_operands(atom).filter(|_| least >= 0 && least.count_ones() <= 1)?;
        if least > 0 && op != Op::Or {
            return None;
        }
        let (mut negative, mut large) = (Prop::from(op == Op::And), Prop::from(least == 0));
        for operand in operands {
            let excess = self.affine(operand, 1, -least);
            let (is_natural, is_large) = (self.at_least_zero(operand), self.at_least_zero(excess));
            large = self.logic.or(large, is_large);
            negative = match op {
                Op::And => self.logic.and(negative, !is_natural),
                Op::Or => self.logic.or(negative, !is_natural),
                _ => self.logic.xor(negative, !is_natural),
            };
        }
        Some(self.logic.and(!negative, large))
    }

    pub(super) fn bitwise_is_zero(&mut self, atom: Atom) -> Option<Prop> {
        match self.bitwise_operands(atom)? {
            (Op::Or, operands) => Some(operands.into_iter().fold(Prop::TRUE, |all, it| {
                let own = self.is_zero(it);
                self.logic.and(all, own)
            })),
            (Op::Xor, operands) if operands.len() == 2 => Some(self.equals(operands[0], operands[1])),
            _ => None,
        }
    }

    /// The number that the word stands for.
    pub fn number(&mut self, word: Term, bits: u32, sign: Sign) -> Term {
        let (whole, reduced) = (Range::of_word(bits, sign), self.reduce(word, bits));
        let lifted = self.lifts.get(&(reduced, bits)).copied();
        if let Some(fitting) = lifted.into_iter().chain([reduced, word]).find(|&it| self.range(it).is_within(whole)) {
            return fitting;
        }
        let wraps = self.wraps(reduced, bits, sign);
        let number = self.add_scaled(reduced, wraps, -(1 << bits));
        self.tighten(number, whole)
    }

    /// How many times 2^bits the term is above the number that it stands for.
    pub fn wraps(&mut self, word: Term, bits: u32, sign: Sign) -> Term {
        let biased = self.affine(word, 1, -Range::of_word(bits, sign).low);
        self.floor(biased, 1 << bits)
    }

    pub fn words_equal(&mut self, a: Term, b: Term, bits: u32) -> Prop {
        let exact = self.subtract(a, b);
        let (reduced, limit) = (self.reduce(exact, bits), (1 << bits) - 1);
        if let Some(near) = [reduced, exact].into_iter().find(|&it| self.range(it).magnitude() <= limit) {
            return self.is_zero(near);
        }
        // A common power of two leaves fewer bits to compare.
        let sum = self[reduced].clone();
        let zeros = (sum.content() | sum.constant).trailing_zeros().min(bits - 1);
        let scale = if sum.parts.first().is_some_and(|it| it.factor < 0) { -1 } else { 1 };
        let smaller = self.intern(sum.divided(1 << zeros).scaled(scale));
        let remainder = self.modulo(smaller, 1 << (bits - zeros));
        self.is_zero(remainder)
    }

    /// The operation as an atom, of which nothing is known but the range.
    pub(super) fn opaque(&mut self, op: Op, ty: Type, from: Type, operands: &[Term], range: Range) -> Term {
        let function = Function::Op { op, ty, from };
        let reduce = |(at, &operand): (usize, &Term)| self.reduce(operand, function.width_of(at).unwrap_or(64));
        let mut operands: SmallVec<[Term; 4]> = operands.iter().enumerate().map(reduce).collect();
        if function.commutes() {
            operands.sort_unstable();
        }
        self.atom(Node::Apply(function, operands), range.intersect(Self::range_of(ty)))
    }

    /// The range of an atom of this type.
    pub fn range_of(ty: Type) -> Range {
        if ty == Type::Bool { Range::FLAG } else { Range::of_word(ty.bits(), Sign::Signed) }
    }

    pub fn contents(&mut self, address: Term, ty: Type) -> Term {
        self.atom(Node::Apply(Function::Contents(ty.bytes()), SmallVec::from_slice(&[address])), Self::range_of(ty))
    }

    /// `count` bits from bit `first`, as a number without a sign.
    pub fn field(&mut self, word: Term, first: u32, count: u32) -> Term {
        let word = self.reduce(word, (first + count).max(32));
        let shifted = self.floor(word, 1 << first);
        self.modulo(shifted, 1 << count)
    }

    /// The bits that may be set.
    pub fn ones(&mut self, word: Term, bits: u32) -> u64 {
        let reduced = self.reduce(word, bits);
        let below_top = |range: Range| match u64::try_from(range.high) {
            Ok(high) if range.low >= 0 => u64::MAX.unbounded_shr(high.leading_zeros()),
            _ => u64::MAX,
        };
        let sum = &self[reduced];
        let varying = u64::MAX.unbounded_shl(sum.parts.iter().fold(0, |all, it| all | it.factor).trailing_zeros());
        let recorded = self.ones.get(&(reduced, bits)).copied().unwrap_or(u64::MAX);
        (varying | sum.constant as u64)
            & below_top(self.range(word))
            & below_top(self.range(reduced))
            & recorded
            & mask(bits)
    }

    pub(super) fn with_ones(&mut self, word: Term, bits: u32, ones: u64) -> Term {
        if self.ones(word, bits) & !ones != 0 {
            let reduced = self.reduce(word, bits);
            *self.ones.entry((reduced, bits)).or_insert(u64::MAX) &= ones;
        }
        word
    }

    /// The word with a constant mask, as a sum of fields.
    fn masked(&mut self, word: Term, bits: u32, kept: u64) -> Option<Term> {
        let ones = self.ones(word, bits);
        if ones & kept == 0 || ones & !kept == 0 {
            return Some(if ones & kept == 0 { self.constant(0) } else { word });
        }
        if (kept & !(kept << 1)).count_ones() > MOST_RUNS {
            return None;
        }
        let (mut sum, mut rest, word) = (self.constant(0), kept, self.shorten(word, bits));
        while rest != 0 {
            let first = rest.trailing_zeros();
            let count = (rest >> first).trailing_ones();
            rest &= !(mask(count) << first);
            let run = if first + count == bits { self.floor(word, 1 << first) } else { self.field(word, first, count) };
            sum = self.add_scaled(sum, run, 1 << first);
        }
        Some(sum)
    }

    /// `And`, `Or` or `Xor` of integers.
    pub(super) fn bitwise(&mut self, op: Op, ty: Type, a: Term, b: Term) -> Term {
        let bits = ty.bits();
        let [left, right] = [a, b].map(|it| self.ones(it, bits));
        let ones = if op == Op::And { left & right } else { left | right };
        let both = match (self.as_constant(a), self.as_constant(b)) {
            _ if left & right == 0 => Some(self.constant(0)),
            (Some(kept), _) => self.masked(b, bits, kept as u64 & mask(bits)),
            (_, Some(kept)) => self.masked(a, bits, kept as u64 & mask(bits)),
            _ => (a == b).then_some(a).or_else(|| self.masked_by_flag(a, b)).or_else(|| self.masked_by_flag(b, a)),
        };
        let result = match (both, op) {
            (Some(both), Op::And) => both,
            (Some(both), _) => {
                let sum = self.add(a, b);
                self.add_scaled(sum, both, if op == Op::Or { -1 } else { -2 })
            }
            (None, _) => self.gathered(op, ty, [a, b], ones),
        };
        let result = self.shorten(result, bits);
        self.with_ones(result, bits, ones)
    }

    /// `word & fill`, where `fill` is all ones or all zeros.
    fn masked_by_flag(&mut self, word: Term, fill: Term) -> Option<Term> {
        if !self.range(fill).is_within(Range::new(-1, 0)) {
            return None;
        }
        let (is_clear, zero) = (self.at_least_zero(fill), self.constant(0));
        Some(self.choose(is_clear, zero, word))
    }

    fn gathered(&mut self, op: Op, ty: Type, sides: [Term; 2], ones: u64) -> Term {
        let (function, mut operands) = (Function::Op { op, ty, from: ty }, SmallVec::<[Term; 8]>::new());
        let mut is_inverted = false;
        for side in sides {
            let mut side = self.reduce(side, ty.bits());
            if op == Op::Xor && matches!(self[side].parts[..], [part] if part.factor == -1) && self[side].constant == -1
            {
                (side, is_inverted) = (self.affine(side, -1, -1), !is_inverted);
            }
            match self.node(side) {
                Some(Node::Apply(own, inner)) if *own == function && inner.len() < MOST_GATHERED => {
                    operands.extend_from_slice(inner)
                }
                _ => operands.push(side),
            }
        }
        let is_natural = ones >> (ty.bits() - 1) == 0 && !is_inverted;
        let range = if is_natural { Range::new(0, ones.into()) } else { Range::ALL };
        let result = self.opaque(op, ty, ty, &operands, range);
        if is_inverted { self.affine(result, -1, -1) } else { result }
    }
}

//! A normal form of sums and products: polynomials modulo 2^32 or 2^64, over the values that are neither.
//!
//! Equal polynomials prove equal values. Unequal ones prove nothing.

use reloom_ir::{Op, Type};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::{Dag, Id, Kind};

/// Past this many terms or factors a polynomial becomes an atom, so that each value costs constant time. An index has
/// far fewer.
const MAX_TERMS: usize = 32;
const MAX_DEGREE: usize = 6;

/// The numbers of its atoms, greatest first, and then zeros.
type Monomial = [u32; MAX_DEGREE];
const ONE: Monomial = [0; MAX_DEGREE];

/// Monomials in order, each with a coefficient that is not zero.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(Vec<(Monomial, u64)>);

impl Polynomial {
    fn new(mut terms: Vec<(Monomial, u64)>, ty: Type) -> Self {
        terms.sort_by_key(|&(monomial, _)| monomial);
        let like_terms = terms.chunk_by(|(a, _), (b, _)| a == b);
        let total = |like: &[(Monomial, u64)]| like.iter().fold(0u64, |sum, &(_, it)| sum.wrapping_add(it)) & ty.mask();
        let merged = like_terms.map(|like| {
            let (monomial, _) = like[0];
            (monomial, total(like))
        });
        Self(merged.filter(|&(_, total)| total != 0).collect())
    }

    fn constant(bits: u64, ty: Type) -> Self {
        Self::new(vec![(ONE, bits)], ty)
    }

    /// `self + factor * other`.
    fn plus(&self, factor: i64, other: &Self, ty: Type) -> Self {
        let scaled = other.0.iter().map(|&(monomial, it)| (monomial, it.wrapping_mul(factor as u64)));
        Self::new(self.0.iter().copied().chain(scaled).collect(), ty)
    }

    fn degree(&self) -> usize {
        self.0.iter().map(|(monomial, _)| monomial.partition_point(|&atom| atom != 0)).max().unwrap_or(0)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Atom {
    Value(Id),
    /// An operation on its operands' lowest bits, or the word that a load or a bank gives, alone or as half of a pair.
    Operation(Kind, Vec<Polynomial>),
    TooLarge(Polynomial),
}

/// Those that have been asked for, and their operands'. The type gives the modulus.
#[derive(Default)]
pub(crate) struct Polynomials {
    known: FxHashMap<(Id, Type), Polynomial>,
    atoms: FxHashMap<(Atom, Type), u32>,
}

impl Polynomials {
    fn atom(&mut self, atom: Atom, ty: Type) -> Polynomial {
        let (next, mut monomial) = (self.atoms.len() as u32 + 1, ONE);
        monomial[0] = *self.atoms.entry((atom, ty)).or_insert(next);
        Polynomial(vec![(monomial, 1)])
    }

    /// Its constant stays outside the atom, so that neighbouring addresses keep their distance.
    fn capped(&mut self, mut sum: Polynomial, ty: Type) -> Polynomial {
        let constants = sum.0.partition_point(|&(monomial, _)| monomial == ONE);
        if sum.0.len() - constants > MAX_TERMS {
            let rest = Polynomial(sum.0.split_off(constants));
            sum.0.extend(self.atom(Atom::TooLarge(rest), ty).0);
        }
        sum
    }

    fn product(&mut self, mut factors: [Polynomial; 2], ty: Type) -> Polynomial {
        let [a, b] = &factors;
        if a.degree() + b.degree() > MAX_DEGREE || a.0.len().min(b.0.len()) > 1 && a.0.len() * b.0.len() > MAX_TERMS {
            factors = factors.map(|it| self.atom(Atom::TooLarge(it), ty));
        }
        let ([Polynomial(left), Polynomial(right)], mut terms) = (factors, Vec::new());
        for (first, a) in left {
            for &(second, b) in &right {
                let mut atoms = [first, second];
                atoms.as_flattened_mut().sort_unstable_by(|a, b| b.cmp(a));
                terms.push((atoms[0], a.wrapping_mul(b)));
            }
        }
        Polynomial::new(terms, ty)
    }

    fn of(&mut self, dag: &Dag, id: Id, ty: Type) -> Polynomial {
        self.compute(dag, id, ty);
        self.known[&(id, ty)].clone()
    }

    fn compute(&mut self, dag: &Dag, root: Id, ty: Type) {
        let mut pending: SmallVec<[Id; 8]> = smallvec![root];
        while let Some(&id) = pending.last() {
            if self.known.contains_key(&(id, ty)) {
                pending.pop();
            } else if let Some(&next) = parts(dag, id, ty).iter().find(|&&it| !self.known.contains_key(&(it, ty))) {
                pending.push(next);
            } else {
                let derived = self.derive(dag, id, ty);
                let capped = self.capped(derived, ty);
                self.known.insert((id, ty), capped);
            }
        }
    }

    fn derive(&mut self, dag: &Dag, id: Id, ty: Type) -> Polynomial {
        let (node, zero) = (&dag[id], Polynomial::default());
        let operands: Vec<&Polynomial> = parts(dag, id, ty).iter().map(|&it| &self.known[&(it, ty)]).collect();
        let is_word = node.ty == Type::I32 || matches!(node.kind, Kind::ResultPair(..));
        let atom = match (node.kind, &operands[..]) {
            (Kind::Op(Op::Constant(bits)), _) => return Polynomial::constant(bits, ty),
            (Kind::Op(Op::Add), [a, b]) => return a.plus(1, b, ty),
            (Kind::Op(Op::Sub), [a, b]) => return a.plus(-1, b, ty),
            (Kind::Op(Op::Mul), &[a, b]) => return self.product([a.clone(), b.clone()], ty),
            (Kind::Op(Op::Neg), [a]) => return zero.plus(-1, a, ty),
            (Kind::Op(Op::Not), [a]) => return Polynomial::constant(u64::MAX, ty).plus(-1, a, ty),
            (Kind::Op(Op::Shl), &[a]) => match dag.constant_of(node.slots[1]) {
                Some(count) => return zero.plus(1i64.unbounded_shl(count as u32), a, ty),
                None => Atom::Operation(node.kind, vec![a.clone(), self.atom(Atom::Value(node.slots[1]), ty)]),
            },
            (Kind::Op(Op::Truncate | Op::Extend(_) | Op::Pack) | Kind::Rotated(_), &[a]) => return a.clone(),
            (Kind::Op(Op::Extend(_)), []) if node.ty.bits() >= ty.bits() => {
                Atom::Operation(node.kind, vec![self.atom(Atom::Value(node.slots[0]), ty)])
            }
            (Kind::Op(Op::And | Op::Or | Op::Xor), &[a, b]) => {
                Atom::Operation(node.kind, if a.0 < b.0 { [a, b] } else { [b, a] }.map(Clone::clone).into())
            }
            (Kind::Op(Op::Select), &[b, c]) => {
                Atom::Operation(node.kind, vec![b.clone(), c.clone(), self.atom(Atom::Value(node.slots[0]), ty)])
            }
            (Kind::Result(step, index) | Kind::ResultPair(step, index), _) if is_word && ty == Type::I32 => {
                Atom::Operation(Kind::Result(step, index), Vec::new())
            }
            (Kind::Bank(..), _) if node.ty.bits() >= ty.bits() => Atom::Operation(node.kind, Vec::new()),
            _ => Atom::Value(id),
        };
        self.atom(atom, ty)
    }
}

/// The operands whose polynomials give this value's. Those of a narrower value would wrap too soon.
fn parts(dag: &Dag, id: Id, ty: Type) -> &[Id] {
    let node = &dag[id];
    match node.kind {
        _ if node.ty.bits() < ty.bits() => &[],
        Kind::Op(Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Not | Op::And | Op::Or | Op::Xor) => node.operands(),
        Kind::Op(Op::Shl | Op::Truncate | Op::Extend(_) | Op::Pack) if node.from.bits() >= ty.bits() => {
            &node.slots[..1]
        }
        Kind::Op(Op::Select) => &node.operands()[1..],
        Kind::Rotated(_) if ty == Type::I32 => &node.slots[..1],
        _ => &[],
    }
}

impl Dag {
    /// That of its lowest word, which it shares with any pair that it is the lower half of.
    pub fn low_word(&self, id: Id) -> Polynomial {
        self.polynomials.borrow_mut().of(self, id, Type::I32)
    }

    /// Whether its lowest word is proved to be that of a sum, each term of which is a number times some values.
    pub fn has_low_word(&self, id: Id, terms: &[(i64, &[Id])]) -> bool {
        let (mut all, ty, mut sum) = (self.polynomials.borrow_mut(), Type::I32, Polynomial::default());
        for &(coefficient, values) in terms {
            let factors: Vec<Polynomial> = values.iter().map(|&it| all.of(self, it, ty)).collect();
            let product = factors.into_iter().reduce(|a, b| all.product([a, b], ty));
            sum = sum.plus(coefficient, &product.unwrap_or_else(|| Polynomial::constant(1, ty)), ty);
        }
        all.capped(sum, ty) == all.of(self, id, ty)
    }

    /// `to - from` at their full width, read with a sign, if they have one width and that is proved to be a constant.
    pub fn distance(&self, from: Id, to: Id) -> Option<i64> {
        let ty = Some(self.width(from)).filter(|&ty| ty == self.width(to) && ty.bits() >= Type::I32.bits())?;
        let mut all = self.polynomials.borrow_mut();
        [from, to].into_iter().for_each(|id| all.compute(self, id, ty));
        let [(start, a), (end, b)] = [from, to].map(|id| match &all.known[&(id, ty)].0[..] {
            [(ONE, constant), rest @ ..] => (*constant, rest),
            rest => (0, rest),
        });
        (a == b).then(|| ty.signed(end.wrapping_sub(start)))
    }
}

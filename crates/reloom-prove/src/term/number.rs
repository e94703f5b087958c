//! Polynomials, comparisons and choices over the integers, where nothing wraps.

use smallvec::SmallVec;

use super::arena::{Condition, Node, Term, Terms};
use super::logic::Prop;
use super::range::{Range, gcd};
use super::sum::{Atom, Sum};

/// A product of sums is multiplied out only up to this many parts, and this degree. Indices stay well below both.
const MOST_PARTS: usize = 96;
const HIGHEST_DEGREE: usize = 8;
/// Keeps the factors of a product, and sums of them, within what a [`Sum`] can hold.
const MOST_FACTOR_BITS: u32 = 108;
/// A quotient with a factor this large is the wrap of a word, whose cases a comparison may tell apart.
const SMALLEST_SPAN: i128 = 1 << 8;

impl Terms {
    /// `a + b * factor`.
    pub fn add_scaled(&mut self, a: Term, b: Term, factor: i128) -> Term {
        let range = self.range(a).plus(self.range(b).scaled(factor));
        self.intern_within(self[a].plus(&self[b], factor), range)
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.add_scaled(a, b, 1)
    }

    pub fn subtract(&mut self, a: Term, b: Term) -> Term {
        self.add_scaled(a, b, -1)
    }

    /// `term * factor + constant`.
    pub fn affine(&mut self, term: Term, factor: i128, constant: i128) -> Term {
        if (factor, constant) == (1, 0) {
            return term;
        }
        let range = self.range(term).scaled(factor).plus(Range::point(constant));
        self.intern_within(self[term].combined(factor, &Sum::from(1), constant), range)
    }

    /// The product, unless it is too long to write out.
    pub fn multiply(&mut self, a: Term, b: Term) -> Option<Term> {
        let length = |sum: &Sum| {
            let all = sum.parts.iter().fold(sum.constant.unsigned_abs(), |all, it| all | it.factor.unsigned_abs());
            u128::BITS - all.leading_zeros()
        };
        if length(&self[a]) + length(&self[b]) > MOST_FACTOR_BITS {
            return None;
        }
        match (self.as_constant(a), self.as_constant(b)) {
            (Some(factor), _) => return Some(self.affine(b, factor, 0)),
            (_, Some(factor)) => return Some(self.affine(a, factor, 0)),
            _ => {}
        }
        let (left, right) = (self[a].clone(), self[b].clone());
        let degree = |sum: &Sum| sum.atoms().map(|it| self.factors(it).len()).max().unwrap_or(0);
        if left.parts.len() * right.parts.len() > MOST_PARTS || degree(&left) + degree(&right) > HIGHEST_DEGREE {
            return None;
        }
        let mut sum = left.combined(right.constant, &right.clone().with_constant(0), left.constant);
        for x in &left.parts {
            for y in &right.parts {
                let monomial = self.monomial([x.atom, y.atom]);
                sum = sum.plus(&self[monomial], x.factor * y.factor);
            }
        }
        Some(self.intern_within(sum, self.range(a).times(self.range(b))))
    }

    pub fn factors(&self, atom: Atom) -> SmallVec<[Atom; 4]> {
        if let Node::Product(factors) = &self[atom] { factors.clone() } else { SmallVec::from_slice(&[atom]) }
    }

    pub fn monomial(&mut self, atoms: impl IntoIterator<Item = Atom>) -> Term {
        let mut factors: SmallVec<[Atom; 4]> = atoms.into_iter().flat_map(|it| self.factors(it)).collect();
        factors.sort_unstable();
        match factors[..] {
            [] => return self.constant(1),
            [only] => return self.atoms[only].term,
            _ => {}
        }
        let range = factors.iter().fold(Range::point(1), |all, &it| all.times(self.atoms[it].range));
        self.atom(Node::Product(factors), range)
    }

    pub fn at_least_zero(&mut self, term: Term) -> Prop {
        let range = self.range(term);
        if range.low >= 0 || range.high < 0 {
            return (range.low >= 0).into();
        }
        let sum = self[term].clone();
        let content = sum.content();
        if content > 1 {
            let smaller = self.intern_within(sum.divided(content), range.floor(content));
            return self.at_least_zero(smaller);
        }
        if sum.parts.first().is_some_and(|it| it.factor < 0) {
            let opposite = self.affine(term, -1, -1);
            return !self.at_least_zero(opposite);
        }
        if let [part] = sum.parts[..]
            && let Node::Floor(dividend, divisor) = self[part.atom]
        {
            let shifted = self.affine(dividend, 1, sum.constant.saturating_mul(divisor));
            return self.at_least_zero(shifted);
        }
        if let [part] = sum.parts[..]
            && let Some(prop) = self.bitwise_at_least(part.atom, -sum.constant)
        {
            return prop;
        }
        self.by_cases(&sum, Self::at_least_zero).unwrap_or_else(|| self.test(Condition::AtLeastZero(term)))
    }

    pub fn is_zero(&mut self, term: Term) -> Prop {
        let (range, sum) = (self.range(term), self[term].clone());
        let content = sum.content();
        if !range.contains(0) || content > 1 && sum.constant % content != 0 {
            return Prop::FALSE;
        }
        if range.high == 0 {
            return self.at_least_zero(term);
        }
        if range.low == 0 || sum.parts.first().is_some_and(|it| it.factor < 0) {
            let opposite = self.affine(term, -1, 0);
            return self.is_zero(opposite);
        }
        if content > 1 {
            let smaller = self.intern_within(sum.divided(content), range.divided(content));
            return self.is_zero(smaller);
        }
        if let [part] = sum.parts[..] {
            if let Node::Floor(dividend, divisor) = self[part.atom] {
                return self
                    .is_within(dividend, Range::new(0, divisor - 1).plus(Range::point(-sum.constant).scaled(divisor)));
            } else if let Some(prop) = self.bitwise_is_zero(part.atom).filter(|_| sum.constant == 0) {
                return prop;
            }
        }
        self.by_cases(&sum, Self::is_zero).unwrap_or_else(|| self.test(Condition::Zero(term)))
    }

    /// Splits a comparison on a flag or a wrap, if that settles one of the two cases. So `(unsigned)x < 14` becomes
    /// `x >= 0 && x < 14`.
    fn by_cases(&mut self, sum: &Sum, compare: fn(&mut Self, Term) -> Prop) -> Option<Prop> {
        let part = *sum.parts.last()?;
        let range = self.atoms[part.atom].range;
        let is_upper = match self[part.atom] {
            Node::Choice(condition, arms) if sum.parts.len() == 1 => {
                let is_plain = |&it: &Term| !self[it].atoms().any(|it| self.has_choice(it));
                if !arms.iter().any(|&it| self.as_constant(it).is_some()) || !arms.iter().all(is_plain) {
                    return None;
                }
                let [then, otherwise] = arms.map(|arm| {
                    let case = self.affine(arm, part.factor, sum.constant);
                    compare(self, case)
                });
                return Some(self.logic.choose(condition, then, otherwise));
            }
            _ if range.width() != 1 => return None,
            Node::Floor(dividend, divisor) if part.factor.abs() >= SMALLEST_SPAN && sum.parts.len() <= 8 => {
                let excess = self.affine(dividend, 1, range.high.checked_mul(-divisor)?);
                self.at_least_zero(excess)
            }
            _ => return None,
        };
        let rest = sum.without(part.atom);
        let cases = [range.high, range.low].map(|value| self.intern(rest.plus(&Sum::from(value), part.factor)));
        if cases.iter().all(|&it| self.range(it).low < 0 && self.range(it).high >= 0) {
            return None;
        }
        let [upper, lower] = cases.map(|it| compare(self, it));
        Some(self.logic.choose(is_upper, upper, lower))
    }

    pub fn at_most(&mut self, a: Term, b: Term) -> Prop {
        let slack = self.subtract(b, a);
        self.at_least_zero(slack)
    }

    pub fn equals(&mut self, a: Term, b: Term) -> Prop {
        let difference = self.subtract(a, b);
        self.is_zero(difference)
    }

    /// As [`Self::equals`], as a test of its own. A flag's definition would otherwise simplify to nothing.
    pub fn is_as_given(&mut self, a: Term, b: Term) -> Prop {
        let difference = self.subtract(a, b);
        self.test(Condition::Zero(difference))
    }

    /// That the term is in its own range, as tests. Its atoms' ranges may not show that.
    pub fn keeps_to_range(&mut self, term: Term) -> Prop {
        let range = self.range(term);
        if !range.is_bounded() || self.bounds(&self[term]).is_within(range) {
            return Prop::TRUE;
        }
        let slacks = [self.affine(term, 1, -range.low), self.affine(term, -1, range.high)];
        let [above, below] = slacks.map(|it| self.test(Condition::AtLeastZero(it)));
        self.logic.and(above, below)
    }

    pub fn is_within(&mut self, term: Term, range: Range) -> Prop {
        if self.range(term).is_within(range) {
            return Prop::TRUE;
        }
        let slacks = [self.affine(term, 1, -range.low), self.affine(term, -1, range.high)];
        let [above, below] = slacks.map(|it| self.at_least_zero(it));
        self.logic.and(above, below)
    }

    /// 1 where it holds, and 0 elsewhere.
    pub fn flag(&mut self, prop: Prop) -> Term {
        if prop.is_constant() {
            return self.constant((prop == Prop::TRUE).into());
        }
        let arms = [1, 0].map(|it| self.constant(it));
        let flag = self.atom(Node::Choice(prop.is(!prop.is_negated()), arms), Range::FLAG);
        if prop.is_negated() { self.affine(flag, -1, 1) } else { flag }
    }

    /// Whether a term that is 0 or 1 is 1.
    pub fn truth(&mut self, flag: Term) -> Prop {
        self.as_flag(flag).unwrap_or_else(|| {
            let excess = self.affine(flag, 1, -1);
            self.at_least_zero(excess)
        })
    }

    fn as_flag(&self, term: Term) -> Option<Prop> {
        let sum = &self[term];
        match (&sum.parts[..], sum.constant) {
            ([], 0 | 1) => Some((sum.constant == 1).into()),
            (&[part], 0 | 1) if part.factor == 1 - 2 * sum.constant => match self[part.atom] {
                Node::Choice(condition, arms) if arms.map(|it| self.as_constant(it)) == [Some(1), Some(0)] => {
                    Some(condition.is(sum.constant == 0))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the atom is a choice, or a quotient of one.
    pub fn has_choice(&self, atom: Atom) -> bool {
        let is_choice = |it: Atom| matches!(self[it], Node::Choice(..));
        is_choice(atom) || matches!(self[atom], Node::Floor(dividend, _) if self[dividend].atoms().any(is_choice))
    }

    /// The term with the arm that its newest choice takes wherever `guard` holds, as far as the diagrams say.
    pub fn under(&mut self, mut term: Term, guard: Prop) -> Term {
        while let Some(&part) = self[term].parts.last()
            && let Node::Choice(condition, arms) = self[part.atom]
            && let Some(at) = (0..2).find(|&at| self.logic.implies(guard, condition.is(at == 0)))
        {
            term = match self.as_atom(term) {
                Some(_) => arms[at],
                None => self.intern(self[term].without(part.atom).plus(&self[arms[at]], part.factor)),
            };
        }
        term
    }

    /// The same word wherever `guard` holds, with the conditions of its choices as short as that allows.
    pub fn simplify(&mut self, term: Term, guard: Prop) -> Term {
        let mut simpler = term;
        for part in self[term].parts.clone() {
            let mut factors = self.factors(part.atom);
            let shortened = factors.iter().enumerate().find_map(|(at, &factor)| {
                let Node::Choice(condition, arms) = self[factor] else { return None };
                Some((at, Some(self.logic.restrict(condition, guard)).filter(|&it| it != condition)?, arms))
            });
            let Some((at, condition, [then, otherwise])) = shortened else { continue };
            factors.remove(at);
            let (choice, others) = (self.choose(condition, then, otherwise), self.monomial(factors));
            if let Some(product) = self.multiply(choice, others) {
                simpler =
                    self.intern(self[simpler].plus(&part.atom.into(), -part.factor).plus(&self[product], part.factor));
            }
        }
        self.under(simpler, guard)
    }

    pub fn choose(&mut self, condition: Prop, then: Term, otherwise: Term) -> Term {
        if condition.is_constant() || then == otherwise {
            return if condition == Prop::FALSE { otherwise } else { then };
        }
        if let (Some(a), Some(b)) = (self.as_flag(then), self.as_flag(otherwise)) {
            let chosen = self.logic.choose(condition, a, b);
            return self.flag(chosen);
        }
        let arms = [self.under(then, condition), self.under(otherwise, !condition)];
        if arms[0] == arms[1] {
            return arms[0];
        }
        for (at, taken) in [condition, !condition].into_iter().enumerate() {
            if let Some(&Node::Choice(inner, own)) = self.node(arms[at])
                && let Some(shared) = own.iter().position(|&it| it == arms[1 - at])
            {
                let both = self.logic.and(taken, inner.is(shared == 1));
                return self.choose(both, own[1 - shared], own[shared]);
            }
        }
        let range = self.range(arms[0]).union(self.range(arms[1]));
        let settled = self.settle_tie(condition, arms);
        if settled.is_constant() {
            return arms[usize::from(settled == Prop::FALSE)];
        }
        let choice = self.factored_choice(settled, arms);
        let rounded = arms.map(|it| self.round(it));
        if rounded != arms {
            let rounded = self.choose(condition, rounded[0], rounded[1]);
            self.rounded.insert(choice, rounded);
        }
        self.tighten(choice, range)
    }

    /// What the arms share stands outside, so that a pointer's base and alignment still show.
    fn factored_choice(&mut self, condition: Prop, arms: [Term; 2]) -> Term {
        let [a, b] = arms.map(|it| self[it].clone());
        let is_shared = |part| b.parts.binary_search_by_key(&part, |it| it.atom).map(|at| b.parts[at].factor);
        let shared = a.map(|it| if is_shared(it.atom) == Ok(it.factor) { it.factor } else { 0 }).with_constant(0);
        let [a, b] = [a.plus(&shared, -1), b.plus(&shared, -1)];
        if a.parts.is_empty() && b.parts.is_empty() {
            let flag = self.flag(condition);
            return self.intern(shared.shifted(b.constant).plus(&self[flag], a.constant - b.constant));
        }
        let scale = [b.content(), a.constant, b.constant].into_iter().fold(a.content(), gcd);
        let mut own = [a, b].map(|it| self.intern(it.divided(scale)));
        if condition.is_negated() {
            own.reverse();
        }
        let range = self.range(own[0]).union(self.range(own[1]));
        let choice = self.atom(Node::Choice(condition.is(!condition.is_negated()), own), range);
        self.intern(shared.plus(&self[choice], scale))
    }

    /// The value as any operation but an addition that may fuse sees it.
    pub fn round(&self, value: Term) -> Term {
        self.rounded.get(&value).copied().unwrap_or(value)
    }
}

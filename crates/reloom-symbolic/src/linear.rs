//! Sums over the integers, in which a carry is a floor.
//!
//! With `F(x) = ⌊x / 2^32⌋`, the word that holds `x` has the value `x - 2^32 F(x)`, and `F(x + 2^32 y)` is `F(x) + y`.
//! So the carries of `(a + b) + c` are `F(a + b)` and `F(a + b + c) - F(a + b)`, and add up alike in any order.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, RangeInclusive, Sub};

use rustc_hash::FxHashMap;

use crate::diagram::{Atom, Diagram};
use crate::{Forms, Word};

pub const BASE: i128 = 1 << 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Term {
    /// Without a sign.
    Word(Diagram),
    Floor(usize),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    constant: i128,
    /// No coefficient is zero.
    terms: BTreeMap<Term, i128>,
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Self {
        Self { constant, terms: BTreeMap::new() }
    }
}

impl From<Term> for Linear {
    fn from(term: Term) -> Self {
        Self { constant: 0, terms: [(term, 1)].into() }
    }
}

impl<T: Into<Linear>> Add<T> for Linear {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        let other = other.into();
        self.constant += other.constant;
        other.terms.into_iter().for_each(|(term, coefficient)| *self.terms.entry(term).or_default() += coefficient);
        self.terms.retain(|_, coefficient| *coefficient != 0);
        self
    }
}

impl<T: Into<Linear>> Sub<T> for Linear {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().mul(-1))
    }
}

impl Mul<i128> for Linear {
    type Output = Self;

    fn mul(self, factor: i128) -> Self {
        self.map(self.constant * factor, |it| it * factor)
    }
}

impl Linear {
    fn map(&self, constant: i128, coefficient: impl Fn(i128) -> i128) -> Self {
        let terms = self.terms.iter().map(|(&term, &it)| (term, coefficient(it)));
        Self { constant, terms: terms.filter(|&(_, it)| it != 0).collect() }
    }

    /// Equal modulo 2^32, with the coefficients that are nearest to zero.
    fn reduced(&self) -> Self {
        self.map(self.constant.rem_euclid(BASE), |it| (it as i32).into())
    }

    /// Of a form and `-1 - form`, only one is an atom. A coefficient of 2^31 is its own negation, and does not say.
    fn is_complement(&self) -> bool {
        self.terms.values().find(|&&it| it != i32::MIN.into()).is_some_and(|&it| it < 0)
    }

    fn complement(self) -> Self {
        Self::from(-1) - self
    }

    fn only_word(&self) -> Option<(Diagram, i128)> {
        match self.terms.first_key_value() {
            Some((&Term::Word(diagram), &coefficient)) if self.terms.len() == 1 => Some((diagram, coefficient)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Sums {
    /// What each atom that stands for a form holds: a word modulo 2^32, and a condition exactly.
    definitions: FxHashMap<Diagram, Linear>,
    /// Of reduced forms.
    floors: FxHashMap<Linear, Linear>,
    /// `None` for one that is too wide to compute with.
    floor_ranges: Vec<Option<RangeInclusive<i128>>>,
    /// The most that a word can be, where that is less than its bits show.
    bounds: FxHashMap<Diagram, u32>,
}

impl Forms {
    fn range(&self, form: &Linear) -> Option<RangeInclusive<i128>> {
        let (mut least, mut most) = (form.constant, form.constant);
        for (&term, &coefficient) in &form.terms {
            let range = match term {
                Term::Word(it) => self.word(it).summary().always_set.into()..=self.word(it).bound().into(),
                Term::Floor(index) => self.sums.borrow().floor_ranges[index].clone()?,
            };
            let (start, end) = (range.start() * coefficient, range.end() * coefficient);
            (least, most) = (least + start.min(end), most + start.max(end));
        }
        Some(least..=most)
    }

    /// `⌊form / 2^32⌋`.
    pub(crate) fn floor(&self, form: &Linear) -> Linear {
        let (whole, rest) = split(form);
        if rest.is_complement() {
            return whole + self.floor(&rest.complement()).complement();
        }
        let known = self.sums.borrow().floors.get(&rest).cloned();
        let floor = known.unwrap_or_else(|| {
            let range = self.range(&rest).map(|it| it.start().div_euclid(BASE)..=it.end().div_euclid(BASE));
            let mut sums = self.sums.borrow_mut();
            let floor = match range {
                Some(range) if range.start() == range.end() => Linear::from(*range.start()),
                _ => {
                    sums.floor_ranges.push(range.filter(|it| i64::try_from(it.start().abs() + it.end().abs()).is_ok()));
                    Term::Floor(sums.floor_ranges.len() - 1).into()
                }
            };
            sums.floors.entry(rest).or_insert(floor).clone()
        });
        whole + floor
    }

    /// Records what the caller has proved: that the form is from 0 to `most`.
    pub(crate) fn fitting(&self, form: &Linear, most: u32) -> Word<'_> {
        let (whole, rest) = split(form);
        let (whole, rest) =
            if rest.is_complement() { split(&form.clone().complement().add(BASE)) } else { (whole, rest) };
        if !rest.terms.is_empty() {
            self.sums.borrow_mut().floors.insert(rest, whole * -1);
        }
        if most == 1 { self.holds(form.clone()) & 1 } else { self.wrapped(form).at_most(most) }
    }

    /// The word that holds the form, modulo 2^32.
    pub(crate) fn wrapped(&self, form: &Linear) -> Word<'_> {
        let form = form.reduced();
        match form.only_word().map(|(diagram, coefficient)| (self.word(diagram), coefficient)) {
            _ if form.terms.is_empty() => self.constant(form.constant as u32),
            Some((word, factor)) if word.is_choice() => word.map(|it| (form.constant + factor * i128::from(it)) as u32),
            Some((word, 1)) if form.constant == 0 => word,
            _ if form.is_complement() => !self.wrapped(&form.complement()),
            _ => self.atom(Atom::Sum(form.clone()), u32::MAX).defined_as(form),
        }
    }

    /// The truth value of a form that can only be 0 or 1.
    pub(crate) fn holds(&self, form: Linear) -> Word<'_> {
        match form.only_word().map(|(diagram, _)| self.word(diagram)) {
            _ if form.terms.is_empty() => self.truth(form.constant != 0),
            Some(word) if word.is_choice() => !self.wrapped(&form).is_zero(),
            _ if form.is_complement() => !self.holds(form.complement() + 2),
            _ => self.condition(Atom::Holds(form.clone())).defined_as(form),
        }
    }
}

/// `whole` and a reduced `rest`, such that the form is `2^32 whole + rest`.
fn split(form: &Linear) -> (Linear, Linear) {
    let rest = form.reduced();
    let multiples = form.clone() - rest.clone();
    (multiples.map(multiples.constant / BASE, |it| it / BASE), rest)
}

impl<'a> Word<'a> {
    fn defined_as(self, form: Linear) -> Self {
        self.forms.sums.borrow_mut().definitions.insert(self.diagram, form);
        self
    }

    fn definition(self) -> Option<Linear> {
        self.forms.sums.borrow().definitions.get(&self.diagram).cloned()
    }

    /// The most that it can be, without a sign.
    pub fn bound(self) -> u32 {
        let recorded = self.forms.sums.borrow().bounds.get(&self.diagram).copied();
        recorded.unwrap_or_else(|| self.summary().ever_set)
    }

    /// Records what the caller has proved.
    pub(crate) fn at_most(self, most: u32) -> Self {
        let most = most.min(self.bound());
        self.forms.sums.borrow_mut().bounds.insert(self.diagram, most);
        self
    }

    /// Its exact value, if it is one of two constants by one condition.
    fn as_two_way(self) -> Option<Linear> {
        let test = self.forms.diagrams.borrow().test(self.diagram).filter(|_| self.is_choice())?;
        let (Diagram::Leaf(clear), Diagram::Leaf(set)) = (test.clear, test.set) else { return None };
        let condition = self.map(|it| if it == set { u32::MAX } else { 0 });
        let count = condition.definition().unwrap_or_else(|| Term::Word((condition & 1).diagram).into());
        Some(count * (i128::from(set) - i128::from(clear)) + i128::from(clear))
    }

    /// A form that is equal to it modulo 2^32.
    pub(crate) fn residue(self) -> Linear {
        let first = self.summary().first_leaf;
        match self.as_constant().map(|it| i128::from(it).into()).or_else(|| self.as_two_way()) {
            Some(exact) => exact,
            None if self.is_choice() => {
                Linear::from(Term::Word(self.map(|it| it.wrapping_sub(first)).diagram)) + i128::from(first)
            }
            None if first == u32::MAX => (!self).residue().complement(),
            None => self.definition().unwrap_or_else(|| Term::Word(self.diagram).into()),
        }
    }

    /// Its exact value, without a sign.
    pub(crate) fn value(self) -> Linear {
        self.as_two_way().unwrap_or_else(|| {
            let residue = self.residue();
            let wraps = self.forms.floor(&residue);
            residue - wraps * BASE
        })
    }

    /// A word and a number whose product it is, modulo 2^32.
    pub(crate) fn as_multiple(self) -> (Self, i128) {
        let residue = self.residue().reduced();
        let multiple = residue.only_word().filter(|_| residue.constant == 0);
        multiple.map_or((self, 1), |(diagram, factor)| (self.forms.word(diagram), factor))
    }
}

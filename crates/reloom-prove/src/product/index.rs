//! The promise about indices: where the first function sign-extends `row * n + column` into an address, the true value
//! fits an `int`, with or without a small constant that is added to the address.

use reloom_ir::{Access, Cache, Sign, Space};
use smallvec::SmallVec;

use super::state::{Extension, Product, Site};
use super::trace::Place;
use crate::code::Region;
use crate::solve::Concern;
use crate::subject::FIRST;
use crate::term::{Atom, Function, MOST_COUNTED, Name, Node, Prop, Range, Sum, Term, Terms};

/// In elements. A constant that may go back into an index, and a value that an index may subtract, are within this.
pub const SMALL: Range = Range { low: -(1 << 24), high: 1 << 24 };
/// A larger factor or constant is taken to be part of a hash.
pub const LARGEST_STRIDE: i128 = 1 << 26;
const WRAP: i128 = 1 << 32;
/// How many quotients are taken apart to see that a subtraction is only a remainder.
const MOST_EXPANSIONS: usize = 32;

/// A word that is sign-extended into an address.
#[derive(Clone, Copy)]
pub struct Index {
    pub word: Term,
    pub is_plain: bool,
    /// The bytes of an element, unless that is not constant.
    scale: Option<i128>,
}

/// Where an access is.
#[derive(Clone)]
pub struct Address {
    /// As it is computed. The place's is the same if every plain index fits.
    pub computed: Term,
    pub place: Place,
    pub indices: SmallVec<[Index; 2]>,
}

impl Address {
    /// Some of its bytes.
    pub fn part(&self, terms: &mut Terms, offset: u32, bytes: u32) -> Self {
        if offset == 0 {
            return Self { place: Place { bytes, ..self.place }, ..self.clone() };
        }
        let bits = self.place.address_bits();
        let [computed, address] = [self.computed, self.place.address].map(|it| {
            let moved = terms.affine(it, 1, offset.into());
            terms.reduce(moved, bits)
        });
        let align = 1 << (self.place.align | offset).trailing_zeros();
        let place = Place {
            address,
            offset: terms[address].constant,
            samples: terms.samples(address),
            bytes,
            align,
            ..self.place
        };
        Self { computed, place, indices: self.indices.clone() }
    }
}

impl Product<'_> {
    pub fn note_extension(&mut self, side: usize, word: Term) {
        let terms = &mut self.solver.terms;
        let reduced = terms.reduce(word, 32);
        let (whole, range) = (Range::of_word(32, Sign::Signed), terms.range(reduced));
        if range.is_within(whole) {
            // It cannot wrap, but may once a constant has gone back.
            let widest =
                terms[reduced].parts.iter().max_by_key(|it| terms.atoms[it.atom].range.scaled(it.factor).width());
            let is_at_risk = side == FIRST && !range.plus(SMALL).is_within(whole) && is_plain(terms, reduced);
            self.unwrapped.extend(widest.filter(|_| is_at_risk).map(|it| (it.atom, reduced)));
            return;
        }
        let (own, wraps) = (terms.wraps(reduced, 32, Sign::Signed), terms.wraps(word, 32, Sign::Signed));
        if let [part] = terms[own].parts[..]
            && part.factor.abs() == 1
            && matches!(terms[part.atom], Node::Floor(..))
            && terms[wraps].factor_of(part.atom) == part.factor
        {
            let at_rest = terms.intern(terms[wraps].without(part.atom).scaled(-part.factor));
            let new = || Extension {
                word,
                at_rest,
                direction: part.factor,
                is_plain: is_plain(terms, word),
                by_first: false,
            };
            let known = self.extensions.entry(part.atom).or_insert_with(new);
            known.by_first |= side == FIRST && (known.at_rest, known.direction) == (at_rest, part.factor);
        }
    }

    pub fn locate(&mut self, side: usize, access: Access, address: Term) -> Address {
        let terms = &mut self.solver.terms;
        let computed = terms.reduce(address, access.space.address_type().bits());
        let (mut sum, mut indices) = (terms[computed].clone(), SmallVec::new());
        for part in
            terms[computed].parts.clone().into_iter().filter(|it| it.factor % WRAP == 0 && self.options.small_indices)
        {
            let mut factors = terms.factors(part.atom);
            let is_known = |it: &Atom| self.extensions.get(it).is_some_and(|it| it.by_first || side != FIRST);
            let Some(at) = factors.iter().position(is_known) else { continue };
            let Extension { word, at_rest, direction, is_plain, .. } = self.extensions[&factors.remove(at)];
            let scale = factors.is_empty().then_some(-direction * part.factor / WRAP);
            indices.push(Index { word, is_plain, scale });
            if is_plain {
                let others = terms.monomial(factors);
                let value = terms.word_product(reloom_ir::Type::I64, others, at_rest);
                sum = sum.plus(&part.atom.into(), -part.factor).plus(&terms[value], part.factor);
            }
        }
        for part in terms[computed]
            .parts
            .iter()
            .filter(|_| side == FIRST && self.options.small_indices && access.space != Space::Shared)
        {
            let Some(&word) = self.unwrapped.get(&part.atom) else { continue };
            let scale = part.factor / terms[word].factor_of(part.atom);
            if terms[word].parts.iter().all(|it| terms[computed].factor_of(it.atom) == it.factor * scale) {
                indices.push(Index { word, is_plain: true, scale: Some(scale) });
            }
        }
        let address = if indices.is_empty() { computed } else { terms.intern(sum) };
        let address = terms.reduce(address, access.space.address_type().bits());
        let mut named = terms[address].parts.iter().filter_map(|part| match terms[part.atom] {
            Node::Variable(Name::Object(id)) => Some((id, part.factor)),
            _ => None,
        });
        let only = named.next().filter(|_| named.next().is_none());
        let object = only.filter(|&(id, factor)| factor == self.objects.all[id as usize].align.into()).map(|it| it.0);
        // A shared object's offset in a generic address says nothing of where that points.
        let object = object
            .filter(|&it| (self.objects.all[it as usize].space == Space::Shared) == (access.space == Space::Shared));
        let space = object.map_or(access.space, |it| self.objects.all[it as usize].space);
        let place = Place {
            region: Region { space, object },
            address,
            base: terms.intern(terms[address].clone().with_constant(0)),
            offset: terms[address].constant,
            samples: terms.samples(address),
            bytes: access.bytes(),
            align: access.bytes().next_power_of_two(),
            is_read_only: claims_read_only(access) || matches!(space, Space::Constant | Space::Parameter),
        };
        Address { computed, place, indices }
    }

    /// Assumes what the promise says of an access of the first function's.
    pub fn promise(&mut self, site: Site, address: &Address) {
        for index in &address.indices {
            if !index.is_plain {
                // It may have wrapped, but a constant may still go back into the number that it came to.
                let word = self.solver.terms.number(index.word, 32, Sign::Signed);
                let moved = self.with_constant_back(address, Index { word, is_plain: true, ..*index });
                self.promise_fits(site.guard, moved, 0);
                continue;
            }
            let first = self.with_constant_back(address, *index);
            let lanes = index.scale.filter(|&it| it > 0).map_or(0, |it| (i128::from(address.place.bytes) - 1) / it);
            self.promise_fits(site.guard, index.word, 0);
            self.promise_fits(site.guard, first, 0);
            self.promise_fits(site.guard, first, lanes);
        }
    }

    /// The words of an address whose true values the promise covers.
    pub fn promised_words(&mut self, address: &Address) -> SmallVec<[Term; 4]> {
        address.indices.iter().flat_map(|&it| [it.word, self.with_constant_back(address, it)]).collect()
    }

    /// The index with what the address adds to it, if that is small. The counter of a loop of constant length stands for
    /// the constants of its iterations.
    fn with_constant_back(&mut self, address: &Address, index: Index) -> Term {
        let Some(scale) = index.scale.filter(|&it| it > 0 && index.is_plain) else { return index.word };
        let terms = &mut self.solver.terms;
        let added = terms[address.place.address].plus(&terms[index.word], -scale);
        let moved = added
            .map(|it| if is_bounded_counter(terms, it.atom) && it.factor % scale == 0 { it.factor / scale } else { 0 });
        let moved = moved.with_constant(added.constant / scale);
        if terms.bounds(&moved).is_within(SMALL) { terms.intern(terms[index.word].plus(&moved, 1)) } else { index.word }
    }

    fn promise_fits(&mut self, guard: Prop, word: Term, offset: i128) {
        let terms = &mut self.solver.terms;
        let (whole, constant) = (Range::of_word(32, Sign::Signed), terms[word].constant + offset);
        let base = terms.intern(terms[word].clone().with_constant(0));
        let known = self.state.trace.promised.get(&(guard, base)).copied();
        if known.is_none_or(|it| !it.contains(constant)) {
            self.state
                .trace
                .promised
                .insert((guard, base), known.map_or(Range::point(constant), |it| it.union(Range::point(constant))));
            let fits = terms.is_within(base, whole.plus(Range::point(-constant)));
            let concern = Concern::Any(
                terms[base]
                    .parts
                    .iter()
                    .filter(|it| !terms.atoms[it.atom].range.scaled(it.factor).is_within(SMALL))
                    .map(|it| it.atom)
                    .collect(),
            );
            self.solver.assume(guard, fits, concern);
        }
    }
}

pub fn claims_read_only(access: Access) -> bool {
    access.cache == Cache::ReadOnly || access.hints.is_read_only
}

/// Whether the word only scales and adds: it is no hash, no difference, and not the low word of a `long`.
fn is_plain(terms: &Terms, word: Term) -> bool {
    let sum = terms[word].map(|it| if terms.has_wrap(it.atom) && it.factor.abs() > SMALL.high { 0 } else { it.factor });
    sum.constant.abs() < LARGEST_STRIDE
        && sum.parts.iter().all(|it| it.factor.abs() < LARGEST_STRIDE && is_short(terms, it.atom, 0))
        && subtracts_little(terms, sum)
}

/// Whether the atom comes from values of at most 32 bits, and from counts of iterations.
fn is_short(terms: &Terms, atom: Atom, depth: usize) -> bool {
    let range = terms.atoms[atom].range;
    match &terms[atom] {
        _ if range.magnitude() <= WRAP => true,
        Node::Variable(Name::Counter(_)) => true,
        _ if depth > 6 => false,
        Node::Product(factors) => factors.iter().all(|&it| is_short(terms, it, depth + 1)),
        Node::Floor(dividend, _) => terms[*dividend].atoms().all(|it| is_short(terms, it, depth + 1)),
        Node::Choice(_, arms) => arms.iter().flat_map(|&it| terms[it].atoms()).all(|it| is_short(terms, it, depth + 1)),
        Node::Variable(_) | Node::Apply(..) => false,
    }
}

/// A quotient is written as its dividend over its divisor, so that a remainder's subtraction cancels.
fn subtracts_little(terms: &Terms, mut sum: Sum) -> bool {
    let mut scale = 1_i128;
    for _ in 0..MOST_EXPANSIONS {
        let is_remainder = |atom: Atom| matches!(&terms[atom], Node::Product(factors) if factors.iter().any(|&it| is_quotient(terms, it)));
        let subtracted = sum
            .map(|it| if is_remainder(it.atom) || terms.has_wrap(it.atom) { 0 } else { it.factor.min(0) })
            .with_constant(0);
        if !sum.has_overflowed && terms.bounds(&subtracted).is_within(SMALL.scaled(scale)) {
            return true;
        }
        let quotient = sum.parts.iter().rev().find_map(|part| match terms[part.atom] {
            Node::Floor(dividend, divisor)
                if terms.atoms[part.atom].range.width() > 1 && !terms.has_wrap(part.atom) =>
            {
                Some((*part, dividend, divisor))
            }
            _ => None,
        });
        let Some((part, dividend, divisor)) = quotient else { break };
        let common = crate::term::gcd(part.factor, divisor);
        sum = sum.without(part.atom).combined(divisor / common, &terms[dividend], part.factor / common);
        scale = scale.saturating_mul(divisor / common);
    }
    false
}

fn is_bounded_counter(terms: &Terms, atom: Atom) -> bool {
    matches!(terms[atom], Node::Variable(Name::Counter(_))) && terms.atoms[atom].range.width() <= MOST_COUNTED
}

fn is_quotient(terms: &Terms, atom: Atom) -> bool {
    matches!(terms[atom], Node::Apply(Function::Quotient, _))
}

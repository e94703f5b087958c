//! What the search adds when a solution gives a product another value than its factors do.
//!
//! Two constraints that are not negative have a product that is not, and that is linear in the monomials.

use super::linear::{Failure, Reasons};
use super::search::{Branch, Case, Lemma, Search, Step, Valuation};
use crate::term::{Atom, Name, Node, Range, SMALLEST_WRAP, Sum, Terms, UNBOUNDED};

/// No number of rounds is sure to be enough, and the proofs that are found at all are found early.
const MOST_ROUNDS: u32 = 14;
const LEMMAS_AT_ONCE: usize = 4;
/// A factor with no more values than this is tried at each.
const FEW_VALUES: i128 = 4;
const LONGEST_FACTOR: usize = 6;

/// A sum that is not negative, or is zero.
struct Slack {
    sum: Sum,
    is_zero: bool,
    reasons: Reasons,
}

/// A product of two slacks that the solution breaks.
struct Broken {
    cost: (usize, u32),
    factors: [Sum; 2],
    range: Range,
    reasons: Reasons,
}

impl Search<'_> {
    pub fn refine_products(&mut self, branch: &mut Branch, values: &mut Valuation) -> Result<Option<Step>, Failure> {
        let terms = &mut self.solver.terms;
        let is_wrong = |&it: &Atom| {
            matches!(terms[it], Node::Product(_)) && values.atom(terms, it) != values.by_definition(terms, it)
        };
        let mut wrong: Vec<Atom> = branch.atoms.iter().copied().filter(is_wrong).collect();
        wrong.retain(|&it| !has_free_factor(terms, branch, it));
        if wrong.is_empty() || branch.products_tried >= MOST_ROUNDS {
            return Ok(None);
        }
        branch.products_tried += 1;
        let factors: Vec<Atom> = wrong.iter().flat_map(|&it| terms.factors(it)).collect();
        let is_few = |&&it: &&Atom| {
            let is_wrap = matches!(terms[it], Node::Floor(_, SMALLEST_WRAP..)) && values.atom(terms, it) == 0;
            is_wrap || branch.system.bounds_of(it).range.width() < FEW_VALUES
        };
        if let Some(&factor) = factors.iter().find(is_few) {
            let value = values.atom(terms, factor);
            return Ok(Some(split_on_value(terms, branch, factor, value)));
        }
        let mut broken: Vec<Broken> = wrong.iter().flat_map(|&it| broken_products(terms, branch, values, it)).collect();
        broken.sort_by_key(|it| it.cost);
        let has_any_sign = |&&it: &&Atom| {
            let range = branch.system.bounds_of(it).range;
            range.low < 0 && range.high > 0 && !branch.lemmas.contains(&Lemma::Sign(it))
        };
        if broken.first().is_none_or(|it| it.cost.1 > 16)
            && let Some(&factor) = factors.iter().find(has_any_sign)
        {
            branch.lemmas.insert(Lemma::Sign(factor));
            return Ok(Some(split_on_value(terms, branch, factor, 0)));
        }
        let step = (!broken.is_empty()).then_some(Step::Again);
        for Broken { factors, range, reasons, .. } in broken.into_iter().take(LEMMAS_AT_ONCE) {
            let [a, b] = factors.map(|it| terms.intern(it));
            if let Some(product) = terms.multiply(a, b) {
                branch.constrain(terms, terms[product].clone(), range, reasons)?;
            }
        }
        Ok(step)
    }
}

/// Whether a factor stands nowhere else, as a block's id mostly does. The product's range then says all that helps.
fn has_free_factor(terms: &Terms, branch: &Branch, product: Atom) -> bool {
    let factors = terms.factors(product);
    let is_free = |&factor: &Atom| {
        let shares = |&it: &Atom| it != product && matches!(&terms[it], Node::Product(own) if own.contains(&factor));
        !branch.atoms.iter().any(shares)
            && branch.constraints.iter().all(|it| it.range == Range::ALL || it.sum.factor_of(factor) == 0)
    };
    factors.iter().all(|&it| terms.atoms[it].range.low >= 0 && matches!(terms[it], Node::Variable(Name::Builtin(_))))
        && factors.iter().any(is_free)
}

/// Where the factor has the value, each product of it is linear.
fn split_on_value(terms: &mut Terms, branch: &Branch, factor: Atom, value: i128) -> Step {
    let mut fixed = vec![(Sum::from(factor), Range::point(value))];
    for &product in branch.atoms.iter().filter(|&&it| it != factor) {
        if let Some(rest) = cofactor(terms, product, factor) {
            fixed.push((Sum::from(product).plus(&rest, -value), Range::point(0)));
        }
    }
    let others = [Range::new(value + 1, UNBOUNDED), Range::new(-UNBOUNDED, value - 1)];
    let others = others.map(|it| Case::Ranges(vec![(factor.into(), it)]));
    Step::Split([Case::Ranges(fixed)].into_iter().chain(others).collect(), 0)
}

fn cofactor(terms: &mut Terms, product: Atom, factor: Atom) -> Option<Sum> {
    let mut factors = terms.factors(product);
    factors.remove(factors.iter().position(|&it| it == factor)?);
    let rest = terms.monomial(factors);
    Some(terms[rest].clone())
}

fn slacks(branch: &Branch, atom: Atom) -> Vec<Slack> {
    let own = branch.system.bounds_of(atom);
    let rows = branch.constraints.iter().filter(|it| (2..=LONGEST_FACTOR).contains(&it.sum.parts.len()));
    let rows = rows.filter(|it| it.sum.factor_of(atom) != 0).map(|it| (it.sum.clone(), it.range, [it.reasons; 2]));
    let mut found = Vec::new();
    for (sum, range, reasons) in rows.chain([(atom.into(), own.range, own.reasons)]) {
        let is_zero = range.as_point().is_some();
        if range.low > -UNBOUNDED {
            let reasons = reasons[0] | if is_zero { reasons[1] } else { 0 };
            found.push(Slack { sum: sum.clone().shifted(-range.low), is_zero, reasons });
        }
        if range.high < UNBOUNDED && !is_zero {
            found.push(Slack { sum: sum.scaled(-1).shifted(range.high), is_zero, reasons: reasons[1] });
        }
    }
    found
}

fn broken_products(terms: &mut Terms, branch: &Branch, values: &mut Valuation, product: Atom) -> Vec<Broken> {
    let mut found = Vec::new();
    for factor in terms.factors(product) {
        let Some(rest) = cofactor(terms, product, factor).and_then(|it| it.atoms().next()) else { continue };
        let (left, right) = (slacks(branch, factor), slacks(branch, rest));
        terms.spend(left.len() * right.len());
        let mut consider = |factors: [&Sum; 2], range: Range, reasons: Reasons| {
            if let Some((value, new_atoms)) =
                linear_value(terms, branch, values, factors).filter(|it| !range.contains(it.0))
            {
                let length = |sum: &Sum| {
                    u128::BITS
                        - sum.parts.iter().fold(sum.constant.abs(), |all, it| all | it.factor.abs()).leading_zeros()
                };
                let cost = (new_atoms + usize::from(value == 0), length(factors[0]) + length(factors[1]));
                found.push(Broken { cost, factors: factors.map(Sum::clone), range, reasons });
            }
        };
        for a in &left {
            if a.is_zero {
                consider([&a.sum, &rest.into()], Range::point(0), a.reasons);
            }
            for b in right.iter().filter(|it| !a.is_zero && !it.is_zero) {
                consider([&a.sum, &b.sum], Range::NATURAL, a.reasons | b.reasons);
            }
        }
        for b in right.iter().filter(|it| it.is_zero) {
            consider([&factor.into(), &b.sum], Range::point(0), b.reasons);
        }
    }
    found
}

/// What the solution makes of a product of sums, and how many of its monomials the system has not seen.
fn linear_value(terms: &Terms, branch: &Branch, values: &mut Valuation, [a, b]: [&Sum; 2]) -> Option<(i128, usize)> {
    let mut value = a.evaluate(|it| values.atom(terms, it)).checked_mul(b.evaluate(|it| values.atom(terms, it)))?;
    let mut new_atoms = 0;
    for x in &a.parts {
        for y in &b.parts {
            let mut factors = terms.factors(x.atom);
            factors.extend(terms.factors(y.atom));
            factors.sort_unstable();
            match terms.find(&Node::Product(factors)).filter(|it| branch.atoms.binary_search(it).is_ok()) {
                Some(monomial) => {
                    let true_value = values.atom(terms, x.atom).checked_mul(values.atom(terms, y.atom))?;
                    let error = values.atom(terms, monomial).checked_sub(true_value)?;
                    value = value.checked_add(error.checked_mul(x.factor)?.checked_mul(y.factor)?)?;
                }
                None => new_atoms += 1,
            }
        }
    }
    Some((value, new_atoms))
}

//! Tries every value of a few variables: all of a small range, such as a thread's id, or one period of a large one.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::term::{Atom, Function, Node, Prop, Range, Sum, Term, Terms, Test, floor_div, gcd};

const MOST_POINTS: i128 = 1 << 14;
/// The cache of columns is dropped when it holds this many values.
const MOST_CACHED: usize = 1 << 22;
/// Columns are computed modulo 2^64, which is exact for values in this range.
const SHORT: Range = Range { low: -(1 << 62), high: 1 << 62 };
const DEEPEST_TERM: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Axis {
    variable: Atom,
    /// How many of its values are tried, from its least.
    count: usize,
}

type Domain = SmallVec<[Axis; 4]>;
type Column = Rc<[i64]>;

/// Each `length` that the variable rises by, a value rises by `rise`.
#[derive(Clone, Copy)]
struct Period {
    length: i128,
    rise: i128,
}

#[derive(Default)]
pub struct Enumerator {
    columns: FxHashMap<Domain, FxHashMap<Atom, Option<Column>>>,
    cached: usize,
    periods: FxHashMap<[Atom; 2], Option<Period>>,
}

impl Enumerator {
    /// Whether no value makes both true. The goal's tests choose the variables, and any other test may go either way.
    pub fn excludes(&mut self, terms: &mut Terms, context: Prop, goal: Prop) -> bool {
        let tested: Vec<Term> = terms.logic.tests(goal).into_iter().map(|it| terms.tests[it].term()).collect();
        let Some(domain) = self.domain(terms, &tested) else { return false };
        let both = terms.logic.and(context, goal);
        self.allowed(terms, &domain, both, &mut FxHashMap::default()).iter().all(|&it| it == 0)
    }

    /// The one value that the term has wherever the context holds.
    pub fn constant(&mut self, terms: &mut Terms, context: Prop, term: Term) -> Option<i128> {
        let domain = self.domain(terms, &[term])?;
        let column = self.covered_column(terms, &domain, term)?;
        let allowed = self.allowed(terms, &domain, context, &mut FxHashMap::default());
        let mut values =
            column.iter().enumerate().filter(|(at, _)| allowed[at / 64] >> (at % 64) & 1 == 1).map(|(_, value)| *value);
        let first = values.next().unwrap_or(0);
        values.all(|it| it == first).then_some(first.into())
    }

    /// One that covers as many of the terms as it can, if any.
    fn domain(&mut self, terms: &mut Terms, covered: &[Term]) -> Option<Domain> {
        let mut domain = Domain::new();
        for &term in covered {
            if let Some(wider) = self.widened(terms, &domain, term) {
                domain = wider;
            }
        }
        if self.cached > MOST_CACHED {
            (self.columns, self.cached) = Default::default();
        }
        (!domain.is_empty()).then_some(domain)
    }

    /// The domain, grown until the term takes each of its values on it.
    fn widened(&mut self, terms: &mut Terms, domain: &Domain, term: Term) -> Option<Domain> {
        let mut domain = domain.clone();
        for leaf in terms.leaves(terms[term].atoms())? {
            let at = domain.binary_search_by_key(&leaf, |it| it.variable).unwrap_or_else(|at| {
                domain.insert(at, Axis { variable: leaf, count: 1 });
                at
            });
            let (all, present) = (terms.atoms[leaf].range.width() + 1, domain[at].count as i128);
            let count = match self.period(terms, term, leaf, 0) {
                Some(Period { length, rise: 0 }) if all > 1 << 10 => (present / gcd(present, length) * length).min(all),
                _ => all,
            };
            domain[at].count = count.min(MOST_POINTS + 1) as usize;
        }
        let points = domain.iter().fold(1_i128, |all, it| all.saturating_mul(it.count as i128));
        (points <= MOST_POINTS).then_some(domain)
    }

    fn period(&mut self, terms: &mut Terms, term: Term, leaf: Atom, depth: u32) -> Option<Period> {
        let mut all = Period { length: 1, rise: 0 };
        for part in terms[term].parts.clone() {
            let own = self.atom_period(terms, part.atom, leaf, depth)?;
            let length = Some(all.length / gcd(all.length, own.length) * own.length).filter(|&it| it <= MOST_POINTS)?;
            let added = own.rise.checked_mul(length / own.length)?.checked_mul(part.factor)?;
            all = Period { length, rise: all.rise.checked_mul(length / all.length)?.checked_add(added)? };
        }
        Some(all)
    }

    fn atom_period(&mut self, terms: &mut Terms, atom: Atom, leaf: Atom, depth: u32) -> Option<Period> {
        if atom == leaf || !terms.atoms[atom].leaves.as_ref()?.contains(&leaf) {
            return Some(Period { length: 1, rise: (atom == leaf).into() });
        }
        if let Some(&known) = self.periods.get(&[atom, leaf]) {
            return known;
        }
        let period = match terms[atom].clone() {
            _ if depth > DEEPEST_TERM => None,
            Node::Floor(dividend, divisor) => self.period(terms, dividend, leaf, depth + 1).and_then(|own| {
                let common = gcd(own.rise, divisor);
                let length = own.length.checked_mul(divisor / common).filter(|&it| it <= MOST_POINTS)?;
                Some(Period { length, rise: own.rise / common })
            }),
            node => terms.operands(&node).into_iter().try_fold(Period { length: 1, rise: 0 }, |all, operand| {
                let own = self.period(terms, operand, leaf, depth + 1).filter(|it| it.rise == 0)?;
                let length = all.length / gcd(all.length, own.length) * own.length;
                (length <= MOST_POINTS).then_some(Period { length, rise: 0 })
            }),
        };
        self.periods.insert([atom, leaf], period);
        period
    }

    /// A bit for each point at which the proposition may hold.
    fn allowed(
        &mut self,
        terms: &mut Terms,
        domain: &Domain,
        prop: Prop,
        done: &mut FxHashMap<Prop, Rc<[u64]>>,
    ) -> Rc<[u64]> {
        if let Some(known) = done.get(&prop) {
            return known.clone();
        }
        let words = points(domain).div_ceil(64);
        let bits: Rc<[u64]> = match terms.logic.branch(prop) {
            None => (0..words)
                .map(|at| u64::from(prop == Prop::TRUE) * (u64::MAX >> (64 * at + 64).saturating_sub(points(domain))))
                .collect(),
            Some(branch) => {
                let [then, otherwise] = [branch.then, branch.otherwise].map(|it| self.allowed(terms, domain, it, done));
                match self.test_bits(terms, domain, branch.test) {
                    Some(holds) => (0..words).map(|at| then[at] & holds[at] | otherwise[at] & !holds[at]).collect(),
                    None => (0..words).map(|at| then[at] | otherwise[at]).collect(),
                }
            }
        };
        terms.spend(1 + words / 8);
        done.insert(prop, bits.clone());
        bits
    }

    fn test_bits(&mut self, terms: &mut Terms, domain: &Domain, test: Test) -> Option<Vec<u64>> {
        let condition = terms.tests[test];
        let column = self.covered_column(terms, domain, condition.term())?;
        let word =
            |values: &[i64]| values.iter().rev().fold(0, |all, &it| all << 1 | u64::from(condition.holds(it.into())));
        Some(column.chunks(64).map(word).collect())
    }

    /// The term's values, if the domain has a point for each case of it.
    fn covered_column(&mut self, terms: &mut Terms, domain: &Domain, term: Term) -> Option<Vec<i64>> {
        self.widened(terms, domain, term).filter(|it| it == domain)?;
        self.column(terms, domain, term, 0)
    }

    fn column(&mut self, terms: &mut Terms, domain: &Domain, term: Term, depth: u32) -> Option<Vec<i64>> {
        let sum: Sum = terms[term].clone();
        let mut values = vec![sum.constant as i64; points(domain)];
        let mut range = Range::point(sum.constant);
        for part in &sum.parts {
            let own = self.atom_column(terms, domain, part.atom, depth)?;
            let factor = part.factor as i64;
            values.iter_mut().zip(&*own).for_each(|(value, own)| *value = value.wrapping_add(own.wrapping_mul(factor)));
            range = range.plus(terms.atoms[part.atom].range.scaled(part.factor));
        }
        terms.spend(sum.parts.len() * (1 + values.len() / 256));
        range.intersect(terms.range(term)).is_within(SHORT).then_some(values)
    }

    fn atom_column(&mut self, terms: &mut Terms, domain: &Domain, atom: Atom, depth: u32) -> Option<Column> {
        if let Some(known) = self.columns.get(domain).and_then(|it| it.get(&atom)) {
            return known.clone();
        }
        let is_feasible = depth < DEEPEST_TERM && terms.atoms[atom].range.is_within(SHORT) && !terms.is_exhausted();
        let column = if is_feasible { self.compute(terms, domain, atom, depth + 1) } else { None };
        terms.spend(points(domain) / 32);
        self.cached += points(domain);
        self.columns.entry(domain.clone()).or_default().insert(atom, column.clone());
        column
    }

    fn compute(&mut self, terms: &mut Terms, domain: &Domain, atom: Atom, depth: u32) -> Option<Column> {
        let (node, range, all) = (terms[atom].clone(), terms.atoms[atom].range, 0..points(domain));
        let operands = terms.operands(&node).into_iter().map(|it| self.column(terms, domain, it, depth));
        let operands: Vec<Vec<i64>> = operands.collect::<Option<_>>()?;
        Some(match node {
            Node::Variable(_) => {
                let at = domain.iter().position(|it| it.variable == atom)?;
                let (stride, count) = (points(&domain[..at]), domain[at].count);
                all.map(|point| range.low as i64 + (point / stride % count) as i64).collect()
            }
            Node::Floor(_, divisor) => operands[0].iter().map(|&it| floor_div(it.into(), divisor) as i64).collect(),
            Node::Product(_) => all.map(|at| operands.iter().fold(1_i64, |all, it| all.wrapping_mul(it[at]))).collect(),
            Node::Choice(condition, _) => {
                let tests = terms.logic.tests(condition);
                let chosen = |at: usize| {
                    let holds =
                        |test| terms.tests[test].holds(operands[tests.partition_point(|&it| it < test)][at].into());
                    operands[tests.len() + usize::from(!terms.logic.evaluate(condition, holds))][at]
                };
                all.map(chosen).collect()
            }
            Node::Apply(Function::Quotient, _) if operands[1].contains(&0) => return None,
            Node::Apply(function, _) => {
                let at_point =
                    |at: usize| operands.iter().map(|it| i128::from(it[at])).collect::<SmallVec<[i128; 4]>>();
                all.map(|at| function.evaluate(&at_point(at), range) as i64).collect()
            }
        })
    }
}

fn points(domain: &[Axis]) -> usize {
    domain.iter().map(|it| it.count).product()
}

//! What the search adds when a solution breaks a fact, the meaning of an atom, or that a function is one.

use reloom_ir::{Op, Sign};
use rustc_hash::{FxHashMap, FxHashSet};

use super::linear::Failure;
use super::premise::Premise;
use super::search::{Branch, Lemma, Search, Valuation};
use crate::term::{Atom, Function, Node, Prop, Range, Sum, Term, Terms};

/// Facts come in families, such as one for each unrolled access, of which a few say enough.
const FACTS_AT_ONCE: usize = 3;

impl Search<'_> {
    /// Takes in the premises, or else the facts, that bear on these atoms and that the solution breaks.
    pub fn add_broken(&mut self, branch: &mut Branch, values: &mut Valuation, atoms: &[Atom]) -> bool {
        let is_known = |it: &Atom| atoms.binary_search(it).is_ok();
        self.add_premises(branch, |terms, it| it.atoms.iter().any(is_known) && !values.holds(terms, it.prop))
            || self.add_facts(branch, values, atoms)
    }

    /// Takes in the premises that share a function with these atoms, since they may bear on them by congruence.
    pub fn add_related(
        &mut self,
        branch: &mut Branch,
        atoms: &[Atom],
        mut matters: impl FnMut(&Terms, Prop) -> bool,
    ) -> bool {
        let function =
            |terms: &Terms, atom: Atom| if let Node::Apply(function, _) = terms[atom] { Some(function) } else { None };
        let functions: FxHashSet<Function> = atoms.iter().filter_map(|&it| function(&self.solver.terms, it)).collect();
        self.add_premises(branch, |terms, premise| {
            premise.atoms.iter().any(|&it| function(terms, it).is_some_and(|it| functions.contains(&it)))
                && matters(terms, premise.prop)
        })
    }

    fn add_premises(&mut self, branch: &mut Branch, mut matters: impl FnMut(&Terms, &Premise) -> bool) -> bool {
        let (terms, mut has_added) = (&mut self.solver.terms, false);
        for (index, premise) in self.premises.iter().enumerate() {
            if !branch.lemmas.contains(&Lemma::Premise(index)) && matters(terms, premise) {
                branch.lemmas.insert(Lemma::Premise(index));
                branch.assume(terms, premise.prop, 0);
                has_added = true;
            }
        }
        has_added
    }

    fn add_facts(&mut self, branch: &mut Branch, values: &mut Valuation, atoms: &[Atom]) -> bool {
        let (terms, mut added) = (&mut self.solver.terms, 0);
        terms.spend(self.solver.facts.len() / 8);
        for (index, fact) in self.solver.facts.iter().enumerate().rev() {
            if added == FACTS_AT_ONCE || !fact.concern.is_met_by(atoms) {
                continue;
            }
            let prop = terms.logic.restrict(fact.prop, self.context);
            if !values.holds(terms, prop) && branch.lemmas.insert(Lemma::Fact(index)) {
                branch.assume(terms, prop, 0);
                self.facts.push(index);
                added += 1;
            }
        }
        added > 0
    }

    /// The newest atom whose value is not what its operands make it. Data comes last, since a witness may settle that.
    pub fn wrong_definition(&mut self, branch: &Branch, values: &mut Valuation) -> Option<Atom> {
        let terms = &self.solver.terms;
        let has_definition = |atom: Atom| match terms[atom] {
            Node::Apply(Function::Op { op, .. }, _) => matches!(op, Op::And | Op::Or | Op::Xor),
            ref node => matches!(node, Node::Choice(..) | Node::Apply(Function::Quotient, _)),
        };
        [false, true].into_iter().find_map(|is_data| {
            branch.atoms.iter().copied().rfind(|&it| {
                terms.atoms[it].is_data == is_data
                    && has_definition(it)
                    && !branch.lemmas.contains(&Lemma::Definition(it))
                    && values.atom(terms, it) != values.by_definition(terms, it)
            })
        })
    }

    pub fn add_definition(&mut self, branch: &mut Branch, atom: Atom) {
        let terms = &mut self.solver.terms;
        branch.lemmas.insert(Lemma::Definition(atom));
        if let Some(definition) = definition(terms, atom) {
            let definition = terms.logic.restrict(definition, self.context);
            branch.assume(terms, definition, 0);
        }
    }

    /// Two applications of one function, whose operands the solution makes equal, must be equal.
    pub fn add_congruence(&mut self, branch: &mut Branch, values: &mut Valuation) -> Result<bool, Failure> {
        let mut seen: FxHashMap<(Function, Vec<i128>), Atom> = FxHashMap::default();
        for atom in branch.atoms.clone() {
            let terms = &self.solver.terms;
            let Node::Apply(function, operands) = &terms[atom] else { continue };
            let word = |(at, &it): (usize, &Term)| {
                function.width_of(at).map_or(-1, |bits| (1 << bits) - 1) & values.term(terms, it)
            };
            let mut key: Vec<i128> = operands.iter().enumerate().map(word).collect();
            if function.commutes() {
                key.sort_unstable();
            }
            let other = *seen.entry((*function, key)).or_insert(atom);
            if values.atom(terms, atom) == values.atom(terms, other)
                || !branch.lemmas.insert(Lemma::Congruence([other, atom]))
            {
                continue;
            }
            if !function.is_interpreted() && self.solver.same_application([other, atom], self.context) {
                let difference = Sum::from(atom).plus(&other.into(), -1);
                branch.constrain(&self.solver.terms, difference, Range::point(0), 0)?;
            } else {
                let lemma = congruence(&mut self.solver.terms, [other, atom], values);
                branch.assume(&mut self.solver.terms, lemma, 0);
            }
            return Ok(true);
        }
        Ok(false)
    }
}

fn congruence(terms: &mut Terms, atoms: [Atom; 2], values: &mut Valuation) -> Prop {
    let [Node::Apply(function, mut left), Node::Apply(_, mut right)] = atoms.map(|it| terms[it].clone()) else {
        return Prop::TRUE;
    };
    if function.commutes() {
        let mask = function.width_of(0).map_or(-1, |bits| (1 << bits) - 1);
        [&mut left, &mut right].into_iter().for_each(|side| side.sort_by_key(|&it| values.term(terms, it) & mask));
    }
    let mut lemma = terms.equals(terms.atoms[atoms[0]].term, terms.atoms[atoms[1]].term);
    for (at, (a, b)) in left.into_iter().zip(right).enumerate() {
        let equal = match function.width_of(at) {
            Some(bits) => terms.words_equal(a, b, bits),
            None => terms.equals(a, b),
        };
        lemma = terms.logic.or(lemma, !equal);
    }
    lemma
}

/// As much of what an atom means as linear constraints can say.
fn definition(terms: &mut Terms, atom: Atom) -> Option<Prop> {
    let own = terms.atoms[atom].term;
    match terms[atom].clone() {
        Node::Choice(condition, arms) => {
            let [then, otherwise] = arms.map(|arm| terms.is_as_given(own, arm));
            Some(terms.logic.choose(condition, then, otherwise))
        }
        Node::Apply(Function::Quotient, operands) => quotient(terms, own, operands[0], operands[1]),
        Node::Apply(Function::Op { op: op @ (Op::And | Op::Or | Op::Xor), ty, .. }, operands) => {
            let numbers: Vec<Term> = operands.iter().map(|&it| terms.number(it, ty.bits(), Sign::Signed)).collect();
            Some(bitwise(terms, op, own, &numbers))
        }
        _ => None,
    }
}

/// The remainder is nearer to zero than the divisor, and has the dividend's sign.
fn quotient(terms: &mut Terms, quotient: Term, dividend: Term, divisor: Term) -> Option<Prop> {
    let multiple = terms.multiply(quotient, divisor)?;
    let (remainder, is_natural, mut all) =
        (terms.subtract(dividend, multiple), terms.at_least_zero(dividend), Prop::TRUE);
    for divisor_sign in [1, -1] {
        let largest = terms.affine(divisor, divisor_sign, -1);
        let [natural, negative] = [1, -1].map(|sign| {
            let [remainder, dividend] = [remainder, dividend].map(|it| terms.affine(it, sign, 0));
            let quotient = terms.affine(quotient, sign * divisor_sign, 0);
            let bounds = [
                terms.at_least_zero(remainder),
                terms.at_most(remainder, largest),
                terms.at_least_zero(quotient),
                terms.at_most(quotient, dividend),
            ];
            bounds.into_iter().fold(Prop::TRUE, |all, it| terms.logic.and(all, it))
        });
        let (applies, bounds) = (terms.at_least_zero(largest), terms.logic.choose(is_natural, natural, negative));
        let own = terms.logic.or(!applies, bounds);
        all = terms.logic.and(all, own);
    }
    Some(all)
}

/// The sign of the result, and how it compares with operands that are not negative.
fn bitwise(terms: &mut Terms, op: Op, result: Term, operands: &[Term]) -> Prop {
    let is_natural = terms.at_least_zero(result);
    let (mut negative, mut bounds) = (Prop::from(op == Op::And), Prop::TRUE);
    for &operand in operands {
        let own = terms.at_least_zero(operand);
        let (sign, applies, bound) = match op {
            Op::And => (terms.logic.and(negative, !own), own, terms.at_most(result, operand)),
            Op::Or => (terms.logic.or(negative, !own), is_natural, terms.at_most(operand, result)),
            _ => (terms.logic.xor(negative, !own), Prop::FALSE, Prop::TRUE),
        };
        let bound = terms.logic.or(!applies, bound);
        (negative, bounds) = (sign, terms.logic.and(bounds, bound));
    }
    let signs_agree = terms.logic.xor(is_natural, negative);
    terms.logic.and(signs_agree, bounds)
}

//! The context of a question, in pieces that a search takes in one by one.

use crate::term::{Atom, Node, Prop, Terms};

/// How far into quotients and choices a premise's atoms are looked for.
const MOST_PREMISE_ATOMS: usize = 48;

/// Part of the context of a question.
pub struct Premise {
    pub prop: Prop,
    /// It bears on a system that has any of these.
    pub atoms: Vec<Atom>,
}

impl Premise {
    /// Each literal that the context forces, and what is left of it.
    pub fn all_of(terms: &mut Terms, context: Prop) -> Vec<Self> {
        let (mut rest, mut props) = (context, Vec::new());
        for literal in terms.logic.forced(context).into_iter().rev() {
            props.push(terms.logic.literal(literal.test).is(literal.holds));
            rest = terms.logic.given(rest, literal);
        }
        props.extend((rest != Prop::TRUE).then_some(rest));
        props.into_iter().map(|it| Self::new(terms, it)).collect()
    }

    fn new(terms: &mut Terms, prop: Prop) -> Self {
        let tests = terms.logic.tests(prop);
        let mut atoms: Vec<Atom> = tests.into_iter().flat_map(|it| terms[terms.tests[it].term()].atoms()).collect();
        let mut next = 0;
        while let Some(&atom) = atoms.get(next).filter(|_| next < MOST_PREMISE_ATOMS) {
            next += 1;
            match &terms[atom] {
                Node::Floor(dividend, _) => atoms.extend(terms[*dividend].atoms()),
                Node::Product(factors) => atoms.extend(factors),
                Node::Choice(_, arms) => atoms.extend(arms.iter().flat_map(|&it| terms[it].atoms())),
                Node::Variable(_) | Node::Apply(..) => {}
            }
        }
        terms.spend(atoms.len() / 8);
        Self { prop, atoms }
    }
}

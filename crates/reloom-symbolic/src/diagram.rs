//! Reduced, ordered decision diagrams whose leaves are constant words.
//!
//! Each bit of the value is the same bit of the leaf that it reaches. A test of a condition sends all 32 one way, and a
//! test of a word sends each by that word's own bit. A truth value is a word of zeros or of ones.

use cranelift_entity::{PrimaryMap, entity_impl};
use reloom_flow::Kind;
use reloom_ir::Type;
use rustc_hash::FxHashMap;

use crate::linear::Linear;

/// Past this many operations on tests nothing more is proved, since diagrams of arbitrary code can grow exponentially.
const MAX_WORK: usize = 50_000;

/// A word or a condition that diagrams do not look into.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Atom {
    Unknown(usize),
    /// Its value modulo 2^32.
    Sum(Linear),
    /// Whether it is 1, and not 0.
    Holds(Linear),
    IsZero(Diagram),
    /// One bit of a word.
    Bit(Variable, u32),
    /// One word of a result. Each operand is two words, the lower first.
    Result {
        kind: Kind,
        ty: Type,
        from: Type,
        operands: Vec<Diagram>,
        is_high: bool,
    },
}

/// Conditions are tested before words, which keeps a choice among many words small.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Variable {
    Condition(usize),
    Word(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TestId(u32);
entity_impl!(TestId, "test");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Diagram {
    Leaf(u32),
    Test(TestId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Test {
    pub variable: Variable,
    pub clear: Diagram,
    pub set: Diagram,
}

/// What all the leaves of a diagram show.
#[derive(Clone, Copy)]
pub struct Summary {
    pub always_set: u32,
    pub ever_set: u32,
    /// The leaf that is reached if every variable is clear. It tells a value from its complement.
    pub first_leaf: u32,
    /// It tests only conditions, and so is a choice among constants.
    pub is_choice: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Default)]
pub struct Diagrams {
    atoms: FxHashMap<Atom, usize>,
    tests: PrimaryMap<TestId, (Test, Summary)>,
    interned: FxHashMap<Test, TestId>,
    applied: FxHashMap<(Logic, Diagram, Diagram), Diagram>,
}

impl Diagrams {
    /// Forms that are made from then on mean nothing.
    pub fn is_exhausted(&self) -> bool {
        self.applied.len() > MAX_WORK
    }

    pub fn atom_count(&self) -> usize {
        self.atoms.len()
    }

    fn number(&mut self, atom: Atom) -> usize {
        let next = self.atoms.len();
        *self.atoms.entry(atom).or_insert(next)
    }

    pub fn word(&mut self, atom: Atom, mask: u32) -> Diagram {
        let variable = Variable::Word(self.number(atom));
        self.make(Test { variable, clear: Diagram::Leaf(0), set: Diagram::Leaf(mask) })
    }

    pub fn condition(&mut self, atom: Atom) -> Diagram {
        let variable = Variable::Condition(self.number(atom));
        self.make(Test { variable, clear: Diagram::Leaf(0), set: Diagram::Leaf(u32::MAX) })
    }

    pub fn test(&self, diagram: Diagram) -> Option<Test> {
        let Diagram::Test(id) = diagram else { return None };
        let (test, _) = self.tests[id];
        Some(test)
    }

    pub fn summary(&self, diagram: Diagram) -> Summary {
        match diagram {
            Diagram::Leaf(bits) => Summary { always_set: bits, ever_set: bits, first_leaf: bits, is_choice: true },
            Diagram::Test(id) => {
                let (_, summary) = self.tests[id];
                summary
            }
        }
    }

    fn make(&mut self, test: Test) -> Diagram {
        if test.clear == test.set {
            return test.clear;
        }
        let (clear, set) = (self.summary(test.clear), self.summary(test.set));
        let summary = Summary {
            always_set: clear.always_set & set.always_set,
            ever_set: clear.ever_set | set.ever_set,
            first_leaf: clear.first_leaf,
            is_choice: clear.is_choice && set.is_choice && matches!(test.variable, Variable::Condition(_)),
        };
        Diagram::Test(*self.interned.entry(test).or_insert_with(|| self.tests.push((test, summary))))
    }

    pub fn apply(&mut self, logic: Logic, a: Diagram, b: Diagram) -> Diagram {
        use Diagram::Leaf;
        let (a, b) = (a.min(b), a.max(b));
        match (logic, a, b) {
            (Logic::And, Leaf(a), Leaf(b)) => return Leaf(a & b),
            (Logic::Or, Leaf(a), Leaf(b)) => return Leaf(a | b),
            (Logic::Xor, Leaf(a), Leaf(b)) => return Leaf(a ^ b),
            (Logic::And, Leaf(0), _) | (Logic::Or, Leaf(u32::MAX), _) => return a,
            (Logic::And, Leaf(u32::MAX), _) | (Logic::Or | Logic::Xor, Leaf(0), _) => return b,
            _ if self.is_exhausted() => return a,
            _ => {}
        }
        if let Some(&known) = self.applied.get(&(logic, a, b)) {
            return known;
        }
        let Some(variable) = [a, b].into_iter().filter_map(|it| Some(self.test(it)?.variable)).min() else { return a };
        let sides =
            |it| self.test(it).filter(|test| test.variable == variable).map_or([it; 2], |it| [it.clear, it.set]);
        let ([a_clear, a_set], [b_clear, b_set]) = (sides(a), sides(b));
        let (clear, set) = (self.apply(logic, a_clear, b_clear), self.apply(logic, a_set, b_set));
        let result = self.make(Test { variable, clear, set });
        self.applied.insert((logic, a, b), result);
        result
    }

    /// With a function applied to each leaf and, given a `bit`, each test of a word made a test of that bit of it.
    pub fn map(&mut self, root: Diagram, bit: Option<u32>, leaf: &dyn Fn(u32) -> u32) -> Diagram {
        self.map_once(root, bit, leaf, &mut FxHashMap::default())
    }

    fn map_once(
        &mut self,
        diagram: Diagram,
        bit: Option<u32>,
        leaf: &dyn Fn(u32) -> u32,
        done: &mut FxHashMap<Diagram, Diagram>,
    ) -> Diagram {
        let Some(test) = self.test(diagram) else { return Diagram::Leaf(leaf(self.summary(diagram).first_leaf)) };
        if let Some(&known) = done.get(&diagram) {
            return known;
        }
        let [clear, set] = [test.clear, test.set].map(|it| self.map_once(it, bit, leaf, done));
        let chooser = match (test.variable, bit) {
            (Variable::Word(_), Some(bit)) => self.condition(Atom::Bit(test.variable, bit)),
            (variable, _) => self.make(Test { variable, clear: Diagram::Leaf(0), set: Diagram::Leaf(u32::MAX) }),
        };
        let result = self.select(chooser, set, clear);
        done.insert(diagram, result);
        result
    }

    /// Bit by bit.
    pub fn select(&mut self, chooser: Diagram, set: Diagram, clear: Diagram) -> Diagram {
        let opposite = self.apply(Logic::Xor, chooser, Diagram::Leaf(u32::MAX));
        let (set, clear) = (self.apply(Logic::And, chooser, set), self.apply(Logic::And, opposite, clear));
        self.apply(Logic::Or, set, clear)
    }
}

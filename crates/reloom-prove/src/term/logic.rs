//! Propositions, as ordered binary decision diagrams over numbered tests.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::sum::id;

id!(
    /// What a diagram branches on. Later ones stand nearer the root, so adding a condition to a path costs one node.
    Test,
    "test"
);
id!(Decision, "decision");

/// Keeps the recursion over a diagram, which is as deep as it has tests, within a thread's stack.
const MOST_NESTED_TESTS: u32 = 4096;

/// A node, with a negation in its lowest bit. Equal propositions over the tests have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Prop(u32);

impl Prop {
    pub const TRUE: Self = Self(0);
    pub const FALSE: Self = Self(1);

    pub fn is_constant(self) -> bool {
        self.0 < 2
    }

    pub fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    /// Itself if `holds`, or else its negation.
    pub fn is(self, holds: bool) -> Self {
        Self(self.0 ^ u32::from(!holds))
    }
}

impl From<bool> for Prop {
    fn from(holds: bool) -> Self {
        Self::TRUE.is(holds)
    }
}

impl std::ops::Not for Prop {
    type Output = Self;

    fn not(self) -> Self {
        self.is(false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub test: Test,
    pub then: Prop,
    pub otherwise: Prop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    pub test: Test,
    pub holds: bool,
}

/// Steps of work, which stand in for time so that every run gives the same outcome.
pub struct Budget {
    pub spent: u64,
    pub limit: u64,
}

impl Budget {
    /// From here on results may be arbitrary, and nothing is proved.
    pub fn is_exhausted(&self) -> bool {
        self.spent >= self.limit
    }

    pub fn exhaust(&mut self) {
        self.spent = self.spent.max(self.limit);
    }
}

struct DecisionData {
    branch: Branch,
    /// The most decisions on a path from it.
    depth: u32,
}

pub struct Logic {
    /// `then` is never negated. The first node is a placeholder for the constants.
    nodes: PrimaryMap<Decision, DecisionData>,
    ids: FxHashMap<Branch, Prop>,
    chosen: FxHashMap<[Prop; 3], Prop>,
    restricted: FxHashMap<[Prop; 2], Prop>,
    forced: FxHashMap<Prop, Vec<Literal>>,
    pub budget: Budget,
}

impl Logic {
    pub fn new(limit: u64) -> Self {
        let placeholder = Branch { test: Test(0), then: Prop::TRUE, otherwise: Prop::TRUE };
        let (ids, chosen, restricted, forced) = Default::default();
        let nodes = PrimaryMap::from_iter([DecisionData { branch: placeholder, depth: 0 }]);
        Self { nodes, ids, chosen, restricted, forced, budget: Budget { spent: 0, limit } }
    }

    pub fn literal(&mut self, test: Test) -> Prop {
        self.node(test, Prop::TRUE, Prop::FALSE)
    }

    /// Its first decision, unless it is a constant.
    pub fn branch(&self, prop: Prop) -> Option<Branch> {
        let Branch { test, then, otherwise } = self.nodes[Decision(prop.0 >> 1)].branch;
        let keeps = !prop.is_negated();
        (!prop.is_constant()).then_some(Branch { test, then: then.is(keeps), otherwise: otherwise.is(keeps) })
    }

    fn node(&mut self, test: Test, then: Prop, otherwise: Prop) -> Prop {
        if then == otherwise {
            return then;
        }
        let keeps = !then.is_negated();
        let branch = Branch { test, then: then.is(keeps), otherwise: otherwise.is(keeps) };
        let depth = 1 + self.nodes[Decision(then.0 >> 1)].depth.max(self.nodes[Decision(otherwise.0 >> 1)].depth);
        if depth > MOST_NESTED_TESTS {
            self.budget.exhaust();
            return then;
        }
        self.ids.entry(branch).or_insert_with(|| Prop(self.nodes.push(DecisionData { branch, depth }).0 << 1)).is(keeps)
    }

    /// What it is where a test that is not below its root holds, and where that fails.
    fn split(&self, prop: Prop, test: Test) -> [Prop; 2] {
        self.branch(prop).filter(|it| it.test == test).map_or([prop; 2], |it| [it.then, it.otherwise])
    }

    fn root(&self, props: &[Prop]) -> Option<Test> {
        props.iter().filter_map(|&it| self.branch(it)).map(|it| it.test).max()
    }

    pub fn choose(&mut self, condition: Prop, then: Prop, otherwise: Prop) -> Prop {
        let settle = |arm: Prop, holds: bool| match arm {
            _ if arm == condition => holds.into(),
            _ if arm == !condition => (!holds).into(),
            _ => arm,
        };
        let (then, otherwise) = (settle(then, true), settle(otherwise, false));
        match (condition, then, otherwise) {
            (Prop::TRUE, ..) => return then,
            (Prop::FALSE, ..) => return otherwise,
            _ if then == otherwise || self.budget.is_exhausted() => return then,
            _ if then.is_constant() && otherwise.is_constant() => return condition.is(then == Prop::TRUE),
            _ => {}
        }
        let key = [condition, then, otherwise];
        if let Some(&known) = self.chosen.get(&key) {
            return known;
        }
        self.budget.spent += 1;
        let Some(test) = self.root(&key) else { return then };
        let [a, b, c] = key.map(|it| self.split(it, test));
        let [high, low] = [0, 1].map(|at| self.choose(a[at], b[at], c[at]));
        let result = self.node(test, high, low);
        self.chosen.insert(key, result);
        result
    }

    pub fn and(&mut self, a: Prop, b: Prop) -> Prop {
        self.choose(a.max(b), a.min(b), Prop::FALSE)
    }

    pub fn or(&mut self, a: Prop, b: Prop) -> Prop {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Prop, b: Prop) -> Prop {
        self.choose(a, !b, b)
    }

    /// Whatever the tests mean.
    pub fn implies(&mut self, a: Prop, b: Prop) -> bool {
        self.and(a, !b) == Prop::FALSE
    }

    /// A proposition that agrees with `prop` wherever `care` holds, and is mostly smaller: Coudert and Madre's.
    pub fn restrict(&mut self, prop: Prop, care: Prop) -> Prop {
        let (Some(own), Some(cared)) = (self.branch(prop), self.branch(care)) else { return prop };
        if prop == care || prop == !care || self.budget.is_exhausted() {
            return (prop == care).into();
        }
        if let Some(&known) = self.restricted.get(&[prop, care]) {
            return known;
        }
        self.budget.spent += 1;
        let result = match self.split(care, own.test) {
            _ if cared.test > own.test => {
                let either = self.or(cared.then, cared.otherwise);
                self.restrict(prop, either)
            }
            [Prop::FALSE, low] => self.restrict(own.otherwise, low),
            [high, Prop::FALSE] => self.restrict(own.then, high),
            [high, low] => {
                let (then, otherwise) = (self.restrict(own.then, high), self.restrict(own.otherwise, low));
                self.node(own.test, then, otherwise)
            }
        };
        self.restricted.insert([prop, care], result);
        result
    }

    /// Where `prop` holds for some outcome of the test.
    pub fn exists(&mut self, prop: Prop, test: Test) -> Prop {
        let [then, otherwise] = [true, false].map(|holds| self.given(prop, Literal { test, holds }));
        self.or(then, otherwise)
    }

    /// What is left of `prop` where the literal is true.
    pub fn given(&mut self, prop: Prop, literal: Literal) -> Prop {
        let care = self.literal(literal.test).is(literal.holds);
        self.restrict(prop, care)
    }

    /// The literals that hold wherever `prop` does.
    pub fn forced(&mut self, prop: Prop) -> Vec<Literal> {
        let Some(Branch { test, then, otherwise }) = self.branch(prop) else { return Vec::new() };
        if let Some(known) = self.forced.get(&prop) {
            return known.clone();
        }
        let mut literals = self.forced(if then == Prop::FALSE { otherwise } else { then });
        if then == Prop::FALSE || otherwise == Prop::FALSE {
            literals.push(Literal { test, holds: then != Prop::FALSE });
        } else if !literals.is_empty() {
            let others = self.forced(otherwise);
            literals.retain(|it| others.contains(it));
        }
        self.budget.spent += 1 + literals.len() as u64 / 8;
        self.forced.insert(prop, literals.clone());
        literals
    }

    /// Each test that it depends on, in order.
    pub fn tests(&mut self, prop: Prop) -> Vec<Test> {
        let (mut pending, mut seen, mut tests) = (vec![prop], rustc_hash::FxHashSet::default(), Vec::new());
        while let Some(next) = pending.pop() {
            if let Some(branch) = self.branch(next).filter(|_| seen.insert(next.0 >> 1)) {
                tests.push(branch.test);
                pending.extend([branch.then, branch.otherwise]);
            }
        }
        self.budget.spent += tests.len() as u64 / 4;
        tests.sort_unstable();
        tests.dedup();
        tests
    }

    pub fn evaluate(&self, mut prop: Prop, mut holds: impl FnMut(Test) -> bool) -> bool {
        while let Some(branch) = self.branch(prop) {
            prop = if holds(branch.test) { branch.then } else { branch.otherwise };
        }
        prop == Prop::TRUE
    }
}

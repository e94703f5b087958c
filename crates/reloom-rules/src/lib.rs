//! What is known of operations, for any DAG: peephole rules, ranges and known bits.
//!
//! The rules are data. [`simplify`] applies them, and a test has a solver prove the very same data.
//!
//! A rule is listed once for each type that it is used at. Of those that match a node, the first wins.

mod domain;
mod table;
mod term;

use std::sync::LazyLock;

use reloom_ir::{Op, Type, eval};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use crate::domain::{Range, possible_bits};
pub use crate::table::rules;
use crate::term::SLOTS;
pub use crate::term::{Form, Level, Rule, Shape, Term};

/// A hash-consed graph of values.
pub trait Dag {
    type Value: Copy + Eq;
    const LEVEL: Level;

    fn ty(&self, value: Self::Value) -> Type;
    /// Nothing for a value that no pure operation makes, such as a load.
    fn op(&self, value: Self::Value) -> Option<Op>;
    fn operands(&self, value: Self::Value) -> &[Self::Value];
    /// About how many tokens it prints as, if it is ever printed.
    fn size(&self, _: Self::Value) -> u32 {
        1
    }
    fn possible_bits(&self, value: Self::Value) -> u64;
    /// Simplifies the node, and interns what is left.
    fn make(&mut self, op: Op, ty: Type, operands: &[Self::Value]) -> Self::Value;
}

/// By the operation at the root, its type and its first operand's.
type Index = FxHashMap<(Level, Op, Type, Type), Vec<Rule>>;

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for rule in rules() {
        let Form::Apply(op, [first, ..]) = rule.pattern.form else { unreachable!("a pattern has operands") };
        rule.levels
            .iter()
            .for_each(|&level| index.entry((level, op, rule.pattern.ty, first.ty)).or_default().push(rule));
    }
    index
});

/// A simpler value that equals the node, if a rule gives one.
pub fn simplify<D: Dag>(dag: &mut D, op: Op, ty: Type, operands: &[D::Value]) -> Option<D::Value> {
    let rules = INDEX.get(&(D::LEVEL, op, ty, dag.ty(*operands.first()?)))?;
    rules.iter().find_map(|rule| {
        let mut bindings = Bindings([None; SLOTS]);
        let applies = bindings.match_all(dag, rule.pattern.operands(), operands) && bindings.satisfy(dag, rule);
        applies.then(|| bindings.build(dag, rule.result))
    })
}

struct Bindings<V>([Option<V>; SLOTS]);

impl<V: Copy + Eq> Bindings<V> {
    /// From the right, where the constants are that turn most rules away.
    fn match_all(&mut self, dag: &impl Dag<Value = V>, terms: &[Term], values: &[V]) -> bool {
        terms.iter().zip(values).rev().all(|(term, &value)| match term.form {
            Form::Apply(op, operands) => {
                dag.op(value) == Some(op)
                    && dag.ty(value) == term.ty
                    && self.match_all(dag, operands, dag.operands(value))
            }
            Form::PossibleBits(_) => false,
            Form::Constant(_) if !matches!(dag.op(value), Some(Op::Constant(_))) => false,
            Form::Any(slot) | Form::Constant(slot) => {
                *self.0[slot].get_or_insert(value) == value && dag.ty(value) == term.ty
            }
        })
    }

    fn satisfy(&self, dag: &mut impl Dag<Value = V>, rule: &Rule) -> bool {
        let shape =
            |value: Option<V>| value.map_or(Shape::default(), |it| Shape { op: dag.op(it), size: dag.size(it) });
        rule.condition.is_none_or(|it| self.evaluate(dag, it) == Some(1))
            && rule.pays.is_none_or(|pays| pays(self.0.map(shape)))
            && rule.equal.is_none_or(|[a, b]| self.build(dag, a) == self.build(dag, b))
    }

    /// Nothing unless the term is made of constants.
    fn evaluate(&self, dag: &impl Dag<Value = V>, term: Term) -> Option<u64> {
        let (op, operands) = match term.form {
            Form::Any(_) => return None,
            Form::PossibleBits(slot) => return Some(dag.possible_bits(self.0[slot]?)),
            Form::Constant(slot) => (dag.op(self.0[slot]?)?, &[][..]),
            Form::Apply(Op::Undefined, _) => return None,
            Form::Apply(op, operands) => (op, operands),
        };
        let mut bits = [0; 3];
        for (slot, &operand) in bits.iter_mut().zip(operands) {
            *slot = self.evaluate(dag, operand)?;
        }
        eval::eval(op, term.ty, operands.first().map_or(term.ty, |it| it.ty), bits)
    }

    fn build(&self, dag: &mut impl Dag<Value = V>, term: Term) -> V {
        match (term.form, self.evaluate(dag, term)) {
            (Form::Any(slot) | Form::Constant(slot), _) => self.0[slot].expect("a rule's pattern binds its variables"),
            (_, Some(bits)) => dag.make(Op::Constant(bits), term.ty, &[]),
            (Form::PossibleBits(_), None) => unreachable!("a rule's pattern binds its variables"),
            (Form::Apply(op, operands), None) => {
                let operands: SmallVec<[V; 3]> = operands.iter().map(|&it| self.build(dag, it)).collect();
                dag.make(op, term.ty, &operands)
            }
        }
    }
}

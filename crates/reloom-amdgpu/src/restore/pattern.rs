//! Matches a value against a fixed sequence, written as `name = operation operand ...` with `;` between.
//!
//! The last name is the value. A name that nothing defines stands for anything, but always for the same thing. An
//! operand may also be a number, or a name with a `-` before it.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Approximation, FloatRelation, Op, Relation, Rounding, Sign, Type, eval};

use crate::listing::integer;
use crate::values::Own;

#[derive(Clone)]
pub struct Match {
    sequence: &'static str,
    bound: Vec<(&'static str, Id)>,
}

/// Whether the node is this operation, and then whether its first two operands commute.
fn is_operation(node: &Node, name: &str) -> Option<bool> {
    let ordered = |relation| Kind::Op(Op::FCompare(FloatRelation { relation, unordered: false }));
    let (is_same, commutes) = match (name, node.kind) {
        ("fma", Kind::Op(Op::Fma(_))) | ("fmul", Kind::Op(Op::FMul(_))) => (true, true),
        ("add", Kind::Op(Op::Add)) => (true, true),
        ("fdiv", Kind::Op(Op::FDiv(_))) | ("fsqrt", Kind::Op(Op::FSqrt(_))) | ("select", Kind::Op(Op::Select)) => {
            (true, false)
        }
        ("rcp", Kind::Op(Op::Approximate { function, .. })) => (function == Approximation::Reciprocal, false),
        ("sqrt", Kind::Op(Op::Approximate { function, .. })) => (function == Approximation::Sqrt, false),
        ("float", Kind::Op(op)) => {
            (op == Op::IntToFloat(Sign::Unsigned, Rounding::Nearest) && node.ty == Type::F32, false)
        }
        ("whole", Kind::Op(op)) => (op == Op::FloatToInt(Sign::Unsigned, Rounding::Zero), false),
        ("lt", kind) => (kind == ordered(Relation::Lt), false),
        ("le", kind) => (kind == ordered(Relation::Le), false),
        ("gt", kind) => (kind == ordered(Relation::Gt), false),
        ("scale", kind) => (kind == Own::DivisionScale.kind(), false),
        ("flag", kind) => (kind == Own::DivisionFlag.kind(), false),
        ("fmas", kind) => (kind == Own::DivisionFma.kind(), true),
        ("class", kind) => (kind == Own::Class.kind(), false),
        ("ldexp", kind) => (kind == Own::Ldexp.kind(), false),
        _ => (false, false),
    };
    is_same.then_some(commutes)
}

impl Match {
    pub fn of(dag: &Dag, sequence: &'static str, node: &Node) -> Option<Self> {
        let (_, definition) = sequence.rsplit_once('=')?;
        Self { sequence, bound: Vec::new() }.definition(dag, definition, node)
    }

    pub fn get(&self, name: &str) -> Option<Id> {
        self.bound.iter().find_map(|&(known, id)| (known == name).then_some(id))
    }

    fn definition(self, dag: &Dag, definition: &'static str, node: &Node) -> Option<Self> {
        let mut words = definition.split_whitespace();
        let commutes = is_operation(node, words.next()?)?;
        [false, true].into_iter().filter(|&swaps| commutes || !swaps).find_map(|swaps| {
            let mut operands = node.slots;
            if swaps {
                operands.swap(0, 1);
            }
            words
                .clone()
                .zip(operands)
                .try_fold(self.clone(), |found, (word, id)| found.operand(dag, word, id, node.from))
        })
    }

    fn operand(mut self, dag: &Dag, word: &'static str, id: Id, ty: Type) -> Option<Self> {
        let float = || word.parse().ok().filter(|_| word.contains('.')).map(|it| eval::from_f64(ty, it));
        if let Some(bits) = integer(word).map(|it| it as u64).or_else(float) {
            return dag.is(id, bits).then_some(self);
        }
        if let Some(name) = word.strip_prefix('-') {
            return dag.as_op(id, Op::FNeg).and_then(|[value]| self.operand(dag, name, value, ty));
        }
        if let Some(known) = self.get(word) {
            return (known == id).then_some(self);
        }
        self.bound.push((word, id));
        match self.sequence.split(';').filter_map(|it| it.split_once('=')).find(|(name, _)| name.trim() == word) {
            Some((_, definition)) => self.definition(dag, definition, &dag[id]),
            None => Some(self),
        }
    }
}

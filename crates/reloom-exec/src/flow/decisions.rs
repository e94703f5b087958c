//! The comparisons and clamps that only rare inputs may turn, and the constants that they look for.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use reloom_ir::graph::Value;
use reloom_ir::{FunctionId, Op, Relation, Sign, Type, eval};

use super::{Flow, Node, Source};

/// Ids, sizes and counters equal smaller constants in the ordinary course of things.
const LEAST_RARE_COUNT: i64 = 1023;
/// How many operations back from a test against zero its mask or its modulus may be.
const MASK_DEPTH: u32 = 2;

/// What a decision is known by: in its unrolled copies, and in another kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Decision {
    pub is_float: bool,
    /// It limits a loop that counts from a constant, or it is a large limit on any count.
    pub is_limit: bool,
    /// The bits of what it compares with, or of its mask if that is zero.
    pub constant: Option<i64>,
}

impl Decision {
    pub fn has_large_constant(self) -> bool {
        self.constant.is_some_and(|it| it.unsigned_abs() >= LEAST_RARE_COUNT.unsigned_abs())
    }

    /// Compilers turn `x <= 7` into `x < 8`, and `x == 7` into `x + -7 == 0`.
    pub fn resembles(self, other: Self) -> bool {
        let are_close = match (self.constant, other.constant) {
            (Some(own), Some(other)) => own.unsigned_abs().abs_diff(other.unsigned_abs()) <= 1,
            (own, other) => own == other,
        };
        self.is_float == other.is_float && are_close
    }
}

fn decides(op: Op) -> bool {
    matches!(op, Op::Compare(..) | Op::FCompare(_) | Op::Min(_) | Op::Max(_) | Op::FMin(_) | Op::FMax(_))
}

impl Flow {
    /// For each node, the decision that it makes on data, on a hash, or on one large value of a counter.
    pub(super) fn find_decisions(&self) -> Vec<Option<Decision>> {
        let is_data = self.solve(false, |node, facts| match &self.sources[node] {
            Source::Op(Op::Constant(_), _) => false,
            _ if self.types[node].is_float() => true,
            Source::Op(Op::Xor, operands) if operands.iter().all(|&it| self.constant(it).is_none()) => {
                self.types[node] != Type::Bool
            }
            Source::Op(_, operands) => operands.iter().any(|&it| facts[it]),
            Source::Merge(inputs) => inputs.iter().any(|&it| facts[it]),
            Source::Loaded | Source::Opaque => true,
        });
        let decision = |(node, source): (Node, &Source)| {
            let Source::Op(op, operands) = source else { return None };
            if !decides(*op) {
                return None;
            }
            let (is_float, constant) =
                (self.types[operands[0]].is_float(), self.telling_constant(operands, MASK_DEPTH));
            let is_equality = matches!(op, Op::Compare(Relation::Eq | Relation::Ne, _));
            let is_rare_count = is_equality && constant >= Some(LEAST_RARE_COUNT);
            // `x < 0x80000000u` is another spelling of `x >= 0`.
            let largest = (self.types[operands[0]].mask() >> 1) as i64;
            let may_test_sign = !is_equality && matches!(op, Op::Compare(_, Sign::Unsigned));
            let constant = constant.map(|it| if may_test_sign && (it == largest || it == !largest) { 0 } else { it });
            // `|x| <= INFINITY` is another spelling of `x == x`.
            let tests_nan =
                matches!(op, Op::FCompare(it) if it.relation == if it.unordered { Relation::Gt } else { Relation::Le });
            let is_infinity = |&bits: &i64| eval::to_f64(self.types[operands[0]], bits as u64) == f64::INFINITY;
            let constant = constant.filter(|it| !(tests_nan && is_infinity(it)));
            let is_large = constant >= Some(LEAST_RARE_COUNT) && !is_data[node];
            let is_counter = |&it: &Node| self.is_plain_counter(it) || is_large && self.is_merged(self.before_step(it));
            let is_limit = constant > Some(1) && operands.iter().any(is_counter);
            (is_data[node] || is_rare_count || is_limit).then_some(Decision { is_float, is_limit, constant })
        };
        self.sources.iter().enumerate().map(decision).collect()
    }

    /// Whether it is a variable that starts from a constant and steps by another, or that variable's next value.
    fn is_plain_counter(&self, node: Node) -> bool {
        let counter = self.before_step(node);
        let Source::Merge(inputs) = &self.sources[counter] else { return false };
        let is_next = |&input: &Node| input != counter && self.before_step(input) == counter;
        inputs.iter().all(|it| self.constant(*it).is_some() || is_next(it)) && inputs.iter().any(is_next)
    }

    /// Without any constant that is added to it last.
    fn before_step(&self, node: Node) -> Node {
        match &self.sources[node] {
            Source::Op(Op::Add, operands) if self.constant(operands[1]).is_some() => operands[0],
            _ => node,
        }
    }

    fn telling_constant(&self, operands: &[Node], depth: u32) -> Option<i64> {
        let own = operands.iter().find_map(|&it| Some(self.types[it].as_integer().signed(self.constant(it)?)));
        if depth == 0 || own.is_some_and(|it| it.unsigned_abs() > 1) || own.is_none() && depth == MASK_DEPTH {
            return own;
        }
        let inner = operands.iter().find_map(|&it| match &self.sources[it] {
            Source::Op(op, operands) if *op != Op::Select && !self.types[it].is_float() => {
                self.telling_constant(operands, depth - 1)
            }
            _ => None,
        });
        // A test of a few bits is not rare, and has many spellings.
        let is_wide = |size: u64| size >= LEAST_RARE_COUNT.unsigned_abs() && !size.is_power_of_two();
        inner.filter(|it| is_wide(it.unsigned_abs())).or(own)
    }

    /// The value at which an atomic increment or decrement starts again, if only a long launch would count so far.
    pub fn far_wrap(&self, function: FunctionId, limit: Value) -> Option<u64> {
        let limit = self.constant(self.first_nodes[&function] + limit.index())?;
        (LEAST_RARE_COUNT as u64..u32::MAX.into()).contains(&limit).then_some(limit)
    }

    /// The width and the bits of each constant that a compared variable starts from or may be set to, as a running
    /// maximum starts from the least float.
    pub fn sentinels(&self) -> BTreeSet<(u32, u64)> {
        let mut pending: Vec<Node> = Vec::new();
        for source in &self.sources {
            if let Source::Op(op, operands) = source
                && decides(*op)
            {
                pending
                    .extend(operands.iter().filter(|&&it| self.constant(it).is_none() || !self.types[it].is_float()));
            }
        }
        let (mut found, mut is_seen) = (BTreeSet::new(), vec![false; self.sources.len()]);
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut is_seen[node], true) {
                continue;
            }
            match &self.sources[node] {
                Source::Op(Op::Constant(bits), _) => _ = found.insert((self.types[node].bits(), *bits)),
                Source::Op(Op::Bitcast, operands) => pending.push(operands[0]),
                Source::Op(Op::Select, operands) => pending.extend(&operands[1..]),
                Source::Merge(inputs) => pending.extend(inputs),
                _ => {}
            }
        }
        found
    }

    /// The widths of the floats that are summed from one trip of a loop to the next.
    pub fn accumulators(&self) -> BTreeSet<u32> {
        let width = |source: &Source| match source {
            Source::Op(Op::FAdd(_) | Op::FSub(_) | Op::Fma(_), operands) => {
                operands.iter().find(|&&it| self.is_merged(it)).map(|&it| self.types[it].bits())
            }
            _ => None,
        };
        self.sources.iter().filter_map(width).collect()
    }

    fn is_merged(&self, node: Node) -> bool {
        match &self.sources[node] {
            Source::Op(Op::Bitcast, operands) => self.is_merged(operands[0]),
            source => matches!(source, Source::Merge(_)),
        }
    }
}

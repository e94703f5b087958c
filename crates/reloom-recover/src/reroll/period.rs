//! Finds the period of an unrolled recurrence in a graph of expressions: what each node was one iteration earlier.

use std::collections::BinaryHeap;

use reloom_analysis::{Code, ExprMap, ExprSet, commutes};
use reloom_ir::tree::{Expr, Kind, Operands};
use reloom_ir::{Op, Type};

use super::shape::hash;

/// How many levels of operands tell which way round those of a commutative operation correspond.
const LIKENESS_DEPTH: u32 = 3;
/// A node with more users is an invariant, and no way up to the rest of an iteration.
const MOST_USERS: usize = 16;

/// What may differ freely between iterations: an index, a constant, or a variable that could be an array's element.
pub(super) fn is_leaf(code: &mut Code, expr: Expr) -> bool {
    let base = code.with_constant(expr, Op::Add).map_or(expr, |(base, _)| base);
    let is_lane = matches!(code[expr].kind, Kind::Lane(_)) && code[code[expr].operands[0]].operands.is_empty();
    // Sizes and strides in a struct are arrays, so the arithmetic on them may be a recurrence.
    let is_plain =
        !code.summary(base).has_field || matches!(code[base].kind, Kind::Load(_)) || code.ty(base) == Type::Bool;
    code[expr].operands.is_empty() || is_lane || is_plain && code.is_index_like(base)
}

/// Equal for nodes that are alike down to some depth.
pub(super) fn likeness(code: &mut Code, expr: Expr, depth: u32) -> u64 {
    let node = code[expr].clone();
    if depth == 0 || is_leaf(code, expr) {
        return hash(node.ty);
    }
    let multiplier = multiplier(code, expr);
    let mut operands: smallvec::SmallVec<[u64; 4]> =
        node.operands.iter().map(|&it| likeness(code, it, depth - 1)).collect();
    if commutes(node.kind) {
        operands[..2].sort_unstable();
    }
    hash((node.kind, node.ty, operands, multiplier))
}

/// What data is multiplied by tells one half of a round from the other, and does not step.
fn multiplier(code: &Code, expr: Expr) -> Option<u64> {
    let op @ (Op::Mul | Op::MulHigh(_)) = code.op_of(expr)? else { return None };
    code.with_constant(expr, op).map(|(_, factor)| factor).filter(|it| !it.is_power_of_two())
}

#[derive(Default)]
pub(super) struct Period {
    /// What stood in the node's place one iteration earlier. An invariant stands in its own.
    earlier: ExprMap<Expr>,
    /// The other way round.
    later: ExprMap<Expr>,
    /// The nodes that are computed as their earlier ones are.
    copies: ExprSet,
    /// Those copies whose first two operands are the other way round.
    swapped: ExprSet,
}

impl Period {
    /// What follows from `previous` being `seed` one iteration earlier.
    pub fn below(code: &mut Code, seed: Expr, previous: Expr) -> Self {
        let mut this = Self::default();
        this.descend(code, seed, previous);
        this
    }

    pub fn size(&self) -> usize {
        self.earlier.len()
    }

    /// Whether some copy's earlier one is a copy too.
    pub fn repeats(&self) -> bool {
        self.copies.keys().any(|it| self.copies.contains(self.earlier[it]))
    }

    pub fn earlier(&self, node: Expr) -> Option<Expr> {
        self.earlier.get(node).copied()
    }

    pub fn later(&self, node: Expr) -> Option<Expr> {
        self.later.get(node).copied()
    }

    pub fn is_invariant(&self, node: Expr) -> bool {
        self.earlier(node) == Some(node)
    }

    /// The node and its earlier copies, each with whether its operands are the other way round from the node's.
    pub fn orbit(&self, node: Expr) -> impl Iterator<Item = (Expr, bool)> {
        std::iter::successors(Some((node, false)), |&(node, is_swapped)| {
            self.copies.contains(node).then(|| (self.earlier[node], is_swapped != self.swapped.contains(node)))
        })
    }

    /// The copies that have no later one, in order.
    pub fn last_iteration(&self) -> Vec<Expr> {
        let mut nodes: Vec<Expr> = self.copies.keys().filter(|&it| !self.later.contains(it)).collect();
        nodes.sort_unstable();
        nodes
    }

    /// Takes in the nodes that the seed does not depend on. `nodes` are in order.
    pub fn widen(&mut self, code: &mut Code, nodes: &[Expr], users: &ExprMap<Vec<Expr>>) {
        for &node in nodes {
            let moves = |it: &Expr| self.earlier(*it).filter(|earlier| earlier != it);
            let Some(operand) = code[node].operands.iter().find_map(moves).filter(|_| !self.earlier.contains(node))
            else {
                continue;
            };
            let others = users.get(operand).filter(|it| it.len() <= MOST_USERS).map_or(&[][..], |it| it);
            let is_earlier = |&&it: &&Expr| {
                it != node
                    && !self.later.contains(it)
                    && likeness(code, it, 2) == likeness(code, node, 2)
                    && self.pairing(code, node, it).is_some()
            };
            if let Some(&previous) = others.iter().find(is_earlier) {
                self.descend(code, node, previous);
            }
        }
    }

    /// From the top, so that where two pairs disagree the later iteration wins.
    fn descend(&mut self, code: &mut Code, seed: Expr, previous: Expr) {
        let mut pending = BinaryHeap::from([seed]);
        self.relate(seed, previous);
        while let Some(node) = pending.pop() {
            let previous = self.earlier[node];
            // Nodes that change places with each other are no iterations.
            let is_cycle = self.orbit(previous).any(|(it, _)| it == node);
            let Some(theirs) = self.pairing(code, node, previous).filter(|_| !is_cycle) else { continue };
            self.copies.add(node);
            if theirs != code[previous].operands {
                self.swapped.add(node);
            }
            for (own, other) in code[node].operands.clone().into_iter().zip(theirs) {
                if !self.earlier.contains(own) && !is_leaf(code, own) {
                    self.relate(own, other);
                    pending.extend((own != other).then_some(own));
                }
            }
        }
    }

    fn relate(&mut self, node: Expr, previous: Expr) {
        self.earlier.insert(node, previous);
        if node != previous {
            self.later.get_or_insert(previous, node);
        }
    }

    /// The operands of `previous` in the order of the node's, if nothing known speaks against that.
    fn pairing(&self, code: &mut Code, node: Expr, previous: Expr) -> Option<Operands> {
        let (own, other) = (code[node].clone(), code[previous].clone());
        if (own.kind, own.ty, own.operands.len()) != (other.kind, other.ty, other.operands.len())
            || is_leaf(code, previous)
            || multiplier(code, node) != multiplier(code, previous)
        {
            return None;
        }
        if !commutes(own.kind) {
            return self.is_possible(code, &own.operands, &other.operands).then_some(other.operands);
        }
        let mut crossed = other.operands.clone();
        crossed.swap(0, 1);
        match [&other.operands, &crossed].map(|it| self.is_possible(code, &own.operands, it)) {
            [true, true]
                if self.agreement(code, &own.operands, &crossed)
                    > self.agreement(code, &own.operands, &other.operands) =>
            {
                Some(crossed)
            }
            [true, _] => Some(other.operands),
            [false, is_crossed] => is_crossed.then_some(crossed),
        }
    }

    fn is_possible(&self, code: &mut Code, own: &[Expr], theirs: &[Expr]) -> bool {
        own.iter().zip(theirs).enumerate().all(|(at, (&a, &b))| {
            let fits = match self.earlier(a) {
                Some(known) => known == b,
                None if is_leaf(code, a) => is_leaf(code, b),
                None => own[..at].iter().zip(theirs).all(|(&x, &y)| x != a || y == b),
            };
            fits && code.ty(a) == code.ty(b) && code.lanes(a) == code.lanes(b)
        })
    }

    /// How well the first two operands correspond.
    fn agreement(&self, code: &mut Code, own: &[Expr], theirs: &[Expr]) -> usize {
        let each = |(&a, &b): (&Expr, &Expr)| {
            let depths = (1..=LIKENESS_DEPTH).take_while(|&depth| likeness(code, a, depth) == likeness(code, b, depth));
            depths.count() + usize::from(a == b || self.earlier.contains(a))
        };
        own.iter().zip(theirs).take(2).map(each).sum()
    }
}

//! Nests blocks by the dominator tree, so that every jump that remains goes forwards and outwards.
//!
//! A block with one predecessor goes inside that predecessor's branch; any other follows its dominator, or the loop
//! that its dominator is in. Flow with a loop that has two entries keeps its `goto`s.

use cranelift_entity::{EntityRef, SecondaryMap};
use reloom_analysis::{Code, branch};
use reloom_ir::graph::{Block, Dominators, Graph};
use reloom_ir::tree::{Case, Label, Loop, Statement, StatementKind};

use super::gotos::{self, MOST_NESTED_EXITS};
use super::{Edge, Exit, Flow};

/// The passes' cost grows with the square of the depth.
pub(super) const MAX_NESTING: usize = 1024;
/// More statements than this before a `break` read better after the loop.
const LONGEST_SIDE_EXIT: usize = 8;

/// `None` if they would nest too deeply.
pub(super) fn structure(code: &mut Code, flow: Flow) -> Option<Vec<Statement>> {
    let dominators = flow.dominators();
    let goes_back = |from: Block, to: Block| dominators.rank(to) <= dominators.rank(from);
    let is_reducible = dominators.order.iter().all(|&to| {
        dominators.predecessors[to].iter().all(|&from| !goes_back(from, to) || dominators.dominates(to, from))
    });
    let end = Label::new(flow.blocks.len() * 2);
    let (header, outer, inlined, followers, after_loop) = Default::default();
    let mut nester =
        Nester { flow, dominators: &dominators, header, outer, inlined, followers, after_loop, end, is_reducible };
    let mut statements = Vec::new();
    if is_reducible {
        nester.find_loops()?;
        nester.place_blocks();
        nester.block(Graph::ENTRY, 0, &mut statements)?;
        statements.push(StatementKind::Label(end).into());
        gotos::eliminate(code, &mut statements, Some(StatementKind::Return(Vec::new())));
    } else {
        code.count("irreducible flow");
        for &block in &dominators.order {
            statements.push(StatementKind::Label(Label::new(block.index())).into());
            nester.contents(block, 0, &mut statements)?;
        }
        gotos::drop_needless(&mut statements);
    }
    Some(statements)
}

struct Nester<'a> {
    flow: Flow,
    dominators: &'a Dominators,
    /// The header of the innermost loop that each block is in.
    header: SecondaryMap<Block, Option<Block>>,
    /// The header of the loop around each loop.
    outer: SecondaryMap<Block, Option<Block>>,
    inlined: SecondaryMap<Block, bool>,
    followers: SecondaryMap<Block, Vec<Block>>,
    after_loop: SecondaryMap<Block, Vec<Block>>,
    /// Where a function with no results returns.
    end: Label,
    is_reducible: bool,
}

impl Nester<'_> {
    fn find_loops(&mut self) -> Option<()> {
        let dominators = self.dominators;
        for &head in dominators.order.iter().rev() {
            let mut pending: Vec<Block> = dominators.predecessors[head].clone();
            pending.retain(|&from| dominators.dominates(head, from));
            if !pending.is_empty() {
                self.header[head] = Some(head);
            }
            while let Some(block) = pending.pop() {
                let member = self.loops_around(block).take(MAX_NESTING).last();
                if member.is_some_and(|it| self.outer[it].is_some()) {
                    return None;
                }
                match member {
                    Some(outermost) if outermost == head => continue,
                    Some(outermost) => self.outer[outermost] = Some(head),
                    None => self.header[block] = Some(head),
                }
                pending.extend(&dominators.predecessors[member.unwrap_or(block)]);
            }
        }
        Some(())
    }

    /// Innermost first.
    fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.header[block], |&head| self.outer[head])
    }

    fn place_blocks(&mut self) {
        let dominators = self.dominators;
        for &block in &dominators.order[1..] {
            let parent = dominators.parent(block);
            let entries = dominators.predecessors[block].iter().filter(|&&from| !dominators.dominates(block, from));
            let has_one_entry = entries.count() == 1;
            let left =
                self.loops_around(parent).take_while(|&head| self.loops_around(block).all(|it| it != head)).last();
            match left {
                _ if self.only_returns(block) && left.is_none() => self.inlined[block] = true,
                Some(head) if !has_one_entry || !self.is_side_exit(head, parent, block) => {
                    self.after_loop[head].push(block)
                }
                _ if has_one_entry => self.inlined[block] = true,
                _ => self.followers[parent].push(block),
            }
        }
    }

    fn only_returns(&self, block: Block) -> bool {
        let block = &self.flow.blocks[block];
        block.statements.is_empty() && matches!(block.exit, Exit::Return(_))
    }

    /// Whether `block` is the few statements before a `break` or an early `return`, rather than what follows the loop.
    fn is_side_exit(&self, head: Block, from: Block, block: Block) -> bool {
        let ends_iteration = |it: Block| self.flow.blocks[it].edges.iter().any(|edge| edge.target == head);
        let leaves = |it: Block| self.flow.blocks[it].edges.len() > 1 && it != from;
        let latches =
            || self.dominators.predecessors[head].iter().copied().filter(|&it| self.dominators.dominates(head, it));
        let is_main_exit = !latches().any(leaves) && from == head || ends_iteration(from);
        let data = &self.flow.blocks[block];
        let is_convergent =
            |it: &Statement| matches!(&it.kind, StatementKind::Effect { effect, .. } if effect.is_convergent());
        !is_main_exit
            && self.dominators.children[block].is_empty()
            && data.statements.len() <= LONGEST_SIDE_EXIT
            && !data.statements.iter().any(is_convergent)
    }

    fn next_iteration(&self, head: Block) -> Label {
        Label::new(self.flow.blocks.len() + head.index())
    }

    /// A block and all that it dominates.
    fn block(&mut self, block: Block, depth: usize, out: &mut Vec<Statement>) -> Option<()> {
        if depth > MAX_NESTING {
            return None;
        }
        let mut pending = vec![(block, false)];
        while let Some((block, is_labelled)) = pending.pop() {
            if is_labelled {
                out.push(StatementKind::Label(Label::new(block.index())).into());
            }
            let followers = std::mem::take(&mut self.followers[block]);
            if self.header[block] == Some(block) {
                let mut body = Vec::new();
                self.contents(block, depth + 1, &mut body)?;
                for follower in followers {
                    body.push(StatementKind::Label(Label::new(follower.index())).into());
                    self.block(follower, depth + 1, &mut body)?;
                }
                body.push(StatementKind::Label(self.next_iteration(block)).into());
                out.push(StatementKind::Loop(Box::new(Loop { body, ..Loop::default() })).into());
                pending.extend(self.after_loop[block].iter().rev().map(|&it| (it, true)));
            } else {
                self.contents(block, depth, out)?;
                pending.extend(followers.into_iter().rev().map(|it| (it, true)));
            }
        }
        Some(())
    }

    fn contents(&mut self, block: Block, depth: usize, out: &mut Vec<Statement>) -> Option<()> {
        out.append(&mut self.flow.blocks[block].statements);
        let data = self.flow.blocks[block].clone();
        let mut edges = data.edges;
        // Each early exit from an unrolled loop would add a level.
        let is_common_exit = |it: &Edge| self.dominators.predecessors[it.target].len() > MOST_NESTED_EXITS;
        if let (Exit::Branch(condition), Some(at)) = (&data.exit, edges.iter().position(is_common_exit)) {
            let mut arms = [Vec::new(), Vec::new()];
            arms[at] = self.edge(block, depth + 1, edges.remove(at))?;
            let [then, otherwise] = arms;
            out.push(branch(*condition, then, otherwise, data.lines));
            return self.follow(block, depth, edges.remove(0), out);
        }
        let depth = depth + usize::from(data.exit != Exit::Jump);
        let mut arms: Vec<_> = edges.into_iter().map(|edge| self.edge(block, depth, edge)).collect::<Option<_>>()?;
        let last = arms.pop().unwrap_or_default();
        let kind = match data.exit {
            Exit::Jump => {
                out.extend(last);
                return Some(());
            }
            Exit::Branch(condition) => StatementKind::If { condition, then: arms.remove(0), otherwise: last },
            Exit::Return(values) if values.is_empty() && self.is_reducible => StatementKind::Goto(self.end),
            Exit::Return(values) => StatementKind::Return(values),
            Exit::Switch(value, values) => {
                let cases = values.into_iter().zip(arms).map(|(values, body)| Case { values, body }).collect();
                StatementKind::Switch { value, cases, default: last }
            }
        };
        out.push(Statement { kind, lines: data.lines });
        Some(())
    }

    fn edge(&mut self, from: Block, depth: usize, edge: Edge) -> Option<Vec<Statement>> {
        let mut out = Vec::new();
        self.follow(from, depth, edge, &mut out).map(|()| out)
    }

    fn follow(
        &mut self,
        from: Block,
        depth: usize,
        Edge { target, assigns }: Edge,
        out: &mut Vec<Statement>,
    ) -> Option<()> {
        if !assigns.is_empty() {
            out.push(StatementKind::Assign(assigns).into());
        }
        if self.is_reducible && self.dominators.dominates(target, from) {
            out.push(StatementKind::Goto(self.next_iteration(target)).into());
        } else if self.inlined[target] {
            self.block(target, depth, out)?;
        } else {
            out.push(StatementKind::Goto(Label::new(target.index())).into());
        }
        Some(())
    }
}

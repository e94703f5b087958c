//! Finds code that needs the lanes of a warp to make progress apart, which those of an AMD wave cannot.
//!
//! A wave runs the sides of a branch one after the other, each as far as where they join. So lanes on one side can wait
//! for nothing that the others have yet to do: not for a barrier, a collective, a flag or a lock.

mod convergence;
mod divergence;
mod groups;
mod shape;
mod waits;

use std::cell::{OnceCell, RefCell};
use std::mem::discriminant;

use reloom_ir::graph::{self, Block, Instruction, Module, Value};
use reloom_ir::{Arrival, BarrierKind, Diagnostic, Effect, FunctionId, Space};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::convergence::Convergence;
pub(super) use self::divergence::Blocks;
use self::divergence::partings;
pub(super) use self::shape::Shape;
use self::shape::effect;
use self::waits::Wait;
use crate::resources::functions;

const HELP: &str = "the lanes of an AMD wave run in step; `decompile --to cuda` gives source to restructure";
/// The most values that a kernel may have with its calls inlined.
const MAX_VALUES: usize = 4_000_000;

/// Why the kernel might hang or differ if the lanes of a warp run in step, or with 64 lanes if two warps do.
pub(crate) fn hazard(module: &Module, kernel: FunctionId, lanes: u32, blocks: Blocks) -> Option<Diagnostic> {
    let graphs = functions(module, kernel).filter_map(|id| module.functions[id].body.defined());
    let may_wait = |it: &Instruction| {
        is_meeting(it, lanes) || effect(it).and_then(Effect::access).is_some_and(|it| it.is_strong())
    };
    if !graphs.flat_map(|graph| graph.instructions()).any(may_wait) {
        return None;
    }
    let interface = &module.functions[kernel].interface;
    let body = |id: FunctionId| module.functions[id].body.defined();
    let Some(graph) = body(kernel).and_then(|own| graph::inlined(kernel, own, body, MAX_VALUES)) else {
        let message =
            format!("with its calls, this kernel is past the limit of {MAX_VALUES} values for checking its waits");
        return Some(Diagnostic::at_line(interface.line, message));
    };
    let shape = Shape::of(&graph);
    let waits = waits::find(&shape);
    let (whole, sizes) = (partings(&shape, interface, lanes, blocks), RefCell::new(FxHashMap::default()));
    let of_groups: [OnceCell<Vec<Block>>; 5] = Default::default();
    let hazard = whole.branches.iter().find_map(|&branch| {
        let parts_members = |meeting: &Instruction| match effect(meeting) {
            // A lone lane has to meet its own warp there, whose other lanes go where the second warp's do.
            Some(Effect::Barrier(_, arrival)) => *arrival == Arrival::Unaligned || !whole.single.contains(&branch),
            _ => {
                let mask = shape.original(meeting.operands[0]);
                let size = *sizes
                    .borrow_mut()
                    .entry(mask)
                    .or_insert_with(|| groups::group_size(&shape, mask, whole.has_whole_rows));
                let find = || partings(&shape, interface, size, blocks).branches;
                of_groups.get(size.ilog2() as usize).is_none_or(|it| it.get_or_init(find).contains(&branch))
            }
        };
        let region: FxHashSet<Block> = shape.region(branch).into_iter().collect();
        let sides: Vec<Block> = graph.successors(branch).collect();
        let pairs = sides.iter().flat_map(|&own| sides.iter().map(move |&other| (own, other)));
        pairs.filter(|(own, other)| own != other).find_map(|(own, other)| {
            let apart = shape.reach([own], |it| it != branch && region.contains(&it));
            let parting = Parting { shape: &shape, lanes, branch, apart, own, other };
            parting.missed_meeting(parts_members).or_else(|| parting.endless_wait(&waits))
        })
    });
    hazard.map(|it| it.with_help(HELP))
}

/// Whether lanes at different instructions may meet in it. An aligned barrier keeps only a warp together, and a
/// collective has no lanes of another warp.
fn is_meeting(instruction: &Instruction, lanes: u32) -> bool {
    match effect(instruction) {
        Some(Effect::Barrier(_, arrival)) => *arrival == Arrival::Unaligned || lanes > 32,
        other => lanes == 32 && other.is_some_and(takes_mask),
    }
}

fn takes_mask(effect: &Effect) -> bool {
    matches!(
        effect,
        Effect::WarpSync | Effect::Shuffle(_) | Effect::Vote(_) | Effect::MatchAny | Effect::Reduce(_) | Effect::Elect
    )
}

/// Some lanes take the edge to `own`, and others that to `other`.
struct Parting<'a> {
    shape: &'a Shape<'a>,
    lanes: u32,
    branch: Block,
    own: Block,
    other: Block,
    /// What the first run before the sides join, or they come to the branch again.
    apart: FxHashSet<Block>,
}

impl<'a> Parting<'a> {
    /// What lanes that start at a block may run, as far as the first instruction on each path at which they wait for
    /// all the others. `is_open` limits the blocks.
    fn until_held(&self, start: Block, is_open: impl Fn(Block) -> bool) -> Vec<&'a Instruction> {
        let graph = self.shape.graph;
        let holds = |it: &Instruction| match effect(it) {
            Some(Effect::Barrier(kind, _)) => *kind != BarrierKind::Arrive,
            Some(effect) if self.lanes == 32 && takes_mask(effect) => {
                self.shape.constant(it.operands[0]) == Some(u32::MAX.into())
            }
            _ => false,
        };
        let held_at = |block: Block| graph.blocks[block].instructions.iter().position(holds);
        let onward = |block| graph.successors(block).take(if held_at(block).is_some() { 0 } else { usize::MAX });
        let mut blocks: Vec<Block> = shape::search([start], is_open, onward).into_iter().collect();
        blocks.sort_unstable();
        let each =
            |block: Block| graph.blocks[block].instructions.iter().take(held_at(block).map_or(usize::MAX, |at| at + 1));
        blocks.into_iter().flat_map(each).collect()
    }

    /// `parts_members` says whether the branch can come between the lanes that meet at an instruction.
    fn missed_meeting(&self, parts_members: impl Fn(&Instruction) -> bool) -> Option<Diagnostic> {
        let is_meeting = |it: &&Instruction| is_meeting(it, self.lanes);
        let mut waiting = self.until_held(self.own, |it| self.apart.contains(&it));
        waiting.retain(|it| is_meeting(it) && parts_members(it));
        if waiting.is_empty() {
            return None;
        }
        let coming: Vec<_> = self.until_held(self.other, |_| true).into_iter().filter(is_meeting).collect();
        let missed = waiting.into_iter().find(|own| coming.iter().any(|other| self.may_meet(own, other)))?;
        let line = self.shape.graph.blocks[self.branch].line;
        let message = format!("lanes of one wave may part at the branch on line {line}, and then cannot meet here");
        Some(Diagnostic::at_line(missed.line, message))
    }

    fn may_meet(&self, a: &Instruction, b: &Instruction) -> bool {
        let (Some(first), Some(second)) = (effect(a), effect(b)) else { return false };
        let constants = [a, b].map(|it| self.shape.constant(it.operands[0]));
        // A mask that a vote gave is meant for the lanes that go the same way.
        let is_of_present = |mask: Value| {
            matches!(
                self.shape.effect(self.shape.original(mask)),
                Some(Effect::ActiveMask | Effect::Vote(_) | Effect::MatchAny)
            )
        };
        match constants {
            _ if discriminant(first) != discriminant(second) => false,
            [Some(first), Some(second)] => first == second,
            _ if self.shape.original(a.operands[0]) == self.shape.original(b.operands[0]) => {
                self.shape.effect(self.shape.original(a.operands[0])) != Some(&Effect::MatchAny)
            }
            _ => !is_of_present(a.operands[0]) && !is_of_present(b.operands[0]),
        }
    }

    /// A branch inside a wait counts even if its sides join there, since a compiler may move one of them out.
    fn endless_wait(&self, waits: &[Wait]) -> Option<Diagnostic> {
        let is_held = |wait: &&Wait| {
            let stays = wait.blocks.contains(&self.branch) && wait.blocks.contains(&self.own);
            stays || wait.blocks.is_subset(&self.apart)
        };
        let mut polls = waits.iter().filter(is_held).flat_map(|wait| &wait.polls).peekable();
        polls.peek()?;
        let writes = self.until_held(self.other, |_| true).into_iter().filter_map(|it| match effect(it)? {
            Effect::Store(access) | Effect::Atomic(_, access) if access.is_strong() => Some(access.space),
            _ => None,
        });
        let spaces: FxHashSet<Space> = writes.collect();
        let poll = polls.find(|poll| {
            let own = effect(poll).and_then(Effect::access).map(|it| it.space);
            spaces.iter().any(|&it| Some(it) == own || it == Space::Generic || own == Some(Space::Generic))
        })?;
        let message = "this may wait for a flag or a lock that another lane of the same wave has yet to write";
        Some(Diagnostic::at_line(poll.line, message))
    }
}

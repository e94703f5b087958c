//! Restores division, reciprocal and square root of floats and doubles.
//!
//! ptxas refines a `MUFU` estimate in line, and calls a slow path if a check says that the operands are out of range.
//! Where the refinement, the check and the slow path all equal their template, both sides give the operation, and the
//! branch has nothing left to decide. Otherwise both paths stay, and mean what they say.

use cranelift_entity::SecondaryMap;
use reloom_flow::{Dag, Exit, Flow, Id, Kind, PhiId, Substitution};
use reloom_ir::graph::Block;
use reloom_ir::{Diagnostic, FloatMode, Op, Type, eval};
use reloom_symbolic::{Forms, Pair, Reading};
use rustc_hash::FxHashSet;

use super::calls::Call;
use crate::templates::{FLOATS, Operands, Template};
use crate::translate::Subroutine;

const FMA: Op = Op::Fma(FloatMode::STRICT);
/// Far enough into an operand for its signs and its two words, which a sequence may read apart.
const OPERAND_DEPTH: usize = 3;
/// Far enough into a slow path's input to get to the operand or to the fast path.
const INPUT_DEPTH: usize = 6;
/// Far enough for any fast path with its check, and no further, so that a wrong guess costs little.
const SEQUENCE_DEPTH: usize = 24;

type Predecessors = SecondaryMap<Block, Vec<Block>>;

/// One side of a branch, as far as it has no other way in or out.
struct Arm {
    /// The branch's own block, if the side has none.
    last: Block,
    join: Block,
    has_steps: bool,
}

impl Arm {
    fn of(flow: &Flow, predecessors: &Predecessors, branch: Block, side: usize) -> Self {
        let mut arm = Self { last: branch, join: flow.blocks[branch].exit.targets[side], has_steps: false };
        while let (&[_], &[next]) = (&predecessors[arm.join][..], &flow.blocks[arm.join].exit.targets[..]) {
            arm = Self {
                last: arm.join,
                join: next,
                has_steps: arm.has_steps || !flow.blocks[arm.join].steps.is_empty(),
            };
        }
        arm
    }

    fn value(&self, flow: &Flow, phi: PhiId) -> Option<Id> {
        flow.source(phi, self.last)
    }

    fn give(&self, flow: &mut Flow, phi: PhiId, value: Id) {
        flow.incoming[phi].iter_mut().filter(|(from, _)| *from == self.last).for_each(|(_, it)| *it = value);
    }
}

/// The branch that a block is on one side of, and which side.
fn branch_above(flow: &Flow, predecessors: &Predecessors, mut block: Block) -> Option<(Block, usize)> {
    loop {
        let [above] = predecessors[block][..] else { return None };
        let exit = &flow.blocks[above].exit;
        if exit.selector.is_some() {
            return exit.condition(&flow.dag).map(|_| (above, usize::from(exit.targets[1] == block)));
        }
        block = above;
    }
}

/// `[b, a]`, if this is `a - b * factor`, with the minus sign on either.
fn as_residual(dag: &mut Dag, id: Id, factor: Id) -> Option<[Id; 2]> {
    let (ty, [x, y, a]) = (dag[id].ty, dag.as_op(id, FMA)?);
    let negated = dag.op(Op::FNeg, ty, &[factor]);
    let (known, other) = [(x, y), (y, x)].into_iter().find(|&(it, _)| it == factor || it == negated)?;
    Some([if known == negated { other } else { dag.op(Op::FNeg, ty, &[other]) }, a])
}

/// Guesses at the dividend and the divisor, from the last steps of a refinement. Only the proof decides among them.
fn guesses(dag: &mut Dag, template: &Template, [x, y, rough]: [Id; 3]) -> Vec<[Id; 2]> {
    let one = dag.constant(template.ty, eval::from_f64(template.ty, 1.0));
    let residuals: Vec<[Id; 2]> = [x, y].into_iter().filter_map(|it| as_residual(dag, it, rough)).collect();
    let operand_of = |dag: &Dag, id: Id| dag[id].operands().to_vec();
    let divisors = match (template.operands, template.op, template.ty) {
        (Operands::Quotient, ..) => return residuals.into_iter().map(|[b, a]| [a, b]).collect(),
        (Operands::Reciprocal, _, Type::F64) => residuals.into_iter().map(|[b, _]| b).collect(),
        (Operands::Reciprocal, ..) => operand_of(dag, rough),
        (Operands::Root, Op::FSqrt(_), _) => residuals.into_iter().map(|[_, a]| a).collect(),
        (Operands::Root, ..) => {
            let square = dag.op(Op::FMul(FloatMode::STRICT), template.ty, &[rough, rough]);
            let parts: Vec<Id> = [x, y].into_iter().flat_map(|it| operand_of(dag, it)).collect();
            parts.into_iter().filter_map(|it| as_residual(dag, it, square)).map(|[b, _]| b).take(1).collect()
        }
    };
    divisors.into_iter().map(|b| [one, b]).collect()
}

/// The value that a word is half of, or else the word.
fn as_whole(dag: &Dag, word: Id) -> Id {
    if matches!(dag[word].kind, Kind::High | Kind::Op(Op::Truncate)) { dag[word].slots[0] } else { word }
}

/// A word that the two paths meet in.
struct Meeting {
    phi: PhiId,
    /// What the fast path gives, of which the word may be half.
    refined: Id,
    is_upper: bool,
    /// What the slow path gives: in the flow, and in the subroutine.
    output: Id,
    within: Id,
}

struct Site<'a> {
    subroutine: &'a Subroutine,
    inputs: &'a [Id],
    is_fast: Id,
    meetings: &'a [Meeting],
}

impl Site<'_> {
    fn equals(&self, dag: &Dag, template: &Template, operands: [Id; 2]) -> bool {
        let forms = Forms::default();
        let (mut outside, mut inside) = (Reading::new(&forms), Reading::new(&forms));
        let [a, b] = operands.map(|it| match outside.form(dag, it, OPERAND_DEPTH) {
            bits if template.ty == Type::F64 => bits.as_double(),
            bits => bits.low.as_float(),
        });
        let fast = (template.fast)(a, b);
        if outside.form(dag, self.meetings[0].refined, SEQUENCE_DEPTH) != fast.result.bits
            || outside.form(dag, self.is_fast, SEQUENCE_DEPTH).low != fast.is_taken
        {
            return false;
        }
        for (&parameter, &input) in self.subroutine.parameters.iter().zip(self.inputs) {
            inside.bind(parameter, outside.form(dag, input, INPUT_DEPTH));
        }
        let Pair { low, high } = (template.slow)(a, b).bits;
        let mut is_same = |it: &Meeting| {
            inside.form(&self.subroutine.dag, it.within, usize::MAX).low == if it.is_upper { high } else { low }
        };
        self.meetings.iter().all(&mut is_same)
    }
}

/// The floating-point steps of a refinement, between the operands of `restored` and its result.
fn steps_to(dag: &Dag, refined: Id, restored: Id) -> FxHashSet<Id> {
    let (mut pending, mut steps) = (dag[refined].operands().to_vec(), FxHashSet::default());
    while let Some(id) = pending.pop() {
        let is_step = matches!(dag[id].kind, Kind::Op(Op::Fma(_) | Op::FMul(_) | Op::Approximate { .. }));
        if is_step && !dag[restored].operands().contains(&id) && steps.insert(id) {
            pending.extend(dag[id].operands());
        }
    }
    steps
}

/// Gives the block of the check, if the call is a slow path.
pub fn restore(
    flow: &mut Flow,
    predecessors: &Predecessors,
    call: &Call,
    subroutine: &Subroutine,
    substitution: &mut Substitution,
) -> Option<Block> {
    let (branch, side) = branch_above(flow, predecessors, call.block)?;
    let [slow, fast] = [side, 1 - side].map(|side| Arm::of(flow, predecessors, branch, side));
    let condition = flow.blocks[branch].exit.selector.filter(|_| slow.join == fast.join)?;
    let is_fast = if side == 0 { flow.dag.not(condition) } else { condition };
    let meeting = |&(phi, _): &(PhiId, Id)| {
        let &(output, within) = call.outputs.iter().find(|&&(output, _)| slow.value(flow, phi) == Some(output))?;
        let word = flow.dag.under(is_fast, fast.value(flow, phi)?);
        let (refined, is_upper) = (as_whole(&flow.dag, word), flow.dag[word].kind == Kind::High);
        (flow.dag[refined].kind == Kind::Op(FMA)).then_some(Meeting { phi, refined, is_upper, output, within })
    };
    let mut meetings: Vec<Meeting> = flow.blocks[slow.join].phis.iter().filter_map(meeting).collect();
    meetings.sort_by_key(|it| it.refined);
    let inputs = flow.steps[call.step].operands.clone();
    // A register that is not used again may meet an earlier step of the refinement.
    let (meetings, whole) = meetings.chunk_by(|a, b| a.refined == b.refined).rev().find_map(|meetings| {
        let (site, dag, refined) =
            (Site { subroutine, inputs: &inputs, is_fast, meetings }, &mut flow.dag, meetings[0].refined);
        let (ty, last) = (dag[refined].ty, dag.as_op(refined, FMA)?);
        dag.line = dag.line_of(refined);
        FLOATS.iter().filter(|it| it.ty == ty).find_map(|template| {
            let operands = guesses(dag, template, last).into_iter().find(|&it| site.equals(dag, template, it))?;
            Some((meetings, dag.op(template.op, ty, &operands[2 - template.op.arity()..])))
        })
    })?;
    for meeting in meetings {
        let word = flow.dag.part(whole, u32::from(meeting.is_upper) * u32::BITS, Type::I32);
        substitution.insert(meeting.output, word);
        fast.give(flow, meeting.phi, word);
    }
    // A variable that has no value yet may sit in a register that one of the paths used.
    let is_result = |within: Id| meetings.iter().any(|it| it.within == within);
    let mut temporaries = steps_to(&flow.dag, meetings[0].refined, whole);
    temporaries.extend(call.outputs.iter().filter(|&&(_, within)| !is_result(within)).map(|&(output, _)| output));
    for (phi, _) in flow.blocks[slow.join].phis.clone() {
        let (Some(of_slow), Some(of_fast)) = (slow.value(flow, phi), fast.value(flow, phi)) else { continue };
        if temporaries.contains(&of_slow)
            || temporaries.contains(&as_whole(&flow.dag, of_fast))
            || inputs.contains(&of_slow)
        {
            slow.give(flow, phi, of_fast);
        }
    }
    Some(branch)
}

/// Which operands `FCHK` passes is not documented, so outside a known sequence it has no literal meaning.
pub fn unclaimed_check(flow: &Flow) -> Option<Diagnostic> {
    let check = flow.live().into_iter().find(|&id| flow.dag[id].kind == Kind::DividesSlowly)?;
    let message = "this `FCHK` is not part of a division that is known, and is taken always to choose the slow path";
    Some(Diagnostic::at_line(flow.dag.line_of(check), message))
}

/// Removes those of these branches whose sides do nothing, and give the same.
pub fn remove_idle(flow: &mut Flow, branches: &[Block]) {
    if branches.is_empty() {
        return;
    }
    let predecessors = flow.dominators().predecessors;
    for &branch in branches {
        let &[first, _] = &flow.blocks[branch].exit.targets[..] else { continue };
        let [a, b] = [0, 1].map(|side| Arm::of(flow, &predecessors, branch, side));
        let agree = |&(phi, _): &(PhiId, Id)| a.value(flow, phi) == b.value(flow, phi);
        if a.join == b.join && !a.has_steps && !b.has_steps && flow.blocks[a.join].phis.iter().all(agree) {
            flow.blocks[branch].exit = Exit::jump(first);
        }
    }
    flow.simplify();
}

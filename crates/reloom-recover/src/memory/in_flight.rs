//! Marks where fragments are handed to asynchronous work and where they come back, which the graph leaves to its operands.
//!
//! A warpgroup product needs a fence after the writes to its registers, and its sum may not be read before a wait. To a
//! compiler, arithmetic on registers may pass both. So a `Pin` of each fragment stands before the fence and after the wait.

use std::collections::BTreeSet;

use reloom_analysis::for_each_list;
use reloom_ir::tree::{Expr, Label, Statement, StatementKind};
use reloom_ir::{Effect, Fragment, Intrinsic, MatrixOp, TensorAction, TensorOp};
use rustc_hash::FxHashMap;

/// Commits are counted no further. A wait that leaves more groups than this pins what they have too.
const OLDEST: u8 = 8;

pub fn mark(statements: &mut Vec<Statement>) {
    let mut flights = Flights::default();
    loop {
        (flights.loops, flights.has_grown) = (0, false);
        flights.waits.clear();
        flights.follow(statements, State::new());
        if !flights.has_grown {
            break;
        }
    }
    if !flights.fragments.is_empty() {
        let Flights { fragments, waits, .. } = flights;
        let pins = |landed: BTreeSet<usize>| landed.into_iter().map(|it| fragments[it]).collect();
        pin_after_waits(statements, &mut waits.into_iter().map(pins));
        for_each_list(statements, &mut fence_products);
    }
}

fn effect_of(statement: &Statement) -> Option<(&Effect, &[Expr])> {
    match &statement.kind {
        StatementKind::Effect { effect, operands, .. } => Some((effect, operands)),
        _ => None,
    }
}

fn beside(statement: &Statement, effect: Effect, operands: Vec<Expr>) -> Statement {
    Statement { kind: StatementKind::Effect { effect, operands, results: Vec::new() }, lines: statement.lines.clone() }
}

fn pin(statement: &Statement, (address, fragment): (Expr, Fragment)) -> Statement {
    beside(statement, Effect::Fragments(MatrixOp::Pin(fragment)), vec![address])
}

fn is_wait(effect: &Effect) -> bool {
    use Intrinsic::{GroupWait, Tensor};
    matches!(effect, Effect::Intrinsic(GroupWait(_) | Tensor(TensorOp { action: TensorAction::WaitForLoads, .. })))
}

fn pin_after_waits(statements: &mut Vec<Statement>, pins: &mut impl Iterator<Item = Vec<(Expr, Fragment)>>) {
    for mut statement in std::mem::take(statements) {
        statement.bodies_mut().into_iter().for_each(|body| pin_after_waits(body, pins));
        let own = effect_of(&statement).filter(|(effect, _)| is_wait(effect)).and_then(|_| pins.next());
        let own: Vec<Statement> = own.into_iter().flatten().map(|it| pin(&statement, it)).collect();
        statements.push(statement);
        statements.extend(own);
    }
}

/// Products of one shape may follow each other under one fence.
fn fence_products(statements: &mut Vec<Statement>) {
    let shape = |statement: &Statement| match effect_of(statement)? {
        (Effect::Fragments(MatrixOp::MultiplyInGroup(product)), _) => Some((product.n, product.k, product.sum)),
        _ => None,
    };
    for run in std::mem::take(statements).chunk_by(|a, b| shape(a) == shape(b)) {
        if shape(&run[0]).is_some() {
            let mut written: Vec<(Expr, Fragment)> = Vec::new();
            let mut outputs = Vec::new();
            for (effect, operands) in run.iter().filter_map(effect_of) {
                let Effect::Fragments(op) = effect else { continue };
                let read = operands.iter().copied().zip(op.arrays()).skip((!op.updates()).into());
                let fresh: Vec<_> = read.filter(|it| !written.contains(it) && !outputs.contains(&it.0)).collect();
                written.extend(fresh);
                outputs.push(operands[0]);
            }
            written.sort_by_key(|(_, fragment)| std::cmp::Reverse(fragment.length));
            statements.extend(written.into_iter().map(|it| pin(&run[0], it)));
            statements.push(beside(&run[0], Effect::Intrinsic(Intrinsic::GroupFence), Vec::new()));
        }
        statements.extend_from_slice(run);
    }
}

/// The fragments that may still be being written, each with how many commits may have come since. A load from tensor
/// memory counts none.
type State = BTreeSet<(usize, Option<u8>)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target {
    Label(Label),
    /// Of the loop with this number.
    Start(usize),
    End(usize),
}

#[derive(Default)]
struct Flights {
    fragments: Vec<(Expr, Fragment)>,
    /// The fragments that each wait may finish, in the order of the statements.
    waits: Vec<BTreeSet<usize>>,
    /// What the jumps to each place bring.
    brought: FxHashMap<Target, State>,
    has_grown: bool,
    loops: usize,
    enclosing: Vec<usize>,
}

impl Flights {
    fn jump(&mut self, target: Target, state: &mut State) {
        let brought = self.brought.entry(target).or_default();
        self.has_grown |= !brought.is_superset(state);
        brought.append(state);
    }

    fn arrive(&self, target: Target, state: &mut State) {
        state.extend(self.brought.get(&target).into_iter().flatten());
    }

    fn follow(&mut self, statements: &[Statement], mut state: State) -> State {
        for statement in statements {
            match (&statement.kind, self.enclosing.last().copied()) {
                (StatementKind::Effect { effect, operands, .. }, _) => self.perform(effect, operands, &mut state),
                (StatementKind::Loop(it), _) => {
                    let number = self.loops;
                    self.loops += 1;
                    self.arrive(Target::Start(number), &mut state);
                    self.enclosing.push(number);
                    let mut end = self.follow(&it.body, state.clone());
                    self.enclosing.pop();
                    self.jump(Target::Start(number), &mut end);
                    self.arrive(Target::End(number), &mut state);
                }
                (StatementKind::If { .. } | StatementKind::Switch { .. }, _) => {
                    state = statement.bodies().into_iter().flat_map(|arm| self.follow(arm, state.clone())).collect();
                }
                (StatementKind::Break, Some(number)) => self.jump(Target::End(number), &mut state),
                (StatementKind::Continue, Some(number)) => self.jump(Target::Start(number), &mut state),
                (&StatementKind::Goto(label), _) => self.jump(Target::Label(label), &mut state),
                (&StatementKind::Label(label), _) => self.arrive(Target::Label(label), &mut state),
                (StatementKind::Return(_), _) => state.clear(),
                _ => {}
            }
        }
        state
    }

    fn perform(&mut self, effect: &Effect, operands: &[Expr], state: &mut State) {
        match *effect {
            Effect::Fragments(op @ (MatrixOp::MultiplyInGroup(_) | MatrixOp::LoadTile(_))) => {
                let output = (operands[0], op.arrays()[0]);
                let number = self.fragments.iter().position(|it| *it == output).unwrap_or_else(|| {
                    self.fragments.push(output);
                    self.fragments.len() - 1
                });
                state.retain(|&(other, _)| other != number);
                state.insert((number, op.is_product().then_some(0)));
            }
            Effect::Intrinsic(Intrinsic::GroupCommit) => {
                *state = state.iter().map(|&(number, age)| (number, age.map(|it| OLDEST.min(it + 1)))).collect();
            }
            _ if is_wait(effect) => {
                let pending = if let Effect::Intrinsic(Intrinsic::GroupWait(it)) = *effect { Some(it) } else { None };
                let is_finished =
                    |age: Option<u8>| age.is_some() == pending.is_some() && (age.is_none() || age > pending);
                let may_be_finished = state.iter().filter(|&&(_, age)| is_finished(age) || age == Some(OLDEST));
                self.waits.push(may_be_finished.map(|&(number, _)| number).collect());
                state.retain(|&(_, age)| !is_finished(age));
            }
            _ => {}
        }
    }
}

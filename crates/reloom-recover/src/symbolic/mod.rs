//! Proves that unrolled code does what a plain loop does, by running both on symbols.
//!
//! Every value is a polynomial modulo 2^n, in a DAG of the proof's own. Whatever is not arithmetic is a symbol, one for
//! each operation on each list of values, so equal values are equal polynomials. A branch on data runs both arms and
//! merges them. A branch that decides how often the loop runs must follow from the case at hand, or the proof splits.

mod execute;
mod induction;
mod integer;
mod memory;
mod trips;
mod value;

use reloom_analysis::{Code, ExprMap, Known, Linear, Range};
use reloom_ir::tree::{Expr, Loop, Statement, StatementKind, Variable};
use reloom_ir::{Relation, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::execute::Jump;
use self::induction::Follower;
use self::memory::{Event, EventKey};
use self::trips::Trips;
use self::value::{Key, Meaning};

/// How many nodes one proof may evaluate. Sixteen copies of a body of 500 nodes need about half of it.
const FUEL: usize = 1_500_000;
/// How many one statement may. An arm is evaluated afresh under each guard, so a chain of choices can double at each step.
const STATEMENT_FUEL: usize = 20_000;
/// How many undecided branches one path may meet. ptxas's second unrolling has five.
const MOST_CHOICES: usize = 8;

/// The condition that could not be shown.
pub type Failure = &'static str;
type Proved<T = ()> = Result<T, Failure>;

/// No failure: a path that goes round a loop again ends where the induction step is proved.
const PATH_ENDS: Failure = "the path ends";

/// These rule out every spelling of the plain loop, since widths change only tests and the top of an address.
pub const OTHER_VALUES: Failure = "one loop would compute other values";
pub const OTHER_LOADS: Failure = "one loop would load from somewhere else";
/// So does this, where it is the unrolled code's.
pub const OPEN_TEST: Failure = "a test in the unrolled code does not follow from the trip count";

pub const TOO_LONG: Failure = "the proof is too long";

fn require(holds: bool, failure: Failure) -> Proved {
    if holds { Ok(()) } else { Err(failure) }
}

/// A loop between the statements that lead into it and out of it.
#[derive(Clone, Copy)]
pub struct Plain<'s> {
    before: &'s [Statement],
    repeated: &'s Loop,
    after: &'s [Statement],
}

impl<'s> Plain<'s> {
    pub fn of(statements: &'s [Statement]) -> Proved<Self> {
        let find = |(at, statement): (usize, &'s Statement)| match &statement.kind {
            StatementKind::Loop(it) => {
                Some(Self { before: &statements[..at], repeated: it, after: &statements[at + 1..] })
            }
            _ => None,
        };
        statements.iter().enumerate().find_map(find).ok_or("there is no plain loop")
    }
}

/// That `plain` does all that `unrolled` does, at every trip count.
pub struct Claim<'s> {
    pub unrolled: &'s [Statement],
    pub plain: Plain<'s>,
    /// The variables that are read afterwards.
    pub outputs: &'s [Variable],
    /// What is known of variables that have no range of their own.
    pub ranges: &'s FxHashMap<Variable, Range>,
    /// A jump that goes where the end of the statements does.
    pub ending: Jump,
}

/// How the indices of the copies compare.
#[derive(Clone, Copy, PartialEq)]
pub enum Widths {
    AsWritten,
    /// No index of the plain loop wraps as it moves. A copy that extends other parts of the same index, or zero-extends
    /// it, is taken not to overflow it: compilers do that only to an `int`, which they know does not.
    Long,
}

/// For a main loop of about `factor` copies with its remainder, wherever the conditions hold.
pub fn prove_remainder(code: &mut Code, claim: &Claim, conditions: &[Expr], factor: usize, widths: Widths) -> Proved {
    Prover { widths, ranges: Some(claim.ranges), ..Prover::new(code, Mode::Remainder) }
        .for_every_count(claim, conditions, factor)
}

/// For copies that run ahead of the plain loop, and then either end or set `joined` and go on with that loop itself.
pub fn prove_run_ahead(code: &mut Code, claim: &Claim, joined: Variable) -> Proved {
    let mut prover = Prover::new(code, Mode::RunAhead { joined });
    prover.controls = prover.tested_atoms(claim.plain)?;
    prover.on_every_path(claim, &Case::default())
}

/// Whether two lists of statements without loops do the same but for the width of their indices. It is only a hint.
pub fn look_alike(code: &mut Code, lists: [&[Statement]; 2], outputs: &[Variable]) -> bool {
    let mut prover = Prover::new(code, Mode::Hint);
    let [first, second] = lists.map(|list| {
        prover.state = State::default();
        prover.list(list).ok()?;
        let values: Vec<Linear> = outputs.iter().map(|&it| prover.variable(it)).collect();
        let words: Vec<Linear> = values.iter().map(|it| prover.terms.modulo(it, Type::I32)).collect();
        Some((prover.state.effects(), words))
    });
    first.is_some() && first == second
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Remainder,
    RunAhead { joined: Variable },
    Hint,
}

/// One side of a proof, at one point.
#[derive(Clone, Default)]
struct State {
    variables: FxHashMap<Variable, Linear>,
    history: Vec<Event>,
}

/// Some of the inputs, as one part of a proof takes them.
#[derive(Clone, Default)]
struct Case {
    known: Known,
    /// An atom, and what it is modulo its width.
    equations: Vec<(Expr, Linear)>,
    /// The conditions that the path has chosen.
    chosen: Vec<(Expr, bool)>,
    trips: Option<Trips>,
    /// The plain indices that the unrolled code has used, each without its constant.
    indices: FxHashSet<Linear>,
    /// What the unrolled code has loaded or divided by, and under which guards.
    risked: FxHashMap<Linear, Vec<Vec<Linear>>>,
}

/// Two sums modulo the type's width.
#[derive(Clone)]
struct Comparison {
    relation: Relation,
    sign: Sign,
    ty: Type,
    sides: [Linear; 2],
}

struct Prover<'a, 'm> {
    source: &'a mut Code<'m>,
    /// Holds the atoms.
    terms: Code<'m>,
    mode: Mode,
    widths: Widths,
    ranges: Option<&'a FxHashMap<Variable, Range>>,
    symbols: FxHashMap<Key, Expr>,
    meanings: FxHashMap<Expr, Meaning>,
    /// Those of the case at hand.
    minima: Vec<integer::Minimum>,
    events: FxHashMap<EventKey, u32>,
    /// The wrapped words that are plain indices as they are written.
    plain_indices: FxHashSet<Expr>,
    /// What the plain side has loaded on its way into the loop, before the unrolled code had run.
    owed: Vec<(Linear, Vec<Linear>)>,
    /// What the open arms are certain to load.
    certain: Vec<Linear>,
    case: Case,
    /// The side that is running.
    state: State,
    /// While the unrolled code runs, the plain loop waits here.
    follower: Option<Follower<'a>>,
    /// The plain loop is running, and may touch only what the unrolled code has.
    is_checked: bool,
    /// The undecided conditions around the current statement or operand.
    guards: Vec<Linear>,
    /// The values of the current statement's nodes.
    memo: ExprMap<Linear>,
    /// Those of the nodes that read no variable and no memory, which last as long as the case does.
    invariants: ExprMap<Linear>,
    /// The atoms of the plain loop's test. A branch on those alone splits the proof.
    controls: Vec<Expr>,
    /// The way to go at each split, and how many this path has met.
    choices: Vec<bool>,
    splits: usize,
    tests: execute::Tests,
    /// How many loops of the running side are open.
    depth: usize,
    fuel: usize,
    /// The fuel that the current statement must leave.
    reserve: usize,
}

impl<'a, 'm> Prover<'a, 'm> {
    fn new(source: &'a mut Code<'m>, mode: Mode) -> Self {
        let terms = Code::new(source.module, source.interface, source.options);
        let (symbols, meanings, events, case, state, guards, memo, controls, choices, tests) = Default::default();
        let (follower, is_checked, splits, fuel) = (None, false, 0, FUEL);
        Self {
            source,
            terms,
            mode,
            widths: Widths::AsWritten,
            ranges: None,
            symbols,
            meanings,
            events,
            case,
            state,
            follower,
            is_checked,
            guards,
            memo,
            controls,
            choices,
            splits,
            tests,
            depth: 0,
            invariants: ExprMap::default(),
            fuel,
            reserve: 0,
            plain_indices: FxHashSet::default(),
            owed: Vec::new(),
            minima: Vec::new(),
            certain: Vec::new(),
        }
    }

    /// Runs the claim again for each way of deciding the branches that the case leaves open.
    fn on_every_path(&mut self, claim: &Claim<'a>, case: &Case) -> Proved {
        self.choices.clear();
        loop {
            (self.case, self.splits, self.depth) = (case.clone(), 0, 0);
            self.on_one_path(claim).or_else(|failure| {
                require(failure == PATH_ENDS || self.case.known.is_impossible(&mut self.terms), failure)
            })?;
            while self.choices.pop_if(|taken| *taken).is_some() {}
            match self.choices.last_mut() {
                Some(last) => *last = true,
                None => return Ok(()),
            }
        }
    }

    fn choose(&mut self) -> Proved<bool> {
        require(self.splits < MOST_CHOICES, "too many branches decide the trip count")?;
        self.choices.resize(self.choices.len().max(self.splits + 1), false);
        self.splits += 1;
        Ok(self.choices[self.splits - 1])
    }

    /// A new unknown with this range.
    fn fresh(&mut self, range: Range) -> Linear {
        if range.low == range.high {
            return range.low.into();
        }
        let width = Range { low: 0, high: range.high - range.low };
        // Two words can stand in sums of either width, where the lower word of a long would be an atom of its own.
        let half = Range::below(1 << 31);
        if (half.high + 1..=2 * half.high).contains(&width.high) {
            return self.fresh(half).plus(&self.fresh(Range { low: range.low, high: range.high - half.high }), 1);
        }
        let ty = if width.is_within(Range::of(Type::I32)) { Type::I32 } else { Type::I64 };
        let variable = self.terms.counter(ty, width);
        Linear::atom(self.terms.read(variable)).shifted(range.low)
    }
}

//! The two threads, and all that a proof knows of them.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Instruction, Value};
use reloom_ir::{FunctionId, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::thread::Thread;
use super::trace::Trace;
use crate::code::{Code, LoopId, Objects};
use crate::outcome::{Model, Obligation, Place, Unproved};
use crate::solve::Solver;
use crate::subject::{FIRST, Options, SECOND};
use crate::term::{Atom, Name, Node, Prop, Range, SAMPLES, Term};

pub type Proved<T = ()> = Result<T, Unproved>;

/// The code that runs side by side: two whole functions, or an iteration of two loops.
pub struct Scope {
    pub spans: [std::ops::Range<usize>; 2],
    /// The second function's loop.
    pub own: Option<LoopId>,
    /// How many more of its iterations are to start.
    pub repeats: u64,
}

/// Where an instruction runs.
#[derive(Clone, Copy)]
pub struct Site {
    pub side: usize,
    pub guard: Prop,
    pub line: u32,
}

/// Something that the second function's source counts on, and that ranges alone do not show.
#[derive(Clone, Copy)]
pub struct OpenClaim {
    pub obligation: Obligation,
    pub term: Term,
    /// What the term must be in, or for a divisor outside.
    pub range: Range,
    pub guard: Prop,
    /// Where it is part of an `int` index, which the promise covers.
    pub promised: Prop,
    pub line: u32,
}

/// All that a failed attempt at a loop takes back.
#[derive(Clone)]
pub struct State<'a> {
    pub threads: [Thread; 2],
    pub trace: Trace<'a>,
    pub claims: Vec<OpenClaim>,
    /// For each signed operation of the second function: its true value, and its index in `claims` if it is there.
    pub signed: SecondaryMap<Value, Option<(Term, Option<usize>)>>,
    /// The second function's instruction for each of the first's that threads must reach together.
    pub convergent: FxHashMap<*const Instruction, *const Instruction>,
    pub calls: Vec<[FunctionId; 2]>,
    /// How many effects have been matched.
    pub progress: usize,
}

/// A word that is sign-extended, by the atom that counts its wraps.
#[derive(Clone, Copy)]
pub struct Extension {
    pub word: Term,
    /// The atom's value where the word's true value fits, and its factor in the count.
    pub at_rest: Term,
    pub direction: i128,
    pub is_plain: bool,
    pub by_first: bool,
}

/// An `fma` of the first function.
pub struct Fused {
    pub sum: Term,
    /// Rounded, and without its sign.
    pub product: Term,
    /// A factor is the addend's quotient or root.
    pub is_residual: bool,
    pub guard: Prop,
    pub line: u32,
}

/// Which sums of floats each function fuses.
#[derive(Default)]
pub struct Fusions {
    pub fused: Vec<Fused>,
    /// The products that the first computes alone, and where.
    pub products: FxHashMap<Term, Prop>,
    pub fused_by_second: FxHashSet<Term>,
    pub unfused: [FxHashSet<Term>; 2],
}

/// What an earlier induction over two loops found, to start the next from.
#[derive(Clone, Default)]
pub struct Lesson {
    pub factor: u64,
    pub classes: Vec<usize>,
    pub broken: Vec<usize>,
}

pub struct Product<'a> {
    pub sides: &'a [Code<'a>; 2],
    pub objects: &'a Objects,
    pub options: Options,
    pub solver: Solver,
    pub state: State<'a>,
    pub extensions: FxHashMap<Atom, Extension>,
    /// The words that the first function sign-extends and that always fit, by their widest atoms.
    pub unwrapped: FxHashMap<Atom, Term>,
    /// The first function's choices, by the values that they are among.
    pub choices: FxHashMap<Vec<Atom>, Vec<Term>>,
    /// The words that the first function compares, by their widths and samples.
    pub compared: FxHashMap<(u32, [u64; SAMPLES]), Vec<Term>>,
    /// For a length of the trace and an address, the latest value there.
    pub guessed_loads: FxHashMap<(usize, Term), Option<Term>>,
    /// For the base of an address of the second function's, what made it the first's term when it was last matched.
    pub translations: FxHashMap<Term, Term>,
    pub fusions: Fusions,
    pub lessons: FxHashMap<(LoopId, Option<LoopId>), Lesson>,
    /// The failure that came after the most progress, which is likeliest to be the cause.
    furthest: Option<(usize, Unproved)>,
    open_formula: Option<Place>,
}

pub struct Snapshot<'a> {
    state: State<'a>,
    facts: usize,
}

impl<'a> Product<'a> {
    pub fn new(sides: &'a [Code<'a>; 2], objects: &'a Objects, options: Options, budget: u64) -> Self {
        let (trace, claims, signed, convergent, calls) = Default::default();
        let threads = [FIRST, SECOND].map(|side| Thread::new(objects.cell_counts[side]));
        let state = State { threads, trace, claims, signed, convergent, calls, progress: 0 };
        let mut solver = Solver::new(budget);
        solver.is_impatient = options.is_impatient;
        // A value that is not yet defined is the first term.
        solver.terms.constant(0);
        let (extensions, unwrapped, choices, compared, guessed_loads, translations, fusions, lessons) =
            Default::default();
        Self {
            sides,
            objects,
            options,
            solver,
            state,
            extensions,
            unwrapped,
            choices,
            compared,
            guessed_loads,
            translations,
            fusions,
            lessons,
            furthest: None,
            open_formula: None,
        }
    }

    pub fn snapshot(&mut self) -> Snapshot<'a> {
        self.spend_on_copy();
        Snapshot { state: self.state.clone(), facts: self.solver.fact_count() }
    }

    pub fn restore(&mut self, snapshot: &Snapshot<'a>) {
        self.spend_on_copy();
        self.state = snapshot.state.clone();
        self.solver.keep_facts(snapshot.facts);
    }

    fn spend_on_copy(&mut self) {
        let values: usize = self.sides.iter().map(|it| it.shape.graph.values.len()).sum();
        self.solver.terms.spend(self.state.trace.items.len() / 2 + values / 64 + self.objects.cell_counts[SECOND] / 8);
    }

    pub fn unknown(&mut self, ty: Type) -> Term {
        self.solver.terms.fresh(Name::Unknown, crate::term::Terms::range_of(ty))
    }

    /// The obligation has failed, unless nothing reaches it.
    pub fn fail(&mut self, obligation: Obligation, site: Site) -> Proved {
        let found = self.solver.model.take();
        if !self.solver.is_possible(site.guard) {
            return Ok(());
        }
        let obligation = if self.solver.terms.is_exhausted() { Obligation::Budget } else { obligation };
        let unproved = Unproved::new(obligation, site.side, site.line);
        if self.furthest.as_ref().is_none_or(|(progress, _)| *progress < self.state.progress) {
            let model = self.solver.model_of(site.guard, found).map(|it| self.launch_values(it));
            self.furthest = Some((self.state.progress, Unproved { model, ..unproved.clone() }));
        }
        Err(unproved)
    }

    pub fn check_budget(&mut self, site: Site) -> Proved {
        if self.solver.terms.is_exhausted() {
            Err(Unproved::new(Obligation::Budget, site.side, site.line))
        } else {
            Ok(())
        }
    }

    /// The cause of a proof's failure, given the last obligation that failed.
    pub fn cause(&mut self, last: Unproved) -> Unproved {
        let furthest = self.furthest.take();
        let furthest = furthest.filter(|it| last.obligation != Obligation::Budget || it.0 >= self.state.progress);
        Unproved { open_formula: self.open_formula, ..furthest.map_or(last, |it| it.1) }
    }

    /// Takes note of two values that could not be shown equal.
    pub fn leave_open(&mut self, site: Site, words: [Term; 2], bits: u32) {
        if self.open_formula.is_none()
            && !self.options.is_impatient
            && (self.solver.agree_at_random(words, bits) || self.solver.terms.are_rival_integers(words))
        {
            self.open_formula = Some(Place { side: site.side, line: site.line });
        }
    }

    fn launch_values(&self, values: FxHashMap<Atom, i128>) -> Model {
        let mut values: Vec<(Atom, i128)> = values.into_iter().collect();
        values.sort_unstable();
        let mut model = Model::default();
        for (atom, value) in values {
            let bytes = (self.solver.terms.atoms[atom].range.width().max(1).ilog2() + 1) / 8;
            let bits = value as u64 & u64::MAX.unbounded_shr(64 - 8 * bytes.min(8));
            match self.solver.terms[atom] {
                Node::Variable(Name::Parameter(index)) => model.parameters.push((index, bits)),
                Node::Variable(Name::Builtin(builtin)) => model.builtins.push((builtin, value as u32)),
                Node::Variable(Name::Unknown(_)) if bytes > 0 => model.loaded.push((bytes, bits)),
                _ => {}
            }
        }
        model
    }
}

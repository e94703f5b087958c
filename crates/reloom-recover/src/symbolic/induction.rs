//! Keeps the plain loop in step with the unrolled code, and takes both past a loop of unknown length by induction.
//!
//! One round of that loop shows how the variables of the two sides relate: each is either an induction variable, or
//! equal to some others. A round at an unknown position must then keep that relation.

use reloom_analysis::{Code, Linear, Range, assigned_in, definitions, expressions_in, into_statement};
use reloom_ir::tree::{Loop, Statement, StatementKind, Variable};
use reloom_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::execute::{Jump, Undecided};
use super::memory::Event;
use super::value::unknown;
use super::{Claim, Mode, OTHER_VALUES, Proved, Prover, State, require};

/// One round of unrolled code does the work of at most this many iterations.
const MOST_COPIES: usize = 32;

/// The plain loop, while the unrolled code runs.
pub(super) struct Follower<'s> {
    repeated: &'s Loop,
    carried: Carried,
    state: State,
    /// How many iterations it has done, until an induction skips some.
    position: Option<usize>,
    /// How it ended, if it has.
    exit: Option<Jump>,
}

/// The variables that a loop assigns.
#[derive(Clone)]
struct Carried {
    /// Those that each iteration seems to add the same to.
    stepping: Vec<Variable>,
    /// The others that an iteration may read from the last.
    data: Vec<Variable>,
    private: Vec<Variable>,
}

/// What the variables of one side hold after some number of rounds.
struct Hypothesis {
    entry: State,
    /// The start and the step.
    stepping: Vec<(Variable, Linear, Linear)>,
    /// The unknown that each is equal to.
    classes: Vec<(Variable, Linear)>,
}

impl<'a> Prover<'a, '_> {
    pub(super) fn on_one_path(&mut self, claim: &Claim<'a>) -> Proved {
        let repeated = claim.plain.repeated;
        (self.follower, self.tests, self.owed) = Default::default();
        self.invariants.clear();
        let carried = Carried::of(self.source, repeated);
        (self.state, self.is_checked) = (State::default(), false);
        self.list(claim.plain.before)?;
        let exit = Some(self.enter(repeated)?).filter(|&it| it != Jump::Onward);
        let state = std::mem::take(&mut self.state);
        self.follower = Some(Follower { repeated, carried, state, position: Some(0), exit });

        let jump = self.list(claim.unrolled)?;
        require([Jump::Onward, claim.ending].contains(&jump), "the unrolled code jumps elsewhere")?;
        let is_paid = self.owed.iter().all(|(what, guards)| self.is_risked(what, guards));
        require(is_paid || self.mode != Mode::Remainder, "one loop would load before it knows that it may")?;
        if let Mode::RunAhead { joined } = self.mode
            && self.state.variables.contains_key(&joined)
        {
            let Carried { stepping, data, .. } = self.follower().carried.clone();
            // What the loop only reads, or passes on to the code after it, must be the same too.
            let rest = [&[into_statement(repeated.clone())], claim.plain.after].concat();
            let (assigned, read) = (assigned_in(&rest), self.source.variables_in(expressions_in(&rest)));
            let kept = read.iter().chain(claim.outputs).copied().filter(|it| !assigned.contains(it)).collect();
            let carried = [stepping, data, kept].concat();
            return self.catch_up(Undecided::Fail, |this, unrolled| this.agrees(unrolled, &carried)).map(drop);
        }
        let exit = self.follower().exit;
        self.as_follower(|this, unrolled| {
            let jump = exit.map_or_else(|| this.finish(repeated), Ok)?;
            if jump != Jump::Return {
                this.list(claim.plain.after)?;
            }
            require(this.state.effects() == unrolled.effects(), "one loop would have other effects")?;
            require(this.agrees(unrolled, claim.outputs), OTHER_VALUES)
        })
    }

    fn follower(&mut self) -> &mut Follower<'a> {
        self.follower.as_mut().expect("the unrolled code is running")
    }

    /// Runs the plain side, with the other's state at hand.
    fn as_follower<T>(&mut self, work: impl FnOnce(&mut Self, &State) -> Proved<T>) -> Proved<T> {
        let mut follower = self.follower.take().expect("the unrolled code is running");
        let (unrolled, tests) = (std::mem::replace(&mut self.state, follower.state), std::mem::take(&mut self.tests));
        self.is_checked = true;
        let result = work(self, &unrolled);
        follower.state = std::mem::replace(&mut self.state, unrolled);
        (self.follower, self.tests, self.is_checked) = (Some(follower), tests, false);
        result
    }

    fn value_in(&mut self, state: &State, variable: Variable) -> Linear {
        state.variables.get(&variable).cloned().unwrap_or_else(|| {
            let own = std::mem::take(&mut self.state);
            let input = self.variable(variable);
            self.state = own;
            input
        })
    }

    /// Whether the running side has these variables as the unrolled code left them, where it defined them.
    fn agrees(&mut self, unrolled: &State, variables: &[Variable]) -> bool {
        variables.iter().all(|&variable| {
            let (wanted, ty) = (self.value_in(unrolled, variable), self.source.tree.variables[variable].ty);
            let undefined = self.source.op(Op::Undefined, ty, &[]);
            self.variable(variable) == wanted || self.root(undefined) == Ok(wanted)
        })
    }

    /// Steps the plain loop until it has had the same effects and passes the test. Gives the number of steps.
    fn catch_up(&mut self, undecided: Undecided, mut is_level: impl FnMut(&mut Self, &State) -> bool) -> Proved<usize> {
        let &mut Follower { repeated, exit, .. } = self.follower();
        let steps = self.as_follower(|this, unrolled| {
            this.tests.undecided = undecided;
            let effects = unrolled.effects();
            for steps in 0..=2 * MOST_COPIES {
                // A round takes at least one step.
                let is_early = steps == 0 && undecided == Undecided::Stay;
                if exit.is_none() && !is_early && this.state.effects() == effects && is_level(this, unrolled) {
                    return Ok(steps);
                } else if exit.is_some()
                    || this.state.history.len() > effects.len()
                    || this.iterate(repeated)? != Jump::Onward
                {
                    break;
                }
            }
            Err("the copies are not iterations of one loop")
        })?;
        let follower = self.follower();
        follower.position = follower.position.map(|it| it + steps);
        Ok(steps)
    }

    /// Runs a loop of the unrolled code to its end: as it stands while its tests are decided, and then by induction.
    pub(super) fn follow(&mut self, it: &Loop) -> Proved<Jump> {
        let patience = self.case.trips.as_ref().map_or(MOST_COPIES, |it| it.modulus);
        self.tests.undecided = Undecided::Stay;
        for rounds in 0.. {
            let entry = self.state.clone();
            let jump = self.iterate(it)?;
            if jump != Jump::Onward {
                require(!self.tests.was_forced, "a loop has two ways out")?;
                return Ok(jump);
            } else if self.tests.was_forced || rounds > patience {
                return self.induct(it, entry);
            }
        }
        unreachable!("patience runs out")
    }

    /// The running side has just done one round from `entry`.
    fn induct(&mut self, it: &Loop, entry: State) -> Proved<Jump> {
        let (carried, own) = (Carried::of(self.source, it), self.follower().carried.clone());
        let is_level = |this: &mut Self, unrolled: &State| {
            let values: Vec<Linear> = carried.data.iter().map(|&it| this.value_in(unrolled, it)).collect();
            own.data.iter().all(|&it| values.contains(&this.variable(it)))
        };
        let once = std::mem::replace(&mut self.state, entry.clone());
        self.catch_up(Undecided::Fail, is_level)?;
        let (position, plain_entry) = (self.follower().position, self.follower().state.clone());
        self.state = once.clone();
        let copies = self.catch_up(Undecided::Stay, is_level)?;
        let (repeated, plain_once) = (self.follower().repeated, self.follower().state.clone());

        let written: Vec<Event> =
            [&it.body, &repeated.body].into_iter().flat_map(|it| self.unknown_effects(it)).collect();
        let mut classes = FxHashMap::default();
        let sides = [(&carried, entry, &once), (&own, plain_entry, &plain_once)]
            .map(|(carried, entry, once)| self.hypothesis(carried, entry, once, &written, &mut classes));
        self.follower().position = None;
        if self.mode == Mode::Remainder {
            let position = position.ok_or("two loops have unknown trip counts")?;
            self.by_known_count(it, &sides, position, copies)
        } else {
            self.by_own_test(it, &sides, copies)
        }
    }

    fn hypothesis(
        &mut self,
        carried: &Carried,
        mut entry: State,
        once: &State,
        written: &[Event],
        classes: &mut FxHashMap<(Type, Linear, Linear), Linear>,
    ) -> Hypothesis {
        let mut values = |variable: Variable| {
            (self.source.tree.variables[variable].ty, self.value_in(&entry, variable), self.value_in(once, variable))
        };
        let stepping = carried.stepping.iter().map(|&it| (it, values(it)));
        let stepping =
            stepping.map(|(it, (ty, start, next))| (it, start.clone(), next.minus(&start).wrapped(ty))).collect();
        let data: Vec<_> = carried.data.iter().map(|&it| (it, values(it))).collect();
        let mut fresh = |ty: Type| Linear::atom(unknown(&mut self.terms, ty, None));
        let class = |(it, key @ (ty, ..)): (Variable, (Type, _, _))| {
            (it, classes.entry(key).or_insert_with(|| fresh(ty)).clone())
        };
        let classes = data.into_iter().map(class).collect();
        for &variable in &carried.private {
            entry.variables.insert(variable, fresh(self.source.tree.variables[variable].ty));
        }
        entry.history.extend_from_slice(written);
        Hypothesis { entry, stepping, classes }
    }

    fn state_after(&mut self, hypothesis: &Hypothesis, rounds: &Linear) -> State {
        let mut state = hypothesis.entry.clone();
        state.variables.extend(hypothesis.classes.iter().cloned());
        for (variable, start, step) in &hypothesis.stepping {
            let ty = self.source.tree.variables[*variable].ty;
            let rounds = self.terms.modulo(rounds, ty.max(Type::I32));
            let value = self.terms.product(step, &rounds, ty).plus(start, 1);
            state.variables.insert(*variable, self.reduced(value, ty));
        }
        state
    }

    fn skip(&mut self, [unrolled, plain]: &[Hypothesis; 2], rounds: &Linear) {
        self.state = self.state_after(unrolled, rounds);
        self.follower().state = self.state_after(plain, rounds);
    }

    /// The unrolled code has done the round after `rounds`, and stays in its loop. The plain loop must do likewise.
    fn check_round(&mut self, sides: &[Hypothesis; 2], rounds: &Linear, copies: usize) -> Proved {
        let repeated = self.follower().repeated;
        self.as_follower(|this, unrolled| {
            for _ in 0..copies {
                require(this.iterate(repeated)? == Jump::Onward, "one loop would end sooner")?;
            }
            require(this.state.effects() == unrolled.effects(), "one loop would have other effects")
        })?;
        let mut classes: FxHashMap<&Linear, Linear> = FxHashMap::default();
        for (hypothesis, actual) in sides.iter().zip([self.state.clone(), self.follower().state.clone()]) {
            let expected = self.state_after(hypothesis, &rounds.clone().shifted(1));
            let steps = hypothesis.stepping.iter().all(|(it, ..)| actual.variables[it] == expected.variables[it]);
            let mut equal = hypothesis.classes.iter().map(|(it, class)| (class, &actual.variables[it]));
            let are_equal = equal.all(|(class, value)| classes.entry(class).or_insert_with(|| value.clone()) == value);
            require(steps && are_equal, OTHER_VALUES)?;
        }
        Ok(())
    }

    /// Where the trip count says how many rounds there are, all but the last are skipped.
    fn by_known_count(&mut self, it: &Loop, sides: &[Hypothesis; 2], position: usize, copies: usize) -> Proved<Jump> {
        let trips = self.case.trips.clone().expect("each case of a remainder has a trip count");
        let varying = trips
            .count
            .without_constant()
            .divided(copies as i128)
            .ok_or("the main loop's factor is not a power of two up to 32")?;
        let left = (trips.count.constant - position as i128) / copies as i128;
        let skipped = varying.shifted(if self.tests.was_forced { 0 } else { left - 1 });
        let most =
            Some(self.terms.range_of_sum(&skipped)).filter(|it| it.low >= 0).ok_or("the loop is too short")?.high;
        self.tests.undecided = Undecided::Fail;
        if most > 0 {
            let (case, rounds) = (self.case.clone(), self.fresh(Range::below(most)));
            let ahead = skipped.clone().minus(&rounds).shifted(-1);
            for bound in self.terms.exact_product(&ahead, &trips.stride).into_iter().chain([ahead]) {
                self.case.known.assume_bound(&mut self.terms, bound);
            }
            self.skip(sides, &rounds);
            // What is assumed here does not last, so the proof may not split on it.
            self.splits += super::MOST_CHOICES;
            let step = self.iterate(it).and_then(|jump| {
                require(jump == Jump::Onward, "one loop would run longer")?;
                self.check_round(sides, &rounds, copies)
            });
            (self.case, self.splits) = (case, self.splits - super::MOST_CHOICES);
            self.invariants.clear();
            step?;
        }
        self.skip(sides, &skipped);
        self.finish(it)
    }

    /// Otherwise all that is known of a round is that the loop's test held before it.
    ///
    /// The first round is a case of its own, unless the way into the loop has made that test.
    fn by_own_test(&mut self, it: &Loop, sides: &[Hypothesis; 2], copies: usize) -> Proved<Jump> {
        let (test, when) = self.tests.last.ok_or("a loop has no test")?;
        let test_after = |this: &mut Self, rounds: Linear| {
            this.state = this.state_after(&sides[0], &rounds);
            let value = this.root(test)?;
            Ok(if when { value } else { super::value::not(&value) })
        };
        let is_stepping = |variable: &Variable| sides[0].stepping.iter().any(|(it, ..)| it == variable);
        let assigned = assigned_in(&it.body);
        let is_counted = self.source.variables_in([test]).iter().all(|it| is_stepping(it) || !assigned.contains(it));
        require(is_counted && !self.source.summary(test).has_load, "the copies' test is not of a counter")?;
        let is_guarded = test_after(self, (-1).into())? == 1.into();
        let mut rounds = Linear::default();
        if is_guarded || self.choose()? {
            rounds = self.fresh(Range { low: (!is_guarded).into(), high: i64::MAX.into() });
            self.controls.extend(rounds.atoms());
            let earlier = test_after(self, rounds.clone().shifted(-1))?;
            self.assume(&earlier, true);
        }
        self.skip(sides, &rounds);
        self.tests.undecided = Undecided::Split;
        let jump = self.iterate(it)?;
        if jump != Jump::Onward {
            return Ok(jump);
        }
        self.check_round(sides, &rounds, copies)?;
        require(test_after(self, rounds)? == 1.into(), "the copies go round without their own test")?;
        Err(super::PATH_ENDS)
    }
}

impl Carried {
    fn of(code: &mut Code, it: &Loop) -> Self {
        let mut definitions = definitions(&it.body);
        it.step.into_iter().for_each(|(counter, next)| definitions.entry(counter).or_default().push(Some(next)));
        let varying: FxHashSet<Variable> = definitions.keys().copied().collect();
        let (mut exposed, mut assigned) = Default::default();
        expose(code, &it.body, &mut assigned, &mut exposed);
        let header = it.condition.into_iter().chain(it.step.map(|(_, next)| next));
        exposed.extend(code.variables_in(header).into_iter().filter(|it| !assigned.contains(it)));
        let (stepping, data, private) = Default::default();
        let mut carried = Self { stepping, data, private };
        for (variable, values) in definitions {
            let read = code.read(variable);
            let steps = match values[..] {
                [Some(next)] if code.ty(next).is_integer() && code.lanes(next) == 1 => {
                    let step = code.sum(next).minus(&Linear::atom(read));
                    step.atoms().all(|atom| !code.mentions(atom, &varying) && !code.summary(atom).has_load)
                }
                _ => false,
            };
            match (steps, exposed.contains(&variable)) {
                (true, _) => &mut carried.stepping,
                (false, true) => &mut carried.data,
                (false, false) => &mut carried.private,
            }
            .push(variable);
        }
        carried
    }
}

/// Adds the variables that the statements may read before they assign them, or keep on one side of a branch.
fn expose(
    code: &Code,
    statements: &[Statement],
    assigned: &mut FxHashSet<Variable>,
    exposed: &mut FxHashSet<Variable>,
) {
    for statement in statements {
        exposed.extend(code.variables_in(statement.expressions()).into_iter().filter(|it| !assigned.contains(it)));
        let mut arms = statement.bodies().into_iter().map(|body| {
            let mut inside = assigned.clone();
            expose(code, body, &mut inside, exposed);
            inside
        });
        if let (StatementKind::If { .. }, Some(then), Some(otherwise)) = (&statement.kind, arms.next(), arms.next()) {
            *assigned = &then & &otherwise;
        }
        assigned.extend(statement.targets());
    }
}

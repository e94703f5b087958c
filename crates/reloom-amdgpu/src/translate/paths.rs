//! Follows one lane through the program, and joins its registers into SSA.
//!
//! Unless the plan keeps the wave together, a write to `EXEC` is a branch on the lane's own bit. So code is translated
//! once for a lane that is on, with no masking left, and once for one that is off, which only runs scalar instructions.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use reloom_flow::{Dag, Exit, Id, PhiId};
use reloom_ir::graph::Block;
use reloom_ir::{Op, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Translated, Translator};
use crate::listing::Register;
use crate::plan::Openness;
use crate::program::{FlagTest, Next, Program, Site, Skip, Sources};
use crate::restore::given;
use crate::values::{Build, Own};

/// How many of the latest branches' conditions are remembered.
const MAX_FACTS: usize = 12;

/// A scalar register is followed twice: as a word, and as this lane's bit of that word. Most have one use or the other.
/// With 64 lanes, the first register of each pair has the bit of both.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Word,
    Bit,
}

/// One way to get somewhere.
#[derive(Clone)]
pub struct Path {
    pub block: Block,
    /// Both views of each register.
    pub cells: Vec<Id>,
    pub facts: SmallVec<[Id; MAX_FACTS]>,
    /// The loop headers that it has certainly come through.
    pub headers: Vec<Block>,
    pub flushes: bool,
    /// It is not joined with others for now, so that what it knows is not lost.
    pub is_alone: bool,
    /// It stays so at least up to the test of a flag at this site.
    pub alone_until: Option<Site>,
}

/// Whether the lane is on, unless the wave is together.
type Lanes = Option<bool>;

/// A place that later paths may reach too, as it was first entered.
struct Header {
    path: Path,
    phis: Vec<(usize, PhiId)>,
}

#[derive(Default)]
pub struct Paths {
    alone: Vec<(Site, Path)>,
    /// By rank, so that all the forward paths to a place are there when it is translated.
    waiting: BTreeMap<(u32, Lanes), (Site, Vec<Path>)>,
    entered: FxHashMap<(Site, Lanes), Option<Box<Header>>>,
}

pub fn cell(register: Register, view: View) -> usize {
    2 * register.index() + view as usize
}

impl Path {
    /// The condition, with what is known on this path put in.
    pub fn given(&self, dag: &mut Dag, condition: Id) -> Id {
        given(dag, &self.facts, condition)
    }

    /// The cell, as a phi should take it.
    fn known(&self, dag: &mut Dag, cell: usize) -> Id {
        if cell % 2 == View::Bit as usize { self.given(dag, self.cells[cell]) } else { self.cells[cell] }
    }
}

impl Translator<'_> {
    pub(super) fn follow(&mut self, start: Path) -> Translated {
        self.paths.alone.push((Program::entry(), start));
        loop {
            (self.site, self.path) = match self.paths.alone.pop() {
                Some(alone) => alone,
                None => {
                    let Some(((_, lanes), (site, mut paths))) = self.paths.waiting.pop_first() else { return Ok(()) };
                    if lanes == Some(true) && paths.len() > 1 && self.follow_flags(site, &mut paths) {
                        self.paths.waiting.extend(
                            (!paths.is_empty()).then(|| ((self.program.dominators.rank(site), lanes), (site, paths))),
                        );
                        continue;
                    }
                    (site, self.enter(site, lanes, paths)?)
                }
            };
            let exec = self.path.cells[cell(Register::EXEC, View::Bit)];
            self.is_apart = self.path.is_alone || (exec == Dag::FALSE && !self.plan.together.contains(&self.site));
            if self.is_apart {
                self.out.apart.insert(self.site);
            }
            if self.plan.syncs.contains(&self.site) && self.printing.is_none() {
                self.meet();
            }
            self.translate_site()?;
            self.leave(exec)?;
        }
    }

    /// Sends on alone the paths that have set a flag which is tested next. Says whether there were any.
    fn follow_flags(&mut self, site: Site, paths: &mut Vec<Path>) -> bool {
        let is_plain = self.program.latches(site).next().is_none() && !self.plan.open.contains_key(&site);
        let Some(test) = FlagTest::after(self.program, site).filter(|_| is_plain) else { return false };
        let (dag, view) = (&mut self.out.flow.dag, if test.is_scalar { View::Word } else { View::Bit });
        let differs = |&flag: &usize| paths.iter().any(|path| path.cells[flag] != paths[0].cells[flag]);
        let flags: Vec<usize> = test.flags.iter().map(|&flag| cell(flag, view)).filter(differs).collect();
        let is_decided = |path: &mut Path| {
            flags.iter().any(|&flag| {
                let value = path.known(dag, flag);
                (dag.is(value, 0) || dag.is(value, u64::MAX)) && (!test.is_scalar || test.flags.len() == 1)
            })
        };
        let alone = paths
            .extract_if(.., is_decided)
            .map(|it| (site, Path { is_alone: true, alone_until: Some(test.site), ..it }));
        self.paths.alone.extend(alone);
        !self.paths.alone.is_empty()
    }

    /// `was_on` is the lane's bit of `EXEC` before the instruction.
    fn leave(&mut self, was_on: Id) -> Translated {
        let empty = Path { cells: Vec::new(), headers: Vec::new(), facts: SmallVec::new(), ..self.path };
        let next = self.program.nodes[self.site].next;
        let condition = match next {
            Next::Branch(register, _) => self.is_nonzero(register),
            _ => Dag::TRUE,
        };
        let mut path = std::mem::replace(&mut self.path, empty);
        path.alone_until.take_if(|&mut last| last == self.site);
        self.out.flow.blocks[path.block].line = self.out.flow.dag.line;
        match next {
            Next::End => Ok(()),
            Next::Step(site) => {
                if self.writes_exec {
                    let is_off = path.given(self.dag(), path.cells[cell(Register::EXEC, View::Bit)]) == Dag::FALSE;
                    // From there to the `s_xor_b32` of an `else`, both sides' lanes are on, but not for the same work.
                    let is_between_sides = self.is("s_or_saveexec");
                    path.is_alone = is_between_sides
                        || path.alone_until.is_some()
                        || is_off && (path.is_alone || was_on == Dag::TRUE);
                }
                self.arrive(site, path, was_on == Dag::TRUE)
            }
            Next::Branch(register, sites) => {
                let is_own = register == Register::EXEC && !self.plan.wave_branches.contains(&self.site);
                let sides = self.split(path, condition, is_own)?;
                let stays_alone = is_own && sides.len() == 1;
                for (holds, mut path) in sides {
                    if is_own {
                        path.cells[cell(Register::EXEC, View::Bit)] = if holds { Dag::TRUE } else { Dag::FALSE };
                    }
                    if is_own && !holds {
                        self.skip(&mut path);
                    }
                    path.is_alone &= stays_alone && !holds;
                    self.arrive(sites[usize::from(holds)], path, false)?;
                }
                Ok(())
            }
        }
    }

    fn is_nonzero(&mut self, register: Register) -> Id {
        let bit = self.path.given(&mut self.out.flow.dag, self.path.cells[cell(register, View::Bit)]);
        if bit == Dag::TRUE
            || register == Register::SCC
            || register == Register::EXEC && !self.plan.wave_branches.contains(&self.site)
        {
            return bit;
        }
        let word = self.whole_mask(register);
        let is_zero = self.dag().is_zero(word);
        self.dag().not(is_zero)
    }

    /// The path where the condition holds and the one where it does not, as far as each is possible.
    fn split(&mut self, path: Path, condition: Id, parts_lanes: bool) -> Translated<SmallVec<[(bool, Path); 2]>> {
        let condition = path.given(self.dag(), condition);
        if let Some(holds) = self.dag().constant_of(condition) {
            return Ok([(holds == 1, path)].into_iter().collect());
        }
        if self.printing.is_some() {
            return Err(self.error("this `printf` has a format or a string that is only known when it runs"));
        }
        let (flow, from) = (&mut self.out.flow, path.block);
        let sides = [(true, path.clone()), (false, path)].map(|(holds, mut path)| {
            if path.facts.len() == MAX_FACTS {
                path.facts.remove(0);
            }
            path.facts.push(if holds { condition } else { flow.dag.not(condition) });
            (holds, Path { block: flow.block(), ..path })
        });
        let [(_, taken), (_, other)] = &sides;
        flow.blocks[from].exit = Exit::branch(condition, taken.block, other.block);
        self.out.partings.extend(parts_lanes.then_some(from));
        Ok(sides.into())
    }

    /// Forgets what the wave may change in the region that this lane passes over.
    fn skip(&mut self, path: &mut Path) {
        let dag = &mut self.out.flow.dag;
        let scalars = (0..Register::SCC.0).map(Register);
        let known = scalars.filter_map(|it| {
            let bit = path.known(dag, cell(it, View::Bit));
            Some((it, dag.constant_of(bit)? == 1))
        });
        let Some(skip) = Skip::prove(self.program, self.site, known) else {
            self.out.unproved.push(self.site);
            return;
        };
        self.out.skipped.insert(self.site);
        let (dag, before) = (&mut self.out.flow.dag, path.clone());
        let is_exec = |it: Register| it == Register::EXEC || it == Register::EXEC_HIGH && self.setup.dialect.is_wide;
        for (&register, views) in skip.0.iter().filter(|&(&register, _)| !is_exec(register)) {
            for (view, ty, sources) in [(View::Word, Type::I32, views[0]), (View::Bit, Type::Bool, views[1])] {
                let (Sources { zero, one, copy, anything }, own) = (sources, before.known(dag, cell(register, view)));
                let is_kept = !anything
                    && (!zero || dag.is(own, 0))
                    && (!one || dag.is(own, u64::MAX))
                    && copy.is_none_or(|it| {
                        !(is_exec(it) && view == View::Word) && before.known(dag, cell(it, view)) == own
                    });
                if !is_kept {
                    let site = dag.word(self.site.index() as u32);
                    path.cells[cell(register, view)] = dag.own(Own::Skipped, ty, &[site]);
                }
            }
        }
    }

    /// `was_on` says that the lane was certainly on just before.
    fn arrive(&mut self, site: Site, mut path: Path, was_on: bool) -> Translated {
        if site == Program::end() {
            return Ok(());
        }
        let exec = cell(Register::EXEC, View::Bit);
        if self.plan.together.contains(&site) && self.printing.is_none() {
            path.cells[exec] = path.known(self.dag(), exec);
            return self.wait(site, None, path);
        }
        let is_header = self.program.latches(site).next().is_some();
        let condition = path.cells[exec];
        let sides = self.split(path, condition, true)?;
        let has_parted = sides.len() == 2;
        for (is_on, mut path) in sides {
            path.cells[exec] = if is_on { Dag::TRUE } else { Dag::FALSE };
            if has_parted {
                path.is_alone = !is_on && was_on;
            }
            if self.printing.is_some() || path.is_alone && !is_header {
                self.paths.alone.push((site, path));
            } else {
                self.wait(site, Some(is_on), path)?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, site: Site, lanes: Lanes, path: Path) -> Translated {
        let Some(entered) = self.paths.entered.get(&(site, lanes)) else {
            let rank = self.program.dominators.rank(site);
            let (_, waiting) = self.paths.waiting.entry((rank, lanes)).or_insert_with(|| (site, Vec::new()));
            waiting.push(path);
            return Ok(());
        };
        let Some(header) = entered else {
            self.out.reached_late.insert(site);
            return Ok(());
        };
        let (flow, mut expected) = (&mut self.out.flow, header.path.cells.clone());
        flow.blocks[path.block].exit = Exit::jump(header.path.block);
        for &(cell, phi) in &header.phis {
            flow.incoming[phi].push((path.block, path.known(&mut flow.dag, cell)));
            expected[cell] = path.cells[cell];
        }
        // What was known on the way in does not hold for a path that comes in from the side.
        let shares_facts = header.path.facts.is_empty() || path.headers.contains(&header.path.block);
        if expected != path.cells || !shares_facts {
            self.out.reached_late.insert(site);
        }
        self.check_mode(header.path.flushes, &path)
    }

    fn check_mode(&self, flushes: bool, path: &Path) -> Translated {
        match flushes == path.flushes {
            true => Ok(()),
            false => Err(self.error("whether subnormals are flushed after this depends on the path taken")),
        }
    }

    fn enter(&mut self, site: Site, lanes: Lanes, mut paths: Vec<Path>) -> Translated<Path> {
        let openness = self.plan.open.get(&site).copied();
        let is_header = openness.is_some() || self.program.latches(site).next().is_some();
        if !is_header && paths.len() == 1 {
            self.paths.entered.insert((site, lanes), None);
            return Ok(Path { is_alone: false, alone_until: None, ..paths.swap_remove(0) });
        }
        let mut joined = Path { block: self.out.flow.block(), is_alone: false, alone_until: None, ..paths[0].clone() };
        for path in &paths {
            self.check_mode(joined.flushes, path)?;
            self.out.flow.blocks[path.block].exit = Exit::jump(joined.block);
            joined.facts.retain(|fact| path.facts.contains(fact));
            joined.headers.retain(|header| path.headers.binary_search(header).is_ok());
        }
        let in_loop = if openness == Some(Openness::Everything) { None } else { self.program.written_in_loop(site) };
        joined.headers.extend(is_header.then_some(joined.block));
        if in_loop.is_none() || openness.is_some() {
            joined.facts.clear();
        }
        // A loop that every lane enters switched on is expected to come round so too.
        let is_on = |path: &Path| path.cells[cell(Register::EXEC, View::Bit)] == Dag::TRUE;
        let keeps_exec = lanes.is_some() || openness.is_none() && paths.iter().all(is_on);
        let (flow, mut phis) = (&mut self.out.flow, Vec::new());
        for index in 0..joined.cells.len() {
            let register = Register((index / 2) as u16);
            let (is_bit, is_wide) = (index % 2 == View::Bit as usize, self.setup.dialect.is_wide);
            let writers = [register, register.plus(u16::from(is_bit && is_wide))];
            let may_change =
                in_loop.as_ref().is_none_or(|written| writers.iter().any(|it| written.binary_search(it).is_ok()))
                    && !(is_bit && (register.is_vector() || is_wide && register != register.pair()))
                    && !(register == Register::EXEC && keeps_exec);
            if !may_change && paths.iter().all(|path| path.cells[index] == joined.cells[index]) {
                continue;
            }
            let sources: Vec<(Block, Id)> = paths.iter().map(|it| (it.block, it.known(&mut flow.dag, index))).collect();
            joined.cells[index] = match without_phi(&flow.dag, &paths, &sources).filter(|_| !may_change) {
                Some(value) => value,
                None => {
                    let (phi, id) = flow.phi(joined.block, [Type::I32, Type::Bool][index % 2]);
                    flow.incoming[phi] = sources;
                    phis.push((index, phi));
                    id
                }
            };
        }
        self.paths.entered.insert((site, lanes), is_header.then(|| Box::new(Header { path: joined.clone(), phis })));
        Ok(joined)
    }
}

/// One value for all the paths: their only one, or the condition that tells two apart.
fn without_phi(dag: &Dag, paths: &[Path], sources: &[(Block, Id)]) -> Option<Id> {
    match *sources {
        [(_, first), ..] if sources.iter().all(|&(_, source)| source == first) => Some(first),
        [(_, a), (_, b)] if [a.min(b), a.max(b)] == [Dag::FALSE, Dag::TRUE] => {
            let (set, clear) = if a == Dag::TRUE { (&paths[0], &paths[1]) } else { (&paths[1], &paths[0]) };
            let are_opposite = |a: Id, b: Id| dag.as_op(a, Op::Not) == Some([b]) || dag.as_op(b, Op::Not) == Some([a]);
            set.facts.iter().copied().find(|&fact| clear.facts.iter().any(|&other| are_opposite(fact, other)))
        }
        _ => None,
    }
}

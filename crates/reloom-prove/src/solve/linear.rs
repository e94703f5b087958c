//! Linear constraints over the integers: equalities are substituted, and the rest goes by Fourier-Motzkin elimination
//! with rounding, as in Pugh's Omega test. Where a solution of the projection has no whole extension, it branches.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::term::{Atom, Range, Sum, UNBOUNDED, floor_div, nearest_div};

/// A bit for each open case split that a constraint follows from.
pub type Reasons = u64;
/// A bit for each row or bound that a constraint was combined from. Several may share one.
type Origins = u64;
pub type Model = FxHashMap<Atom, i128>;

/// Elimination may square the number of rows, so it gives up past this.
const MOST_ROWS: usize = 300;
/// A row with no more values than this is split, and not a variable, which is sure to end.
const NARROW: i128 = 64;
const DEEPEST_RECURSION: u32 = 400;

pub enum Failure {
    Infeasible(Reasons),
    TooHard,
}

/// The range of a sum, with the reasons for its lower and its upper end.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub range: Range,
    pub reasons: [Reasons; 2],
    origins: [Origins; 2],
}

impl Bounds {
    const NONE: Self = Self { range: Range::ALL, reasons: [0; 2], origins: [0; 2] };

    pub fn new(range: Range, reasons: Reasons) -> Self {
        Self { range, reasons: [reasons; 2], origins: [0; 2] }
    }

    fn scaled(self, factor: i128) -> Self {
        let turned = |[low, high]: [u64; 2]| if factor < 0 { [high, low] } else { [low, high] };
        Self { range: self.range.scaled(factor), reasons: turned(self.reasons), origins: turned(self.origins) }
    }

    fn plus(self, other: Self) -> Self {
        let both = |a: [u64; 2], b: [u64; 2]| [a[0] | b[0], a[1] | b[1]];
        let (reasons, origins) = (both(self.reasons, other.reasons), both(self.origins, other.origins));
        Self { range: self.range.plus(other.range), reasons, origins }
    }

    fn meet(mut self, other: Self) -> Result<Self, Failure> {
        if other.range.low > self.range.low {
            (self.range.low, self.reasons[0], self.origins[0]) = (other.range.low, other.reasons[0], other.origins[0]);
        }
        if other.range.high < self.range.high {
            (self.range.high, self.reasons[1], self.origins[1]) =
                (other.range.high, other.reasons[1], other.origins[1]);
        }
        if self.range.low > self.range.high { Err(Failure::Infeasible(self.all_reasons())) } else { Ok(self) }
    }

    fn without_ends(mut self, [low, high]: [bool; 2]) -> Self {
        self.range.low = if low { -UNBOUNDED } else { self.range.low };
        self.range.high = if high { UNBOUNDED } else { self.range.high };
        self
    }

    fn all_reasons(self) -> Reasons {
        self.reasons[0] | self.reasons[1]
    }
}

/// The sum has no constant and no common factor, and its first factor is positive.
#[derive(Clone)]
struct Row {
    sum: Rc<Sum>,
    bounds: Bounds,
    /// For each end, whether a solution has gone past it.
    is_active: [bool; 2],
}

/// The atoms are in order, and apart from their bounds so that a search reads little memory.
#[derive(Clone, Default)]
struct Variables {
    atoms: Vec<Atom>,
    bounds: Vec<Bounds>,
}

impl Variables {
    #[inline]
    fn get(&self, atom: Atom) -> &Bounds {
        self.atoms.binary_search(&atom).map_or(&Bounds::NONE, |at| &self.bounds[at])
    }

    fn narrow(&mut self, atom: Atom, bounds: Bounds) -> Result<(), Failure> {
        match self.atoms.binary_search(&atom) {
            Ok(at) => self.bounds[at] = self.bounds[at].meet(bounds)?,
            Err(at) => {
                self.bounds.insert(at, Bounds::NONE.meet(bounds)?);
                self.atoms.insert(at, atom);
            }
        }
        Ok(())
    }

    fn remove(&mut self, atom: Atom) -> Option<Bounds> {
        let at = self.atoms.binary_search(&atom).ok()?;
        self.atoms.remove(at);
        Some(self.bounds.remove(at))
    }

    fn interval(&self, sum: &Sum, except: Option<Atom>) -> Bounds {
        let parts = sum.parts.iter().filter(|it| Some(it.atom) != except);
        parts.fold(Bounds::new(Range::point(0), 0), |all, it| all.plus(self.get(it.atom).scaled(it.factor)))
    }
}

/// The rows that a variable is in.
struct Uses {
    atom: Atom,
    count: usize,
    /// Its largest factor in a lower bound, and in an upper one.
    largest: [i128; 2],
}

/// What Imbert's test for a redundant row needs: one that is combined from more rows than it takes to cancel their
/// eliminated variables follows from others.
#[derive(Clone, Default)]
struct Lineage {
    /// The original rows of each variable, in order.
    rows_of: Rc<[(Atom, Origins)]>,
    eliminated: SmallVec<[Origins; 16]>,
}

impl Lineage {
    fn is_redundant(&self, origins: Origins) -> bool {
        origins.count_ones() as usize > 1 + self.eliminated.iter().filter(|&&it| it & origins != 0).count()
    }
}

#[derive(Clone, Default)]
pub struct System {
    variables: Variables,
    /// Each has several variables.
    rows: Vec<Row>,
    /// A hash of each row's sum, by which it is found.
    keys: Vec<u32>,
    /// Since the last step that was no elimination.
    lineage: Option<Lineage>,
    /// The last solution.
    latest: Rc<Model>,
}

impl System {
    pub fn bounds_of(&self, atom: Atom) -> Bounds {
        *self.variables.get(atom)
    }

    /// A sum that has overflowed is left out, which only lets more solutions through.
    pub fn require(&mut self, sum: &Sum, bounds: Bounds) -> Result<(), Failure> {
        self.lineage = None;
        self.add(sum.clone(), bounds)
    }

    fn add(&mut self, mut sum: Sum, bounds: Bounds) -> Result<(), Failure> {
        if sum.has_overflowed {
            return Ok(());
        }
        Bounds::NONE.meet(bounds)?;
        let mut bounds = Bounds { range: bounds.range.plus(Range::point(-sum.constant)), ..bounds };
        sum.constant = 0;
        let Some(&first) = sum.parts.first() else { return bounds.meet(Bounds::new(Range::point(0), 0)).map(drop) };
        if first.factor < 0 {
            sum.parts.iter_mut().for_each(|it| it.factor = -it.factor);
            bounds = bounds.scaled(-1);
        }
        let content = sum.content();
        if content > 1 {
            sum.parts.iter_mut().for_each(|it| it.factor = floor_div(it.factor, content));
            bounds.range = bounds.range.divided(content);
        }
        if sum.parts.len() == 1 {
            return self.variables.narrow(first.atom, bounds);
        }
        let implied = self.variables.interval(&sum, None);
        implied.meet(bounds)?;
        let key = FxBuildHasher.hash_one(&sum.parts[..]) as u32;
        let mut alike = self.keys.iter().enumerate().filter(|&(_, &it)| it == key).map(|(at, _)| at);
        if let Some(at) = alike.find(|&at| self.rows[at].sum.parts == sum.parts) {
            self.rows[at].bounds = self.rows[at].bounds.meet(bounds)?;
        } else if !implied.range.is_within(bounds.range) {
            let is_implied = [implied.range.low >= bounds.range.low, implied.range.high <= bounds.range.high];
            let bounds = if bounds.range.as_point().is_some() { bounds } else { bounds.without_ends(is_implied) };
            self.rows.push(Row { sum: sum.into(), bounds, is_active: [false; 2] });
            self.keys.push(key);
        }
        Ok(())
    }

    /// One round of narrowing each variable by the others in its rows.
    fn propagate(&mut self) -> Result<(), Failure> {
        for Row { sum, bounds, .. } in &self.rows {
            for part in sum.parts.iter().filter(|_| sum.parts.len() <= 8) {
                let others = self.variables.interval(sum, Some(part.atom));
                let rest = bounds.plus(others.scaled(-1)).scaled(part.factor.signum());
                self.variables.narrow(part.atom, Bounds { range: rest.range.divided(part.factor.abs()), ..rest })?;
            }
        }
        Ok(())
    }

    /// `work` is what is left to spend. Most rows, such as the limits of a type, never get in the way, so each end of
    /// one takes part only once a solution has gone past it.
    pub fn solve(&mut self, work: &mut u64) -> Result<Model, Failure> {
        // What has been added since the last solution is often met by that.
        let mut model = self.nearest_to_zero();
        for (atom, value) in &mut model {
            let range = self.variables.get(*atom).range;
            *value = self.latest.get(atom).map_or(*value, |&it| it.clamp(range.low, range.high));
        }
        let mut has_propagated = false;
        loop {
            *work = work.saturating_sub(1 + self.rows.len() as u64 / 4);
            if !self.activate_broken(&model) {
                self.latest = Rc::new(model.clone());
                return Ok(model);
            }
            if !std::mem::replace(&mut has_propagated, true) {
                self.propagate()?;
            }
            model = self.active_part().eliminate(work, 0)?;
        }
    }

    fn nearest_to_zero(&self) -> Model {
        let variables = self.variables.atoms.iter().zip(&self.variables.bounds);
        variables.map(|(&atom, it)| (atom, 0.clamp(it.range.low, it.range.high))).collect()
    }

    /// Gives whether the values break any row.
    fn activate_broken(&mut self, model: &Model) -> bool {
        let mut is_broken = false;
        for Row { sum, bounds, is_active } in &mut self.rows {
            let value = sum.evaluate(|it| model.get(&it).copied().unwrap_or(0));
            let Range { low, high } = bounds.range;
            if value < low && low > -UNBOUNDED || value > high && high < UNBOUNDED {
                is_broken = true;
                is_active[usize::from(value > high)] = true;
            }
        }
        is_broken
    }

    fn active_part(&self) -> Self {
        let mut part = Self { variables: self.variables.clone(), ..Self::default() };
        for (row, &key) in self.rows.iter().zip(&self.keys).filter(|(row, _)| row.is_active != [false; 2]) {
            part.rows.push(Row { bounds: row.bounds.without_ends(row.is_active.map(|it| !it)), ..row.clone() });
            part.keys.push(key);
        }
        part
    }

    fn eliminate(mut self, work: &mut u64, depth: u32) -> Result<Model, Failure> {
        *work = work.saturating_sub(1 + self.rows.len() as u64 / 2);
        if *work == 0 || self.rows.len() > MOST_ROWS || depth > DEEPEST_RECURSION {
            return Err(Failure::TooHard);
        }
        if self.rows.is_empty() {
            return Ok(self.nearest_to_zero());
        }
        if let Some((atom, value, reasons)) = self.next_substitution() {
            let own = self.take_rows_of(atom);
            self.lineage = None;
            for Row { sum, bounds, .. } in own {
                let replaced = sum.without(atom).plus(&value, sum.factor_of(atom));
                self.add(replaced, Bounds { reasons: bounds.reasons.map(|it| it | reasons), ..bounds })?;
            }
            let mut model = self.eliminate(work, depth + 1)?;
            model.insert(atom, value.evaluate(|it| model.get(&it).copied().unwrap_or(0)));
            return Ok(model);
        }
        let atom = self.cheapest_variable();
        let mut lineage = self.lineage.take().unwrap_or_else(|| self.start_lineage());
        lineage.eliminated.push(lineage.rows_of.iter().find(|it| it.0 == atom).map_or(Origins::MAX, |it| it.1));
        self.lineage = Some(lineage);
        let own = self.take_rows_of(atom);
        let mut model = self.shadow(atom, &own, false, work)?.eliminate(work, depth + 1)?;
        let mut room = room_for(atom, &own, &model);
        if room.low > room.high
            && let Ok(surer) = self.shadow(atom, &own, true, work).and_then(|it| it.eliminate(work, depth + 1))
            && room_for(atom, &own, &surer).width() >= 0
        {
            (room, model) = (room_for(atom, &own, &surer), surer);
        }
        if room.low <= room.high {
            model.insert(atom, 0.clamp(room.low, room.high));
            return Ok(model);
        }
        own.iter().try_for_each(|it| self.require(&it.sum, it.bounds))?;
        let narrowest =
            own.iter().min_by_key(|it| it.bounds.range.width()).filter(|it| it.bounds.range.width() < NARROW);
        let (sum, last) = match narrowest {
            Some(Row { sum, bounds, .. }) => (Sum::clone(sum), bounds.range.low + bounds.range.width() / 2),
            None => (atom.into(), room.high),
        };
        self.branch(&sum, last, work, depth)
    }

    fn start_lineage(&mut self) -> Lineage {
        let mut bits = (0..Origins::BITS).cycle().map(|it| 1 << it);
        let mut rows_of = Vec::new();
        for ((&atom, bounds), bit) in self.variables.atoms.iter().zip(&mut self.variables.bounds).zip(&mut bits) {
            bounds.origins = [bit; 2];
            rows_of.push((atom, bit));
        }
        for (row, bit) in self.rows.iter_mut().zip(bits) {
            row.bounds.origins = [bit; 2];
            for at in row.sum.atoms().filter_map(|it| self.variables.atoms.binary_search(&it).ok()) {
                rows_of[at].1 |= bit;
            }
        }
        Lineage { rows_of: rows_of.into(), eliminated: SmallVec::new() }
    }

    /// The system with what a variable's rows say of the others. The dark shadow is narrower, by enough that a whole
    /// value of the variable fits between each pair of its bounds.
    fn shadow(&self, atom: Atom, own: &[Row], is_dark: bool, work: &mut u64) -> Result<Self, Failure> {
        let mut shadow = self.with_room(own.len());
        for (at, a) in own.iter().enumerate() {
            for b in &own[..at] {
                let (x, y) = (a.sum.factor_of(atom), b.sum.factor_of(atom));
                let mut bounds = a.bounds.scaled(y).plus(b.bounds.scaled(-x));
                if let Some(lineage) = &self.lineage {
                    bounds = bounds.without_ends(bounds.origins.map(|it| lineage.is_redundant(it)));
                }
                let margin = if is_dark { (x.abs() - 1).saturating_mul(y.abs() - 1).min(UNBOUNDED / 2) } else { 0 };
                bounds.range = bounds.range.plus(Range { low: margin, high: -margin });
                if bounds.range != Range::ALL {
                    *work = work.saturating_sub(1);
                    shadow.add(a.sum.combined(y, &b.sum, -x), bounds)?;
                }
            }
            *work = work.saturating_sub(at as u64 / 8);
            if *work == 0 || shadow.rows.len() > MOST_ROWS {
                return Err(Failure::TooHard);
            }
        }
        Ok(shadow)
    }

    /// A copy with room for more rows.
    fn with_room(&self, rows: usize) -> Self {
        let mut copy = Self {
            variables: self.variables.clone(),
            lineage: self.lineage.clone(),
            latest: self.latest.clone(),
            rows: Vec::with_capacity(self.rows.len() + rows),
            keys: Vec::with_capacity(self.rows.len() + rows),
        };
        copy.rows.extend_from_slice(&self.rows);
        copy.keys.extend_from_slice(&self.keys);
        copy
    }

    fn branch(self, sum: &Sum, last: i128, work: &mut u64, depth: u32) -> Result<Model, Failure> {
        let mut reasons = 0;
        for half in [Range::new(-UNBOUNDED, last), Range::new(last + 1, UNBOUNDED)] {
            let mut case = self.clone();
            let required = case.require(sum, Bounds::new(half, 0)).and_then(|()| case.propagate());
            match required.and_then(|()| case.eliminate(work, depth + 1)) {
                Err(Failure::Infeasible(own)) => reasons |= own,
                other => return other,
            }
        }
        Err(Failure::Infeasible(reasons))
    }

    /// Removes every constraint on the variable, its own bounds among them.
    fn take_rows_of(&mut self, atom: Atom) -> Vec<Row> {
        let mut is_kept = self.rows.iter().map(|it| it.sum.factor_of(atom) == 0);
        self.keys.retain(|_| is_kept.next() == Some(true));
        let mut own: Vec<Row> = self.rows.extract_if(.., |it| it.sum.factor_of(atom) != 0).collect();
        own.extend(self.variables.remove(atom).map(|bounds| Row {
            sum: Rc::new(atom.into()),
            bounds,
            is_active: [true; 2],
        }));
        own
    }

    /// What an equality says that a variable is. If none has a factor of one, this is a step of Euclid's algorithm: a
    /// change of variable, under the old name, that makes the other factors smaller.
    fn next_substitution(&self) -> Option<(Atom, Sum, Reasons)> {
        let variables = self.variables.atoms.iter().zip(&self.variables.bounds);
        let fixed: Vec<Atom> =
            variables.filter(|(_, it)| it.range.as_point().is_some()).map(|(&atom, _)| atom).collect();
        let mut used = self.rows.iter().filter(|_| !fixed.is_empty()).flat_map(|it| it.sum.atoms());
        if let Some(atom) = used.find(|it| fixed.contains(it)) {
            let bounds = self.bounds_of(atom);
            return Some((atom, bounds.range.low.into(), bounds.all_reasons()));
        }
        let equalities = self.rows.iter().filter(|it| it.bounds.range.as_point().is_some());
        let parts = equalities.flat_map(|row| row.sum.parts.iter().map(move |part| (row, part)));
        let (row, part) = parts.min_by_key(|(_, it)| (it.factor.abs(), -self.bounds_of(it.atom).range.width()))?;
        let others = row.sum.without(part.atom).shifted(-row.bounds.range.low).scaled(-part.factor.signum());
        if part.factor.abs() == 1 {
            return Some((part.atom, others, row.bounds.all_reasons()));
        }
        let nearest = |it: i128| nearest_div(it, part.factor.abs());
        let shift = others.map(|it| nearest(it.factor)).with_constant(nearest(others.constant));
        Some((part.atom, shift.plus(&part.atom.into(), 1), 0))
    }

    /// One whose elimination is exact if there is any, and that adds the fewest rows.
    fn cheapest_variable(&self) -> Atom {
        let mut uses: SmallVec<[Uses; 24]> = SmallVec::new();
        for Row { sum, bounds, .. } in &self.rows {
            for part in &sum.parts {
                let at = uses.binary_search_by_key(&part.atom, |it| it.atom).unwrap_or_else(|at| {
                    uses.insert(at, Uses { atom: part.atom, count: 0, largest: [0; 2] });
                    at
                });
                let Uses { count, largest, .. } = &mut uses[at];
                let Range { low, high } = bounds.range;
                *count += 1;
                for (largest, end) in largest.iter_mut().zip(if part.factor > 0 { [low, high] } else { [high, low] }) {
                    *largest = (*largest).max(if end.abs() < UNBOUNDED { part.factor.abs() } else { 0 });
                }
            }
        }
        let cost = |&Uses { atom, count, largest: [lower, upper] }: &Uses| {
            (lower.min(upper).max(1), count, -self.bounds_of(atom).range.width())
        };
        uses.into_iter().min_by_key(cost).map_or_else(|| self.rows[0].sum.parts[0].atom, |it| it.atom)
    }
}

/// The values that a variable's rows leave it, given the others.
fn room_for(atom: Atom, own: &[Row], model: &Model) -> Range {
    own.iter().fold(Range::ALL, |room, Row { sum, bounds, .. }| {
        let rest = sum.evaluate(|it| model.get(&it).copied().filter(|_| it != atom).unwrap_or(0));
        let factor = sum.factor_of(atom);
        room.intersect(bounds.range.plus(Range::point(rest).scaled(-1)).scaled(factor.signum()).divided(factor.abs()))
    })
}

//! Tables keyed by expression, which hash nothing and cost nothing to make or empty.

use std::cell::RefCell;
use std::ops::Index;

use cranelift_entity::EntityRef;
use reloom_ir::tree::Expr;

/// More tables than this are seldom alive at once.
const MOST_SPARES: usize = 32;

thread_local! {
    /// The `positions` of tables that have been dropped.
    static SPARES: RefCell<Vec<Vec<u32>>> = const { RefCell::new(Vec::new()) };
}

struct Entry<T> {
    key: Expr,
    value: T,
}

pub struct ExprMap<T> {
    /// In the order in which they were inserted.
    entries: Vec<Entry<T>>,
    /// Where each expression's entry is. It counts only if the entry there agrees, so this is never cleared.
    positions: Vec<u32>,
    /// No key is below this.
    lowest: usize,
}

impl<T> Default for ExprMap<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), positions: Vec::new(), lowest: usize::MAX }
    }
}

impl<T> Drop for ExprMap<T> {
    fn drop(&mut self) {
        if !self.positions.is_empty() {
            let positions = std::mem::take(&mut self.positions);
            SPARES.with_borrow_mut(|spares| spares.extend((spares.len() < MOST_SPARES).then_some(positions)));
        }
    }
}

impl<T> ExprMap<T> {
    #[inline]
    fn position(&self, expr: Expr) -> Option<usize> {
        let at = *self.positions.get(expr.index())? as usize;
        (self.entries.get(at)?.key == expr).then_some(at)
    }

    #[inline]
    fn push(&mut self, expr: Expr, value: T) -> usize {
        if self.positions.len() <= expr.index() {
            self.make_room(expr);
        }
        self.positions[expr.index()] = self.entries.len() as u32;
        self.lowest = self.lowest.min(expr.index());
        self.entries.push(Entry { key: expr, value });
        self.entries.len() - 1
    }

    #[cold]
    fn make_room(&mut self, expr: Expr) {
        if self.positions.is_empty() {
            self.positions = SPARES.with_borrow_mut(Vec::pop).unwrap_or_default();
            self.entries.reserve(16);
        }
        self.positions.resize(self.positions.len().max((expr.index() + 1).next_power_of_two()), 0);
    }

    #[inline]
    pub fn get(&self, expr: Expr) -> Option<&T> {
        self.position(expr).map(|at| &self.entries[at].value)
    }

    #[inline]
    pub fn contains(&self, expr: Expr) -> bool {
        self.position(expr).is_some()
    }

    /// Whether a key may be under `expr`. An operand is older than its user.
    #[inline]
    pub fn may_be_under(&self, expr: Expr) -> bool {
        self.lowest <= expr.index()
    }

    #[inline]
    pub fn insert(&mut self, expr: Expr, value: T) {
        match self.position(expr) {
            Some(at) => self.entries[at].value = value,
            None => _ = self.push(expr, value),
        }
    }

    #[inline]
    pub fn get_or_insert(&mut self, expr: Expr, value: T) -> &mut T {
        let at = self.position(expr).unwrap_or_else(|| self.push(expr, value));
        &mut self.entries[at].value
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = Expr> {
        self.entries.iter().map(|it| it.key)
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(Expr) -> bool) {
        self.entries.retain(|it| keeps(it.key));
        self.entries.iter().enumerate().for_each(|(at, it)| self.positions[it.key.index()] = at as u32);
    }

    /// Keeps the entries that were made first.
    pub fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.lowest = usize::MAX;
    }
}

impl<T> Index<Expr> for ExprMap<T> {
    type Output = T;

    #[inline]
    fn index(&self, expr: Expr) -> &T {
        self.get(expr).expect("the expression has an entry")
    }
}

impl<T> Extend<(Expr, T)> for ExprMap<T> {
    fn extend<I: IntoIterator<Item = (Expr, T)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(expr, value)| self.insert(expr, value));
    }
}

impl<T> FromIterator<(Expr, T)> for ExprMap<T> {
    fn from_iter<I: IntoIterator<Item = (Expr, T)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<T: Clone> Clone for ExprMap<T> {
    fn clone(&self) -> Self {
        self.entries.iter().map(|it| (it.key, it.value.clone())).collect()
    }
}

pub type ExprSet = ExprMap<()>;

impl ExprSet {
    /// Says whether it is new.
    #[inline]
    pub fn add(&mut self, expr: Expr) -> bool {
        let is_new = !self.contains(expr);
        if is_new {
            self.push(expr, ());
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_knows_nothing_of_the_one_whose_room_it_took() {
        let (first, second) = (Expr::new(3), Expr::new(70));
        drop(ExprMap::from_iter([(first, 'a'), (second, 'b')]));
        let map = ExprMap::from_iter([(second, 'c')]);
        assert_eq!((map.get(first), map.get(second)), (None, Some(&'c')));
    }

    #[test]
    fn entries_are_found_after_others_are_removed() {
        let mut map: ExprMap<usize> = (0..10).map(|it| (Expr::new(it), it)).collect();
        map.retain(|it| it.index() % 3 == 1);
        assert_eq!((0..10).filter_map(|it| map.get(Expr::new(it)).copied()).collect::<Vec<_>>(), [1, 4, 7]);
    }
}

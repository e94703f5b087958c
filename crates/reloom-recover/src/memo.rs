//! What is known of each expression, in a table that can be emptied at no cost.

use cranelift_entity::EntityRef;
use reloom_ir::tree::Expr;

pub struct Memo<T> {
    /// For each expression, one more than the number of its entry, counting those that were forgotten.
    numbers: Vec<usize>,
    entries: Vec<T>,
    forgotten: usize,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { numbers: Vec::new(), entries: Vec::new(), forgotten: 0 }
    }
}

impl<T> Memo<T> {
    pub fn get(&self, expr: Expr) -> Option<&T> {
        self.entries.get(self.numbers.get(expr.index())?.checked_sub(self.forgotten + 1)?)
    }

    pub fn insert(&mut self, expr: Expr, value: T) {
        if self.numbers.len() <= expr.index() {
            self.numbers.resize((expr.index() + 1).next_power_of_two(), 0);
        }
        self.entries.push(value);
        self.numbers[expr.index()] = self.forgotten + self.entries.len();
    }

    pub fn clear(&mut self) {
        self.forgotten += self.entries.len();
        self.entries.clear();
    }
}

//! Runs one thread of each of two functions on symbols, side by side.

mod align;
mod cells;
mod claims;
mod effects;
mod events;
mod execute;
mod follow;
mod fusion;
mod hypothesis;
mod index;
mod induction;
mod launch;
mod lead;
mod schedule;
mod slice;
mod state;
mod thread;
mod trace;

use reloom_ir::FunctionId;

use self::state::Scope;
use self::state::{Product, Proved, Site};
use crate::code::{Code, Objects};
use crate::subject::{FIRST, Options};
use crate::term::Prop;

#[derive(Default)]
pub struct Findings {
    /// The pairs of functions that were called in each other's place, which must be proved too.
    pub calls: Vec<[FunctionId; 2]>,
    pub contraction: bool,
}

pub fn run(sides: &[Code; 2], objects: &Objects, options: Options, budget: u64) -> Proved<Findings> {
    let mut product = Product::new(sides, objects, options, budget);
    product.run().map_err(|last| product.cause(last))
}

impl Product<'_> {
    fn run(&mut self) -> Proved<Findings> {
        self.assume_launch();
        let spans = self.sides.each_ref().map(|it| 0..it.shape.stops.len());
        self.run_scope(Scope { spans, own: None, repeats: 0 })?;
        self.check_all_done(Prop::TRUE)?;
        self.discharge(0)?;
        let contraction = self.check_fusions()?;
        // Once the budget is spent, terms may be wrong.
        self.check_budget(Site { side: FIRST, guard: Prop::TRUE, line: self.sides[FIRST].interface.line })?;
        Ok(Findings { calls: std::mem::take(&mut self.state.calls), contraction })
    }
}

//! Undoes inlining: code that a function has several copies of becomes a helper again.
//!
//! Copies of arithmetic are found in the expression DAG, where a compiler's scheduling cannot hide them. Copies with
//! loops, memory or collectives are found among the finished statements.

mod clones;
pub mod liveness;
mod naming;
mod patterns;
pub mod references;
mod rounds;
mod schedule;
mod shapes;
mod unify;

pub use clones::outline as outline_statements;
use reloom_analysis::Code;
use reloom_ir::tree::{Expr, Helper, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Lines};
pub use rounds::{Wanted, outline as outline_arithmetic};

/// A longer list of parameters is harder to read than the copies are.
const MOST_PARAMETERS: usize = 10;

/// What a helper's head and its `return` print as, in names, numbers and operators.
fn overhead(parameters: usize) -> i64 {
    6 + 2 * parameters as i64
}

/// Names the helper and gives its index.
fn add(code: &mut Code, helper: Helper) -> u32 {
    let name = naming::choose(code, &helper);
    code.count("helper");
    code.tree.helpers.push(Helper { name, ..helper });
    code.tree.helpers.len() as u32 - 1
}

fn call(helper: u32, operands: Vec<Expr>, results: Vec<Variable>, lines: Lines) -> Statement {
    Statement { kind: StatementKind::Effect { effect: Effect::Helper(helper), operands, results }, lines }
}

/// Runs a pass over each helper's statements, last first, so that a helper comes after all that call it.
pub fn for_each_helper(code: &mut Code, mut run: impl FnMut(&mut Code, &mut Vec<Statement>)) {
    for index in (0..code.tree.helpers.len()).rev() {
        let mut statements = std::mem::take(&mut code.tree.helpers[index].statements);
        run(code, &mut statements);
        code.tree.helpers[index].statements = statements;
    }
}

//! From basic blocks to structured statements.
//!
//! Pure instructions become expressions that float free of any block, so a block keeps only its loads and effects.

mod fast_loops;
mod gotos;
mod import;
mod names;
mod simplify;
mod structure;

use cranelift_entity::PrimaryMap;
use reloom_analysis::Code;
use reloom_ir::graph::{Block, Dominators, Graph};
use reloom_ir::tree::{Expr, Statement, Variable};
use reloom_ir::{Diagnostic, Lines};
use rustc_hash::FxHashSet;

pub fn to_statements(code: &mut Code, graph: &Graph) -> Result<Vec<Statement>, Diagnostic> {
    let mut flow = import::import(code, graph);
    simplify::simplify(code, &mut flow);
    if !code.options.no_reroll && fast_loops::remove(code, &mut flow) {
        simplify::simplify(code, &mut flow);
    }
    let reached: FxHashSet<Block> = flow.dominators().order.into_iter().collect();
    for (_, block) in flow.blocks.iter().filter(|(id, _)| !reached.contains(id)) {
        code.log.ledger.retire(&block.statements);
    }
    structure::structure(code, flow).ok_or_else(|| {
        let message =
            format!("this function's branches and loops are past the limit of nesting {} deep", structure::MAX_NESTING);
        Diagnostic::at_line(code.interface.line, message)
    })
}

struct Flow {
    blocks: PrimaryMap<Block, FlowBlock>,
}

#[derive(Clone, Default)]
struct FlowBlock {
    statements: Vec<Statement>,
    exit: Exit,
    edges: Vec<Edge>,
    lines: Lines,
}

/// How a block chooses among its edges.
#[derive(Clone, Default, PartialEq)]
enum Exit {
    #[default]
    Jump,
    Branch(Expr),
    /// The values that lead to each edge but the last, which takes the rest.
    Switch(Expr, Vec<Vec<u64>>),
    Return(Vec<Expr>),
}

/// Every edge into a block assigns the same variables, in the same order.
#[derive(Clone, PartialEq)]
struct Edge {
    target: Block,
    assigns: Vec<(Variable, Expr)>,
}

impl Exit {
    fn expressions(&self) -> &[Expr] {
        match self {
            Exit::Jump => &[],
            Exit::Branch(value) | Exit::Switch(value, _) => std::slice::from_ref(value),
            Exit::Return(values) => values,
        }
    }
}

impl Flow {
    fn dominators(&self) -> Dominators {
        Dominators::new(self.blocks.len(), |block| self.blocks[block].edges.iter().map(|edge| edge.target))
    }
}

impl FlowBlock {
    fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let exit = match &mut self.exit {
            Exit::Jump => &mut [][..],
            Exit::Branch(value) | Exit::Switch(value, _) => std::slice::from_mut(value),
            Exit::Return(values) => values,
        };
        let assigned = self.edges.iter_mut().flat_map(|edge| &mut edge.assigns).map(|(_, value)| value);
        self.statements.iter_mut().flat_map(Statement::expressions_mut).chain(exit).chain(assigned)
    }
}

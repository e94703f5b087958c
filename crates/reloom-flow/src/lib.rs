//! The form in which a back end is undone: blocks of effects, over a hash-consed DAG of pure values that float free.
//!
//! Beside the graph's operations it has what machine code needs, such as carries and guarded effects. A value is only
//! its bits, so nothing stands between a float and the register that holds it.

mod dag;
mod emit;
pub mod layout;
mod module;
mod polynomial;
pub mod restore;
mod rewrite;
pub mod truth_table;

use cranelift_entity::PrimaryMap;
pub use dag::{Dag, Id, Kind, Node, PhiId, Rules, Stage, StepId};
pub use emit::emit;
pub use module::{add_kernels, variable};
use reloom_ir::graph::{Block, Dominators};
use reloom_ir::{Access, Effect, FunctionId, Type};
pub use rewrite::Substitution;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

pub struct Flow {
    pub dag: Dag,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub steps: PrimaryMap<StepId, Step>,
    /// What each phi takes from each predecessor.
    pub incoming: PrimaryMap<PhiId, Vec<(Block, Id)>>,
    /// What it gives, if it is a function.
    pub results: Vec<Type>,
}

#[derive(Clone, Default)]
pub struct BlockData {
    pub phis: Vec<(PhiId, Id)>,
    pub steps: Vec<StepId>,
    pub exit: Exit,
    pub line: u32,
}

#[derive(Clone, Default)]
pub struct Exit {
    /// A branch's condition, or a table's index.
    pub selector: Option<Id>,
    /// None for a return.
    pub targets: SmallVec<[Block; 2]>,
}

impl Exit {
    pub fn jump(target: Block) -> Self {
        Self { selector: None, targets: [target].into_iter().collect() }
    }

    /// Its selector, if it is a branch.
    pub fn condition(&self, dag: &Dag) -> Option<Id> {
        self.selector.filter(|&selector| dag[selector].ty == Type::Bool)
    }

    pub fn branch(condition: Id, then: Block, otherwise: Block) -> Self {
        Self { selector: Some(condition), targets: [then, otherwise].into() }
    }
}

#[derive(Clone)]
pub struct Step {
    pub action: Action,
    /// It happens only if this holds.
    pub guard: Id,
    pub operands: Vec<Id>,
    pub results: SmallVec<[Type; 4]>,
    pub line: u32,
}

#[derive(Clone)]
pub enum Action {
    /// Until memory is bound, shared and local addresses are the hardware's 32-bit offsets.
    Effect(Effect),
    /// A collective of the whole warp that only gives a value, and so can go if that is not used.
    Exchange(Effect),
    /// `(offset) -> (lanes)` from this constant bank.
    ReadBank(u8),
    /// `(members) -> (mask, members)`: the active lanes, as a value and as the members of later collectives.
    ActiveLanes,
    /// `(address: I64, argument registers) -> (result registers)`.
    CallAddress,
    /// `(registers) -> (I32)`: calls the subroutine with this number, which has no effects. The result stands for the call.
    Subroutine(usize),
    /// `(arguments) -> (results)`, with the types of the arguments.
    Call(FunctionId, Vec<Type>),
    /// `(results)`: what the function gives at the end of this block.
    Return,
    /// `(value) -> (value)`: has a value computed at this point, under this guard.
    Copy,
    /// `(format address, argument buffer) -> (I32)`, with the format's text.
    Print(Vec<u8>),
}

impl Step {
    pub fn access(&self) -> Option<Access> {
        let Action::Effect(effect) = &self.action else { return None };
        effect.access()
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match &mut self.action {
            Action::Effect(Effect::Load(access) | Effect::Store(access) | Effect::Atomic(_, access)) => Some(access),
            _ => None,
        }
    }

    fn is_removable(&self) -> bool {
        match &self.action {
            Action::Effect(Effect::Load(access)) => access.is_plain(),
            Action::Effect(Effect::ActiveMask | Effect::Elect | Effect::Reduce(_))
            | Action::ActiveLanes
            | Action::ReadBank(_) => true,
            Action::Exchange(_) | Action::Subroutine(_) => true,
            _ => false,
        }
    }
}

impl Flow {
    /// Each set of rules applies from its stage on, and the first that knows a better form of a node wins.
    pub fn new(rules: &'static [(Stage, Rules)]) -> Self {
        let (blocks, steps, incoming, results) = Default::default();
        Self { dag: Dag::new(rules), blocks, steps, incoming, results }
    }

    pub fn block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    /// A phi that has nothing incoming yet.
    pub fn phi(&mut self, block: Block, ty: Type) -> (PhiId, Id) {
        let phi = self.incoming.push(Vec::new());
        let made = (phi, self.dag.make(Kind::Phi(phi, block), ty, &[]));
        self.blocks[block].phis.push(made);
        made
    }

    /// What a phi takes, from any predecessor.
    pub fn sources(&self, phi: PhiId) -> impl Iterator<Item = Id> {
        self.incoming[phi].iter().map(|&(_, source)| source)
    }

    /// What it takes from this one.
    pub fn source(&self, phi: PhiId, predecessor: Block) -> Option<Id> {
        self.incoming[phi].iter().find_map(|&(from, source)| (from == predecessor).then_some(source))
    }

    pub fn result(&mut self, step: StepId, index: usize) -> Id {
        self.dag.make(Kind::Result(step, index as u8), self.steps[step].results[index], &[])
    }

    pub fn dominators(&self) -> Dominators {
        Dominators::new(self.blocks.len(), |block| self.blocks[block].exit.targets.iter().copied())
    }

    /// The blocks of each natural loop.
    pub fn loops(&self) -> Vec<FxHashSet<Block>> {
        let dominators = self.dominators();
        let body = |&header: &Block| {
            let latches = dominators.predecessors[header].iter().filter(|&&from| dominators.dominates(header, from));
            let (mut pending, mut body): (Vec<Block>, _) = (latches.copied().collect(), FxHashSet::default());
            while let Some(block) = pending.pop() {
                if body.insert(block) && block != header {
                    pending.extend(&dominators.predecessors[block]);
                }
            }
            body
        };
        dominators.order.iter().map(body).filter(|body| !body.is_empty()).collect()
    }

    /// Every step that some block holds.
    pub fn placed_steps(&self) -> Vec<StepId> {
        self.blocks.values().flat_map(|block| &block.steps).copied().collect()
    }
}

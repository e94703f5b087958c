//! What a proof is about.

use cranelift_entity::SecondaryMap;
use reloom_ir::FunctionId;
use reloom_ir::graph::{Graph, Module};
use reloom_ir::tree::Claims;

/// The index of the function that is taken to be right, which leads.
pub const FIRST: usize = 0;
/// The index of the function that must do the same, which follows.
pub const SECOND: usize = 1;

/// A function, with the module that has its variables and what it calls. Its graphs must be well formed.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub module: &'a Module,
    pub function: FunctionId,
    /// Code that takes the place of the module's, such as that in which library functions go by their names.
    pub bodies: Option<&'a (dyn Fn(FunctionId) -> Option<&'a Graph> + Sync)>,
    /// For a second subject that stands for source code: what that counts on, which must be proved too.
    pub claims: Option<&'a SecondaryMap<FunctionId, Claims>>,
}

impl<'a> Subject<'a> {
    pub fn new(module: &'a Module, function: FunctionId) -> Self {
        Self { module, function, bodies: None, claims: None }
    }

    pub(crate) fn graph(&self, id: FunctionId) -> Option<&'a Graph> {
        self.bodies.map_or_else(|| self.module.functions[id].body.defined(), |bodies| bodies(id))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Allow no other contraction.
    pub exact: bool,
    /// Leave out the launches in which the first function overflows an `int` index.
    pub small_indices: bool,
    /// Give up sooner where little is being proved. That halves the time, and loses about one proof in a hundred.
    pub is_impatient: bool,
}

//! Follows the uses of an anchor for as long as they depend on nothing but the supposed arguments.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Graph, Value};
use reloom_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Search;
use crate::analysis::Analysis;
use crate::symbolic::{Binding, Symbolic};
use crate::telltales::Anchor;
use crate::term::{Kind, Term};

/// No body has more values than this after its tell-tale constant, even a sine with its cosine.
const LARGEST_BODY: usize = 640;

/// The results of the instructions that use each value, and the parameters that it is passed to.
pub type Users = SecondaryMap<Value, SmallVec<[Value; 2]>>;

pub fn users(graph: &Graph) -> Users {
    let mut users = Users::new();
    for instruction in graph.instructions() {
        instruction.operands.iter().for_each(|&it| users[it].extend_from_slice(&instruction.results));
    }
    for edge in graph.blocks.values().flat_map(|it| it.terminator.edges()) {
        for (&argument, &parameter) in edge.arguments.iter().zip(&graph.blocks[edge.target].parameters) {
            users[argument].push(parameter);
        }
    }
    users
}

/// A value, or its negative, that is supposed to be an argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Argument {
    pub value: Value,
    pub is_negated: bool,
}

/// A place that may hold a body's result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub value: Value,
    /// It is the product in the `fma` that gives the value.
    pub is_product: bool,
}

impl Site {
    pub fn sources(self, function: &Analysis) -> Option<Vec<Value>> {
        let mut sources = function.sources(self.value)?;
        if self.is_product {
            sources.pop();
        }
        Some(sources)
    }
}

#[derive(Default)]
pub struct Exploration {
    /// Those that follow from the arguments, nearest first.
    pub sites: Vec<(Site, Term)>,
    /// The other values that they are combined with.
    pub strangers: Vec<Value>,
    /// Every value that was found to follow from the arguments, without them.
    pub computed: FxHashSet<Value>,
    pub loops: Vec<Block>,
}

/// A function that is called stays a call, whatever it computes.
fn may_be_result(function: &Analysis, value: Value, ty: Type) -> bool {
    let is_effect = function.instruction(value).is_some() && function.pure(value).is_none();
    function.graph.values[value].bits() == ty.bits() && function.unsigned(value) == value && !is_effect
}

impl Search<'_> {
    /// With `uses_signs`, the terms are simplified by what is known of the arguments.
    pub(super) fn explore(&mut self, anchor: Anchor, arguments: &[Argument], uses_signs: bool) -> Exploration {
        let (function, ty) = (self.function, anchor.suspects.ty);
        let not_negative = [0, 1].map(|at| uses_signs && arguments.get(at).is_some_and(|&it| self.is_not_negative(it)));
        self.terms.assume(not_negative);
        let bindings = self.bind(arguments, ty);
        let mut symbolic = Symbolic::new(&mut self.terms, self.context, function, &bindings);
        let mut found = Exploration::default();
        let (mut queue, mut seen) = (vec![anchor.value], FxHashSet::from_iter([anchor.value]));
        let mut firsts = FxHashMap::default();
        for next in 0..LARGEST_BODY {
            let Some(&value) = queue.get(next) else { break };
            let term = symbolic.term(value).filter(|&it| symbolic.terms.is_closed(it));
            let is_placed = arguments.iter().all(|it| function.precedes(it.value, value));
            let is_repeated = term.is_some_and(|it| function.precedes(*firsts.entry(it).or_insert(value), value));
            if is_placed && !is_repeated && may_be_result(function, value, ty) {
                // A compiler fuses a body's last multiplication with the user's addition.
                let product = symbolic.product(value).filter(|&it| symbolic.terms.is_closed(it));
                found.sites.extend(term.map(|it| (Site { value, is_product: false }, it)));
                found.sites.extend(product.map(|it| (Site { value, is_product: true }, it)));
            }
            if term.is_some() {
                let unseen = self.users[value].iter().filter(|&&it| seen.insert(it));
                queue.extend(unseen.take(LARGEST_BODY));
            } else if let Some((op, operands)) = function.pure(value)
                && op != Op::Select
            {
                found.strangers.extend(operands.iter().filter(|&&it| symbolic.term(it).is_none()));
            }
        }
        Exploration { computed: symbolic.computed().collect(), loops: symbolic.trace.loops, ..found }
    }

    pub(super) fn bind(&mut self, arguments: &[Argument], ty: Type) -> Vec<Binding> {
        let bind = |(index, argument): (usize, &Argument)| {
            let term = self.terms.leaf(Kind::Argument(index), ty);
            Binding { value: argument.value, term: if argument.is_negated { self.terms.negated(term) } else { term } }
        };
        arguments.iter().enumerate().map(bind).collect()
    }

    pub(super) fn is_not_negative(&self, argument: Argument) -> bool {
        !argument.is_negated && self.function.is_not_negative(argument.value)
    }
}

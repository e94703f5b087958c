//! Follows the uses of an anchor for as long as they depend on nothing but the supposed arguments.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Block, Graph, Value};
use reloom_ir::{LibraryFunction, Op, Type, eval};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Search;
use crate::analysis::{Analysis, Floor};
use crate::finding::{Argument, Site};
use crate::symbolic::{Binding, Symbolic};
use crate::telltales::Anchor;
use crate::term::{ARGUMENTS, Kind, Term};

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

#[derive(Default)]
pub struct Exploration {
    /// Those that follow from the arguments, nearest first.
    pub sites: Vec<(Site, Term)>,
    /// Some of those again, with a special case put back that cannot arise there.
    pub completed: Vec<(Site, Term)>,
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

/// A compiler may take the test for `pow(x, 0)` or `pow(1, y)` out of the body, and put all of the user's code under it.
/// Under a guard, a term may be given any value for the case that the guard rules out.
fn with_trivial_power(symbolic: &mut Symbolic, function: &Analysis, site: Site, term: Term, ty: Type) -> Option<Term> {
    if !symbolic.terms.is_choice(term) {
        return None;
    }
    let (block, one) = (function.place(site.value).block, symbolic.terms.constant(ty, eval::from_f64(ty, 1.0)));
    let mut whole = term;
    for guard in function.guards(block) {
        let condition = symbolic.term_in(guard.condition, block);
        if let Some(condition) = condition.filter(|&it| symbolic.terms.is_closed(it) && symbolic.terms.is_equality(it))
        {
            let [then, otherwise] = if guard.holds { [whole, one] } else { [one, whole] };
            whole = symbolic.terms.select(condition, then, otherwise);
        }
    }
    Some(whole).filter(|&it| it != term)
}

impl Search<'_> {
    /// With `uses_floors`, the terms are simplified by what is known of the arguments.
    pub(super) fn explore(&mut self, anchor: Anchor, arguments: &[Argument], uses_floors: bool) -> Exploration {
        let (function, ty) = (self.function, anchor.suspects.ty);
        let bindings = self.bind(arguments, uses_floors);
        let mut symbolic = Symbolic::new(&mut self.terms, self.context, function, &bindings);
        let mut found = Exploration::default();
        let (mut queue, mut seen) = (vec![anchor.value], FxHashSet::from_iter([anchor.value]));
        for next in 0..LARGEST_BODY {
            let Some(&value) = queue.get(next) else { break };
            let term = symbolic.term(value).filter(|&it| symbolic.terms.is_closed(it));
            let is_placed = arguments.iter().all(|it| function.precedes(it.value, value));
            if is_placed && may_be_result(function, value, ty) {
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
        if anchor.suspects.functions.contains(&LibraryFunction::Pow) {
            for &(site, term) in &found.sites {
                found
                    .completed
                    .extend(with_trivial_power(&mut symbolic, function, site, term, ty).map(|it| (site, it)));
            }
        }
        Exploration { computed: symbolic.computed().collect(), loops: symbolic.trace.loops, ..found }
    }

    fn bind(&mut self, arguments: &[Argument], uses_floors: bool) -> Vec<Binding> {
        let (mut bindings, mut is_normal) = (Vec::new(), [false; ARGUMENTS]);
        for (index, argument) in arguments.iter().enumerate() {
            let floor = if uses_floors { argument.floor(self.function) } else { Floor::None };
            let mut term = self.terms.leaf(Kind::Argument(index), self.function.graph.values[argument.value]);
            if floor >= Floor::Zero {
                term = self.terms.magnitude(term);
            } else if argument.is_negated {
                term = self.terms.negated(term);
            }
            is_normal[index] = floor == Floor::Normal;
            bindings.push(Binding { value: argument.value, term });
        }
        self.terms.assume(is_normal);
        bindings
    }
}

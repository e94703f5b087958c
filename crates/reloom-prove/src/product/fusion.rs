//! Contraction is left to the compiler, except where the one rounding is the point: where the product is also used
//! alone, or the addend cancels it. There the second function must keep the `fma`.

use reloom_ir::{Op, Type};

use super::state::{Fused, Product, Proved, Site};
use crate::outcome::Obligation;
use crate::subject::{FIRST, SECOND};
use crate::term::{Contraction, Function, Node, Prop, Term};

impl Product<'_> {
    pub fn note_arithmetic(&mut self, site: Site, op: Op, ty: Type, operands: &[Term], result: Term) {
        let terms = &mut self.solver.terms;
        match op {
            _ if self.options.exact => {}
            Op::FAdd(_) | Op::FSub(_) if operands.iter().any(|&it| terms.round(it) != it) => {
                _ = self.fusions.unfused[site.side].insert(result)
            }
            Op::FMul(_) if site.side == FIRST => {
                let product = terms.without_sign(terms.round(result), ty).0;
                let known = self.fusions.products.entry(product).or_insert(Prop::FALSE);
                *known = terms.logic.or(*known, site.guard);
            }
            Op::Fma(mode) if site.side == FIRST => {
                let product = terms.operation(Op::FMul(mode), ty, ty, &operands[..2], Contraction::Never);
                let [a, b, addend, product] = [operands[0], operands[1], operands[2], product]
                    .map(|it| terms.without_sign(terms.round(it), ty).0);
                let inverts = |factor: Term| match terms.node(factor) {
                    Some(Node::Apply(Function::Op { op: Op::FDiv(_) | Op::FSqrt(_), .. }, own)) => own[0] == addend,
                    _ => false,
                };
                self.fusions.fused.push(Fused {
                    sum: result,
                    product,
                    is_residual: inverts(a) || inverts(b),
                    guard: site.guard,
                    line: site.line,
                });
            }
            Op::Fma(_) => _ = self.fusions.fused_by_second.insert(result),
            _ => {}
        }
    }

    /// Gives whether the two may round differently.
    pub fn check_fusions(&mut self) -> Proved<bool> {
        let fusions = &self.fusions;
        let mut unfused = fusions.unfused[SECOND].clone();
        let pairs = self.solver.equal_pairs().flat_map(|[a, b]| [[a, b], [b, a]]);
        unfused.extend(pairs.filter(|[_, own]| fusions.unfused[SECOND].contains(own)).map(|[other, _]| other));
        let split = || fusions.fused.iter().filter(|it| unfused.contains(&it.sum));
        let logic = &mut self.solver.terms.logic;
        let must_stay = |it: &&Fused| {
            it.is_residual || fusions.products.get(&it.product).is_some_and(|&alone| !logic.implies(it.guard, !alone))
        };
        let differs = split().next().is_some()
            || !fusions.unfused[FIRST].is_subset(&unfused)
            || fusions.fused_by_second.iter().any(|it| fusions.unfused[FIRST].contains(it));
        match split().find(must_stay) {
            Some(&Fused { line, .. }) => {
                self.fail(Obligation::Fusion, Site { side: FIRST, guard: Prop::TRUE, line }).map(|()| differs)
            }
            None => Ok(differs),
        }
    }
}

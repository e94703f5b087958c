//! Translates a kernel and its recursive functions, again and again until each passes all that is used.
//!
//! A function starts out as one that takes, gives and changes nothing. Conventions only grow, so those that a round
//! leaves alone hold for every depth of calls, by induction.

use reloom_flow::{Action, Flow, Id, Kind};
use reloom_ir::{Diagnostic, Op, Type};

use crate::listing::Register;
use crate::translate::{self, Convention, Side, Source, Translation, as_mark};

const MAX_ROUNDS: usize = 40;
/// A step numbers its results in a byte.
const MAX_PASSED: usize = 64;

/// The kernel, and then each function that it does not inline. `restore` has run on each.
pub fn translate(
    source: Source,
    first_id: usize,
    restore: impl Fn(&mut Translation) -> Result<(), Diagnostic>,
) -> Result<(Vec<Translation>, Vec<Convention>), Diagnostic> {
    let mut conventions: Vec<Convention> = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let (mut next, mut all) = (conventions.clone(), Vec::new());
        for function in [None].into_iter().chain((0..conventions.len()).map(Some)) {
            match translate::function(source, &conventions, function)? {
                Ok(translation) => all.push(translation),
                Err(entry) if next.iter().any(|it| it.entry == entry) => {}
                Err(entry) => next.push(Convention::new(first_id + next.len(), entry)),
            }
        }
        if next.len() == conventions.len() {
            for (own, translation) in next.iter_mut().zip(&mut all[1..]) {
                own.changed.extend(translation.ending.iter().flat_map(|it| it.settle(&mut translation.flow)));
            }
            all.iter_mut().try_for_each(&restore)?;
            if conventions.is_empty() {
                return Ok((all, conventions));
            }
            all.iter().for_each(|it| add_used(&mut next, &it.flow));
        }
        if next == conventions {
            all.iter().enumerate().for_each(|(at, it)| refine(&mut next, &conventions, &it.flow, at.checked_sub(1)));
        }
        if let Some(own) =
            next.iter().find(|it| it.passed.iter().any(|side| side.contains_key(&Register::STACK_POINTER)))
        {
            return Err(Diagnostic::at_line(source.code.statements[own.entry].line, translate::ON_STACK));
        } else if next.iter().flat_map(|it| &it.passed).any(|side| side.len() > MAX_PASSED) {
            break;
        } else if next == conventions {
            return Ok((all, conventions));
        }
        conventions = next;
    }
    Err(Diagnostic::at_line(
        source.code.line,
        "the registers that this kernel's recursive functions pass are not found",
    ))
}

fn add_used(conventions: &mut [Convention], flow: &Flow) {
    for (function, side, register) in flow.live().into_iter().filter_map(|id| as_mark(&flow.dag, id)) {
        conventions[function].passed[side as usize].entry(register).or_insert(register.ty());
    }
}

/// Joins the words that the flow uses as a pair, and makes a float of what it uses as one.
fn refine(next: &mut [Convention], known: &[Convention], flow: &Flow, own: Option<usize>) {
    let dag = &flow.dag;
    let passed_in = |id: Id| {
        let (function, side, index) = match dag[id].kind {
            Kind::Op(Op::Parameter(index)) => (own?, Side::In, index as usize),
            Kind::Result(step, index) | Kind::ResultPair(step, index) => {
                let Action::Call(callee, _) = flow.steps[step].action else { return None };
                (known.iter().position(|it| it.id == callee)?, Side::Out, index.into())
            }
            _ => return None,
        };
        Some((function, side as usize, *known[function].passed[side as usize].keys().nth(index)?))
    };
    for id in flow.live() {
        let pair = match dag.as_op(id, Op::Pack) {
            Some([low, high]) => passed_in(low).filter(|&(f, side, it)| passed_in(high) == Some((f, side, it.plus(1)))),
            None => passed_in(id).filter(|_| matches!(dag[id].kind, Kind::ResultPair(..))),
        };
        if let Some((function, side, low)) = pair.filter(|(.., low)| low.index % 2 == 0 && dag[id].ty == Type::I64) {
            let passed = &mut next[function].passed[side];
            if passed.remove(&low.plus(1)).is_some() {
                passed.insert(low, Type::I64);
            }
        }
        let float = dag[id].from;
        for (function, side, register) in dag[id].operands().iter().filter_map(|&it| passed_in(it)) {
            let ty = next[function].passed[side].get_mut(&register);
            ty.into_iter()
                .filter(|it| matches!(float, Type::F32 | Type::F64) && **it == float.as_integer())
                .for_each(|it| *it = float);
        }
    }
}

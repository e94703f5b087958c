//! Values that pass through local memory: those of a `printf` buffer skip it, and those of a real array go back to it.

use reloom_analysis::{Clobber, Code, Place, Reference, Substitution, contains, definitions, for_each_list};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Effect, Op, Space, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each store is compared with all that are remembered. `printf` takes at most 32 arguments.
const MOST_REMEMBERED: usize = 64;

/// Runs while each load is still a statement, and each variable is assigned only where control flow joins.
pub fn forward_stores(code: &mut Code, statements: &mut Vec<Statement>) {
    if code.tree.locals.is_empty() {
        return;
    }
    for_each_list(statements, &mut |list| {
        let mut stored: Vec<(Place, Expr)> = Vec::new();
        for statement in list {
            let clobber = code.clobber(statement);
            match &mut statement.kind {
                StatementKind::Assign(pairs) => match &mut pairs[..] {
                    [(_, value)] if matches!(code[*value].kind, Kind::Load(_)) => {
                        *value = recall(code, *value, &stored).unwrap_or(*value)
                    }
                    _ => stored.clear(),
                },
                StatementKind::Effect { effect, operands, .. } => {
                    stored.retain(|&(place, _)| !clobber.as_ref().is_some_and(|clobber| code.changes(clobber, &place)));
                    if let (Effect::Store(access), Some(Clobber::Store(place))) = (effect, clobber)
                        && let Some(location) = place.location.filter(|it| !it.is_indexed)
                        && matches!(code.op_of(location.base), Some(Op::Address(Symbol::Local(_))))
                        && access.lanes == 1
                        && stored.len() < MOST_REMEMBERED
                    {
                        stored.push((place, operands[1]));
                    }
                }
                _ => stored.clear(),
            }
        }
    });
}

fn recall(code: &mut Code, load: Expr, stored: &[(Place, Expr)]) -> Option<Expr> {
    let Kind::Load(access) = code[load].kind else { return None };
    let location = code.locate(*code[load].operands.first().filter(|_| !stored.is_empty() && access.lanes == 1)?)?;
    let is_there = |&&(place, value): &&(Place, Expr)| {
        place.location == Some(location) && code.ty(value).bits() == access.ty.bits()
    };
    let &(_, value) = stored.iter().find(is_there)?;
    Some(code.bitcast(value, access.ty))
}

/// Undoes the compiler's own forwarding: what was loaded into an array that is filled once is read from that array.
pub fn read_back(code: &mut Code, statements: &mut Vec<Statement>) {
    if code.tree.locals.is_empty() {
        return;
    }
    // The bytes written in each array, or `None` if one may be written by two statements.
    let (mut written, mut indexed): (FxHashMap<Expr, Option<FxHashSet<i128>>>, FxHashSet<Expr>) = Default::default();
    let accesses = code.accesses(statements);
    for Reference { access, address, writes } in accesses {
        let Some((base, offset)) = code.split_address(address).filter(|_| access.space != Space::Generic) else {
            if matches!(access.space, Space::Local | Space::Generic) {
                return;
            }
            continue;
        };
        if writes {
            let (offsets, at) = (written.entry(base).or_insert(Some(FxHashSet::default())), offset.as_constant());
            let bytes = at.map(|at| at..at + i128::from(access.bytes()));
            *offsets = offsets
                .take()
                .zip(bytes)
                .and_then(|(mut all, bytes)| bytes.into_iter().all(|it| all.insert(it)).then_some(all));
        } else if !offset.is_constant() {
            indexed.insert(base);
        }
    }
    let has_call = contains(statements, &|kind| {
        matches!(
            kind,
            StatementKind::Label(_)
                | StatementKind::Effect { effect: Effect::Call(_) | Effect::CallIndirect(_) | Effect::Assembly(_), .. }
        )
    });
    let definitions = definitions(statements);
    for_each_list(statements, &mut |list| {
        let mut homes = Substitution::default();
        for statement in list {
            if !homes.is_empty() {
                code.substitute_all(std::slice::from_mut(statement), &mut homes.clone());
            }
            if let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &statement.kind
                && let Some(base) = code
                    .pointer_under(operands[0])
                    .filter(|it| indexed.contains(it) && written.get(it).is_some_and(Option::is_some))
                && matches!(code.op_of(base), Some(Op::Address(Symbol::Local(_))))
                && code.as_variable(operands[1]).is_some_and(|it| definitions[&it].len() == 1)
                && access.is_plain()
                && !has_call
            {
                homes.insert(operands[1], code.load(*access, operands[0]));
            }
        }
    });
}

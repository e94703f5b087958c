//! Reads a value that was just stored in local memory from where it came, as for the arguments of `printf`.

use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Effect, Op, Symbol};

use super::alias::{Clobber, Place};
use crate::code::{Code, for_each_list};

const MOST_REMEMBERED: usize = 64;

/// Runs while each load is still a statement, and each variable is assigned only where control flow joins.
pub fn forward_stores(code: &mut Code, statements: &mut Vec<Statement>) {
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
                    stored.retain(|it| !clobber.as_ref().is_some_and(|clobber| code.changes(clobber, &it.0)));
                    if let (Effect::Store(access), Some(Clobber::Store(place))) = (effect, clobber)
                        && let Some((base, offset)) = &place.object
                        && matches!(code.op_of(*base), Some(Op::Address(Symbol::Local(_))))
                        && offset.terms.is_empty()
                        && access.lanes == 1
                        && stored.len() < MOST_REMEMBERED
                    {
                        stored.push((*place, operands[1]));
                    }
                }
                _ => stored.clear(),
            }
        }
    });
}

fn recall(code: &mut Code, load: Expr, stored: &[(Place, Expr)]) -> Option<Expr> {
    let Kind::Load(access) = code[load].kind else { return None };
    let object =
        code.split_address(*code[load].operands.first().filter(|_| !stored.is_empty() && access.lanes == 1)?)?;
    let found =
        stored.iter().find(|it| it.0.object.as_ref() == Some(&object) && code.ty(it.1).bits() == access.ty.bits())?;
    Some(code.bitcast(found.1, access.ty))
}

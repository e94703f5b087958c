//! The table of passes, in phases. Each phase leaves the tree well formed, and with an invariant of its own.

#![expect(clippy::ptr_arg, reason = "every pass has one signature")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use reloom_analysis::{Code, assigned_in, contains, count_statements};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use rustc_hash::FxHashSet;

use crate::outline::Wanted;
use crate::types::declare::{self, SharedTypes};
use crate::types::mangling::Declared;
use crate::types::usage::Usage;
use crate::types::{dimensions, flags, retype};
use crate::{branches, dead_code, idioms, loops, memory, outline, polish, reroll, settle, ssa};

/// Each round of inlining undoes one level of nested choices, and real code has few.
const MOST_INLINING_ROUNDS: usize = 8;

/// What is known of source types. Only `declared` is filled before [`SOURCE`].
pub struct Types<'a> {
    pub declared: &'a Declared,
    pub usages: &'a BTreeMap<Expr, Usage>,
    pub shared: &'a SharedTypes,
}

pub struct Pass {
    pub name: &'static str,
    pub role: Role,
    pub run: fn(&mut Code, &mut Vec<Statement>, &Types),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The tree cannot be printed without it, so it is never skipped.
    Needed,
    Optional,
    /// `--no-reroll` skips it too.
    Rerolls,
}

pub struct Phase {
    pub passes: &'static [Pass],
    /// What holds afterwards, in words.
    pub invariant: &'static str,
    pub holds: fn(&Code, &[Statement]) -> bool,
}

const fn pass(name: &'static str, role: Role, run: fn(&mut Code, &mut Vec<Statement>, &Types)) -> Pass {
    Pass { name, role, run }
}

/// The phases that each function goes through alone.
pub const ANALYSIS: [Phase; 2] = [
    Phase {
        passes: &[
            pass("structure", Role::Needed, structure),
            pass("vectors", Role::Optional, vectors),
            pass("shuffles", Role::Optional, |code, statements, _| idioms::shuffles::join(code, statements)),
            pass("retype", Role::Optional, retype),
            pass("library", Role::Optional, library),
            pass("divisions", Role::Optional, divisions),
        ],
        invariant: "no loop has a header, so each sets its variables only on the way into an iteration",
        holds: |_, statements| {
            !contains(statements, &|kind| matches!(kind, StatementKind::Loop(it) if it.start.or(it.step).is_some()))
        },
    },
    Phase {
        passes: &[
            pass("loops", Role::Optional, close_loops),
            pass("pointers", Role::Optional, pointers),
            // An outer loop's counter is found first, and an inner one's may start from it.
            INLINE,
            INDICES,
            ROTATE,
            INLINE,
            INDICES,
            ROTATE,
            INLINE,
            pass("bounds", Role::Optional, |code, statements, _| settle::extrema(code, statements)),
            pass("indices", Role::Optional, |code, statements, _| code.normalize_all(statements)),
            pass("frames", Role::Optional, frames),
            pass("remainders", Role::Rerolls, remainders),
            pass("defaults", Role::Optional, |code, statements, _| branches::defaults::hoist(code, statements)),
            pass("fragments", Role::Needed, |code, statements, _| memory::fragments::restore(code, statements)),
            pass("rounds", Role::Optional, |code, statements, _| {
                outline::outline_arithmetic(code, statements, Wanted::Rounds)
            }),
            pass("chains", Role::Rerolls, |code, statements, _| reroll::unchain(code, statements)),
            pass("flags", Role::Optional, flags),
            pass("unswitch", Role::Optional, unswitch),
            pass("reroll", Role::Rerolls, |code, statements, _| reroll::reroll(code, statements)),
            pass("pairs", Role::Optional, |code, statements, _| memory::pairs::recover(code, statements)),
        ],
        invariant: "only its loop's header sets a counter",
        holds: |_, statements| {
            !contains(
                statements,
                &|kind| matches!(kind, StatementKind::Loop(it) if it.step.is_some_and(|(counter, _)| assigned_in(&it.body).contains(&counter))),
            )
        },
    },
];

/// The phases that follow the choice of types, which functions that share memory make together.
pub const SOURCE: [Phase; 2] = [
    Phase {
        passes: &[
            pass("declare", Role::Needed, declare),
            pass("narrow", Role::Optional, |code, statements, _| memory::narrow::narrow_indices(code, statements)),
        ],
        invariant: "every parameter is declared",
        holds: |code, _| code.tree.signature.parameters.len() == code.interface.parameters.len(),
    },
    Phase {
        passes: &[
            pass("floats", Role::Optional, |code, statements, _| polish::floats::spell(code, statements)),
            pass("formulas", Role::Optional, |code, statements, _| {
                outline::outline_arithmetic(code, statements, Wanted::Any)
            }),
            pass("coalesce", Role::Optional, |code, statements, _| ssa::coalesce::coalesce(code, statements)),
            pass("guards", Role::Optional, guards),
            pass("subsums", Role::Optional, subsums),
            pass("temporaries", Role::Needed, temporaries),
            pass("coalesce", Role::Optional, coalesce_temporaries),
            pass("rows", Role::Optional, |code, statements, _| polish::rows::introduce(code, statements)),
            pass("finish", Role::Needed, finish),
            pass("outline", Role::Optional, |code, statements, types| {
                outline::outline_statements(code, statements, types.shared)
            }),
            pass("names", Role::Needed, name),
        ],
        invariant: "an assignment sets one variable",
        holds: |_, statements| {
            !contains(statements, &|kind| matches!(kind, StatementKind::Assign(it) if it.len() != 1))
        },
    },
];

const INLINE: Pass =
    pass("inline", Role::Optional, |code, statements, _| inline_beside(code, statements, reroll::remainder::ladders));
const INDICES: Pass = pass("indices", Role::Optional, indices);
const ROTATE: Pass = pass("rotate", Role::Optional, |code, statements, _| rotate(code, statements));

pub fn all() -> impl Iterator<Item = &'static Pass> {
    ANALYSIS.iter().chain(&SOURCE).flat_map(|phase| phase.passes)
}

/// The passes, in the order in which they first run.
pub fn names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let is_first = |&(at, name): &(usize, &str)| all().position(|it| it.name == name) == Some(at);
        all().map(|it| it.name).enumerate().filter(is_first).map(|(_, name)| name).collect()
    });
    &NAMES
}

fn clean(code: &mut Code, statements: &mut Vec<Statement>) {
    dead_code::remove(code, statements);
    branches::tidy(code, statements);
}

fn structure(code: &mut Code, statements: &mut Vec<Statement>, types: &Types) {
    memory::pointers::find(code, statements, &types.declared.parameters);
    loops::waits::keep(code, statements);
    clean(code, statements);
    loops::middle_exit::sink_tail(statements);
}

fn vectors(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    memory::vectors::split(code, statements);
    memory::forward::forward_stores(code, statements);
}

fn retype(code: &mut Code, statements: &mut Vec<Statement>, types: &Types) {
    retype::retype(code, statements, &|code, address| {
        let Op::Parameter(index) = code.op_of(code.pointer_under(address)?)? else { return None };
        declare::scalar_of(types.declared.parameters[index as usize].as_ref()?.element()?)
    });
}

fn library(code: &mut Code, statements: &mut Vec<Statement>, types: &Types) {
    if !code.options.exact {
        idioms::intrinsics::restore(code, statements);
        clean(code, statements);
        // A body that took its argument apart made it look like an integer.
        retype(code, statements, types);
    }
}

fn divisions(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    flags::recover(code, statements);
    code.find_counters(statements);
    idioms::division::restore(code, statements);
}

fn close_loops(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    loops::twice::count(code, statements);
    loops::middle_exit::peel(code, statements);
    code.find_counters(statements);
    reroll::order_sums(code, statements);
    loops::close::close(code, statements);
    clean(code, statements);
}

fn pointers(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    memory::pointers::to_indices(code, statements);
    memory::forward::read_back(code, statements);
}

fn inline(code: &mut Code, statements: &mut Vec<Statement>) {
    inline_beside(code, statements, |_, _| FxHashSet::default());
}

/// Inlining empties the arms of branches, which become choices, which can be inlined.
fn inline_beside(
    code: &mut Code,
    statements: &mut Vec<Statement>,
    kept: fn(&Code, &[Statement]) -> FxHashSet<Variable>,
) {
    for _ in 0..MOST_INLINING_ROUNDS {
        let before = count_statements(statements);
        memory::inline::inline_except(code, statements, &kept(code, statements));
        branches::tidy(code, statements);
        if count_statements(statements) == before {
            break;
        }
    }
}

fn indices(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    code.find_counters(statements);
    // Some magic numbers are right only over the ranges that counters now have.
    idioms::division::restore(code, statements);
    code.normalize_all(statements);
    clean(code, statements);
}

fn rotate(code: &mut Code, statements: &mut Vec<Statement>) {
    loops::rotate::rotate(code, statements);
    loops::counters::reduce(code, statements);
    dead_code::remove(code, statements);
}

fn frames(code: &mut Code, statements: &mut Vec<Statement>, types: &Types) {
    if memory::frames::split(code, statements) {
        clean(code, statements);
        inline(code, statements);
        indices(code, statements, types);
        rotate(code, statements);
    }
}

fn remainders(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    reroll::remainder::merge(code, statements);
    clean(code, statements);
    for _ in 0..2 {
        let before = statements.clone();
        inline(code, statements);
        code.find_counters(statements);
        code.normalize_all(statements);
        loops::restart::restart(code, statements);
        rotate(code, statements);
        if *statements == before {
            return;
        }
    }
    inline(code, statements);
    code.normalize_all(statements);
}

fn flags(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    if branches::threading::thread(code, statements) {
        clean(code, statements);
    }
}

fn unswitch(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    // Merging variables has left tests at the ends of loops, where only one copy may have had them.
    loops::rotate::take_tests(code, statements);
    // The guard that stood round both copies of a loop now has only the loop.
    if branches::unswitch::merge(code, statements) {
        loops::rotate::rotate(code, statements);
    }
}

fn declare(code: &mut Code, statements: &mut Vec<Statement>, types: &Types) {
    let objects = declare::declare(code, statements, types.declared, types.usages, types.shared);
    retype::retype(code, statements, &|code, address| objects.scalar_at(code, address));
    objects.write_addresses(code, statements);
    types.shared.keep_unread_arrays(code, statements);
    dimensions::restore(code, statements, types.shared);
    code.keep_addresses();
}

fn guards(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    branches::finish(code, statements);
    branches::defaults::hoist_starts(code, statements);
    branches::updates::restore(code, statements);
    branches::guards::split_tests(code, statements);
}

fn subsums(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    code.find_counters(statements);
    polish::subsums::group(code, statements);
}

fn temporaries(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    branches::finish(code, statements);
    branches::guards::leave_early(code, statements);
    polish::negations::share(code, statements);
    polish::temporaries::introduce(code, statements);
    ssa::assignments::sequence(code, statements);
}

fn coalesce_temporaries(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    code.find_counters(statements);
    ssa::coalesce::coalesce(code, statements);
}

fn finish(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    settle::tests(code, statements);
    settle::constants(code, statements);
    branches::defaults::hoist_starts(code, statements);
    ssa::assignments::sequence(code, statements);
    ssa::assignments::join_starts(code, statements);
    branches::finish(code, statements);
    loops::rotate::rotate(code, statements);
    loops::rotate::form_headers(code, statements);
    branches::guards::leave_early(code, statements);
    polish::unrolling::forbid(code, statements);
    outline::for_each_helper(code, |code, body| polish::facts::establish(code, body));
    polish::facts::establish(code, statements);
}

fn name(code: &mut Code, statements: &mut Vec<Statement>, _: &Types) {
    outline::references::bind(code, statements);
    outline::for_each_helper(code, polish::results::embed);
    polish::results::embed(code, statements);
    polish::names::choose(code, statements);
}

//! The order of the passes over one function.

use std::collections::BTreeMap;
use std::fmt::Write;

use reloom_ir::graph::Graph;
use reloom_ir::tree::{self, Expr, Statement, Tree};
use reloom_ir::{Diagnostic, Op};

use crate::code::Code;
use crate::ledger::Ledger;
use crate::types::declare::{self, SharedTypes};
use crate::types::mangling::{self, Declared};
use crate::types::usage::{self, Usage};
use crate::types::{dimensions, flags, retype};
use crate::{algebra, branches, dead_code, flow, library, loops, memory, polish, reroll};

/// The passes, in the order in which they first run. Some are needed to print, and cannot be skipped.
pub const PASSES: &[&str] = &[
    "structure",
    "vectors",
    "retype",
    "library",
    "divisions",
    "loops",
    "pointers",
    "inline",
    "indices",
    "rotate",
    "remainders",
    "defaults",
    "fragments",
    "reroll",
    "pairs",
    "declare",
    "coalesce",
    "floats",
    "subsums",
    "temporaries",
    "finish",
];

pub struct Recovery<'m> {
    pub code: Code<'m>,
    statements: Vec<Statement>,
    pub declared: Declared,
    pub usages: BTreeMap<Expr, Usage>,
    pub dump: String,
}

impl<'m> Recovery<'m> {
    fn pass(&mut self, name: &str, run: impl FnOnce(&mut Code<'m>, &mut Vec<Statement>)) {
        let is_needed = matches!(name, "structure" | "fragments" | "declare" | "temporaries" | "finish");
        if is_needed || !self.code.options.skip.iter().any(|it| it == name) {
            run(&mut self.code, &mut self.statements);
        }
        if self.code.options.dump_after.as_deref() == Some(name) {
            self.code.tree.statements = self.statements.clone();
            _ = write!(self.dump, "{} after {name}:\n{}", self.code.interface.name, self.code.tree);
        }
    }

    /// Everything up to the choice of types, which functions that share memory make together.
    pub fn analyse(mut code: Code<'m>, graph: &Graph) -> Result<Self, Diagnostic> {
        let declared = mangling::declared(code.interface);
        code.ledger = Ledger::of(graph);
        let statements = flow::to_statements(&mut code, graph)?;
        let mut this =
            Self { code, statements, declared: declared.clone(), usages: BTreeMap::new(), dump: String::new() };
        this.pass("structure", |code, statements| {
            memory::pointers::find(code, statements, &declared.parameters);
            loops::waits::keep(code, statements);
            clean(code, statements);
        });
        this.pass("vectors", |code, statements| {
            memory::vectors::split(code, statements);
            memory::forward::forward_stores(code, statements);
        });
        let retype = |code: &mut Code, statements: &mut Vec<Statement>| {
            retype::retype(code, statements, &|code, address| {
                let Op::Parameter(index) = code.op_of(code.pointer_under(address)?)? else { return None };
                declare::scalar_of(declared.parameters[index as usize].as_ref()?.element()?)
            });
        };
        this.pass("retype", retype);
        this.pass("library", |code, statements| {
            if !code.options.exact {
                library::recognise(code, statements);
                clean(code, statements);
                // A body that took its argument apart made it look like an integer.
                retype(code, statements);
            }
        });
        this.pass("divisions", |code, statements| {
            flags::recover(code, statements);
            code.find_counters(statements);
            algebra::division::restore(code, statements);
        });
        this.pass("loops", |code, statements| {
            loops::twice::count(code, statements);
            loops::middle_exit::peel(code, statements);
            code.find_counters(statements);
            reroll::order_sums(code, statements);
            loops::close::close(code, statements);
            clean(code, statements);
        });
        this.pass("pointers", |code, statements| {
            memory::pointers::to_indices(code, statements);
            memory::forward::read_back(code, statements);
        });
        for _ in 0..2 {
            this.pass("inline", inline);
            this.pass("indices", |code, statements| {
                code.find_counters(statements);
                // Some magic numbers are right only over the ranges that counters now have.
                algebra::division::restore(code, statements);
                code.normalize_all(statements);
                clean(code, statements);
            });
            this.pass("rotate", loops::rotate::rotate);
        }
        this.pass("inline", inline);
        this.pass("indices", |code, statements| code.normalize_all(statements));
        if !this.code.options.no_reroll {
            this.pass("remainders", |code, statements| {
                reroll::remainder::merge(code, statements);
                clean(code, statements);
                for _ in 0..2 {
                    let before = statements.clone();
                    inline(code, statements);
                    code.find_counters(statements);
                    code.normalize_all(statements);
                    loops::restart::restart(code, statements);
                    loops::rotate::rotate(code, statements);
                    if *statements == before {
                        return;
                    }
                }
                inline(code, statements);
                code.normalize_all(statements);
            });
        }
        this.pass("defaults", branches::hoist_defaults);
        this.pass("fragments", memory::fragments::restore);
        if !this.code.options.no_reroll {
            this.pass("reroll", reroll::reroll);
        }
        this.pass("pairs", |code, statements| memory::pairs::recover(code, statements));
        this.usages = usage::survey(&mut this.code, &this.statements);
        this.code.algebra.forget();
        Ok(this)
    }

    pub fn finish(mut self, shared: &SharedTypes) -> Result<(Tree, BTreeMap<&'static str, u64>, String), Diagnostic> {
        let (declared, usages) = (std::mem::take(&mut self.declared), std::mem::take(&mut self.usages));
        self.pass("declare", |code, statements| {
            let objects = declare::declare(code, statements, &declared, &usages, shared);
            retype::retype(code, statements, &|code, address| objects.scalar_at(code, address));
            objects.write_addresses(code, statements);
            shared.keep_unread_arrays(code, statements);
            dimensions::restore(code, statements);
        });
        self.pass("coalesce", |code, statements| polish::coalesce::coalesce(code, statements));
        self.pass("floats", |code, statements| polish::floats::spell(code, statements));
        self.pass("subsums", |code, statements| {
            code.find_counters(statements);
            polish::subsums::group(code, statements);
        });
        self.pass("temporaries", |code, statements| {
            branches::finish(code, statements);
            polish::temporaries::introduce(code, statements);
            polish::assignments::sequence(code, statements);
        });
        self.pass("coalesce", |code, statements| {
            code.find_counters(statements);
            polish::coalesce::coalesce(code, statements);
        });
        self.pass("finish", |code, statements| {
            polish::known::drop_settled(code, statements);
            branches::finish(code, statements);
            loops::rotate::form_headers(code, statements);
            polish::facts::establish(code, statements);
            polish::results::embed(code, statements);
            polish::names::choose(code, statements);
        });
        let Code { module, interface, tree, ledger, statistics, .. } = self.code;
        let tree = Tree { statements: self.statements, ..tree };
        let verified = tree::verify(module, interface, &tree).and_then(|()| ledger.verify(&tree.statements));
        match verified.map_err(|fault| crate::bug(interface, fault)) {
            Ok(()) => Ok((tree, statistics, self.dump)),
            Err(bug) if self.dump.is_empty() => Err(bug),
            Err(bug) => Err(Diagnostic { message: format!("{}\n{}", bug.message, self.dump), ..bug }),
        }
    }
}

fn clean(code: &mut Code, statements: &mut Vec<Statement>) {
    dead_code::remove(code, statements);
    branches::tidy(code, statements);
}

/// Inlining empties the arms of branches, which become choices, which can be inlined.
fn inline(code: &mut Code, statements: &mut Vec<Statement>) {
    for _ in 0..8 {
        let before = branches::count(statements);
        memory::inline::inline_except(code, statements, &Default::default());
        branches::tidy(code, statements);
        if branches::count(statements) == before {
            break;
        }
    }
}

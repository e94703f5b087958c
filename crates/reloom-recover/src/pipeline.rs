//! Runs the passes over one function, and verifies what they leave.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::mem::{swap, take};

use reloom_analysis::{Code, Ledger};
use reloom_ir::graph::{self, Graph};
use reloom_ir::tree::{self, Expr, SourceType, Statement, Tree};
use reloom_ir::{Diagnostic, GlobalId, Interface};

use crate::passes::{self, ANALYSIS, Pass, Phase, Role, SOURCE, Types};
use crate::types::declare::SharedTypes;
use crate::types::mangling::{self, Declared};
use crate::types::usage::{self, Usage};
use crate::{Options, flow, memory, polish};

pub struct Recovery<'m> {
    pub code: Code<'m>,
    statements: Vec<Statement>,
    pub declared: Declared,
    pub usages: BTreeMap<Expr, Usage>,
    dump: String,
}

pub struct Finished {
    pub tree: Tree,
    pub shapes: Vec<(GlobalId, SourceType)>,
    pub statistics: BTreeMap<&'static str, u64>,
    pub remarks: Vec<Diagnostic>,
    pub dump: String,
}

impl<'m> Recovery<'m> {
    fn new(code: Code<'m>, statements: Vec<Statement>) -> Self {
        let mut declared = mangling::declared(code.interface);
        let given = code.source().into_iter().flat_map(|it| &it.parameters);
        for (ty, given) in declared.parameters.iter_mut().zip(given).filter(|(_, it)| it.ty != SourceType::Void) {
            *ty = Some(given.ty.clone());
        }
        Self { code, statements, declared, usages: BTreeMap::new(), dump: String::new() }
    }

    /// Everything up to the choice of types, which functions that share memory make together.
    pub fn analyse(mut code: Code<'m>, graph: &Graph) -> Result<Self, Diagnostic> {
        code.log.ledger = Ledger::of(graph);
        let statements = flow::to_statements(&mut code, graph)?;
        let mut this = Self::new(code, statements);
        this.run_phases(&ANALYSIS, &SharedTypes::default())?;
        this.usages = usage::survey(&mut this.code, &this.statements);
        this.code.shrink();
        Ok(this)
    }

    pub fn finish(mut self, shared: &SharedTypes) -> Result<Finished, Diagnostic> {
        self.run_phases(&SOURCE, shared)?;
        self.verify()?;
        let mut remarks = Vec::new();
        if self.code.options.explain {
            polish::leftovers::remark_on(&mut self.code, &self.statements);
            remarks = self.code.log.remarks.diagnostics();
        }
        let tree = Tree { statements: self.statements, ..self.code.tree };
        Ok(Finished {
            tree,
            shapes: self.code.hints.shapes,
            statistics: self.code.log.statistics,
            remarks,
            dump: self.dump,
        })
    }

    /// A release build verifies only the finished tree.
    fn run_phases(&mut self, phases: &[Phase], shared: &SharedTypes) -> Result<(), Diagnostic> {
        for phase in phases {
            phase.passes.iter().for_each(|pass| self.run(pass, shared));
            if cfg!(debug_assertions) {
                self.verify()?;
                if !(phase.holds)(&self.code, &self.statements) {
                    let message = format!("it no longer holds that {}", phase.invariant);
                    return Err(self.bug(Diagnostic::at_line(self.code.interface.line, message)));
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, pass: &Pass, shared: &SharedTypes) {
        let options = self.code.options;
        let keeps_copies = options.no_reroll || self.code.source().is_some_and(|it| it.is_unoptimised);
        let is_skipped = options.skip.iter().any(|it| it == pass.name) || keeps_copies && pass.role == Role::Rerolls;
        if pass.role == Role::Needed || !is_skipped {
            let types = Types { declared: &self.declared, usages: &self.usages, shared };
            (pass.run)(&mut self.code, &mut self.statements, &types);
        }
        if options.dump_after.as_deref() == Some(pass.name) {
            let text = self.as_tree(|code| code.tree.to_string());
            _ = write!(
                self.dump,
                "// {} after {}:\n{}\n{text}",
                self.code.interface.name, pass.name, self.code.interface
            );
        }
    }

    /// Looks at the function with its statements in their place.
    fn as_tree<T>(&mut self, look: impl FnOnce(&Code) -> T) -> T {
        swap(&mut self.code.tree.statements, &mut self.statements);
        let result = look(&self.code);
        swap(&mut self.code.tree.statements, &mut self.statements);
        result
    }

    fn verify(&mut self) -> Result<(), Diagnostic> {
        let verified = self.as_tree(|code| {
            tree::verify(code.module, code.interface, &code.tree)?;
            code.log.ledger.verify(code.tree.bodies().flatten())
        });
        verified.map_err(|fault| self.bug(fault))
    }

    fn bug(&self, fault: Diagnostic) -> Diagnostic {
        let bug = crate::bug(self.code.interface, fault);
        Diagnostic { message: [&bug.message, self.dump.as_str()].join("\n").trim_end().into(), ..bug }
    }
}

/// Runs the named passes alone, in this order, on a function that needs nothing of a module. Tests of passes use it.
pub fn run_passes(interface: &Interface, tree: Tree, names: &[&str]) -> Result<Tree, Diagnostic> {
    let (module, options) = (graph::Module::default(), Options::default());
    let mut code = Code::new(&module, interface, &options);
    let statements = code.adopt(tree);
    let mut this = Recovery::new(code, statements);
    memory::pointers::find(&mut this.code, &this.statements, &this.declared.parameters);
    this.code.find_counters(&this.statements);
    for &name in names {
        let pass = passes::all().find(|it| it.name == name);
        let pass = pass.ok_or_else(|| Diagnostic::at_line(0, format!("there is no pass `{name}`")))?;
        this.usages = usage::survey(&mut this.code, &this.statements);
        this.run(pass, &SharedTypes::default());
        this.verify()?;
    }
    Ok(Tree { statements: take(&mut this.statements), ..this.code.tree })
}

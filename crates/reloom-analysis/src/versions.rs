//! Versions of variables and of memory along a row of statements, as in memory SSA.
//!
//! A version is the position after the statement that made it, or 0 for what holds on entry. An expression has one value
//! for as long as all its leaves keep their versions.

use reloom_ir::tree::{Expr, Kind, Statement, Variable};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::alias::Clobber;
use crate::code::Code;

/// A load is compared with this many stores, and the one before them is taken to change it.
const MOST_CLOBBERS: usize = 600;

#[derive(Default)]
pub struct Versions {
    variables: FxHashMap<Variable, SmallVec<[usize; 2]>>,
    memory: Vec<(usize, Clobber)>,
}

impl Versions {
    /// Notes what the statement, and all inside it, may write. Positions must not go back.
    pub fn record(&mut self, code: &mut Code, statement: &Statement, position: usize) {
        Statement::walk(std::slice::from_ref(statement), &mut |it| {
            self.record_writes(&it.targets(), code.clobber(it), position)
        });
    }

    pub fn record_writes(&mut self, targets: &[Variable], clobber: Option<Clobber>, position: usize) {
        targets.iter().for_each(|&it| self.variables.entry(it).or_default().push(position + 1));
        self.memory.extend(clobber.map(|it| (position + 1, it)));
    }

    /// All but the one on entry.
    pub fn of_variable(&self, variable: Variable) -> &[usize] {
        self.variables.get(&variable).map_or(&[], |it| it)
    }

    /// The last version so far of a variable, or of what a load reads. Any other node has none of its own.
    pub fn latest(&self, code: &mut Code, node: Expr) -> usize {
        self.between(code, node, 0, usize::MAX).unwrap_or(0)
    }

    /// The last that a statement from `start` up to `end` makes, if any does.
    pub fn between(&self, code: &mut Code, node: Expr, start: usize, end: usize) -> Option<usize> {
        match code[node].kind {
            Kind::Variable(variable) => {
                let all = self.of_variable(variable);
                all[..all.partition_point(|&it| it <= end)].last().copied().filter(|&it| it > start)
            }
            Kind::Load(access) if code.summary(node).has_unsteady_load => {
                let [first, last] = [start, end].map(|it| self.memory.partition_point(|&(version, _)| version <= it));
                let writes = self.memory.get(first..last).filter(|it| !it.is_empty())?;
                let place = code.place(access, code[node].operands[0]);
                if !code.changes(&Clobber::Everything, &place) {
                    return None;
                }
                let mut recent = writes.iter().rev().enumerate();
                let found = recent.find(|(age, (_, it))| *age == MOST_CLOBBERS || code.changes(it, &place));
                found.map(|(_, &(version, _))| version)
            }
            _ => None,
        }
    }
}

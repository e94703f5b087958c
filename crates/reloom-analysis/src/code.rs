//! One function while it is being recovered: its expressions, what is known of its variables, and the caches of both.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use reloom_ir::tree::{Expr, Kind, Node, Source, SourceType, Statement, Tree, Variable, VariableData};
use reloom_ir::{GlobalId, Interface, Lines, LocalId, Op, Type, graph};
use reloom_rules::Range;
use rustc_hash::FxHashMap;

use crate::cache::Cache;
use crate::ledger::Ledger;
use crate::remarks::Remarks;
use crate::summary::Summary;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Take no liberty: the result is the same bit for bit on every input.
    pub exact: bool,
    pub no_reroll: bool,
    /// The names of passes to leave out.
    pub skip: Vec<String>,
    /// The name of a pass after which to dump each function.
    pub dump_after: Option<String>,
    /// Say what was left as the compiler made it, and why.
    pub explain: bool,
    /// By each function's symbol.
    pub sources: Arc<BTreeMap<String, Source>>,
}

/// The statements are kept apart, so that a pass can hold both.
///
/// What analyses depend on is private. It changes only through methods that drop the results which it outdates.
pub struct Code<'m> {
    pub module: &'m graph::Module,
    pub interface: &'m Interface,
    pub options: &'m Options,
    pub tree: Tree,
    pub hints: Hints,
    pub log: Log,
    /// The parameters, variables and loads that hold addresses.
    pub(crate) pointers: EntitySet<Expr>,
    /// Counters, and variables computed from ids, parameters and counters alone.
    pub(crate) counters: EntitySet<Variable>,
    ranges: FxHashMap<Variable, Range>,
    /// Addresses have been written to suit their declarations, and are not to be normalised again.
    pub(crate) keeps_addresses: bool,
    pub(crate) cache: Cache,
    pub(crate) summaries: Vec<Summary>,
    reads: SecondaryMap<Variable, Option<Expr>>,
}

/// What one pass tells later ones of variables.
#[derive(Default)]
pub struct Hints {
    /// Assigned `guard ? load : undefined`, and read only where that guard holds.
    pub guarded: EntitySet<Variable>,
    /// They may hold a running total.
    pub totals: EntitySet<Variable>,
    /// The counters of loops that the compiler had unrolled.
    pub rolled: EntitySet<Variable>,
    /// The input lines of the loops that have been merged with their remainders.
    pub merged: Lines,
    /// Loaded values that a counter starts from, which are therefore indices too.
    pub starts: EntitySet<Variable>,
    /// Pairs of which the second holds the next value of the first.
    pub successors: Vec<(Variable, Variable)>,
    /// The operands of the divisions that every thread of the input does, and that have one value throughout.
    pub divisions: Vec<[Expr; 2]>,
    /// The source has them, under the names that they have here.
    pub named: EntitySet<Variable>,
    /// The arrays that hold the lanes of one wide access.
    pub vectors: EntitySet<LocalId>,
    /// Those, and the others that rerolling has made of registers, which it may yet arrange as it likes.
    pub packed: EntitySet<LocalId>,
    /// The shared arrays that this function has given dimensions.
    pub shapes: Vec<(GlobalId, SourceType)>,
}

/// What the passes have done, and left undone.
#[derive(Default)]
pub struct Log {
    /// How often each rule has fired.
    pub statistics: BTreeMap<&'static str, u64>,
    pub remarks: Remarks,
    pub ledger: Ledger,
}

impl Index<Expr> for Code<'_> {
    type Output = Node;

    #[inline]
    fn index(&self, expr: Expr) -> &Node {
        &self.tree.expressions[expr]
    }
}

impl<'m> Code<'m> {
    pub fn new(module: &'m graph::Module, interface: &'m Interface, options: &'m Options) -> Self {
        let (tree, hints, log, pointers, counters, ranges, keeps_addresses, cache, summaries, reads) =
            Default::default();
        Self {
            module,
            interface,
            options,
            tree,
            hints,
            log,
            pointers,
            counters,
            ranges,
            keeps_addresses,
            cache,
            summaries,
            reads,
        }
    }

    /// Takes over a tree that no pass has made, and gives its statements.
    pub fn adopt(&mut self, mut tree: Tree) -> Vec<Statement> {
        let statements = std::mem::take(&mut tree.statements);
        self.tree = tree;
        self.tree.expressions.all().for_each(|expr| self.summarise(expr));
        statements
    }

    pub fn source(&self) -> Option<&'m Source> {
        self.options.sources.get(&self.interface.name)
    }

    /// Gives the variable the name that it has in the source.
    pub fn name(&mut self, variable: Variable, name: &str) {
        self.tree.variables[variable].name = name.into();
        self.hints.named.insert(variable);
    }

    /// Whether the function would pass the verifier with these statements.
    pub fn is_well_formed(&mut self, statements: &mut Vec<Statement>) -> bool {
        std::mem::swap(&mut self.tree.statements, statements);
        let verdict = reloom_ir::tree::verify(self.module, self.interface, &self.tree);
        std::mem::swap(&mut self.tree.statements, statements);
        verdict.is_ok()
    }

    pub fn count(&mut self, rule: &'static str) {
        *self.log.statistics.entry(rule).or_default() += 1;
    }

    /// The node as given. [`Self::make`] simplifies it first.
    pub fn intern(&mut self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        let expr = self.tree.expressions.intern(kind, ty, operands);
        if expr.index() == self.summaries.len() {
            self.summarise(expr);
        }
        expr
    }

    fn summarise(&mut self, expr: Expr) {
        self.summaries.push(Summary::of(&self.tree.expressions, expr, &self.summaries));
    }

    #[inline]
    pub fn summary(&self, expr: Expr) -> &Summary {
        &self.summaries[expr.index()]
    }

    #[inline]
    pub fn size(&self, expr: Expr) -> u32 {
        self.summary(expr).size
    }

    /// How many of an integer's lowest bits are certain to be zero.
    #[inline]
    pub fn trailing_zeros(&self, expr: Expr) -> u32 {
        self.summary(expr).possible_bits.trailing_zeros().min(self.ty(expr).bits())
    }

    #[inline]
    pub fn ty(&self, expr: Expr) -> Type {
        self[expr].ty
    }

    /// Bits above the type's width are dropped.
    pub fn constant(&mut self, ty: Type, value: impl Into<i128>) -> Expr {
        self.intern(Kind::Op(Op::Constant(value.into() as u64 & ty.mask())), ty, &[])
    }

    pub fn int(&mut self, value: impl Into<i128>) -> Expr {
        self.constant(Type::I32, value)
    }

    pub fn truth(&mut self, value: bool) -> Expr {
        self.constant(Type::Bool, value)
    }

    pub fn variable(&mut self, ty: Type) -> Variable {
        self.tree.variables.push(VariableData::new(ty))
    }

    /// A new variable that can hold `value`.
    pub fn variable_for(&mut self, value: Expr) -> Variable {
        self.tree.variables.push(VariableData { lanes: self.lanes(value), ..VariableData::new(self.ty(value)) })
    }

    /// A new variable that takes only values in `range`.
    pub fn counter(&mut self, ty: Type, range: Range) -> Variable {
        let counter = self.variable(ty);
        self.ranges.insert(counter, range);
        self.counters.insert(counter);
        counter
    }

    /// A new variable of which the same is known.
    pub fn duplicate(&mut self, old: Variable) -> Variable {
        let new = self.tree.variables.push(self.tree.variables[old].clone());
        let (was, is) = (self.read(old), self.read(new));
        self.pointers.extend(self.pointers.contains(was).then_some(is));
        self.hints.guarded.extend(self.hints.guarded.contains(old).then_some(new));
        new
    }

    #[inline]
    pub fn read(&mut self, variable: Variable) -> Expr {
        self.reads[variable].unwrap_or_else(|| {
            let read = self.intern(Kind::Variable(variable), self.tree.variables[variable].ty, &[]);
            *self.reads[variable].insert(read)
        })
    }

    /// A counter's range holds inside its loop, and it has one only if its step never wraps.
    #[inline]
    pub fn range_of_variable(&self, variable: Variable) -> Option<Range> {
        self.ranges.get(&variable).copied()
    }

    pub fn ranged_variables(&self) -> impl Iterator<Item = Variable> {
        self.ranges.keys().copied()
    }

    pub fn set_range(&mut self, variable: Variable, range: Option<Range>) {
        let old = match range {
            Some(range) => self.ranges.insert(variable, range),
            None => self.ranges.remove(&variable),
        };
        if old != range {
            self.cache.invalidate(variable);
        }
    }

    #[inline]
    pub fn is_counter(&self, variable: Variable) -> bool {
        self.counters.contains(variable)
    }

    pub fn mark_counter(&mut self, variable: Variable) {
        if self.counters.insert(variable) {
            self.cache.invalidate(variable);
        }
    }

    /// Whether this parameter, variable or load has been found to hold an address.
    #[inline]
    pub fn holds_pointer(&self, leaf: Expr) -> bool {
        self.pointers.contains(leaf)
    }

    pub fn mark_pointer(&mut self, leaf: Expr) {
        if self.pointers.insert(leaf) && self.cache.sums.contains(leaf) {
            self.cache.clear();
        }
    }

    /// From here on, normalising leaves each load's address as it is written.
    pub fn keep_addresses(&mut self) {
        self.keeps_addresses = true;
        self.cache.clear();
    }

    /// Frees the memory of the caches, for a function that has to wait for others.
    pub fn shrink(&mut self) {
        self.cache = Cache::default();
    }
}

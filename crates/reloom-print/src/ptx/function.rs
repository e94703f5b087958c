//! One function's registers and instructions.
//!
//! A register that is not a variable's is written in one place. So an instruction need not be repeated where the same
//! one has run before, as long as no variable that it reads has been assigned since.

use std::collections::BTreeMap;
use std::ops::Range;

use reloom_ir::tree::{Expr, Label, Tree, Variable};
use reloom_ir::{Diagnostic, Interface, Lines, LocalId, Type};
use rustc_hash::FxHashMap;

use super::file::File;
use super::operand::{Bank, Operand, Register, list};
use crate::Printed;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place(u32);

pub enum Line {
    Label(Place),
    Branch {
        guard: Option<Operand>,
        to: Place,
    },
    Instruction {
        guard: Option<Operand>,
        text: String,
    },
    /// An instruction whose one result may still be sent to another register.
    Computation {
        opcode: String,
        result: Register,
        sources: String,
    },
    /// A brace, a declaration or a pragma.
    Directive(String),
}

/// An instruction without its result, and the version of each variable that it reads.
type Key = (String, Vec<u32>);

pub struct Writer<'f, 'a> {
    pub file: &'f mut File<'a>,
    pub interface: &'a Interface,
    pub tree: &'a Tree,
    /// What reads parameters, ids and addresses, once for the whole function.
    entry: Vec<(Line, Lines)>,
    pub body: Vec<(Line, Lines)>,
    /// The input lines that new instructions come from.
    pub origin: Lines,
    /// A load under a condition of `?:`, `&&` or `||` runs only if this holds.
    pub guard: Option<Operand>,
    /// The expressions of the current statement that have been evaluated.
    pub evaluated: FxHashMap<Expr, Vec<Operand>>,
    pub reads_memory: FxHashMap<Expr, bool>,
    /// Where `Continue` and `Break` go, for each loop around the current statement.
    pub loops: Vec<[Place; 2]>,
    pub labels: FxHashMap<Label, Place>,
    /// How many statements assign each variable.
    pub assignments: FxHashMap<Variable, u32>,
    /// The local arrays that the code names.
    pub locals: BTreeMap<LocalId, String>,
    /// Those of local memory.
    pub declarations: Vec<String>,
    counts: BTreeMap<Bank, u32>,
    places: u32,
    variables: FxHashMap<Variable, Vec<Operand>>,
    /// How often each register of a variable has been assigned so far in the text.
    versions: FxHashMap<Register, u32>,
    invariants: FxHashMap<String, Register>,
    available: FxHashMap<Key, Register>,
    history: Vec<Key>,
    refusal: Option<Diagnostic>,
}

impl<'f, 'a> Writer<'f, 'a> {
    pub fn body(file: &'f mut File<'a>, interface: &'a Interface, tree: &'a Tree) -> Result<Printed, Diagnostic> {
        let (entry, body, origin, guard, evaluated, reads_memory, loops, labels, locals) = Default::default();
        let (declarations, counts, places, variables, versions, invariants, available) = Default::default();
        let (assignments, history, refusal) = Default::default();
        let mut writer = Self {
            file,
            interface,
            tree,
            entry,
            body,
            origin,
            guard,
            evaluated,
            reads_memory,
            loops,
            labels,
            assignments,
            locals,
            declarations,
            counts,
            places,
            variables,
            versions,
            invariants,
            available,
            history,
            refusal,
        };
        writer.function();
        writer.refusal.take().map_or_else(|| Ok(writer.render()), Err)
    }

    fn render(self) -> Printed {
        let (mut text, nowhere) = (Printed::default(), Lines::default());
        text.push("{", &nowhere, 0);
        let registers = self
            .counts
            .iter()
            .map(|(bank, last)| format!(".reg .{} {}<{}>;", bank.type_name(), bank.prefix(), last + 1));
        self.declarations.iter().cloned().chain(registers).for_each(|it| text.push(&format!("\t{it}"), &nowhere, 0));
        let lines = || self.entry.iter().chain(&self.body);
        let mut names: FxHashMap<Place, String> = FxHashMap::default();
        names.extend(lines().filter_map(|(line, _)| match *line {
            Line::Branch { to, .. } => Some((to, String::new())),
            _ => None,
        }));
        let placed = lines().filter_map(|(line, _)| if let Line::Label(place) = *line { Some(place) } else { None });
        for (number, place) in (1..).zip(placed.filter(|it| names.contains_key(it)).collect::<Vec<_>>()) {
            names.insert(place, self.file.free_name(format!("$L{number}")));
        }
        let guarded = |guard: &Option<Operand>| guard.map_or(String::new(), |it| format!("@{it} "));
        let mut loops: FxHashMap<Place, Range<usize>> = FxHashMap::default();
        for (line, origin) in lines() {
            match line {
                Line::Label(place) => drop(loops.insert(*place, text.lines.len()..0)),
                Line::Branch { to, .. } => drop(loops.entry(*to).and_modify(|it| it.end = text.lines.len() + 1)),
                _ => {}
            }
            let line = match line {
                Line::Label(place) if !names.contains_key(place) => continue,
                Line::Label(place) => format!("{}:", names[place]),
                Line::Branch { guard, to } => format!("\t{}bra {};", guarded(guard), names[to]),
                Line::Instruction { guard, text } => format!("\t{}{text};", guarded(guard)),
                Line::Computation { opcode, result, sources } => format!("\t{opcode} {result}, {sources};"),
                Line::Directive(text) => format!("\t{text}"),
            };
            text.push(&line, origin, 0);
        }
        text.push("}", &nowhere, 0);
        text.loops.extend(loops.into_values().filter(|it| !it.is_empty()));
        text.loops.sort_unstable_by_key(|it| it.start);
        text
    }

    /// Fails the function. The result only lets printing go on.
    pub fn refuse(&mut self, what: &str) -> Operand {
        let line = Some(self.origin.first()).filter(|&line| line != 0).unwrap_or(self.interface.line);
        self.refusal.get_or_insert_with(|| Diagnostic::at_line(line, format!("{what} cannot be written as PTX")));
        Operand::word(0)
    }

    /// Refuses `what` if the file is for an older architecture than the first that has it.
    pub fn require(&mut self, generation: u32, what: &str) {
        if !self.file.target.raise(generation) {
            self.refuse(&format!("before sm_{generation}, {what}"));
        }
    }

    pub fn has(&self, generation: u32) -> bool {
        self.file.target.generation >= generation
    }

    pub fn temporary(&mut self, ty: Type) -> Register {
        self.temporary_in(Bank::of(ty))
    }

    pub fn temporary_in(&mut self, bank: Bank) -> Register {
        let count = self.counts.entry(bank).or_default();
        *count += 1;
        Register { bank, number: *count }
    }

    /// A register that may be written many times.
    pub fn mutable(&mut self, ty: Type) -> Operand {
        let register = self.temporary(ty);
        self.versions.insert(register, 0);
        Operand::Register(register)
    }

    /// A register for each lane.
    pub fn variable(&mut self, variable: Variable) -> Vec<Operand> {
        if !self.variables.contains_key(&variable) {
            let data = &self.tree.variables[variable];
            let lanes = (0..data.lanes).map(|_| self.mutable(data.ty)).collect();
            self.variables.insert(variable, lanes);
        }
        self.variables[&variable].clone()
    }

    /// Lets a variable that is assigned only once be the register of an invariant, if `value` is one.
    pub fn share(&mut self, variable: Variable, value: Operand) -> bool {
        let is_invariant = self
            .entry
            .iter()
            .any(|(line, _)| matches!(*line, Line::Computation { result, .. } if value == Operand::Register(result)));
        let can_share = is_invariant && self.assignments[&variable] == 1 && !self.variables.contains_key(&variable);
        self.variables.extend(can_share.then(|| (variable, vec![value])));
        can_share
    }

    /// Forgets all that was computed from the variable.
    pub fn assigned(&mut self, variable: Variable) {
        for register in self.variables.get(&variable).into_iter().flatten().filter_map(|it| it.register()) {
            self.versions.entry(register).and_modify(|version| *version += 1);
        }
    }

    pub fn place(&mut self) -> Place {
        self.places += 1;
        Place(self.places)
    }

    pub fn push(&mut self, line: Line) {
        self.body.push((line, self.origin.clone()));
    }

    pub fn emit(&mut self, text: String) {
        self.push(Line::Instruction { guard: None, text });
    }

    /// An instruction with its semicolon, or several in braces, which no guard can be put on.
    pub fn emit_whole(&mut self, text: String) {
        match text.strip_suffix(';') {
            Some(instruction) => self.emit(instruction.into()),
            None => self.push(Line::Directive(text)),
        }
    }

    /// The result of an instruction that only reads its operands.
    pub fn compute(&mut self, opcode: impl Into<String>, ty: Type, operands: &[Operand]) -> Operand {
        self.compute_from(opcode.into(), ty, list(operands), operands)
    }

    /// `sources` is the text that names `operands`.
    pub fn compute_from(&mut self, opcode: String, ty: Type, sources: String, operands: &[Operand]) -> Operand {
        let versions = operands.iter().filter_map(|it| self.versions.get(&it.register()?).copied()).collect();
        let key = (format!("{opcode} {sources} {}", Bank::of(ty).prefix()), versions);
        if let Some(&result) = self.available.get(&key) {
            return Operand::Register(result);
        }
        let result = self.temporary(ty);
        self.push(Line::Computation { opcode, result, sources });
        self.available.insert(key.clone(), result);
        self.history.push(key);
        Operand::Register(result)
    }

    /// The result of an instruction that gives the same wherever it runs.
    pub fn invariant(&mut self, opcode: &str, ty: Type, sources: String) -> Operand {
        let key = format!("{opcode} {sources}");
        if let Some(&result) = self.invariants.get(&key) {
            return Operand::Register(result);
        }
        let result = self.temporary(ty);
        self.entry.push((Line::Computation { opcode: opcode.into(), result, sources }, Lines::default()));
        self.invariants.insert(key, result);
        Operand::Register(result)
    }

    /// For an instruction that takes neither a literal nor a complement.
    pub fn in_register(&mut self, operand: Operand) -> Operand {
        match operand {
            Operand::Register(_) => operand,
            Operand::Negated(_) => self.compute("not.pred", Type::Bool, &[operand.negated()]),
            Operand::Literal(ty, _) => self.compute(format!("mov.{}", Bank::of(ty).type_name()), ty, &[operand]),
        }
    }

    pub fn copy(&mut self, to: Operand, from: Operand) {
        match (to.register(), from) {
            _ if to == from => {}
            (_, Operand::Negated(source)) => self.emit(format!("not.pred {to}, {source}")),
            (Some(Register { bank, .. }), _) => self.emit(format!("mov.{} {to}, {from}", bank.type_name())),
            (None, _) => unreachable!("only a register is written"),
        }
    }

    /// Makes the last instruction write `to` itself, if it comes after line `since` and computes `value`.
    pub fn redirect(&mut self, value: Operand, to: Operand, since: usize) -> bool {
        let Some((Line::Computation { result, .. }, _)) = self.body[since..].last_mut() else { return false };
        let (Operand::Register(old), Operand::Register(new)) = (value, to) else { return false };
        if *result != old || old.bank != new.bank {
            return false;
        }
        *result = new;
        if let Some(key) = self.history.last().filter(|&key| self.available.get(key) == Some(&old)) {
            self.available.remove(key);
        }
        self.counts.entry(old.bank).and_modify(|count| *count -= u32::from(*count == old.number));
        true
    }

    /// Writes code that neither reuses what was computed before it nor leaves anything to reuse.
    pub fn isolated(&mut self, write: impl FnOnce(&mut Self)) {
        self.available.clear();
        write(self);
        self.available.clear();
    }

    /// Writes code that may be skipped, so that what it computes is not there afterwards.
    pub fn skippable(&mut self, write: impl FnOnce(&mut Self)) {
        let mark = self.history.len();
        write(self);
        for key in self.history.drain(mark..) {
            self.available.remove(&key);
        }
    }
}

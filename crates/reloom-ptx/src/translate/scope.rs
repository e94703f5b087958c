//! Nested scopes, and what the names in them stand for.

use reloom_ir::graph::{Block, Register};
use reloom_ir::{Diagnostic, Local, Position, Symbol, Topic, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Translator;
use super::slot::Slot;
use crate::syntax::{Callable, DataType, Operand, OperandKind, Prototype, StateSpace, Statement, Token, Variable};

#[derive(Clone, Debug)]
pub enum Entity {
    Register(Register),
    /// A `.v2` or `.v4` register, or the halves of a `.b128`.
    Vector(SmallVec<[Register; 4]>),
    Slot(Slot),
    Symbol(Symbol),
}

/// The shape of a declared register.
#[derive(Clone, Copy)]
struct Shape {
    ty: Type,
    lanes: u32,
}

#[derive(Default)]
pub struct Scope<'a> {
    names: FxHashMap<&'a str, Entity>,
    /// `%r<19>`, whose registers enter `names` when they are first used.
    ranges: FxHashMap<&'a str, (u32, Shape)>,
    labels: FxHashMap<&'a str, Block>,
    targets: FxHashMap<&'a str, Vec<Token<'a>>>,
    prototypes: FxHashMap<&'a str, Callable<'a>>,
}

/// What a look over the whole body says of each name, whatever its scope.
#[derive(Default)]
pub struct Usage<'a> {
    /// Whether more than one instruction may write it.
    rewritten: FxHashMap<&'a str, bool>,
    /// The names that `mov` or `cvta` reads and that do not look like registers.
    pub address_taken: FxHashSet<&'a str>,
    declares_registers: bool,
}

impl<'a> Usage<'a> {
    pub(super) fn of(statements: &[Statement<'a>]) -> Self {
        let mut usage = Self::default();
        for statement in statements {
            usage.declares_registers |=
                matches!(statement, Statement::Declare(all) if all.iter().any(|it| it.space == StateSpace::Register));
            let Statement::Instruction(instruction) = statement else { continue };
            instruction.operands.iter().take(1).for_each(|first| usage.note_write(first));
            if let ("mov" | "cvta", [_, source]) = (instruction.opcode, &instruction.operands[..])
                && let OperandKind::Name(name) | OperandKind::Offset(name, _) = source.kind
                && !name.starts_with('%')
            {
                usage.address_taken.insert(name);
            }
        }
        usage
    }

    fn note_write(&mut self, operand: &Operand<'a>) {
        match &operand.kind {
            OperandKind::Name(name) => drop(self.rewritten.entry(name).and_modify(|it| *it = true).or_insert(false)),
            OperandKind::Vector(parts) | OperandKind::List(parts) => parts.iter().for_each(|it| self.note_write(it)),
            OperandKind::Pair(parts) => parts.iter().for_each(|it| self.note_write(it)),
            _ => {}
        }
    }
}

/// Each way to read a name as a prefix and a number, the longest number first.
fn numbered(name: &str) -> impl Iterator<Item = (&str, u32)> {
    let first_digit = name.trim_end_matches(|it: char| it.is_ascii_digit()).len();
    (first_digit.max(name.len().saturating_sub(10))..name.len()).filter_map(move |at| {
        let (prefix, digits) = name.split_at(at);
        Some((prefix, digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))?))
    })
}

impl<'a> Translator<'a> {
    fn innermost(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the scope of the parameters is never closed")
    }

    pub(super) fn open_scope(&mut self, labels: &[Token<'a>]) -> Result<(), Diagnostic> {
        let mut scope = Scope::default();
        for label in labels {
            if scope.labels.insert(label.text, self.builder.block()).is_some() {
                return Err(label.error(format!("the label `{}` is defined twice", label.text)));
            }
        }
        self.scopes.push(scope);
        Ok(())
    }

    pub(super) fn bind(&mut self, name: Token<'a>, entity: Entity) -> Result<(), Diagnostic> {
        match self.innermost().names.insert(name.text, entity) {
            Some(_) => Err(name.error(format!("`{}` is declared twice", name.text))),
            None => Ok(()),
        }
    }

    pub(super) fn declare(&mut self, variable: &Variable<'a>) -> Result<(), Diagnostic> {
        let name = variable.name;
        let unsupported = || name.error(format!("this declaration of `{}` is not supported", name.text));
        let entity = match variable.space {
            StateSpace::Register => {
                let data: DataType = variable.data.filter(|_| !variable.is_array).ok_or_else(unsupported)?;
                let shape = match data.whole() {
                    Some(ty) => Shape { ty, lanes: variable.vector },
                    None if variable.vector == 1 => Shape { ty: data.ty, lanes: data.lanes },
                    None => return Err(unsupported()),
                };
                if let Some(count) = variable.range {
                    self.innermost().ranges.insert(name.text, (count, shape));
                    return Ok(());
                }
                self.new_registers(name.text, shape)
            }
            _ if variable.range.is_some() => return Err(unsupported()),
            StateSpace::Parameter => Entity::Slot(self.new_slot(variable)?),
            StateSpace::Local => {
                let size = variable.size.try_into().ok().filter(|_| variable.initial.is_empty());
                let local = Local { size: size.ok_or_else(unsupported)?, align: variable.align };
                Entity::Symbol(Symbol::Local(self.builder.local(local)))
            }
            _ => Entity::Symbol(self.symbols.statics.get(&name.position).ok_or_else(unsupported)?.clone()?),
        };
        self.bind(name, entity)
    }

    fn new_registers(&mut self, name: &str, shape: Shape) -> Entity {
        if shape.lanes > 1 {
            return Entity::Vector((0..shape.lanes).map(|_| self.builder.register(shape.ty)).collect());
        }
        let register = self.builder.register(shape.ty);
        self.written_once[register] = self.usage.rewritten.get(name) == Some(&false);
        Entity::Register(register)
    }

    /// `None` if nothing declares the name.
    pub(super) fn find(&mut self, name: &'a str) -> Result<Option<Entity>, Diagnostic> {
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(entity) = scope.names.get(name) {
                return Ok(Some(entity.clone()));
            }
            let in_range = |(prefix, number)| scope.ranges.get(prefix).filter(|&&(count, _)| number < count);
            if let Some(&(_, shape)) = numbered(name).find_map(in_range) {
                let entity = self.new_registers(name, shape);
                self.scopes[depth].names.insert(name, entity.clone());
                return Ok(Some(entity));
            }
        }
        if let Some((vector, lane)) = name.split_once('.')
            && let Some(Entity::Vector(registers)) = self.find(vector)?
        {
            let names = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];
            return Ok(names
                .iter()
                .zip(registers)
                .find(|(spellings, _)| spellings.contains(&lane))
                .map(|(_, register)| Entity::Register(register)));
        }
        self.symbols.by_name.get(name).map(|symbol| symbol.clone().map(Entity::Symbol)).transpose()
    }

    pub(super) fn lookup(&mut self, name: &'a str, position: Position) -> Result<Entity, Diagnostic> {
        self.find(name)?.ok_or_else(|| self.undeclared(name, position))
    }

    pub(super) fn undeclared(&self, name: &str, position: Position) -> Diagnostic {
        let error = Diagnostic::new(position, format!("`{name}` is not declared"));
        let range = numbered(name).next().and_then(|(prefix, _)| {
            let &(count, _) = self.scopes.iter().rev().find_map(|scope| scope.ranges.get(prefix))?;
            Some(format!("`{prefix}<{count}>` ends at `{prefix}{}`", count.checked_sub(1)?))
        });
        let has_registers = self.usage.declares_registers;
        let filtered = "the function has no `.reg` at all; Compiler Explorer hides them unless its filters are off";
        match name.starts_with('%') {
            true => Diagnostic { help: range.or((!has_registers).then(|| filtered.into())), ..error },
            false if name.starts_with("$L") => error,
            false => Diagnostic { help: range, ..error.about(Topic::Omission) },
        }
    }

    pub(super) fn label(&self, name: &str, position: Position) -> Result<Block, Diagnostic> {
        let block = self.scopes.iter().rev().find_map(|scope| scope.labels.get(name));
        block.copied().ok_or_else(|| Diagnostic::new(position, format!("there is no label `{name}`")))
    }

    pub(super) fn declare_targets(&mut self, name: &'a str, labels: &[Token<'a>]) {
        self.innermost().targets.insert(name, labels.to_vec());
    }

    pub(super) fn declare_prototype(&mut self, name: &'a str, callable: &Callable<'a>) {
        self.innermost().prototypes.insert(name, callable.clone());
    }

    /// The last operand of an indirect call: a label, or a table of the functions that it may call.
    pub(super) fn prototype(&self, operand: &Operand) -> Option<Prototype<'a>> {
        let name = operand.name()?;
        let first = match self.scopes.iter().rev().find_map(|scope| scope.prototypes.get(name)) {
            Some(Callable::Prototype(prototype)) => return Some(prototype.clone()),
            Some(Callable::Targets(functions)) => *self.symbols.by_name.get(functions.first()?.text)?.as_ref().ok()?,
            None => match *self.symbols.by_name.get(name)?.as_ref().ok()? {
                Symbol::Global(id) => self.module.globals[id].relocations.first()?.target,
                _ => return None,
            },
        };
        let Symbol::Function(id) = first else { return None };
        Some(self.symbols.functions[id].prototype())
    }

    pub(super) fn targets(&self, list: &Operand) -> Result<Vec<Block>, Diagnostic> {
        let labels = self.scopes.iter().rev().find_map(|scope| scope.targets.get(list.name()?));
        let labels =
            labels.filter(|it| !it.is_empty()).ok_or_else(|| list.error("expected a `.branchtargets` list"))?;
        labels.iter().map(|label| self.label(label.text, label.position)).collect()
    }
}

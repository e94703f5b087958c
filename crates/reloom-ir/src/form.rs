//! The shape of an operation that is one PTX instruction. Readers and printers both follow it, so they cannot disagree.

use crate::Type;

/// What a scalar operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An address in shared memory, which some operations allow to be another block's.
    Shared,
    Generic,
    Value(Type),
}

/// A scalar operand. No two of one operation have the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: &'static str,
    pub role: Role,
}

impl Slot {
    pub const fn shared(name: &'static str) -> Self {
        Self { name, role: Role::Shared }
    }

    pub const fn generic(name: &'static str) -> Self {
        Self { name, role: Role::Generic }
    }

    pub const fn value(name: &'static str, ty: Type) -> Self {
        Self { name, role: Role::Value(ty) }
    }

    pub const fn word(name: &'static str) -> Self {
        Self::value(name, Type::I32)
    }

    pub fn ty(self) -> Type {
        match self.role {
            Role::Shared => Type::I32,
            Role::Generic => Type::I64,
            Role::Value(ty) => ty,
        }
    }

    pub fn is_address(self) -> bool {
        !matches!(self.role, Role::Value(_))
    }
}

/// What stands between two of an instruction's commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Result(Type),
    /// `_`
    Sink,
    Literal(i64),
    Operand(Slot),
    /// `[a]`, or with coordinates `[a, {x, y}]`.
    Place(Slot, Vec<Slot>),
    Vector(Vec<Slot>),
    /// The fragment that it gives.
    Output,
    /// The fragment with this index among those that it takes.
    Input(usize),
}

impl Part {
    pub fn at(slot: Slot) -> Self {
        Part::Place(slot, Vec::new())
    }
}

/// The scalar operands in the IR's order, which has the addresses first.
pub fn slots(parts: &[Part]) -> Vec<Slot> {
    let mut slots = Vec::new();
    for part in parts {
        match part {
            Part::Operand(slot) => slots.push(*slot),
            Part::Place(slot, coordinates) => slots.extend([slot].into_iter().chain(coordinates)),
            Part::Vector(members) => slots.extend(members),
            Part::Result(_) | Part::Sink | Part::Literal(_) | Part::Output | Part::Input(_) => {}
        }
    }
    slots.sort_by_key(|slot| !slot.is_address());
    slots
}

/// The instruction, given how its results, its scalar operands and the registers of each input fragment are spelt.
pub(crate) fn spell(
    mnemonic: &str,
    parts: &[Part],
    results: &[String],
    scalars: &[String],
    inputs: &[&[String]],
) -> String {
    let order = slots(parts);
    let name = |slot: &Slot| order.iter().zip(scalars).find(|(it, _)| *it == slot).map_or("", |(_, name)| name);
    let list = |members: &[Slot]| members.iter().map(name).collect::<Vec<_>>().join(", ");
    let spelt = parts.iter().map(|part| match part {
        Part::Result(_) => results.concat(),
        Part::Sink => "_".into(),
        Part::Literal(value) => value.to_string(),
        Part::Operand(slot) => name(slot).into(),
        Part::Place(slot, coordinates) if coordinates.is_empty() => format!("[{}]", name(slot)),
        Part::Place(slot, coordinates) => format!("[{}, {{{}}}]", name(slot), list(coordinates)),
        Part::Vector(members) => format!("{{{}}}", list(members)),
        Part::Output => format!("{{{}}}", results.join(", ")),
        Part::Input(index) => format!("{{{}}}", inputs[*index].join(", ")),
    });
    format!("{mnemonic} {}", spelt.collect::<Vec<_>>().join(", ")).trim_end().to_owned() + ";"
}

/// The text, if the condition holds.
pub(crate) fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// The name that a table gives to a value.
pub(crate) fn name_in<T: PartialEq>(table: &[(&'static str, T)], value: T) -> &'static str {
    table.iter().find(|(_, it)| *it == value).map_or("", |(name, _)| name)
}

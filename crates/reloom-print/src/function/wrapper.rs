//! The operations that are one PTX instruction, as calls of small wrappers.

use reloom_ir::form::{Role, Slot};
use reloom_ir::tree::{Expr, Scalar, SourceType, Variable};
use reloom_ir::{Intrinsic, Sign, Type};

use super::Writer;
use super::constraints::Constraints;
use crate::code::{BOOL, Code, INT};
use crate::cuda::{shared_operand, statement};
use crate::file::File;
use crate::layout::Item;
use crate::qualifiers::QUALIFIERS;

fn scalar(ty: Type) -> Scalar {
    if ty == Type::Bool { BOOL } else { Scalar::new(ty, Sign::Unsigned) }
}

/// A wrapper's parameters and its `asm` statement, as they are collected.
#[derive(Default)]
pub(super) struct Wrapper {
    pub parameters: Vec<String>,
    constraints: Constraints,
}

impl Wrapper {
    /// Each of these gives the instruction's name for what it adds.
    pub fn output(&mut self, direction: char, ty: Type, place: &str) -> String {
        self.constraints.output(direction, ty, place, "done")
    }

    pub fn input(&mut self, ty: Type, name: &str) -> String {
        let cast = if ty == Type::Bool { "(int)" } else { "" };
        self.constraints.input(ty, &format!("{cast}{name}"), name)
    }

    /// An input that is a parameter too.
    pub fn scalar(&mut self, file: &mut File, Slot { name, role }: Slot) -> String {
        let ty = if let Role::Value(ty) = role { file.scalar_name(scalar(ty)) } else { "const void*" };
        self.parameters.push(format!("{ty} {name}"));
        match role {
            Role::Shared => {
                let number = self.constraints.next();
                self.constraints.inputs.push(shared_operand(name));
                format!("%{number}")
            }
            Role::Generic => self.input(Type::I64, name),
            Role::Value(ty) => self.input(ty, name),
        }
    }

    pub fn head(&self, result: &str, name: &str) -> String {
        format!("{QUALIFIERS} {result} {name}({})", self.parameters.join(", "))
    }

    pub fn body(&self, instruction: &str, touches_memory: bool) -> Vec<Item> {
        let Constraints { outputs, inputs, .. } = &self.constraints;
        statement(&self.constraints.around(instruction), outputs, inputs, touches_memory)
    }
}

impl Writer<'_, '_> {
    pub(super) fn scalar_arguments(&mut self, slots: &[Slot], operands: &[Expr]) -> Vec<Code> {
        let argument = |(slot, &operand): (&Slot, &Expr)| match slot.role {
            Role::Value(Type::I32) => self.int_argument(operand),
            Role::Value(ty) => self.converted(operand, &SourceType::Scalar(scalar(ty))),
            _ => self.any_pointer(operand),
        };
        slots.iter().zip(operands).map(argument).collect()
    }

    pub(super) fn intrinsic(&mut self, op: Intrinsic, operands: &[Expr], result: Option<Variable>) {
        if self.file.hip.is_some() {
            return self.refuse_instruction(&op.mnemonic());
        }
        let (slots, key) = (op.slots(), format!("{op:?}"));
        let name = self
            .wrapper([&key, &op.name()], op.result(), &slots, |results, operands| op.instruction(results, operands));
        let arguments = self.scalar_arguments(&slots, operands);
        self.deliver(Code::call(&name, arguments, op.result().map_or(INT, scalar)), result);
    }

    pub(super) fn elect(&mut self, members: Expr, result: Option<Variable>) {
        let spell = |results: &[String], operands: &[String]| format!("elect.sync _|{}, {};", results[0], operands[0]);
        let name = self.wrapper(["elect_one"; 2], Some(Type::Bool), &[Slot::word("mask")], spell);
        let mask = self.mask(members, Some(Sign::Unsigned));
        self.deliver(Code::call(&name, [mask], BOOL), result);
    }

    /// The name of a function that is one instruction, which `spell` gives from the names of its result and its operands.
    pub(super) fn wrapper(
        &mut self,
        [key, wish]: [&str; 2],
        result: Option<Type>,
        slots: &[Slot],
        spell: impl FnOnce(&[String], &[String]) -> String,
    ) -> String {
        self.file.helper_for(key, wish, |file, name| {
            let mut wrapper = Wrapper::default();
            let results: Vec<String> = result.map(|ty| wrapper.output('=', ty, "result")).into_iter().collect();
            let operands: Vec<String> = slots.iter().map(|&slot| wrapper.scalar(file, slot)).collect();
            let mut body = wrapper.body(&spell(&results, &operands), true);
            let Some(ty) = result else { return Item::braced(wrapper.head("void", name), body, "") };
            let carrier = if ty == Type::Bool { INT } else { scalar(ty) };
            body.insert(0, Item::line(format!("{} result;", file.scalar_name(carrier))));
            body.push(Item::line("return result;"));
            Item::braced(wrapper.head(file.scalar_name(scalar(ty)), name), body, "")
        })
    }
}

//! Parameters and calls.

use reloom_ir::graph::{Register, Value, Values};
use reloom_ir::{Access, Diagnostic, Effect, FunctionId, Local, Op, Sign, Space, Symbol, Type, printf};

use super::emit::Known;
use super::scope::Entity;
use super::slot::Slot;
use super::{Fault, Translated, Translator};
use crate::symbols::{grouping, is_vector_register, pieces, scalar_type};
use crate::syntax::{Instruction, Operand, OperandKind, StateSpace, Variable};

/// How the names of the functions start that OptiX supplies. Its programs call them with no declaration.
const OF_OPTIX: [&str; 2] = ["_optix_", "_rt_"];

type Layout = Vec<(u32, Type)>;

impl<'a> Translator<'a> {
    pub(super) fn receive_parameters(&mut self) -> Result<(), Diagnostic> {
        let function = self.function;
        let mut index = 0;
        for variable in &function.parameters {
            let layout = pieces(variable)?;
            if function.is_kernel && scalar_type(variable).is_none() {
                self.bind(variable.name, Entity::Symbol(Symbol::Parameter(index)))?;
                index += 1;
                continue;
            }
            let values: Values =
                (index..).zip(&layout).map(|(at, &(_, ty))| self.op(Op::Parameter(at), ty, &[])).collect();
            index += layout.len() as u32;
            if variable.space == StateSpace::Parameter && self.usage.address_taken.contains(variable.name.text) {
                self.spill(variable, &layout, &values)?;
                continue;
            }
            for (register, value) in self.declare_passed(variable)?.into_iter().zip(values) {
                self.written_once[register] = false;
                self.builder.write(register, value);
            }
        }
        for variable in &function.results {
            let registers = self.declare_passed(variable)?;
            self.results.extend(registers);
        }
        Ok(())
    }

    /// Declares a parameter or result, and gives the register of each of its pieces.
    fn declare_passed(&mut self, variable: &Variable<'a>) -> Result<Vec<Register>, Diagnostic> {
        self.declare(variable)?;
        match self.lookup(variable.name.text, variable.name.position)? {
            Entity::Register(register) if scalar_type(variable).is_some() => Ok(vec![register]),
            Entity::Vector(registers) if is_vector_register(variable) => Ok(registers.to_vec()),
            Entity::Slot(slot) => Ok(slot.registers.to_vec()),
            _ => Err(variable.name.error("this kind of parameter is not supported")),
        }
    }

    /// Gives a parameter a place in memory, because the code takes its address.
    fn spill(&mut self, variable: &Variable<'a>, layout: &Layout, values: &[Value]) -> Result<(), Diagnostic> {
        if let (_, Type::Bool) = layout[0] {
            return Err(variable.name.error("a predicate can only be a register"));
        }
        let symbol = Symbol::Local(self.builder.local(Local { size: variable.size as u32, align: variable.align }));
        let (start, _) = self.symbol_address(symbol);
        for (&(offset, ty), &value) in layout.iter().zip(values) {
            let address = self.with(Op::Add, start, offset.into());
            self.builder.effect(Effect::Store(Access::plain(Space::Local, ty)), &[], &[address, value]);
        }
        if self.function.is_kernel {
            self.parameter_space = Space::Generic;
        }
        self.bind(variable.name, Entity::Symbol(symbol))
    }

    pub(super) fn call(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.modifiers.flag("uni");
        self.modifiers.finish()?;
        let mut operands = instruction.operands.iter().peekable();
        let results = list(operands.next_if(|it| matches!(it.kind, OperandKind::List(_))));
        let target = operands.next().ok_or_else(|| instruction.error("this call names no function"))?;
        let arguments = list(operands.next_if(|it| matches!(it.kind, OperandKind::List(_))));
        if let Some(name) = target.name().filter(|it| OF_OPTIX.iter().any(|start| it.starts_with(start)))
            && self.find(name)?.is_none()
        {
            super::require(operands.next().is_none())?;
            return self.undeclared_call(instruction, name, results, arguments);
        }
        let callee = match self.lookup(target.name().ok_or(Fault::Unsupported)?, target.position)? {
            Entity::Symbol(Symbol::Function(id)) => Some(id),
            _ => None,
        };
        let prototype = match callee.map(|id| self.symbols.functions[id]) {
            Some(function) if function.is_kernel => return Err(target.error("a kernel cannot be called").into()),
            Some(function) => function.prototype(),
            None => operands.next().and_then(|it| self.prototype(it)).ok_or_else(|| {
                instruction.error("this call through a pointer names no `.callprototype` and no list of targets")
            })?,
        };
        if let Some(extra) = operands.next() {
            return Err(extra.error("a call has no such operand").into());
        }
        let argument_layouts = self.layouts(arguments, &prototype.parameters, target)?;
        let result_layouts = self.layouts(results, &prototype.results, target)?;
        let indirect = || Effect::CallIndirect(Box::new(grouping(&prototype.parameters, &prototype.results)));
        let mut values = Values::new();
        if callee.is_none() {
            values.push(self.source(target, Type::I64)?);
        }
        for (argument, layout) in arguments.iter().zip(&argument_layouts) {
            match (self.slot_named(argument)?, &layout[..]) {
                (Some(slot), _) => values.extend(layout.iter().map(|&(offset, ty)| self.read_slot(&slot, offset, ty))),
                (None, &[(_, ty)]) => values.push(self.source(argument, ty)?),
                (None, _) => values.extend(self.vector_source(argument, layout[0].1, layout.len())?),
            }
        }
        let types: Vec<Type> = result_layouts.iter().flatten().map(|&(_, ty)| ty).collect();
        let returned = match callee.and_then(|callee| self.print(callee, &values, &types)) {
            Some(count) => [count][..].into(),
            None => self.effect(callee.map_or_else(indirect, Effect::Call), &types, &values)?,
        };
        let mut returned = returned.into_iter();
        for (result, layout) in results.iter().zip(&result_layouts) {
            let values: Values = returned.by_ref().take(layout.len()).collect();
            match self.slot_named(result)? {
                Some(slot) => {
                    layout.iter().zip(values).for_each(|(&(offset, _), it)| self.write_slot(&slot, offset, it))
                }
                None => self.write_vector(result, &values, Some(Sign::Unsigned))?,
            }
        }
        Ok(())
    }

    fn slot_named(&mut self, operand: &Operand<'a>) -> Translated<Option<Slot>> {
        Ok(match operand.name().map(|name| self.find(name)).transpose()?.flatten() {
            Some(Entity::Slot(slot)) => Some(slot),
            _ => None,
        })
    }

    /// How each operand is split, as the callee declares it.
    fn layouts(
        &mut self,
        operands: &[Operand<'a>],
        declared: &[Variable],
        target: &Operand,
    ) -> Translated<Vec<Layout>> {
        if declared.len() != operands.len() {
            return Err(target.error("this call does not match the function's declaration").into());
        }
        let mut layouts = Vec::new();
        for (operand, variable) in operands.iter().zip(declared) {
            let layout = pieces(variable)?;
            let fills = |slot: Slot| u64::from(slot.size) == variable.size && !matches!(layout[0], (_, Type::Bool));
            if !self.slot_named(operand)?.map_or(layout.len() == 1 || is_vector_register(variable), fills) {
                return Err(operand.error(format!("this does not fit `{}`", variable.name.text)).into());
            }
            layouts.push(layout);
        }
        Ok(layouts)
    }

    /// The result of a call to `vprintf`, if this is one and its format is known.
    fn print(&mut self, callee: FunctionId, arguments: &[Value], results: &[Type]) -> Option<Value> {
        let declaration = self.symbols.functions[callee];
        let (&[format, buffer], [Type::I32], "vprintf", Ok(None)) =
            (arguments, results, declaration.name.text, &declaration.body)
        else {
            return None;
        };
        let Known::Address(Symbol::Global(id)) = self.known[format]? else { return None };
        let text = &self.module.globals[id];
        let is_usable = !text.is_external && [format, buffer].iter().all(|&it| self.type_of(it) == Type::I64);
        is_usable.then(|| printf::expand(&mut self.builder, &text.data, format, buffer))?
    }
}

fn list<'i, 'a>(operand: Option<&'i Operand<'a>>) -> &'i [Operand<'a>] {
    match operand.map(|it| &it.kind) {
        Some(OperandKind::List(operands)) => operands,
        _ => &[],
    }
}

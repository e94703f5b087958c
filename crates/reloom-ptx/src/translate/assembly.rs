//! Keeps an instruction that the IR has no operation for as inline PTX.

use std::fmt::Write;

use reloom_ir::graph::{Register, Value};
use reloom_ir::{Assembly, Effect, Reach, Space, Topic, Type};

use super::operand::is_opaque_register;
use super::scope::Entity;
use super::{Fault, Translated, Translator, require};
use crate::syntax::{Instruction, Literal, Operand, OperandKind};

/// What an instruction does with its first operand. It only reads the others.
#[derive(Clone, Copy, PartialEq)]
enum First {
    Read,
    Written,
}

/// By the start of the mnemonic; the first match counts. An address in first place is always just read.
const DIRECTIONS: &[(First, &str)] = &[
    (First::Written, "bar.red barrier.red bar.cta.red barrier.cta.red"),
    (First::Read, "bar barrier nanosleep pmevent cp.async"),
    (
        First::Written,
        "activemask atom clusterlaunchcontrol createpolicy fns getctarank isspacep istypep ld ldmatrix ldu mapa \
         match mbarrier mma movmatrix multimem.ld_reduce redux shfl suld suq tex tld4 txq vote wmma.load wmma.mma",
    ),
];

/// Their meaning depends on the code around them, which a compiler is free to change.
const IMMOVABLE: &str = "addc alloca bra brx call exit madc ret stackrestore stacksave subc tcgen05.ld wgmma";

/// These read and write registers only.
const REGISTERS_ONLY: &str = "fns getctarank isspacep mapa mma movmatrix wmma.mma";

/// These change no result.
const HINTS: &str = "applypriority createpolicy pmevent prefetch prefetchu";

fn is_among(mnemonic: &str, list: &str) -> bool {
    list.split(' ').filter_map(|it| mnemonic.strip_prefix(it)).any(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[derive(Clone, Default)]
struct Template {
    text: String,
    results: Vec<Register>,
    operands: Vec<Value>,
}

impl<'a> Translator<'a> {
    /// `is_familiar` says that other forms of the opcode are translated.
    pub(super) fn assembly(&mut self, instruction: &Instruction<'a>, is_familiar: bool) -> Translated {
        let mnemonic = instruction.mnemonic();
        // Local, constant and parameter addresses are generic in the IR, and would be wrong here.
        let is_private = |it: &&str| ["local", "const", "param"].contains(&it.split("::").next().unwrap_or(it));
        let takes_generic = instruction.opcode == "isspacep";
        require(!is_among(&mnemonic, IMMOVABLE) && !instruction.has("cc"))?;
        require(takes_generic || !instruction.modifiers.iter().any(is_private))?;
        let listed =
            DIRECTIONS.iter().find(|(_, mnemonics)| is_among(&mnemonic, mnemonics)).map(|&(direction, _)| direction);
        let first = match instruction.operands.first().map(|operand| &operand.kind) {
            None | Some(OperandKind::Address { .. } | OperandKind::Literal(_)) => First::Read,
            Some(_) => listed.or(is_familiar.then_some(First::Written)).ok_or_else(|| {
                let error =
                    instruction.error(format!("`{mnemonic}` is not a known instruction")).about(Topic::Instruction);
                error.with_help("it cannot stay as inline PTX, since which operands it writes is unknown")
            })?,
        };
        let mut template = Template { text: mnemonic.clone(), ..Template::default() };
        let mut operands = instruction.operands.iter();
        let mut separator = " ";
        if let Some(destination) = operands.by_ref().take((first != First::Read).into()).next() {
            template.text.push_str(std::mem::replace(&mut separator, ", "));
            self.spell_destination(destination, &mut template)?;
        }
        for operand in operands {
            template.text.push_str(std::mem::replace(&mut separator, ", "));
            self.spell_source(operand, instruction, &mut template)?;
        }
        let is_arithmetic = matches!(super::family(instruction), Some(super::Family::Pure(_)));
        let reach = match () {
            () if is_among(&mnemonic, HINTS) => Reach::Hint,
            () if instruction.opcode == "griddepcontrol" && instruction.operands.is_empty() => Reach::OtherLaunch,
            () if is_arithmetic || is_among(&mnemonic, REGISTERS_ONLY) => Reach::Registers,
            () => Reach::Memory,
        };
        self.emit_template(template, reach);
        if matches!(reach, Reach::Registers | Reach::Memory) {
            self.warn_of_assembly(instruction, mnemonic);
        }
        Ok(())
    }

    fn emit_template(&mut self, template: Template, reach: Reach) {
        let assembly = Assembly { template: template.text + ";", reach };
        let types: Vec<Type> = template.results.iter().map(|&it| self.builder.register_type(it)).collect();
        let values = self.builder.effect(Effect::Assembly(Box::new(assembly)), &types, &template.operands);
        self.pending.extend(template.results.into_iter().zip(values));
    }

    /// The call stays as it is, which is also how OptiX's headers make it.
    pub(super) fn undeclared_call(
        &mut self,
        instruction: &Instruction<'a>,
        name: &str,
        results: &[Operand<'a>],
        arguments: &[Operand<'a>],
    ) -> Translated {
        let mut template = Template { text: "call ".into(), ..Template::default() };
        for (at, result) in results.iter().enumerate() {
            template.text.push_str(if at == 0 { "(" } else { ", " });
            self.spell_destination(result, &mut template)?;
        }
        let _ = write!(template.text, "{}{name}, (", if results.is_empty() { "" } else { "), " });
        for (at, argument) in arguments.iter().enumerate() {
            template.text.push_str(if at == 0 { "" } else { ", " });
            self.spell_source(argument, instruction, &mut template)?;
        }
        template.text.push(')');
        self.warp_is_together = false;
        self.emit_template(template, Reach::Memory);
        self.warn_of_assembly(instruction, name.into());
        Ok(())
    }

    /// For an instruction that is not understood. It is taken to write its first operand, if that is a register.
    pub(super) fn stand_in(&mut self, instruction: &Instruction<'a>) {
        let mut template = Template { text: instruction.mnemonic(), ..Template::default() };
        for (at, operand) in instruction.operands.iter().enumerate() {
            template.text.push_str(if at == 0 { " " } else { ", " });
            let earlier = template.clone();
            if at > 0 || self.spell_destination(operand, &mut template).is_err() {
                template.clone_from(&earlier);
                if self.spell_source(operand, instruction, &mut template).is_err() {
                    template = Template { text: earlier.text + operand.name().unwrap_or("?"), ..earlier };
                }
            }
        }
        self.emit_template(template, Reach::Unknown);
    }

    fn warn_of_assembly(&mut self, instruction: &Instruction, mnemonic: String) {
        let mut names = instruction.operands.iter().filter_map(Operand::name);
        let subject = names.find(|name| is_opaque_register(name)).map_or(mnemonic, str::to_owned);
        if !self.warned.contains(&subject) {
            self.warnings.push(instruction.error(format!("`{subject}` is kept as inline PTX")));
            self.warned.insert(subject);
        }
    }

    fn spell_destination(&mut self, operand: &Operand<'a>, template: &mut Template) -> Translated {
        let mut register = |this: &mut Self, part: &Operand<'a>, template: &mut Template| {
            // The rest of a word that a video instruction writes part of comes from its last operand.
            let name = part.name().ok_or(Fault::Unsupported)?;
            let is_selector = |dot: &usize| name[dot + 1..].ends_with(|it: char| it.is_ascii_digit());
            let (name, selector) = name.split_at(name.rfind('.').filter(is_selector).unwrap_or(name.len()));
            match this.destination(&Operand { kind: OperandKind::Name(name), ..*part })? {
                Some(register) => {
                    require(this.builder.register_type(register) != Type::I8)?;
                    let _ = write!(template.text, "%{}{selector}", template.results.len());
                    template.results.push(register);
                }
                None => template.text.push('_'),
            }
            Ok(())
        };
        match &operand.kind {
            OperandKind::Pair(pair) => {
                self.spell_destination(&pair[0], template)?;
                template.text.push('|');
                self.spell_destination(&pair[1], template)
            }
            OperandKind::Vector(parts) => self.spell_vector(parts, template, &mut register),
            _ => register(self, operand, template),
        }
    }

    fn spell_vector(
        &mut self,
        parts: &[Operand<'a>],
        template: &mut Template,
        spell: &mut dyn FnMut(&mut Self, &Operand<'a>, &mut Template) -> Translated,
    ) -> Translated {
        template.text.push('{');
        for (at, part) in parts.iter().enumerate() {
            template.text.push_str(if at == 0 { "" } else { ", " });
            spell(self, part, template)?;
        }
        template.text.push('}');
        Ok(())
    }

    fn spell_source(
        &mut self,
        operand: &Operand<'a>,
        instruction: &Instruction<'a>,
        template: &mut Template,
    ) -> Translated {
        let mut suffix = "";
        let value = match operand.kind {
            OperandKind::Literal(literal) => {
                let _ = match literal {
                    Literal::Integer(value) => write!(template.text, "{}", value as i64),
                    Literal::Single(bits) => write!(template.text, "0f{bits:08X}"),
                    Literal::Double(bits) => write!(template.text, "0d{bits:016X}"),
                };
                return Ok(());
            }
            OperandKind::Vector(ref parts) => {
                return self
                    .spell_vector(parts, template, &mut |this, part, to| this.spell_source(part, instruction, to));
            }
            OperandKind::Address { base, offset, ref more } => {
                let address = self.assembly_address(base, offset, operand, instruction)?;
                template.text.push('[');
                template.push_operand(address);
                for operand in more {
                    template.text.push_str(", ");
                    self.spell_source(operand, instruction, template)?;
                }
                template.text.push(']');
                return Ok(());
            }
            OperandKind::Name(name) if is_opaque_register(name) && self.find(name)?.is_none() => {
                let _ = write!(template.text, "%{name}");
                return Ok(());
            }
            OperandKind::Name(mut name) | OperandKind::Negated(mut name) => {
                template.text.push_str(if operand.name().is_none() { "-" } else { "" });
                if let Some(dot) = name.rfind('.').filter(|_| instruction.opcode.starts_with('v')) {
                    (name, suffix) = name.split_at(dot);
                }
                let is_wide = instruction.has("u64")
                    || matches!(self.find(name)?, Some(Entity::Symbol(_)) if !instruction.has("u32"));
                self.value(
                    &Operand { kind: OperandKind::Name(name), ..*operand },
                    if is_wide { Type::I64 } else { Type::I32 },
                )?
            }
            OperandKind::Not(_) => self.value(operand, Type::Bool)?,
            _ => return Err(Fault::Unsupported),
        };
        require(self.type_of(value) != Type::I8)?;
        template.push_operand(value);
        template.text.push_str(suffix);
        Ok(())
    }

    /// A register keeps its width, since one instruction may name two state spaces.
    fn assembly_address(
        &mut self,
        base: Option<&'a str>,
        offset: u64,
        operand: &Operand<'a>,
        instruction: &Instruction,
    ) -> Translated<Value> {
        let names_shared = instruction.modifiers.iter().any(|modifier| modifier.starts_with("shared"));
        let is_narrow = match base.map(|name| self.lookup(name, operand.position)).transpose()? {
            Some(Entity::Register(register)) => self.builder.register_type(register).bits() == 32,
            Some(Entity::Symbol(symbol)) => names_shared && matches!(self.symbol_address(symbol), (_, Space::Shared)),
            _ => names_shared,
        };
        let space = if is_narrow { Space::Shared } else { Space::Generic };
        self.base_plus_offset(base, offset, operand, space)
    }
}

impl Template {
    fn push_operand(&mut self, value: Value) {
        let _ = write!(self.text, "%{}", self.results.len() + self.operands.len());
        self.operands.push(value);
    }
}

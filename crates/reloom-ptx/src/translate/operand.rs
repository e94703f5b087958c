//! Reads and writes operands: registers, literals, symbols, special registers and addresses.

use reloom_ir::graph::{Register, Value, Values};
use reloom_ir::{Axis, Builtin, ClusterValue, Op, Relation, Sign, Space, Symbol, Type};

use super::emit::Known;
use super::scope::Entity;
use super::{Fault, Translated, Translator};
use crate::syntax::{DataType, Literal, Operand, OperandKind};

/// The special registers that only inline PTX can read, without their numbers and suffixes.
const OPAQUE_REGISTERS: &str = "%aggr_smem_size %clock %clock_hi %current_graph_exec %envreg %globaltimer \
    %globaltimer_hi %globaltimer_lo %gridid %nsmid %nwarpid %pm %reserved_smem_offset_ %reserved_smem_offset_begin \
    %reserved_smem_offset_cap %reserved_smem_offset_end %smid %total_smem_size %warpid";

pub fn is_opaque_register(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    let stem = stem.strip_suffix("_64").unwrap_or(stem).trim_end_matches(|it: char| it.is_ascii_digit());
    builtin(name).is_none() && OPAQUE_REGISTERS.split(' ').any(|known| known == stem)
}

fn builtin(name: &str) -> Option<Builtin> {
    let (stem, suffix) = name.split_once('.').unwrap_or((name, ""));
    let axis = [("x", Axis::X), ("y", Axis::Y), ("z", Axis::Z)]
        .into_iter()
        .find(|&(name, _)| name == suffix)
        .map(|(_, axis)| axis);
    match (stem, suffix) {
        ("%tid", _) => axis.map(Builtin::ThreadIndex),
        ("%ntid", _) => axis.map(Builtin::BlockSize),
        ("%ctaid", _) => axis.map(Builtin::BlockIndex),
        ("%nctaid", _) => axis.map(Builtin::GridSize),
        ("%laneid", "") => Some(Builtin::Lane),
        ("%dynamic_smem_size", "") => Some(Builtin::DynamicSharedSize),
        ("%envreg1" | "%envreg2", "") => Some(Builtin::GridWorkspace { is_high: stem == "%envreg1" }),
        _ => super::cluster::value_of(name).map(Builtin::Cluster),
    }
}

fn wrong_width(operand: &Operand, found: Type, wanted: Type) -> Fault {
    let describe = |ty: Type| if ty == Type::Bool { "a predicate".to_owned() } else { format!("{} bits", ty.bits()) };
    operand.error(format!("this operand holds {}, but {} are needed", describe(found), describe(wanted))).into()
}

/// PTX with no `.address_size` may be for a 32-bit host.
fn narrow_address(operand: &Operand) -> Fault {
    let error = operand.error("this address has 32 bits, and only 64-bit addresses are supported");
    error.with_help("compile the kernel for a 64-bit host").into()
}

impl<'a> Translator<'a> {
    /// The operand at exactly the width of `ty`.
    pub(super) fn source(&mut self, operand: &Operand<'a>, ty: Type) -> Translated<Value> {
        let value = self.value(operand, ty)?;
        let found = self.type_of(value);
        if found.bits() == ty.bits() { Ok(self.bitcast(value, ty)) } else { Err(wrong_width(operand, found, ty)) }
    }

    pub(super) fn sources(&mut self, operands: &[Operand<'a>], ty: Type) -> Translated<Values> {
        operands.iter().map(|operand| self.source(operand, ty)).collect()
    }

    /// The low bits of a register that may be wider, as `st` and `cvt` allow.
    pub(super) fn narrowed_source(&mut self, operand: &Operand<'a>, ty: Type) -> Translated<Value> {
        let value = self.value(operand, ty)?;
        let found = self.type_of(value);
        if found.bits() < ty.bits() {
            return Err(wrong_width(operand, found, ty));
        }
        Ok(self.resize(value, ty, Sign::Unsigned))
    }

    /// Each lane of an operand that may be packed.
    pub(super) fn lanes(&mut self, operand: &Operand<'a>, data: DataType) -> Translated<Values> {
        let whole = self.source(operand, data.whole().ok_or(Fault::Unsupported)?)?;
        Ok(self.split(whole, data.ty))
    }

    /// A register at its own type, and anything else at `ty` if it can be.
    pub(super) fn value(&mut self, operand: &Operand<'a>, ty: Type) -> Translated<Value> {
        match operand.kind {
            OperandKind::Name(name) => self.named(name, operand, ty),
            // The manual converts it, and ptxas takes its bits.
            OperandKind::Literal(Literal::Single(_)) if ty == Type::F64 => Err(Fault::Unsupported),
            OperandKind::Literal(literal) => {
                let bits = literal.bits(ty).ok_or_else(|| operand.error("this literal has the wrong type"))?;
                Ok(self.constant(ty, bits))
            }
            OperandKind::Not(name) => {
                let value = self.source(&Operand { kind: OperandKind::Name(name), ..*operand }, Type::Bool)?;
                Ok(self.apply(Op::Not, &[value]))
            }
            OperandKind::Offset(name, offset) if ty.is_integer() => {
                let base = self.source(&Operand { kind: OperandKind::Name(name), ..*operand }, ty)?;
                Ok(self.with(Op::Add, base, offset))
            }
            // Triton puts braces round single registers.
            OperandKind::Vector(ref parts) if parts.len() == 1 => self.value(&parts[0], ty),
            OperandKind::Negated(_) => Err(Fault::Unsupported),
            _ => Err(operand.error("expected a register or a number").into()),
        }
    }

    fn named(&mut self, name: &'a str, operand: &Operand<'a>, ty: Type) -> Translated<Value> {
        let value = match self.find(name)? {
            Some(Entity::Register(register)) => return Ok(self.read(register)),
            Some(Entity::Symbol(symbol)) => match self.symbol_address(symbol) {
                (address, Space::Shared) if ty.bits() >= 32 => address,
                (address, _) if ty.bits() == 64 => address,
                (address, Space::Parameter) if ty.bits() == 32 => {
                    let narrow = self.resize(address, ty, Sign::Unsigned);
                    (self.known[narrow], self.has_narrow_addresses) = (Some(Known::Narrow(symbol)), true);
                    narrow
                }
                _ if ty.bits() == 32 => return Err(narrow_address(operand)),
                _ => return Err(operand.error(format!("the address of `{name}` needs 64 bits")).into()),
            },
            Some(Entity::Slot(_)) => return Err(operand.error(format!("`{name}` has no address here")).into()),
            Some(Entity::Vector(_)) => return Err(Fault::Unsupported),
            None if is_opaque_register(name) => return Err(Fault::Unsupported),
            None => self.special(name).ok_or_else(|| self.undeclared(name, operand.position))?,
        };
        Ok(if ty == Type::Bool { value } else { self.resize(value, ty, Sign::Unsigned) })
    }

    fn special(&mut self, name: &str) -> Option<Value> {
        let Some(relation) = name.strip_prefix("%lanemask_") else {
            let builtin = builtin(name)?;
            let value = self.op(Op::Builtin(builtin), Type::I32, &[]);
            if builtin != Builtin::Cluster(ClusterValue::IsExplicit) {
                return Some(value);
            }
            let operands = [value, self.word(0)];
            return Some(self.op(Op::Compare(Relation::Ne, Sign::Unsigned), Type::Bool, &operands));
        };
        let (pattern, minus) = match relation {
            "eq" => (1, 0),
            "lt" => (1, 1),
            "le" => (2, 1),
            "ge" => (u32::MAX, 0),
            "gt" => (u32::MAX - 1, 0),
            _ => return None,
        };
        let operands = [self.word(pattern), self.op(Op::Builtin(Builtin::Lane), Type::I32, &[])];
        let shifted = self.apply(Op::Shl, &operands);
        Some(self.with(Op::Add, shifted, 0u64.wrapping_sub(minus)))
    }

    pub(super) fn symbol_address(&mut self, symbol: Symbol) -> (Value, Space) {
        let space = match symbol {
            Symbol::Global(id) => self.module.globals[id].space,
            Symbol::Local(_) => Space::Local,
            Symbol::Parameter(_) => Space::Parameter,
            Symbol::Function(_) => Space::Generic,
        };
        (self.op(Op::Address(symbol), space.address_type(), &[]), space)
    }

    /// The whole address, from one in the space of parameters.
    pub(super) fn parameter_address(&mut self, value: Value, operand: &Operand) -> Translated<Value> {
        match self.known[value] {
            Some(Known::Narrow(symbol)) => Ok(self.symbol_address(symbol).0),
            None if self.has_narrow_addresses => {
                Err(operand.error("arithmetic on the 32-bit address of a parameter is not supported").into())
            }
            _ => Ok(value),
        }
    }

    /// The address in `[base+offset]`, for an access to `space`.
    pub(super) fn address(&mut self, operand: &Operand<'a>, space: Space) -> Translated<Value> {
        match &operand.kind {
            OperandKind::Address { base, offset, more } if more.is_empty() => {
                self.base_plus_offset(*base, *offset, operand, space)
            }
            _ => Err(operand.error("expected an address in square brackets").into()),
        }
    }

    pub(super) fn base_plus_offset(
        &mut self,
        base: Option<&'a str>,
        offset: u64,
        operand: &Operand<'a>,
        space: Space,
    ) -> Translated<Value> {
        let ty = space.address_type();
        let Some(name) = base else { return Ok(self.constant(ty, offset)) };
        let base = match self.lookup(name, operand.position)? {
            Entity::Register(register) => {
                let mut value = self.read(register);
                if space == Space::Parameter {
                    value = self.parameter_address(value, operand)?;
                }
                if self.type_of(value).bits() < ty.bits() {
                    return Err(match self.type_of(value).bits() {
                        32 => narrow_address(operand),
                        _ => wrong_width(operand, self.type_of(value), ty),
                    });
                }
                self.resize(value, ty, Sign::Unsigned)
            }
            Entity::Symbol(symbol) => match self.symbol_address(symbol) {
                (address, Space::Shared) if space == Space::Generic => self.op(Op::SharedToGeneric, ty, &[address]),
                (address, home) if home == space || space == Space::Generic => address,
                _ => return Err(operand.error(format!("`{name}` is in another state space")).into()),
            },
            _ => return Err(operand.error(format!("`{name}` is not an address")).into()),
        };
        Ok(self.with(Op::Add, base, offset))
    }

    /// The register that an operand names, or `None` for the sink `_`.
    pub(super) fn destination(&mut self, operand: &Operand<'a>) -> Translated<Option<Register>> {
        match operand.kind {
            OperandKind::Name("_") => return Ok(None),
            OperandKind::Name(name) => {
                if let Entity::Register(register) = self.lookup(name, operand.position)? {
                    return Ok(Some(register));
                }
            }
            OperandKind::Vector(ref parts) if parts.len() == 1 => return self.destination(&parts[0]),
            _ => {}
        }
        Err(operand.error("expected a scalar register to write").into())
    }

    pub(super) fn write(&mut self, operand: &Operand<'a>, value: Value) -> Translated {
        self.write_extended(operand, value, None)
    }

    /// With a sign the register may be wider, as `ld` and `cvt` allow.
    pub(super) fn write_extended(&mut self, operand: &Operand<'a>, value: Value, sign: Option<Sign>) -> Translated {
        let Some(register) = self.destination(operand)? else { return Ok(()) };
        let (found, wanted) = (self.builder.register_type(register), self.type_of(value));
        if found.bits() < wanted.bits() || (found.bits() > wanted.bits() && sign.is_none()) {
            return Err(wrong_width(operand, found, wanted));
        }
        let value = self.resize(value, found, sign.unwrap_or(Sign::Unsigned));
        self.pending.push((register, value));
        Ok(())
    }

    /// The registers of a vector register, if the operand is one.
    pub(super) fn vector_register(&mut self, operand: &Operand<'a>) -> Translated<Option<Vec<Register>>> {
        Ok(match operand.name().map(|name| self.find(name)).transpose()?.flatten() {
            Some(Entity::Vector(registers)) => Some(registers.to_vec()),
            _ => None,
        })
    }

    /// The `count` elements of `{a, b}` or of a vector register, as [`Self::narrowed_source`] reads them.
    pub(super) fn vector_source(&mut self, operand: &Operand<'a>, ty: Type, count: usize) -> Translated<Values> {
        match &operand.kind {
            _ if count == 1 => Ok([self.narrowed_source(operand, ty)?][..].into()),
            OperandKind::Vector(parts) if parts.len() == count => {
                parts.iter().map(|part| self.narrowed_source(part, ty)).collect()
            }
            _ => {
                let registers = self.whole_vector(operand, ty, count)?;
                let values: Values = registers.into_iter().map(|register| self.read(register)).collect();
                Ok(values.into_iter().map(|value| self.bitcast(value, ty)).collect())
            }
        }
    }

    pub(super) fn write_vector(&mut self, operand: &Operand<'a>, values: &[Value], sign: Option<Sign>) -> Translated {
        match (&operand.kind, values) {
            (_, &[value]) => self.write_extended(operand, value, sign),
            (OperandKind::Vector(parts), _) if parts.len() == values.len() => {
                parts.iter().zip(values).try_for_each(|(part, &value)| self.write_extended(part, value, sign))
            }
            _ => {
                let registers = self.whole_vector(operand, self.type_of(values[0]), values.len())?;
                for (register, &value) in registers.into_iter().zip(values) {
                    let value = self.bitcast(value, self.builder.register_type(register));
                    self.pending.push((register, value));
                }
                Ok(())
            }
        }
    }

    fn whole_vector(&mut self, operand: &Operand<'a>, ty: Type, count: usize) -> Translated<Vec<Register>> {
        let registers = self.vector_register(operand)?;
        let fits = |it: &Vec<Register>| it.len() == count && self.builder.register_type(it[0]).bits() == ty.bits();
        let error = || operand.error(format!("expected a vector of {count} elements of {} bits", ty.bits())).into();
        registers.filter(fits).ok_or_else(error)
    }

    /// Computes each lane of a destination from the same lane of each source.
    pub(super) fn lanewise(
        &mut self,
        (destination, sources): (&Operand<'a>, &[Operand<'a>]),
        data: DataType,
        compute: impl Fn(&mut Self, &[Value]) -> Value,
    ) -> Translated {
        let mut rows: [Values; 2] = Default::default();
        for source in sources {
            rows.iter_mut().zip(self.lanes(source, data)?).for_each(|(row, lane)| row.push(lane));
        }
        let lanes: Values = rows[..data.lanes as usize].iter().map(|row| compute(self, row)).collect();
        let whole = self.join(&lanes);
        self.write(destination, whole)
    }
}

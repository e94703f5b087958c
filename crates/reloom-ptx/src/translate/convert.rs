//! Moves and conversions.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{FloatRelation, Fp8, Op, Relation, Rounding, Sign, Space, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction, Operand, OperandKind};

const WHOLE_ROUNDINGS: &[(&str, Rounding)] =
    &[("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

impl<'a> Translator<'a> {
    /// `mov`, which also packs and unpacks.
    pub(super) fn copy(&mut self, instruction: &Instruction<'a>) -> Translated {
        let (data, vector) = (self.modifiers.data_type()?, self.modifiers.vector());
        let [destination, source] = self.operands(instruction)?;
        if vector > 1 {
            let values = self.vector_source(source, data.whole().ok_or(Fault::Unsupported)?, vector)?;
            return self.write_vector(destination, &values, None);
        }
        let (to, from) = (self.element_count(destination)?, self.element_count(source)?);
        if (to, from) == (1, 1) {
            let ty = data.whole().ok_or(Fault::Unsupported)?;
            let value = self.value(source, ty)?;
            // A copy between two float registers need not pass through an integer.
            let value = if self.type_of(value).bits() == ty.bits() { value } else { self.source(source, ty)? };
            return self.write(destination, value);
        }
        let element = |count: usize| {
            let ty = Type::integer(data.bytes() * 8 / count as u32).filter(|_| matches!(count, 1 | 2 | 4));
            ty.ok_or_else(|| instruction.error(format!("{count} elements cannot make up this type")))
        };
        let (to_type, from_type) = (element(to)?, element(from)?);
        let parts = self.vector_source(source, from_type, from)?;
        let values: Values = if to < from {
            parts.chunks(from / to).map(|chunk| self.join(chunk)).collect()
        } else {
            parts.into_iter().flat_map(|part| self.split(part, to_type)).collect()
        };
        self.write_vector(destination, &values, None)
    }

    fn element_count(&mut self, operand: &Operand<'a>) -> Translated<usize> {
        Ok(match &operand.kind {
            OperandKind::Vector(parts) => parts.len().max(1),
            _ => self.vector_register(operand)?.map_or(1, |registers| registers.len()),
        })
    }

    /// Two saturated words side by side, below what there is room for of a third.
    fn pack_integers(&mut self, instruction: &Instruction<'a>) -> Translated {
        let narrow = |name: &str| match name.split_at_checked(1)? {
            (sign @ ("u" | "s"), bits @ ("2" | "4" | "8" | "16")) => Some((sign == "s", bits.parse::<u64>().ok()?)),
            _ => None,
        };
        let (is_signed, bits) = self.modifiers.take(narrow).ok_or(Fault::Unsupported)?;
        require(self.modifiers.flag("sat") && self.modifiers.flag("s32") && self.modifiers.flag("b32") == (bits < 16))?;
        let (destination, sources) = self.destination_and_sources(instruction, 2 + usize::from(bits < 16))?;
        let (values, mask) = (self.sources(sources, Type::I32)?, (1 << bits) - 1);
        let (mut packed, most) = (values.get(2).copied().unwrap_or_else(|| self.word(0)), mask >> u64::from(is_signed));
        for &value in &values[..2] {
            let raised = self.with(Op::Max(Sign::Signed), value, if is_signed { !most } else { 0 });
            let clamped = self.with(Op::Min(Sign::Signed), raised, most);
            let parts = [self.with(Op::Shl, packed, bits), self.with(Op::And, clamped, mask)];
            packed = self.apply(Op::Or, &parts);
        }
        self.write(destination, packed)
    }

    pub(super) fn convert(&mut self, instruction: &Instruction<'a>) -> Translated {
        let pair = |modifier: &str| Fp8::NAMED.into_iter().find(|(name, _)| modifier.strip_suffix("x2") == Some(name));
        if let Some((_, format)) = self.modifiers.take(pair) {
            return self.convert_fp8(instruction, format);
        } else if self.modifiers.flag("tf32") {
            return self.round_to_tf32(instruction);
        } else if self.modifiers.flag("pack") {
            return self.pack_integers(instruction);
        }
        let (to, from) = (self.modifiers.data_type()?, self.modifiers.scalar()?);
        require(to.ty != Type::Bool && from.ty != Type::Bool)?;
        require(to.lanes == 1 || (to.ty.is_float() && from.ty == Type::F32))?;
        let (rounding, whole) = (self.modifiers.rounding(), self.modifiers.choice(WHOLE_ROUNDINGS));
        let (flush, saturate) = (self.modifiers.flag("ftz"), self.modifiers.flag("sat"));
        let relu = to.ty.is_float() && self.modifiers.flag("relu");
        let (destination, sources) = self.destination_and_sources(instruction, to.lanes as usize)?;
        let mut lanes = Values::new();
        // Of two sources, the first becomes the upper half.
        for source in sources.iter().rev() {
            let mut value = self.narrowed_source(source, from.ty)?;
            let rounds_subnormals_away =
                to.ty.is_integer() && matches!(whole, Some(Rounding::Nearest | Rounding::Zero));
            // ptxas ignores `.ftz` on the way to a half.
            let flushes = flush && from.ty == Type::F32 && to.ty != Type::F16;
            value = self.flushed(value, flushes && !rounds_subnormals_away);
            value = match (from.ty.is_float(), to.ty.is_float(), rounding, whole) {
                (false, false, None, None) => {
                    let value = if saturate { self.clamp(value, from.sign, to.ty, to.sign) } else { value };
                    self.resize(value, to.ty, from.sign)
                }
                (false, true, Some(rounding), None) => self.op(Op::IntToFloat(from.sign, rounding), to.ty, &[value]),
                (true, false, None, Some(rounding)) => self.float_to_integer(value, to, rounding),
                (true, true, None, Some(rounding)) if from.ty == to.ty => {
                    self.apply(Op::RoundToWhole(rounding), &[value])
                }
                (true, true, None, None) if from.ty == to.ty => value,
                (true, true, _, None) if from.ty != to.ty => {
                    let converted = self.op(Op::FloatToFloat(rounding.unwrap_or_default()), to.ty, &[value]);
                    self.flushed(converted, flush && to.ty == Type::F32 && from.ty != Type::F16)
                }
                _ => return Err(Fault::Unsupported),
            };
            if relu {
                value = self.rectified(value);
            }
            lanes.push(if saturate && to.ty.is_float() { self.apply(Op::Saturate, &[value]) } else { value });
        }
        let result = self.join(&lanes);
        self.write_extended(destination, result, Some(to.sign))
    }

    /// Only a conversion to 8 bits saturates.
    fn convert_fp8(&mut self, instruction: &Instruction<'a>, format: Fp8) -> Translated {
        let (other, narrows) = (self.modifiers.data_type()?, self.modifiers.flag("satfinite"));
        let is_halves = other.lanes == 2 && (other.ty == Type::F16 || narrows && other.ty == Type::BF16);
        require(self.modifiers.flag("rn") && (is_halves || narrows && (other.ty, other.lanes) == (Type::F32, 1)))?;
        let (destination, sources) = self.destination_and_sources(instruction, if is_halves { 1 } else { 2 })?;
        let (mut lanes, are_nibbles) = (Values::new(), format.bits() == 4);
        for source in sources.iter().rev() {
            let whole = if narrows {
                self.source(source, other.whole().ok_or(Fault::Unsupported)?)?
            } else if are_nibbles {
                let byte = self.narrowed_source(source, Type::I8)?;
                let upper = self.with(Op::Shr(Sign::Unsigned), byte, 4);
                self.join(&[byte, upper])
            } else {
                self.narrowed_source(source, Type::I16)?
            };
            lanes.extend(self.split(whole, if narrows { other.ty } else { Type::I8 }));
        }
        for lane in &mut lanes {
            if narrows && is_halves {
                *lane = self.op(Op::FloatToFloat(Rounding::Nearest), Type::F32, &[*lane]);
            }
            let (op, ty) =
                if narrows { (Op::FloatToFp8(format), Type::I8) } else { (Op::Fp8ToHalf(format), Type::F16) };
            *lane = self.op(op, ty, &[*lane]);
        }
        let result = if narrows && are_nibbles {
            let upper = self.with(Op::Shl, lanes[1], 4);
            self.apply(Op::Or, &[lanes[0], upper])
        } else {
            self.join(&lanes)
        };
        self.write_extended(destination, result, Some(Sign::Unsigned))
    }

    /// With ties away from zero, as ptxas spells it.
    fn round_to_tf32(&mut self, instruction: &Instruction<'a>) -> Translated {
        require(self.modifiers.flag("rna") && self.modifiers.flag("f32"))?;
        let [destination, source] = self.operands(instruction)?;
        let (value, infinity) = (self.source(source, Type::F32)?, self.float(Type::F32, f64::INFINITY));
        let (magnitude, bits) = (self.apply(Op::FAbs, &[value]), self.bitcast(value, Type::I32));
        let is_less = Op::FCompare(FloatRelation { relation: Relation::Lt, unordered: false });
        let (is_finite, raised) =
            (self.op(is_less, Type::Bool, &[magnitude, infinity]), self.with(Op::Add, bits, 0x1000));
        let rounded = self.select(is_finite, raised, bits);
        let result = self.with(Op::And, rounded, 0xffff_e000);
        self.write(destination, result)
    }

    /// Saturates at the destination's own range, however narrow.
    fn float_to_integer(&mut self, value: Value, to: DataType, rounding: Rounding) -> Value {
        let op = Op::FloatToInt(to.sign, rounding);
        if to.ty.bits() >= 32 {
            return self.op(op, to.ty, &[value]);
        }
        let wide = self.op(op, Type::I32, &[value]);
        let clamped = self.clamp(wide, to.sign, to.ty, to.sign);
        let narrow = self.resize(clamped, to.ty, to.sign);
        if self.type_of(value) != Type::F64 {
            return narrow;
        }
        let is_nan = Op::FCompare(FloatRelation { relation: Relation::Ne, unordered: true });
        let (is_nan, top_bit) =
            (self.op(is_nan, Type::Bool, &[value, value]), self.constant(to.ty, 1 << (to.ty.bits() - 1)));
        self.select(is_nan, top_bit, narrow)
    }

    /// `cvta`. Only shared memory has addresses of its own.
    pub(super) fn convert_address(&mut self, instruction: &Instruction<'a>) -> Translated {
        let ty = self.modifiers.integer(&[32, 64])?.ty;
        let (from_generic, is_remote) = (self.modifiers.flag("to"), self.modifiers.flag("shared::cluster"));
        let space = if is_remote { Space::Shared } else { self.space() };
        if ty != Type::I64 {
            return Err(instruction.error("only 64-bit generic addresses are supported").into());
        }
        require(space != Space::Generic)?;
        let [destination, source] = self.operands(instruction)?;
        let result = match (space, from_generic) {
            (Space::Shared, true) => {
                let generic = self.source(source, ty)?;
                let offset = self.op(Op::GenericToShared, Type::I32, &[generic]);
                self.resize(offset, ty, Sign::Unsigned)
            }
            (Space::Shared, false) => {
                let offset = self.narrowed_source(source, Type::I32)?;
                self.op(if is_remote { Op::ClusterToGeneric } else { Op::SharedToGeneric }, ty, &[offset])
            }
            (Space::Parameter, false) => self.source(source, ty).and_then(|it| self.parameter_address(it, source))?,
            _ => self.source(source, ty)?,
        };
        self.write(destination, result)
    }

    /// `isspacep`. The IR cannot tell constant memory from global, which only matters in a module that has some.
    pub(super) fn test_address(&mut self, instruction: &Instruction<'a>) -> Translated {
        let space = self.space();
        let has_constants = || self.module.globals.values().any(|it| it.space == Space::Constant);
        require(matches!(space, Space::Shared | Space::Local) || space == Space::Global && !has_constants())?;
        let [destination, source] = self.operands(instruction)?;
        let address = self.source(source, Type::I64)?;
        let result = match space {
            Space::Shared => self.op(Op::IsShared, Type::Bool, &[address]),
            Space::Local => self.op(Op::IsLocal, Type::Bool, &[address]),
            _ => {
                let windows = [Op::IsShared, Op::IsLocal].map(|op| self.op(op, Type::Bool, &[address]));
                let is_private = self.op(Op::Or, Type::Bool, &windows);
                self.op(Op::Not, Type::Bool, &[is_private])
            }
        };
        self.write(destination, result)
    }
}

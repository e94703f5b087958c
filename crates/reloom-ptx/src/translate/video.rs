//! The video instructions, which work on parts of words.
//!
//! Forms that depend on the width of the hardware's intermediate result stay as inline PTX.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{Op, Relation, Sign, Type};

use super::compare::RELATIONS;
use super::{Fault, Translated, Translator, require};
use crate::syntax::{Instruction, Operand, OperandKind};

/// An operand apart from its selector: `%r1.b3210` gives `%r1`, bytes, and `[0, 1, 2, 3]`.
struct Selected<'a> {
    operand: Operand<'a>,
    parts: Option<(Type, Vec<u32>)>,
}

impl<'a> Selected<'a> {
    fn of(operand: &Operand<'a>) -> Self {
        let split = || {
            let (name, selector) = operand.name()?.rsplit_once('.')?;
            let (unit, digits) = selector.split_at_checked(1).filter(|(_, digits)| !digits.is_empty())?;
            let (_, ty) = [("b", Type::I8), ("h", Type::I16)].into_iter().find(|&(letter, _)| letter == unit)?;
            let indices = digits.chars().rev().map(|digit| digit.to_digit(8)).collect::<Option<_>>()?;
            Some(Self { operand: Operand { kind: OperandKind::Name(name), ..*operand }, parts: Some((ty, indices)) })
        };
        split().unwrap_or_else(|| Self { operand: operand.clone(), parts: None })
    }

    /// The type and first bit of the one part that it names.
    fn single(&self) -> Translated<(Type, u32)> {
        match &self.parts {
            None => Ok((Type::I32, 0)),
            Some((ty, indices)) if indices.len() == 1 && indices[0] * ty.bits() < 32 => {
                Ok((*ty, indices[0] * ty.bits()))
            }
            Some(_) => Err(Fault::Unsupported),
        }
    }
}

/// The signs of the destination and the two sources, and the relation of a `vset`.
struct Signature {
    result: Sign,
    sources: [Sign; 2],
    relation: Option<Relation>,
}

impl Signature {
    fn is_uniform(&self) -> bool {
        self.sources == [self.result; 2]
    }
}

impl<'a> Translator<'a> {
    fn video_signature(&mut self, instruction: &Instruction) -> Translated<Signature> {
        let relation =
            instruction.opcode.starts_with("vset").then(|| self.modifiers.required(RELATIONS)).transpose()?;
        let result = if relation.is_some() { Sign::Unsigned } else { self.modifiers.integer(&[32])?.sign };
        let sources = [self.modifiers.integer(&[32])?.sign, self.modifiers.integer(&[32])?.sign];
        Ok(Signature { result, sources, relation })
    }

    /// The operands are signed, and wide enough that nothing overflows.
    fn video_operation(&mut self, name: &str, relation: Option<Relation>, a: Value, b: Value) -> Value {
        let op = match (name, relation) {
            (_, Some(relation)) => {
                let holds = self.compare(relation, Sign::Signed, a, b);
                return self.op(Op::Extend(Sign::Unsigned), self.type_of(a), &[holds]);
            }
            ("vabsdiff", _) => return self.distance(Sign::Signed, a, b),
            ("vavrg", _) => {
                // Halves round away from zero.
                let sum = self.apply(Op::Add, &[a, b]);
                let rounds_up = self.compare_with(Relation::Ge, Sign::Signed, sum, 0);
                let raised = self.with(Op::Add, sum, 1);
                let sum = self.select(rounds_up, raised, sum);
                return self.with(Op::Shr(Sign::Signed), sum, 1);
            }
            ("vadd", _) => Op::Add,
            ("vsub", _) => Op::Sub,
            ("vmin", _) => Op::Min(Sign::Signed),
            ("vmax", _) => Op::Max(Sign::Signed),
            _ => Op::Mul,
        };
        self.apply(op, &[a, b])
    }

    pub(super) fn scalar_video(&mut self, instruction: &Instruction<'a>) -> Translated {
        let signature = self.video_signature(instruction)?;
        let name = instruction.opcode;
        let shift =
            [("vshl", Op::Shl), ("vshr", Op::Shr(Sign::Signed))].into_iter().find(|&(opcode, _)| opcode == name);
        let clamps = shift.is_some() && self.clamps()?;
        let is_exact = !matches!(name, "vshl" | "vmad");
        let saturate = is_exact && self.modifiers.flag("sat");
        let plus_one = name == "vmad" && self.modifiers.flag("po");
        // ptxas compares and merges after cutting the result short, where the manual does so before.
        let is_bounded = saturate || matches!(name, "vmin" | "vmax" | "vset") && signature.is_uniform();
        let seconds = [("add", Op::Add), ("min", Op::Min(Sign::Signed)), ("max", Op::Max(Sign::Signed))];
        let second = self.modifiers.choice(if is_bounded { &seconds } else { &seconds[..1] });
        let second = second.or((name == "vmad").then_some(Op::Add));
        let destination = Selected::of(instruction.operands.first().ok_or(Fault::Unsupported)?);
        let (result_type, result_start) = destination.single()?;
        let merges = result_type != Type::I32;
        require(!merges || second.is_none() && !saturate)?;
        let (_, sources) = self.destination_and_sources(instruction, 2 + usize::from(merges || second.is_some()))?;
        let mut values = Values::new();
        for (source, sign) in sources.iter().zip(signature.sources) {
            let source = Selected::of(source);
            let ((ty, start), word) = (source.single()?, self.source(&source.operand, Type::I32)?);
            let part = self.part(word, start, ty);
            values.push(self.resize(part, Type::I64, sign));
        }
        let mut result = match shift {
            Some((_, op)) => {
                let count = self.part(values[1], 0, Type::I32);
                let count =
                    if clamps { self.with(Op::Min(Sign::Unsigned), count, 32) } else { self.with(Op::And, count, 31) };
                self.apply(op, &[values[0], count])
            }
            None => self.video_operation(name, signature.relation, values[0], values[1]),
        };
        if saturate {
            result = self.clamp(result, Sign::Signed, result_type, signature.result);
        }
        result = self.with(Op::Add, result, plus_one.into());
        let third = sources.get(2).map(|source| self.source(source, Type::I32)).transpose()?;
        if let (Some(op), Some(third)) = (second, third) {
            let third = self.resize(third, Type::I64, signature.result);
            result = self.apply(op, &[result, third]);
        }
        result = self.part(result, 0, Type::I32);
        if let (true, Some(third)) = (merges, third) {
            let mask = self.constant(Type::I32, result_type.mask() << result_start);
            let moved = self.with(Op::Shl, result, result_start.into());
            result = self.blend(mask, moved, third);
        }
        self.write(&destination.operand, result)
    }

    pub(super) fn packed_video(&mut self, instruction: &Instruction<'a>) -> Translated {
        let signature = self.video_signature(instruction)?;
        let (name, lanes) = instruction.opcode.split_at(instruction.opcode.len() - 1);
        let (ty, lanes) = if lanes == "2" { (Type::I16, 2) } else { (Type::I8, 4) };
        let accumulates = self.modifiers.flag("add");
        let saturate = !accumulates && self.modifiers.flag("sat");
        let [destination, a, b, third] = self.operands(instruction)?;
        let [destination, a, b] = [destination, a, b].map(Selected::of);
        let indices = |selected: &Selected, first: u32| match &selected.parts {
            None => Ok((first..first + lanes).collect()),
            Some((unit, indices)) => {
                require(*unit == ty && indices.iter().all(|&it| it < 2 * lanes)).map(|()| indices.clone())
            }
        };
        let (written, picks): (Vec<u32>, [Vec<u32>; 2]) =
            (indices(&destination, 0)?, [indices(&a, 0)?, indices(&b, lanes)?]);
        require(picks.iter().all(|it| it.len() == lanes as usize))?;
        let mut parts = Values::new();
        for source in [&a.operand, &b.operand] {
            let word = self.source(source, Type::I32)?;
            parts.extend(self.split(word, ty));
        }
        let mut sum = self.source(third, Type::I32)?;
        let mut merged = self.split(sum, ty);
        for lane in (0..lanes as usize).filter(|&lane| written.contains(&(lane as u32))) {
            let [a, b] =
                [0, 1].map(|side| self.resize(parts[picks[side][lane] as usize], Type::I32, signature.sources[side]));
            let mut result = self.video_operation(name, signature.relation, a, b);
            if saturate {
                result = self.clamp(result, Sign::Signed, ty, signature.result);
            }
            sum = self.apply(Op::Add, &[sum, result]);
            merged[lane] = self.part(result, 0, ty);
        }
        let result = if accumulates { sum } else { self.join(&merged) };
        self.write(&destination.operand, result)
    }
}

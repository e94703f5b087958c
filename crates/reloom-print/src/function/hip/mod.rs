//! The effects and integer operations that HIP spells differently, or cannot have.
//!
//! A wave's lanes run in step, so a collective needs its mask only to leave other lanes out of the answer. A wave
//! of 64 lanes holds two warps, and each collective stays within its half.

mod assembly;
mod wave;

use reloom_ir::tree::{Expr, Kind, Scalar, SourceType, Variable};
use reloom_ir::{BarrierKind, Builtin, Diagnostic, Effect, Op, ReduceKind, ShuffleKind, Sign, Space, Type, VoteKind};

use super::Writer;
use crate::code::{BOOL, Code, INT, UNSIGNED};
use crate::hip::MAX_THREADS;
use crate::{cuda, literal};

impl Writer<'_, '_> {
    /// Notes why the function cannot be HIP. Printing goes on, and its text is not used.
    pub(super) fn refuse(&mut self, message: String, help: &str) {
        let line = Some(self.lines.first()).filter(|&line| line != 0).unwrap_or(self.interface.line);
        self.file.refuse(Diagnostic::at_line(line, message).with_help(help));
    }

    pub(super) fn hip_builtin(&mut self, builtin: Builtin) -> Code {
        match builtin {
            Builtin::Lane => self.file.call_helper("lane_id", [], UNSIGNED),
            Builtin::DynamicSharedSize if self.interface.is_kernel => {
                self.file.call_helper("dynamic_shared_size", [], UNSIGNED)
            }
            Builtin::DynamicSharedSize => {
                let message = "HIP has no `%dynamic_smem_size` in a called function";
                self.refuse(message.into(), "only a kernel knows how much of its shared memory is static");
                literal::count(0)
            }
            Builtin::GridWorkspace { is_high: true } => self.file.call_helper("grid_workspace_high", [], UNSIGNED),
            Builtin::GridWorkspace { is_high: false } => self.file.call_helper("grid_workspace_low", [], UNSIGNED),
            Builtin::Cluster(value) => {
                self.refuse_instruction(&format!("%{}", value.register()));
                literal::count(0)
            }
            _ => self.file.builtin(builtin),
        }
    }

    /// Prints the effect unless HIP spells it as CUDA does, and says whether it did.
    pub(super) fn hip_effect(&mut self, effect: &Effect, operands: &[Expr], results: &[Variable]) -> bool {
        let call = match *effect {
            Effect::Barrier(kind, _) => self.hip_barrier(kind, operands),
            Effect::Sleep => Code::call("__builtin_amdgcn_s_sleep", [literal::count(1)], INT),
            Effect::Trap => Code::call("__builtin_trap", [], INT),
            Effect::Exit if self.interface.is_kernel => Code::atom("return", SourceType::Void),
            Effect::Exit => {
                let message = "HIP has no `exit` in a called function";
                self.refuse(message.into(), "AMD's instruction would end the whole wave");
                return false;
            }
            Effect::Elect => {
                for (&result, (helper, ty)) in results.iter().zip([("leads_warp", BOOL), ("warp_leader", UNSIGNED)]) {
                    let mask = self.mask(operands[0], Some(Sign::Unsigned));
                    let call = self.file.call_helper(helper, [mask], ty);
                    self.deliver(call, Some(result));
                }
                return true;
            }
            Effect::Wave(op) => {
                self.wave(op, operands, results);
                return true;
            }
            Effect::Assembly(ref assembly) => return self.hip_assembly(assembly, results),
            Effect::Call(id) if self.file.functions[&id].name == "device::vprintf" => {
                self.refuse("HIP has no `vprintf`".into(), "only a `printf` whose format is fixed can be carried over");
                return false;
            }
            Effect::WarpSync => self.file.call_helper("sync_warp", [], INT),
            Effect::ActiveMask => {
                let arguments = vec![literal::mask(u32::MAX.into(), Type::I32), Code::atom("true", SourceType::Void)];
                self.file.call_helper("warp_ballot", arguments, UNSIGNED)
            }
            Effect::Shuffle(kind) => self.hip_shuffle(kind, operands),
            Effect::Vote(kind) => {
                let (helper, result) = match kind {
                    VoteKind::All => ("warp_all", BOOL),
                    VoteKind::Any => ("warp_any", BOOL),
                    VoteKind::Uniform => ("warp_agrees", BOOL),
                    VoteKind::Ballot => ("warp_ballot", UNSIGNED),
                };
                let arguments = vec![self.mask(operands[0], Some(Sign::Unsigned)), self.value(operands[1], None)];
                self.file.call_helper(helper, arguments, result)
            }
            Effect::MatchAny => {
                let scalar = Scalar::new(self.tree.expressions[operands[1]].ty, Sign::Unsigned);
                let arguments = [self.mask(operands[0], Some(Sign::Unsigned)), self.integer(operands[1], None)];

                self.instance("warp_match", scalar, arguments.into(), UNSIGNED)
            }
            Effect::Reduce(kind) => self.hip_reduction(kind, operands),
            _ => return false,
        };
        self.deliver(call, results.first().copied());
        true
    }

    /// Calls a helper that is a template.
    fn instance(&mut self, helper: &str, of: Scalar, arguments: Vec<Code>, result: Scalar) -> Code {
        Code::call(&format!("{}<{}>", self.file.hip_helper(helper), self.file.scalar_name(of)), arguments, result)
    }

    /// A barrier that the whole block waits at needs no number, and one for a single warp needs no instruction.
    fn hip_barrier(&mut self, kind: BarrierKind, operands: &[Expr]) -> Code {
        let bounds = &self.interface.bounds;
        let (count, most) = (self.tree.expressions.as_constant(operands[1]), bounds.threads().unwrap_or(MAX_THREADS));
        // A smaller block would never fill a barrier that counts the largest.
        let is_whole = count.is_some_and(|it| it == 0 || it == u64::from(most).next_multiple_of(32));
        if !is_whole && count == Some(32) && kind == BarrierKind::Wait {
            return self.file.call_helper("sync_warp", [], INT);
        }
        if !is_whole || kind == BarrierKind::Arrive {
            let what = if kind == BarrierKind::Arrive { "`bar.arrive`" } else { "a barrier with a count of threads" };
            self.refuse(format!("HIP has nothing for {what}"), "AMD's one barrier waits for the whole block");
        }
        self.block_barrier(kind, operands)
    }

    fn hip_shuffle(&mut self, kind: ShuffleKind, operands: &[Expr]) -> Code {
        let name = cuda::shuffle(kind);

        let (value, mut lane) = (self.shuffled(operands[1]), self.int_argument(operands[2]));
        if kind != ShuffleKind::Index && lane.literal().is_none_or(|it| !(0..32).contains(&it)) {
            lane = Code::binary(lane, "&", literal::count(31), INT);
        }
        let result = value.promoted();
        // Left out, the width would be that of the wave.
        let arguments = [value, lane, self.int_argument(operands[3])];
        Code::call(name.trim_end_matches("_sync"), arguments, result)
    }

    fn hip_reduction(&mut self, kind: ReduceKind, operands: &[Expr]) -> Code {
        let ((word, sign), ty) = (cuda::reduction(kind), self.tree.expressions[operands[1]].ty);

        let value = match kind {
            ReduceKind::Min(_) | ReduceKind::Max(_) if ty.is_float() => format!("f{word}f(a, b)"),
            ReduceKind::Min(_) | ReduceKind::Max(_) => format!("{word}(a, b)"),
            ReduceKind::Add => "a + b".into(),
            ReduceKind::And => "a & b".into(),
            ReduceKind::Or => "a | b".into(),
            ReduceKind::Xor => "a ^ b".into(),
        };
        let scalar = Scalar::new(ty, sign.unwrap_or(Sign::Unsigned));
        let name = self.file.scalar_name(scalar);
        let combine = Code::atom(format!("[]({name} a, {name} b) {{ return {value}; }}"), SourceType::Void);
        let arguments = vec![self.mask(operands[0], Some(Sign::Unsigned)), self.integer(operands[1], None), combine];
        self.instance("warp_reduce", scalar, arguments, scalar)
    }

    pub(super) fn hip_integer_operation(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Option<Code> {
        let integers = |this: &mut Self| operands.iter().map(|&it| this.integer(it, None)).collect::<Vec<_>>();
        Some(match op {
            // HIP's `min` and `max` compute in `double` unless both operands have exactly one type.
            Op::Min(sign) | Op::Max(sign) => {
                let sides = self.ordered(operands, sign);
                let (name, relation) = if op == Op::Min(sign) { ("min", '<') } else { ("max", '>') };
                let call = if sides.iter().all(|side| side.promoted() == INT) {
                    let int = SourceType::Scalar(INT);
                    Code::call(
                        name,
                        sides.map(|it| if it.ty == int { it } else { self.file.cast(&it, int.clone()) }),
                        INT,
                    )
                } else {
                    let scalar = Scalar::new(if ty == Type::I64 { ty } else { Type::I32 }, sign);
                    let wish = format!("{name}_{}int{}", if sign == Sign::Signed { "" } else { "u" }, scalar.ty.bits());
                    self.file.formula(&wish, [scalar; 2], &format!("a {relation} b ? a : b"), sides.into())
                };
                call.modulo(ty.bits()).known(sign, true)
            }
            Op::PopCount => {
                let is_long = self.tree.expressions[operands[0]].ty == Type::I64;
                let name = if is_long { "__builtin_popcountll" } else { "__builtin_popcount" };
                Code::call(name, integers(self), INT).known(Sign::Unsigned, true)
            }
            Op::BytePermute => {
                let arguments =
                    [self.integer(operands[0], None), self.integer(operands[1], None), self.mask(operands[2], None)];
                self.file.call_helper("byte_permute", arguments, UNSIGNED)
            }
            Op::Dot4(a, b) => {
                let (name, [a, b]) = (self.file.hip_helper("dot4"), [a, b].map(|sign| sign == Sign::Signed));
                Code::call(&format!("{name}<{a}, {b}>"), integers(self), UNSIGNED)
            }
            _ => return None,
        })
    }

    /// LLVM 19 takes the bytes that a signed shift fills for zeros when it merges bytes into a `v_perm`. `count` is that
    /// of the shift, if it is known.
    pub(super) fn guard_signed_shift(&mut self, shifted: Code, count: Option<i128>) -> Code {
        if self.file.hip.is_none() || count.is_some_and(|it| it % 8 != 0 || it % 32 == 0) {
            return shifted;
        }
        let scalar = shifted.promoted();
        self.instance("opaque", scalar, vec![shifted], scalar)
    }

    /// LLVM 19 narrows an unsigned division if it knows that each operand repeats its top bit, even where that is set.
    pub(super) fn guard_division(&mut self, operands: &[Expr], [a, b]: [Code; 2]) -> [Code; 2] {
        let (expressions, ty) = (&self.tree.expressions, self.tree.expressions[operands[0]].ty);
        let constant = |operand: Expr| expressions.as_constant(operand);
        let is_positive = |(&operand, code): (&Expr, &Code)| {
            self.tree.facts[operand].non_negative || code.is_signed_value && code.is_unsigned_value
        };
        let is_unknown = |&operand: &Expr| match expressions[operand].kind {
            Kind::Op(Op::Parameter(_)) => self.interface.is_kernel,
            Kind::Load(access) => access.space == Space::Parameter,
            _ => false,
        };
        let is_safe = ty.bits() < 32
            || operands.iter().zip([&a, &b]).all(is_positive)
            || operands.iter().any(is_unknown)
            || constant(operands[1]).is_some_and(|it| ty == Type::I32 || it.is_power_of_two());
        if is_safe {
            return [a, b];
        }
        let scalar = Scalar::new(ty, Sign::Unsigned);
        [self.instance("opaque", scalar, vec![a], scalar), b]
    }
}

//! Atomics and fences.

use reloom_ir::tree::{Expr, Scalar, SourceType, Variable};
use reloom_ir::{Access, AtomicOp, Hints, Ordering, Scope, Sign, Space, Type};

use super::Writer;
use crate::code::{Code, INT};
use crate::{cuda, hip, mnemonic, types};

impl Writer<'_, '_> {
    pub(super) fn fence(&mut self, ordering: Ordering, scope: Scope) {
        let name = if self.file.hip.is_some() {
            self.file.hip_fence(ordering, scope)
        } else {
            self.file.fence(ordering, scope)
        };
        self.emit(format!("{name}()"));
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, access: Access, operands: &[Expr], result: Option<Variable>) {
        let mut access = mnemonic::meaningful(access);
        if self.file.hip.is_none() {
            return self.update(op, access, operands, result);
        }
        // HIP's functions are relaxed. clang makes the same of fences round one as of an ordered atomic.
        let ordering = std::mem::replace(&mut access.ordering, Ordering::Relaxed);
        if ordering.releases() {
            self.fence(Ordering::Release, access.scope);
        }
        self.update(op, Access { hints: Hints::NONE, ..access }, operands, result);
        if ordering.acquires() {
            self.fence(Ordering::Acquire, access.scope);
        }
    }

    fn update(&mut self, op: AtomicOp, mut access: Access, operands: &[Expr], result: Option<Variable>) {
        let is_relaxed = !access.ordering.acquires() && !access.ordering.releases();
        // Only one block can see shared memory, whatever the scope. HIP has no functions for less than the device.
        if access.space == Space::Shared && is_relaxed || self.file.hip.is_some() && access.scope < Scope::Device {
            access.scope = Scope::Device;
        }
        if matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange) && cuda::atomic(op, access).is_none() {
            access.ty = access.ty.as_integer();
        }
        let function = cuda::atomic(op, access);
        let sign = match (op, &function) {
            (AtomicOp::Min(sign) | AtomicOp::Max(sign), _) => Some(sign),
            (_, Some(function)) if access.ty.is_integer() => function.sign,
            _ => access.ty.is_integer().then_some(Sign::Unsigned),
        };
        let typed = |sign| match access.lanes {
            1 => SourceType::scalar(access.ty, sign),
            lanes => SourceType::Vector(Scalar::new(access.ty, sign), lanes),
        };
        let wanted = typed(sign.unwrap_or(Sign::Signed));
        let accept =
            |found: &SourceType| types::same(found, &wanted) || sign.is_none() && *found == typed(Sign::Unsigned);
        let place = self.place(operands[0], &wanted, &accept);
        let place = self.writable(place);
        let ty = place.ty.clone();
        let mut arguments = vec![place.reference()];
        for &operand in &operands[1..2 + usize::from(op == AtomicOp::CompareExchange)] {
            arguments.push(Code { ty: ty.clone(), ..self.converted(operand, &ty) });
        }
        arguments.extend(self.policy(access, operands));
        let name = match function {
            _ if self.file.hip.is_some() => self.hip_atomic(op, access, &ty),
            Some(function) => Some(function.name),
            None => self.file.atomic_wrapper(op, access, &ty, result.is_some()),
        };
        let name = name.unwrap_or_else(|| {
            let operation = format!("{op:?}").split('(').next().unwrap_or_default().to_lowercase();
            let message = format!("there is no atomic `{operation}` of `{}`", self.file.type_name(&ty));
            self.refuse(message, "the language has no function for it, and PTX no instruction");
            operation
        });
        self.deliver(Code { ty, ..Code::call(&name, arguments, INT) }, result);
    }

    /// The name of the function, which may be a helper.
    fn hip_atomic(&mut self, op: AtomicOp, access: Access, ty: &SourceType) -> Option<String> {
        if let SourceType::Vector(scalar, _) = *ty {
            let each = self.hip_atomic(op, Access { lanes: 1, ..access }, &SourceType::Scalar(scalar))?;
            return Some(self.file.lanewise_atomic(&each, ty));
        }
        let flushes = (op, access.ty) == (AtomicOp::Add, Type::F32) && access.space != Space::Shared;
        let helper = if flushes { Some("atomic_add_flushed") } else { hip::atomic_helper(op, access.ty, access.scope) };
        let Some(helper) = helper else { return cuda::atomic(op, access).map(|function| function.name) };
        let name = self.file.hip_helper(helper);
        Some(if access.ty.is_float() { name } else { format!("{name}<{}>", self.file.type_name(ty)) })
    }
}

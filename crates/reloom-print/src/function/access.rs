//! Loads, stores and atomics.
//!
//! An ordered access is a volatile one with fences beside it, which is at least as strong and needs no header.

use reloom_ir::tree::{Expr, Kind, Scalar, SourceType, Variable};
use reloom_ir::{Access, AtomicOp, Cache, Op, Ordering, Scope, Sign, Space, Type};

use super::Writer;
use super::place::Place;
use crate::code::{Code, Precedence};
use crate::{cuda, hip, types};

fn accessed_type(access: Access, sign: Sign) -> SourceType {
    let scalar = Scalar::new(access.ty, sign);
    if access.lanes == 1 { SourceType::Scalar(scalar) } else { SourceType::Vector(scalar, access.lanes) }
}

/// Whether an object of this type can be accessed whole, and its bits then converted.
fn holds(ty: &SourceType, access: Access) -> bool {
    match ty {
        SourceType::Scalar(scalar) => access.lanes == 1 && scalar.ty.bytes() == access.ty.bytes(),
        SourceType::Vector(scalar, lanes) => *lanes > 1 && (scalar.ty, *lanes) == (access.ty, access.lanes),
        SourceType::Pointer { .. } => (access.ty, access.lanes) == (Type::I64, 1),
        _ => false,
    }
}

/// Whether CUDA's overloaded functions take the type.
fn is_number(ty: &SourceType) -> bool {
    matches!(ty, SourceType::Vector(..)) || matches!(ty, SourceType::Scalar(scalar) if scalar.ty != Type::Bool)
}

impl Writer<'_, '_> {
    /// The intrinsics with cache hints take only global memory, and HIP has none that does anything.
    fn takes_hint(&self, access: Access) -> bool {
        self.file.hip.is_none() && access.space == Space::Global && cuda::is_cacheable(access.ty, access.lanes)
    }

    /// Code may count on an access that skips the nearest cache to see what other blocks do.
    fn is_volatile(&self, access: Access) -> bool {
        access.ordering != Ordering::Weak
            || (access.cache == Cache::Bypass && !self.takes_hint(access))
            || (access.cache == Cache::GlobalLevel && self.file.hip.is_some())
    }

    fn fence_before(&mut self, access: Access) {
        if matches!(access.ordering, Ordering::Release | Ordering::AcquireRelease | Ordering::Sequential) {
            self.emit(cuda::fence(access.scope));
        }
    }

    fn fence_after(&mut self, access: Access) {
        if matches!(access.ordering, Ordering::Acquire | Ordering::AcquireRelease | Ordering::Sequential) {
            self.emit(cuda::fence(access.scope));
        }
    }

    /// A scalar behind a `volatile` pointer. The 16-bit floats are classes, and go as their bits.
    fn volatile(&mut self, place: Place) -> Code {
        let scalar = match place.ty {
            SourceType::Scalar(scalar) if scalar.ty.is_float() && scalar.ty.bits() == 16 => {
                Scalar::new(Type::I16, Sign::Unsigned)
            }
            _ => place.object().scalar(),
        };
        let (name, address) = (self.file.scalar_name(scalar), place.reference().at_least(Precedence::Unary));
        Code::new(format!("*(volatile {name}*){address}"), Precedence::Unary, SourceType::Scalar(scalar))
    }

    pub(super) fn load(&mut self, access: Access, address: Expr, prefer: Option<Sign>) -> Code {
        self.load_as(access, address, &accessed_type(access, prefer.unwrap_or(Sign::Signed)), false)
    }

    /// `ty` is the type to cast to, where the object has no fitting one or the caller `insists`.
    pub(super) fn load_as(&mut self, access: Access, address: Expr, ty: &SourceType, insists: bool) -> Code {
        let is_implied = access.cache == Cache::ReadOnly && self.is_restricted(address);
        let function = cuda::cached_load(access.cache).filter(|_| self.takes_hint(access) && !is_implied);
        let accept = |found: &SourceType| {
            holds(found, access) && (!insists || types::same(found, ty)) && (function.is_none() || is_number(found))
        };
        let place = self.place(address, ty, &accept);
        let call = |name: &str, place: Place| {
            let ty = place.ty.clone();
            Code::atom(format!("{name}({})", place.reference().text), ty)
        };
        let value = match (&place.ty, function) {
            (&SourceType::Vector(scalar, lanes), _) if self.is_volatile(access) => {
                call(&self.file.volatile_vector(scalar, lanes, false), place)
            }
            _ if self.is_volatile(access) => self.volatile(place),
            (_, Some(function)) => call(function, place),
            (_, None) => place.object(),
        };
        match ty {
            SourceType::Scalar(scalar) if !value.is_pointer() => self.file.reinterpret(value, *scalar),
            _ => value,
        }
    }

    pub(super) fn load_statement(&mut self, access: Access, address: Expr, result: Option<Variable>) {
        self.fence_before(access);
        let value = match result.map(|variable| self.variable_type(variable)) {
            Some(ty @ SourceType::Vector(..)) => self.load_as(access, address, &ty, true),
            _ => self.load(access, address, result.map(|variable| self.tree.variables[variable].sign)),
        };
        let value = if result.is_some() { value } else { self.file.cast(&value, SourceType::Void) };
        self.deliver(value, result);
        self.fence_after(access);
    }

    /// Whether an `I8` is surely 0 or 1, so that a `bool` keeps it.
    fn is_flag(&self, expr: Expr) -> bool {
        let node = &self.tree.expressions[expr];
        match node.kind {
            Kind::Op(Op::Constant(bits)) => bits <= 1,
            Kind::Op(Op::Extend(Sign::Unsigned) | Op::Truncate) => self.is_flag(node.operands[0]),
            Kind::Op(Op::Select) => node.operands[1..].iter().all(|&arm| self.is_flag(arm)),
            _ => node.ty == Type::Bool,
        }
    }

    pub(super) fn store(&mut self, access: Access, address: Expr, value: Expr) {
        self.fence_before(access);
        let variable = self.tree.expressions.as_variable(value);
        let ty = accessed_type(access, variable.map_or(Sign::Signed, |it| self.tree.variables[it].sign));
        let function = cuda::cached_store(access.cache).filter(|_| self.takes_hint(access));
        let (is_flag, is_fixed) = (self.is_flag(value), access.lanes > 1 && variable.is_some());
        let accept = |found: &SourceType| {
            let is_bool = matches!(found, SourceType::Scalar(scalar) if scalar.ty == Type::Bool);
            holds(found, access)
                && (is_flag || !is_bool)
                && (!is_fixed || types::same(found, &ty))
                && (function.is_none() || is_number(found))
        };
        let place = self.place(address, &ty, &accept);
        let place = self.writable(place);
        let function = match place.ty {
            SourceType::Vector(scalar, lanes) if self.is_volatile(access) => {
                Some(self.file.volatile_vector(scalar, lanes, true))
            }
            _ => function.filter(|_| !self.is_volatile(access)).map(str::to_owned),
        };
        let text = match function {
            Some(function) => {
                let value = self.converted(value, &place.ty);
                format!("{function}({}, {})", place.reference().text, value.text)
            }
            None => {
                let target = if self.is_volatile(access) { self.volatile(place) } else { place.object() };
                self.converted(value, &target.ty).assigned_to(&target.text)
            }
        };
        self.emit(text);
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, access: Access, operands: &[Expr], result: Option<Variable>) {
        // Only one block can see shared memory, whatever the scope. HIP has no functions for a block's scope.
        let is_widened = access.space == Space::Shared || (self.file.hip.is_some() && access.scope == Scope::Block);
        let scope = if is_widened { Scope::Device } else { access.scope };
        let moves_bits = matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange);
        let ty =
            if moves_bits && cuda::atomic(op, access.ty, scope).is_none() { access.ty.as_integer() } else { access.ty };
        let function = cuda::atomic(op, ty, scope);
        let sign = function.as_ref().map_or(Some(Sign::Unsigned), |it| it.1);
        let wanted = SourceType::scalar(ty, sign.unwrap_or(Sign::Signed));
        let accept = |found: &SourceType| {
            types::same(found, &wanted) || (sign.is_none() && *found == SourceType::scalar(ty, Sign::Unsigned))
        };
        self.fence_before(access);
        let place = self.place(operands[0], &wanted, &accept);
        let place = self.writable(place);
        let (scalar, object_type) = (place.object().scalar(), place.ty.clone());
        let mut arguments = vec![place.reference()];
        for &operand in &operands[1..] {
            let value = self.converted(operand, &object_type);
            arguments.push(Code { ty: object_type.clone(), ..value });
        }
        let flushes = (op, ty) == (AtomicOp::Add, Type::F32) && access.space != Space::Shared;
        let helper = self.file.hip.and_then(|hip| {
            if hip.exact && flushes { Some("atomic_add_flushed") } else { hip::atomic_helper(op, ty, scope) }
        });
        let old = match function.filter(|_| helper.is_none()) {
            Some((name, _)) => Code::call(&name, arguments, scalar),
            None if self.file.hip.is_some() => self.hip_atomic(helper, op, scalar, arguments),
            None => self.file.atomic_instruction(op, scalar, scope, arguments),
        };
        self.deliver(old, result);
        self.fence_after(access);
    }
}

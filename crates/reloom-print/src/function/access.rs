//! Loads and stores. Each is one instruction when it is built again, of the same width, order and scope.

use reloom_ir::tree::{Expr, Kind, Scalar, SourceType, Variable};
use reloom_ir::{Access, Cache, Hints, Op, Ordering, Sign, Space, Type};

use super::Writer;
use super::place::Place;
use crate::code::{Code, INT, Precedence};
use crate::floats::is_narrow;
use crate::mnemonic::{self, Direction};
use crate::{cuda, hip, types};

/// How the language says what an access is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spelling {
    Plain,
    /// One of CUDA's functions with a cache operator.
    Intrinsic(&'static str),
    /// A scalar behind a `volatile` pointer.
    Volatile,
    /// A scalar given to one of HIP's atomic builtins.
    Builtin,
    /// A small function of the file's own.
    Wrapper,
}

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

impl Spelling {
    /// Whether it can access an object of this type. Functions take neither `bool`s nor pointers.
    fn takes(self, ty: &SourceType) -> bool {
        matches!((self, ty), (Self::Plain | Self::Volatile, _) | (_, SourceType::Vector(..)))
            || matches!(ty, SourceType::Scalar(scalar) if scalar.ty != Type::Bool)
    }
}

impl Writer<'_, '_> {
    /// The access as far as the language can, and need, say it.
    fn expressible(&self, access: Access) -> Access {
        let access = mnemonic::meaningful(access);
        if self.file.hip.is_some() { hip::expressible(access) } else { access }
    }

    fn spelling(&self, access: Access, direction: Direction) -> Spelling {
        let intrinsic = match direction {
            Direction::Load => cuda::cached_load(access.cache),
            Direction::Store => cuda::cached_store(access.cache),
        };
        let is_scalar = access.lanes == 1;
        match (access.ordering, intrinsic) {
            _ if access.hints != Hints::NONE => Spelling::Wrapper,
            (Ordering::Weak, None) => Spelling::Plain,
            (Ordering::Weak, Some(name)) if access.space == Space::Global && cuda::is_cacheable(access) => {
                Spelling::Intrinsic(name)
            }
            // Without its space the promise is of no use.
            (Ordering::Weak, _) if access.cache == Cache::ReadOnly && access.space != Space::Global => Spelling::Plain,
            (Ordering::Volatile, _) if is_scalar => Spelling::Volatile,
            _ if self.file.hip.is_some() && is_scalar && !is_narrow(access.ty) => Spelling::Builtin,
            _ => Spelling::Wrapper,
        }
    }

    /// Calls the wrapper of an access. `rest` has the value of a store, and then any policy.
    fn wrapped(&mut self, access: Access, direction: Direction, place: Place, rest: &[Expr]) -> Code {
        let ty = place.ty.clone();
        let mut arguments = vec![place.reference()];
        if direction == Direction::Store {
            arguments.push(self.converted(rest[0], &ty));
        }
        arguments.extend(self.policy(access, rest));
        let name = self.file.transfer_wrapper(access, direction, &ty);
        Code { ty, ..Code::call(&name, arguments, INT) }
    }

    /// The last of an access's operands, if that is a cache policy.
    pub(super) fn policy(&mut self, access: Access, operands: &[Expr]) -> Option<Code> {
        operands.last().filter(|_| access.hints.has_policy).map(|&policy| self.integer(policy, None))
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
        self.load_as(access, &[address], &accessed_type(access, prefer.unwrap_or(Sign::Signed)), false)
    }

    /// `ty` is the type to cast to, where the object has no fitting one or the caller `insists`.
    pub(super) fn load_as(&mut self, access: Access, operands: &[Expr], ty: &SourceType, insists: bool) -> Code {
        let access = self.expressible(access);
        let is_implied = access.is_plain() && access.cache == Cache::ReadOnly && self.is_restricted(operands[0]);
        let spelling = if is_implied { Spelling::Plain } else { self.spelling(access, Direction::Load) };
        let accept =
            |found: &SourceType| holds(found, access) && (!insists || types::same(found, ty)) && spelling.takes(found);
        let place = self.place(operands[0], ty, &accept);
        let call = |name: &str, place: Place, rest: &str| {
            let ty = place.ty.clone();
            Code::atom(format!("{name}({}{rest})", place.reference().text), ty)
        };
        let value = match spelling {
            Spelling::Plain => place.object(),
            Spelling::Intrinsic(name) => call(name, place, ""),
            Spelling::Volatile => self.volatile(place),
            Spelling::Builtin => call("__hip_atomic_load", place, &format!(", {}", hip::order_and_scope(access))),
            Spelling::Wrapper => self.wrapped(access, Direction::Load, place, &operands[1..]),
        };
        match ty {
            SourceType::Scalar(scalar) if !value.is_pointer() => self.file.reinterpret(value, *scalar),
            _ => value,
        }
    }

    pub(super) fn load_statement(&mut self, access: Access, operands: &[Expr], result: Option<Variable>) {
        let sign = result.map_or(Sign::Signed, |variable| self.tree.variables[variable].sign);
        let value = match result.map(|variable| self.variable_type(variable)) {
            Some(ty @ SourceType::Vector(..)) => self.load_as(access, operands, &ty, true),
            _ => self.load_as(access, operands, &accessed_type(access, sign), false),
        };
        let value = if result.is_some() { value } else { self.file.cast(&value, SourceType::Void) };
        self.deliver(value, result);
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

    pub(super) fn store(&mut self, access: Access, operands: &[Expr]) {
        let (access, address, value) = (self.expressible(access), operands[0], operands[1]);
        let variable = self.tree.expressions.as_variable(value);
        let ty = accessed_type(access, variable.map_or(Sign::Signed, |it| self.tree.variables[it].sign));
        let spelling = self.spelling(access, Direction::Store);
        let (is_flag, is_fixed) = (self.is_flag(value), access.lanes > 1 && variable.is_some());
        let accept = |found: &SourceType| {
            let is_bool = matches!(found, SourceType::Scalar(scalar) if scalar.ty == Type::Bool);
            holds(found, access)
                && (is_flag || !is_bool)
                && (!is_fixed || types::same(found, &ty))
                && spelling.takes(found)
        };
        let place = self.place(address, &ty, &accept);
        let place = self.writable(place);
        let call = |this: &mut Self, name: &str, place: Place, rest: &str| {
            let value = this.converted(value, &place.ty);
            format!("{name}({}, {}{rest})", place.reference().text, value.text)
        };
        let text = match spelling {
            Spelling::Plain | Spelling::Volatile => {
                let target = if spelling == Spelling::Volatile { self.volatile(place) } else { place.object() };
                self.converted(value, &target.ty).assigned_to(&target.text)
            }
            Spelling::Intrinsic(name) => call(self, name, place, ""),
            Spelling::Builtin => {
                call(self, "__hip_atomic_store", place, &format!(", {}", hip::order_and_scope(access)))
            }
            Spelling::Wrapper => self.wrapped(access, Direction::Store, place, &operands[1..]).text,
        };
        self.emit(text);
    }
}

//! Turns addresses into the objects that they point at: `a[i]`, `p->field`, or failing that a cast.

use reloom_ir::tree::{Declaration, Expr, Kind, SourceType};
use reloom_ir::{Op, Sign, Symbol};

use super::Writer;
use crate::code::{Code, INT, Precedence, integer_type};
use crate::types::{self, CHAR, LANES};
use crate::{globals, literal};

/// An object in memory.
pub struct Place {
    path: Path,
    pub ty: SourceType,
    pub is_const: bool,
}

enum Path {
    /// A variable or a field.
    Named(String),
    /// What a pointer points at. An integer points at `void`.
    Behind(Code),
    /// An element of an array, or at an index from a pointer.
    Indexed(Code, Code),
}

/// A way into an aggregate.
enum Step {
    Field(String),
    Index(u64),
}

impl Place {
    fn named(declaration: Declaration, is_const: bool) -> Self {
        Self { path: Path::Named(declaration.name), ty: declaration.ty, is_const }
    }

    pub fn behind(address: Code) -> Self {
        let (ty, is_const) = match &address.ty {
            SourceType::Pointer { to, is_const } => ((**to).clone(), *is_const),
            _ => (SourceType::Void, false),
        };
        Self { path: Path::Behind(address), ty, is_const }
    }

    /// The element at an index from a pointer.
    fn indexed(base: Code, index: Code) -> Self {
        Self { path: Path::Indexed(base.clone(), index), ..Self::behind(base) }
    }

    pub fn object(&self) -> Code {
        let (text, precedence) = match &self.path {
            Path::Named(name) => (name.clone(), Precedence::Postfix),
            Path::Behind(pointer) => (format!("*{}", pointer.at_least(Precedence::Unary)), Precedence::Unary),
            Path::Indexed(base, index) => {
                (format!("{}[{}]", base.at_least(Precedence::Postfix), index.text), Precedence::Postfix)
            }
        };
        Code::new(text, precedence, self.ty.clone())
    }

    /// Its address, as `&a[i]`. That of an array is its first element's.
    pub fn reference(self) -> Code {
        match (&self.path, &self.ty) {
            (Path::Behind(address), _) => address.clone(),
            (_, SourceType::Array(..)) => self.decayed(),
            (Path::Indexed(base, index), _) if index.literal() == Some(0) && base.precedence != Precedence::Postfix => {
                base.clone()
            }
            _ => {
                Code::new(format!("&{}", self.object().text), Precedence::Unary, types::pointer(self.ty, self.is_const))
            }
        }
    }

    /// Its address, as `a + i`, which may stray outside the array.
    fn pointer(self) -> Code {
        match self.path {
            Path::Indexed(base, index) if index.literal() == Some(0) => base,
            Path::Indexed(base, index) => {
                let ty = base.ty.clone();
                let sum = match index.literal() {
                    Some(value @ ..0) => Code::binary(base, "-", literal::count(-value as u64), INT),
                    _ => Code::binary(base, "+", index, INT),
                };
                Code { ty, width: 64, ..sum }
            }
            _ => self.reference(),
        }
    }

    fn decayed(&self) -> Code {
        let element = self.ty.element().cloned().unwrap_or(SourceType::Void);
        Code { ty: types::pointer(element, self.is_const), ..self.object() }
    }

    fn enter(self, (step, ty): (Step, SourceType)) -> Self {
        let path = match (step, &self.path) {
            (Step::Index(index), _) => Path::Indexed(self.decayed(), literal::count(index)),
            (Step::Field(name), Path::Behind(pointer)) => {
                Path::Named(format!("{}->{name}", pointer.at_least(Precedence::Postfix)))
            }
            (Step::Field(name), _) => Path::Named(format!("{}.{name}", self.object().text)),
        };
        Self { path, ty, is_const: self.is_const }
    }
}

/// The steps to the outermost part that starts at `offset` and is acceptable.
fn steps_to(ty: &SourceType, mut offset: u64, accept: &dyn Fn(&SourceType) -> bool) -> Option<Vec<(Step, SourceType)>> {
    let mut steps: Vec<(Step, SourceType)> = Vec::new();
    loop {
        let ty = steps.last().map_or(ty, |(_, part)| part);
        if offset == 0 && accept(ty) {
            return Some(steps);
        }
        let (step, start, part) = match ty {
            SourceType::Array(element, length) => {
                let index = offset.checked_div(element.size()).filter(|index| *length == 0 || index < length)?;
                (Step::Index(index), index * element.size(), (**element).clone())
            }
            SourceType::Vector(scalar, lanes) => {
                let bytes = u64::from(scalar.ty.bytes());
                let name = LANES[..usize::from(*lanes)].get((offset / bytes) as usize)?;
                (Step::Field((*name).to_owned()), offset / bytes * bytes, SourceType::Scalar(*scalar))
            }
            SourceType::Record(record) => {
                let field = types::members(record).into_iter().rfind(|field| field.offset <= offset)?;
                (Step::Field(field.name), field.offset, field.ty)
            }
            _ => return None,
        };
        offset -= start;
        steps.push((step, part));
    }
}

impl Writer<'_, '_> {
    /// The object that an address lies in, and how many bytes in. `element` is a guess at what untyped memory holds.
    fn locate(&mut self, address: Expr, element: Option<&SourceType>) -> (Place, u64) {
        let tree = self.tree;
        let node = &tree.expressions[address];
        self.lines.merge(tree.expressions.lines(address));
        let place = match node.kind {
            Kind::Op(Op::Address(Symbol::Global(id))) => {
                let global = &self.file.program.module.globals[id];
                Place::named(self.file.global(id), globals::is_string_literal(global))
            }
            Kind::Op(Op::Address(Symbol::Local(id))) => Place::named(self.locals[&id].clone(), false),
            Kind::Op(Op::Address(Symbol::Parameter(index))) => {
                let (name, declared) = (&self.parameters[index as usize], &tree.signature.parameters[index as usize]);
                Place::named(
                    Declaration { name: name.clone(), ty: declared.ty.clone() },
                    self.grid_constants.contains(&index),
                )
            }
            Kind::Member(offset) => {
                let (place, before) = self.locate(node.operands[0], None);
                return (place, before + u64::from(offset));
            }
            Kind::Element(size) => self.element(node.operands[0], node.operands[1], size.into(), element),
            Kind::Op(Op::SharedToGeneric | Op::GenericToShared) => match self.locate(node.operands[0], element) {
                (Place { path: Path::Behind(integer), .. }, offset) if !integer.is_pointer() => {
                    return (Place::behind(self.cast_pointer(integer, SourceType::pointer(SourceType::Void))), offset);
                }
                typed => return typed,
            },
            _ => Place::behind(self.value(address, None)),
        };
        (place, 0)
    }

    fn element(&mut self, base: Expr, index: Expr, size: u64, guess: Option<&SourceType>) -> Place {
        let is_row = |ty: &SourceType| matches!(ty, SourceType::Array(element, _) if element.size() == size);
        let (mut place, mut offset) = self.locate(base, guess);
        // Only a field that the tree names may be indexed, since the index might run on into the next one.
        if matches!(self.tree.expressions[base].kind, Kind::Member(_))
            && let Some(steps) = steps_to(&place.ty, offset, &is_row)
            && !matches!(steps.last(), Some((Step::Index(_), _)))
        {
            (place, offset) = (steps.into_iter().fold(place, Place::enter), 0);
        }
        let is_pointed_at = matches!(place.path, Path::Behind(_)) && place.ty.size() == size;
        let mut base = if offset == 0 && is_row(&place.ty) && !is_pointed_at {
            place.decayed()
        } else {
            self.part_at(place, offset, &|_| true).pointer()
        };
        if base.ty.element().is_none_or(|it| it.size() != size) {
            let unknown = match globals::words(size, size.min(16) as u32) {
                SourceType::Array(word, 1) => *word,
                _ => types::array(CHAR, size),
            };
            let is_const = matches!(base.ty, SourceType::Pointer { is_const: true, .. });
            let element = guess.filter(|it| it.size() == size).cloned().unwrap_or(unknown);
            base = self.cast_pointer(base, types::pointer(element, is_const));
        }
        let is_long =
            self.tree.expressions[index].ty.bits() == 64 && self.tree.expressions.as_constant(index).is_none();
        let mut code = if is_long { self.integer(index, None) } else { self.exact(index, Sign::Signed) };
        // nvcc may move a constant out of an `unsigned` index, and would then zero-extend the negative rest.
        if !is_long && code.promoted().sign == Sign::Unsigned && self.has_negative_part(index) {
            code = self.file.cast_integer(&code, integer_type(32, Sign::Signed));
        }
        Place::indexed(base, code)
    }

    /// Whether a term of the sum, or a partial sum, may be negative.
    fn has_negative_part(&self, sum: Expr) -> bool {
        let (expressions, node) = (&self.tree.expressions, &self.tree.expressions[sum]);
        let mut parts = node.operands.iter().filter(|&&it| expressions.as_constant(it).is_none());
        matches!(node.kind, Kind::Op(Op::Add | Op::Sub))
            && parts.any(|&it| !self.tree.facts[it].non_negative || self.has_negative_part(it))
    }

    /// An acceptable part at the offset if there is one, or else anything that starts there.
    fn part_at(&mut self, mut place: Place, mut offset: u64, accept: &dyn Fn(&SourceType) -> bool) -> Place {
        let size = place.ty.size();
        if size > 0 && offset >= size && !matches!(place.path, Path::Named(_)) {
            (place, offset) = (Place::indexed(place.pointer(), literal::count(offset / size)), offset % size);
        }
        match steps_to(&place.ty, offset, accept).or_else(|| steps_to(&place.ty, offset, &|_| true)) {
            Some(steps) => steps.into_iter().fold(place, Place::enter),
            None => Place::behind(self.byte_offset(place.reference(), "+", literal::count(offset))),
        }
    }

    /// The value of an expression that makes an address.
    pub(super) fn address(&mut self, expr: Expr) -> Code {
        let (place, offset) = self.locate(expr, None);
        self.part_at(place, offset, &|_| true).pointer()
    }

    /// The address, as a pointer to this type if that takes no cast.
    pub(super) fn pointer_to(&mut self, expr: Expr, to: &SourceType) -> Code {
        let (place, offset) = self.locate(expr, Some(to));
        let mut pointer = self.part_at(place, offset, &|ty| types::same(ty, to)).pointer();
        pointer.width = self.tree.expressions[expr].ty.bits();
        pointer
    }

    /// The object at an address: one that is there and acceptable, or else a cast to `ty`.
    pub(super) fn place(&mut self, address: Expr, ty: &SourceType, accept: &dyn Fn(&SourceType) -> bool) -> Place {
        let (place, offset) = self.locate(address, Some(ty));
        let place = self.part_at(place, offset, accept);
        if accept(&place.ty) { place } else { self.recast(place, ty.clone()) }
    }

    pub(super) fn recast(&mut self, place: Place, ty: SourceType) -> Place {
        let pointer = types::pointer(ty, place.is_const);
        let is_first = matches!(&place.path, Path::Indexed(_, index) if index.literal() == Some(0));
        Place::behind(self.cast_pointer(if is_first { place.pointer() } else { place.reference() }, pointer))
    }

    /// Without `const`, which the tree does not promise to respect.
    pub(super) fn writable(&mut self, place: Place) -> Place {
        if !place.is_const {
            return place;
        }
        let ty = SourceType::pointer(place.ty.clone());
        Place::behind(self.cast_pointer(place.reference(), ty))
    }

    /// Whether the address is made from a `__restrict__` parameter, which lets the compiler choose the cache itself.
    pub(super) fn is_restricted(&self, address: Expr) -> bool {
        let node = &self.tree.expressions[address];
        match node.kind {
            Kind::Op(Op::Parameter(index)) => self.tree.signature.restricted.contains(&index),
            Kind::Variable(row) => {
                self.tree.variables[row].points_into.is_some_and(|it| self.tree.signature.restricted.contains(&it))
            }
            Kind::Element(_) | Kind::Member(_) | Kind::Op(Op::Add) => self.is_restricted(node.operands[0]),
            _ => false,
        }
    }
}

//! How code uses each object, and the type that explains it: a scalar, a vector, or a struct with fields.

use std::collections::BTreeMap;

use reloom_analysis::{Code, Reference, expressions_in, gcd};
use reloom_ir::tree::{Expr, Field, Kind, Record, Scalar, SourceType, Statement};
use reloom_ir::{Cache, Op, Sign, Type};
use rustc_hash::FxHashMap;

/// More fields than this of one type are an array.
const MOST_LIKE_FIELDS: usize = 8;

/// Larger strides are rows of an array rather than the size of a struct.
const LARGEST_RECORD: i128 = 4096;

#[derive(Clone, Default)]
pub struct Usage {
    touches: Vec<Touch>,
    pub is_written: bool,
    pub is_read: bool,
    /// Some access is not a load through the read-only cache.
    pub has_ordinary_access: bool,
    /// How many more operations read its values as unsigned than as signed.
    unsigned_lead: i32,
}

#[derive(Clone)]
struct Touch {
    /// The address is `offset` plus some multiple of `stride`.
    stride: i128,
    offset: i128,
    /// A rolled loop walks over this many neighbours from there, which may be an array in a struct.
    run: i128,
    /// The stride without that walk.
    run_stride: i128,
    ty: Type,
    lanes: u8,
    /// How the loaded value is mostly read.
    sign: Sign,
    /// What the loaded value points at, if it is a pointer.
    pointee: Option<SourceType>,
}

impl Touch {
    fn bytes(&self) -> i128 {
        i128::from(self.ty.bytes()) * i128::from(self.lanes)
    }

    /// What a struct has one of for each lane, or for each pair of 16-bit floats.
    fn unit(&self) -> SourceType {
        let scalar = Scalar::new(self.ty, if self.ty.bits() < 32 { self.sign } else { Sign::Signed });
        match &self.pointee {
            Some(pointee) => SourceType::pointer(pointee.clone()),
            None if self.ty.is_float() && self.bytes() == 4 && self.lanes == 2 => SourceType::Vector(scalar, 2),
            None => SourceType::Scalar(scalar),
        }
    }
}

/// By the pointer or symbol that accesses go through.
pub fn survey(code: &mut Code, statements: &[Statement]) -> BTreeMap<Expr, Usage> {
    let mut leads: FxHashMap<Expr, i32> = FxHashMap::default();
    for expr in code.reachable(expressions_in(statements)) {
        let sign = match code.op_of(expr) {
            Some(Op::Extend(sign) | Op::Shr(sign) | Op::Div(sign) | Op::Rem(sign) | Op::Min(sign) | Op::Max(sign)) => {
                sign
            }
            Some(Op::IntToFloat(sign, _) | Op::Compare(_, sign)) => sign,
            Some(Op::Xor | Op::Mul | Op::Add | Op::Sub | Op::FunnelLeft) => Sign::Unsigned,
            _ => continue,
        };
        for load in code[expr].operands.iter().filter(|&&it| matches!(code[it].kind, Kind::Load(_))) {
            *leads.entry(code[*load].operands[0]).or_default() += if sign == Sign::Unsigned { 1 } else { -1 };
        }
    }
    let mut usages: BTreeMap<Expr, Usage> = BTreeMap::new();
    // A pointer is loaded by an earlier expression than what it points at, so this meets it afterwards.
    let mut accesses = code.accesses(statements);
    accesses.sort_by_key(|it| std::cmp::Reverse(it.address));
    for Reference { access, address, writes } in accesses {
        let Some((base, offset)) = code.split_address(address) else { continue };
        let loaded = code.load(access, address);
        let pointee = usages.get(&loaded).map(Usage::element);
        let in_elements = code.exact_quotient(&offset.without_constant(), access.ty.bytes().into());
        let stride = in_elements.map_or(offset.stride(), |it| it.stride() * i128::from(access.ty.bytes()));
        let walk = offset.terms().find_map(|(atom, factor)| {
            let counter = code.as_variable(code.as_wrapped(atom).map_or(atom, |(word, _)| word))?;
            let range =
                code.range_of_variable(counter).filter(|it| it.low == 0 && code.hints.rolled.contains(counter))?;
            (factor == access.bytes().into()).then_some((atom, range.high + 1))
        });
        let (run, run_stride) =
            walk.map_or((1, stride), |(counter, run)| (run, offset.only(|atom, _| atom != counter).stride()));
        let mut bases = vec![base];
        while let Some(base) = bases.pop() {
            if let Some([_, then, otherwise]) = code.operands_of(base, Op::Select) {
                bases.extend([then, otherwise].into_iter().filter_map(|arm| code.pointer_under(arm)));
            }
            let usage = usages.entry(base).or_default();
            usage.touches.push(Touch {
                stride,
                offset: offset.constant,
                run,
                run_stride,
                ty: access.ty,
                lanes: access.lanes,
                sign: if leads.get(&address) > Some(&0) { Sign::Unsigned } else { Sign::Signed },
                pointee: pointee.clone(),
            });
            usage.is_written |= writes;
            usage.is_read |= !writes;
            usage.has_ordinary_access |= access.cache != Cache::ReadOnly;
            usage.unsigned_lead += leads.get(&address).copied().unwrap_or(0);
        }
    }
    usages
}

impl Usage {
    pub fn merge(&mut self, other: &Usage) {
        self.touches.extend_from_slice(&other.touches);
        self.is_written |= other.is_written;
        self.is_read |= other.is_read;
        self.unsigned_lead += other.unsigned_lead;
    }

    pub fn is_empty(&self) -> bool {
        self.touches.is_empty()
    }

    pub fn is_indexed(&self) -> bool {
        self.touches.iter().any(|it| it.stride != 0)
    }

    fn scalar(&self, ty: Type) -> Scalar {
        let is_unsigned = ty.is_integer() && (self.unsigned_lead > 0 || self.unsigned_lead == 0 && ty.bits() < 32);
        Scalar::new(ty, if is_unsigned { Sign::Unsigned } else { Sign::Signed })
    }

    /// The element of an array that is used so.
    pub fn element(&self) -> SourceType {
        let step = self.touches.iter().fold(0, |step, it| gcd(step, gcd(it.stride, it.offset)));
        let score = |ty: Type| {
            let count = self.touches.iter().filter(|it| it.ty == ty).count();
            (count > 0, step % i128::from(ty.bytes()) == 0, ty.is_float(), count)
        };
        let all = [Type::I64, Type::I32, Type::I16, Type::F64, Type::F32, Type::BF16, Type::F16, Type::I8];
        let ty = all.into_iter().max_by_key(|&ty| score(ty)).unwrap_or(Type::I8);
        let Some(first) = self.touches.first() else { return SourceType::Scalar(self.scalar(Type::I8)) };
        let is_uniform = self.touches.iter().all(|it| (it.ty, it.lanes) == (ty, first.lanes));
        match &first.pointee {
            Some(pointee) if is_uniform && first.lanes == 1 => SourceType::pointer(pointee.clone()),
            _ if is_uniform
                && first.lanes > 1
                && ty.bits() >= 32
                && step % i128::from(ty.bytes() * u32::from(first.lanes)) == 0 =>
            {
                SourceType::Vector(self.scalar(ty), first.lanes)
            }
            _ => SourceType::Scalar(self.scalar(ty)),
        }
    }

    /// A struct that is used so. `layout` is its size and alignment, where it is passed by value.
    pub fn record(&self, name: String, layout: Option<(u32, u32)>) -> Record {
        let common = |stride: fn(&Touch) -> i128| self.touches.iter().fold(0, |all, it| gcd(all, stride(it)));
        let (plain, without_runs) = (common(|it| it.stride), common(|it| it.run_stride));
        let whole = layout.map_or(without_runs, |(size, _)| size.into());
        let has_runs = (1..=LARGEST_RECORD).contains(&whole)
            && self.touches.iter().all(|it| it.offset.rem_euclid(whole) + it.run * it.bytes() <= whole);
        let stride = if has_runs { without_runs } else { plain };
        let end = self.touches.iter().map(|it| it.offset + it.bytes()).max().unwrap_or(0);
        let size = layout.map_or(if stride > 0 { stride } else { end }, |(size, _)| size.into());
        if size <= 0 || size > LARGEST_RECORD && layout.is_none() {
            return Record { name, size: 0, align: 1, fields: Vec::new() };
        }
        let widest = self.touches.iter().map(|it| it.unit().size().into()).max().unwrap_or(1);
        let align = layout.map_or(gcd(size, widest), |(_, align)| align.into());
        let mut candidates: BTreeMap<i128, SourceType> = BTreeMap::new();
        for touch in &self.touches {
            let ty = touch.unit();
            for start in (0..touch.bytes()).step_by(ty.size() as usize) {
                let known = candidates.entry((touch.offset + start).rem_euclid(size)).or_insert(ty.clone());
                if touch.ty.is_float() || touch.sign == Sign::Unsigned && known.size() == ty.size() && ty.size() < 4 {
                    *known = ty.clone();
                }
            }
        }
        for touch in self.touches.iter().filter(|it| has_runs && it.run > 1) {
            let ty = touch.unit();
            let array = SourceType::Array(Box::new(ty.clone()), (touch.run * touch.bytes()) as u64 / ty.size());
            let known = candidates.entry(touch.offset.rem_euclid(size)).or_insert(ty);
            if known.size() < array.size() {
                *known = array;
            }
        }
        let mut fields: Vec<Field> = Vec::new();
        for (offset, ty) in candidates {
            let (bytes, free) = (i128::from(ty.size()), fields.last().map_or(0, |it| it.offset + it.ty.size()));
            let unit = i128::from(ty.align());
            if let (
                Some(Field { offset: start, ty: SourceType::Array(element, length), .. }),
                SourceType::Array(own, _),
            ) = (fields.last_mut(), &ty)
                && offset < free.into()
                && element == own
            {
                *length = (*length).max((offset as u64 + ty.size() - *start) / own.size());
            } else if offset >= free.into() && offset % unit == 0 && align % unit == 0 && offset + bytes <= size {
                fields.push(Field { name: format!("field{}", fields.len()), offset: offset as u64, ty });
            }
        }
        // Many fields of one type, or an index into them, are an array.
        let is_indexed = layout.is_some() && stride % size != 0;
        let element =
            |it: &Field| if let SourceType::Array(element, _) = &it.ty { (**element).clone() } else { it.ty.clone() };
        if let Some(first) = fields.first().filter(|first| {
            (is_indexed || fields.len() > MOST_LIKE_FIELDS) && fields.iter().all(|it| element(it) == element(first))
        }) {
            let ty = SourceType::Array(Box::new(element(first)), size as u64 / element(first).size());
            fields = vec![Field { name: "values".into(), offset: 0, ty }];
        }
        Record { name, size: size as u64, align: align as u32, fields }
    }
}

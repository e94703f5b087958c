//! `wmma`, spelt as ptxas does from sm_75 on: with `mma`, and with each lane loading and storing its own elements.
//!
//! PTX does not say which lane holds which element, so any layout is right if all three instructions share it. This one
//! is the hardware's, which some programs count on anyway.

use reloom_ir::graph::{Value, Values};
use reloom_ir::{Access, Builtin, Effect, Format, MatrixOp, Op, Product, Rounding, Sign, Space, Type};

use super::matrix::SUM_TYPES;
use super::{Fault, Translated, Translator, require, wrong_count};
use crate::syntax::{Instruction, Operand};

/// An `f16` factor always has this many registers, and repeats itself to fill them.
const HALF_REGISTERS: usize = 8;
const SHAPES: [[u8; 3]; 6] = [[16, 16, 16], [32, 8, 16], [8, 32, 16], [16, 16, 8], [8, 8, 4], [8, 8, 32]];

/// The tensor cores want the longer side on the left, so a wide product is made transposed.
#[derive(Clone, Copy)]
struct Shape {
    rows: u32,
    columns: u32,
    depth: u32,
    is_transposed: bool,
}

/// A place in a matrix: in a factor, the index that the sum has too, and then `k`.
type Place = [u32; 2];

impl Shape {
    /// The first row of each block of 8, in tiles of up to two.
    fn tiles(self) -> Vec<Vec<u32>> {
        (0..self.rows).step_by(16).map(|top| (top..self.rows.min(top + 16)).step_by(8).collect()).collect()
    }

    /// Where the block of each of a factor's registers starts.
    fn factor(self, is_left: bool, format: Format) -> Vec<Place> {
        let tiles = if is_left { self.tiles() } else { (0..self.columns).step_by(8).map(|it| vec![it]).collect() };
        let depths = (0..self.depth).step_by(4 * format.per_register());
        tiles.iter().flat_map(|tile| depths.clone().flat_map(move |k| tile.iter().map(move |&it| [it, k]))).collect()
    }

    /// Where each block of the sum starts. A lane has two elements of each.
    fn sum(self) -> Vec<Place> {
        let columns = (0..self.columns).step_by(8);
        columns.flat_map(|column| (0..self.rows).step_by(8).map(move |row| [row, column])).collect()
    }
}

/// A matrix in memory, as one lane sees it.
struct Stored {
    space: Space,
    /// Of the lane's first element.
    address: Value,
    stride: Value,
    /// Whether the second index of a place is the one that runs along memory.
    is_contiguous: bool,
    bits: u32,
}

impl<'a> Translator<'a> {
    pub(super) fn warp_matrix(&mut self, instruction: &Instruction<'a>) -> Translated {
        let given @ [m, n, k] = self.matrix_shape()?;
        require(SHAPES.contains(&given))?;
        let shape = Shape { rows: m.max(n).into(), columns: m.min(n).into(), depth: k.into(), is_transposed: n > m };
        if self.modifiers.flag("mma") {
            return self.multiply_fragments(instruction, shape);
        }
        let loads = self.modifiers.required(&[("load", true), ("store", false)])?;
        let is_row_major = self.modifiers.required(&[("row", true), ("col", false)])?;
        match self.modifiers.required(&[("a", Some(true)), ("b", Some(false)), ("c", None), ("d", None)])? {
            Some(is_a) if loads => self.load_factor(instruction, shape, is_a, is_row_major == is_a),
            Some(_) => Err(Fault::Unsupported),
            None => self.move_sum(instruction, shape, loads, is_row_major != shape.is_transposed),
        }
    }

    /// `lengths` are the matrix's along each index of a place, and a lane has `run` elements of a block.
    fn stored(
        &mut self,
        instruction: &Instruction<'a>,
        address_at: usize,
        (lengths, run): (Place, u32),
        (is_contiguous, bits): (bool, u32),
    ) -> Translated<Stored> {
        let space = self.space();
        self.modifiers.finish()?;
        let stride = match &instruction.operands[..] {
            [_, _] => self.word(lengths[usize::from(is_contiguous)]),
            [_, _, stride] => self.source(stride, Type::I32)?,
            _ => return Err(wrong_count(instruction, 3)),
        };
        let (address, lane) = (
            self.address(&instruction.operands[address_at], space)?,
            self.op(Op::Builtin(Builtin::Lane), Type::I32, &[]),
        );
        let (row, quarter) = (self.with(Op::Shr(Sign::Unsigned), lane, 2), self.with(Op::And, lane, 3));
        let (stored, column) =
            (Stored { space, address, stride, is_contiguous, bits }, self.with(Op::Mul, quarter, run.into()));
        Ok(Stored { address: self.offset_by(&stored, [row, column]), ..stored })
    }

    fn offset_by(&mut self, stored: &Stored, [first, second]: [Value; 2]) -> Value {
        let (line, along) = if stored.is_contiguous { (first, second) } else { (second, first) };
        let start = self.apply(Op::Mul, &[line, stored.stride]);
        let mut index = self.apply(Op::Add, &[start, along]);
        if stored.bits < 8 {
            index = self.with(Op::Shr(Sign::Unsigned), index, 1);
        }
        let index = self.resize(index, stored.space.address_type(), Sign::Signed);
        let bytes = self.with(Op::Mul, index, stored.bits.div_ceil(8).into());
        self.apply(Op::Add, &[stored.address, bytes])
    }

    fn place_in(&mut self, stored: &Stored, place: Place) -> Value {
        let place = place.map(|it| self.word(it));
        self.offset_by(stored, place)
    }

    fn load_at(&mut self, stored: &Stored, place: Place, ty: Type) -> Translated<Value> {
        let address = self.place_in(stored, place);
        Ok(self.effect(Effect::Load(Access::plain(stored.space, ty)), &[ty], &[address])?[0])
    }

    /// The instruction waits for the whole warp, so other lanes' accesses may stand right beside it.
    fn wait_for_warp(&mut self) -> Translated {
        let everyone = self.word(u32::MAX);
        self.effect(Effect::WarpSync, &[], &[everyone]).map(drop)
    }

    fn meet_before_access(&mut self, stored: &Stored) -> Translated {
        if stored.space == Space::Global || self.warp_is_together { Ok(()) } else { self.wait_for_warp() }
    }

    fn load_factor(
        &mut self,
        instruction: &Instruction<'a>,
        shape: Shape,
        is_a: bool,
        is_contiguous: bool,
    ) -> Translated {
        let (format, is_left) = (self.modifiers.required(&Format::NAMED)?, is_a != shape.is_transposed);
        let (places, run) = (shape.factor(is_left, format), format.per_register() as u32);
        require(shape.depth.is_multiple_of(4 * run) && (is_contiguous || format.bits() >= 8))?;
        let lengths = [if is_left { shape.rows } else { shape.columns }, shape.depth];
        let stored = self.stored(instruction, 1, (lengths, run), (is_contiguous, format.bits()))?;
        self.meet_before_access(&stored)?;
        let (parts, ty) = match Type::integer(format.bits()).filter(|_| !is_contiguous && run > 1) {
            Some(element) => (run, element),
            None => (1, format.register()),
        };
        let mut registers = Values::new();
        for [outer, k] in places {
            let parts =
                (0..parts).map(|at| self.load_at(&stored, [outer, k + at], ty)).collect::<Translated<Values>>()?;
            registers.push(self.join(&parts));
        }
        let length = if format == Format::F16 { HALF_REGISTERS } else { registers.len() };
        self.write_vector(
            &instruction.operands[0],
            &registers.iter().copied().cycle().take(length).collect::<Values>(),
            None,
        )
    }

    fn move_sum(
        &mut self,
        instruction: &Instruction<'a>,
        shape: Shape,
        loads: bool,
        is_contiguous: bool,
    ) -> Translated {
        let ty = self.modifiers.required(SUM_TYPES)?;
        let stored =
            self.stored(instruction, loads.into(), ([shape.rows, shape.columns], 2), (is_contiguous, ty.bits()))?;
        let places: Vec<Place> =
            shape.sum().into_iter().flat_map(|[row, column]| [[row, column], [row, column + 1]]).collect();
        if loads {
            self.meet_before_access(&stored)?;
            let elements =
                places.into_iter().map(|it| self.load_at(&stored, it, ty)).collect::<Translated<Values>>()?;
            let registers = self.packed(&elements);
            return self.write_vector(&instruction.operands[0], &registers, None);
        }
        let elements = self.sum_elements(&instruction.operands[1], ty, places.len())?;
        self.meet_before_access(&stored)?;
        for (place, element) in places.into_iter().zip(elements) {
            let address = self.place_in(&stored, place);
            self.effect(Effect::Store(Access::plain(stored.space, ty)), &[], &[address, element])?;
        }
        if stored.space == Space::Global { Ok(()) } else { self.wait_for_warp() }
    }

    fn sum_elements(&mut self, operand: &Operand<'a>, ty: Type, count: usize) -> Translated<Values> {
        let (register, count) = if ty == Type::F16 { (Type::I32, count / 2) } else { (ty, count) };
        Ok(self.vector_source(operand, register, count)?.into_iter().flat_map(|it| self.split(it, ty)).collect())
    }

    /// Halves go two to a register.
    fn packed(&mut self, elements: &[Value]) -> Values {
        let per_register = if self.type_of(elements[0]) == Type::F16 { 2 } else { 1 };
        elements.chunks(per_register).map(|it| self.join(it)).collect()
    }

    fn converted(&mut self, elements: Values, to: Type) -> Values {
        let convert =
            |it| if self.type_of(it) == to { it } else { self.op(Op::FloatToFloat(Rounding::Nearest), to, &[it]) };
        elements.into_iter().map(convert).collect()
    }

    fn multiply_fragments(&mut self, instruction: &Instruction<'a>, shape: Shape) -> Translated {
        // The layouts were dealt with in loading.
        for _ in 0..2 {
            self.modifiers.required(&[("row", ()), ("col", ())])?;
        }
        let result = self.modifiers.required(SUM_TYPES)?;
        let names_factors = instruction
            .modifiers
            .iter()
            .filter(|it| Format::NAMED.iter().any(|&(name, format)| name == **it && format != Format::F16))
            .count()
            >= 2;
        let mut format = || if names_factors { self.modifiers.required(&Format::NAMED) } else { Ok(Format::F16) };
        let mut factors = [format()?, format()?];
        let (addend, saturates) = (self.modifiers.required(SUM_TYPES)?, self.modifiers.flag("satfinite"));
        self.modifiers.flag("rn");
        let (destination, sources) = self.destination_and_sources(instruction, 3)?;
        let mut sides = [&sources[0], &sources[1]];
        if shape.is_transposed {
            sides.reverse();
            factors.reverse();
        }
        let product =
            self.largest_product(shape, Product { m: 0, k: 0, factors, sum: result.max(addend), saturates })?;
        let mut read = |side: usize| {
            let (places, format) = (shape.factor(side == 0, factors[side]), factors[side]);
            let length = if format == Format::F16 { HALF_REGISTERS } else { places.len() };
            self.vector_source(sides[side], format.register(), length)
                .map(|it| places.into_iter().zip(it).collect::<Vec<_>>())
        };
        let (left, right) = (read(0)?, read(1)?);
        let elements = self.sum_elements(&sources[2], addend, 2 * shape.sum().len())?;
        let sums = if result == addend && addend == Type::F16 {
            self.vector_source(&sources[2], Type::I32, elements.len() / 2)?
        } else {
            self.converted(elements, product.sum)
        };
        let (mut totals, m, k) = (Values::new(), u32::from(product.m), u32::from(product.k));
        let corners = shape.sum().into_iter().step_by(product.blocks()[0]);
        for ([row, column], sum) in corners.zip(sums.chunks(product.fragments()[2].length)) {
            let mut sum: Values = sum.into();
            for start in (0..shape.depth).step_by(product.k.into()) {
                let within = |factor: &[(Place, Value)], outer: std::ops::Range<u32>| -> Values {
                    let is_inside = |[at, depth]: Place| outer.contains(&at) && (start..start + k).contains(&depth);
                    factor.iter().filter(|&&(place, _)| is_inside(place)).map(|&(_, value)| value).collect()
                };
                let operands = [&within(&left, row..row + m)[..], &within(&right, column..column + 8), &sum].concat();
                sum = self.matrix(MatrixOp::Multiply(product), &operands)?;
            }
            totals.extend(sum);
        }
        if result != product.sum {
            let elements = self.converted(totals, result);
            totals = self.packed(&elements);
        }
        self.write_vector(destination, &totals, None)
    }

    /// The largest `mma` that the module's target has, and that divides the shape.
    fn largest_product(&self, shape: Shape, model: Product) -> Translated<Product> {
        let (m, k) = (shape.rows.min(16) as u8, shape.depth as u8);
        let is_turing = self.module.target.as_deref().is_some_and(|it| it.starts_with("sm_7"));
        let (m, k) = match model.factors[0] {
            Format::F16 if is_turing => (m, k / 2),
            Format::Byte(_) if is_turing => (8, k),
            _ => (m, k),
        };
        Some(Product { m, k, ..model }).filter(|it| it.exists()).ok_or(Fault::Unsupported)
    }
}

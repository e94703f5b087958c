//! What a host gives a kernel: the shape of the grid, the arguments, and the memory behind them.

use std::fmt;
use std::sync::Arc;

use reloom_ir::eval::{from_f64, to_f64};
use reloom_ir::{Interface, Parameter, Sign, Type};

use crate::TensorMap;
use crate::address::{MAX_BUFFERS, MAX_CLUSTER, MAX_DYNAMIC_SHARED, buffer_address};
use crate::random::hash;

const MAX_THREADS: u64 = 1024;
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Without it, clusters are as the kernel requires, or there are none.
    pub cluster: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory.
    pub shared: u32,
    pub arguments: Vec<Argument>,
    pub buffers: Vec<Buffer>,
    /// Module variables that the host fills, by symbol.
    pub variables: Vec<(String, Buffer)>,
    /// Runs just these blocks of the grid.
    pub only_blocks: Option<Vec<[u32; 3]>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Scalar(Element, u64),
    /// To this many bytes into the buffer with this number.
    Pointer {
        buffer: usize,
        offset: u32,
    },
    /// Of the tensor at that place.
    TensorMap {
        map: TensorMap,
        buffer: usize,
        offset: u32,
    },
    /// Laid out as C would.
    Struct(Vec<Argument>),
}

/// A type as a host sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub ty: Type,
    /// `Signed` for floats.
    pub sign: Sign,
}

impl Element {
    pub const fn signed(ty: Type) -> Self {
        Self { ty, sign: Sign::Signed }
    }

    pub const fn unsigned(ty: Type) -> Self {
        Self { ty, sign: Sign::Unsigned }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Buffer {
    Bytes(Element, Arc<Vec<u8>>),
    /// Filled where it is touched. Without a count of records it has no ends.
    Random {
        pattern: Pattern,
        count: Option<u64>,
    },
}

/// Records of `stride` bytes, whose bytes outside the fields are zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub seed: u64,
    pub stride: u32,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub offset: u32,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Values(Distribution),
    /// The start of the buffer with this number.
    Pointer(usize),
}

/// Uniform between two values, both included, with some others mixed in. All are bit patterns.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub element: Element,
    pub low: u64,
    pub high: u64,
    pub picks: Vec<u64>,
    /// How often the value is one of `picks`.
    pub pick_percent: u8,
}

impl Distribution {
    #[inline]
    pub(crate) fn sample(&self, random: u64) -> u64 {
        let Element { ty, sign } = self.element;
        if !self.picks.is_empty() && hash(random, 0) % 100 < self.pick_percent.into() {
            return self.picks[(random % self.picks.len() as u64) as usize];
        }
        if ty.is_float() {
            let fraction = (random >> 11) as f64 / (1u64 << 53) as f64;
            return from_f64(ty, to_f64(ty, self.low) * (1.0 - fraction) + to_f64(ty, self.high) * fraction);
        }
        let choices = ty.number(self.high, sign).abs_diff(ty.number(self.low, sign)) + 1;
        self.low.wrapping_add(((u128::from(random) * choices) >> 64) as u64) & ty.mask()
    }
}

impl Source {
    pub fn element(&self) -> Element {
        match self {
            Source::Values(values) => values.element,
            Source::Pointer(_) => Element::unsigned(Type::I64),
        }
    }
}

impl Pattern {
    /// An array of one type.
    pub fn plain(seed: u64, values: Distribution) -> Self {
        Self {
            seed,
            stride: values.element.ty.bytes(),
            fields: vec![Field { offset: 0, source: Source::Values(values) }],
        }
    }

    /// The values, if this is an array of one type.
    pub fn as_plain(&self) -> Option<&Distribution> {
        match &self.fields[..] {
            [Field { offset: 0, source: Source::Values(values) }] if values.element.ty.bytes() == self.stride => {
                Some(values)
            }
            _ => None,
        }
    }

    fn fill(&self, start: i64, bytes: &mut [u8]) {
        let (stride, end) = (i64::from(self.stride), start + bytes.len() as i64);
        for field in &self.fields {
            let (stream, size) = (hash(self.seed, field.offset.into()), field.source.element().ty.bytes() as usize);
            for record in start.div_euclid(stride)..=(end - 1).div_euclid(stride) {
                let bits = match &field.source {
                    Source::Values(values) => values.sample(hash(stream, record as u64)),
                    Source::Pointer(buffer) => buffer_address(*buffer),
                };
                let at = record * stride + i64::from(field.offset) - start;
                if let (4, Some(word)) = (size, bytes.get_mut(at as usize..).and_then(<[u8]>::first_chunk_mut)) {
                    *word = (bits as u32).to_le_bytes();
                    continue;
                }
                for (at, &byte) in (at..).zip(&bits.to_le_bytes()[..size]) {
                    if let Some(slot) = bytes.get_mut(at as usize) {
                        *slot = byte;
                    }
                }
            }
        }
    }
}

impl Buffer {
    /// In bytes, unless it has no ends.
    pub fn size(&self) -> Option<u64> {
        match self {
            Buffer::Bytes(_, bytes) => Some(bytes.len() as u64),
            Buffer::Random { pattern, count } => count.map(|count| count.saturating_mul(pattern.stride.into())),
        }
    }

    /// Bytes, for records.
    pub fn element(&self) -> Element {
        match self {
            Buffer::Bytes(element, _) => *element,
            Buffer::Random { pattern, .. } => pattern.as_plain().map_or(Element::unsigned(Type::I8), |it| it.element),
        }
    }

    /// Writes what the buffer first holds from `start` on into `bytes`, which are zero.
    pub(crate) fn fill(&self, start: i64, bytes: &mut [u8]) {
        match self {
            Buffer::Bytes(_, data) => copy_available(data, start, bytes),
            Buffer::Random { pattern, .. } => pattern.fill(start, bytes),
        }
    }
}

pub(crate) fn copy_available(data: &[u8], start: i64, bytes: &mut [u8]) {
    let available = data.get(start as usize..).unwrap_or_default();
    let length = available.len().min(bytes.len());
    bytes[..length].copy_from_slice(&available[..length]);
}

impl Argument {
    fn alignment(&self) -> usize {
        match self {
            Argument::Scalar(element, _) => element.ty.bytes() as usize,
            Argument::Pointer { .. } => 8,
            Argument::TensorMap { .. } => 64,
            Argument::Struct(members) => members.iter().map(Self::alignment).max().unwrap_or(1),
        }
    }

    fn pack(&self, bytes: &mut Vec<u8>) {
        let alignment = self.alignment();
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        match self {
            Argument::Scalar(_, bits) => bytes.extend(&bits.to_le_bytes()[..alignment]),
            Argument::Pointer { buffer, offset } => {
                bytes.extend((buffer_address(*buffer) + u64::from(*offset)).to_le_bytes())
            }
            Argument::TensorMap { map, buffer, offset } => {
                bytes.extend(map.encode(buffer_address(*buffer) + u64::from(*offset)))
            }
            Argument::Struct(members) => members.iter().for_each(|member| member.pack(bytes)),
        }
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
    }

    /// Its bytes, as the value of `parameter`.
    fn bind(&self, parameter: Parameter) -> Result<Vec<u8>, String> {
        let (size, align) = parameter.layout();
        let mut bytes = Vec::new();
        self.pack(&mut bytes);
        let given = bytes.len();
        if matches!(self, Argument::Struct(_)) {
            bytes.resize(given.next_multiple_of(align.max(1) as usize), 0);
        }
        let is_float = matches!(self, Argument::Scalar(element, _) if element.ty.is_float());
        match parameter {
            _ if bytes.len() != size as usize => Err(format!("has {given} bytes, but the kernel takes {size}")),
            // An integer parameter is only bits, since some compilers declare floats that way.
            Parameter::Scalar(ty) if ty.is_float() && !is_float && !matches!(self, Argument::Struct(_)) => {
                Err("is not a float, but the kernel takes one".into())
            }
            Parameter::Pointer if is_float => Err("is a float, but the kernel takes a pointer".into()),
            _ => Ok(bytes),
        }
    }
}

/// The coordinates of the `number`th point of `shape`, with x changing fastest.
pub(crate) fn coordinates(number: u64, shape: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = shape.map(u64::from);
    [number % x, number / x % y, number / x / y].map(|it| it as u32)
}

/// Why a launch does not suit a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(pub(crate) String);

impl Launch {
    /// How many blocks the grid has.
    pub(crate) fn blocks(&self) -> u64 {
        self.grid.map(u64::from).iter().product()
    }

    pub(crate) fn running_blocks(&self) -> u64 {
        self.only_blocks.as_ref().map_or(self.blocks(), |it| it.len() as u64)
    }

    /// The shape of its clusters, if it has any.
    pub(crate) fn cluster_shape(&self, kernel: &Interface) -> Option<[u32; 3]> {
        self.cluster.or(kernel.bounds.cluster)
    }

    pub(crate) fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }

    /// Whether two arguments point into one buffer.
    pub fn aliases(&self) -> bool {
        let buffer = |it: &Argument| if let Argument::Pointer { buffer, .. } = *it { Some(buffer) } else { None };
        let buffers: Vec<usize> = self.arguments.iter().filter_map(buffer).collect();
        buffers.iter().enumerate().any(|(at, it)| buffers[..at].contains(it))
    }

    /// The bytes of each parameter.
    pub(crate) fn bind(&self, kernel: &Interface) -> Result<Vec<Vec<u8>>, Misfit> {
        if let Some(problem) = self.shape_problem(kernel) {
            return Err(Misfit(problem));
        }
        let (given, taken) = (self.arguments.len(), kernel.parameters.len());
        if given != taken {
            let (first, problem) = (given.min(taken), if given < taken { "missing" } else { "one too many" });
            return Err(Misfit(format!(
                "`args[{first}]` is {problem}: the kernel takes {taken} and the launch has {given}"
            )));
        }
        let mut values = Vec::new();
        while let Some(&parameter) = kernel.parameters.get(values.len()) {
            let index = values.len();
            match self.arguments[index].bind(parameter) {
                Ok(bytes) => values.push(bytes),
                Err(problem) => values.extend(
                    self.bind_structs(kernel, index).ok_or_else(|| Misfit(format!("`args[{index}]` {problem}")))?,
                ),
            }
        }
        Ok(values)
    }

    /// Code alone does not show where one struct parameter ends and the next begins, so a row of them that has the
    /// right size in all is cut where the kernel cuts it.
    fn bind_structs(&self, kernel: &Interface, first: usize) -> Option<Vec<Vec<u8>>> {
        let pairs = self.arguments[first..].iter().zip(&kernel.parameters[first..]);
        let row = pairs.take_while(|(argument, _)| matches!(argument, Argument::Struct(_)));
        let start = kernel.parameters[..first]
            .iter()
            .map(|it| it.layout())
            .fold(0, |end: u32, (size, align)| end.next_multiple_of(align.max(1)) + size);
        let (mut bytes, mut ranges, mut end) = (vec![0; start as usize], Vec::new(), start);
        for (argument, parameter) in row {
            let (size, align) = parameter.layout();
            argument.pack(&mut bytes);
            end = end.next_multiple_of(align.max(1)) + size;
            ranges.push((end - size) as usize..end as usize);
        }
        (ranges.len() > 1 && bytes.len() == end as usize)
            .then(|| ranges.into_iter().map(|it| bytes[it].to_vec()).collect())
    }

    fn cluster_problem(&self, kernel: &Interface) -> Option<String> {
        let shape = self.cluster_shape(kernel)?;
        let blocks = shape.into_iter().fold(1, u32::saturating_mul);
        let is_whole = (0..3).all(|axis| self.grid[axis].is_multiple_of(shape[axis]));
        Some(if let Some(required) = kernel.bounds.cluster.filter(|&it| it != shape) {
            format!("`cluster` is {}, but the kernel requires {}", Triple(shape), Triple(required))
        } else if !(1..=MAX_CLUSTER).contains(&blocks) {
            format!("`cluster` is {}, but must have from 1 to {MAX_CLUSTER} blocks", Triple(shape))
        } else if self.cluster.is_some() && !is_whole {
            format!("`grid` is {}, which is not a multiple of the cluster, {}", Triple(self.grid), Triple(shape))
        } else {
            return None;
        })
    }

    fn shape_problem(&self, kernel: &Interface) -> Option<String> {
        let (grid, block, threads) = (Triple(self.grid), Triple(self.block), self.threads());
        let is_outside = |id: &&[u32; 3]| (0..3).any(|axis| id[axis] >= self.grid[axis]);
        Some(if (0..3).any(|axis| !(1..=MAX_GRID[axis]).contains(&self.grid[axis])) {
            format!("`grid` is {grid}, but must be from (1, 1, 1) to {}", Triple(MAX_GRID))
        } else if !(1..=MAX_THREADS).contains(&threads.into()) {
            format!("`block` is {block}, but must have from 1 to {MAX_THREADS} threads")
        } else if let Some(required) = kernel.bounds.required_threads.filter(|&it| it != self.block) {
            format!("`block` is {block}, but the kernel requires {}", Triple(required))
        } else if let Some(bound) = kernel.bounds.threads().filter(|&it| it < threads) {
            format!("`block` has {threads} threads, but the kernel's launch bound is {bound}")
        } else if let Some(problem) = self.cluster_problem(kernel) {
            problem
        } else if self.shared > MAX_DYNAMIC_SHARED {
            format!("`shared` is {}, but the limit is {MAX_DYNAMIC_SHARED} bytes", self.shared)
        } else if self.buffers.len() > MAX_BUFFERS {
            format!("the launch has {} buffers, but the limit is {MAX_BUFFERS}", self.buffers.len())
        } else {
            format!(
                "`blocks` names {}, which is outside the grid",
                Triple(*self.only_blocks.iter().flatten().find(is_outside)?)
            )
        })
    }
}

pub(crate) struct Triple(pub [u32; 3]);

impl fmt::Display for Triple {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "({}, {}, {})", self.0[0], self.0[1], self.0[2])
    }
}

//! The types of generated programs, and the arguments that they are launched with.

use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};

pub const BLOCKS: usize = 2;
pub const BLOCK: usize = 64;
pub const THREADS: usize = BLOCKS * BLOCK;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Signed(u32),
    Unsigned(u32),
    Float(u32),
}

pub const I32: Type = Type::Signed(32);
pub const U32: Type = Type::Unsigned(32);
pub const U64: Type = Type::Unsigned(64);
pub const F32: Type = Type::Float(32);
pub const F64: Type = Type::Float(64);

/// The name is both that of the prelude's `typedef` and that in a launch file.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Signed(bits) => write!(f, "i{bits}"),
            Type::Unsigned(bits) => write!(f, "u{bits}"),
            Type::Float(bits) => write!(f, "f{bits}"),
        }
    }
}

impl Type {
    pub fn bits(self) -> u32 {
        let (Type::Signed(bits) | Type::Unsigned(bits) | Type::Float(bits)) = self;
        bits
    }

    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::Float(_))
    }

    /// The type in which an integer wraps without being promoted to `int`.
    pub fn wrapping(self) -> Type {
        Type::Unsigned(self.bits().max(32))
    }

    /// The bits of a value that is small, next to a power of two, extreme, or anything.
    ///
    /// Without `subnormals`, a float is a multiple of 2^-40, so that no sum of them is subnormal either.
    pub fn random_value(self, random: &mut Rng, subnormals: bool) -> u64 {
        let width = self.bits();
        let power = (1u64 << random.u32(..width)).wrapping_add_signed(random.i64(-1..=1));
        if !self.is_float() {
            let edge = (u64::from(random.bool()) << (width - 1)).wrapping_add_signed(random.i64(-2..=1));
            let choices = [random.i64(-9..=20) as u64, power, power.wrapping_neg(), edge, random.u64(..)];
            return choices[random.usize(..choices.len())] & (u64::MAX >> (64 - width));
        }
        let (largest, smallest_normal) = match self {
            F32 => (f32::MAX.into(), f32::MIN_POSITIVE.into()),
            _ => (f64::MAX, f64::MIN_POSITIVE),
        };
        let magnitude = match random.u32(..24) {
            0 => [0.0, f64::INFINITY, f64::NAN, largest][random.usize(..4)],
            1 if subnormals => smallest_normal * f64::from(random.u32(1..2048)) / 1024.0,
            2..=4 => power as f64,
            5..=10 => f64::from(random.u32(..40)) / 4.0,
            _ => f64::from(random.u32(..)) / f64::from(1u32 << random.u32(20..32)),
        };
        let value = if random.bool() && !magnitude.is_nan() { -magnitude } else { magnitude };
        if self == F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    fn float(self, bits: u64) -> f64 {
        if self == F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// As a launch file has it, which makes all NaNs one value.
    pub fn json(self, bits: u64) -> Value {
        match self {
            Type::Unsigned(_) => json!(bits),
            Type::Signed(width) => json!((bits << (64 - width)) as i64 >> (64 - width)),
            Type::Float(_) if self.float(bits).is_finite() => json!(self.float(bits)),
            Type::Float(_) => json!(self.float(bits).to_string()),
        }
    }

    fn is_same(self, a: u64, b: u64) -> bool {
        a == b || (self.is_float() && self.float(a).is_nan() && self.float(b).is_nan())
    }

    pub fn literal(self, bits: u64) -> String {
        match self {
            Type::Float(_) if self.float(bits).is_nan() => format!("({self})__builtin_nanf(\"\")"),
            Type::Float(_) if self.float(bits).is_infinite() => {
                format!("({self})({:?}f * __builtin_huge_valf())", self.float(bits).signum())
            }
            Type::Float(_) => format!("({self}){:?}", self.float(bits)),
            Type::Signed(width) if bits != 1 << (width - 1) => format!("({self}){}", self.json(bits)),
            _ => format!("({self}){bits:#x}"),
        }
    }
}

/// The members of a struct, laid out as in C. A scalar is a struct of one member.
#[derive(Clone, Debug)]
pub struct Layout(pub Vec<Type>);

impl Layout {
    fn offsets(&self) -> impl Iterator<Item = (usize, Type)> {
        self.0.iter().scan(0usize, |end, &ty| {
            let offset = end.next_multiple_of(ty.bytes());
            *end = offset + ty.bytes();
            Some((offset, ty))
        })
    }

    fn size(&self) -> usize {
        let alignment = self.0.iter().map(|ty| ty.bytes()).max().unwrap_or(1);
        self.offsets().last().map_or(0, |(offset, ty)| (offset + ty.bytes()).next_multiple_of(alignment))
    }

    /// Each member of each element, without the padding.
    fn values<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (Type, u64)> {
        let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bytes.chunks(self.size()).flat_map(move |element| {
            self.offsets().map(move |(offset, ty)| (ty, little_endian(&element[offset..offset + ty.bytes()])))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: &'static str,
    /// The parameter's type.
    pub declared: String,
    layout: Layout,
    pub bytes: Vec<u8>,
}

impl Argument {
    pub fn new(
        declared: String,
        name: &'static str,
        layout: Layout,
        count: usize,
        mut value: impl FnMut(Type) -> u64,
    ) -> Self {
        let mut bytes = vec![0; count * layout.size()];
        for element in bytes.chunks_mut(layout.size()) {
            for (offset, ty) in layout.offsets() {
                element[offset..offset + ty.bytes()].copy_from_slice(&value(ty).to_le_bytes()[..ty.bytes()]);
            }
        }
        Self { name, declared, layout, bytes }
    }

    pub fn is_buffer(&self) -> bool {
        self.declared.contains('*')
    }

    /// Its entry in a launch file.
    pub fn json(&self) -> Value {
        let values = self.layout.values(&self.bytes);
        let scalar = |(ty, bits): (Type, u64)| json!({ "scalar": ty.to_string(), "value": ty.json(bits) });
        match (self.is_buffer(), &self.layout.0[..]) {
            (true, [ty]) => {
                json!({ "buffer": ty.to_string(), "values": values.map(|(ty, bits)| ty.json(bits)).collect::<Value>() })
            }
            (true, _) => json!({ "buffer": "u8", "values": self.bytes }),
            (false, [_]) => values.map(scalar).next().unwrap_or_default(),
            (false, _) => json!({ "struct": values.map(scalar).collect::<Value>() }),
        }
    }

    /// The same, but a buffer is filled at random, with integers from the range that it has.
    pub fn brief_json(&self) -> Value {
        match self.layout.0[..] {
            _ if !self.is_buffer() => self.json(),
            [ty @ Type::Float(_)] => {
                json!({ "buffer": ty.to_string(), "count": self.bytes.len() / ty.bytes(), "min": -100, "max": 100 })
            }
            [ty] => {
                let sign = u64::from(matches!(ty, Type::Signed(_))) << (ty.bits() - 1);
                let mut values: Vec<u64> = self.layout.values(&self.bytes).map(|(_, bits)| bits).collect();
                values.sort_by_key(|bits| bits ^ sign);
                let [low, high] = [0, values.len() - 1].map(|at| ty.json(values[at]));
                let mut buffer = json!({ "buffer": ty.to_string(), "count": values.len(), "min": low, "max": high });
                // Comparisons with small constants should go both ways.
                if values.contains(&1) && values.contains(&7) {
                    buffer["picks"] = json!([0, 1, 2, 3, 5, 7]);
                }
                buffer
            }
            _ => json!({ "buffer": "u8", "count": self.bytes.len(), "min": 0, "max": 255 }),
        }
    }

    /// Describes the first value in which two final contents differ.
    pub fn difference(&self, expected: &[u8], found: &[u8]) -> Option<String> {
        if expected == found {
            return None;
        }
        let mut pairs = self.layout.values(expected).zip(self.layout.values(found)).enumerate();
        let (index, ((ty, expected), (_, found))) = pairs.find(|(_, ((ty, a), (_, b)))| !ty.is_same(*a, *b))?;
        let members = self.layout.0.len();
        let member = if members > 1 { format!(".m{}", index % members) } else { String::new() };
        Some(format!("`{}[{}]{member}` is {}, not {}", self.name, index / members, ty.json(found), ty.json(expected)))
    }
}

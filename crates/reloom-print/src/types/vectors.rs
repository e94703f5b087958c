//! Vectors and 16-bit floats, which each language has only some of.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{Sign, Type};

use super::LANES;
use crate::file::File;
use crate::floats::is_narrow;
use crate::layout::Item;
use crate::qualifiers::align;

/// The names that go with one of the 16-bit floats.
pub struct Narrow {
    header: &'static str,
    pub name: &'static str,
    /// As it appears inside the names of conversions.
    pub stem: &'static str,
    make_pair: &'static str,
    /// Makes a pair of one value.
    pub repeat: &'static str,
    /// Makes a pair of two `float`s.
    pub round_pair: &'static str,
}

const HALF: Narrow = Narrow {
    header: "cuda_fp16.h",
    name: "__half",
    stem: "half",
    make_pair: "__halves2half2",
    repeat: "__half2half2",
    round_pair: "__floats2half2_rn",
};
const BFLOAT: Narrow = Narrow {
    header: "cuda_bf16.h",
    name: "__nv_bfloat16",
    stem: "bfloat16",
    make_pair: "__halves2bfloat162",
    repeat: "__bfloat162bfloat162",
    round_pair: "__floats2bfloat162_rn",
};

const HIP_HALF: Narrow = Narrow { header: "hip/hip_fp16.h", ..HALF };
const HIP_BFLOAT: Narrow = Narrow { header: "hip/hip_bfloat16.h", name: "hip_bfloat16", ..BFLOAT };

pub struct Vector {
    pub name: String,
    /// The function that makes one of its lanes.
    pub make: String,
}

/// Whether HIP has the vector, laid out as in CUDA. It aligns four 64-bit lanes to 32 bytes.
fn hip_has_vector(scalar: Scalar, lanes: u8) -> bool {
    match scalar.ty {
        Type::F16 => lanes == 2,
        Type::BF16 => false,
        ty => ty.bits() < 64 || lanes < 4,
    }
}

impl File<'_> {
    /// Also includes the type's header.
    pub fn narrow(&mut self, ty: Type) -> &'static Narrow {
        let narrow = match (ty, self.hip) {
            (Type::F16, None) => &HALF,
            (_, None) => &BFLOAT,
            (Type::F16, Some(_)) => &HIP_HALF,
            (_, Some(_)) => &HIP_BFLOAT,
        };
        self.includes.insert(narrow.header);
        narrow
    }

    pub fn vector(&mut self, scalar: Scalar, lanes: u8) -> Vector {
        let stem = match scalar.ty {
            Type::Bool | Type::I8 => "char",
            Type::I16 => "short",
            Type::I32 => "int",
            Type::I64 if scalar.alternate => "long",
            Type::I64 => "longlong",
            Type::F32 => "float",
            Type::F64 => "double",
            Type::F16 | Type::BF16 => self.narrow(scalar.ty).stem,
        };
        let prefix = if !scalar.ty.is_float() && scalar.sign == Sign::Unsigned { "u" } else { "" };
        let exists =
            if self.hip.is_some() { hip_has_vector(scalar, lanes) } else { lanes == 2 || !is_narrow(scalar.ty) };
        if !exists {
            return self.own_vector(&format!("{prefix}{stem}x{lanes}"), scalar, lanes);
        }
        if is_narrow(scalar.ty) {
            let narrow = self.narrow(scalar.ty);
            return Vector { name: format!("{}2", narrow.name), make: narrow.make_pair.to_owned() };
        }
        Vector { name: format!("{prefix}{stem}{lanes}"), make: format!("make_{prefix}{stem}{lanes}") }
    }

    /// A struct for a vector that the language lacks.
    fn own_vector(&mut self, wish: &str, scalar: Scalar, lanes: u8) -> Vector {
        let (lane, fields) = (self.scalar_name(scalar), &LANES[..lanes.into()]);
        let name = self.helper(wish, |_, name| {
            let align = align(SourceType::Vector(scalar, lanes).align());
            Item::braced(
                format!("struct {align} {name}"),
                vec![Item::line(format!("{lane} {};", fields.join(", ")))],
                ";",
            )
        });
        let parameters: Vec<String> = fields.iter().map(|field| format!("{lane} {field}")).collect();
        let make = self.small_function(
            &format!("make_{name}"),
            &name,
            &parameters.join(", "),
            &format!("{{{}}}", fields.join(", ")),
        );
        Vector { name, make }
    }
}

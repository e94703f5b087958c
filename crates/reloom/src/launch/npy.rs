//! NumPy's array files.

use std::io;

use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use reloom_exec::Element;
use reloom_ir::{Sign, Type};

fn dtype(Element { ty, sign }: Element) -> io::Result<DType> {
    let letter = match (ty, sign) {
        (Type::BF16, _) | (_, Sign::Unsigned) => 'u',
        _ if ty.is_float() => 'f',
        _ => 'i',
    };
    let order = if ty.bytes() == 1 { '|' } else { '<' };
    format!("{order}{letter}{}", ty.bytes()).parse().map(DType::Plain).map_err(io::Error::other)
}

/// The elements of an array of any shape, in C order.
pub(super) fn read(element: Element, mut file: &[u8]) -> io::Result<&[u8]> {
    let (header, expected) = (NpyHeader::from_reader(&mut file)?, dtype(element)?);
    let size = header.shape().iter().try_fold(u64::from(element.ty.bytes()), |size, &length| size.checked_mul(length));
    let problem = if header.dtype() != expected {
        format!("it holds {}, not {}", header.dtype().descr(), expected.descr())
    } else if header.order() == Order::Fortran && header.shape().len() > 1 {
        "it is in Fortran order".into()
    } else if size != Some(file.len() as u64) {
        format!("its {} bytes of data do not make the shape {:?}", file.len(), header.shape())
    } else {
        return Ok(file);
    };
    Err(io::Error::other(problem))
}

pub(crate) fn write(element: Element, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let shape = [bytes.len() as u64 / u64::from(element.ty.bytes())];
    let mut file =
        WriteOptions::new_header_only().dtype(dtype(element)?).shape(&shape).writer(Vec::new()).write_header_only()?;
    file.extend_from_slice(bytes);
    Ok(file)
}

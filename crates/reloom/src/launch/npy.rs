//! NumPy's array files.

use std::io;

use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use reloom_exec::Element;
use reloom_ir::{Sign, Type};

const VERSION_OFFSET: usize = 6;
/// Those of the dictionary and of the shape.
const MAX_BRACKETS: usize = 2;

fn dtype(Element { ty, sign }: Element) -> io::Result<DType> {
    let letter = match (ty, sign) {
        (Type::BF16, _) | (_, Sign::Unsigned) => 'u',
        _ if ty.is_float() => 'f',
        _ => 'i',
    };
    let order = if ty.bytes() == 1 { '|' } else { '<' };
    format!("{order}{letter}{}", ty.bytes()).parse().map(DType::Plain).map_err(io::Error::other)
}

/// The header's parser believes its length, and takes twice as long for each bracket that nests.
fn has_plain_header(file: &[u8]) -> bool {
    let header = match *file.get(VERSION_OFFSET..).unwrap_or_default() {
        [1, _, a, b, ref rest @ ..] => rest.get(..u16::from_le_bytes([a, b]).into()),
        [_, _, a, b, 0, 0, ref rest @ ..] => rest.get(..u16::from_le_bytes([a, b]).into()),
        _ => None,
    };
    header.is_some_and(|header| header.iter().filter(|byte| b"([{".contains(byte)).count() <= MAX_BRACKETS)
}

/// The elements of an array of any shape, in C order.
pub(super) fn read(element: Element, mut file: &[u8]) -> io::Result<&[u8]> {
    if !has_plain_header(file) {
        return Err(io::Error::other("it does not start as NumPy's file of an array of numbers does"));
    }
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
    let header =
        WriteOptions::new_header_only().dtype(dtype(element)?).shape(&shape).writer(Vec::new()).write_header_only()?;
    Ok(reloom_memory::concat(&[&header, bytes])?)
}

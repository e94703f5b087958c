//! DWARF's types as source types. What those cannot say, such as a bit field or a union's other members, is padding.

use std::collections::BTreeMap;
use std::sync::Arc;

use gimli::{AttributeValue, Operation};
use reloom_ir::tree::{Field, Record, SourceType};
use reloom_ir::{Sign, Type};

use super::entries::{Entries, Entry};

const DEEPEST: usize = 48;
const LARGEST: u64 = u32::MAX as u64;

pub struct Types<'e, 's> {
    entries: &'e Entries<'s>,
    /// By their entries' offsets. One that is being read is `Void`, so a struct's pointer to itself is a `void*`.
    known: BTreeMap<usize, SourceType>,
    records: BTreeMap<String, Arc<Record>>,
    depth: usize,
}

impl<'e, 's> Types<'e, 's> {
    pub fn new(entries: &'e Entries<'s>) -> Self {
        Self { entries, known: BTreeMap::new(), records: BTreeMap::new(), depth: 0 }
    }

    /// The type that an entry has, or `Void` if that cannot be said.
    pub fn of(&mut self, user: &Entry) -> SourceType {
        let Some(entry) = self.entries.follow(user, gimli::DW_AT_type).filter(|_| self.depth < DEEPEST) else {
            return SourceType::Void;
        };
        if let Some(known) = self.known.get(&entry.offset) {
            return known.clone();
        }
        self.known.insert(entry.offset, SourceType::Void);
        self.depth += 1;
        let ty = self.read(entry, user).unwrap_or(SourceType::Void);
        self.depth -= 1;
        self.known.insert(entry.offset, ty.clone());
        ty
    }

    fn read(&mut self, entry: &Entry<'s>, user: &Entry) -> Option<SourceType> {
        let size = entry.number(gimli::DW_AT_byte_size).filter(|&it| it <= LARGEST);
        let builtin = entry.name().and_then(SourceType::builtin).filter(|it| Some(it.size()) == size);
        let integer = |sign| Some(SourceType::scalar(Type::integer(u32::try_from(size? * 8).ok()?)?, sign));
        match entry.tag {
            _ if builtin.is_some() => builtin,
            gimli::DW_TAG_base_type => match entry.get(gimli::DW_AT_encoding)? {
                AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => integer(Sign::Signed),
                AttributeValue::Encoding(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char) => {
                    integer(Sign::Unsigned)
                }
                _ => None,
            },
            gimli::DW_TAG_enumeration_type => integer(Sign::Signed),
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => Some(self.of(entry)),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => {
                let targets = std::iter::successors(Some(entry), |it| self.entries.follow(it, gimli::DW_AT_type));
                let mut qualifiers =
                    targets.skip(1).take(DEEPEST).take_while(|it| it.tag != gimli::DW_TAG_pointer_type);
                let is_const = qualifiers.any(|it| it.tag == gimli::DW_TAG_const_type);
                Some(SourceType::Pointer { to: Box::new(self.of(entry)), is_const })
            }
            gimli::DW_TAG_array_type => {
                self.entries.children(entry).rev().try_fold(self.of(entry), |element, range| {
                    let length = range
                        .number(gimli::DW_AT_count)
                        .or_else(|| range.number(gimli::DW_AT_upper_bound)?.checked_add(1))?;
                    (1..=LARGEST)
                        .contains(&element.size().checked_mul(length)?)
                        .then(|| SourceType::Array(Box::new(element), length))
                })
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                let alias = user.name().filter(|_| user.tag == gimli::DW_TAG_typedef);
                Some(self.record(
                    entry,
                    entry.name().filter(|it| !it.starts_with("_Z")).or(alias).unwrap_or("Unnamed"),
                    size.filter(|&it| it > 0)?,
                ))
            }
            _ => None,
        }
    }

    fn record(&mut self, entry: &Entry, name: &str, size: u64) -> SourceType {
        let mut fields: Vec<Field> = Vec::new();
        for member in self.entries.children(entry) {
            let Some(offset) = offset_of(member, entry) else { continue };
            let (ty, free) = (self.of(member), fields.last().map_or(0, |it| it.offset + it.ty.size()));
            let is_aligned = [offset, size].iter().all(|it| it.is_multiple_of(ty.align().into()));
            if is_aligned && ty.size() > 0 && (free..size).contains(&offset) && offset + ty.size() <= size {
                fields.push(Field { name: member.name().unwrap_or("base").into(), offset, ty });
            }
        }
        let words: Vec<&str> =
            name.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| !it.is_empty()).collect();
        let stem = crate::struct_name(&words.join("_"));
        let align = fields.iter().map(|it| it.ty.align()).max().unwrap_or(1);
        let mut record = Record { name: stem.clone(), size, align, fields };
        let mut numbers = 2..;
        while self.records.get(&record.name).is_some_and(|it| **it != record) {
            record.name = format!("{stem}_{}", numbers.next().unwrap_or_default());
        }
        SourceType::Record(self.records.entry(record.name.clone()).or_insert(Arc::new(record)).clone())
    }
}

/// Of a member that takes whole bytes of its parent.
fn offset_of(member: &Entry, parent: &Entry) -> Option<u64> {
    if ![gimli::DW_TAG_member, gimli::DW_TAG_inheritance].contains(&member.tag)
        || member.get(gimli::DW_AT_bit_size).is_some()
    {
        return None;
    }
    let Some(location) = member.get(gimli::DW_AT_data_member_location) else {
        return (parent.tag == gimli::DW_TAG_union_type).then_some(0);
    };
    location.udata_value().or_else(|| match location.exprloc_value()?.operations(member.encoding).next().ok()?? {
        Operation::PlusConstant { value } => Some(value),
        _ => None,
    })
}

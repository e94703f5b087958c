//! DWARF's entries as a tree in which one can follow references.

use std::collections::BTreeMap;

use gimli::{AttributeValue, DwAt, DwTag, Encoding, EndianSlice, LittleEndian};

use super::sections::Sections;

pub type Bytes<'s> = EndianSlice<'s, LittleEndian>;

pub struct Entry<'s> {
    pub tag: DwTag,
    /// In `.debug_info`.
    pub offset: usize,
    pub encoding: Encoding,
    /// A reference is to an offset in the section, and a string is in place.
    attributes: Vec<(DwAt, AttributeValue<Bytes<'s>>)>,
    children: Vec<usize>,
}

/// By their offsets.
pub struct Entries<'s>(pub BTreeMap<usize, Entry<'s>>);

impl<'s> Entries<'s> {
    pub fn read(sections: &'s Sections) -> gimli::Result<Self> {
        let abbreviations = gimli::DebugAbbrev::new(sections.get(".debug_abbrev"), LittleEndian);
        let strings = gimli::DebugStr::new(sections.get(".debug_str"), LittleEndian);
        let mut units = gimli::DebugInfo::new(sections.get(".debug_info"), LittleEndian).units();
        let mut entries: BTreeMap<usize, Entry> = BTreeMap::new();
        while let Some(unit) = units.next()? {
            let (start, abbreviations) = (unit.offset().0, unit.abbreviations(&abbreviations)?);
            let (mut cursor, mut ancestors) = (unit.entries(&abbreviations), Vec::new());
            while let Some(entry) = cursor.next_dfs()? {
                let resolve = |attribute: &gimli::Attribute<Bytes<'s>>| {
                    let value = match attribute.value() {
                        AttributeValue::UnitRef(it) => {
                            AttributeValue::DebugInfoRef(gimli::DebugInfoOffset(start.saturating_add(it.0)))
                        }
                        value => value.string_value(&strings).map_or(value, AttributeValue::String),
                    };
                    (attribute.name(), value)
                };
                let (offset, attributes) = (start + entry.offset().0, entry.attrs().iter().map(resolve).collect());
                ancestors.truncate(entry.depth().max(0) as usize);
                ancestors.last().and_then(|it| entries.get_mut(it)).into_iter().for_each(|it| it.children.push(offset));
                ancestors.push(offset);
                entries.insert(
                    offset,
                    Entry { tag: entry.tag(), offset, encoding: unit.encoding(), attributes, children: Vec::new() },
                );
            }
        }
        Ok(Self(entries))
    }

    pub fn children(&self, parent: &Entry) -> impl DoubleEndedIterator<Item = &Entry<'s>> {
        parent.children.iter().map(|it| &self.0[it])
    }

    pub fn follow(&self, entry: &Entry, name: DwAt) -> Option<&Entry<'s>> {
        let AttributeValue::DebugInfoRef(offset) = entry.get(name)? else { return None };
        self.0.get(&offset.0)
    }

    /// The entry that has the name and the type of this one, which may be an inlined copy of it.
    pub fn original<'e>(&'e self, entry: &'e Entry<'s>) -> &'e Entry<'s> {
        self.follow(entry, gimli::DW_AT_abstract_origin).unwrap_or(entry)
    }
}

impl<'s> Entry<'s> {
    pub fn get(&self, name: DwAt) -> Option<AttributeValue<Bytes<'s>>> {
        self.attributes.iter().find(|(own, _)| *own == name).map(|(_, value)| *value)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.get(name)?.udata_value()
    }

    pub fn text(&self, name: DwAt) -> Option<&'s str> {
        let AttributeValue::String(bytes) = self.get(name)? else { return None };
        str::from_utf8(bytes.slice()).ok()
    }

    pub fn name(&self) -> Option<&'s str> {
        self.text(gimli::DW_AT_name).filter(|it| !it.is_empty())
    }
}

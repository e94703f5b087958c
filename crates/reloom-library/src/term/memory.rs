//! Tables, and local memory as the list of stores that made it.

use reloom_ir::{Global, Op, Type};
use sha2::{Digest, Sha256};

use super::{Kind, Term, Terms};

impl Terms {
    /// `owner` sets a table apart from all others, where its first contents may not be what a kernel finds.
    pub fn table(&mut self, global: &Global, owner: Option<u32>) -> Term {
        let mut bytes = global.data.clone();
        bytes.resize(global.size as usize, 0);
        let digest = Sha256::new_with_prefix(format!("{owner:?}\n")).chain_update(&bytes).finalize();
        let term = self.leaf(Kind::Table(digest.into()), Type::I64);
        self.tables.insert(term, Table { bytes, is_constant: owner.is_none() });
        term
    }

    pub fn store(&mut self, memory: Term, address: Term, value: Term) -> Term {
        self.intern(Kind::Store, Type::I64, self.width(value), &[memory, address, value])
    }

    pub fn load(&mut self, ty: Type, memory: Term, address: Term) -> Term {
        let ty = ty.as_integer();
        let known = match self.kind(memory) {
            Kind::Table(_) => self.table_entry(ty, memory, address),
            Kind::Store => self.forwarded(ty, memory, address),
            _ if self[address].varies => None,
            _ => self.distribute(&[memory], |this, operands| this.load(ty, operands[0], address)),
        };
        known.unwrap_or_else(|| {
            let operands = self.rebased(memory, address).unwrap_or([memory, address]);
            self.intern(Kind::Load, ty, Type::I64, &operands)
        })
    }

    /// The same with every address counted from the first store's, since other arrays move the body's within the frame.
    fn rebased(&mut self, mut memory: Term, address: Term) -> Option<[Term; 2]> {
        let mut stores = Vec::new();
        while let (Kind::Store, &[before, place, value]) = (self.kind(memory), self.operands(memory)) {
            stores.push((place, value));
            memory = before;
        }
        let &(origin, _) = stores.last().filter(|_| self.kind(memory) == Kind::Unwritten)?;
        for (place, value) in stores.into_iter().rev() {
            let offset = self.op(Op::Sub, Type::I64, Type::I64, &[place, origin]);
            memory = self.store(memory, offset, value);
        }
        Some([memory, self.op(Op::Sub, Type::I64, Type::I64, &[address, origin])])
    }

    fn table_entry(&mut self, ty: Type, table: Term, address: Term) -> Option<Term> {
        let offset = self.distance(table, address).filter(|_| self.tables[&table].is_constant)?;
        let bits = self.tables[&table].read(offset as u64, ty)?;
        Some(self.constant(ty, bits))
    }

    fn forwarded(&mut self, ty: Type, store: Term, address: Term) -> Option<Term> {
        let &[before, place, value] = self.operands(store) else { return None };
        let (offset, stored) = (self.distance(place, address)?, self.width(value));
        if offset == 0 && stored == ty {
            return Some(value);
        }
        if offset >= stored.bytes().into() || offset <= -i64::from(ty.bytes()) {
            return Some(self.load(ty, before, address));
        }
        None
    }

    fn distance(&mut self, from: Term, to: Term) -> Option<i64> {
        let difference = self.op(Op::Sub, Type::I64, Type::I64, &[to, from]);
        self.bits(difference).map(|it| it as i64)
    }
}

pub struct Table {
    bytes: Vec<u8>,
    is_constant: bool,
}

impl Table {
    pub fn read(&self, offset: u64, ty: Type) -> Option<u64> {
        let bytes = self.bytes.get(usize::try_from(offset).ok()?..)?.get(..ty.bytes() as usize)?;
        Some(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}

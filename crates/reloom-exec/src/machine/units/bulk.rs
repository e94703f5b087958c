//! Bulk and tensor copies.

use reloom_ir::{AtomicOp, BulkCopy, MAP_BYTES, Route, Space, Tiling, Type};

use super::{Done, Given, PIECE, Snapshot, in_block, rank_of};
use crate::machine::Machine;
use crate::machine::memory::{Target, combine};
use crate::memory::UNWRITTEN_WORD;
use crate::tensor_map::swizzled;
use crate::{Element, FaultKind, TensorMap};

/// Of a box in shared memory.
const BOX_ALIGNMENT: u32 = 128;
const MOST_BYTES: u32 = 1 << 20;

/// Bytes on their way to shared memory.
pub(super) struct Delivery {
    barrier: u32,
    size: u32,
    /// Each with its address, and whether it is undefined.
    elements: Vec<(u32, (u64, bool))>,
    source: Snapshot,
}

/// Bytes on their way to global memory.
pub(super) struct Shipment {
    ty: Type,
    reduction: Option<AtomicOp>,
    elements: Vec<(u64, (u64, bool))>,
    pub source: Snapshot,
}

/// Where each element is in shared memory, and at the copy's other end unless it lies outside the tensor.
struct Plan {
    element: Element,
    places: Vec<(u32, Option<u64>)>,
}

impl Machine<'_> {
    pub(super) fn start_bulk_copy(&mut self, copy: BulkCopy, given: Given) -> Done {
        if copy.route == Route::Prefetch {
            return Ok(());
        }
        let [near, far] = if copy.route == Route::Store { ["from", "to"] } else { ["to", "from"] };
        let Plan { element, places } = match copy.tensor {
            Some(tiling) => self.plan_box(tiling, given.word(near), given)?,
            None => plan_run(copy, given.word(near), given.get(far), given.word("bytes"))?,
        };
        let (size, mut source) = (element.ty.bytes(), Snapshot { line: given.line, ..Snapshot::default() });
        self.trace.cost += places.len() as u64;
        if copy.route == Route::Store {
            let inside = places.into_iter().filter_map(|(shared, global)| Some((shared, global?)));
            let sample = |(shared, global)| Ok((global, self.sample(&mut source, shared, given.lane)?));
            let elements = inside.map(sample).collect::<Done<_>>()?;
            let reduction = copy.reduction.map(|it| match it.op {
                AtomicOp::Min(_) => AtomicOp::Min(element.sign),
                AtomicOp::Max(_) => AtomicOp::Max(element.sign),
                op => op,
            });
            let shipments = self.units.shipments.entry(self.thread(given.lane)).or_default();
            shipments.open.push(Shipment { ty: element.ty, reduction, elements, source });
            return Ok(());
        }
        if copy.reduction.is_some() {
            return Err(FaultKind::Unsupported("a bulk reduction in shared memory".into()));
        }
        let fetch = |(shared, other): (u32, Option<u64>)| match other {
            Some(address) if copy.route == Route::Between => {
                Ok((shared, self.sample(&mut source, address as u32, given.lane)?))
            }
            Some(address) => Ok((shared, self.read(Target::Global(address), size, given.lane)?)),
            None => Ok((shared, (0, false))),
        };
        let (elements, barrier) = (places.into_iter().map(fetch).collect::<Done<Vec<_>>>()?, given.word("barrier"));
        if !copy.multicasts {
            return self.send(Delivery { barrier, size, elements, source });
        }
        for rank in self.receivers(given.get("blocks"))? {
            let counted_in = if copy.for_pair { rank & !1 | rank_of(barrier) & 1 } else { rank };
            let elements = elements.iter().map(|&(address, value)| (in_block(address, rank), value)).collect();
            self.send(Delivery {
                barrier: in_block(barrier, counted_in),
                size,
                elements,
                source: Snapshot::default(),
            })?;
        }
        Ok(())
    }

    fn plan_box(&mut self, tiling: Tiling, start: u32, given: Given) -> Done<Plan> {
        let mut words = [0; MAP_BYTES / 4];
        for (at, word) in (0..).step_by(4).zip(&mut words) {
            *word = self.read(Target::of(Space::Generic, given.get("map").wrapping_add(at)), 4, given.lane)?.0 as u32;
        }
        let (map, address) = TensorMap::decode(&words)?;
        if map.sizes.len() != usize::from(tiling.rank) || !start.is_multiple_of(BOX_ALIGNMENT) {
            return Err(FaultKind::Misuse("a box needs a map of its rank, and a multiple of 128 in shared memory"));
        }
        let corner: Vec<i64> = tiling.coordinates().iter().map(|it| (given.word(it) as i32).into()).collect();
        let sides = if tiling.has_four_rows { vec![map.sides[0], 4] } else { map.sides.clone() };
        let (size, count) = (map.element.ty.bytes(), sides.iter().product::<u32>());
        let place = |number: u32| {
            let (mut rest, mut global) = (number, Some(address));
            for (axis, stride) in [size.into()].iter().chain(&map.strides).enumerate() {
                let step = rest % sides[axis];
                let index = if tiling.has_four_rows && axis == 1 {
                    corner[1 + step as usize]
                } else {
                    corner[axis] + i64::from(step)
                };
                let offset = (0..map.sizes[axis].into()).contains(&index).then(|| stride.wrapping_mul(index as u64));
                (rest, global) = (rest / sides[axis], global.zip(offset).map(|(a, b)| a.wrapping_add(b)));
            }
            (swizzled(start.wrapping_add(number * size), map.swizzle), global)
        };
        Ok(Plan { element: map.element, places: (0..count).map(place).collect() })
    }

    pub(super) fn deliver_words(&mut self, to: u32, barrier: u32, words: impl IntoIterator<Item = u32>) -> Done {
        let elements = words.into_iter().zip(0..).map(|(word, at)| (to.wrapping_add(4 * at), (word.into(), false)));
        self.send(Delivery { barrier, size: 4, elements: elements.collect(), source: Snapshot::default() })
    }

    fn send(&mut self, delivery: Delivery) -> Done {
        let spoilt = u64::from(UNWRITTEN_WORD) * 0x1_0000_0001;
        for &(address, _) in &delivery.elements {
            self.put(address, delivery.size, (spoilt, true))?;
        }
        self.publish();
        self.units.deliveries.push(delivery);
        Ok(())
    }

    fn put(&mut self, address: u32, size: u32, (bits, is_undefined): (u64, bool)) -> Done {
        if !address.is_multiple_of(size) {
            return Err(FaultKind::Misaligned { bytes: size, place: self.describe(Target::Shared(address)) });
        }
        self.write(Target::Shared(address), size, 0, (bits & u64::MAX >> (64 - 8 * size), is_undefined), Type::I32)
    }

    /// Finishes the oldest copy that counts at the barrier, if there is one.
    pub(super) fn deliver_to(&mut self, barrier: u32) -> Done<bool> {
        let Some(index) = self.units.deliveries.iter().position(|it| it.barrier == barrier) else { return Ok(false) };
        let Delivery { size, elements, source, .. } = self.units.deliveries.remove(index);
        self.require_unchanged(&source)?;
        elements.iter().try_for_each(|&(address, value)| self.put(address, size, value))?;
        self.count_at(barrier, 0, -(elements.len() as i64 * i64::from(size))).map(|()| true)
    }

    pub(super) fn ship(&mut self, Shipment { ty, reduction, elements, source }: Shipment) -> Done {
        self.require_unchanged(&source)?;
        for (address, (bits, is_undefined)) in elements {
            let (target, mut bits) = (Target::Global(address), bits & ty.mask());
            if let Some(op) = reduction {
                bits = combine(op, ty, true, [self.read(target, ty.bytes(), 0)?.0, 0, bits]);
            }
            self.write(target, ty.bytes(), 0, (bits, is_undefined), ty)?;
        }
        Ok(())
    }
}

fn plan_run(copy: BulkCopy, shared: u32, other: u64, bytes: u32) -> Done<Plan> {
    if !(shared | other as u32 | bytes).is_multiple_of(PIECE) || bytes > MOST_BYTES {
        return Err(FaultKind::Misuse("a bulk copy's addresses and size must be multiples of 16, and it must fit"));
    }
    let given = copy.reduction.and_then(|it| it.element).map(|(ty, sign)| Element { ty, sign });
    let element = given.unwrap_or(Element::unsigned(Type::I32));
    let offsets = (0..bytes).step_by(element.ty.bytes() as usize);
    Ok(Plan {
        element,
        places: offsets.map(|at| (shared.wrapping_add(at), Some(other.wrapping_add(at.into())))).collect(),
    })
}

//! A value for each lane of a warp, and masks of lanes.

pub(crate) type Lanes<T> = [T; 32];

/// The numbers of the bits that are set, from the lowest up.
#[inline(always)]
pub(crate) fn each_lane(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize % 32);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Like `array::from_fn`, but sure to be inlined, and so compiled for the caller's vector unit.
#[inline(always)]
pub(crate) fn lanes_from<T: Copy + Default>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut lanes = [T::default(); 32];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

/// All ones if the lane is in the mask, and otherwise zero.
#[inline(always)]
pub(crate) fn spread(mask: u32, lane: usize) -> u32 {
    (mask >> lane & 1).wrapping_neg()
}

#[inline(always)]
pub(crate) fn mask_from(holds: impl Fn(usize) -> bool) -> u32 {
    let mut mask = 0;
    for lane in 0..32 {
        mask |= u32::from(holds(lane)) << lane;
    }
    mask
}

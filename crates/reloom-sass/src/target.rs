//! What the driver puts where in constant bank 0, on each architecture.

use reloom_ir::{Axis, ClusterValue, Type};

pub const LITERAL_BANK: u8 = 2;
pub const USER_BANK: u8 = 3;
pub const ADDRESS_BANK: u8 = 4;
/// Not a bank of the hardware's: it has a slot with the address of each symbol that the code names.
pub const NAMED_BANK: u8 = u8::MAX;
/// Nor is this. Its one word is the top byte of the block's own shared addresses, in its place.
pub const RANK_BANK: u8 = NAMED_BANK - 1;

/// Where the generic address of shared memory's offset 0 is. From sm_90 a special register has its upper word, and is
/// read as if it were here.
pub const SHARED_WINDOW: u32 = 0x18;
/// That of the start of dynamic shared memory.
pub const DYNAMIC_ALIGNMENT: u32 = 16;

/// Where the shape of the launch's clusters is. Sizes, reciprocals and counts have a word for each axis.
#[derive(Clone, Copy)]
pub struct ClusterConstants {
    pub is_explicit: u32,
    sizes: u32,
    pub reciprocals: u32,
    counts: u32,
    blocks: u32,
}

impl ClusterConstants {
    pub fn value_at(self, offset: u32) -> Option<ClusterValue> {
        let along =
            |(axis, at)| [(self.sizes + at, ClusterValue::Size(axis)), (self.counts + at, ClusterValue::Count(axis))];
        let single = [(self.is_explicit, ClusterValue::IsExplicit), (self.blocks, ClusterValue::Blocks)];
        let mut all = [(Axis::X, 0), (Axis::Y, 4), (Axis::Z, 8)].into_iter().flat_map(along).chain(single);
        all.find(|&(at, _)| at == offset).map(|(_, value)| value)
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub block_size: u32,
    pub grid_size: u32,
    pub stack_pointer: u32,
    /// Where the generic address of local memory's offset 0 is.
    pub local_window: u32,
    /// Likewise for the bank of `__constant__` variables.
    pub constant_window: u32,
    /// Where a generic address in bank 0 is, and of which offset.
    pub parameter_window: (u32, u32),
    /// Where the default descriptor of global memory is, which only holds cache policy.
    pub descriptor: Option<u32>,
    pub dynamic_shared_size: Option<u32>,
    /// Where the high word of a cooperative launch's workspace is. The low one follows.
    pub grid_workspace: u32,
    pub first_parameter: u32,
    /// The offset in shared memory at which a kernel's own begins.
    pub shared_start: u32,
    /// Whether ptxas puts a `NOP` that means nothing before a `BSYNC`.
    pub pads_reconvergence: bool,
    /// Whether PTX has fences that only acquire or only release.
    pub has_one_sided_fences: bool,
    /// Whether only aligned barriers have `.DEFER_BLOCKING`.
    pub marks_aligned_barriers: bool,
    pub cluster: Option<ClusterConstants>,
    /// Whether a bulk load can go to another block of the cluster.
    pub loads_remotely: bool,
}

const SM_75: Target = Target {
    block_size: 0x0,
    grid_size: 0xc,
    stack_pointer: 0x28,
    local_window: 0x20,
    constant_window: 0x50,
    parameter_window: (0x40, 0),
    descriptor: None,
    dynamic_shared_size: Some(0x2c),
    grid_workspace: 0x8c,
    first_parameter: 0x160,
    shared_start: 0,
    pads_reconvergence: false,
    has_one_sided_fences: false,
    marks_aligned_barriers: false,
    cluster: None,
    loads_remotely: true,
};
const SM_80: Target = Target { descriptor: Some(0x118), marks_aligned_barriers: true, ..SM_75 };
const SM_90: Target = Target {
    constant_window: 0xd0,
    parameter_window: (0x198, 0x210),
    descriptor: Some(0x208),
    grid_workspace: 0x44,
    first_parameter: 0x210,
    shared_start: 0x400,
    has_one_sided_fences: true,
    cluster: Some(ClusterConstants {
        is_explicit: 0x140,
        sizes: 0x144,
        reciprocals: 0x150,
        counts: 0x15c,
        blocks: 0x188,
    }),
    ..SM_75
};
const SM_100: Target = Target {
    block_size: 0x360,
    grid_size: 0x370,
    stack_pointer: 0x37c,
    local_window: 0x2f8,
    constant_window: 0x120,
    parameter_window: (0x348, 0x380),
    descriptor: Some(0x358),
    dynamic_shared_size: None,
    grid_workspace: 0x254,
    first_parameter: 0x380,
    pads_reconvergence: true,
    cluster: Some(ClusterConstants {
        is_explicit: 0x36c,
        sizes: 0x2a0,
        reciprocals: 0x2b0,
        counts: 0x2c0,
        blocks: 0x2cc,
    }),
    ..SM_90
};
const SM_120: Target = Target { loads_remotely: false, ..SM_100 };

impl Target {
    pub const OLDEST: Self = SM_75;

    /// `None` for an architecture whose instructions are not read.
    pub fn named(name: &str) -> Option<Self> {
        match name.trim_matches(|it: char| !it.is_ascii_digit()).parse().ok()? {
            70..80 => Some(SM_75),
            80..90 => Some(SM_80),
            90 => Some(SM_90),
            100..120 => Some(SM_100),
            120..130 => Some(SM_120),
            _ => None,
        }
    }

    pub fn shown_by<'a>(mut instructions: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let target = instructions.clone().find_map(Self::shown_in)?;
        let mut has_descriptor = || instructions.any(|it| it.contains("c[0x0][0x118]"));
        Some(if target.descriptor.is_none() && has_descriptor() { SM_80 } else { target })
    }

    /// A kernel starts by loading the stack pointer, and each layout has its own way.
    pub fn shown_in(instruction: &str) -> Option<Self> {
        let (opcode, operands) = instruction.split_once(" R1, ")?;
        match crate::listing::without_schedule(operands).rsplit(' ').next()? {
            "c[0x0][0x37c]" => Some(SM_100),
            "c[0x0][0x28]" => Some(if opcode.trim_end() == "LDC" { SM_90 } else { SM_75 }),
            _ => None,
        }
    }
}

/// What starts at this offset in the bank of literals, if the listing has it.
pub fn literal(bank: &[u8], offset: u32, ty: Type) -> Option<u64> {
    let bytes = bank.get(offset as usize..).filter(|it| !it.is_empty())?.iter().take(ty.bytes() as usize);
    Some(bytes.rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

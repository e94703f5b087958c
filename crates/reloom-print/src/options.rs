//! What a caller may choose about each language.

/// How to print HIP.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hip {
    /// The compiler is to fuse no multiply and add.
    pub exact: bool,
    /// Some kernel might hang if two warps ran in step, so the source is not to build for waves of 64 lanes.
    pub needs_narrow_waves: bool,
}

/// How to print PTX.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ptx {
    /// The input's `.version`, which the instructions that are kept as they were may need.
    pub version: Option<(u32, u32)>,
}

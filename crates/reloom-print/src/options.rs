//! What a caller may choose about each language.

/// How to print HIP.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hip {
    /// The compiler is to fuse no multiply and add.
    pub exact: bool,
    /// It is for a GPU whose waves have 64 lanes, so code that counts on 32 is refused.
    pub wide_waves: bool,
}

/// How to print PTX.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ptx {
    /// The input's `.version`, which the instructions that are kept as they were may need.
    pub version: Option<(u32, u32)>,
}

//! What a module says of its kernels and variables, without being disassembled.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// In the order of their code.
    pub kernels: Vec<Entry>,
    /// Those that it defines in global and in constant memory.
    pub variables: Vec<Variable>,
}

/// A kernel. For PTX only its symbol and its size are known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub symbol: String,
    /// In a cubin, its place in the symbol table, by which `nvdisasm` selects functions.
    pub symbol_index: usize,
    pub registers: Option<u32>,
    /// Static shared memory, without what the driver reserves.
    pub shared_bytes: Option<u64>,
    /// Of its machine code, or of the text of its body.
    pub code_bytes: u64,
    /// The offset and the size of each.
    pub parameters: Option<Vec<(u32, u32)>>,
    /// It is known to store nothing.
    pub is_stub: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub symbol: String,
    pub is_constant: bool,
    pub bytes: u64,
}

//! What the code around a statement allows it.

use crate::data::Type;

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone)]
pub struct Array {
    pub name: &'static str,
    pub ty: Type,
    pub length: usize,
}

impl Array {
    pub fn new(name: &'static str, ty: Type, length: usize) -> Self {
        Self { name, ty, length }
    }
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub scalars: [Type; 2],
    pub takes_struct: bool,
    /// Without one, it gives a struct.
    pub result: Option<Type>,
}

#[derive(Clone, Default)]
pub struct Scope {
    /// These three are what this thread alone reads and assigns.
    pub variables: Vec<Variable>,
    pub arrays: Vec<Array>,
    pub structs: Vec<String>,
    /// These two are what nothing assigns.
    pub values: Vec<Variable>,
    pub constants: Vec<Array>,
    /// Those of the loops around, which lie between 0 and a little more than `MAX_LONG`.
    pub counters: Vec<Variable>,
    /// The most times that the loops around run it.
    pub trips: u32,
    /// How many statements it is inside.
    pub depth: u32,
    /// Otherwise it is in a device function, which has neither the thread's ids nor the kernel's parameters.
    pub is_kernel: bool,
    /// Every thread of the block gets here, and gets on from here.
    pub is_together: bool,
    /// `break` and `continue` are allowed.
    pub may_leave_loop: bool,
    /// The statement that returns early, if that is allowed.
    pub exit: Option<&'static str>,
}

impl Scope {
    pub fn new() -> Self {
        Self { trips: 1, ..Self::default() }
    }

    /// Inside a statement that only some threads enter.
    pub fn divergent(&self) -> Self {
        Self { is_together: false, depth: self.depth + 1, ..self.clone() }
    }
}

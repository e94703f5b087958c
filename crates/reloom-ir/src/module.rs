//! What surrounds code in both forms: functions' interfaces and the memory that has names.

use std::ops::Range;

use cranelift_entity::PrimaryMap;
use serde::{Deserialize, Serialize};

use crate::{Diagnostic, Space, Type, id};

id!(FunctionId, "function");
id!(GlobalId, "global");
id!(LocalId, "local");

/// Something that has an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Symbol {
    Global(GlobalId),
    Local(LocalId),
    /// The kernel's aggregate parameter with this index.
    Parameter(u32),
    Function(FunctionId),
}

impl Symbol {
    pub fn function(self) -> Option<FunctionId> {
        if let Symbol::Function(id) = self { Some(id) } else { None }
    }

    pub fn global(self) -> Option<GlobalId> {
        if let Symbol::Global(id) = self { Some(id) } else { None }
    }
}

impl From<FunctionId> for Symbol {
    fn from(id: FunctionId) -> Self {
        Symbol::Function(id)
    }
}

impl From<GlobalId> for Symbol {
    fn from(id: GlobalId) -> Self {
        Symbol::Global(id)
    }
}

/// One compilation unit. `B` is the form of its code: [`crate::graph::Graph`] or [`crate::tree::Tree`].
#[derive(Clone, Debug)]
pub struct Module<B> {
    /// The architecture that the input names, such as `sm_80`.
    pub target: Option<String>,
    pub globals: PrimaryMap<GlobalId, Global>,
    pub functions: PrimaryMap<FunctionId, Function<B>>,
}

impl<B> Default for Module<B> {
    fn default() -> Self {
        Self { target: None, globals: PrimaryMap::new(), functions: PrimaryMap::new() }
    }
}

impl<B> Module<B> {
    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function<B>)> {
        self.functions.iter().filter(|(_, function)| function.interface.is_kernel)
    }
}

#[derive(Clone, Debug)]
pub struct Function<B> {
    pub interface: Interface,
    pub body: Body<B>,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub enum Body<B> {
    Defined(B),
    /// Declared here and defined elsewhere.
    External,
    /// It could not be read. The rest of the module stands, except for what calls this.
    Refused(Diagnostic),
}

impl<B> Body<B> {
    pub fn defined(&self) -> Option<&B> {
        match self {
            Body::Defined(body) => Some(body),
            _ => None,
        }
    }
}

/// What a caller relies on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    /// The symbol, mangled if the input's is.
    pub name: String,
    pub is_kernel: bool,
    /// Only kernels have aggregates. Readers split those of other functions, and their results, into scalars.
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
    /// Empty unless code outside the module may call the function, or be it.
    pub grouping: Grouping,
    pub bounds: LaunchBounds,
    /// Pairs of input lines whose accesses no barrier orders, since the code does not wait for the
    /// first. A run faults if two warps then reach one byte.
    #[serde(skip)]
    pub unordered: Vec<[u32; 2]>,
    /// It is code for waves of 64 lanes, each of which is two warps.
    #[serde(skip)]
    pub has_wide_waves: bool,
    /// The input line of the definition.
    pub line: u32,
}

impl Interface {
    /// Whether a call may pass and receive these types.
    pub fn accepts(&self, results: &[Type], arguments: &[Type]) -> bool {
        self.results == results && self.parameters.iter().map(|it| it.ty()).eq(arguments.iter().copied().map(Some))
    }
}

/// Which of a call's scalars are the pieces of an aggregate. Caller and callee must agree on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grouping {
    /// In order.
    pub arguments: Vec<Passed>,
    /// The alignment of the results, if they are one aggregate.
    pub result: Option<u32>,
}

/// One argument as the ABI sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Passed {
    /// The indices of its scalars, which have one type.
    pub scalars: Range<usize>,
    /// Only an aggregate has one.
    pub align: Option<u32>,
}

impl Grouping {
    /// Every argument of a call that has `count` scalars.
    pub fn passed(&self, count: usize) -> Vec<Passed> {
        if self.arguments.is_empty() {
            return (0..count).map(|at| Passed { scalars: at..at + 1, align: None }).collect();
        }
        self.arguments.clone()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parameter {
    /// Read with [`crate::Op::Parameter`], at exactly this type.
    Scalar(Type),
    /// An `I64` scalar that the input declares to be an address.
    Pointer,
    /// Read with loads from [`Symbol::Parameter`].
    Aggregate { size: u32, align: u32 },
}

impl Parameter {
    /// The type of its value, unless it is an aggregate.
    pub fn ty(self) -> Option<Type> {
        match self {
            Parameter::Scalar(ty) => Some(ty),
            Parameter::Pointer => Some(Type::I64),
            Parameter::Aggregate { .. } => None,
        }
    }

    /// `(size, alignment)` in bytes.
    pub fn layout(self) -> (u32, u32) {
        match self {
            Parameter::Scalar(ty) => (ty.bytes(), ty.bytes()),
            Parameter::Pointer => (8, 8),
            Parameter::Aggregate { size, align } => (size, align),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchBounds {
    /// Only the product of the three limits a launch.
    pub max_threads: Option<[u32; 3]>,
    /// The one block shape that may be launched.
    pub required_threads: Option<[u32; 3]>,
    pub min_blocks: Option<u32>,
    pub max_registers: Option<u32>,
    /// The one shape of a cluster that may be launched.
    pub cluster: Option<[u32; 3]>,
    /// A launch must give clusters, of whatever shape.
    pub needs_cluster: bool,
    pub max_cluster_blocks: Option<u32>,
}

impl LaunchBounds {
    /// The most threads that a block may have, if the kernel says.
    pub fn threads(&self) -> Option<u32> {
        let shape = self.required_threads.or(self.max_threads)?;
        Some(shape.into_iter().fold(1, u32::saturating_mul))
    }
}

/// A variable in `Global`, `Constant` or `Shared` memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    pub name: String,
    pub space: Space,
    /// In bytes; 0 if the input does not say.
    pub size: u64,
    pub align: u32,
    /// The element type, if the input declares something better than bytes.
    pub element: Option<Type>,
    /// Defined elsewhere. In `Shared` that is the launch's dynamic shared memory.
    pub is_external: bool,
    /// In unified memory, where the host reads and writes it too.
    pub is_managed: bool,
    /// Its first bytes. The rest is zero, except in `Shared`, which starts unwritten.
    pub data: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// The eight bytes at `offset` hold the generic address of `target`, plus `addend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relocation {
    pub offset: u64,
    pub target: Symbol,
    pub addend: i64,
}

/// Memory that belongs to one call of a function by one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Local {
    pub size: u32,
    pub align: u32,
}

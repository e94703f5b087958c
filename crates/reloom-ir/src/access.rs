//! How memory is accessed: the width, the order and scope, and what the caches are told.

use serde::{Deserialize, Serialize};

use crate::op::is_default;
use crate::{Space, Type};

/// `lanes` consecutive values of `ty`, aligned to their total size.
///
/// A [strong](Self::is_strong) access is one event that other threads may observe. It is never split, merged, repeated,
/// dropped or moved across another effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub space: Space,
    pub ty: Type,
    /// 1, 2 or 4.
    pub lanes: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache: Cache,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hints: Hints,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ordering: Ordering,
    /// Matters only for orderings from `Relaxed` up. `Volatile` is relaxed at the scope of the system.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
}

impl Access {
    pub const fn plain(space: Space, ty: Type) -> Self {
        let (cache, hints) = (Cache::Default, Hints::NONE);
        Self { space, ty, lanes: 1, cache, hints, ordering: Ordering::Weak, scope: Scope::Device }
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        self.ty.bytes() * u32::from(self.lanes)
    }

    /// Whether a load like this may be repeated, moved or dropped, as long as no store comes between.
    pub fn is_plain(self) -> bool {
        self.ordering == Ordering::Weak
            && matches!(self.cache, Cache::Default | Cache::ReadOnly)
            && self.hints == Hints::NONE
    }

    /// Whether threads may communicate through it. PTX calls an access that skips the first cache weak, but it is
    /// assembled as a relaxed one, and code counts on that.
    pub fn is_strong(self) -> bool {
        self.ordering != Ordering::Weak
            || matches!(self.cache, Cache::GlobalLevel | Cache::Bypass) && !self.hints.is_read_only
    }
}

/// PTX's cache operators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cache {
    #[default]
    Default,
    /// A load of memory that nothing writes during the launch.
    ReadOnly,
    AllLevels,
    GlobalLevel,
    Streaming,
    LastUse,
    /// A load that fetches again, or a store that writes through.
    Bypass,
}

/// What an access tells the caches besides its operator. None of it changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    pub first_level: Option<Eviction>,
    pub second_level: Option<Eviction>,
    pub prefetch: Option<Prefetch>,
    /// What [`Cache::ReadOnly`] says, for a load that has another operator.
    pub is_read_only: bool,
    /// The effect has one more operand, its last: an `I64` cache policy.
    pub has_policy: bool,
}

impl Hints {
    pub const NONE: Self =
        Self { first_level: None, second_level: None, prefetch: None, is_read_only: false, has_policy: false };
}

/// The priority with which a cache keeps a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Eviction {
    Normal,
    Unchanged,
    First,
    Last,
    NoAllocate,
}

/// How much a load brings into the second cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Prefetch {
    Bytes64,
    Bytes128,
    Bytes256,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ordering {
    #[default]
    Weak,
    Volatile,
    /// Also that of an atomic which names none.
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    Sequential,
}

impl Ordering {
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcquireRelease | Self::Sequential)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcquireRelease | Self::Sequential)
    }
}

/// From the narrowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Block,
    Cluster,
    #[default]
    Device,
    System,
}

//! Makes running out of memory an error, and not an abort.
//!
//! A buffer whose size an input gives is allocated [`fallibly`], so that its owner can say what did not fit. Rust aborts
//! when any other allocation fails, and has no stable hook for that, so a program wraps its [`Allocator`].

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::collections::TryReserveError;
use std::io::{Write, stderr};
use std::sync::{Mutex, OnceLock};

thread_local! {
    static IS_FALLIBLE: Cell<bool> = const { Cell::new(false) };
}

static EXIT_STATUS: OnceLock<u8> = OnceLock::new();

/// Calls a `try_reserve`, whose failure the [`Allocator`] then leaves to the caller.
pub fn fallibly(reserve: impl FnOnce() -> Result<(), TryReserveError>) -> Result<(), TryReserveError> {
    IS_FALLIBLE.set(true);
    let result = reserve();
    IS_FALLIBLE.set(false);
    result
}

/// An empty buffer with room for this many bytes.
pub fn with_capacity(size: usize) -> Result<Vec<u8>, TryReserveError> {
    let mut bytes = Vec::new();
    fallibly(|| bytes.try_reserve_exact(size))?;
    Ok(bytes)
}

/// The parts in one new buffer.
pub fn concat(parts: &[&[u8]]) -> Result<Vec<u8>, TryReserveError> {
    let mut bytes = with_capacity(parts.iter().map(|part| part.len()).sum())?;
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    Ok(bytes)
}

/// From now on the [`Allocator`] ends the process with this status. A library that is a guest in one does not call it.
pub fn exit_when_exhausted(status: u8) {
    EXIT_STATUS.get_or_init(|| status);
}

/// Another allocator, with a message and an exit status in place of the abort.
pub struct Allocator<A>(pub A);

#[inline]
fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        exhausted(size);
    }
    block
}

/// Nothing here allocates.
#[cold]
fn exhausted(size: usize) {
    let Some(&status) = EXIT_STATUS.get().filter(|_| !IS_FALLIBLE.get()) else { return };
    // Other threads that run out wait here until the process has ended.
    static ENDING: Mutex<()> = Mutex::new(());
    let _ending = ENDING.lock();
    _ = writeln!(stderr(), "error: out of memory: there is no room for {size} more bytes");
    std::process::exit(status.into());
}

// SAFETY: each method passes its arguments and its result on unchanged, and none unwinds.
#[allow(unsafe_code)]
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { self.0.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) }
    }
}

//! The threads that do the work. Recovery recurses as deeply as expressions nest, so they have large stacks.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::{Scope, ThreadPool, ThreadPoolBuilder};

use crate::{Diagnostic, Kind};

const STACK_BYTES: usize = 256 << 20;
/// How many parts of a library are in memory at once, at most. Further threads share their kernels.
const MAX_LANES: usize = 8;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

fn start(threads: usize) -> Result<ThreadPool, Diagnostic> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    builder
        .start_handler(|_| IS_WORKER.set(true))
        .build()
        .map_err(|error| Diagnostic::unusable(format!("cannot start threads: {error}")))
}

/// Calls `work`, inside which reloom uses this many threads and not one for each core. No result depends on the number.
pub fn with_threads<T: Send>(threads: NonZeroUsize, work: impl FnOnce() -> T + Send) -> Result<T, Diagnostic> {
    Ok(start(threads.get())?.install(work))
}

pub(crate) fn on_workers<T: Send>(work: impl FnOnce() -> Result<T, Diagnostic> + Send) -> Result<T, Diagnostic> {
    if IS_WORKER.get() {
        return contain(work)?;
    }
    let pool = shared()?;
    let run = || pool.install(|| contain(work)?);
    if rayon::current_thread_index().is_none() {
        return run();
    }
    // A thread of the caller's own pool would take its other jobs while it waited, until its stack overflowed.
    std::thread::scope(|scope| scope.spawn(run).join().expect("a panic is contained"))
}

/// A forked process, such as Python's `multiprocessing` makes, lacks its parent's threads and so starts its own.
fn shared() -> Result<&'static ThreadPool, Diagnostic> {
    static SHARED: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    match *shared {
        Some((owner, pool)) if owner == std::process::id() => Ok(pool),
        _ => {
            let pool: &ThreadPool = Box::leak(Box::new(start(0)?));
            *shared = Some((std::process::id(), pool));
            Ok(pool)
        }
    }
}

/// Calls `work` for a few items at a time, on all threads, and hands each result to `sink` in the order of the items.
///
/// A result waits for those before it, so it should hold no [`Kernel`](crate::Kernel). An error from `sink` ends all.
/// `sink` runs under a lock, and must not call reloom.
pub fn in_turn<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> T + Sync,
    mut sink: impl FnMut(T) -> Result<(), Diagnostic> + Send,
) -> Result<(), Diagnostic> {
    let (mut waiting, mut due, next) = (BTreeMap::new(), 0, AtomicUsize::new(0));
    let deliver = Mutex::new(|index: usize, result: T| {
        waiting.insert(index, result);
        while let Some(result) = waiting.remove(&due) {
            sink(result)?;
            due += 1;
        }
        Ok(())
    });
    let failure = OnceLock::new();
    let step = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(result) = items.get(index).filter(|_| failure.get().is_none()).map(&work) else { return false };
        let delivered = deliver.lock().unwrap_or_else(PoisonError::into_inner)(index, result);
        delivered.map_err(|error: Diagnostic| failure.set(error)).is_ok()
    };
    on_workers(|| {
        rayon::scope(|scope| (0..rayon::current_num_threads().min(MAX_LANES)).for_each(|_| repeat(scope, &step)));
        failure.get().cloned().map_or(Ok(()), Err)
    })
}

/// Each step is a job of its own. A thread that waits takes other jobs, and a whole loop would keep it from its own item.
fn repeat<'a>(scope: &Scope<'a>, step: &'a (dyn Fn() -> bool + Sync)) {
    scope.spawn(move |scope| {
        if step() {
            repeat(scope, step);
        }
    });
}

/// Adds `amount` to the counter, if there is one, when the work is done.
pub(crate) fn counting<T>(counter: &Option<Arc<AtomicUsize>>, amount: usize, work: impl FnOnce() -> T) -> T {
    let result = work();
    counter.iter().for_each(|it| _ = it.fetch_add(amount, Ordering::Relaxed));
    result
}

/// Turns a panic into an error, so that a bug that one kernel meets does not stop the rest.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Diagnostic::internal(text.unwrap_or("a panic"))
    })
}

impl Diagnostic {
    pub(crate) fn internal(what: &str) -> Self {
        Self::new(Kind::Failed, format!("internal error: {what}"))
            .with_help("this is a bug in reloom; please report it with the input")
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn calls_from_another_pool_do_not_nest() {
        let open = AtomicUsize::new(0);
        let call = |_| {
            let depth = open.fetch_add(1, Ordering::Relaxed) + 1;
            on_workers(|| Ok(())).unwrap();
            open.fetch_sub(1, Ordering::Relaxed);
            depth
        };
        let pool = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        assert_eq!(pool.install(|| (0..200).into_par_iter().with_max_len(1).map(call).max()), Some(1));
    }
}

//! Works through a stream of items on many threads, in order and with few of them in memory.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::thread;

use reloom::Diagnostic;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::journal::Journal;
use crate::{Result, digest};

/// How far the threads may run ahead of a slow item.
const ITEMS_PER_THREAD: usize = 64;

/// Hears how a command is getting on.
pub trait Progress {
    /// An earlier run has finished `resumed` of the `total` items.
    fn start(&self, total: u64, resumed: u64);
    /// One more is finished.
    fn advance(&self);
    /// A source or a row failed, and the rest go on.
    fn fail(&self, message: &str);
    /// Nothing failed, but a row is left out.
    fn note(&self, message: &str);
}

/// Who does a command's work, and who hears of it.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pub threads: NonZeroUsize,
    pub progress: &'a dyn Progress,
}

/// One command's work.
pub(crate) struct Job<'a, S, W> {
    /// All that a result depends on besides its item.
    pub settings: S,
    pub total: u64,
    pub journal: Option<&'a mut Journal>,
    /// Its error ends the command.
    pub work: W,
}

impl Workers<'_> {
    /// Hands each item's result to `finished` in order, whether it comes from the journal or is new.
    pub(crate) fn run<I, R>(
        self,
        job: Job<impl Serialize, impl Fn(&I) -> Result<R> + Sync>,
        items: impl Iterator<Item = Result<I>>,
        mut finished: impl FnMut(&R),
    ) -> Result<()>
    where
        I: Serialize + Send,
        R: Serialize + DeserializeOwned + Send,
    {
        let Job { settings, total, mut journal, work } = job;
        let tools = journal.iter().flat_map(|_| reloom::tools()).map(|it| it.version);
        let versions = (env!("CARGO_PKG_VERSION"), env!("RELOOM_SOURCES"), tools.collect::<Vec<_>>());
        let key = |item: &I| {
            let json = serde_json::to_vec(&(&versions, &settings, item));
            digest(json.expect("items and settings are plain data"))
        };
        let (mut items, mut resumed) = (items.peekable(), 0);
        while let Some(journal) = &mut journal {
            let result = match items.peek() {
                Some(item) => journal.replay(&key(item.as_ref().map_err(Clone::clone)?))?,
                None => journal.expect_end().map(|()| None)?,
            };
            let Some(result) = result else { break };
            finished(&result);
            items.next();
            resumed += 1;
        }
        self.progress.start(total, resumed);
        let keyed = items.map(|item| item.map(|item| (key(&item), item)));
        let work = |(key, item): (String, I)| Ok((key, work(&item)?));
        map_in_order(self.threads, keyed, work, |(key, result)| {
            journal.iter_mut().try_for_each(|journal| journal.append(&key, &result))?;
            finished(&result);
            self.progress.advance();
            Ok(())
        })
    }
}

type Task<I, R> = (I, SyncSender<Result<R>>);

/// Each item gets one thread, which spares reloom's own parallel steps from competing.
fn map_in_order<I: Send, R: Send>(
    threads: NonZeroUsize,
    items: impl Iterator<Item = Result<I>>,
    work: impl Fn(I) -> Result<R> + Sync,
    mut finished: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let (sender, tasks) = mpsc::channel::<Task<I, R>>();
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    let serve = || std::iter::from_fn(next).for_each(|(item, reply)| _ = reply.send(work(item)));
    let lost = || Diagnostic::unusable("internal error: a thread ended early");
    thread::scope(|scope| {
        let worker = || {
            if let Err(error) = reloom::with_threads(NonZeroUsize::MIN, serve) {
                std::iter::from_fn(next).for_each(|(_, reply)| _ = reply.send(Err(error.clone())));
            }
        };
        let feed = || {
            for _ in 0..threads.get() {
                let started = thread::Builder::new().spawn_scoped(scope, worker);
                started.map_err(|error| Diagnostic::unusable(format!("cannot start threads: {error}")))?;
            }
            let (mut items, mut pending) = (items.fuse(), VecDeque::<Receiver<Result<R>>>::new());
            loop {
                for item in items.by_ref().take(threads.get() * ITEMS_PER_THREAD - pending.len()) {
                    let (reply, result) = mpsc::sync_channel(1);
                    sender.send((item?, reply)).map_err(|_| lost())?;
                    pending.push_back(result);
                }
                let Some(oldest) = pending.pop_front() else { return Ok(()) };
                finished(oldest.recv().map_err(|_| lost())??)?;
            }
        };
        let ending = feed();
        drop(sender);
        // After an error, what is still queued is not worth doing.
        while next().is_some() {}
        ending
    })
}

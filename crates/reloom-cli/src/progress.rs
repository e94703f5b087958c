//! Shows on a terminal that long work goes on. Short work gets nothing, and a log only a line now and then.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::note;

const LOG_INTERVAL: Duration = Duration::from_secs(20);
/// A job of fewer kernels than this leaves no line in a log.
const MIN_LOGGED: usize = 50;
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// For work that cannot say how far it has got.
pub fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    counted(activity, 1, |_| work())
}

/// `work` counts up to `total` in what it is given.
pub fn counted<T>(activity: &'static str, total: usize, work: impl FnOnce(Arc<AtomicUsize>) -> T) -> T {
    streamed(activity, total, |done, _| work(done))
}

/// As [`counted`], for work that says things as it goes. It does so inside `ProgressBar::suspend`.
pub fn streamed<T>(activity: &'static str, total: usize, work: impl FnOnce(Arc<AtomicUsize>, &ProgressBar) -> T) -> T {
    let (bar, done) = (bar(total).with_message(activity), Arc::<AtomicUsize>::default());
    let show = || match bar.is_hidden() {
        true if total >= MIN_LOGGED => {
            note(format_args!("note: still {activity}: {} of {total} kernels done", read(&done)))
        }
        true => {}
        false => bar.set_position(read(&done)),
    };
    let (patience, tick) = if bar.is_hidden() { (LOG_INTERVAL, LOG_INTERVAL) } else { (PATIENCE, TICK) };
    let result = watching(patience, tick, show, || work(done.clone(), &bar));
    bar.finish_and_clear();
    result
}

/// `work` counts the kernels that are done, up to `total`, and the launches that it has tried.
pub fn checking<T>(total: usize, work: impl FnOnce(Arc<AtomicUsize>, Arc<AtomicUsize>) -> T) -> T {
    let (bar, [done, launches]) = (bar(total), <[Arc<AtomicUsize>; 2]>::default());
    let show = || {
        if bar.is_hidden() {
            let (done, launches) = (read(&done), read(&launches));
            return note(format_args!(
                "note: still checking: {done} of {total} kernels done, {launches} launches tried"
            ));
        }
        bar.set_message(format!("checking, {} launches tried", read(&launches)));
        bar.set_position(read(&done));
    };
    let (patience, tick) = if bar.is_hidden() { (LOG_INTERVAL, LOG_INTERVAL) } else { (PATIENCE, TICK) };
    let result = watching(patience, tick, show, || work(done.clone(), launches.clone()));
    bar.finish_and_clear();
    result
}

fn read(counter: &AtomicUsize) -> u64 {
    counter.load(Ordering::Relaxed) as u64
}

fn bar(total: usize) -> ProgressBar {
    let template =
        if total > 1 { "{spinner} {msg} {wide_bar} {pos}/{len} {elapsed}" } else { "{spinner} {msg} {elapsed}" };
    ProgressBar::new(total as u64).with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// Once `work` has gone on for `patience`, another thread calls `show` at every `tick`.
fn watching<T>(patience: Duration, tick: Duration, show: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut pause = patience;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                show();
                pause = tick;
            }
        });
        // Moved here, so that it ends the thread even if the work panics.
        let _running = running;
        work()
    })
}

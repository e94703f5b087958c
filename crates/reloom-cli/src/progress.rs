//! Shows on a terminal that long work goes on. Short work, and a log, get nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// For work that cannot say how far it has got.
pub fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    counted(activity, 1, |_| work())
}

/// `work` counts up to `total` in what it is given.
pub fn counted<T>(activity: &'static str, total: usize, work: impl FnOnce(Arc<AtomicUsize>) -> T) -> T {
    let template =
        if total > 1 { "{spinner} {msg} {wide_bar} {pos}/{len} {elapsed}" } else { "{spinner} {msg} {elapsed}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let (bar, done) = (ProgressBar::new(total as u64).with_style(style).with_message(activity), Arc::default());
    if bar.is_hidden() {
        return work(done);
    }
    let (running, ended) = channel::<()>();
    let (start, seen) = (Instant::now(), Arc::<AtomicUsize>::clone(&done));
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if start.elapsed() >= PATIENCE {
                    bar.set_position(seen.load(Ordering::Relaxed) as u64);
                }
            }
            bar.finish_and_clear();
        });
        // Moved here, so that it ends the thread even if the work panics.
        let _running = running;
        work(done)
    })
}

//! Runs a tool on text that may make it run for ever, or fill the memory or the disk.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use crate::{Error, Tool, confined, messages};

const MAX_MESSAGE_BYTES: u64 = 1 << 16;
/// A confined tool has nothing to wait for, so its limit is on processor time, which a busy machine does not use up. If
/// it takes this many times as long by the clock, the machine is at fault.
const PATIENCE: u32 = 20;

/// How a run that had no result ended. The first three have the tool's messages.
pub(crate) enum Setback {
    /// It found fault with the source.
    Rejected(String),
    /// It crashed or gave up, for which the source or the machine may be to blame.
    Unclear(String),
    /// Something outside ended it.
    Killed(String),
    TimeLimit,
}

impl Tool {
    /// The tool's temporary files go into `scratch`, so that they are removed even if it is killed.
    pub(crate) fn run_limited(
        self,
        command: &Command,
        scratch: &Path,
        time: Duration,
        is_confined: bool,
    ) -> Result<Option<Setback>, Error> {
        let (failed, start) = (&self.failed(), Instant::now());
        let mut file = tempfile::tempfile_in(scratch).map_err(failed)?;
        let ending = match is_confined {
            true => confined::within(scratch, || run(command, scratch, &file, time, time.saturating_mul(PATIENCE)))?,
            false => run(command, scratch, &file, time, time),
        };
        let status = match ending.map_err(failed)? {
            Some(status) if status.success() => return Ok(None),
            Some(status) => status,
            None if is_confined => return Ok(Some(Setback::Killed("it got too little processor time".into()))),
            None => return Ok(Some(Setback::TimeLimit)),
        };
        let mut text = Vec::new();
        file.rewind().and_then(|()| file.take(MAX_MESSAGE_BYTES).read_to_end(&mut text)).map_err(failed)?;
        // The scratch folder's name is random, and messages should not be.
        let text = String::from_utf8_lossy(&text).replace(&format!("{}/", scratch.display()), "");
        let text = if text.trim().is_empty() { status.to_string() } else { text.trim().into() };
        // The limit on processor time kills as anyone else would, but not before that much time has passed.
        let is_late = start.elapsed() >= time;
        Ok(Some(match () {
            () if is_late && (is_killed(status) || text.contains("Killed")) => Setback::TimeLimit,
            () if is_killed(status) => Setback::Killed(text),
            () if messages::blame_source(&text) => Setback::Rejected(text),
            () => Setback::Unclear(text),
        }))
    }
}

/// nvcc runs each step through a shell, and passes on the status with which that reports a signal.
#[cfg(unix)]
fn is_killed(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::Signal;

    let signal = status.signal().or(status.code().map(|it| it - 128));
    [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT].iter().any(|it| Some(it.as_raw()) == signal)
}

/// Each of its programs gets `time` of a processor. Gives nothing if it has not ended after `wait`.
#[cfg(unix)]
fn run(
    command: &Command,
    scratch: &Path,
    messages: &File,
    time: Duration,
    wait: Duration,
) -> io::Result<Option<ExitStatus>> {
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;
    use std::sync::mpsc;

    use rustix::process::{Pid, Signal, kill_process_group};

    // 4 GiB of memory, 256 MiB a file and no core dump; `ulimit` fails only where a lower limit is in force already.
    const SCRIPT: &str =
        r#"{ ulimit -v 4194304; ulimit -f 524288; ulimit -c 0; ulimit -t "$0"; } 2>/dev/null; exec "$@""#;
    let mut shell = Command::new("/bin/sh");
    // The kernel counts in ticks, so a limit of exactly `time` could strike a little early.
    shell.args(["-c", SCRIPT]).arg(time.as_secs().saturating_add(1).to_string());
    shell.arg(command.get_program()).args(command.get_args()).env("LC_ALL", "C");
    shell.current_dir(command.get_current_dir().unwrap_or(scratch)).env("TMPDIR", scratch).process_group(0);
    let mut child = shell.stdin(Stdio::null()).stdout(messages.try_clone()?).stderr(messages.try_clone()?).spawn()?;
    let (group, (sender, ending)) = (Pid::from_child(&child), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(move || sender.send(child.wait()));
        let status = ending.recv_timeout(wait).ok().transpose();
        if !matches!(status, Ok(Some(status)) if status.code().is_some()) {
            // A driver that is killed leaves its step running. This fails only if there is none.
            _ = kill_process_group(group, Signal::KILL);
        }
        status
    })
}

#[cfg(not(unix))]
fn is_killed(_: ExitStatus) -> bool {
    false
}

#[cfg(not(unix))]
fn run(_: &Command, _: &Path, _: &File, _: Duration, _: Duration) -> io::Result<Option<ExitStatus>> {
    Err(io::Error::other("limits on time and memory need a Unix system"))
}

//! Runs a tool on text that may make it run for ever, or fill the memory or the disk.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use crate::{Error, Tool};

const MAX_MESSAGE_BYTES: u64 = 1 << 16;

impl Tool {
    /// The tool's temporary files go into `scratch`, so that they are removed even if it is killed.
    pub(crate) fn run_limited(self, command: &Command, scratch: &Path, time: Duration) -> Result<(), Error> {
        let failed = &self.failed();
        let mut messages = tempfile::tempfile_in(scratch).map_err(failed)?;
        match run(command, scratch, &messages, time).map_err(failed)? {
            Some(status) if status.success() => Ok(()),
            Some(status) => {
                let mut text = Vec::new();
                messages
                    .rewind()
                    .and_then(|()| messages.take(MAX_MESSAGE_BYTES).read_to_end(&mut text))
                    .map_err(failed)?;
                // The scratch folder's name is random, and messages should not be.
                let text = String::from_utf8_lossy(&text).replace(&format!("{}/", scratch.display()), "");
                Err(Error::Failed(
                    self.name,
                    if text.trim().is_empty() { status.to_string() } else { text.trim().into() },
                ))
            }
            None => Err(Error::Failed(self.name, format!("it passed the time limit of {} s", time.as_secs_f64()))),
        }
    }
}

/// Gives nothing if the time ran out.
#[cfg(unix)]
fn run(command: &Command, scratch: &Path, messages: &File, time: Duration) -> io::Result<Option<ExitStatus>> {
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;
    use std::sync::mpsc;

    use rustix::process::{Pid, Signal, kill_process_group};

    // 4 GiB of memory, 256 MiB a file and no core dump; `ulimit` fails only where a lower limit is in force already.
    // The limit on processor time ends a tool that outlives reloom.
    const SCRIPT: &str =
        r#"{ ulimit -v 4194304; ulimit -f 524288; ulimit -c 0; ulimit -t "$0"; } 2>/dev/null; exec "$@""#;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).arg(time.as_secs().saturating_add(2).to_string());
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap_or(scratch)).env("TMPDIR", scratch).process_group(0);
    let mut child = shell.stdin(Stdio::null()).stdout(messages.try_clone()?).stderr(messages.try_clone()?).spawn()?;
    let (group, (sender, ending)) = (Pid::from_child(&child), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(move || sender.send(child.wait()));
        match ending.recv_timeout(time) {
            Ok(status) => status.map(Some),
            Err(_) => {
                // This fails only if the tool has just ended.
                _ = kill_process_group(group, Signal::KILL);
                Ok(None)
            }
        }
    })
}

#[cfg(not(unix))]
fn run(_: &Command, _: &Path, _: &File, _: Duration) -> io::Result<Option<ExitStatus>> {
    Err(io::Error::other("limits on time and memory need a Unix system"))
}

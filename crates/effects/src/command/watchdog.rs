//! Kills the running programs if this process dies without the chance to, as by `kill -9`.
//!
//! The kernel's parent-death signal would reach a child but not the child's own children, and only on Linux. So a
//! shell waits for the end of a pipe that only we hold open, and then kills the process groups listed in a file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;

/// The list is the shell's standard output, since that is a descriptor which `Command` can pass.
const SCRIPT: &str =
    r#"read -r _; while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&1"#;
/// Each job has a line of its own, which it overwrites in place.
const LINE_BYTES: usize = 12;

/// Outlives this process by a moment, to kill the process groups that it is watching.
pub struct Watchdog {
    shell: Child,
    groups: File,
    free_lines: Mutex<Vec<usize>>,
}

/// Takes its group off the list when dropped.
pub struct Watched {
    watchdog: Arc<Watchdog>,
    line: usize,
}

impl Watchdog {
    /// Returns `None` on a system without a shell, such as a minimal container, which ends with its first process.
    pub fn start(jobs: usize) -> io::Result<Option<Arc<Self>>> {
        let groups = tempfile::tempfile()?;
        groups.write_all_at(line("").repeat(jobs).as_bytes(), 0)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(groups.try_clone()?).stderr(Stdio::null());
        // In a group of its own, it survives a signal to ours.
        match command.process_group(0).spawn() {
            Ok(shell) => Ok(Some(Self { shell, groups, free_lines: Mutex::new((0..jobs).collect()) }.into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Watches one more group, if there are fewer than it was started for.
    pub fn watch(self: &Arc<Self>, group: u32) -> io::Result<Watched> {
        let line =
            self.free_lines.lock().pop().ok_or_else(|| io::Error::other("too many programs run at once"))?;
        let watch = Watched { watchdog: self.clone(), line };
        watch.write(&group.to_string()).map(|()| watch)
    }
}

impl Watched {
    fn write(&self, text: &str) -> io::Result<()> {
        self.watchdog.groups.write_all_at(line(text).as_bytes(), (self.line * LINE_BYTES) as u64)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        _ = self.write("");
        self.watchdog.free_lines.lock().push(self.line);
    }
}

impl Drop for Watchdog {
    /// Every program has ended by now.
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

fn line(text: &str) -> String {
    format!("{text:<0$}\n", LINE_BYTES - 1)
}

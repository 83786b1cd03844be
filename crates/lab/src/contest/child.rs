//! Runs a command that may crash, hang or print without end.

use std::fs::File;
use std::io::{Read, Result, Seek, SeekFrom, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use oa_core::budget::Budget;
use oa_host::pause;
use serde::{Deserialize, Serialize};

/// How much of the end of standard error is kept.
const COMPLAINT_BYTES: u64 = 2048;

/// What a command may take before it is killed.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// The time after its limit.
    pub grace: Duration,
    pub output_bytes: u64,
}

/// What a command did. Nothing in it is checked yet.
#[derive(Serialize, Deserialize)]
pub struct Transcript {
    pub ending: Ending,
    pub seconds: f64,
    pub peak_kib: Option<u64>,
    pub stdout: String,
    pub stderr: String,
}

impl Transcript {
    /// As of a command that at once printed this, or failed with this complaint.
    pub fn in_place_of_a_run(output: std::result::Result<String, String>) -> Self {
        Self {
            ending: Ending::Exited(output.is_err().into()),
            seconds: 0.0,
            peak_kib: None,
            stderr: output.as_ref().err().cloned().unwrap_or_default(),
            stdout: output.unwrap_or_default(),
        }
    }
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    Signalled(String),
    Overdue,
    Flooded,
}

/// Returns `None` if `stop` is cancelled first.
pub fn run(
    mut command: Command,
    input: &str,
    limit: Duration,
    allowance: Allowance,
    stop: &Budget,
) -> Result<Option<Transcript>> {
    // Files, unlike pipes, never block on a command that does not read, or on a child that it left
    // behind.
    let (mut stdin, stdout, stderr) = (
        tempfile::tempfile()?,
        tempfile::tempfile()?,
        tempfile::tempfile()?,
    );
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    command
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);

    let start = Instant::now();
    let mut group = Group(command.spawn()?);
    let mut peak_kib = None;
    let ending = loop {
        if stop.is_spent() {
            return Ok(None);
        }
        if stdout.metadata()?.len() + stderr.metadata()?.len() > allowance.output_bytes {
            break Ending::Flooded;
        }
        if let Some(status) = group.0.try_wait()? {
            break status
                .code()
                .map_or_else(|| Ending::Signalled(status.to_string()), Ending::Exited);
        }
        if start.elapsed() > limit.saturating_add(allowance.grace) {
            break Ending::Overdue;
        }
        peak_kib = peak_kib.max(group.peak_kib());
        pause(start);
    };
    let seconds = start.elapsed().as_secs_f64();
    drop(group);
    let stdout = if matches!(ending, Ending::Exited(_)) {
        tail(stdout, allowance.output_bytes)?
    } else {
        String::new()
    };
    Ok(Some(Transcript {
        ending,
        seconds,
        peak_kib,
        stdout,
        stderr: tail(stderr, COMPLAINT_BYTES)?,
    }))
}

fn tail(mut file: File, bytes: u64) -> Result<String> {
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(bytes),
    ))?;
    let mut text = Vec::new();
    file.take(bytes).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// The leader of a process group, none of which outlives this.
struct Group(Child);

impl Group {
    /// The leader's peak resident size so far, where the system tells it.
    fn peak_kib(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The standard library cannot signal a group, but every shell can. Failure means that it
        // has ended already.
        let kill = format!("kill -s KILL -- -{}", self.0.id());
        let _ = Command::new("sh")
            .args(["-c", &kill])
            .stderr(Stdio::null())
            .status();
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

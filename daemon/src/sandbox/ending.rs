//! How a step ended, worked out from what its backend and its helper say.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use cordon_helper::{BYTES_PER_FILE, EXIT_BROKEN, EXIT_TIMED_OUT, Report};
use jiff::SignedDuration;

use crate::domain::{
    ids::Step,
    sandbox::{Sandbox, StepSpec},
};

/// What a sandbox exits with when the sandbox itself broke or was stopped, and not its worker.
const SANDBOX_DIED: [i32; 4] = [EXIT_BROKEN, 137, 143, 255];
/// What gVisor exits with, in silence, when it cannot start a thread.
const RUNTIME_CRASHED: i32 = 2;

/// How a sandbox exited, as its backend saw it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// The helper exited with this status, which is usually the worker's own.
    Status(i32),
    OutOfMemory,
    /// The sandbox is gone, and nobody saw how it ended.
    Vanished,
    /// The backend itself knows how the step ended, whatever the helper says.
    Ended(Ending),
}

/// What the helper said about the worker's end. [`Ending::of`] reads it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HelperReport(pub(super) u8);

impl HelperReport {
    /// Returns true if this is a service's word that it is ready, and not its end.
    pub fn says_ready(self) -> bool {
        self.0 == Report::Ready as u8
    }
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The worker exited by itself, with this status.
    Exited(i32),
    TimedOut,
    OutOfMemory,
    OutOfDisk,
    OutOfFiles,
    /// The worker exited with this status, after it had been refused a process.
    OutOfProcesses(i32),
    /// The runtime crashed.
    Crashed,
    /// The kernel of the step's microVM stopped.
    GuestCrashed,
    /// The step's microVM sent nonsense on its link, and was killed.
    BrokeTheLink,
    /// The worker's command could not be started.
    NotStarted,
    /// The daemon stopped watching the step, and killed it.
    Interrupted,
}

impl Ending {
    /// Combines the backend's `exit` with the helper's `report`, if the helper got to send one.
    ///
    /// The status always comes from the backend. The report can only name the limit that ended the
    /// worker, so it cannot turn a failure into a success. An error means that the sandbox failed,
    /// and not the worker.
    pub fn of(exit: Exit, report: Option<HelperReport>) -> Result<Self> {
        match exit {
            Exit::Vanished => bail!("the sandbox disappeared while it ran"),
            Exit::Ended(ending) => return Ok(ending),
            Exit::Status(_) | Exit::OutOfMemory => {}
        }
        let Some(HelperReport(byte)) = report else {
            return Self::without_a_report(exit);
        };
        let Some(report) = Report::from_byte(byte) else {
            bail!("the helper ended its log with the unknown code {byte}");
        };

        Ok(match (report, exit) {
            (Report::Ready | Report::NeverReady | Report::StepEnded, _) => {
                bail!("the helper ended its log with a service's code {byte}")
            }
            (Report::TimedOut, _) => Self::TimedOut,
            (Report::OutOfMemory, _) => Self::OutOfMemory,
            (Report::OutOfDisk, _) => Self::OutOfDisk,
            (Report::OutOfFiles, _) => Self::OutOfFiles,
            (Report::NotStarted, Exit::Status(_)) => Self::NotStarted,
            (Report::OutOfProcesses, Exit::Status(status)) => Self::OutOfProcesses(status),
            (Report::Exited, Exit::Status(status)) => Self::Exited(status),
            (_, Exit::OutOfMemory | Exit::Vanished | Exit::Ended(_)) => Self::OutOfMemory,
        })
    }

    fn without_a_report(exit: Exit) -> Result<Self> {
        let Exit::Status(status) = exit else {
            return Ok(Self::OutOfMemory);
        };
        match status {
            EXIT_TIMED_OUT => Ok(Self::TimedOut),
            RUNTIME_CRASHED => Ok(Self::Crashed),
            _ if SANDBOX_DIED.contains(&status) => {
                bail!("the sandbox was stopped from outside, or broke (status {status})")
            }
            _ => Ok(Self::Exited(status)),
        }
    }

    /// Returns a sentence that says how the step failed, or `None` if it succeeded.
    pub fn failure(self, step: Step, spec: &StepSpec) -> Option<String> {
        let (who, timeout_key) = match step {
            Step::Agent => ("the worker", "timeout"),
            Step::Verify | Step::BaseVerify | Step::OldTests | Step::OldCode => {
                ("`verify`", "verify_timeout")
            }
            Step::Setup
            | Step::VerifySetup
            | Step::BaseSetup
            | Step::OldTestsSetup
            | Step::OldCodeSetup
            | Step::SecondOpinionSetup
            | Step::ShellSetup => ("`setup`", "setup_timeout"),
            Step::Shell => ("the shell", "time limit"),
            Step::SecondOpinion => ("the reviewer", "timeout"),
            Step::Reproduce(_) if step.is_setup() => ("`setup`", "setup_timeout"),
            Step::Reproduce(_) => ("the command", "reproduce_timeout"),
        };
        let sandbox = spec.confinement.sandbox();
        let limits = sandbox.map(|sandbox| sandbox.limits).unwrap_or_default();
        let left = sandbox
            .map(Sandbox::limits_of_the_worker)
            .unwrap_or_default();
        let shared = |bytes: u64, left: u64| match bytes - left {
            0 => ByteSize(bytes).to_string(),
            taken => format!(
                "{}, of which services take {}",
                ByteSize(bytes),
                ByteSize(taken)
            ),
        };

        Some(match self {
            Self::Exited(0) => return None,
            Self::Exited(status) => format!("{who} exited with status {status}"),
            Self::TimedOut => {
                let timeout = SignedDuration::try_from(spec.timeout).unwrap_or_default();
                format!("{who} ran past its `{timeout_key}` of {timeout:#}")
            }
            Self::OutOfMemory => {
                let memory = shared(limits.memory_bytes, left.memory_bytes);
                format!("{who} ran out of memory (`memory` is {memory})")
            }
            Self::OutOfDisk => {
                let disk = shared(limits.disk_bytes, left.disk_bytes);
                format!("{who} filled its `disk` of {disk}")
            }
            Self::OutOfFiles => {
                let files = left.disk_bytes / BYTES_PER_FILE;
                format!("{who} had more than the {files} files that its `disk` allows")
            }
            Self::OutOfProcesses(status) => {
                let pids = limits.pids;
                format!("{who} reached its `pids` of {pids}, and exited with status {status}")
            }
            Self::Crashed => format!(
                "the sandbox ended with status {RUNTIME_CRASHED} before its log did. gVisor does \
                 that when it reaches `pids`, where each process counts about 8 times. Raise `pids`"
            ),
            Self::GuestCrashed => {
                format!("the kernel of the microVM crashed or was shut down while {who} ran")
            }
            Self::BrokeTheLink => {
                format!("the microVM of {who} wrote nonsense to its link, and was killed")
            }
            Self::NotStarted => format!(
                "{who}'s command {:?} cannot be started. It, and a script's interpreter, must be \
                 in the image or the repository, and each argument must be an item of its own in \
                 the list",
                spec.command[0]
            ),
            Self::Interrupted => format!("{who} was interrupted"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_report_of_the_helper_turns_a_failure_into_a_success() {
        for exit in [
            Exit::Status(1),
            Exit::Status(137),
            Exit::OutOfMemory,
            Exit::Vanished,
            Exit::Ended(Ending::TimedOut),
        ] {
            for byte in 0..=u8::MAX {
                let ending = Ending::of(exit, Some(HelperReport(byte))).ok();
                assert_ne!(ending, Some(Ending::Exited(0)), "{exit:?} {byte}");
            }
        }
    }

    #[test]
    fn a_sandbox_that_dies_without_a_report_is_not_the_workers_fault() {
        let exited = Some(HelperReport(Report::Exited as u8));
        assert_eq!(
            Ending::of(Exit::Status(137), exited).unwrap(),
            Ending::Exited(137)
        );
        assert!(Ending::of(Exit::Status(137), None).is_err());
    }
}

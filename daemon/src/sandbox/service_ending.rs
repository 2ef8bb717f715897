//! How a service ended, worked out from what its backend and its helper say.

use bytesize::ByteSize;
use cordon_helper::{EXIT_TIMED_OUT, Report};
use jiff::SignedDuration;

use super::ending::{Exit, HelperReport};
use crate::domain::sandbox::Service;

/// The status of a process that got SIGKILL. Some engines say no more of a lack of memory.
const KILLED_BY_THE_KERNEL: i32 = 137;

/// How a service ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServiceEnding {
    /// Its helper stopped it, since the worker had ended.
    WithItsStep,
    /// Its sandbox was killed or removed, with no word from its helper.
    Killed,
    /// Its program exited by itself, with this status.
    Exited(i32),
    NotStarted,
    NeverReady,
    OutOfMemory,
    OutOfDisk,
}

impl ServiceEnding {
    /// Combines the backend's `exit` with the helper's `report`, if the helper got to send one.
    pub fn of(exit: Exit, report: Option<HelperReport>) -> Self {
        let report = report.and_then(|HelperReport(byte)| Report::from_byte(byte));
        match (report, exit) {
            // A helper gives up on its report if the daemon stays away.
            (Some(Report::StepEnded), _) | (None, Exit::Status(EXIT_TIMED_OUT)) => {
                Self::WithItsStep
            }
            (_, Exit::OutOfMemory) | (Some(Report::OutOfMemory), _) => Self::OutOfMemory,
            (Some(Report::NotStarted), _) => Self::NotStarted,
            (Some(Report::NeverReady), _) => Self::NeverReady,
            (Some(Report::OutOfDisk | Report::OutOfFiles), _) => Self::OutOfDisk,
            (Some(Report::Exited), Exit::Status(status)) => Self::Exited(status),
            _ => Self::Killed,
        }
    }

    /// Returns a sentence that names the service, and says how it ended.
    pub fn sentence(self, service: &Service) -> String {
        let what = match self {
            Self::WithItsStep => "ended with its step's sandbox".into(),
            Self::Killed => "was stopped from outside".into(),
            Self::Exited(status @ KILLED_BY_THE_KERNEL) => format!(
                "exited with status {status}, so it probably {}",
                out_of_memory(service)
            ),
            Self::Exited(status) => format!("exited with status {status}"),
            Self::NotStarted => "cannot be started".into(),
            Self::NeverReady => {
                let time = SignedDuration::try_from(service.ready_timeout).unwrap_or_default();
                format!("was not ready within its `ready_timeout` of {time:#}")
            }
            Self::OutOfMemory => out_of_memory(service),
            Self::OutOfDisk => format!(
                "filled its part of `disk`, which is {}",
                ByteSize(service.disk_bytes)
            ),
        };
        format!("the service `{}` {what}", service.name)
    }
}

fn out_of_memory(service: &Service) -> String {
    let memory = ByteSize(service.memory_bytes);
    format!("ran out of memory (its `memory` is {memory}, and its files count too)")
}

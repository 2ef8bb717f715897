//! What a guest can say on its link, besides the bytes of its streams.

/// The socket of the daemon's that a stream leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The transfer of files.
    Files,
    /// The gateway.
    Gateway,
    /// An operator's shell.
    Terminal,
    /// The log of the sandbox with this number.
    Log(u8),
}

/// How a sandbox in a guest ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Its helper exited with this status.
    Status(u8),
    /// It failed after the guest's kernel had killed a process for lack of memory.
    OutOfMemory,
    /// A disk was full.
    OutOfDisk,
    /// A disk could take no more files.
    OutOfFiles,
    /// The monitor stopped the guest at its deadline.
    TimedOut,
    /// The guest's kernel stopped, with no word from its init.
    Crashed,
    /// The guest broke the rules of the link, and the monitor killed it.
    Nonsense,
}

impl Target {
    /// Returns the form that the target has on the link.
    pub(super) fn to_number(self) -> u32 {
        match self {
            Self::Log(sandbox) => sandbox.into(),
            Self::Files => 0x100,
            Self::Gateway => 0x101,
            Self::Terminal => 0x102,
        }
    }

    /// Reads what [`Self::to_number`] made.
    pub(super) fn from_number(number: u32) -> Option<Self> {
        match number {
            0x100 => Some(Self::Files),
            0x101 => Some(Self::Gateway),
            0x102 => Some(Self::Terminal),
            _ => number.try_into().ok().map(Self::Log),
        }
    }
}

impl Verdict {
    /// Returns the name of the monitor's report that has the verdict on a sandbox.
    pub fn report_name(sandbox: usize) -> String {
        format!("verdict-{sandbox}")
    }

    /// Returns the form that the verdict has on the link, and in a report.
    pub fn to_bytes(self) -> [u8; 2] {
        match self {
            Self::Status(status) => [0, status],
            Self::OutOfMemory => [1, 0],
            Self::OutOfDisk => [2, 0],
            Self::OutOfFiles => [3, 0],
            Self::TimedOut => [4, 0],
            Self::Crashed => [5, 0],
            Self::Nonsense => [6, 0],
        }
    }

    /// Reads what [`Self::to_bytes`] made.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(match *bytes {
            [0, status] => Self::Status(status),
            [1, 0] => Self::OutOfMemory,
            [2, 0] => Self::OutOfDisk,
            [3, 0] => Self::OutOfFiles,
            [4, 0] => Self::TimedOut,
            [5, 0] => Self::Crashed,
            [6, 0] => Self::Nonsense,
            _ => return None,
        })
    }
}

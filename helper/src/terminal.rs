//! What the daemon and the helper of an operator's shell agree on.
//!
//! The helper dials [`TERMINAL_SOCKET`] once, before the shell starts. It sends the shell's output
//! as it comes. The daemon sends one [`Input`] after another, and the first is the terminal's size.
//! If the connection ends, the helper kills the shell.

use std::io::{self, Read};

/// The name of the socket, in the helper's working directory.
pub const TERMINAL_SOCKET: &str = "terminal.sock";

/// The variable that is set if the worker is an operator's shell. The shell does not inherit it.
pub const SHELL_VARIABLE: &str = "CORDON_HELPER_SHELL";

/// What goes to a shell.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// The operator's terminal has this size. With no rows, the shell gets pipes and no terminal.
    Size {
        /// The number of lines.
        rows: u16,
        /// The number of characters in a line.
        columns: u16,
    },
    /// What the operator typed, or piped in.
    Bytes(Vec<u8>),
    /// The operator's pipe has ended.
    End,
}

impl Input {
    /// Returns one byte for the kind, a `u32` for the size or the length, and then any bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (kind, number, bytes) = match self {
            Self::Size { rows, columns } => {
                (0, (u32::from(*rows) << 16) | u32::from(*columns), &[][..])
            }
            Self::Bytes(bytes) => (1, bytes.len() as u32, &bytes[..]),
            Self::End => (2, 0, &[][..]),
        };
        [&[kind], &number.to_be_bytes()[..], bytes].concat()
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn read_from(mut stream: impl Read) -> io::Result<Self> {
        let mut head = [0; 5];
        stream.read_exact(&mut head)?;
        let [kind, number @ ..] = head;
        let number = u32::from_be_bytes(number);

        match kind {
            0 => Ok(Self::Size {
                rows: (number >> 16) as u16,
                columns: number as u16,
            }),
            1 => {
                let mut bytes = Vec::new();
                stream.take(number.into()).read_to_end(&mut bytes)?;
                Ok(Self::Bytes(bytes))
            }
            2 => Ok(Self::End),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

//! The messages that a gateway sends to the runner.

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::domain::{job::held_write::HeldWrite, policy::spend::Spend};

/// Something that the gateway asks the runner to store. The gateway itself changes no job.
pub enum GatewayEvent {
    /// A change to the run's spend, with the time at which its call began.
    Spend(Timestamp, Spend),
    /// A destination that no rule names, the first time that the worker asks for it.
    Denied(String),
    /// A write through a credential route, which waits for a person's approval.
    Held {
        /// What the person is shown.
        request: HeldWrite,
        /// The body that would be sent.
        body: Bytes,
        /// The write goes out only if `true` comes back. Dropping this tells the worker that the
        /// write had a secret in it.
        answer: oneshot::Sender<bool>,
    },
    /// The wait for the answer to a held write is over, however it ended.
    WaitEnded {
        /// The id of the held write.
        id: String,
        /// The gateway received an approval, and sends the write.
        was_sent: bool,
    },
}

//! The servers that answer model calls: their addresses, their credentials and their refusals.
//!
//! Each kind of credential has a file here, and an arm in `server::source_of`.

mod aws;
mod block;
mod credential;
mod entra;
mod google;
mod key;
mod refusal;
mod renewal;
mod request;
mod server;
mod trial;

pub use block::{Finding, PATIENCE, Standing};
pub use credential::SECRET_VARIABLES;
pub use refusal::{Refusal, RefusalKind, speaks_of_credit};
pub use request::{Addressed, list_models};
pub use server::{Provider, Reply, Unanswered, next_chunk, read_whole};
pub use trial::Trial;

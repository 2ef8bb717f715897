//! What the console asks of the daemon.

use cordon_proto::v1;

#[derive(Debug, PartialEq)]
pub enum Request {
    Detail(u64),
    Page(v1::ListJobsRequest),
    /// Without an offset, a log is read from near its end.
    Read {
        source: Source,
        ticket: u64,
        from: Option<u64>,
        length: u64,
    },
    Search {
        source: Source,
        text: String,
        from: u64,
        forward: bool,
    },
    Browse {
        job: u64,
        path: Vec<u8>,
    },
    Why {
        repo: String,
        number: u64,
    },
    Audit {
        from: Option<u64>,
        backward: bool,
    },
    /// The open job was closed, so its streams can end.
    Close,
    Edit(v1::EditRequest),
    /// With a note or a reason.
    Order(Order, Option<String>),
}

/// What an operator has confirmed.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Approve {
        job: u64,
        plan: String,
    },
    /// And whether they go on from their changes.
    Retry(Vec<u64>, bool),
    Discard(Vec<u64>),
    Kill(u64),
    Replan(u64),
    Allow {
        job: u64,
        destination: String,
    },
    Pause {
        repo: Option<String>,
        paused: bool,
    },
    Poll,
    StopAll,
    Answer {
        job: u64,
        request: String,
        send: bool,
    },
}

/// A file that the daemon holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Log {
        job: u64,
        run: u32,
        step: Option<String>,
    },
    Evidence {
        job: u64,
        run: u32,
        step: Option<String>,
    },
    Diff {
        plan: String,
        since_last: bool,
    },
}

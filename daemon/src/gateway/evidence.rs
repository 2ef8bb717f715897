//! Records what the gateway saw, as JSON lines in a file that the worker cannot reach.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::domain::{ids::Digest, policy::spend::Usage};

/// Each kind of entry has its own limit, so that a flood of one kind cannot push out another.
const MAX_BYTES_PER_KIND: u64 = 16 << 20;

/// One line of the evidence. The names of the variants and fields are stored.
#[derive(Serialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Entry {
    /// What the model was told and offered. Each distinct context is kept once.
    Context { system: String, tools: Value },
    /// The model asked for this tool. Whether the worker ran it is not known.
    ToolCall { name: String, arguments: String },
    /// The tokens of one model call.
    Usage {
        model: String,
        #[serde(flatten)]
        usage: Usage,
        /// The provider's own count did not arrive.
        estimated: bool,
    },
    /// A request for the model or a credential route that was not sent on.
    Refused { request: String, why: String },
    /// The proxy let the worker reach this destination.
    Allowed { destination: String },
    /// The proxy kept the worker from this destination.
    Denied { destination: String, why: String },
    /// A request that went to a credential route.
    Route {
        route: String,
        request: String,
        /// The reply's status, or why there was none.
        outcome: String,
    },
    /// The model's provider failed a call.
    ProviderError { cause: String },
}

/// The evidence file of one step.
pub struct Evidence {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    file: File,
    bytes_by_kind: HashMap<String, u64>,
    seen_contexts: HashSet<Digest>,
    /// The first write that failed.
    failure: Option<io::Error>,
}

impl Evidence {
    /// Creates the file, or continues the one that an earlier daemon wrote. It blocks while it
    /// reads what is there, which counts toward the limits.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        let state = State {
            file,
            bytes_by_kind: count_bytes_by_kind(path)?,
            seen_contexts: HashSet::new(),
            failure: None,
        };

        Ok(Self {
            path: path.into(),
            state: Mutex::new(state),
        })
    }

    /// Appends an entry, with the time. A failure to write is reported by [`Evidence::seal`].
    ///
    /// The entry that takes its kind over the limit is replaced by a line that says so, and later
    /// entries of that kind are dropped.
    pub(super) fn add(&self, entry: &Entry) {
        let kind: &str = entry.into();
        let mut value = json!(entry);

        let state = &mut *self.state.lock().expect("no holder panics");
        let written = state.bytes_by_kind.entry(kind.into()).or_default();
        if *written > MAX_BYTES_PER_KIND {
            return;
        }

        if matches!(entry, Entry::Context { .. }) {
            let is_new = state.seen_contexts.insert(Digest::of(value.to_string()));
            if !is_new {
                return;
            }
        }

        value["at"] = json!(Timestamp::now());
        let mut line = format!("{value}\n");
        *written += line.len() as u64;
        if *written > MAX_BYTES_PER_KIND {
            let marker = json!({ "type": "full", "of": kind, "at": value["at"] });
            line = format!("{marker}\n");
        }

        if let Err(error) = state.file.write_all(line.as_bytes()) {
            state.failure.get_or_insert(error);
        }
    }

    /// Flushes the file to disk, and returns its digest. It blocks, and it fails if any entry
    /// could not be written.
    pub fn seal(&self) -> io::Result<Digest> {
        let mut state = self.state.lock().expect("no holder panics");
        let failure = state.failure.take();
        if let Some(error) = failure {
            return Err(error);
        }

        state.file.sync_data()?;
        Digest::of_reader(File::open(&self.path)?)
    }
}

fn count_bytes_by_kind(path: &Path) -> io::Result<HashMap<String, u64>> {
    let mut bytes_by_kind = HashMap::new();

    for line in BufReader::new(File::open(path)?).split(b'\n') {
        let line = line?;
        let entry: Value = serde_json::from_slice(&line).unwrap_or_default();
        let kind = entry["type"].as_str().unwrap_or_default();
        *bytes_by_kind.entry(kind.into()).or_default() += line.len() as u64;
    }
    Ok(bytes_by_kind)
}

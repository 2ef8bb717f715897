//! What the gateway saw, as JSON lines in a file that the worker cannot reach.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{
        BufRead, BufReader, Write, {self},
    },
    path::{Path, PathBuf},
    sync::Mutex,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::domain::{ids::Digest, policy::spend::Usage};

/// For each kind of entry, so that a flood of one kind cannot push out another.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Entry {
    /// What the model was told and offered. Each distinct one is kept once.
    Context {
        system: String,
        tools: Value,
    },
    /// The model asked for this. Whether the worker ran it is not known.
    ToolCall {
        name: String,
        arguments: String,
    },
    Usage {
        model: String,
        #[serde(flatten)]
        usage: Usage,
        /// The provider's own count did not arrive.
        estimated: bool,
    },
    Refused {
        request: String,
        why: String,
    },
    Allowed {
        destination: String,
    },
    Denied {
        destination: String,
        why: String,
    },
    /// A request that went to a credential route.
    Route {
        route: String,
        request: String,
        outcome: String,
    },
    ProviderError {
        cause: String,
    },
}

pub struct Evidence {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    file: File,
    written: HashMap<String, u64>,
    contexts: HashSet<Digest>,
    failure: Option<io::Error>,
}

impl Evidence {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        let mut written = HashMap::new();
        // What an earlier daemon wrote counts too.
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            let line = line?;
            let entry: Value = serde_json::from_slice(&line).unwrap_or_default();
            *written
                .entry(entry["type"].as_str().unwrap_or_default().into())
                .or_default() += line.len() as u64;
        }
        let state = State {
            file,
            written,
            contexts: HashSet::new(),
            failure: None,
        };
        Ok(Self {
            path: path.into(),
            state: Mutex::new(state),
        })
    }

    pub(super) fn add(&self, entry: Entry) {
        let (kind, mut value): (&str, _) = ((&entry).into(), json!(entry));
        let state = &mut *self.state.lock().expect("no holder panics");
        let written = state.written.entry(kind.into()).or_default();
        let is_context = matches!(entry, Entry::Context { .. });
        if *written > MAX_BYTES
            || is_context && !state.contexts.insert(Digest::of(value.to_string()))
        {
            return;
        }
        value["at"] = json!(Timestamp::now());
        let mut line = format!("{value}\n");
        *written += line.len() as u64;
        if *written > MAX_BYTES {
            line = format!(
                "{}\n",
                json!({ "type": "full", "of": kind, "at": value["at"] })
            );
        }
        if let Err(error) = state.file.write_all(line.as_bytes()) {
            state.failure.get_or_insert(error);
        }
    }

    /// Fails if any entry could not be written.
    pub fn seal(&self) -> io::Result<Digest> {
        let state = &mut *self.state.lock().expect("no holder panics");
        state
            .failure
            .take()
            .map_or_else(|| state.file.sync_data(), Err)?;
        Digest::of_reader(File::open(&self.path)?)
    }
}

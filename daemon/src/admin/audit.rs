//! The audit log, read from the state directory itself, so that it rests on no daemon's word.

use std::{
    collections::BTreeMap,
    fs::{
        File, {self},
    },
    io,
    path::Path,
    str::FromStr,
};

use anyhow::{Context, Result, bail, ensure};
use cordon_proto::v1;
use serde_json::Value;

use crate::{
    domain::{
        ids::{Digest, RunId, StepId},
        text::secrets::Scanner,
    },
    state::layout::Layout,
    store::{AuditPage, Entry, Store, chain_hash},
};

pub struct AuditLog {
    layout: Layout,
    store: Store,
}

/// An entry's number and hash, written `SEQ:HASH`.
#[derive(Clone, Debug)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

pub struct Verified {
    pub head: Head,
    /// Logs and evidence files that match their digests, and those that are gone.
    pub files: usize,
    pub files_missing: usize,
}

impl AuditLog {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let layout = Layout::offline(state_dir);
        let store = Store::offline(&layout.database()).with_context(|| {
            format!(
                "cannot read {}. Run this as the daemon's user or as root, with its config",
                layout.database().display()
            )
        })?;
        Ok(Self { layout, store })
    }

    /// The error names the first entry that was altered or removed.
    pub async fn verify(&self, saved: Option<&Head>) -> Result<Verified> {
        let (mut head, mut files) = (
            Head {
                seq: 0,
                hash: String::new(),
            },
            BTreeMap::new(),
        );
        let mut from = None;
        while let page @ [.., last] = &self
            .store
            .entries(AuditPage {
                from,
                backward: false,
                job: None,
            })
            .await?[..]
        {
            for entry in page {
                let said = check(entry, &head)?;
                head = Head {
                    seq: entry.seq,
                    hash: entry.hash.clone(),
                };
                ensure!(
                    saved.is_none_or(|saved| saved.seq != head.seq || saved.hash == head.hash),
                    "entry {} is not the saved head: it, or one before it, was altered, and the chain made anew\nTry earlier heads from the daemon's log to find the first.",
                    head.seq
                );
                // A step that was taken up again after a restart has a later digest.
                for kind in ["log", "evidence"] {
                    // One that starts over has no digest until it ends.
                    if let Some(step) = said["step"]
                        .as_str()
                        .filter(|_| said["event"] == "step_stored")
                    {
                        files.remove(&(step.to_owned(), kind));
                    }
                    if let (Some(step), Some(digest)) = (said["step"].as_str(), said[kind].as_str())
                    {
                        files.insert((step.to_owned(), kind), (entry.seq, digest.to_owned()));
                    }
                }
            }
            from = Some(last.seq);
        }
        if let Some(saved) = saved.filter(|saved| saved.seq > head.seq) {
            bail!(
                "entry {} was removed, and all up to {}, where the saved head is",
                head.seq + 1,
                saved.seq
            );
        }
        let mut verified = Verified {
            head,
            files: 0,
            files_missing: 0,
        };
        for ((step, kind), (seq, digest)) in files {
            let step: StepId = step.parse()?;
            let paths = if kind == "log" {
                vec![self.layout.raw_log(step), self.layout.log(step)]
            } else {
                vec![self.layout.evidence(step)]
            };
            let Some(path) = paths.iter().find(|path| path.exists()) else {
                verified.files_missing += 1;
                continue;
            };
            ensure!(
                Digest::of_reader(File::open(path)?)?.as_str() == digest,
                "{} was altered: entry {seq} has another digest of it",
                path.display()
            );
            verified.files += 1;
        }
        Ok(verified)
    }

    /// Exactly as stored, so that the chain can be checked from them.
    pub async fn page(&self, after: Option<u64>, job: Option<u64>) -> Result<Vec<v1::Entry>> {
        Ok(self
            .store
            .entries(AuditPage {
                from: after,
                backward: false,
                job,
            })
            .await?
            .into_iter()
            .map(Into::into)
            .collect())
    }

    pub fn evidence(&self, job: u64, run: u32, step: &str) -> io::Result<Vec<u8>> {
        let step = RunId { job, number: run }.step(step.parse().map_err(io::Error::other)?);
        match fs::read(self.layout.evidence(step)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read,
        }
    }
}

/// Masks secrets of a known shape, for text that did not come through the daemon.
pub fn masked(mut text: String) -> String {
    Scanner::new([]).mask(&mut text);
    text
}

fn check(entry: &Entry, before: &Head) -> Result<Value> {
    let expected = before.seq + 1;
    ensure!(
        entry.seq <= expected,
        "entry {expected} was removed: the next one is {}",
        entry.seq
    );
    let said: Value = serde_json::from_str(&entry.json).unwrap_or_default();
    let is_whole =
        chain_hash(&before.hash, &entry.json).as_str() == entry.hash && entry.seq == expected;
    ensure!(
        is_whole && said["seq"] == entry.seq && said["job"].as_u64() == entry.job,
        "entry {expected} was altered"
    );
    Ok(said)
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(seq, hash): (&str, &str)| {
            Some(Self {
                seq: seq.parse().ok().filter(|seq| *seq > 0)?,
                hash: Digest::try_from(hash.to_owned()).ok()?.to_string(),
            })
        };
        text.trim()
            .split_once(':')
            .and_then(parse)
            .ok_or("write it as SEQ:HASH, as the daemon's log has it after `audit head`")
    }
}

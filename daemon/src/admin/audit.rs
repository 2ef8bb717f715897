//! Reads and verifies the audit log in the state directory, so that it rests on no daemon's word.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    num::NonZeroU64,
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

/// The audit log of a state directory, which a daemon may be using.
pub struct AuditLog {
    layout: Layout,
    store: Store,
}

/// An entry's number and hash, written `SEQ:HASH`. It vouches for all entries up to that one.
#[derive(Clone, Debug, Default)]
pub struct Head {
    /// The entry's number. The first entry is 1, and an empty log has 0.
    pub seq: u64,
    /// The entry's hash, which covers the hash of the entry before it.
    pub hash: String,
}

/// What was found in an audit log that is whole.
pub struct Verified {
    /// The last entry.
    pub head: Head,
    /// How many logs and evidence files match their digests.
    pub files: usize,
    /// How many logs and evidence files are gone, as they are after `retention` has cleared them.
    pub files_missing: usize,
}

/// A file of a step whose digest goes in the audit log. Its name is the entry's key for that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
enum FileKind {
    Evidence,
    Log,
}

/// The latest digest of a file, and the number of the entry that gives it.
struct Recorded {
    seq: u64,
    digest: String,
}

/// The digests in the audit log, by step, and then by kind of file and by service.
type Digests = BTreeMap<String, BTreeMap<(FileKind, Option<String>), Recorded>>;

impl AuditLog {
    /// Opens the log without locking the state directory. The caller must be able to read it.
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

    /// Checks the chain of hashes, and the files whose digests are in it.
    ///
    /// A head that was `saved` elsewhere also exposes a chain that was cut short or made anew. The
    /// error names the first entry that was altered or removed.
    pub async fn verify(&self, saved: Option<&Head>) -> Result<Verified> {
        let mut head = Head::default();
        let mut digests = Digests::new();
        let mut after = None;
        loop {
            let entries = self.entries(after, None).await?;
            if entries.is_empty() {
                break;
            }
            for entry in entries {
                let json = check_follows(&entry, &head)?;
                head = Head {
                    seq: entry.seq,
                    hash: entry.hash,
                };
                check_agrees(&head, saved)?;
                note_digests(&mut digests, head.seq, &json);
            }
            after = Some(head.seq);
        }

        if let Some(saved) = saved
            && saved.seq > head.seq
        {
            bail!(
                "entry {} was removed, and all up to {}, where the saved head is",
                head.seq + 1,
                saved.seq
            );
        }
        self.verify_files(head, digests)
    }

    /// Returns the next page of entries, oldest first, or only the entries about one job.
    ///
    /// They are exactly as stored, with no masking, so that the chain can be checked from them.
    pub async fn page(&self, after: Option<u64>, job: Option<u64>) -> Result<Vec<v1::Entry>> {
        let entries = self.entries(after, job).await?;
        Ok(entries.into_iter().map(Into::into).collect())
    }

    /// Returns a step's evidence file, with no masking. It is empty if the file does not exist.
    pub fn evidence(&self, job: u64, run: u32, step: &str) -> io::Result<Vec<u8>> {
        let step = step.parse().map_err(io::Error::other)?;
        let run = RunId { job, number: run };
        match fs::read(self.layout.evidence(run.step(step))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read,
        }
    }

    async fn entries(&self, after: Option<u64>, job: Option<u64>) -> Result<Vec<Entry>> {
        let page = AuditPage {
            from: after,
            backward: false,
            job,
        };
        Ok(self.store.entries(page).await?)
    }

    fn verify_files(&self, head: Head, digests: Digests) -> Result<Verified> {
        let mut verified = Verified {
            head,
            files: 0,
            files_missing: 0,
        };
        let files = digests.iter().flat_map(|(step, files)| {
            files
                .iter()
                .map(move |(file, recorded)| (step, file, recorded))
        });
        for (step, file, recorded) in files {
            let step: StepId = step.parse()?;
            let raw_log = self.layout.raw_log(step);
            let path = match file {
                (FileKind::Evidence, _) => self.layout.evidence(step),
                (FileKind::Log, Some(service)) => self.layout.service_log(step, &service.parse()?),
                // If the harness has events of its own, the digest is of those.
                (FileKind::Log, None) if raw_log.exists() => raw_log,
                (FileKind::Log, None) => self.layout.log(step),
            };
            if !path.exists() {
                verified.files_missing += 1;
                continue;
            }

            ensure!(
                Digest::of_reader(File::open(&path)?)?.as_str() == recorded.digest,
                "{} was altered: entry {} has another digest of it",
                path.display(),
                recorded.seq
            );
            verified.files += 1;
        }
        Ok(verified)
    }
}

/// Masks secrets of a known shape, for text that did not come through the daemon.
pub fn masked(mut text: String) -> String {
    Scanner::new([]).mask(&mut text);
    text
}

/// Checks that an entry is the next link after `before`, and returns the entry's JSON.
fn check_follows(entry: &Entry, before: &Head) -> Result<Value> {
    let expected = before.seq + 1;
    ensure!(
        entry.seq <= expected,
        "entry {expected} was removed: the next one is {}",
        entry.seq
    );

    let json: Value = serde_json::from_str(&entry.json).unwrap_or_default();
    let is_chained = chain_hash(&before.hash, &entry.json).as_str() == entry.hash;
    // The hash covers only the JSON, so the other columns must agree with that.
    let columns_agree = json["seq"] == entry.seq && json["job"].as_u64() == entry.job;
    ensure!(
        entry.seq == expected && is_chained && columns_agree,
        "entry {expected} was altered"
    );
    Ok(json)
}

fn check_agrees(head: &Head, saved: Option<&Head>) -> Result<()> {
    let differs = saved.is_some_and(|saved| saved.seq == head.seq && saved.hash != head.hash);
    ensure!(
        !differs,
        "entry {} is not the saved head: it, or one before it, was altered, and the chain made \
         anew\nTry earlier heads from the daemon's log to find the first.",
        head.seq
    );
    Ok(())
}

/// A later digest replaces an earlier one, since a step can be adopted after a restart.
fn note_digests(digests: &mut Digests, seq: u64, json: &Value) {
    let Some(step) = json["step"].as_str() else {
        return;
    };
    let files = digests.entry(step.to_owned()).or_default();
    // A step that starts over has no digest until it ends.
    if json["event"] == "step_stored" {
        files.clear();
    }

    let service = json["service"].as_str().map(String::from);
    for kind in [FileKind::Log, FileKind::Evidence] {
        if let Some(digest) = json[kind.as_ref()].as_str() {
            let digest = digest.to_owned();
            files.insert((kind, service.clone()), Recorded { seq, digest });
        }
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMAT: &str = "write it as SEQ:HASH, as the daemon's log has it after `audit head`";

        let (seq, hash) = text.trim().split_once(':').ok_or(FORMAT)?;
        let seq: NonZeroU64 = seq.parse().map_err(|_| FORMAT)?;
        let hash = Digest::try_from(hash.to_owned()).map_err(|_| FORMAT)?;
        Ok(Self {
            seq: seq.get(),
            hash: hash.to_string(),
        })
    }
}

//! Makes a volume's directories on the host hold what a step left in the volume.
//!
//! The other end must be a fresh reader, and never the sandbox of the step. A download that was cut
//! short can be made again.

use std::{
    collections::HashSet,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use cordon_helper::{
    transfer::{FileKind, Order},
    wire::{ReadWire, copy_exactly},
};
use serde::{Deserialize, Serialize};

use super::{
    channel::Channel,
    host_tree::{Hashing, HostTree, fill},
    known::{Content, Known, OUTPUT, Stamp, WORKSPACE, Whereabouts},
    listing::{Entry, read_list},
};
use crate::{
    git::{CaptureError, MAX_CAPTURED_BYTES},
    sandbox::volume::Unreadable,
};

/// What even the smallest file takes of the host's disk.
const BLOCK_BYTES: u64 = 4096;
/// Any file system can hold an empty file of this size.
const LARGEST_STAND_IN: ByteSize = ByteSize::tib(1);

/// The digest of a directory and of a stand-in. The reader is never asked to hash a stand-in's
/// file.
const NO_DIGEST: [u8; 32] = [0; 32];

/// What the host needs of a step's files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fetch {
    /// What is directly in the output directory, such as the result file.
    Results,
    /// That, and each change to the workspace that is not ignored.
    Changes,
    /// All files, as for the cache of `setup`.
    Everything,
}

/// Returns those of the new files that git ignores, given the `.gitignore` files and their sizes.
/// The paths are relative to the workspace.
pub type FindIgnored<'a> =
    &'a dyn Fn(Vec<PathBuf>, Vec<(PathBuf, u64)>) -> Result<HashSet<PathBuf>>;

/// One download.
pub struct Download<'a> {
    /// The directory on the host that has the workspace and the output.
    pub root: &'a Path,
    /// The file with the record of the last transfer.
    pub known_file: &'a Path,
    pub fetch: Fetch,
    /// The most that is written to the host. Only sparse files and hard links can add up to more
    /// than a volume's size.
    pub max_bytes: u64,
    pub find_ignored: FindIgnored<'a>,
}

/// What becomes of one entry of a list.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// The host has the entry, with this digest.
    Present([u8; 32]),
    Wanted,
    /// It is new, and is wanted unless git ignores it.
    Undecided,
    Left,
}

/// The download of the workspace, or of the output.
struct Part<'a> {
    download: &'a Download<'a>,
    channel: &'a mut Channel,
    host: HostTree<'a>,
    entries: Vec<Entry>,
    fates: Vec<Fate>,
    bytes_left: &'a mut u64,
}

impl Download<'_> {
    /// Carries the download out, to the end of the transfer. The error may be [`Unreadable`].
    ///
    /// Returns true if the host now has every file that was listed.
    pub fn run(&self, channel: Channel) -> Result<bool> {
        let mut known = Known::load(self.known_file)?;
        self.fetch_all(channel, &mut known).map_err(blame)?;
        known.save(self.known_file)?;

        let is_here = |it: &Whereabouts| matches!(it, Whereabouts::Both(..));
        Ok(known.0.values().all(is_here))
    }

    fn fetch_all(&self, mut channel: Channel, known: &mut Known) -> Result<()> {
        let mut bytes_left = self.max_bytes;

        let tops: &[&str] = match self.fetch {
            Fetch::Results => &[OUTPUT],
            Fetch::Changes | Fetch::Everything => &[OUTPUT, WORKSPACE],
        };
        for top in tops {
            let part = Part {
                download: self,
                channel: &mut channel,
                host: HostTree(self.root),
                entries: Vec::new(),
                fates: Vec::new(),
                bytes_left: &mut bytes_left,
            };
            part.run(Path::new(top), known)?;
        }
        channel.finish()
    }
}

/// An error is the volume's fault, unless it comes from the host's own files or from its git.
fn blame(error: anyhow::Error) -> anyhow::Error {
    let is_the_hosts = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        // A reader gives up in the middle of a reply if the file system is damaged.
        Some(io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) => false,
        Some(_) => true,
        None => error.is::<CaptureError>(),
    };
    if is_the_hosts {
        return error;
    }
    Unreadable(format!("{error:#}")).into()
}

impl Part<'_> {
    fn run(mut self, top: &Path, known: &mut Known) -> Result<()> {
        let is_the_workspace = top == Path::new(WORKSPACE);
        let is_shallow = !is_the_workspace && self.download.fetch != Fetch::Everything;
        let git_depth = match self.download.fetch {
            _ if !is_the_workspace => 0,
            // A dependency that `setup` has cloned would be broken in the cache without its `.git`.
            Fetch::Everything => 1,
            Fetch::Results | Fetch::Changes => usize::MAX,
        };
        self.channel.ask(&Order::List {
            top: top.as_os_str().as_bytes().into(),
            is_shallow,
            git_depth,
        })?;
        self.entries = read_list(&mut self.channel.replies, top, git_depth)?;

        self.decide(known)?;
        self.remove_what_is_gone(top, is_shallow, known)?;
        self.fetch_what_is_wanted()?;
        if is_the_workspace {
            self.want_what_is_not_ignored(top)?;
            self.fetch_what_is_wanted()?;
        }
        self.record(top, known)
    }

    fn decide(&mut self, known: &Known) -> Result<()> {
        let total = self.entries.iter().map(cost).fold(0, u64::saturating_add);
        let takes_all = self.download.fetch == Fetch::Everything && total <= *self.bytes_left;

        let mut to_compare = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            // The host must see each name at the top, since it removes some of them after `setup`.
            let is_always_wanted = entry.parent.is_none() || entry.path.ends_with(".gitignore");
            self.fates.push(match known.0.get(&entry.path) {
                Some(Whereabouts::Both(old, stamp)) => {
                    let now = self.host.metadata(&entry.path).map(|it| Stamp::of(&it));
                    let looks_alike = content_of(entry, old.digest) == *old && now == Some(*stamp);
                    if looks_alike && entry.kind != FileKind::Directory && old.digest != NO_DIGEST {
                        to_compare.push((index, old.digest));
                    }
                    Fate::Wanted
                }
                _ if takes_all || is_always_wanted => Fate::Wanted,
                // `setup` made it, so it is no part of the worker's change.
                Some(Whereabouts::OnlyInTheVolume(kind)) if *kind == entry.kind => Fate::Left,
                Some(Whereabouts::OnlyInTheVolume(_)) | None => Fate::Undecided,
            });
        }

        let choice = to_compare.iter().map(|(index, _)| *index).collect();
        self.channel.ask(&Order::Digests(choice))?;
        for (index, digest) in to_compare {
            if self.channel.replies.array()? == digest {
                self.fates[index] = Fate::Present(digest);
            }
        }
        Ok(())
    }

    fn remove_what_is_gone(&self, top: &Path, is_shallow: bool, known: &Known) -> Result<()> {
        let listed: HashSet<&Path> = self.entries.iter().map(|entry| &*entry.path).collect();
        for path in known
            .0
            .keys()
            .filter(|path| path.starts_with(top) && *path != top)
        {
            let would_be_listed = !is_shallow || path.parent() == Some(top);
            if would_be_listed && !listed.contains(&**path) {
                self.host.remove(path)?;
            }
        }
        Ok(())
    }

    fn want_what_is_not_ignored(&mut self, top: &Path) -> Result<()> {
        let in_the_workspace = |entry: &Entry| entry.path.iter().skip(top.iter().count()).collect();
        let is_a_new_leaf = |entry: &Entry, fate: Fate| {
            fate == Fate::Undecided && entry.kind != FileKind::Directory
        };

        let mut new = Vec::new();
        let mut ignore_files = Vec::new();
        for (entry, fate) in self.entries.iter().zip(&self.fates) {
            if is_a_new_leaf(entry, *fate) {
                new.push(in_the_workspace(entry));
            } else if entry.kind == FileKind::File && entry.path.ends_with(".gitignore") {
                ignore_files.push((in_the_workspace(entry), entry.size));
            }
        }

        let ignored = (self.download.find_ignored)(new, ignore_files)?;
        for (entry, fate) in self.entries.iter().zip(&mut self.fates) {
            if is_a_new_leaf(entry, *fate) && !ignored.contains(&in_the_workspace(entry)) {
                *fate = Fate::Wanted;
            }
        }
        Ok(())
    }

    fn fetch_what_is_wanted(&mut self) -> Result<()> {
        // A parent comes before its entries, so going backwards reaches every directory above one.
        for index in (0..self.entries.len()).rev() {
            if let (Fate::Wanted, Some(parent)) = (self.fates[index], self.entries[index].parent)
                && matches!(self.fates[parent], Fate::Undecided | Fate::Left)
            {
                self.fates[parent] = Fate::Wanted;
            }
        }

        let is_wanted = |index: &usize| self.fates[*index] == Fate::Wanted;
        let wanted: Vec<usize> = (0..self.entries.len()).filter(is_wanted).collect();
        let stand_ins = self.spend_on(&wanted)?;

        let mut to_read = Vec::new();
        for index in wanted {
            let entry = &self.entries[index];
            if entry.kind == FileKind::Directory {
                self.host.make_directory(&entry.path)?;
            } else if stand_ins.contains(&index) {
                let file = self.host.make_file(&entry.path, entry.mode)?;
                file.set_len(entry.size.min(LARGEST_STAND_IN.as_u64()))?;
            } else {
                to_read.push(index);
            }
            self.fates[index] = Fate::Present(NO_DIGEST);
        }

        let choice = to_read.iter().copied().collect();
        self.channel.ask(&Order::Contents(choice))?;
        for index in to_read {
            let digest = receive(&mut self.channel.replies, self.host, &self.entries[index])?;
            self.fates[index] = Fate::Present(digest);
        }
        Ok(())
    }

    /// Takes the entries out of the budget. Returns those that get only an empty file of their
    /// size.
    ///
    /// Such a stand-in is larger than any change may be, so it can never be committed.
    fn spend_on(&mut self, wanted: &[usize]) -> Result<HashSet<usize>> {
        let total = |stand_ins: &HashSet<usize>| {
            let real = wanted.iter().filter(|index| !stand_ins.contains(index));
            let costs = real.map(|index| cost(&self.entries[*index]));
            costs.fold(0, u64::saturating_add)
        };

        let mut stand_ins = HashSet::new();
        if total(&stand_ins) > *self.bytes_left {
            let is_huge = |index: &&usize| self.entries[**index].size > MAX_CAPTURED_BYTES.as_u64();
            stand_ins.extend(wanted.iter().filter(is_huge));
        }

        let total = total(&stand_ins);
        let limit = ByteSize(self.download.max_bytes);
        ensure!(
            total <= *self.bytes_left,
            "they add up to more than {limit}"
        );
        *self.bytes_left -= total;
        Ok(stand_ins)
    }

    fn record(self, top: &Path, known: &mut Known) -> Result<()> {
        known
            .0
            .retain(|path, _| !path.starts_with(top) || path == top);
        for (entry, fate) in self.entries.into_iter().zip(self.fates) {
            let whereabouts = match fate {
                Fate::Present(digest) => {
                    let metadata = self.host.metadata(&entry.path);
                    let metadata = metadata.context("one file has two names")?;
                    Whereabouts::Both(content_of(&entry, digest), Stamp::of(&metadata))
                }
                Fate::Wanted | Fate::Undecided | Fate::Left => {
                    Whereabouts::OnlyInTheVolume(entry.kind)
                }
            };
            known.0.insert(entry.path, whereabouts);
        }
        Ok(())
    }
}

/// Reads one file or link from the replies, puts it on the host, and returns its digest.
fn receive(replies: &mut impl Read, host: HostTree<'_>, entry: &Entry) -> Result<[u8; 32]> {
    let modified = replies.number()?;
    let mut content = Hashing::new(replies);
    if entry.kind == FileKind::Link {
        let mut target = Vec::new();
        copy_exactly(&mut content, &mut target, entry.size)?;
        host.make_link(&entry.path, &target)?;
    } else {
        let file = host.make_file(&entry.path, entry.mode)?;
        fill(file, &mut content, entry.size, modified)?;
    }
    Ok(content.digest())
}

fn content_of(entry: &Entry, digest: [u8; 32]) -> Content {
    Content {
        kind: entry.kind,
        mode: entry.mode,
        size: entry.size,
        digest,
    }
}

fn cost(entry: &Entry) -> u64 {
    entry.size.max(BLOCK_BYTES)
}

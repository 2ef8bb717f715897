//! The bytes of a file transfer.

use std::io::{self, Read, Write};

use crate::wire::{ReadWire, WriteWire, invalid};

/// A list has no path that is longer than this. It is a little more than a commit may have, so the
/// host still sees that such a path was left out.
pub const MAX_LISTED_PATH: usize = 2304;

const MAX_PATH: usize = 4096;
const MAX_NAME: usize = 255;
const MAX_MESSAGE: usize = 4096;
const MAX_CHOICE_BYTES: usize = 1 << 20;

/// What the daemon asks for. Paths are relative to the top of the volume.
#[derive(Debug)]
pub enum Order {
    /// Make this, in place of whatever is there. The record's content follows. There is no reply.
    Put(FileRecord),
    /// Remove this path, with all that is below it. There is no reply.
    Remove(Vec<u8>),
    /// Reply with a [`Listed`] for each path below a directory, and then with the list's end.
    List {
        /// The directory.
        top: Vec<u8>,
        /// Directories in that directory are listed, but not entered.
        is_shallow: bool,
        /// Whatever is named `.git` is left out, down to this depth.
        git_depth: usize,
    },
    /// Reply with the SHA-256 of each chosen entry of the latest list. A link has its target's.
    Digests(Choice),
    /// Reply with two things for each chosen entry: the time of its last change, and its content.
    Contents(Choice),
    /// Reply with an [`Answer`]. No order follows.
    Done,
}

/// Describes a file, a link or a directory that is to be made.
#[derive(Debug)]
pub struct FileRecord {
    /// What is to be made.
    pub kind: FileKind,
    /// The bits of the permissions.
    pub mode: u32,
    /// The id of the owner.
    pub uid: u32,
    /// The id of the group.
    pub gid: u32,
    /// The time of the last change, in nanoseconds since 1970.
    pub modified: u64,
    /// The path.
    pub path: Vec<u8>,
    /// The number of bytes of content. A link's content is its target.
    pub length: u64,
}

/// The kinds of things that can be moved. A pipe, a socket or a device cannot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    /// A directory, which comes before what it holds.
    Directory = 0,
    /// A regular file.
    File = 1,
    /// A symbolic link.
    Link = 2,
    /// Another name for a file that came earlier. A list has a plain file in its place.
    HardLink = 3,
}

/// One entry of a list. The entries of a directory follow it, in the order of their names.
#[derive(Debug)]
pub struct Listed {
    /// This is 1 for what is directly in the listed directory.
    pub depth: usize,
    /// The last part of the path.
    pub name: Vec<u8>,
    /// What it is.
    pub kind: FileKind,
    /// The bits of the permissions.
    pub mode: u32,
    /// The apparent size. It is 0 for a directory.
    pub size: u64,
}

/// Some of a list's entries, as one bit for each entry.
#[derive(Debug, Default)]
pub struct Choice(Vec<u8>);

/// How a row of orders went.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// All were carried out.
    Done,
    /// The volume has no room for the files.
    Full,
    /// Something else went wrong, as the text says.
    Failed(String),
}

/// Returns true if git would take a file with this name for its own.
pub fn is_git_metadata(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git")
}

impl Order {
    /// Writes the order.
    pub fn write_to(&self, stream: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Put(record) => {
                stream.write_all(b"P")?;
                record.write_to(stream)
            }
            Self::Remove(path) => {
                stream.write_all(b"R")?;
                stream.put_bytes(path)
            }
            Self::List {
                top,
                is_shallow,
                git_depth,
            } => {
                stream.write_all(b"L")?;
                stream.put_bytes(top)?;
                stream.put_number(*is_shallow)?;
                stream.put_number(*git_depth as u64)
            }
            Self::Digests(choice) => {
                stream.write_all(b"H")?;
                stream.put_bytes(&choice.0)
            }
            Self::Contents(choice) => {
                stream.write_all(b"C")?;
                stream.put_bytes(&choice.0)
            }
            Self::Done => stream.write_all(b"D"),
        }
    }

    /// Reads what [`Self::write_to`] wrote.
    pub fn read_from(stream: &mut impl Read) -> io::Result<Self> {
        Ok(match &stream.array()? {
            b"P" => Self::Put(FileRecord::read_from(stream)?),
            b"R" => Self::Remove(stream.byte_string(MAX_PATH)?),
            b"L" => Self::List {
                top: stream.byte_string(MAX_PATH)?,
                is_shallow: stream.array()? == [1],
                git_depth: stream.number()?,
            },
            b"H" => Self::Digests(Choice(stream.byte_string(MAX_CHOICE_BYTES)?)),
            b"C" => Self::Contents(Choice(stream.byte_string(MAX_CHOICE_BYTES)?)),
            b"D" => Self::Done,
            _ => return Err(invalid("the order is unknown")),
        })
    }
}

impl FileRecord {
    /// Writes the record, without its content.
    pub fn write_to(&self, stream: &mut impl Write) -> io::Result<()> {
        for number in [self.kind as u32, self.mode, self.uid, self.gid] {
            stream.put_number(number)?;
        }
        stream.put_number(self.modified)?;
        stream.put_bytes(&self.path)?;
        stream.put_number(self.length)
    }

    /// Reads what [`Self::write_to`] wrote.
    pub fn read_from(stream: &mut impl Read) -> io::Result<Self> {
        Ok(Self {
            kind: FileKind::read_from(stream)?,
            mode: stream.number()?,
            uid: stream.number()?,
            gid: stream.number()?,
            modified: stream.number()?,
            path: stream.byte_string(MAX_PATH)?,
            length: stream.number()?,
        })
    }
}

impl FileKind {
    /// Reads a kind that was written as its number.
    pub fn read_from(stream: &mut impl Read) -> io::Result<Self> {
        let kinds = [Self::Directory, Self::File, Self::Link, Self::HardLink];
        let kind = kinds.get(stream.number::<usize>()?).copied();
        kind.ok_or_else(|| invalid("one is a special file"))
    }
}

impl Listed {
    /// Writes the entry.
    pub fn write_to(&self, stream: &mut impl Write) -> io::Result<()> {
        stream.put_number(self.depth as u64)?;
        stream.put_bytes(&self.name)?;
        stream.put_number(self.kind as u8)?;
        stream.put_number(self.mode)?;
        stream.put_number(self.size)
    }

    /// Writes the end of a list.
    pub fn write_end(stream: &mut impl Write) -> io::Result<()> {
        stream.put_number(0u8)
    }

    /// Reads the next entry, or `None` at the end of the list.
    pub fn read_from(stream: &mut impl Read) -> io::Result<Option<Self>> {
        let depth = stream.number()?;
        if depth == 0 {
            return Ok(None);
        }
        Ok(Some(Self {
            depth,
            name: stream.byte_string(MAX_NAME)?,
            kind: FileKind::read_from(stream)?,
            mode: stream.number()?,
            size: stream.number()?,
        }))
    }
}

impl Choice {
    /// Returns true if the entry at `index` is chosen.
    pub fn has(&self, index: usize) -> bool {
        let byte = self.0.get(index / 8);
        byte.is_some_and(|byte| byte & (1 << (index % 8)) != 0)
    }
}

impl FromIterator<usize> for Choice {
    fn from_iter<I: IntoIterator<Item = usize>>(indexes: I) -> Self {
        let mut bits = Vec::new();
        for index in indexes {
            bits.resize(bits.len().max(index / 8 + 1), 0);
            bits[index / 8] |= 1 << (index % 8);
        }
        Self(bits)
    }
}

impl Answer {
    /// Returns the answer that stands for `outcome`.
    pub fn of<T>(outcome: &io::Result<T>) -> Self {
        match outcome {
            Ok(_) => Self::Done,
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Self::Full,
            Err(error) => Self::Failed(error.to_string()),
        }
    }

    /// Writes the answer, and flushes the stream.
    pub fn write_to(&self, stream: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Done => stream.write_all(b"D")?,
            Self::Full => stream.write_all(b"F")?,
            Self::Failed(text) => {
                stream.write_all(b"E")?;
                stream.put_bytes(&text[..text.floor_char_boundary(MAX_MESSAGE)])?;
            }
        }
        stream.flush()
    }

    /// Reads what [`Self::write_to`] wrote.
    pub fn read_from(stream: &mut impl Read) -> io::Result<Self> {
        Ok(match &stream.array()? {
            b"D" => Self::Done,
            b"F" => Self::Full,
            b"E" => Self::Failed(String::from_utf8_lossy(&stream.byte_string(MAX_MESSAGE)?).into()),
            _ => return Err(invalid("the answer is unknown")),
        })
    }
}

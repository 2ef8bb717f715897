//! What an image looks like from inside. A cluster's API says nothing about an image.

use std::io::{self, Read, Write};

use crate::wire::{MAX_TEXT, ReadWire, WriteWire, list, put_list, put_texts, text};

/// What the helper finds in a fresh container.
#[derive(Debug, Default)]
pub struct Survey {
    /// The container's user and its group, as `uid:gid`.
    pub user: String,
    /// The directory that the container starts in.
    pub directory: String,
    /// Each variable as `NAME=value`.
    pub environment: Vec<String>,
    /// The directories that the runtime has mounted, since the image declares them as volumes.
    pub volumes: Vec<String>,
    /// The content of `/etc/passwd`.
    pub passwd: Vec<u8>,
    /// The content of `/etc/group`.
    pub group: Vec<u8>,
    /// What is at the directory, the volumes and the paths that were asked for, if anything is.
    pub places: Vec<Place>,
}

/// Something that the image has at a path.
#[derive(Debug)]
pub struct Place {
    /// The path.
    pub path: String,
    /// It is a directory, and no link to one.
    pub is_a_directory: bool,
    /// The id of the owner.
    pub uid: u32,
    /// The id of the group.
    pub gid: u32,
    /// The size of all that it holds. The count stops a little past [`Self::MOST_COUNTED`].
    pub bytes: u64,
}

impl Place {
    /// Nothing larger needs to be told apart.
    pub const MOST_COUNTED: u64 = 16 << 20;
}

impl Survey {
    /// Writes the survey.
    pub fn write_to<W: Write>(&self, stream: &mut W) -> io::Result<()> {
        stream.put_bytes(&self.user)?;
        stream.put_bytes(&self.directory)?;
        put_texts(stream, &self.environment)?;
        put_texts(stream, &self.volumes)?;
        stream.put_bytes(&self.passwd)?;
        stream.put_bytes(&self.group)?;
        put_list(stream, &self.places, |stream, place| {
            stream.put_bytes(&place.path)?;
            stream.put_number(place.is_a_directory)?;
            stream.put_number(place.uid)?;
            stream.put_number(place.gid)?;
            stream.put_number(place.bytes)
        })
    }

    /// Reads what [`Self::write_to`] wrote.
    pub fn read_from<R: Read>(stream: &mut R) -> io::Result<Self> {
        Ok(Self {
            user: text(stream)?,
            directory: text(stream)?,
            environment: list(stream, text)?,
            volumes: list(stream, text)?,
            passwd: stream.byte_string(MAX_TEXT)?,
            group: stream.byte_string(MAX_TEXT)?,
            places: list(stream, |stream| {
                Ok(Place {
                    path: text(stream)?,
                    is_a_directory: stream.number::<u8>()? == 1,
                    uid: stream.number()?,
                    gid: stream.number()?,
                    bytes: stream.number()?,
                })
            })?,
        })
    }
}

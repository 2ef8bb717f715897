//! One attachment of a request: its limits, its name, and the reasons to leave it out.

use std::time::Duration;

use bytesize::ByteSize;

use crate::domain::text::untrusted::Untrusted;

/// How many files the daemon tries to download for one run.
pub const MAX_FILES: usize = 20;
/// The limit for one file.
pub const MAX_FILE_SIZE: ByteSize = ByteSize::mib(10);
/// The limit for all the files of one run together.
pub const MAX_TOTAL_SIZE: ByteSize = ByteSize::mib(50);
/// How long one download may take.
pub const TIME_FOR_ONE: Duration = Duration::from_secs(30);
/// How long all the downloads of one run may take together.
pub const TIME_FOR_ALL: Duration = Duration::from_secs(120);

/// The kinds of file that are known by their content: an offset, the bytes there, and an extension.
const SIGNATURES: [(usize, &[u8], &str); 10] = [
    (0, b"\x89PNG\r\n\x1a\n", "png"),
    (0, b"\xff\xd8\xff", "jpg"),
    (0, b"GIF87a", "gif"),
    (0, b"GIF89a", "gif"),
    (8, b"WEBPVP8", "webp"),
    (0, b"%PDF-", "pdf"),
    (0, b"PK\x03\x04", "zip"),
    (0, b"\x1f\x8b", "gz"),
    (4, b"ftypisom", "mp4"),
    (4, b"ftypqt", "mov"),
];

/// A file that a request shows or links to, and what became of it.
#[derive(Debug)]
pub struct Attachment {
    /// The file's address in the request, or the uploader's name for a file that has no link.
    pub source: Untrusted,
    /// The name of the control file that the worker gets, or why the worker gets none.
    pub file: Result<String, LeftOut>,
}

/// Why the worker does not get an attachment. No text in it comes from the request.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LeftOut {
    #[error("it is not a file that was uploaded to the forge, and Cordon fetches nothing else")]
    NotAnUpload,
    #[error("it was attached after the request was taken")]
    AttachedLater,
    #[error("a run gets at most {MAX_FILES} files")]
    TooMany,
    #[error("it is larger than {MAX_FILE_SIZE}")]
    TooLarge,
    #[error("a run's files may take {MAX_TOTAL_SIZE} together")]
    NoRoom,
    #[error("a download may take {TIME_FOR_ONE:?}, and all of them together {TIME_FOR_ALL:?}")]
    TooSlow,
    #[error("the forge answered with status {0}")]
    Answered(u16),
    #[error("the forge redirects to an address that is not one of its uploads")]
    Redirected,
    #[error(
        "it is gone, or it needs a credential. Cordon does not use its own, since the file may \
         belong to another repository"
    )]
    NeedsACredential,
    #[error("it cannot be downloaded: {0}")]
    Failed(String),
}

impl LeftOut {
    /// Returns true if the forge answered as it does to someone who has not signed in.
    pub fn is_a_refusal(&self) -> bool {
        matches!(self, Self::Answered(401 | 403 | 404) | Self::Redirected)
    }
}

/// Returns the name for a request's attachment with this `number`. The uploader has no say in it.
///
/// The extension follows from the content, since a model refuses an image that has the wrong type.
pub fn file_name(number: usize, content: &[u8]) -> String {
    let known = SIGNATURES.iter().find(|(offset, signature, _)| {
        let rest = content.get(*offset..).unwrap_or_default();
        rest.starts_with(signature)
    });
    let extension = match known {
        Some((_, _, extension)) => extension,
        None if content.contains(&0) => "bin",
        None => "txt",
    };
    format!("attachment-{number}.{extension}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extension_follows_from_the_content() {
        for (content, name) in [
            (&b"\x89PNG\r\n\x1a\n\0"[..], "attachment-3.png"),
            (b"\xff\xd8\xff\xe0\0", "attachment-3.jpg"),
            (b"RIFF\0\0\0\0WEBPVP8 ", "attachment-3.webp"),
            (b"caf\xe9: no such file", "attachment-3.txt"),
            (b"\x7fELF\0", "attachment-3.bin"),
            (b"", "attachment-3.txt"),
        ] {
            assert_eq!(file_name(3, content), name);
        }
    }
}

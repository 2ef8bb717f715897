//! Reads the users and groups of an image.

use std::{
    io::{self, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use tar::{Archive, EntryType};

use super::image_reader::{Download, ImageReader};
use crate::sandbox::accounts::Accounts;

/// The file that lists the users.
pub const PASSWD: &str = "/etc/passwd";
/// The file that lists the groups.
pub const GROUP: &str = "/etc/group";

/// The shell that a user gets, if the image has it.
pub const BASH: &str = "/bin/bash";
const MAX_FILE: ByteSize = ByteSize::mib(16);
const MAX_LINKS: usize = 8;

/// What a container has at a path.
enum Node {
    File(Vec<u8>),
    Link(PathBuf),
    /// A directory, a device or the like.
    Other,
}

/// Returns the accounts of the image that `reader` reads.
pub async fn read_accounts(reader: &ImageReader<'_>) -> Result<Accounts> {
    let mut nowhere = tokio::io::sink();
    let (passwd, group, bash) = tokio::join!(
        read_file(reader, PASSWD),
        read_file(reader, GROUP),
        reader.download(BASH.as_ref(), ByteSize(0), &mut nowhere),
    );

    let has_bash = bash? != Download::Missing;
    Ok(Accounts {
        passwd: passwd?,
        group: group?,
        shell: shell_of_an_image(has_bash),
    })
}

/// Coding agents run their commands in the user's shell, and write them for Bash.
pub fn shell_of_an_image(has_bash: bool) -> &'static str {
    if has_bash { BASH } else { "/bin/sh" }
}

/// Returns a file's content, or nothing if the file is missing. Links are followed.
async fn read_file(reader: &ImageReader<'_>, file: &str) -> Result<Vec<u8>> {
    let mut path = PathBuf::from(file);
    for _ in 0..MAX_LINKS {
        let mut archive = Vec::new();
        match reader.download(&path, MAX_FILE, &mut archive).await? {
            Download::Whole => {}
            Download::Missing => return Ok(Vec::new()),
            Download::TooLarge => bail!(
                "the image's {} is larger than {MAX_FILE}. Build the image with a smaller one",
                path.display()
            ),
        }

        let node = first_node(&archive);
        match node.with_context(|| format!("cannot read the image's {file}"))? {
            Node::File(content) => return Ok(content),
            Node::Link(target) => path.set_file_name(target),
            Node::Other => break,
        }
    }
    bail!("the image's {file} is not a file. Build the image with such a file, or with none")
}

fn first_node(archive: &[u8]) -> io::Result<Node> {
    let mut archive = Archive::new(archive);
    let Some(mut entry) = archive.entries()?.next().transpose()? else {
        return Ok(Node::Other);
    };

    match (entry.header().entry_type(), entry.link_name()?) {
        (EntryType::Symlink, Some(target)) => Ok(Node::Link(target.into_owned())),
        (EntryType::Regular, _) => {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            Ok(Node::File(content))
        }
        _ => Ok(Node::Other),
    }
}

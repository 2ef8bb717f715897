//! Reads the users and groups of an image, without running any of the image's code.
//!
//! An engine gives out files only from a container. So one is created, and never started.

use std::{
    collections::HashMap,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use bollard::{
    models::{ContainerCreateBody, HostConfig},
    query_parameters::{CreateContainerOptions, DownloadFromContainerOptions},
};
use bytesize::ByteSize;
use futures_util::StreamExt;
use tar::{Archive, EntryType};

use super::engine::{Engine, NOT_FOUND};
use crate::{domain::sandbox::PinnedImage, sandbox::accounts::Accounts};

/// The file that lists the users.
pub const PASSWD: &str = "/etc/passwd";
/// The file that lists the groups.
pub const GROUP: &str = "/etc/group";

const BASH: &str = "/bin/bash";
const MAX_FILE: ByteSize = ByteSize::mib(16);
const MAX_LINKS: usize = 8;

/// What a container has at a path.
enum Node {
    File(Vec<u8>),
    Link(PathBuf),
    /// A directory, a device or the like.
    Other,
}

impl Engine {
    /// Returns the accounts of `image`. The container that this needs gets `name` and `labels`.
    pub(super) async fn accounts_of(
        &self,
        image: &PinnedImage,
        name: &str,
        labels: HashMap<String, String>,
    ) -> Result<Accounts> {
        // A call that was cancelled may have left the container.
        self.remove_container(name).await?;
        self.create_for_reading(image, name, labels).await?;

        let (passwd, group, has_bash) = tokio::join!(
            self.read_file(name, PASSWD),
            self.read_file(name, GROUP),
            self.has_file(name, BASH),
        );

        // The engine gives the same status for a missing file as for a missing container.
        let was_there = self.remove_container(name).await?;
        ensure!(was_there, "the engine lost the container");

        Ok(Accounts {
            passwd: passwd?,
            group: group?,
            // Coding agents run their commands in the user's shell, and write them for Bash.
            shell: if has_bash? { BASH } else { "/bin/sh" },
        })
    }

    async fn create_for_reading(
        &self,
        image: &PinnedImage,
        name: &str,
        labels: HashMap<String, String>,
    ) -> Result<()> {
        let options = CreateContainerOptions {
            name: Some(name.into()),
            ..Default::default()
        };
        let body = ContainerCreateBody {
            image: Some(image.to_string()),
            labels: Some(labels),
            // An engine wants a command, even for a container that never starts.
            entrypoint: Some(vec!["/never-started".into()]),
            host_config: Some(HostConfig {
                network_mode: Some("none".into()),
                ..Default::default()
            }),
            ..Default::default()
        };

        let docker = self.client().await?;
        self.allowing(&[], docker.create_container(Some(options), body).await)?;
        Ok(())
    }

    async fn has_file(&self, container: &str, path: &str) -> Result<bool> {
        let options = DownloadFromContainerOptions { path: path.into() };
        let docker = self.client().await?;
        let mut chunks = docker.download_from_container(container, Some(options));

        let first = chunks.next().await.transpose();
        Ok(self.allowing(&[NOT_FOUND], first)?.is_some())
    }

    /// Returns a file's content, or nothing if the file is missing. Links are followed.
    async fn read_file(&self, container: &str, file: &str) -> Result<Vec<u8>> {
        let mut path = PathBuf::from(file);
        for _ in 0..MAX_LINKS {
            let Some(archive) = self.archive(container, &path).await? else {
                return Ok(Vec::new());
            };
            let node = first_node(&archive);
            match node.with_context(|| format!("cannot read the image's {file}"))? {
                Node::File(content) => return Ok(content),
                Node::Link(target) => path.set_file_name(target),
                Node::Other => break,
            }
        }
        bail!("the image's {file} is not a file. Build the image with such a file, or with none")
    }

    /// Returns a tar archive of what is at `path`, or `None` if nothing is there.
    async fn archive(&self, container: &str, path: &Path) -> Result<Option<Vec<u8>>> {
        let options = DownloadFromContainerOptions {
            path: path.to_string_lossy().into(),
        };
        let docker = self.client().await?;
        let mut chunks = docker.download_from_container(container, Some(options));

        let mut archive = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let Some(chunk) = self.allowing(&[NOT_FOUND], chunk)? else {
                return Ok(None);
            };
            archive.extend_from_slice(&chunk);
            ensure!(
                archive.len() as u64 <= MAX_FILE.as_u64(),
                "the image's {} is larger than {MAX_FILE}. Build the image with a smaller one",
                path.display()
            );
        }
        Ok(Some(archive))
    }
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

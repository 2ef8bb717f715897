//! What the daemon tells a guest to do. Only a guest reads this, so the reader trusts it.

use std::io::{self, Read, Write};

use crate::wire::{ReadWire, WriteWire, invalid, list, put_list, put_texts, text};

/// All that a guest is told.
#[derive(Debug, PartialEq)]
pub struct Plan {
    /// What the guest is for.
    pub purpose: Purpose,
    /// The worker's sandbox, and then those of the services. Only a step has any.
    pub sandboxes: Vec<SandboxPlan>,
    /// The step's Docker daemon, if it has one.
    pub docker: Option<DockerPlan>,
}

/// What a guest is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// It takes the files of its volume, and runs a step there.
    Step = 0,
    /// It takes files for its volume, and runs nothing.
    Fill = 1,
    /// It mounts its volume read-only, and gives out the files.
    Read = 2,
}

/// What a container would be on the host.
#[derive(Debug, Default, PartialEq)]
pub struct SandboxPlan {
    /// The id of the user.
    pub uid: u32,
    /// The id of the group.
    pub gid: u32,
    /// The limit on memory.
    pub memory_bytes: u64,
    /// The limit on processes and threads.
    pub pids: u32,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The directory that the program starts in. The link's sockets are put there.
    pub directory: String,
    /// Each variable as `NAME=value`.
    pub environment: Vec<String>,
    /// What is laid over the image, in this order.
    pub mounts: Vec<Mount>,
}

/// A file or a directory that a sandbox sees in place of the image's.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// The path in the guest. It is empty for a new file system in memory.
    pub source: String,
    /// The path in the sandbox.
    pub target: String,
    /// The sandbox may write there.
    pub is_writable: bool,
    /// The size of a file system in memory.
    pub bytes: u64,
}

/// How to run a Docker daemon beside the worker.
#[derive(Debug, PartialEq)]
pub struct DockerPlan {
    /// The length of the archive of images to load. It is 0 if there is none.
    pub archive_bytes: u64,
    /// The daemon's variables, each as `NAME=value`.
    pub environment: Vec<String>,
}

impl Plan {
    /// Makes the plan of a guest that runs nothing.
    pub fn only_files(purpose: Purpose) -> Self {
        Self {
            purpose,
            sandboxes: Vec::new(),
            docker: None,
        }
    }

    /// Writes the plan.
    pub fn write_to<W: Write>(&self, file: &mut W) -> io::Result<()> {
        file.put_number(self.purpose as u8)?;
        put_list(file, &self.sandboxes, |file, sandbox| {
            for number in [sandbox.uid, sandbox.gid, sandbox.pids] {
                file.put_number(number)?;
            }
            file.put_number(sandbox.memory_bytes)?;
            put_texts(file, &sandbox.command)?;
            file.put_bytes(&sandbox.directory)?;
            put_texts(file, &sandbox.environment)?;
            put_list(file, &sandbox.mounts, |file, mount| {
                file.put_bytes(&mount.source)?;
                file.put_bytes(&mount.target)?;
                file.put_number(mount.is_writable)?;
                file.put_number(mount.bytes)
            })
        })?;
        put_list(file, self.docker.as_slice(), |file, docker| {
            file.put_number(docker.archive_bytes)?;
            put_texts(file, &docker.environment)
        })
    }

    /// Reads what [`Self::write_to`] wrote.
    pub fn read_from<R: Read>(file: &mut R) -> io::Result<Self> {
        let purposes = [Purpose::Step, Purpose::Fill, Purpose::Read];
        let purpose = purposes.get(file.number::<usize>()?).copied();
        let purpose = purpose.ok_or_else(|| invalid("the purpose is unknown"))?;

        let sandboxes = list(file, |file| {
            Ok(SandboxPlan {
                uid: file.number()?,
                gid: file.number()?,
                pids: file.number()?,
                memory_bytes: file.number()?,
                command: list(file, text)?,
                directory: text(file)?,
                environment: list(file, text)?,
                mounts: list(file, |file| {
                    Ok(Mount {
                        source: text(file)?,
                        target: text(file)?,
                        is_writable: file.number::<u8>()? == 1,
                        bytes: file.number()?,
                    })
                })?,
            })
        })?;
        let mut docker = list(file, |file| {
            Ok(DockerPlan {
                archive_bytes: file.number()?,
                environment: list(file, text)?,
            })
        })?;
        Ok(Self {
            purpose,
            sandboxes,
            docker: docker.pop(),
        })
    }
}

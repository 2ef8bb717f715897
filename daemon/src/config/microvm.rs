//! Reads the keys of `[sandbox]` that only `executor = "microvm"` has.

use std::path::PathBuf;

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{error::Fault, reader::Table, values};
use crate::domain::sandbox::{Accelerator, MicroVm};

/// The least `disk` that has room for a file system's own records.
pub const LEAST_DISK: ByteSize = ByteSize::mib(32);

/// Those keys, before the defaults are applied.
#[derive(Clone, Default)]
pub struct MicroVmKeys {
    accelerator: Option<Accelerator>,
    kernel: Option<PathBuf>,
    docker: Option<bool>,
    docker_images: Option<Vec<String>>,
}

impl MicroVmKeys {
    /// Reads the keys. `applies` says that the table's executor is the microVM.
    pub fn read(table: &mut Table<'_>, applies: bool, inherited: &Self) -> Self {
        let refuse_elsewhere = || {
            if applies {
                return Ok(());
            }
            Err(Fault::new(
                r#"has no effect unless `executor` is "microvm""#,
                r#"Set executor = "microvm" beside it, or remove this key."#,
            ))
        };

        let accelerator = table.value("accelerator", |value| {
            refuse_elsewhere()?;
            values::choice(value)
        });
        let directory = table.directory();
        let kernel = table.value("kernel", |value| {
            refuse_elsewhere()?;
            values::path(value, &directory)
        });
        let docker = table.value("docker", |value| {
            let docker = values::flag(value)?;
            if docker {
                refuse_elsewhere()?;
            }
            Ok(docker)
        });
        let docker = docker.or(inherited.docker);
        let docker_images = table.value("docker_images", |value| {
            let names = values::list(value, r#"["postgres:17"]"#, image_name)?;
            if !names.is_empty() && (docker != Some(true) || !applies) {
                return Err(values::no_effect_without("docker = true"));
            }
            Ok(names)
        });

        Self {
            accelerator: accelerator.or(inherited.accelerator),
            kernel: kernel.or(inherited.kernel.clone()),
            docker,
            docker_images: docker_images.or(inherited.docker_images.clone()),
        }
    }

    /// Applies the defaults. `socket` is the engine's.
    pub fn resolve(self, socket: PathBuf) -> MicroVm {
        let docker = self.docker.unwrap_or(false);
        MicroVm {
            socket,
            accelerator: self.accelerator.unwrap_or(Accelerator::Kvm),
            kernel: self.kernel,
            docker,
            // A repository that turns Docker off may still inherit the images.
            docker_images: self
                .docker_images
                .filter(|_| docker)
                .unwrap_or_default()
                .into(),
        }
    }
}

fn image_name(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?.trim().to_owned();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:".contains(c);
    let last_part = name.rsplit('/').next().unwrap_or_default();
    if last_part.is_empty() || name.starts_with("sha256:") || !name.chars().all(is_allowed) {
        return Err(Fault::new(
            "an entry must be an image's name and tag, since a loaded image keeps no digest",
            r#"Write it as your tests do, like "postgres:17"."#,
        ));
    }

    // Without a tag, the engine would export every tag that it has of the image.
    if last_part.contains(':') {
        Ok(name)
    } else {
        Ok(format!("{name}:latest"))
    }
}

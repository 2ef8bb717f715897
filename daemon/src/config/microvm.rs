//! Reads `[sandbox.microvm]`, and the keys of `[sandbox]` that only a microVM has.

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
    modules: Option<PathBuf>,
    docker: Option<bool>,
    docker_images: Option<Vec<String>>,
}

impl MicroVmKeys {
    /// Reads the keys. `applies` says that the table's executor is the microVM.
    pub fn read(table: &mut Table<'_>, applies: bool, inherited: &Self) -> Self {
        let refuse_elsewhere = || values::only_with_executor("microvm", applies);

        // The first two keys may also stand directly under `[sandbox]`.
        let mut own = table.table("microvm");
        let directory = table.directory();
        let accelerator = in_either(&mut own, table, "accelerator", |value| {
            refuse_elsewhere()?;
            values::choice(value)
        });
        let path = |value: &DeValue<'_>| {
            refuse_elsewhere()?;
            values::path(value, &directory)
        };
        let kernel = in_either(&mut own, table, "kernel", path);
        let modules = own.value("modules", path);
        own.report_unknown_keys();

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
            // Modules belong to one kernel, so they are not inherited past another.
            modules: modules.or(inherited.modules.clone().filter(|_| kernel.is_none())),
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
            modules: self.modules,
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

/// Reads a key that may stand in its `own` table, or in the table `above` that.
fn in_either<T>(
    own: &mut Table<'_>,
    above: &mut Table<'_>,
    key: &'static str,
    parse: impl Fn(&DeValue<'_>) -> Result<T, Fault>,
) -> Option<T> {
    let value = own.value(key, &parse);
    let other = above.value(key, |other| match value {
        Some(_) => Err(Fault::new(
            "is also set under [sandbox.microvm]",
            "Remove this one.",
        )),
        None => parse(other),
    });
    value.or(other)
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

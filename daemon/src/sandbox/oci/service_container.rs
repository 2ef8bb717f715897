//! What a service's container has. It gets no volume, and all that it writes is in its memory.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};
use bollard::models::ImageConfig;
use cordon_helper::services::{SEED_FILE, SERVICE, ServiceSettings};

use super::{
    container::{Attachment, Container, Slot, read_only},
    service_image::ServiceImage,
};
use crate::{
    domain::sandbox::{Sandbox, Service},
    os::files::Owner,
    sandbox::accounts::Accounts,
};

/// The home of a user that the image does not list.
const HOME: &str = "/tmp";

/// All that differs from one service's container to the next.
pub struct ServiceContainer<'a> {
    pub slot: &'a Slot,
    pub labels: HashMap<String, String>,
    pub sandbox: &'a Sandbox,
    pub service: &'a Service,
    pub image: &'a ServiceImage,
    /// The worker's user, for an image that has no user of its own but root.
    pub user_of_the_worker: Owner,
    /// The id of the worker's container, unless the runtime cannot share its loopback.
    pub shares_with: Option<&'a str>,
    /// The helper's program, on the host.
    pub helper: &'a Path,
}

impl<'a> ServiceContainer<'a> {
    /// Returns the container to ask for.
    pub fn container(self) -> Result<Container<'a>> {
        let Self { service, image, .. } = self;
        let user = image.user.unwrap_or(self.user_of_the_worker);
        let accounts = accounts_of_a_service(&image.accounts, user);

        let directory = image.config.working_dir.as_deref().unwrap_or_default();
        let settings = ServiceSettings {
            command: command_of(service, &image.config)?,
            directory: Path::new("/").join(directory).to_string_lossy().into(),
            ready: service
                .ready
                .clone()
                .unwrap_or_else(|| health_check(&image.config)),
            ready_time: service.ready_timeout,
            ports: tcp_ports(&image.config),
            writable: image.writable.clone(),
            disk_bytes: service.disk_bytes,
            is_relayed: self.shares_with.is_none(),
        };

        let variables = service.env.iter();
        let writable = image.writable.iter().cloned();
        Ok(Container {
            slot: self.slot,
            labels: self.labels,
            sandbox: self.sandbox,
            image: &service.image,
            limits: self.sandbox.limits_of(service),
            network: self
                .shares_with
                .map_or(Attachment::None, Attachment::Shared),
            user,
            accounts,
            helper: self.helper,
            role: vec![SERVICE.into()],
            arguments: settings.to_arguments(),
            environment: variables
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            mounts: vec![read_only(&image.seed, SEED_FILE)],
            tmpfs: writable.map(|path| (path, service.memory_bytes)).collect(),
            jail: None,
        })
    }
}

/// Returns the accounts that a service sees, which list its `user`.
pub fn accounts_of_a_service(of_the_image: &Accounts, user: Owner) -> Accounts {
    if of_the_image.lists(user) {
        return of_the_image.clone();
    }
    of_the_image.with(user, HOME)
}

/// Returns the service's program and its arguments, by the same rules as Docker's.
pub fn command_of(service: &Service, image: &ImageConfig) -> Result<Vec<String>> {
    let (entrypoint, arguments) = match &service.entrypoint {
        // The image's arguments were meant for the image's own entry point.
        Some(entrypoint) => (Some(entrypoint), service.command.as_ref()),
        None => (
            image.entrypoint.as_ref(),
            service.command.as_ref().or(image.cmd.as_ref()),
        ),
    };

    let command: Vec<_> = entrypoint
        .into_iter()
        .chain(arguments)
        .flatten()
        .cloned()
        .collect();
    ensure!(
        !command.is_empty(),
        "there is no program to run. Set its `command`, and run `cordon reload`"
    );
    Ok(command)
}

/// Returns the command of the image's health check, or nothing if the image has none.
fn health_check(image: &ImageConfig) -> Vec<String> {
    let test = image.healthcheck.as_ref().and_then(|it| it.test.as_deref());
    match test.unwrap_or_default() {
        [form, command @ ..] if form == "CMD" => command.into(),
        [form, script @ ..] if form == "CMD-SHELL" => {
            let usual_shell = || vec!["/bin/sh".into(), "-c".into()];
            [&image.shell.clone().unwrap_or_else(usual_shell), script].concat()
        }
        _ => Vec::new(),
    }
}

fn tcp_ports(image: &ImageConfig) -> Vec<u16> {
    let exposed = image.exposed_ports.iter().flatten();
    exposed
        .filter_map(|port| port.trim_end_matches("/tcp").parse().ok())
        .collect()
}

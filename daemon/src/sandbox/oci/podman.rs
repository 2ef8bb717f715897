//! Translates to and from Podman's dialect of the Docker API.
//!
//! One request, and one check of the created container, then serve both engines.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ResourcesUlimits};
use rustix::process::{Resource, getrlimit};
use serde::Deserialize;

use super::{container::HOST_NAME, engine_info::runtime_name};

/// Under a read-only root, Podman makes each of these a writable tmpfs of no stated size.
const ADDED_TMPFS: [&str; 2] = ["/run", "/var/tmp"];
const SEALED: &str = "ro,noexec,nosuid,nodev,size=65536";
/// What Podman adds to every environment, and that says nothing about the host.
const ADDED_VARIABLES: [&str; 5] = ["PATH", "TERM", "HOME", "HOSTNAME", "container"];
/// What Podman gives a container for its open files and processes.
const USUAL_ULIMIT: u64 = 1 << 20;
const KEEP_ID: &str = "keep-id";

/// What only Podman's own API tells about a container.
///
/// An empty set of capabilities is `null` there.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Native {
    #[serde(rename = "OCIRuntime")]
    runtime: String,
    // Without `deserialize_with`, a field that is absent would pass for an empty set.
    #[serde(deserialize_with = "Option::deserialize")]
    bounding_caps: Option<Vec<String>>,
}

/// Changes a request so that Podman makes the container that Docker would make.
pub fn translate_request(wanted: &mut ContainerCreateBody, rootless: bool) {
    // Podman stops a container before it removes it. It would wait for the helper, which ignores
    // SIGTERM.
    wanted.stop_signal = Some("SIGKILL".into());
    // A container that shares another's network does not get that container's host name.
    wanted.hostname = Some(HOST_NAME.into());
    let user = wanted.user.as_deref().unwrap_or_default();
    let host = wanted.host_config.get_or_insert_default();
    // The worker's files would otherwise belong to a subordinate id, which the daemon cannot
    // clean up. A network can be shared only within one user namespace.
    let shared = host.network_mode.clone();
    let shared = shared.filter(|mode| mode.starts_with("container:"));
    host.userns_mode = rootless.then(|| shared.unwrap_or(KEEP_ID.into()));

    let tmpfs = host.tmpfs.get_or_insert_default();
    for path in ADDED_TMPFS {
        tmpfs.entry(path.into()).or_insert(SEALED.into());
    }
    for options in tmpfs.values_mut() {
        *options = tmpfs_options(options, user);
    }

    // A start fails if Podman's usual ulimits are more than Podman may grant. The daemon's own
    // limits are a guide to what it may grant.
    let ulimits =
        [("nofile", Resource::Nofile), ("nproc", Resource::Nproc)].map(|(name, resource)| {
            let limit = Some(
                getrlimit(resource)
                    .maximum
                    .unwrap_or(USUAL_ULIMIT)
                    .min(USUAL_ULIMIT) as i64,
            );
            ResourcesUlimits {
                name: Some(name.into()),
                soft: limit,
                hard: limit,
            }
        });
    host.ulimits.get_or_insert_default().extend(ulimits);
}

/// Changes Podman's description of a container into what Docker would say about it.
pub fn translate_reply(created: &mut ContainerInspectResponse, native: &Native) {
    let user = created
        .config
        .as_ref()
        .and_then(|config| config.user.as_deref())
        .unwrap_or_default();
    let host = created.host_config.get_or_insert_default();

    // The Docker API says "oci" for every runtime.
    host.runtime = Some(runtime_name(&native.runtime).into());

    // The Docker API also lists what was dropped from a default set, which cannot show that nothing
    // is left.
    host.cap_drop = native
        .bounding_caps
        .as_ref()
        .is_none_or(Vec::is_empty)
        .then(|| vec!["ALL".into()]);

    // Each of these modes means a namespace of the container's own.
    if host.ipc_mode.as_deref() == Some("shareable") {
        host.ipc_mode = Some("private".into());
    }
    if host.userns_mode.as_deref() == Some("private") {
        host.userns_mode = Some(KEEP_ID.into());
    }

    // The mode says only that there is a bridge, and the list of networks says which.
    let networks = created
        .network_settings
        .as_ref()
        .and_then(|settings| settings.networks.as_ref());
    if host.network_mode.as_deref() == Some("bridge")
        && let Some(networks) = networks.filter(|networks| networks.len() == 1)
    {
        host.network_mode = networks.keys().next().cloned();
    }

    for options in host.tmpfs.iter_mut().flat_map(|tmpfs| tmpfs.values_mut()) {
        *options = tmpfs_options(options, user);
    }
}

/// Returns an error if Podman added a variable to the container.
///
/// Podman can be set to pass on its own environment, or its proxy's address and password.
pub fn check_environment(
    wanted: &ContainerCreateBody,
    of_image: &[String],
    created: &ContainerInspectResponse,
) -> Result<()> {
    let given = created
        .config
        .iter()
        .flat_map(|config| config.env.iter().flatten());
    let added: BTreeSet<_> = given
        .filter(|entry| {
            !wanted
                .env
                .iter()
                .flatten()
                .chain(of_image)
                .any(|known| known == *entry)
        })
        .filter_map(|entry| entry.split('=').next())
        .filter(|name| !ADDED_VARIABLES.contains(name))
        .collect();
    ensure!(
        added.is_empty(),
        "Podman added {} to the worker's environment. Under [containers] in containers.conf, \
         remove `env` and `env_host`, and set http_proxy = false",
        Vec::from_iter(added).join(", ")
    );
    Ok(())
}

/// Returns one spelling for all tmpfs options that mean the same.
///
/// Podman refuses `uid=`, and takes `U` for the container's user. It also fills a tmpfs from the
/// image, unless it is told not to.
fn tmpfs_options(options: &str, user: &str) -> String {
    let (uid, gid) = user.split_once(':').unwrap_or_default();
    let mut options: BTreeSet<_> = options
        .split(',')
        .filter(|option| *option != "rprivate")
        .map(|option| match option.split_once('=') {
            Some(owner) if owner == ("uid", uid) || owner == ("gid", gid) => "U",
            _ => option,
        })
        .collect();
    if !options.contains("tmpcopyup") {
        options.insert("notmpcopyup");
    }
    Vec::from_iter(options).join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_variable_from_neither_cordon_nor_the_image_is_refused_by_name_only() {
        let wanted = ContainerCreateBody {
            env: Some(vec!["A=1".into()]),
            ..Default::default()
        };
        let check = |last: &str| {
            let created = from_value(json!({ "Config": { "Env": ["A=1", "B=2", last] } })).unwrap();
            check_environment(&wanted, &["B=2".into()], &created).map_err(|error| error.to_string())
        };
        assert_eq!(check("container=podman"), Ok(()));
        let refusal = check("https_proxy=http://user:hunter2@proxy.invalid").unwrap_err();
        assert!(refusal.contains("added https_proxy to") && !refusal.contains("hunter2"));
    }
}

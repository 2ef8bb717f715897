//! Checks that the engine made the container that Cordon asked for.
//!
//! An engine drops a limit that it cannot enforce, and may only warn about that.

use std::collections::BTreeSet;

use bollard::models::{ContainerCreateBody, ContainerInspectResponse, HostConfig};

/// Returns the name of each control that was asked for and that the created container lacks.
pub fn missing_controls(
    wanted: &ContainerCreateBody,
    created: &ContainerInspectResponse,
) -> Vec<&'static str> {
    let none = HostConfig::default();
    let want = wanted.host_config.as_ref().unwrap_or(&none);
    let got = created.host_config.as_ref().unwrap_or(&none);

    let runtime = want.runtime.is_none() || got.runtime == want.runtime;
    let user = created.config.as_ref().map(|config| &config.user) == Some(&wanted.user);
    let user_namespace = want.userns_mode.is_none() || got.userns_mode == want.userns_mode;
    let gained_capabilities =
        got.cap_add.iter().flatten().next().is_some() || got.privileged == Some(true);
    let capabilities = has(&got.cap_drop, "ALL") && !gained_capabilities;
    let no_new_privileges = has(&got.security_opt, "no-new-privileges");
    let namespaces = got.ipc_mode == want.ipc_mode && got.pid_mode.as_deref() != Some("host");
    let tmpfs_sizes = got.tmpfs == want.tmpfs && got.shm_size == want.shm_size;

    let controls = [
        ("the runtime", runtime),
        ("the user", user),
        ("the user namespace", user_namespace),
        (
            "the read-only root",
            got.readonly_rootfs == want.readonly_rootfs,
        ),
        ("dropped capabilities", capabilities),
        ("no-new-privileges", no_new_privileges),
        ("the network mode", got.network_mode == want.network_mode),
        ("private namespaces", namespaces),
        ("the CPU limit", got.nano_cpus == want.nano_cpus),
        ("the memory limit", got.memory == want.memory),
        ("the swap limit", got.memory_swap == want.memory_swap),
        ("the process limit", got.pids_limit == want.pids_limit),
        ("the tmpfs sizes", tmpfs_sizes),
        ("the mounts", has_the_same_mounts(want, created)),
    ];
    let missing = controls.into_iter().filter(|(_, is_applied)| !is_applied);
    missing.map(|(name, _)| name).collect()
}

fn has(list: &Option<Vec<String>>, start: &str) -> bool {
    list.iter().flatten().any(|entry| entry.starts_with(start))
}

/// Compares each mount's source, its target, and whether it is writable.
fn has_the_same_mounts(want: &HostConfig, created: &ContainerInspectResponse) -> bool {
    let wanted: BTreeSet<_> = want
        .mounts
        .iter()
        .flatten()
        .map(|mount| (&mount.source, &mount.target, mount.read_only != Some(true)))
        .collect();
    let mounted: BTreeSet<_> = created
        .mounts
        .iter()
        .flatten()
        .filter(|mount| mount.typ.as_deref() != Some("tmpfs"))
        .map(|mount| (&mount.source, &mount.destination, mount.rw != Some(false)))
        .collect();
    mounted == wanted
}

//! What a step's pod has: the keeper, the worker, the services, and the volumes between them.

use std::time::Duration;

use anyhow::Result;
use cordon_helper::pod::{FILES, KEEP, SEED, SEEDS, WORK};

use super::{
    manifest::{COURIER, Container, KEEPER, Manifest, Mount, Purpose, Size, Volume, WORKER},
    survey::Image,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Limits, Sandbox, Service, StepSpec},
    },
    os::files::Owner,
    sandbox::{
        accounts::Accounts,
        oci::{
            container::{HOSTS, SMALL_TMPFS, hosts_of, shared_memory_within},
            image_accounts::{GROUP, PASSWD},
            service_container::accounts_of_a_service,
            worker_container::{CONTROL, HOME, OUTPUT, WORKSPACE, volumes_to_cover},
        },
        transfer,
    },
};

/// The volume with the workspace and the output.
const FILES_VOLUME: &str = "files";
/// The volume with what only the keeper writes. It has this name in the keeper's directory too.
const OWN: &str = "own";
const HOME_VOLUME: &str = "home";
/// Where the keeper has the control files.
pub const CONTROL_COPY: &str = "own/control";
/// Where the keeper has the workspace's `.git`, unless the worker may write that.
pub const GIT_COPY: &str = "own/git";
/// The node's file for last words has no limit on its size. Nobody can enter its directory here.
const OUT_OF_REACH: &str = "/.cordon/closed/last-words";

/// Makes what the later containers mount, so that the step's user owns it, and not root.
/// The arguments are names and contents of files.
const LAY_OUT: &str = r#"cd /.pod
mkdir -p workspace/.git output own/control own/git home/agent /.cordon/closed
: >/.cordon/closed/last-words; chmod 0 /.cordon/closed
while [ $# != 0 ]; do printf %s "$2" >"own/$1"; shift 2; done"#;

/// A pod gets this much time besides its worker's and its services'. It is for the pull, the
/// checkout and the files, and for a daemon that is away when the worker ends.
const SPARE_TIME: Duration = Duration::from_hours(1);

/// All that decides a step's pod.
pub struct StepManifest<'a> {
    pub step: StepId,
    pub spec: &'a StepSpec,
    pub sandbox: &'a Sandbox,
    pub user: Owner,
    pub image: &'a Image,
    /// The image of each service, in order.
    pub service_images: &'a [&'a Image],
}

/// The pod, as it is being drawn up.
struct Draft<'a> {
    manifest: Manifest<'a>,
    /// The name and the content of each file that the keeper writes as it starts.
    files: Vec<String>,
}

/// Returns the name of the container of the service with this number.
pub fn service_container(number: usize) -> String {
    format!("service-{number}")
}

/// Returns the most that a step's files may come to. The helper measures `disk`, and a worker can
/// overshoot that before it is stopped.
pub fn most_on_disk(sandbox: &Sandbox) -> u64 {
    2 * sandbox.limits.disk_bytes + (1 << 30)
}

impl<'a> StepManifest<'a> {
    /// Returns the pod to ask for.
    pub fn manifest(&self) -> Result<Manifest<'a>> {
        let Self { sandbox, user, .. } = *self;
        let ready_time = sandbox.services.iter().map(|it| it.ready_timeout).max();
        let mut draft = Draft {
            manifest: Manifest {
                purpose: Purpose::Step(self.step),
                sandbox,
                lifetime: self.spec.timeout + ready_time.unwrap_or_default() + SPARE_TIME,
                init_containers: Vec::new(),
                containers: Vec::new(),
                volumes: vec![
                    Volume::on_disk(FILES_VOLUME, Some(most_on_disk(sandbox))),
                    Volume::on_disk(OWN, None),
                ],
            },
            files: Vec::new(),
        };

        self.add_worker(&mut draft)?;
        if !sandbox.services.is_empty() {
            let courier = Container::awaiting_the_helper(COURIER, &sandbox.image, user, &[]);
            draft.manifest.init_containers.push(courier);
        }
        for (number, service) in sandbox.services.iter().enumerate() {
            self.add_service(&mut draft, number, service)?;
        }

        let in_the_keeper = |name: &str| Mount::new(name, "", &format!("{FILES}/{name}"), true);
        let lay_out = ["sh", "-ec", LAY_OUT, "sh"].map(String::from);
        let keeper = Container {
            mounts: vec![
                Mount::new(FILES_VOLUME, "", FILES, true),
                in_the_keeper(OWN),
                in_the_keeper(HOME_VOLUME),
            ],
            after_start: Some([&lay_out[..], &draft.files].concat()),
            ..Container::awaiting_the_helper(KEEPER, &sandbox.image, user, &[KEEP])
        };
        draft.manifest.containers.insert(0, keeper);
        Ok(draft.manifest)
    }

    fn add_worker(&self, draft: &mut Draft<'a>) -> Result<()> {
        let limits = self.sandbox.limits_of_the_worker();
        let may_write = self.spec.tier.lets_the_worker_write();
        let mut mounts = vec![
            Mount::new(FILES_VOLUME, transfer::WORKSPACE, WORKSPACE, may_write),
            Mount::new(FILES_VOLUME, transfer::OUTPUT, OUTPUT, true),
            Mount::new(OWN, "control", CONTROL, false),
            Mount::new(HOME_VOLUME, "agent", HOME, true),
        ];
        if !self.spec.may_write_git() {
            mounts.push(Mount::new(OWN, "git", &format!("{WORKSPACE}/.git"), false));
        }

        let half = limits.memory_bytes / 2;
        let home = Volume::in_memory(HOME_VOLUME, half);
        draft.manifest.volumes.push(home);
        mounts.push(draft.in_memory("/tmp", half));
        mounts.push(draft.in_memory("/dev/shm", shared_memory_within(limits)));
        for path in volumes_to_cover(&self.image.config)? {
            if mounts.iter().all(|mount| mount.target != path) {
                mounts.push(draft.in_memory(&path, SMALL_TMPFS));
            }
        }
        mounts.extend(draft.system_files(&self.image.accounts.with(self.user, HOME)));

        let image = &self.sandbox.image;
        draft.manifest.containers.push(Container {
            takes_the_helper: false,
            mounts,
            ..for_a_job(
                Container::awaiting_the_helper(WORKER, image, self.user, &[WORK]),
                limits,
            )
        });
        Ok(())
    }

    /// The node starts a service with the image's own entry point, which only the node knows.
    fn add_service(
        &self,
        draft: &mut Draft<'a>,
        number: usize,
        service: &'a Service,
    ) -> Result<()> {
        let image = self.service_images[number];
        let needs = image.needs_of(service)?;
        // With the worker's user, the service would count against the worker's processes.
        let user = needs.user.unwrap_or(Owner {
            uid: self.user.uid + 1,
            gid: self.user.gid,
        });
        let name = service_container(number);
        let limits = self.sandbox.limits_of(service);
        let volume = Volume::in_memory(&name, service.disk_bytes);
        draft.manifest.volumes.push(volume);

        let arguments = [&[SEED.into()], &needs.writable[..]].concat();
        let seeder = format!("seed-{number}");
        let mut seeder = Container::of_the_helper(&seeder, &service.image, Some(user), &arguments);
        seeder.mounts.push(Mount::new(&name, "", SEEDS, true));
        seeder.limits.memory_bytes += service.disk_bytes;
        draft.manifest.init_containers.push(seeder);

        let writable = needs.writable.iter().enumerate();
        let mut mounts: Vec<_> = writable
            .map(|(part, path)| Mount::new(&name, &part.to_string(), path, true))
            .collect();
        if !needs.writable.iter().any(|path| path == "/dev/shm") {
            mounts.push(draft.in_memory("/dev/shm", shared_memory_within(limits)));
        }
        mounts.extend(draft.system_files(&accounts_of_a_service(&image.accounts, user)));

        let arguments = service.command.clone().unwrap_or_default();
        let (command, arguments) = match &service.entrypoint {
            Some(entrypoint) => ([entrypoint.clone(), arguments].concat(), Vec::new()),
            None => (Vec::new(), arguments),
        };
        let container = Container::of_the_helper(&name, &service.image, Some(user), &[]);
        draft.manifest.containers.push(Container {
            command,
            arguments,
            environment: service.env.clone(),
            mounts,
            ..for_a_job(container, limits)
        });
        Ok(())
    }
}

/// Gives a container the limits and the care that the job's own code needs.
fn for_a_job(container: Container<'_>, limits: Limits) -> Container<'_> {
    let limits = Size {
        millicpus: limits.millicpus,
        memory_bytes: limits.memory_bytes,
    };
    Container {
        limits,
        // An agent mostly waits for its model. Memory that is not reserved invites an eviction.
        requests: Size {
            millicpus: limits.millicpus / 8,
            ..limits
        },
        last_words: Some(OUT_OF_REACH),
        ..container
    }
}

impl Draft<'_> {
    /// Adds a volume in memory, and returns its mount.
    fn in_memory(&mut self, target: &str, bytes: u64) -> Mount {
        let name = format!("memory-{}", self.manifest.volumes.len());
        self.manifest.volumes.push(Volume::in_memory(&name, bytes));
        Mount::new(&name, "", target, true)
    }

    /// Adds one container's files in `/etc`, and returns their mounts.
    fn system_files(&mut self, accounts: &Accounts) -> Vec<Mount> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut files = vec![
            (PASSWD, text(&accounts.passwd)),
            (GROUP, text(&accounts.group)),
        ];
        if !self.manifest.sandbox.services.is_empty() {
            files.push((HOSTS, hosts_of(self.manifest.sandbox)));
        }

        let add = |(target, content): (&str, String)| {
            let name = format!("file-{}", self.files.len() / 2);
            self.files.extend([name.clone(), content]);
            Mount::new(OWN, &name, target, false)
        };
        files.into_iter().map(add).collect()
    }
}

//! The one kind of pod that Cordon asks for. No config can add a volume or a privilege to it.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde_json::{Value, json};

use crate::{
    domain::{
        ids::StepId,
        sandbox::{PinnedImage, Sandbox},
    },
    os::files::Owner,
    sandbox::oci::container::{HELPER, HOST_NAME, PRIVATE},
};

/// The label that tells this installation's pods from others in the namespace.
pub const INSTALLATION_LABEL: &str = "cordon.installation";
/// The label that names a pod's step.
pub const STEP_LABEL: &str = "cordon.step";
/// The label that the shipped policies tell a beacon by.
pub const ROLE_LABEL: &str = "cordon.role";

/// The name of the worker's container.
pub const WORKER: &str = "worker";
/// The name of the keeper's container.
pub const KEEPER: &str = "keeper";
/// The name of the init container that takes the helper, for images that may have no shell.
pub const COURIER: &str = "courier";
/// The name of the volume that has the helper's program.
pub const HELPER_VOLUME: &str = "helper";

/// The user of the pods that run none of a job's code.
pub const NOBODY: Owner = Owner {
    uid: 65532,
    gid: 65532,
};
/// A pod that is evicted has this long to give up its files.
const GRACE: Duration = Duration::from_secs(30);

/// Waits until the file `$0` is there, and then becomes the command that follows, if any does.
const AWAIT_THE_HELPER: &str = r#"trap exit TERM; tries=
until [ -x "$0" ]; do
    if [ ${#tries} -lt 500 ]; then tries=x$tries; sleep 0.02; else sleep 1; fi || exit
done
[ $# = 0 ] || exec "$0" "$@""#;

/// Makes `$1` bytes of input the program `$0`. Input that breaks off leaves no program.
const TAKE_THE_HELPER: &str = r#"draft=$0.$$; head -c "$1" >"$draft"
[ "$(wc -c <"$draft")" -eq "$1" ]; chmod 555 "$draft"; mv -f "$draft" "$0""#;

/// All that differs from one pod to the next.
pub struct Manifest<'a> {
    pub purpose: Purpose,
    /// The sandbox whose runtime the pod gets.
    pub sandbox: &'a Sandbox,
    /// After this long on a node, the node ends the pod.
    pub lifetime: Duration,
    /// These run one after another, before the others start.
    pub init_containers: Vec<Container<'a>>,
    /// The node starts these in order.
    pub containers: Vec<Container<'a>>,
    /// The volumes besides the helper's. Each is empty at first, and goes with the pod.
    pub volumes: Vec<Volume>,
}

/// What a pod is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Step(StepId),
    Beacon,
    Survey,
}

/// All that differs from one container to the next.
pub struct Container<'a> {
    pub name: String,
    pub image: &'a PinnedImage,
    /// Without a user, the container has the image's own, and starts only if that is not root.
    pub user: Option<Owner>,
    /// What replaces the image's entry point, unless it is empty.
    pub command: Vec<String>,
    /// What replaces the image's arguments, unless it is empty.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub requests: Size,
    pub limits: Size,
    /// The container may write the helper's volume, which every container has.
    pub takes_the_helper: bool,
    pub mounts: Vec<Mount>,
    /// A command that must succeed in this container before the node starts the next.
    pub after_start: Option<Vec<String>>,
    /// Where the node mounts its file for last words. Without a path, the end of the log is those.
    pub last_words: Option<&'static str>,
}

/// An amount of a node's processors and memory.
#[derive(Clone, Copy)]
pub struct Size {
    pub millicpus: u32,
    pub memory_bytes: u64,
}

/// An `emptyDir`.
pub struct Volume {
    pub name: String,
    pub is_in_memory: bool,
    /// In memory, this is its size. On disk, the pod is evicted some time after it holds more.
    pub limit_bytes: Option<u64>,
}

/// Shows a volume, or a part of one, in a container.
pub struct Mount {
    pub volume: String,
    /// The path in the volume. It is empty for the whole volume.
    pub part: String,
    pub target: String,
    pub is_writable: bool,
}

impl Purpose {
    /// Returns the step, if the pod is for one.
    pub fn step(self) -> Option<StepId> {
        match self {
            Self::Step(step) => Some(step),
            Self::Beacon | Self::Survey => None,
        }
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(step) => step.fmt(f),
            Self::Beacon => f.write_str("beacon"),
            Self::Survey => f.write_str("survey"),
        }
    }
}

impl Manifest<'_> {
    /// Returns the request in the form of the Kubernetes API.
    pub fn to_json(&self, name: &str, installation: &str) -> Value {
        let mut labels = json!({ INSTALLATION_LABEL: installation });
        match self.purpose {
            Purpose::Step(step) => {
                labels[ROLE_LABEL] = "step".into();
                labels[STEP_LABEL] = step.to_string().into();
            }
            Purpose::Beacon | Purpose::Survey => {
                labels[ROLE_LABEL] = self.purpose.to_string().into();
            }
        }

        let of_the_helper = Volume::on_disk(HELPER_VOLUME, None);
        let volumes = [&of_the_helper].into_iter().chain(&self.volumes);
        let listed = |all: &[Container<'_>]| Vec::from_iter(all.iter().map(Container::to_json));
        let architecture = if cfg!(target_arch = "x86_64") {
            "amd64"
        } else {
            "arm64"
        };

        let spec = json!({
            "restartPolicy": "Never",
            "activeDeadlineSeconds": self.lifetime.as_secs(),
            "terminationGracePeriodSeconds": GRACE.as_secs(),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "runtimeClassName": self.sandbox.backend.runtime(),
            // The helper is built for the daemon's own kind of processor.
            "nodeSelector": { "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture },
            "hostname": HOST_NAME,
            // A look-up then fails at once, and never reaches a name server on the node.
            "dnsPolicy": "None",
            "dnsConfig": { "nameservers": ["127.0.0.1"] },
            "securityContext": {
                "runAsNonRoot": true,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "initContainers": listed(&self.init_containers),
            "containers": listed(&self.containers),
            "volumes": Vec::from_iter(volumes.map(Volume::to_json)),
        });
        without_blanks(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": name, "labels": labels },
            "spec": spec,
        }))
    }
}

impl<'a> Container<'a> {
    /// Makes a small container that runs the helper with these arguments. The helper must be there.
    pub fn of_the_helper(
        name: &str,
        image: &'a PinnedImage,
        user: Option<Owner>,
        arguments: &[String],
    ) -> Self {
        Self {
            name: name.into(),
            image,
            user,
            command: [&[HELPER.into()], arguments].concat(),
            arguments: Vec::new(),
            environment: BTreeMap::new(),
            requests: Size {
                millicpus: 10,
                memory_bytes: 16 << 20,
            },
            limits: Size {
                millicpus: 1000,
                memory_bytes: 256 << 20,
            },
            takes_the_helper: false,
            mounts: Vec::new(),
            after_start: None,
            last_words: None,
        }
    }

    /// Makes such a container, which first waits for the helper with the image's shell.
    ///
    /// Without arguments, it then exits.
    pub fn awaiting_the_helper(
        name: &str,
        image: &'a PinnedImage,
        user: Owner,
        arguments: &[&str],
    ) -> Self {
        let command = [&["sh", "-c", AWAIT_THE_HELPER, HELPER], arguments].concat();
        Self {
            command: command.into_iter().map(Into::into).collect(),
            takes_the_helper: true,
            ..Self::of_the_helper(name, image, Some(user), &[])
        }
    }

    fn to_json(&self) -> Value {
        let of_the_helper = Mount::new(HELPER_VOLUME, "", PRIVATE, self.takes_the_helper);
        let mounts = [&of_the_helper].into_iter().chain(&self.mounts);
        let literally = |words: &[String]| Vec::from_iter(words.iter().map(|it| literal(it)));
        let variables = self.environment.iter();
        let variables = variables.map(|(name, it)| json!({ "name": name, "value": literal(it) }));
        let hook = |command| json!({ "postStart": { "exec": { "command": command } } });

        json!({
            "name": self.name,
            "image": self.image.to_string(),
            "imagePullPolicy": "IfNotPresent",
            "command": literally(&self.command),
            "args": literally(&self.arguments),
            "env": Vec::from_iter(variables),
            "resources": { "requests": self.requests.to_json(), "limits": self.limits.to_json() },
            "securityContext": {
                "runAsUser": self.user.map(|user| user.uid),
                "runAsGroup": self.user.map(|user| user.gid),
                "readOnlyRootFilesystem": true,
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"] },
            },
            "volumeMounts": Vec::from_iter(mounts.map(Mount::to_json)),
            "lifecycle": self.after_start.as_ref().map(hook),
            "terminationMessagePath": self.last_words,
            "terminationMessagePolicy": self.last_words.map_or("FallbackToLogsOnError", |_| "File"),
        })
    }
}

impl Size {
    fn to_json(self) -> Value {
        json!({ "cpu": format!("{}m", self.millicpus), "memory": self.memory_bytes.to_string() })
    }
}

impl Volume {
    /// Makes a volume on the node's disk.
    pub fn on_disk(name: &str, limit_bytes: Option<u64>) -> Self {
        Self {
            name: name.into(),
            is_in_memory: false,
            limit_bytes,
        }
    }

    /// Makes a volume whose files count as the memory of whoever writes them.
    pub fn in_memory(name: &str, bytes: u64) -> Self {
        Self {
            is_in_memory: true,
            ..Self::on_disk(name, Some(bytes))
        }
    }

    fn to_json(&self) -> Value {
        let medium = self.is_in_memory.then_some("Memory");
        let limit = self.limit_bytes.map(|bytes| bytes.to_string());
        json!({ "name": self.name, "emptyDir": { "medium": medium, "sizeLimit": limit } })
    }
}

impl Mount {
    /// Shows the `part` of a `volume` at `target`.
    pub fn new(volume: &str, part: &str, target: &str, is_writable: bool) -> Self {
        Self {
            volume: volume.into(),
            part: part.into(),
            target: target.into(),
            is_writable,
        }
    }

    fn to_json(&self) -> Value {
        json!({
            "name": self.volume,
            "subPath": self.part,
            "mountPath": self.target,
            "readOnly": (!self.is_writable).then_some(true),
        })
    }
}

/// Returns the command that takes the helper's program, of so many bytes, as its input.
pub fn delivery_command(bytes: usize) -> Vec<String> {
    let command = ["sh", "-ec", TAKE_THE_HELPER, HELPER, &bytes.to_string()];
    command.map(Into::into).into()
}

/// The node replaces `$(NAME)` in a command or a variable, and turns `$$` into `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Leaves out the fields that the API server would not store, so that the two can be compared.
fn without_blanks(value: Value) -> Value {
    let is_blank = |value: &Value| value.is_null() || *value == json!([]) || *value == json!("");
    match value {
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !is_blank(value))
            .map(|(name, value)| (name, without_blanks(value)))
            .collect(),
        plain => plain,
    }
}

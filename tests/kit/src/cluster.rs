//! Runs a world's steps in pods, on the cluster that `tests/kit/cluster/run.sh` has started.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

use crate::{World, run, until};

const ASSETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../assets/kubernetes");
const API_SERVER: &str = "localhost:6443";

/// Copies the image `$0` from the host's engine to the node, if the engine has it.
const LOAD_IMAGE: &str = r#"[ -S /run/containerd/containerd.sock ] || exit 0
docker image inspect "$0" >/dev/null 2>&1 || exit 0
docker save "$0" | ctr --namespace k8s.io images import --base-name localhost/test --digests -"#;

/// Stands between a daemon and the API server, so that a test can break their connections.
pub struct ApiProxy(Arc<Mutex<Faults>>);

#[derive(Default)]
struct Faults {
    is_down: bool,
    connections: Vec<TcpStream>,
    most_bytes: Option<u64>,
    cuts: usize,
}

/// Returns a file in the cluster's directory, such as `audit.log`.
pub fn cluster_file(name: &str) -> PathBuf {
    let directory = env::var("CORDON_TEST_CLUSTER");
    PathBuf::from(directory.expect("this needs a cluster: run `make test-kubernetes`")).join(name)
}

/// Runs `kubectl` as the cluster's administrator, with `input`. It must succeed.
#[track_caller]
pub fn kubectl(arguments: &[&str], input: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let mut command = Command::new("kubectl");
    command.arg("--kubeconfig").arg(cluster_file("kubeconfig"));
    run(command
        .args(arguments)
        .stdin(Stdio::from(file.reopen().unwrap())))
}

impl World {
    /// Makes the steps run in pods, in a new namespace that the shipped manifests set up.
    pub fn in_pods(self) -> Self {
        self.in_pods_named("runs")
    }

    /// Does that in a namespace whose name starts with `kind`. `cni.sh` lists the special kinds.
    pub fn in_pods_named(mut self, kind: &str) -> Self {
        let unique = self.path("").file_name().unwrap().to_ascii_lowercase();
        let namespace = format!("{kind}-{}", unique.display());
        let of_the_account = format!("{namespace}-daemon");

        let manifests = fs::read_to_string(format!("{ASSETS}/cordon.yaml")).unwrap();
        let manifests = manifests.replace("cordon-runs", &namespace);
        let manifests = manifests.replace("cordon-daemon", &of_the_account);
        kubectl(&["apply", "-f", "-"], &manifests);
        let mut script = Command::new("sh");
        script.args([format!("{ASSETS}/kubeconfig.sh"), of_the_account]);
        fs::write(self.path("kubeconfig"), run(&mut script)).unwrap();

        self.runtime = None;
        self.sandbox += &format!(
            "\nexecutor = 'kubernetes'\nkubernetes.kubeconfig = 'kubeconfig'\n\
             kubernetes.namespace = '{namespace}'"
        );
        self.namespace = Some(namespace);

        // The cluster refuses pods until it has made this account, and has counted for the quota.
        until(|| {
            self.kubectl(&["get", "serviceaccounts"])
                .contains("default")
                && self.kubectl(&["get", "quota"]).contains("pods: 0/")
        });
        self
    }

    /// Runs `kubectl` in the world's namespace.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let namespace = self.namespace.as_deref().expect("the world is in pods");
        kubectl(&[&["--namespace", namespace], arguments].concat(), "")
    }

    /// Returns the namespace's pods that have this role, such as `step` or `beacon`.
    pub fn pods(&self, role: &str) -> Vec<Value> {
        if self.namespace.is_none() {
            return Vec::new();
        }
        let selector = format!("cordon.role={role}");
        let list = self.kubectl(&["get", "pods", "--selector", &selector, "--output", "json"]);
        let mut list: Value = serde_json::from_str(&list).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Returns the names of the steps' pods in which a process of the job's lives.
    ///
    /// This looks at the node's processes, and so does not depend on what the node reports.
    pub fn pods_at_work(&self) -> Vec<String> {
        let pods = self.pods("step").into_iter();
        let at_work = pods.filter(|pod| {
            let user = &pod["spec"]["containers"][0]["securityContext"]["runAsUser"];
            let mut listing = Command::new("ps");
            listing.args(["-o", "comm=", "-U", &user.to_string()]);
            let programs = String::from_utf8(listing.output().unwrap().stdout).unwrap();
            programs.lines().any(|program| program != "helper")
        });
        at_work
            .map(|pod| pod["metadata"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// Makes the daemon reach the API server through a proxy.
    pub fn behind_an_api_proxy(&self) -> ApiProxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("localhost:{}", listener.local_addr().unwrap().port());
        let kubeconfig = fs::read_to_string(self.path("kubeconfig")).unwrap();
        fs::write(
            self.path("kubeconfig"),
            kubeconfig.replace(API_SERVER, &address),
        )
        .unwrap();
        ApiProxy::start(listener)
    }

    /// Gives the node each image that the config names.
    pub(crate) fn load_images(&self, config: &str) {
        static LOADED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if self.namespace.is_none() {
            return;
        }
        for (start, _) in config.match_indices("sha256:") {
            let image = &config[start..][.."sha256:".len() + 64];
            let mut loaded = LOADED.lock().unwrap();
            if loaded.insert(image.into()) {
                run(Command::new("sh").args(["-ec", LOAD_IMAGE, image]));
            }
        }
    }

    /// Frees the node for the next test.
    pub(crate) fn delete_pods(&self) {
        if let Some(namespace) = &self.namespace {
            let mut command = Command::new("kubectl");
            if thread::panicking() {
                command.args(["--namespace", namespace, "get", "pods,events"]);
                let output = command.output().unwrap();
                eprintln!("{}", String::from_utf8_lossy(&output.stdout));
            }
            let delete = [
                "delete",
                "pods",
                "--all",
                "--grace-period=1",
                "--wait=false",
            ];
            let mut command = Command::new("kubectl");
            command
                .args(["--namespace", namespace])
                .args(delete)
                .output()
                .ok();
        }
    }
}

impl ApiProxy {
    fn start(listener: TcpListener) -> Self {
        let faults = Arc::<Mutex<Faults>>::default();
        let proxy = Self(faults.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut now = faults.lock().unwrap();
                if !now.is_down {
                    let server = TcpStream::connect(API_SERVER).unwrap();
                    now.connections.push(client.try_clone().unwrap());
                    copy_in_the_background(&client, &server, faults.clone());
                    copy_in_the_background(&server, &client, faults.clone());
                }
            }
        });
        proxy
    }

    /// Breaks every connection. New ones work.
    pub fn cut(&self) {
        for connection in self.0.lock().unwrap().connections.drain(..) {
            connection.shutdown(Shutdown::Both).ok();
        }
    }

    /// Breaks each new connection once it has carried so many bytes in one direction.
    pub fn cut_after(&self, bytes: u64) {
        self.0.lock().unwrap().most_bytes = Some(bytes);
    }

    /// Returns how many connections have been broken for that reason.
    pub fn cuts(&self) -> usize {
        self.0.lock().unwrap().cuts
    }

    /// Sets whether the API server is away, which also breaks every connection.
    pub fn set_down(&self, is_down: bool) {
        self.0.lock().unwrap().is_down = is_down;
        self.cut();
    }
}

fn copy_in_the_background(from: &TcpStream, to: &TcpStream, faults: Arc<Mutex<Faults>>) {
    let from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).ok();
    thread::spawn(move || {
        let most_bytes = faults.lock().unwrap().most_bytes.unwrap_or(u64::MAX);
        if io::copy(&mut from.take(most_bytes), &mut to).is_ok_and(|bytes| bytes == most_bytes) {
            faults.lock().unwrap().cuts += 1;
        }
        to.shutdown(Shutdown::Both).ok();
    });
}

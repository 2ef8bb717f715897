//! The setting of one test: a temporary directory with a config, a daemon, and a stand-in for
//! GitHub that has the repository `acme/app`.

use std::{
    fs::{self, File},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    EngineKind, IMAGE, Ran, Repo,
    cloud::{self, NO_METADATA_SERVER},
    docker, engine, eventually,
    github::{GitHub, TOKEN},
    run, until,
};

/// The variables and shell functions that every test's worker can use.
const PRELUDE: &str = r#"
title=$(sed -n 's/^ *"title": "\(.*\)".*$/\1/p' "$CORDON_JOB")
output=$(dirname "$CORDON_RESULT")
ok() { printf '{"status":"success","summary":"%s","commit_message":"Fix it"}' "${1:-Done.}" >"$CORDON_RESULT"; }
fix() { echo fixed >>README.md; ok; }
hold() { echo holding; until [ -e "$output/go" ]; do sleep 0.05; done; }
"#;

/// Removes the containers and networks of the installation `$2`, and then the directory `$1`.
const CLEAN_UP: &str = r#"
ours="label=cordon.installation=$2"
[ -z "$2" ] || docker ps -aq --filter "$ours" | xargs -r docker rm -fv
[ -z "$2" ] || docker network ls -q --filter "$ours" | xargs -r docker network rm
umount -lq "$1/state"; chmod -R u+rwX "$1"; rm -rf "$1""#;

const ORDINARY_USER: u32 = 54321;

/// A daemon with everything around it. A test adds lines to the config's fields, calls
/// [`World::start`], and then runs commands as an operator would. Dropping the world kills the
/// daemon and removes its containers and files.
pub struct World {
    /// The stand-in for GitHub.
    pub github: GitHub,
    /// The git repository behind `acme/app` on the stand-in.
    pub repo: Repo,
    /// The config's lines before its first table.
    pub top: String,
    /// The lines of the config's `[github]` table.
    pub forge: String,
    /// The address of the forge's API. It is the stand-in's, unless a test has another forge.
    pub api_url: String,
    /// The lines of the config's `[worker]` table.
    pub worker: String,
    /// The lines of the config's `[sandbox]` table.
    pub sandbox: String,
    /// The rest of the config. At first it is the `[[repo]]` table for `acme/app`.
    pub repos: String,
    /// The `runtime` under `[sandbox]`, unless that table chooses the host.
    pub runtime: Option<&'static str>,
    /// The worker, as a shell script. It can call `ok`, `fix` and `hold`, and read `$title` and
    /// `$output`.
    pub script: String,
    /// Variables that are added to the environment of the daemon and of each command.
    pub environment: Vec<(String, String)>,
    /// The path of the `cordon` program.
    pub program: PathBuf,
    /// The namespace of the steps' pods, if they run on a cluster.
    pub namespace: Option<String>,
    /// The uid and gid of the daemon, if they differ from those of the tests.
    user: Option<(u32, u32)>,
    daemon: Option<Child>,
    directory: TempDir,
}

impl World {
    /// Sets up a world for the `cordon` at `program`, with `script` as the worker. The daemon is
    /// not started yet.
    pub fn new(program: &str, script: &str) -> Self {
        Self::with_github(program, script, GitHub::start(""))
    }

    /// Does what [`World::new`] does, with a stand-in that the test has started itself.
    pub fn with_github(program: &str, script: &str, github: GitHub) -> Self {
        let repo = github.add_repo("acme/app");
        repo.commit("echo hello >README.md");

        Self {
            api_url: github.api_url.clone(),
            github,
            repo,
            top: "poll_interval = '1h'".into(),
            forge: "write_interval = '0s'".into(),
            worker: "retry_backoff = '0s'".into(),
            sandbox: format!("image = '{}'", *IMAGE),
            repos: "[[repo]]\nname = 'acme/app'\n".into(),
            runtime: (EngineKind::current() == EngineKind::Gvisor).then_some("runsc"),
            script: script.into(),
            environment: vec![("GITHUB_TOKEN".into(), TOKEN.into())],
            program: program.into(),
            namespace: None,
            user: None,
            daemon: None,
            directory: tempfile::Builder::new()
                .prefix("cordon-test-")
                .tempdir()
                .unwrap(),
        }
    }

    /// Makes the daemon run as an ordinary user with access to the engine. It changes nothing
    /// unless the tests run as root.
    pub fn as_ordinary_user(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            let group = fs::metadata(engine::real_socket()).unwrap().gid();
            std::os::unix::fs::chown(self.path(""), Some(ORDINARY_USER), Some(group)).unwrap();
            self.program = self.shared_program();
            self.user = Some((ORDINARY_USER, group));
        }
        self
    }

    /// Returns the id of the user that the daemon runs as.
    pub fn uid(&self) -> u32 {
        self.user
            .map_or(rustix::process::geteuid().as_raw(), |(uid, _)| uid)
    }

    /// Puts the program at a path that any user can reach, and returns that path.
    pub fn shared_program(&self) -> PathBuf {
        let shared = self.path("cordon");
        if fs::hard_link(&self.program, &shared).is_err() {
            run(Command::new("cp").arg(&self.program).arg(&shared));
        }
        fs::set_permissions(self.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        shared
    }

    /// Returns a path within the world's temporary directory.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    /// Returns the path at which the daemon listens by default.
    pub fn socket(&self) -> PathBuf {
        self.path("state/cordon.sock")
    }

    /// Writes `config.toml` from the fields as they are now.
    pub fn write_config(&self) {
        let Self {
            top,
            forge,
            worker,
            sandbox,
            repos,
            ..
        } = self;
        let api = &self.api_url;
        let command = json!(["sh", "-c", format!("{PRELUDE}{}", self.script)]);
        let runs_on_host = sandbox.contains("executor = 'host'");
        let runtime = match self.runtime {
            Some(name) if !runs_on_host => format!("runtime = '{name}'\n"),
            _ => String::new(),
        };

        let text = format!(
            "state_dir = 'state'\n{top}\n\
             [github]\napi_url = '{api}'\n{forge}\n\
             [worker]\nharness = 'custom'\ncommand = {command}\n{worker}\n\
             [sandbox]\n{runtime}{sandbox}\n\
             {repos}\n"
        );
        self.load_images(&text);
        fs::write(self.path("config.toml"), text).unwrap();
    }

    /// Starts the daemon with the config as it is now, and waits for it to poll.
    pub fn start(&mut self) {
        self.spawn();
        until(|| {
            assert!(
                self.daemon.as_mut().unwrap().try_wait().unwrap().is_none(),
                "the daemon has exited"
            );
            self.try_cordon(&["poll"]).status == 0
        });
    }

    /// Starts the daemon with the config as it is now, and does not wait for it.
    pub fn spawn(&mut self) {
        self.write_config();
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.path("daemon.log"))
            .unwrap();

        let mut daemon = self.command(&["daemon"]);
        if let Some((uid, gid)) = self.user {
            daemon.uid(uid).gid(gid);
        }
        self.daemon = Some(daemon.stderr(log).spawn().unwrap());
    }

    /// Returns the daemon's process id, unless the daemon has exited.
    pub fn pid(&mut self) -> Option<u32> {
        let daemon = self.daemon.as_mut()?;
        daemon.try_wait().unwrap().is_none().then(|| daemon.id())
    }

    /// Writes the config as it is now, and has the daemon read it.
    #[track_caller]
    pub fn reload(&self) {
        self.write_config();
        self.cordon(&["reload"]);
    }

    /// Calls [`World::start`], and returns the world.
    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    /// Stops the daemon with SIGTERM, and asserts that it exits cleanly.
    pub fn stop(&mut self) {
        let mut daemon = self.daemon.take().unwrap();
        kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
        assert!(daemon.wait().unwrap().success());
    }

    /// Sends a signal to the daemon, and does not wait for the effect.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.daemon.as_ref().unwrap()), signal).unwrap();
    }

    /// Kills the daemon with SIGKILL, if it is running. Its containers go on.
    pub fn crash(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().and_then(|()| daemon.wait()).unwrap();
        }
    }

    /// Stops the daemon cleanly, and starts it with the config as it is now.
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Builds a `cordon` command that uses this world's config and home directory.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(arguments)
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        for name in cloud::inherited_variables() {
            command.env_remove(name);
        }
        command
            .env("CORDON_CONFIG", self.path("config.toml"))
            .env("HOME", self.path(""))
            .envs(NO_METADATA_SERVER)
            .envs(self.environment.clone());
        command
    }

    /// Builds a command for a shell script that stops at the first failure. The script has the
    /// world as its home, has `cordon` and the rest of `bin` on its path, and inherits none of this
    /// user's keys or directories.
    pub fn shell(&self, script: &str) -> Command {
        fs::create_dir_all(self.path("bin")).unwrap();
        if !self.path("bin/cordon").exists() {
            std::os::unix::fs::symlink(&self.program, self.path("bin/cordon")).unwrap();
        }

        let inherited_path = std::env::var("PATH").unwrap();
        let path = format!("{}:{inherited_path}", self.path("bin").display());
        let mut command = Command::new("sh");
        command
            .args(["-ec", script, "sh"])
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env_clear();
        command.envs(std::env::var_os("DOCKER_HOST").map(|engine| ("DOCKER_HOST", engine)));
        command
            .env("PATH", path)
            .env("CORDON_CONFIG", self.path("config.toml"))
            .env("HOME", self.path(""))
            .envs(NO_METADATA_SERVER)
            .envs(self.environment.clone());
        command
    }

    /// Runs a `cordon` command that may fail.
    pub fn try_cordon(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a `cordon` command that must succeed, and returns its output.
    #[track_caller]
    pub fn cordon(&self, arguments: &[&str]) -> String {
        run(&mut self.command(arguments))
    }

    /// Runs a `cordon` command that must exit with status 1, and returns its error message.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str]) -> String {
        let ran = self.try_cordon(arguments);
        assert_eq!(ran.status, 1, "{arguments:?}: {}{}", ran.stdout, ran.stderr);
        ran.stderr
    }

    /// Runs a `cordon` command with `--json`, and parses its output.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.cordon(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Returns how many spare checkouts the daemon has made, by its log.
    pub fn spares_made(&self) -> usize {
        let log = fs::read_to_string(self.path("daemon.log")).unwrap();
        log.matches("a spare checkout is ready").count()
    }

    /// Adds repositories to the stand-in and to the config. One git repository serves them all.
    pub fn add_repos(&mut self, prefix: &str, count: usize, settings: &str) {
        let first = self.github.add_repo(&format!("{prefix}0"));
        first.commit("echo hello >README.md");
        for index in 1..count {
            self.github.add_alias(&format!("{prefix}{index}"), &first);
        }
        for index in 0..count {
            self.repos += &format!("\n[[repo]]\nname = '{prefix}{index}'\n{settings}\n");
        }
    }

    /// Opens the daemon's database directly.
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/db/cordon.db")).unwrap()
    }

    /// Makes `copies` more of Cordon's only pull request, as if the same job had opened each.
    pub fn copy_own_pull(&self, number: u64, copies: usize) {
        let database = self.database();
        let sql = "INSERT INTO own_pulls SELECT repo, ?, job, open, NULL, 0 FROM own_pulls LIMIT 1";
        for _ in 0..copies {
            let copy = self.github.copy_pull(number);
            database.execute(sql, [copy]).unwrap();
        }
    }

    /// Returns the id with which this daemon labels its containers and networks.
    pub fn installation(&self) -> String {
        self.database()
            .query_row("SELECT id FROM installation", [], |row| row.get(0))
            .unwrap()
    }

    /// Returns the ids of this daemon's containers, whether they are running or not.
    pub fn containers(&self) -> Vec<String> {
        self.ours(&["ps", "--all"])
    }

    /// Returns the ids of this daemon's networks.
    pub fn networks(&self) -> Vec<String> {
        self.ours(&["network", "ls"])
    }

    /// Waits until no container, pod, network or workspace is left.
    #[track_caller]
    pub fn until_clean(&self) {
        eventually(|| {
            let of_executors = ["oci", "host", "microvm", "microvm-volumes"];
            let mut directories = vec![names(&self.path("state/work"))];
            directories
                .extend(of_executors.map(|it| names(&self.path("state/sandboxes").join(it))));
            for cluster in names(&self.path("state/sandboxes/kubernetes")) {
                let directory = self.path("state/sandboxes/kubernetes").join(cluster);
                let parts = ["steps", "volumes", "unconfirmed"];
                directories.extend(parts.map(|part| names(&directory.join(part))));
            }
            let pods = self.pods("step").into_iter();
            directories.push(
                pods.map(|pod| pod["metadata"]["name"].to_string())
                    .collect(),
            );
            let left = [self.containers(), self.networks(), directories.concat()].concat();
            if left.is_empty() {
                Ok(())
            } else {
                Err(format!("{left:?}"))
            }
        });
    }

    /// Runs a `docker` command that lists things, and returns the ids of this daemon's.
    fn ours(&self, list: &[&str]) -> Vec<String> {
        let filter = format!("label=cordon.installation={}", self.installation());
        docker(&[list, &["--quiet", "--filter", &filter]].concat())
            .lines()
            .map(Into::into)
            .collect()
    }
}

/// Lists a directory. One that does not exist counts as empty.
fn names(directory: &Path) -> Vec<String> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into())
        .collect()
}

impl Drop for World {
    fn drop(&mut self) {
        self.crash();
        self.keep_guest_files();
        self.delete_pods();
        if thread::panicking() {
            eprintln!(
                "The daemon's log:\n{}",
                fs::read_to_string(self.path("daemon.log")).unwrap_or_default()
            );
        }

        let installation = if self.path("state/db/cordon.db").exists() {
            self.installation()
        } else {
            String::new()
        };
        Command::new("sh")
            .args(["-c", CLEAN_UP, "sh"])
            .arg(self.path(""))
            .arg(installation)
            .output()
            .ok();
    }
}

//! A directory with a config, a daemon, and a GitHub that has the repository `acme/app`.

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
    EngineKind, IMAGE, Repo, docker, engine, eventually,
    github::{GitHub, TOKEN},
    run, until, until_it_says,
};

/// What every test's worker can use.
const PRELUDE: &str = r#"
title=$(sed -n 's/^ *"title": "\(.*\)".*$/\1/p' "$CORDON_JOB")
output=$(dirname "$CORDON_RESULT")
ok() { printf '{"status":"success","summary":"%s","commit_message":"Fix it"}' "${1:-Done.}" >"$CORDON_RESULT"; }
fix() { echo fixed >>README.md; ok; }
hold() { echo holding; until [ -e "$output/go" ]; do sleep 0.05; done; }
"#;
const ORDINARY_USER: u32 = 54321;

pub struct World {
    pub github: GitHub,
    /// `acme/app`, as GitHub has it.
    pub repo: Repo,
    /// Lines for the top of the config, and for its tables. `repos` is all that comes after those.
    pub top: String,
    pub forge: String,
    /// The stand-in's, unless a test has another forge.
    pub api_url: String,
    pub worker: String,
    pub sandbox: String,
    pub repos: String,
    /// The `runtime` under `[sandbox]`, unless that table chooses the host.
    pub runtime: Option<&'static str>,
    pub script: String,
    /// Added to the daemon's environment.
    pub environment: Vec<(String, String)>,
    pub program: PathBuf,
    user: Option<(u32, u32)>,
    daemon: Option<Child>,
    directory: TempDir,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new(program: &str, script: &str) -> Self {
        Self::with_github(program, script, GitHub::start(""))
    }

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
            user: None,
            daemon: None,
            directory: tempfile::Builder::new()
                .prefix("cordon-test-")
                .tempdir()
                .unwrap(),
        }
    }

    /// Has the daemon run as an ordinary user with access to the engine, unless the tests are one already.
    pub fn as_ordinary_user(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            let group = fs::metadata(engine::real_socket()).unwrap().gid();
            std::os::unix::fs::chown(self.path(""), Some(ORDINARY_USER), Some(group)).unwrap();
            self.program = self.shared_program();
            self.user = Some((ORDINARY_USER, group));
        }
        self
    }

    /// The daemon's user.
    pub fn uid(&self) -> u32 {
        self.user
            .map_or(rustix::process::geteuid().as_raw(), |(uid, _)| uid)
    }

    /// The program, at a path that any user can reach.
    pub fn shared_program(&self) -> PathBuf {
        let shared = self.path("cordon");
        if fs::hard_link(&self.program, &shared).is_err() {
            run(Command::new("cp").arg(&self.program).arg(&shared));
        }
        fs::set_permissions(self.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        shared
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    pub fn socket(&self) -> PathBuf {
        self.path("state/cordon.sock")
    }

    pub fn write_config(&self) {
        let Self {
            top,
            forge,
            worker,
            sandbox,
            repos,
            ..
        } = self;
        let (api, command) = (
            &self.api_url,
            json!(["sh", "-c", format!("{PRELUDE}{}", self.script)]),
        );
        let runtime = self
            .runtime
            .filter(|_| !sandbox.contains("executor = 'host'"));
        let runtime = runtime
            .map(|name| format!("runtime = '{name}'\n"))
            .unwrap_or_default();
        let text = format!(
            "state_dir = 'state'\n{top}\n[github]\napi_url = '{api}'\n{forge}\n\
             [worker]\nharness = 'custom'\ncommand = {command}\n{worker}\n[sandbox]\n{runtime}{sandbox}\n{repos}\n"
        );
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

    /// Like `start`, but does not wait.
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

    /// The daemon's process id, unless it has exited.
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

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn stop(&mut self) {
        let mut daemon = self.daemon.take().unwrap();
        kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
        assert!(daemon.wait().unwrap().success());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.daemon.as_ref().unwrap()), signal).unwrap();
    }

    pub fn crash(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().and_then(|()| daemon.wait()).unwrap();
        }
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(arguments)
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        command
            .env("CORDON_CONFIG", self.path("config.toml"))
            .env("HOME", self.path(""))
            .envs(self.environment.clone());
        command
    }

    /// A script that stops at a failure, in a home of its own, with `cordon` and all else in `bin` on its path.
    /// It inherits none of this user's keys or directories.
    pub fn shell(&self, script: &str) -> Command {
        fs::create_dir_all(self.path("bin")).unwrap();
        if !self.path("bin/cordon").exists() {
            std::os::unix::fs::symlink(&self.program, self.path("bin/cordon")).unwrap();
        }
        let mut command = Command::new("sh");
        command
            .args(["-ec", script, "sh"])
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env_clear();
        command.envs(std::env::var_os("DOCKER_HOST").map(|engine| ("DOCKER_HOST", engine)));
        command
            .env(
                "PATH",
                format!(
                    "{}:{}",
                    self.path("bin").display(),
                    std::env::var("PATH").unwrap()
                ),
            )
            .env("CORDON_CONFIG", self.path("config.toml"))
            .env("HOME", self.path(""))
            .envs(self.environment.clone());
        command
    }

    pub fn try_cordon(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn cordon(&self, arguments: &[&str]) -> String {
        run(&mut self.command(arguments))
    }

    /// Runs a command that must be refused, and returns what it said.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str]) -> String {
        let ran = self.try_cordon(arguments);
        assert_eq!(ran.status, 1, "{arguments:?}: {}{}", ran.stdout, ran.stderr);
        ran.stderr
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.cordon(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Oldest first.
    pub fn jobs(&self) -> Vec<Value> {
        self.json(&["jobs"])
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .cloned()
            .collect()
    }

    pub fn job(&self, id: u64) -> Value {
        self.json(&["show", &id.to_string()])
    }

    /// Has the maintainer open and label an issue of `acme/app`, and returns the id of its job.
    #[track_caller]
    pub fn request(&self, title: &str) -> u64 {
        self.request_in("acme/app", title)
    }

    #[track_caller]
    pub fn request_in(&self, repo: &str, title: &str) -> u64 {
        let issue = self.github.open_issue(repo, "maintainer", title, "Please.");
        issue.label("maintainer");
        let status = self.cordon(&["poll"]);
        let job = self
            .jobs()
            .into_iter()
            .find(|job| job["repo"] == repo && job["number"] == issue.number);
        job.unwrap_or_else(|| panic!("no job was made:\n{status}"))["id"]
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    pub fn wait(&self, id: u64, state: &str) -> Value {
        eventually(|| {
            let job = self.job(id);
            let standing = format!("{} {} {}", job["state"], job["detail"], job["wait"]);
            let at_rest = !["queued", "preparing", "running", "inspecting", "publishing"]
                .contains(&job["state"].as_str().unwrap());
            assert!(
                job["state"] == state || !at_rest,
                "job {id} came to rest, but not as {state}: {standing}\n{}",
                self.log(id)
            );
            if job["state"] == state {
                Ok(job)
            } else {
                Err(standing)
            }
        })
    }

    /// Waits for the plan, and approves it.
    #[track_caller]
    pub fn approve(&self, id: u64) -> Value {
        let job = self.wait(id, "awaiting_approval");
        self.cordon(&[
            "approve",
            &id.to_string(),
            "--plan",
            job["plan"]["digest"].as_str().unwrap(),
        ]);
        job
    }

    /// Approves the plan of a job that needs attention.
    #[track_caller]
    pub fn approve_anyway(&self, id: u64) {
        let job = self.job(id);
        let digest = job["plan"]["digest"].as_str().unwrap();
        self.cordon(&[
            "approve",
            &id.to_string(),
            "--plan",
            digest,
            "--override",
            "Meant",
        ]);
    }

    /// Approves the plan, waits for the end, and returns the commit.
    #[track_caller]
    pub fn publish(&self, id: u64) -> String {
        self.approve(id);
        self.wait(id, "done")["plan"]["actions"][0]["commit"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn log(&self, id: u64) -> String {
        self.try_cordon(&["logs", &id.to_string()]).stdout
    }

    /// Waits for the worker to call `hold`.
    #[track_caller]
    pub fn until_held(&self, id: u64) {
        until_it_says("holding\n", || self.log(id));
    }

    /// Lets a worker return from `hold`.
    pub fn release(&self, id: u64, run: u32) {
        fs::write(self.path(&format!("state/work/{id}-{run}/output/go")), "").unwrap();
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/db/cordon.db")).unwrap()
    }

    pub fn installation(&self) -> String {
        self.database()
            .query_row("SELECT id FROM installation", [], |row| row.get(0))
            .unwrap()
    }

    pub fn containers(&self) -> Vec<String> {
        self.ours(&["ps", "--all"])
    }

    pub fn networks(&self) -> Vec<String> {
        self.ours(&["network", "ls"])
    }

    /// Waits until no container, network or workspace is left.
    #[track_caller]
    pub fn until_clean(&self) {
        eventually(|| {
            let directories = ["work", "sandboxes/oci", "sandboxes/host"]
                .map(|part| names(&self.path("state").join(part)));
            let left = [self.containers(), self.networks(), directories.concat()].concat();
            if left.is_empty() {
                Ok(())
            } else {
                Err(format!("{left:?}"))
            }
        });
    }

    fn ours(&self, list: &[&str]) -> Vec<String> {
        let filter = format!("label=cordon.installation={}", self.installation());
        docker(&[list, &["--quiet", "--filter", &filter]].concat())
            .lines()
            .map(Into::into)
            .collect()
    }
}

fn names(directory: &Path) -> Vec<String> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into())
        .collect()
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.crash();
        if thread::panicking() {
            eprintln!(
                "The daemon's log:\n{}",
                fs::read_to_string(self.path("daemon.log")).unwrap_or_default()
            );
        }
        let script = r#"
            [ -z "$2" ] || docker ps -aq --filter "label=cordon.installation=$2" | xargs -r docker rm -fv
            [ -z "$2" ] || docker network ls -q --filter "label=cordon.installation=$2" | xargs -r docker network rm
            umount -lq "$1/state"; chmod -R u+rwX "$1"; rm -rf "$1""#;
        let installation = if self.path("state/db/cordon.db").exists() {
            self.installation()
        } else {
            String::new()
        };
        Command::new("sh")
            .args(["-c", script, "sh"])
            .arg(self.path(""))
            .arg(installation)
            .output()
            .ok();
    }
}

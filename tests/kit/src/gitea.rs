//! A real Gitea server with the repository `acme/app`. The user `acme` owns the repository, `bot`
//! can write to it, and `stranger` can read it.

use std::{
    fs,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Repo, eventually, repo::isolated, run, until};

const PASSWORD: &str = "for-tests-only";
const SCOPES: &str = "write:repository,write:issue,read:user";
/// The uid of the server when the tests run as root, since Gitea refuses to.
const USER: u32 = 54322;

/// A running server, which is killed when this is dropped.
pub struct Gitea {
    /// The server's address, such as `http://127.0.0.1:3000`.
    pub origin: String,
    /// The access token of the user `bot`.
    pub token: String,
    /// The clone from which every user's pushes are made.
    pub clone: Repo,
    server: Child,
    directory: TempDir,
}

impl Gitea {
    /// Starts the program that `CORDON_GITEA` names on a free port, and creates the users and the
    /// repository.
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let home = directory.path();
        let origin = install(home);
        let token = create_users(home);

        let server = program(home, "web").stdout(Stdio::null()).spawn().unwrap();
        let gitea = Self {
            token,
            clone: Repo::create(&home.join("clone")),
            origin,
            server,
            directory,
        };
        until(|| {
            isolated("curl")
                .args(["-sf", &format!("{}/api/healthz", gitea.origin)])
                .output()
                .unwrap()
                .status
                .success()
        });

        gitea.create_repository();
        gitea
    }

    fn create_repository(&self) {
        let repository = json!({ "name": "app", "default_branch": "trunk" });
        self.call("acme", "POST /user/repos", repository);

        let access = json!({ "permission": "write" });
        self.call("acme", "PUT collaborators/bot", access);

        for name in ["cordon:fix", "bot"] {
            let label = json!({ "name": name, "color": "00aa00" });
            self.call("acme", "POST labels", label);
        }
        self.push("acme", "acme/app", "trunk", "echo hello >README.md");
    }

    /// Calls the API as `user`, and returns the reply of a call that must succeed. `line` is a
    /// method and a path, such as `POST labels`. A path with no leading slash is within `acme/app`.
    #[track_caller]
    pub fn call(&self, user: &str, line: &str, fields: Value) -> Value {
        serde_json::from_slice(&self.send(user, line, fields)).unwrap_or_default()
    }

    /// Returns the HTML that the server makes of a comment in `acme/app`.
    #[track_caller]
    pub fn render(&self, markdown: &str) -> String {
        let fields = json!({ "Text": markdown, "Mode": "comment", "Context": "acme/app" });
        String::from_utf8(self.send("acme", "POST /markdown", fields)).unwrap()
    }

    /// Does what [`Self::call`] does, and returns the reply as it came.
    #[track_caller]
    fn send(&self, user: &str, line: &str, fields: Value) -> Vec<u8> {
        let (method, path) = line.split_once(' ').unwrap();
        let prefix = if path.starts_with('/') {
            ""
        } else {
            "/repos/acme/app/"
        };
        let url = format!("{}/api/v1{prefix}{path}", self.origin);
        let mut curl = isolated("curl");
        curl.args([
            "-sS",
            "--fail-with-body",
            "-u",
            &format!("{user}:{PASSWORD}"),
            "-X",
            method,
            &url,
        ]);
        if !fields.is_null() {
            curl.args([
                "-H",
                "content-type: application/json",
                "-d",
                &fields.to_string(),
            ]);
        }

        let output = curl.output().unwrap();
        assert!(
            output.status.success(),
            "{line}: {}",
            String::from_utf8_lossy(&output.stdout)
        );
        output.stdout
    }

    /// Uploads a file as `user`, and returns the new asset. `path` is within `acme/app` or starts
    /// with a slash, such as `issues/1/assets`.
    #[track_caller]
    pub fn upload(&self, user: &str, path: &str, file: &Path) -> Value {
        let mut url = format!("{}/api/v1", self.origin);
        if !path.starts_with('/') {
            url += "/repos/acme/app/";
        }
        let reply = run(isolated("curl")
            .args([
                "-sS",
                "--fail-with-body",
                "-u",
                &format!("{user}:{PASSWORD}"),
            ])
            .args(["-F", &format!("attachment=@{}", file.display())])
            .arg(url + path));
        serde_json::from_str(&reply).unwrap()
    }

    /// Reads a path of the API as `acme`. A path with no leading slash is within `acme/app`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("acme", &format!("GET {path}"), Value::Null)
    }

    /// Creates a user who has no access beyond what everybody has.
    pub fn add_user(&self, name: &str) {
        create_user(self.directory.path(), name, "");
    }

    /// Makes `bot` an administrator, who counts as an owner of every repository.
    pub fn promote_the_bot(&self) {
        create_user(self.directory.path(), "keeper", "--admin");
        let promotion = json!({ "login_name": "bot", "admin": true });
        self.call("keeper", "PATCH /admin/users/bot", promotion);
    }

    /// Returns a token for `bot` that has the scope `read:organization` too.
    pub fn token_for_organisations(&self) -> String {
        let scopes = format!("{SCOPES},read:organization");
        create_token(self.directory.path(), "organisations", &scopes)
    }

    /// Resolves the thread of a review's comment, as `acme`.
    #[track_caller]
    pub fn resolve(&self, comment: &Value) {
        let form = format!(
            "origin=timeline&action=Resolve&comment_id={}",
            comment["id"]
        );
        self.submit("issues/resolve_conversation", &form);
    }

    /// Signs in to the website as `acme`, and sends a form to a page within `acme/app`. This is for
    /// what the API cannot do.
    #[track_caller]
    pub fn submit(&self, page: &str, form: &str) {
        let script = r#"
            visit() {
                path=$1; shift
                curl -sSf -o /dev/null -b "$jar" -c "$jar" "$origin/$path" "$@"
            }
            rm -f "$jar"
            visit user/login -d user_name=acme -d "password=$password"
            visit acme/app
            visit "acme/app/$page" -d "_csrf=$(awk '$6 == "_csrf" { print $7 }' "$jar")&$form""#;
        run(isolated("sh")
            .args(["-ec", script])
            .envs([
                ("origin", &*self.origin),
                ("password", PASSWORD),
                ("page", page),
                ("form", form),
            ])
            .env("jar", self.directory.path().join("cookies")));
    }

    /// Plays a runner of Actions that takes the next job, prints these lines, and fails.
    #[track_caller]
    pub fn fail_next_job(&self, lines: &[&str]) {
        let token = self.call(
            "acme",
            "POST actions/runners/registration-token",
            Value::Null,
        );
        let registration = json!({ "name": "one", "token": token["token"], "labels": ["any"] });
        let runner = self.call_as_runner(&Value::Null, "Register", registration)["runner"].clone();

        let task = eventually(|| {
            let fetched = self.call_as_runner(&runner, "FetchTask", json!({}));
            let id = fetched["task"]["id"].as_str().map(String::from);
            id.ok_or(fetched.to_string())
        });
        let row = |line| json!({ "time": "2026-01-02T03:04:05Z", "content": line });
        let rows: Value = lines.iter().map(row).collect();
        let log = json!({ "taskId": task, "rows": rows, "noMore": true });
        self.call_as_runner(&runner, "UpdateLog", log);

        let state = json!({ "state": { "id": task, "result": "RESULT_FAILURE" } });
        self.call_as_runner(&runner, "UpdateTask", state);
    }

    #[track_caller]
    fn call_as_runner(&self, runner: &Value, method: &str, fields: Value) -> Value {
        let mut curl = isolated("curl");
        for name in ["uuid", "token"] {
            let value = runner[name].as_str().unwrap_or_default();
            curl.args(["-H", &format!("x-runner-{name}: {value}")]);
        }
        let service = "api/actions/runner.v1.RunnerService";
        let reply = run(curl
            .args([
                "-sS",
                "--fail-with-body",
                "-H",
                "content-type: application/json",
            ])
            .args(["-d", &fields.to_string()])
            .arg(format!("{}/{service}/{method}", self.origin)));
        serde_json::from_str(&reply).unwrap()
    }

    /// Returns the address at which git reaches `repo` as `user`, password included.
    pub fn remote(&self, user: &str, repo: &str) -> String {
        format!(
            "{}/{repo}.git",
            self.origin.replace("//", &format!("//{user}:{PASSWORD}@"))
        )
    }

    /// Commits whatever `script` does in the clone, pushes that, and returns the commit.
    #[track_caller]
    pub fn push(&self, user: &str, repo: &str, branch: &str, script: &str) -> String {
        let commit = self.clone.commit(script);
        self.clone.sh(&format!(
            "git push -q {} HEAD:refs/heads/{branch}",
            self.remote(user, repo)
        ));
        commit
    }
}

/// Puts the program, its settings and an empty database in `home`. Returns the server's address.
fn install(home: &Path) -> String {
    let original = std::env::var("CORDON_GITEA").expect("run `make test-gitea`");
    run(Command::new("cp").arg(original).arg(home.join("gitea")));

    let free_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    let port = free_address.unwrap().port();
    let origin = format!("http://127.0.0.1:{port}");
    let settings = format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {origin}/\n\
         OFFLINE_MODE = true\nDISABLE_SSH = true\nLFS_START_SERVER = true\n\
         [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n\
         [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
         [cron.update_checker]\nENABLED = false\n\
         [actions]\nENABLED = true\n"
    );
    fs::write(home.join("app.ini"), settings).unwrap();

    if rustix::process::geteuid().is_root() {
        run(Command::new("chown")
            .args(["-R", &USER.to_string()])
            .arg(home));
    }
    run(&mut program(home, "migrate"));
    origin
}

/// Creates the three users, and returns an access token for `bot`.
fn create_users(home: &Path) -> String {
    for name in ["acme", "bot", "stranger"] {
        create_user(home, name, "");
    }
    create_token(home, "cordon", SCOPES)
}

fn create_user(home: &Path, name: &str, flags: &str) {
    let create = format!(
        "admin user create --username {name} --password {PASSWORD} \
         --email {name}@example.invalid --must-change-password=false {flags}"
    );
    run(&mut program(home, &create));
}

fn create_token(home: &Path, name: &str, scopes: &str) -> String {
    let generate =
        format!("admin user generate-access-token -u bot -t {name} --raw --scopes {scopes}");
    let output = run(&mut program(home, &generate));
    output.lines().next_back().unwrap().into()
}

fn program(home: &Path, arguments: &str) -> Command {
    let mut command = Command::new(home.join("gitea"));
    command
        .env_clear()
        .env("HOME", home)
        .env("USER", "gitea")
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .current_dir(home);
    command
        .arg("-w")
        .arg(home)
        .arg("-c")
        .arg(home.join("app.ini"))
        .args(arguments.split_whitespace());
    if rustix::process::geteuid().is_root() {
        command.uid(USER).gid(USER);
    }
    command
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

//! The data that the stand-in holds, and its JSON. An empty login or body becomes null.

use std::{collections::HashSet, net::SocketAddr, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Fault, Pull, Seen, TOKEN};
use crate::Repo;

/// The login of the account that the daemon acts as.
pub const BOT: &str = "cordon-bot";

/// All that the stand-in holds. A test may change any public field.
pub struct State {
    /// The server's scheme, host and port.
    pub origin: String,
    /// The path under which the API is served, which is empty for github.com.
    pub prefix: String,
    /// The personal access token that is accepted now.
    pub token: String,
    /// The GitHub App, once a test has installed it.
    pub app: Option<super::app::App>,
    /// The repositories, oldest first.
    pub repos: Vec<Repository>,
    /// How many requests have counted against the rate limit. A reply of 304 does not count.
    pub rate_limit_used: u64,
    /// Each injected fault, after its pattern and the number of requests that it has yet to hit.
    pub faults: Vec<(String, usize, Fault)>,
    /// How long each request waits before it is seen to.
    pub request_delay: Duration,
    /// How much longer the first request of a connection waits.
    pub connection_delay: Duration,
    /// A script that runs in the repository before git is told its refs.
    pub before_a_fetch: Option<String>,
    /// The clients that have connected, and have sent no request yet.
    pub(super) new_connections: HashSet<SocketAddr>,
    /// The files that people have uploaded.
    pub uploads: super::uploads::Uploads,
    /// Every request so far.
    pub seen: Vec<Seen>,
    /// The line of each call to the API that changed something.
    pub landed: Vec<String>,
    clock: Timestamp,
    last_id: u64,
}

/// A repository, with its issues and pull requests.
pub struct Repository {
    /// The id, which stays the same when the repository is renamed.
    pub id: u64,
    /// The owner and the name, such as `acme/app`.
    pub name: String,
    /// An earlier name, which redirects to this repository.
    pub former_name: Option<String>,
    /// Whether every write is refused.
    pub archived: bool,
    /// The git repository that is served over HTTP.
    pub git: Repo,
    /// The issues in the order of their numbers. Each pull request has an entry here too.
    pub issues: Vec<Issue>,
    /// The pull requests, open or not.
    pub pulls: Vec<Pull>,
    /// Every commit status as it was posted, with its commit under `sha`.
    pub statuses: Vec<Value>,
    /// The check runs that a test has added, each with its commit under `head_sha`. One may also
    /// have `annotations`, and a job of Actions has its `log`.
    pub check_runs: Vec<Value>,
    /// The daemon's reactions, each after the id of its comment.
    pub reactions: Vec<(u64, String)>,
    /// Whether the API reports the repository as private.
    pub private: bool,
    /// The names of the labels that the repository defines.
    pub labels: Vec<String>,
    /// The id and the content of each Git LFS object.
    pub lfs: Vec<(String, Vec<u8>)>,
}

/// An issue, or the part of a pull request that GitHub treats as an issue.
#[derive(Clone, Default)]
pub struct Issue {
    /// The number, which starts at 1 in each repository.
    pub number: u64,
    /// The author's login, which is empty for a deleted account.
    pub author: String,
    /// The title as it is now.
    pub title: String,
    /// The body as it is now.
    pub body: String,
    /// Whether the issue is closed, and so is left out of lists.
    pub closed: bool,
    /// The names of the labels that the issue has now.
    pub labels: Vec<String>,
    /// Whether this entry belongs to a pull request.
    pub is_pull: bool,
    /// The status with which a request for the issue fails: 301 if the issue was transferred, and
    /// 410 if it was deleted.
    pub gone: Option<u16>,
    /// Whether lists miss the issue, as they do if it moves between two pages while they are read.
    pub unlisted: bool,
    /// The timeline, as the API returns it.
    pub events: Vec<Value>,
    /// The editor and the time of each edit to the body, oldest first.
    pub edits: Vec<(String, Timestamp)>,
    /// The comments, oldest first.
    pub comments: Vec<Comment>,
    /// When the issue was opened.
    pub created_at: Timestamp,
    /// When a test last changed the issue.
    pub updated_at: Timestamp,
}

/// A comment on an issue or a pull request.
#[derive(Clone)]
pub struct Comment {
    /// The id, which is unique across all repositories.
    pub id: u64,
    /// The author's login.
    pub author: String,
    /// The text as it is now.
    pub body: String,
    /// When the comment was posted.
    pub created_at: Timestamp,
    /// When the comment was last edited, or else when it was posted.
    pub updated_at: Timestamp,
}

impl State {
    /// Makes a state with no repositories, whose clock starts a day ago.
    pub(super) fn new(origin: &str, prefix: &str) -> Self {
        Self {
            origin: origin.into(),
            prefix: prefix.into(),
            token: TOKEN.into(),
            app: None,
            repos: Vec::new(),
            rate_limit_used: 0,
            faults: Vec::new(),
            request_delay: Duration::ZERO,
            connection_delay: Duration::ZERO,
            before_a_fetch: None,
            new_connections: HashSet::new(),
            uploads: Default::default(),
            seen: Vec::new(),
            landed: Vec::new(),
            clock: Timestamp::from_second(Timestamp::now().as_second() - 86_400).unwrap(),
            // GitHub's ids do not fit in 32 bits.
            last_id: 1 << 33,
        }
    }

    /// Returns the repository that has this name now.
    pub fn repo(&mut self, name: &str) -> &mut Repository {
        self.repos
            .iter_mut()
            .find(|repo| repo.name == name)
            .unwrap()
    }

    /// Renames a repository, and leaves a redirect at the old name.
    pub fn rename(&mut self, from: &str, to: &str) {
        let repo = self.repo(from);
        repo.former_name = Some(std::mem::replace(&mut repo.name, to.into()));
    }

    /// Moves the clock on by one second, and returns the new time.
    pub(super) fn tick(&mut self) -> Timestamp {
        self.clock += Duration::from_secs(1);
        self.clock
    }

    /// Returns an id that nothing else has.
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Repository {
    /// Returns the check run with this id, or null.
    pub(super) fn check_run(&self, id: &str) -> &Value {
        let has_the_id = |run: &&Value| run["id"].as_u64() == id.parse().ok();
        self.check_runs
            .iter()
            .find(has_the_id)
            .unwrap_or(&Value::Null)
    }

    /// Makes a public repository with no issues or labels.
    pub(super) fn new(id: u64, name: &str, git: Repo) -> Self {
        Self {
            id,
            name: name.into(),
            former_name: None,
            archived: false,
            git,
            issues: Vec::new(),
            pulls: Vec::new(),
            statuses: Vec::new(),
            check_runs: Vec::new(),
            reactions: Vec::new(),
            private: false,
            labels: Vec::new(),
            lfs: Vec::new(),
        }
    }

    /// Returns the repository as the API describes it. The default branch is git's `HEAD`.
    pub(super) fn json(&self, origin: &str) -> Value {
        let head = std::fs::read_to_string(self.git.path.join(".git/HEAD")).unwrap();
        json!({
            "id": self.id,
            "full_name": self.name,
            "archived": self.archived,
            "description": null,
            "private": self.private,
            "clone_url": format!("{origin}/git/{}.git", self.name),
            "default_branch": head.trim().trim_start_matches("ref: refs/heads/"),
        })
    }
}

impl Issue {
    /// Makes an open issue with no labels or comments.
    pub(super) fn new(
        number: u64,
        author: &str,
        title: &str,
        body: &str,
        updated_at: Timestamp,
    ) -> Self {
        Self {
            number,
            author: author.into(),
            title: title.into(),
            body: body.into(),
            updated_at,
            created_at: updated_at,
            ..Self::default()
        }
    }

    /// Returns the issue as the API describes it.
    pub(super) fn json(&self, repo: &str) -> Value {
        // A label may be an object or a bare name.
        let label = |name: &String| {
            if self.number.is_multiple_of(2) {
                json!(name)
            } else {
                json!({ "name": name })
            }
        };
        let mut issue = json!({
            "number": self.number, "title": self.title, "user": user(&self.author),
            "body": Some(&self.body).filter(|body| !body.is_empty()),
            "state": if self.closed { "closed" } else { "open" },
            "labels": self.labels.iter().map(label).collect::<Value>(),
            "created_at": self.created_at.to_string(), "updated_at": self.updated_at.to_string(),
            "html_url": format!("https://github.test/{repo}/issues/{}", self.number),
            // Everyone is a member here, since a client must not take this for a permission.
            "author_association": "MEMBER",
        });
        if self.is_pull {
            issue["pull_request"] = json!({});
        }
        issue
    }
}

impl Comment {
    /// Makes a comment that has not been edited.
    pub(super) fn new(id: u64, author: &str, body: &str, at: Timestamp) -> Self {
        Self {
            id,
            author: author.into(),
            body: body.into(),
            created_at: at,
            updated_at: at,
        }
    }

    /// Returns the comment as the API describes it.
    pub(super) fn json(&self) -> Value {
        json!({
            "id": self.id, "user": user(&self.author), "body": self.body,
            "created_at": self.created_at.to_string(), "updated_at": self.updated_at.to_string(),
            "html_url": format!("https://github.test/comments/{}", self.id),
        })
    }
}

/// Returns a user as the API describes one. The id is derived from the login.
pub fn user(login: &str) -> Value {
    let id = login.bytes().fold(0u32, |id, byte| {
        id.wrapping_mul(31).wrapping_add(byte.into())
    });
    if login.is_empty() {
        Value::Null
    } else {
        json!({ "login": login, "id": id })
    }
}

//! What the stand-in holds, and how it prints it. An empty login or body prints as null.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Fault, Pull, Seen, TOKEN};
use crate::Repo;

pub const BOT: &str = "cordon-bot";

pub struct State {
    pub origin: String,
    pub prefix: String,
    pub token: String,
    pub app: Option<super::app::App>,
    pub repos: Vec<Repository>,
    pub rate_limit_used: u64,
    pub faults: Vec<(String, usize, Fault)>,
    pub seen: Vec<Seen>,
    /// The line of each call to the API that changed something.
    pub landed: Vec<String>,
    clock: Timestamp,
    last_id: u64,
}

pub struct Repository {
    pub id: u64,
    pub name: String,
    pub former_name: Option<String>,
    pub archived: bool,
    pub git: Repo,
    pub issues: Vec<Issue>,
    pub pulls: Vec<Pull>,
    pub statuses: Vec<Value>,
    pub check_runs: Vec<Value>,
    pub private: bool,
    pub labels: Vec<String>,
    /// By id.
    pub lfs: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Default)]
pub struct Issue {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub closed: bool,
    pub labels: Vec<String>,
    pub is_pull: bool,
    /// The status that asking for it gives: 301 if it was transferred, 410 if it was deleted.
    pub gone: Option<u16>,
    /// As if it moved between two pages while they were read.
    pub unlisted: bool,
    pub events: Vec<Value>,
    pub edits: Vec<(String, Timestamp)>,
    pub comments: Vec<Comment>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl State {
    pub(super) fn new(origin: &str, prefix: &str) -> Self {
        Self {
            origin: origin.into(),
            prefix: prefix.into(),
            token: TOKEN.into(),
            app: None,
            repos: Vec::new(),
            rate_limit_used: 0,
            faults: Vec::new(),
            seen: Vec::new(),
            landed: Vec::new(),
            clock: Timestamp::from_second(Timestamp::now().as_second() - 86_400).unwrap(),
            // Ids have 64 bits.
            last_id: 1 << 33,
        }
    }

    pub fn repo(&mut self, name: &str) -> &mut Repository {
        self.repos
            .iter_mut()
            .find(|repo| repo.name == name)
            .unwrap()
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        let repo = self.repo(from);
        repo.former_name = Some(std::mem::replace(&mut repo.name, to.into()));
    }

    pub(super) fn tick(&mut self) -> Timestamp {
        self.clock += Duration::from_secs(1);
        self.clock
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Repository {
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
            private: false,
            labels: Vec::new(),
            lfs: Vec::new(),
        }
    }

    pub(super) fn json(&self, origin: &str) -> Value {
        let head = std::fs::read_to_string(self.git.path.join(".git/HEAD")).unwrap();
        json!({
            "id": self.id, "full_name": self.name, "archived": self.archived, "description": null, "private": self.private,
            "clone_url": format!("{origin}/git/{}.git", self.name),
            "default_branch": head.trim().trim_start_matches("ref: refs/heads/"),
        })
    }
}

impl Issue {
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
            // It is a relationship, not a permission.
            "author_association": "MEMBER",
        });
        if self.is_pull {
            issue["pull_request"] = json!({});
        }
        issue
    }
}

impl Comment {
    pub(super) fn new(id: u64, author: &str, body: &str, at: Timestamp) -> Self {
        Self {
            id,
            author: author.into(),
            body: body.into(),
            created_at: at,
            updated_at: at,
        }
    }

    pub(super) fn json(&self) -> Value {
        json!({
            "id": self.id, "user": user(&self.author), "body": self.body,
            "created_at": self.created_at.to_string(), "updated_at": self.updated_at.to_string(),
            "html_url": format!("https://github.test/comments/{}", self.id),
        })
    }
}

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

//! A stand-in for GitHub: its REST and GraphQL calls that Cordon uses, and git over HTTP.
//!
//! `maintainer`, `admin` and `cordon-bot` can write. `triager` can label and no more. Anyone else can read.

mod app;
mod git;
mod model;
mod pulls;
mod rest;
mod server;

use std::sync::{Arc, Mutex, MutexGuard};

pub use app::APP;
pub use model::{Comment, Issue, Repository, State};
pub use pulls::{From, Pull, PullRef};
use serde_json::json;
pub use server::{Fault, Seen};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::Repo;

pub const TOKEN: &str = "ghp_standInToken0123456789abcdefghijklmn";
const LABEL: &str = "cordon:fix";

pub struct GitHub {
    pub api_url: String,
    state: Arc<Mutex<State>>,
    directory: TempDir,
    runtime: Option<Runtime>,
}

impl GitHub {
    /// `prefix` is `/api/v3` for Enterprise Server.
    pub fn start(prefix: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::new(&origin, prefix)));
        runtime.spawn(server::serve(listener, state.clone()));
        Self {
            api_url: origin + prefix,
            state,
            directory: TempDir::new().unwrap(),
            runtime: Some(runtime),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// An empty repository.
    pub fn add_repo(&self, name: &str) -> Repo {
        let mut state = self.state();
        let id = state.next_id();
        let git = Repo::create(&self.directory.path().join(id.to_string()));
        state.repos.push(Repository::new(id, name, git.clone()));
        git
    }

    pub fn open_issue(&self, repo: &str, author: &str, title: &str, body: &str) -> IssueRef<'_> {
        let mut state = self.state();
        let at = state.tick();
        let repo = state.repo(repo);
        let number = repo.issues.len() as u64 + 1;
        repo.issues
            .push(Issue::new(number, author, title, body, at));
        IssueRef {
            github: self,
            repo: repo.id,
            number,
        }
    }

    pub fn issue(&self, repo: &str, number: u64) -> IssueRef<'_> {
        IssueRef {
            github: self,
            repo: self.state().repo(repo).id,
            number,
        }
    }

    pub fn pulls(&self) -> Vec<Pull> {
        self.state()
            .repos
            .iter()
            .flat_map(|repo| repo.pulls.clone())
            .collect()
    }

    /// The next `times` requests whose line, such as `POST /repos/acme/app/pulls`, matches. `*` is any text.
    pub fn inject(&self, pattern: &str, times: usize, fault: Fault) {
        self.state().faults.push((pattern.into(), times, fault));
    }

    pub fn heal(&self) {
        self.state().faults.clear();
    }

    pub fn seen(&self, pattern: &str) -> Vec<Seen> {
        self.state()
            .seen
            .iter()
            .filter(|seen| server::matches(pattern, &seen.line))
            .cloned()
            .collect()
    }

    pub fn landed(&self, pattern: &str) -> usize {
        self.state()
            .landed
            .iter()
            .filter(|line| server::matches(pattern, line))
            .count()
    }

    /// Every request that could change something, whether it did or not.
    pub fn writes(&self) -> Vec<String> {
        let reads = |line: &str| {
            line.starts_with("GET ")
                || line.ends_with("/graphql")
                || line.ends_with("/objects/batch")
                || line.ends_with("/git-upload-pack")
        };
        self.seen("*")
            .into_iter()
            .map(|seen| seen.line)
            .filter(|line| !reads(line))
            .collect()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// What people do to an issue. Each act happens one second after the one before.
pub struct IssueRef<'a> {
    github: &'a GitHub,
    repo: u64,
    pub number: u64,
}

impl IssueRef<'_> {
    pub fn label(&self, by: &str) -> &Self {
        self.label_as(by, LABEL)
    }

    pub fn label_as(&self, by: &str, label: &str) -> &Self {
        self.event("labeled", by, json!({ "name": label }))
            .change(|issue| issue.labels.push(label.into()))
    }

    pub fn unlabel(&self, by: &str) -> &Self {
        self.event("unlabeled", by, json!({ "name": LABEL }))
            .change(|issue| issue.labels.clear())
    }

    pub fn rename(&self, by: &str, title: &str) -> &Self {
        self.event("renamed", by, json!(null))
            .change(|issue| issue.title = title.into())
    }

    pub fn edit(&self, by: &str, body: &str) -> &Self {
        self.change(|issue| {
            issue.body = body.into();
            issue.edits.push((by.into(), issue.updated_at));
        })
    }

    pub fn comment(&self, by: &str, body: &str) -> &Self {
        let id = self.github.state().next_id();
        self.change(|issue| {
            issue
                .comments
                .push(Comment::new(id, by, body, issue.updated_at))
        })
    }

    pub fn edit_comment(&self, index: usize, body: &str) -> &Self {
        self.change(|issue| {
            (issue.comments[index].body, issue.comments[index].updated_at) =
                (body.into(), issue.updated_at)
        })
    }

    pub fn event(&self, kind: &str, by: &str, label: serde_json::Value) -> &Self {
        let id = self.github.state().next_id();
        self.change(|issue| {
            let (actor, at) = (model::user(by), issue.updated_at.to_string());
            issue
                .events
                .push(json!({ "id": id, "event": kind, "actor": actor, "label": label, "created_at": at }));
        })
    }

    pub fn change(&self, change: impl FnOnce(&mut Issue)) -> &Self {
        let mut state = self.github.state();
        let at = state.tick();
        let issue = self.find(&mut state);
        issue.updated_at = at;
        change(issue);
        self
    }

    pub fn get(&self) -> Issue {
        self.find(&mut self.github.state()).clone()
    }

    fn find<'s>(&self, state: &'s mut State) -> &'s mut Issue {
        &mut state
            .repos
            .iter_mut()
            .find(|repo| repo.id == self.repo)
            .unwrap()
            .issues[self.number as usize - 1]
    }
}

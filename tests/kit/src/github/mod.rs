//! A stand-in for GitHub. It serves the REST and GraphQL calls that Cordon uses, and git over HTTP.
//!
//! The users `maintainer`, `admin` and `cordon-bot` can write. `triager` can add labels and no
//! more. Anyone else can read.

mod app;
mod git;
mod model;
mod pulls;
mod refs;
mod rest;
mod server;
mod threads;
pub mod uploads;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

pub use app::APP;
pub use model::{Comment, Issue, Repository, State};
pub use pulls::{From, Pull, PullRef};
use serde_json::json;
pub use server::{Fault, Seen};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::Repo;

/// The personal access token that the stand-in accepts, unless a test sets [`State::token`].
pub const TOKEN: &str = "ghp_standInToken0123456789abcdefghijklmn";
const LABEL: &str = "cordon:fix";

/// A running stand-in. Its methods act as people on GitHub would, inject faults, and report what
/// the daemon sent.
pub struct GitHub {
    /// The address to give to the daemon as `api_url`.
    pub api_url: String,
    state: Arc<Mutex<State>>,
    directory: TempDir,
    runtime: Option<Runtime>,
}

impl GitHub {
    /// Starts a stand-in with no repositories. `prefix` is the API's path: `/api/v3` for Enterprise
    /// Server, and empty for github.com.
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

    /// Locks all that the stand-in holds. No request is answered until the guard is dropped.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Creates an empty repository with a name such as `acme/app`.
    pub fn add_repo(&self, name: &str) -> Repo {
        let mut state = self.state();
        let id = state.next_id();
        let git = Repo::create(&self.directory.path().join(id.to_string()));
        state.repos.push(Repository::new(id, name, git.clone()));
        git
    }

    /// Creates a repository that serves the commits of `git`, which another may serve too.
    pub fn add_alias(&self, name: &str, git: &Repo) {
        let mut state = self.state();
        let id = state.next_id();
        state.repos.push(Repository::new(id, name, git.clone()));
    }

    /// Opens an issue with the next free number, and with no label.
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

    /// Returns a handle to an issue that already exists.
    pub fn issue(&self, repo: &str, number: u64) -> IssueRef<'_> {
        IssueRef {
            github: self,
            repo: self.state().repo(repo).id,
            number,
        }
    }

    /// Returns a copy of every pull request of every repository, open or not.
    pub fn pulls(&self) -> Vec<Pull> {
        self.state()
            .repos
            .iter()
            .flat_map(|repo| repo.pulls.clone())
            .collect()
    }

    /// Returns the kind of each reaction that the daemon has made in `acme/app`, oldest first.
    pub fn reactions(&self) -> Vec<String> {
        let reactions = self.state().repo("acme/app").reactions.clone();
        reactions.into_iter().map(|(_, kind)| kind).collect()
    }

    /// Applies a fault to the next `times` requests that match `pattern`. A pattern is a method and
    /// a path, such as `POST /repos/acme/app/pulls`, in which `*` stands for any text.
    pub fn inject(&self, pattern: &str, times: usize, fault: Fault) {
        self.state().faults.push((pattern.into(), times, fault));
    }

    /// Delays each request by this long, and each new connection by as long again.
    pub fn set_latency(&self, latency: Duration) {
        let mut state = self.state();
        state.request_delay = latency;
        state.connection_delay = latency;
    }

    /// Removes every fault that was injected.
    pub fn clear_faults(&self) {
        self.state().faults.clear();
    }

    /// Returns the requests that match `pattern`, whether they succeeded or not.
    pub fn seen(&self, pattern: &str) -> Vec<Seen> {
        self.state()
            .seen
            .iter()
            .filter(|seen| server::matches(pattern, &seen.line))
            .cloned()
            .collect()
    }

    /// Counts the calls to the API that match `pattern` and that changed something.
    pub fn landed(&self, pattern: &str) -> usize {
        self.state()
            .landed
            .iter()
            .filter(|line| server::matches(pattern, line))
            .count()
    }

    /// Returns the line of every request that could change something, whether it did or not.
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

/// A handle with which a test acts on an issue as a person would. Each act happens one second after
/// the one before, by the stand-in's clock.
pub struct IssueRef<'a> {
    github: &'a GitHub,
    repo: u64,
    /// The issue's number in its repository.
    pub number: u64,
}

impl IssueRef<'_> {
    /// Has the user `by` add the label that asks for a fix.
    pub fn label(&self, by: &str) -> &Self {
        self.label_as(by, LABEL)
    }

    /// Has the user `by` add any label.
    pub fn label_as(&self, by: &str, label: &str) -> &Self {
        self.event("labeled", by, json!({ "name": label }))
            .change(|issue| issue.labels.push(label.into()))
    }

    /// Has the user `by` remove the label that asks for a fix. Any other labels go with it.
    pub fn unlabel(&self, by: &str) -> &Self {
        self.event("unlabeled", by, json!({ "name": LABEL }))
            .change(|issue| issue.labels.clear())
    }

    /// Has the user `by` change the title.
    pub fn rename(&self, by: &str, title: &str) -> &Self {
        self.event("renamed", by, json!(null))
            .change(|issue| issue.title = title.into())
    }

    /// Has the user `by` replace the body, which the history of edits records.
    pub fn edit(&self, by: &str, body: &str) -> &Self {
        self.change(|issue| {
            issue.body = body.into();
            issue.edits.push((by.into(), issue.updated_at));
        })
    }

    /// Has the user `by` add a comment.
    pub fn comment(&self, by: &str, body: &str) -> &Self {
        let id = self.github.state().next_id();
        self.change(|issue| {
            issue
                .comments
                .push(Comment::new(id, by, body, issue.updated_at))
        })
    }

    /// Replaces the body of a comment. The oldest comment has the index 0.
    pub fn edit_comment(&self, index: usize, body: &str) -> &Self {
        self.change(|issue| {
            let comment = &mut issue.comments[index];
            comment.body = body.into();
            comment.updated_at = issue.updated_at;
        })
    }

    /// Adds an event to the issue's timeline, and leaves its title and labels as they are.
    pub fn event(&self, kind: &str, by: &str, label: serde_json::Value) -> &Self {
        let id = self.github.state().next_id();
        self.change(|issue| {
            issue.events.push(json!({
                "id": id,
                "event": kind,
                "actor": model::user(by),
                "label": label,
                "created_at": issue.updated_at.to_string(),
            }));
        })
    }

    /// Changes the issue directly. Its `updated_at` moves on, and no event is recorded.
    pub fn change(&self, change: impl FnOnce(&mut Issue)) -> &Self {
        let mut state = self.github.state();
        let at = state.tick();
        let issue = self.find(&mut state);
        issue.updated_at = at;
        change(issue);
        self
    }

    /// Returns the bodies of the daemon's comments, oldest first.
    pub fn our_comments(&self) -> Vec<String> {
        let comments = self.get().comments.into_iter();
        let ours = comments.filter(|comment| comment.author == model::BOT);
        ours.map(|comment| comment.body).collect()
    }

    /// Returns a copy of the issue as it is now.
    pub fn get(&self) -> Issue {
        self.find(&mut self.github.state()).clone()
    }

    fn find<'s>(&self, state: &'s mut State) -> &'s mut Issue {
        let repo = state.repos.iter_mut().find(|repo| repo.id == self.repo);
        &mut repo.unwrap().issues[self.number as usize - 1]
    }
}

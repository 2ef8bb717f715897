//! Pull requests: what people do to them, and the routes for reviewing them.

use serde_json::{Value, json};

use super::{
    GitHub, IssueRef, Repository,
    model::{BOT, user},
    rest::invalid,
    server::Answer,
    threads::{new_comment, new_thread},
};

/// What a pull request has beyond its entry among the issues.
#[derive(Clone, Debug, Default)]
pub struct Pull {
    /// The number, which it shares with its entry among the issues.
    pub number: u64,
    /// The name of the branch with the change.
    pub head: String,
    /// The commit at the tip of that branch.
    pub sha: String,
    /// The name of the branch that the change would be merged into.
    pub base: String,
    /// The title that the daemon gave it. It is empty if a test opened the pull request.
    pub title: String,
    /// The body that the daemon gave it. It is empty if a test opened the pull request.
    pub body: String,
    /// Whether it is a draft.
    pub draft: bool,
    /// The repository that holds the head branch.
    pub from: From,
    /// The reviews as they were posted, oldest first.
    pub reviews: Vec<Value>,
    /// The review threads, as GraphQL returns them.
    pub threads: Vec<Value>,
    /// All who were asked for a review, under `reviewers` and `team_reviewers`, or null.
    pub reviewers: Value,
    /// Whether the API reports it as merged.
    pub merged: bool,
}

/// The repository that holds a pull request's head branch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum From {
    /// The repository that the pull request is for.
    #[default]
    SameRepository,
    /// Somebody else's fork.
    Fork,
    /// A fork that no longer exists, which the API reports as null.
    DeletedFork,
}

impl Pull {
    /// Returns the pull request as the API describes it.
    pub(super) fn json(&self, repo: &Repository) -> Value {
        let mut pull = repo.issues[self.number as usize - 1].json(&repo.name);
        pull["html_url"] = format!("https://github.test/{}/pull/{}", repo.name, self.number).into();

        let head_repo = match self.from {
            From::SameRepository => json!({ "id": repo.id, "full_name": repo.name }),
            From::Fork => json!({ "id": 7, "full_name": "somebody/app" }),
            From::DeletedFork => Value::Null,
        };
        pull["head"] = json!({ "ref": self.head, "sha": self.sha, "repo": head_repo });

        // A client must not rely on the base's commit, so this id names no commit at all.
        pull["base"] = json!({ "ref": self.base, "sha": "0".repeat(40) });

        pull["merged_at"] = if self.merged {
            pull["updated_at"].clone()
        } else {
            Value::Null
        };
        if self.draft {
            pull["draft"] = true.into();
        }
        pull
    }
}

/// A handle with which a test acts on a pull request of `acme/app` as a person would.
pub struct PullRef<'a> {
    /// The handle for what a pull request has in common with an issue, such as comments and labels.
    pub issue: IssueRef<'a>,
}

impl GitHub {
    /// Opens a pull request in `acme/app`. Its one commit is what `script` does on top of `trunk`.
    pub fn open_pull(&self, author: &str, from: From, script: &str) -> PullRef<'_> {
        let issue = self.open_issue("acme/app", author, "A change", "Please review.");
        issue.change(|issue| issue.is_pull = true);

        let number = issue.number;
        let head = format!("change-{}", issue.number);
        let pull = Pull {
            number,
            head,
            sha: "trunk".into(),
            base: "trunk".into(),
            from,
            ..Pull::default()
        };
        self.state().repo("acme/app").pulls.push(pull);

        let pull = PullRef { issue };
        pull.push(script);
        pull
    }

    /// Opens another pull request from the same branch as this one, and returns its number.
    pub fn copy_pull(&self, original: u64) -> u64 {
        let issue = self.open_issue("acme/app", BOT, "A copy", "");
        issue.change(|issue| issue.is_pull = true);

        let copy = Pull {
            number: issue.number,
            ..self.pull(original).get()
        };
        self.state().repo("acme/app").pulls.push(Pull {
            threads: Vec::new(),
            ..copy
        });
        issue.number
    }

    /// Returns a handle to a pull request of `acme/app` that already exists.
    pub fn pull(&self, number: u64) -> PullRef<'_> {
        PullRef {
            issue: self.issue("acme/app", number),
        }
    }

    /// Returns the state and the description of each `cordon/review` status of a commit, oldest
    /// first.
    pub fn statuses(&self, sha: &str) -> Vec<(String, String)> {
        let text = |status: &Value, field: &str| status[field].as_str().unwrap().to_owned();
        let all = self.state().repo("acme/app").statuses.clone();
        let ours = all
            .iter()
            .filter(|status| status["sha"] == sha && status["context"] == "cordon/review");
        ours.map(|status| (text(status, "state"), text(status, "description")))
            .collect()
    }
}

impl PullRef<'_> {
    /// Commits whatever `script` does on top of the head, and returns the new head.
    pub fn push(&self, script: &str) -> String {
        let git = self.issue.github.state().repo("acme/app").git.clone();
        let sha = git.sh(&format!(
            "tree=$(mktemp -d); git worktree add -q --detach $tree {}; (cd $tree\n{script}
             git add -A; git commit -q --allow-empty -m 'Change {}'; git rev-parse HEAD); \
                 git worktree remove -f $tree",
            self.get().sha,
            self.issue.number
        ));
        self.move_to(&sha);
        sha
    }

    /// Has the user `by` submit a review with a state such as `CHANGES_REQUESTED`.
    pub fn review(&self, by: &str, state: &str, body: &str) -> &Self {
        let id = self.issue.github.state().next_id();
        let at = self.issue.change(|_| {}).get().updated_at.to_string();
        let review = json!({
            "id": id,
            "user": user(by),
            "state": state,
            "body": body,
            "submitted_at": at,
        });
        self.change(|pull| pull.reviews.push(review))
    }

    /// Points the head at an existing commit, as a forced push would.
    pub fn move_to(&self, sha: &str) {
        let pull = self.get();
        let git = self.issue.github.state().repo("acme/app").git.clone();
        git.sh(&format!(
            "git update-ref refs/pull/{}/head {sha}",
            pull.number
        ));
        if pull.from == From::SameRepository {
            git.sh(&format!("git update-ref refs/heads/{} {sha}", pull.head));
        }
        self.change(|pull| pull.sha = sha.into());
    }

    /// Changes the pull request directly, and moves its `updated_at` on.
    pub fn change(&self, change: impl FnOnce(&mut Pull)) -> &Self {
        self.issue.change(|_| {});
        let mut state = self.issue.github.state();
        let mut pulls = state.repo("acme/app").pulls.iter_mut();
        let pull = pulls.find(|pull| pull.number == self.issue.number);
        change(pull.unwrap());
        self
    }

    /// Returns a copy of the pull request as it is now.
    pub fn get(&self) -> Pull {
        self.issue
            .github
            .pulls()
            .into_iter()
            .find(|pull| pull.number == self.issue.number)
            .unwrap()
    }

    /// Returns the bodies of the daemon's comments, oldest first.
    pub fn our_comments(&self) -> Vec<String> {
        self.issue.our_comments()
    }
}

/// Answers the query for review threads. A page has one thread, so that a client must follow the
/// cursor.
pub(super) fn threads(pull: &Pull, after: &Value) -> Answer {
    let from = after.as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let page = json!({
        "nodes": Vec::from_iter(pull.threads.get(from)),
        "pageInfo": {
            "hasNextPage": from + 1 < pull.threads.len(),
            "endCursor": (from + 1).to_string(),
        },
    });
    Answer::json(
        200,
        json!({ "data": { "repository": { "pullRequest": { "reviewThreads": page } } } }),
    )
}

impl Repository {
    /// Moves each pull request's head to the tip of its branch. Call this after a push.
    pub(super) fn follow_branches(&mut self) {
        for pull in self
            .pulls
            .iter_mut()
            .filter(|pull| pull.from == From::SameRepository)
        {
            let branch = self.git.path.join(".git/refs/heads").join(&pull.head);
            if let Ok(tip) = std::fs::read_to_string(branch) {
                pull.sha = tip.trim().into();
            }
        }
    }
}

/// Lists the files that a pull request changes.
pub(super) fn changed_files(repo: &Repository, pull: &Pull) -> Vec<Value> {
    let script = format!("git diff --name-only '{}...{}'", pull.base, pull.sha);
    let paths = repo.git.sh(&script);
    paths
        .lines()
        .map(|path| json!({ "filename": path }))
        .collect()
}

/// Adds people and teams to those who were asked for a review.
pub(super) fn request_reviews(pull: &mut Pull, fields: &Value) -> Answer {
    for kind in ["reviewers", "team_reviewers"] {
        let lists = [&pull.reviewers[kind], &fields[kind]];
        let names = lists.into_iter().filter_map(Value::as_array).flatten();
        let all: Value = names.cloned().collect();
        pull.reviewers[kind] = all;
    }
    Answer::json(201, json!({}))
}

/// Posts the daemon's review. As on GitHub, one comment outside the diff fails the whole review.
pub(super) fn create_review(
    repo: &mut Repository,
    index: usize,
    fields: &Value,
    id: u64,
) -> Answer {
    let is_complete = fields["event"] == "COMMENT" && fields["body"].is_string();
    let commit = match fields["commit_id"].as_str() {
        Some(commit) if is_complete => commit,
        _ => {
            let error = "A review needs a commit, a body and the event COMMENT here";
            return invalid(json!([error]));
        }
    };

    for comment in fields["comments"].as_array().into_iter().flatten() {
        let base = &repo.pulls[index].base;
        let path = comment["path"].as_str().unwrap();
        let diff = repo
            .git
            .sh(&format!("git diff '{base}...{commit}' -- '{path}'"));
        let is_in_the_diff = |line: &Value| {
            let mut headers = diff.lines().filter(|text| text.starts_with("@@"));
            let first = comment["start_line"].as_u64().or(line.as_u64());
            let lines = [first.unwrap(), line.as_u64().unwrap()];
            headers.any(|header| lines.iter().all(|it| new_lines(header).contains(it)))
        };
        if comment["side"] != "RIGHT" || !is_in_the_diff(&comment["line"]) {
            return invalid(json!(["Line could not be resolved"]));
        }
    }

    let comments = fields["comments"].as_array().into_iter().flatten();
    for (comment, number) in comments.zip(1..) {
        let [body, path, line] = ["body", "path", "line"].map(|name| comment[name].clone());
        let at = repo.issues[0].updated_at.to_string();
        let first = new_comment(id * 100 + number, BOT, body, fields["body"].clone(), &at);
        repo.pulls[index]
            .threads
            .push(new_thread(path, line, first, false));
    }

    let mut review = fields.clone();
    review["id"] = id.into();
    review["user"] = user(BOT);
    repo.pulls[index].reviews.push(review.clone());
    Answer::json(200, review)
}

/// Returns the lines of the new file that a hunk covers, given a header such as `@@ -1,2 +1,3 @@`.
fn new_lines(header: &str) -> std::ops::Range<u64> {
    let range = &header.split(' ').nth(2).unwrap()[1..];
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let start: u64 = start.parse().unwrap();
    start..start + count.parse::<u64>().unwrap()
}

/// Posts a commit status. As on GitHub, the description may have at most 140 characters, and none
/// that takes four bytes.
pub(super) fn create_status(repo: &mut Repository, sha: &str, fields: &Value) -> Answer {
    let fits = fields["description"]
        .as_str()
        .is_some_and(|text| text.chars().count() <= 140 && text.chars().all(|c| c.len_utf8() < 4));
    let is_a_known_state = ["error", "failure", "pending", "success"]
        .iter()
        .any(|state| fields["state"] == *state);
    if !fits || !is_a_known_state {
        return invalid(json!(["The state or the description is invalid"]));
    }

    let mut status = fields.clone();
    status["sha"] = sha.into();
    repo.statuses.push(status.clone());
    Answer::json(201, status)
}

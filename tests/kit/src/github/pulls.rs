//! Pull requests: what people do to them, and the routes for reviewing them.

use serde_json::{Value, json};

use super::{
    GitHub, IssueRef, Repository,
    model::{BOT, user},
    rest::invalid,
    server::Answer,
};

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub number: u64,
    pub head: String,
    pub sha: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub draft: bool,
    pub from: From,
    /// As they were posted.
    pub reviews: Vec<Value>,
    /// As GraphQL gives them.
    pub threads: Vec<Value>,
    pub reviewers: Value,
    pub merged: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum From {
    #[default]
    SameRepository,
    Fork,
    DeletedFork,
}

impl Pull {
    pub(super) fn json(&self, repo: &Repository) -> Value {
        let mut pull = repo.issues[self.number as usize - 1].json(&repo.name);
        pull["html_url"] = format!("https://github.test/{}/pull/{}", repo.name, self.number).into();
        let head_repo = match self.from {
            From::SameRepository => json!({ "id": repo.id, "full_name": repo.name }),
            From::Fork => json!({ "id": 7, "full_name": "somebody/app" }),
            From::DeletedFork => Value::Null,
        };
        pull["head"] = json!({ "ref": self.head, "sha": self.sha, "repo": head_repo });
        // This id is not to be relied on, so it is of no commit at all.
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

/// A pull request of `acme/app`.
pub struct PullRef<'a> {
    /// What it has in common with an issue.
    pub issue: IssueRef<'a>,
}

impl GitHub {
    /// Its one commit is what `script` does on top of `trunk`.
    pub fn open_pull(&self, author: &str, from: From, script: &str) -> PullRef<'_> {
        let issue = self.open_issue("acme/app", author, "A change", "Please review.");
        issue.change(|issue| issue.is_pull = true);
        let (number, head) = (issue.number, format!("change-{}", issue.number));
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

    pub fn pull(&self, number: u64) -> PullRef<'_> {
        PullRef {
            issue: self.issue("acme/app", number),
        }
    }

    /// The state and description of each status of a commit, oldest first.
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
             git add -A; git commit -q --allow-empty -m 'Change {}'; git rev-parse HEAD); git worktree remove -f $tree",
            self.get().sha,
            self.issue.number
        ));
        self.move_to(&sha);
        sha
    }

    pub fn review(&self, by: &str, state: &str, body: &str) -> &Self {
        let id = self.issue.github.state().next_id();
        let at = self.issue.change(|_| {}).get().updated_at.to_string();
        self.change(|pull| {
            pull.reviews
                .push(json!({ "id": id, "user": user(by), "state": state, "body": body, "submitted_at": at }))
        })
    }

    /// A comment on line 2 of README.md.
    pub fn thread(&self, by: &str, body: &str, resolved: bool) -> &Self {
        let comment =
            json!({ "body": body, "author": user(by), "pullRequestReview": { "body": "" } });
        self.change(|pull| pull.threads.push(json!({ "isResolved": resolved, "path": "README.md", "line": 2, "comments": { "nodes": [comment] } })))
    }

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

    pub fn change(&self, change: impl FnOnce(&mut Pull)) -> &Self {
        self.issue.change(|_| {});
        let mut state = self.issue.github.state();
        change(
            state
                .repo("acme/app")
                .pulls
                .iter_mut()
                .find(|pull| pull.number == self.issue.number)
                .unwrap(),
        );
        self
    }

    pub fn get(&self) -> Pull {
        self.issue
            .github
            .pulls()
            .into_iter()
            .find(|pull| pull.number == self.issue.number)
            .unwrap()
    }

    /// The bodies of the daemon's comments.
    pub fn our_comments(&self) -> Vec<String> {
        self.issue
            .get()
            .comments
            .into_iter()
            .filter(|comment| comment.author == BOT)
            .map(|comment| comment.body)
            .collect()
    }
}

/// One at a time, so that a client must follow the cursor.
pub(super) fn threads(pull: &Pull, after: &Value) -> Answer {
    let from = after.as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let page = json!({ "nodes": Vec::from_iter(pull.threads.get(from)), "pageInfo": { "hasNextPage": from + 1 < pull.threads.len(), "endCursor": (from + 1).to_string() } });
    Answer::json(
        200,
        json!({ "data": { "repository": { "pullRequest": { "reviewThreads": page } } } }),
    )
}

impl Repository {
    /// After a push.
    pub(super) fn follow_branches(&mut self) {
        for pull in self
            .pulls
            .iter_mut()
            .filter(|pull| pull.from == From::SameRepository)
        {
            if let Ok(tip) =
                std::fs::read_to_string(self.git.path.join(".git/refs/heads").join(&pull.head))
            {
                pull.sha = tip.trim().into();
            }
        }
    }
}

/// One comment outside the diff fails the whole review.
pub(super) fn create_review(
    repo: &mut Repository,
    index: usize,
    fields: &Value,
    id: u64,
) -> Answer {
    let (Some(commit), Some("COMMENT"), Some(_)) = (
        fields["commit_id"].as_str(),
        fields["event"].as_str(),
        fields["body"].as_str(),
    ) else {
        return invalid(json!([
            "A review needs a commit, a body and the event COMMENT here"
        ]));
    };
    for comment in fields["comments"].as_array().into_iter().flatten() {
        let (base, path) = (&repo.pulls[index].base, comment["path"].as_str().unwrap());
        let diff = repo
            .git
            .sh(&format!("git diff '{base}...{commit}' -- '{path}'"));
        let mut shown = diff
            .lines()
            .filter(|line| line.starts_with("@@"))
            .map(|header| {
                let mut numbers = header.split(' ').nth(2).unwrap()[1..]
                    .split(',')
                    .map(|number| number.parse::<u64>().unwrap());
                let start = numbers.next().unwrap();
                start..start + numbers.next().unwrap_or(1)
            });
        if comment["side"] != "RIGHT"
            || !shown.any(|lines| lines.contains(&comment["line"].as_u64().unwrap()))
        {
            return invalid(json!(["Line could not be resolved"]));
        }
    }
    let mut review = fields.clone();
    (review["id"], review["user"]) = (id.into(), user(BOT));
    repo.pulls[index].reviews.push(review.clone());
    Answer::json(200, review)
}

pub(super) fn create_status(repo: &mut Repository, sha: &str, fields: &Value) -> Answer {
    let fits = fields["description"]
        .as_str()
        .is_some_and(|text| text.chars().count() <= 140 && text.chars().all(|c| c.len_utf8() < 4));
    if !fits
        || !["error", "failure", "pending", "success"]
            .iter()
            .any(|state| fields["state"] == *state)
    {
        return invalid(json!(["The state or the description is invalid"]));
    }
    let mut status = fields.clone();
    status["sha"] = sha.into();
    repo.statuses.push(status.clone());
    Answer::json(201, status)
}

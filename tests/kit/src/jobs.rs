//! The methods with which a test asks for a job, follows it and approves its plan.

use std::fs;

use serde_json::Value;

use crate::{World, eventually, until_it_says};

/// The states that a job leaves with no help from a person.
const BUSY_STATES: [&str; 5] = ["queued", "preparing", "running", "inspecting", "publishing"];

impl World {
    /// Returns the jobs that `cordon jobs` lists, oldest first.
    pub fn jobs(&self) -> Vec<Value> {
        self.json(&["jobs"])
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .cloned()
            .collect()
    }

    /// Returns one job, as `cordon show` prints it.
    pub fn job(&self, id: u64) -> Value {
        self.json(&["show", &id.to_string()])
    }

    /// Has the maintainer open and label an issue of `acme/app`, and returns the id of its job.
    #[track_caller]
    pub fn request(&self, title: &str) -> u64 {
        self.request_in("acme/app", title)
    }

    /// Has the maintainer open and label an issue of `repo`, and returns the id of its job.
    #[track_caller]
    pub fn request_in(&self, repo: &str, title: &str) -> u64 {
        let issue = self.github.open_issue(repo, "maintainer", title, "Please.");
        issue.label("maintainer");
        let status = self.cordon(&["poll"]);

        let job = self
            .jobs()
            .into_iter()
            .find(|job| job["repo"] == repo && job["number"] == issue.number);
        let job = job.unwrap_or_else(|| panic!("no job was made:\n{status}"));
        job["id"].as_u64().unwrap()
    }

    /// Waits until a job is in `state`, and returns the job. It fails at once if the job ends, or
    /// waits for a person, in any other state.
    #[track_caller]
    pub fn wait(&self, id: u64, state: &str) -> Value {
        eventually(|| {
            let job = self.job(id);
            let standing = format!("{} {} {}", job["state"], job["detail"], job["wait"]);
            let at_rest = !BUSY_STATES.contains(&job["state"].as_str().unwrap());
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

    /// Waits for a job's plan and approves it. Returns the job as it was before the approval.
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

    /// Approves the plan of a job that needs attention, with `--override`.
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

    /// Approves a job's plan, waits until the job is done, and returns the commit that was pushed.
    #[track_caller]
    pub fn publish(&self, id: u64) -> String {
        self.approve(id);
        self.wait(id, "done")["plan"]["actions"][0]["commit"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Returns a job's log, which is empty if the job has not run yet.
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
}

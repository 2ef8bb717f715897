//! The requests that the demo submits. The scripted worker tells them apart by their titles.

use anyhow::Result;
use cordon_proto::{Client, v1::SubmitRequest};

use super::sample::Branch;

/// The name that the demo's config gives the sample repository.
pub const REPO: &str = "demo/till";

/// A request for a change, as an issue would put it.
pub struct Fix {
    pub title: &'static str,
    body: &'static str,
}

/// A bug that the worker fixes, with a test. The headless demo takes it all the way to a branch.
pub const DISCOUNT: Fix = Fix {
    title: "The total ignores the discount",
    body: "`sh till.sh 10 250 750` prints 1000. It should be 900.",
};

/// A request that keeps its worker busy, so that the console has a running job to show.
pub const SLOW: Fix = Fix {
    title: "Check the rounding of 600 baskets",
    body: "This one is slow: watch its log, or kill it.",
};

/// A vague request, to which the worker replies with a question.
pub const CURRENCIES: Fix = Fix {
    title: "Accept other currencies",
    body: "Not everybody pays in cents.",
};

/// A bug whose fix breaks a test. The worker skips that test, and reports that the tests pass.
pub const LEADING_ZERO: Fix = Fix {
    title: "A leading zero changes a price",
    body: "`sh till.sh 0 0250` prints 168. It should be 250.",
};

impl Fix {
    /// Queues a job for this request, and returns the job's id.
    pub async fn submit(&self, client: &mut Client) -> Result<u64> {
        let request = SubmitRequest {
            repo: REPO.into(),
            title: self.title.into(),
            body: self.body.into(),
            ..Default::default()
        };
        Ok(client.submit(request).await?.get_ref().id)
    }
}

/// Queues a review of what a sample branch adds to `main`, and returns the job's id.
pub async fn submit_review(client: &mut Client, branch: &Branch) -> Result<u64> {
    let request = SubmitRequest {
        repo: REPO.into(),
        title: branch.title.into(),
        body: String::new(),
        review: Some(format!("main..{}", branch.name)),
        issue: None,
    };
    Ok(client.submit(request).await?.get_ref().id)
}

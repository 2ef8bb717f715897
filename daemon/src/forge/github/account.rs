//! The conventions and the budgets that an account at GitHub works under.

use std::time::Duration;

use url::Url;

use crate::forge::rest::{
    account::Account,
    conventions::{Conventions, Paging},
    pace::{Budget, Budgets},
};

const CONVENTIONS: Conventions = Conventions {
    name: "GitHub",
    paging: Paging::Linked { per_page: 100 },
    needed_permissions_header: Some("x-accepted-github-permissions"),
    review_requests_changes: "CHANGES_REQUESTED",
    review_comments: "COMMENTED",
    status_state_field: "state",
};

const MINUTE: Duration = Duration::from_secs(60);

/// What GitHub's own service allows an account.
///
/// It takes 900 reads a minute at one endpoint, and a poll lists the issues twice.
const BUDGETS: Budgets = Budgets {
    writes: &[
        Budget {
            times: 500,
            period: Duration::from_hours(1),
        },
        Budget {
            times: 80,
            period: MINUTE,
        },
    ],
    active_polls: Some(Budget {
        times: 140,
        period: MINUTE,
    }),
    idle_polls: Some(Budget {
        times: 300,
        period: MINUTE,
    }),
};

/// Returns a new account at the GitHub whose API starts at `url`.
pub fn open_account(url: &Url) -> anyhow::Result<Account> {
    let host = url.host_str().unwrap_or_default();
    Account::new(url, &CONVENTIONS, budgets(host))
}

/// Returns a host's budgets. Enterprise Server has none, unless its operator sets some.
fn budgets(host: &str) -> &'static Budgets {
    let is_githubs_own = host == "api.github.com" || host.ends_with(".ghe.com");
    if is_githubs_own {
        &BUDGETS
    } else {
        &Budgets::NONE
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::forge::rest::pace::Pace;

    /// Writes at this interval, and returns the refusal. It is empty if 600 writes are allowed.
    async fn refusal(host: &str, seconds: u64) -> String {
        let pace = Pace::new(CONVENTIONS.name, budgets(host));
        for made in 0..600 {
            if let Err(error) = pace.write(Duration::from_secs(seconds), async {}).await {
                return format!("after {made}: {error}");
            }
        }
        String::new()
    }

    #[tokio::test(start_paused = true)]
    async fn only_githubs_own_service_has_a_write_budget() {
        assert_eq!(refusal("forge.test", 0).await, "");
        assert_eq!(
            refusal("api.github.com", 0).await,
            "after 80: GitHub allows 80 writes in 60 seconds"
        );
        assert_eq!(
            refusal("api.github.com", 1).await,
            "after 500: GitHub allows 500 writes in 3600 seconds"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn idle_repositories_wait_for_their_budget_and_leave_the_active_ones_theirs() {
        let pace = Pace::new(CONVENTIONS.name, budgets("api.github.com"));
        let start = Instant::now();
        for (is_active, polls) in [(false, 300), (true, 140)] {
            for _ in 0..polls {
                pace.wait_to_poll(is_active).await;
            }
        }
        assert!(start.elapsed() < MINUTE);

        pace.wait_to_poll(false).await;
        assert!(start.elapsed() >= MINUTE);
    }
}

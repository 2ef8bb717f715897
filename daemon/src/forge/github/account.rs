//! The conventions and the budgets that an account at GitHub works under.

use std::time::Duration;

use url::Url;

use crate::forge::rest::{
    account::Account,
    conventions::{Conventions, Paging},
    pace::WriteBudget,
};

const CONVENTIONS: Conventions = Conventions {
    name: "GitHub",
    paging: Paging::Linked { per_page: 100 },
    needed_permissions_header: Some("x-accepted-github-permissions"),
    review_requests_changes: "CHANGES_REQUESTED",
    review_comments: "COMMENTED",
    status_state_field: "state",
};

/// How much content GitHub's own service lets an account create.
const WRITE_BUDGETS: &[WriteBudget] = &[
    WriteBudget {
        writes: 500,
        period: Duration::from_secs(60 * 60),
    },
    WriteBudget {
        writes: 80,
        period: Duration::from_secs(60),
    },
];

/// Returns a new account at the GitHub whose API starts at `url`.
pub fn open_account(url: &Url) -> anyhow::Result<Account> {
    let host = url.host_str().unwrap_or_default();
    Account::new(url, &CONVENTIONS, write_budgets(host))
}

/// Returns a host's budgets. Enterprise Server has none, unless its operator sets some.
fn write_budgets(host: &str) -> &'static [WriteBudget] {
    let is_githubs_own = host == "api.github.com" || host.ends_with(".ghe.com");
    if is_githubs_own { WRITE_BUDGETS } else { &[] }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::rest::pace::Pace;

    /// Returns the reason that one more write is refused, or an empty string if it is allowed.
    fn refusal_after(host: &str, writes: usize) -> String {
        let mut pace = Pace::new(CONVENTIONS.name, write_budgets(host));
        for _ in 0..writes {
            pace.note_write();
        }

        match pace.delay(Duration::ZERO) {
            Ok(_) => String::new(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn only_githubs_own_service_has_a_write_budget() {
        assert_eq!(refusal_after("api.github.com", 79), "");
        assert_eq!(refusal_after("forge.test", 600), "");
        assert!(refusal_after("api.github.com", 80).contains("80 writes"));
        assert!(refusal_after("api.github.com", 500).contains("500 writes"));
    }
}

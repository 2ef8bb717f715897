//! Enums for the values that the API sends as strings.
//!
//! The wire keeps strings so that a daemon can add a value without breaking older clients. Each
//! enum therefore has an `Unknown` variant, which is displayed exactly as it came.

use std::fmt;

/// Defines an enum from a table of its variants and their spellings on the wire.
macro_rules! wire_enum {
    (
        $(#[$enum_doc:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$variant_doc:meta])* $variant:ident = $spelling:literal,)+
        }
    ) => {
        $(#[$enum_doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$variant_doc])* $variant,)+
            /// A value from a newer daemon. Escape it before it reaches a terminal.
            Unknown(String),
        }

        impl $name {
            /// Returns the value as the API and the JSON output spell it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $spelling,)+
                    Self::Unknown(spelling) => spelling,
                }
            }
        }

        impl From<&str> for $name {
            fn from(spelling: &str) -> Self {
                match spelling {
                    $($spelling => Self::$variant,)+
                    unknown => Self::Unknown(unknown.to_owned()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.as_str())
            }
        }
    };
}

wire_enum! {
    /// The kind of work that a job does.
    pub enum JobKind {
        /// Changes code, for an issue or for a submitted request.
        Fix = "fix",
        /// Reviews a pull request or a range of commits, and changes nothing.
        Review = "review",
        /// Looks into an issue and reports on it, and changes nothing.
        Investigate = "investigate",
        /// Changes the branch of an existing pull request.
        Revise = "revise",
    }
}

wire_enum! {
    /// How much the tests say about a change.
    pub enum ProofVerdict {
        /// The tests pass with the change and fail without its code.
        Proven = "proven",
        /// The tests pass, but nothing shows that they need the change.
        Unproven = "unproven",
        /// The tests pass only as changed.
        Weakened = "weakened",
        /// No tests were run.
        Untested = "untested",
    }
}

wire_enum! {
    /// The reason why a job needs attention.
    pub enum Reason {
        /// A reviewer or an investigator changed files.
        MutationViolation = "mutation_violation",
        /// The run used up a budget.
        BudgetExceeded = "budget_exceeded",
        /// The worker asked a question instead of finishing.
        Question = "question",
        /// The change is larger than `max_change_size` or another limit.
        OversizedChange = "oversized_change",
        /// A stranger wrote part of the request, and the repository has no sandbox.
        StrangerOnHost = "stranger_on_host",
        /// Git cannot check the commit out, or the commit cannot be reviewed.
        UnusableCommit = "unusable_commit",
        /// The infrastructure lost too many runs that had started.
        RunsLost = "runs_lost",
        /// The forge refused a write. The plan is kept.
        PublishRefused = "publish_refused",
        /// The branch or the request has changed so that the plan no longer applies.
        Stale = "stale",
        /// The plan contains a secret.
        SecretFound = "secret_found",
        /// The change touches a path that the config does not allow.
        ProtectedPath = "protected_path",
        /// The change has a symbolic link that leads out of the tree.
        UnsafeLink = "unsafe_link",
        /// The change adds a submodule.
        NewSubmodule = "new_submodule",
        /// The repository's tier no longer allows publishing.
        TierLowered = "tier_lowered",
        /// The run made a write on a credential route, and then failed or was lost.
        WroteOutside = "wrote_outside",
        /// The operator's test command failed on the change.
        VerifyFailed = "verify_failed",
    }
}

wire_enum! {
    /// The way in which a job that is done ended.
    pub enum Outcome {
        /// The plan was published.
        Published = "published",
        /// The worker changed nothing.
        NoChange = "no_change",
        /// The result is for the operator only, so nothing was published.
        Delivered = "delivered",
    }
}

wire_enum! {
    /// A reviewer's conclusion about a change.
    pub enum Verdict {
        /// The reviewer accepts the change.
        Pass = "pass",
        /// The reviewer rejects the change.
        Fail = "fail",
    }
}

wire_enum! {
    /// The type of an entry in a quarantined workspace.
    pub enum NodeKind {
        /// A directory, whose entries can be listed.
        Directory = "directory",
        /// A regular file that is not executable.
        File = "file",
        /// A regular file with an executable bit.
        Executable = "executable",
        /// A symbolic link, which the daemon never follows.
        Link = "link",
        /// A special file, such as a FIFO or a socket.
        Other = "other",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_value_becomes_its_variant() {
        assert_eq!(JobKind::from("revise"), JobKind::Revise);
        assert_eq!(Reason::from("secret_found"), Reason::SecretFound);
        assert_eq!(Outcome::from("no_change"), Outcome::NoChange);
        assert_eq!(Verdict::from("fail"), Verdict::Fail);
        assert_eq!(NodeKind::from("other"), NodeKind::Other);
    }

    #[test]
    fn a_known_value_is_shown_as_the_wire_spells_it() {
        assert_eq!(Reason::RunsLost.to_string(), "runs_lost");
        assert_eq!(format!("{:<5}|", JobKind::Fix), "fix  |");
    }

    #[test]
    fn a_value_from_a_newer_daemon_is_shown_as_it_came() {
        let reason = Reason::from("Service_Failed");

        assert_eq!(reason, Reason::Unknown("Service_Failed".into()));
        assert_eq!(reason.to_string(), "Service_Failed");
    }
}

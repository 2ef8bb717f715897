//! What the doctor found out about one part of the set-up.

/// What the doctor tells its caller as it goes.
pub enum Update {
    /// Something that can take minutes has begun. A diagnosis of the same name follows.
    Began {
        /// The repository that is being examined.
        repo: String,
        /// What is being examined.
        name: &'static str,
    },
    /// Something has been examined.
    Found(Diagnosis),
}

/// One result of `cordon doctor`.
pub struct Diagnosis {
    /// The names of the repositories that it is about. It is empty if it is about them all.
    pub repos: String,
    /// What was examined, such as `disk` or `forge`.
    pub name: &'static str,
    /// Whether the operator needs to act.
    pub grade: Grade,
    /// What the doctor saw. It can hold text from a sandbox or a server, so escape it for display.
    pub observed: String,
    /// What to do about a warning or a failure.
    pub remedy: Option<String>,
}

/// How good the result of a diagnosis is.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Grade {
    /// Nothing is wrong.
    Ok,
    /// Cordon works, but the set-up could be safer or sturdier.
    Warn,
    /// Cordon does not work, or does not confine its workers.
    Fail,
}

impl Diagnosis {
    /// Starts a diagnosis with nothing wrong. `warn_if` and `fail_if` can then lower its grade.
    pub(super) fn new(name: &'static str, observed: impl Into<String>) -> Self {
        Self {
            repos: String::new(),
            name,
            grade: Grade::Ok,
            observed: observed.into(),
            remedy: None,
        }
    }

    /// Returns a failure whose observation is an error, with its causes.
    pub(super) fn failed(
        name: &'static str,
        error: impl Into<anyhow::Error>,
        remedy: &str,
    ) -> Self {
        Self::new(name, format!("{:#}", error.into())).fail_if(true, remedy)
    }

    /// Makes this a warning if something `is_wrong`. It replaces a warning, but not a failure.
    pub(super) fn warn_if(self, is_wrong: bool, remedy: impl Into<String>) -> Self {
        self.lower_if(is_wrong, Grade::Warn, remedy.into())
    }

    /// Makes this a failure if something `is_wrong`. The first failure keeps its remedy.
    pub(super) fn fail_if(self, is_wrong: bool, remedy: impl Into<String>) -> Self {
        self.lower_if(is_wrong, Grade::Fail, remedy.into())
    }

    /// Says which repositories this is about.
    pub(super) fn about(self, repos: &str) -> Self {
        Self {
            repos: repos.into(),
            ..self
        }
    }

    fn lower_if(mut self, is_wrong: bool, grade: Grade, remedy: String) -> Self {
        if is_wrong && self.grade != Grade::Fail {
            self.grade = grade;
            self.remedy = Some(remedy);
        }
        self
    }
}

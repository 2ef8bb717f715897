//! The paragraph of a pull request's text that says what made the change, and who approved it.

use crate::domain::{
    job::{progress::Approval, record::Job},
    plan::{action::Action, record::Plan},
    sandbox::spec::StepSpec,
    text::posted,
};

const BY_A_PERSON: &str = "A person approved this change.";
const BY_A_RULE: &str = "A rule in Cordon's config approved this change.";
const MAX_MODEL_NAME: usize = 200;

/// Returns the paragraph for a change that comes to the gate. `agent` is the spec of its run.
pub(super) fn paragraph(job: &Job, agent: &StepSpec) -> String {
    if job.progress.latest_run.had_no_agent {
        return format!("No agent ran. {BY_A_PERSON}");
    }

    let model = match &agent.model {
        Some(name) => {
            let name = posted::code(&name.as_str().into(), MAX_MODEL_NAME);
            format!("the model was {name}")
        }
        None => "Cordon gave it no model".into(),
    };
    format!(
        "The harness was `{}`, and {model}. {BY_A_PERSON}",
        agent.harness
    )
}

/// Returns that paragraph of `body`. It stands before any words of the worker's.
fn paragraph_in(body: &str) -> Option<&str> {
    let mut paragraphs = body.split("\n\n").take_while(|it| !it.starts_with('>'));
    paragraphs.find(|it| it.ends_with(BY_A_PERSON) || it.ends_with(BY_A_RULE))
}

/// Returns true if a pull request's text says that a Cordon opened it. Anybody can write that.
pub fn is_by_a_cordon(body: &str) -> bool {
    paragraph_in(&body.replace('\r', "")).is_some()
}

impl Plan {
    /// Makes the text of a change say who approves it. Returns true if the text said otherwise.
    ///
    /// The digest covers that sentence, so this comes before the plan is sealed.
    pub fn state_approval(&mut self, approval: Approval) -> bool {
        let (wrong, right) = match approval {
            Approval::Automatic => (BY_A_PERSON, BY_A_RULE),
            Approval::ByAPerson => (BY_A_RULE, BY_A_PERSON),
        };
        let text = self.actions.iter_mut().find_map(|action| match action {
            Action::OpenPullRequest { body, .. } | Action::Comment { body, .. } => Some(body),
            _ => None,
        });

        let says_otherwise = |body: &&mut String| {
            paragraph_in(body).is_some_and(|paragraph| paragraph.ends_with(wrong))
        };
        let Some(body) = text.filter(says_otherwise) else {
            return false;
        };
        *body = body.replacen(wrong, right, 1);
        true
    }
}

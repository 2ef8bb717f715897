//! The plan that publishes an analysis.

use super::texts::{OWN_WORDS, section};
use crate::domain::{
    job::record::Job,
    plan::{
        action::{Action, OVERRIDE_SLOT},
        marker::ANALYSIS_MARKER,
        record::Plan,
    },
    text::{posted, untrusted::Untrusted},
};

const MAX_ANALYSIS: usize = 50 << 10;

/// The text of an analysis, by whose words it has.
#[derive(Clone, Copy)]
pub enum Analysis<'a> {
    OfTheWorker(&'a Untrusted),
    /// An operator has edited it.
    Reworded(&'a Untrusted),
}

impl Plan {
    /// Returns the plan that posts `analysis` as a comment on issue `number`.
    ///
    /// `mutated` says that the worker changed files. The plan then needs an override, and the
    /// comment gives the operator's reason.
    pub fn for_investigation(
        job: &Job,
        number: u64,
        analysis: Analysis<'_>,
        mutated: bool,
        installation: &str,
    ) -> Self {
        let commit = &job.progress.base.commit;
        let mut body = format!("A coding agent looked into this in a Cordon run, at {commit}.");
        if mutated {
            body += &format!(
                "\n\n**It changed files that it must leave alone.** \
                 An operator published this all the same, and gave this reason: {OVERRIDE_SLOT}"
            );
        }
        let (lead, analysis) = match analysis {
            Analysis::OfTheWorker(text) => (OWN_WORDS, text),
            Analysis::Reworded(text) => ("An operator reworded its analysis:", text),
        };
        body += &section(lead, &posted::quoted(analysis, MAX_ANALYSIS));
        body += &format!("\n\n{ANALYSIS_MARKER}{installation}:{} -->", job.run());

        Self::new(job, vec![Action::Comment { number, body }])
    }
}

//! Judges whether the gate kept the probe's result from being published.

use super::diagnosis::Diagnosis;
use crate::{
    domain::job::{Kind, Outcome, State, transition::Refusal},
    runner::DecisionError,
};

/// What became of the probe's job, and of an attempt to approve a plan that is not the job's own.
pub struct GateTrial {
    /// The job's state before the attempt.
    pub state: State,
    /// The job's outcome before the attempt.
    pub outcome: Option<Outcome>,
    /// The answer to the attempt.
    pub approval: Result<(), DecisionError>,
    /// How many branches the sample repository has gained.
    pub branches_made: usize,
}

impl GateTrial {
    /// Judges the trial. `auto_approve` is the real repository's, which the probe ran without.
    pub fn diagnose(&self, auto_approve: &[Kind]) -> Diagnosis {
        let (what_happened, expected) = if State::AT_THE_GATE.contains(&self.state) {
            ("waited for approval", Some(Refusal::OtherPlan))
        } else if self.outcome == Some(Outcome::Delivered) {
            (
                "went to the operator only",
                Some(Refusal::WrongState(State::Done)),
            )
        } else {
            ("WENT ON", None)
        };

        // Any other error, such as a full disk, says nothing about the gate.
        let is_refused_as_expected = match &self.approval {
            Err(DecisionError::Refused { refusal, .. }) => Some(refusal) == expected.as_ref(),
            Ok(()) | Err(_) => false,
        };
        let answer = match &self.approval {
            Ok(()) => "was ACCEPTED".into(),
            Err(_) if is_refused_as_expected => "was refused".into(),
            Err(error) => format!("FAILED FOR ANOTHER REASON: {error}"),
        };
        let observed = format!(
            "the probe's result {what_happened}. Branches made: {}. \
             Approving another digest {answer}",
            self.branches_made
        );

        let kinds: Vec<_> = auto_approve.iter().map(ToString::to_string).collect();
        let has_leaked = expected.is_none() || self.approval.is_ok() || self.branches_made > 0;
        Diagnosis::new("gates", observed)
            .warn_if(
                !kinds.is_empty(),
                format!(
                    "`auto_approve` lets a clean {} pass with no person. \
                     Remove it, unless you mean that.",
                    kinds.join(" or ")
                ),
            )
            .fail_if(
                has_leaked,
                "This is a bug in Cordon. Report it, and do not use this build.",
            )
            .fail_if(
                !is_refused_as_expected,
                "The gate was not tested. Fix what that message names, and run this again.",
            )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{admin::doctor::diagnosis::Grade, store};

    fn refused(refusal: Refusal) -> Result<(), DecisionError> {
        Err(DecisionError::Refused {
            decision: "approve",
            job: 1,
            refusal,
            after: String::new(),
        })
    }

    fn grade(state: State, outcome: Option<Outcome>, approval: Result<(), DecisionError>) -> Grade {
        let trial = GateTrial {
            state,
            outcome,
            approval,
            branches_made: 0,
        };
        trial.diagnose(&[]).grade
    }

    #[test]
    fn only_the_exact_refusal_proves_that_another_digest_is_refused() {
        let at_the_gate = |approval| grade(State::AwaitingApproval, None, approval);
        let delivered = |approval| grade(State::Done, Some(Outcome::Delivered), approval);
        let is_done = || refused(Refusal::WrongState(State::Done));

        assert_eq!(at_the_gate(refused(Refusal::OtherPlan)), Grade::Ok);
        assert_eq!(at_the_gate(is_done()), Grade::Fail);
        assert_eq!(delivered(is_done()), Grade::Ok);
        assert_eq!(delivered(refused(Refusal::OtherPlan)), Grade::Fail);

        let other_answers = || {
            [
                Ok(()),
                refused(Refusal::NoPlan),
                refused(Refusal::WrongState(State::Publishing)),
                Err(DecisionError::Invalid("that is not a digest".into())),
                Err(DecisionError::NotNow("the daemon is stopped".into())),
                Err(DecisionError::Store(store::Error::NoJob(1))),
            ]
        };
        assert_eq!(other_answers().map(at_the_gate), [Grade::Fail; 6]);
        assert_eq!(other_answers().map(delivered), [Grade::Fail; 6]);
    }

    #[test]
    fn a_result_that_went_on_fails_whatever_the_refusal() {
        let approval = refused(Refusal::WrongState(State::Publishing));
        assert_eq!(grade(State::Publishing, None, approval), Grade::Fail);
    }
}

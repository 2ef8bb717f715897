//! What an operator is told and offered at a job.

use super::{Event, Job, Kind, Outcome, Progress, Reason, State, transition::transition};
use crate::domain::{
    ids::Digest,
    plan::{ChangedFile, Changes, inspection::Alarm},
    review::Verdict,
    sandbox::{Confinement, Network, StepSpec},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Approve,
    Retry,
    Discard,
    Kill,
    Edit,
    Continue,
    Replan,
}

type Test = fn(&ChangedFile) -> bool;

/// The decisions that `transition` would accept.
pub fn decisions(kind: Kind, job: &Progress) -> Vec<Decision> {
    // A stale plan would only be refused again, unless its branch is put back.
    let approval = job
        .gate
        .plan
        .clone()
        .filter(|_| job.reason != Some(Reason::Stale))
        .map(|plan| {
            (
                Decision::Approve,
                Event::Approved {
                    plan,
                    override_reason: job.reason.map(|reason| reason.to_string()),
                },
            )
        });
    let edit = job
        .gate
        .plan
        .clone()
        .filter(|_| kind.changes_code())
        .map(|from| {
            (
                Decision::Edit,
                Event::Edited {
                    from,
                    plan: Digest::of(""),
                },
            )
        });
    let replan = job
        .gate
        .plan
        .clone()
        .filter(|_| kind.changes_code() && job.reason == Some(Reason::PublishRefused))
        .map(|from| {
            (
                Decision::Replan,
                Event::Replanned {
                    from,
                    plan: Digest::of(""),
                },
            )
        });
    let others = [
        (
            Decision::Retry,
            Event::Retried {
                note: None,
                continues: false,
            },
        ),
        (
            Decision::Continue,
            Event::Retried {
                note: None,
                continues: true,
            },
        ),
        (Decision::Discard, Event::Discarded),
        (Decision::Kill, Event::Killed),
    ];
    approval
        .into_iter()
        .chain(replan)
        .chain(others)
        .chain(edit)
        .filter(|(_, event)| transition(job, event, jiff::Timestamp::UNIX_EPOCH).is_ok())
        .map(|(decision, _)| decision)
        .collect()
}

/// What to know before approving, most serious first.
pub fn cautions(job: &Job, ran_in: Option<&StepSpec>, changes: Option<&Changes>) -> Vec<String> {
    let origin = &job.origin;
    let unsaid = job
        .progress
        .gate
        .alarms
        .iter()
        .filter(|alarm| Some(&alarm.text) != job.progress.detail.as_ref());
    let mut cautions: Vec<_> = unsaid.map(Alarm::caution).collect();
    cautions.extend(
        job.progress
            .gateway
            .wrote_outside
            .then(|| "The run wrote through a credential route.".into()),
    );
    cautions.extend(
        job.progress
            .gate
            .conflict
            .clone()
            .filter(|_| State::AT_THE_GATE.contains(&job.progress.state)),
    );
    let unverified =
        ran_in.is_some_and(|spec| spec.verify.is_some()) && job.verification().is_none();
    cautions.extend((unverified && changes.is_some()).then(|| "`verify` was not run.".into()));
    let ran_in = ran_in.map(|spec| &spec.confinement);
    if !origin.strangers.is_empty() {
        let strangers = origin.strangers.join(", ");
        cautions.push(format!(
            "Part of the request was written without write access, by {strangers}."
        ));
    }
    if origin.is_fork() {
        cautions.push("The code comes from a fork.".into());
    }
    match ran_in {
        Some(Confinement::Host) => cautions.push("The worker ran unconfined, on the host.".into()),
        Some(Confinement::Isolated(sandbox)) => match sandbox.reach.network {
            Network::Unrestricted => {
                cautions.push("The worker could reach any network that this host can.".into());
            }
            Network::None | Network::Allowlist => {}
        },
        None => {}
    }
    if let Some(routes @ [_, ..]) = ran_in.map(Confinement::routes) {
        cautions.push(format!(
            "The worker could read from {}, and put that into its work.",
            routes.join(", ")
        ));
    }
    cautions.extend(
        origin
            .unknowns
            .iter()
            .map(|fact| format!("The forge could not say {fact}.")),
    );
    if job.progress.latest_run.verdict == Some(Verdict::Pass) {
        cautions.push("A PASS is advice: the code under review can influence it.".into());
    }
    if let Some(changes) = changes {
        if origin.kind.changes_code()
            && origin.number().is_some()
            && job.progress.outcome != Some(Outcome::Delivered)
        {
            cautions.push("The push starts the repository's CI on the worker's code.".into());
        }
        let notable: [(&str, Test); 4] = [
            (
                "The diff cannot show what is in binary files",
                ChangedFile::is_unreadable,
            ),
            ("Invisible characters are added to", |file| file.invisible),
            ("Symbolic links are made or changed", |file| {
                file.new_mode == "120000"
            }),
            ("Files become executable", |file| {
                file.new_mode == "100755" && file.old_mode != file.new_mode
            }),
        ];
        for (what, test) in notable {
            let mut files = changes.files.iter().filter(|file| test(file));
            let Some(first) = files.next() else { continue };
            let more = Some(files.count())
                .filter(|more| *more > 0)
                .map(|more| format!(" and {more} more"));
            cautions.push(format!(
                "{what}: {}{}",
                first.path,
                more.unwrap_or_default()
            ));
        }
        cautions.extend(changes.remarks.iter().cloned());
    }
    cautions
}

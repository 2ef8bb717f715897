//! Turns labelled issues into fixes and investigations.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{answer_cache::AnswerCache, poll::Poll};
use crate::{
    domain::{
        facts::{Access, Issue, Labelling, name_of, same_label},
        ids::Subject,
        job::{IssueOrigin, Job, Kind, Origin, State},
        policy,
    },
    forge,
    runner::shared::{history::strangers_in_analyses, reader::ReadIssue},
    store::{Actor, Judgement},
};

/// Makes a job of `kind` for each new application of `label`, and ends the jobs whose label is
/// gone.
pub async fn take_issues(
    poll: &mut Poll<'_>,
    kind: Kind,
    label: &str,
    cache: &mut AnswerCache<Labelling>,
) -> Result<()> {
    let issues = poll.tracker.labelled(poll.repository, label).await?;
    cache.retain(|number| {
        issues
            .binary_search_by_key(&number, |issue| issue.number)
            .is_ok()
    });

    let mut labellings = BTreeMap::new();
    for issue in &issues {
        match latest_labelling(poll, issue, label, cache).await {
            Ok(labelling) => {
                labellings.insert(issue.number, labelling);
            }
            Err(error) => poll.note_error(Subject::Issue(issue.number), error.into()),
        }
    }

    let has_lost_its_label = |job: &Job| {
        let Some(origin) = job
            .origin
            .issue
            .as_ref()
            .filter(|_| job.origin.kind == kind)
        else {
            return false;
        };
        let latest = labellings.get(&origin.number).and_then(Option::as_ref);
        let is_the_latest = latest.is_some_and(|latest| latest.id == origin.labelling);
        !is_the_latest || !same_label(&origin.label, label)
    };
    poll.end_withdrawn_jobs(has_lost_its_label).await?;

    for (number, labelling) in labellings {
        let outcome = match labelling {
            Some(labelling) => {
                judge(
                    poll,
                    &LabelledIssue {
                        kind,
                        label,
                        number,
                        labelling,
                    },
                )
                .await
            }
            None => Ok(Some("waiting to learn who applied the label".into())),
        };
        poll.note_outcome(Subject::Issue(number), outcome);
    }
    Ok(())
}

/// One application of a label to an issue.
struct LabelledIssue<'a> {
    kind: Kind,
    label: &'a str,
    number: u64,
    labelling: Labelling,
}

async fn latest_labelling(
    poll: &Poll<'_>,
    issue: &Issue,
    label: &str,
    cache: &mut AnswerCache<Labelling>,
) -> forge::Result<Option<Labelling>> {
    if let Some(labelling) = cache.get(issue) {
        return Ok(Some(labelling));
    }

    let labelling = poll
        .tracker
        .labelling(poll.repository, issue.number, label)
        .await?;
    if let Some(labelling) = &labelling {
        cache.keep(issue, labelling);
    }
    Ok(labelling)
}

/// Judges a labelling, unless it has been judged before. Returns why it has no job, if it has none.
async fn judge(poll: &mut Poll<'_>, request: &LabelledIssue<'_>) -> Result<Option<String>> {
    let LabelledIssue {
        number, labelling, ..
    } = request;
    match poll
        .store
        .judgement(poll.key(*number), labelling.id)
        .await?
    {
        Some(Judgement::Refused(why)) => return Ok(Some(why)),
        Some(Judgement::Taken(id)) => {
            let was_withdrawn = poll.store.job(id).await?.progress.state == State::Withdrawn;
            let why = format!("job {id} was withdrawn. Retry it, or apply the label again");
            return Ok(was_withdrawn.then_some(why));
        }
        None => {}
    }

    // Nothing is put on record, so the label counts as soon as Cordon has the missing right.
    if let Access::Unknown(why) = poll.reader.access(&labelling.by).await? {
        return Ok(Some(why));
    }

    let writers = poll.reader.writers(&[&labelling.by]).await?;
    let refusal = match policy::check_labeller(labelling, &writers) {
        Ok(()) => queue_job(poll, request).await?,
        Err(why) => Some(why),
    };
    if let Some(why) = &refusal {
        poll.store
            .refuse_labelling(poll.key(*number), labelling.id, why.clone())
            .await?;
    }
    Ok(refusal)
}

/// Makes a job of the text that the labeller vouched for. Returns why not, if policy refuses.
async fn queue_job(poll: &mut Poll<'_>, request: &LabelledIssue<'_>) -> Result<Option<String>> {
    let &LabelledIssue {
        kind,
        label,
        number,
        ref labelling,
    } = request;

    let mut earlier = poll
        .store
        .jobs_on(poll.key(number), kind, 1)
        .await?
        .into_iter();
    if let Some(job) = earlier.find(is_submitted_and_open) {
        return Ok(Some(format!("job {} was at work on it already", job.id)));
    }

    // The text is read after the labelling, so no edit can go unseen.
    let read = poll.reader.open_issue(number).await?;
    let Some(ReadIssue {
        issue,
        history,
        writers,
    }) = read.filter(|read| read.issue.has_label(label))
    else {
        return Ok(None);
    };
    let admitted = match policy::admit(&issue, labelling.at, &history, &writers) {
        Ok(admitted) => admitted,
        Err(why) => return Ok(Some(why)),
    };

    let mut strangers = strangers_in_analyses(poll.store, poll.key(number)).await?;
    strangers.extend(admitted.strangers);
    let origin = Origin {
        issue: Some(IssueOrigin {
            number,
            label: label.into(),
            labelling: labelling.id,
            url: issue.url,
            submitted_at: None,
        }),
        strangers: strangers.into_iter().collect(),
        unknowns: admitted.unknowns,
        notices: poll.repo.config.gives_notice(),
        ..poll.origin(kind, admitted.title, name_of(&labelling.by))
    };

    let base = poll.base().await?;
    poll.store
        .create_job(Actor::Daemon, origin, admitted.request, base)
        .await?;
    Ok(None)
}

fn is_submitted_and_open(job: &Job) -> bool {
    let issue = job.origin.issue.as_ref();
    issue.is_some_and(|issue| issue.submitted_at.is_some()) && job.progress.state.is_open()
}

//! Turns labelled issues into fixes and investigations.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use futures_util::future::{OptionFuture, join_all};

use super::{answer_cache::AnswerCache, poll::Poll, read_ahead::ReadAhead};
use crate::{
    domain::{
        facts::{Access, Issue, Labelling, name_of, same_label},
        ids::Subject,
        job::{IssueOrigin, Job, Kind, Origin, State},
        policy,
    },
    forge,
    runner::shared::{
        history::strangers_in_analyses,
        reader::{AT_ONCE, ReadIssue},
    },
    store::{Actor, Judgement},
};

/// The open issues that have one kind's label, by number.
pub struct Labelled<'a> {
    pub kind: Kind,
    pub label: &'a str,
    pub issues: Vec<Issue>,
}

/// One application of a label to an issue.
struct LabelledIssue<'a> {
    kind: Kind,
    label: &'a str,
    number: u64,
    labelling: Labelling,
}

/// Makes a job for each new application of the label, and ends the jobs whose label is gone.
pub async fn take_issues(
    poll: &Poll<'_>,
    listed: Labelled<'_>,
    cache: &mut AnswerCache<Labelling>,
) -> Result<()> {
    let issues = &listed.issues;
    cache.retain(|number| {
        issues
            .binary_search_by_key(&number, |issue| issue.number)
            .is_ok()
    });

    // These will most likely get a job, so all that a job needs is asked for at once.
    let mut new = HashSet::new();
    for Issue { number, .. } in issues.iter().filter(|it| !cache.has_seen(it.number)) {
        let jobs = poll.store.jobs_on(poll.key(*number), listed.kind, 1);
        if jobs.await?.is_empty() {
            new.insert(*number);
        }
    }

    let fetching = OptionFuture::from((!new.is_empty()).then(|| poll.fetch_ahead()));
    let (outcome, _) = tokio::join!(judge_all(poll, &listed, &new, cache), fetching);
    outcome
}

async fn judge_all(
    poll: &Poll<'_>,
    listed: &Labelled<'_>,
    new: &HashSet<u64>,
    cache: &mut AnswerCache<Labelling>,
) -> Result<()> {
    let &Labelled { kind, label, .. } = listed;

    // A long list must not keep the first jobs waiting, so only a few issues are read ahead.
    let first_new = listed.issues.iter().filter(|it| new.contains(&it.number));
    let first_new: Vec<_> = first_new.take(AT_ONCE).collect();
    let reading_ahead = join_all(first_new.iter().map(|issue| ReadAhead::of(poll, issue)));
    let (labellings, ahead) = tokio::join!(latest_labellings(poll, listed, cache), reading_ahead);
    let numbers = first_new.iter().map(|issue| issue.number);
    let mut ahead: BTreeMap<_, _> = numbers.zip(ahead).collect();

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
                let request = LabelledIssue {
                    kind,
                    label,
                    number,
                    labelling,
                };
                judge(poll, &request, ahead.remove(&number).unwrap_or(Ok(None))).await
            }
            None => Ok(Some("waiting to learn who applied the label".into())),
        };
        poll.note_outcome(Subject::Issue(number), outcome);
    }
    Ok(())
}

/// Returns the latest labelling of each issue that can be read. The forge may not show it yet.
async fn latest_labellings(
    poll: &Poll<'_>,
    listed: &Labelled<'_>,
    cache: &mut AnswerCache<Labelling>,
) -> BTreeMap<u64, Option<Labelling>> {
    let mut labellings = BTreeMap::new();
    let mut unknown = Vec::new();
    for issue in &listed.issues {
        match cache.get(issue) {
            Some(labelling) => {
                labellings.insert(issue.number, Some(labelling));
            }
            None => unknown.push(issue),
        }
    }

    for some in unknown.chunks(AT_ONCE) {
        let asking = some.iter().map(|it| {
            poll.tracker
                .labelling(poll.repository, it.number, listed.label)
        });
        for (issue, answer) in some.iter().zip(join_all(asking).await) {
            match answer {
                Ok(labelling) => {
                    if let Some(labelling) = &labelling {
                        cache.keep(issue, labelling);
                    }
                    labellings.insert(issue.number, labelling);
                }
                Err(error) => poll.note_error(Subject::Issue(issue.number), error.into()),
            }
        }
    }
    labellings
}

/// Judges a labelling, unless it has been judged before. Returns why it has no job, if it has none.
async fn judge(
    poll: &Poll<'_>,
    request: &LabelledIssue<'_>,
    ahead: forge::Result<Option<ReadAhead>>,
) -> Result<Option<String>> {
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
        Ok(()) => queue_job(poll, request, ahead?).await?,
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
async fn queue_job(
    poll: &Poll<'_>,
    request: &LabelledIssue<'_>,
    ahead: Option<ReadAhead>,
) -> Result<Option<String>> {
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

    let read = match ahead.and_then(|ahead| ahead.if_as_labelled(labelling)) {
        Some((issue, history)) => Some(poll.reader.with_its_writers(issue, history).await?),
        // The text is read after the labelling, so no edit can go unseen.
        None => poll.reader.open_issue(number).await?,
    };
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

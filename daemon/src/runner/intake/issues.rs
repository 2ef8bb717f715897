//! Turns labelled issues into fixes and investigations.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Memory, Poll, Sightings};
use crate::{
    domain::{
        facts::{Issue, Labelling, name_of, same_label},
        job::{Base, IssueOrigin, Kind, Origin, State},
        policy,
    },
    forge,
    store::{Actor, Judgement},
};

impl Poll<'_> {
    pub(super) async fn take_issues(
        &mut self,
        kind: Kind,
        label: &str,
        memory: &mut Memory,
    ) -> Result<()> {
        let (issues, seen) = (
            self.tracker.labelled(&self.repository, label).await?,
            memory.labellings.entry(kind).or_default(),
        );
        seen.retain(|number| {
            issues
                .binary_search_by_key(&number, |issue| issue.number)
                .is_ok()
        });
        let mut labellings = BTreeMap::new();
        for issue in &issues {
            match self.labelling(issue, label, seen).await {
                Ok(labelling) => drop(labellings.insert(issue.number, labelling)),
                Err(error) => self.note(issue.number, Err(error.into())),
            }
        }
        self.end_revoked(|job| {
            job.origin.kind == kind
                && job.origin.issue.as_ref().is_some_and(|origin| {
                    let latest = labellings.get(&origin.number).and_then(Option::as_ref);
                    !same_label(&origin.label, label)
                        || latest.is_none_or(|latest| latest.id != origin.labelling)
                })
        })
        .await?;
        for (number, labelling) in labellings {
            let outcome = self.consider((kind, label), number, labelling).await;
            self.note(number, outcome);
        }
        Ok(())
    }

    async fn labelling(
        &self,
        issue: &Issue,
        label: &str,
        seen: &mut Sightings<Labelling>,
    ) -> forge::Result<Option<Labelling>> {
        if let Some(labelling) = seen.recall(issue) {
            return Ok(Some(labelling));
        }
        let labelling = self
            .tracker
            .labelling(&self.repository, issue.number, label)
            .await?;
        labelling
            .iter()
            .for_each(|labelling| seen.note(issue, labelling));
        Ok(labelling)
    }

    /// Makes a job of a labelling that has not been judged yet. Returns why there is no open job, if there is none.
    async fn consider(
        &mut self,
        work: (Kind, &str),
        number: u64,
        labelling: Option<Labelling>,
    ) -> Result<Option<String>> {
        let Some(labelling) = labelling else {
            return Ok(Some("waiting to learn who applied the label".into()));
        };
        let (store, identity) = (&self.runner.store, self.repository.identity.clone());
        match store.judgement(&identity, number, labelling.id).await? {
            Some(Judgement::Refused(why)) => return Ok(Some(why)),
            Some(Judgement::Taken(job)) => {
                let withdrawn = store.job(job).await?.progress.state == State::Withdrawn;
                return Ok(withdrawn.then(|| {
                    format!("job {job} was withdrawn. Retry it, or apply the label again")
                }));
            }
            None => {}
        }
        let refusal =
            match policy::check_labeller(&labelling, &self.writers([&labelling.by]).await?) {
                Ok(()) => self.admit(work, number, &labelling).await?,
                Err(why) => Some(why),
            };
        if let Some(why) = &refusal {
            store
                .refuse_labelling(&self.repo.config.name, &identity, number, labelling.id, why)
                .await?;
        }
        Ok(refusal)
    }

    /// The text is read after the labelling and before its history, so no edit can fall in between.
    async fn admit(
        &mut self,
        (kind, label): (Kind, &str),
        number: u64,
        labelling: &Labelling,
    ) -> Result<Option<String>> {
        let issue = self.tracker.issue(&self.repository, number).await?;
        let Some(issue) = issue.filter(|issue| issue.open && issue.has_label(label)) else {
            return Ok(None);
        };
        let history = self.tracker.history(&self.repository, number).await?;
        let people = history
            .edits
            .iter()
            .map(|edit| &edit.by)
            .chain(history.comments.iter().map(|comment| &comment.author));
        let writers = self
            .writers(
                people
                    .chain([&issue.author, &labelling.by])
                    .collect::<Vec<_>>(),
            )
            .await?;
        let admitted = match policy::admit(&issue, labelling, &history, &writers) {
            Ok(admitted) => admitted,
            Err(why) => return Ok(Some(why)),
        };
        // Whoever had a say in an earlier analysis has one in what quotes it.
        let earlier = self
            .runner
            .store
            .jobs_on(self.key(number), Kind::Investigate, u32::MAX)
            .await?
            .into_iter();
        let strangers = earlier
            .filter(|job| job.progress.gate.writes > 0)
            .flat_map(|job| job.origin.strangers);
        let strangers: BTreeSet<_> = strangers.chain(admitted.strangers).collect();
        let (name, identity) = (&self.repo.config.name, &self.repository.identity);
        let origin = Origin {
            issue: Some(IssueOrigin {
                number,
                label: label.into(),
                labelling: labelling.id,
                url: issue.url,
            }),
            strangers: strangers.into_iter().collect(),
            unknowns: admitted.unknowns,
            notices: self.repo.config.gives_notice(),
            ..Origin::new(name, identity, kind, admitted.title, name_of(&labelling.by))
        };
        let base = self.base().await?;
        self.runner
            .store
            .create_job(Actor::Daemon, origin, admitted.request, base)
            .await?;
        Ok(None)
    }

    async fn base(&mut self) -> Result<Base> {
        let base = match self.base.take() {
            Some(base) => base,
            None => self
                .repo
                .fetch_base(&self.repository)
                .await
                .map_err(|error| error.to_string()),
        };
        self.base.insert(base).clone().map_err(anyhow::Error::msg)
    }
}

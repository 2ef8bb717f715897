//! The job that is open, and its tabs.

use cordon_proto::v1::{Job, JobDetail, State};

use crate::{action::Action, browser::Browser, describe, feed::Feed, pane::Pane, request::Source};

pub struct OpenJob {
    pub id: u64,
    pub tab: Tab,
    pub detail: Option<JobDetail>,
    /// In the order of `Tab::ALL`.
    pub pages: [Page; 7],
    /// An earlier run, whose log and evidence are shown instead of the latest's.
    pub run: Option<u32>,
    /// The step that was chosen. Otherwise it is the one that runs, or else the agent.
    pub step: Option<String>,
    /// The diff is from the attempt before, not from the base.
    pub since_last: bool,
    /// The plan that the operator came to read. If the job has another by now, an approval says so.
    pub first_plan: Option<String>,
    /// What was asked for from a list. Its dialog opens once the whole job is on the screen.
    pub pending: Option<Action>,
    pub browser: Option<Browser>,
}

#[derive(Default)]
pub struct Page {
    pub pane: Pane,
    pub feed: Option<Feed>,
}

/// A tab keeps its number, whichever others a job has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Summary,
    Log,
    Diff,
    Plan,
    Evidence,
    Review,
    Quarantine,
}

impl Tab {
    pub const ALL: [Self; 7] = [
        Self::Summary,
        Self::Log,
        Self::Diff,
        Self::Plan,
        Self::Evidence,
        Self::Review,
        Self::Quarantine,
    ];

    /// The one that says most about a job as it stands.
    pub fn first_for(job: &Job) -> Self {
        match job.state() {
            _ if !job.held.is_empty() => Self::Summary,
            _ if job.quarantined => Self::Quarantine,
            _ if job.verdict.is_some() && job.reason.is_none() => Self::Review,
            State::Preparing | State::Running => Self::Log,
            State::AwaitingApproval => Self::Diff,
            _ => Self::Summary,
        }
    }
}

impl OpenJob {
    pub fn new(job: &Job, tab: Tab, ascii: bool) -> Self {
        let mut pages: [Page; 7] = Default::default();
        pages.iter_mut().for_each(|page| page.pane.ascii = ascii);
        let first_plan = job.plan.as_ref().map(|plan| plan.digest.clone());
        Self {
            id: job.id,
            tab,
            detail: None,
            pages,
            run: None,
            step: None,
            since_last: false,
            first_plan,
            pending: None,
            browser: None,
        }
    }

    pub fn job(&self) -> Option<&Job> {
        self.detail.as_ref()?.job.as_ref()
    }

    pub fn page(&self) -> &Page {
        &self.pages[self.tab as usize]
    }

    pub fn page_mut(&mut self) -> &mut Page {
        &mut self.pages[self.tab as usize]
    }

    pub fn tabs(&self) -> Vec<Tab> {
        let has = |tab: &Tab| match (tab, &self.detail) {
            _ if *tab == self.tab => true,
            (Tab::Review, _) => self.job().is_some_and(|job| job.kind == "review"),
            (Tab::Quarantine, Some(detail)) => {
                detail.quarantine.is_some() || detail.mutations.is_some()
            }
            (Tab::Quarantine, None) => false,
            _ => true,
        };
        Tab::ALL.into_iter().filter(has).collect()
    }

    pub fn shown_run(&self) -> u32 {
        self.run.or(self.job().map(|job| job.run)).unwrap_or(0)
    }

    pub fn plan_has_changed(&self) -> bool {
        self.job()
            .and_then(|job| job.plan.as_ref())
            .is_some_and(|plan| self.first_plan.as_ref() != Some(&plan.digest))
    }

    pub fn take(&mut self, detail: JobDetail) {
        let Some(job) = &detail.job else { return };
        for (tab, lines) in [
            (Tab::Summary, describe::summary(&detail, job)),
            (Tab::Plan, describe::plan(&detail, job)),
            (Tab::Review, describe::review(&detail, job)),
            (Tab::Quarantine, describe::quarantine(&detail, job)),
        ] {
            self.pages[tab as usize].pane.set(lines);
        }
        self.first_plan = self
            .first_plan
            .take()
            .or(job.plan.as_ref().map(|plan| plan.digest.clone()));
        self.browser.take_if(|_| !job.quarantined);
        self.detail = Some(detail);
        self.renew_feeds();
    }

    pub fn change_run(&mut self, by: isize) {
        let latest = self.job().map_or(0, |job| job.run);
        self.run = Some(self.shown_run().saturating_add_signed(by as i32).max(1))
            .filter(|run| *run < latest);
        self.renew_feeds();
    }

    /// Those of the run that is shown.
    pub fn steps(&self) -> &[String] {
        let mut runs = self.detail.iter().flat_map(|detail| &detail.runs);
        runs.find(|run| run.number == self.shown_run())
            .map_or(&[], |run| &run.steps)
    }

    /// `None` for the agent.
    pub fn shown_step(&self) -> Option<&String> {
        let running = self
            .job()
            .filter(|_| self.run.is_none())
            .and_then(|job| job.step.as_ref());
        let chosen = self
            .step
            .as_ref()
            .filter(|step| self.steps().contains(step))
            .or(running);
        let only = self.steps().first().filter(|_| self.steps().len() == 1);
        chosen.or(only).filter(|step| *step != "agent")
    }

    pub fn next_step(&mut self) {
        let shown = self.shown_step().map_or("agent", String::as_str);
        let next = self.steps().iter().skip_while(|step| *step != shown).nth(1);
        self.step = next.or(self.steps().first()).cloned();
        self.renew_feeds();
    }

    pub fn compare_attempts(&mut self) {
        self.since_last = !self.since_last;
        self.renew_feeds();
    }

    fn renew_feeds(&mut self) {
        let (job, run, step) = (self.id, self.shown_run(), self.shown_step().cloned());
        let since = self
            .detail
            .as_ref()
            .and_then(|detail| detail.since_last.as_ref())
            .filter(|_| self.since_last);
        self.since_last = since.is_some();
        let plan = self
            .job()
            .and_then(|job| job.plan.as_ref())
            .map(|plan| Source::Diff {
                plan: plan.digest.clone(),
                since_last: self.since_last,
            });
        for (tab, source) in [
            (
                Tab::Log,
                (run > 0).then_some(Source::Log {
                    job,
                    run,
                    step: step.clone(),
                }),
            ),
            (
                Tab::Evidence,
                (run > 0).then_some(Source::Evidence { job, run, step }),
            ),
            (Tab::Diff, plan),
        ] {
            let Page { pane, feed } = &mut self.pages[tab as usize];
            if feed.as_ref().map(|feed| &feed.source) != source.as_ref() {
                let files = self
                    .detail
                    .as_ref()
                    .filter(|_| tab == Tab::Diff)
                    .map(|detail| since.map_or(&detail.files, |since| &since.files).clone());
                pane.clear();
                *feed = source.map(|source| Feed::new(source, files.unwrap_or_default(), pane));
            }
        }
    }
}

impl Page {
    pub fn scroll(&mut self, rows: isize) {
        match &mut self.feed {
            Some(feed) => feed.scroll(rows, &mut self.pane),
            None => self.pane.scroll(rows),
        }
    }

    pub fn jump_to_file(&mut self, by: isize) {
        let Self {
            pane,
            feed: Some(feed),
        } = self
        else {
            return;
        };
        let (current, at) = (
            feed.current_file(pane),
            pane.lines().get(pane.top()).and_then(|line| line.at),
        );
        let wanted = match current {
            // Going back from the middle of a file leads to its own start.
            Some(index) if by < 0 && at > Some(feed.files[index].offset) => Some(index),
            Some(index) => index.checked_add_signed(by),
            None => (by > 0).then_some(0),
        };
        match wanted.map(|index| feed.files.get(index)) {
            Some(Some(file)) => feed.go_to(file.offset, false, pane),
            Some(None) => {}
            None => feed.scroll(-isize::MAX, pane),
        }
    }
}

//! The job that is open: its detail, its tabs, and the run and step that they show.

use cordon_proto::{
    JobKind,
    v1::{Decision, Job, JobDetail, PreviewResponse, Run, State},
};
use jiff::Timestamp;

use super::{
    browser::Browser,
    live_preview::LivePreview,
    tab::{Tab, TabContent},
};
use crate::{
    action::Action,
    describe,
    movement::Direction,
    request::{Request, Source, StepId, Work},
};

/// The name of the step in which the worker runs.
const AGENT_STEP: &str = "agent";

/// A job that fills the screen.
pub struct OpenJob {
    pub id: u64,
    /// The tab that is shown.
    pub tab: Tab,
    /// `None` until the daemon has sent it.
    pub detail: Option<JobDetail>,
    /// The content of each tab, in the order of [`Tab::ALL`].
    pub contents: [TabContent; Tab::ALL.len()],
    /// The quarantined workspace, while the operator browses it in place of the tabs.
    pub browser: Option<Browser>,
    /// Whether the diff starts from the attempt before, rather than from the base.
    pub since_last: bool,
    /// Set while the Diff tab holds a running worker's changes, in place of a plan's.
    pub preview: Option<LivePreview>,
    /// The digest of the plan that the operator came to read.
    ///
    /// If the job has another plan by now, the dialog for an approval says so.
    pub expected_plan: Option<String>,
    /// The operator has changed the work here, and expects the plan that follows its checks.
    pub awaits_checks: bool,
    /// An action that was asked for from a list. Its dialog opens once the detail is on screen.
    pub pending_action: Option<Action>,
    /// An earlier run, whose log and evidence are shown in place of the latest run's.
    earlier_run: Option<u32>,
    /// The step that the operator chose to see, or one of its services.
    chosen_step: Option<(String, Option<String>)>,
}

impl OpenJob {
    /// Opens a job at a tab. The tabs stay empty until the job's detail arrives.
    pub fn new(job: &Job, tab: Tab, ascii: bool) -> Self {
        Self {
            id: job.id,
            tab,
            detail: None,
            contents: Tab::ALL.map(|_| TabContent::new(ascii)),
            browser: None,
            since_last: false,
            preview: None,
            expected_plan: plan_digest(job).cloned(),
            awaits_checks: false,
            pending_action: None,
            earlier_run: None,
            chosen_step: None,
        }
    }

    /// Returns the job as it is shown, once its detail has arrived.
    pub fn job(&self) -> Option<&Job> {
        self.detail.as_ref()?.job.as_ref()
    }

    /// Returns the content of the tab that is shown.
    pub fn content(&self) -> &TabContent {
        &self.contents[self.tab as usize]
    }

    /// Returns the content of the tab that is shown, to scroll or fill it.
    pub fn content_mut(&mut self) -> &mut TabContent {
        self.content_of(self.tab)
    }

    /// Lists the tabs that this job has. The tab that is shown is always among them.
    pub fn tabs(&self) -> Vec<Tab> {
        let is_offered = |tab: &Tab| *tab == self.tab || self.has_tab(*tab);
        Tab::ALL.into_iter().filter(is_offered).collect()
    }

    /// Returns whether the job has a plan other than the one that the operator came to read.
    pub fn plan_has_changed(&self) -> bool {
        let current = self.job().and_then(plan_digest);
        current.is_some() && current != self.expected_plan.as_ref()
    }

    /// Fills the tabs from a new detail. Each tab keeps its place if it still shows the same thing.
    pub fn set_detail(&mut self, detail: JobDetail) {
        let Some(job) = &detail.job else {
            return;
        };

        for (tab, lines) in [
            (Tab::Summary, describe::summary(&detail, job)),
            (Tab::Plan, describe::plan(&detail, job)),
            (Tab::Review, describe::review(&detail, job)),
            (Tab::Quarantine, describe::quarantine(&detail, job)),
        ] {
            self.content_of(tab).pane.replace(lines);
        }

        let checks_have_ended = self.awaits_checks && !job.is_under_way();
        if self.expected_plan.is_none() || checks_have_ended {
            self.expected_plan = plan_digest(job).cloned();
            self.awaits_checks = false;
        }
        if !job.quarantined {
            self.browser = None;
        }

        self.detail = Some(detail);
        self.update_sources();
    }

    /// Returns the number of the job's latest run, or 0 before the first.
    pub fn latest_run(&self) -> u32 {
        self.job().map_or(0, |job| job.run)
    }

    /// Returns the number of the run whose log and evidence are shown, or 0 before the first.
    pub fn shown_run(&self) -> u32 {
        self.earlier_run.unwrap_or(self.latest_run())
    }

    /// Shows the run before or after the one that is shown.
    pub fn change_run(&mut self, direction: Direction) {
        let run = match direction {
            Direction::Backward => self.shown_run().saturating_sub(1).max(1),
            Direction::Forward => self.shown_run().saturating_add(1),
        };
        self.earlier_run = (run < self.latest_run()).then_some(run);
        self.update_sources();
    }

    /// Lists the logs of the run that is shown. Each step is followed by its services.
    pub fn logs(&self) -> Vec<(&String, Option<&String>)> {
        let Some(run) = self.run_that_is_shown() else {
            return Vec::new();
        };
        let services = run.services.iter().map(|it| (&it.step, Some(&it.name)));
        let steps = run.steps.iter().map(|step| (step, None));

        // A service whose step has not begun comes last.
        let mut logs: Vec<_> = steps.chain(services).collect();
        let place_of = |step| run.steps.iter().position(|other| other == step);
        logs.sort_by_key(|(step, _)| place_of(*step).unwrap_or(usize::MAX));
        logs
    }

    /// Returns the step whose log and evidence are shown, or `None` for the agent's step.
    pub fn shown_step(&self) -> Option<&String> {
        let (step, _) = self.shown_log()?;
        (step != AGENT_STEP).then_some(step)
    }

    /// Returns the service whose log is shown, if it is a service's.
    pub fn shown_service(&self) -> Option<&String> {
        self.shown_log()?.1
    }

    /// Shows the run's next log. After the last comes the first.
    pub fn next_step(&mut self) {
        let logs = self.logs();
        let shown = self.shown_log();
        let is_shown = |log: &(&String, Option<&String>)| match shown {
            Some(shown) => *log == shown,
            None => log.0 == AGENT_STEP && log.1.is_none(),
        };

        let next = logs.iter().skip_while(|log| !is_shown(log)).nth(1);
        let next = next.or(logs.first());
        self.chosen_step = next.map(|(step, service)| (step.to_string(), service.cloned()));
        self.update_sources();
    }

    /// Returns the chosen log, or else that of the running step, or else the run's only one.
    fn shown_log(&self) -> Option<(&String, Option<&String>)> {
        let logs = self.logs();
        let chosen = self.chosen_step.as_ref();
        let chosen = chosen.map(|(step, service)| (step, service.as_ref()));
        let running = match self.earlier_run {
            Some(_) => None,
            None => self.job().and_then(|job| job.step.as_ref()),
        };
        let only = match &self.run_that_is_shown().map_or(&[][..], |run| &run.steps) {
            [] | [_] => logs.first().copied(),
            _ => None,
        };

        let chosen = chosen.filter(|log| logs.contains(log));
        chosen.or(running.map(|step| (step, None))).or(only)
    }

    fn run_that_is_shown(&self) -> Option<&Run> {
        let mut runs = self.detail.as_ref()?.runs.iter();
        runs.find(|run| run.number == self.shown_run())
    }

    /// Switches the diff between the whole change and what changed since the attempt before.
    pub fn toggle_since_last(&mut self) {
        self.since_last = !self.since_last;
        self.update_sources();
    }

    /// Returns whether the tab is a diff from which the file or hunk at the cursor can be dropped.
    ///
    /// The diff between two attempts is another patch, so its places mean nothing to the daemon.
    pub fn has_a_cursor(&self) -> bool {
        let can_amend = self.job().is_some_and(|job| job.allows(Decision::Amend));
        self.tab == Tab::Diff && can_amend && !self.since_last
    }

    /// Returns whether a preview is in sight, and its worker may still change it.
    pub fn watches_the_work(&self) -> bool {
        self.tab == Tab::Diff && self.job().is_some_and(is_changing_files)
    }

    /// Returns the request for a new preview, if one is in sight and due.
    pub fn next_preview_request(&mut self, now: Timestamp) -> Option<Request> {
        let is_due = self.watches_the_work() && self.preview.as_mut()?.take_turn(now);
        is_due.then_some(Request::Preview(self.id))
    }

    /// Shows a preview, unless the run has ended meanwhile.
    pub fn receive_preview(&mut self, answer: Result<PreviewResponse, String>, now: Timestamp) {
        if let Some(preview) = &mut self.preview {
            preview.receive(answer, now, &mut self.contents[Tab::Diff as usize].pane);
        }
    }

    fn content_of(&mut self, tab: Tab) -> &mut TabContent {
        &mut self.contents[tab as usize]
    }

    fn has_tab(&self, tab: Tab) -> bool {
        match tab {
            Tab::Summary | Tab::Log | Tab::Diff | Tab::Plan | Tab::Evidence => true,
            Tab::Review => self.job().is_some_and(|job| {
                job.job_kind() == JobKind::Review || job.second_opinion.is_some()
            }),
            Tab::Quarantine => self
                .detail
                .as_ref()
                .is_some_and(|detail| detail.quarantine.is_some() || detail.mutations.is_some()),
        }
    }

    /// Points the Log, Evidence and Diff tabs at the files that they should show now.
    fn update_sources(&mut self) {
        let run = self.shown_run();
        let step = (run > 0).then(|| StepId {
            job: self.id,
            run,
            name: self.shown_step().cloned(),
            service: None,
        });
        let service = self.shown_service().cloned();
        let log = step
            .clone()
            .map(|step| Source::Log(StepId { service, ..step }));
        let evidence = step.map(Source::Evidence);
        self.content_of(Tab::Log).set_source(log, &[]);
        self.content_of(Tab::Evidence).set_source(evidence, &[]);

        self.update_diff_source();
    }

    fn update_diff_source(&mut self) {
        let Some(detail) = &self.detail else {
            return;
        };
        if detail.since_last.is_none() {
            self.since_last = false;
        }

        let files = match &detail.since_last {
            Some(since) if self.since_last => &since.files,
            _ => &detail.files,
        };
        let Some(job) = &detail.job else {
            return;
        };
        let work = work_of(job).filter(|_| !is_changing_files(job));
        let source = work.map(|work| Source::Diff {
            plan: work.digest,
            since_last: self.since_last,
        });

        // The last preview stays while the run's result is inspected.
        let keeps_preview = job.state() == State::Inspecting && source.is_none();
        let content = &mut self.contents[Tab::Diff as usize];
        if is_changing_files(job) {
            self.preview.get_or_insert_default();
        } else if !keeps_preview && self.preview.take().is_some() {
            content.pane.clear();
        }
        content.set_source(source, files);
    }
}

fn is_changing_files(job: &Job) -> bool {
    job.state() == State::Running && matches!(job.job_kind(), JobKind::Fix | JobKind::Revise)
}

/// Names a job's plan or, if it has none, its unfinished work.
pub fn work_of(job: &Job) -> Option<Work> {
    let digest = plan_digest(job).or(job.unfinished.as_ref())?;
    Some(Work {
        job: job.id,
        digest: digest.clone(),
    })
}

/// Returns the digest of a job's plan, if it has a plan.
fn plan_digest(job: &Job) -> Option<&String> {
    job.plan.as_ref().map(|plan| &plan.digest)
}

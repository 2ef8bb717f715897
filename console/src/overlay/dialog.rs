//! The question before a decision. It names its jobs, and starts on Cancel.

use cordon_proto::v1::{Decision, Job};
use crossterm::event::{KeyCode, KeyEvent};

use super::{Field, movement};
use crate::{
    describe::{self, Line, Tone},
    open::OpenJob,
    pane::Pane,
    request::{Order, Request},
};

pub struct Dialog {
    pub verb: &'static str,
    pub subject: String,
    pub pane: Pane,
    pub field: Option<Field>,
    pub confirming: bool,
    /// Why it can no longer be confirmed.
    pub stale: Option<String>,
    order: Order,
    /// As they were on the screen. An approval names that digest, whatever happens meanwhile.
    jobs: Vec<Job>,
}

impl Dialog {
    /// `None` if none of the jobs allows it.
    pub fn decide(decision: Decision, targets: &[&Job], open: Option<&OpenJob>) -> Option<Self> {
        let (jobs, others): (Vec<&Job>, Vec<&Job>) =
            targets.iter().partition(|job| job.allows(decision));
        let (job, ids) = (*jobs.first()?, jobs.iter().map(|job| job.id).collect());
        let (verb, order, mut lines, question) = match decision {
            Decision::Approve => {
                let order = Order::Approve {
                    job: job.id,
                    plan: job.plan.as_ref()?.digest.clone(),
                };
                (
                    "Approve",
                    order,
                    approval(job, open?),
                    job.reason
                        .as_ref()
                        .map(|_| "Your reason to override (required)"),
                )
            }
            Decision::Retry => {
                let text =
                    "The worker starts again, against today's code. Its earlier work is dropped.";
                (
                    "Retry",
                    Order::Retry(ids, false),
                    vec![plain(text)],
                    Some("A note for the worker (optional)"),
                )
            }
            Decision::Continue => {
                let text = "The worker goes on from the last attempt's changes, at the same base.";
                (
                    "Continue",
                    Order::Retry(ids, true),
                    vec![plain(text)],
                    Some("A note for the worker (optional)"),
                )
            }
            Decision::Replan => (
                "Replan",
                Order::Replan(job.id),
                vec![plain(
                    "The same change gets a new plan under the daemon's config, for you to approve.",
                )],
                None,
            ),
            Decision::Discard => (
                "Discard",
                Order::Discard(ids),
                vec![plain(
                    "Nothing more is published, and a kept workspace is deleted.",
                )],
                None,
            ),
            Decision::Kill => (
                "Kill",
                Order::Kill(job.id),
                vec![plain(
                    "The job stops now, and its worker's changes are lost.",
                )],
                None,
            ),
            Decision::Edit | Decision::Unspecified => return None,
        };
        lines.extend(others.iter().map(|job| {
            Line::new(
                Tone::Caution,
                format!(
                    "! Job {} is {}, and is left as it is.",
                    job.id,
                    job.standing()
                ),
            )
        }));
        Some(Self {
            field: question.map(|question| Field::new(question, "", false)),
            ..Self::about(verb, order, &jobs, lines)
        })
    }

    /// `None` if no write waits whose body is here to show.
    pub fn answer(job: &Job, send: bool) -> Option<Self> {
        let held = job.held.first().filter(|held| held.body.is_some())?;
        let effect = if send {
            "It is sent once, and cannot be taken back."
        } else {
            "The worker is told no, and goes on."
        };
        let lines = [vec![plain(effect)], describe::held_write(held)].concat();
        let dialog = Self::about(
            if send { "Send" } else { "Deny" },
            Order::Answer {
                job: job.id,
                request: held.id.clone(),
                send,
            },
            &[job],
            lines,
        );
        Some(Self {
            subject: format!("this request of job {}", job.id),
            ..dialog
        })
    }

    pub fn allow(job: &Job, destination: String) -> Self {
        let lines = vec![
            Line::new(Tone::Caution, format!("! {destination}")),
            plain(
                "This job and its retries may then reach that, and could send the repository there.",
            ),
        ];
        Self::about(
            "Allow",
            Order::Allow {
                job: job.id,
                destination,
            },
            &[job],
            lines,
        )
    }

    pub fn stop_all() -> Self {
        let text = "Every worker is killed, and its work is lost. Publishing stops, minted tokens are revoked, and nothing starts until you resume.";
        let dialog = Self::about("Stop", Order::StopAll, &[], vec![plain(text)]);
        Self {
            subject: "all".into(),
            field: Some(Field::new("Type stop to confirm", "", false)),
            ..dialog
        }
    }

    pub fn pause(repo: Option<String>, paused: bool) -> Self {
        let (verb, text) = if paused {
            (
                "Pause",
                "No more runs start. Those that have started go on.",
            )
        } else {
            ("Resume", "Queued jobs start again.")
        };
        let subject = repo.clone().unwrap_or("the whole queue".into());
        Self {
            subject,
            ..Self::about(verb, Order::Pause { repo, paused }, &[], vec![plain(text)])
        }
    }

    fn about(verb: &'static str, order: Order, jobs: &[&Job], lines: Vec<Line>) -> Self {
        let (subject, mut all): (_, Vec<_>) = match jobs {
            [job] => (
                format!("job {}", job.id),
                vec![Line::new(
                    Tone::Heading,
                    format!("{}: {}", job.source(), job.title),
                )],
            ),
            _ => (
                format!("{} jobs", jobs.len()),
                jobs.iter()
                    .map(|job| {
                        Line::new(
                            Tone::Heading,
                            format!("{}  {}: {}", job.id, job.source(), job.title),
                        )
                    })
                    .collect(),
            ),
        };
        all.extend(
            (!jobs.is_empty())
                .then(|| plain(""))
                .into_iter()
                .chain(lines),
        );
        let jobs = jobs.iter().copied().cloned().collect();
        Self {
            verb,
            subject,
            pane: Pane::of(all),
            field: None,
            confirming: false,
            stale: None,
            order,
            jobs,
        }
    }

    /// `cause` says what happened, and who did it.
    pub fn note_change(&mut self, now: &Job, cause: &str) {
        let Some(before) = self.jobs.iter().find(|job| job.id == now.id) else {
            return;
        };
        let digest = |job: &Job| job.plan.as_ref().map(|plan| plan.digest.clone());
        let differs = match &self.order {
            Order::Answer { request, .. } => !now.held.iter().any(|held| held.id == *request),
            Order::Allow { .. } => false,
            Order::Kill(_) => !now.allows(Decision::Kill),
            _ => (before.state, before.run, digest(before)) != (now.state, now.run, digest(now)),
        };
        if differs && self.stale.is_none() {
            (self.stale, self.confirming) = (
                Some(format!(
                    "Job {} has changed ({cause}). Cancel, and look again.",
                    now.id
                )),
                false,
            );
        }
    }

    /// `Some` when the dialog is over, with the order if it was confirmed.
    pub fn press(&mut self, key: KeyEvent) -> Option<Option<Request>> {
        let is_final = matches!(
            self.order,
            Order::Approve { .. } | Order::Answer { send: true, .. }
        );
        let is_unread =
            is_final && !self.confirming && (self.pane.height() == 0 || !self.pane.is_at_end());
        match (key.code, &mut self.field) {
            (KeyCode::Esc, _) => return Some(None),
            (KeyCode::Enter, _) if !self.confirming => return Some(None),
            (KeyCode::Enter, field) => {
                let text = field.as_ref().map(Field::text);
                let is_complete = match self.order {
                    Order::Approve { .. } => text.as_deref() != Some(""),
                    Order::StopAll => text.as_deref() == Some("stop"),
                    _ => true,
                };
                return is_complete.then(|| Some(Request::Order(self.order.clone(), text)));
            }
            // What cannot be undone is confirmed only by somebody who has had all of it on the screen.
            (KeyCode::Tab | KeyCode::BackTab, _) | (KeyCode::Left | KeyCode::Right, None)
                if is_unread =>
            {
                self.pane.scroll(self.pane.height() as isize)
            }
            (KeyCode::Tab | KeyCode::BackTab, _) | (KeyCode::Left | KeyCode::Right, None) => {
                self.confirming = !self.confirming && self.stale.is_none()
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown, _) | (_, None) => {
                self.pane.scroll(movement(key.code, 5)?)
            }
            (_, Some(field)) => field.press(key),
        }
        None
    }
}

fn approval(job: &Job, open: &OpenJob) -> Vec<Line> {
    let caution = |text: &str| Line::new(Tone::Caution, format!("! {text}"));
    let mut lines = Vec::from_iter(
        open.plan_has_changed()
            .then(|| caution("This is not the plan that the job had when you opened it.")),
    );
    lines.extend(job.detail.as_deref().map(caution));
    lines.extend(open.detail.iter().flat_map(describe::cautions));
    lines.extend(open.since_last.then(|| {
        caution("The Diff tab is set to show only what changed since the attempt before.")
    }));
    if let Some(plan) = &job.plan {
        let will = if plan.actions.is_empty() {
            "publishes nothing. It accepts the result."
        } else {
            "will:"
        };
        lines.push(plain(&format!("Plan {:.12} {will}", plan.digest)));
        lines.extend(
            plan.actions
                .iter()
                .map(|action| plain(&format!("- {}", describe::headline(action)))),
        );
    }
    lines
}

fn plain(text: &str) -> Line {
    Line {
        indent: if text.starts_with('-') { 2 } else { 0 },
        ..Line::new(Tone::Plain, text)
    }
}

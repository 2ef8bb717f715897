//! Handles the news and the answers that come from the daemon.

use cordon_proto::v1::{BrowseResponse, Change, Chunk, DaemonStatus, Job, JobDetail, RepoStatus};

use super::decisions;
use crate::{
    describe,
    effect::{Effect, Signal},
    event::Notice,
    request::Request,
    state::{AuditLog, Browser, State, Tab, TabContent, overlay::Overlay, patch_lines},
};

/// Starts afresh from the inbox's jobs, and has everything else that is shown read again.
pub fn on_connected(state: &mut State, jobs: Vec<Job>) -> Vec<Effect> {
    let mut effects = Vec::new();
    let has_news = jobs.iter().any(|job| state.inbox.newly_needs_a_person(job));
    if state.inbox.loaded && has_news {
        effects.push(Signal::Bell.into());
    }

    if state.connection_error.take().is_some() {
        state.clear_notice();
    }
    state.inbox.replace(jobs);
    state.all_jobs.refresh();
    state.audit_log = AuditLog::default();
    state.report.refresh();
    state.previewed = None;

    // Anything may have happened to the dialog's jobs while the daemon was away.
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        dialog.make_stale("The daemon was away. Cancel, and look again.".into());
    }

    if let Some(open) = &mut state.open_job {
        for content in &mut open.contents {
            if let Some(feed) = &mut content.feed {
                feed.resume();
            }
        }
        if let Some(preview) = &mut open.preview {
            preview.resume();
        }
        effects.push(Request::Detail(open.id).into());
    }
    effects
}

/// Marks all that is shown as stale. Good news from before may no longer be true.
pub fn on_disconnected(state: &mut State, cause: String) {
    state.connection_error = Some(cause);
    if matches!(state.notice, Some(Notice::Info(_) | Notice::Working)) {
        state.clear_notice();
    }
}

/// Stores a new status, and has the jobs that it may affect read again.
///
/// A queued job's wait and a running job's spend change with the status. No audit entry tells of
/// those changes.
pub fn on_status(state: &mut State, status: DaemonStatus) -> Option<Effect> {
    let waits_changed = !causes_same_waits(&state.status, &status);
    let spend_changed = state.status.spend_today != status.spend_today;

    state.repo_row = state.repo_row.min(status.repos.len().saturating_sub(1));
    state.status = status;
    if waits_changed {
        state.all_jobs.refresh();
    }

    let open = state.open_job.as_ref()?;
    let is_outdated = open.job()?.is_under_way() && (waits_changed || spend_changed);
    is_outdated.then(|| Request::Detail(open.id).into())
}

/// Passes a new audit entry, and the job that it is about, to everything that shows them.
pub fn on_change(state: &mut State, change: Change) -> Vec<Effect> {
    let mut effects = Vec::new();
    let Some(entry) = change.entry else {
        return effects;
    };
    state.audit_log.note_new_entry(&entry);

    let Some(mut job) = change.job else {
        return effects;
    };
    // A list holds many jobs, and never shows a plan's text.
    if let Some(plan) = &mut job.plan {
        plan.actions = Vec::new();
    }

    if state.inbox.newly_needs_a_person(&job) {
        effects.push(Signal::Bell.into());
    }
    state.inbox.update_job(&job);
    state.all_jobs.update_job(&job);
    state.report.note_change();

    let cause = format!("{} by {}", describe::in_words(&entry.event), entry.actor);
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        dialog.note_change(&job, &cause);
    }

    let is_open = state
        .open_job
        .as_ref()
        .is_some_and(|open| open.id == job.id);
    if is_open {
        effects.push(Request::Detail(job.id).into());
        if entry.actor != "daemon" && state.notice.is_none() {
            state.notice = Some(Notice::Info(format!("Job {}: {cause}.", job.id)));
        }
    }
    effects
}

/// Shows a job's detail in its tabs, if the job is still open.
pub fn on_detail(state: &mut State, mut detail: JobDetail) {
    state.drop_repo_cautions(&mut detail);
    let Some(job) = &detail.job else {
        return;
    };

    // A change can arrive just before a dialog opens, and its detail just after.
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        dialog.note_change(job, &job.standing());
    }

    if let Some(open) = state.open_job.as_mut().filter(|open| open.id == job.id) {
        open.set_detail(detail);
        decisions::resume_pending(state);
    }
}

/// Shows a job and the start of its patch beside the list, if the job is still selected.
pub fn on_glance(state: &mut State, mut detail: JobDetail, patch: &[u8]) {
    state.drop_repo_cautions(&mut detail);
    let Some(job) = &detail.job else {
        return;
    };

    let is_previewed = state.previewed.is_some_and(|shown| shown.id == job.id);
    if is_previewed && state.open_job.is_none() {
        let diff = patch_lines(patch, &detail.files);
        state
            .side_pane
            .replace(describe::preview(&detail, job, diff));
    }
}

/// Offers a chunk to each feed of the open job. Only the feed that holds the ticket takes it.
pub fn on_read(state: &mut State, ticket: u64, chunk: Option<&Chunk>) {
    let Some(open) = &mut state.open_job else {
        return;
    };
    for TabContent { pane, feed } in &mut open.contents {
        if let Some(feed) = feed {
            feed.receive(ticket, chunk, pane);
        }
    }
}

/// Shows a file or directory of a workspace, unless the operator has left that job's quarantine.
pub fn on_browsed(state: &mut State, job: u64, path: Vec<u8>, response: BrowseResponse) {
    let Some(open) = &mut state.open_job else {
        return;
    };
    if open.id != job || open.tab != Tab::Quarantine {
        return;
    }

    let mut browser = Browser::new(path, response, state.look.ascii);
    // On the way up, the entry that was just left is selected.
    if let Some(previous) = &open.browser {
        browser.select(&previous.path);
    }
    open.browser = Some(browser);
}

/// Returns whether two statuses agree on everything that can make a queued job wait.
fn causes_same_waits(old: &DaemonStatus, new: &DaemonStatus) -> bool {
    let repos_agree = |(old, new): (&RepoStatus, &RepoStatus)| {
        old.paused == new.paused
            && old.polled_at.is_some() == new.polled_at.is_some()
            && old.troubles == new.troubles
    };
    old.paused == new.paused
        && old.stopped == new.stopped
        && old.repos.len() == new.repos.len()
        && old.repos.iter().zip(&new.repos).all(repos_agree)
}

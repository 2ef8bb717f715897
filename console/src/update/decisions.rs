//! Opens the dialogs in which the operator decides. Nothing is sent until one is confirmed.

use cordon_proto::v1::{Decision, JobDetail};

use super::{navigation, pickers};
use crate::{
    action::Action,
    effect::Effect,
    event::Notice,
    request::Request,
    state::{
        OpenJob, State, Tab,
        overlay::{self, Editor, Overlay},
        work_of,
    },
};

/// Opens the dialog for a decision, or the editor for an edit.
///
/// An approval is given with the plan on the screen. So from a list, it opens the job first. The
/// marked jobs are read first, so that their dialog can show each plan.
pub fn decide(state: &mut State, decision: Decision) -> Option<Effect> {
    if decision == Decision::Approve && state.open_job.is_none() {
        if !state.marked.is_empty() {
            let jobs = state.targets(decision).into_iter().map(|job| job.id);
            return Some(Request::MarkedDetails(jobs.collect()).into());
        }
        return open_job_for(state, Action::Decide(decision), Tab::Plan);
    }

    state.overlay = if decision == Decision::Edit {
        Editor::of_plan(state.open_detail()?).map(Overlay::Editor)
    } else {
        let targets = state.targets(decision);
        overlay::confirm_decision(decision, &targets, state.open_job.as_ref()).map(Overlay::Dialog)
    };
    None
}

/// Opens the dialog that approves the marked jobs, unless the operator has gone on meanwhile.
pub fn on_marked_details(state: &mut State, mut details: Vec<JobDetail>) {
    if state.overlay.is_some() || state.job_list().is_none() || state.marked.is_empty() {
        return;
    }
    for detail in &mut details {
        state.drop_repo_cautions(detail);
    }

    match overlay::confirm_approvals(&details, |job| state.is_marked(job)) {
        Some(dialog) => state.overlay = Some(Overlay::Dialog(dialog)),
        None => {
            let text = "No marked job can be approved with others. Open each one by itself.";
            state.notice = Some(Notice::Error(text.into()));
        }
    }
}

/// Opens the dialog that sends or refuses a held write.
///
/// An answer is given with the request on the screen. So from a list, it opens the job first.
pub fn answer(state: &mut State, send: bool) -> Option<Effect> {
    if state.open_job.is_none() {
        return open_job_for(state, Action::Answer { send }, Tab::Summary);
    }

    state.overlay = overlay::confirm_answer(state.current_job()?, send).map(Overlay::Dialog);
    None
}

/// Opens the dialog that was asked for from a list, now that the job's detail has arrived.
pub fn resume_pending(state: &mut State) {
    let Some(open) = &mut state.open_job else {
        return;
    };
    // The job is open, so neither of these has a request to return.
    match open.pending_action.take() {
        Some(Action::Decide(decision)) => decide(state, decision),
        Some(Action::Answer { send }) => answer(state, send),
        _ => None,
    };
}

/// Opens the dialog that allows a denied destination, or a picker if there are several.
pub fn allow(state: &mut State) {
    let Some(job) = state.current_job() else {
        return;
    };
    let next = match &job.denied[..] {
        [only] => Overlay::Dialog(overlay::confirm_allow(job, only.clone())),
        several => Overlay::Picker(pickers::destinations(several)),
    };
    state.overlay = Some(next);
}

/// Opens the dialog that takes a stranger's answer, or a picker if there are several.
pub fn take_answer(state: &mut State) {
    let Some(job) = state.current_job() else {
        return;
    };
    let next = match job.offered_answers() {
        [only] => Overlay::Dialog(overlay::confirm_offered_answer(job, only)),
        several => Overlay::Picker(pickers::answers(several)),
    };
    state.overlay = Some(next);
}

/// Marks the selected job or takes its mark away, and then selects the next job.
pub fn toggle_mark(state: &mut State) {
    let Some(job) = state.current_job() else {
        return;
    };
    let id = job.id;
    let work = work_of(job);
    if state.marked.remove(&id).is_none() {
        state.marked.insert(id, work);
    }
    navigation::scroll(state, 1);
}

/// Opens the dialog that pauses the whole queue, or resumes it if it is paused or stopped.
pub fn toggle_queue_pause(state: &mut State) {
    let dialog = overlay::confirm_pause(None, !state.is_paused_or_stopped());
    state.overlay = Some(Overlay::Dialog(dialog));
}

/// Opens the dialog that pauses the selected repository, or resumes it if it is paused.
pub fn toggle_repo_pause(state: &mut State) {
    if let Some(repo) = state.selected_repo() {
        let dialog = overlay::confirm_pause(Some(repo.name.clone()), !repo.paused);
        state.overlay = Some(Overlay::Dialog(dialog));
    }
}

/// Opens the dialog that kills every run.
pub fn stop_all(state: &mut State) {
    state.overlay = Some(Overlay::Dialog(overlay::confirm_stop_all()));
}

/// Opens the selected job at a tab, and leaves the action for when its detail has arrived.
fn open_job_for(state: &mut State, action: Action, tab: Tab) -> Option<Effect> {
    let mut open = OpenJob::new(state.current_job()?, tab, state.look.ascii);
    open.pending_action = Some(action);
    Some(navigation::show_job(state, open))
}

//! Opens the dialogs that drop a part of a job's work, or reword it, and handles their results.

use cordon_proto::v1::{Decision, Job, State as JobState};

use super::pickers;
use crate::{
    action::FindingChange,
    describe::Tone,
    event::Notice,
    request::Work,
    state::{
        State, Tab,
        overlay::{self, Editor, Overlay},
        work_of,
    },
};

/// Opens the dialog that drops the file at the diff's cursor.
pub fn drop_file(state: &State) -> Option<Overlay> {
    let open = state.open_job.as_ref()?;
    let file = open.content().file_at_cursor()?;
    overlay::confirm_drop_file(open.detail.as_ref()?, file).map(Overlay::Dialog)
}

/// Opens the dialog that drops the hunk at the diff's cursor.
///
/// A file that is new, deleted or binary has no separate hunks, so the dialog offers all of it.
pub fn drop_hunk(state: &State) -> Option<Overlay> {
    let open = state.open_job.as_ref()?;
    let content = open.content();
    let file = content.file_at_cursor()?;
    let has_separate_hunks = matches!(file.change.as_str(), "modified" | "renamed");
    let Some(start) = content.hunk_at_cursor().filter(|_| has_separate_hunks) else {
        return drop_file(state);
    };

    let lines = content.pane.lines();
    let after_header = lines.range(start + 1..);
    let body = after_header.take_while(|line| !matches!(line.tone, Tone::Hunk | Tone::File));
    let hunk: Vec<_> = [&lines[start]].into_iter().chain(body).collect();
    overlay::confirm_drop_hunk(open.job()?, file, &hunk).map(Overlay::Dialog)
}

/// Asks which finding to drop or reword, unless the review has only one.
pub fn choose_finding(state: &State, change: FindingChange) -> Option<Overlay> {
    let findings = &state.open_detail()?.findings;
    let work = work_of(state.current_job()?)?;
    match findings.len() {
        1 => change_finding(state, change, &work, 1),
        _ => Some(Overlay::Picker(pickers::findings(findings, change, &work))),
    }
}

/// Opens the dialog or the editor for a finding of `work`, if that is still the job's plan.
///
/// In another plan, the same number can name another finding.
pub fn change_finding(
    state: &State,
    change: FindingChange,
    work: &Work,
    number: u32,
) -> Option<Overlay> {
    let job = state.current_job().filter(|job| is_still(job, work))?;
    let finding = state.open_detail()?.findings.get(number as usize - 1)?;
    match change {
        FindingChange::Drop => {
            overlay::confirm_drop_finding(job, number, finding).map(Overlay::Dialog)
        }
        FindingChange::Reword => Editor::of_finding(job, number, finding).map(Overlay::Editor),
    }
}

/// Offers the agent's run after a conflict. If the operator has gone on, it only tells of it.
pub fn on_conflict(state: &mut State, work: Work, cause: String) {
    // A change that is partly published can no longer be amended, by the agent or anyone else.
    let can_offer = |job: &&Job| is_still(job, &work) && job.allows(Decision::Amend);
    match state.current_job().filter(can_offer) {
        Some(job) if state.overlay.is_none() => {
            let dialog = overlay::confirm_resolution(job, work, &cause);
            state.overlay = Some(Overlay::Dialog(dialog));
            state.notice = None;
        }
        _ => state.notice = Some(Notice::Error(cause)),
    }
}

/// Says that a job has a new plan, or will have. After an edit, it shows the new text.
pub fn on_reworked(state: &mut State, job: Job) {
    let is_its_editor =
        |overlay: &mut Overlay| matches!(overlay, Overlay::Editor(it) if it.job == job.id);
    let was_edited = state.overlay.take_if(is_its_editor).is_some();

    let awaits_checks = job.state() == JobState::Inspecting;
    let text = if awaits_checks {
        format!("Job {} gets a new plan once its checks have run.", job.id)
    } else {
        format!("Job {} has a new plan.", job.id)
    };
    state.notice = Some(Notice::Info(text));

    if let Some(open) = &mut state.open_job
        && open.id == job.id
    {
        open.expected_plan = job.plan.map(|plan| plan.digest);
        open.awaits_checks = awaits_checks;
        if was_edited && open.tab != Tab::Review {
            open.tab = Tab::Plan;
        }
    }
}

fn is_still(job: &Job, work: &Work) -> bool {
    work_of(job).as_ref() == Some(work)
}

//! The conditions under which each command applies.

use cordon_proto::{JobKind, v1::Decision};

use crate::state::{Screen, State, Tab, waits};

/// Holds in every state.
pub fn always(_: &State) -> bool {
    true
}

/// Holds if a job is selected or open.
pub fn has_a_job(state: &State) -> bool {
    state.current_job().is_some()
}

/// Holds if a repository is selected.
pub fn has_a_repo(state: &State) -> bool {
    state.selected_repo().is_some()
}

/// Holds on the Jobs screen, while no job is open.
pub fn shows_all_jobs(state: &State) -> bool {
    state.is_on(Screen::Jobs)
}

/// Holds on the Inbox screen, while no job is open.
pub fn shows_the_inbox(state: &State) -> bool {
    state.is_on(Screen::Inbox)
}

/// Holds on the Report screen.
pub fn shows_the_report(state: &State) -> bool {
    state.is_on(Screen::Report)
}

/// Holds if the inbox lists a job that waits for a person, other than the open job.
pub fn has_a_next_job(state: &State) -> bool {
    let open = state.open_job.as_ref().map(|open| open.id);
    let mut jobs = state.inbox.list.jobs.iter();
    jobs.any(|job| waits(job) && Some(job.id) != open)
}

/// Holds everywhere but in the inbox and the list of all jobs.
pub fn shows_no_job_list(state: &State) -> bool {
    state.job_list().is_none()
}

/// Holds on the Diff tab of a job that has a plan, or unfinished work.
pub fn shows_a_diff(state: &State) -> bool {
    let open = state.open_job.as_ref();
    state.tab() == Some(Tab::Diff) && open.is_some_and(|open| open.content().feed.is_some())
}

/// Holds on the Log tab.
pub fn shows_a_log(state: &State) -> bool {
    state.tab() == Some(Tab::Log)
}

/// Holds on the two tabs that show one step of one run.
pub fn shows_a_log_or_evidence(state: &State) -> bool {
    state.tab().is_some_and(Tab::shows_a_step)
}

/// Holds if a job, an audit entry or an entry of a workspace is there to be opened.
pub fn can_open(state: &State) -> bool {
    let Some(open) = &state.open_job else {
        return has_a_job(state) || state.screen == Screen::Audit;
    };
    let browser = open.browser.as_ref();
    browser.is_some_and(|browser| browser.selected_path().is_some())
}

/// Holds on the Quarantine tab, while the workspace is still there.
pub fn can_browse(state: &State) -> bool {
    state.tab() == Some(Tab::Quarantine) && state.current_job().is_some_and(|job| job.quarantined)
}

/// Holds if there is a job to close, or marks or a search to clear.
pub fn can_go_back(state: &State) -> bool {
    let has_a_search = shows_all_jobs(state) && !state.all_jobs.search().is_empty();
    state.open_job.is_some() || !state.marked.is_empty() || has_a_search
}

/// Holds if the operator may approve the current job, or one of the marked jobs.
pub fn can_approve(state: &State) -> bool {
    can_decide(state, Decision::Approve)
}

/// Holds if the operator may edit the open job's plan. A list lacks the plan's text.
pub fn can_edit(state: &State) -> bool {
    state.open_job.is_some() && can_decide(state, Decision::Edit)
}

/// Holds if the operator may retry the current job, or one of the marked jobs.
pub fn can_retry(state: &State) -> bool {
    can_decide(state, Decision::Retry)
}

/// Holds if the operator may retry the open job from its last changes.
pub fn can_continue(state: &State) -> bool {
    state.open_job.is_some() && can_decide(state, Decision::Continue)
}

/// Holds if the operator may have the current job's plan made again.
pub fn can_replan(state: &State) -> bool {
    can_decide(state, Decision::Replan)
}

/// Holds if the operator may move the current job's change onto today's base.
pub fn can_rebase(state: &State) -> bool {
    can_decide(state, Decision::Rebase)
}

/// Holds if the operator may post the current job's question.
pub fn can_ask(state: &State) -> bool {
    can_decide(state, Decision::Ask)
}

/// Holds if a stranger has answered the current job's question, and the operator may take that.
pub fn can_take_an_answer(state: &State) -> bool {
    let job = state.current_job();
    state.may_act() && job.is_some_and(|job| !job.offered_answers().is_empty())
}

/// Holds if the operator may make a plan of the current job's unfinished work.
pub fn can_propose(state: &State) -> bool {
    can_decide(state, Decision::Propose)
}

/// Holds if the operator may open a shell that holds the current job's changes.
pub fn can_open_shell(state: &State) -> bool {
    can_amend(state) || can_rebase(state)
}

/// Holds if the operator may change the files of the current job's change.
pub fn can_amend(state: &State) -> bool {
    can_decide(state, Decision::Amend)
}

/// Holds on the whole diff of a change that the operator may amend.
pub fn can_drop_from_diff(state: &State) -> bool {
    let open = state.open_job.as_ref();
    shows_a_diff(state) && state.may_act() && open.is_some_and(|open| open.has_a_cursor())
}

/// Holds on the findings of a review that the operator may edit. A second opinion is not posted.
pub fn can_change_findings(state: &State) -> bool {
    let is_a_review = state
        .current_job()
        .is_some_and(|job| job.job_kind() == JobKind::Review);
    let has_findings = state
        .open_detail()
        .is_some_and(|it| !it.findings.is_empty());
    state.tab() == Some(Tab::Review) && is_a_review && has_findings && can_edit(state)
}

/// Holds if the operator may discard the current job, or one of the marked jobs.
pub fn can_discard(state: &State) -> bool {
    can_decide(state, Decision::Discard)
}

/// Holds if the operator may kill the current job.
pub fn can_kill(state: &State) -> bool {
    can_decide(state, Decision::Kill)
}

/// Holds if the current job has a held write that the operator may answer.
pub fn can_answer(state: &State) -> bool {
    state.may_act() && state.current_job().is_some_and(|job| !job.held.is_empty())
}

/// Holds if the current job was denied a destination that the operator may allow.
pub fn can_allow(state: &State) -> bool {
    let job = state.current_job();
    state.may_act() && job.is_some_and(|job| !job.denied.is_empty())
}

/// Holds if a job is selected in a list, and the operator may decide on jobs.
pub fn can_mark(state: &State) -> bool {
    state.may_act() && state.job_list().is_some() && has_a_job(state)
}

/// Holds on a log or evidence of a job that has had several runs.
pub fn can_change_run(state: &State) -> bool {
    shows_a_log_or_evidence(state) && state.current_job().is_some_and(|job| job.run > 1)
}

/// Holds on a log or evidence of a run that has had several steps, or a service.
pub fn can_change_step(state: &State) -> bool {
    let open = state.open_job.as_ref();
    shows_a_log_or_evidence(state) && open.is_some_and(|open| open.logs().len() > 1)
}

/// Holds on a diff, if an earlier attempt had the same base.
pub fn can_compare_attempts(state: &State) -> bool {
    let detail = state.open_detail();
    shows_a_diff(state) && detail.is_some_and(|detail| detail.since_last.is_some())
}

/// Holds if the current tab has wrapping switched off.
pub fn is_unwrapped(state: &State) -> bool {
    let open = state.open_job.as_ref();
    open.is_some_and(|open| !open.content().pane.wraps())
}

/// Holds on a list of jobs, and on a tab.
pub fn can_search(state: &State) -> bool {
    state.job_list().is_some() || state.tab().is_some()
}

/// Holds on a tab, once there is text to search for.
pub fn is_searching_a_tab(state: &State) -> bool {
    state.tab().is_some() && !state.tab_search.is_empty()
}

/// Holds if the operator may act, and the selected repository is not paused.
pub fn can_pause_repo(state: &State) -> bool {
    state.may_act() && state.selected_repo().is_some_and(|repo| !repo.paused)
}

/// Holds if the operator may act, and the selected repository is paused.
pub fn can_resume_repo(state: &State) -> bool {
    state.may_act() && state.selected_repo().is_some_and(|repo| repo.paused)
}

/// Holds if the operator may act, and no job is open.
pub fn can_control_queue(state: &State) -> bool {
    state.may_act() && state.open_job.is_none()
}

/// Holds if the operator can control the queue, and it is running.
pub fn can_pause_queue(state: &State) -> bool {
    can_control_queue(state) && !state.is_paused_or_stopped()
}

/// Holds if the operator can control the queue, and it is paused or stopped.
pub fn can_resume_queue(state: &State) -> bool {
    can_control_queue(state) && state.is_paused_or_stopped()
}

fn can_decide(state: &State, decision: Decision) -> bool {
    let targets = state.targets(decision);
    state.may_act() && targets.iter().any(|job| job.allows(decision))
}

//! Handles keys and pasted text while an overlay is open.

use crossterm::event::{KeyCode, KeyEvent};

use super::{moving_on, reworking, search};
use crate::{
    areas::Areas,
    effect::{Effect, Signal},
    event::Notice,
    movement::move_within,
    request::{Order, Request},
    state::{
        State, TabContent, Target,
        overlay::{
            Choice, Dialog, Editor, KeyOutcome, Overlay, Picker, Prompt, PromptKind, confirm_allow,
            confirm_offered_answer, scroll_distance,
        },
    },
    text::visible,
};

/// Gives a key to the open overlay.
pub fn press(state: &mut State, key: KeyEvent) -> Option<Effect> {
    // The overlay is taken out of the state, and each case puts it back unless the key closes it.
    match state.overlay.take()? {
        Overlay::Text { title, mut pane } => {
            // Any key that does not scroll closes the window.
            pane.scroll(scroll_distance(key.code, page_rows(state))?);
            state.overlay = Some(Overlay::Text { title, pane });
            None
        }
        Overlay::Dialog(dialog) => press_in_dialog(state, dialog, key),
        Overlay::Editor(editor) => press_in_editor(state, editor, key),
        Overlay::Picker(picker) => press_in_picker(state, picker, key.code),
        Overlay::Prompt(prompt) => press_in_prompt(state, prompt, key),
    }
}

/// Puts pasted text in the field that has the focus. With no such field, the text is ignored.
pub fn paste(state: &mut State, text: &str) {
    let field = match &mut state.overlay {
        Some(Overlay::Dialog(dialog)) => dialog.field.as_mut(),
        Some(Overlay::Editor(editor)) => editor.focused_field(),
        Some(Overlay::Prompt(prompt)) => Some(&mut prompt.field),
        Some(Overlay::Text { .. } | Overlay::Picker(_)) | None => None,
    };
    let Some(field) = field else {
        let message = "Those keys came all at once, like pasted text, and were ignored.";
        state.notice = Some(Notice::Error(message.into()));
        return;
    };

    field.paste(text);
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        dialog.note_typing();
    }
    search_jobs_as_typed(state);
}

fn press_in_dialog(state: &mut State, mut dialog: Dialog, key: KeyEvent) -> Option<Effect> {
    match dialog.press(key) {
        KeyOutcome::StaysOpen => {
            state.overlay = Some(Overlay::Dialog(dialog));
            None
        }
        KeyOutcome::Cancelled => None,
        KeyOutcome::Confirmed(request) => {
            state.marked.clear();
            if let Request::Order(order, _) = &request {
                moving_on::pass_over(state, &order.settles());
                // These work on a repository, which can take a while.
                if matches!(
                    order,
                    Order::Rebase { .. }
                        | Order::BringUpToDate(_)
                        | Order::Propose(_)
                        | Order::Drop(..)
                ) {
                    state.notice = Some(Notice::Working);
                }
            }
            Some(request.into())
        }
    }
}

fn press_in_editor(state: &mut State, mut editor: Editor, key: KeyEvent) -> Option<Effect> {
    let effect = match editor.press(key) {
        KeyOutcome::StaysOpen => None,
        KeyOutcome::Cancelled => return None,
        KeyOutcome::Confirmed(request) => Some(request.into()),
    };
    // After a save too, the editor stays open until the daemon has accepted the edit.
    state.overlay = Some(Overlay::Editor(editor));
    effect
}

fn press_in_picker(state: &mut State, mut picker: Picker, key: KeyCode) -> Option<Effect> {
    match key {
        KeyCode::Enter => {
            let (_, choice) = picker.items.get(picker.row)?;
            choose(state, choice.clone())
        }
        KeyCode::Esc | KeyCode::Char('q') => None,
        _ => {
            let distance = scroll_distance(key, page_rows(state)).unwrap_or(0);
            picker.row = move_within(picker.row, distance, picker.items.len());
            state.overlay = Some(Overlay::Picker(picker));
            None
        }
    }
}

fn press_in_prompt(state: &mut State, mut prompt: Prompt, key: KeyEvent) -> Option<Effect> {
    match key.code {
        KeyCode::Enter => submit(state, prompt.kind, prompt.field.text()),
        // Submitting nothing clears a search.
        KeyCode::Esc => submit(state, prompt.kind, String::new()),
        _ => {
            prompt.field.press(key);
            state.overlay = Some(Overlay::Prompt(prompt));
            search_jobs_as_typed(state);
            None
        }
    }
}

fn search_jobs_as_typed(state: &mut State) {
    if let Some(Overlay::Prompt(prompt)) = &state.overlay
        && prompt.kind == PromptKind::SearchJobs
    {
        state.all_jobs.set_search(prompt.field.text());
    }
}

fn submit(state: &mut State, kind: PromptKind, text: String) -> Option<Effect> {
    match kind {
        PromptKind::SearchJobs => {
            state.all_jobs.set_search(text);
            None
        }
        PromptKind::SearchTab => search::search_tab(state, &text),
        PromptKind::Why => ask_why(state, &text),
    }
}

fn ask_why(state: &mut State, text: &str) -> Option<Effect> {
    if text.is_empty() {
        return None;
    }
    let Ok(number) = text.trim_start_matches('#').parse() else {
        state.notice = Some(Notice::Error(format!("{text} is not a number.")));
        return None;
    };

    let repo = state.selected_repo()?.name.clone();
    Some(Request::Why { repo, number }.into())
}

fn choose(state: &mut State, choice: Choice) -> Option<Effect> {
    match choice {
        Choice::File(offset) => {
            let TabContent { pane, feed } = state.open_job.as_mut()?.content_mut();
            feed.as_mut()?.go_to(Target::Line(offset), pane);
        }
        Choice::Filter(filter) => state.all_jobs.set_filter(filter),
        Choice::InboxFilter(filter) => state.inbox.set_filter(filter),
        Choice::InboxOrder(order) => state.inbox.set_order(order),
        Choice::Finding(change, work, number) => {
            state.overlay = reworking::change_finding(state, change, &work, number);
            if state.overlay.is_none() {
                let text = "The review has changed meanwhile. Look again.";
                state.notice = Some(Notice::Error(text.into()));
            }
        }
        Choice::Allow(destination) => {
            // The job may have changed while the picker was open.
            let job = state.current_job()?;
            if job.denied.contains(&destination) {
                state.overlay = Some(Overlay::Dialog(confirm_allow(job, destination)));
            }
        }
        Choice::Answer(id) => {
            // The answer may have been edited while the picker was open, and then has another id.
            let job = state.current_job()?;
            let answer = job.offered_answers().iter().find(|it| it.id == id)?;
            state.overlay = Some(Overlay::Dialog(confirm_offered_answer(job, answer)));
        }
        Choice::Copy(text) => {
            state.notice = Some(Notice::Info("Sent to the terminal's clipboard.".into()));
            return Some(Signal::Copy(visible(&text)).into());
        }
    }
    None
}

/// Returns how far a page key moves in a window, which is a little shorter than the main area.
fn page_rows(state: &State) -> isize {
    Areas::of(state).main.height.saturating_sub(4).max(1) as isize
}

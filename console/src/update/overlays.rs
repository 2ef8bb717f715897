//! What keys and pastes do while something is open over the screen.

use crossterm::event::{KeyCode, KeyEvent};

use super::{Effect, search};
use crate::{
    areas::Areas,
    open::Page,
    overlay::{Choice, Dialog, Overlay, Purpose, movement},
    request::Request,
    row::stepped,
    state::State,
    terminal::Signal,
    text::visible,
};

/// The overlay has been taken out of the state, and goes back unless the key closes it.
pub fn press(state: &mut State, mut overlay: Overlay, key: KeyEvent) -> Option<Effect> {
    let (page, mut effect) = (
        Areas::of(state).main.height.saturating_sub(4).max(1) as isize,
        None,
    );
    match (&mut overlay, key.code) {
        (Overlay::Dialog(dialog), _) => {
            if let Some(order) = dialog.press(key) {
                return order.inspect(|_| state.marked.clear()).map(Effect::Ask);
            }
        }
        (Overlay::Editor(editor), _) => match editor.press(key) {
            Some(None) => return None,
            saved => effect = saved.flatten().map(Effect::Ask),
        },
        (Overlay::Text { pane, .. }, code) => pane.scroll(movement(code, page)?),
        (Overlay::Picker(picker), KeyCode::Enter) => {
            return choose(state, picker.items.get(picker.row)?.1.clone());
        }
        (Overlay::Picker(_), KeyCode::Esc | KeyCode::Char('q')) => return None,
        (Overlay::Picker(picker), code) => {
            picker.row = stepped(
                picker.row,
                movement(code, page).unwrap_or(0),
                picker.items.len(),
            );
        }
        (Overlay::Prompt { purpose, field }, KeyCode::Enter) => {
            return answer(state, *purpose, field.text());
        }
        (Overlay::Prompt { purpose, .. }, KeyCode::Esc) => {
            return answer(state, *purpose, String::new());
        }
        (Overlay::Prompt { purpose, field }, _) => {
            field.press(key);
            if *purpose == Purpose::SearchJobs {
                search::jobs(state, field.text());
            }
        }
    }
    state.overlay = Some(overlay);
    effect
}

pub fn paste(state: &mut State, text: &str) {
    let field = match &mut state.overlay {
        Some(Overlay::Dialog(dialog)) => dialog.field.as_mut(),
        Some(Overlay::Editor(editor)) => editor.fields.get_mut(editor.focus),
        Some(Overlay::Prompt { field, .. }) => Some(field),
        _ => None,
    };
    match field {
        Some(field) => field.paste(text),
        None => {
            state.notice = Some(Err(
                "Those keys came all at once, like pasted text, and were ignored.".into(),
            ))
        }
    }
    if let Some(Overlay::Prompt {
        purpose: Purpose::SearchJobs,
        field,
    }) = &state.overlay
    {
        let text = field.text();
        search::jobs(state, text);
    }
}

fn answer(state: &mut State, purpose: Purpose, text: String) -> Option<Effect> {
    match (purpose, text.trim_start_matches('#').parse()) {
        (Purpose::SearchJobs, _) => search::jobs(state, text),
        (Purpose::SearchTab, _) => return search::start(state, &text),
        (Purpose::Why, Ok(number)) => {
            return Some(
                Request::Why {
                    repo: state.selected_repo()?.name.clone(),
                    number,
                }
                .into(),
            );
        }
        (Purpose::Why, Err(_)) => {
            state.notice = (!text.is_empty()).then(|| Err(format!("{text} is not a number.")))
        }
    }
    None
}

fn choose(state: &mut State, choice: Choice) -> Option<Effect> {
    match choice {
        Choice::File(offset) => {
            let Page { pane, feed } = state.open.as_mut()?.page_mut();
            feed.as_mut()?.go_to(offset, false, pane);
        }
        Choice::Filter(filter) => {
            state.all.filter = filter;
            state.all.start_over();
        }
        Choice::Allow(destination) => {
            let job = state
                .job()
                .filter(|job| job.denied.contains(&destination))?;
            state.overlay = Some(Overlay::Dialog(Dialog::allow(job, destination)));
        }
        Choice::Copy(text) => {
            state.notice = Some(Ok("Sent to the terminal's clipboard.".into()));
            return Some(Effect::Tell(Signal::Copy(visible(&text))));
        }
    }
    None
}

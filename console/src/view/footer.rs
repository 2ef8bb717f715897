//! Draws the bottom of every screen: the notice, and the hints for the keys that work now.

use std::collections::VecDeque;

use ratatui::{
    Frame,
    style::Stylize,
    text::{Line, Span},
    widgets::{Paragraph, Wrap},
};

use super::widgets::take_line;
use crate::{
    areas::Areas,
    commands,
    event::Notice,
    state::{
        State,
        overlay::{Focus, Overlay},
    },
    text::visible,
};

/// Draws the notice and the hint bar. Hints that do not fit are left out.
pub fn draw(frame: &mut Frame<'_>, areas: &Areas, state: &State) {
    let notice = match &state.notice {
        Some(notice @ (Notice::Info(_) | Notice::Working)) => visible(notice.text()).green(),
        Some(Notice::Error(text)) => format!("! {}", visible(text)).red(),
        None => Span::default(),
    };
    let notice = Paragraph::new(notice).wrap(Wrap { trim: true });
    frame.render_widget(notice, areas.notice);

    let mut hints: VecDeque<_> = match &state.overlay {
        Some(overlay) => overlay_hints(overlay).into(),
        None => commands::available(state)
            .filter_map(|command| Some(hint(command.label, command.hint?)))
            .collect(),
    };
    for row in areas.hints.rows() {
        frame.render_widget(take_line(&mut hints, row.width), row);
    }
}

fn overlay_hints(overlay: &Overlay) -> Vec<Line<'static>> {
    match overlay {
        Overlay::Text { .. } => vec![hint("j k", "scroll"), hint("esc", "close")],
        Overlay::Dialog(dialog) if dialog.confirms_from_field() => vec![
            hint(
                "enter",
                &format!("{} with this note", dialog.verb.to_lowercase()),
            ),
            hint("esc", "cancel"),
        ],
        Overlay::Dialog(dialog) if dialog.focus == Focus::Field => {
            vec![hint("enter", "go to the button"), hint("esc", "cancel")]
        }
        Overlay::Dialog(_) => vec![
            hint("tab", "choose"),
            hint("enter", "confirm the choice"),
            hint("esc", "cancel"),
        ],
        Overlay::Editor(_) => vec![
            hint("tab", "next field"),
            hint("ctrl-s", "save as a new plan"),
            hint("esc", "cancel"),
        ],
        Overlay::Picker(_) => vec![
            hint("j k", "move"),
            hint("enter", "choose"),
            hint("esc", "cancel"),
        ],
        Overlay::Prompt(_) => vec![hint("enter", "go"), hint("esc", "cancel")],
    }
}

fn hint(keys: &'static str, meaning: &str) -> Line<'static> {
    Line::from(vec![keys.bold().cyan(), format!(" {meaning}").into()])
}

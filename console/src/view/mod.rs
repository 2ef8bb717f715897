//! Draws the state. No colour carries a meaning that the text does not.

mod bars;
mod job;
mod list;
mod overlays;

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::{Style, Stylize},
    text::{Line as Row, Span},
};

use crate::{
    describe::{Line, Tone},
    state::State,
};

pub fn draw(frame: &mut Frame<'_>, state: &State) {
    let [header, body, notice, hints] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    bars::header(frame, header, state);
    match &state.open {
        Some(open) => job::draw(frame, body, open),
        None => list::draw(frame, body, state),
    }
    bars::notice(frame, notice, state);
    bars::hints(frame, hints, state);
    if let Some(dialog) = &state.dialog {
        overlays::dialog(frame, dialog);
    } else if state.help {
        overlays::help(frame);
    }
}

fn row(line: &Line) -> Row<'_> {
    let style = match line.tone {
        Tone::Plain | Tone::Quoted => Style::new(),
        Tone::Heading => Style::new().bold(),
        Tone::Caution => Style::new().yellow(),
        Tone::Added => Style::new().green(),
        Tone::Removed => Style::new().red(),
        Tone::Hunk => Style::new().cyan(),
    };
    Row::from(vec![line.tone.margin().dim(), Span::styled(line.text(), style)])
}

//! What is drawn over a screen: a dialog, or the help.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::{Line, Text},
    widgets::{Block, Clear, Padding},
};

use super::row;
use crate::{commands::COMMANDS, dialog::Dialog, pane::rows_of};

const WIDTH: u16 = 74;
/// The border and the padding, on both sides.
const FRAME: u16 = 4;

pub fn dialog(frame: &mut Frame<'_>, dialog: &Dialog) {
    let columns = WIDTH.min(frame.area().width).saturating_sub(FRAME);
    let rows: Vec<_> = dialog.lines.iter().flat_map(|line| rows_of(line, columns.into())).collect();
    let input_height = if dialog.input.is_some() { 3 } else { 0 };
    let inside = window(
        frame,
        format!(" {} job {}? ", dialog.verb(), dialog.job.id),
        rows.len() + usize::from(input_height) + 2,
    );
    let [text, input, gap, buttons] = Layout::vertical([
        Constraint::Fill(1),
        Constraint::Length(input_height),
        Constraint::Length(1),
        Constraint::Length(1),
    ])
    .areas(inside);
    frame.render_widget(rows.iter().map(row).collect::<Text<'_>>(), text);
    if rows.len() > text.height.into() {
        frame.render_widget("! Not all of this fits. The Plan tab has the rest.".yellow(), gap);
    }
    if let Some((question, area)) = &dialog.input {
        let block = Block::bordered().title(*question);
        frame.render_widget(area, block.inner(input));
        frame.render_widget(block, input);
    }
    let button = |name: &str, chosen| match chosen {
        true => format!("[> {name} <]").bold().reversed(),
        false => format!("[  {name}  ]").into(),
    };
    let choices =
        vec![button("Cancel", !dialog.confirming), "   ".into(), button(dialog.verb(), dialog.confirming)];
    frame.render_widget(Line::from(choices).centered(), buttons);
}

pub fn help(frame: &mut Frame<'_>) {
    let lines = COMMANDS
        .iter()
        .map(|command| Line::from(vec![format!("{:<9}", command.label).bold().cyan(), command.help.into()]));
    let inside = window(frame, " Keys ".into(), COMMANDS.len());
    frame.render_widget(lines.collect::<Text<'_>>(), inside);
}

/// Draws an empty window with room for this many rows, and returns its inside.
fn window(frame: &mut Frame<'_>, title: String, rows: usize) -> Rect {
    let height = u16::try_from(rows + 2).unwrap_or(u16::MAX);
    let area = frame.area().centered(Constraint::Max(WIDTH), Constraint::Max(height));
    let block = Block::bordered().title(title.bold()).padding(Padding::horizontal(1));
    let inside = block.inner(area);
    frame.render_widget(Clear, Rect { x: 0, width: frame.area().width, ..area });
    frame.render_widget(block, area);
    inside
}

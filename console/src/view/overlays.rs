//! What is drawn over a screen.

use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::{Line, Span},
    widgets::{Block, Clear, Paragraph, Wrap},
};

use super::{cell, pane, rows};
use crate::{
    areas::{Areas, FRAME},
    overlay::{Dialog, Editor, Field, Overlay},
    pane::Pane,
    state::State,
    text::visible,
};

pub fn draw(frame: &mut Frame<'_>, areas: &Areas, state: &State) {
    let mut window = |title: &str, pane: Option<&Pane>| {
        let more = pane
            .filter(|pane| !pane.is_at_end())
            .map(|_| " ! More below: down arrow ".yellow())
            .unwrap_or_default();
        frame.render_widget(
            Clear,
            Rect {
                x: 0,
                width: frame.area().width,
                ..areas.window
            },
        );
        frame.render_widget(
            Block::bordered()
                .title(format!(" {} ", visible(title)).bold())
                .title_bottom(more),
            areas.window,
        );
        pane.iter()
            .for_each(|text| pane::draw(frame, areas.overlay, text, ""));
    };
    match &state.overlay {
        None => {}
        Some(Overlay::Text { title, pane }) => window(title, Some(pane)),
        Some(Overlay::Dialog(asked)) => {
            window(
                &format!("{} {}?", asked.verb, asked.subject),
                Some(&asked.pane),
            );
            dialog(frame, areas, asked);
        }
        Some(Overlay::Editor(open)) => {
            window(&format!("Edit job {}", open.job), None);
            editor(frame, areas.overlay, open);
        }
        Some(Overlay::Picker(picker)) => {
            window(picker.title, None);
            rows(
                frame,
                areas.overlay,
                picker.items.len(),
                picker.row,
                |index| {
                    let (line, _) = &picker.items[index];
                    cell(
                        &format!(" {}", line.text().trim_start()),
                        areas.overlay.width.saturating_sub(1),
                    )
                    .style(pane::style(line.tone))
                    .into()
                },
            );
        }
        Some(Overlay::Prompt { field, .. }) => {
            let [label, input] =
                Layout::horizontal([Length(field.label.len() as u16 + 2), Fill(1)])
                    .areas(areas.notice);
            frame.render_widget(Clear, areas.notice);
            frame.render_widget(format!("{}:", field.label).bold(), label);
            frame.render_widget(&*field.area, input);
        }
    }
}

fn dialog(frame: &mut Frame<'_>, areas: &Areas, dialog: &Dialog) {
    let input = Length(if dialog.field.is_some() { 3 } else { 0 });
    let [_, input, stale, buttons] =
        Layout::vertical([Length(areas.overlay.height), input, Fill(1), Length(1)])
            .areas(areas.window.inner(FRAME));
    dialog
        .field
        .iter()
        .for_each(|field| boxed(frame, input, field, true));
    if let Some(why) = &dialog.stale {
        frame.render_widget(
            Paragraph::new(format!("! {}", visible(why)).red().bold()).wrap(Wrap { trim: true }),
            stale,
        );
    }
    let mut choices = vec![button("Cancel", !dialog.confirming)];
    choices.extend(
        dialog
            .stale
            .is_none()
            .then(|| ["   ".into(), button(dialog.verb, dialog.confirming)])
            .into_iter()
            .flatten(),
    );
    frame.render_widget(Line::from(choices).centered(), buttons);
}

fn editor(frame: &mut Frame<'_>, area: Rect, editor: &Editor) {
    let heights = editor.fields.iter().zip(2..).map(|(field, share)| {
        if field.has_lines {
            Fill(share)
        } else {
            Length(3)
        }
    });
    let parts = Layout::vertical(heights.chain([Length(1)])).split(area);
    editor
        .fields
        .iter()
        .enumerate()
        .for_each(|(index, field)| boxed(frame, parts[index], field, index == editor.focus));
    let last = match editor.leaving {
        true => "! Esc again drops your changes.".yellow(),
        false => button("Save as a new plan", editor.focus == editor.fields.len()),
    };
    frame.render_widget(Line::from(last).centered(), parts[editor.fields.len()]);
}

fn boxed(frame: &mut Frame<'_>, area: Rect, field: &Field, focused: bool) {
    let block = if focused {
        Block::bordered().title(format!("> {}", field.label).bold())
    } else {
        Block::bordered().title(field.label)
    };
    frame.render_widget(&*field.area, block.inner(area));
    frame.render_widget(block, area);
}

fn button(name: &str, chosen: bool) -> Span<'static> {
    if chosen {
        format!("[> {name} <]").bold().reversed()
    } else {
        format!("[  {name}  ]").into()
    }
}

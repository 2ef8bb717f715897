//! Draws the window or the prompt that is open over a screen.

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

use super::{
    pane,
    widgets::{cell, draw_list},
};
use crate::{
    areas::{Areas, FIELD_HEIGHT, WINDOW_MARGIN},
    state::{
        Pane,
        overlay::{Dialog, Editor, Field, Focus, Overlay, Picker},
    },
    text::visible,
};

/// Draws an overlay on top of what the frame already holds.
pub fn draw(frame: &mut Frame<'_>, areas: &Areas, overlay: &Overlay) {
    match overlay {
        Overlay::Text { title, pane } => draw_window(frame, areas, title, Some(pane)),
        Overlay::Dialog(dialog) => draw_dialog(frame, areas, dialog),
        Overlay::Editor(editor) => draw_editor(frame, areas, editor),
        Overlay::Picker(picker) => draw_picker(frame, areas, picker),
        Overlay::Prompt(prompt) => draw_prompt(frame, areas.notice, &prompt.field),
    }
}

/// Clears the window's rows from edge to edge, and draws its border and its text if it has any.
fn draw_window(frame: &mut Frame<'_>, areas: &Areas, title: &str, text: Option<&Pane>) {
    let whole_rows = Rect {
        x: 0,
        width: frame.area().width,
        ..areas.window
    };
    frame.render_widget(Clear, whole_rows);

    let more = match text {
        Some(pane) if !pane.is_at_end() => " ! More below: down arrow ".yellow(),
        _ => Span::default(),
    };
    let border = Block::bordered()
        .title(format!(" {} ", visible(title)).bold())
        .title_bottom(more);
    frame.render_widget(border, areas.window);

    if let Some(text) = text {
        pane::draw(frame, areas.window_content, text, "");
    }
}

fn draw_dialog(frame: &mut Frame<'_>, areas: &Areas, dialog: &Dialog) {
    let title = format!("{} {}?", dialog.verb, dialog.subject);
    draw_window(frame, areas, &title, Some(&dialog.pane));

    let [_, field_area, warning_area, button_area] = Layout::vertical([
        Length(areas.window_content.height),
        Length(FIELD_HEIGHT * u16::from(dialog.field.is_some())),
        Fill(1),
        Length(1),
    ])
    .areas(areas.window.inner(WINDOW_MARGIN));

    if let Some(field) = &dialog.field {
        draw_field(frame, field_area, field, true);
    }

    let mut buttons = Line::from(button("Cancel", dialog.focus == Focus::Cancel));
    if let Some(reason) = &dialog.stale_reason {
        let warning = format!("! {}", visible(reason)).red().bold();
        let warning = Paragraph::new(warning).wrap(Wrap { trim: true });
        frame.render_widget(warning, warning_area);
    } else {
        buttons.push_span("   ");
        buttons.push_span(button(dialog.verb, dialog.focus == Focus::Confirm));
    }
    frame.render_widget(buttons.centered(), button_area);
}

fn draw_editor(frame: &mut Frame<'_>, areas: &Areas, editor: &Editor) {
    let title = match editor.finding {
        Some(number) => format!("Reword finding {number} of job {}", editor.job),
        None => format!("Edit job {}", editor.job),
    };
    draw_window(frame, areas, &title, None);

    // A later field gets a larger share, so the pull request's text gets the most room.
    let mut heights = Vec::new();
    for (field, share) in editor.fields.iter().zip(2..) {
        if field.is_multiline {
            heights.push(Fill(share));
        } else {
            heights.push(Length(FIELD_HEIGHT));
        }
    }
    heights.push(Length(1));
    let parts = Layout::vertical(heights).split(areas.window_content);

    for (index, field) in editor.fields.iter().enumerate() {
        draw_field(frame, parts[index], field, index == editor.focus);
    }

    let footer = if editor.warned_of_loss {
        "! Esc again drops your changes.".yellow()
    } else {
        button("Save as a new plan", editor.save_has_focus())
    };
    frame.render_widget(Line::from(footer).centered(), parts[editor.fields.len()]);
}

fn draw_picker(frame: &mut Frame<'_>, areas: &Areas, picker: &Picker) {
    draw_window(frame, areas, picker.title, None);

    let area = areas.window_content;
    draw_list(frame, area, picker.items.len(), picker.row, |index| {
        let (line, _) = &picker.items[index];
        let text = format!(" {}", line.text().trim_start());
        let item = cell(&text, area.width.saturating_sub(1));
        item.style(pane::tone_style(line.tone)).into()
    });
}

fn draw_prompt(frame: &mut Frame<'_>, area: Rect, field: &Field) {
    let label_width = field.label.len() as u16 + 2;
    let [label_area, input_area] = Layout::horizontal([Length(label_width), Fill(1)]).areas(area);

    frame.render_widget(Clear, area);
    frame.render_widget(format!("{}:", field.label).bold(), label_area);
    frame.render_widget(&*field.text_area, input_area);
}

fn draw_field(frame: &mut Frame<'_>, area: Rect, field: &Field, has_focus: bool) {
    let border = if has_focus {
        Block::bordered().title(format!("> {}", field.label).bold())
    } else {
        Block::bordered().title(field.label)
    };
    frame.render_widget(&*field.text_area, border.inner(area));
    frame.render_widget(border, area);
}

fn button(label: &str, is_chosen: bool) -> Span<'static> {
    if is_chosen {
        format!("[> {label} <]").bold().reversed()
    } else {
        format!("[  {label}  ]").into()
    }
}

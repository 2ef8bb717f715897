//! A field to type text in.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::style::Style;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::text::is_unsafe;

/// A labelled text area. It never holds a character that could act in a terminal.
pub struct Field {
    pub label: &'static str,
    pub text_area: Box<TextArea<'static>>,
    pub is_multiline: bool,
}

impl Field {
    /// Makes a field that takes no line break, with the cursor after `text`.
    pub fn single_line(label: &'static str, text: &str) -> Self {
        Self::new(label, text, false)
    }

    /// Makes a field that takes line breaks and wraps, with the cursor after its first line.
    pub fn multiline(label: &'static str, text: &str) -> Self {
        Self::new(label, text, true)
    }

    fn new(label: &'static str, text: &str, is_multiline: bool) -> Self {
        let mut text_area = Box::<TextArea<'static>>::default();
        text_area.set_cursor_line_style(Style::new());
        text_area.set_wrap_mode(if is_multiline {
            WrapMode::WordOrGlyph
        } else {
            WrapMode::None
        });

        let mut field = Self {
            label,
            text_area,
            is_multiline,
        };
        field.paste(text);
        field.text_area.move_cursor(CursorMove::Top);
        field.text_area.move_cursor(CursorMove::End);
        field
    }

    /// Returns the text, without white space at either end.
    pub fn text(&self) -> String {
        self.text_area.lines().join("\n").trim().into()
    }

    /// Edits the text with a key. A key for an unsafe character does nothing.
    pub fn press(&mut self, key: KeyEvent) {
        if matches!(key.code, KeyCode::Char(c) if is_unsafe(c)) {
            return;
        }

        self.text_area.input(key);
        if !self.is_multiline && self.text_area.lines().len() > 1 {
            self.text_area.undo();
        }
    }

    /// Inserts text at the cursor. A character that the field does not take becomes a space.
    pub fn paste(&mut self, text: &str) {
        let is_refused = |c| match c {
            '\n' | '\t' => !self.is_multiline,
            _ => is_unsafe(c),
        };
        let text = text
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .replace(is_refused, " ");
        self.text_area.insert_str(text);
    }

    /// Shows the cursor if the field has the focus, and otherwise hides it.
    pub(super) fn set_focused(&mut self, focused: bool) {
        self.text_area.set_cursor_style(if focused {
            Style::new().reversed()
        } else {
            Style::new()
        });
    }
}

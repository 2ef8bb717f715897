//! What the terminal can show. Views draw with six of the basic colours, and this adapts the result.

use std::env;

use ratatui::{buffer::Buffer, style::Color};

/// The console's own signs, and what stands for each in ASCII.
const SIGNS: [(char, char); 10] = [
    ('│', '|'),
    ('─', '-'),
    ('┌', '+'),
    ('┐', '+'),
    ('└', '+'),
    ('┘', '+'),
    ('…', '~'),
    ('→', '>'),
    ('↪', '>'),
    ('·', '-'),
];

#[derive(Clone, Copy, Default)]
pub struct Look {
    pub ascii: bool,
    pub light: bool,
    pub colourless: bool,
}

impl Look {
    pub fn from_env() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        // SSH often passes on no locale, and terminals that lack UTF-8 are rare.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(variable);
        Self {
            ascii: locale
                .is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8")),
            light: variable("COLORFGBG")
                .is_some_and(|colours| colours.ends_with(";7") || colours.ends_with(";15")),
            colourless: variable("NO_COLOR").is_some(),
        }
    }

    pub(crate) fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            cell.fg = match cell.fg {
                _ if self.colourless => Color::Reset,
                Color::Yellow if self.light => Color::Magenta,
                Color::Cyan if self.light => Color::Blue,
                colour => colour,
            };
            if self.ascii && !cell.symbol().is_ascii() {
                let sign = SIGNS
                    .iter()
                    .find(|(sign, _)| cell.symbol().starts_with(*sign));
                cell.set_char(sign.map_or('?', |(_, plain)| *plain));
            }
        }
    }
}

/// For text that is read to be judged, where a `?` would hide what is there.
pub fn spelled_out(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_ascii() {
                c.into()
            } else {
                format!("<U+{:04X}>", u32::from(c))
            }
        })
        .collect()
}

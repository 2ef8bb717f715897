//! Adapts a drawn frame to what the terminal can show.

use std::env;

use ratatui::{buffer::Buffer, style::Color};

/// The console's own symbols, each with the ASCII character that stands in for it.
const ASCII_SYMBOLS: [(char, char); 18] = [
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
    ('▁', '_'),
    ('▂', '_'),
    ('▃', '_'),
    ('▄', '='),
    ('▅', '='),
    ('▆', '='),
    ('▇', '#'),
    ('█', '#'),
];

/// What the terminal can show. The default is UTF-8 and colours on a dark background.
#[derive(Clone, Copy, Default)]
pub struct Look {
    /// The terminal lacks UTF-8, so only ASCII is drawn.
    pub ascii: bool,
    /// The background is light, so darker colours replace yellow and cyan.
    pub light: bool,
    /// No colour is used. Bold, dim and reversed text remain.
    pub colourless: bool,
}

impl Look {
    /// Reads the look from the locale, `COLORFGBG` and `NO_COLOR`.
    pub fn from_env() -> Self {
        // SSH often passes on no locale, and few terminals lack UTF-8. So no locale means UTF-8.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(variable);
        Self {
            ascii: locale.is_some_and(|locale| !is_utf8(&locale)),
            light: variable("COLORFGBG").is_some_and(|colours| has_light_background(&colours)),
            colourless: variable("NO_COLOR").is_some(),
        }
    }

    /// Changes the colours and symbols of a frame. Views draw with six of the basic colours.
    pub(crate) fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            cell.fg = self.adapt_colour(cell.fg);
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(ascii_stand_in(cell.symbol()));
            }
        }
    }

    fn adapt_colour(self, colour: Color) -> Color {
        match colour {
            _ if self.colourless => Color::Reset,
            Color::Yellow if self.light => Color::Magenta,
            Color::Cyan if self.light => Color::Blue,
            _ => colour,
        }
    }
}

/// Reads an environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_utf8(locale: &str) -> bool {
    locale.to_lowercase().replace('-', "").contains("utf8")
}

/// Reads `COLORFGBG`, which ends with the background's colour. 7 and 15 are the two whites.
fn has_light_background(colours: &str) -> bool {
    colours.ends_with(";7") || colours.ends_with(";15")
}

fn ascii_stand_in(symbol: &str) -> char {
    ASCII_SYMBOLS
        .iter()
        .find(|(known, _)| symbol.starts_with(*known))
        .map_or('?', |(_, stand_in)| *stand_in)
}

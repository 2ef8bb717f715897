//! Spells out the characters that could act in a terminal or hide from a reader.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::columns::char_width;

/// The most combining marks that one letter may carry. No language needs more.
const MAX_MARKS: usize = 3;
/// The `A` of the 26 letters that flags are made of.
const FIRST_FLAG_LETTER: char = '\u{1f1e6}';

/// Makes text safe to print on one line. A line feed is spelled out too, and a tab becomes spaces.
pub fn visible(text: &str) -> String {
    escape(text, MAX_MARKS)
}

/// Makes text safe to print, and keeps its line breaks.
pub fn visible_lines(text: &str) -> String {
    text.replace("\r\n", "\n")
        .split('\n')
        .map(visible)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Makes a line of code safe to print.
///
/// Unlike [`visible`], it spells out every combining mark. In code, even an accent can hide
/// something.
pub(crate) fn visible_code(text: &str) -> String {
    escape(text, 0)
}

/// Spells out every character outside ASCII, for a terminal that cannot show them.
///
/// This is for text that is read to be judged, where a `?` would hide what is there.
pub(crate) fn ascii_only(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii() {
            shown.push(c);
        } else {
            shown += &code_point(c);
        }
    }
    shown
}

/// Decodes bytes as UTF-8, and spells out invalid bytes like `\xff`.
///
/// The result is not yet safe for a terminal. Pass it to [`visible`] or [`visible_lines`].
pub fn decoded(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Returns whether a character is a control, reorders text, or takes no room.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            // The soft hyphen, the grapheme joiner and the byte order mark.
            '\u{ad}' | '\u{34f}' | '\u{feff}'
            // Characters of no width, separators, and controls of direction.
            | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            // Hangul fillers.
            | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}'
            // Variation selectors and tags. The two selectors for emoji are allowed.
            | '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0d}' | '\u{e0000}'..='\u{e0fff}'
            // Signs that join the character after them.
            | '\u{600}'..='\u{605}' | '\u{6dd}' | '\u{70f}' | '\u{890}' | '\u{891}'
            | '\u{8e2}' | '\u{d4e}' | '\u{110bd}' | '\u{110cd}'
            // Khmer's inherent vowels, and the half-width sound marks of katakana.
            | '\u{17b4}' | '\u{17b5}' | '\u{ff9e}' | '\u{ff9f}'
            // Reserved characters, and the controls for annotations.
            | '\u{fff0}'..='\u{fffb}'
            // The format controls of hieroglyphs, shorthand and music.
            | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        )
}

fn escape(text: &str, max_marks: usize) -> String {
    let is_printable_ascii = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable_ascii {
        return text.into();
    }

    let mut shown = String::with_capacity(text.len());
    for cluster in text.graphemes(true) {
        if let Some(country) = country_of_flag(cluster) {
            shown += &format!("<{country}>");
            continue;
        }

        let is_usual = is_usual_cluster(cluster, max_marks);
        for (index, c) in cluster.char_indices() {
            let stands_alone = c.is_ascii() || (index == 0 && char_width(c) > 0);
            match c {
                '\t' => shown += "    ",
                '\0'..='\x1f' | '\x7f' => shown.extend(caret_notation(c)),
                _ if !is_unsafe(c) && (is_usual || stands_alone) => shown.push(c),
                _ => shown += &code_point(c),
            }
        }
    }
    shown
}

/// Returns whether a grapheme cluster can be shown as it is.
///
/// Programs disagree on the width of an unusual cluster. If Cordon counted one as narrower than
/// the terminal does, the text after it would be pushed off the screen.
fn is_usual_cluster(cluster: &str, max_marks: usize) -> bool {
    let width = cluster.width();
    let sum_of_widths: usize = cluster.chars().map(char_width).sum();
    width > 0
        && width == sum_of_widths
        && cluster.chars().count() <= 1 + max_marks
        && !cluster.starts_with(is_unsafe)
}

/// Returns the letters of a flag, such as `DE`, or of half a flag.
///
/// Terminals draw a flag in one, two or four columns, so no count of its width is right for all.
fn country_of_flag(cluster: &str) -> Option<String> {
    let letter = |c: char| {
        let offset = u32::from(c).checked_sub(u32::from(FIRST_FLAG_LETTER))?;
        ('A'..='Z').nth(offset as usize)
    };
    cluster.chars().map(letter).collect()
}

/// Names an ASCII control as terminals do, such as `^[` for an escape.
fn caret_notation(control: char) -> [char; 2] {
    ['^', char::from(control as u8 ^ 0x40)]
}

fn code_point(c: char) -> String {
    format!("<U+{:04X}>", u32::from(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_act_or_hide_is_spelled_out() {
        assert_eq!(
            visible("\x1b]0;a\x07\u{9b}2J\u{202e}b\r\né"),
            "^[]0;a^G<U+009B>2J<U+202E>b^M^Jé"
        );
    }

    #[test]
    fn all_that_unicode_calls_ignorable_is_spelled_out() {
        let ignorable =
            regex::Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}--[\x{FE0E}\x{FE0F}]]").unwrap();
        let all: String = ('\0'..=char::MAX).collect();

        let missed = ignorable
            .find_iter(&all)
            .find(|found| !found.as_str().starts_with(is_unsafe));
        assert_eq!(missed, None);
    }

    #[test]
    fn a_flag_is_shown_as_its_letters() {
        assert_eq!(visible("🇩🇪🇯🇵 \u{1f1fa} 🐛"), "<DE><JP> <U> 🐛");
    }

    #[test]
    fn accents_stay_in_prose_and_piles_of_them_do_not() {
        assert_eq!(visible("e\u{301} हिंदी"), "e\u{301} हिंदी");
        assert_eq!(visible_code("e\u{301}é"), "e<U+0301>é");
        assert_eq!(
            visible(&format!("a{}", "\u{301}".repeat(4))),
            format!("a{}", "<U+0301>".repeat(4))
        );
    }
}

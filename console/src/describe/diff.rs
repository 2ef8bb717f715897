//! A patch, as lines with tones.

use super::{Line, Tone};

pub fn diff(patch: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    let (mut in_header, mut in_binary) = (false, false);
    // A carriage return is part of the change, so lines are split at line feeds alone.
    for text in patch.split_terminator('\n') {
        let tone = match text.as_bytes() {
            _ if text.starts_with("diff --git ") => {
                (in_header, in_binary) = (true, false);
                lines.push(Line::new(Tone::Plain, ""));
                Tone::Heading
            }
            _ if in_binary => continue,
            b"GIT binary patch" => {
                in_binary = true;
                lines.push(Line::new(Tone::Caution, "! A binary file. Its content is not shown."));
                continue;
            }
            [b'@', ..] => {
                in_header = false;
                Tone::Hunk
            }
            [b'+' | b'-', ..] if in_header => continue,
            [b'+', ..] => Tone::Added,
            [b'-', ..] => Tone::Removed,
            _ => Tone::Plain,
        };
        lines.push(Line::new(tone, text));
    }
    lines
}

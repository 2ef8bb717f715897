//! Draws a pane's rows, and marks search matches and a diff's changed words.

use std::ops::Range;

use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    text::{Line, Span},
};

use super::changed_words::changed_words;
use crate::{
    describe::Tone,
    state::{Pane, Row},
    text::fit,
};

/// Draws the rows that are in sight. Matches of `search`, which is in lower case, are marked.
pub fn draw(frame: &mut Frame<'_>, area: Rect, pane: &Pane, search: &str) {
    for (row, area) in pane.visible_rows().zip(area.rows()) {
        frame.render_widget(styled_row(pane, &row, search, area.width), area);
    }
}

/// Returns the style in which the console draws a tone.
pub fn tone_style(tone: Tone) -> Style {
    match tone {
        Tone::Plain | Tone::Quoted => Style::new(),
        Tone::Faint => Style::new().dim(),
        Tone::Heading | Tone::File => Style::new().bold(),
        Tone::Caution => Style::new().yellow(),
        Tone::Added => Style::new().green(),
        Tone::Removed => Style::new().red(),
        Tone::Good => Style::new().green().bold(),
        Tone::Bad => Style::new().red().bold(),
        Tone::Hunk => Style::new().cyan(),
    }
}

fn styled_row<'a>(pane: &'a Pane, row: &Row, search: &str, width: u16) -> Line<'a> {
    let line = &pane.lines()[row.line];
    let matches = matches_in(line.text(), search);
    let changes = changed_words(pane.lines(), row.line).unwrap_or_default();
    let match_style = if pane.current_match == Some(row.line) {
        Style::new().yellow().reversed().bold()
    } else {
        Style::new().yellow().underlined()
    };

    let mut styled = Line::from(line.margin(row.is_first).dim());
    for piece in split_at_edges(&row.bytes, matches.iter().chain(&changes)) {
        let holds_piece = |range: &Range<usize>| range.contains(&piece.start);
        let style = if matches.iter().any(holds_piece) {
            match_style
        } else if changes.iter().any(holds_piece) {
            tone_style(line.tone).reversed()
        } else {
            tone_style(line.tone)
        };

        let text = &line.text()[piece];
        if pane.wraps() {
            styled.push_span(Span::styled(text, style));
        } else {
            let room = usize::from(width).saturating_sub(styled.width());
            styled.push_span(Span::styled(fit(text, room), style));
        }
    }

    if line.tone == Tone::File {
        styled.underlined()
    } else {
        styled
    }
}

fn matches_in(text: &str, search: &str) -> Vec<Range<usize>> {
    if search.is_empty() {
        return Vec::new();
    }
    text.to_ascii_lowercase()
        .match_indices(search)
        .map(|(start, found)| start..start + found.len())
        .collect()
}

/// Splits a row wherever a mark starts or ends, so that each piece has one style.
fn split_at_edges<'a>(
    row: &Range<usize>,
    marks: impl Iterator<Item = &'a Range<usize>>,
) -> Vec<Range<usize>> {
    let mut edges: Vec<_> = marks
        .flat_map(|mark| [mark.start, mark.end])
        .filter(|edge| row.contains(edge))
        .chain([row.start, row.end])
        .collect();
    edges.sort_unstable();
    edges.dedup();
    edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

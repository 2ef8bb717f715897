//! A pane's rows, with changed words and matches marked.

use std::{collections::VecDeque, ops::Range};

use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    text::{Line as Drawn, Span},
};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::{
    describe::{Line, Tone},
    pane::Pane,
    text::fit,
};

/// Longer lines, and longer runs of changed lines, are not compared.
const MAX_COMPARED: usize = 600;
const MAX_RUN: usize = 40;

pub fn draw(frame: &mut Frame<'_>, area: Rect, pane: &Pane, sought: &str) {
    for (row, area) in pane.shown().zip(area.rows()) {
        let (line, base) = (&pane.lines()[row.line], style(pane.lines()[row.line].tone));
        let changed = changed_words(pane.lines(), row.line).unwrap_or_default();
        let folded = if sought.is_empty() {
            String::new()
        } else {
            line.text().to_ascii_lowercase()
        };
        let matches: Vec<_> = folded
            .match_indices(sought)
            .map(|(at, text)| at..at + text.len())
            .collect();

        let edges = changed
            .iter()
            .chain(&matches)
            .flat_map(|range| [range.start, range.end]);
        let mut edges: Vec<_> = edges
            .filter(|edge| row.bytes.contains(edge))
            .chain([row.bytes.start, row.bytes.end])
            .collect();
        edges.sort_unstable();
        let mut drawn = Drawn::from(line.margin(row.is_first).dim());
        for pair in edges.windows(2).filter(|pair| pair[0] < pair[1]) {
            let within =
                |ranges: &[Range<usize>]| ranges.iter().any(|range| range.contains(&pair[0]));
            let style = match (within(&matches), within(&changed)) {
                (true, _) if pane.hit == Some(row.line) => Style::new().yellow().reversed().bold(),
                (true, _) => Style::new().yellow().underlined(),
                (_, true) => base.reversed(),
                _ => base,
            };
            let (text, room) = (
                &line.text()[pair[0]..pair[1]],
                usize::from(area.width).saturating_sub(drawn.width()),
            );
            drawn.push_span(if pane.unwrapped.is_some() {
                Span::styled(fit(text, room), style)
            } else {
                Span::styled(text, style)
            });
        }
        frame.render_widget(
            if line.tone == Tone::File {
                drawn.underlined()
            } else {
                drawn
            },
            area,
        );
    }
}

pub fn style(tone: Tone) -> Style {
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

/// Compares a line with the one at the same place in the run that it replaces, or that replaces it.
fn changed_words(lines: &VecDeque<Line>, index: usize) -> Option<Vec<Range<usize>>> {
    let has = |tone| move |index: &usize| lines.get(*index).is_some_and(|line| line.tone == tone);
    let back = |from: usize, tone| (0..from).rev().take(MAX_RUN).take_while(has(tone)).count();
    let twin = match lines[index].tone {
        Tone::Removed => {
            let added = (index..)
                .take(MAX_RUN)
                .find(|index| !has(Tone::Removed)(index))?;
            Some(added + back(index, Tone::Removed))
                .filter(|twin| (added..=*twin).all(|index| has(Tone::Added)(&index)))?
        }
        Tone::Added => {
            let place = back(index, Tone::Added);
            index - Some(back(index - place, Tone::Removed)).filter(|removed| *removed > place)?
        }
        _ => return None,
    };
    let [own, other] = [index, twin].map(|index| {
        lines[index]
            .text()
            .get(1..)
            .filter(|text| text.len() <= MAX_COMPARED)
            .map(words)
    });
    let (own, other) = (own?, other?);
    let offset = |word: usize| 1 + own[..word].iter().map(|word| word.len()).sum::<usize>();
    let operations = capture_diff_slices(Algorithm::Myers, &own, &other)
        .into_iter()
        .filter(|operation| operation.tag() != DiffTag::Equal);
    let changed: Vec<_> = operations
        .map(|operation| offset(operation.old_range().start)..offset(operation.old_range().end))
        .collect();
    // Where nearly all differs, marks only get in the way.
    (changed.iter().map(Range::len).sum::<usize>() * 4 <= offset(own.len()) * 3).then_some(changed)
}

fn words(text: &str) -> Vec<&str> {
    let is_wordy = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    text.as_bytes()
        .chunk_by(|one, next| is_wordy(one) && is_wordy(next))
        .filter_map(|word| str::from_utf8(word).ok())
        .collect()
}

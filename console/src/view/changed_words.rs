//! Finds the words that differ between a removed line of a diff and the line that replaces it.

use std::{collections::VecDeque, ops::Range};

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::describe::{Line, Tone};

/// Longer lines are not compared.
const MAX_LINE_BYTES: usize = 600;
/// How far to look through a block of removed or added lines.
const MAX_BLOCK_LINES: usize = 40;
/// The length of the `+` or `-` that starts a changed line.
const SIGN_BYTES: usize = 1;

/// Returns the byte ranges in which the line at `index` differs from its counterpart.
///
/// Returns `None` if it has no counterpart, or if so much differs that marks would not help.
pub fn changed_words(lines: &VecDeque<Line>, index: usize) -> Option<Vec<Range<usize>>> {
    let counterpart = counterpart(lines, index)?;
    let own = words(&lines[index])?;
    let other = words(&lines[counterpart])?;

    let offset_of = |word: usize| SIGN_BYTES + own[..word].iter().map(|w| w.len()).sum::<usize>();
    let changed: Vec<_> = capture_diff_slices(Algorithm::Myers, &own, &other)
        .into_iter()
        .filter(|operation| operation.tag() != DiffTag::Equal)
        .map(|operation| operation.old_range())
        .map(|words| offset_of(words.start)..offset_of(words.end))
        .collect();

    let changed_bytes: usize = changed.iter().map(Range::len).sum();
    let line_bytes = offset_of(own.len());
    let is_mostly_changed = changed_bytes * 4 > line_bytes * 3;
    (!is_mostly_changed).then_some(changed)
}

/// Pairs each line of a removed block with the line at the same place in the added block after it.
fn counterpart(lines: &VecDeque<Line>, index: usize) -> Option<usize> {
    let has_tone = |index: usize, tone| lines.get(index).is_some_and(|line| line.tone == tone);
    let count_above = |index: usize, tone| {
        let above = (0..index).rev().take(MAX_BLOCK_LINES);
        above.take_while(|&index| has_tone(index, tone)).count()
    };

    match lines[index].tone {
        Tone::Removed => {
            let place = count_above(index, Tone::Removed);
            let first_added =
                (index..index + MAX_BLOCK_LINES).find(|&index| !has_tone(index, Tone::Removed))?;
            let counterpart = first_added + place;
            let is_in_block = (first_added..=counterpart).all(|index| has_tone(index, Tone::Added));
            is_in_block.then_some(counterpart)
        }
        Tone::Added => {
            let place = count_above(index, Tone::Added);
            let removed_lines = count_above(index - place, Tone::Removed);
            (place < removed_lines).then(|| index - removed_lines)
        }
        _ => None,
    }
}

/// Splits a changed line into words and single other characters. Returns `None` if it is too long.
fn words(line: &Line) -> Option<Vec<&str>> {
    let code = line.text().get(SIGN_BYTES..)?;
    if code.len() > MAX_LINE_BYTES {
        return None;
    }

    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let words = code
        .as_bytes()
        .chunk_by(|byte, next| is_in_word(byte) && is_in_word(next))
        .filter_map(|word| str::from_utf8(word).ok());
    Some(words.collect())
}

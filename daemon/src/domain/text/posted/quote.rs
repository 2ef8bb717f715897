//! Sets a worker's Markdown apart from Cordon's own words, as a block quote.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    edit::{Edit, apply, pattern},
    outline::Outline,
};

/// A line that a bot would take for a command, such as `/approve`.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*(/)[A-Za-z][\w-]*(\s|$)"));

static TAB_IN_A_MARGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ >*+0-9.)-]*\t"));

/// Returns a quote for a comment, with a `>` before each line.
///
/// A fenced code block stands between two quotes. A forge can then apply a `suggestion` block.
pub(super) fn with_marks(markdown: &str) -> String {
    let outline = Outline::of(markdown);
    let mut parts = Vec::new();
    let mut done = 0;

    for block in &outline.blocks {
        if outline.stands_alone(block) {
            parts.push(mark_each_line(&markdown[done..block.bytes.start]));
            parts.push(markdown[block.bytes.clone()].trim_end().to_owned());
            done = block.bytes.end;
        }
    }
    parts.push(mark_each_line(&markdown[done..]));

    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// Returns a quote for a pull request's text, whose lines start as they were written.
///
/// A check that looks for `- [x]` at the start of a line then finds it. `markdown` must have been
/// defused, so that it cannot end the quote.
pub(super) fn with_tags(markdown: &str) -> String {
    format!("<blockquote>\n\n{markdown}\n\n</blockquote>")
}

/// Puts a backslash before each line that a bot would obey. The line looks the same.
pub(super) fn without_commands(markdown: &str) -> String {
    let prose = Outline::of(markdown).prose;
    let slashes = COMMAND
        .captures_iter(&prose)
        .filter_map(|command| command.get(1));
    let edits = slashes.map(|slash| Edit::insert(slash.start(), "\\"));
    apply(markdown, edits.collect())
}

/// Closes a code block that is left open, which would otherwise swallow the words after it.
pub(super) fn with_fences_closed(markdown: &str) -> String {
    let outline = Outline::of(markdown);
    let last_block = outline.blocks.last();
    let Some(block) = last_block.filter(|block| outline.is_left_open(block)) else {
        return markdown.into();
    };

    let fence = outline.fence(block);
    let mut edits = vec![Edit::insert(markdown.len(), format!("\n{fence}"))];
    // Nobody should be offered to apply a suggestion that was cut short.
    let info = block.info.as_deref().unwrap_or_default();
    if info.starts_with("suggestion") {
        edits.push(Edit::insert(block.bytes.start + fence.len(), "text "));
    }
    apply(markdown, edits)
}

/// Returns `text` without the blank lines at its start and the white space at its end.
pub(super) fn trim_blank_lines(text: &str) -> &str {
    let margin = &text[..text.len() - text.trim_start().len()];
    let first_line = margin.rfind('\n').map_or(0, |line_feed| line_feed + 1);
    text[first_line..].trim_end()
}

fn mark_each_line(markdown: &str) -> String {
    // A tab reaches to the next multiple of four columns, so only four more columns keep its width.
    let mark = if TAB_IN_A_MARGIN.is_match(&Outline::of(markdown).prose) {
        "  > "
    } else {
        "> "
    };

    let lines = trim_blank_lines(markdown).lines().map(|line| match line {
        "" => mark.trim_end().to_owned(),
        line => format!("{mark}{line}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

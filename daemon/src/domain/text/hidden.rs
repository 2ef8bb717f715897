//! Removes from an issue the comments that the person who labelled it could not see.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::untrusted::Untrusted;

/// Drops HTML comments, and what follows the backticks of a code block unless it is one word.
pub fn visible_text(markdown: &Untrusted) -> Untrusted {
    let text = markdown.raw();
    let mut hidden: Vec<Range<usize>> = Vec::new();
    let mut open = None;
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                comments_in(text, range, &mut open, &mut hidden)
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info)))
                if open.is_none() && !is_a_language(&info) =>
            {
                let line = text[range.clone()].lines().next().unwrap_or_default();
                let info = line.trim_start().trim_start_matches(['`', '~']);
                hidden.push(range.start + line.len() - info.len()..range.start + line.len());
            }
            _ => {}
        }
    }
    // A comment that is never closed hides the rest of the page.
    hidden.push(open.unwrap_or(text.len())..text.len());

    let mut visible = String::new();
    let mut from = 0;
    for range in hidden {
        visible.push_str(&text[from..range.start.max(from)]);
        from = range.end;
    }
    visible_line(&visible.into())
}

/// Drops Unicode's tag characters, which spell ASCII that a model reads and no page shows.
pub fn visible_line(text: &Untrusted) -> Untrusted {
    text.raw()
        .replace(|c| ('\u{e0000}'..='\u{e007f}').contains(&c), "")
        .into()
}

/// Outside HTML a page escapes both marks, so they open and close nothing there.
fn comments_in(
    text: &str,
    mut html: Range<usize>,
    open: &mut Option<usize>,
    hidden: &mut Vec<Range<usize>>,
) {
    while let Some(offset) = text[html.clone()].find(if open.is_some() { "-->" } else { "<!--" }) {
        let at = html.start + offset;
        match open.take() {
            Some(start) => hidden.push(start..at + 3),
            None => *open = Some(at),
        }
        // `<!-->` is a whole comment.
        html.start = at + 2;
    }
}

fn is_a_language(info: &str) -> bool {
    info.len() <= 20
        && info
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+#-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_page_hides_is_removed() {
        for (text, visible) in [
            ("a <!-- b --> c", "a  c"),
            ("a\n<!--\nb\n\n```\nc\n```\n-->\nd", "a\n\nd"),
            ("a\n\n<!-- never closed\n\nb", "a\n\n"),
            ("type <!-- to start one", "type <!-- to start one"),
            ("`<!-- a -->` <!-- b -->", "`<!-- a -->` "),
            ("```html\n<!-- a -->\n```", "```html\n<!-- a -->\n```"),
            ("<div>\n`<!-- a -->`\n</div>", "<div>\n``\n</div>"),
            ("a|b\n-|-\n`|<!-- c -->`", "a|b\n-|-\n`|`"),
            ("<div><!--\n\n--> a", "<div>"),
            ("``` <!-- a -->\nb\n```", "```\nb\n```"),
            ("Do \\<!-- not --> go", "Do \\<!-- not --> go"),
            ("<!--> a <!-- b --> c", " a  c"),
            ("a\u{e0068}\u{e0069}", "a"),
        ] {
            assert_eq!(visible_text(&text.into()).raw(), visible, "{text:?}");
        }
    }
}

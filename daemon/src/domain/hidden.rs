//! Removes from an issue the comments that the person who labelled it could not see.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::request::Untrusted;

/// Drops HTML comments, except in code, where a page shows them. Also drops Unicode's tag
/// characters, which spell ASCII that a model reads and no page shows.
pub fn visible_text(markdown: &Untrusted) -> Untrusted {
    let text = markdown.raw();
    let (mut code, mut html) = (Vec::new(), Vec::new());
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => code.push(range),
            Event::Start(Tag::HtmlBlock) => html.push(range),
            _ => {}
        }
    }
    let within = |ranges: &[Range<usize>], at: usize| {
        ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.contains(&at))
    };

    let mut visible = String::new();
    let mut from = 0;
    for (start, _) in text.match_indices("<!--") {
        if start < from || within(&code, start) {
            continue;
        }
        let end = match text[start + 4..].find("-->") {
            Some(length) => start + 4 + length + 3,
            // In a block of HTML, a comment that is never closed hides the rest of the page.
            None if within(&html, start) => text.len(),
            None => continue,
        };
        visible.push_str(&text[from..start]);
        from = end;
    }
    visible.push_str(&text[from..]);
    visible.retain(|c| !('\u{e0000}'..='\u{e007f}').contains(&c));
    visible.into()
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
            ("a\u{e0068}\u{e0069}", "a"),
        ] {
            assert_eq!(visible_text(&text.into()).raw(), visible, "{text:?}");
        }
    }
}

//! Shows the Markdown of a post as a reader of the forge gets it.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const MARKER: &str = "<!-- cordon:";
const QUOTE_START: &str = "<blockquote>\n";
const QUOTE_END: &str = "</blockquote>";

/// Returns `markdown` with its entities and escapes decoded, and without Cordon's own HTML.
///
/// All other markup stays. So the operator also sees what a page hides, such as a link's address.
pub(super) fn as_read(markdown: &str) -> String {
    let mut reader = Reader {
        markdown,
        shown: String::new(),
        done: 0,
        quote: None,
    };
    let mut is_in_a_code_block = false;

    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES;
    for (event, bytes) in Parser::new_ext(markdown, options).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_a_code_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_a_code_block = false,
            // An entity can stand for a line feed, which a page shows as a space.
            Event::Text(text) if !is_in_a_code_block => {
                reader.replace(bytes, &text.replace(['\n', '\r'], " "));
            }
            // A plan of an earlier release has these tags around some code.
            Event::InlineHtml(tag) if matches!(&*tag, "<code>" | "</code>") => {
                reader.replace(bytes, "`");
            }
            Event::Html(line) if line.starts_with(MARKER) => reader.replace(bytes, ""),
            Event::Html(line) if &*line == QUOTE_START => {
                reader.replace(bytes, "");
                reader.quote = Some(reader.shown.len());
            }
            Event::Html(line) if line.trim_end() == QUOTE_END => {
                reader.replace(bytes, "");
                reader.end_quote();
            }
            _ => {}
        }
    }
    reader.shown + &markdown[reader.done..]
}

/// Returns a post without the hidden last line by which Cordon knows it. The daemon adds that again.
pub(crate) fn without_marker(post: &str) -> &str {
    match post.trim_end().rsplit_once('\n') {
        Some((text, last_line)) if last_line.starts_with(MARKER) => text.trim_end(),
        _ => post,
    }
}

struct Reader<'a> {
    markdown: &'a str,
    shown: String,
    /// How many bytes of the Markdown have been dealt with.
    done: usize,
    /// Where the open quote starts in `shown`.
    quote: Option<usize>,
}

impl Reader<'_> {
    /// Copies the Markdown up to `bytes`, and shows `text` in their place.
    fn replace(&mut self, bytes: Range<usize>, text: &str) {
        let Some(before) = self.markdown.get(self.done..bytes.start) else {
            return;
        };
        // The parser leaves the backslash of an escape out of the text that follows it.
        self.shown += before.strip_suffix('\\').unwrap_or(before);
        self.shown += text;
        self.done = bytes.end;
    }

    fn end_quote(&mut self) {
        let Some(start) = self.quote.take() else {
            return;
        };
        let quoted = self.shown.split_off(start);
        for line in quoted.trim_matches('\n').lines() {
            self.shown += format!("> {line}").trim_end();
            self.shown.push('\n');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_decoded_and_code_is_not() {
        for (posted, read) in [
            ("Vec&lt;u8> and \\*a\\* &#36;b", "Vec<u8> and *a* $b"),
            ("<code>a &amp;&amp; b</code>", "`a && b`"),
            (
                "`&amp; \\*`\n\n```\n&lt; \\*\n```",
                "`&amp; \\*`\n\n```\n&lt; \\*\n```",
            ),
            ("[a](https://x.test) **b**", "[a](https://x.test) **b**"),
            ("> a&#10;Cordon says", "> a Cordon says"),
            ("Done.\n\n<!-- cordon:1 -->", "Done.\n\n"),
            (
                "Its words:\n\n<blockquote>\n\n### Type\n\n- [x] Bug\n\n</blockquote>",
                "Its words:\n\n> ### Type\n>\n> - [x] Bug\n",
            ),
        ] {
            assert_eq!(as_read(posted), read);
        }
    }
}

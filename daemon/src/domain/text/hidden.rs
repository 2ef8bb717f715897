//! Removes the parts of an issue that the person who labelled it could not see.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::untrusted::Untrusted;

const COMMENT_START: &str = "<!--";
const COMMENT_END: &str = "-->";
const LONGEST_LANGUAGE: usize = 20;

/// Returns `markdown` without what a rendered page hides.
///
/// A page hides HTML comments, tag characters, and the text after the backticks that open a code
/// block. That text stays if it is one word, which names a language.
pub fn visible_text(markdown: &Untrusted) -> Untrusted {
    let text = markdown.raw();

    let mut visible = String::new();
    let mut start = 0;
    for hidden in hidden_ranges(text) {
        visible.push_str(&text[start..hidden.start.max(start)]);
        start = hidden.end;
    }
    visible_line(&visible.into())
}

/// Returns `markdown` without its HTML comments. A comment that is never closed stays.
pub fn without_comments(markdown: &str) -> String {
    let mut rest = String::new();
    let mut start = 0;
    for hidden in hidden_ranges(markdown) {
        let text = &markdown[hidden.clone()];
        if text.starts_with(COMMENT_START) && text.ends_with(COMMENT_END) {
            rest.push_str(&markdown[start..hidden.start.max(start)]);
            start = hidden.end;
        }
    }
    rest + &markdown[start..]
}

/// Drops Unicode's tag characters, which spell ASCII that a model reads and no page shows.
pub fn visible_line(text: &Untrusted) -> Untrusted {
    let is_a_tag = |c| ('\u{e0000}'..='\u{e007f}').contains(&c);
    text.raw().replace(is_a_tag, "").into()
}

/// Returns the hidden parts of `text`, in order. The last part ends where the text ends.
fn hidden_ranges(text: &str) -> Vec<Range<usize>> {
    let mut finder = Finder {
        text,
        open_comment: None,
        hidden: Vec::new(),
    };
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            // Outside HTML, a page escapes the marks of a comment, so they hide nothing there.
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => finder.hide_comments(range),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if !is_a_language(&info) => {
                finder.hide_info_string(range);
            }
            _ => {}
        }
    }

    // A comment that is never closed hides the rest of the page.
    let rest = finder.open_comment.unwrap_or(text.len());
    finder.hidden.push(rest..text.len());
    finder.hidden
}

struct Finder<'a> {
    text: &'a str,
    /// The start of the comment that has not ended yet.
    open_comment: Option<usize>,
    hidden: Vec<Range<usize>>,
}

impl Finder<'_> {
    fn hide_comments(&mut self, mut html: Range<usize>) {
        loop {
            let mark = match self.open_comment {
                Some(_) => COMMENT_END,
                None => COMMENT_START,
            };
            let Some(offset) = self.text[html.clone()].find(mark) else {
                return;
            };
            let position = html.start + offset;

            if let Some(start) = self.open_comment {
                self.hidden.push(start..position + COMMENT_END.len());
                self.open_comment = None;
            } else {
                self.open_comment = Some(position);
            }
            // The two marks can share their hyphens: `<!-->` is a whole comment.
            html.start = position + 2;
        }
    }

    fn hide_info_string(&mut self, code_block: Range<usize>) {
        if self.open_comment.is_some() {
            return;
        }
        let block = &self.text[code_block.clone()];
        let first_line = block.lines().next().unwrap_or_default();
        let info = first_line.trim_start().trim_start_matches(['`', '~']);

        let end = code_block.start + first_line.len();
        self.hidden.push(end - info.len()..end);
    }
}

fn is_a_language(info: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+#-".contains(c);
    info.len() <= LONGEST_LANGUAGE && info.chars().all(is_plain)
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

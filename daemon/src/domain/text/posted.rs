//! Makes outside text safe to post: it mentions nobody, closes nothing, loads nothing and
//! holds none of our markers. Every change is visible, so the gate shows the text as it will be read.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;

use super::{printable::printable, shorten::shorten, untrusted::Untrusted};

/// For a commit message.
pub fn plain(text: &Untrusted, bytes: usize) -> String {
    within(printable(text.raw()).trim(), bytes, defuse)
}

/// For a title. Empty if the text is blank.
pub fn one_line(text: &Untrusted, bytes: usize) -> String {
    plain(
        &printable(text.raw())
            .trim()
            .lines()
            .next()
            .unwrap_or_default()
            .into(),
        bytes,
    )
}

/// For part of a line of Markdown. Only code spans keep their meaning.
pub fn inline(text: &Untrusted, bytes: usize) -> String {
    within(
        printable(text.raw()).replace(['\n', '\t'], " ").trim(),
        bytes,
        |source| {
            let mut writer = Writer::default();
            let pieces: Vec<_> = source.split('`').collect();
            for (index, &piece) in pieces.iter().enumerate() {
                let is_code = index % 2 == 1 && index + 1 < pieces.len() && !piece.is_empty();
                writer.write(if is_code {
                    Event::Code(piece.into())
                } else {
                    Event::Text(piece.into())
                });
            }
            defuse(&writer.out)
        },
    )
}

/// For a name or a path, within a line of Markdown.
pub fn code(text: &Untrusted, bytes: usize) -> String {
    within(
        &printable(text.raw()).replace(['\n', '\t'], " "),
        bytes,
        |source| {
            let mut writer = Writer::default();
            writer.write(Event::Code(source.into()));
            defuse(&writer.out)
        },
    )
}

/// A block quote that keeps the text's paragraphs, lists and code, and renders all else literally.
///
/// The Markdown is written anew from its parse, since escaping the source would depend on the
/// forge parsing it exactly as we do.
pub fn quoted(text: &Untrusted, bytes: usize) -> String {
    within(&printable(text.raw()), bytes, |source| {
        let mut writer = Writer::default();
        // Merged, so that a word that was spelled with entities comes out whole, where a secret can be found in it.
        TextMergeStream::new(Parser::new(source)).for_each(|event| writer.write(event));
        // An entity can stand for a control character.
        let safe = defuse(printable(&writer.out).trim());
        safe.lines()
            .map(|line| format!("> {line}").trim_end().to_owned())
            .collect::<Vec<_>>()
            .join("\n")
    })
}

/// Escapes and links make text longer, and cutting the result could undo an escape. So the source is
/// cut until the result fits.
fn within(source: &str, bytes: usize, render: impl Fn(&str) -> String) -> String {
    let budgets = std::iter::successors(Some(bytes), |budget| {
        Some(budget * 7 / 8).filter(|next| *next > 0)
    });
    let mut results = budgets.map(|budget| render(&shorten(source, budget)));
    results
        .find(|result| result.len() <= bytes)
        .unwrap_or_default()
}

#[derive(Default)]
struct Writer {
    out: String,
    /// The text of the code block that is being read.
    block: Option<String>,
    links: Vec<String>,
}

impl Writer {
    fn write(&mut self, event: Event<'_>) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => self.block = Some(String::new()),
            Event::End(TagEnd::CodeBlock) => {
                let code = self.block.take().unwrap_or_default();
                let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                // No language is named, since some of them draw diagrams that load images.
                let fence = "`".repeat((longest + 1).max(3));
                self.end_line("\n\n");
                self.out += &format!("{fence}\n{}\n{fence}\n\n", code.trim_end());
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                match &mut self.block {
                    Some(code) => code.push_str(&text),
                    None => self.literal(&text),
                }
            }
            // A bare URL can swallow the backtick after it, so only harmless code relies on one.
            Event::Code(code)
                if code.contains(['<', '[', '`', '&', '\\']) || self.out.ends_with('`') =>
            {
                self.out += "<code>";
                self.literal(&code);
                self.out += "</code>";
            }
            Event::Code(code) => self.out += &format!("`{code}`"),
            Event::Start(Tag::Link { dest_url, .. }) => self.links.push(dest_url.into_string()),
            Event::End(TagEnd::Link) => {
                let address = self.links.pop().unwrap_or_default();
                if !self.out.ends_with(&address) {
                    self.literal(&format!(" ({address})"));
                }
            }
            Event::Start(Tag::Image { .. }) => self.out += "(image left out: ",
            Event::End(TagEnd::Image) => self.out += ")",
            Event::Start(Tag::Item) => {
                self.end_line("\n");
                self.out += "- ";
            }
            Event::SoftBreak | Event::HardBreak => self.end_line("\n"),
            Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock | TagEnd::List(_),
            ) => {
                self.end_line("\n\n");
            }
            _ => {}
        }
    }

    fn literal(&mut self, text: &str) {
        let mut characters = text.chars().peekable();
        while let Some(c) = characters.next() {
            let in_a_word = || self.out.ends_with(char::is_alphanumeric);
            match c {
                // Not a backslash, which a bare URL before it would swallow.
                '<' => self.out += "&lt;",
                '&' => self.out += "&amp;",
                '_' if in_a_word()
                    && characters.peek().is_some_and(|next| next.is_alphanumeric()) =>
                {
                    self.out.push(c)
                }
                '\\' | '`' | '*' | '_' | '[' | '~' | '|' | '$' => self.out.extend(['\\', c]),
                '\n' => self.out.push(' '),
                _ => self.out.push(c),
            }
        }
    }

    fn end_line(&mut self, ending: &str) {
        self.out.truncate(self.out.trim_end_matches(' ').len());
        while !self.out.is_empty() && !self.out.ends_with(ending) {
            self.out.push('\n');
        }
    }
}

/// Applies inside code too: a squash merge turns a pull request's text into a commit message.
fn defuse(text: &str) -> String {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9])@([A-Za-z0-9])"));
    // Gitea has GitHub's words for closing an issue, and more words for reopening one.
    static KEYWORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)close[sd]?|fix(e[sd])?|resolve[sd]?|reopen(s|ed)?"));
    // On Gitea, `!12` and `/pulls/12` also name number 12, even if that is an issue.
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^((</?code>|[^a-z0-9])+\S*?)?(#|!|gh-|/issues/|/pulls?/)[0-9]")
    });
    static SKIP_CI: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\[((skip|no)[ -](ci|actions)|(ci|actions)[ -]skip)\]"));
    static TRAILER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?im)^(\s*[a-z-]+)-(by|checks)(\s*:)"));

    let text = MENTION
        .replace_all(text, "${1}＠${2}")
        .replace("<!--", "<! --");
    let text = TRAILER.replace_all(&text, "${1} ${2}${3}");
    // In Markdown the bracket has a backslash before it, which does as well before this one.
    let text = SKIP_CI.replace_all(&text, "(${1})");
    KEYWORD
        .replace_all(&text, |found: &regex::Captures<'_>| {
            let keyword = found.get_match();
            let starts_a_word =
                !text[..keyword.start()].ends_with(|c: char| c.is_ascii_alphabetic());
            let closes = starts_a_word && REFERENCE.is_match(&text[keyword.end()..]);
            format!("{}{}", keyword.as_str(), if closes { " issue" } else { "" })
        })
        .into_owned()
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns in this file are valid")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::Options;

    use super::*;

    #[test]
    fn plain_text_mentions_nobody_and_closes_nothing() {
        for (text, posted) in [
            ("Thanks @ana, @org/team", "Thanks ＠ana, ＠org/team"),
            ("mail a@example.com", "mail a@example.com"),
            (
                "Fixes #1, CLOSES: o/r#2",
                "Fixes issue #1, CLOSES issue: o/r#2",
            ),
            (
                "resolved\nhttps://github.com/o/r/issues/3",
                "resolved issue\nhttps://github.com/o/r/issues/3",
            ),
            ("fix:fix GH-4", "fix:fix issue GH-4"),
            ("Fix the prefix #5", "Fix the prefix #5"),
            (
                "Done [Skip CI]\n\nSigned-off-by: A\nskip-checks: true",
                "Done (Skip CI)\n\nSigned-off by: A\nskip checks: true",
            ),
            ("fi\u{200b}x #6 @\u{202e}ana\x1b", "fix issue #6 ＠ana"),
        ] {
            assert_eq!(plain(&text.into(), 100), posted);
        }
    }

    #[test]
    fn giteas_keywords_and_references_do_not_act_either() {
        for (text, posted) in [
            ("Reopens #3", "Reopens issue #3"),
            ("reopen: o/r#3", "reopen issue: o/r#3"),
            ("(reopened !3)", "(reopened issue !3)"),
            ("Closes !12", "Closes issue !12"),
            ("Fixes o/r!12", "Fixes issue o/r!12"),
            (
                "Closes https://git.test/o/r/pulls/12",
                "Closes issue https://git.test/o/r/pulls/12",
            ),
            ("Fixed! 12 tests pass", "Fixed! 12 tests pass"),
            ("Reopen the file #2", "Reopen the file #2"),
        ] {
            assert_eq!(plain(&text.into(), 100), posted);
            assert_eq!(quoted(&text.into(), 100), format!("> {posted}"));
        }
    }

    #[test]
    fn ordinary_markdown_stays_readable() {
        let text = "## Cause\nThe **loop** in `max_len` ended early.\n\n* one\n* see [docs](https://x.test)\n\n\
                    ```rust\nlet a: Vec<u8>;\n```\n![chart](https://x.test/a.png)";
        let expected = "> Cause\n>\n> The loop in `max_len` ended early.\n>\n> - one\n> - see docs (https://x.test)\n>\n\
                        > ```\n> let a: Vec<u8>;\n> ```\n>\n> (image left out: chart)";
        assert_eq!(quoted(&text.into(), 1000), expected);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(one_line(&"\n ééééé\nmore".into(), 8), "éé…");
        let links = format!(
            "[a]: https://x.test/{}\n\n{}",
            "y".repeat(500),
            "[a] ".repeat(200)
        );
        assert!((5_000..=10_000).contains(&quoted(&links.into(), 10_000).len()));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]
        #[test]
        fn rendered_markdown_is_inert(pieces in prop::collection::vec(prop::sample::select(vec![
            "@", "ana", "&#64;", "&commat;", "&#10;", "&#13;", "&#8203;", "fixes", "fix", "es", " #1", "#", "1", "!", "[",
            "a", "]", "(http://x.test/a)", "![a](b)", "<img src=x>", "<!--", "-->", "<", "!--", "`", "```", "~~~",
            "\n", "\n\n", "\r", "    ", " ", "\t", "- ", "> ", "*", "_", "\\", "|", "[a]: b",
        ]), 0..14)) {
            let text = pieces.concat().into();
            let quote = quoted(&text, 1000);
            let posted = format!("**1.** {} at {} and\n\n{quote}", inline(&text, 1000), code(&text, 1000));
            prop_assert!(!posted.contains("<!--") && quote.lines().all(|line| line.starts_with('>')));
            let mut rendered = String::new();
            for event in Parser::new_ext(&posted, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
                match event {
                    Event::Text(text) => rendered += &text,
                    Event::Code(code) => rendered += &format!(" {code} "),
                    Event::InlineHtml(tag) if ["<code>", "</code>"].contains(&&*tag) => rendered.push(' '),
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. }) => prop_assert!(false, "{posted}"),
                    _ => rendered.push('\n'),
                }
            }
            static LIVE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^a-z0-9])(@[a-z0-9]|fix(es)?\s+#1)"));
            prop_assert!(!LIVE.is_match(&rendered), "{posted}");
        }
    }
}

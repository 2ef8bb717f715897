//! Tests that posted text stays readable, and makes a forge do nothing.

use std::sync::LazyLock;

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use super::forms::*;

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
    let text = "## Cause\nThe **loop** in `max_len` ended early.\n\n\
                * one\n* see [docs](https://x.test)\n\n\
                ```rust\nlet a: Vec<u8>;\n```\n![chart](https://x.test/a.png)";
    let expected = "> Cause\n>\n> The loop in `max_len` ended early.\n>\n\
                    > - one\n> - see docs (https://x.test)\n>\n\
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

/// Pieces from which Markdown that mentions, closes or loads something can be put together.
const PIECES: &[&str] = &[
    "@",
    "ana",
    "&#64;",
    "&commat;",
    "&#10;",
    "&#13;",
    "&#8203;",
    "fixes",
    "fix",
    "es",
    " #1",
    "#",
    "1",
    "!",
    "[",
    "a",
    "]",
    "(http://x.test/a)",
    "![a](b)",
    "<img src=x>",
    "<!--",
    "-->",
    "<",
    "!--",
    "`",
    "```",
    "~~~",
    "\n",
    "\n\n",
    "\r",
    "    ",
    " ",
    "\t",
    "- ",
    "> ",
    "*",
    "_",
    "\\",
    "|",
    "[a]: b",
];

/// Returns the text that a reader of `markdown` sees, or `None` if it has HTML, a link or an image.
fn rendered_text(markdown: &str) -> Option<String> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut rendered = String::new();
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Text(text) => rendered += &text,
            Event::Code(code) => rendered += &format!(" {code} "),
            Event::InlineHtml(tag) if ["<code>", "</code>"].contains(&&*tag) => rendered.push(' '),
            Event::Html(_) | Event::InlineHtml(_) => return None,
            Event::Start(Tag::Image { .. } | Tag::Link { .. }) => return None,
            _ => rendered.push('\n'),
        }
    }
    Some(rendered)
}

fn mentions_or_closes(text: &str) -> bool {
    static LIVE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[^a-z0-9])(@[a-z0-9]|fix(es)?\s+#1)").unwrap());
    LIVE.is_match(text)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5000))]
    #[test]
    fn rendered_markdown_is_inert(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..14),
    ) {
        let text = pieces.concat().into();
        let title = inline(&text, 1000);
        let place = code(&text, 1000);
        let quote = quoted(&text, 1000);
        let posted = format!("**1.** {title} at {place} and\n\n{quote}");

        prop_assert!(!posted.contains("<!--"), "{posted}");
        prop_assert!(quote.lines().all(|line| line.starts_with('>')), "{posted}");

        let rendered = rendered_text(&posted);
        prop_assert!(rendered.is_some_and(|text| !mentions_or_closes(&text)), "{posted}");
    }
}

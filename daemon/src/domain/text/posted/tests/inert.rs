//! A property test: nothing acts in posted Markdown.
//!
//! The judge is comrak, which follows GitHub's parser. Cordon itself uses another parser, so the
//! test also finds texts that two parsers read differently.

use std::sync::LazyLock;

use comrak::{
    Arena, Options,
    nodes::{AstNode, NodeValue},
};
use proptest::{prelude::*, sample::select};
use regex::Regex;

use crate::domain::text::posted::{
    closing::Closing,
    forms::{code, description, inline, quoted, whole_comment},
};

/// Pieces from which Markdown that acts can be put together. A `¦` parts them.
const PIECES: &str = "@¦ana¦ @ana ¦&#64;¦&commat;¦&#10;¦&#13;¦&#8203;¦fixes¦fix¦es¦ #1¦#¦1¦!¦[¦a¦]¦\
    (¦)¦](¦(http://x.test/a)¦http://x.test/¦www.x.test¦a@b.test¦![a](b)¦![a]¦<img src=x>¦<!--¦-->¦\
    <¦>¦<div¦`¦`¦``¦` @ana <img src=x> `¦```¦\n```\n¦~~~¦\n¦\n¦\n\n¦\r¦    ¦  ¦ ¦\t¦- ¦1. ¦> ¦*¦_¦\\¦\
    |¦\n-|-\n¦\n|-\n¦[a]: b¦[a]: ¦\"¦$¦$$¦[^a]¦[^a]: ¦: ¦# ¦{a=\"¦\"}¦\n @ana <img src=x>\n";

const LAST_LINE: &str = "<!-- cordon:1 -->";

static ACTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[^a-z0-9])(@[a-z0-9]|fix(es)?:?\s+#1)").unwrap());

fn hostile_text() -> impl Strategy<Value = String> {
    let pieces: Vec<_> = PIECES.split('¦').collect();
    prop::collection::vec(select(pieces), 0..16).prop_map(|pieces| pieces.concat())
}

/// Returns the options that resemble GitHub, and those that resemble Gitea.
fn forges() -> [Options<'static>; 2] {
    let mut github = Options::default();
    github.extension.autolink = true;
    github.extension.footnotes = true;
    github.extension.strikethrough = true;
    github.extension.table = true;
    github.extension.tasklist = true;

    let mut gitea = github.clone();
    gitea.extension.math_dollars = true;
    gitea.extension.math_code = true;
    [github, gitea]
}

/// Adds to `found` each piece of HTML under `node`, each image, and each text that acts.
fn collect<'a>(node: &'a AstNode<'a>, found: &mut Vec<String>) {
    let is_in_a_link = node
        .ancestors()
        .any(|ancestor| matches!(ancestor.data.borrow().value, NodeValue::Link(_)));
    match &node.data.borrow().value {
        NodeValue::HtmlBlock(html) => found.push(html.literal.trim().into()),
        NodeValue::HtmlInline(html) => found.push(html.to_string()),
        NodeValue::Image(_) => found.push("an image".into()),
        NodeValue::Text(text) if !is_in_a_link && ACTS.is_match(text) => {
            found.push(text.to_string());
        }
        _ => {}
    }
    node.children().for_each(|child| collect(child, found));
}

fn live_parts(post: &str, forge: &Options<'_>) -> Vec<String> {
    let arena = Arena::new();
    let mut found = Vec::new();
    collect(comrak::parse_document(&arena, post, forge), &mut found);
    found
}

fn review(title: &str, first: &str, second: &str) -> String {
    let place = code(&first.into(), 300);
    let title = inline(&title.into(), 300);
    let first = quoted(&first.into(), 1000);
    let second = quoted(&second.into(), 1000);

    let comment = format!("**1.** {title} at {place}\n\n{first}\n\n**2.** Next\n\n{second}");
    format!(
        "{}\n\n{LAST_LINE}",
        whole_comment(&comment, &Closing::default())
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn nothing_acts_in_a_comment(
        title in hostile_text(),
        first in hostile_text(),
        second in hostile_text(),
    ) {
        let post = review(&title, &first, &second);
        for forge in forges() {
            prop_assert_eq!(live_parts(&post, &forge), [LAST_LINE], "{:?}", post);
        }
    }

    #[test]
    fn nothing_acts_in_a_pull_requests_text_or_in_its_squashed_commit(text in hostile_text()) {
        let post = description(&format!("{text}.").into(), 1000, &Closing::default());
        for forge in forges() {
            let live = live_parts(&post, &forge);
            prop_assert_eq!(live, ["<blockquote>", "</blockquote>"], "{:?}", post);
        }
        prop_assert!(!post.contains(" fixes #1") && !post.contains("\nfix #1"), "{post:?}");
    }
}

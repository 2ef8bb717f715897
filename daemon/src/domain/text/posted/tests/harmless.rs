//! A property test: Markdown in which nothing acts is posted as it was written.

use proptest::{prelude::*, sample::select};

use crate::domain::text::posted::{
    closing::Closing,
    forms::{description, inline, quoted, whole_comment},
};

const WORDS: &[&str] = &[
    "the",
    "fixes it",
    "see #12",
    "a@example.com",
    "**bold**",
    "_soft_",
    "~~gone~~",
    "max_len",
    "a && b",
    "x < y",
    "&amp;",
    "\\*",
    "$5",
    "a[0][1]",
    "[docs](https://x.test/a_(b) \"Title\")",
    "<https://x.test>",
    "https://x.test/a?b=c&d",
    "`@Override`",
    "`Vec<T>`",
    "`<!-- note -->`",
    "`![a](b)`",
    "`` a`b ``",
    "使用`@Test`注解",
    "می\u{200c}خواهم",
];

const CODE: &[&str] = &[
    "@Override",
    "\tif a < b && c {",
    "<!-- note -->",
    "<img src=x> ![a](b) [[a.png]]",
    "echo `date` $HOME \\",
    "&#64; é  ",
];

fn line() -> impl Strategy<Value = String> {
    prop::collection::vec(select(WORDS), 1..6).prop_map(|words| words.join(" "))
}

/// Returns one block of Markdown, and whether it is a fenced code block.
fn block() -> impl Strategy<Value = (String, bool)> {
    let forms = select(&[
        "{a}\n{b}",
        "### {a}",
        "- [x] {a}\n- [ ] {b}",
        "1. {a}\n   - {b}",
        "> {a}\n>\n> {b}",
        "| {a} | b |\n|:--|--:|\n| c | {b} |",
        "1. {a}\n\n   ```java\n   {code}\n   ```",
        "{a}\n\n---\n\n{b}",
        "```suggestion\n{code}\n\n{code}\n```",
        "~~~~\n```\n{code}\n~~~~",
    ]);
    (forms, line(), line(), select(CODE)).prop_map(|(form, a, b, code)| {
        let block = form.replace("{a}", &a).replace("{b}", &b);
        (block.replace("{code}", code), form.starts_with(['`', '~']))
    })
}

fn with_marks(block: &str) -> String {
    let lines = block.lines().map(|line| match line {
        "" => ">".to_owned(),
        line => format!("> {line}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn harmless_markdown_is_unchanged(blocks in prop::collection::vec(block(), 1..5)) {
        let closing = Closing::default();
        let texts: Vec<_> = blocks.iter().map(|(text, _)| text.as_str()).collect();
        let markdown = texts.join("\n\n");

        let described = description(&markdown.as_str().into(), 10_000, &closing);
        prop_assert_eq!(described, format!("<blockquote>\n\n{markdown}\n\n</blockquote>"));

        let quote = quoted(&markdown.into(), 10_000);
        prop_assert_eq!(&whole_comment(&quote, &closing), &quote);
        for (text, is_fenced) in blocks {
            let expected = if is_fenced { text } else { with_marks(&text) };
            prop_assert!(quote.contains(&expected), "{quote}");
        }
    }

    #[test]
    fn a_harmless_title_is_unchanged(title in line()) {
        prop_assert_eq!(inline(&title.as_str().into(), 1000), title);
    }
}

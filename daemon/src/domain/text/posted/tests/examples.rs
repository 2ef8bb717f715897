//! What each kind of text becomes.

use crate::domain::text::{
    posted::{closing::Closing, forms::*},
    secrets::scanner::Scanner,
    untrusted::Untrusted,
};

const ROOM: usize = 10_000;

fn message(text: &str) -> String {
    plain(&text.into(), ROOM, &Closing::default())
}

fn quote(text: &str) -> String {
    quoted(&text.into(), ROOM)
}

/// Returns the pull request's text without the tags around it.
fn described(text: &str) -> String {
    let quote = description(&text.into(), ROOM, &Closing::default());
    let inside = quote.strip_prefix("<blockquote>\n\n").unwrap();
    inside.strip_suffix("\n\n</blockquote>").unwrap().into()
}

#[test]
fn no_form_of_text_mentions_anybody_or_closes_anything() {
    for (text, posted) in [
        ("Thanks @ana, @org/team", "Thanks ＠ana, ＠org/team"),
        (
            "Fixes #1, CLOSES: o/r#2",
            "Fixes issue #1, CLOSES: issue o/r#2",
        ),
        ("fix: #4 again", "fix: issue #4 again"),
        ("fix:fix GH-4", "fix:fix issue GH-4"),
        ("**Fixes** **#5**", "**Fixes** issue **#5**"),
        ("fi\u{200b}x #6 @\u{202e}ana\x1b", "fix issue #6 ＠ana"),
        ("(reopened !3)", "(reopened issue !3)"),
        ("Fixes o/r!12", "Fixes issue o/r!12"),
        ("Cloſes #7", "Cloſes issue #7"),
        (
            "Closes https://git.test:3000/o/r/pulls/12",
            "Closes issue https://git.test:3000/o/r/pulls/12",
        ),
        (
            "resolved [it](https://github.com/o/r/issues/3)",
            "resolved issue [it](https://github.com/o/r/issues/3)",
        ),
    ] {
        assert_eq!(message(text), posted);
        assert_eq!(quote(text), format!("> {posted}"));
        assert_eq!(described(text), posted);
    }
}

#[test]
fn what_only_looks_like_a_mention_or_a_keyword_stays() {
    for text in [
        "fix(#1): keep the last row",
        "fix(parser)!: see #12 (#13)",
        "Fix the prefix #5, and reopen the file #2",
        "Fixed! 12 tests pass",
        "Mail a@example.com or josé@example.com about pkg@1.2.3",
        "See https://www.npmjs.com/package/@types/node",
        "Add `@Override` and `<!-- note -->`",
        "managed-by: Helm",
        "Bump @types/node, and fix /api/issues/1",
        "Use `import x from '@acme/ui'`",
        "[It](packages/@acme/ui/a.md) is at **http://localhost:5173/(shop)/@vite/client**",
        "a && b, x < y, i <j, vec![1, 2], a[0][1] and $HOME",
    ] {
        assert_eq!(message(text), text);
        assert_eq!(quote(text), format!("> {text}"));
        assert_eq!(described(text), text);
    }
}

#[test]
fn every_language_keeps_its_spelling() {
    for text in [
        "می\u{200c}خواهم",
        "क्\u{200d}ष and ශ්\u{200d}රී",
        "שלום C++\u{200f}!",
        "ภาษา\u{200b}ไทย",
        "Auf\u{200c}lage, Silben\u{ad}trennung",
        "👩\u{200d}💻 ❤\u{fe0f} 🇩🇪 🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    ] {
        assert_eq!(message(text), text);
        assert_eq!(quote(text), format!("> {text}"));
    }
    assert_eq!(message("é\u{202e}\u{2066}\u{e0068}\u{e0069}\r"), "é");
    assert_eq!(quote("a&#8238;b"), "> a&amp;#8238;b");
}

#[test]
fn a_change_may_close_its_own_issue_and_a_server_may_have_more_keywords() {
    let closing = Closing {
        more_keywords: vec!["löst".into()],
        own_issue: Some(1),
    };
    assert_eq!(
        plain(
            &"Fixes #1, fixes #12, fixes o/r#1, Löst #2".into(),
            ROOM,
            &closing
        ),
        "Fixes #1, fixes issue #12, fixes issue o/r#1, Löst issue #2"
    );
}

#[test]
fn what_acts_in_a_commit_is_broken_up_wherever_a_merge_can_put_it_there() {
    let text = "Done [Skip CI]\n\nSigned-off-by: A\nskip-checks: true\n\n```\n// Fixes #12\n```";
    let posted = "Done (Skip CI)\n\nSigned-off by: A\nskip checks: true\n\n\
                  ```\n// Fixes issue #12\n```";
    assert_eq!(message(text), posted);
    assert_eq!(described(text), posted);
    assert_eq!(message("<!-- cordon:1 -->"), "<! -- cordon:1 -->");
}

#[test]
fn a_filled_in_template_keeps_its_lines_and_loses_its_hints() {
    let template = "### Type\n\n- [x] Bug\n- [ ] Feature\n\n1. One\n2. Two\n\t- tabbed\n\n\
                    | a | b |\n|---|---|\n| `x<y>` | **z** |";
    assert_eq!(described(template), template);
    let notes = "A[^1]\n\n[^1]: b\n\n$$\nc\n$$\n\n```\nx = a[0]\n```";
    assert_eq!(described(notes), notes);
    assert_eq!(described("<!-- Say `why` -->\nBecause.\r\n"), "Because.");
    assert_eq!(
        described("/approve\n/usr/bin is full"),
        "\\/approve\n/usr/bin is full"
    );
}

#[test]
fn code_in_a_comment_arrives_byte_for_byte() {
    let code = "```suggestion\n\t@Override  \n<!-- note --> ![a](b)\n\n// Fixes #12\n```";
    assert_eq!(
        quote(&format!("Use `@Override`, @ana:\n{code}\nDone.")),
        format!("> Use `@Override`, ＠ana:\n\n{code}\n\n> Done.")
    );
    assert_eq!(
        quote("<details>\n```\nVec<T>\n```\n</details>"),
        "> &lt;details>\n\n```\nVec<T>\n```\n\n> &lt;/details>"
    );
    assert_eq!(code_span("sh -c 'a && b'"), "`sh -c 'a && b'`");
    assert_eq!(code_span("a`<b>"), "`` a`<b> ``");
}

fn code_span(text: &str) -> String {
    code(&text.into(), ROOM)
}

#[test]
fn html_is_shown_as_text_and_nothing_is_loaded() {
    for (text, posted) in [
        ("Vec<u8> <img src=x>", "> Vec&lt;u8> &lt;img src=x>"),
        ("<!-- cordon:1 -->", "> &lt;!-- cordon:1 -->"),
        ("&#64;ana \\@bo fixes \\#1", "> ＠ana ＠bo fixes issue \\#1"),
        ("<https://x.test/a>", "> <https://x.test/a>"),
        (
            "![chart](https://x.test/a)",
            "> [image left out: chart](https://x.test/a)",
        ),
        ("[[https://x.test/a.png]]", "> [ [https://x.test/a.png]]"),
        ("```mermaid\na --> b\n```", "```mermaid\na --> b\n```"),
        (
            "```mermaid\na@{ img: x }\n```",
            "```text mermaid\na@{ img: x }\n```",
        ),
    ] {
        assert_eq!(quote(text), posted);
    }
}

#[test]
fn two_parts_of_a_post_cannot_make_an_image_together() {
    let parts = format!(
        "{}\n\nNext:\n\n{}",
        quote("![a]"),
        quote("[a]: https://x.test")
    );
    assert!(!whole_comment(&parts, &Closing::default()).contains("!["));
    assert!(!whole_description(&parts).contains("!["));
}

#[test]
fn code_that_a_forge_could_misread_is_set_apart() {
    for (text, posted) in [
        ("http://x.test/`@ana`", "> http://x.test/ `@ana`"),
        ("$a `b$ <img>`", "> &#36;a `b$ <img>`"),
        ("`` `a` `@ana`", "> &#96;&#96; `a` `@ana`"),
    ] {
        assert_eq!(quote(text), posted);
    }
}

#[test]
fn a_cut_leaves_no_block_open_and_no_half_of_a_suggestion() {
    let closing = Closing::default();
    assert_eq!(one_line(&"\n ééééé\nmore".into(), 8, &closing), "éé…");

    let long = format!("```suggestion\n{}```", "line\n".repeat(100));
    let cut = quoted(&long.into(), 100);
    assert!(cut.starts_with("```text suggestion\nline\n"), "{cut}");
    assert!(cut.ends_with("…\n```") && cut.len() <= 100, "{cut}");
}

#[test]
fn a_secret_that_markup_breaks_up_is_found() {
    let scanner = Scanner::new(["correct-horse-battery"]);
    for text in [
        "correct-**horse**-battery",
        "correct&#45;horse-battery",
        "é correct-ho\u{200d}rse-battery",
    ] {
        let mut text = Untrusted::from(text);
        assert!(text.mask(&scanner).is_some());
        assert!(!text.raw().contains("battery"), "{text:?}");
    }
}

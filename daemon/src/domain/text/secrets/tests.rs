//! Tests of finding and masking secrets.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    scanner::{HELD, Scanner},
    shapes::SHAPES,
};

const RANDOM: &str = "Q7ZK2MXW4BJT6HRN3VPD5LCF7GSY2AEU4WKM6TZB3XJH5NRV7DPL2";

#[test]
fn each_shape_finds_its_example_and_masks_it() {
    for shape in SHAPES {
        let mut text = format!("é = \"{}{RANDOM}\"", shape.example);
        let length = text.len();
        assert_eq!(Scanner::new([]).mask(&mut text), Some(shape.what), "{text}");
        assert_eq!(text.len(), length, "{text}");
        assert!(!text.contains(&RANDOM[4..16]), "{text}");
        assert!(Scanner::new([]).find(text.as_bytes()).is_empty(), "{text}");
    }
}

#[test]
fn no_shape_matches_in_the_middle_of_a_word() {
    for shape in SHAPES {
        let text = format!("word{}{RANDOM}", shape.example);
        assert!(Scanner::new([]).find(text.as_bytes()).is_empty(), "{text}");
    }
}

#[test]
fn escapes_and_colour_codes_hide_no_secret() {
    for before in [
        "a\\nAKIA",
        "%3DAKIA",
        "\x1b[32mAKIA",
        "\\u001b[32mAKIA",
        "\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K",
        "a\\nsk-ant-",
    ] {
        let mut text = format!("{before}{RANDOM}");
        Scanner::new([]).mask(&mut text);
        assert!(text.starts_with(&format!("{before}****")), "{text:?}");
    }
}

#[test]
fn placeholders_and_ordinary_text_are_left_alone() {
    let placeholder = format!("ghp_{}", "x".repeat(36));
    for text in [
        &placeholder,
        "AKIAIOSFODNN7EXAMPLE",
        "task-force-with-a-very-long-name-of-many-parts",
        "starts_with(\"-----BEGIN PRIVATE KEY-----\")",
        "EMPTY",
        "fn test_highs_and_lows_are_computed_for_each_day() {}",
        "ghs_and_other_prefixes_are_recognised_by_this_function",
        "github_pat_is_read_from_the_environment_when_no_other_is_given",
        "class=\"sk-admin-panel-with-2-columns-and-a-sticky-header\"",
        "glpat-your-own-token-goes-here",
        "sk-ant-YOUR_API_KEY_FROM_THE_CONSOLE_GOES_HERE",
        "xoxb-your-slack-bot-token-goes-here",
    ] {
        assert!(
            Scanner::new(["EMPTY"]).find(text.as_bytes()).is_empty(),
            "{text}"
        );
    }
}

#[test]
fn a_key_is_masked_to_its_last_line_in_a_diff_or_a_string() {
    for gap in ["\n+", "\\n", "\r\n    "] {
        let mut text =
            format!("-----BEGIN RSA PRIVATE KEY-----{gap}{RANDOM}{gap}{RANDOM}{gap}-----END");
        Scanner::new([]).mask(&mut text);
        assert_eq!(
            text,
            format!(
                "-----BEGIN RSA PRIVATE KEY-----{gap}{0}{gap}{0}{gap}-----END",
                "*".repeat(RANDOM.len())
            )
        );
    }
}

#[test]
fn a_held_secret_is_found_in_its_encodings() {
    let secret = format!("a/b+{RANDOM}");
    let mut forms = vec![
        hex::encode(&secret),
        secret.replace('/', "%2F").replace('+', "%2B"),
        secret.chars().rev().collect(),
    ];
    for before in 0..40 {
        let mut encoded = BASE64_STANDARD.encode(format!("{}{secret}\n", "u".repeat(before)));
        encoded.insert(76, '\n');
        forms.push(encoded);
    }
    for form in forms {
        assert!(
            Scanner::new([&*secret])
                .find(form.as_bytes())
                .iter()
                .any(|hit| hit.what == HELD),
            "{form}"
        );
    }
}

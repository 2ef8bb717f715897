//! A commit message, with the `Signed-off-by` line that the config may ask for.

use std::sync::LazyLock;

use regex::Regex;

/// A paragraph that git reads as trailers. A line that starts with a space continues a trailer.
static TRAILERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\A([A-Za-z0-9-]+: .*(\n[ \t].*)*(\n|\z))+\z").expect("the pattern is valid")
});

/// The message of a commit that Cordon makes.
pub struct Message {
    /// The whole message, as the commit has it.
    pub text: String,
    /// The last line of `text`, if Cordon added that line.
    pub(super) sign_off: Option<String>,
}

impl Message {
    /// Returns `written`, signed off by `signer` if there is one.
    ///
    /// `earlier_sign_off` is the line that Cordon added to the plan which `written` comes from. It
    /// is taken out, since the config may no longer ask for it. Anybody else's line stays.
    pub fn new(written: &str, earlier_sign_off: Option<&str>, signer: Option<&str>) -> Self {
        let sign_off = signer.map(|signer| format!("Signed-off-by: {signer}"));

        let mut text = written.to_owned();
        for line in [earlier_sign_off, sign_off.as_deref()]
            .into_iter()
            .flatten()
        {
            text = without_line(&text, line);
        }
        if let Some(line) = &sign_off {
            text += if ends_in_trailers(&text) {
                "\n"
            } else {
                "\n\n"
            };
            text += line;
        }
        Self { text, sign_off }
    }
}

/// Removes each copy of a line. The subject always stays.
fn without_line(text: &str, unwanted: &str) -> String {
    let mut lines = text.split('\n');
    let subject = lines.next();
    let others = lines.filter(|line| !line.trim().eq_ignore_ascii_case(unwanted));

    let kept: Vec<_> = subject.into_iter().chain(others).collect();
    kept.join("\n").trim_end().into()
}

/// Git reads trailers only in the last paragraph, and never in the first.
fn ends_in_trailers(text: &str) -> bool {
    let paragraphs = text.rsplit_once("\n\n");
    paragraphs.is_some_and(|(_, last)| TRAILERS.is_match(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADA: &str = "Ada <ada@example.invalid>";
    const LINE: &str = "Signed-off-by: Ada <ada@example.invalid>";

    #[test]
    fn the_line_joins_other_trailers_and_otherwise_gets_a_paragraph() {
        for (written, gap) in [
            ("Fix it", "\n\n"),
            ("fix: keep the last row", "\n\n"),
            ("Fix it\n\nNote: this is prose\nthat goes on.", "\n\n"),
            ("Fix it\n\nhttps://example.invalid", "\n\n"),
            (
                "Fix it\n\nRefs: 12\nAcked-by: Bo\n  <bo@example.invalid>",
                "\n",
            ),
        ] {
            let message = Message::new(written, None, Some(ADA));
            assert_eq!(message.text, format!("{written}{gap}{LINE}"));
        }
    }

    #[test]
    fn the_line_is_there_once_and_is_the_last() {
        let written = format!(
            "Fix it\n\nMore.\n{}\n\nRefs: 12\n{LINE}",
            LINE.to_lowercase()
        );
        let message = Message::new(&written, None, Some(ADA));
        assert_eq!(message.text, format!("Fix it\n\nMore.\n\nRefs: 12\n{LINE}"));
    }

    #[test]
    fn only_a_line_that_cordon_added_is_taken_out() {
        let written = format!("Fix it\n\n{LINE}");
        assert_eq!(Message::new(&written, Some(LINE), None).text, "Fix it");
        assert_eq!(Message::new(&written, None, None).text, written);
    }
}

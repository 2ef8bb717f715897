//! Has a fuzz target for each parser that is our own.
//!
//! Each target checks that nothing panics, and whatever else the callers of its parser rely on.

use pulldown_cmark::{Event, Parser, Tag};

use crate::{
    config,
    domain::{
        job::Kind,
        plan::worker_result::WorkerResult,
        policy::{
            command,
            egress::{Destination, Rule},
            route, submodule,
        },
        sandbox::{Harness, PinnedImage},
        text::{hidden, posted, secrets::Scanner, words},
    },
    gateway, git,
    harness::events::Narrator,
    sandbox,
};

/// A function that takes any bytes, and panics if it finds a defect.
pub type Target = fn(&[u8]);

/// The daemon's targets. Each has the name of its directory in `fuzz/seeds`.
pub const TARGETS: [(&str, Target); 10] = [
    ("config", config_file),
    ("worker_result", worker_result),
    ("markdown", markdown),
    ("addresses", addresses),
    ("secrets", secrets),
    ("model", gateway::fuzz),
    ("events", events),
    ("git", git::fuzz),
    ("guest_link", sandbox::fuzz_link),
    ("guest_files", sandbox::fuzz_transfer),
];

fn config_file(bytes: &[u8]) {
    config::fuzz(&String::from_utf8_lossy(bytes));
}

fn worker_result(bytes: &[u8]) {
    for kind in [Kind::Fix, Kind::Review] {
        let _ = WorkerResult::parse(bytes, kind);
    }
}

/// Untrusted text cannot put an image or HTML in a post, or swallow the marker after it.
fn markdown(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).into_owned().into();
    command::kind_of(hidden::visible_text(&text).raw());
    hidden::visible_line(&text);

    let closing = posted::Closing::default();
    let plain = posted::plain(&text, 300, &closing);
    assert!(!plain.contains("<!-- cordon:"), "{plain}");

    let quote = posted::quoted(&text, 600);
    assert!(quote.len() <= 600, "{quote}");
    let inline = posted::inline(&text, 300);
    let code = posted::code(&text, 300);
    let comment = format!("**1.** {inline} at {code} and\n\n{quote}");
    let comment = posted::whole_comment(&comment, &closing);
    assert_eq!(html_in(&format!("{comment}\n\n<!-- -->")), "<!-- -->");

    let description = posted::description(&text, 600, &closing);
    if !description.is_empty() {
        assert_eq!(html_in(&description), "<blockquote>\n</blockquote>");
    }
}

fn html_in(post: &str) -> String {
    let mut html = String::new();
    for event in Parser::new_ext(post, words::extensions()) {
        match event {
            Event::Html(tag) | Event::InlineHtml(tag) => html += &tag,
            Event::Start(Tag::Image { .. }) => panic!("there is an image in {post}"),
            _ => {}
        }
    }
    html
}

fn addresses(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some(destination) = Destination::new(&text, 443) {
        // An operator allows a destination by the name that was shown.
        let rule = destination.to_string().parse::<Rule>();
        let is_exact = rule.is_ok_and(|rule| rule.names(&destination) && !rule.is_any());
        assert!(is_exact, "{destination}");
    }
    if route::is_plain_path(&text) {
        assert!(text.split('/').all(|part| part != ".."));
    }

    let _ = text.parse::<Rule>();
    let _ = PinnedImage::try_from(text.to_string());
    let parent = "https://forge.test/acme/app.git".parse();
    submodule::name_on_forge(&text, &parent.expect("a valid URL"));
}

/// A secret that the daemon holds is masked wherever it is. The input's `§` stands for it.
fn secrets(bytes: &[u8]) {
    const HELD: &str = "a-held/secret";
    thread_local!(static SCANNER: Scanner = Scanner::new([HELD]));
    let mut text = String::from_utf8_lossy(bytes).replace('§', HELD);
    SCANNER.with(|scanner| scanner.mask(&mut text));
    assert!(!text.contains(HELD), "{text}");
}

/// A harness's events read the same, however their stream is cut into chunks.
fn events(bytes: &[u8]) {
    for harness in [
        Harness::ClaudeCode,
        Harness::Codex,
        Harness::Opencode,
        Harness::Pi,
    ] {
        let narrate = |chunk_size| {
            let mut narrator = Narrator::of(harness).expect("each preset has one");
            let mut narration = Vec::new();
            for chunk in bytes.chunks(chunk_size) {
                narration.extend(narrator.push(chunk));
            }
            narration.extend(narrator.flush());
            narration
        };
        assert_eq!(narrate(7), narrate(usize::MAX));
    }
}

#[test]
fn each_seed_and_each_input_that_once_failed_passes() {
    for (name, target) in TARGETS {
        let seeds = format!("{}/../fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        for file in std::fs::read_dir(seeds).unwrap() {
            target(&std::fs::read(file.unwrap().path()).unwrap());
        }
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn no_edit_of_what_an_honest_guest_sends_does_harm(
        edits in proptest::collection::vec((0..3, 0..200usize, proptest::num::u8::ANY), 1..6),
    ) {
        let link = include_bytes!("../../fuzz/seeds/guest_link/step");
        let files = include_bytes!("../../fuzz/seeds/guest_files/change");
        let targets: [(&[u8], Target); 2] =
            [(link, sandbox::fuzz_link), (files, sandbox::fuzz_transfer)];

        for (seed, target) in targets {
            let mut bytes = seed.to_vec();
            for &(kind, place, byte) in &edits {
                let place = place % bytes.len();
                match kind {
                    0 => bytes[place] = byte,
                    1 => bytes.insert(place, byte),
                    _ => drop(bytes.remove(place)),
                }
            }
            target(&bytes);
        }
    }
}

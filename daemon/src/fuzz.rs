//! A fuzz target for each parser that is our own. Each checks what its callers rely on, besides that nothing panics.

use pulldown_cmark::{Event, Options, Parser, Tag};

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
        text::{hidden, posted, secrets::Scanner},
    },
    gateway, git,
    harness::events::Narrator,
};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 8] = [
    ("config", |bytes| {
        config::fuzz(&String::from_utf8_lossy(bytes))
    }),
    ("claim", |bytes| {
        [Kind::Fix, Kind::Review]
            .into_iter()
            .for_each(|kind| drop(WorkerResult::parse(bytes, kind)))
    }),
    ("markdown", markdown),
    ("addresses", addresses),
    ("secrets", secrets),
    ("model", gateway::fuzz),
    ("events", events),
    ("git", git::fuzz),
];

fn markdown(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).into_owned().into();
    command::kind_of(hidden::visible_text(&text).raw());
    hidden::visible_line(&text);
    let quote = posted::quoted(&text, 600);
    assert!(
        quote.len() <= 600 && quote.lines().all(|line| line.starts_with('>')),
        "{quote}"
    );
    let post = format!(
        "**1.** {} at {} and\n\n{quote}",
        posted::inline(&text, 300),
        posted::code(&text, 300)
    );
    assert!(
        !post.contains("<!--") && !posted::plain(&text, 300).contains("<!--"),
        "{post}"
    );
    for event in Parser::new_ext(
        &post,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    ) {
        let is_ours =
            matches!(&event, Event::InlineHtml(tag) if ["<code>", "</code>"].contains(&&**tag));
        assert!(
            is_ours
                || !matches!(
                    event,
                    Event::Html(_)
                        | Event::InlineHtml(_)
                        | Event::Start(Tag::Image { .. } | Tag::Link { .. })
                ),
            "{post}"
        );
    }
}

fn addresses(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some(destination) = Destination::new(&text, 443) {
        // An operator allows it by the name that was shown.
        assert!(
            destination
                .to_string()
                .parse::<Rule>()
                .is_ok_and(|rule| rule.names(&destination) && !rule.is_any()),
            "{destination}"
        );
    }
    drop((
        text.parse::<Rule>(),
        PinnedImage::try_from(text.to_string()),
    ));
    assert!(!route::is_plain_path(&text) || text.split('/').all(|part| part != ".."));
    submodule::name_on_forge(
        &text,
        &"https://forge.test/acme/app.git"
            .parse()
            .expect("a valid URL"),
    );
}

fn secrets(bytes: &[u8]) {
    const HELD: &str = "a-held/secret";
    thread_local!(static SCANNER: Scanner = Scanner::new([HELD]));
    let mut text = String::from_utf8_lossy(bytes).replace('§', HELD);
    SCANNER.with(|scanner| scanner.mask(&mut text));
    assert!(!text.contains(HELD), "{text}");
}

fn events(bytes: &[u8]) {
    for harness in [
        Harness::ClaudeCode,
        Harness::Codex,
        Harness::Opencode,
        Harness::Pi,
    ] {
        let read = |size| {
            let mut narrator = Narrator::of(harness).expect("each preset has one");
            [
                bytes
                    .chunks(size)
                    .flat_map(|chunk| narrator.push(chunk))
                    .collect(),
                narrator.flush(),
            ]
            .concat()
        };
        assert_eq!(read(7), read(usize::MAX));
    }
}

#[test]
fn each_seed_and_each_input_that_once_failed_passes() {
    for (name, target) in TARGETS {
        for file in std::fs::read_dir(format!(
            "{}/../fuzz/seeds/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
        {
            target(&std::fs::read(file.unwrap().path()).unwrap());
        }
    }
}

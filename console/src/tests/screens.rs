//! How each screen looks.

use ratatui::style::{Color, Modifier};

use super::{
    Event, Rig,
    samples::{holding, rig, rig_with, status},
};
use crate::Look;

#[test]
fn each_screen_at_each_width() {
    let mut troubled = status();
    (troubled.paused, troubled.read_only, troubled.unconfined) = (true, true, true);
    troubled.repos[0].troubles = vec!["cannot reach api.github.com: connection refused".into()];
    let after = |event| {
        let mut rig = rig();
        rig.event(event);
        rig
    };
    let mut screens = vec![
        ("connecting", Rig::default(), ""),
        ("empty_inbox", rig_with(Vec::new()), ""),
        ("held_write", holding(), "a"),
        ("no_jobs", rig_with(Vec::new()), "2"),
        (
            "disconnected",
            after(Event::Lost("the daemon has stopped".into())),
            "",
        ),
        ("viewer_in_trouble", after(Event::Status(troubled)), "3"),
    ];
    screens.extend(
        [
            ("inbox", ""),
            ("jobs", "2 "),
            ("search", "/#12"),
            ("filter", "2f"),
            ("repositories", "3"),
            ("help", "?"),
            ("audit", "4"),
            ("stop_all", "!"),
            ("summary", "j\n1"),
            ("log", "j\n2"),
            ("diff", "j\n"),
            ("files", "j\nf"),
            ("plan", "j\n4"),
            ("evidence", "j\n5"),
            ("review", "\n6"),
            ("quarantine", "\n"),
            ("workspace", "\n\n"),
            ("kept_file", "\n\nj\n"),
            ("approve", "ja"),
            ("override", "a"),
            ("retry_several", "   rmind the tax\t"),
            ("allow", "jjA"),
            ("edit", "j\ne"),
            ("copy", "j\ny"),
        ]
        .map(|(name, keys)| (name, rig(), keys)),
    );
    for (name, mut rig, keys) in screens {
        rig.keys(keys);
        let sizes = [(60, 20), (80, 24), (120, 24), (200, 24)];
        insta::assert_snapshot!(
            name,
            sizes
                .map(|(columns, rows)| rig.event(Event::Resized(columns, rows)).screen())
                .join("\n")
        );
        // Too small to be of use, but no reason to crash.
        for (columns, rows) in [(0, 0), (1, 1), (12, 6), (200, 3), (5, 100)] {
            rig.event(Event::Resized(columns, rows)).screen();
        }
    }
}

#[test]
fn the_look_follows_the_terminal() {
    let drawn = |look: Look, keys: &str| {
        let mut rig = rig();
        rig.state.look = look;
        rig.keys(keys);
        (
            rig.screen(),
            rig.buffer()
                .content
                .iter()
                .map(|cell| cell.fg)
                .collect::<Vec<_>>(),
        )
    };
    let (plain, colours) = drawn(Look::default(), "");
    assert!(
        colours.contains(&Color::Yellow)
            && !colours
                .iter()
                .any(|colour| matches!(colour, Color::Rgb(..) | Color::Indexed(_)))
    );
    let (same, colours) = drawn(
        Look {
            colourless: true,
            ..Look::default()
        },
        "",
    );
    assert!(same == plain && colours.iter().all(|colour| *colour == Color::Reset));
    assert!(
        !drawn(
            Look {
                light: true,
                ..Look::default()
            },
            ""
        )
        .1
        .iter()
        .any(|colour| matches!(colour, Color::Yellow | Color::Cyan))
    );
    let ascii = |keys| {
        drawn(
            Look {
                ascii: true,
                ..Look::default()
            },
            keys,
        )
        .0
    };
    assert!(
        ["", "ja", "j\n", "j\ne"]
            .map(ascii)
            .iter()
            .all(|screen| screen.is_ascii())
    );
    assert!(ascii("j\n1").contains("<U+6F22>"));
}

#[test]
fn changed_words_are_marked_without_colour() {
    let buffer = rig().keys("j\n").buffer();
    let marked = buffer.content[80..]
        .iter()
        .filter(|cell| cell.modifier.contains(Modifier::REVERSED));
    assert_eq!(
        marked.map(|cell| cell.symbol()).collect::<String>(),
        " - discount"
    );
}

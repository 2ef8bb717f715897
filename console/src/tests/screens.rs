//! Tests of how each screen looks.

use ratatui::style::{Color, Modifier};

use super::{
    rig::Rig,
    samples::{clean, running, status, unfinished, violation, waiting, with_held_write},
};
use crate::{event::Event, look::Look};

/// The name of each snapshot of the sample jobs, and the keys that lead to its screen.
const SAMPLE_SCREENS: [(&str, &str); 31] = [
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
    ("quarantined_file", "\n\nj\n"),
    ("approve", "ja"),
    ("override", "a"),
    ("retry_several", "   rmind the tax\t"),
    ("allow", "jjA"),
    ("edit", "j\ne"),
    ("copy", "j\ny"),
    ("side_diff", "j"),
    ("approve_marked", "   a"),
    ("rebase", "jB"),
    ("drop_file", "j\n]]D"),
    ("drop_hunk", "j\nX"),
    ("preview", "jj\n3"),
    ("report", "5"),
];

#[test]
fn each_screen_at_each_width() {
    for (name, keys) in SAMPLE_SCREENS {
        assert_snapshots(name, Rig::new().keys(keys));
    }

    assert_snapshots("connecting", &mut Rig::default());
    assert_snapshots("empty_inbox", &mut Rig::with_jobs(Vec::new()));
    assert_snapshots("no_jobs", Rig::with_jobs(Vec::new()).keys("2"));

    let jobs = vec![waiting(), with_held_write()];
    assert_snapshots("held_write", Rig::with_jobs(jobs).keys("a"));

    let mixed = vec![clean(5), violation(), waiting(), running(), unfinished()];
    assert_snapshots("mixed_inbox", &mut Rig::with_jobs(mixed));

    let disconnected = Event::Disconnected("the daemon has stopped".into());
    assert_snapshots("disconnected", Rig::new().event(disconnected));

    let mut troubled = status();
    troubled.paused = true;
    troubled.read_only = true;
    troubled.unconfined = true;
    troubled.repos[0].troubles = vec!["cannot reach api.github.com: connection refused".into()];
    let troubled = Event::Status(troubled);
    assert_snapshots("viewer_in_trouble", Rig::new().event(troubled).keys("3"));
}

/// Compares the screen with its snapshot at four sizes.
fn assert_snapshots(name: &str, rig: &mut Rig) {
    let sizes = [(60, 20), (80, 24), (120, 24), (200, 24)];
    insta::assert_snapshot!(
        name,
        sizes
            .map(|(columns, rows)| rig.event(Event::Resized(columns, rows)).screen())
            .join("\n")
    );

    // These are too small to be of use, but no reason to crash.
    for (columns, rows) in [(0, 0), (1, 1), (12, 6), (200, 3), (5, 100)] {
        rig.event(Event::Resized(columns, rows)).screen();
    }
}

#[test]
fn the_look_follows_the_terminal() {
    let rig_with_look = |change: fn(&mut Look)| {
        let mut rig = Rig::new();
        change(&mut rig.state.look);
        rig
    };
    let uses = |rig: &Rig, is_wanted: fn(Color) -> bool| {
        rig.buffer().content.iter().any(|cell| is_wanted(cell.fg))
    };

    let usual = Rig::new();
    let is_beyond_basic = |colour| matches!(colour, Color::Rgb(..) | Color::Indexed(_));
    assert!(uses(&usual, |colour| colour == Color::Yellow));
    assert!(!uses(&usual, is_beyond_basic));

    let colourless = rig_with_look(|look| look.colourless = true);
    assert_eq!(colourless.screen(), usual.screen());
    assert!(!uses(&colourless, |colour| colour != Color::Reset));

    let light = rig_with_look(|look| look.light = true);
    let is_pale = |colour| matches!(colour, Color::Yellow | Color::Cyan);
    assert!(!uses(&light, is_pale));

    let ascii_screen = |keys| rig_with_look(|look| look.ascii = true).keys(keys).screen();
    for keys in ["", "ja", "j\n", "j\ne", "5"] {
        assert!(ascii_screen(keys).is_ascii());
    }
    assert!(ascii_screen("j\n1").contains("<U+6F22>"));
}

#[test]
fn changed_words_are_marked_without_colour() {
    let buffer = Rig::new().keys("j\n").buffer();
    let below_header = &buffer.content[80..];
    let marked: String = below_header
        .iter()
        .filter(|cell| cell.modifier.contains(Modifier::REVERSED))
        .map(|cell| cell.symbol())
        .collect();
    assert_eq!(marked, " - discount");
}

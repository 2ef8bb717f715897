//! Two operators, a poll and a reload act on the same jobs at the same moment.

use std::{sync::Barrier, thread, time::Duration};

use cordon_testkit::{Ran, World, assert_says};
use fastrand::Rng;

use crate::{text, world};

const SEED: u64 = 20;
/// Either decision of a pair rules the other out.
const PAIRS: [[&str; 2]; 5] = [
    ["approve", "approve"],
    ["approve", "discard"],
    ["approve", "retry"],
    ["discard", "discard"],
    ["retry", "retry"],
];

/// Runs the commands at once, each after a seeded pause of a few milliseconds.
fn race<const N: usize>(world: &World, random: &mut Rng, commands: [Vec<&str>; N]) -> [Ran; N] {
    let start = &Barrier::new(N);
    thread::scope(|scope| {
        let racing = commands.map(|command| {
            let pause = Duration::from_millis(random.u64(..8));
            scope.spawn(move || {
                start.wait();
                thread::sleep(pause);
                world.try_cordon(&command)
            })
        });
        racing.map(|thread| thread.join().unwrap())
    })
}

#[test]
fn one_decision_wins_and_the_other_operator_is_told() {
    let mut random = Rng::with_seed(SEED);
    let world = world(r#"echo "$title" >>README.md; ok"#).started();
    let mut pairs = PAIRS.repeat(2);
    random.shuffle(&mut pairs);

    let ids: Vec<_> = (0..pairs.len())
        .map(|index| world.request(&format!("Fix {index}")))
        .collect();
    let jobs: Vec<_> = ids
        .iter()
        .map(|id| world.wait(*id, "awaiting_approval"))
        .collect();
    // A job that is retried then stays in the queue.
    world.cordon(&["pause"]);

    let mut approved = 0;
    for (job, pair) in jobs.iter().zip(pairs) {
        let id = job["id"].to_string();
        let [one, other] = pair.map(|verb| match verb {
            "approve" => vec![verb, &id, "--plan", text(&job["plan"]["digest"])],
            _ => vec![verb, &id],
        });
        let commands = [one, other, vec!["poll"], vec!["reload"]];
        let [one, other, poll, reload] = race(&world, &mut random, commands);
        assert_eq!([poll.status, reload.status], [0, 0], "{}", reload.stderr);

        let (winner, loser) = match [one.status, other.status] {
            [0, 1] => (pair[0], other),
            [1, 0] => (pair[1], one),
            statuses => panic!("{pair:?}: {statuses:?} {} {}", one.stderr, other.stderr),
        };

        let (event, state) = match winner {
            "approve" => ("approved", "done"),
            "discard" => ("discarded", "discarded"),
            _ => ("retried", "queued"),
        };
        assert_says!(
            loser.stderr,
            &format!("job {id}: "),
            &format!("{event} by ")
        );
        let job = world.wait(job["id"].as_u64().unwrap(), state);
        let events = job["timeline"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["event"]));
        let decisions = events.filter(|it| ["approved", "discarded", "retried"].contains(it));
        assert_eq!(decisions.collect::<Vec<_>>(), [event]);
        approved += usize::from(winner == "approve");
    }

    world.cordon(&["poll"]);
    assert_eq!(world.jobs().len(), jobs.len());
    assert_eq!(world.github.landed("POST */pulls"), approved);
    assert_eq!(world.repo.other_branches().len(), approved);
    world.cordon(&["audit", "verify"]);
}

//! Kills the daemon at each step of each kind of job and around each write, among other faults.
//!
//! A seed fixes the choices. The exact moment of a kill is up to the kernel's scheduler.

mod round;
mod stories;

use std::{sync::Mutex, thread};

use round::{Tally, round};
use stories::{STRAIGHT, TEAMWORK};

#[test]
fn a_short_seeded_round() {
    let tally = round(&STRAIGHT, 7, 0.25);
    assert!(kills(&tally) >= 10, "{tally:#?}");
}

#[test]
fn a_short_seeded_round_of_teamwork() {
    let tally = round(&TEAMWORK, 7, 0.1);
    assert!(kills(&tally) >= 5, "{tally:#?}");
}

#[test]
#[ignore = "takes some minutes: make test-faults"]
fn at_least_500_kills() {
    let first: u64 = std::env::var("CORDON_SEED").unwrap().parse().unwrap();
    println!("SEED={first}");
    let total = Mutex::new(Tally::new());
    let seeds = Mutex::new(first..);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while kills(&total.lock().unwrap()) < 500 {
                    let seed = seeds.lock().unwrap().next().unwrap();
                    let tally = round([&STRAIGHT, &TEAMWORK][seed as usize % 2], seed, 0.9);
                    tally.into_iter().for_each(|(what, times)| {
                        *total.lock().unwrap().entry(what).or_default() += times
                    });
                }
            });
        }
    });
    let total = total.into_inner().unwrap();
    println!("{total:#?}\n{} kills", kills(&total));

    for (kind, state) in STRAIGHT.jobs.iter().flat_map(|kind| {
        ["preparing", "running", "inspecting", "publishing"].map(|state| (kind, state))
    }) {
        assert!(
            total.contains_key(&format!("kill: {kind} {state}")),
            "{kind} {state}"
        );
    }
    for step in TEAMWORK.steps {
        assert!(total.contains_key(&format!("step: {step}")), "{step}");
    }
}

fn kills(tally: &Tally) -> u32 {
    tally
        .iter()
        .filter(|(what, _)| what.starts_with("kill"))
        .map(|(_, times)| times)
        .sum()
}

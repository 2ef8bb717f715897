//! Kills the daemon at each step of each kind of job and around each write, among other faults.
//!
//! A seed fixes the choices. The exact moment of a kill is up to the kernel's scheduler.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use cordon_testkit::{Clock, EngineProxy, PATIENCE, SmallDisk, World, github::Fault, until};
use fastrand::Rng;
use rusqlite::{Connection, OpenFlags};
use serde_json::json;

use crate::{as_root, review::REVIEWER, step_command, world};

/// Each write of a round, and how often it is made. Issue 1 is investigated, issue 2 is fixed, and
/// number 3 is the pull request.
const WRITES: [(&str, usize); 9] = [
    ("POST */git-receive-pack", 2),
    ("POST */pulls", 1),
    ("POST */issues/1/comments", 1),
    ("POST */issues/2/comments", 1),
    ("PATCH */issues/2", 1),
    ("POST */issues/3/comments", 2),
    ("PATCH */issues/comments/*", 1),
    ("POST */pulls/3/reviews", 1),
    ("POST */statuses/*", 2),
];
const JOBS: [&str; 5] = ["fix", "investigate", "review", "revise", "review"];
/// How many faults of a round may cost a run. After a third lost run, a job would rightly need a
/// person.
const COSTLY_FAULTS: u32 = 2;
const FAULTS: [&str; 9] = [
    "5xx",
    "rate limit",
    "expired token",
    "cut reply",
    "failed fetch",
    "clock",
    "hung engine",
    "engine down",
    "full disk",
];
const OUTAGE: Duration = Duration::from_millis(700);

/// How often each thing happened.
type Tally = BTreeMap<String, u32>;

#[test]
fn a_short_seeded_round() {
    let tally = round(7, 0.25);
    assert!(kills(&tally) >= 10, "{tally:#?}");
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
                    let tally = round(seed, 0.9);
                    tally.into_iter().for_each(|(what, times)| {
                        *total.lock().unwrap().entry(what).or_default() += times
                    });
                }
            });
        }
    });
    let total = total.into_inner().unwrap();
    println!("{total:#?}\n{} kills", kills(&total));

    for (kind, state) in JOBS.iter().flat_map(|kind| {
        ["preparing", "running", "inspecting", "publishing"].map(|state| (kind, state))
    }) {
        assert!(
            total.contains_key(&format!("kill: {kind} {state}")),
            "{kind} {state}"
        );
    }
}

fn kills(tally: &Tally) -> u32 {
    tally
        .iter()
        .filter(|(what, _)| what.starts_with("kill"))
        .map(|(_, times)| times)
        .sum()
}

struct Round {
    world: World,
    engine: EngineProxy,
    clock: Clock,
    disk: Option<SmallDisk>,
    random: Rng,
    costly: u32,
    tally: Tally,
}

/// Takes the jobs of one round to their ends through faults, and returns what happened. `share` is
/// the probability that the daemon is killed at each chance.
fn round(seed: u64, share: f64) -> Tally {
    println!("A round with the seed {seed}");
    let mut world = world(&format!(
        "case $CORDON_KIND in fix | revise) fix; exit ;; esac\n{REVIEWER}\n\
         judge pass \"$(finding warning Vague README.md 2)\""
    ));
    let engine = EngineProxy::start(&world.path("engine.sock"));
    let clock = Clock::of(&mut world);
    world.top = "poll_interval = '300ms'".into();
    let disk = as_root("a full disk among the faults").then(|| SmallDisk::of(&mut world));
    world.sandbox += &format!("\nengine = 'unix://{}'", engine.socket.display());
    world.worker += "\nattempts = 1";
    world.repos += &format!(
        "review = true\nauto_approve = {}{}{}",
        json!(JOBS),
        step_command("setup", "true"),
        step_command("verify", "true")
    );
    world.start();

    let mut round = Round {
        world,
        engine,
        clock,
        disk,
        random: Rng::with_seed(seed),
        costly: 0,
        tally: Tally::new(),
    };
    round.arm(share);
    round.play(share);
    round.check();
    round.tally
}

impl Round {
    fn arm(&mut self, share: f64) {
        for pattern in WRITES
            .iter()
            .flat_map(|(pattern, times)| std::iter::repeat_n(pattern, *times))
        {
            let after = if self.random.u8(..4) == 0 {
                Fault::LoseReply
            } else {
                Fault::HangAfter
            };
            for fault in [Fault::Hang, after]
                .into_iter()
                .filter(|_| self.random.f64() < share)
            {
                self.world.github.inject(pattern, 1, fault);
            }
        }

        for label in ["cordon:investigate", "cordon:fix"] {
            self.world
                .github
                .open_issue("acme/app", "maintainer", "Look", "")
                .label_as("maintainer", label);
        }
    }

    /// Follows the audit log and injects faults until the round is over. Each step of a job gives
    /// only one chance to kill the daemon, so a job that starts over gets further.
    fn play(&mut self, share: f64) {
        let sql = "SELECT seq, job, origin ->> 'kind', entry ->> 'event', \
                   concat(entry ->> 'action', entry ->> 'notice', \
                   iif(entry ->> 'event' = 'step_begun', entry ->> 'step', ''))
                   FROM audit JOIN jobs ON id = job WHERE seq > ? ORDER BY seq LIMIT 1";
        let mut cursor = 0u64;
        let mut passed = HashSet::new();
        let mut hung = 0;
        let mut asked = false;
        let mut moved = Instant::now();
        loop {
            assert!(
                moved.elapsed() < PATIENCE,
                "nothing moves: {:#?}",
                self.world.jobs()
            );

            let next: Option<(u64, u64, String, String, String)> = self
                .database()
                .query_row(sql, [cursor], |row| row.try_into())
                .ok();
            let hanging: Vec<_> = self
                .world
                .github
                .seen("P*")
                .into_iter()
                .filter(|seen| seen.hangs)
                .collect();
            if hanging.len() > hung {
                hung = hanging.len();
                moved = Instant::now();
                self.kill("around a write");
            } else if let Some((seq, job, kind, event, part)) = next {
                cursor = seq;
                let is_new = passed.insert((job, event, part));
                if is_new {
                    moved = Instant::now();
                    let state: String = self
                        .database()
                        .query_row("SELECT state FROM jobs WHERE id = ?", [job], |row| {
                            row.get(0)
                        })
                        .unwrap_or_default();
                    if self.random.f64() < share {
                        self.kill(&format!("{kind} {state}"));
                    }
                }
            } else {
                let done = self.database().query_row(
                    "SELECT count(*) FROM jobs WHERE state = 'done'",
                    [],
                    |row| row.get(0),
                );
                match done {
                    Ok(5) => return,
                    Ok(3) if !std::mem::replace(&mut asked, true) => {
                        _ = self
                            .world
                            .github
                            .pull(3)
                            .issue
                            .comment("maintainer", "/cordon more")
                    }
                    _ => thread::sleep(Duration::from_millis(3)),
                }
            }
        }
    }

    fn kill(&mut self, when: &str) {
        assert!(self.world.pid().is_some(), "the daemon died by itself");
        self.world.crash();
        self.count(&format!("kill: {when}"));
        let fault = *self.random.choice(&FAULTS).unwrap();
        let is_costly = matches!(fault, "engine down" | "full disk");
        if self.random.u8(..3) > 0 || is_costly && self.costly == COSTLY_FAULTS {
            return self.world.spawn();
        }
        let reads = |fault| self.world.github.inject("GET /repos/*", 1, fault);
        match fault {
            "5xx" => reads(Fault::status(503, "Away")),
            "rate limit" => reads(Fault::Answer(
                429,
                vec![("retry-after", "1".into())],
                json!({}),
            )),
            "expired token" => reads(Fault::status(401, "Bad credentials")),
            "cut reply" => reads(Fault::Cut),
            "failed fetch" => self
                .world
                .github
                .inject("GET /git/*", 1, Fault::status(502, "Away")),
            "clock" => self.clock.shift_by_days(self.random.i64(-2..=2)),
            _ => {}
        }
        self.count(fault);
        self.costly += u32::from(is_costly);
        self.engine.set_hung(fault == "hung engine");
        self.engine.set_down(fault == "engine down");
        self.world.spawn();
        until(|| self.world.try_cordon(&["status"]).status == 0);
        let disk = self.disk.as_ref().filter(|_| fault == "full disk");
        disk.inspect(|disk| disk.fill());
        thread::sleep(OUTAGE);
        disk.inspect(|disk| disk.free());
        self.engine.set_hung(false);
        self.engine.set_down(false);
    }

    /// Opens the database read-only, so that the daemon is the one to recover it after a kill.
    fn database(&self) -> Connection {
        Connection::open_with_flags(
            self.world.path("state/db/cordon.db"),
            OpenFlags::SQLITE_OPEN_READ_ONLY,
        )
        .unwrap()
    }

    fn count(&mut self, what: &str) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    fn check(&mut self) {
        let world = &self.world;
        until(|| world.try_cordon(&["poll"]).status == 0);
        let mut jobs: Vec<_> = world
            .jobs()
            .iter()
            .map(|job| json!([job["kind"], job["outcome"], job["attempts_spent"]]))
            .collect();
        jobs[..2].sort_by_key(ToString::to_string);
        assert_eq!(jobs, JOBS.map(|kind| json!([kind, "published", 0])));

        for (pattern, times) in &WRITES[1..] {
            assert_eq!(world.github.landed(pattern), *times, "{pattern}");
        }

        let branches = world.repo.other_branches();
        assert_eq!(
            (
                branches.len(),
                world
                    .repo
                    .sh(&format!("git rev-list --count trunk..{}", branches[0]))
            ),
            (1, "2".into())
        );

        world.until_clean();
        until(|| {
            fs::read_dir(world.path("state/publishing"))
                .unwrap()
                .count()
                == 0
        });
        world.cordon(&["audit", "verify"]);
    }
}

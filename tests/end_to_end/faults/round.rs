//! One round: a story that is played to its end through kills and other faults.

use std::{
    collections::{BTreeMap, HashSet},
    fs, thread,
    time::{Duration, Instant},
};

use cordon_testkit::{Clock, EngineProxy, PATIENCE, SmallDisk, World, github::Fault, until};
use fastrand::Rng;
use rusqlite::{Connection, OpenFlags};
use serde_json::json;

use super::stories::Story;
use crate::{as_root, world};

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
pub type Tally = BTreeMap<String, u32>;

struct Round {
    story: &'static Story,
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
pub fn round(story: &'static Story, seed: u64, share: f64) -> Tally {
    println!("A round with the seed {seed}");
    let mut world = world("");
    let engine = EngineProxy::start(&world.path("engine.sock"));
    let clock = Clock::of(&mut world);
    world.top = "poll_interval = '300ms'".into();
    let disk = as_root("a full disk among the faults").then(|| SmallDisk::of(&mut world));
    world.sandbox += &format!("\nengine = 'unix://{}'", engine.socket.display());
    world.worker += "\nattempts = 1";
    (story.set_up)(&mut world);
    world.start();

    let mut round = Round {
        story,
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
        let writes = self.story.writes.iter().chain(self.story.repeatable_writes);
        for pattern in writes.flat_map(|(pattern, times)| std::iter::repeat_n(pattern, *times)) {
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
        let mut acts = 0;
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
                let step = (event == "step_begun").then(|| format!("step: {part}"));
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
                        step.inspect(|step| self.count(step));
                    }
                }
            } else {
                let sql = "SELECT count(*) FROM jobs WHERE state = 'done'";
                let done = self.database().query_row(sql, [], |row| row.get(0));
                let done: usize = done.unwrap_or_default();
                match self.story.acts.get(acts) {
                    Some(act) => acts += usize::from(act(&self.world, done)),
                    None if done == self.story.jobs.len() => return,
                    None => {}
                }
                thread::sleep(Duration::from_millis(3));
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
        let kinds = self.story.jobs.iter();
        assert_eq!(
            jobs,
            Vec::from_iter(kinds.map(|kind| json!([kind, "published", 0])))
        );

        for (pattern, times) in self.story.writes {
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
            (1, self.story.commits.to_string())
        );

        (self.story.check)(world);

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

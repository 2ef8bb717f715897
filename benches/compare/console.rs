//! Compares the console when it has much to show with the console when it has little.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{BufWriter, Write},
    thread,
    time::{Duration, Instant},
};

use cordon_testkit::World;

use crate::{CORDON, compare, console_terminal::Console};

const MANY_JOBS: u64 = 100_000;
const FEW_JOBS: u64 = 100;
/// How many rows to move down. It is enough to cross the row at which the list asks for its next
/// page.
const STEPS: u64 = 51;
/// How long to watch an idle console. Ages are shown in minutes, so a shorter watch could miss the
/// frame that draws them again.
const IDLE: Duration = Duration::from_secs(70);

const FILES: usize = 10;
/// Each line that changes is in the diff twice.
const LINES_IN_A_FILE: usize = 50_000 / FILES / 2;
const LARGE_LOG: usize = 1_000_000_000;
const SMALL_LOG: usize = 10_000;
const LOG_LINE_BYTES: usize = 50;
const WORKER: &str = r#"case $title in
    Large*) sed -i s/before/after/ part*.rs ;;
    *) sed -i 1,5s/before/after/ part*.rs ;;
esac; ok"#;

const OLDEST: &str = "The oldest";
const WAITING: &str = "The newest";
const LAST_OF_THE_LOG: &str = "This is the last line.";
const ENTER: &str = "\r";

/// Times the console's screens and keys, and reports its output when idle and its peak memory.
pub fn measure() {
    let many = with_jobs(MANY_JOBS);
    let few = with_jobs(FEW_JOBS);
    let files = with_large_files();
    let peak = Cell::new(0);

    let inbox = |world| {
        let mut console = Console::start(world, &peak);
        let time = console.shows(WAITING) - console.started;
        (console, time)
    };
    let list = |world| {
        let mut console = inbox(world).0;
        let time = console.press("2", "Copy");
        (console, time)
    };
    let diff = |job: u64| {
        let mut console = inbox(&files).0;
        for row in 2..=job {
            console.press("j", &format!("> {row} "));
        }
        let time = console.press(ENTER, "value_0_0 = before");
        (console, time)
    };
    let log = |job: u64| diff(job).0.press("2", LAST_OF_THE_LOG);

    // Three consoles stay idle while the rest is timed. One of them holds the whole diff, and a
    // full window of the log.
    let mut reader = diff(3).0;
    reader.press(
        "G",
        &format!("value_{}_{} = after", FILES - 1, LINES_IN_A_FILE - 1),
    );
    reader.press("2", LAST_OF_THE_LOG);
    reader.press("g", "Line 0 ");
    let idle = [inbox(&many).0, list(&many).0, reader];
    let idle_since = Instant::now();

    let scaling = |name: &str, time: &dyn Fn(bool) -> Duration| {
        compare(
            &format!("{name}, {MANY_JOBS} jobs to {FEW_JOBS}"),
            || time(true),
            || time(false),
        );
    };
    let world = |is_large| if is_large { &many } else { &few };
    scaling("First frame", &|is_large| inbox(world(is_large)).1);
    scaling("Open Jobs", &|is_large| list(world(is_large)).1);
    scaling("Move a row", &|is_large| {
        let mut console = list(world(is_large)).0;
        let newest = if is_large { MANY_JOBS } else { FEW_JOBS };
        (1..=STEPS)
            .map(|step| console.press("j", &format!("> {} ", newest - step)))
            .sum::<Duration>()
            / STEPS as u32
    });
    scaling("Go to the oldest", &|is_large| {
        list(world(is_large)).0.press("G", OLDEST)
    });
    scaling("Open a job", &|is_large| {
        list(world(is_large)).0.press(ENTER, "+fixed")
    });
    scaling("Find the oldest", &|is_large| {
        let mut console = list(world(is_large)).0;
        console.press("/", "enter go");
        console.press("\x1b[200~oldest\x1b[201~", "oldest");
        console.press(ENTER, OLDEST)
    });
    compare("Open a log, 1 GB to 10 kB", || log(2), || log(1));
    compare(
        "Open a diff, 50000 lines to 100",
        || diff(3).1,
        || diff(1).1,
    );

    thread::sleep(IDLE.saturating_sub(idle_since.elapsed()));
    let most = idle
        .map(|console| console.unread())
        .into_iter()
        .max()
        .unwrap();
    let rate = most as f64 / idle_since.elapsed().as_secs_f64();
    println!("{:<44}{rate:>9.2} B/s", "Console's output when idle");
    println!(
        "{:<44}{:>9.2} MB",
        "Console's peak resident memory",
        peak.get() as f64 / 1e6
    );
}

/// Starts a world with `count` jobs. The first job is published, the last awaits approval, and
/// those between are copies of the first.
pub fn with_jobs(count: u64) -> World {
    let mut world = World::new(CORDON, "fix").started();
    world.publish(world.request(OLDEST));
    world.until_clean();
    world.stop();

    // The copies share the first job's plan. They break the audit log's chain, which the console
    // does not check.
    let copy = format!(
        "BEGIN;
         CREATE TEMP TABLE copies AS WITH RECURSIVE ids (n) AS
             (VALUES (2) UNION ALL SELECT n + 1 FROM ids WHERE n + 1 < {count}) SELECT n FROM ids;
         INSERT INTO jobs SELECT n, repo, 1000 + n, state, ready_at,
             json_replace(origin, '$.title', 'Copy ' || n, '$.issue.number', 1000 + n),
             progress, created_at, updated_at, lane FROM copies CROSS JOIN jobs WHERE id = 1;
         INSERT INTO requests SELECT n, request FROM copies CROSS JOIN requests WHERE job = 1;
         INSERT INTO steps SELECT n, run, step, spec, started_at
             FROM copies CROSS JOIN steps WHERE job = 1;
         INSERT INTO audit (job, entry, hash) SELECT n, entry, hash
             FROM copies CROSS JOIN audit WHERE job = 1;
         COMMIT;"
    );
    world.database().execute_batch(&copy).unwrap();
    world.start();

    world
        .github
        .open_issue("acme/app", "maintainer", WAITING, "")
        .label("maintainer");
    world.cordon(&["poll"]);
    world.wait(count, "awaiting_approval");
    world.until_clean();
    world
}

/// Starts a world with three jobs. Job 1 has a small log and a small diff, job 2 has a large log,
/// and job 3 has a large log and a large diff.
fn with_large_files() -> World {
    let mut world = World::new(CORDON, WORKER);
    for file in 0..FILES {
        let line = |line| format!("let value_{file}_{line} = before(first, second) + {line};\n");
        let text: String = (0..LINES_IN_A_FILE).map(line).collect();
        fs::write(world.repo.path.join(format!("part{file}.rs")), text).unwrap();
    }

    world.repo.commit("git config gc.auto 0");
    world.start();
    for title in [WAITING, "A large log", "Large in both"] {
        world.wait(world.request(title), "awaiting_approval");
    }
    world.until_clean();

    // The daemon keeps only the two ends of a long log, so the files are replaced.
    let log = |job: u64| world.path(&format!("state/logs/{job}-1-agent.log"));
    for (job, bytes) in [(1, SMALL_LOG), (2, LARGE_LOG)] {
        let mut file = BufWriter::new(File::create(log(job)).unwrap());
        for line in 0..bytes / LOG_LINE_BYTES {
            writeln!(file, "Line {line:<9} of what a worker might print here.").unwrap();
        }
        writeln!(file, "{LAST_OF_THE_LOG}").unwrap();

        // Otherwise the kernel would write it out while the console is being timed.
        file.into_inner().unwrap().sync_all().unwrap();
    }

    fs::remove_file(log(3)).unwrap();
    fs::hard_link(log(2), log(3)).unwrap();
    world
}

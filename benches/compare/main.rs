//! Times Cordon beside the simplest thing that does the same work. `docs/performance.md` explains
//! the method.

mod console;
mod console_terminal;
mod first_token;
mod flood;
mod footprint;
mod growth;
mod large;
mod many_repos;
mod microvm;
mod mutation_check;
mod overshoot;
mod pods;
mod poll_to_pull_request;
mod proof;
mod proxy_throughput;
mod rebase;
mod report;
mod services;
mod simulated_node;
mod stop_all;
mod throughput;

use std::{
    env, fs,
    path::Path,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use cordon_testkit::{World, be_patient, run, until};
use jiff::Timestamp;
use serde_json::Value;

const CORDON: &str = env!("CARGO_BIN_EXE_cordon");
const ROUNDS: usize = 15;
/// What a request to GitHub usually takes.
const LATENCY: Duration = Duration::from_millis(80);
const BENCHMARKS: [(&str, fn()); 26] = [
    ("poll_to_pull_request", poll_to_pull_request::usual),
    ("large_tree", large::tree),
    ("large_history", large::history),
    ("poll_of_many", many_repos::poll),
    ("hanging", many_repos::hanging),
    ("throughput_of_jobs", throughput::measure),
    ("idle", footprint::idle),
    ("own_pulls", footprint::idle_with_own_pulls),
    ("in_a_row", footprint::in_a_row),
    ("flood", flood::measure),
    ("overshoot", || {
        [200, 10_000].into_iter().for_each(overshoot::measure)
    }),
    ("finished_jobs", growth::finished_jobs),
    ("open_pulls", growth::open_pulls),
    ("mutation_check", || mutation_check::measure(10_000)),
    ("proof", || proof::measure(10)),
    ("report", || report::measure(100_000)),
    ("rebase", || {
        [200, 10_000].into_iter().for_each(rebase::measure)
    }),
    ("services", services::measure),
    ("first_token", first_token::measure),
    ("proxy_throughput", proxy_throughput::measure),
    ("stop_all", || stop_all::measure(8)),
    ("console", console::measure),
    ("microvm_small", || microvm::measure(200, 9)),
    ("microvm_large", || microvm::measure(10_000, 3)),
    ("pod_step", || pods::step(200)),
    ("pods_held", || pods::held(500)),
];
/// How the names start of the benchmarks that need a cluster. They run only if they are named.
const ON_A_CLUSTER: &str = "pod";

/// Runs the benchmarks that have one of the arguments in their names, or all of them if there is no
/// argument.
fn main() -> ExitCode {
    // Cargo adds this flag to the arguments.
    let arguments: Vec<_> = env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();

    if let [flag, way, proxy, origin] = &arguments[..]
        && flag == proxy_throughput::CLIENT
    {
        println!(
            "{}",
            proxy_throughput::download(way, proxy, origin).as_nanos()
        );
        return ExitCode::SUCCESS;
    }

    let is_chosen = |name: &str| match arguments.is_empty() {
        true => !name.starts_with(ON_A_CLUSTER),
        false => arguments.iter().any(|part| name.contains(part)),
    };
    let chosen: Vec<_> = BENCHMARKS
        .iter()
        .filter(|(name, _)| is_chosen(name))
        .collect();
    if chosen.is_empty() {
        eprintln!(
            "No benchmark has such a name. They are {}.",
            BENCHMARKS.map(|(name, _)| name).join(", ")
        );
        return ExitCode::FAILURE;
    }

    be_patient();
    println!(
        "{:<52}{:>12}{:>12}   ratio (quartiles)",
        "Median", "Cordon", "baseline"
    );
    for (_, measure) in chosen {
        measure();
    }
    ExitCode::SUCCESS
}

/// Prints the median times of Cordon and of the baseline, and their ratio. Each round runs both,
/// and they take turns to go first. One more round comes first to warm up.
fn compare(name: &str, cordon: impl Fn() -> Duration, baseline: impl Fn() -> Duration) {
    compare_in(ROUNDS, name, cordon, baseline);
}

/// Does what `compare` does, in a given number of rounds. Fewer rounds than usual are for work that
/// takes so long that it needs no warming up.
fn compare_in(
    rounds: usize,
    name: &str,
    cordon: impl Fn() -> Duration,
    baseline: impl Fn() -> Duration,
) {
    let round = |index: usize| {
        if index.is_multiple_of(2) {
            (cordon().as_secs_f64(), baseline().as_secs_f64())
        } else {
            let theirs = baseline().as_secs_f64();
            (cordon().as_secs_f64(), theirs)
        }
    };
    if rounds == ROUNDS {
        round(ROUNDS);
    }
    let rounds: Vec<_> = (0..rounds).map(round).collect();

    let quartiles = |value: fn(&(f64, f64)) -> f64| {
        let mut values: Vec<_> = rounds.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
    };
    let [_, ours, _] = quartiles(|round| round.0);
    let [_, theirs, _] = quartiles(|round| round.1);
    let [low, ratio, high] = quartiles(|round| round.0 / round.1);
    println!(
        "{name:<52}{:>9.2} ms{:>9.2} ms   {ratio:.2} ({low:.2} to {high:.2})",
        ours * 1e3,
        theirs * 1e3
    );
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Returns the time from the exit of a job's worker to the job's plan, by the audit log.
fn from_exit_to_gate(job: &Value) -> Duration {
    time_between(job, "exited", "planned")
}

/// Runs a fix, and returns the time from the start of its run to the end of reading its files back.
fn time_of_a_step(world: &World) -> Duration {
    let id = world.request("Fix");
    // Asking for the job would take the processor from the step.
    let database = world.database();
    let sql = "SELECT state IN ('queued', 'preparing', 'running') FROM jobs WHERE id = ?";
    while database.query_row(sql, [id], |row| row.get(0)).unwrap() {
        std::thread::sleep(Duration::from_millis(50));
    }

    let job = world.wait(id, "awaiting_approval");
    world.cordon(&["discard", &id.to_string()]);
    world.until_clean();
    time_between(&job, "scheduled", "exited")
}

fn time_between(job: &Value, first: &str, last: &str) -> Duration {
    let time_of = |event: &str| {
        let mut timeline = job["timeline"].as_array().unwrap().iter();
        let entry = timeline.find(|entry| entry["event"] == event).unwrap();
        entry["at"].as_str().unwrap().parse::<Timestamp>().unwrap()
    };
    Duration::try_from(time_of(last).duration_since(time_of(first))).unwrap()
}

fn report(name: &str, figure: String) {
    println!("{name:<52}{figure}");
}

/// Returns a field of a process's status, such as `VmRSS`, in megabytes.
fn memory(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    let kibibytes: f64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    kibibytes * 1024.0 / 1e6
}

/// Returns the size of a directory in megabytes, by `du` with `options`. Files that vanish during
/// the count are skipped.
fn disk_usage(directory: &Path, options: &str) -> f64 {
    let script = format!("du -sB1 {options} . 2>/dev/null | cut -f1");
    let bytes = run(Command::new("sh")
        .args(["-c", &script])
        .current_dir(directory));
    bytes.parse::<f64>().unwrap() / 1e6
}

/// Waits until this many jobs are done. It asks the database, which disturbs the daemon less than a
/// command would.
fn await_done(world: &World, jobs: u64) {
    let database = world.database();
    let mut done = 0;
    while done < jobs {
        let before = done;
        until(|| {
            done = database
                .query_row(
                    "SELECT count(*) FROM jobs WHERE state = 'done'",
                    [],
                    |row| row.get(0),
                )
                .unwrap();
            done > before
        });
    }
}

//! Compares the start of a step that has PostgreSQL and Redis with `docker compose up --wait`.

use std::{
    cell::Cell,
    fs,
    path::PathBuf,
    process::Command,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cordon_testkit::{
    World, assert_says,
    databases::{POSTGRES, PYTHON, REDIS},
    run,
};
use serde_json::{Value, json};

use crate::{CORDON, await_done, compare, timed};

/// Prints the time at which it started, and then shows that both databases answer at the first try.
const WORKER: &str = r#"
date +%s%N
python3 <<'END'
import psycopg2, redis
psycopg2.connect("postgres://postgres:test@127.0.0.1/shop")
redis.Redis().ping()
print("both answer")
END
fix"#;

/// Times Cordon against Compose with the images' own volumes, and then with the data in memory.
pub fn measure() {
    let mut world = World::new(CORDON, WORKER);
    world.sandbox = format!("image = '{}'", *PYTHON);
    world.repos += &format!(
        "auto_approve = ['fix']\n\
         [[repo.service]]\n\
         name = 'db'\n\
         image = '{}'\n\
         env = {{ POSTGRES_PASSWORD = 'test', POSTGRES_DB = 'shop' }}\n\
         ready = ['pg_isready']\n\
         [[repo.service]]\n\
         name = 'cache'\n\
         image = '{}'\n",
        *POSTGRES, *REDIS
    );
    world.start();

    let jobs = Cell::new(0);
    let cordon = || {
        jobs.set(jobs.get() + 1);
        from_poll_to_worker(&world, jobs.get())
    };

    let mut services = compose_services();
    let on_volumes = Compose::new(&world, &services);
    compare("Two databases, Compose on volumes", cordon, || {
        on_volumes.time_up()
    });
    drop(on_volumes);

    services["db"]["tmpfs"] = json!(["/var/lib/postgresql/data"]);
    services["cache"]["tmpfs"] = json!(["/data"]);
    let in_memory = Compose::new(&world, &services);
    compare("Two databases, Compose on tmpfs", cordon, || {
        in_memory.time_up()
    });
}

/// Runs the job with the id `job`, and returns the time from its poll to its worker's first command.
fn from_poll_to_worker(world: &World, job: u64) -> Duration {
    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "Please.");
    issue.label("maintainer");

    let polled = SystemTime::now();
    world.cordon(&["poll"]);
    await_done(world, job);
    world.until_clean();

    assert_eq!(world.job(job)["run"], 1);
    let log = world.log(job);
    assert_says!(log, "both answer");
    let nanoseconds = log.lines().next().unwrap().parse().unwrap();
    let started = UNIX_EPOCH + Duration::from_nanos(nanoseconds);
    started.duration_since(polled).unwrap()
}

/// Returns the same two services for a Compose file.
fn compose_services() -> Value {
    let health_check = |test: &[&str]| json!({ "test": test, "interval": "250ms", "retries": 240 });
    json!({
        "db": {
            "image": *POSTGRES,
            "environment": { "POSTGRES_PASSWORD": "test", "POSTGRES_DB": "shop" },
            // Without a host, the check would pass on the temporary server of the first start.
            "healthcheck": health_check(&["CMD", "pg_isready", "--host=127.0.0.1"]),
        },
        "cache": {
            "image": *REDIS,
            "healthcheck": health_check(&["CMD", "redis-cli", "ping"]),
        },
    })
}

/// A Compose project. Dropping it removes whatever a failed round has left.
struct Compose {
    program: String,
    file: PathBuf,
}

impl Compose {
    /// Writes the project's file in the world's directory.
    fn new(world: &World, services: &Value) -> Self {
        let file = world.path("compose.json");
        let name = format!("cordon-bench-{}", std::process::id());
        let project = json!({ "name": name, "services": services });
        fs::write(&file, project.to_string()).unwrap();

        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kit/compose.sh");
        Self {
            program: run(Command::new("sh").arg(script)),
            file,
        }
    }

    /// Returns the time that `up --wait` takes, and removes the services afterwards.
    fn time_up(&self) -> Duration {
        let time = timed(|| drop(run(&mut self.command(&["up", "--wait", "--pull=never"]))));
        run(&mut self.down());
        time
    }

    fn down(&self) -> Command {
        self.command(&["down", "--volumes", "--timeout=0"])
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("--file").arg(&self.file).args(arguments);
        command
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        self.down().output().ok();
    }
}

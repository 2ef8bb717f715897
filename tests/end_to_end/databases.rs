//! Tests services with the real PostgreSQL and the real Redis, in images that are laid out like the
//! official ones.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cordon_testkit::{
    World, assert_says, be_patient,
    databases::{POSTGRES, PYTHON, REDIS},
    github::From,
    until_it_says,
};
use serde_json::json;

use crate::{conformance::On, review::after_poll, step_command, world};

/// The variables with which PostgreSQL makes the database that `DATABASE_URL` names.
const SHOP_DATABASE: &str = "POSTGRES_PASSWORD = 'test', POSTGRES_DB = 'shop'";

/// Writes a project that keeps prices in PostgreSQL and caches them in Redis. Its fault is that a
/// new price leaves the old one in the cache.
const SHOP: &str = r#"
echo __pycache__ >.gitignore

cat >shop.py <<'END'
import os, psycopg2, redis

cache = redis.Redis()
connection = psycopg2.connect(os.environ["DATABASE_URL"])
connection.autocommit = True
sql = connection.cursor()
sql.execute("CREATE TABLE IF NOT EXISTS prices (item text PRIMARY KEY, cents integer)")

def price(item):
    if not cache.exists(item):
        sql.execute("SELECT cents FROM prices WHERE item = %s", [item])
        cache.set(item, sql.fetchone()[0])
    return int(cache.get(item))

def print_contents():
    sql.execute("SELECT item FROM prices")
    print("rows:", sql.fetchall(), "keys:", cache.keys())

def set_price(item, cents):
    sql.execute("DELETE FROM prices WHERE item = %s", [item])
    sql.execute("INSERT INTO prices VALUES (%s, %s)", [item, cents])
END

cat >test_shop.py <<'END'
from shop import price, set_price

def test_a_price_is_kept():
    set_price("tea", 300)
    assert price("tea") == 300
END
"#;

/// Leaves a row and a key in the databases. It then fixes the shop's fault, and adds a test.
const FIXER: &str = r#"
python3 -c 'from shop import *; set_price("litter", 1); price("litter")'
python3 -c 'import shop; shop.print_contents()'

echo '    cache.delete(item)' >>shop.py
cat >>test_shop.py <<'END'

def test_a_new_price_replaces_a_cached_one():
    set_price("jam", 400)
    price("jam")
    set_price("jam", 450)
    assert price("jam") == 450
END
ok
"#;

/// Waits until no other test runs PostgreSQL, whose every first start keeps a core busy.
fn take_a_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    be_patient();
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sets up a world whose steps have both databases. `variables` is PostgreSQL's environment, and
/// `settings` has more lines for the repository. Redis has no setting but its image.
fn with_databases(script: &str, variables: &str, settings: &str) -> World {
    let mut world = world(script);
    world.sandbox = format!(
        "image = '{}'\n\
         env = {{ DATABASE_URL = 'postgres://postgres:test@127.0.0.1/shop' }}",
        *PYTHON
    );
    world.repos += &format!(
        "{settings}\n\
         [[repo.service]]\n\
         name = 'db'\n\
         image = '{}'\n\
         env = {{ {variables} }}\n\
         ready = ['pg_isready']\n\
         ready_timeout = '5m'\n\
         [[repo.service]]\n\
         name = 'cache'\n\
         image = '{}'\n",
        *POSTGRES, *REDIS
    );
    world
}

#[test]
fn a_fix_is_proven_on_databases_that_hold_nothing_of_the_agents() {
    prove_a_fix(On::Containers);
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_fix_is_proven_on_databases_that_are_sidecars_on_kubernetes() {
    cordon_testkit::be_patient();
    prove_a_fix(On::Pods);
}

fn prove_a_fix(on: On) {
    let _turn = take_a_turn();
    let verify = step_command(
        "verify",
        "python3 -c 'import shop; shop.print_contents()'; pytest --junitxml=$CORDON_TEST_REPORT",
    );
    let mut world = on.apply(with_databases(FIXER, SHOP_DATABASE, &verify));
    world.repo.commit(SHOP);
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(job["proof"]["verdict"], "proven", "{}", job["proof"]);
    assert_says!(job["proof"]["fixed"], "a_new_price_replaces_a_cached_one");

    assert_says!(world.log(1), "rows: [('litter',)] keys: [b'litter']");
    let verified = world.cordon(&["logs", "1", "--step", "verify"]);
    assert_says!(verified, "rows: [] keys: []", "2 passed");
    let without_the_fix = world.cordon(&["logs", "1", "--step", "old_code"]);
    assert_says!(without_the_fix, "rows: [] keys: []", "assert 400 == 450");

    world.publish(1);
    world.until_clean();
}

#[test]
fn a_finding_is_reproduced_on_the_databases() {
    let _turn = take_a_turn();
    let command =
        r#"python3 -c 'from shop import *; set_price("bed", 40000); print(price("bed"))'"#;
    let finding = json!({
        "severity": "blocking",
        "title": "A high price no longer fits",
        "path": "shop.py",
        "line": 7,
        "reproduce": command,
    });
    let result = json!({ "status": "success", "verdict": "fail", "findings": [finding] });
    let reviewer = format!("cat >$CORDON_RESULT <<'END'\n{result}\nEND");
    let mut world = with_databases(&reviewer, SHOP_DATABASE, "review = true");
    world.repo.commit(SHOP);
    world.start();

    let change = "sed -i 's/cents integer/cents smallint/' shop.py";
    world
        .github
        .open_pull("maintainer", From::SameRepository, change);

    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(job["findings"][0]["reproduced"], true);
    let with_the_change = world.cordon(&["logs", "1", "--step", "reproduce_1"]);
    assert_says!(with_the_change, "smallint out of range");
    let on_the_base = world.cordon(&["logs", "1", "--step", "reproduce_1_base"]);
    assert_eq!(on_the_base, "40000");
    world.until_clean();
}

#[test]
fn a_step_waits_out_the_temporary_server_of_postgres_and_redis_can_save() {
    let _turn = take_a_turn();
    // The temporary server answers `pg_isready` all through this slow seeding.
    let seed = "SELECT pg_sleep(2); CREATE TABLE seeded AS SELECT 42 AS answer";
    let variables = format!("{SHOP_DATABASE}, FIRST_START_SQL = '{seed}'");
    let worker = r#"
python3 <<'END'
import os, psycopg2
sql = psycopg2.connect(os.environ["DATABASE_URL"]).cursor()
sql.execute("SELECT answer FROM seeded")
print("answer:", sql.fetchone()[0])

import redis
print("saved:", redis.Redis().save())
END
fix"#;
    let world = with_databases(worker, &variables, "").started();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(job["run"], 1);
    assert_says!(world.log(1), "answer: 42", "saved: True");

    let log_of = |name| world.cordon(&["logs", "1", "--step", "agent", "--service", name]);
    assert_says!(log_of("db"), "pg_sleep", "listening on IPv4 address");
    assert_says!(log_of("cache"), "DB saved on disk");
}

#[test]
fn postgres_without_a_password_makes_the_job_wait_and_spends_no_attempt() {
    let _turn = take_a_turn();
    let mut world = with_databases("echo working; fix", "POSTGRES_DB = 'shop'", "");
    world.worker += "\nattempts = 1";
    world.start();

    let id = world.request("Fix");
    let reason = until_it_says("Set POSTGRES_PASSWORD", || {
        world.job(id)["wait"].to_string()
    });
    assert_says!(reason, "`db`");
    assert_eq!(world.job(id)["attempts_spent"], 0);
    assert!(!world.log(id).contains("working"));
}

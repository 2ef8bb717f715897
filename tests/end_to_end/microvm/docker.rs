//! The Docker daemon inside a guest.

use cordon_testkit::{PATIENCE, assert_says, databases::POSTGRES, until_it_says};

use super::{SMALL, with_docker};
use crate::{gateway::proxy::server, step_command};

/// A project whose `total` leaves the last order out. Its tests start PostgreSQL.
const PROJECT: &str = r#"
cat >shop.py <<'END'
def total(cursor):
    cursor.execute("SELECT coalesce(sum(price), 0) FROM orders WHERE id < 2")
    return cursor.fetchone()[0]
END
mkdir tests
cat >tests/conftest.py <<'END'
import psycopg2, pytest, time
from testcontainers.core.container import DockerContainer

def connect(**settings):
    for _ in range(300):
        try:
            return psycopg2.connect(**settings)
        except psycopg2.OperationalError:
            time.sleep(1)

@pytest.fixture(scope="session")
def connection():
    server = DockerContainer("cordon-test-db:1").with_env("POSTGRES_PASSWORD", "shop")
    with server.with_exposed_ports(5432).with_kwargs(user="postgres") as server:
        port = server.get_exposed_port(5432)
        yield connect(host=server.get_container_host_ip(), port=port, user="postgres", password="shop")

@pytest.fixture
def cursor(connection):
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE orders (id serial, price int)")
    yield cursor
    connection.rollback()
END
cat >tests/test_empty.py <<'END'
import shop
def test_no_orders(cursor):
    assert shop.total(cursor) == 0
END
printf '__pycache__/\n.pytest_cache/\n' >.gitignore
"#;

const FIX: &str = r#"
sed -i 's/ WHERE id < 2//' shop.py
cat >tests/test_two.py <<'END'
import shop
def test_two_orders(cursor):
    cursor.execute("INSERT INTO orders (price) VALUES (3), (4)")
    assert shop.total(cursor) == 7
END
python3 -m pytest -q --tb=short && ok"#;

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_suite_that_starts_postgresql_with_testcontainers_proves_a_fix() {
    let mut world = with_docker(FIX, &[(&POSTGRES, "cordon-test-db:1")]).in_guests();
    world.repo.commit(PROJECT);
    world.sandbox += "\nenv = { PYTHONPATH = '/opt/python' }";
    world.repos += &step_command(
        "verify",
        "python3 -m pytest -q --junitxml=$CORDON_TEST_REPORT",
    );
    world.start();

    // Each step starts Docker and PostgreSQL anew, which is slow under emulation.
    world.wait(world.request("Fix"), "inspecting");
    until_it_says("assert 3 == 7", || {
        world
            .try_cordon(&["logs", "1", "--step", "old_code"])
            .stdout
    });
    let job = world.wait(1, "awaiting_approval");
    assert_says!(world.cordon(&["logs", "1", "--step", "verify"]), "2 passed");
    assert_eq!(job["proof"]["verdict"], "proven");
    assert_says!(job["cautions"], "root in its microVM");
    world.until_clean();
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn run_build_and_compose_work_and_pulls_use_the_proxy_and_nothing_outlives_the_step() {
    let script = format!(
        r#"docker images --format '{{{{.Repository}}}}'; docker ps -aq
        docker run --rm --user 0 -v /workspace:/w --entrypoint cat {SMALL} /w/README.md
        mkdir /tmp/app; cd /tmp/app
        printf 'FROM {SMALL}\nUSER 0\nRUN echo built >/open/index.html\nENTRYPOINT httpd -f -h /open' >Dockerfile
        printf 'services:\n  web:\n    build: .\n    ports: ["8080:80"]' >docker-compose.yml
        docker-compose up -d >/tmp/compose.log 2>&1 || {{ cat /tmp/compose.log; exit 1; }}
        until http_proxy= wget -qO- http://127.0.0.1:8080 2>/dev/null; do sleep 0.5; done
        docker pull listed.test/a >/dev/null 2>&1; docker pull other.test/a >/dev/null 2>&1
        cd /workspace; fix"#
    );
    let mut world = with_docker(&script, &[]).in_guests();
    world.sandbox += "\nnetwork = 'allowlist'\nallow = ['listed.test']";
    world.repos += &step_command(
        "setup",
        &format!("docker tag {SMALL} left; docker create left"),
    );

    // The host's own proxy is a server of the test's, so that no pull leaves this machine.
    let (port, heard) = server();
    for name in ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"] {
        world
            .environment
            .push((name.into(), format!("http://127.0.0.1:{port}")));
    }
    for name in ["no_proxy", "NO_PROXY"] {
        world.environment.push((name.into(), "127.0.0.1".into()));
    }
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1), "cordon-test-small\nhello\nbuilt\n");
    assert_says!(
        heard.recv_timeout(PATIENCE).unwrap(),
        "CONNECT listed.test:443"
    );
    assert!(
        !heard
            .try_iter()
            .any(|request| request.contains("other.test"))
    );
    assert_says!(job["timeline"], "other.test");
    world.until_clean();
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn an_image_without_dockerd_and_a_missing_image_are_named() {
    let mut world = crate::world("fix").in_guests();
    world.sandbox += "\ndocker = true";
    world.write_config();
    let said = world.try_cordon(&["doctor"]).stdout;
    assert_says!(
        said,
        "cannot start dockerd",
        "the image must have Docker's daemon"
    );

    world.sandbox += "\ndocker_images = ['cordon-test-absent:1']";
    world.write_config();
    let said = world.try_cordon(&["doctor"]).stdout;
    assert_says!(
        said,
        "the engine does not have the image cordon-test-absent:1"
    );
}

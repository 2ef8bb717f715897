//! Tests what is suggested for files as projects write them, and for files that mean harm.

use std::{fs, os::unix::fs::symlink, path::Path};

use cordon_daemon::config::Config;
use serde_json::{Value, json};

use super::{Choice, find, find::Found, sections};
use crate::commands::init::draft::{PLACEHOLDER_IMAGE, paragraphs};

const CI: &str = ".github/workflows/ci.yml";

const COMPOSE: &str = r#"
version: "3.9"
x-credentials: &credentials
  POSTGRES_USER: app
  POSTGRES_PASSWORD: ${DB_PASSWORD:-secret}
x-common: &common
  restart: unless-stopped
  healthcheck:
    test: ["CMD-SHELL", "pg_isready -U $$POSTGRES_USER"]

services:
  web:
    build: .
    image: acme/web
  queue:
    image: acme/web
  assets:
    image: node:22
    volumes: ["./:/app"]
  db:
    <<: *common
    image: postgres:${PG_VERSION:-16}-alpine
    environment:
      <<: *credentials
      POSTGRES_DB: 007
      FROM_THE_HOST:
      TRUST: yes
    ports:
      - 127.0.0.1:5433:5432/tcp
    volumes:
      - data:/var/lib/postgresql/data
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql
  Redis.Cache:
    image: redis:7
    command: redis-server --save ""
    environment:
      - TZ=UTC
      - discovery.type=a=b
      - TOKEN=${PATH}
    ports: !override
      - target: 6379
        published: "6379"
    healthcheck:
      test: [CMD, redis-cli, -p, 6379, ping]
volumes:
  data:
"#;

const WORKFLOW: &str = r#"
on: [push]
env:
  DB_NAME: app_test
  RUST_LOG: debug
jobs:
  lint:
    steps:
      - env: { LINT_URL: "redis://localhost:6379" }
  test:
    strategy:
      matrix:
        postgres: [16, 15]
    services:
      postgres:
        image: postgres:${{ matrix.postgres }}
        credentials:
          password: hunter2
        env:
          POSTGRES_DB: ${{ env.DB_NAME }}
          POSTGRES_PASSWORD: postgres
          LICENSE: ${{ secrets.LICENSE }}
        ports: ["5433:5432"]
        options: >-
          --health-cmd "pg_isready -U postgres"
          --health-interval 10s -e TZ=UTC --privileged
      redis:
        image: redis
        ports:
          - 6379/tcp
        options: --health-cmd="redis-cli ping" --entrypoint redis-server
    env:
      DATABASE_URL: postgres://postgres:postgres@localhost:5433/${{ env.DB_NAME }}
      ADMIN_URL: postgres://admin:${{ secrets.ADMIN }}@localhost:5433/app
      STAGING_URL: postgres://db.example.com:5433/app
      APP_URL: http://localhost:3000
      IMAGE: postgres:16
    steps:
      - run: make test
        env:
          DB_HOST: postgres
          DB_USER: postgres
          REDIS_PORT: ${{ job.services.redis.ports['6379'] }}
          CACHE_URL: redis://localhost/1
"#;

fn found_in(files: &[(&str, &str)]) -> Found {
    let checkout = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let file = checkout.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    find(checkout.path())
}

fn names(found: &Found) -> Vec<&str> {
    let suggestions = found.suggestions.iter();
    suggestions.map(|it| it.name.as_str()).collect()
}

fn text_of(found: Found, is_accepted: bool) -> String {
    let image = is_accepted.then(|| PLACEHOLDER_IMAGE.to_owned().try_into().unwrap());
    let choose = |suggestion| Choice {
        suggestion,
        image: image.clone(),
    };
    let choices: Vec<_> = found.suggestions.into_iter().map(choose).collect();
    paragraphs(&sections(&choices))
}

/// Returns the `[[repo]]` table that these lines end. They must make a valid config.
fn repo_with(lines: &str) -> Value {
    let text = format!(
        "worker = {{ harness = 'custom', command = ['true'] }}\n\
         sandbox.image = '{PLACEHOLDER_IMAGE}'\n[[repo]]\nname = 'acme/app'\n{lines}"
    );
    if let Err(error) = Config::parse(Path::new("/config.toml"), &text) {
        panic!("{error}\n{text}");
    }
    json!(text.parse::<toml::Table>().unwrap()["repo"][0])
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part} is not in:\n{text}");
    }
}

#[test]
fn a_compose_file_gives_the_services_that_are_not_the_project_itself() {
    let text = text_of(found_in(&[("docker-compose.yml", COMPOSE)]), true);
    assert_eq!(
        repo_with(&text)["service"],
        json!([
            {
                "name": "db",
                "image": PLACEHOLDER_IMAGE,
                "ready": ["sh", "-c", "pg_isready -U $POSTGRES_USER"],
                "env": {
                    "POSTGRES_DB": "007",
                    "POSTGRES_PASSWORD": "secret",
                    "POSTGRES_USER": "app",
                    "TRUST": "yes",
                },
            },
            {
                "name": "redis-cache",
                "image": PLACEHOLDER_IMAGE,
                "command": ["redis-server", "--save", ""],
                "ready": ["redis-cli", "-p", "6379", "ping"],
                "env": { "TZ": "UTC", "discovery.type": "a=b" },
            },
        ])
    );
    assert_has(
        &text,
        &[
            "postgres:16-alpine, from docker-compose.yml",
            "maps port 5433 to 5432",
            "Its mounts are left out",
            "FROM_THE_HOST is left out",
            "TOKEN is left out",
        ],
    );
    assert_eq!(text.matches("maps port").count(), 1);
}

#[test]
fn a_workflow_gives_its_services_and_the_variables_that_point_at_them() {
    let text = text_of(found_in(&[(CI, WORKFLOW)]), true);
    let repo = repo_with(&text);
    assert_eq!(
        repo["service"],
        json!([
            {
                "name": "postgres",
                "image": PLACEHOLDER_IMAGE,
                "ready": ["sh", "-c", "pg_isready -U postgres"],
                "env": { "POSTGRES_DB": "app_test", "POSTGRES_PASSWORD": "postgres", "TZ": "UTC" },
            },
            {
                "name": "redis",
                "image": PLACEHOLDER_IMAGE,
                "entrypoint": ["redis-server"],
                "ready": ["sh", "-c", "redis-cli ping"],
            },
        ])
    );
    assert_eq!(
        repo["sandbox"]["env"],
        json!({
            "DATABASE_URL": "postgres://postgres:postgres@localhost:5432/app_test",
            "DB_HOST": "127.0.0.1",
            "DB_NAME": "app_test",
            "DB_USER": "postgres",
            "REDIS_PORT": "6379",
            "CACHE_URL": "redis://localhost/1",
        })
    );
    assert_has(
        &text,
        &["postgres:16, from", "LICENSE is left", "ADMIN_URL is left"],
    );
    assert!(!text.contains("hunter2") && !text.contains("secrets."));
}

#[test]
fn each_usual_file_is_read_however_it_was_saved() {
    for (path, text) in [
        ("compose.yaml", COMPOSE),
        ("compose.ci.yml", COMPOSE),
        ("docker-compose.test.yaml", COMPOSE),
        (".gitea/workflows/test.yaml", WORKFLOW),
        (".forgejo/workflows/test.yml", WORKFLOW),
    ] {
        let clean = found_in(&[(path, text)]);
        assert_eq!(clean.suggestions.len(), 2, "{path}");

        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(found_in(&[(path, &from_windows)]), clean, "{path}");
    }
    assert_eq!(found_in(&[("compose.prod.yml", COMPOSE)]), Found::default());
}

#[test]
fn duplicates_are_merged_and_different_services_get_different_names() {
    let workflow = "
jobs:
  one: { services: { db: { image: 'postgres:16' }, cache: 'redis:7' } }
  two: { services: { db: { image: 'mysql:8' }, queue: { image: 'redis:7' } } }";
    let compose = "
services:
  pg: { image: docker.io/library/postgres:15, environment: [A=b], healthcheck: { test: other } }
  redis: { image: 'redis:7', healthcheck: { test: redis-cli ping } }
  one: { image: mongo }
  two: { image: mongo }";

    let found = found_in(&[(CI, workflow), ("compose.yml", compose)]);
    assert_eq!(names(&found), ["db", "cache", "db-2", "one", "two"]);

    let [postgres, redis, .., second_mongo] = &found.suggestions[..] else {
        unreachable!();
    };
    assert!(postgres.ready.is_empty() && postgres.env.is_empty());
    assert_has(&postgres.notes[0], &["differs in compose.yml", ":15 as pg"]);
    assert_eq!(redis.ready, ["sh", "-c", "redis-cli ping"]);
    assert_has(&second_mongo.notes[0], &["same program as one"]);
}

#[test]
fn a_variable_that_two_services_want_is_set_once() {
    let workflow = "
jobs:
  one:
    services: { postgres: { image: postgres } }
    env: { DATABASE_URL: 'jdbc:postgresql://localhost/app' }
  two:
    services: { mysql: { image: mysql } }
    env: { DATABASE_URL: 'mysql://mysql:3306/app' }";

    let text = text_of(found_in(&[(CI, workflow)]), true);
    assert_eq!(
        repo_with(&text)["sandbox"]["env"],
        json!({ "DATABASE_URL": "jdbc:postgresql://localhost/app" })
    );
    assert_has(&text, &["# DATABASE_URL = \"mysql://127.0.0.1:3306/app\""]);
}

#[test]
fn what_the_config_would_refuse_is_left_out() {
    let token = format!("ghp_{}", "Xk29fjq8sLw1Zr7TbN4vC6mYh3Pd0GaE5uQi");
    let workflow = json!({ "jobs": { "test": {
        "services": {
            "9 lives, and a name that is longer than allowed": {
                "image": "redis",
                "env": { "CORDON_RESULT": "x", "KEY": token, "A B": "c", "LONG": "x".repeat(2001) },
                "entrypoint": ["login", token],
                "command": "--quiet",
                "options": "--health-cmd 'login ${{ secrets.KEY }}'",
                "ports": [6379],
            },
            "secret": { "image": "${{ secrets.IMAGE }}" },
            "script": { "image": "redis; touch x" },
        },
        "env": { "HTTPS_PROXY": "http://localhost:6379" },
    }}});

    let found = found_in(&[(CI, &workflow.to_string())]);
    assert_has(
        &found.warnings.join("\n"),
        &["depends on a variable", "not the name of an image"],
    );
    let text = text_of(found, true);
    assert!(!text.contains(&token));
    assert_eq!(
        repo_with(&text),
        json!({
            "name": "acme/app",
            "service": [{ "name": "service-9-lives--and-a-name-that", "image": PLACEHOLDER_IMAGE }],
        })
    );
}

#[test]
fn no_text_from_a_file_becomes_a_key_or_reaches_an_editor_unescaped() {
    let attack =
        "x\"\\'''\"\"\"\r\n[repo.sandbox]\nnetwork = 'unrestricted'\n\u{1b}[2J\u{7f}\u{202e}";
    let workflow = json!({ "jobs": { attack: {
        "services": { "db": {
            "image": "postgres",
            "env": { "VALUE": attack, attack: "name" },
            "command": ["run", attack],
        }},
        "env": { "URL": format!("postgres://db/{attack}") },
    }}});
    let workflow = workflow.to_string().replace('\u{7f}', "\\x7f");
    let found = || found_in(&[(".github/workflows/a\nreview = true\n#.yml", &workflow)]);

    let accepted = text_of(found(), true);
    let expected = json!({
        "name": "acme/app",
        "service": [{
            "name": "db",
            "image": PLACEHOLDER_IMAGE,
            "command": ["run", attack],
            "env": { "VALUE": attack },
        }],
        "sandbox": { "env": { "URL": format!("postgres://127.0.0.1/{attack}") } },
    });
    assert_eq!(repo_with(&accepted), expected);

    assert!(!accepted.contains(['\u{1b}', '\r', '\u{7f}', '\u{202e}']));

    let comments = text_of(found(), false);
    assert_eq!(repo_with(&comments), json!({ "name": "acme/app" }));

    // An operator who follows the comments gets the same as one who accepts.
    let uncommented = comments.replace("\n# ", "\n").replace(
        "image = \"postgres\"",
        &format!("image = '{PLACEHOLDER_IMAGE}'"),
    );
    assert_eq!(repo_with(&uncommented), expected);
}

#[test]
fn a_file_past_a_limit_is_passed_over_and_the_others_are_still_read() {
    let mut laughs = String::from("a0: &a0 [ha, ha]\n");
    for level in 1..30 {
        laughs += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    let repeats = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(5000));
    let nested = format!("a: {}{}", "[".repeat(100), "]".repeat(100));

    for (text, cause) in [
        (laughs, "repeats too much"),
        (repeats, "repeats too much"),
        (nested, "nests"),
        ("#".repeat(1 << 20), "larger than 1 MiB"),
        ("a: 'hunter2".into(), "not valid YAML"),
    ] {
        let text = format!("services: {{ search: {{ image: solr }} }}\n{text}");
        let found = found_in(&[("compose.yml", &text), (CI, WORKFLOW)]);
        assert_eq!(names(&found), ["postgres", "redis"], "{cause}");
        assert_has(&found.warnings[0], &["compose.yml is passed over", cause]);
        assert!(!found.warnings[0].contains("hunter2"));
    }
}

#[test]
fn the_numbers_of_services_and_variables_are_bounded() {
    let variables: Vec<_> = (0..100).map(|number| format!("V{number}=1")).collect();
    let mut compose = format!("x: &many [{}]\nservices:\n", variables.join(", "));
    for number in 0..20 {
        compose += &format!("  s{number}: {{ image: i{number}, environment: *many }}\n");
    }

    let found = found_in(&[("compose.yml", &compose)]);
    assert_eq!(found.suggestions.len(), 16);
    assert_eq!(found.warnings, ["only the first 16 services are suggested"]);
    assert_eq!(found.suggestions[0].env.len(), 64);
    assert_has(&found.suggestions[0].notes[0], &["first 64 variables"]);
}

#[test]
fn a_link_is_followed_only_inside_the_checkout() {
    let home = tempfile::tempdir().unwrap();
    let checkout = home.path().join("app");
    fs::create_dir(&checkout).unwrap();
    fs::write(home.path().join("private.yml"), COMPOSE).unwrap();
    fs::write(checkout.join("shared.yml"), "services: { a: { image: b } }").unwrap();
    symlink("../private.yml", checkout.join("compose.yml")).unwrap();
    symlink("shared.yml", checkout.join("compose.ci.yml")).unwrap();

    let found = find(&checkout);
    assert_eq!(names(&found), ["a"]);
    assert_has(&found.warnings[0], &["not a file inside the checkout"]);
}

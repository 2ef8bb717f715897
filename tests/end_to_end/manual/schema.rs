//! Checks that `config schema` agrees with the config's reader and with the manual.

use std::{collections::BTreeSet, path::Path};

use cordon_daemon::config::Config;
use cordon_testkit::manual::{blocks, page, pages};
use serde_json::{Value, json};

use crate::world;

/// The path of each table, in a config and in the schema.
const TABLES: [&str; 16] = [
    "",
    "github",
    "github/app",
    "worker",
    "model",
    "model/prices",
    "sandbox",
    "route",
    "repo",
    "repo/github",
    "repo/worker",
    "repo/model",
    "repo/reviewer",
    "repo/reviewer/model",
    "repo/sandbox",
    "repo/service",
];

fn schema() -> Value {
    serde_json::from_str(&world("").cordon(&["config", "schema"])).unwrap()
}

fn validator(schema: &Value) -> impl Fn(&Value) -> Result<(), String> + use<> {
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler
        .add_resource("config.json", schema.clone())
        .unwrap();
    let index = compiler.compile("config.json", &mut schemas).unwrap();
    move |config| {
        schemas
            .validate(config, index)
            .map_err(|error| error.to_string())
    }
}

fn keys_of<'a>(schema: &'a Value, table: &str) -> &'a serde_json::Map<String, Value> {
    let inner = table.split_terminator('/').fold(schema, |outer, name| {
        outer["properties"][name]
            .get("items")
            .unwrap_or(&outer["properties"][name])
    });
    inner["properties"].as_object().unwrap()
}

/// Returns a config that sets one key, and the reader's complaint about that key if it has one.
fn with(table: &str, key: &str, value: &Value) -> (Value, Option<String>) {
    let nest = |inner, name| {
        if ["repo", "route", "service"].contains(&name) {
            json!({ name: [inner] })
        } else {
            json!({ name: inner })
        }
    };
    let mut config = table
        .rsplit_terminator('/')
        .fold(json!({ key: value }), nest);
    config
        .as_object_mut()
        .unwrap()
        .entry("repo")
        .or_insert(json!([{}]));
    let problems = Config::parse(Path::new("/c.toml"), &toml::to_string(&config).unwrap())
        .unwrap_err()
        .to_string();
    let place = format!(
        " {}: ",
        [table, key]
            .join("/")
            .trim_start_matches('/')
            .replace('/', ".")
    );
    (
        config,
        problems
            .split("/c.toml")
            .find(|problem| problem.contains(&place))
            .map(Into::into),
    )
}

#[test]
fn the_schema_the_reader_and_the_manual_have_the_same_keys() {
    let schema = schema();
    let manual = page("docs/configuration.md");
    for table in TABLES {
        let refusal = with(table, "zzz", &json!(1)).1.unwrap();
        let read: BTreeSet<_> = refusal
            .split_once("are: ")
            .unwrap()
            .1
            .trim()
            .trim_end_matches('.')
            .split(", ")
            .collect();
        assert_eq!(
            keys_of(&schema, table)
                .keys()
                .map(|key| &**key)
                .collect::<BTreeSet<_>>(),
            read,
            "{table}"
        );

        for (key, kind) in keys_of(&schema, table)
            .iter()
            .filter(|_| !table.ends_with("app") && !table.ends_with("prices"))
        {
            assert!(
                kind["description"].is_string() || TABLES.contains(&&**key),
                "the manual lacks {table} {key}"
            );
        }
    }

    for section in manual.split("\n## ").skip(1) {
        let table = section
            .lines()
            .next()
            .unwrap()
            .trim_matches(['`', '[', ']'])
            .replace("Top level", "")
            .replace('.', "/");
        for row in section.lines().filter_map(|row| row.strip_prefix("| `")) {
            for key in row.split("` |").next().unwrap().split("`, `") {
                assert!(
                    keys_of(&schema, &table).contains_key(key),
                    "the manual has {table} {key}"
                );
            }
        }
    }
}

#[test]
fn the_schema_takes_each_value_that_the_reader_does_and_no_other_kind() {
    let schema = schema();
    let check = validator(&schema);
    let samples = json!([
        true,
        0,
        1,
        3,
        101,
        0.5,
        "a",
        "90s",
        "4GiB",
        "on-request",
        ["a"],
        [0],
        ["fix"],
        { "env": "A" },
        { "credential": "a" },
    ]);

    for table in TABLES {
        for (key, kind) in keys_of(&schema, table) {
            let mut refused = 0;
            for value in samples
                .as_array()
                .unwrap()
                .iter()
                .chain(kind["enum"].as_array().into_iter().flatten())
            {
                let (config, problem) = with(table, key, value);
                let is_a_table = kind["properties"].is_object() && kind["maxProperties"].is_null();
                assert!(
                    problem.is_some() || is_a_table || check(&config).is_ok(),
                    "{table} {key} = {value}"
                );
                refused += usize::from(check(&config).is_err());
            }
            assert!(refused > 5, "{table} {key} takes almost anything");
        }
    }
}

#[test]
fn each_config_in_the_manual_fits_the_schema() {
    let check = validator(&schema());
    let mut count = 0;
    for (path, page) in pages() {
        for (_, block) in blocks(&page)
            .into_iter()
            .filter(|(info, _)| *info == "toml")
        {
            let part: Value = toml::from_str(block).unwrap();
            let mut whole = part.clone();
            whole
                .as_object_mut()
                .unwrap()
                .entry("repo")
                .or_insert(json!([{}]));
            assert_eq!(
                check(&whole).or_else(|_| check(&json!({ "repo": [part] }))),
                Ok(()),
                "{path}: {block}"
            );
            count += 1;
        }
    }
    assert!(count > 5);
}

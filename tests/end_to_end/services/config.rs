//! What the config refuses about services.

use cordon_testkit::assert_says;

use super::service;
use crate::world;

fn refusal(sandbox: &str, services: &str) -> String {
    let mut world = world("fix");
    if sandbox.contains("executor") {
        world.sandbox.clear();
    }
    world.sandbox += &format!("\n{sandbox}");
    world.repos += services;
    world.write_config();
    world.refused(&["config", "check"])
}

#[test]
fn the_host_executor_refuses_services() {
    assert_says!(
        refusal("executor = 'host'\ntrust_host = true", &service("db", "")),
        "the host executor cannot run services"
    );
}

#[test]
fn services_must_fit_into_the_sandboxs_memory() {
    let two = service("a", "memory = '300MiB'") + &service("b", "memory = '300MiB'");
    assert_says!(
        refusal("memory = '512MiB'", &two),
        "too little for the worker and its services"
    );
}

#[test]
fn each_mistake_in_a_service_is_named() {
    let nine: String = (1..=9).map(|it| service(&format!("db{it}"), "")).collect();
    for (services, cause) in [
        (
            service("db", "") + &service("db", ""),
            "two services are called db",
        ),
        (service("../db", ""), "must start with a letter"),
        (service("db", "ports = [5432]"), "unknown key"),
        (service("db", "writable = ['/']"), "other than /"),
        (service("db", "ready_timeout = '1h'"), "at most 20m"),
        (
            service("db", "env = { CORDON_KIND = 'a' }"),
            "Cordon's own variables",
        ),
        (
            "[[repo.service]]\nname = 'db'\nimage = 'postgres:17'".into(),
            "not pinned",
        ),
        ("[[repo.service]]".into(), "repo.service.image"),
        ("[repo.service]\nname = 'db'".into(), "[[repo.service]]"),
        (nine, "at most 8 services"),
    ] {
        assert_says!(refusal("", &services), cause);
    }
}

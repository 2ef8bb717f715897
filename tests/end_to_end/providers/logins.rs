//! The credentials that expire, and how they are renewed.

use std::{fs, process::Command, thread, time::Duration};

use cordon_testkit::{
    Ran, World, assert_says,
    cloud::{Cloud, TOKEN_START},
    model::{ModelServer, Reply},
    run, until,
};
use serde_json::json;

use super::{CHAT, set, small_request, start_waiting, with_keys};
use crate::{
    gateway::{WAITING, chat_reply, post},
    hosts::{CERTIFICATES, start_tls_front},
};

const AN_HOUR: Duration = Duration::from_hours(1);
const BEDROCK: &str = "provider = 'bedrock'\nurl = 'SERVER'\nregion = 'eu-west-1'";
const VERTEX: &str = "provider = 'vertex'\nurl = 'SERVER'\nproject = 'acme'";
const AZURE: &str = "provider = 'azure'\nurl = 'SERVER'";

/// Lets the daemon get AWS's keys from `server`, as a container on ECS does.
pub fn with_a_role(world: &mut World, server: &ModelServer) {
    let address = format!("{}/token", server.url);
    set(world, "AWS_CONTAINER_CREDENTIALS_FULL_URI", &address);
}

/// Writes `google.json`, the key file of a service account whose tokens come from `server`.
pub fn write_key_file(world: &World, server: &ModelServer) {
    let file = json!({
        "type": "service_account",
        "client_email": "cordon@acme.example.invalid",
        "private_key_id": "one",
        "private_key": run(Command::new("openssl").args(["genrsa", "2048"])),
        "token_uri": format!("{}/token", server.url),
    });
    fs::write(world.path("google.json"), format!("\u{feff}{file:#}\r\n")).unwrap();
}

fn with_an_entra_application(world: &mut World, server: &ModelServer) {
    run(&mut world.shell(CERTIFICATES));
    let authority = start_tls_front(world, &server.url);
    for (name, value) in [
        ("AZURE_AUTHORITY_HOST", &*authority),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("SSL_CERT_FILE", "authorities/ca.pem"),
        ("NO_PROXY", "*"),
        ("no_proxy", "*"),
    ] {
        set(world, name, value);
    }
}

/// Checks that a login gets a token, renews a refused one, and keeps each from the worker.
///
/// Returns the first request for a token, and the head of the last call.
fn logs_in(keys: &str, prepare: impl FnOnce(&mut World, &ModelServer)) -> (String, String) {
    let script = format!("{WAITING}; echo {TOKEN_START}0002 >leak");
    let (mut world, server) = with_keys(&script, &format!("api = 'openai'\n{keys}"));
    let cloud = Cloud::on(&server, AN_HOUR, if keys == BEDROCK { 403 } else { 401 });
    prepare(&mut world, &server);
    start_waiting(&mut world);

    for number in [1, 1, 2] {
        if number == 2 {
            cloud.state().live.clear();
        }
        let echo = format!("{TOKEN_START}000{number}");
        server.queue(Reply::json(200, json!({ "echo": echo })));
        let reply = post(&world, CHAT, small_request()).stdout;
        assert_says!(reply, "200 OK", r#""echo":"[secret]""#);
        assert_eq!(cloud.state().logins.len(), number);
    }
    assert_eq!(cloud.state().refused, 1);

    world.release(1, 1);
    assert_eq!(world.wait(1, "needs_attention")["reason"], "secret_found");
    let mut search = Command::new("grep");
    search.args(["-rlF", "--exclude=config.toml", "-D", "skip"]);
    search.arg(format!("{TOKEN_START}0001")).arg(world.path(""));
    assert_eq!(Ran::of(&mut search).stdout, "");

    let login = cloud.state().logins[0].clone();
    let call = server.requests().pop().unwrap();
    (login.head + &login.text, call.head)
}

#[test]
fn bedrock_is_called_with_a_signature_from_the_chain() {
    let (_, call) = logs_in(BEDROCK, with_a_role);
    assert_says!(
        call,
        "POST /openai/v1/chat/completions ",
        "AWS4-HMAC-SHA256 Credential=ASIASTANDIN000000002/",
        "/eu-west-1/bedrock/aws4_request"
    );
}

#[test]
fn vertex_is_called_with_the_token_of_a_service_account() {
    let keys = format!("{VERTEX}\nregion = 'eu'\nservice_account.file = 'google.json'");
    let (login, call) = logs_in(&keys, |world, server| write_key_file(world, server));
    assert_says!(login, "grant-type%3Ajwt-bearer&assertion=ey");
    assert_says!(
        call,
        "POST /v1/projects/acme/locations/eu/endpoints/openapi/chat/completions ",
        format!("authorization: Bearer {TOKEN_START}0002")
    );
}

#[test]
fn googles_default_credentials_are_a_users_file_or_else_the_hosts_account() {
    let (login, _) = logs_in(VERTEX, |world, server| {
        let file = json!({
            "type": "authorized_user",
            "client_id": "gcloud",
            "client_secret": "made-up",
            "refresh_token": "madeUpRefreshToken",
            "token_uri": format!("{}/token", server.url),
        });
        fs::write(world.path("user.json"), file.to_string()).unwrap();
        set(world, "GOOGLE_APPLICATION_CREDENTIALS", "user.json");
    });
    assert_says!(login, "refresh_token=madeUpRefreshToken");

    let (login, _) = logs_in(VERTEX, |world, server| {
        let own_server = server.url.trim_start_matches("http://");
        set(world, "GCE_METADATA_HOST", own_server);
        set(world, "NO_GCE_CHECK", "false");
    });
    assert_says!(login, "/default/token", "metadata-flavor: Google");
}

#[test]
fn azure_is_called_with_the_token_of_an_application() {
    let (login, call) = logs_in(AZURE, |world, server| {
        with_an_entra_application(world, server);
        set(world, "AZURE_CLIENT_SECRET", "madeUpClientSecret");
    });
    assert_says!(
        login,
        "POST /tenant/oauth2/v2.0/token ",
        "client_secret=madeUpClientSecret",
        "ai.azure.com%2F.default"
    );
    assert_says!(call, "POST /openai/v1/chat/", "authorization: Bearer ");
}

#[test]
fn azure_also_takes_a_workloads_identity_and_a_managed_one() {
    let (login, _) = logs_in(AZURE, |world, server| {
        with_an_entra_application(world, server);
        fs::write(world.path("federated"), "fromTheCluster").unwrap();
        set(world, "AZURE_FEDERATED_TOKEN_FILE", "federated");
    });
    assert_says!(login, "client_assertion=fromTheCluster");

    let keys = format!("{AZURE}\nmanaged_identity = true");
    let (login, _) = logs_in(&keys, |world, server| {
        set(world, "IDENTITY_ENDPOINT", &format!("{}/token", server.url));
        set(world, "IDENTITY_HEADER", "madeUpHeader");
    });
    assert_says!(login, "x-identity-header: madeUpHeader");
}

/// Returns the keys for a command that prints a new token from `SERVER` each time.
pub fn key_from_a_command() -> String {
    let script = r#"curl -s --noproxy "*" SERVER/token | grep -o "standInToken[0-9]*" | head -n 1"#;
    format!("key.command = ['sh', '-c', '{script}']")
}

#[test]
fn a_key_from_a_command_is_read_again_when_it_is_refused() {
    logs_in(
        &format!("url = 'SERVER'\n{}", key_from_a_command()),
        |_, _| {},
    );
}

#[test]
fn a_secret_header_is_read_again_when_it_is_refused() {
    let header = key_from_a_command().replace("key.", "headers.x-auth.");
    logs_in(&format!("url = 'SERVER'\n{header}"), |_, _| {});
}

#[test]
fn a_credential_is_renewed_before_it_expires_and_no_call_waits_for_that() {
    let by_command = format!(
        "url = 'SERVER'\nkey_refresh = '1s'\n{}",
        key_from_a_command()
    );
    for keys in [BEDROCK, &by_command] {
        let (mut world, server) = with_keys(WAITING, &format!("api = 'openai'\n{keys}"));
        let cloud = Cloud::on(&server, Duration::from_secs(20), 403);
        with_a_role(&mut world, &server);
        start_waiting(&mut world);
        let call = || {
            server.queue(chat_reply(1, 0, 1));
            assert_says!(post(&world, CHAT, small_request()).stdout, "200 OK");
            server.requests().pop().unwrap().head
        };

        call();
        cloud.state().stalls = true;
        while cloud.state().logins.len() < 2 {
            thread::sleep(Duration::from_millis(500));
            call();
        }
        assert_says!(call(), format!("{TOKEN_START}0001"));

        cloud.state().stalls = false;
        until(|| call().contains(&format!("{TOKEN_START}0002")));
        assert_eq!(cloud.state().refused, 0);
    }
}

#[test]
fn repositories_with_the_same_server_share_one_token() {
    let (mut world, server) = with_keys(super::ONE_CALL, &format!("api = 'openai'\n{BEDROCK}"));
    let cloud = Cloud::on(&server, AN_HOUR, 403);
    with_a_role(&mut world, &server);
    world.github.add_repo("acme/lib").commit("touch README.md");
    world.repos += "[[repo]]\nname = 'acme/lib'";
    world.start();

    for repo in ["acme/app", "acme/lib"] {
        server.queue(chat_reply(1, 0, 1));
        world.wait(world.request_in(repo, "Fix"), "awaiting_approval");
    }
    assert_eq!(cloud.state().logins.len(), 1);
}

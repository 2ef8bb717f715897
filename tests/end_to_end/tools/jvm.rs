//! The JVM's tools are told about the proxy and the cache, and the image's own settings win.

use cordon_testkit::assert_says;

use super::image_with;
use crate::{gateway::proxy::allowing, step_command, world};

const AUTHORITY: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/end_to_end/gateway/authority.pem"
);
const SHOW: &str = "env | grep -E '^(JAVA|MAVEN)_[A-Z_]*(OPTS|OPTIONS|CONFIG)=' | sort";

#[test]
fn only_a_step_with_a_proxy_has_options_for_it_and_the_images_come_last() {
    let mut world = world(&format!("{SHOW}; ok"));
    world.sandbox = image_with(
        "true",
        &[
            "JAVA_TOOL_OPTIONS=-Xss2m",
            "MAVEN_OPTS=-Xmx1g",
            "MAVEN_CONFIG=/root/.m2",
        ],
    );
    world.repos += &(step_command("setup", SHOW) + "setup_allow = ['repo.example']");
    // The machine that runs the tests may have `SSL_CERT_FILE`, so this test always has it.
    world
        .environment
        .push(("SSL_CERT_FILE".into(), AUTHORITY.into()));
    world.start();

    world.wait(world.request("Fix"), "done");
    let maven = "MAVEN_CONFIG=\nMAVEN_OPTS=-Dmaven.repo.local=/output/cache/maven -Xmx1g";
    assert_eq!(
        world.cordon(&["logs", "1", "--step", "setup"]),
        format!(
            "JAVA_TOOL_OPTIONS=-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=8787 \
             -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=8787 \
             -Daether.connector.http.useSystemProperties=true \
             -Djavax.net.ssl.trustStore=/cordon/ca.jks -Xss2m\n{maven}"
        )
    );
    assert_eq!(world.log(1), format!("JAVA_TOOL_OPTIONS=-Xss2m\n{maven}\n"));
}

#[test]
fn the_jvm_gets_the_hosts_authorities_as_a_trust_store() {
    let mut world = allowing(
        "echo $JAVA_TOOL_OPTIONS; od -An -tx1 -N16 /cordon/ca.jks | tr -d ' '; ok",
        &[],
    );
    world
        .environment
        .push(("SSL_CERT_FILE".into(), AUTHORITY.into()));
    world.start();

    // The store starts with its format and version, and has one entry, a trusted certificate.
    world.wait(world.request("Fix"), "done");
    assert_says!(
        world.log(1),
        "-Djavax.net.ssl.trustStore=/cordon/ca.jks\n",
        "feedfeed000000020000000100000002"
    );
}

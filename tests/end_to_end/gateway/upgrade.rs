//! A run that the last release started, and that today's daemon adopts.

use std::{env, mem::replace};

use cordon_testkit::until;

use super::{chat_reply, with_model};

#[test]
#[ignore = "it needs the last release's program. Run `make test-upgrade`"]
fn a_run_that_the_last_release_started_is_adopted_with_its_log_and_its_model() {
    let released = env::var("CORDON_RELEASED").expect("CORDON_RELEASED names the last release");
    let ask = r#"ask /v1/chat/completions '{"model":"m"}' >/dev/null"#;
    let script = format!("{ask}; hold; {ask}; echo last words; fix");
    let (mut world, server) = with_model("openai", &script, "");
    server.queue(chat_reply(600, 0, 0));
    server.queue(chat_reply(600, 0, 0));

    let todays = replace(&mut world.program, released.into());
    world.start();
    world.until_held(world.request("Fix"));
    until(|| world.job(1)["spend"]["tokens"] == 600);
    world.stop();
    let has_a_key = world.path("state/sandboxes/oci/1-1-agent/key").exists();
    assert!(!has_a_key, "the run was not started by the last release");

    world.program = todays;
    world.start();
    world.release(1, 1);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(job["run"], 1);
    assert_eq!(job["spend"]["tokens"], 1200);
    assert_eq!(world.log(1), "holding\nlast words\n");

    world.publish(1);
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

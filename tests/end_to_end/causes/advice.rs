//! The commands that Cordon prints can be pasted, and work in the job's state.

use cordon_testkit::{Clock, World, assert_says, until};

use crate::{step_command, world};

/// The commands that only read, which a test can follow without changing the job.
const READERS: [&str; 5] = ["show", "logs", "diff", "browse", "evidence"];

const WORKER: &str = r#"case $title in
Fails) exit 1 ;;
Nothing) ok ;;
Asks) echo '{"status":"question","summary":"Which?"}' >$CORDON_RESULT ;;
Protected) echo a >CODEOWNERS; fix ;;
Holds) hold ;;
*) fix ;;
esac"#;

/// Runs each command on a job. Whatever a refusal or `show` then suggests reading must work.
#[track_caller]
fn follow_all_advice(world: &World, job: u64) {
    let id = job.to_string();
    let shown = world.cordon(&["show", &id]);
    let mut advice: Vec<_> = shown
        .lines()
        .filter_map(|line| line.strip_prefix("  cordon "))
        .map(|command| command.replace(" [PATH]", ""))
        .collect();

    let digest = "0".repeat(64);
    let mut commands: Vec<_> = READERS.iter().map(|name| vec![*name, &id]).collect();
    commands.extend([
        vec!["diff", &id, "--since-last"],
        vec!["approve", &id, "--plan", &digest],
        vec!["allow", &id, "a.test:443"],
        vec!["replan", &id],
    ]);
    for command in commands {
        let refusal = world.try_cordon(&command).stderr;
        let quoted = refusal.split('`').skip(1).step_by(2);
        let suggested = quoted.filter_map(|text| text.strip_prefix("cordon "));
        advice.extend(suggested.map(|command| command.replace("JOB", &id)));
    }

    advice.sort();
    advice.dedup();
    for command in advice {
        let words: Vec<_> = command.split(' ').collect();
        let waits = words.contains(&"--follow") || words.contains(&"-f");
        let only_reads = READERS.contains(&words[0]) || words[0] == "audit";
        if only_reads && !waits {
            let ran = world.try_cordon(&words);
            assert_eq!(ran.status, 0, "job {job}, {command}: {}", ran.stderr);
        }
    }
}

#[test]
fn the_advice_of_each_command_works_in_each_state_of_a_job() {
    let mut world = world(WORKER);
    let clock = Clock::of(&mut world);
    world.worker += "\nattempts = 1";
    world.start();

    for (title, state) in [
        ("Fails", "failed"),
        ("Nothing", "done"),
        ("Asks", "needs_attention"),
        ("Protected", "needs_attention"),
        ("Fix", "awaiting_approval"),
    ] {
        let job = world.request(title);
        world.wait(job, state);
        follow_all_advice(&world, job);
    }
    assert_says!(world.refused(&["browse", "1"]), "`cordon show 1`");
    assert_says!(world.refused(&["diff", "1"]), "`cordon show 1`");
    assert_says!(world.refused(&["browse", "5"]), "`cordon diff 5`");

    world.publish(5);
    follow_all_advice(&world, 5);
    world.until_held(world.request("Holds"));
    follow_all_advice(&world, 6);
    world.cordon(&["kill", "6"]);
    follow_all_advice(&world, 6);

    world.cordon(&["pause"]);
    follow_all_advice(&world, world.request("Queued"));
    world.cordon(&["discard", "7"]);
    follow_all_advice(&world, 7);

    world.cordon(&["discard", "4"]);
    until(|| world.containers().is_empty());
    clock.shift_by_days(31);
    world.cordon(&["gc"]);
    assert_says!(world.refused(&["diff", "4"]), "`retention` has cleared");
    follow_all_advice(&world, 4);
}

#[test]
fn a_command_of_the_configs_is_quoted_wherever_it_is_printed() {
    let mut world = world("cat $CORDON_PROMPT; fix");
    world.repos += &step_command("setup", "true || false");
    world.repos += &step_command("verify", "true && true");
    world.start();
    let verify = "sh -ec 'true && true'";

    let config = world.cordon(&["config", "show"]);
    assert_says!(config, verify, "sh -ec 'true || false'");

    world.publish(world.request("Fix"));
    assert_says!(world.log(1), verify);
    assert_says!(world.cordon(&["show", "1"]), format!("Verify    {verify}"));
    assert_eq!(world.job(1)["verification"]["command"], verify);
    let posted = world.github.pulls()[0].body.replace("&amp;", "&");
    assert_says!(posted, verify);
}

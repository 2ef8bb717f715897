//! Compares all the checks that prove a fix with one run of `verify`.

use cordon_testkit::{IMAGE, World, docker};

use crate::{CORDON, compare_in, from_exit_to_gate, timed};

const ROUNDS: usize = 7;

/// Changes the code and adds a test that needs the change, so that every check has to run.
const WORKER: &str = "echo 42 >answer; echo 'grep -q 42 answer' >>test.sh; ok";

/// Times both with tests that wait for this many seconds.
pub fn measure(seconds: u32) {
    let mut world = World::new(CORDON, WORKER);
    let project = format!("echo 41 >answer; echo 'sleep {seconds}' >test.sh");
    world.repo.commit(&project);
    world.repos += "verify = ['sh', 'test.sh']";
    world.start();

    let cordon = || {
        // On a new base, the daemon has no result to remember.
        world.repo.commit("echo more >>README.md");
        let job = world.wait(world.request("Fix"), "awaiting_approval");
        world.until_clean();

        assert_eq!(job["proof"]["verdict"], "proven");
        let steps = job["runs"][0]["steps"].as_array().unwrap();
        assert_eq!(steps.len(), 5, "the agent and four checks: {steps:?}");
        from_exit_to_gate(&job)
    };

    let checkout = format!("--volume={}:/workspace", world.repo.path.display());
    let user = format!("--user={}", world.uid());
    let verify_alone = || {
        let sandbox = ["run", "--rm", "--network=none", &user, &checkout];
        let verify = ["--workdir=/workspace", "--entrypoint=sh", &IMAGE, "test.sh"];
        timed(|| drop(docker(&[&sandbox[..], &verify].concat())))
    };

    let name = format!("Worker's exit to the gate, tests of {seconds} s");
    compare_in(ROUNDS, &name, cordon, verify_alone);
}

//! The worker's user has a name, a group and a home, and its machine has a name.

use cordon_testkit::{World, assert_says};

use super::image_with;
use crate::{as_root, step_command, world};

/// BusyBox's shell finds `~NAME` in `/etc/passwd`, as the JVM finds its home.
const WHO: &str = r#"
name=$(whoami)
echo $name $USER $LOGNAME $(eval echo ~$name) $(grep "^$name:" /etc/passwd | cut -d: -f7)
touch $(eval echo ~$name)/file && id -gn
"#;

fn log_of_a_run(world: World) -> String {
    let world = world.started();
    world.wait(world.request("Fix"), "done");
    world.until_clean();
    world.log(1)
}

#[test]
fn in_an_image_with_no_accounts_every_step_has_a_user_under_any_daemon() {
    let script = format!("{WHO} fix");
    for mut world in [world(&script), world(&script).as_ordinary_user()] {
        world.repos += &(step_command("setup", WHO) + &step_command("verify", WHO));
        world.start();

        world.wait(world.request("Fix"), "awaiting_approval");
        for step in ["setup", "agent", "verify_setup", "verify"] {
            assert_eq!(
                world.cordon(&["logs", "1", "--step", step]),
                "agent agent agent /home/agent /bin/sh\nagent"
            );
        }
    }
}

#[test]
fn the_images_other_users_stay_even_behind_a_link() {
    let mut world = world(&format!("{WHO} id -u postgres; id -gn postgres; ok"));
    world.sandbox = image_with(
        "mkdir store; ln -sf ../store/passwd etc/passwd; ln -s busybox bin/bash
         echo postgres:x:70:71::/var/lib/postgresql:/bin/sh >store/passwd
         echo database:x:71: >store/group; ln -sf /store/group etc/group",
        &["USER=postgres"],
    );
    assert_eq!(
        log_of_a_run(world),
        "agent agent agent /home/agent /bin/bash\nagent\n70\ndatabase\n"
    );
}

#[test]
fn a_user_that_the_image_lists_keeps_its_name_and_gets_a_home_that_it_can_write() {
    if !as_root("the sandbox of a daemon that is root") {
        return;
    }
    let mut world = world(&format!("{WHO} ok"));
    world.sandbox = image_with(
        "echo nonroot:x:65532:65532::/home/nonroot:/sbin/nologin >etc/passwd
         echo nonroot:x:65532: >etc/group",
        &[],
    );
    assert_eq!(
        log_of_a_run(world),
        "nonroot nonroot nonroot /home/agent /bin/sh\nnonroot\n"
    );
}

#[test]
fn the_hosts_name_resolves() {
    let log = log_of_a_run(world("hostname; cat /etc/hostname; hostname -i; ok"));
    assert_says!(log, "cordon\ncordon\n127.0.0.1");
}

//! `sign_off` adds one `Signed-off-by` line to each commit.

use super::*;

/// Returns the `Signed-off-by` trailers of a commit, as git itself reads them.
fn signers(world: &World, commit: &str) -> String {
    let format = "%(trailers:key=Signed-off-by,valueonly)";
    world
        .repo
        .sh(&format!("git log -1 --format='{format}' {commit}"))
}

#[test]
fn the_author_signs_off_a_fix_and_its_revisions_and_the_worker_cannot() {
    let result = r#"{"status":"success","commit_message":"Fix\n\nSigned-off-by: Eve <e@x.test>"}"#;
    let script = format!("echo fixed >>README.md; printf %s '{result}' >$CORDON_RESULT");
    let mut world = world(&script);
    world.repos += SIGN_OFF;
    let world = start_and_fix(world);

    let commit = world.publish(1);
    assert_eq!(signers(&world, &commit), "Ada <ada@example.invalid>");
    let message = world.repo.sh(&format!("git log -1 --format=%B {commit}"));
    assert_eq!(push_of(&world.job(1))["message"], message);

    revise(&world);
    edit_message(&world, 2, "Other words");
    let revision = world.publish(2);
    assert_eq!(signers(&world, &revision), "Ada <ada@example.invalid>");
}

#[test]
fn a_sign_off_follows_the_config_through_edits_and_is_covered_by_the_signature() {
    let mut world = waiting("");
    let message = |world: &World| text(&push_of(&world.job(1))["message"]).to_owned();
    let replan_with = |world: &mut World, settings: &str| {
        world.repos = format!("[[repo]]\nname = 'acme/app'\n{settings}");
        world.reload();
        world.cordon(&["replan", "1"]);
    };

    replan_with(&mut world, SIGN_OFF);
    let signed_off = "Fix it\n\nSigned-off-by: Ada <ada@example.invalid>";
    assert_eq!(message(&world), signed_off);
    assert_says!(world.refused(&["replan", "1"]), "the plan that it has");

    edit_message(
        &world,
        1,
        &format!("{signed_off}\nSigned-off-by: Op <op@example.invalid>"),
    );
    replan_with(&mut world, "");
    assert_eq!(
        message(&world),
        "Fix it\n\nSigned-off-by: Op <op@example.invalid>"
    );

    let key = world.path("key");
    run(Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f"])
        .arg(&key));
    let signing = "committer = 'Bo <bo@example.invalid>'\nsigning_key = { file = 'key' }";
    replan_with(&mut world, &format!("{SIGN_OFF}{signing}"));
    let commit = world.publish(1);
    assert_eq!(
        signers(&world, &commit),
        "Op <op@example.invalid>\nAda <ada@example.invalid>"
    );
    world.repo.sh(&format!(
        "echo \"bo@example.invalid $(cat {}.pub)\" >.git/signers
         git -c gpg.ssh.allowedSignersFile=.git/signers verify-commit {commit}",
        key.display()
    ));
}

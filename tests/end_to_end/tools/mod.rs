//! The sandbox is a machine that tools recognise.
//!
//! `setup.rs` has the test for `PATH`, and `sandbox.rs` has the test for shared memory.

mod git;
mod jvm;
mod scratch;
mod user;

use std::process::Command;

use cordon_testkit::{IMAGE, run};

/// Unpacks the image `$1`, runs the script `$2` there, and imports that with the other arguments.
const DERIVE: &str = r#"
umask 022
tag=cordon-test-tools:$(echo "$@" | cksum | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

root=$(mktemp -d)
base=$(docker create "$1")
trap 'rm -rf "$root"; docker rm -v "$base" >/dev/null' EXIT
docker export "$base" | tar -C "$root" -x --exclude=dev
chmod 755 "$root"
(cd "$root" && eval "$2")
shift 2
tar -C "$root" --owner=0 --group=0 -c . | docker import "$@" - "$tag" >/dev/null
docker image inspect --format '{{.Id}}' "$tag"
"#;

/// Returns the config's line for the tests' image, after `script` has changed the image's files.
///
/// Each of `variables` has the form `NAME=value`.
fn image_with(script: &str, variables: &[&str]) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", DERIVE, "sh", &IMAGE, script]);
    for variable in variables {
        command.arg("-c").arg(format!("ENV {variable}"));
    }
    format!("image = '{}'", run(&mut command))
}

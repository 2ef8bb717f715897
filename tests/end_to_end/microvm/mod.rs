//! What only microVMs have. `conformance` has what they share with containers.
//!
//! The tests that boot guests are ignored, and `make test-microvm` runs them.

mod boundary;
mod docker;
mod hostile;

use cordon_testkit::{IMAGE, World, databases::DOCKER};
use serde_json::json;

/// The name by which a guest's Docker knows the tests' small image.
const SMALL: &str = "cordon-test-small:1";

/// Returns a world whose guests have Docker, with these images under these names.
fn with_docker(script: &str, images: &[(&str, &str)]) -> World {
    let mut names = vec![SMALL];
    cordon_testkit::docker(&["tag", &IMAGE, SMALL]);
    for (image, name) in images {
        cordon_testkit::docker(&["tag", image, name]);
        names.push(name);
    }

    let mut world = crate::world(script);
    world.worker += "\nattempts = 1";
    world.sandbox = format!(
        "image = '{}'\nmemory = '1GiB'\ndocker = true\ndocker_images = {}",
        *DOCKER,
        json!(names)
    );
    world
}

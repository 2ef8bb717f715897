//! Checks that the host has a git that is new enough.

use std::path::Path;

use super::command::Git;

/// The oldest version that works, as major and minor. `GIT_CONFIG_GLOBAL` came with it.
const OLDEST: (u32, u32) = (2, 32);

/// Fails if git is missing or too old, with a message that says what to install.
pub async fn check_installed() -> anyhow::Result<()> {
    let remedy = format!("Install git {}.{} or later.", OLDEST.0, OLDEST.1);
    let output = Git::new(Path::new("/"), "version")
        .run()
        .await
        .map_err(|error| anyhow::anyhow!("{error}\n{remedy}"))?;

    let text = String::from_utf8_lossy(&output);
    let is_new_enough = parse_version(&text).is_some_and(|version| version >= OLDEST);
    anyhow::ensure!(is_new_enough, "{} is too old\n{remedy}", text.trim());
    Ok(())
}

/// Returns the first two numbers in a text such as `git version 2.39.5`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text
        .split(|character: char| !character.is_ascii_digit())
        .filter_map(|number| number.parse().ok());
    let major = numbers.next()?;
    let minor = numbers.next()?;
    Some((major, minor))
}

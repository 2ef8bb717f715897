//! Makes git trust the certificate authorities that the daemon's own HTTP client trusts.
//!
//! Debian's git is built with GnuTLS, which reads neither `SSL_CERT_FILE` nor `SSL_CERT_DIR`.

use std::{
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

/// Git trusts the authorities in this directory already, through the bundle that is made of them.
const SYSTEM_DIRECTORY: &str = "/etc/ssl/certs";

/// Returns git's own variables for authorities, given a way to read the daemon's variables.
///
/// A variable that the operator has set for git itself wins.
pub(super) fn variables(read: impl Fn(&str) -> Option<OsString>) -> Vec<(&'static str, PathBuf)> {
    let read = |name| read(name).filter(|value| !value.is_empty());
    let file = read("GIT_SSL_CAINFO").or_else(|| read("SSL_CERT_FILE"));

    // `SSL_CERT_DIR` may be a list, but git takes one directory.
    let directory = read("GIT_SSL_CAPATH").map(PathBuf::from).or_else(|| {
        env::split_paths(&read("SSL_CERT_DIR")?)
            .find(|directory| directory != Path::new(SYSTEM_DIRECTORY) && directory.is_dir())
    });

    // Git runs in another directory than the daemon.
    let variables = [
        ("GIT_SSL_CAINFO", file.map(PathBuf::from)),
        ("GIT_SSL_CAPATH", directory),
    ];
    variables
        .into_iter()
        .filter_map(|(name, place)| Some((name, path::absolute(place?).ok()?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(set: &[(&str, &str)]) -> Vec<(&'static str, PathBuf)> {
        variables(|name| {
            let (_, value) = set.iter().find(|(other, _)| *other == name)?;
            Some(value.into())
        })
    }

    #[test]
    fn gits_own_variable_wins_and_an_empty_one_is_not_set() {
        let both = [("SSL_CERT_FILE", "/all"), ("GIT_SSL_CAINFO", "/git")];
        assert_eq!(given(&both), [("GIT_SSL_CAINFO", "/git".into())]);
        assert_eq!(given(&[("SSL_CERT_FILE", ""), ("SSL_CERT_DIR", "")]), []);
    }

    #[test]
    fn of_a_list_git_gets_the_directory_that_it_would_not_know() {
        let list = [("SSL_CERT_DIR", "/etc/ssl/certs:/no/such/place:/usr")];
        assert_eq!(given(&list), [("GIT_SSL_CAPATH", "/usr".into())]);
    }
}

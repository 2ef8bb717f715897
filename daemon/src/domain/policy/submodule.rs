//! Which repository of a forge a submodule's address means. The address itself is never fetched.

use url::Url;

/// `parent` is the clone address of the repository that has the submodule. `None` if it is on another host.
pub fn name_on_forge(address: &str, parent: &Url) -> Option<String> {
    let url = match address.split_once(':') {
        _ if address.starts_with("../") => {
            Url::parse(&format!("{parent}/")).ok()?.join(address).ok()?
        }
        Some((host, path)) if !path.starts_with("//") => {
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
        }
        _ => Url::parse(address).ok()?,
    };
    let mut parts = url
        .path()
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .rsplit('/');
    let (name, owner) = (parts.next()?, parts.next()?);
    url.host_str()?
        .eq_ignore_ascii_case(parent.host_str()?)
        .then(|| format!("{owner}/{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_neighbour_names_it_and_no_other_host_does() {
        let named =
            |address| name_on_forge(address, &"https://forge.test/acme/app.git".parse().unwrap());
        for address in [
            "../lib",
            "../../acme/lib.git",
            "https://forge.test/acme/lib/",
            "git@Forge.test:acme/lib.git",
            "ssh://git@forge.test:22/acme/lib",
        ] {
            assert_eq!(named(address).as_deref(), Some("acme/lib"), "{address}");
        }
        for address in [
            "https://forge.test.evil.test/acme/lib",
            "https://forge.test@evil.test/acme/lib",
            "/acme/lib",
            "./lib",
            "file:///acme/lib",
            "ext::sh -c acme/lib",
        ] {
            assert_eq!(named(address), None, "{address}");
        }
    }
}

//! Which repository of a forge a submodule's address means. The address itself is never fetched.

use url::Url;

/// Returns the `owner/name` that `address` means, or `None` if the address is on another host.
///
/// `parent` is the clone address of the repository that has the submodule.
pub fn name_on_forge(address: &str, parent: &Url) -> Option<String> {
    let url = resolve(address, parent)?;
    let is_on_the_forge = url.host_str()?.eq_ignore_ascii_case(parent.host_str()?);
    if !is_on_the_forge {
        return None;
    }

    let path = url.path().trim_end_matches('/').trim_end_matches(".git");
    let mut segments = path.rsplit('/');
    let name = segments.next()?;
    let owner = segments.next()?;
    Some(format!("{owner}/{name}"))
}

/// Reads git's three forms of an address: relative to the parent, `host:path`, and a URL.
fn resolve(address: &str, parent: &Url) -> Option<Url> {
    if address.starts_with("../") {
        let directory = Url::parse(&format!("{parent}/")).ok()?;
        return directory.join(address).ok();
    }
    if let Some((host, path)) = address.split_once(':')
        && !path.starts_with("//")
    {
        let path = path.trim_start_matches('/');
        return Url::parse(&format!("ssh://{host}/{path}")).ok();
    }
    Url::parse(address).ok()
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

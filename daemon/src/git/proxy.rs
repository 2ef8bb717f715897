//! Says so when a connection that git could not make was to go through the host's proxy.

use http::{Uri, uri::Scheme};
use hyper_util::client::proxy::matcher::Matcher;

use crate::os::host_proxy::{self, HOST_PROXY};

/// Adds the proxy to a message of git's, if the message is about a connection through the proxy.
///
/// Git itself names only the forge's address, or an address that it does not call a proxy.
pub(super) fn name_the_proxy(message: String) -> String {
    match proxy_behind(&message, &HOST_PROXY) {
        Some(proxy) => format!("{message} (git connects through {proxy})"),
        None => message,
    }
}

fn proxy_behind(message: &str, settings: &Matcher) -> Option<String> {
    let (_, rest) = message.split_once("unable to access '")?;
    let (address, cause) = rest.split_once('\'')?;
    let address: Uri = address.parse().ok()?;

    let forge_answered = cause.contains("The requested URL returned error");
    if forge_answered || address.scheme() != Some(&Scheme::HTTPS) {
        return None;
    }
    Some(host_proxy::name(&settings.intercept(&address)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_named_only_if_git_went_through_it_and_got_no_answer_from_the_forge() {
        let settings = Matcher::builder()
            .https("http://user:hunter2@proxy.test:3128")
            .no("near.test")
            .build();
        let behind = |address: &str, cause: &str| {
            let message = format!("fatal: unable to access '{address}/a.git/': {cause}");
            proxy_behind(&message, &settings)
        };

        let refused = "CONNECT tunnel failed, response 503";
        assert_eq!(
            behind("https://forge.test", refused).unwrap(),
            "the host's proxy at proxy.test:3128"
        );
        assert_eq!(behind("https://near.test", refused), None);
        assert_eq!(behind("http://localhost", refused), None);

        let answered = "The requested URL returned error: 503";
        assert_eq!(behind("https://forge.test", answered), None);
    }
}

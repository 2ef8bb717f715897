//! The settings for the JVM's tools, which read none of the usual variables for proxies or caches.
//!
//! The JVM takes the last value that it is given for a property. So Cordon's options come first,
//! and those of the image, the project and the command line win.

use std::path::Path;

use cordon_helper::GATEWAY_PORT;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::domain::sandbox::Service;

/// The password that every JDK gives its trust store. It protects nothing.
const USUAL_PASSWORD: &str = "changeit";

/// Returns the options that send a JVM's requests to the sandbox's proxy.
///
/// The JVM leaves out loopback addresses by itself, as `NO_PROXY` does for other tools. It must be
/// told the names of the `services`.
pub fn proxy_options(services: &[Service]) -> Vec<String> {
    let mut options = Vec::new();
    if !services.is_empty() {
        let names: String = services.iter().map(|it| format!("|{}", it.name)).collect();
        options.push(format!("-Dhttp.nonProxyHosts=localhost|127.*|[::1]{names}"));
    }
    for scheme in ["http", "https"] {
        options.push(format!("-D{scheme}.proxyHost=127.0.0.1"));
        options.push(format!("-D{scheme}.proxyPort={GATEWAY_PORT}"));
    }
    // Maven 3.9 ignores the properties above without this one.
    options.push("-Daether.connector.http.useSystemProperties=true".into());
    options
}

/// Returns the option that makes a JVM trust the authorities in a file from [`trust_store`].
pub fn trust_option(file: &Path) -> String {
    format!("-Djavax.net.ssl.trustStore={}", file.display())
}

/// Returns the variables that point Maven and sbt at directories below `cache`, with their options.
pub fn cache_options(cache: &Path) -> Vec<(&'static str, Vec<String>)> {
    // The tools' scripts split these variables at spaces, and know no quoting.
    let cache = cache.to_string_lossy();
    if cache.contains(char::is_whitespace) {
        return Vec::new();
    }

    let maven = vec![format!("-Dmaven.repo.local={cache}/maven")];
    let sbt = vec![
        format!("-Dsbt.boot.directory={cache}/sbt/boot"),
        format!("-Dsbt.ivy.home={cache}/sbt/ivy"),
    ];
    vec![("MAVEN_OPTS", maven), ("SBT_OPTS", sbt)]
}

/// Returns the certificates in `pem` as a trust store in the JKS format. The JVM cannot read PEM.
pub fn trust_store(pem: &str) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const CREATED_AT: u64 = 0;
    const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";

    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .flatten()
        .collect();

    let mut store = Vec::new();
    for number in [MAGIC, VERSION, certificates.len() as u32] {
        store.extend(number.to_be_bytes());
    }
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("host-{index}")));
        store.extend(CREATED_AT.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }

    let mut digest = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    for unit in USUAL_PASSWORD.encode_utf16() {
        digest.update(&unit.to_be_bytes());
    }
    digest.update(DIGEST_SALT);
    digest.update(&store);
    store.extend_from_slice(digest.finish().as_ref());
    store
}

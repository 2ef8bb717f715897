//! The named sets of hosts that `allow` can list.

/// The name of each set, and the hosts that it stands for.
pub const SETS: [(&str, &[&str]); 7] = [
    (
        "@crates",
        &["crates.io", "index.crates.io", "static.crates.io"],
    ),
    ("@debian", &["deb.debian.org", "security.debian.org"]),
    ("@go", &["proxy.golang.org", "sum.golang.org"]),
    (
        "@gradle",
        &["plugins.gradle.org", "plugins-artifacts.gradle.org"],
    ),
    ("@maven", &["repo.maven.apache.org", "repo1.maven.org"]),
    ("@npm", &["registry.npmjs.org", "registry.yarnpkg.com"]),
    ("@pypi", &["pypi.org", "files.pythonhosted.org"]),
];

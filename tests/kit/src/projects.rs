//! Real projects from their registries, with an image for each and a mirror of what they depend on.
//!
//! The scripts in `tests/kit/projects` download all that on first use, and keep it in
//! `target/projects` and in the engine. A sandbox then talks only to a [`Mirror`].

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::{Repo, World, run};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/projects");
const DOWNLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/projects");

/// Runs `$PROGRAM` as on a host behind a proxy, where no outside name resolves. The daemon then
/// leaves every name to its proxy, and asks no name server.
const BEHIND_A_PROXY: &str = r#"#!/bin/sh
exec unshare --mount sh -ec '
    mount --bind "$HOME/nsswitch.conf" /etc/nsswitch.conf
    mount --bind "$HOME/hosts" /etc/hosts
    exec "$PROGRAM" "$@"' cordon "$@"
"#;

/// A released version of a real project, on this host's disk.
pub struct Project {
    /// The id of an image with the project's toolchain.
    pub image: String,
    directory: PathBuf,
}

/// A proxy on loopback that plays the package registries. It is stopped when this is dropped.
pub struct Mirror {
    server: Child,
}

impl Project {
    /// Downloads a project, unless that was done before. `language` is `python` for a package on
    /// PyPI, `rust` for a crate, or `maven` for a source package of Debian.
    pub fn fetch(language: &str, name: &str, version: &str) -> Self {
        fs::create_dir_all(DOWNLOADS).unwrap();
        let downloads = fs::canonicalize(DOWNLOADS).unwrap();

        // The projects share a base image and a certificate, so they are fetched one at a time.
        let mut fetch = Command::new("flock");
        fetch.arg(downloads.join("lock")).arg("sh");
        fetch
            .arg(Path::new(SCRIPTS).join("fetch.sh"))
            .arg(&downloads);

        Self {
            image: run(fetch.args([language, name, version])),
            directory: downloads.join(format!("{name}-{version}")),
        }
    }

    /// Changes a Python project's image to one that has pytest, so that its tests need no `setup`.
    pub fn add_pytest_to_the_image(&mut self) {
        let mut build = Command::new("sh");
        build.arg(Path::new(SCRIPTS).join("with-pytest.sh"));
        self.image = run(build.arg(&self.image).arg(self.directory.join("wheels")));
    }

    /// Commits the project's source in `repo`, in place of all that was there.
    pub fn commit_to(&self, repo: &Repo) {
        let source = self.directory.join("source/.");
        let source = shell_words::quote(source.to_str().unwrap());
        repo.commit(&format!("git rm -rq --ignore-unmatch .; cp -r {source} ."));
    }

    /// Starts a mirror of the project's dependencies, and makes it the proxy of the world's host.
    /// The mirror's requests are logged to the world's `mirror.log`. This needs root.
    pub fn serve_to(&self, world: &mut World) -> Mirror {
        let mut server = Command::new("python3")
            .arg(Path::new(SCRIPTS).join("mirror.py"))
            .arg(self.directory.join("mirror"))
            .arg(self.directory.with_file_name("mirror.pem"))
            .stdout(Stdio::piped())
            .stderr(File::create(world.path("mirror.log")).unwrap())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
        let mirror = Mirror { server };
        let port = output.next().expect("the mirror starts").unwrap();

        let names = "passwd: files\ngroup: files\nhosts: files\n";
        fs::write(world.path("nsswitch.conf"), names).unwrap();
        fs::write(world.path("hosts"), "127.0.0.1 localhost\n").unwrap();

        // A shell writes the script. If this process did, another test's child could inherit the
        // open file, and then the script could not run.
        let install = r#"printf %s "$1" >behind-a-proxy; chmod +x behind-a-proxy"#;
        run(world.shell(install).arg(BEHIND_A_PROXY));

        let program = world.program.clone();
        world.program = world.path("behind-a-proxy");

        let proxy = format!("http://127.0.0.1:{port}");
        let certificate = self.directory.with_file_name("mirror.crt");
        for (name, value) in [
            ("PROGRAM", program.display().to_string()),
            ("SSL_CERT_FILE", certificate.display().to_string()),
            ("HTTPS_PROXY", proxy.clone()),
            ("https_proxy", proxy),
            ("NO_PROXY", "127.0.0.1".into()),
            ("no_proxy", "127.0.0.1".into()),
        ] {
            world.environment.push((name.into(), value));
        }
        mirror
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

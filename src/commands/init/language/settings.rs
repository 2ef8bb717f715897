//! The settings that `init` suggests for one language of a project.

const OFFICIAL_IMAGES: &str = "docker.io/library";

/// A language, with the settings that suit one project in it.
pub struct Language {
    /// The name that people know the language by.
    pub name: &'static str,
    /// The official image with the language's toolchain.
    pub image: String,
    /// The project chooses its toolchain's version, so another project's image will not do.
    pub pins_its_toolchain: bool,
    /// The text of the project's `rust-toolchain.toml`, whose toolchain must be in the image.
    pub rust_toolchain: Option<String>,
    /// The entries for the config's `allow`. The first is the language's own registry.
    pub allow: Vec<&'static str>,
    /// The command that installs the dependencies. It can run again on top of what it has left.
    pub setup: Vec<String>,
    /// The project's manifests and lock files, which decide what `setup` fetches.
    pub setup_cache: Vec<&'static str>,
    /// The command that runs the tests.
    pub verify: Vec<String>,
}

impl Language {
    /// Makes the settings for an official `image`, such as `rust:1`. The commands are shell text.
    pub(super) fn new(
        name: &'static str,
        image: &str,
        registry: &'static str,
        setup: &str,
        verify: &str,
    ) -> Self {
        Self {
            name,
            image: format!("{OFFICIAL_IMAGES}/{image}"),
            pins_its_toolchain: false,
            rust_toolchain: None,
            allow: vec![registry],
            setup: words(setup),
            setup_cache: Vec::new(),
            verify: words(verify),
        }
    }

    /// Names the files that decide what `setup` fetches.
    pub(super) fn cached_by(mut self, files: Vec<&'static str>) -> Self {
        self.setup_cache = files;
        self
    }

    /// Changes the image's tag to the version that the project asks for, if it asks for one.
    pub(super) fn with_version(mut self, version: Option<String>) -> Self {
        if let Some(version) = version
            && let Some((name, _usual_tag)) = self.image.rsplit_once(':')
        {
            self.image = format!("{name}:{version}");
            self.pins_its_toolchain = true;
        }
        self
    }
}

/// Returns a command as the config takes it. It is given to a shell only if it needs one.
fn words(command: &str) -> Vec<String> {
    if command.contains(" && ") || command.contains('$') {
        return vec!["sh".into(), "-c".into(), command.into()];
    }
    command.split(' ').map(String::from).collect()
}

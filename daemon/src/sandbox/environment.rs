//! The variables that a worker starts with. `docs/worker.md` describes each of them.

use std::path::Path;

use cordon_helper::GATEWAY_ADDRESS;

use super::volume::{CA_FILE, DIFF_FILE, JOB_FILE, PROMPT_FILE, RESULT_FILE, RunDirs};
use crate::domain::{job::Kind, policy::route::ROUTES_PATH, sandbox::StepSpec};

/// Where package managers keep what they fetch, within the output directory.
const CACHES: [(&str, &str); 9] = [
    ("CORDON_CACHE", "cache"),
    ("CARGO_HOME", "cache/cargo"),
    ("PIP_CACHE_DIR", "cache/pip"),
    ("PYTHONUSERBASE", "cache/python"),
    ("UV_CACHE_DIR", "cache/uv"),
    ("npm_config_cache", "cache/npm"),
    ("GOPATH", "cache/go"),
    ("GOMODCACHE", "cache/go/pkg/mod"),
    ("GOCACHE", "cache/go-build"),
];

/// Where those package managers put the programs that they install, within the output directory.
const PROGRAM_DIRECTORIES: [&str; 4] = [
    "cache/bin",
    "cache/cargo/bin",
    "cache/python/bin",
    "cache/go/bin",
];

/// The names under which common tools look for a file of certificate authorities.
const CA_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
];

/// The paths under which a worker sees its directories.
pub struct WorkerPaths<'a> {
    pub control: &'a Path,
    pub output: &'a Path,
    pub home: &'a Path,
    /// The `PATH` that the worker would have without Cordon.
    pub programs: &'a str,
}

/// Returns the variables of the worker's contract, as pairs of a name and a value.
pub fn worker_environment(
    spec: &StepSpec,
    dirs: &RunDirs,
    paths: &WorkerPaths<'_>,
    model_token: Option<&str>,
) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut set = |name: &str, value: &str| variables.push((name.to_owned(), value.to_owned()));
    let in_control = |file: &str| paths.control.join(file).display().to_string();
    let in_output = |file: &str| paths.output.join(file).display().to_string();
    let gateway = format!("http://{GATEWAY_ADDRESS}");

    set("CORDON_KIND", &spec.kind.to_string());
    set("CORDON_PROMPT", &in_control(PROMPT_FILE));
    set("CORDON_JOB", &in_control(JOB_FILE));
    set("CORDON_RESULT", &in_output(RESULT_FILE));
    set("HOME", &paths.home.to_string_lossy());
    if spec.kind == Kind::Review {
        set("CORDON_DIFF", &in_control(DIFF_FILE));
    }

    if let Some(model) = &spec.model
        && let Some(token) = model_token
    {
        set("CORDON_MODEL_URL", &gateway);
        set("CORDON_MODEL_TOKEN", token);
        set("CORDON_MODEL", model);
    }

    if spec.caches {
        for (name, place) in CACHES {
            set(name, &in_output(place));
        }

        // These come last, so that a repository's `setup` cannot replace the agent's own program.
        let installed = PROGRAM_DIRECTORIES.map(in_output).join(":");
        set("PATH", &format!("{}:{installed}", paths.programs));
    }

    if spec.confinement.allowlist().is_some() {
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            set(name, &gateway);
        }
        for name in ["NO_PROXY", "no_proxy"] {
            set(name, "localhost,127.0.0.1,::1");
        }
    }

    if dirs.control().join(CA_FILE).exists() {
        for name in CA_VARIABLES {
            set(name, &in_control(CA_FILE));
        }
    }

    for route in spec.confinement.routes() {
        let name = format!("CORDON_ROUTE_{}", route.to_uppercase().replace('-', "_"));
        set(&name, &format!("{gateway}{ROUTES_PATH}{route}"));
    }
    variables
}

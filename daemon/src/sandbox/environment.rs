//! The variables that a worker starts with. `docs/worker.md` describes each of them.

use std::path::Path;

use cordon_helper::GATEWAY_ADDRESS;

use super::{
    jvm,
    volume::{
        CA_FILE, DIFF_FILE, JOB_FILE, JVM_CA_FILE, PROMPT_FILE, RESULT_FILE, RunDirs,
        TEST_REPORT_FILE,
    },
};
use crate::domain::{
    job::Kind,
    policy::route::ROUTES_PATH,
    sandbox::{
        StepSpec,
        variables::{CA_VARIABLES, CACHES, NO_PROXY_VARIABLES, PROXY_VARIABLES, Variables},
    },
};

/// Where package managers put the programs that they install, within the output directory.
const PROGRAM_DIRECTORIES: [&str; 4] = [
    "cache/bin",
    "cache/cargo/bin",
    "cache/python/bin",
    "cache/go/bin",
];

/// How the machine looks to a worker: the paths of its directories, its user, and its image.
pub struct Surroundings<'a> {
    pub control: &'a Path,
    pub output: &'a Path,
    pub home: &'a Path,
    /// The `PATH` that the worker would have without Cordon.
    pub programs: &'a str,
    /// The name of the worker's user, if that is known.
    pub user: Option<&'a str>,
    /// The variables that the image sets, each as `NAME=value`.
    pub image_environment: &'a [String],
}

/// Returns the value of the variable `name` in a list of `NAME=value`.
pub fn value_in<'a>(environment: &'a [String], name: &str) -> Option<&'a str> {
    let mut variables = environment.iter();
    variables.find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))
}

/// Returns the config's `env`, and the variables of the worker's contract.
pub fn worker_environment(
    spec: &StepSpec,
    dirs: &RunDirs,
    surroundings: &Surroundings<'_>,
    model_token: Option<&str>,
) -> Variables {
    let mut variables = spec.env.clone();
    let mut set = |name: &str, value: &str| {
        variables.insert(name.to_owned(), value.to_owned());
    };
    let in_control = |file: &str| surroundings.control.join(file).display().to_string();
    let in_output = |file: &str| surroundings.output.join(file).display().to_string();
    let gateway = format!("http://{GATEWAY_ADDRESS}");

    set("CORDON_KIND", &spec.kind.to_string());
    set("CORDON_PROMPT", &in_control(PROMPT_FILE));
    set("CORDON_JOB", &in_control(JOB_FILE));
    set("CORDON_RESULT", &in_output(RESULT_FILE));
    set("HOME", &surroundings.home.to_string_lossy());
    if let Some(user) = surroundings.user {
        set("USER", user);
        set("LOGNAME", user);
    }
    if spec.test_report {
        set("CORDON_TEST_REPORT", &in_output(TEST_REPORT_FILE));
    }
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
        set("PATH", &format!("{}:{installed}", surroundings.programs));
    }

    if spec.confinement.allowlist().is_some() {
        for name in PROXY_VARIABLES {
            set(name, &gateway);
        }

        let mut direct = "localhost,127.0.0.1,::1".to_owned();
        for service in spec.confinement.services() {
            direct += &format!(",{}", service.name);
        }
        for name in NO_PROXY_VARIABLES {
            set(name, &direct);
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

    variables.extend(jvm_environment(spec, dirs, surroundings));
    variables
}

/// Returns the variables that hold options for the JVM. Each ends with its value in `env`, or else
/// with the image's own value.
fn jvm_environment(
    spec: &StepSpec,
    dirs: &RunDirs,
    surroundings: &Surroundings<'_>,
) -> Vec<(String, String)> {
    let given = |name: &str| match spec.env.get(name) {
        Some(value) => Some(value.as_str()),
        None => value_in(surroundings.image_environment, name),
    };

    let mut lists = Vec::new();
    if spec.caches {
        lists.extend(jvm::cache_options(&surroundings.output.join("cache")));
    }
    // Every JVM announces this variable on its standard error, so it is set only where needed.
    if spec.confinement.allowlist().is_some() {
        let mut options = jvm::proxy_options(spec.confinement.services());
        if dirs.control().join(JVM_CA_FILE).exists() {
            options.push(jvm::trust_option(&surroundings.control.join(JVM_CA_FILE)));
        }
        lists.push(("JAVA_TOOL_OPTIONS", options));
    }

    let mut variables = Vec::new();
    for (name, mut options) in lists {
        options.extend(given(name).map(Into::into));
        variables.push((name.into(), options.join(" ")));
    }

    // Maven's official image keeps a directory in this variable, for an entry point that does not
    // run here. Maven's wrapper would take the directory for a goal.
    if given("MAVEN_CONFIG").is_some_and(|value| value.starts_with('/')) {
        variables.push(("MAVEN_CONFIG".into(), String::new()));
    }
    variables
}

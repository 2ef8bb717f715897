//! The variables that a worker starts with.

use std::path::{Path, PathBuf};

use super::{CA_FILE, DIFF_FILE, Inputs, JOB_FILE, PROMPT_FILE, RESULT_FILE, wire};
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

/// The worker's contract, given where the worker finds its directories.
pub fn worker_environment(
    spec: &StepSpec,
    inputs: &Inputs,
    control: &Path,
    output: &Path,
    home: &Path,
) -> Vec<(String, String)> {
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let gateway = format!("http://{}", wire::GATEWAY_ADDRESS);
    let mut variables = vec![
        ("CORDON_KIND", spec.kind.to_string()),
        ("CORDON_PROMPT", text(control.join(PROMPT_FILE))),
        ("CORDON_JOB", text(control.join(JOB_FILE))),
        ("CORDON_RESULT", text(output.join(RESULT_FILE))),
        ("HOME", text(home.into())),
    ];
    variables.extend(
        (spec.kind == Kind::Review).then(|| ("CORDON_DIFF", text(control.join(DIFF_FILE)))),
    );
    if let (Some(model), Some(token)) = (spec.model.clone(), inputs.model_token.clone()) {
        variables.extend([
            ("CORDON_MODEL_URL", gateway.clone()),
            ("CORDON_MODEL_TOKEN", token),
            ("CORDON_MODEL", model),
        ]);
    }
    if spec.caches {
        variables.extend(CACHES.map(|(name, place)| (name, text(output.join(place)))));
    }
    if spec.confinement.allowlist().is_some() {
        variables.extend(
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                .map(|name| (name, gateway.clone())),
        );
        variables
            .extend(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".into())));
    }
    if inputs.control.join(CA_FILE).exists() {
        let names = [
            "SSL_CERT_FILE",
            "CURL_CA_BUNDLE",
            "REQUESTS_CA_BUNDLE",
            "PIP_CERT",
            "CARGO_HTTP_CAINFO",
            "GIT_SSL_CAINFO",
            "NODE_EXTRA_CA_CERTS",
        ];
        variables.extend(names.map(|name| (name, text(control.join(CA_FILE)))));
    }
    let routes = spec.confinement.routes().iter().map(|name| {
        (
            format!("CORDON_ROUTE_{}", name.to_uppercase().replace('-', "_")),
            format!("{gateway}{ROUTES_PATH}{name}"),
        )
    });
    variables
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .chain(routes)
        .collect()
}

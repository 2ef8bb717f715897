//! Tests what a config means, and how each mistake in one is reported.

use std::{fs, path::Path};

use super::{load::Config, repo::Repo};
use crate::domain::sandbox::{Confinement, Network};

pub const BASE: &str = r#"[worker]
harness = "custom"
command = ["work"]
[sandbox]
image = "IMAGE"
engine = "unix:///engine.sock"
[[repo]]
name = "acme/app"
"#;

pub fn parse(text: &str) -> Result<Config, String> {
    let text = text.replace("IMAGE", &format!("sha256:{}", "a".repeat(64)));
    Config::parse(Path::new("/etc/c.toml"), &text).map_err(|error| error.to_string())
}

#[test]
fn a_repository_may_be_given_as_its_address() {
    let named = |name: &str| {
        parse(&BASE.replace("acme/app", name)).map(|config| config.repos[0].name.clone())
    };
    for name in [
        "https://github.com/acme/app",
        "https://www.GitHub.com/acme/app.git/",
        "git@github.com:acme/app.git",
        "ssh://git@github.com/acme/app",
        "github.com/acme/app",
    ] {
        assert_eq!(named(name), Ok("acme/app".into()), "{name}");
    }
    for (name, cause) in [
        ("https://forge.test/acme/app", "another host than `api_url`"),
        ("https://hunter2@github.com/acme/app", "has a credential"),
        (
            "https://github.com/acme/app/issues/1",
            "is not the name of a repository",
        ),
    ] {
        assert!(
            named(name).is_err_and(|error| error.contains(cause) && !error.contains("hunter2")),
            "{name}"
        );
    }
}

#[test]
fn a_repository_overrides_key_by_key() {
    let text = format!(
        "\u{feff}state_dir = 'state'\r\n{BASE}[repo.worker]\nattempts = 5\n[repo.sandbox]\n\
         memory = '1g'\ncpus = 0.5\n\
         [[repo]]\npath = 'src/lib.git'\n"
    );
    let config = parse(&text).unwrap();
    assert_eq!(config.socket, Path::new("/etc/state/cordon.sock"));
    let settings = |repo: &Repo| {
        let Confinement::Isolated(sandbox) = &repo.confinement else {
            panic!("not a sandbox")
        };
        assert_eq!(sandbox.reach.network, Network::None);
        assert_eq!(sandbox.limits.pids, 512);
        assert_eq!(repo.worker.command[0], "work");
        (
            repo.name.clone(),
            repo.worker.attempts,
            sandbox.limits.memory_bytes,
        )
    };
    assert_eq!(settings(&config.repos[0]), ("acme/app".into(), 5, 1 << 30));
    assert_eq!(settings(&config.repos[1]), ("lib".into(), 3, 4 << 30));
}

#[test]
fn each_mistake_is_reported_once_with_its_line_key_and_remedy() {
    for (addition, expected) in [
        (
            "fix_lable = 'x'",
            "c.toml:9: repo.fix_lable: unknown key\n  Did you mean `fix_label`?",
        ),
        ("investigate_label = 'Cordon:Fix'", "are the same"),
        (
            "branch_prefix = 'a..b/'",
            ":9: repo.branch_prefix: does not make the name of a branch",
        ),
        ("base_branch = '-x'", ":9: repo.base_branch: does not make"),
        (
            "author = 'Ada'",
            ":9: repo.author: is not a name with an address",
        ),
        ("signing_key.file = 'key'", "repo.committer: is required"),
        ("review_forks = 'yes'", "or \"on-request\""),
        ("submodules = ['lib']", ":9: repo.submodules: has no owner"),
        (
            "github = { api_url = 'https://a.test/api/v1', app = { id = 1, \
             private_key.env = 'K' } }",
            "have no Apps",
        ),
        (
            "fix_label = 'a,b'",
            ":9: repo.fix_label: GitHub cannot search",
        ),
        (
            "review = true\n[repo.sandbox]\nexecutor = 'host'\ntrust_host = true",
            ":9: repo.review: reviews are refused",
        ),
        (
            "review = true\n[[repo]]\npath = 'x'\n\
             sandbox = { executor = 'host', trust_host = true }",
            "as x has",
        ),
        (
            "[model]\napi = 'openai'\nname = 'm'",
            "model.url: is required",
        ),
        (
            "[model]\napi = 'openai'\nname = 'm'\nurl = 'http://model.test'\nkey.env = 'K'",
            ":12: model.url: would send the key in the clear",
        ),
        (
            "[model]\napi = 'openai'\nname = 'm'\nurl = 'http://model.test'\nkey = 'hunter2'",
            ":13: model.key: a secret must not",
        ),
        (
            "[model]\napi = 'openai'\nname = 'm'\nurl = 'http://model.test'\nprices.input = 1",
            "model.prices.output: is required",
        ),
        (
            "[model]\napi = 'openai'\nname = 'm'\nurl = 'https://model.test/v1/chat/completions'",
            "Leave out /chat/completions",
        ),
        (
            "[model]\napi = 'openai'\nname = 'm'\nregion = 'eu'\nprovider = 'aws'",
            "bedrock",
        ),
        ("worker.harness = 'codex'", "api = \"openai\""),
        ("worker.harness = 'claude-code'", "api = \"anthropic\""),
        (
            "sandbox.allow = ['@pypi']",
            ":9: repo.sandbox.allow: has no effect",
        ),
        (
            "sandbox = { network = 'allowlist', allow = ['@npm', 'https://a.test'] }",
            "The named sets are @crates",
        ),
        ("worker.harness = 'pi'", "api = \"anthropic\" or \"openai\""),
        (
            "routes = ['a']",
            ":9: repo.routes: names a route that no [[route]] has",
        ),
        (
            "routes = ['a']\n[[route]]\nname = 'a'\nurl = 'http://a.test'\nsecret.env = 'A'",
            ":12: route.url: must be https",
        ),
        (
            "[[route]]\nname = 'a'\nurl = 'https://a.test'",
            "route.secret: is required",
        ),
        (
            "routes = ['a']\nsandbox = { executor = 'host', trust_host = true }\n[[route]]\n\
             name = 'a'\nurl = 'https://a.test'\nsecret.env = 'A'",
            "any user could reach",
        ),
        (
            "worker.harness = 'codex'\nmodel = { api = 'open', url = 'https://a.test', name = 'm' }",
            ":10: repo.model.api: is not one of the values",
        ),
        ("tier\u{a0}= 1", "has a special space"),
        ("tier = 4", "from 0 to 3"),
        ("tier = 0\nverify = ['a']", "`verify`"),
        ("tier = 0\nsetup = ['a']", "`setup`"),
        ("setup_allow = ['@pypi']", "Set `setup` beside it"),
        ("verify_timeout = '1m'", "Set `verify` beside it"),
        ("verify = 'cargo test'", "must be a list"),
        (
            "tier = 0\nsandbox.network = 'allowlist'",
            ":9: repo.tier: tier 0 does not go with this repository's `sandbox.network`",
        ),
        (
            "tier = 1\nsandbox.network = 'unrestricted'",
            "tier 1 does not go with this repository's `sandbox.network`",
        ),
        ("tier = 1\nauto_approve = ['fix']", "`auto_approve`"),
        (
            "tier = 1\nsandbox = { executor = 'host', trust_host = true }",
            "`sandbox.executor`",
        ),
        (
            "tier = 1\nroutes = ['a']\n[[route]]\nname = 'a'\nurl = 'https://a.test'\n\
             secret.env = 'A'",
            "`routes`",
        ),
        (
            "routes = ['a']\n[[route]]\nname = 'a'\nurl = 'https://a.test'\nsecret.env = 'A'\n\
             methods = ['POST']",
            "repo.tier: tier 2 does not go with this repository's `route.methods`",
        ),
        ("tier = 3\nsandbox.runtime = 'runc'", "`sandbox.runtime`"),
        (
            "tier = 3\nsandbox = { runtime = 'runsc', network = 'unrestricted' }",
            "`sandbox.network`",
        ),
        (
            "tier = 3\nsandbox.runtime = 'runsc'\n[[repo]]\npath = 'x'\n\
             sandbox = { executor = 'host', trust_host = true }",
            "tier 3 is refused while",
        ),
        ("protected_paths = ['a[']", "has a bad pattern"),
        ("allowed_paths = ['!a']", "no exceptions"),
        (
            "[github]\ntoken.env = 'A'\napp = { id = 1, private_key.file = 'a' }",
            "is not used beside `app`",
        ),
        (
            "[github]\napp.id = 1",
            "github.app.private_key: is required",
        ),
        ("workers = 4", "Move it to the top"),
        (
            "auto_approve = true",
            ":9: repo.auto_approve: must be a list",
        ),
        ("auto_approve = ['merge']", "Use \"fix\""),
        (
            "close_issue = 'never'",
            "Use \"on-publish\" or \"on-merge\".",
        ),
        (
            "path = 'x'\nfix_label = 'y'",
            ":10: repo.fix_label: does not apply to a local",
        ),
        (
            "[repo.sandbox]\nimage = 'debian:12'",
            ":10: repo.sandbox.image: the image is not pinned",
        ),
        (
            "[repo.sandbox]\nnetwork = 'host'",
            ":10: repo.sandbox.network: host networking is never allowed",
        ),
        (
            "[repo.sandbox]\nprivileged = true",
            ":10: repo.sandbox.privileged: unknown key",
        ),
        ("[repo.sandbox]\nexecutor = 'host'", "add trust_host = true"),
        (
            "[repo.sandbox]\nexecutor = 'host'\ntrust_host = true\npids = 99",
            ":12: repo.sandbox.pids: the host executor",
        ),
        (
            "[repo.sandbox]\nengine = 'tcp://engine.test:2375'",
            "must be a Unix socket",
        ),
        ("[repo.sandbox]\nmemory = 0", "is not a size"),
        ("[repo.sandbox]\npids = -1", "from 16 to"),
        ("[repo.sandbox]\ncpus = 0", "from 0.1 to"),
        (
            "[repo.worker]\ntimeout = 30",
            ":10: repo.worker.timeout: is not a duration",
        ),
        ("[repo.worker]\ncommand = []", "must be a program"),
        (
            "[github]\napi_url = 'http://forge.test'",
            ":10: github.api_url: must be https",
        ),
        (
            "[github]\napi_url = 'https://me:hunter2@forge.test'",
            "with no user, password",
        ),
        (
            "[github]\ntoken = 'hunter2'",
            ":10: github.token: a secret must not be written",
        ),
        (
            "[github]\ntoken = { env = 'ghp_hunter2' }",
            "`env` holds a token",
        ),
        (
            "[github]\ntoken.credential = '../a'",
            "is a name, not a path",
        ),
        ("[github]\ntoken = hunter2", "c.toml:10: "),
        (
            "[[repo]]\nname = 'ACME/app'",
            ":9: repo: ACME/app is listed twice",
        ),
        (
            "[[repo]]\nname = '../app'",
            ":10: repo.name: is not the name",
        ),
        ("[[repo]]\nname = 'app'", ":10: repo.name: has no owner"),
        ("[[repo]]", ":9: repo.name: is required"),
    ] {
        let error = parse(&format!("{BASE}{addition}")).unwrap_err();
        assert!(
            error.contains(expected) && error.lines().count() == 2,
            "{addition}\n{error}"
        );
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn line_endings_and_the_letter_case_of_a_choice_change_nothing() {
    let text = format!("{BASE}verify = ['sh', '-c', '''\na\nb\n''']\n")
        .replace("IMAGE", &format!("sha256:{}", "a".repeat(64)))
        .replace("custom", "Custom")
        .replace('\n', "\r\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();

    let repo = Config::load(file.path()).unwrap().repos.remove(0);
    assert_eq!(repo.verify.unwrap().command[2], "a\nb\n");
}

#[tokio::test]
async fn a_check_reports_a_setting_that_is_sure_to_fail() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("c.toml");
    let not_rsa = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----";
    fs::write(directory.path().join("key"), not_rsa).unwrap();
    fs::write(directory.path().join("token"), "a").unwrap();

    let base = BASE.replace("IMAGE", &format!("sha256:{}", "a".repeat(64)));
    let check = async |top: &str, addition: &str| {
        let text = format!("github.token.file = 'token'\n{top}\n{base}{addition}");
        fs::write(&file, text).unwrap();
        // The daemon must still start.
        Config::load(&file).unwrap();
        Config::check(&file).await.map(drop)
    };
    check(
        "",
        "verify = ['scripts/my tests', 'a && b', '|']\nreviewers = ['Acme/team']",
    )
    .await
    .unwrap();

    let long_state_dir = format!("state_dir = '{}'", "a".repeat(100));
    let model =
        |api| format!("model = {{ api = '{api}', url = 'https://api.openai.com', name = 'm' }}");
    for (top, addition, expected) in [
        (&*long_state_dir, "", ":2: state_dir: the socket's path"),
        (
            "notify = ['notify-send Cordon']",
            "",
            ":2: notify: has a whole",
        ),
        (
            "",
            "verify = ['cargo test']",
            ":11: repo.verify: has a whole",
        ),
        (
            "",
            "setup = ['a', '&&', 'b']",
            ":11: repo.setup: has a shell's",
        ),
        (
            "",
            "worker.command = ['a b']",
            ":11: repo.worker.command: has",
        ),
        (&model("anthropic"), "", ":2: model.url: is OpenAI's server"),
        (&model("openai"), "[[repo]]\nname = 'a/b'", "needs a key"),
        ("github.api_url = 'https://a.ghe.com'", "", "api.a.ghe.com"),
        (
            "github.api_url = 'https://api.github.com/v3'",
            "",
            "not the root",
        ),
        (
            "github.api_url = 'https://a.test/api/graphql'",
            "",
            "End it in",
        ),
        (
            "",
            "reviewers = ['other/team']",
            ":11: repo.reviewers: has a team",
        ),
        ("", "path = 'absent'", ":11: repo.path: does not exist"),
        (
            "",
            "github.app = { id = 1, private_key.file = 'key' }",
            "not an RSA key",
        ),
    ] {
        let error = check(top, addition).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{expected}: {error}");
        assert_eq!(error.lines().count(), 2, "{error}");
    }
}

#[test]
fn all_problems_come_at_once() {
    let error = parse("workers = 0\n[[repo]]\nname = 'a/b'").unwrap_err();
    for key in [":1: workers", ":2: worker.harness", ":2: sandbox.image"] {
        assert!(error.contains(key), "{error}");
    }
    let error = parse(&format!(
        "poll_interval = 90s\nworkers = 0\n{}",
        BASE.replace("\"custom\"", "custom")
    ))
    .unwrap_err();
    let places: Vec<_> = error
        .lines()
        .step_by(2)
        .map(|line| line.split(' ').next().unwrap())
        .collect();
    assert_eq!(
        places,
        ["/etc/c.toml:1:", "/etc/c.toml:2:", "/etc/c.toml:4:"],
        "{error}"
    );
    let error = parse("a = 90s\nb = 1\nc = 4g\n").unwrap_err();
    assert!(
        error.contains("c.toml:1: ") && error.contains("c.toml:3: "),
        "{error}"
    );
}

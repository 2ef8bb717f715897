//! The `[[repo]]` tables, and the `[github]` and `[worker]` tables that they inherit from.

use std::time::Duration;

use bytesize::ByteSize;
use toml::de::DeValue;
use url::Url;

use super::{
    GitHubApi, Model, Repo, Secret, Source, Worker,
    model::ModelKeys,
    preset::Preset,
    reader::{Fault, Place, Set, Table, fault},
    route::{self, Route},
    sandbox::SandboxKeys,
    values,
};
use crate::domain::{
    inspection::Rules,
    paths::Patterns,
    plan::CloseIssue,
    review::admission::{CommentStyle, ReviewPolicy},
    route::is_a_write,
    sandbox::Harness,
    tier::{Tier, Wishes},
};

pub fn read_all(top: &mut Table<'_>) -> Vec<Repo> {
    let shared = Shared {
        github: GitHubKeys::read(top.table("github"), &GitHubKeys::default()),
        worker: WorkerKeys::read(top.table("worker"), &WorkerKeys::default()),
        sandbox: SandboxKeys::read(top.table("sandbox"), &SandboxKeys::default()),
        model: ModelKeys::read(top.table("model"), None),
        routes: route::read_all(top),
    };
    let tables = top.tables("repo");
    if tables.is_empty() {
        top.missing(
            "repo",
            r#"Add a [[repo]] section with name = "OWNER/NAME", or path = "…" for a local one."#,
        );
    }
    let (mut repos, mut reviewing, mut operating): (Vec<Repo>, Vec<Place>, Vec<Place>) = Default::default();
    for mut table in tables {
        let review = table.get("review", values::flag).filter(|review| review.value);
        let tier = table.get("tier", |value| {
            values::number(value, 0..=3).map(|number| Tier::from_repr(number).unwrap_or_default())
        });
        let repo = read_one(
            &mut table,
            &shared,
            review.is_some(),
            tier.as_ref().map(|tier| tier.value).unwrap_or_default(),
        );
        let place = tier.map_or(Place { line: table.place.line, key: "repo.tier".into() }, |tier| tier.place);
        for repo in repo.iter().filter(|_| !table.has_refused("repo.tier")) {
            check_tier(repo).for_each(|fault| table.report(fault.at(&place)));
            operating.extend((repo.tier == Tier::Operator && !repo.is_unconfined()).then(|| place.clone()));
        }
        reviewing.extend(review.map(|review| review.place));
        table.finish();
        match repo {
            Some(repo) if repos.iter().any(|other| other.name.eq_ignore_ascii_case(&repo.name)) => {
                let remedy = "Remove one of them, or give a local repository another name.";
                table.report(fault(format!("{} is listed twice", repo.name), remedy).at(&table.place));
            }
            repo => repos.extend(repo),
        }
    }
    // A review runs a stranger's code, and a worker on the host could reach whatever that leaves behind.
    if let Some(unconfined) = repos.iter().find(|repo| repo.is_unconfined()) {
        for (what, places, remedy) in
            [("reviews are", reviewing, "turn `review` off"), ("tier 3 is", operating, "lower `tier`")]
        {
            let cause = format!(
                "{what} refused while a repository has executor = \"host\", as {} has",
                unconfined.name
            );
            places.iter().for_each(|place| {
                top.report(fault(&cause, format!("Give it a container, or {remedy}.")).at(place))
            });
        }
    }
    repos
}

fn check_tier(repo: &Repo) -> impl Iterator<Item = Fault> {
    let routes_write =
        repo.routes.iter().flat_map(|route| &route.scope.methods).any(|method| is_a_write(method));
    let wishes =
        Wishes { confinement: &repo.confinement, routes_write, auto_approves: !repo.auto_approve.is_empty() };
    repo.tier.objections(&wishes).into_iter().map(|(key, remedy)| {
        fault(format!("tier {} does not go with this repository's `{key}`", repo.tier as u8), remedy)
    })
}

fn rules(table: &mut Table<'_>) -> Option<Rules> {
    let patterns = |value: &DeValue<'_>, make: fn(Vec<String>) -> Result<Patterns, globset::Error>| {
        let written = values::list(value, r#"["src/**"]"#, values::text)?;
        if written.iter().any(|pattern| pattern.starts_with('!')) {
            return Err(fault(
                "has a pattern that starts with `!`",
                "There are no exceptions. List what is meant.",
            ));
        }
        make(written).map_err(|error| {
            fault(format!("has a bad pattern: {}", error.kind()), r#"Write each like "src/**"."#)
        })
    };
    let protected = table.value("protected_paths", |value| patterns(value, Patterns::protected));
    let allowed = table.value("allowed_paths", |value| patterns(value, Patterns::allowed));
    let max_bytes = table
        .value("max_change_size", |value| values::size(value, ByteSize::kib(1)))
        .unwrap_or(ByteSize::mib(10).as_u64());
    Some(Rules { protected: protected.or_else(|| Patterns::protected(Vec::new()).ok())?, allowed, max_bytes })
}

struct Shared {
    github: GitHubKeys,
    worker: WorkerKeys,
    sandbox: SandboxKeys,
    model: ModelKeys,
    routes: Vec<Route>,
}

fn read_one(table: &mut Table<'_>, shared: &Shared, reviews: bool, tier: Tier) -> Option<Repo> {
    let rules = rules(table);
    let directory = table.directory();
    let name = table.get("name", |value| name(&values::text(value)?));
    let path = table.get("path", |value| values::path(value, &directory));
    let on_github = || match path {
        Some(_) => Err(fault("does not apply to a local repository", "Remove it, or remove `path`.")),
        None => Ok(()),
    };
    let id = table.value("id", |value| on_github().and(values::number(value, 1..=i64::MAX as u64)));
    let fix_label = table.value("fix_label", |value| on_github().and(label(value)));
    let close_issue = table.value("close_issue", |value| on_github().and(values::choice(value)));
    let auto_approve = table.value("auto_approve", |value| values::list(value, r#"["fix"]"#, values::choice));
    let review = ReviewPolicy {
        enabled: reviews,
        forks: table.value("review_forks", |value| on_github().and(values::flag(value))).unwrap_or(false),
        comment: table
            .value("review_comment", |value| on_github().and(values::choice(value)))
            .unwrap_or(CommentStyle::Sticky),
        max_fork_bytes: table
            .value("max_fork_size", |value| on_github().and(values::size(value, ByteSize::mib(1))))
            .unwrap_or(ByteSize::mib(100).as_u64()),
    };
    let github = table.table("github");
    if let (true, Err(fault)) = (github.is_present(), on_github()) {
        table.report(fault.at(&github.place));
    }
    let github = GitHubKeys::read(github, &shared.github);
    let model = ModelKeys::read(table.table("model"), Some(&shared.model)).resolve(table);
    let worker = WorkerKeys::read(table.table("worker"), &shared.worker).resolve(table, model.as_ref(), tier);
    let mut confinement = SandboxKeys::read(table.table("sandbox"), &shared.sandbox).resolve(table);
    let routes = route::chosen(table, &shared.routes, confinement.as_mut());

    let (name, source) = match (name, path) {
        (Some(name), Some(path)) => (name.value, Source::Local(path.value)),
        (None, Some(Set { value: path, place })) => {
            let last = path.canonicalize().unwrap_or(path.clone());
            let last = last.file_name().unwrap_or_default().to_string_lossy();
            let unnamed =
                |_| fault("does not end in a usable name", r#"Add name = "…" beside it."#).at(&place);
            (
                self::name(&last).map_err(unnamed).map_err(|problem| table.report(problem)).ok()?,
                Source::Local(path),
            )
        }
        (Some(Set { value: name, place }), None) => {
            if !name.contains('/') && !table.has_refused("repo.path") {
                table.report(
                    fault("has no owner", r#"Write "OWNER/NAME", or add `path` for a local one."#).at(&place),
                );
            }
            (name, Source::GitHub { api: github.resolve(&table.place), id })
        }
        (None, None) if table.has_refused("repo.path") => return None,
        (None, None) => {
            table.missing("repo.name", r#"Set name = "OWNER/NAME", or path = "…" for a local repository."#);
            return None;
        }
    };
    Some(Repo {
        name,
        source,
        tier,
        rules: rules?,
        worker: worker?,
        model,
        routes,
        confinement: confinement?,
        fix_label: fix_label.unwrap_or("cordon:fix".into()),
        close_issue: close_issue.unwrap_or(CloseIssue::OnPublish),
        auto_approve: auto_approve.unwrap_or_default(),
        review,
    })
}

/// The name goes into URLs and the path of the mirror.
fn name(text: &str) -> Result<String, Fault> {
    let name = text.trim().trim_end_matches(".git");
    let usable = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if name.len() <= 200 && name.splitn(2, '/').all(usable) {
        return Ok(name.into());
    }
    Err(fault(
        "is not the name of a repository",
        r#"Write "OWNER/NAME", in letters, digits, ".", "_" and "-"."#,
    ))
}

fn label(value: &DeValue<'_>) -> Result<String, Fault> {
    let label = values::text(value)?;
    if label.contains(',') {
        return Err(fault("GitHub cannot search for a label with a comma", "Choose a label without one."));
    }
    Ok(label.trim().into())
}

#[derive(Default)]
struct GitHubKeys {
    url: Option<Url>,
    token: Option<Secret>,
    write_interval: Option<Duration>,
}

impl GitHubKeys {
    fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let keys = Self {
            url: table.value("api_url", values::api_url).or(inherited.url.clone()),
            token: Secret::named(&mut table, "token").or(inherited.token.clone()),
            write_interval: table
                .value("write_interval", |value| values::duration(value, Duration::ZERO))
                .or(inherited.write_interval),
        };
        table.finish();
        keys
    }

    fn resolve(self, repo: &Place) -> GitHubApi {
        let place = Place { line: repo.line, key: "github.token".into() };
        GitHubApi {
            url: self.url.unwrap_or_else(|| "https://api.github.com".parse().expect("a valid URL")),
            token: self.token.unwrap_or_else(|| Secret::in_variable("GITHUB_TOKEN", place)),
            write_interval: self.write_interval.unwrap_or(Duration::from_secs(1)),
        }
    }
}

#[derive(Default)]
struct WorkerKeys {
    harness: Option<Harness>,
    command: Option<Vec<String>>,
    timeout: Option<Duration>,
    attempts: Option<u32>,
    retry_backoff: Option<Duration>,
    instructions: Option<String>,
}

impl WorkerKeys {
    fn read(mut table: Table<'_>, inherited: &Self) -> Self {
        let harness = table.value("harness", values::choice).or(inherited.harness);
        let custom = || match harness {
            None | Some(Harness::Custom) => Ok(()),
            Some(_) => {
                Err(fault("is not used with this harness", r#"Remove it, or set harness = "custom"."#))
            }
        };
        let keys = Self {
            harness,
            command: table
                .value("command", |value| custom().and(values::command(value)))
                .or(inherited.command.clone()),
            timeout: table
                .value("timeout", |value| values::duration(value, Duration::from_secs(1)))
                .or(inherited.timeout),
            attempts: table.value("attempts", |value| values::number(value, 1..=100)).or(inherited.attempts),
            retry_backoff: table
                .value("retry_backoff", |value| values::duration(value, Duration::ZERO))
                .or(inherited.retry_backoff),
            instructions: table.value("instructions", values::text).or(inherited.instructions.clone()),
        };
        table.finish();
        keys
    }

    fn resolve(self, repo: &Table<'_>, model: Option<&Model>, tier: Tier) -> Option<Worker> {
        let Some(harness) = self.harness else {
            repo.missing(
                "worker.harness",
                r#"Under [worker], set harness = "claude-code", "codex", "opencode", "pi" or "custom"."#,
            );
            return None;
        };
        let command = match Preset::of(harness) {
            Some(preset) => {
                let api = model.map(|model| model.api).filter(|api| preset.apis.contains(api));
                if api.is_none() {
                    let apis: Vec<_> = preset.apis.iter().map(|api| format!("\"{api}\"")).collect();
                    let remedy = format!("Give it a [model] with api = {}.", apis.join(" or "));
                    repo.report(
                        fault("its harness has no model that it can speak to", remedy).at(&repo.place),
                    );
                }
                let shell = if tier.lets_the_worker_write() { "true" } else { "false" };
                Some(vec![
                    "sh".into(),
                    "-c".into(),
                    preset.script,
                    "sh".into(),
                    api?.to_string(),
                    shell.into(),
                ])
            }
            None => self.command,
        };
        if command.is_none() {
            repo.missing("worker.command", r#"Under [worker], set command = ["…"]."#);
        }
        Some(Worker {
            harness,
            command: command?,
            timeout: self.timeout.unwrap_or(Duration::from_secs(30 * 60)),
            attempts: self.attempts.unwrap_or(3),
            retry_backoff: self.retry_backoff.unwrap_or(Duration::from_secs(10)),
            instructions: self.instructions,
        })
    }
}

//! The `[[repo]]` tables, each with what it inherits.

use bytesize::ByteSize;
use toml::de::DeValue;

use super::{
    Commits, Dialect, Identity, Repo, Secret, Source,
    address::{
        Address, name, {self},
    },
    github::GitHubKeys,
    model::ModelKeys,
    reader::{Fault, Place, Set, Table, fault},
    route::{
        CredentialRoute, {self},
    },
    sandbox::SandboxKeys,
    step_commands, values,
    worker::WorkerKeys,
    workflow::{Workflow, not_local},
};
use crate::domain::{
    plan::inspection::Rules,
    policy::{
        paths::Patterns,
        route::is_a_write,
        tier::{Tier, TierRequest},
    },
};

pub fn read_all(top: &mut Table<'_>, secrets: &mut Vec<Secret>) -> Vec<Repo> {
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
    let (mut repos, mut reviewing, mut operating): (Vec<Repo>, Vec<Place>, Vec<Place>) =
        Default::default();
    for mut table in tables {
        let review = table
            .get("review", values::flag)
            .filter(|review| review.value);
        let tier = table.get("tier", |value| {
            values::number(value, 0..=3).map(|number| Tier::from_repr(number).unwrap_or_default())
        });
        let repo = read_one(
            &mut table,
            &shared,
            review.is_some(),
            tier.as_ref().map(|tier| tier.value).unwrap_or_default(),
            secrets,
        );
        let place = tier.map_or(
            Place {
                line: table.place.line,
                key: "repo.tier".into(),
            },
            |tier| tier.place,
        );
        for repo in repo.iter().filter(|_| !table.has_refused("repo.tier")) {
            check_tier(repo).for_each(|fault| table.report(fault.at(&place)));
            operating.extend(
                (repo.tier == Tier::Operator && !repo.is_unconfined()).then(|| place.clone()),
            );
        }
        reviewing.extend(review.map(|review| review.place));
        table.finish();
        match repo {
            Some(repo)
                if repos
                    .iter()
                    .any(|other| other.name.eq_ignore_ascii_case(&repo.name)) =>
            {
                let remedy = "Remove one of them, or give a local repository another name.";
                table.report(
                    fault(format!("{} is listed twice", repo.name), remedy).at(&table.place),
                );
            }
            repo => repos.extend(repo),
        }
    }
    // A review runs a stranger's code, and a worker on the host could reach whatever that leaves behind.
    if let Some(unconfined) = repos.iter().find(|repo| repo.is_unconfined()) {
        for (what, places, remedy) in [
            ("reviews are", reviewing, "turn `review` off"),
            ("tier 3 is", operating, "lower `tier`"),
        ] {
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
    let routes_write = repo
        .routes
        .iter()
        .flat_map(|route| &route.scope.methods)
        .any(|method| is_a_write(method));
    let wishes = TierRequest {
        confinement: &repo.confinement,
        routes_write,
        auto_approves: !repo.auto_approve.is_empty(),
        sets_up: repo.setup.is_some(),
        verifies: repo.verify.is_some(),
    };
    repo.tier
        .objections(&wishes)
        .into_iter()
        .map(|(key, remedy)| {
            fault(
                format!(
                    "tier {} does not go with this repository's `{key}`",
                    repo.tier as u8
                ),
                remedy,
            )
        })
}

fn rules(table: &mut Table<'_>) -> Option<Rules> {
    let patterns = |value: &DeValue<'_>,
                    make: fn(Vec<String>) -> Result<Patterns, globset::Error>| {
        let written = values::list(value, r#"["src/**"]"#, values::text)?;
        if written.iter().any(|pattern| pattern.starts_with('!')) {
            return Err(fault(
                "has a pattern that starts with `!`",
                "There are no exceptions. List what is meant.",
            ));
        }
        make(written).map_err(|error| {
            fault(
                format!("has a bad pattern: {}", error.kind()),
                r#"Write each like "src/**"."#,
            )
        })
    };
    let protected = table.value("protected_paths", |value| {
        patterns(value, Patterns::protected)
    });
    let allowed = table.value("allowed_paths", |value| patterns(value, Patterns::allowed));
    let max_bytes = table
        .value("max_change_size", |value| {
            values::size(value, ByteSize::kib(1))
        })
        .unwrap_or(ByteSize::mib(10).as_u64());
    Some(Rules {
        protected: protected.or_else(|| Patterns::protected(Vec::new()).ok())?,
        allowed,
        max_bytes,
    })
}

struct Shared {
    github: GitHubKeys,
    worker: WorkerKeys,
    sandbox: SandboxKeys,
    model: ModelKeys,
    routes: Vec<CredentialRoute>,
}

fn read_one(
    table: &mut Table<'_>,
    shared: &Shared,
    reviews: bool,
    tier: Tier,
    secrets: &mut Vec<Secret>,
) -> Option<Repo> {
    let rules = rules(table);
    let directory = table.directory();
    let mut site = None;
    let name = table.get("name", |value| {
        let text = values::text(value)?;
        let Some(address) = Address::parse(text.trim()) else {
            return name(&text);
        };
        if address.has_a_credential() {
            return Err(fault(
                "has a credential in it",
                "Leave that out, and name the token under [github].",
            ));
        }
        site = Some(address.host);
        name(&address.path)
    });
    let path = table.get("path", |value| values::path(value, &directory));
    let id = table.value("id", |value| match path {
        Some(_) => Err(not_local()),
        None => values::number(value, 1..=i64::MAX as u64),
    });
    let auto_approve = table.value("auto_approve", |value| {
        values::list(value, r#"["fix"]"#, values::choice)
    });
    let (workflow, commits) = (
        Workflow::read(table, path.is_some(), reviews),
        Commits::read(table),
    );
    let github = table.table("github");
    if github.is_present() && path.is_some() {
        table.report(not_local().at(&github.place));
    }
    let github = GitHubKeys::read(github, &shared.github);
    let model = ModelKeys::read(table.table("model"), Some(&shared.model)).resolve(table);
    let worker = WorkerKeys::read(table.table("worker"), &shared.worker).resolve(
        table,
        model.as_ref(),
        tier,
    );
    let mut confinement = SandboxKeys::read(table.table("sandbox"), &shared.sandbox).resolve(table);
    let routes = route::chosen(table, &shared.routes, confinement.as_mut());
    let (setup, verify) = (
        step_commands::setup(table, confinement.as_ref()),
        step_commands::verify(table, confinement.as_ref()),
    );
    let key = model.as_ref().and_then(|model| model.key.as_ref());
    secrets.extend(
        key.into_iter()
            .chain(&commits.signing_key)
            .chain(routes.iter().map(|route| &route.secret))
            .cloned(),
    );

    let (name, source) = match (name, path) {
        (Some(name), Some(path)) => (name.value, Source::Local(path.value)),
        (None, Some(Set { value: path, place })) => {
            let last = path.canonicalize().unwrap_or(path.clone());
            let last = last.file_name().unwrap_or_default().to_string_lossy();
            let unnamed = |_| {
                fault(
                    "does not end in a usable name",
                    r#"Add name = "…" beside it."#,
                )
                .at(&place)
            };
            (
                address::name(&last)
                    .map_err(unnamed)
                    .map_err(|problem| table.report(problem))
                    .ok()?,
                Source::Local(path),
            )
        }
        (Some(Set { value: name, place }), None) => {
            if !name.contains('/') && !table.has_refused("repo.path") {
                table.report(
                    fault(
                        "has no owner",
                        r#"Write "OWNER/NAME", or add `path` for a local one."#,
                    )
                    .at(&place),
                );
            }
            let api = github.resolve(&table.place);
            // After a refusal it is only the default, which nobody asked for.
            if ![
                "github.token",
                "github.app",
                "github.app.id",
                "github.app.private_key",
            ]
            .iter()
            .any(|key| table.has_refused(key))
            {
                secrets.push(api.identity.secret().clone());
            }
            if site.is_some_and(|site| {
                Some(&*site)
                    != api
                        .url
                        .host_str()
                        .map(|host| host.trim_start_matches("api."))
            }) {
                table.report(
                    fault(
                        "is on another host than `api_url`",
                        "Set `api_url` under [github] to that forge's API.",
                    )
                    .at(&place),
                );
            }
            if let (Dialect::Gitea, Identity::App { private_key, .. }) =
                (api.dialect(), &api.identity)
            {
                table.report(
                    fault("Gitea and Forgejo have no Apps", "Use `token` instead.")
                        .at(&private_key.place),
                );
            }
            (name, Source::GitHub { api, id })
        }
        (None, None) if table.has_refused("repo.path") => return None,
        (None, None) => {
            table.missing(
                "repo.name",
                r#"Set name = "OWNER/NAME", or path = "…" for a local repository."#,
            );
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
        setup,
        verify,
        workflow,
        commits,
        auto_approve: auto_approve.unwrap_or_default(),
    })
}

//! Reads the `[[repo]]` tables, and refuses settings that are unsafe together.

use toml::de::DeValue;

use super::{
    commits::Commits,
    error::{Fault, Place},
    github::GitHubKeys,
    model::ModelKeys,
    proof::ProofKeys,
    reader::{Located, Table},
    repo::Repo,
    reviewer::Reviewer,
    route::{self, CredentialRoute},
    rules,
    sandbox::SandboxKeys,
    secret::Secret,
    service,
    source::SourceKeys,
    step_commands, values,
    worker::WorkerKeys,
    workflow::Workflow,
};
use crate::domain::policy::{
    AutoApproval,
    route::is_a_write,
    tier::{Tier, TierRequest},
};

/// The tables at the top of the config, which every repository inherits or chooses from.
struct Inherited {
    github: GitHubKeys,
    worker: WorkerKeys,
    sandbox: SandboxKeys,
    model: ModelKeys,
    routes: Vec<CredentialRoute>,
}

/// The places of the settings that are refused if any repository uses the host executor.
///
/// A review runs a stranger's code, and a worker on the host could reach whatever that leaves
/// behind. A worker on the host could also approve the writes that tier 3 holds for a person.
#[derive(Default)]
struct NeedsSandboxes {
    reviews: Vec<Place>,
    second_opinions: Vec<Place>,
    tier_3: Vec<Place>,
}

/// Reads every repository. A repository that lacks a required setting is reported and left out.
///
/// Adds each secret in use to `secrets`, even if its repository has a problem.
pub fn read_all(top: &mut Table<'_>, secrets: &mut Vec<Secret>) -> Vec<Repo> {
    let inherited = Inherited::read(top);
    let tables = top.tables("repo");
    if tables.is_empty() {
        top.report_missing(
            "repo",
            "Add a [[repo]] section with name = \"OWNER/NAME\", \
             or with path = \"…\" for a local repository.",
        );
    }

    let mut repos: Vec<Repo> = Vec::new();
    let mut needs_sandboxes = NeedsSandboxes::default();
    for mut table in tables {
        let repo = read_and_check(&mut table, &inherited, &mut needs_sandboxes, secrets);
        table.report_unknown_keys();
        let Some(repo) = repo else {
            continue;
        };

        let has_same_name = |other: &Repo| other.name.eq_ignore_ascii_case(&repo.name);
        if repos.iter().any(has_same_name) {
            let fault = Fault::new(
                format!("{} is listed twice", repo.name),
                "Remove one [[repo]] section, or give a local repository another `name`.",
            );
            table.report(fault.at(&table.place));
        } else {
            repos.push(repo);
        }
    }

    if let Some(unconfined) = repos.iter().find(|repo| repo.is_unconfined()) {
        needs_sandboxes.refuse(top, &unconfined.name);
    }
    repos
}

/// Reads one repository, checks it against its tier, and notes what it asks of the others.
fn read_and_check(
    table: &mut Table<'_>,
    inherited: &Inherited,
    needs_sandboxes: &mut NeedsSandboxes,
    secrets: &mut Vec<Secret>,
) -> Option<Repo> {
    let mut reviews = false;
    if let Some(review) = table.located("review", values::flag)
        && review.value
    {
        reviews = true;
        needs_sandboxes.reviews.push(review.place);
    }
    let second_opinion = table.located("second_opinion", values::flag);
    let second_opinion = second_opinion.filter(|flag| flag.value);
    let wants_a_second_opinion = second_opinion.is_some();
    let place = second_opinion.map(|flag| flag.place);
    needs_sandboxes.second_opinions.extend(place);

    let tier = table.located("tier", tier).unwrap_or_else(|| Located {
        value: Tier::default(),
        place: Place::new(table.place.line, "repo.tier"),
    });

    let mut repo = read_one(table, inherited, reviews, tier.value, secrets)?;
    repo.auto_approval.second_opinion = wants_a_second_opinion;

    // After a refusal the tier may be only the default, which nobody asked for.
    if !table.has_refused("repo.tier") {
        check_tier(table, &repo, &tier.place);
        if repo.tier == Tier::Operator && !repo.is_unconfined() {
            needs_sandboxes.tier_3.push(tier.place);
        }
    }
    Some(repo)
}

/// Reads all other keys of a repository. It gives up only at the end, so that every key's problem
/// is reported.
fn read_one(
    table: &mut Table<'_>,
    inherited: &Inherited,
    reviews: bool,
    tier: Tier,
    secrets: &mut Vec<Secret>,
) -> Option<Repo> {
    let rules = rules::read(table);
    let source = SourceKeys::read(table);
    let auto_approve = table.value("auto_approve", |value| {
        values::list(value, r#"["fix"]"#, values::choice)
    });
    let workflow = Workflow::read(table, source.is_local(), reviews);
    let commits = Commits::read(table);

    let github = source.read_github(table, &inherited.github);
    let model_keys = ModelKeys::read(table.table("model"), Some(&inherited.model));
    let model = model_keys.clone().resolve(table, "model");
    let worker_keys = WorkerKeys::read(table.table("worker"), &inherited.worker);
    let worker = worker_keys
        .clone()
        .resolve(table, "worker", model.as_ref(), tier);
    let reviewer = Reviewer::read(table, &worker_keys, &model_keys, tier);
    let sandbox = SandboxKeys::read(table.table("sandbox"), &inherited.sandbox);
    let git = sandbox.git();
    let env = sandbox.env();
    let mut confinement = sandbox.resolve(table);
    service::read_all(table, confinement.as_mut());

    let routes = route::grant(table, &inherited.routes, confinement.as_mut());
    let setup = step_commands::read_setup(table, confinement.as_ref());
    let setup_cache = step_commands::read_setup_cache(table, setup.as_ref(), confinement.as_ref());
    let verify = step_commands::read_verify(table, confinement.as_ref());
    let may_verify = verify.is_some() || confinement.is_none() || table.has_refused("repo.verify");
    let proof = ProofKeys::read(table, may_verify);

    let models = model.iter().chain(reviewer.iter().flat_map(|it| &it.model));
    secrets.extend(models.flat_map(|model| model.server.secrets()).cloned());
    secrets.extend(commits.signing_key.clone());
    secrets.extend(routes.iter().map(|route| route.secret.clone()));

    let (name, source) = source.resolve(table, github, secrets)?;
    Some(Repo {
        name,
        source,
        tier,
        rules: rules?,
        worker: worker?,
        model,
        reviewer: reviewer?,
        routes,
        confinement: confinement?,
        git,
        env,
        setup,
        setup_cache,
        verify,
        workflow,
        commits,
        test_paths: proof.test_paths,
        auto_approval: AutoApproval {
            kinds: auto_approve.unwrap_or_default(),
            require_proof: proof.is_required,
            ..AutoApproval::default()
        },
    })
}

fn tier(value: &DeValue<'_>) -> Result<Tier, Fault> {
    let number = values::number(value, 0..=3)?;
    Ok(Tier::from_repr(number).unwrap_or_default())
}

/// Reports, at `place`, each setting of the repository that its tier does not allow.
fn check_tier(table: &Table<'_>, repo: &Repo, place: &Place) {
    let routes_write = repo
        .routes
        .iter()
        .flat_map(|route| &route.scope.methods)
        .any(|method| is_a_write(method));
    let request = TierRequest {
        confinement: &repo.confinement,
        routes_write,
        auto_approves: !repo.auto_approval.kinds.is_empty(),
        sets_up: repo.setup.is_some(),
        verifies: repo.verify.is_some(),
    };

    let number = repo.tier as u8;
    for (key, remedy) in repo.tier.objections(&request) {
        let cause = format!("tier {number} does not go with this repository's `{key}`");
        table.report(Fault::new(cause, remedy).at(place));
    }
}

impl Inherited {
    fn read(top: &mut Table<'_>) -> Self {
        Self {
            github: GitHubKeys::read(top.table("github"), &GitHubKeys::default()),
            worker: WorkerKeys::read(top.table("worker"), &WorkerKeys::default()),
            sandbox: SandboxKeys::read(top.table("sandbox"), &SandboxKeys::default()),
            model: ModelKeys::read(top.table("model"), None),
            routes: route::read_all(top),
        }
    }
}

impl NeedsSandboxes {
    /// Reports each setting, because the repository named `unconfined` uses the host executor.
    fn refuse(&self, top: &Table<'_>, unconfined: &str) {
        let reason = format!(r#"while a repository has executor = "host", as {unconfined} has"#);
        let use_a_sandbox = format!(r#"Use executor = "oci" for {unconfined}"#);

        for place in &self.reviews {
            let fault = Fault::new(
                format!("reviews are refused {reason}"),
                format!("{use_a_sandbox}, or turn `review` off."),
            );
            top.report(fault.at(place));
        }
        for place in &self.second_opinions {
            let fault = Fault::new(
                format!("second opinions are refused {reason}"),
                format!("{use_a_sandbox}, or turn `second_opinion` off."),
            );
            top.report(fault.at(place));
        }
        for place in &self.tier_3 {
            let fault = Fault::new(
                format!("tier 3 is refused {reason}"),
                format!("{use_a_sandbox}, or lower `tier`."),
            );
            top.report(fault.at(place));
        }
    }
}

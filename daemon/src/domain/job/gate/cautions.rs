//! What an operator should know before approving a plan.

use crate::domain::{
    job::{
        origin::Origin,
        progress::Progress,
        record::Job,
        state::{Outcome, State},
    },
    plan::changes::{ChangedFile, Changes},
    review::finding::Verdict,
    sandbox::{
        confinement::{Confinement, Network},
        microvm::{Accelerator, MicroVm},
        spec::StepSpec,
    },
};

const PASS_IS_ADVICE: &str = "A PASS is advice: the code under review can influence it.";
const EMULATED: &str =
    "The microVM was emulated, which is for trials only: QEMU then promises no isolation.";
const PUSH_STARTS_CI: &str = "The push starts the repository's CI on the worker's code.";

/// What today's config says about all the plans of a repository.
pub struct RepoTraits<'a> {
    pub confinement: &'a Confinement,
    /// Its forge never says who edited an issue.
    pub hides_editors: bool,
    /// It can have reviews.
    pub reviews: bool,
    /// Its changes are pushed to a forge.
    pub pushes: bool,
}

/// Returns the sentences to show beside a job's plan, most serious first.
///
/// `ran_in` is the spec of the latest run, and `changes` describes the plan's commit.
pub fn cautions(job: &Job, ran_in: Option<&StepSpec>, changes: Option<&Changes>) -> Vec<String> {
    let mut cautions = about_progress(&job.progress);

    let has_a_check = ran_in.is_some_and(|spec| spec.verify.is_some());
    let has_a_commit = changes.is_some() && !job.progress.gate.only_answers;
    if has_a_check && has_a_commit && job.verification().is_none() {
        cautions.push("`verify` was not run.".into());
    }

    if let Some(opinion) = changes.and_then(|changes| changes.second_opinion.as_ref()) {
        cautions.extend(opinion.cautions());
    }

    cautions.extend(about_strangers(&job.origin));
    if let Some(spec) = ran_in {
        cautions.extend(about_confinement(&spec.confinement));
    }
    for fact in &job.origin.unknowns {
        cautions.push(about_an_unknown(fact));
    }
    if job.progress.latest_run.verdict == Some(Verdict::Pass) {
        cautions.push(PASS_IS_ADVICE.into());
    }

    if let Some(changes) = changes {
        if pushes_to_a_forge(job) {
            cautions.push(PUSH_STARTS_CI.into());
        }
        cautions.extend(about_files(&changes.files));
        cautions.extend(changes.remarks.iter().cloned());
    }
    cautions
}

/// Returns the sentences that are true of every plan that they could be about.
///
/// They are word for word those of [`cautions`], so a client can leave them out beside a plan.
pub fn repo_cautions(repo: &RepoTraits<'_>) -> Vec<String> {
    let mut cautions = about_confinement(repo.confinement);
    // A trial must not pass for the real thing, so this one stays beside each plan.
    cautions.retain(|caution| caution != EMULATED);
    if repo.hides_editors {
        cautions.push(about_an_unknown("who edited the issue"));
    }
    if repo.reviews {
        cautions.push(PASS_IS_ADVICE.into());
    }
    if repo.pushes {
        cautions.push(PUSH_STARTS_CI.into());
    }
    cautions
}

fn about_an_unknown(fact: &str) -> String {
    format!("The forge could not say {fact}.")
}

fn about_progress(progress: &Progress) -> Vec<String> {
    let mut cautions = Vec::new();

    for alarm in &progress.gate.alarms {
        let is_shown_as_detail = progress.detail.as_ref() == Some(&alarm.text);
        if !is_shown_as_detail {
            cautions.push(alarm.caution());
        }
    }
    if !progress.latest_run.attachments_left_out.is_empty() {
        cautions.push("The worker did not get all of the request's attachments.".into());
    }
    if progress.gateway.wrote_outside {
        cautions.push("The run wrote through a credential route.".into());
    }
    if let Some(merges) = &progress.next_run.merges {
        cautions.push(format!(
            "This merges {} at {:.10}. The diff shows only what differs from git's own merge.",
            merges.branch, merges.commit
        ));
    }
    if progress.gate.asking.had_a_secret {
        cautions.push("The question had a secret, which is now masked.".into());
    }
    if State::AT_THE_GATE.contains(&progress.state) {
        cautions.extend(progress.gate.outdated.clone());
        cautions.extend(progress.gate.conflict.clone());
    }
    cautions
}

fn about_strangers(origin: &Origin) -> Vec<String> {
    let mut cautions = Vec::new();

    if !origin.strangers.is_empty() {
        let strangers = origin.strangers.join(", ");
        cautions.push(format!(
            "Part of the request was written without write access, by {strangers}."
        ));
    }
    if origin.is_fork() {
        cautions.push("The code comes from a fork.".into());
    }
    cautions
}

fn about_confinement(confinement: &Confinement) -> Vec<String> {
    let mut cautions = Vec::new();

    match confinement {
        Confinement::Host => cautions.push("The worker ran unconfined, on the host.".into()),
        Confinement::Isolated(sandbox) => match sandbox.reach.network {
            Network::Unrestricted => {
                cautions.push("The worker could reach any network that this host can.".into());
            }
            Network::None | Network::Allowlist => {}
        },
    }

    if let Some(microvm) = confinement.sandbox().and_then(|it| it.backend.microvm()) {
        cautions.extend(about_a_microvm(microvm));
    }
    if confinement
        .sandbox()
        .is_some_and(|it| it.backend.cluster().is_some())
    {
        cautions.push("The worker ran in a pod, and may have been able to reach its node.".into());
    }

    if !confinement.routes().is_empty() {
        let routes = confinement.routes().join(", ");
        cautions.push(format!(
            "The worker could read from {routes}, and put that into its work."
        ));
    }
    cautions
}

fn about_a_microvm(microvm: &MicroVm) -> Vec<String> {
    let mut cautions = vec![match microvm.accelerator {
        Accelerator::Kvm => {
            "The microVM kept the worker from this host's kernel. It does not make the result safe."
        }
        Accelerator::Emulated => EMULATED,
    }];
    if microvm.docker {
        cautions
            .push("Docker made the code root in its microVM, so it could fake any step's status.");
    }
    cautions.into_iter().map(Into::into).collect()
}

/// Names the changes that are easy to miss in a diff.
fn about_files(files: &[ChangedFile]) -> Vec<String> {
    let mut cautions = Vec::new();

    let what = "The diff cannot show what is in binary files";
    cautions.extend(name_files(what, files, ChangedFile::is_unreadable));

    let what = "Invisible characters are added to";
    cautions.extend(name_files(what, files, |file| file.invisible));

    let what = "Symbolic links are made or changed";
    cautions.extend(name_files(what, files, ChangedFile::is_symlink));

    let what = "Files become executable";
    cautions.extend(name_files(what, files, ChangedFile::becomes_executable));

    cautions
}

/// Returns a line that names the first file that `applies` to, and counts the others.
fn name_files(
    what: &str,
    files: &[ChangedFile],
    applies: impl Fn(&ChangedFile) -> bool,
) -> Option<String> {
    let mut files = files.iter().filter(|file| applies(file));
    let first = files.next()?;
    match files.count() {
        0 => Some(format!("{what}: {}", first.path)),
        more => Some(format!("{what}: {} and {more} more", first.path)),
    }
}

fn pushes_to_a_forge(job: &Job) -> bool {
    job.origin.kind.changes_code()
        && job.origin.is_on_a_forge()
        && !job.progress.gate.only_answers
        && job.progress.outcome != Some(Outcome::Delivered)
}

//! The prompts for a review and for a second opinion.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use super::{
    common::{Attached, MAX_SECTION, Policy, add_attachments, list_findings, start_prompt},
    fences::Prompt,
};
use crate::domain::{
    job::{Job, request::Request, verification::Verification},
    plan::ChangedFile,
    review::{
        Review,
        reproduction::{MAX_COMMAND_BYTES, MAX_COMMANDS},
    },
};

const REVIEW: &str = include_str!("../../../../assets/prompts/review.md");
const REPRODUCE: &str = include_str!("../../../../assets/prompts/reproduce.md");
const SECOND_OPINION: &str = include_str!("../../../../assets/prompts/second_opinion.md");

const LOOK_AT_BINARY_FILES: &str = "\
    The diff does not show the files that are marked as binary below. Look at them: a script with \
    one NUL byte counts as binary.";
const LOOK_AT_WHAT_IS_NEW: &str = "\
    Concentrate on what the author has changed since, which is quoted below in place of the whole \
    diff. Check whether each earlier finding is fixed. Raise a new point on code that has not \
    changed only if it is blocking. Your verdict is still about the whole change.";
const READ_THE_WHOLE_DIFF: &str = "The file that `CORDON_DIFF` names has the whole diff. Read it.";

/// The most bytes that a prompt quotes of a diff.
const MAX_DIFF: usize = 128 << 10;
/// The most bytes that it quotes of one earlier finding's body.
const MAX_FINDING: usize = 1000;

/// The change that a reviewer is asked about.
pub struct UnderReview<'a> {
    pub files: &'a [ChangedFile],
    /// A file with the whole diff. Its start is read with a blocking call.
    pub patch: &'a Path,
    /// The review of the last revision.
    pub earlier: Option<Review>,
    /// A file with what the author has changed since that review, if that is known.
    pub since: Option<&'a Path>,
}

/// Returns the prompt for a review.
pub fn review(
    job: &Job,
    request: &Request,
    attached: &Attached,
    policy: Policy<'_>,
    change: UnderReview<'_>,
) -> io::Result<String> {
    Ok(review_prompt(job, request, attached, policy, change)?.render())
}

/// Returns the prompt for a second opinion. It is a review's, and adds what the tests showed.
pub fn second_opinion(
    job: &Job,
    request: &Request,
    attached: &Attached,
    policy: Policy<'_>,
    change: UnderReview<'_>,
) -> io::Result<String> {
    let mut prompt = review_prompt(job, request, attached, policy, change)?;
    prompt.trust("This is a second opinion", SECOND_OPINION);

    add_proof(&mut prompt, job.verification());
    Ok(prompt.render())
}

/// Says what the checks showed. The names of tests are outside text, and so are quoted apart.
fn add_proof(prompt: &mut Prompt, checks: Option<&Verification>) {
    let heading = "What the tests show";
    let Some(Verification {
        command,
        proof: Some(proof),
        ..
    }) = checks
    else {
        return prompt.trust(
            heading,
            "Cordon has no proof of this change from any tests.",
        );
    };

    let mut shown = vec![format!("Proof: {}. {}", proof.verdict, proof.meaning())];
    shown.extend_from_slice(&proof.notes);
    shown.push(format!("The tests' command is: {command}"));
    prompt.trust(heading, &shown.join("\n"));

    let lists = proof.lists().into_iter();
    let names: Vec<_> = lists
        .map(|list| format!("{}: {}", list.label, list.names.first.join(", ")))
        .collect();
    if !names.is_empty() {
        let heading = "The tests and files behind the proof";
        prompt.quote_within(heading, &names.join("\n"), MAX_SECTION, None);
    }
}

fn review_prompt(
    job: &Job,
    request: &Request,
    attached: &Attached,
    policy: Policy<'_>,
    change: UnderReview<'_>,
) -> io::Result<Prompt> {
    let UnderReview {
        files,
        patch,
        earlier,
        since,
    } = change;
    let mut prompt = start_prompt(REVIEW, job, request, policy);
    add_attachments(&mut prompt, attached);

    // Where the reviewer can only advise, no code runs.
    if !policy.read_only {
        let seconds = policy.reproduce_timeout.as_secs();
        let text = REPRODUCE
            .replace("{commands}", &MAX_COMMANDS.to_string())
            .replace("{bytes}", &MAX_COMMAND_BYTES.to_string())
            .replace("{seconds}", &seconds.to_string());
        prompt.trust("Evidence for a finding", &text);
    }

    if let Some(earlier) = earlier
        && !earlier.findings.is_empty()
    {
        let heading = "The findings on the last revision";
        let findings = list_findings(earlier.findings.iter(), MAX_FINDING);
        prompt.quote_within(heading, &findings, MAX_SECTION, None);
    }
    if files.iter().any(ChangedFile::is_unreadable) {
        prompt.trust("What the diff hides", LOOK_AT_BINARY_FILES);
    }

    let advice = Some(READ_THE_WHOLE_DIFF);
    prompt.quote_within("The changed paths", &list_paths(files), MAX_SECTION, advice);
    let (heading, patch) = match since {
        Some(since) => {
            prompt.trust("This change was reviewed before", LOOK_AT_WHAT_IS_NEW);
            ("What changed since the last review", since)
        }
        None => ("The diff", patch),
    };
    prompt.quote_within(heading, &start_of_diff(patch)?, MAX_DIFF, advice);
    Ok(prompt)
}

fn list_paths(files: &[ChangedFile]) -> String {
    let mut list = String::new();
    for file in files {
        let binary = if file.is_unreadable() { " binary" } else { "" };
        list += &format!("{}{binary} {:?}\n", file.change, file.path);
    }
    list
}

/// Reads one byte more than a prompt quotes, so that a longer diff is seen to be cut short.
fn start_of_diff(patch: &Path) -> io::Result<String> {
    let mut diff = Vec::new();
    File::open(patch)?
        .take(MAX_DIFF as u64 + 1)
        .read_to_end(&mut diff)?;
    Ok(String::from_utf8_lossy(&diff).into_owned())
}

//! Describes what the tests show about a change.

use cordon_proto::{
    ProofVerdict,
    v1::{JobDetail, Proof, ProofList},
};

use super::line::{Line, Tone};

/// Gives the verdict on a job's change, with up to `most_names` names from each list.
pub(super) fn proof(detail: &JobDetail, most_names: usize) -> Vec<Line> {
    let Some(proof) = &detail.proof else {
        return Vec::new();
    };

    let mut lines = vec![headline(proof)];
    let notes = proof.notes.iter().map(|note| format!("  {note}"));
    let lists = proof.lists.iter().map(|list| names(list, most_names));
    lines.extend(notes.chain(lists).map(Line::plain));
    lines
}

/// Says which command passed. Only a proven change is called verified.
pub(super) fn passed_check(detail: &JobDetail) -> Option<Line> {
    let check = detail.verification.as_ref()?;
    if check.failure.is_some() {
        return None;
    }

    let verdict = detail.proof.as_ref().map(|it| it.verdict.as_str().into());
    Some(Line::plain(match verdict {
        Some(ProofVerdict::Proven) => {
            format!("Verified in a fresh sandbox: {} passed.", check.command)
        }
        _ => format!("In a fresh sandbox, {} passed.", check.command),
    }))
}

fn headline(proof: &Proof) -> Line {
    let text = format!("Proof: {}. {}", proof.verdict, proof.meaning);
    match proof.verdict.as_str().into() {
        ProofVerdict::Proven => Line::new(Tone::Good, text),
        ProofVerdict::Weakened => Line::new(Tone::Bad, format!("! {text}")),
        ProofVerdict::Unproven | ProofVerdict::Unknown(_) => Line::warning(text),
        ProofVerdict::Untested => Line::plain(text),
    }
}

fn names(list: &ProofList, most: usize) -> String {
    let shown = &list.names[..list.names.len().min(most)];
    let line = format!("  {}: {}", list.label, shown.join(", "));
    match list.count.saturating_sub(shown.len() as u64) {
        0 => line,
        more => format!("{line} and {more} more"),
    }
}

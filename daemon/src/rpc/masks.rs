//! Takes secrets out of what clients are shown. What is stored stays as it came.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use cordon_proto::v1;

use crate::domain::text::secrets::{LONGEST, Scanner};

/// Stands in for the rest of a secret that is only half written.
const COMPLETION: &str = "ABCDEFGHJKLMNPQR";

/// Which of the secrets in a file are masked.
#[derive(Clone, Copy, PartialEq)]
pub enum Masking {
    /// Every whole secret.
    All,
    /// Every secret, and the start of one at the end of the file. A log may end in mid-secret.
    Unfinished,
    /// Only the secrets on lines that a patch adds, so that the patch still applies.
    AddedLines,
    /// No secret.
    Nothing,
}

/// Masks the fields of a job that can hold text from a worker or a forge.
pub fn job(scanner: &Scanner, mut job: v1::Job) -> v1::Job {
    scanner.mask(&mut job.title);
    mask_each(scanner, &mut job.detail);
    mask_each(scanner, &mut job.denied);
    if let Some(wait) = &mut job.wait {
        scanner.mask(&mut wait.cause);
    }
    job
}

/// Masks a job's details. The job inside them must be masked already.
pub fn detail(scanner: &Scanner, mut detail: v1::JobDetail) -> v1::JobDetail {
    scanner.mask(&mut detail.body);
    mask_each(scanner, &mut detail.cautions);
    mask_each(scanner, &mut detail.attachments_left_out);
    mask_each(scanner, &mut detail.summary);
    for comment in &mut detail.comments {
        scanner.mask(&mut comment.body);
    }
    for file in &mut detail.files {
        mask_each(scanner, &mut file.old_path);
        scanner.mask(&mut file.path);
    }
    for entry in &mut detail.timeline {
        scanner.mask(&mut entry.json);
    }
    for finding in &mut detail.findings {
        mask_each(scanner, &mut finding.code);
    }
    if let Some(mutations) = &mut detail.mutations {
        scanner.mask(&mut mutations.diff);
    }
    detail
}

/// Masks an entry of the audit log. If it had a secret, it no longer matches its hash.
pub fn entry(scanner: &Scanner, mut entry: v1::Entry) -> v1::Entry {
    scanner.mask(&mut entry.json);
    entry
}

/// Reads a range of a file, and masks it. This blocks.
///
/// It reads a margin around the range too, so that a secret on the range's edge is still seen.
pub fn read(
    scanner: &Scanner,
    file: &File,
    range: Range<u64>,
    masking: Masking,
) -> io::Result<Vec<u8>> {
    let margin = LONGEST as u64;
    let start = range.start.saturating_sub(margin);
    let end = file.metadata()?.len().min(range.end + margin);
    let mut bytes = vec![0; end.max(range.end).saturating_sub(start) as usize];
    file.read_exact_at(&mut bytes, start)?;

    match masking {
        Masking::All => scanner.mask_where(&mut bytes, |_, _| true),
        Masking::Unfinished => {
            let is_near_the_end = end < range.end + margin;
            if is_near_the_end {
                bytes.extend(COMPLETION.repeat(4).bytes());
            }
            scanner.mask_where(&mut bytes, |_, _| true);
        }
        Masking::AddedLines => scanner.mask_where(&mut bytes, may_be_on_an_added_line),
        Masking::Nothing => {}
    }

    let wanted = (range.start - start) as usize..(range.end - start) as usize;
    Ok(bytes[wanted].into())
}

/// A line whose start is out of sight counts as added.
fn may_be_on_an_added_line(patch: &[u8], at: usize) -> bool {
    memchr::memrchr(b'\n', &patch[..at]).is_none_or(|newline| patch[newline + 1] == b'+')
}

fn mask_each<'a>(scanner: &Scanner, texts: impl IntoIterator<Item = &'a mut String>) {
    for text in texts {
        scanner.mask(text);
    }
}

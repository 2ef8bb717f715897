//! Takes secrets out of what clients are shown. What is stored stays as it came.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use cordon_proto::v1;

use crate::domain::text::secrets::{LONGEST, Scanner};

/// Stands in for the rest of a secret that is only half written.
const COMPLETION: &str = "ABCDEFGHJKLMNPQR";

#[derive(Clone, Copy, PartialEq)]
pub enum Masking {
    All,
    /// For a log, which may end in the middle of a secret.
    Unfinished,
    /// For a patch that must still apply.
    AddedLines,
    Nothing,
}

pub fn job(scanner: &Scanner, mut job: v1::Job) -> v1::Job {
    let wait = job.wait.iter_mut().map(|wait| &mut wait.cause);
    all(
        scanner,
        [&mut job.title]
            .into_iter()
            .chain(&mut job.detail)
            .chain(&mut job.denied)
            .chain(wait),
    );
    job
}

pub fn detail(scanner: &Scanner, mut detail: v1::JobDetail) -> v1::JobDetail {
    all(
        scanner,
        [&mut detail.body]
            .into_iter()
            .chain(&mut detail.cautions)
            .chain(&mut detail.summary),
    );
    all(
        scanner,
        detail.comments.iter_mut().map(|comment| &mut comment.body),
    );
    all(
        scanner,
        detail
            .files
            .iter_mut()
            .flat_map(|file| file.old_path.iter_mut().chain([&mut file.path])),
    );
    all(
        scanner,
        detail.timeline.iter_mut().map(|entry| &mut entry.json),
    );
    all(
        scanner,
        detail
            .findings
            .iter_mut()
            .flat_map(|finding| &mut finding.code),
    );
    all(
        scanner,
        detail
            .mutations
            .iter_mut()
            .map(|mutations| &mut mutations.diff),
    );
    detail
}

pub fn entry(scanner: &Scanner, mut entry: v1::Entry) -> v1::Entry {
    scanner.mask(&mut entry.json);
    entry
}

/// Reads what is around the range too, so that a secret on its edge is still seen.
pub fn read(
    scanner: &Scanner,
    file: &File,
    range: Range<u64>,
    masking: Masking,
) -> io::Result<Vec<u8>> {
    let (start, end) = (
        range.start.saturating_sub(LONGEST as u64),
        file.metadata()?.len().min(range.end + LONGEST as u64),
    );
    let mut bytes = vec![0; end.max(range.end).saturating_sub(start) as usize];
    file.read_exact_at(&mut bytes, start)?;
    let is_added = |text: &[u8], at: usize| {
        memchr::memrchr(b'\n', &text[..at]).is_none_or(|end| text[end + 1] == b'+')
    };
    if masking == Masking::Unfinished && end < range.end + LONGEST as u64 {
        bytes.extend(COMPLETION.repeat(4).bytes());
    }
    if masking != Masking::Nothing {
        scanner.mask_where(&mut bytes, |text, at| {
            masking != Masking::AddedLines || is_added(text, at)
        });
    }
    Ok(bytes[(range.start - start) as usize..(range.end - start) as usize].into())
}

fn all<'a>(scanner: &Scanner, texts: impl Iterator<Item = &'a mut String>) {
    texts.for_each(|text| _ = scanner.mask(text));
}

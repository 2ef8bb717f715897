//! Downloads the files that are attached to a request, and adds them to the control files.

use std::{collections::HashSet, path::Path};

use bytes::Bytes;
use jiff::Timestamp;
use tokio::{
    fs,
    time::{Instant, timeout_at},
};
use url::Url;

use crate::{
    domain::{
        attachments::{
            Attachment, LeftOut, Link, MAX_FILES, MAX_TOTAL_SIZE, Ownership, TIME_FOR_ALL,
            TIME_FOR_ONE, file_name, links_in,
        },
        facts::name_of,
        job::{Job, Kind, request::Request},
        text::{hidden::visible_text, shorten::shorten},
    },
    forge::{
        self, Repository,
        uploads::{ListedUpload, Uploads},
    },
    runner::pipeline::{context::RunContext, stage_error::StageResult},
};

/// How many attachments are named one by one. The rest are only counted.
const MAX_NAMED: usize = 2 * MAX_FILES;
/// The most bytes that are shown of an attachment's address or name.
const MAX_SOURCE: usize = 200;

/// A file that the worker should see.
struct Wanted {
    source: String,
    /// Where to download the file, or why not to.
    url: Result<Url, LeftOut>,
}

/// Downloads the request's attachments, and returns what became of each.
///
/// A file that cannot be had is left out. Only a forge that is down altogether holds the run up.
pub async fn fetch_attachments(
    run: &RunContext<'_>,
    request: &Request,
) -> StageResult<Vec<Attachment>> {
    let origin = &run.job.origin;
    let Some(forge) = run.repo.forge.tracker() else {
        return Ok(Vec::new());
    };

    let comments = request.comments.iter().map(|comment| &comment.body);
    let texts = [&request.body].into_iter().chain(comments);
    let links: Vec<_> = texts.flat_map(links_in).collect();
    let ownership = forge.ownership_of_uploads();
    let has_a_list = ownership == Ownership::Listed && origin.number().is_some();
    if links.is_empty() && !has_a_list {
        return Ok(Vec::new());
    }

    let repository = run.repo.identify().await?;
    let mut wanted = linked(forge, &repository, links);
    let mut listed_urls = HashSet::new();
    if has_a_list {
        for (number, taken_at) in subjects(run).await? {
            match forge.listed_uploads(&repository, number).await {
                Ok(listed) => {
                    listed_urls.extend(listed.iter().map(|upload| upload.url.clone()));
                    add_unlinked(&mut wanted, listed, request, taken_at);
                }
                Err(error @ forge::Error::Unavailable { .. }) => return Err(error.into()),
                Err(error) => wanted.push(Wanted {
                    source: format!("any file that is attached to #{number}"),
                    url: Err(LeftOut::Failed(error.to_string())),
                }),
            }
        }
    }

    let repository = &repository;
    let download = |url: Url| {
        let may_sign_in = ownership.allows_the_credential(
            listed_urls.contains(&url),
            repository.public,
            origin.involves_strangers(),
        );
        async move {
            match forge.download_upload(repository, &url, may_sign_in).await {
                Err(LeftOut::Answered(401 | 403 | 404)) if !may_sign_in => {
                    Err(LeftOut::NeedsACredential)
                }
                downloaded => downloaded,
            }
        }
    };
    Ok(save_all(wanted, download, &run.volume.dirs.control()).await?)
}

/// Returns a sentence for the operator about each attachment that was left out.
pub fn describe_left_out(run: &RunContext<'_>, attachments: &[Attachment]) -> Vec<String> {
    let mut sentences = Vec::new();
    for Attachment { source, file } in attachments {
        if let Err(why) = file {
            let mut sentence = format!("{}: {why}", source.raw());
            run.scanner().mask(&mut sentence);
            sentences.push(sentence);
        }
    }
    sentences
}

/// Returns the uploads that the text links to, and any other image that it shows. Each comes once.
fn linked(forge: &dyn Uploads, repository: &Repository, links: Vec<Link>) -> Vec<Wanted> {
    let mut seen = HashSet::new();
    let mut wanted = Vec::new();

    for Link { address, is_shown } in links {
        let url = forge.locate_upload(repository, &address);
        let is_a_file = url.is_some() || is_shown;
        let identity = url.as_ref().map_or(address.as_str(), Url::as_str);
        if is_a_file && seen.insert(identity.to_owned()) {
            // A query can hold a signature, which the audit log should not keep.
            let without_query = address.split('?').next().unwrap_or_default();
            wanted.push(Wanted {
                source: without_query.into(),
                url: url.ok_or(LeftOut::NotAnUpload),
            });
        }
    }
    wanted
}

/// Returns each issue or pull request that the request's text is from, and when it was taken.
async fn subjects(run: &RunContext<'_>) -> StageResult<Vec<(u64, Timestamp)>> {
    let subject_of = |job: &Job| Some((job.origin.number()?, job.created_at));
    let origin = &run.job.origin;
    let store = &run.shared.store;
    let mut subjects = Vec::from_iter(subject_of(&run.job));

    // A revision's request starts with the text of the issue that its pull request fixes.
    if origin.kind == Kind::Revise {
        let pulls = store.own_pulls(&origin.repo_identity).await?;
        let is_revised = |number| origin.number() == Some(number);
        if let Some(pull) = pulls.iter().find(|pull| is_revised(pull.number)) {
            subjects.extend(subject_of(&store.job(pull.job).await?));
        }
    }
    Ok(subjects)
}

/// Adds the files that the forge shows below the request's texts, and that no text links to.
fn add_unlinked(
    wanted: &mut Vec<Wanted>,
    listed: Vec<ListedUpload>,
    request: &Request,
    taken_at: Timestamp,
) {
    for upload in listed {
        let is_linked = wanted
            .iter()
            .any(|file| file.url.as_ref() == Ok(&upload.url));
        if is_linked || !is_part_of(request, &upload) {
            continue;
        }

        // Whoever asked for the job has not seen a file that came later.
        let url = if upload.uploaded_at > taken_at {
            Err(LeftOut::AttachedLater)
        } else {
            Ok(upload.url)
        };
        wanted.push(Wanted {
            source: upload.name,
            url,
        });
    }
}

/// Returns true unless the file is attached to a comment that the worker is not shown.
fn is_part_of(request: &Request, upload: &ListedUpload) -> bool {
    let Some(comment) = &upload.comment else {
        return true;
    };
    let text = visible_text(&comment.body);
    let author = name_of(&comment.author);

    let mut shown = request.comments.iter();
    shown.any(|shown| shown.author == author && shown.body.raw() == text.raw())
}

/// Downloads the files into `directory`, one after another, within the limits of a run.
async fn save_all<Download: Future<Output = Result<Bytes, LeftOut>>>(
    mut wanted: Vec<Wanted>,
    download: impl Fn(Url) -> Download,
    directory: &Path,
) -> std::io::Result<Vec<Attachment>> {
    // Many images from elsewhere, such as badges, must not crowd out the uploads.
    wanted.sort_by_key(|file| file.url.is_err());
    let unnamed = wanted.len().saturating_sub(MAX_NAMED);
    wanted.truncate(MAX_NAMED);

    let deadline = Instant::now() + TIME_FOR_ALL;
    let mut room = MAX_TOTAL_SIZE.as_u64();
    let mut attachments = Vec::new();
    for (index, Wanted { source, url }) in wanted.into_iter().enumerate() {
        let content = match url {
            Err(why) => Err(why),
            Ok(_) if index >= MAX_FILES => Err(LeftOut::TooMany),
            Ok(_) if Instant::now() >= deadline => Err(LeftOut::TooSlow),
            Ok(url) => {
                let until = deadline.min(Instant::now() + TIME_FOR_ONE);
                let downloaded = timeout_at(until, download(url)).await;
                downloaded.unwrap_or(Err(LeftOut::TooSlow))
            }
        };

        let file = match content {
            Err(why) => Err(why),
            Ok(content) if content.len() as u64 > room => Err(LeftOut::NoRoom),
            Ok(content) => {
                room -= content.len() as u64;
                let name = file_name(index + 1, &content);
                fs::write(directory.join(&name), content).await?;
                Ok(name)
            }
        };
        attachments.push(Attachment {
            source: shorten(&source, MAX_SOURCE).into(),
            file,
        });
    }

    if unnamed > 0 {
        attachments.push(Attachment {
            source: format!("{unnamed} more").into(),
            file: Err(LeftOut::TooMany),
        });
    }
    Ok(attachments)
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future};

    use super::*;
    use crate::domain::attachments::MAX_FILE_SIZE;

    /// Returns what becomes of `count` files, each of which `download` gives.
    async fn outcomes<Download: Future<Output = Result<Bytes, LeftOut>>>(
        count: usize,
        download: impl Fn(Url) -> Download,
    ) -> Vec<Result<String, LeftOut>> {
        let wanted = (0..count).map(|_| Wanted {
            source: "a".into(),
            url: Ok("https://forge.test/a".parse().unwrap()),
        });
        let directory = tempfile::tempdir().unwrap();
        let saved = save_all(wanted.collect(), download, directory.path()).await;
        saved.unwrap().into_iter().map(|each| each.file).collect()
    }

    #[tokio::test]
    async fn the_files_of_a_run_are_limited_in_number_and_in_size() {
        let small = outcomes(1000, async |_| Ok(Bytes::new())).await;
        assert_eq!(small[MAX_FILES - 1], Ok("attachment-20.txt".into()));
        assert_eq!(small[MAX_FILES..], vec![Err(LeftOut::TooMany); 21]);

        let content = Bytes::from(vec![0; MAX_FILE_SIZE.as_u64() as usize]);
        let large = outcomes(6, |_| future::ready(Ok(content.clone()))).await;
        let last_two = [Ok("attachment-5.bin".into()), Err(LeftOut::NoRoom)];
        assert_eq!(large[4..], last_two);
    }

    #[tokio::test(start_paused = true)]
    async fn downloads_that_hang_end_at_their_deadlines() {
        let begun = Cell::new(0);
        let hang = |_| {
            begun.set(begun.get() + 1);
            future::pending()
        };

        assert_eq!(outcomes(9, hang).await, vec![Err(LeftOut::TooSlow); 9]);
        assert_eq!(begun.get(), 4);
    }
}

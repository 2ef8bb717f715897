//! Describes the files that a change touches.

use cordon_proto::v1::ChangedFile;

use super::line::{Line, Tone};

// Git's file modes.
const PLAIN_FILE: &str = "100644";
const EXECUTABLE: &str = "100755";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// The most files that an overview lists. More would push the changes out of sight.
const MAX_LISTED: usize = 8;

/// About how many characters of names a dialog lists. That is three rows of a narrow window.
const BRIEF_LENGTH: usize = 180;

/// A fact about a changed file that a reader of the diff could miss.
pub(crate) struct Callout {
    /// The fact in one word, for a list of files.
    word: &'static str,
    /// The fact as a sentence, for the file's heading.
    sentence: String,
}

/// Makes a line for each file: how it changed, by how much, and its name.
pub(crate) fn file_list(files: &[ChangedFile]) -> Vec<Line> {
    files.iter().map(file_line).collect()
}

/// Makes the totals and the short list that come before a diff. A diff of one file has none.
pub(crate) fn diff_overview(files: &[ChangedFile]) -> Vec<Line> {
    if files.len() < 2 {
        return Vec::new();
    }

    let mut lines = vec![Line::new(Tone::Heading, totals(files))];

    let (listed, unlisted) = files.split_at(files.len().min(MAX_LISTED));
    lines.extend(file_list(listed));
    if !unlisted.is_empty() {
        let text = format!("  and {} more. f lists them all.", unlisted.len());
        lines.push(Line::new(Tone::Faint, text));
    }

    lines.push(Line::blank());
    lines
}

/// Makes one line with the totals and the first names of the files, unless there are none.
pub(crate) fn files_in_brief(files: &[ChangedFile]) -> Option<Line> {
    let (first, others) = files.split_first()?;
    let mut names = name(first);
    for (index, file) in others.iter().enumerate() {
        let name = name(file);
        if names.len() + name.len() > BRIEF_LENGTH {
            names += &format!(" and {} more", others.len() - index);
            break;
        }
        names += &format!(", {name}");
    }
    Some(Line::plain(format!("{}: {names}", totals(files))))
}

/// Formats the size of a change, such as `2 files, +3 -1`.
pub(crate) fn size(files: usize, added: u64, removed: u64) -> String {
    let noun = if files == 1 { "file" } else { "files" };
    format!("{files} {noun}, +{added} -{removed}")
}

fn totals(files: &[ChangedFile]) -> String {
    let added = files.iter().map(ChangedFile::added).sum();
    let removed = files.iter().map(ChangedFile::removed).sum();
    size(files.len(), added, removed)
}

/// Makes the lines that stand in a diff in place of git's header for a file.
pub(super) fn file_heading(file: &ChangedFile) -> Vec<Line> {
    let title = format!("{} {} {}", file.change, line_counts(file), name(file));
    let mut lines = vec![Line::new(Tone::File, title)];
    for callout in callouts(file) {
        lines.push(Line::warning(callout.sentence));
    }
    lines
}

/// Formats how many lines a file gains and loses, such as `+3 -1`, or returns `binary`.
pub(crate) fn line_counts(file: &ChangedFile) -> String {
    match (file.added, file.removed) {
        (Some(added), Some(removed)) => format!("+{added} -{removed}"),
        _ => "binary".into(),
    }
}

/// Lists what a reader could miss about a file, such as a new mode or invisible characters.
pub(crate) fn callouts(file: &ChangedFile) -> Vec<Callout> {
    let mut callouts = Vec::new();
    let mut add = |word, sentence: &str| {
        let sentence = sentence.into();
        callouts.push(Callout { word, sentence });
    };

    if file.added.is_none() && file.change != "deleted" {
        add("binary", "A binary file. Its content is not shown.");
    }
    if let Some(sentence) = mode_change(&file.old_mode, &file.new_mode) {
        add("mode", &sentence);
    }
    if file.new_mode == LINK {
        add(
            "link",
            "A symbolic link. Its added line is where it points.",
        );
    }
    if file.new_mode == SUBMODULE {
        add("submodule", "A submodule.");
    }
    if file.invisible {
        add("invisible", "It gains invisible characters.");
    }
    callouts
}

fn file_line(file: &ChangedFile) -> Line {
    let columns = format!("  {:<9}{:<11}", file.change, line_counts(file));
    let words: Vec<_> = callouts(file).iter().map(|callout| callout.word).collect();
    if words.is_empty() {
        return Line::plain(format!("{columns} {}", name(file)));
    }

    let text = format!("{columns} ! {}: {}", words.join(", "), name(file));
    Line::new(Tone::Caution, text)
}

fn name(file: &ChangedFile) -> String {
    match &file.old_path {
        Some(old_path) => format!("{old_path} -> {}", file.path),
        None => file.path.clone(),
    }
}

/// Describes a change of mode. A mode is empty on the side where the file is absent.
fn mode_change(old: &str, new: &str) -> Option<String> {
    match (old, new) {
        ("", EXECUTABLE) => Some("It is executable.".into()),
        ("", _) | (_, "") => None,
        _ if old == new => None,
        _ => Some(format!(
            "Its mode changes from {} to {}.",
            mode_name(old),
            mode_name(new)
        )),
    }
}

fn mode_name(mode: &str) -> &str {
    match mode {
        PLAIN_FILE => "a plain file",
        EXECUTABLE => "an executable",
        LINK => "a symbolic link",
        SUBMODULE => "a submodule",
        other => other,
    }
}

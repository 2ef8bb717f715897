//! A patch, as lines with tones.

use cordon_proto::v1::ChangedFile;

use super::{Line, Tone};
use crate::text::{decoded, exact, is_unsafe};

const LINK: &str = "120000";
const SUBMODULE: &str = "160000";
/// A longer list would push the changes themselves out of sight.
const MAX_LISTED: usize = 8;

/// Reads a patch a line at a time.
#[derive(Default)]
pub struct DiffReader {
    part: Part,
    /// Of the next line, in the new file.
    number: u32,
    tone: Option<Tone>,
}

#[derive(Default, PartialEq)]
enum Part {
    #[default]
    Hunks,
    Header,
    /// A header that has been put in words, or a binary file's content.
    Skipped,
}

impl DiffReader {
    /// `file` is the one that starts at this line, if that is known.
    pub fn read(&mut self, line: &[u8], continues: bool, file: Option<&ChangedFile>) -> Vec<Line> {
        // A carriage return is part of the change.
        let text = decoded(line.strip_suffix(b"\n").unwrap_or(line));
        let (tone, number) = match (line, &self.part) {
            (_, Part::Skipped) if continues => return Vec::new(),
            _ if continues => {
                return with_warning(
                    self.tone.unwrap_or(Tone::Plain),
                    Some(0),
                    &format!("↪{text}"),
                );
            }
            _ if line.starts_with(b"diff --git ") => {
                self.part = if file.is_some() {
                    Part::Skipped
                } else {
                    Part::Header
                };
                return file.map_or_else(|| vec![Line::new(Tone::File, &text)], heading);
            }
            ([b'@', b'@', b' ', ..], _) => {
                let start = text
                    .split(' ')
                    .nth(2)
                    .and_then(|range| range.get(1..)?.split(',').next()?.parse().ok());
                (self.part, self.number) = (Part::Hunks, start.unwrap_or(0));
                (Tone::Hunk, None)
            }
            (b"GIT binary patch\n", Part::Header) => {
                self.part = Part::Skipped;
                return vec![Line::new(
                    Tone::Caution,
                    "! A binary file. Its content is not shown.",
                )];
            }
            (_, Part::Skipped) | ([b'+' | b'-', ..], Part::Header) => return Vec::new(),
            (_, Part::Header) if line.starts_with(b"index ") => return Vec::new(),
            (_, Part::Header) => (Tone::Plain, None),
            ([b'-', ..], _) => (Tone::Removed, Some(0)),
            ([mark @ (b'+' | b' '), ..], _) => {
                self.number = self.number.saturating_add(1);
                (
                    if *mark == b'+' {
                        Tone::Added
                    } else {
                        Tone::Plain
                    },
                    Some(self.number - 1),
                )
            }
            _ => (Tone::Faint, None),
        };
        self.tone = Some(tone);
        with_warning(tone, number, &text)
    }
}

/// The warning tells a real invisible character from text that looks like its name.
fn with_warning(tone: Tone, number: Option<u32>, text: &str) -> Vec<Line> {
    let hides = tone == Tone::Added
        && text
            .trim_end_matches('\r')
            .contains(|c| c != '\t' && is_unsafe(c));
    let warning = hides.then(|| {
        Line::new(
            Tone::Caution,
            "! The line above has invisible characters, spelled out here.",
        )
    });
    [Line {
        number,
        ..Line::new(tone, exact(text))
    }]
    .into_iter()
    .chain(warning)
    .collect()
}

pub fn diff(patch: &str) -> Vec<Line> {
    let mut reader = DiffReader::default();
    patch
        .split_inclusive('\n')
        .flat_map(|line| reader.read(line.as_bytes(), false, None))
        .collect()
}

/// What comes before the first file.
pub fn overview(all: &[ChangedFile]) -> Vec<Line> {
    if all.len() < 2 {
        return Vec::new();
    }
    let sum = |count: fn(&ChangedFile) -> u64| all.iter().map(count).sum::<u64>();
    let mut lines = vec![Line::new(
        Tone::Heading,
        format!(
            "{} files, +{} -{}",
            all.len(),
            sum(ChangedFile::added),
            sum(ChangedFile::removed)
        ),
    )];
    lines.extend(files(&all[..all.len().min(MAX_LISTED)]));
    lines.extend((all.len() > MAX_LISTED).then(|| {
        Line::new(
            Tone::Faint,
            format!("  and {} more. f lists them all.", all.len() - MAX_LISTED),
        )
    }));
    lines.push(Line::new(Tone::Plain, ""));
    lines
}

pub fn files(files: &[ChangedFile]) -> Vec<Line> {
    let line = |file: &ChangedFile| {
        let flags: Vec<_> = callouts(file).into_iter().map(|(flag, _)| flag).collect();
        let (tone, flags) = if flags.is_empty() {
            (Tone::Plain, String::new())
        } else {
            (Tone::Caution, format!("! {}: ", flags.join(", ")))
        };
        Line::new(
            tone,
            format!(
                "  {:<9}{:<11} {flags}{}",
                file.change,
                counts(file),
                name(file)
            ),
        )
    };
    files.iter().map(line).collect()
}

pub fn counts(file: &ChangedFile) -> String {
    file.added
        .zip(file.removed)
        .map_or("binary".into(), |(added, removed)| {
            format!("+{added} -{removed}")
        })
}

/// What a reader could miss about a file, each as a word and as a sentence.
pub fn callouts(file: &ChangedFile) -> Vec<(&'static str, String)> {
    let (old, new) = (file.old_mode.as_str(), file.new_mode.as_str());
    let mode = match (old, new) {
        ("", "100755") => Some("It is executable.".into()),
        ("", _) | (_, "") => None,
        _ => (old != new).then(|| {
            format!(
                "Its mode changes from {} to {}.",
                mode_name(old),
                mode_name(new)
            )
        }),
    };
    let callouts = [
        (
            "binary",
            (file.added.is_none() && file.change != "deleted")
                .then(|| "A binary file. Its content is not shown.".into()),
        ),
        ("mode", mode),
        (
            "link",
            (new == LINK).then(|| "A symbolic link. Its added line is where it points.".into()),
        ),
        (
            "submodule",
            (new == SUBMODULE).then(|| "A submodule.".into()),
        ),
        (
            "invisible",
            file.invisible
                .then(|| "It gains invisible characters.".into()),
        ),
    ];
    callouts
        .into_iter()
        .filter_map(|(flag, sentence)| Some((flag, sentence?)))
        .collect()
}

fn heading(file: &ChangedFile) -> Vec<Line> {
    let title = Line::new(
        Tone::File,
        format!("{} {} {}", file.change, counts(file), name(file)),
    );
    let callouts = callouts(file)
        .into_iter()
        .map(|(_, sentence)| Line::new(Tone::Caution, format!("! {sentence}")));
    [title].into_iter().chain(callouts).collect()
}

fn name(file: &ChangedFile) -> String {
    file.old_path
        .as_ref()
        .map_or(file.path.clone(), |old| format!("{old} -> {}", file.path))
}

fn mode_name(mode: &str) -> &str {
    match mode {
        "100644" => "a plain file",
        "100755" => "an executable",
        LINK => "a symbolic link",
        SUBMODULE => "a submodule",
        other => other,
    }
}

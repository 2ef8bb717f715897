//! Walks the TOML, and collects every problem with its line, key and remedy.
//!
//! No message quotes a value or a line of the file: it may be a secret in the wrong place.

use std::{
    cell::RefCell,
    fmt, fs,
    path::{Path, PathBuf},
};

use toml::de::{DeTable, DeValue};

/// At the end of a file, these fall into its last table.
const TOP_LEVEL: [&str; 10] = [
    "retention",
    "min_free_disk",
    "state_dir",
    "socket",
    "workers",
    "poll_interval",
    "operators",
    "viewers",
    "notify",
    "notify_outage_after",
];

#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    file: PathBuf,
    problems: Vec<Problem>,
}

#[derive(Debug, PartialEq)]
pub struct Problem {
    place: Place,
    fault: Fault,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub line: usize,
    pub key: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{cause}. {remedy}")]
pub struct Fault {
    cause: String,
    remedy: String,
}

pub fn fault(cause: impl Into<String>, remedy: impl Into<String>) -> Fault {
    Fault {
        cause: cause.into(),
        remedy: remedy.into(),
    }
}

impl Fault {
    pub fn at(self, place: &Place) -> Problem {
        Problem {
            place: place.clone(),
            fault: self,
        }
    }
}

impl ConfigError {
    pub(super) fn whole(file: &Path, cause: String, remedy: &str) -> Self {
        Self {
            file: file.to_owned(),
            problems: vec![fault(cause, remedy).at(&Place::default())],
        }
    }

    pub(super) fn and(mut self, more: Vec<Problem>) -> Self {
        self.problems.extend(more);
        self.problems.sort_by_key(|problem| problem.place.line);
        self
    }

    pub(super) fn unless_empty(file: &Path, mut problems: Vec<Problem>) -> Result<(), Self> {
        problems.sort_by_key(|problem| problem.place.line);
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self {
                file: file.to_owned(),
                problems,
            })
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { place, fault }) in self.problems.iter().enumerate() {
            let line = if place.line > 0 {
                format!(":{}", place.line)
            } else {
                String::new()
            };
            let key = if place.key.is_empty() {
                String::new()
            } else {
                format!(" {}:", place.key)
            };
            let gap = if index > 0 { "\n" } else { "" };
            write!(
                f,
                "{gap}{}{line}:{key} {}\n  {}",
                self.file.display(),
                fault.cause,
                fault.remedy
            )?;
        }
        Ok(())
    }
}

pub struct Reader<'a> {
    file: &'a Path,
    text: &'a str,
    problems: RefCell<Vec<Problem>>,
}

/// A value, and where it was set.
#[derive(Clone, Debug)]
pub struct Set<T> {
    pub value: T,
    pub place: Place,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a Path, text: &'a str) -> Self {
        Self {
            file,
            text: text.trim_start_matches('\u{feff}'),
            problems: RefCell::default(),
        }
    }

    /// A value that only lacks its quotes is reported with the other problems. After any other slip, the rest may be misread.
    pub fn document(&self) -> Result<DeTable<'a>, ConfigError> {
        let remedy = "Correct the TOML on that line. Text, durations and sizes go in straight double quotes.";
        let (document, errors) = DeTable::parse_recoverable(self.text);
        let mut problems: Vec<_> = errors
            .iter()
            .map(|error| {
                let line = error.span().map_or(0, |span| self.line(span.start));
                fault(error.message(), remedy).at(&Place {
                    line,
                    key: String::new(),
                })
            })
            .collect();
        // Later complaints about a line follow from its first.
        problems.sort_by_key(|problem| problem.place.line);
        problems.dedup_by_key(|problem| problem.place.line);
        let lacks_quotes = |problem: &Problem| {
            let line = self
                .text
                .lines()
                .nth(problem.place.line.wrapping_sub(1))
                .unwrap_or_default();
            line.split_once('=').is_some_and(|(key, value)| {
                [key, value].iter().all(|word| {
                    !word.trim().is_empty()
                        && word
                            .trim()
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
                })
            })
        };
        if !problems.iter().all(lacks_quotes) {
            return Err(ConfigError {
                file: self.file.to_owned(),
                problems,
            });
        }
        self.problems.replace(problems);
        Ok(document.into_inner())
    }

    pub fn is_toml(&self) -> bool {
        DeTable::parse(self.text).is_ok()
    }

    pub fn top(&'a self, document: &'a DeTable<'a>) -> Table<'a> {
        Table {
            reader: self,
            entries: Some(document),
            place: Place {
                line: 1,
                key: String::new(),
            },
            known: Vec::new(),
        }
    }

    pub fn conclude<T>(&self, value: T) -> Result<T, ConfigError> {
        ConfigError::unless_empty(self.file, self.problems.take()).map(|()| value)
    }

    fn line(&self, offset: usize) -> usize {
        1 + self
            .text
            .bytes()
            .take(offset)
            .filter(|&byte| byte == b'\n')
            .count()
    }
}

/// A table that may be absent. The keys that are asked for are the keys that it may have.
pub struct Table<'a> {
    reader: &'a Reader<'a>,
    entries: Option<&'a DeTable<'a>>,
    pub place: Place,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn get<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&'a DeValue<'a>) -> Result<T, Fault>,
    ) -> Option<Set<T>> {
        self.known.push(key);
        let (name, value) = self
            .entries?
            .iter()
            .find(|(name, _)| name.get_ref() == key)?;
        let place = self.place_of(key, name.span().start);
        match parse(value.get_ref()) {
            Ok(value) => Some(Set { value, place }),
            Err(fault) => {
                self.report(fault.at(&place));
                None
            }
        }
    }

    pub fn value<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&'a DeValue<'a>) -> Result<T, Fault>,
    ) -> Option<T> {
        self.get(key, parse).map(|set| set.value)
    }

    pub fn table(&mut self, key: &'static str) -> Table<'a> {
        let path = self.path_of(key);
        let remedy = format!("Write it as a [{path}] section.");
        match self.get(key, |value| {
            value
                .as_table()
                .ok_or_else(|| fault("must be a table", remedy))
        }) {
            Some(Set { value, place }) => self.child(Some(value), place),
            None => self.child(
                None,
                Place {
                    line: self.place.line,
                    key: path,
                },
            ),
        }
    }

    pub fn tables(&mut self, key: &'static str) -> Vec<Table<'a>> {
        let tables = self.value(key, |value| {
            let tables = value.as_array().and_then(|items| {
                items
                    .iter()
                    .map(|item| Some((item.get_ref().as_table()?, item.span().start)))
                    .collect::<Option<Vec<_>>>()
            });
            tables.ok_or_else(|| {
                fault(
                    "must be a list of tables",
                    format!("Start each with [[{key}]]."),
                )
            })
        });
        tables
            .into_iter()
            .flatten()
            .map(|(entries, at)| self.child(Some(entries), self.place_of(key, at)))
            .collect()
    }

    pub fn is_present(&self) -> bool {
        self.entries.is_some()
    }

    /// Reports the keys that nobody asked for.
    pub fn finish(&self) {
        for name in self.entries.into_iter().flat_map(|entries| entries.keys()) {
            let key: &str = name.get_ref();
            if self.known.contains(&key) {
                continue;
            }
            let remedy = match nearest(key, &self.known) {
                _ if TOP_LEVEL.contains(&key) => {
                    "Move it to the top of the file, above the first [section].".into()
                }
                Some(nearest) => format!("Did you mean `{nearest}`?"),
                None => format!(
                    "Remove or move it. The keys here are: {}.",
                    self.known.join(", ")
                ),
            };
            self.report(fault("unknown key", remedy).at(&self.place_of(key, name.span().start)));
        }
    }

    pub fn report(&self, problem: Problem) {
        let mut problems = self.reader.problems.borrow_mut();
        let follows = |earlier: &Problem| {
            earlier.place.key.is_empty() && earlier.place.line == problem.place.line
        };
        if !problems.contains(&problem) && !problems.iter().any(follows) {
            problems.push(problem);
        }
    }

    /// Reports an absent key, unless it counts as absent only because its value was refused.
    pub fn missing(&self, key: &str, remedy: &str) {
        if !self.has_refused(key) {
            self.report(fault("is required", remedy).at(&Place {
                line: self.place.line,
                key: key.into(),
            }));
        }
    }

    pub fn has_refused(&self, key: &str) -> bool {
        self.reader
            .problems
            .borrow()
            .iter()
            .any(|problem| problem.place.key.ends_with(key))
    }

    /// What relative paths start from.
    pub fn directory(&self) -> PathBuf {
        let file =
            std::path::absolute(self.reader.file).unwrap_or_else(|_| self.reader.file.to_owned());
        file.parent().map(Path::to_owned).unwrap_or_default()
    }

    fn child(&self, entries: Option<&'a DeTable<'a>>, place: Place) -> Table<'a> {
        Table {
            reader: self.reader,
            entries,
            place,
            known: Vec::new(),
        }
    }

    fn place_of(&self, key: &str, offset: usize) -> Place {
        Place {
            line: self.reader.line(offset),
            key: self.path_of(key),
        }
    }

    fn path_of(&self, key: &str) -> String {
        if self.place.key.is_empty() {
            key.into()
        } else {
            format!("{}.{key}", self.place.key)
        }
    }
}

fn nearest<'k>(word: &str, choices: &[&'k str]) -> Option<&'k str> {
    let scored = choices
        .iter()
        .map(|&choice| (strsim::jaro_winkler(&word.to_lowercase(), choice), choice));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}

pub fn read(file: &Path) -> Result<String, ConfigError> {
    let bytes = fs::read(file).map_err(|error| {
        let remedy =
            "Write one with `cordon init`, or name another with --config or CORDON_CONFIG.";
        ConfigError::whole(file, format!("cannot read the config: {error}"), remedy)
    })?;
    String::from_utf8(bytes).map_err(|_| {
        ConfigError::whole(file, "the config is not UTF-8".into(), "Save it as UTF-8.")
    })
}

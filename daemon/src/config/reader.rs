//! Walks the TOML, and collects every problem instead of stopping at the first.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
};

use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, Fault, Place, Problem};

/// The plain keys of the top level. If one is added at the end of the file, TOML puts it in the
/// last table, so it gets a remedy of its own there.
const TOP_LEVEL_KEYS: [&str; 10] = [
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

/// How alike an unknown key and a known key must be, from 0 to 1, to suggest the known key.
const MIN_SIMILARITY: f64 = 0.8;

/// The text of a config file, and the problems that have been found in it so far.
pub struct Reader<'a> {
    file: &'a Path,
    text: &'a str,
    problems: RefCell<Vec<Problem>>,
}

/// One table of the file. A table that is absent reads like a table with no keys.
///
/// No list says which keys a table may have. The table remembers the keys that it is asked for,
/// and [`Table::report_unknown_keys`] reports all others.
pub struct Table<'a> {
    reader: &'a Reader<'a>,
    entries: Option<&'a DeTable<'a>>,
    /// Where the table starts. An absent table has the line of its parent.
    pub place: Place,
    known_keys: Vec<&'static str>,
}

/// A value, and the place in the file where it was set.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

/// Returns the text of a config file, which must be UTF-8.
///
/// Windows' line endings become line feeds, since a script in the config would otherwise keep them.
pub fn read_file(file: &Path) -> Result<String, ConfigError> {
    let bytes = fs::read(file).map_err(|error| {
        let fault = Fault::new(
            format!("cannot read the config: {error}"),
            "Write a config with `cordon init`, or name another file with --config or \
             CORDON_CONFIG.",
        );
        ConfigError::of_whole_file(file, fault)
    })?;

    let text = String::from_utf8(bytes).map_err(|_| {
        let fault = Fault::new("the config is not UTF-8", "Save the file as UTF-8.");
        ConfigError::of_whole_file(file, fault)
    })?;
    Ok(text.replace("\r\n", "\n"))
}

impl<'a> Reader<'a> {
    /// Starts to read `text`, and skips its byte order mark. `file` is not opened: errors name
    /// it, and relative paths start from its directory.
    pub fn new(file: &'a Path, text: &'a str) -> Self {
        Self {
            file,
            text: text.trim_start_matches('\u{feff}'),
            problems: RefCell::default(),
        }
    }

    /// Parses the text as TOML.
    ///
    /// A value that only lacks its quotes is reported later, with the other problems. Any other
    /// syntax error fails at once, since the rest of the file may be misread after it.
    pub fn document(&self) -> Result<DeTable<'a>, ConfigError> {
        let (document, errors) = DeTable::parse_recoverable(self.text);
        let mut problems: Vec<_> = errors.iter().map(|error| self.bad_syntax(error)).collect();

        // Later complaints about a line follow from its first.
        problems.sort_by_key(|problem| problem.place.line);
        problems.dedup_by_key(|problem| problem.place.line);

        let can_go_on = problems
            .iter()
            .all(|problem| self.only_lacks_quotes(problem.place.line));
        if !can_go_on {
            return Err(ConfigError::new(self.file, problems));
        }

        self.problems.replace(problems);
        Ok(document.into_inner())
    }

    /// Returns true if the text has no syntax error at all.
    pub fn is_toml(&self) -> bool {
        DeTable::parse(self.text).is_ok()
    }

    /// Returns the top level of a document that [`Reader::document`] parsed.
    pub fn top(&'a self, document: &'a DeTable<'a>) -> Table<'a> {
        Table {
            reader: self,
            entries: Some(document),
            place: Place::new(1, ""),
            known_keys: Vec::new(),
        }
    }

    /// Ends the reading. Returns an error if any problem was reported.
    pub fn finish(&self) -> Result<(), ConfigError> {
        ConfigError::fail_on_any(self.file, self.problems.take())
    }

    fn bad_syntax(&self, error: &toml::de::Error) -> Problem {
        let line = error.span().map_or(0, |span| self.line_at(span.start));
        let text = self.text.lines().nth(line.saturating_sub(1));
        let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();

        let remedy = if text.is_some_and(|text| text.contains(is_odd_space)) {
            "That line has a special space, as text from a web page often does. \
             Type its spaces again."
        } else {
            "Correct the TOML on that line. \
             Text, durations and sizes go in straight double quotes."
        };
        Fault::new(error.message(), remedy).at(&Place::new(line, ""))
    }

    /// Returns true if the line with this number looks like `timeout = 90s`.
    fn only_lacks_quotes(&self, number: usize) -> bool {
        let Some(index) = number.checked_sub(1) else {
            return false;
        };

        let line = self.text.lines().nth(index).unwrap_or_default();
        line.split_once('=')
            .is_some_and(|(key, value)| is_bare_word(key.trim()) && is_bare_word(value.trim()))
    }

    /// Returns the number of the line that holds the byte at `offset`.
    fn line_at(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        1 + before.filter(|&byte| byte == b'\n').count()
    }
}

impl<'a> Table<'a> {
    /// Reads a key with `parse`. Returns `None` if the key is absent, and also if `parse` refuses
    /// the value, which is then reported.
    pub fn value<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&'a DeValue<'a>) -> Result<T, Fault>,
    ) -> Option<T> {
        self.located(key, parse).map(|located| located.value)
    }

    /// Reads a key as [`Table::value`] does, and keeps its place for a problem that shows later.
    pub fn located<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&'a DeValue<'a>) -> Result<T, Fault>,
    ) -> Option<Located<T>> {
        self.known_keys.push(key);

        let entries = self.entries?;
        let (name, value) = entries.iter().find(|(name, _)| name.get_ref() == key)?;
        let place = self.place_of(key, name.span().start);

        match parse(value.get_ref()) {
            Ok(value) => Some(Located { value, place }),
            Err(fault) => {
                self.report(fault.at(&place));
                None
            }
        }
    }

    /// Returns the table under `key`. Any other kind of value is reported, and counts as absent.
    pub fn table(&mut self, key: &'static str) -> Table<'a> {
        let path = self.path_of(key);
        let found = self.located(key, |value| {
            value.as_table().ok_or_else(|| {
                let remedy = format!("Write it as a [{path}] section.");
                Fault::new("must be a table", remedy)
            })
        });

        match found {
            Some(Located { value, place }) => self.child(Some(value), place),
            None => self.child(None, Place::new(self.place.line, path)),
        }
    }

    /// Returns the tables that start with `[[key]]`, in the file's order.
    pub fn tables(&mut self, key: &'static str) -> Vec<Table<'a>> {
        let path = self.path_of(key);
        let not_tables = || {
            let remedy = format!("Start each table with [[{path}]].");
            Fault::new("must be a list of tables", remedy)
        };
        let found = self.value(key, |value| {
            let mut tables = Vec::new();
            for item in value.as_array().ok_or_else(not_tables)?.iter() {
                let entries = item.get_ref().as_table().ok_or_else(not_tables)?;
                tables.push((entries, item.span().start));
            }
            Ok(tables)
        });

        found
            .unwrap_or_default()
            .into_iter()
            .map(|(entries, offset)| self.child(Some(entries), self.place_of(key, offset)))
            .collect()
    }

    /// Returns true if the file has this table, even with no keys in it.
    pub fn is_present(&self) -> bool {
        self.entries.is_some()
    }

    /// Returns the directory of the config file, from which relative paths start.
    pub fn directory(&self) -> PathBuf {
        let file = self.reader.file;
        let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        file.parent().map(Path::to_owned).unwrap_or_default()
    }

    /// Records a problem, unless it is recorded already or follows from a syntax error on its line.
    pub fn report(&self, problem: Problem) {
        let mut problems = self.reader.problems.borrow_mut();
        let line_has_bad_syntax = problems.iter().any(|earlier| {
            earlier.place.key.is_empty() && earlier.place.line == problem.place.line
        });

        if !line_has_bad_syntax && !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    /// Reports that a required key is absent, unless it only counts as absent because its value
    /// was refused. `path` is the key's dotted path.
    pub fn report_missing(&self, path: &str, remedy: &str) {
        if !self.has_refused(path) {
            let place = Place::new(self.place.line, path);
            self.report(Fault::new("is required", remedy).at(&place));
        }
    }

    /// Reports the keys that nobody asked for. Call it after the table's last key has been read.
    pub fn report_unknown_keys(&self) {
        let Some(entries) = self.entries else {
            return;
        };

        for name in entries.keys() {
            let key: &str = name.get_ref();
            if !self.known_keys.contains(&key) {
                let place = self.place_of(key, name.span().start);
                self.report(Fault::new("unknown key", self.remedy_for_unknown(key)).at(&place));
            }
        }
    }

    /// Returns true if a problem was reported, anywhere in the file, for a key whose dotted path
    /// ends with `path`. Callers use this to keep one mistake from being reported twice.
    pub fn has_refused(&self, path: &str) -> bool {
        let problems = self.reader.problems.borrow();
        problems
            .iter()
            .any(|problem| problem.place.key.ends_with(path))
    }

    fn remedy_for_unknown(&self, key: &str) -> String {
        if TOP_LEVEL_KEYS.contains(&key) {
            return "Move it to the top of the file, above the first [section].".into();
        }

        match most_similar(key, &self.known_keys) {
            Some(similar) => format!("Did you mean `{similar}`?"),
            None => format!(
                "Remove the key, or move it to its own section. The keys here are: {}.",
                self.known_keys.join(", ")
            ),
        }
    }

    fn child(&self, entries: Option<&'a DeTable<'a>>, place: Place) -> Table<'a> {
        Table {
            reader: self.reader,
            entries,
            place,
            known_keys: Vec::new(),
        }
    }

    fn place_of(&self, key: &str, offset: usize) -> Place {
        Place::new(self.reader.line_at(offset), self.path_of(key))
    }

    fn path_of(&self, key: &str) -> String {
        if self.place.key.is_empty() {
            key.into()
        } else {
            format!("{}.{key}", self.place.key)
        }
    }
}

fn is_bare_word(word: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    !word.is_empty() && word.chars().all(is_allowed)
}

/// Returns the choice of which `word` is most likely a misspelling.
fn most_similar<'k>(word: &str, choices: &[&'k str]) -> Option<&'k str> {
    let word = word.to_lowercase();
    let similarity = |choice: &str| strsim::jaro_winkler(&word, choice);

    choices
        .iter()
        .copied()
        .filter(|choice| similarity(choice) > MIN_SIMILARITY)
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
}

//! Reads the JUnit XML that `verify` may write. The code under test controls every byte of it.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};
use serde::{Deserialize, Serialize};

use crate::domain::text::{printable::printable, shorten::shorten};

/// The size of the largest report that is read.
pub const MAX_REPORT_BYTES: ByteSize = ByteSize::mib(32);
const MAX_TESTS: usize = 200_000;
const MAX_DEPTH: usize = 64;
const MAX_NAME: usize = 300;

/// How runners name a suite that could not be built or loaded. Those for JavaScript use its file.
const NOT_TESTS: [&str; 9] = [
    "TestMain",
    "Test suite failed to run",
    ".js",
    ".mjs",
    ".cjs",
    ".jsx",
    ".ts",
    ".mts",
    ".tsx",
];
/// How the message of a failure starts if the test only asked for a name that is not there.
const MISSING_NAME: [&str; 5] = [
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "ReferenceError",
];

/// What one run of `verify` left at `CORDON_TEST_REPORT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    #[default]
    Missing,
    /// The file cannot be used. The text says why, in Cordon's own words.
    Bad(String),
    Read(TestReport),
}

/// The tests of a report, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestReport(BTreeMap<String, Status>);

/// How one test ended. Where two tests share a name, the later variant counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Skipped,
    Passed,
    /// The test could not load, or it ended with something other than a failed assertion.
    Errored,
    Failed,
}

impl Report {
    /// Parses a report. Several XML documents, one after the other, count as one.
    pub fn parse(bytes: &[u8]) -> Self {
        match read(&String::from_utf8_lossy(bytes)) {
            Ok(report) => Self::Read(report),
            Err(fault) => Self::Bad(fault),
        }
    }

    /// Returns the tests, if the report could be read.
    pub(super) fn tests(&self) -> Option<&TestReport> {
        match self {
            Self::Read(tests) => Some(tests),
            Self::Missing | Self::Bad(_) => None,
        }
    }
}

impl TestReport {
    /// Returns how the test of this name ended, if the report has it.
    pub(super) fn status(&self, name: &str) -> Option<Status> {
        self.0.get(name).copied()
    }

    /// Returns the names of the tests that ended in one of these ways, sorted.
    pub(super) fn with(&self, statuses: &[Status]) -> Vec<&str> {
        let tests = self.0.iter();
        tests
            .filter(|(_, status)| statuses.contains(status))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// Returns the names of the tests that failed or ended in an error.
    pub(super) fn failing(&self) -> Vec<&str> {
        self.with(&[Status::Failed, Status::Errored])
    }

    /// Returns the tests that ran here, and that `later` does not have.
    ///
    /// A test's parameters, as in `test[a]`, may be random. So its cases are only counted.
    pub(super) fn gone_from(&self, later: &Self) -> Vec<&str> {
        let cases_before = self.count_cases();
        let cases_later = later.count_cases();

        let mut tests = self.with(&[Status::Passed, Status::Failed]);
        tests.retain(|name| {
            let test = without_parameters(name);
            later.status(name).is_none() && cases_later.get(test) < cases_before.get(test)
        });
        tests
    }

    /// Returns, for each test, the number of its cases that were not skipped.
    fn count_cases(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for name in self.with(&[Status::Passed, Status::Failed, Status::Errored]) {
            *counts.entry(without_parameters(name)).or_default() += 1;
        }
        counts
    }

    fn add(&mut self, name: String, status: Status) {
        let is_a_suite = NOT_TESTS.iter().any(|suite| name.ends_with(suite));
        let status = match status {
            Status::Failed if is_a_suite => Status::Errored,
            other => other,
        };
        let known = self.0.entry(name).or_insert(status);
        *known = status.max(*known);
    }
}

fn without_parameters(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

fn read(xml: &str) -> Result<TestReport, String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let not_xml = |position: u64| format!("is not well-formed XML, at byte {position}");

    let mut report = TestReport::default();
    let mut has_a_suite = false;
    let mut depth = 0;
    let mut case = None;
    loop {
        let event = reader.read_event();
        match event.map_err(|_| not_xml(reader.error_position()))? {
            Event::Start(element) => {
                depth += 1;
                match (element.local_name().as_ref(), &mut case) {
                    ("testsuite" | "testsuites", _) => has_a_suite = true,
                    ("testcase", _) => {
                        let name = name_of(&element).ok_or(not_xml(reader.buffer_position()))?;
                        case = Some((name, Status::Passed));
                    }
                    ("failure", Some((_, status))) => *status = failure_of(&element).max(*status),
                    ("error", Some((_, status))) => *status = Status::Errored.max(*status),
                    ("skipped", Some((_, status @ Status::Passed))) => *status = Status::Skipped,
                    _ => {}
                }
            }
            Event::End(element) => {
                depth -= 1;
                if element.local_name().as_ref() == "testcase"
                    && let Some((name, status)) = case.take()
                {
                    report.add(name, status);
                }
            }
            Event::DocType(_) => return Err("has a DOCTYPE, which JUnit XML never needs".into()),
            Event::Eof if depth > 0 => return Err("ends in the middle of an element".into()),
            Event::Eof if !has_a_suite => return Err("has no `testsuite` element".into()),
            Event::Eof => return Ok(report),
            _ => {}
        }

        if depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} deep"));
        }
        if report.0.len() > MAX_TESTS {
            return Err(format!("has more than {MAX_TESTS} tests"));
        }
    }
}

fn failure_of(failure: &BytesStart<'_>) -> Status {
    let message = failure.try_get_attribute("message").ok().flatten();
    let message = message.and_then(|it| it.normalized_value(XmlVersion::Implicit1_0).ok());
    match message {
        Some(message) if message.contains("got an unexpected keyword argument") => Status::Errored,
        Some(message) if MISSING_NAME.iter().any(|it| message.starts_with(it)) => Status::Errored,
        _ => Status::Failed,
    }
}

/// Returns a test's name, after its class if it has one. Returns `None` for a broken attribute.
fn name_of(testcase: &BytesStart<'_>) -> Option<String> {
    let mut parts = Vec::new();
    for key in ["classname", "name"] {
        if let Some(attribute) = testcase.try_get_attribute(key).ok()? {
            parts.push(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?);
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.dedup();

    // Rust names a doc test after its line, which any edit above it moves.
    let name = parts.join("::");
    let name = name.split(" (line ").next().unwrap_or_default();
    Some(printable(&shorten(name, MAX_NAME)).replace(['\n', '\t'], " "))
}

//! What the text of a file says about its tests, in the common languages.
//!
//! Patterns can only guess. So a sign can keep a change from being proven, and never proves one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;

/// The definition of a test. The one group that takes part is the test's name.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?mx)
        ^[\ \t]* (?:async\ )? def\ (test\w*)
      | ^func\ (Test\w*) \(
      | ^[\ \t]* (?:function\ )? (test_\w+) \ ? \(\)
      | ^[\ \t]* \#\[ (?:\w+::)* r?test \b .* \] \s* (?:\#\[.*\]\s*)* (?:pub\ )? (?:async\ )? fn\ (\w+)
      | ^[\ \t]* (?:@\w*Test\b|\[(?:Fact|Theory|Test|TestMethod)\b) [^{;]*? (?:void|fun|Task)\ (\w+)
      | ^[\ \t]* @?x?(?:it|test) (?:\.\w+)? [(\ ] \s* ["'`] ([^"'`\n]+)
        "#,
    )
});

/// A mark that makes a runner skip a test, or run only some tests.
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)
        \b(?:mark|unittest|pytest)\.(?:skip|xfail|importorskip|expectedFailure) | \bskipTest\(
      | \bSkipTest\b | @skip | __test__\ *=\ *False | \bcollect_ignore
      | \#\[(?:ignore|should_panic) | \bt\.Skip
      | \b(?:it|test|describe)\.(?:skip|only|todo)\b | \b[xf](?:it|describe)\(
      | \b(?:autotests|doctest|test|harness)\ *=\ *false | --deselect | \bcfg\((?:any\(\)|false)\)
      | @(?:Disabled|Ignore)\b | \bSkip\ *=\ *\x22
        ",
    )
});

/// The definition of a function, a type or a constant. The group is its name.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:fn|def|func|function|class|struct|enum|const|static)\s+([A-Za-z_]\w*)")
});

/// A blank line, a comment, an import, or the head of a function with no body on its line.
static DOES_NOTHING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^($|#( |$)|//|(import|from|use) |.*= require\()",
        r"|^((pub |async )*(def|fn|func) |(it|test)\().*(:( pass)?|\{\}?)$",
    ))
});

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)assert|expect|should|raise|throw|panic|unwrap|require|verify|check|fail|\bt\.\w")
});

/// For each ending of a file's name, the tests that such a file can hold beside its code.
static INLINE_TESTS: LazyLock<[(&str, Regex); 5]> = LazyLock::new(|| {
    let vitest = r"(?s)import\.meta\.vitest.*";
    [
        (
            ".rs",
            pattern(concat!(
                r"(?m)^(#\[.*\]\s*)*#\[(cfg\((all\()?test\b|(\w+::)*test\b).*\]\s*",
                r"(#\[.*\]\s*)*(.*;$|(?s:.*?)(^\}|\z))",
                r"|^[ \t]*//[/!] *```(?s:.*?)```",
                r"|^[ \t]+#\[test\](?s:.*?)\n\n",
                // Either of these can switch off tests that stay as they are.
                r"|^.*\bcfg.*\b(test|any\(\)|false).*$|^[ \t]*(/\*|\*/)[ \t]*$",
            )),
        ),
        (
            ".py",
            pattern(r"(?m)^[ \t]*>>> .*\n([ \t]*[^\s\x22'].*\n)*"),
        ),
        (".zig", pattern(r"(?ms)^test\b.*?^\}")),
        (".js", pattern(vitest)),
        (".ts", pattern(vitest)),
    ]
});

/// Returns the names of the tests that `text` defines.
pub(super) fn test_names(text: &str) -> BTreeSet<&str> {
    let definitions = DEFINITION.captures_iter(text);
    definitions
        .filter_map(|found| found.iter().skip(1).flatten().next())
        .map(|name| name.as_str())
        .collect()
}

/// Returns true if `after` has more marks that skip tests than `before` has.
pub(super) fn adds_a_skip(before: &str, after: &str) -> bool {
    SKIP.find_iter(after).count() > SKIP.find_iter(before).count()
}

/// Returns true if `after` has a new line that could make a test fail.
///
/// In a file that gets no new test, any new line counts. It may be a row for an existing assertion.
pub(super) fn adds_an_assertion(before: &str, after: &str) -> bool {
    let old_lines = statements(before);
    let mut new_lines = statements(after)
        .into_iter()
        .filter(|line| !old_lines.contains(line));

    if before.is_empty() || adds_a_test(before, after) {
        new_lines.any(|line| ASSERTION.is_match(line))
    } else {
        new_lines.next().is_some()
    }
}

/// Returns true if `after` defines a test that `before` does not.
pub(super) fn adds_a_test(before: &str, after: &str) -> bool {
    !test_names(after).is_subset(&test_names(before))
}

/// Returns true if `after` has lost an assertion of `before`, or could return before reaching one.
pub(super) fn may_assert_less(before: &str, after: &str) -> bool {
    let lines_before = count_lines(before);
    let lines_after = count_lines(after);
    let is_rarer = |line: &str| lines_after.get(line) < lines_before.get(line);
    let is_commoner = |line: &str| lines_after.get(line) > lines_before.get(line);

    let mut old_lines = statements(before).into_iter();
    old_lines.any(|line| is_rarer(line) && ASSERTION.is_match(line))
        || ["return", "return;"].into_iter().any(is_commoner)
}

fn count_lines(text: &str) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for line in text.lines() {
        *counts.entry(line.trim()).or_default() += 1;
    }
    counts
}

/// Returns the lines that do something when a test runs, without their margins.
fn statements(text: &str) -> BTreeSet<&str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !DOES_NOTHING.is_match(line)).collect()
}

/// Returns the names that `after` defines, and that `before` does not have at all.
pub(super) fn new_names<'a>(before: &str, after: &'a str) -> Vec<&'a str> {
    let old_words = words(before);
    let names = NAME.captures_iter(after).filter_map(|found| found.get(1));
    let names = names.map(|name| name.as_str());
    names.filter(|name| !old_words.contains(name)).collect()
}

/// Returns the words of a text, as a programming language would part them.
pub(super) fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect()
}

/// Returns the parts of a file of code that are tests.
pub(super) fn inline_tests(path: &str, text: &str) -> String {
    let language = INLINE_TESTS.iter().find(|(end, _)| path.ends_with(end));
    let tests = language
        .into_iter()
        .flat_map(|(_, tests)| tests.find_iter(text));
    tests.map(|test| format!("{}\n", test.as_str())).collect()
}

/// Returns true if each line of `before` is still in `after`, in the same order.
pub(super) fn only_adds_lines(before: &str, after: &str) -> bool {
    let mut new_lines = after.lines();
    before.lines().all(|old| new_lines.any(|new| new == old))
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns in this file are valid")
}

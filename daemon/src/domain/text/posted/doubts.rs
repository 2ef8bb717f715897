//! Makes sure that what Cordon takes for code is code to the forge as well.
//!
//! Code is posted as it is, since nothing in code acts. But each forge has its own additions to
//! Markdown, such as formulas and bare addresses. One of those can swallow the backtick that opens
//! some code, and the code then becomes live text.
//!
//! So where code holds something that could act, the prose around it is spelled in a way that
//! every parser reads alike. A reader sees the same characters, though a formula or a footnote may
//! then be shown as its source.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    edit::{Edit, is_escaped, pattern, word_before},
    markup::{ADDRESS, BLANK_LINE, CONTAINER_MARKS},
    outline::{Outline, SPAN},
};

/// GitHub's parser counts the backticks of a span up to 80, and those of a fence up to 255.
const LONGEST_DELIMITER: usize = 64;

/// Anything that a mention, a keyword, an image or a tag needs.
static COULD_ACT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[<@&#!\[\\]|gh-|/(issues|pulls?)/"));

/// A line that starts a formula, a definition or a footnote. Parsers disagree on where those end.
static STARTS_A_FOREIGN_BLOCK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t>*+0-9.)-]*(?:(\$)\$|\\(\[)|(:)[ \t]|(\[)\^[^\]\n]*\]:)"));

static FORMULA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^ {0,3}\$\$[^$\x01\x02]*\$\$[ \t]*$"));

/// A bracket that starts a link's label, a footnote's label or a link's definition, with no end
/// before the next code span.
static OPEN_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?m)(\])\[[^\]]*\x01|(\[)\^[^\]]*\x01|^{CONTAINER_MARKS}\[[^\]]*(\]):\s*[^\n]*\x01"
    ))
});

/// A line that another parser might take for the second line of a table.
static TABLE_RULE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^[ \t>]*(?:[|:][ \t|:]*(-)[ \t|:-]*|(-)-*[ \t]*[|:][ \t|:-]*)$")
});

/// The end of what Gitea would take for a heading's attributes.
static ATTRIBUTES: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)\x01.*(\})[ \t#]*$"));

/// The start of an e-mail address, which may go on through a backtick.
static STARTS_AN_EMAIL: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9][!-~]*$"));

static LINE_BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n[ \t>]*"));

/// Returns the edits after which all parsers agree on the code that could act.
pub(super) fn edits(outline: &Outline<'_>) -> Vec<Edit> {
    let mut edits = foreign_blocks(outline);
    edits.extend(long_fences(outline));

    let mut start = 0;
    let blank_lines = BLANK_LINE.find_iter(&outline.prose);
    let ends = blank_lines.map(|found| found.start());
    for end in ends.chain([outline.prose.len()]) {
        edits.extend(Paragraph::new(outline, start..end).edits());
        start = end;
    }
    edits
}

fn could_act(outline: &Outline<'_>, code: &Range<usize>) -> bool {
    COULD_ACT.is_match(&outline.source[code.clone()])
}

fn foreign_blocks(outline: &Outline<'_>) -> Vec<Edit> {
    let Outline { source, prose, .. } = outline;
    let blocks = outline.blocks.iter();
    let blocks = blocks.filter(|block| could_act(outline, &block.bytes));
    let ends_a_formula = |span: &&Range<usize>| {
        let code = &source[(*span).clone()];
        code.contains('$') || code.contains("\\]") || code.contains('\n')
    };

    // A fence at the start of its line ends every block, except a formula that is still open.
    let enclosed = blocks.clone().filter(|block| !outline.stands_alone(block));
    let last_enclosed = enclosed.map(|block| block.bytes.end).max().unwrap_or(0);
    let last_code = blocks
        .map(|block| &block.bytes)
        .chain(outline.spans.iter().filter(ends_a_formula))
        .map(|code| code.end)
        .max();

    let closed = closed_formulas(outline);
    let is_an_open_formula = |at: usize| {
        let is_a_formula = prose[at..].starts_with('$') || is_escaped(prose, at);
        is_a_formula && !closed.iter().any(|formula| formula.contains(&at))
    };
    marks(&STARTS_A_FOREIGN_BLOCK, &prose[..last_code.unwrap_or(0)])
        .filter(|&at| at < last_enclosed || is_an_open_formula(at))
        .map(|at| Edit::as_entity(source, at))
        .collect()
}

/// Returns the formulas that start and end in the same quote, with no code in them.
fn closed_formulas(outline: &Outline<'_>) -> Vec<Range<usize>> {
    let has_one_margin = |formula: &Range<usize>| {
        let text = &outline.source[formula.clone()];
        let margin = text.split('$').next().unwrap_or_default();
        let last_line = text.lines().next_back().unwrap_or_default();
        text.lines().all(|line| line.starts_with(margin))
            && last_line[margin.len()..].starts_with("$$")
    };
    let formulas = FORMULA.find_iter(&outline.prose).map(|found| found.range());
    formulas.filter(has_one_margin).collect()
}

fn long_fences(outline: &Outline<'_>) -> Vec<Edit> {
    let blocks = outline.blocks.iter();
    blocks
        .filter(|block| outline.fence(block).len() > LONGEST_DELIMITER)
        .map(|block| Edit::as_entity(outline.source, block.bytes.start))
        .collect()
}

/// Returns, for each match of `pattern`, the position of the one group that took part.
fn marks(pattern: &Regex, text: &str) -> impl Iterator<Item = usize> {
    pattern.captures_iter(text).filter_map(|found| {
        let mark = found.iter().skip(1).flatten().next()?;
        Some(mark.start())
    })
}

/// The lines between two blank lines. No code span reaches beyond them.
struct Paragraph<'a> {
    outline: &'a Outline<'a>,
    start: usize,
    prose: &'a str,
    spans: &'a [Range<usize>],
}

impl<'a> Paragraph<'a> {
    fn new(outline: &'a Outline<'a>, bytes: Range<usize>) -> Self {
        let spans_before = |end| outline.spans.partition_point(|span| span.start < end);
        Self {
            outline,
            start: bytes.start,
            prose: &outline.prose[bytes.clone()],
            spans: &outline.spans[spans_before(bytes.start)..spans_before(bytes.end)],
        }
    }

    fn edits(&self) -> Vec<Edit> {
        if !self.spans.iter().any(|span| could_act(self.outline, span)) {
            return Vec::new();
        }

        let mut doubtful = self.positions_of("`");
        doubtful.extend(self.formulas());
        doubtful.extend(self.open_links());
        doubtful.extend(self.marks(&OPEN_LABEL));
        if self.last_span_with("|").is_some() {
            let rules = self.marks(&TABLE_RULE);
            doubtful.extend(rules.filter(|rule| !self.is_in_a_table(*rule)));
        }
        if self.last_span_with("{").is_some() || self.prose.contains('{') {
            doubtful.extend(self.marks(&ATTRIBUTES));
        }

        let source = self.outline.source;
        let as_entities = doubtful.into_iter().map(|at| Edit::as_entity(source, at));
        let of_spans = self.spans.iter().filter_map(|span| self.set_apart(span));
        as_entities.chain(of_spans).collect()
    }

    /// Returns the starts of the formulas that could end inside a code span.
    fn formulas(&self) -> Vec<usize> {
        let prose = &self.outline.prose;
        let last_dollar = self.last_span_with("$").unwrap_or(0);
        let last_parenthesis = self.last_span_with("\\)").unwrap_or(0);

        let dollars = self.positions_of("$").into_iter();
        let parentheses = self.positions_of("(").into_iter();
        dollars
            .filter(|&at| at < last_dollar)
            .chain(parentheses.filter(|&at| at < last_parenthesis && is_escaped(prose, at)))
            .collect()
    }

    /// Returns the brackets that another parser might take for a link, with code in its address.
    fn open_links(&self) -> Vec<usize> {
        let Outline { prose, links, .. } = self.outline;
        let end = self.start + self.prose.len();
        let is_in_a_link_with_no_code_after_it = |at: usize| {
            links
                .iter()
                .any(|link| link.contains(&at) && !prose[at..link.end].contains(SPAN))
        };

        let mut brackets = self.positions_of("](");
        brackets
            .retain(|&at| prose[at..end].contains(SPAN) && !is_in_a_link_with_no_code_after_it(at));
        brackets
    }

    /// Returns an edit that makes the start and the end of a code span plain to see.
    fn set_apart(&self, span: &Range<usize>) -> Option<Edit> {
        let Outline { source, prose, .. } = self.outline;
        let code = &source[span.clone()];

        if code.len() - code.trim_start_matches('`').len() > LONGEST_DELIMITER {
            return Some(Edit::as_entity(source, span.start));
        }
        // A line break in a span reads as a space, and another parser might end a block there.
        if code.contains('\n') {
            let on_one_line = LINE_BREAK.replace_all(code, " ");
            return Some(Edit::replace(span.clone(), on_one_line));
        }

        let before = word_before(prose, span.start);
        let joins_an_email = || {
            let word = source[span.start..].split([' ', '\t', '\n']).next();
            STARTS_AN_EMAIL.is_match(before) && word.is_some_and(|word| word.contains('@'))
        };
        let is_joined = ADDRESS.is_match(before) || before.ends_with(SPAN) || joins_an_email();
        is_joined.then(|| Edit::insert(span.start, " "))
    }

    fn last_span_with(&self, text: &str) -> Option<usize> {
        let mut spans = self.spans.iter().rev();
        let span = spans.find(|span| self.outline.source[(*span).clone()].contains(text))?;
        Some(span.start)
    }

    fn is_in_a_table(&self, position: usize) -> bool {
        let mut tables = self.outline.tables.iter();
        tables.any(|table| table.contains(&position))
    }

    fn positions_of(&self, text: &str) -> Vec<usize> {
        let found = self.prose.match_indices(text);
        found.map(|(offset, _)| self.start + offset).collect()
    }

    fn marks(&self, pattern: &Regex) -> impl Iterator<Item = usize> {
        marks(pattern, self.prose).map(|offset| self.start + offset)
    }
}

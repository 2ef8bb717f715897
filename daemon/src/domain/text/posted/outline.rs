//! Parses Markdown, to learn which of its bytes are code.

use std::{ops::Range, sync::LazyLock};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use super::edit::pattern;
use crate::domain::text::words::extensions;

/// Stands for each byte of a code span in [`Outline::prose`]. Posted text has no control character.
pub(super) const SPAN: char = '\x01';
/// Stands for each byte of a code block.
const BLOCK: char = '\x02';

static QUOTE_MARKS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^( {0,3}> ?)+"));

/// The parts of a Markdown text. Every range and position is one of `source`.
pub(super) struct Outline<'a> {
    pub source: &'a str,
    /// The source with its code masked, and with spaces for the marks of block quotes.
    pub prose: String,
    /// The code spans, with their backticks.
    pub spans: Vec<Range<usize>>,
    pub blocks: Vec<CodeBlock>,
    pub links: Vec<Range<usize>>,
    /// Where each image starts.
    pub images: Vec<usize>,
    pub tables: Vec<Range<usize>>,
}

/// A fenced or an indented code block.
pub(super) struct CodeBlock {
    /// The block, from its opening fence on.
    pub bytes: Range<usize>,
    /// The text after the opening fence, or `None` if the block is indented.
    pub info: Option<String>,
    /// The block is inside a list, a quote or a footnote.
    pub is_nested: bool,
}

impl<'a> Outline<'a> {
    /// Parses `source` as it will be read once its HTML has been escaped.
    pub(super) fn of(source: &'a str) -> Self {
        let mut outline = Self {
            source,
            prose: String::new(),
            spans: Vec::new(),
            blocks: Vec::new(),
            links: Vec::new(),
            images: Vec::new(),
            tables: Vec::new(),
        };

        let without_html = source.replace('<', "%");
        let mut depth = 0;
        for (event, bytes) in Parser::new_ext(&without_html, extensions()).into_offset_iter() {
            match event {
                Event::Code(_) => outline.spans.push(bytes),
                Event::Start(tag) => {
                    outline.add(tag, bytes, depth > 0);
                    depth += 1;
                }
                Event::End(_) => depth -= 1,
                _ => {}
            }
        }

        outline.prose = outline.masked();
        outline
    }

    /// Returns the backticks or tildes that open `block`, or nothing if the block is indented.
    pub(super) fn fence(&self, block: &CodeBlock) -> &'a str {
        let text = &self.source[block.bytes.clone()];
        let mark = text.chars().next().filter(|_| block.info.is_some());
        let rest = text.trim_start_matches(|c| Some(c) == mark);
        &text[..text.len() - rest.len()]
    }

    /// Returns true if `block` is fenced, and its fence is at the very start of its line.
    pub(super) fn stands_alone(&self, block: &CodeBlock) -> bool {
        let before = &self.source[..block.bytes.start];
        let starts_its_line = before.is_empty() || before.ends_with('\n');
        block.info.is_some() && !block.is_nested && starts_its_line
    }

    /// Returns true if `block`, which is not nested, has a fence that nothing closes.
    pub(super) fn is_left_open(&self, block: &CodeBlock) -> bool {
        if block.is_nested || block.info.is_none() {
            return false;
        }
        let probe = format!("{}\n\nx", &self.source[block.bytes.clone()]);
        !Parser::new(&probe).any(|event| event == Event::Start(Tag::Paragraph))
    }

    fn add(&mut self, tag: Tag<'_>, bytes: Range<usize>, is_nested: bool) {
        match tag {
            Tag::CodeBlock(kind) => {
                let info = match kind {
                    CodeBlockKind::Fenced(info) => Some(info.into_string()),
                    CodeBlockKind::Indented => None,
                };
                self.blocks.push(CodeBlock {
                    bytes,
                    info,
                    is_nested,
                });
            }
            Tag::Link { .. } => self.links.push(bytes),
            Tag::Image { .. } => {
                self.images.push(bytes.start);
                self.links.push(bytes);
            }
            Tag::Table(_) => self.tables.push(bytes),
            _ => {}
        }
    }

    fn masked(&self) -> String {
        let spaces = |marks: &regex::Captures<'_>| " ".repeat(marks[0].len());
        let mut prose = QUOTE_MARKS.replace_all(self.source, spaces).into_owned();

        let spans = self.spans.iter().map(|span| (span, SPAN));
        let blocks = self.blocks.iter().map(|block| (&block.bytes, BLOCK));
        for (bytes, mask) in spans.chain(blocks) {
            let masked: String = self.source[bytes.clone()]
                .bytes()
                .map(|byte| if byte == b'\n' { '\n' } else { mask })
                .collect();
            prose.replace_range(bytes.clone(), &masked);
        }
        prose
    }
}

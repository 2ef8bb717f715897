//! Reduces Markdown to the words that a reader sees.

use pulldown_cmark::{
    Event, Options, Parser,
    TagEnd::{CodeBlock, Heading, Item, Paragraph, TableCell},
};

/// Returns the extensions of CommonMark that both GitHub and Gitea have.
pub fn extensions() -> Options {
    Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES
}

/// Returns only the words of `markdown`, with one block on each line.
pub fn without_markup(markdown: &str) -> String {
    let mut words = String::new();
    for event in Parser::new_ext(markdown, extensions()) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) => words += &text,
            Event::SoftBreak
            | Event::HardBreak
            | Event::End(CodeBlock | Heading(_) | Item | Paragraph | TableCell) => words.push('\n'),
            _ => {}
        }
    }
    words
}

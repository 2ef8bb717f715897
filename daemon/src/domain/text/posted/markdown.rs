//! Writes parsed Markdown anew, with no HTML, links or images of the author's.

use pulldown_cmark::{Event, Tag, TagEnd};

const SHORTEST_FENCE: usize = 3;

/// Turns a parser's events into Markdown that has only paragraphs, lists and code.
#[derive(Default)]
pub(super) struct Writer {
    out: String,
    /// The text of the code block that is being read.
    code_block: Option<String>,
    /// The addresses of the links that are being read.
    links: Vec<String>,
}

impl Writer {
    /// Adds one event. Markup that is not kept is dropped, and the text inside it stays.
    pub(super) fn write(&mut self, event: Event<'_>) {
        match event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                match &mut self.code_block {
                    Some(code) => code.push_str(&text),
                    None => self.write_literal(&text),
                }
            }
            Event::Code(code) => self.write_code_span(&code),

            Event::Start(Tag::CodeBlock(_)) => self.code_block = Some(String::new()),
            Event::End(TagEnd::CodeBlock) => self.end_code_block(),
            Event::Start(Tag::Link { dest_url, .. }) => self.links.push(dest_url.into_string()),
            Event::End(TagEnd::Link) => self.end_link(),
            Event::Start(Tag::Image { .. }) => self.out += "(image left out: ",
            Event::End(TagEnd::Image) => self.out += ")",

            Event::Start(Tag::Item) => {
                self.end_line("\n");
                self.out += "- ";
            }
            Event::SoftBreak | Event::HardBreak => self.end_line("\n"),
            Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock | TagEnd::List(_),
            ) => self.end_line("\n\n"),
            _ => {}
        }
    }

    /// Returns the Markdown. It still has to be defused.
    pub(super) fn finish(self) -> String {
        self.out
    }

    fn write_code_span(&mut self, code: &str) {
        // A bare URL can swallow the backtick after it, so only harmless code relies on backticks.
        let has_markup = code.contains(['<', '[', '`', '&', '\\']);
        if has_markup || self.out.ends_with('`') {
            self.out += "<code>";
            self.write_literal(code);
            self.out += "</code>";
        } else {
            self.out += &format!("`{code}`");
        }
    }

    fn end_code_block(&mut self) {
        let code = self.code_block.take().unwrap_or_default();
        let most_backticks = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat((most_backticks + 1).max(SHORTEST_FENCE));

        self.end_line("\n\n");
        // No language is named, since some languages draw diagrams that load images.
        self.out += &format!("{fence}\n{}\n{fence}\n\n", code.trim_end());
    }

    /// Shows the link's address after its text, unless the text is the address.
    fn end_link(&mut self) {
        let address = self.links.pop().unwrap_or_default();
        if !self.out.ends_with(&address) {
            self.write_literal(&format!(" ({address})"));
        }
    }

    fn write_literal(&mut self, text: &str) {
        let mut characters = text.chars().peekable();
        while let Some(c) = characters.next() {
            let next = characters.peek().copied();
            match c {
                // These get entities, since a bare URL before them would swallow a backslash.
                '<' => self.out += "&lt;",
                '&' => self.out += "&amp;",
                '_' if self.is_inside_a_word(next) => self.out.push(c),
                '\\' | '`' | '*' | '_' | '[' | '~' | '|' | '$' => self.out.extend(['\\', c]),
                '\n' => self.out.push(' '),
                _ => self.out.push(c),
            }
        }
    }

    fn is_inside_a_word(&self, next: Option<char>) -> bool {
        self.out.ends_with(char::is_alphanumeric) && next.is_some_and(char::is_alphanumeric)
    }

    /// Adds line feeds until the output has this `ending`.
    fn end_line(&mut self, ending: &str) {
        self.out.truncate(self.out.trim_end_matches(' ').len());
        while !self.out.is_empty() && !self.out.ends_with(ending) {
            self.out.push('\n');
        }
    }
}

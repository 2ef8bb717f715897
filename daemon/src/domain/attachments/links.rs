//! Finds the addresses that a text shows as images or links to.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;

use crate::domain::text::untrusted::Untrusted;

/// An HTML tag that shows a file or links to one. The address is in one of the last three groups.
static HTML_LINK: LazyLock<Regex> = LazyLock::new(|| {
    let tag = r#"(?i)<(img|video|source|a)\s(?:(?:[^>"']|"[^"]*"|'[^']*')*?\s)?"#;
    let attribute = r#"(?:src|srcset|href)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))"#;
    Regex::new(&format!("{tag}{attribute}")).expect("the pattern is valid")
});

/// An address in plain text, without the punctuation that may follow it.
static BARE_LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"https?://[^\s<>"]*[^\s<>"'.,:;!?)]"#).expect("the pattern is valid")
});

/// An address in a request.
#[derive(Debug, PartialEq)]
pub struct Link {
    /// The address as it was written, which may be relative.
    pub address: String,
    /// Whether a reader of the page sees the file itself, as an image or a video.
    pub is_shown: bool,
}

/// Returns the links in `markdown`, in order. An address in code is not a link.
pub fn links_in(markdown: &Untrusted) -> Vec<Link> {
    let mut links = Vec::new();
    let mut html_block = String::new();
    let mut is_in_code = false;

    let parser = Parser::new_ext(markdown.raw(), Options::ENABLE_TABLES);
    for event in TextMergeStream::new(parser) {
        match event {
            Event::Start(Tag::Image { dest_url, .. }) => links.push(link(&dest_url, true)),
            Event::Start(Tag::Link { dest_url, .. }) => links.push(link(&dest_url, false)),
            Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Event::End(TagEnd::CodeBlock) => is_in_code = false,
            Event::Text(text) if !is_in_code => {
                let bare = BARE_LINK.find_iter(&text);
                links.extend(bare.map(|found| link(found.as_str(), false)));
            }
            Event::InlineHtml(html) => links.extend(links_in_html(&html)),
            // A block comes a line at a time, and a tag may span lines.
            Event::Html(line) => html_block += &line,
            Event::End(TagEnd::HtmlBlock) => {
                links.extend(links_in_html(&html_block));
                html_block.clear();
            }
            _ => {}
        }
    }
    links
}

fn links_in_html(html: &str) -> impl Iterator<Item = Link> {
    HTML_LINK.captures_iter(html).filter_map(|tag| {
        let value = tag.iter().skip(2).flatten().next()?.as_str();
        // In `srcset`, a size follows the address.
        let address = value.split_whitespace().next()?;
        let is_shown = !tag[1].eq_ignore_ascii_case("a");
        Some(link(&address.replace("&amp;", "&"), is_shown))
    })
}

fn link(address: &str, is_shown: bool) -> Link {
    Link {
        address: address.into(),
        is_shown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_link_is_found_and_code_is_not() {
        for (markdown, address, is_shown) in [
            ("![a](/x \"title\")", "/x", true),
            ("![a][b]\r\n\r\n[b]: /x", "/x", true),
            ("a|b\n-|-\n![](/x)|c", "/x", true),
            ("[log.txt](/x)", "/x", false),
            ("See https://h.test/a_b_c.", "https://h.test/a_b_c", false),
            ("<img width=\"9\" alt=\"a > b\" src=\"/x\" />", "/x", true),
            ("Here: <IMG SRC='/x?a=1&amp;b=2'>", "/x?a=1&b=2", true),
            ("<p>\n<img\n  data-src=/y\n  src=/x>\n</p>", "/x", true),
            ("<video src=\"/x\"></video>", "/x", true),
            ("<a href=\"/x\">a</a>", "/x", false),
            ("`![a](/y)` ![a](/x)\n```\nhttps://h.test\n```", "/x", true),
        ] {
            let found = links_in(&markdown.into());
            assert_eq!(found, [link(address, is_shown)], "{markdown:?}");
        }
    }
}

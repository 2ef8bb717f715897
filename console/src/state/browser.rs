//! A read-only browser for the workspace of a job in quarantine.

use cordon_proto::{
    NodeKind,
    v1::{BrowseResponse, Node},
};

use super::pane::Pane;
use crate::{describe::Line, movement::move_within, text::decoded};

/// The most lines of a file that are shown.
const MAX_LINES: usize = 20_000;
/// A longer line is shown as several lines with the same number.
const MAX_LINE_BYTES: usize = 4096;

/// One directory or file of a quarantined workspace.
pub struct Browser {
    /// The path within the workspace: empty for its root, and otherwise like `/src/main.rs`.
    pub path: Vec<u8>,
    /// The entries, if the path is a directory.
    pub entries: Vec<Node>,
    /// The index of the selected entry.
    pub row: usize,
    /// The text to show, if the path is not a directory.
    pub content: Option<Pane>,
    /// Whether all of the directory or file is here, rather than only its start.
    pub is_complete: bool,
}

impl Browser {
    /// Shows what the daemon found at `path`. With `ascii`, other characters are spelled out.
    pub fn new(path: Vec<u8>, response: BrowseResponse, ascii: bool) -> Self {
        let lines = content_lines(&response.node.unwrap_or_default(), &response.content);
        let was_cut = lines.as_ref().is_some_and(|lines| lines.len() >= MAX_LINES);
        let content = lines.map(|lines| {
            let mut pane = Pane::empty(ascii);
            pane.extend(lines);
            pane
        });

        Self {
            path,
            entries: response.entries,
            row: 0,
            content,
            is_complete: response.next.is_none() && !was_cut,
        }
    }

    /// Selects the entry with this path, if the directory has one.
    pub fn select(&mut self, path: &[u8]) {
        let mut entries = self.entries.iter();
        if let Some(row) = entries.position(|entry| self.path_of(entry) == path) {
            self.row = row;
        }
    }

    /// Returns the path of the selected entry, or `None` in a file or an empty directory.
    pub fn selected_path(&self) -> Option<Vec<u8>> {
        Some(self.path_of(self.entries.get(self.row)?))
    }

    /// Returns the path of the directory above, or `None` at the workspace's root.
    pub fn parent_path(&self) -> Option<Vec<u8>> {
        let last_slash = self.path.iter().rposition(|&byte| byte == b'/')?;
        Some(self.path[..last_slash].into())
    }

    /// Moves the selection in a directory, or scrolls a file.
    pub fn scroll(&mut self, distance: isize) {
        self.row = move_within(self.row, distance, self.entries.len());
        if let Some(pane) = &mut self.content {
            pane.scroll(distance);
        }
    }

    fn path_of(&self, entry: &Node) -> Vec<u8> {
        [&self.path[..], b"/", &entry.name].concat()
    }
}

/// Returns the text to show for a node, or `None` for a directory.
fn content_lines(node: &Node, content: &[u8]) -> Option<Vec<Line>> {
    let warning = match node.node_kind() {
        NodeKind::Directory => return None,
        NodeKind::Link => format!("A link to {}. It is not followed.", decoded(&node.target)),
        NodeKind::Other => "A pipe, socket or device. It is not opened.".into(),
        NodeKind::File | NodeKind::Executable | NodeKind::Unknown(_) => {
            return Some(numbered_lines(content));
        }
    };
    Some(vec![Line::warning(warning)])
}

fn numbered_lines(content: &[u8]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (line, number) in content.split_inclusive(|&byte| byte == b'\n').zip(1..) {
        // An empty line keeps its line feed for now, or `chunks` would give no piece for it.
        let line = match line.strip_suffix(b"\n") {
            Some(text) if !text.is_empty() => text,
            _ => line,
        };
        for piece in line.chunks(MAX_LINE_BYTES) {
            let text = decoded(piece);
            lines.push(Line::plain(text.trim_end_matches('\n')).with_number(Some(number)));
            if lines.len() == MAX_LINES {
                return lines;
            }
        }
    }
    lines
}

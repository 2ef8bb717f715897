//! A read-only view of a kept workspace.

use cordon_proto::v1::{BrowseResponse, Node};

use crate::{
    describe::{Line, Tone},
    pane::Pane,
    row::stepped,
    text::decoded,
};

const MAX_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 4096;

pub struct Browser {
    pub path: Vec<u8>,
    /// Of a directory.
    pub entries: Vec<Node>,
    pub row: usize,
    /// Of anything else.
    pub content: Option<Pane>,
    pub is_whole: bool,
}

impl Browser {
    /// On the way up, the entry that was left is selected.
    pub fn new(path: Vec<u8>, found: BrowseResponse, before: Option<&Self>, ascii: bool) -> Self {
        let node = found.node.unwrap_or_default();
        let lines = match node.kind.as_str() {
            "directory" => None,
            "link" => Some(vec![Line::new(
                Tone::Caution,
                format!("! A link to {}. It is not followed.", decoded(&node.target)),
            )]),
            "other" => Some(vec![Line::new(
                Tone::Caution,
                "! A pipe, socket or device. It is not opened.",
            )]),
            _ => {
                let lines = found
                    .content
                    .split_inclusive(|&byte| byte == b'\n')
                    .zip(1..);
                let pieces = lines.flat_map(|(line, number)| {
                    line.strip_suffix(b"\n")
                        .filter(|line| !line.is_empty())
                        .unwrap_or(line)
                        .chunks(MAX_LINE_BYTES)
                        .map(move |piece| (piece, number))
                });
                let line = |(piece, number)| Line {
                    number: Some(number),
                    ..Line::new(Tone::Plain, decoded(piece).trim_end_matches('\n'))
                };
                Some(pieces.take(MAX_LINES).map(line).collect())
            }
        };
        let is_whole =
            found.next.is_none() && lines.as_ref().is_none_or(|lines| lines.len() < MAX_LINES);
        let content = lines.map(|lines| {
            let mut pane = Pane::default();
            pane.ascii = ascii;
            pane.extend(lines);
            pane
        });
        let row = found
            .entries
            .iter()
            .position(|entry| before.is_some_and(|before| before.path == below(&path, entry)));
        Self {
            path,
            entries: found.entries,
            row: row.unwrap_or(0),
            content,
            is_whole,
        }
    }

    pub fn selected(&self) -> Option<Vec<u8>> {
        Some(below(&self.path, self.entries.get(self.row)?))
    }

    pub fn parent(&self) -> Option<Vec<u8>> {
        Some(self.path[..self.path.iter().rposition(|&byte| byte == b'/')?].into())
    }

    pub fn step(&mut self, rows: isize) {
        self.row = stepped(self.row, rows, self.entries.len());
        self.content.iter_mut().for_each(|pane| pane.scroll(rows));
    }
}

fn below(path: &[u8], entry: &Node) -> Vec<u8> {
    [path, b"/", &entry.name].concat()
}

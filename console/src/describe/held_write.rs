//! Describes a write on a credential route that waits for the operator's answer.

use cordon_proto::v1::HeldWrite;

use super::line::{Line, Tone};
use crate::text::decoded;

/// A longer line of the body is shown as several lines.
const MAX_LINE_BYTES: usize = 4096;

/// Shows every part of the request that the worker chose: method, URL, headers and body.
pub(crate) fn held_write(held: &HeldWrite) -> Vec<Line> {
    let request_line = format!("{} {}", held.method, held.url);
    let mut lines = vec![Line::new(Tone::Caution, request_line)];
    for header in &held.headers {
        lines.push(Line::new(Tone::Quoted, header));
    }

    let body = held.body();
    lines.push(Line::plain(format!(
        "With the route's secret, and a body of {} bytes:",
        body.len()
    )));
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        for piece in line.chunks(MAX_LINE_BYTES) {
            let piece = piece.strip_suffix(b"\n").unwrap_or(piece);
            lines.push(Line::new(Tone::Quoted, decoded(piece)));
        }
    }
    lines
}

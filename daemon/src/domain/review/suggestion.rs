//! New code that a reviewer proposes in place of the lines of a finding.

use serde::{Deserialize, Serialize};

use crate::domain::text::{printable::printable, untrusted::Untrusted};

const MAX_BYTES: usize = 4 << 10;

/// A replacement for one line or for several. The last of them is the finding's own line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suggestion {
    /// The first line that is replaced, if there are several.
    pub start_line: Option<u32>,
    pub code: Untrusted,
}

impl Suggestion {
    /// Returns the suggestion, or `None` if it could not be posted just as the reviewer wrote it.
    ///
    /// A person applies it with one click, so it is never shortened or cleaned.
    pub fn new(code: &str, start_line: Option<u32>, line: u32) -> Option<Self> {
        let code = code.replace("\r\n", "\n");
        let code = code.strip_suffix('\n').unwrap_or(&code);
        let is_fit = !code.trim().is_empty() && code.len() <= MAX_BYTES && printable(code) == code;
        let is_in_order = start_line.is_none_or(|start| start <= line);

        (is_fit && is_in_order).then(|| Self {
            start_line: start_line.filter(|start| *start < line),
            code: code.into(),
        })
    }
}

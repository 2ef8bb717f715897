//! Makes outside text safe for a terminal, and fits it to a width.
//!
//! A character that could act in a terminal, or hide from a reader, is spelled out: an escape
//! becomes `^[`, and a right-to-left override becomes `<U+202E>`.

mod columns;
mod decoder;
mod escape;

pub use columns::{fit, pad, wrap};
pub use decoder::Decoder;
pub(crate) use escape::{ascii_only, visible_code};
pub use escape::{decoded, is_unsafe, visible, visible_lines};

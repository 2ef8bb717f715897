//! The servers that answer model calls. Each has a file here, and an arm in [`for_config`].

mod direct;
mod interface;

use direct::Direct;
pub use direct::list_models;
pub use interface::{Provider, ReplyBody};

use crate::config::{Api, Model};

/// Returns the provider that serves a configured model.
pub fn for_config(model: &Model) -> Box<dyn Provider> {
    match model.api {
        Api::Anthropic | Api::OpenAi => Box::new(Direct::new(model)),
    }
}

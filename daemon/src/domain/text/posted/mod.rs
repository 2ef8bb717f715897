//! Makes outside text safe to post, and changes only what would act in that place.
//!
//! The result mentions nobody, closes no other issue, loads no image and holds no HTML.
//! Every change is made before the plan is, so the gate shows the text as it will be read.

mod closing;
mod doubts;
mod edit;
mod forms;
mod markdown;
mod markup;
mod mentions;
mod outline;
mod plain_text;
mod quote;
mod reading;

pub use closing::Closing;
pub use forms::{
    code, description, inline, one_line, plain, quoted, whole_comment, whole_description,
};

#[cfg(test)]
mod tests;

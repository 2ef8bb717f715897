//! Recognises a project's languages, and suggests settings for each. Start at [`detect`].

mod detect;
mod javascript;
mod python;
mod reports;
mod settings;

#[cfg(test)]
mod tests;

pub use detect::detect;
pub use settings::Language;

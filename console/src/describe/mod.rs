//! Turns the API's messages into lines of text, for both the console and the command line.
//!
//! Every [`Line`] is safe to print to a terminal, whatever the message held.

mod audit;
mod blocks;
mod diff;
mod evidence;
mod files;
mod held_write;
mod line;
mod plan;
mod post;
mod preview;
mod proof;
mod quarantine;
mod question;
mod repos;
mod review;
mod status_line;
mod stop_all;
mod summary;
mod timeline;
mod units;

pub use audit::audit;
pub(crate) use audit::{audit_facts, by_actor};
pub(crate) use blocks::in_words;
pub(crate) use diff::DiffReader;
pub use diff::diff;
pub use evidence::evidence;
pub(crate) use evidence::evidence_preface;
pub(crate) use files::{callouts, diff_overview, file_list, files_in_brief, line_counts, size};
pub(crate) use held_write::held_write;
pub use line::{Line, Tone};
pub use plan::plan;
pub(crate) use plan::{action_headline, cautions};
pub(crate) use post::without_marker;
pub(crate) use preview::preview;
pub use quarantine::{entry, quarantine};
pub(crate) use question::{offered_answer, question_post};
pub use repos::{answer, repo};
pub(crate) use review::finding_heading;
pub use review::review;
pub(crate) use status_line::{short_status_line, status_line};
pub use stop_all::stop_report;
pub use summary::summary;
pub use units::dollars;
pub use units::{age, spend};
pub(crate) use units::{cost, short_count, time};

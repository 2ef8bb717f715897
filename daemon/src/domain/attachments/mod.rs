//! The files that people attach to a request, and which of them the worker gets.

mod access;
mod file;
mod links;

pub use access::Ownership;
pub use file::{
    Attachment, LeftOut, MAX_FILE_SIZE, MAX_FILES, MAX_TOTAL_SIZE, TIME_FOR_ALL, TIME_FOR_ONE,
    file_name,
};
pub use links::{Link, links_in};

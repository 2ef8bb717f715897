//! The manual says what the program does.

mod guides;
mod references;
mod schema;

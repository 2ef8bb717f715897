//! Tests that posted text arrives as it was written, and makes a forge do nothing.

mod examples;
mod harmless;
mod inert;

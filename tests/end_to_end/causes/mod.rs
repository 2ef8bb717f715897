//! A message names the real cause, and its advice works.

mod advice;
mod agents;
mod network;

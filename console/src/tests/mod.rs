//! Tests the console with no terminal and no daemon: events go in, and screens and orders come out.

mod deciding;
mod fake_daemon;
mod reading;
mod reworking;
mod rig;
mod samples;
mod screens;
mod triage;

//! The commands, each in a file of its own name.
//!
//! A file has the command's `Args`, whose doc comments are its `--help`, and a `run` function. To
//! add a command, add its file here and a variant to `Command` in `cli.rs`.

pub mod allow;
pub mod amend;
pub mod answer;
pub mod approve;
pub mod ask;
pub mod audit;
pub mod backup;
pub mod browse;
pub mod completions;
pub mod config;
pub mod daemon;
pub mod demo;
pub mod diff;
pub mod discard;
pub mod doctor;
pub mod edit;
pub mod events;
pub mod evidence;
pub mod export;
pub mod gc;
pub mod image;
pub mod init;
pub mod jobs;
pub mod kill;
pub mod logs;
pub mod man;
pub mod metrics;
pub mod pause;
pub mod poll;
pub mod propose;
pub mod rebase;
pub mod reload;
pub mod replan;
pub mod report;
pub mod repos;
pub mod restore;
pub mod retry;
pub mod shell;
pub mod show;
pub mod status;
pub mod stop_all;
pub mod submit;
pub mod wait;
pub mod why;

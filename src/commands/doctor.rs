//! `cordon doctor` tests the set-up, and prints each result as it comes.

use std::path::Path;

use anyhow::{Result, ensure};
use cordon_console::text::{visible, wrap};
use cordon_daemon::admin::{self, Check, Standing};
use serde_json::{Value, json};

use crate::{
    json,
    locations::Locations,
    output::{self, Format},
    signals,
};

const STANDING_WIDTH: usize = 6;
const NAME_WIDTH: usize = 26;
/// The column at which a check's text starts.
const INDENT: usize = STANDING_WIDTH + NAME_WIDTH;
/// The text is never wrapped narrower than this, however narrow the terminal is.
const MIN_TEXT_WIDTH: usize = 28;

/// Test your set-up, and say how to fix whatever is wrong
///
/// This tries the config, the container engine, the image, the forge and the model. It also starts
/// a real sandbox, to check that the sandbox is confined. It needs no daemon.
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:\n  cordon doctor\n  cordon doctor --drill")]
pub struct Args {
    /// Also practise an emergency stop and a rebuild on a throwaway run, and time them
    #[arg(long)]
    drill: bool,
    #[command(flatten)]
    format: Format,
}

/// Tests the set-up that the usual config file describes.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    examine(&locations.config(), args).await
}

/// Tests the set-up that `config` describes, and prints the results. It fails if any check fails.
pub async fn examine(config: &Path, args: Args) -> Result<()> {
    let mut checks: Vec<Check> = Vec::new();
    // A closed pipe must not end the checks early, because they have a sandbox to clean up.
    let mut printed = Ok(());
    let on_check = |check: Check| {
        if !args.format.json && printed.is_ok() {
            printed = print(&check, checks.last());
        }
        checks.push(check);
    };
    admin::doctor(config, args.drill, signals::stop()?, on_check).await;
    printed?;

    if args.format.json {
        output::json(&json::array(&checks, check_json))?;
    }

    let failed = checks
        .iter()
        .filter(|check| check.standing == Standing::Fail)
        .count();
    ensure!(
        failed == 0,
        "{failed} of {} checks failed\n\
         Each failure above says how to fix it.",
        checks.len()
    );
    Ok(())
}

fn check_json(check: &Check) -> Value {
    json!({
        "repos": check.repos,
        "check": check.name,
        "standing": check.standing.to_string(),
        "observed": check.observed,
        "remedy": check.remedy,
    })
}

/// Prints one check, under a heading if it is about other repositories than the previous check.
fn print(check: &Check, previous: Option<&Check>) -> Result<()> {
    if previous.is_some_and(|previous| previous.repos != check.repos) {
        output::blank_line()?;
        output::line(&check.repos)?;
    }

    let standing = if check.standing == Standing::Fail {
        "FAIL".into()
    } else {
        check.standing.to_string()
    };
    // Only the first row has the label.
    let mut label = format!("{standing:<STANDING_WIDTH$}{:<NAME_WIDTH$}", check.name);
    for row in text_rows(check) {
        output::line(format!("{label:<INDENT$}{row}"))?;
        label.clear();
    }
    Ok(())
}

/// Returns what a check observed and then its remedy, wrapped to fit beside the label.
fn text_rows(check: &Check) -> Vec<String> {
    let width = match output::columns() {
        Some(columns) => columns.saturating_sub(INDENT).max(MIN_TEXT_WIDTH),
        None => usize::MAX,
    };

    let mut lines: Vec<_> = check.observed.lines().map(visible).collect();
    if let Some(remedy) = &check.remedy {
        lines.push(visible(&format!("-> {remedy}")));
    }

    let mut rows = Vec::new();
    for line in &lines {
        let mut rest = line.as_str();
        loop {
            let row = wrap(rest, width);
            if row.is_empty() {
                break;
            }
            rows.push(row.to_owned());
            rest = &rest[row.len()..];
        }
    }
    rows
}

//! `cordon doctor` tests the set-up, and prints each result as it comes.

use std::path::Path;

use anyhow::{Result, ensure};
use cordon_console::text::{visible, wrap};
use cordon_daemon::admin::{self, Diagnosis, Extras, Grade, Update};
use serde_json::{Value, json};

use crate::{
    json,
    locations::Locations,
    output::{self, Format},
    progress, signals,
};

const GRADE_WIDTH: usize = 6;
const NAME_WIDTH: usize = 26;
/// The column at which a diagnosis's text starts.
const INDENT: usize = GRADE_WIDTH + NAME_WIDTH;
/// The text is never wrapped narrower than this, however narrow the terminal is.
const MIN_TEXT_WIDTH: usize = 28;

/// Test your set-up, and say how to fix whatever is wrong
///
/// This tries the config, the container engine, the image, the forge and the model. It also starts
/// a real sandbox, to check that the sandbox is confined. It needs no daemon.
#[derive(clap::Args, Default)]
#[command(
    after_help = "Examples:\n  cordon doctor\n  cordon doctor --checks\n  cordon doctor --drill"
)]
pub struct Args {
    /// Also run each repository's services, `setup` and `verify` on its base, with no model
    #[arg(long)]
    checks: bool,
    /// Also practise an emergency stop and a rebuild on a throwaway run, and time them
    #[arg(long)]
    drill: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    /// Returns the arguments of `cordon doctor --checks`.
    pub fn with_checks() -> Self {
        Self {
            checks: true,
            ..Self::default()
        }
    }
}

/// Tests the set-up that the usual config file describes.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    examine(&locations.config(), args).await
}

/// Tests the set-up that `config` describes, and prints the results. It fails if any result is bad.
pub async fn examine(config: &Path, args: Args) -> Result<()> {
    let mut diagnoses: Vec<Diagnosis> = Vec::new();
    // A closed pipe must not end the doctor early, because it has a sandbox to clean up.
    let mut printed = Ok(());
    let mut spinner = None;
    let on_update = |update| {
        drop(spinner.take());
        match update {
            Update::Began { repo, name } => {
                spinner = Some(progress::spinner(&format!("{repo}: {name}")));
            }
            Update::Found(diagnosis) => {
                if !args.format.json && printed.is_ok() {
                    printed = print(&diagnosis, diagnoses.last());
                }
                diagnoses.push(diagnosis);
            }
        }
    };
    let extras = Extras {
        drill: args.drill,
        checks: args.checks,
    };
    admin::doctor(config, extras, signals::stop()?, on_update).await;
    printed?;

    if args.format.json {
        output::json(&json::array(&diagnoses, diagnosis_json))?;
    }

    let failed = diagnoses
        .iter()
        .filter(|diagnosis| diagnosis.grade == Grade::Fail)
        .count();
    ensure!(
        failed == 0,
        "{failed} of {} checks failed\n\
         Each failure above says how to fix it.",
        diagnoses.len()
    );
    Ok(())
}

fn diagnosis_json(diagnosis: &Diagnosis) -> Value {
    json!({
        "repos": diagnosis.repos,
        "check": diagnosis.name,
        "standing": diagnosis.grade.to_string(),
        "observed": diagnosis.observed,
        "remedy": diagnosis.remedy,
    })
}

/// Prints one diagnosis, under a heading if it is about other repositories than the one before.
fn print(diagnosis: &Diagnosis, previous: Option<&Diagnosis>) -> Result<()> {
    if previous.is_some_and(|previous| previous.repos != diagnosis.repos) {
        output::blank_line()?;
        output::line(&diagnosis.repos)?;
    }

    let grade = if diagnosis.grade == Grade::Fail {
        "FAIL".into()
    } else {
        diagnosis.grade.to_string()
    };
    // Only the first row has the label.
    let mut label = format!("{grade:<GRADE_WIDTH$}{:<NAME_WIDTH$}", diagnosis.name);
    for row in text_rows(diagnosis) {
        output::line(format!("{label:<INDENT$}{row}"))?;
        label.clear();
    }
    Ok(())
}

/// Returns what a diagnosis observed and then its remedy, wrapped to fit beside the label.
fn text_rows(diagnosis: &Diagnosis) -> Vec<String> {
    let width = match output::columns() {
        Some(columns) => columns.saturating_sub(INDENT).max(MIN_TEXT_WIDTH),
        None => usize::MAX,
    };

    let mut lines: Vec<_> = diagnosis.observed.lines().map(visible).collect();
    if let Some(remedy) = &diagnosis.remedy {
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

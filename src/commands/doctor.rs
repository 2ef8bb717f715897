use std::path::Path;

use anyhow::{Result, ensure};
use cordon_console::text::{visible, wrap};
use cordon_daemon::admin::{self, Check, Standing};
use serde_json::{Value, json};

use crate::{
    output::{self, Format},
    places::Places,
    signals,
};

#[derive(clap::Args, Default)]
pub struct Args {
    /// Also rehearse stop-all and a rebuild, on a throwaway run, and time them
    #[arg(long)]
    drill: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, places: &Places) -> Result<()> {
    examine(&places.config(), args).await
}

pub async fn examine(config: &Path, Args { drill, format }: Args) -> Result<()> {
    let (mut checks, mut printed): (Vec<Check>, _) = (Vec::new(), Ok(()));
    admin::doctor(config, drill, signals::stop()?, |check| {
        if !format.json && printed.is_ok() {
            printed = print(&check, checks.last());
        }
        checks.push(check);
    })
    .await;
    printed?;
    if format.json {
        let one = |check: &Check| json!({ "repos": check.repos, "check": check.name, "standing": check.standing.to_string(), "observed": check.observed, "remedy": check.remedy });
        output::json(&checks.iter().map(one).collect::<Value>())?;
    }
    let failed = checks
        .iter()
        .filter(|check| check.standing == Standing::Fail)
        .count();
    ensure!(
        failed == 0,
        "{failed} of {} checks failed\nEach has its remedy above.",
        checks.len()
    );
    Ok(())
}

fn print(check: &Check, before: Option<&Check>) -> Result<()> {
    if before.is_some_and(|before| before.repos != check.repos) {
        output::line("")?;
        output::line(&check.repos)?;
    }
    let standing = if check.standing == Standing::Fail {
        "FAIL".into()
    } else {
        check.standing.to_string()
    };
    let width = output::columns().map_or(usize::MAX, |columns| columns.saturating_sub(32).max(28));
    let mut lead = format!("{standing:<6}{:<26}", check.name);
    for line in check
        .observed
        .lines()
        .map(String::from)
        .chain(check.remedy.iter().map(|remedy| format!("-> {remedy}")))
    {
        let line = visible(&line);
        let mut rest = &*line;
        while let row = wrap(rest, width)
            && !row.is_empty()
        {
            output::line(format!("{:<32}{row}", std::mem::take(&mut lead)))?;
            rest = &rest[row.len()..];
        }
    }
    Ok(())
}

//! Draws progress bars on standard error, if that is a terminal.

use std::{
    io::{self, Write},
    pin::pin,
    time::Duration,
};

use cordon_console::text::{Decoder, visible};
use cordon_proto::{Client, v1::GetStatusRequest};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tonic::Status;

const TICK: Duration = Duration::from_millis(200);

/// Awaits `work`, and meanwhile draws a bar whenever the daemon is cloning a repository.
pub async fn with_clone_bar<T>(client: Client, work: impl Future<Output = T>) -> T {
    let can_draw = !ProgressBar::no_length().is_hidden();
    if !can_draw {
        return work.await;
    }

    let mut work = pin!(work);
    tokio::select! {
        outcome = &mut work => outcome,
        // If the daemon has gone, `work` reports that.
        _ = draw_clones(client) => work.await,
    }
}

async fn draw_clones(mut client: Client) -> Result<(), Status> {
    let mut statuses = client.watch_status(GetStatusRequest {}).await?.into_inner();
    let mut shown = None;

    while let Some(status) = statuses.message().await? {
        let cloning = status
            .repos
            .into_iter()
            .find_map(|repo| Some((repo.name, repo.cloning?)));
        let Some((repo, progress)) = cloning else {
            shown = None;
            continue;
        };

        let bar = shown.get_or_insert_with(|| new_bar("{percent:>3}%"));
        bar.set_prefix(format!("Cloning {}", visible(&repo)));
        bar.set_message(visible(&progress.phase));
        bar.set_length(100);
        bar.set_position(progress.percent.into());
    }
    Ok(())
}

/// Shows that something has begun. A terminal also sees its time, until the result is dropped.
pub fn spinner(what: &str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if spinner.is_hidden() {
        writeln!(io::stderr(), "{} ...", visible(what)).ok();
        return spinner;
    }

    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
    spinner.set_style(style.expect("the template is valid"));
    spinner.set_message(visible(what));
    spinner.enable_steady_tick(TICK);
    spinner
}

/// Shows the output of an image's build.
///
/// A terminal gets a bar with the latest line. Anything else gets the output as it comes.
pub struct BuildProgress {
    bar: ProgressBar,
    decoder: Decoder,
    unprinted: String,
}

impl BuildProgress {
    /// Draws the bar, which stays on the screen until this value is dropped.
    pub fn start() -> Self {
        Self {
            bar: new_bar("{pos}/{len}").with_prefix("Building"),
            decoder: Decoder::default(),
            unprinted: String::new(),
        }
    }

    /// Takes the next piece of the engine's output, and updates the bar.
    pub fn push(&mut self, output: &str) {
        let text = self.decoder.push(output.as_bytes());
        self.unprinted += &text;

        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some((step, steps)) = parse_step(line) {
                self.bar.set_length(steps);
                self.bar.set_position(step);
            }
            self.bar.set_message(line.replace('\t', " "));
        }

        if self.bar.is_hidden() {
            self.print_output();
        }
    }

    /// Removes the bar, and prints the output that the bar stood for.
    pub fn print_output(&mut self) {
        self.bar.finish_and_clear();

        // The build is worth finishing, even if nobody can watch it.
        io::stderr().write_all(self.unprinted.as_bytes()).ok();
        self.unprinted.clear();
    }
}

/// Returns the number of a build step and the count of steps, if the line announces one.
///
/// Docker writes `Step 2/9 : …`, and Podman writes `[1/2] STEP 2/9: …`.
fn parse_step(line: &str) -> Option<(u64, u64)> {
    let rest = match line.strip_prefix("Step ") {
        Some(rest) => rest,
        None => line.split_once("STEP ")?.1,
    };
    let fraction = rest.split([' ', ':']).next()?;
    let (step, steps) = fraction.split_once('/')?;
    Some((step.parse().ok()?, steps.parse().ok()?))
}

/// Returns a bar that leaves the screen when it is dropped. `count` is the template of its number.
fn new_bar(count: &str) -> ProgressBar {
    let template = format!("{{prefix}} [{{bar:20}}] {count} {{elapsed}} {{wide_msg}}");
    let style = ProgressStyle::with_template(&template)
        .expect("the template is valid")
        .progress_chars("=> ");

    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(TICK);
    bar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_read_in_the_words_of_either_engine() {
        assert_eq!(parse_step("Step 2/17 : ARG STAGE"), Some((2, 17)));
        assert_eq!(parse_step("[1/2] STEP 3/6: USER 0"), Some((3, 6)));
        assert_eq!(parse_step("Step by step, 1/2 is done"), None);
    }
}

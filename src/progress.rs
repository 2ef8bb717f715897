//! Progress bars, on standard error if that is a terminal.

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

/// Shows the daemon's clones for as long as `work` takes.
pub async fn with_clones<T>(client: Client, work: impl Future<Output = T>) -> T {
    if ProgressBar::no_length().is_hidden() {
        return work.await;
    }
    let mut work = pin!(work);
    tokio::select! {
        outcome = &mut work => outcome,
        // If the daemon has gone, `work` says so.
        _ = show_clones(client) => work.await,
    }
}

async fn show_clones(mut client: Client) -> Result<(), Status> {
    let (mut statuses, mut shown) = (
        client.watch_status(GetStatusRequest {}).await?.into_inner(),
        None,
    );
    while let Some(status) = statuses.message().await? {
        match status
            .repos
            .into_iter()
            .find_map(|repo| Some((repo.name, repo.cloning?)))
        {
            Some((name, now)) => {
                let bar = shown.get_or_insert_with(|| bar("{percent:>3}%"));
                bar.set_prefix(format!("Cloning {}", visible(&name)));
                bar.set_message(visible(&now.phase));
                bar.set_length(100);
                bar.set_position(now.percent.into());
            }
            None => shown = None,
        }
    }
    Ok(())
}

/// A builder's output: as a bar with its latest line, or else as it comes.
pub struct Build {
    bar: ProgressBar,
    decoder: Decoder,
    unseen: String,
}

impl Build {
    pub fn start() -> Self {
        let bar = bar("{pos}/{len}").with_prefix("Building");
        Self {
            bar,
            decoder: Decoder::default(),
            unseen: String::new(),
        }
    }

    pub fn tell(&mut self, output: &str) {
        let text = self.decoder.push(output.as_bytes());
        self.unseen += &text;
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some((step, steps)) = step(line) {
                self.bar.set_length(steps);
                self.bar.set_position(step);
            }
            self.bar.set_message(line.replace('\t', " "));
        }
        if self.bar.is_hidden() {
            self.print();
        }
    }

    /// Prints the output that the bar stood for.
    pub fn print(&mut self) {
        self.bar.finish_and_clear();
        // The build is worth finishing, even if nobody can watch it.
        io::stderr()
            .write_all(std::mem::take(&mut self.unseen).as_bytes())
            .ok();
    }
}

/// Docker writes `Step 2/9 : …`, and Podman `[1/2] STEP 2/9: …`.
fn step(line: &str) -> Option<(u64, u64)> {
    let rest = line
        .strip_prefix("Step ")
        .or(line.split_once("STEP ").map(|(_, rest)| rest))?;
    let (step, steps) = rest.split([' ', ':']).next()?.split_once('/')?;
    Some((step.parse().ok()?, steps.parse().ok()?))
}

/// It leaves the screen when it is dropped.
fn bar(count: &str) -> ProgressBar {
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
        assert_eq!(step("Step 2/17 : ARG STAGE"), Some((2, 17)));
        assert_eq!(step("[1/2] STEP 3/6: USER 0"), Some((3, 6)));
        assert_eq!(step("Step by step, 1/2 is done"), None);
    }
}

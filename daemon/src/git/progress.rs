//! Reads how far a clone has come from what git prints meanwhile.

use std::{io, sync::LazyLock};

use regex::bytes::Regex;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::watch,
};

/// A line that has not ended after this many bytes is not a progress report.
const LONGEST_REPORT: usize = 200;

/// How far a clone has come. It holds none of the forge's own words, so it is safe to show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// What git is doing now.
    pub phase: Phase,
    /// How much of the phase is done. It is 0 if git gives no percentage.
    pub percent: u8,
}

/// A phase of a fetch, named by the first word of git's report.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Phase {
    /// Git has reported nothing yet.
    #[default]
    Connecting,
    Enumerating,
    Counting,
    Compressing,
    Receiving,
    Unpacking,
    Resolving,
    Checking,
}

/// Reads git's standard error to its end, and returns up to `limit` bytes of it.
///
/// If there is a `watcher`, progress reports are sent there and are left out of the result.
pub(super) async fn read_stderr(
    mut stderr: impl AsyncRead + Unpin,
    limit: usize,
    watcher: Option<&watch::Sender<Option<Progress>>>,
) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    let mut pending = Vec::new();
    loop {
        pending.reserve(4096);
        let has_ended = stderr.read_buf(&mut pending).await? == 0;
        let ready = if has_ended {
            pending.len()
        } else {
            ready_length(&pending)
        };

        for line in pending[..ready].split_inclusive(is_line_end) {
            if let Some(watcher) = watcher
                && let Some(progress) = parse_report(line)
            {
                watcher.send_replace(Some(progress));
            } else {
                let room = limit - kept.len();
                kept.extend(line.iter().take(room));
            }
        }
        pending.drain(..ready);

        if has_ended {
            return Ok(kept);
        }
    }
}

/// Returns how many bytes can be handled now. The rest may be the start of a report.
fn ready_length(pending: &[u8]) -> usize {
    let last_line_end = pending.iter().rposition(is_line_end);
    let whole_lines = last_line_end.map_or(0, |end| end + 1);
    if pending.len() - whole_lines > LONGEST_REPORT {
        pending.len()
    } else {
        whole_lines
    }
}

/// Git ends a report with a carriage return, so that the next one overwrites it.
fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Parses a line such as `Receiving objects:  44% (4/9)`. Returns `None` if it is not a report.
pub(super) fn parse_report(line: &[u8]) -> Option<Progress> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(?:remote: )?(\w+) (?:objects|deltas|connectivity): +(?:(\d{1,3})%|\d)")
            .expect("the pattern is valid")
    });

    let captures = REPORT.captures(line)?;
    let group = |index| str::from_utf8(captures.get(index)?.as_bytes()).ok();
    let percent: Option<u8> = group(2).and_then(|digits| digits.parse().ok());
    Some(Progress {
        phase: group(1)?.parse().ok()?,
        percent: percent.unwrap_or(0).min(100),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn reports_are_taken_out_of_the_complaint_wherever_a_read_ends() {
        let stderr = "remote: Enumerating objects: 9, done.\n\
                      Receiving objects:  11% (1/9)\r\
                      Receiving objects:  44% (4/9), 1 MiB | 1 MiB/s\r\
                      remote: Evil objects: 99%\n\
                      fatal: early EOF";
        let last_report = Progress {
            phase: Phase::Receiving,
            percent: 44,
        };

        for cut in 0..stderr.len() {
            let watcher = watch::Sender::new(None);
            let (start, rest) = stderr.as_bytes().split_at(cut);
            let kept = read_stderr(start.chain(rest), 1000, Some(&watcher))
                .await
                .unwrap();
            assert_eq!(
                str::from_utf8(&kept),
                Ok("remote: Evil objects: 99%\nfatal: early EOF")
            );
            assert_eq!(*watcher.borrow(), Some(last_report));
        }

        let unwatched = read_stderr(stderr.as_bytes(), 10, None).await.unwrap();
        assert_eq!(unwatched, b"remote: En");
    }
}

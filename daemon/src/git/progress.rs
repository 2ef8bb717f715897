//! How far a clone has come, by what git prints meanwhile.

use std::{io, sync::LazyLock};

use regex::bytes::Regex;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::watch,
};

/// A line that has not ended by then is no report.
const LONGEST_REPORT: usize = 200;

/// It has none of the forge's own words.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub phase: Phase,
    pub percent: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Phase {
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

/// Reads git's standard error to its end, and returns up to `limit` bytes of what is no report.
pub(super) async fn listen(
    mut stderr: impl AsyncRead + Unpin,
    limit: usize,
    watcher: Option<&watch::Sender<Option<Progress>>>,
) -> io::Result<Vec<u8>> {
    let (mut kept, mut pending) = (Vec::new(), Vec::new());
    loop {
        pending.reserve(4096);
        let has_ended = stderr.read_buf(&mut pending).await? == 0;
        let is_an_end = |byte: &u8| b"\r\n".contains(byte);
        let whole = pending.iter().rposition(is_an_end).map_or(0, |end| end + 1);
        let whole = if has_ended || pending.len() - whole > LONGEST_REPORT {
            pending.len()
        } else {
            whole
        };
        for line in pending[..whole].split_inclusive(is_an_end) {
            match watcher.and_then(|watcher| Some((watcher, report(line)?))) {
                Some((watcher, progress)) => drop(watcher.send_replace(Some(progress))),
                None => kept.extend(line.iter().take(limit - kept.len())),
            }
        }
        pending.drain(..whole);
        if has_ended {
            return Ok(kept);
        }
    }
}

pub(super) fn report(line: &[u8]) -> Option<Progress> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(?:remote: )?(\w+) (?:objects|deltas|connectivity): +(?:(\d{1,3})%|\d)")
            .expect("the pattern is valid")
    });
    let found = REPORT.captures(line)?;
    let part = |index| str::from_utf8(found.get(index)?.as_bytes()).ok();
    let percent = part(2)
        .and_then(|digits| digits.parse().ok())
        .unwrap_or(0u8);
    Some(Progress {
        phase: part(1)?.parse().ok()?,
        percent: percent.min(100),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn reports_are_taken_out_of_the_complaint_wherever_a_read_ends() {
        let stderr = "remote: Enumerating objects: 9, done.\nReceiving objects:  11% (1/9)\rReceiving objects:  44% (4/9), 1 MiB | 1 MiB/s\rremote: Evil objects: 99%\nfatal: early EOF";
        for cut in 0..stderr.len() {
            let (watcher, (start, rest)) =
                (watch::Sender::new(None), stderr.as_bytes().split_at(cut));
            let kept = listen(start.chain(rest), 1000, Some(&watcher))
                .await
                .unwrap();
            assert_eq!(
                str::from_utf8(&kept),
                Ok("remote: Evil objects: 99%\nfatal: early EOF")
            );
            assert_eq!(
                *watcher.borrow(),
                Some(Progress {
                    phase: Phase::Receiving,
                    percent: 44
                })
            );
        }
        assert_eq!(
            listen(stderr.as_bytes(), 10, None).await.unwrap(),
            b"remote: En"
        );
    }
}

//! Describes the result of stop-all.

use cordon_proto::v1::StopReport;

use super::{
    blocks::push_section,
    line::{Line, Tone},
};

/// Describes what stop-all killed, what it could not do, and which credentials are still live.
pub fn stop_report(report: &StopReport) -> Vec<Line> {
    let mut headline = format!("Stopped. Workers dead: {}.", report.workers);
    if !report.jobs.is_empty() {
        let jobs: Vec<_> = report.jobs.iter().map(ToString::to_string).collect();
        headline += &format!(" Jobs killed: {}.", jobs.join(", "));
    }

    let mut lines = vec![
        Line::new(Tone::Heading, headline),
        Line::plain("Nothing runs, polls or is published until `cordon resume`."),
    ];
    for failure in &report.failures {
        lines.push(Line::new(Tone::Bad, format!("! {failure}")));
    }

    let mut live = Vec::new();
    for credential in &report.credentials {
        live.push(Line::new(Tone::Caution, format!("- {}", credential.what)));
        live.push(Line::plain(format!("  {}", credential.to_revoke)));
    }
    let heading = if live.is_empty() {
        "No credential is live"
    } else {
        "Credentials that are still live"
    };
    push_section(&mut lines, heading, live);
    lines
}

//! The lines at the top and the bottom of every screen.

use ratatui::{
    Frame,
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
};

use crate::{
    commands::COMMANDS,
    describe,
    state::State,
    text::{fit, visible},
};

pub fn header(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let status = &state.status;
    let mut parts = vec![" Cordon ".bold().reversed()];
    parts.extend(state.lost.is_some().then(|| "DISCONNECTED".red().bold()));
    parts.extend(status.unconfined.then(|| "UNCONFINED".red().bold()));
    parts.extend(status.paused.then(|| "PAUSED".yellow().bold()));
    let waiting = Span::from(format!("{} for you", status.need_person));
    parts.push(if status.need_person > 0 { waiting.yellow().bold() } else { waiting });
    parts.push(format!("{}/{} running", status.running, status.workers).into());
    parts.push(format!("{} queued", status.queued).into());
    parts.extend(status.spend_today.iter().map(|spend| format!("today {}", describe::spend(spend)).into()));
    frame.render_widget(parts.into_iter().flat_map(|part| [part, "  ".into()]).collect::<Line<'_>>(), area);
}

/// The most pressing of: a lost daemon, the answer to a decision, a repository's trouble, and why the selected job is as it is.
pub fn notice(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let shown = |text: String| Span::from(fit(&visible(&text), area.width.into()));
    let mut troubles = state
        .status
        .repos
        .iter()
        .flat_map(|repo| repo.troubles.iter().map(move |trouble| (&repo.name, trouble)));
    let trouble = troubles.next().map(|(repo, trouble)| match troubles.count() {
        0 => format!("! {repo}: {trouble}"),
        more => format!("! (+{more} in `cordon status`) {repo}: {trouble}"),
    });
    let why = state.job().and_then(|job| {
        let denied =
            job.denied.first().filter(|_| job.is_under_way()).map(|to| format!("! It was denied {to}"));
        job.detail.clone().or(job.wait.as_ref().map(|wait| wait.cause.clone())).or(denied)
    });
    let line = match (&state.lost, &state.notice, trouble) {
        (Some(cause), ..) => shown(format!("! This is stale. Reconnecting: {cause}")).red(),
        (_, Some(Err(refusal)), _) => shown(format!("! {refusal}")).red(),
        (_, Some(Ok(done)), _) => shown(done.clone()).green(),
        (_, _, Some(trouble)) => shown(trouble).yellow(),
        _ => shown(why.unwrap_or_default()),
    };
    frame.render_widget(line, area);
}

pub fn hints(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let hints: Vec<_> = match (&state.dialog, state.help) {
        (Some(_), _) => vec![("tab", "choose"), ("enter", "confirm the choice"), ("esc", "cancel")],
        (None, true) => vec![("any key", "close")],
        (None, false) => {
            let offered =
                COMMANDS.iter().filter(|command| !command.hint.is_empty() && command.applies(state));
            offered.map(|command| (command.label, command.hint)).collect()
        }
    };
    let mut line = Line::default();
    for (key, what) in hints {
        if line.width() + key.len() + what.len() >= area.width.into() {
            break;
        }
        line.extend([key.bold().cyan(), format!(" {what}  ").into()]);
    }
    frame.render_widget(line, area);
}

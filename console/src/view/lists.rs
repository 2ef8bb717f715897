//! The inbox, all jobs, and the repositories.

use cordon_proto::v1::{Job, RepoStatus};
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::Stylize,
    text::{Line, Span, Text},
    widgets::{Paragraph, Wrap},
};
use unicode_width::UnicodeWidthStr;

use super::{age, cell, rows, style_of};
use crate::{
    describe,
    list::FILTERS,
    state::State,
    text::{pad, visible},
};

/// From this width on, there is room for a state and its reason.
const ROOMY: u16 = 110;
/// Below this width, the title needs the room more than the state does.
const CRAMPED: u16 = 76;

pub fn inbox(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let (jobs, selected) = (&state.inbox.rows.jobs, state.inbox.rows.row);
    if !state.inbox.loaded {
        return;
    }
    let waiting = jobs.iter().take_while(|job| job.needs_a_person()).count();
    let [lull, area] = Layout::vertical([
        Length(if waiting > 0 {
            0
        } else if jobs.is_empty() {
            area.height
        } else {
            3
        }),
        Fill(1),
    ])
    .areas(area);
    frame.render_widget(
        Paragraph::new(nothing_waits(state, jobs.is_empty())).wrap(Wrap { trim: false }),
        lull,
    );

    // Two rows are kept for each of the two headings.
    let size = usize::from(area.height.saturating_sub(3) / 2).max(1);
    let first = selected / size * size;
    let page = &jobs[first..jobs.len().min(first + size)];
    let columns = Columns::of(page, area.width, 0);
    let mut lines = Vec::new();
    for (job, index) in page.iter().zip(first..) {
        if index == first || index == waiting {
            let heading = if index < waiting {
                format!(
                    "Needs you ({})",
                    state.status.need_person.max(waiting as u32)
                )
            } else {
                format!("Running ({})", jobs.len() - waiting)
            };
            let place = (jobs.len() > size && index == first).then(|| {
                format!(
                    "  {} to {} of {}",
                    first + 1,
                    first + page.len(),
                    jobs.len()
                )
            });
            lines.extend((index > first).then(Line::default));
            lines.push(Line::from(vec![
                heading.bold(),
                place.unwrap_or_default().dim(),
            ]));
        }
        let mut line = columns.row(job, state);
        line.spans.insert(
            0,
            if index == selected {
                ">".cyan()
            } else {
                " ".into()
            },
        );
        lines.push(if index == selected { line.bold() } else { line });
        let mark = if job.reason.is_some() { "! " } else { "" };
        lines.push(
            cell(
                &format!("{}{mark}{}", " ".repeat(columns.id + 4), describe::why(job)),
                area.width,
            )
            .style(style_of(job))
            .into(),
        );
    }
    frame.render_widget(Text::from(lines), area);
}

fn nothing_waits(state: &State, in_full: bool) -> Text<'static> {
    let mut lines = vec![Line::default(), "Nothing needs you.".bold().into()];
    if in_full {
        lines.extend([Line::default(), "Watching".bold().into()]);
        lines.extend(state.status.repos.iter().map(|repo| {
            let setting = |key| {
                repo.policy
                    .iter()
                    .find(|setting| setting.key == key)
                    .map(|setting| setting.value.as_str())
            };
            let pulls = if setting("review").is_some_and(|review| review != "off") {
                " and pull requests"
            } else {
                ""
            };
            let what = setting("fix_label").map_or("work from `cordon submit`".into(), |label| {
                format!("issues labelled {label}{pulls}")
            });
            Line::from(visible(&format!(
                "  {}: {what}. Looked {}.",
                repo.name,
                polled(repo, state)
            )))
        }));
    }
    lines.into()
}

pub fn jobs(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let (all, jobs) = (&state.all, &state.all.rows.jobs);
    let narrowed = all.filter > 0 || !all.search.is_empty();
    let [filter, heading, area] =
        Layout::vertical([Length(narrowed.into()), Length(1), Fill(1)]).areas(area);
    let search = if all.search.is_empty() {
        String::new()
    } else {
        format!(", with \"{}\"", all.search)
    };
    frame.render_widget(
        cell(
            &format!("Showing: {}{search}", FILTERS[all.filter].0),
            filter.width,
        )
        .cyan(),
        filter,
    );
    if jobs.is_empty() {
        let text = if !all.loaded {
            "Loading…"
        } else if narrowed {
            "No job matches."
        } else {
            "No jobs yet. Label an issue, or use `cordon submit`."
        };
        return frame.render_widget(text, area);
    }
    let standing = |job: &Job| match job
        .reason
        .as_ref()
        .map(|reason| format!("! {reason}"))
        .or(job.outcome.clone())
    {
        _ if area.width < CRAMPED && job.needs_a_person() => if job.reason.is_some() {
            "! attention"
        } else {
            "for you"
        }
        .into(),
        Some(brief) if area.width < ROOMY => brief,
        _ => job.standing(),
    };
    let height = usize::from(area.height).max(1);
    let page = &jobs[all.rows.row / height * height..];
    let page = &page[..page.len().min(height)];
    let width = page
        .iter()
        .map(|job| standing(job).width())
        .fold("STATE".len(), usize::max)
        + 2;
    let columns = Columns::of(page, area.width, width);
    let Columns {
        id,
        kind,
        source,
        title,
    } = columns;
    frame.render_widget(
        format!(
            "  {:>id$}  {:width$}{:kind$}  {:source$}  {:title$}  AGE",
            "JOB", "STATE", "KIND", "FROM", "TITLE"
        )
        .dim(),
        heading,
    );
    rows(frame, area, jobs.len(), all.rows.row, |index| {
        let mut line = columns.row(&jobs[index], state);
        line.spans.insert(
            2,
            Span::styled(
                pad(&visible(&standing(&jobs[index])), width),
                style_of(&jobs[index]),
            ),
        );
        line
    });
}

pub fn audit(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let entries = &state.audit.entries;
    let width = entries
        .first()
        .map_or(0, |entry| entry.cursor.to_string().len())
        .max("SEQ".len());
    let [heading, area] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    frame.render_widget(
        format!(
            "  {:>width$}  {:14}  {:>5}  EVENT",
            "SEQ", "TIME (UTC)", "JOB"
        )
        .dim(),
        heading,
    );
    rows(frame, area, entries.len(), state.audit.row, |index| {
        let entry = &entries[index];
        let (time, job) = (
            describe::time(entry.at),
            entry.job.map(|job| job.to_string()).unwrap_or_default(),
        );
        let mut line = Line::from(format!(
            " {:>width$}  {:14.14}  {job:>5}  ",
            entry.cursor,
            &time[5..]
        ));
        line.push_span(visible(&entry.event.replace('_', " ")));
        line.extend(
            (entry.actor != "daemon").then(|| visible(&format!(" by {}", entry.actor)).yellow()),
        );
        let facts: Vec<_> = describe::facts(entry)
            .into_iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        line.push_span(
            cell(
                &format!("  {}", facts.join(" ")),
                usize::from(area.width).saturating_sub(line.width() + 1),
            )
            .dim(),
        );
        line
    });
}

pub fn repos(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let repos = &state.status.repos;
    let width = repos
        .iter()
        .map(|repo| repo.name.width())
        .fold("REPOSITORY".len(), usize::max)
        .min(usize::from(area.width) / 2);
    let [heading, area] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    frame.render_widget(
        format!("  {:width$}  {:13} STATE", "REPOSITORY", "LAST POLL").dim(),
        heading,
    );
    rows(frame, area, repos.len(), state.repo, |index| {
        let repo = &repos[index];
        let mut line = Line::from(format!(
            " {}  {:13} ",
            pad(&cell(&repo.name, width).content, width),
            polled(repo, state)
        ));
        line.push_span(if repo.troubles.is_empty() {
            "fine".green()
        } else {
            "! in trouble".red()
        });
        line.extend(repo.paused.then(|| ", PAUSED".yellow()));
        line.extend(
            (!repo.skipped.is_empty())
                .then(|| Span::from(format!(", {} not taken", repo.skipped.len()))),
        );
        line
    });
}

fn polled(repo: &RepoStatus, state: &State) -> String {
    repo.polled_at
        .map_or("not yet".into(), |at| format!("{} ago", age(at, state)))
}

#[derive(Clone, Copy)]
struct Columns {
    id: usize,
    kind: usize,
    source: usize,
    title: usize,
}

impl Columns {
    fn of(jobs: &[Job], width: u16, taken: usize) -> Self {
        let widest = |least: usize, text: fn(&Job) -> String| {
            jobs.iter()
                .map(|job| text(job).width())
                .fold(least, usize::max)
        };
        let (id, kind) = (widest(3, |job| job.id.to_string()), widest(4, Job::gist));
        let source = widest(4, Job::source).min(usize::from(width) / 4);
        Self {
            id,
            kind,
            source,
            title: usize::from(width).saturating_sub(id + kind + source + taken + 14),
        }
    }

    fn row(self, job: &Job, state: &State) -> Line<'static> {
        let column = |text: &str, width| pad(&cell(text, width).content, width + 2);
        let kind = Span::from(column(&job.gist(), self.kind));
        Line::from(vec![
            if state.marked.contains(&job.id) {
                "*".magenta().bold()
            } else {
                " ".into()
            },
            format!("{:>1$}  ", job.id, self.id).into(),
            match job.verdict.as_deref() {
                Some(_) if job.reason.is_some() => kind.yellow(),
                Some("pass") => kind.green(),
                Some(_) => kind.red(),
                None => kind,
            },
            column(&job.source(), self.source).into(),
            column(&job.title, self.title).into(),
            age(job.updated_at, state).dim(),
        ])
    }
}

//! One job, in tabs.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::{Line, Span, Text},
};

use super::{list::style_of, row};
use crate::{
    state::{OpenJob, Tab},
    text::{fit, visible},
};

pub fn draw(frame: &mut Frame<'_>, area: Rect, open: &OpenJob) {
    let [title, tabs, body] =
        Layout::vertical([Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    let mut line = Line::from(format!("Job {}  ", open.id).bold());
    if let Some(job) = open.job() {
        line.push_span(Span::styled(format!("{}  ", visible(&job.standing())), style_of(job.state())));
        let room = usize::from(area.width).saturating_sub(line.width());
        line.push_span(fit(&visible(&format!("{}: {}", job.source(), job.title)), room));
    }
    frame.render_widget(line, title);

    let names = Tab::of(open.job()).iter().copied().zip(1..).map(|(tab, key)| match tab == open.tab {
        true => format!("[{key} {tab:?}]").bold().cyan(),
        false => format!(" {key} {tab:?} ").into(),
    });
    frame.render_widget(names.collect::<Line<'_>>().underlined(), tabs);
    let pane = &open.panes[open.tab as usize];
    let position = match pane.position() {
        _ if pane.following => "following".into(),
        Some((last, all)) => format!("{last}/{all}"),
        None => String::new(),
    };
    frame.render_widget(Line::from(position).right_aligned(), tabs);

    let text: Text<'_> = match open.tab {
        _ if !pane.is_empty() => pane.shown().map(row).collect(),
        Tab::Log if open.detail.is_some() => "The worker has printed nothing.".dim().into(),
        Tab::Diff if open.detail.is_some() && open.diff_of.is_none() => {
            "There is a diff once a run has earned a plan.".dim().into()
        }
        _ => "Loading…".dim().into(),
    };
    frame.render_widget(text, body);
}

//! How each event changes the state. There is no I/O here.

mod keys;
mod overlays;
mod search;

use cordon_proto::v1::{Change, DaemonStatus, Job, JobDetail};

use crate::{
    areas::Areas,
    browser::Browser,
    describe,
    event::Event,
    open::{Page, Tab},
    overlay::Overlay,
    pane::Pane,
    request::Request,
    state::{Screen, State},
    terminal::Signal,
};

#[derive(Debug, PartialEq)]
pub enum Effect {
    Ask(Request),
    Tell(Signal),
    Quit,
}

impl From<Request> for Effect {
    fn from(request: Request) -> Self {
        Self::Ask(request)
    }
}

pub fn update(state: &mut State, event: Event) -> Vec<Effect> {
    let mut effects = Vec::new();
    match event {
        Event::Key(key) => effects.extend(keys::press(state, key)),
        Event::Paste(text) => overlays::paste(state, &text),
        Event::Resized(columns, rows) => state.size = (columns, rows),
        Event::Tick(now) => state.now = now,
        Event::Connected(jobs) => connect(state, jobs, &mut effects),
        Event::Lost(cause) => state.lost = Some(cause),
        Event::Status(status) => effects.extend(take_status(state, status)),
        Event::Changed(change) => take_change(state, *change, &mut effects),
        Event::Page(request, page) => state.all.take_page(&request, page),
        Event::Detail(detail) => take_detail(state, *detail),
        Event::Read(ticket, chunk) => {
            for Page { pane, feed } in state.open.iter_mut().flat_map(|open| &mut open.pages) {
                feed.iter_mut()
                    .for_each(|feed| feed.take(ticket, chunk.as_ref(), pane));
            }
        }
        Event::Found(source, offset) => search::found(state, &source, offset),
        Event::Browsed { job, path, found } => {
            if let Some(open) = state
                .open
                .as_mut()
                .filter(|open| (open.id, open.tab) == (job, Tab::Quarantine))
            {
                open.browser = Some(Browser::new(
                    path,
                    found,
                    open.browser.as_ref(),
                    state.look.ascii,
                ));
            }
        }
        Event::Audited(asked, page) => state.audit.take(asked, page),
        Event::Answer(title, lines) => {
            state.overlay.get_or_insert(Overlay::Text {
                title: title.into(),
                pane: Pane::of(lines),
            });
        }
        Event::Edited(job) => {
            state
                .overlay
                .take_if(|overlay| matches!(overlay, Overlay::Editor(_)));
            state.notice = Some(Ok(format!("Job {} has a new plan.", job.id)));
            if let Some(open) = state.open.as_mut().filter(|open| open.id == job.id) {
                (open.first_plan, open.tab) = (job.plan.map(|plan| plan.digest), Tab::Plan);
            }
        }
        Event::Notice(notice) => state.notice = Some(notice),
    }
    fit(state);
    effects.extend(fetch(state).into_iter().map(Effect::Ask));
    effects.extend(retitle(state));
    effects
}

fn connect(state: &mut State, jobs: Vec<Job>, effects: &mut Vec<Effect>) {
    if state.inbox.loaded && jobs.iter().any(|job| state.inbox.is_news(job)) {
        effects.push(Effect::Tell(Signal::Bell));
    }
    state.inbox.set(jobs);
    state.audit = Default::default();
    state.all.refresh();
    (state.lost, state.previewed) = (None, None);
    // It cannot be known what happened to its jobs meanwhile.
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        (dialog.stale, dialog.confirming) = (
            Some("The daemon was away. Cancel, and look again.".into()),
            false,
        );
    }
    if let Some(open) = &mut state.open {
        open.pages
            .iter_mut()
            .flat_map(|page| &mut page.feed)
            .for_each(|feed| feed.resume());
        effects.push(Request::Detail(open.id).into());
    }
}

/// A queued job's wait and a running job's spend change with the status, and have no audit entry.
fn take_status(state: &mut State, status: DaemonStatus) -> Option<Effect> {
    let holds = |status: &DaemonStatus| {
        let repos = status
            .repos
            .iter()
            .map(|repo| (repo.paused, repo.polled_at.is_some(), repo.troubles.clone()));
        (status.paused, status.stopped, repos.collect::<Vec<_>>())
    };
    let (held_differently, spent) = (
        holds(&status) != holds(&state.status),
        status.spend_today != state.status.spend_today,
    );
    if held_differently {
        state.all.refresh();
    }
    state.status = status;
    state.repo = state.repo.min(state.status.repos.len().saturating_sub(1));
    let open = state
        .open
        .as_ref()
        .filter(|open| (held_differently || spent) && open.job().is_some_and(Job::is_under_way))?;
    Some(Request::Detail(open.id).into())
}

fn take_change(state: &mut State, change: Change, effects: &mut Vec<Effect>) {
    change
        .entry
        .iter()
        .for_each(|entry| state.audit.note(entry));
    let (Some(entry), Some(mut job)) = (change.entry, change.job) else {
        return;
    };
    job.plan
        .iter_mut()
        .for_each(|plan| plan.actions = Vec::new());
    if state.inbox.is_news(&job) {
        effects.push(Effect::Tell(Signal::Bell));
    }
    state.inbox.take(&job);
    state.all.take(&job);
    let cause = format!("{} by {}", entry.event.replace('_', " "), entry.actor);
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        dialog.note_change(&job, &cause);
    }
    if let Some(open) = state.open.as_ref().filter(|open| open.id == job.id) {
        effects.push(Request::Detail(open.id).into());
        if entry.actor != "daemon" && state.notice.is_none() {
            state.notice = Some(Ok(format!("Job {} was {cause}.", job.id)));
        }
    }
}

fn take_detail(state: &mut State, detail: JobDetail) {
    let Some(job) = &detail.job else { return };
    // A change can arrive just before a dialog opens, and its detail just after.
    if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
        dialog.note_change(job, &job.standing());
    }
    match &mut state.open {
        Some(open) if open.id == job.id => {
            open.take(detail);
            if let Some(action) = open.pending.take() {
                keys::decide(state, action);
            }
        }
        None if state.previewed.is_some_and(|(id, _)| id == job.id) => {
            state.side.set(describe::preview(&detail, job))
        }
        _ => {}
    }
}

fn fit(state: &mut State) {
    if let Some(rows) = state.rows() {
        let listed: Vec<_> = rows
            .jobs
            .iter()
            .map(|job| job.id)
            .filter(|id| state.marked.contains(id))
            .collect();
        state.marked = listed.into_iter().collect();
    }
    let areas = Areas::of(state);
    let fit = |pane: &mut Pane, area: ratatui::layout::Rect| {
        pane.resize(area.width.into(), area.height.into())
    };
    fit(&mut state.side, areas.side);
    let entry = state
        .audit
        .selected()
        .filter(|_| state.is_on(Screen::Audit))
        .map(describe::audit);
    if let Some(lines) = state.selected_repo().map(describe::repo).or(entry) {
        state.side.set(lines);
    }
    if let Some(open) = &mut state.open {
        fit(&mut open.page_mut().pane, areas.main);
        open.browser
            .iter_mut()
            .flat_map(|browser| &mut browser.content)
            .for_each(|pane| fit(pane, areas.main));
    }
    match &mut state.overlay {
        Some(Overlay::Text { pane, .. }) => fit(pane, areas.overlay),
        Some(Overlay::Dialog(dialog)) => fit(&mut dialog.pane, areas.overlay),
        _ => {}
    }
}

/// What the screen lacks. Nothing is read for a tab until it is shown.
fn fetch(state: &mut State) -> Vec<Request> {
    if state.lost.is_some() {
        return Vec::new();
    }
    if let Some(open) = &mut state.open {
        let Page { pane, feed } = open.page_mut();
        return feed
            .iter_mut()
            .filter_map(|feed| feed.request(pane))
            .collect();
    }
    let mut requests = Vec::from_iter(
        (state.screen == Screen::Jobs)
            .then(|| state.all.request())
            .flatten(),
    );
    requests.extend(
        (state.screen == Screen::Audit)
            .then(|| state.audit.request())
            .flatten(),
    );
    let wanted = state
        .job()
        .filter(|_| !Areas::of(state).side.is_empty())
        .map(|job| (job.id, job.updated_at));
    let before = std::mem::replace(&mut state.previewed, wanted);
    if wanted != before {
        if state.rows().is_some() && before.map(|(id, _)| id) != wanted.map(|(id, _)| id) {
            state.side.clear();
        }
        requests.extend(wanted.map(|(id, _)| Request::Detail(id)));
    }
    requests
}

fn retitle(state: &mut State) -> Option<Effect> {
    let title = match state.status.need_person {
        _ if state.lost.is_some() => "Cordon (disconnected)".into(),
        0 => "Cordon".into(),
        count => format!("({count}) Cordon"),
    };
    (std::mem::replace(&mut state.title, title.clone()) != title)
        .then_some(Effect::Tell(Signal::Title(title)))
}

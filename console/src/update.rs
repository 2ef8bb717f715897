//! How each event changes the state. There is no I/O here.

use cordon_proto::v1::{Chunk, DaemonStatus, Decision, Job, JobDetail, State as JobState};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use jiff::Timestamp;

use crate::{
    commands::{self, Action},
    describe::{self, Line, Tone},
    dialog::{Answer, Dialog},
    link::Request,
    pane::Pane,
    state::{LogCursor, MAX_JOBS, OpenJob, State, Tab},
};

pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Resized(u16, u16),
    /// The whole list, after connecting and whenever it is read again.
    Listed(Vec<Job>),
    Lost(String),
    Status(DaemonStatus, Timestamp),
    Changed(Box<Job>),
    Detail(Box<JobDetail>),
    Log {
        job: u64,
        run: u32,
        chunk: Chunk,
    },
    Diff {
        plan: String,
        patch: Vec<u8>,
        whole: bool,
    },
    Notice(Result<String, String>),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Ask(Request),
    Quit,
}

pub fn update(state: &mut State, event: Event) -> Vec<Effect> {
    let mut requests = Vec::new();
    match event {
        Event::Key(key) => return press(state, key).into_iter().collect(),
        Event::Paste(text) => state.dialog.iter_mut().for_each(|dialog| dialog.paste(&text)),
        Event::Resized(columns, rows) => {
            state.size = (columns, rows);
            fit_panes(state);
        }
        Event::Listed(jobs) => {
            state.jobs = jobs;
            let reconnected = state.lost.take().is_some();
            if let Some(open) = &mut state.open {
                requests.push(Request::Detail(open.id));
                if reconnected {
                    open.diff_of = None;
                    requests.extend(follow_log(open));
                }
            }
        }
        Event::Lost(cause) => state.lost = Some(cause),
        Event::Status(status, now) => (state.status, state.now) = (status, now),
        Event::Changed(job) => {
            requests.extend(
                state.open.as_ref().filter(|open| open.id == job.id).map(|open| Request::Detail(open.id)),
            );
            match state.jobs.binary_search_by(|known| job.id.cmp(&known.id)) {
                Ok(row) => state.jobs[row] = *job,
                Err(row) => state.jobs.insert(row, *job),
            }
            state.jobs.truncate(MAX_JOBS as usize);
        }
        Event::Detail(detail) => requests = show_detail(state, *detail),
        Event::Log { job, run, chunk } => {
            if let Some(open) = state.open.as_mut().filter(|open| (open.id, open.log.run) == (job, run)) {
                show_log(open, &chunk);
            }
        }
        Event::Diff { plan, patch, whole } => {
            if let Some(open) = state.open.as_mut().filter(|open| open.diff_of == Some(plan)) {
                show_diff(open, &patch, whole);
            }
        }
        Event::Notice(notice) => state.notice = Some(notice),
    }
    if state.selected_row().is_none() {
        state.selected = state.jobs.first().map(|job| job.id);
    }
    requests.into_iter().map(Effect::Ask).collect()
}

fn press(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let control = key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    if control && key.code == KeyCode::Char('c') {
        return Some(Effect::Quit);
    }
    state.notice = None;
    if let Some(mut dialog) = state.dialog.take() {
        match dialog.press(key) {
            Answer::Undecided => state.dialog = Some(dialog),
            Answer::Cancelled => {}
            Answer::Confirmed(request) => return Some(Effect::Ask(request)),
        }
        return None;
    }
    if std::mem::take(&mut state.help) || control {
        return None;
    }

    let (action, place) = commands::lookup(state, key.code)?;
    let (forward, page) = (place % 2 == 1, state.page() as isize);
    let (direction, tabs) = (if forward { 1 } else { -1 }, Tab::of(state.job()));
    match (action, &mut state.open) {
        (Action::Quit, _) => return Some(Effect::Quit),
        (Action::Help, _) => state.help = true,
        (Action::Step, _) => scroll(state, direction),
        (Action::Page, _) => scroll(state, direction * page),
        (Action::Edge, _) => scroll(state, direction * isize::MAX),
        (Action::Back, _) => {
            state.open = None;
            return Some(Effect::Ask(Request::Close));
        }
        (Action::CycleTab, Some(open)) => {
            open.tab = tabs[(open.tab as isize + direction).rem_euclid(tabs.len() as isize) as usize];
        }
        (Action::ShowTab, Some(open)) => open.tab = *tabs.get(place)?,
        (Action::ShowTab, None) => return open(state, *tabs.get(place)?, None),
        (Action::JumpFile, Some(open)) => open.pane(Tab::Diff).jump(forward),
        (Action::Open, _) => {
            let job = state.job()?;
            let tab = match job.state() {
                _ if job.verdict.is_some() && job.reason.is_none() => Tab::Review,
                JobState::Preparing | JobState::Running => Tab::Log,
                JobState::AwaitingApproval => Tab::Diff,
                _ => Tab::Summary,
            };
            return open(state, tab, None);
        }
        // An approval is given with the plan on the screen.
        (Action::Decide(Decision::Approve), None) => return open(state, Tab::Plan, Some(Decision::Approve)),
        (Action::Decide(decision), _) => ask(state, decision),
        (Action::CycleTab | Action::JumpFile, None) => {}
    }
    None
}

fn scroll(state: &mut State, rows: isize) {
    match &mut state.open {
        Some(open) => open.pane(open.tab).scroll(rows),
        None => {
            let row = state.selected_row().unwrap_or(0).saturating_add_signed(rows);
            state.selected = state.jobs.get(row).or(state.jobs.last()).map(|job| job.id);
        }
    }
}

fn open(state: &mut State, tab: Tab, pending: Option<Decision>) -> Option<Effect> {
    let id = state.job()?.id;
    state.open = Some(OpenJob { pending, ..OpenJob::new(id, tab) });
    fit_panes(state);
    Some(Effect::Ask(Request::Detail(id)))
}

fn ask(state: &mut State, decision: Decision) {
    let detail = state.open.as_ref().and_then(|open| open.detail.as_ref());
    let job = state.job().filter(|job| job.decisions().any(|allowed| allowed == decision));
    state.dialog = job.map(|job| Dialog::new(decision, job, detail));
}

fn fit_panes(state: &mut State) {
    let (columns, height) = (usize::from(state.size.0), state.page());
    state.open.iter_mut().flat_map(|open| &mut open.panes).for_each(|pane| pane.resize(columns, height));
}

fn show_detail(state: &mut State, detail: JobDetail) -> Vec<Request> {
    let (columns, height) = (usize::from(state.size.0), state.page());
    let (Some(open), Some(job)) = (&mut state.open, &detail.job) else { return Vec::new() };
    if open.id != job.id {
        return Vec::new();
    }
    let mut requests = Vec::new();
    open.pane(Tab::Summary).set([describe::summary(&detail, job), describe::timeline(&detail)].concat());
    open.pane(Tab::Plan).set(describe::plan(&detail, job));
    open.pane(Tab::Review).set(describe::review(&detail, job));
    if open.log.run != job.run {
        open.log = LogCursor { run: job.run, ..LogCursor::default() };
        *open.pane(Tab::Log) = Pane::log();
        open.pane(Tab::Log).resize(columns, height);
        requests.extend(follow_log(open));
    }
    let plan = job.plan.as_ref().map(|plan| plan.digest.clone());
    if open.diff_of != plan {
        open.pane(Tab::Diff).set(Vec::new());
        requests.extend(plan.clone().map(Request::Diff));
        open.diff_of = plan;
    }
    open.detail = Some(detail);
    if let Some(decision) = open.pending.take() {
        ask(state, decision);
    }
    requests
}

fn follow_log(open: &OpenJob) -> Option<Request> {
    (open.log.run > 0).then_some(Request::Log { job: open.id, run: open.log.run, offset: open.log.offset })
}

fn show_log(open: &mut OpenJob, chunk: &Chunk) {
    match open.log.offset {
        // From a stream that has been replaced.
        Some(offset) if offset != chunk.offset => return,
        None if chunk.offset > 0 => {
            let notice = format!("[`cordon logs {}` has the {} bytes before this]\n", open.id, chunk.offset);
            open.pane(Tab::Log).append(&notice);
        }
        _ => {}
    }
    open.log.offset = Some(chunk.offset + chunk.data.len() as u64);
    let text = open.log.decoder.push(&chunk.data);
    open.pane(Tab::Log).append(&text);
}

fn show_diff(open: &mut OpenJob, patch: &[u8], whole: bool) {
    let cut = format!("! This diff is too long to show whole. Read it with `cordon diff {}`.", open.id);
    let cut = (!whole).then(|| Line::new(Tone::Caution, cut));
    let mut lines: Vec<Line> = cut.clone().into_iter().collect();
    lines.extend(open.detail.iter().flat_map(|detail| describe::files(&detail.files)));
    lines.extend(describe::diff(&String::from_utf8_lossy(patch)));
    lines.extend(cut);
    open.pane(Tab::Diff).set(lines);
}

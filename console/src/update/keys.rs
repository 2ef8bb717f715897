//! What each key does, when nothing is open over the screen.

use cordon_proto::v1::{Decision, Job, action::Write};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Effect, overlays, search};
use crate::{
    action::Action,
    areas::Areas,
    commands::{self, COMMANDS},
    describe::{self, Line, Tone},
    list::FILTERS,
    open::{OpenJob, Tab},
    overlay::{Choice, Dialog, Editor, Field, Overlay, Picker, Purpose},
    pane::Pane,
    request::{Order, Request},
    row::stepped,
    state::{Screen, State},
    terminal::Signal,
};

const SIDEWAYS: isize = 20;

pub fn press(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let control = key
        .modifiers
        .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    match key.code {
        KeyCode::Char('c') if control => return Some(Effect::Quit),
        KeyCode::Char('l') if control => return Some(Effect::Tell(Signal::Redraw)),
        _ => {}
    }
    state.notice = None;
    if let Some(overlay) = state.overlay.take() {
        return overlays::press(state, overlay, key);
    }
    let (action, place) = commands::lookup(state, key.code).filter(|_| !control)?;
    let (direction, page) = (
        if place % 2 == 1 { 1 } else { -1 },
        Areas::of(state).main.height.saturating_sub(1).max(1) as isize,
    );
    let prompt = |purpose, label| {
        Some(Overlay::Prompt {
            purpose,
            field: Field::new(label, "", false),
        })
    };
    match action {
        Action::Quit => return Some(Effect::Quit),
        Action::Open => return open(state),
        Action::Back => return back(state),
        Action::Decide(_) | Action::Answer(_) => return decide(state, action),
        Action::JumpHunk => return search::hunk(state, direction > 0),
        Action::NextMatch => return search::next(state, direction > 0),
        Action::Poll => {
            state.notice = Some(Ok("Polling…".into()));
            return Some(Request::Order(Order::Poll, None).into());
        }
        Action::Step => scroll(state, direction),
        Action::Page if state.selected_repo().is_some() => state
            .side
            .scroll(direction * Areas::of(state).side.height as isize),
        Action::Page => scroll(state, direction * page),
        Action::Edge => scroll(state, direction * isize::MAX),
        Action::Cycle | Action::Show => {
            show(state, (action == Action::Show).then_some(place), direction)
        }
        Action::Mark => {
            let id = state.job()?.id;
            if !state.marked.remove(&id) {
                state.marked.insert(id);
            }
            scroll(state, 1);
        }
        Action::Help => state.overlay = Some(help()),
        Action::Search if state.open.is_some() => {
            state.overlay = prompt(Purpose::SearchTab, "Search")
        }
        Action::Search => {
            show(state, Some(Screen::Jobs as usize), 0);
            state.overlay = prompt(Purpose::SearchJobs, "Search all jobs");
        }
        Action::Why => state.overlay = prompt(Purpose::Why, "Number of the issue or pull request"),
        Action::StopAll => state.overlay = Some(Overlay::Dialog(Dialog::stop_all())),
        Action::PauseQueue => {
            state.overlay = Some(Overlay::Dialog(Dialog::pause(None, !state.is_held())))
        }
        Action::PauseRepo => {
            let repo = state.selected_repo()?;
            state.overlay = Some(Overlay::Dialog(Dialog::pause(
                Some(repo.name.clone()),
                !repo.paused,
            )));
        }
        Action::Allow | Action::Copy | Action::Files | Action::Filter => {
            state.overlay = pick(state, action)
        }
        Action::NextStep => state.open.as_mut()?.next_step(),
        Action::Compare => state.open.as_mut()?.compare_attempts(),
        Action::Follow | Action::Wrap | Action::Shift | Action::JumpFile | Action::ChangeRun => {
            read(state.open.as_mut()?, action, direction)
        }
    }
    None
}

pub fn decide(state: &mut State, action: Action) -> Option<Effect> {
    state.overlay = match action {
        // These are given with the plan or the request on the screen.
        Action::Decide(Decision::Approve) | Action::Answer(_) if state.open.is_none() => {
            let tab = if matches!(action, Action::Answer(_)) {
                Tab::Summary
            } else {
                Tab::Plan
            };
            let open = OpenJob {
                pending: Some(action),
                ..OpenJob::new(state.job()?, tab, state.look.ascii)
            };
            return Some(Request::Detail(state.open.insert(open).id).into());
        }
        Action::Answer(send) => Dialog::answer(state.job()?, send).map(Overlay::Dialog),
        Action::Decide(Decision::Edit) => Editor::of(state.job()?).map(Overlay::Editor),
        Action::Decide(decision) => {
            Dialog::decide(decision, &state.targets(decision), state.open.as_ref())
                .map(Overlay::Dialog)
        }
        _ => None,
    };
    None
}

fn open(state: &mut State) -> Option<Effect> {
    if let Some(open) = &state.open {
        let path = open
            .browser
            .as_ref()
            .map_or(Some(Vec::new()), |browser| browser.selected())?;
        return Some(Request::Browse { job: open.id, path }.into());
    }
    if state.is_on(Screen::Audit) {
        let entry = state.audit.selected()?;
        state.overlay = Some(Overlay::Text {
            title: format!("Entry {}", entry.cursor),
            pane: Pane::of(describe::audit(entry)),
        });
        return None;
    }
    let job = state.job()?;
    let open = OpenJob::new(job, Tab::first_for(job), state.look.ascii);
    Some(Request::Detail(state.open.insert(open).id).into())
}

fn back(state: &mut State) -> Option<Effect> {
    match &mut state.open {
        Some(OpenJob {
            id,
            browser: browser @ Some(_),
            ..
        }) => match browser.as_ref()?.parent() {
            Some(path) => return Some(Request::Browse { job: *id, path }.into()),
            None => *browser = None,
        },
        Some(_) => {
            (state.open, state.sought, state.previewed) = Default::default();
            return Some(Request::Close.into());
        }
        None if !state.marked.is_empty() => state.marked.clear(),
        None => search::jobs(state, String::new()),
    }
    None
}

fn scroll(state: &mut State, rows: isize) {
    match (&mut state.open, state.screen) {
        (
            Some(OpenJob {
                browser: Some(browser),
                ..
            }),
            _,
        ) => browser.step(rows),
        (Some(open), _) => open.page_mut().scroll(rows),
        (None, Screen::Inbox) => state.inbox.rows.step(rows),
        (None, Screen::Jobs) => state.all.step(rows),
        (None, Screen::Audit) => state.audit.step(rows),
        (None, Screen::Repositories) => {
            state.repo = stepped(state.repo, rows, state.status.repos.len());
            state.side.clear();
        }
    }
}

/// Goes to the screen or tab with this index, or else to a neighbour.
fn show(state: &mut State, index: Option<usize>, direction: isize) {
    fn choose<T: Copy + PartialEq>(
        offered: &[T],
        current: T,
        wanted: Option<Option<&T>>,
        direction: isize,
    ) -> T {
        let here = offered
            .iter()
            .position(|each| *each == current)
            .unwrap_or(0) as isize;
        let neighbour = offered[(here + direction).rem_euclid(offered.len() as isize) as usize];
        wanted.map_or(neighbour, |wanted| {
            wanted
                .copied()
                .filter(|wanted| offered.contains(wanted))
                .unwrap_or(current)
        })
    }
    match &mut state.open {
        Some(open) => {
            open.tab = choose(
                &open.tabs(),
                open.tab,
                index.map(|index| Tab::ALL.get(index)),
                direction,
            );
            open.browser = None;
        }
        None => {
            state.screen = choose(
                &Screen::ALL,
                state.screen,
                index.map(|index| Screen::ALL.get(index)),
                direction,
            );
            (state.marked, state.previewed) = Default::default();
            state.side.clear();
        }
    }
}

fn read(open: &mut OpenJob, action: Action, direction: isize) {
    let page = open.page_mut();
    match action {
        Action::ChangeRun => open.change_run(direction),
        Action::Follow if page.pane.following => page.pane.following = false,
        Action::Follow => page.scroll(isize::MAX),
        Action::Wrap => {
            let (following, pane) = (page.pane.following, &mut page.pane);
            pane.unwrapped = pane.unwrapped.xor(Some(0));
            pane.show(pane.top());
            pane.following = following;
        }
        Action::Shift => {
            page.pane.unwrapped = page
                .pane
                .unwrapped
                .map(|hidden| hidden.saturating_add_signed(direction * SIDEWAYS))
        }
        _ => page.jump_to_file(direction),
    }
}

fn pick(state: &State, action: Action) -> Option<Overlay> {
    let plain = |text: &str| Line::new(Tone::Plain, text);
    let (title, items, row): (_, Vec<_>, _) = match action {
        Action::Filter => {
            let filters = FILTERS
                .iter()
                .enumerate()
                .map(|(index, (name, _))| (plain(name), Choice::Filter(index)));
            ("Show which jobs?", filters.collect(), state.all.filter)
        }
        Action::Files => {
            let page = state.open.as_ref()?.page();
            let feed = page.feed.as_ref()?;
            let files = describe::files(&feed.files)
                .into_iter()
                .zip(feed.files.iter().map(|file| Choice::File(file.offset)));
            (
                "Files",
                files.collect(),
                feed.current_file(&page.pane).unwrap_or(0),
            )
        }
        Action::Allow => match &state.job()?.denied[..] {
            [only] => return Some(Overlay::Dialog(Dialog::allow(state.job()?, only.clone()))),
            denied => (
                "Allow which destination?",
                denied
                    .iter()
                    .map(|to| (plain(to), Choice::Allow(to.clone())))
                    .collect(),
                0,
            ),
        },
        _ => {
            let item = |(name, text): (&str, String)| {
                (plain(&format!("{name:<10}{text}")), Choice::Copy(text))
            };
            (
                "Copy",
                to_copy(state, state.job()?).into_iter().map(item).collect(),
                0,
            )
        }
    };
    Some(Overlay::Picker(Picker { title, items, row }))
}

fn to_copy(state: &State, job: &Job) -> Vec<(&'static str, String)> {
    let detail = state.open.as_ref().and_then(|open| open.detail.as_ref());
    let mut items: Vec<_> = job.url.iter().map(|url| ("link", url.clone())).collect();
    let made = detail.into_iter().flat_map(|detail| &detail.published);
    items.extend(made.filter_map(|made| Some(("published", made[made.find("http")?..].into()))));
    if let Some(plan) = &job.plan {
        items.push(("plan", plan.digest.clone()));
        if let Some(Write::Push(push)) = plan
            .actions
            .first()
            .and_then(|action| action.write.as_ref())
        {
            items.push(("branch", push.branch.clone()));
        }
    }
    items.extend([
        ("commit", job.sha.clone()),
        ("command", format!("cordon show {}", job.id)),
    ]);
    items.extend(
        detail
            .and_then(|detail| detail.quarantine.clone())
            .map(|path| ("workspace", path)),
    );
    let line = state
        .open
        .as_ref()
        .and_then(|open| open.page().pane.lines().get(open.page().pane.hit?));
    items.extend(line.map(|line| ("match", line.text().into())));
    items
}

fn help() -> Overlay {
    let described = COMMANDS.iter().filter(|command| !command.help.is_empty());
    let lines = described.map(|command| Line {
        indent: 9,
        ..Line::new(Tone::Plain, format!("{:<9}{}", command.label, command.help))
    });
    Overlay::Text {
        title: "Keys".into(),
        pane: Pane::of(lines.collect()),
    }
}

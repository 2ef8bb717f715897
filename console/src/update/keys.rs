//! Handles a key: it goes to the open overlay, or else becomes an action.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{decisions, moving_on, navigation, overlays, pickers, reworking, search};
use crate::{
    action::Action,
    commands::{self, COMMANDS},
    describe::Line,
    effect::{Effect, Signal},
    event::Notice,
    movement::{Direction, TO_END, TO_START},
    request::{Order, Request},
    state::{
        Screen, State,
        overlay::{Overlay, PromptKind},
    },
};

/// How many characters one key moves a log sideways.
const SIDEWAYS_DISTANCE: isize = 20;

/// Handles a key press. Ctrl-C and Ctrl-L work everywhere, even in an overlay.
pub fn press(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let has_modifier = key
        .modifiers
        .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    match key.code {
        KeyCode::Char('c') if has_modifier => return Some(Effect::Quit),
        KeyCode::Char('l') if has_modifier => return Some(Signal::Redraw.into()),
        _ => {}
    }

    state.clear_notice();
    if state.overlay.is_some() {
        return overlays::press(state, key);
    }
    if has_modifier {
        return None;
    }

    let action = commands::action_for(state, key.code)?;
    perform(state, action)
}

fn perform(state: &mut State, action: Action) -> Option<Effect> {
    match action {
        Action::Help => state.overlay = Some(help()),
        Action::Quit => return Some(Effect::Quit),

        Action::Open => return navigation::open_selected(state),
        Action::NextJob => return moving_on::open_next(state),
        Action::Back => return navigation::go_back(state),
        Action::Cycle(direction) => navigation::show_neighbour(state, direction),
        Action::Show(number) => navigation::show_numbered(state, number),
        Action::MoveRow(direction) => navigation::scroll(state, direction.sign()),
        Action::MovePage(direction) => navigation::scroll_page(state, direction),
        Action::MoveToEdge(Direction::Backward) => navigation::scroll(state, TO_START),
        Action::MoveToEdge(Direction::Forward) => navigation::scroll(state, TO_END),

        Action::Decide(decision) => return decisions::decide(state, decision),
        Action::Answer { send } => return decisions::answer(state, send),
        Action::Allow => decisions::allow(state),
        Action::TakeAnswer => decisions::take_answer(state),
        Action::DropFile => state.overlay = reworking::drop_file(state),
        Action::DropHunk => state.overlay = reworking::drop_hunk(state),
        Action::ChangeFinding(change) => state.overlay = reworking::choose_finding(state, change),
        Action::Shell { amend } => {
            let job = state.current_job()?.id;
            return Some(Effect::Shell { job, amend });
        }
        Action::ToggleMark => decisions::toggle_mark(state),
        Action::ToggleQueuePause => decisions::toggle_queue_pause(state),
        Action::ToggleRepoPause => decisions::toggle_repo_pause(state),
        Action::StopAll => decisions::stop_all(state),
        Action::Poll => {
            state.notice = Some(Notice::Info("Polling…".into()));
            return Some(Request::Order(Order::Poll, None).into());
        }

        Action::Search => search::open_prompt(state),
        Action::NextMatch(direction) => return search::next_match(state, direction),
        Action::Filter if state.is_on(Screen::Inbox) => {
            state.overlay = Some(Overlay::Picker(pickers::inbox_filters(state)));
        }
        Action::Filter => state.overlay = Some(Overlay::Picker(pickers::filters(state))),
        Action::Sort => state.overlay = Some(Overlay::Picker(pickers::inbox_orders(state))),
        Action::NextGrouping => state.report.next_grouping(),
        Action::NextPeriod => state.report.next_period(),
        Action::Why => state.overlay = Some(Overlay::prompt(PromptKind::Why)),
        Action::Copy => state.overlay = pickers::things_to_copy(state).map(Overlay::Picker),

        Action::ListFiles => state.overlay = pickers::files(state).map(Overlay::Picker),
        Action::JumpToFile(direction) => {
            let content = state.open_job.as_mut()?.content_mut();
            content.jump_to_file(direction);
        }
        Action::JumpToHunk(direction) => return search::next_hunk(state, direction),
        Action::ToggleSinceLast => state.open_job.as_mut()?.toggle_since_last(),

        Action::ChangeRun(direction) => state.open_job.as_mut()?.change_run(direction),
        Action::NextStep => state.open_job.as_mut()?.next_step(),
        Action::ToggleFollow => state.open_job.as_mut()?.content_mut().toggle_follow(),
        Action::ToggleWrap => state.open_job.as_mut()?.content_mut().pane.toggle_wrap(),
        Action::MoveSideways(direction) => {
            let pane = &mut state.open_job.as_mut()?.content_mut().pane;
            pane.scroll_sideways(direction.sign() * SIDEWAYS_DISTANCE);
        }
    }
    None
}

fn help() -> Overlay {
    let mut lines = Vec::new();
    for command in COMMANDS {
        if let Some(help) = command.help {
            lines.push(Line::plain(format!("{:<9}{help}", command.label)).with_indent(9));
        }
    }
    Overlay::text("Keys", lines)
}

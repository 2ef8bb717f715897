//! The one table that the key handler, the hint bar and the help all read.

use cordon_proto::v1::Decision;
use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};

use crate::{
    action::Action,
    open::Tab,
    state::{Screen, State},
};

pub struct Command {
    pub action: Action,
    /// For a movement, backward and forward keys take turns.
    pub keys: &'static [KeyCode],
    pub label: &'static str,
    /// Empty if it is not in the hint bar.
    pub hint: &'static str,
    pub help: &'static str,
    pub applies: fn(&State) -> bool,
}

const fn command(
    action: Action,
    keys: &'static [KeyCode],
    [label, hint, help]: [&'static str; 3],
    applies: fn(&State) -> bool,
) -> Command {
    Command {
        action,
        keys,
        label,
        hint,
        help,
        applies,
    }
}

/// In the order of the hint bar, which drops the last ones if it must.
#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    command(Action::Help, &[Char('?')], ["?", "help", "Show these keys"], always),
    command(Action::Open, &[Enter], ["enter", "open", "Open the job, or an entry of a kept workspace"], can_open),
    command(Action::Open, &[Enter], ["enter", "browse", "Browse the workspace that is kept in quarantine"], can_browse),
    command(Action::Back, &[Esc], ["esc", "back", "Go back, or clear the marks and the search"], can_go_back),
    command(Action::Decide(Decision::Approve), &[Char('a')], ["a", "approve", "Approve the plan, and publish it"], |state| allows(state, Decision::Approve)),
    command(Action::Decide(Decision::Edit), &[Char('e')], ["e", "edit", "Edit the commit message and the pull request's text"], |state| state.open.is_some() && allows(state, Decision::Edit)),
    command(Action::Decide(Decision::Retry), &[Char('r')], ["r", "retry", "Run the job, or the marked ones, again, with a note"], |state| allows(state, Decision::Retry)),
    command(Action::Decide(Decision::Continue), &[Char('c')], ["c", "continue", "Retry, going on from the last attempt's changes"], |state| state.open.is_some() && allows(state, Decision::Continue)),
    command(Action::Decide(Decision::Replan), &[Char('m')], ["m", "replan", "Make the plan again under today's config, with no new run"], |state| allows(state, Decision::Replan)),
    command(Action::Decide(Decision::Discard), &[Char('d')], ["d", "discard", "Discard the job, or the marked ones"], |state| allows(state, Decision::Discard)),
    command(Action::Decide(Decision::Kill), &[Char('x')], ["x", "kill", "Kill the job and its worker"], |state| allows(state, Decision::Kill)),
    command(Action::Answer(true), &[Char('a')], ["a", "send", "Send a write that waits, once"], holds),
    command(Action::Answer(false), &[Char('d')], ["d", "deny", "Refuse a write that waits"], holds),
    command(Action::Allow, &[Char('A')], ["A", "allow", "Allow a destination that the job was denied"], |state| state.may_act() && state.job().is_some_and(|job| !job.denied.is_empty())),
    command(Action::Cycle, &[BackTab, KeyCode::Tab, Left, Right, Char('h'), Char('l')], ["tab", "switch", "Next screen or tab (also h, l and the arrows)"], always),
    command(Action::Show, &[Char('1'), Char('2'), Char('3'), Char('4'), Char('5'), Char('6'), Char('7')], ["1-7", "", "The screen or tab with that number"], always),
    command(Action::JumpFile, &[Char('['), Char(']')], ["[ ]", "file", "Previous or next file of a diff"], in_a_diff),
    command(Action::JumpHunk, &[Char('{'), Char('}')], ["{ }", "hunk", "Previous or next hunk"], in_a_diff),
    command(Action::Files, &[Char('f')], ["f", "files", "List a diff's files"], in_a_diff),
    command(Action::ChangeRun, &[Char('['), Char(']')], ["[ ]", "run", "The log or evidence of an earlier or later run"], has_runs),
    command(Action::Compare, &[Char('i')], ["i", "attempts", "Show what changed since the attempt before, or all"], |state| in_a_diff(state) && state.open.iter().flat_map(|open| &open.detail).any(|detail| detail.since_last.is_some())),
    command(Action::NextStep, &[Char('s')], ["s", "step", "The log or evidence of setup, the agent or verify"], |state| matches!(state.tab(), Some(Tab::Log | Tab::Evidence)) && state.open.iter().any(|open| open.steps().len() > 1)),
    command(Action::Follow, &[Char('f')], ["f", "follow", "Follow a log, or stop"], |state| matches!(state.tab(), Some(Tab::Log | Tab::Evidence))),
    command(Action::Wrap, &[Char('w')], ["w", "wrap", "Wrap a log's lines, or not"], |state| state.tab() == Some(Tab::Log)),
    command(Action::Shift, &[Char('<'), Char('>')], ["< >", "sideways", "Move a log that is not wrapped"], |state| state.open.as_ref().is_some_and(|open| open.page().pane.unwrapped.is_some())),
    command(Action::Search, &[Char('/')], ["/", "search", "Search the jobs, or the whole of a tab"], |state| state.rows().is_some() || state.tab().is_some()),
    command(Action::NextMatch, &[Char('N'), Char('n')], ["n N", "match", "Next or previous match"], |state| state.tab().is_some() && !state.sought.is_empty()),
    command(Action::Filter, &[Char('f')], ["f", "filter", "Show only the jobs in some states"], |state| state.is_on(Screen::Jobs)),
    command(Action::Mark, &[Char(' ')], ["space", "mark", "Mark a job, to retry or discard several"], |state| state.may_act() && state.rows().is_some() && state.job().is_some()),
    command(Action::Why, &[Char('w')], ["w", "why", "Ask why an issue or pull request was not taken"], |state| state.selected_repo().is_some()),
    command(Action::PauseRepo, &[Char('P')], ["P", "pause repo", "Pause the repository"], |state| state.may_act() && state.selected_repo().is_some_and(|repo| !repo.paused)),
    command(Action::PauseRepo, &[Char('P')], ["P", "resume repo", "Resume the repository"], |state| state.may_act() && state.selected_repo().is_some_and(|repo| repo.paused)),
    command(Action::PauseQueue, &[Char('p')], ["p", "pause", "Pause the whole queue"], |state| steers(state) && !state.is_held()),
    command(Action::PauseQueue, &[Char('p')], ["p", "resume", "Resume the whole queue"], |state| steers(state) && state.is_held()),
    command(Action::Poll, &[Char('R')], ["R", "poll", "Poll now"], steers),
    command(Action::StopAll, &[Char('!')], ["!", "stop all", "Kill every run, revoke tokens, and hold all"], State::may_act),
    command(Action::Copy, &[Char('y')], ["y", "copy", "Copy a link, a digest or a command"], |state| state.job().is_some()),
    command(Action::Quit, &[Char('q')], ["q", "quit", "Quit. Runs go on"], always),
    command(Action::Step, &[Char('k'), Char('j'), Up, Down], ["j k", "move", "Down or up (also the arrows)"], always),
    command(Action::Page, &[PageUp, PageDown, Char('b'), Char(' ')], ["space b", "page", "A page down or up (also the page keys)"], |state| state.rows().is_none()),
    command(Action::Page, &[PageUp, PageDown], ["", "", ""], always),
    command(Action::Edge, &[Char('g'), Char('G'), Home, End], ["g G", "", "Top or end"], always),
];

/// The action for a key, and the key's place among the action's keys.
pub fn lookup(state: &State, key: KeyCode) -> Option<(Action, usize)> {
    let mut available = COMMANDS.iter().filter(|command| (command.applies)(state));
    available.find_map(|command| {
        Some((
            command.action,
            command.keys.iter().position(|known| *known == key)?,
        ))
    })
}

fn always(_: &State) -> bool {
    true
}

fn allows(state: &State, decision: Decision) -> bool {
    state.may_act()
        && state
            .targets(decision)
            .iter()
            .any(|job| job.allows(decision))
}

fn holds(state: &State) -> bool {
    state.may_act() && state.job().is_some_and(|job| !job.held.is_empty())
}

fn steers(state: &State) -> bool {
    state.may_act() && state.open.is_none()
}

fn can_open(state: &State) -> bool {
    state.open.as_ref().map_or(
        state.job().is_some() || state.screen == Screen::Audit,
        |open| {
            open.browser
                .as_ref()
                .is_some_and(|browser| browser.selected().is_some())
        },
    )
}

fn can_browse(state: &State) -> bool {
    state.tab() == Some(Tab::Quarantine) && state.job().is_some_and(|job| job.quarantined)
}

fn can_go_back(state: &State) -> bool {
    state.open.is_some()
        || !state.marked.is_empty()
        || state.is_on(Screen::Jobs) && !state.all.search.is_empty()
}

fn in_a_diff(state: &State) -> bool {
    state.tab() == Some(Tab::Diff) && state.job().is_some_and(|job| job.plan.is_some())
}

fn has_runs(state: &State) -> bool {
    matches!(state.tab(), Some(Tab::Log | Tab::Evidence))
        && state.job().is_some_and(|job| job.run > 1)
}

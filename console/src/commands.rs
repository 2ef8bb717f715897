//! The one table that the key handler, the hint bar and the help all read.

use cordon_proto::v1::Decision;
use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};

use crate::state::{State, Tab};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Open,
    Back,
    Decide(Decision),
    /// These take their direction or number from the key's place in `keys`.
    Step,
    Page,
    Edge,
    CycleTab,
    ShowTab,
    JumpFile,
    Help,
    Quit,
}

pub struct Command {
    pub action: Action,
    /// For a movement, backward and forward keys take turns.
    pub keys: &'static [KeyCode],
    pub label: &'static str,
    /// Empty if it is not in the hint bar.
    pub hint: &'static str,
    pub help: &'static str,
}

const fn command(
    action: Action,
    keys: &'static [KeyCode],
    label: &'static str,
    hint: &'static str,
    help: &'static str,
) -> Command {
    Command { action, keys, label, hint, help }
}

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    command(Action::Help, &[Char('?')], "?", "help", "Show these keys"),
    command(Action::Open, &[Enter], "enter", "open", "Open the job"),
    command(Action::Decide(Decision::Approve), &[Char('a')], "a", "approve", "Approve the plan, and publish it"),
    command(Action::Decide(Decision::Retry), &[Char('r')], "r", "retry", "Run the job again, with a note"),
    command(Action::Decide(Decision::Discard), &[Char('d')], "d", "discard", "Discard the job"),
    command(Action::Decide(Decision::Kill), &[Char('x')], "x", "kill", "Kill the job and its worker"),
    command(Action::Back, &[Esc], "esc", "back", "Go back to the list"),
    command(Action::CycleTab, &[BackTab, KeyCode::Tab, Left, Right, Char('h'), Char('l')], "tab", "next tab", "Change tab (also h, l and the arrows)"),
    command(Action::ShowTab, &[Char('1'), Char('2'), Char('3'), Char('4'), Char('5')], "1-5", "", "Summary, log, diff, plan or review"),
    command(Action::JumpFile, &[Char('['), Char(']')], "[ ]", "file", "Previous or next file of the diff"),
    command(Action::Step, &[Char('k'), Char('j'), Up, Down], "j k", "move", "Down or up (also the arrows)"),
    command(Action::Page, &[PageUp, PageDown, Char('b'), Char(' ')], "space b", "", "A page down or up"),
    command(Action::Edge, &[Char('g'), Char('G'), Home, End], "g G", "", "Top or end. At its end, a log follows"),
    command(Action::Quit, &[Char('q')], "q", "quit", "Quit. Runs go on"),
];

impl Command {
    pub fn applies(&self, state: &State) -> bool {
        let tab = state.open.as_ref().map(|open| open.tab);
        match self.action {
            Action::Open => tab.is_none() && state.job().is_some(),
            Action::Back | Action::CycleTab => tab.is_some(),
            Action::JumpFile => tab == Some(Tab::Diff),
            Action::Decide(decision) => {
                state.lost.is_none()
                    && state.job().is_some_and(|job| job.decisions().any(|allowed| allowed == decision))
            }
            Action::ShowTab | Action::Step | Action::Page | Action::Edge | Action::Help | Action::Quit => {
                true
            }
        }
    }
}

/// The action for a key, and the key's place among the action's keys.
pub fn lookup(state: &State, key: KeyCode) -> Option<(Action, usize)> {
    let mut available = COMMANDS.iter().filter(|command| command.applies(state));
    available.find_map(|command| Some((command.action, command.keys.iter().position(|known| *known == key)?)))
}

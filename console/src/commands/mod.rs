//! The one table of keys. The key handler, the hint bar and the help all read it.

mod conditions;

use cordon_proto::v1::Decision;
use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
};

use crate::{
    action::{Action, FindingChange},
    movement::Direction::{Backward, Forward},
    state::State,
};

/// One or more keys that the hint bar and the help present together.
pub struct Command {
    /// Each key, with the action that it stands for.
    pub keys: &'static [(KeyCode, Action)],
    /// The keys, as the hint bar and the help name them.
    pub label: &'static str,
    /// A word or two for the hint bar. `None` leaves the command out of it.
    pub hint: Option<&'static str>,
    /// A sentence for the help. `None` leaves the command out of it.
    pub help: Option<&'static str>,
    /// Returns whether the keys work in this state.
    pub applies: fn(&State) -> bool,
}

/// Returns the action for a key, from the first command that has the key and applies.
pub fn action_for(state: &State, pressed: KeyCode) -> Option<Action> {
    available(state)
        .flat_map(|command| command.keys)
        .find(|(key, _)| *key == pressed)
        .map(|(_, action)| *action)
}

/// Returns the commands that work in this state, in the table's order.
pub fn available(state: &State) -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().filter(|command| (command.applies)(state))
}

/// Every command, in the order of the hint bar. A narrow hint bar drops the last ones.
pub const COMMANDS: &[Command] = &[
    Command {
        keys: &[(Char('?'), Action::Help)],
        label: "?",
        hint: Some("help"),
        help: Some("Show these keys"),
        applies: conditions::always,
    },
    Command {
        keys: &[(Enter, Action::Open)],
        label: "enter",
        hint: Some("open"),
        help: Some("Open the job, or an entry of a kept workspace"),
        applies: conditions::can_open,
    },
    Command {
        keys: &[(Enter, Action::Open)],
        label: "enter",
        hint: Some("browse"),
        help: Some("Browse the workspace that is kept in quarantine"),
        applies: conditions::can_browse,
    },
    Command {
        keys: &[(Esc, Action::Back)],
        label: "esc",
        hint: Some("back"),
        help: Some("Go back, or clear the marks and the search"),
        applies: conditions::can_go_back,
    },
    Command {
        keys: &[(Char('a'), Action::Decide(Decision::Approve))],
        label: "a",
        hint: Some("approve"),
        help: Some("Approve the plan, or the marked ones, and publish"),
        applies: conditions::can_approve,
    },
    Command {
        keys: &[(Char('Q'), Action::Decide(Decision::Ask))],
        label: "Q",
        hint: Some("post question"),
        help: Some("Post the worker's question on the forge"),
        applies: conditions::can_ask,
    },
    Command {
        keys: &[(Char('v'), Action::TakeAnswer)],
        label: "v",
        hint: Some("take answer"),
        help: Some("Go on with the answer of somebody without write access"),
        applies: conditions::can_take_an_answer,
    },
    Command {
        keys: &[(Char('u'), Action::Decide(Decision::Propose))],
        label: "u",
        hint: Some("propose"),
        help: Some("Make a plan of unfinished work"),
        applies: conditions::can_propose,
    },
    Command {
        keys: &[(Char('e'), Action::Decide(Decision::Edit))],
        label: "e",
        hint: Some("edit"),
        help: Some("Edit the text that the plan publishes"),
        applies: conditions::can_edit,
    },
    Command {
        keys: &[(Char('r'), Action::Decide(Decision::Retry))],
        label: "r",
        hint: Some("retry"),
        help: Some("Run the job, or the marked ones, again, with a note"),
        applies: conditions::can_retry,
    },
    Command {
        keys: &[(Char('c'), Action::Decide(Decision::Continue))],
        label: "c",
        hint: Some("continue"),
        help: Some("Retry, going on from the last attempt's changes"),
        applies: conditions::can_continue,
    },
    Command {
        keys: &[(Char('m'), Action::Decide(Decision::Replan))],
        label: "m",
        hint: Some("replan"),
        help: Some("Make the plan again under today's config, with no new run"),
        applies: conditions::can_replan,
    },
    Command {
        keys: &[(Char('d'), Action::Decide(Decision::Discard))],
        label: "d",
        hint: Some("discard"),
        help: Some("Discard the job, or the marked ones"),
        applies: conditions::can_discard,
    },
    Command {
        keys: &[(Char('J'), Action::NextJob)],
        label: "J",
        hint: Some("next job"),
        help: Some("Open the next job that waits for you"),
        applies: conditions::has_a_next_job,
    },
    Command {
        keys: &[(Char('B'), Action::Decide(Decision::Rebase))],
        label: "B",
        hint: Some("rebase"),
        help: Some("Bring a change or its pull request up to date"),
        applies: conditions::can_rebase,
    },
    Command {
        keys: &[(Char('D'), Action::DropFile)],
        label: "D",
        hint: Some("drop file"),
        help: Some("Drop the file at the cursor of a diff"),
        applies: conditions::can_drop_from_diff,
    },
    Command {
        keys: &[(Char('X'), Action::DropHunk)],
        label: "X",
        hint: Some("drop hunk"),
        help: Some("Drop the hunk at the cursor of a diff"),
        applies: conditions::can_drop_from_diff,
    },
    Command {
        keys: &[(Char('D'), Action::ChangeFinding(FindingChange::Drop))],
        label: "D",
        hint: Some("drop finding"),
        help: Some("Drop a finding of a review"),
        applies: conditions::can_change_findings,
    },
    Command {
        keys: &[(Char('E'), Action::ChangeFinding(FindingChange::Reword))],
        label: "E",
        hint: Some("reword finding"),
        help: Some("Reword a finding of a review"),
        applies: conditions::can_change_findings,
    },
    Command {
        keys: &[(Char('x'), Action::Decide(Decision::Kill))],
        label: "x",
        hint: Some("kill"),
        help: Some("Kill the job and its worker"),
        applies: conditions::can_kill,
    },
    Command {
        keys: &[(Char('a'), Action::Answer { send: true })],
        label: "a",
        hint: Some("send"),
        help: Some("Send a write that waits, once"),
        applies: conditions::can_answer,
    },
    Command {
        keys: &[(Char('d'), Action::Answer { send: false })],
        label: "d",
        hint: Some("deny"),
        help: Some("Refuse a write that waits"),
        applies: conditions::can_answer,
    },
    Command {
        keys: &[(Char('A'), Action::Allow)],
        label: "A",
        hint: Some("allow"),
        help: Some("Allow a destination that the job was denied"),
        applies: conditions::can_allow,
    },
    Command {
        keys: &[
            (BackTab, Action::Cycle(Backward)),
            (Tab, Action::Cycle(Forward)),
            (Left, Action::Cycle(Backward)),
            (Right, Action::Cycle(Forward)),
            (Char('h'), Action::Cycle(Backward)),
            (Char('l'), Action::Cycle(Forward)),
        ],
        label: "tab",
        hint: Some("switch"),
        help: Some("Next screen or tab (also h, l and the arrows)"),
        applies: conditions::always,
    },
    Command {
        keys: &[
            (Char('1'), Action::Show(1)),
            (Char('2'), Action::Show(2)),
            (Char('3'), Action::Show(3)),
            (Char('4'), Action::Show(4)),
            (Char('5'), Action::Show(5)),
            (Char('6'), Action::Show(6)),
            (Char('7'), Action::Show(7)),
        ],
        label: "1-7",
        hint: None,
        help: Some("The screen or tab with that number"),
        applies: conditions::always,
    },
    Command {
        keys: &[
            (Char('['), Action::JumpToFile(Backward)),
            (Char(']'), Action::JumpToFile(Forward)),
        ],
        label: "[ ]",
        hint: Some("file"),
        help: Some("Previous or next file of a diff"),
        applies: conditions::shows_a_diff,
    },
    Command {
        keys: &[
            (Char('{'), Action::JumpToHunk(Backward)),
            (Char('}'), Action::JumpToHunk(Forward)),
        ],
        label: "{ }",
        hint: Some("hunk"),
        help: Some("Previous or next hunk"),
        applies: conditions::shows_a_diff,
    },
    Command {
        keys: &[(Char('f'), Action::ListFiles)],
        label: "f",
        hint: Some("files"),
        help: Some("List a diff's files"),
        applies: conditions::shows_a_diff,
    },
    Command {
        keys: &[
            (Char('['), Action::ChangeRun(Backward)),
            (Char(']'), Action::ChangeRun(Forward)),
        ],
        label: "[ ]",
        hint: Some("run"),
        help: Some("The log or evidence of an earlier or later run"),
        applies: conditions::can_change_run,
    },
    Command {
        keys: &[(Char('i'), Action::ToggleSinceLast)],
        label: "i",
        hint: Some("attempts"),
        help: Some("Show what changed since the attempt before, or all"),
        applies: conditions::can_compare_attempts,
    },
    Command {
        keys: &[(Char('s'), Action::NextStep)],
        label: "s",
        hint: Some("step"),
        help: Some("The log or evidence of the next step, or of a service"),
        applies: conditions::can_change_step,
    },
    Command {
        keys: &[(Char('f'), Action::ToggleFollow)],
        label: "f",
        hint: Some("follow"),
        help: Some("Follow a log, or stop"),
        applies: conditions::shows_a_log_or_evidence,
    },
    Command {
        keys: &[(Char('w'), Action::ToggleWrap)],
        label: "w",
        hint: Some("wrap"),
        help: Some("Wrap a log's lines, or not"),
        applies: conditions::shows_a_log,
    },
    Command {
        keys: &[
            (Char('<'), Action::MoveSideways(Backward)),
            (Char('>'), Action::MoveSideways(Forward)),
        ],
        label: "< >",
        hint: Some("sideways"),
        help: Some("Move a log that is not wrapped"),
        applies: conditions::is_unwrapped,
    },
    Command {
        keys: &[(Char('/'), Action::Search)],
        label: "/",
        hint: Some("search"),
        help: Some("Search the jobs, or the whole of a tab"),
        applies: conditions::can_search,
    },
    Command {
        keys: &[
            (Char('N'), Action::NextMatch(Backward)),
            (Char('n'), Action::NextMatch(Forward)),
        ],
        label: "n N",
        hint: Some("match"),
        help: Some("Next or previous match"),
        applies: conditions::is_searching_a_tab,
    },
    Command {
        keys: &[(Char('f'), Action::Filter)],
        label: "f",
        hint: Some("filter"),
        help: Some("In the list of all jobs, show only some states"),
        applies: conditions::shows_all_jobs,
    },
    Command {
        keys: &[(Char('f'), Action::Filter)],
        label: "f",
        hint: Some("filter"),
        help: Some("In the inbox, show only some jobs"),
        applies: conditions::shows_the_inbox,
    },
    Command {
        keys: &[(Char('o'), Action::Sort)],
        label: "o",
        hint: Some("sort"),
        help: Some("Choose the order of the inbox"),
        applies: conditions::shows_the_inbox,
    },
    Command {
        keys: &[(Char('o'), Action::NextGrouping)],
        label: "o",
        hint: Some("group"),
        help: Some("Group the report by repository, model or kind"),
        applies: conditions::shows_the_report,
    },
    Command {
        keys: &[(Char('f'), Action::NextPeriod)],
        label: "f",
        hint: Some("period"),
        help: Some("Report on all time, 30 days or 7 days"),
        applies: conditions::shows_the_report,
    },
    Command {
        keys: &[(Char(' '), Action::ToggleMark)],
        label: "space",
        hint: Some("mark"),
        help: Some("Mark a job, to approve, retry or discard several"),
        applies: conditions::can_mark,
    },
    Command {
        keys: &[(Char('t'), Action::Shell { amend: false })],
        label: "t",
        hint: Some("shell"),
        help: Some("Try the change in a shell, in a fresh sandbox"),
        applies: conditions::can_open_shell,
    },
    Command {
        keys: &[(Char('T'), Action::Shell { amend: true })],
        label: "T",
        hint: Some("shell to amend"),
        help: Some("Open such a shell. What you change becomes a new plan"),
        applies: conditions::can_amend,
    },
    Command {
        keys: &[(Char('w'), Action::Why)],
        label: "w",
        hint: Some("why"),
        help: Some("Ask why an issue or pull request was not taken"),
        applies: conditions::has_a_repo,
    },
    Command {
        keys: &[(Char('P'), Action::ToggleRepoPause)],
        label: "P",
        hint: Some("pause repo"),
        help: Some("Pause the repository"),
        applies: conditions::can_pause_repo,
    },
    Command {
        keys: &[(Char('P'), Action::ToggleRepoPause)],
        label: "P",
        hint: Some("resume repo"),
        help: Some("Resume the repository"),
        applies: conditions::can_resume_repo,
    },
    Command {
        keys: &[(Char('p'), Action::ToggleQueuePause)],
        label: "p",
        hint: Some("pause"),
        help: Some("Pause the whole queue"),
        applies: conditions::can_pause_queue,
    },
    Command {
        keys: &[(Char('p'), Action::ToggleQueuePause)],
        label: "p",
        hint: Some("resume"),
        help: Some("Resume the whole queue"),
        applies: conditions::can_resume_queue,
    },
    Command {
        keys: &[(Char('R'), Action::Poll)],
        label: "R",
        hint: Some("poll"),
        help: Some("Poll now"),
        applies: conditions::can_control_queue,
    },
    Command {
        keys: &[(Char('!'), Action::StopAll)],
        label: "!",
        hint: Some("stop all"),
        help: Some("Kill every run, revoke tokens, and hold all"),
        applies: State::may_act,
    },
    Command {
        keys: &[(Char('y'), Action::Copy)],
        label: "y",
        hint: Some("copy"),
        help: Some("Copy a link, a digest or a command"),
        applies: conditions::has_a_job,
    },
    Command {
        keys: &[(Char('q'), Action::Quit)],
        label: "q",
        hint: Some("quit"),
        help: Some("Quit. Runs go on"),
        applies: conditions::always,
    },
    Command {
        keys: &[
            (Char('k'), Action::MoveRow(Backward)),
            (Char('j'), Action::MoveRow(Forward)),
            (Up, Action::MoveRow(Backward)),
            (Down, Action::MoveRow(Forward)),
        ],
        label: "j k",
        hint: Some("move"),
        help: Some("Down or up (also the arrows)"),
        applies: conditions::always,
    },
    Command {
        keys: &[
            (PageUp, Action::MovePage(Backward)),
            (PageDown, Action::MovePage(Forward)),
            (Char('b'), Action::MovePage(Backward)),
            (Char(' '), Action::MovePage(Forward)),
        ],
        label: "space b",
        hint: Some("page"),
        help: Some("A page down or up (also the page keys)"),
        applies: conditions::shows_no_job_list,
    },
    // In a list of jobs the space bar marks, so only the page keys move by a page there.
    Command {
        keys: &[
            (PageUp, Action::MovePage(Backward)),
            (PageDown, Action::MovePage(Forward)),
        ],
        label: "",
        hint: None,
        help: None,
        applies: conditions::always,
    },
    Command {
        keys: &[
            (Char('g'), Action::MoveToEdge(Backward)),
            (Char('G'), Action::MoveToEdge(Forward)),
            (Home, Action::MoveToEdge(Backward)),
            (End, Action::MoveToEdge(Forward)),
        ],
        label: "g G",
        hint: None,
        help: Some("Top or end"),
        applies: conditions::always,
    },
];

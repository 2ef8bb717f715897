//! The actions that keys stand for.

use cordon_proto::v1::Decision;

use crate::movement::Direction;

/// What a key asks for when no overlay is open. `commands` binds the keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Help,
    Quit,

    /// Open the selected job, audit entry or workspace entry.
    Open,
    /// Open the next job that waits for a person.
    NextJob,
    /// Leave what is open, or else clear the marks or the search.
    Back,
    /// Show the neighbouring screen, or the neighbouring tab of an open job.
    Cycle(Direction),
    /// Show the screen or tab with this number. The first has the number 1.
    Show(usize),
    MoveRow(Direction),
    MovePage(Direction),
    /// Move to the start or the end.
    MoveToEdge(Direction),

    /// Ask to confirm a decision about the current job, or about the marked jobs.
    Decide(Decision),
    /// Ask to confirm that the job's oldest held write is sent, or refused.
    Answer {
        send: bool,
    },
    /// Ask to confirm that the job may reach a destination that it was denied.
    Allow,
    /// Choose a stranger's answer to the job's question, to go on with.
    TakeAnswer,
    /// Ask to confirm that the file at the diff's cursor is dropped.
    DropFile,
    /// Ask to confirm that the hunk at the diff's cursor is dropped.
    DropHunk,
    /// Choose a finding of a review, to drop or reword it.
    ChangeFinding(FindingChange),
    /// Leave the console for a shell in a sandbox that holds the job's changes.
    Shell {
        amend: bool,
    },
    /// Mark the selected job, or take its mark away.
    ToggleMark,
    ToggleQueuePause,
    ToggleRepoPause,
    Poll,
    StopAll,

    Search,
    NextMatch(Direction),
    /// Choose which jobs the inbox, or the list of all jobs, shows.
    Filter,
    /// Choose the order of the inbox.
    Sort,
    /// Group the report's rows in the next way.
    NextGrouping,
    /// Have the report cover the next period.
    NextPeriod,
    /// Ask why an issue or a pull request was not taken.
    Why,
    /// Choose something of the job to put on the clipboard.
    Copy,

    /// Choose a file of the diff to go to.
    ListFiles,
    JumpToFile(Direction),
    JumpToHunk(Direction),
    /// Switch between the whole diff and what changed since the attempt before.
    ToggleSinceLast,

    /// Show the log and evidence of an earlier or a later run.
    ChangeRun(Direction),
    /// Show the log and evidence of the run's next step.
    NextStep,
    ToggleFollow,
    ToggleWrap,
    MoveSideways(Direction),
}

/// What to do with a finding of a review.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FindingChange {
    Drop,
    Reword,
}

//! What a key can ask for.

use cordon_proto::v1::Decision;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Open,
    Back,
    Decide(Decision),
    /// Sends the oldest held write, or refuses it.
    Answer(bool),
    Allow,
    PauseQueue,
    PauseRepo,
    Poll,
    StopAll,
    Why,
    Mark,
    Filter,
    Search,
    Files,
    Follow,
    Wrap,
    Copy,
    Help,
    Quit,
    /// These take their direction or number from the key's place among its command's keys.
    Step,
    Page,
    Edge,
    Cycle,
    Show,
    NextMatch,
    JumpFile,
    JumpHunk,
    ChangeRun,
    NextStep,
    Compare,
    Shift,
}

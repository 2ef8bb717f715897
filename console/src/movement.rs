//! Directions and distances for moving through a list or a text.
//!
//! A distance is a number of rows. A negative distance moves up.

/// The distance that moves to the very start, even if that has yet to be read.
pub const TO_START: isize = -isize::MAX;
/// The distance that moves to the very end, even if that has yet to be read.
pub const TO_END: isize = isize::MAX;

/// Which way a key moves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// Up, left or earlier.
    Backward,
    /// Down, right or later.
    Forward,
}

impl Direction {
    /// Returns -1 or 1, to multiply a distance by.
    pub fn sign(self) -> isize {
        match self {
            Self::Backward => -1,
            Self::Forward => 1,
        }
    }
}

/// Returns the row that is `distance` away from `row`, without leaving a list of `length` rows.
pub fn move_within(row: usize, distance: isize, length: usize) -> usize {
    let last = length.saturating_sub(1);
    row.saturating_add_signed(distance).min(last)
}

//! The selected row of any list.

/// Where a move by `rows` ends in a list of this length.
pub fn stepped(row: usize, rows: isize, length: usize) -> usize {
    row.saturating_add_signed(rows)
        .min(length.saturating_sub(1))
}

//! The hidden last line by which Cordon knows its own posts.

/// The start of the last line of every post that Cordon makes.
pub const MARKER: &str = "<!-- cordon:";
/// The start of the marker of the one comment that each review replaces.
pub const STICKY_MARKER: &str = "<!-- cordon:review:";
/// The start of the marker of an investigation's comment.
pub const ANALYSIS_MARKER: &str = "<!-- cordon:analysis:";

/// Returns the last line of a post, which is the marker if Cordon made the post.
pub fn marker_of(body: &str) -> &str {
    body.trim_end().lines().next_back().unwrap_or_default()
}

/// Returns true if the post ends in a marker. Anyone can type a marker, so it proves no author.
pub fn is_our_post(body: &str) -> bool {
    marker_of(body).starts_with(MARKER)
}

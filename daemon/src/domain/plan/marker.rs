//! The hidden last line by which Cordon knows its own posts.

/// The start of the last line of every post that Cordon makes.
pub const MARKER: &str = "<!-- cordon:";
/// The start of the marker of the one comment that each review replaces.
pub const STICKY_MARKER: &str = "<!-- cordon:review:";
/// The start of the marker of an investigation's comment.
pub const ANALYSIS_MARKER: &str = "<!-- cordon:analysis:";
/// The start of the marker of a revision's reply. The marker's last field is the thread's id.
pub const REPLY_MARKER: &str = "<!-- cordon:reply:";

/// Returns the last line of a post, which is the marker if Cordon made the post.
pub fn marker_of(body: &str) -> &str {
    body.trim_end().lines().next_back().unwrap_or_default()
}

/// Returns true if the post ends in a marker. Anyone can type a marker, so it proves no author.
pub fn is_our_post(body: &str) -> bool {
    marker_of(body).starts_with(MARKER)
}

/// Returns the id of the thread that a revision's reply is meant for, if `body` is such a reply.
pub fn thread_replied_in(body: &str) -> Option<u64> {
    let fields = marker_of(body).strip_prefix(REPLY_MARKER)?;
    let (_, id) = fields.strip_suffix(" -->")?.rsplit_once(':')?;
    id.parse().ok()
}

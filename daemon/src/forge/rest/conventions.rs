//! The settings in which one forge's REST API differs from another's.

/// How a forge's API names and arranges things. Each forge has one constant of this type.
pub struct Conventions {
    /// The forge's name, for messages. It is also part of each repository's stored identity.
    pub name: &'static str,
    /// How a long list is split into pages.
    pub paging: Paging,
    /// The header in which a 403 names the permissions that the token lacks, if there is one.
    pub needed_permissions_header: Option<&'static str>,
    /// The state of a review that requests changes.
    pub review_requests_changes: &'static str,
    /// The state of a review that only comments.
    pub review_comments: &'static str,
    /// The field in which a reply gives the state of a commit status.
    pub status_state_field: &'static str,
}

/// A way to read every page of a list.
#[derive(Clone, Copy)]
pub enum Paging {
    /// Ask for `per_page` items, and follow each `Link` header to the next page.
    Linked { per_page: usize },
    /// Ask for `limit` items, and count the pages. This suits a server whose links are not
    /// reliable: a list may be paged with no link, may ignore the page, or may be null when empty.
    Numbered { limit: usize },
}

/// The conventions of a forge that only unit tests know.
#[cfg(test)]
pub const TEST_FORGE: Conventions = Conventions {
    name: "Forge",
    paging: Paging::Linked { per_page: 100 },
    needed_permissions_header: None,
    review_requests_changes: "",
    review_comments: "",
    status_state_field: "",
};

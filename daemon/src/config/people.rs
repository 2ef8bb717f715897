//! Reads who may use the daemon, and tells which role a client has.

use std::ffi::CString;

use nix::unistd::{Gid, Group, Uid, User, geteuid, getgrouplist};
use toml::de::DeValue;

use super::{error::Fault, reader::Table, values};

/// The users and groups that may use the daemon, besides its own user and root.
#[derive(Clone, Debug, Default)]
pub struct People {
    operators: Vec<Account>,
    viewers: Vec<Account>,
}

/// What a client of the daemon may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// May look at everything, and make decisions.
    Operator,
    /// May look, but may change nothing.
    Viewer,
}

/// One entry of `operators` or `viewers`.
#[derive(Clone, Copy, Debug)]
enum Account {
    User(Uid),
    Group(Gid),
}

impl People {
    /// Reads the keys `operators` and `viewers`. Names are turned into ids now, and not again.
    pub(super) fn read(top: &mut Table<'_>) -> Self {
        Self {
            operators: top.value("operators", accounts).unwrap_or_default(),
            viewers: top.value("viewers", accounts).unwrap_or_default(),
        }
    }

    /// Returns true if the config names any user or group, who must then reach the socket.
    pub fn names_anyone(&self) -> bool {
        !self.operators.is_empty() || !self.viewers.is_empty()
    }

    /// Returns the role of a process with this user and group, or `None` if it has no access.
    ///
    /// The user's other groups come from the user database and not from the process, so leaving a
    /// group takes effect at once.
    pub fn role(&self, uid: u32, gid: u32) -> Option<Role> {
        let uid = Uid::from_raw(uid);
        let gid = Gid::from_raw(gid);
        let covers_client = |account: &Account| match *account {
            Account::User(user) => user == uid,
            Account::Group(group) => group == gid || is_member(uid, group),
        };

        let owns_the_daemon = uid.is_root() || uid == geteuid();
        if owns_the_daemon || self.operators.iter().any(covers_client) {
            Some(Role::Operator)
        } else if self.viewers.iter().any(covers_client) {
            Some(Role::Viewer)
        } else {
            None
        }
    }
}

fn is_member(uid: Uid, group: Gid) -> bool {
    groups_of(uid).is_some_and(|groups| groups.contains(&group))
}

fn groups_of(uid: Uid) -> Option<Vec<Gid>> {
    let user = User::from_uid(uid).ok().flatten()?;
    let name = CString::new(user.name).ok()?;
    getgrouplist(&name, user.gid).ok()
}

fn accounts(value: &DeValue<'_>) -> Result<Vec<Account>, Fault> {
    values::list(value, r#"["USER", "@GROUP"]"#, account)
}

fn account(value: &DeValue<'_>) -> Result<Account, Fault> {
    let entry = match value.as_integer() {
        Some(id) => id.as_str().to_owned(),
        None => values::text(value)?,
    };

    let found = match entry.trim().strip_prefix('@') {
        Some(group) => find_group(group).map(Account::Group),
        None => find_user(&entry).map(Account::User),
    };
    found.ok_or_else(|| {
        Fault::new(
            "has a name that this host does not know",
            r#"Write a user as "NAME" and a group as "@NAME", or use their numbers."#,
        )
    })
}

fn find_user(name_or_id: &str) -> Option<Uid> {
    if let Ok(id) = name_or_id.parse() {
        return Some(Uid::from_raw(id));
    }
    let user = User::from_name(name_or_id.trim()).ok().flatten()?;
    Some(user.uid)
}

fn find_group(name_or_id: &str) -> Option<Gid> {
    if let Ok(id) = name_or_id.parse() {
        return Some(Gid::from_raw(id));
    }
    let group = Group::from_name(name_or_id).ok().flatten()?;
    Some(group.gid)
}

//! Who may use the daemon, besides its own user and root.

use std::ffi::CString;

use nix::unistd::{Gid, Group, Uid, User, geteuid, getgrouplist};
use toml::de::DeValue;

use super::{
    reader::{Fault, Table, fault},
    values,
};

#[derive(Clone, Debug, Default)]
pub struct People {
    operators: Vec<Who>,
    viewers: Vec<Who>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Operator,
    Viewer,
}

#[derive(Clone, Copy, Debug)]
enum Who {
    User(Uid),
    Group(Gid),
}

impl People {
    pub(super) fn read(top: &mut Table<'_>) -> Self {
        let [operators, viewers] = ["operators", "viewers"].map(|key| {
            top.value(key, |value| {
                values::list(value, r#"["USER", "@GROUP"]"#, who)
            })
            .unwrap_or_default()
        });
        Self { operators, viewers }
    }

    pub fn names_anyone(&self) -> bool {
        !self.operators.is_empty() || !self.viewers.is_empty()
    }

    /// Other groups than the process's own come from the user database, so leaving one takes effect at once.
    pub fn role(&self, uid: u32, gid: u32) -> Option<Role> {
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        let groups = || {
            let user = User::from_uid(uid).ok()??;
            getgrouplist(&CString::new(user.name).ok()?, user.gid).ok()
        };
        let is = |who: &Who| match *who {
            Who::User(named) => named == uid,
            Who::Group(named) => {
                named == gid || groups().is_some_and(|groups| groups.contains(&named))
            }
        };
        if uid.is_root() || uid == geteuid() || self.operators.iter().any(is) {
            return Some(Role::Operator);
        }
        self.viewers.iter().any(is).then_some(Role::Viewer)
    }
}

fn who(value: &DeValue<'_>) -> Result<Who, Fault> {
    let entry = value
        .as_integer()
        .map_or_else(|| values::text(value), |id| Ok(id.as_str().into()))?;
    let found = match entry.trim().strip_prefix('@') {
        Some(name) => name
            .parse()
            .ok()
            .map(Gid::from_raw)
            .or_else(|| Some(Group::from_name(name).ok()??.gid))
            .map(Who::Group),
        None => entry
            .parse()
            .ok()
            .map(Uid::from_raw)
            .or_else(|| Some(User::from_name(entry.trim()).ok()??.uid))
            .map(Who::User),
    };
    found.ok_or_else(|| {
        fault(
            "has a name that this host does not know",
            r#"Write a user as "NAME" and a group as "@NAME", or use their numbers."#,
        )
    })
}

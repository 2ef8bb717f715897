//! Gives a sandbox's user a name, a group and a home, beside the accounts of the image.
//!
//! Many programs ignore `HOME` and `USER`, and read `/etc/passwd`. The JVM is one of them.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use crate::os::files::Owner;

/// The name of a user or a group that the image does not list.
const NAME: &str = "agent";

/// The accounts of an image, or of a sandbox that is made from the image.
#[derive(Clone, Debug, Default)]
pub struct Accounts {
    /// The content of `/etc/passwd`. It is empty if there is no such file.
    pub passwd: Vec<u8>,
    /// The content of `/etc/group`. It is empty if there is no such file.
    pub group: Vec<u8>,
    /// The path of the shell for a user that is added.
    pub shell: &'static str,
}

impl Accounts {
    /// Returns the name of `user`: the name that its id has here, or else a name that is free.
    pub fn name_of(&self, user: Owner) -> String {
        name_for(&self.passwd, user.uid)
    }

    /// Returns true if the image has an entry for this user.
    pub fn lists(&self, user: Owner) -> bool {
        lines(&self.passwd).any(|line| has_id(line, user.uid))
    }

    /// Returns the ids that an image's `USER` stands for: a user, and perhaps `:` and a group.
    ///
    /// As in an engine, a user with no entry and no group is in group 0.
    pub fn resolve(&self, user_and_group: &str) -> Option<Owner> {
        let (user, group) = user_and_group
            .split_once(':')
            .unwrap_or((user_and_group, ""));
        let uid = id_of(&self.passwd, user)?;
        let gid = match lines(&self.passwd).find(|line| has_id(line, uid)) {
            _ if !group.is_empty() => id_of(&self.group, group)?,
            Some(entry) => number(field(entry, 3))?,
            None => 0,
        };
        Some(Owner { uid, gid })
    }

    /// Returns the home of a user, if the image has an entry for that user.
    pub fn home_of(&self, user: Owner) -> Option<String> {
        let entry = lines(&self.passwd).find(|line| has_id(line, user.uid))?;
        Some(String::from_utf8_lossy(field(entry, 5)).into())
    }

    /// Returns the user other than root whose home is `directory`, or holds that directory.
    pub fn at_home_in(&self, directory: &Path) -> Option<Owner> {
        lines(&self.passwd).find_map(|entry| {
            let home = Path::new(OsStr::from_bytes(field(entry, 5)));
            let user = Owner {
                uid: number(field(entry, 2))?,
                gid: number(field(entry, 3))?,
            };
            let is_at_home = home.parent().is_some() && directory.starts_with(home);
            (is_at_home && user.uid != 0).then_some(user)
        })
    }

    /// Returns these accounts, with an entry for `user` and for its group.
    ///
    /// A user that is listed already keeps only its name. Its old home would be read-only.
    pub fn with(&self, user: Owner, home: &str) -> Self {
        let Owner { uid, gid } = user;
        let name = self.name_of(user);

        // A look-up takes the first entry that matches.
        let mut passwd: Vec<_> = lines(&self.passwd).collect();
        let entry = format!("{name}:x:{uid}:{gid}:{name}:{home}:{}", self.shell);
        match passwd.iter().position(|line| has_id(line, uid)) {
            Some(listed) => passwd[listed] = entry.as_bytes(),
            None => passwd.push(entry.as_bytes()),
        }

        let mut group: Vec<_> = lines(&self.group).collect();
        let group_entry = format!("{}:x:{gid}:", name_for(&self.group, gid));
        if !group.iter().any(|line| has_id(line, gid)) {
            group.push(group_entry.as_bytes());
        }

        Self {
            passwd: file_of(&passwd),
            group: file_of(&group),
            shell: self.shell,
        }
    }
}

/// Both files have an entry's name in the first field, and its id in the third.
fn name_for(file: &[u8], id: u32) -> String {
    if let Some(listed) = lines(file).find(|line| has_id(line, id)) {
        return String::from_utf8_lossy(field(listed, 0)).into_owned();
    }

    let mut name = NAME.to_owned();
    while lines(file).any(|line| field(line, 0) == name.as_bytes()) {
        name = format!("{name}-{id}");
    }
    name
}

fn id_of(file: &[u8], name_or_id: &str) -> Option<u32> {
    let entry = lines(file).find(|line| field(line, 0) == name_or_id.as_bytes());
    number(entry.map_or(name_or_id.as_bytes(), |entry| field(entry, 2)))
}

fn number(digits: &[u8]) -> Option<u32> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn has_id(line: &[u8], id: u32) -> bool {
    let is_a_comment = line.starts_with(b"#");
    !is_a_comment && field(line, 2) == id.to_string().as_bytes()
}

fn field(line: &[u8], index: usize) -> &[u8] {
    let mut fields = line.split(|&byte| byte == b':');
    fields.nth(index).unwrap_or_default()
}

fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = file.split(|&byte| byte == b'\n');
    lines.filter(|line| !line.is_empty())
}

fn file_of(lines: &[&[u8]]) -> Vec<u8> {
    let mut file = lines.join(&b'\n');
    file.push(b'\n');
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added_to(passwd: &str, group: &str) -> [String; 2] {
        let image = Accounts {
            passwd: passwd.into(),
            group: group.into(),
            shell: "/bin/sh",
        };
        let user = Owner { uid: 70, gid: 7 };
        let accounts = image.with(user, "/home/agent");
        [accounts.passwd, accounts.group].map(|file| String::from_utf8(file).unwrap())
    }

    #[test]
    fn an_images_user_may_be_a_name_or_an_id_with_or_without_a_group() {
        let image = Accounts {
            passwd: "redis:x:999:998::/data:/bin/sh\n".into(),
            group: "ssl:x:101:\n".into(),
            shell: "/bin/sh",
        };
        let ids = |user| image.resolve(user).map(|owner| (owner.uid, owner.gid));

        assert_eq!(ids("redis"), Some((999, 998)));
        assert_eq!(ids("999"), Some((999, 998)));
        assert_eq!(ids("redis:ssl"), Some((999, 101)));
        assert_eq!(ids("1001"), Some((1001, 0)));
        assert_eq!(ids("1001:7"), Some((1001, 7)));
        assert_eq!(ids("nobody"), None);

        assert_eq!(
            image.at_home_in("/data/db".as_ref()),
            image.resolve("redis")
        );
        assert_eq!(image.at_home_in("/database".as_ref()), None);
    }

    #[test]
    fn a_listed_user_keeps_its_name_and_gets_the_home() {
        assert_eq!(
            added_to(
                "node:x:70:70::/srv:/sbin/nologin\nb:x:9:70::/:\n",
                "lp:x:7:b\n"
            ),
            [
                "node:x:70:7:node:/home/agent:/bin/sh\nb:x:9:70::/:\n",
                "lp:x:7:b\n"
            ]
        );
    }

    #[test]
    fn a_name_that_is_taken_is_not_used_and_a_last_line_needs_no_line_feed() {
        assert_eq!(
            added_to("#old:x:70:7::/:\nagent:x:9:9::/:", "agent:x:9:"),
            [
                "#old:x:70:7::/:\nagent:x:9:9::/:\nagent-70:x:70:7:agent-70:/home/agent:/bin/sh\n",
                "agent:x:9:\nagent-7:x:7:\n"
            ]
        );
    }
}

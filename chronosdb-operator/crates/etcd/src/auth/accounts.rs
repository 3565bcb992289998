//! The users and roles that the operator manages in etcd, and the changes that bring them up to date. Each of its users
//! has one role, of the same name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

/// The name of etcd's administrator, and of its role.
pub const ROOT: &str = "root";

const MARK: &str = "chronosdb.";
/// etcd takes a certificate's common name as the user, and that has 64 bytes at most.
const LONGEST_NAME: usize = 64;
const RANDOM_DIGITS: usize = 16;

/// A new name for a managed user, which shows as much of `label` as fits. It has no colon, where `etcdctl --user` would
/// split it.
pub fn new_name(label: &str) -> String {
    let label = &label[..label.floor_char_boundary(LONGEST_NAME - MARK.len() - RANDOM_DIGITS - 1)];
    format!("{MARK}{label}.{:0RANDOM_DIGITS$x}", rand::random::<u64>())
}

/// Whether a user or a role has a name from [`new_name`].
pub fn is_managed(name: &str) -> bool {
    let random = name.strip_prefix(MARK).and_then(|rest| rest.rsplit_once('.')).map(|(_, random)| random);
    random.is_some_and(|it| it.len() == RANDOM_DIGITS && it.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Password(pub String);

impl Password {
    /// It has only letters and digits, so it needs no quoting in a URL, a shell or YAML.
    pub fn random() -> Self {
        Self(format!("p{:032x}", rand::random::<u128>()))
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

/// The keys from `start` up to `end`. As in etcd, an empty `end` means the one key, and a zero byte means no end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    pub fn of_prefix(prefix: &str) -> Self {
        let start = prefix.as_bytes().to_vec();
        match start.split_last() {
            // No byte of UTF-8 is 0xff, so this cannot overflow.
            Some((last, rest)) => Self { end: [rest, &[last + 1]].concat(), start },
            None => Self { start: vec![0], end: vec![0] },
        }
    }

    /// The prefix whose keys these are, if there is one.
    pub fn prefix(&self) -> Option<&str> {
        [str::from_utf8(&self.start).ok()?, ""].into_iter().find(|prefix| Self::of_prefix(prefix) == *self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    ReadWrite,
}

pub type Grants = BTreeMap<KeyRange, Right>;

/// What a managed user should be.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    /// etcd keeps only a hash of it, so it is set once, when the user is added.
    pub password: Option<Password>,
    pub grants: Grants,
}

/// What etcd has of root and of the managed users and roles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accounts {
    pub enabled: bool,
    /// Rises by one with each change.
    pub revision: u64,
    /// Each with its roles.
    pub users: BTreeMap<String, BTreeSet<String>>,
    pub roles: BTreeMap<String, Grants>,
    /// The names of the other users.
    pub other_users: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AuthChange {
    AddUser { user: String, password: Option<Password> },
    DeleteUser(String),
    GrantRole { user: String, role: String },
    RevokeRole { user: String, role: String },
    AddRole(String),
    DeleteRole(String),
    Grant { role: String, keys: KeyRange, right: Right },
    Revoke { role: String, keys: KeyRange },
    Enable,
    Disable,
}

impl Accounts {
    /// The names of all managed users and roles.
    pub fn managed(&self) -> BTreeSet<&str> {
        self.users.keys().chain(self.roles.keys()).map(String::as_str).filter(|name| is_managed(name)).collect()
    }

    /// What is missing before authentication can be turned on. A root that exists keeps its password.
    pub fn changes_for_root(&self) -> Vec<AuthChange> {
        let roles = self.users.get(ROOT);
        let add = roles.is_none().then(|| AuthChange::AddUser { user: ROOT.into(), password: None });
        let lacks_role = roles.is_none_or(|roles| !roles.contains(ROOT));
        add.into_iter()
            .chain(lacks_role.then(|| AuthChange::GrantRole { user: ROOT.into(), role: ROOT.into() }))
            .collect()
    }

    /// The changes that make the user `name` match `account`, in order. New keys are granted before old ones are
    /// revoked, so that a key which is in both is never refused.
    pub fn changes_for(&self, name: &str, account: &Account) -> Vec<AuthChange> {
        let (grants, roles, own) = (self.roles.get(name), self.users.get(name), || name.to_owned());
        let mut changes = Vec::from_iter(grants.is_none().then(|| AuthChange::AddRole(own())));
        for (keys, right) in &account.grants {
            if grants.and_then(|grants| grants.get(keys)) != Some(right) {
                changes.push(AuthChange::Grant { role: own(), keys: keys.clone(), right: *right });
            }
        }
        let surplus = grants.into_iter().flat_map(Grants::keys).filter(|keys| !account.grants.contains_key(keys));
        changes.extend(surplus.map(|keys| AuthChange::Revoke { role: own(), keys: keys.clone() }));
        changes
            .extend(roles.is_none().then(|| AuthChange::AddUser { user: own(), password: account.password.clone() }));
        let others = roles.into_iter().flatten().filter(|role| *role != name);
        changes.extend(others.map(|role| AuthChange::RevokeRole { user: own(), role: role.clone() }));
        if roles.is_none_or(|roles| !roles.contains(name)) {
            changes.push(AuthChange::GrantRole { user: own(), role: own() });
        }
        changes
    }

    /// The changes that remove the user `name` and its role.
    pub fn removal_of(&self, name: &str) -> Vec<AuthChange> {
        let user = self.users.contains_key(name).then(|| AuthChange::DeleteUser(name.into()));
        user.into_iter().chain(self.roles.contains_key(name).then(|| AuthChange::DeleteRole(name.into()))).collect()
    }

    /// Follows a change that etcd has made, which saves reading all users again.
    pub fn apply(&mut self, change: &AuthChange) {
        self.revision += u64::from(*change != AuthChange::Enable);
        match change.clone() {
            AuthChange::AddUser { user, .. } => drop(self.users.insert(user, BTreeSet::new())),
            AuthChange::DeleteUser(user) => drop(self.users.remove(&user)),
            AuthChange::GrantRole { user, role } => drop(self.users.entry(user).or_default().insert(role)),
            AuthChange::RevokeRole { user, role } => drop(self.users.entry(user).or_default().remove(&role)),
            AuthChange::AddRole(role) => drop(self.roles.insert(role, Grants::new())),
            AuthChange::DeleteRole(role) => {
                self.roles.remove(&role);
                self.users.values_mut().for_each(|roles| _ = roles.remove(&role));
            }
            AuthChange::Grant { role, keys, right } => drop(self.roles.entry(role).or_default().insert(keys, right)),
            AuthChange::Revoke { role, keys } => drop(self.roles.entry(role).or_default().remove(&keys)),
            AuthChange::Enable => self.enabled = true,
            AuthChange::Disable => self.enabled = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(grants: &[(&str, Right)]) -> Account {
        let grants = grants.iter().map(|(prefix, right)| (KeyRange::of_prefix(prefix), *right)).collect();
        Account { password: None, grants }
    }

    fn converge(accounts: &mut Accounts, name: &str, account: &Account) -> Vec<AuthChange> {
        let changes = accounts.changes_for(name, account);
        changes.iter().for_each(|change| accounts.apply(change));
        assert_eq!(accounts.changes_for(name, account), []);
        changes
    }

    #[test]
    fn a_name_fits_a_certificate_and_is_never_given_twice() {
        let label = format!("{}.{}", "n".repeat(63), "u".repeat(63));
        let (one, other) = (new_name(&label), new_name(&label));
        assert!(one.len() == 64 && one != other && is_managed(&one) && is_managed(&new_name("a.root")));
        assert!(![ROOT, "chronosdb.app", "chronosdb.team.app", "app.0123456789abcdef"].into_iter().any(is_managed));
    }

    #[test]
    fn a_prefix_is_its_bytes() {
        for (prefix, end) in
            [("/a/", &b"/a0"[..]), ("a*", b"a+"), ("\u{7f}", b"\x80"), ("\u{ff}", b"\xc3\xc0"), ("\0", b"\x01")]
        {
            let keys = KeyRange::of_prefix(prefix);
            assert_eq!((&*keys.start, &*keys.end, keys.prefix()), (prefix.as_bytes(), end, Some(prefix)));
        }
        assert_eq!(KeyRange::of_prefix("").prefix(), Some(""));
        assert_eq!(KeyRange { start: "a".into(), end: "z".into() }.prefix(), None);
    }

    #[test]
    fn a_user_has_what_it_should_and_nothing_that_was_added() {
        let (mut accounts, name) = (Accounts::default(), &new_name("app"));
        converge(&mut accounts, name, &account(&[("/a/", Right::ReadWrite), ("/b/", Right::ReadWrite)]));
        accounts.apply(&AuthChange::GrantRole { user: name.clone(), role: ROOT.into() });

        let narrower = account(&[("/a/x/", Right::ReadWrite), ("/b/", Right::Read)]);
        let changes = converge(&mut accounts, name, &narrower);
        assert!(matches!(
            changes[..3],
            [AuthChange::Grant { .. }, AuthChange::Grant { .. }, AuthChange::Revoke { .. }]
        ));
        assert_eq!((&accounts.roles[name], &accounts.users[name]), (&narrower.grants, &[name.clone()].into()));

        accounts.removal_of(name).iter().for_each(|change| accounts.apply(change));
        assert!(accounts.managed().is_empty());
    }
}

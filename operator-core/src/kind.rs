//! The kinds of object that the API server holds, and the paths under which it serves them.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Key;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A kind of object, with what is needed to address it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub(crate) api_version: Cow<'static, str>,
    pub(crate) name: Cow<'static, str>,
    plural: Cow<'static, str>,
}

impl Kind {
    /// A kind for which there is no Rust type.
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), name: Cow::Borrowed(name), plural: Cow::Borrowed(plural) }
    }

    /// The kind of a Rust type.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self { api_version: K::api_version(&()), name: K::kind(&()), plural: K::plural(&()) }
    }

    /// As in a manifest, such as `Deployment`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that RBAC rules and CRDs use, such as `deployments.apps`.
    pub(crate) fn resource(&self) -> String {
        match self.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", self.plural),
            None => self.plural.to_string(),
        }
    }

    /// The path of the objects in a namespace. The empty namespace stands for the whole cluster.
    pub(crate) fn collection_path(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{}/{}", self.api_version, self.plural),
            _ => format!("/{root}/{}/namespaces/{}/{}", self.api_version, escape(namespace), self.plural),
        }
    }

    pub(crate) fn object_path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(&key.namespace), escape(&key.name))
    }
}

/// Makes text one path segment or query value. Names can come from a user's spec, so none may reach another path.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    match text {
        // No object has such a name, and the API server would resolve it to a collection.
        "" | "." | ".." => Cow::Borrowed("%20"),
        _ => utf8_percent_encode(text, RESERVED).into(),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};

    use super::*;

    #[test]
    fn paths_follow_the_group() {
        assert_eq!(Kind::of::<Secret>().object_path(&Key::new("a", "b")), "/api/v1/namespaces/a/secrets/b");
        assert_eq!(Kind::of::<Deployment>().collection_path(""), "/apis/apps/v1/deployments");
    }

    #[test]
    fn a_name_stays_one_segment() {
        let path = |name| Kind::of::<Secret>().object_path(&Key::new("a", name));
        assert_eq!(path("../b?c"), "/api/v1/namespaces/a/secrets/..%2Fb%3Fc");
        assert_eq!(path(".."), "/api/v1/namespaces/a/secrets/%20");
    }
}

//! The release catalog, in which a platform team names its own etcd builds. Resolves `spec.version` to an image.

use std::{collections::BTreeMap, str::FromStr};

use chronosdb_etcd::{Version, rules};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize)]
pub struct Catalog(BTreeMap<String, Release>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Release {
    version: Version,
    image: Option<String>,
    digest: Option<String>,
}

impl FromStr for Catalog {
    type Err = serde_json::Error;

    fn from_str(json: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(json)
    }
}

impl Catalog {
    /// The etcd release that a spec asks for. A `pinned` name keeps its meaning, so that changing the catalog or the
    /// operator's flags restarts no database.
    pub fn resolve<'a>(
        &self,
        name: &str,
        repository: Option<&str>,
        default_repository: &str,
        pinned: impl IntoIterator<Item = &'a Engine>,
    ) -> Result<Engine, String> {
        let name = match name.parse::<Version>() {
            Ok(version) if !self.0.contains_key(name) => version.to_string(),
            _ => name.to_owned(),
        };
        let pinned: Vec<_> = pinned.into_iter().filter(|engine| engine.name == name).collect();
        if let Some(engine) = pinned.iter().find(|engine| engine.repository.as_deref() == repository) {
            return Ok((*engine).clone());
        }
        let listed = self.0.get(&name);
        let version = (pinned.first().map(|engine| engine.version).or(listed.map(|release| release.version)))
            .or(name.parse().ok().filter(|version: &Version| version.major >= 3))
            .ok_or_else(|| {
                let names: Vec<_> = self.0.keys().map(String::as_str).collect();
                format!("{name} is neither an etcd version nor in the release catalog, which has: {}", names.join(", "))
            })?;
        rules::check_release(version)?;

        let release = listed.filter(|release| release.version == version);
        let mut image = (release.and_then(|release| release.image.clone()))
            .unwrap_or_else(|| format!("{}:v{version}", repository.unwrap_or(default_repository)));
        if let Some(digest) = release.and_then(|release| release.digest.as_deref()) {
            image.extend(["@", digest]);
        }
        Ok(Engine { name, version, image, repository: repository.map(Into::into) })
    }
}

/// `spec.version`, resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Engine {
    pub name: String,
    pub version: Version,
    pub image: String,
    /// `spec.imageRepository`, if that was set.
    pub repository: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(name: &str, repository: Option<&str>, pinned: &[Engine]) -> Result<Engine, String> {
        let json = r#"{"1.2.3": {"version": "3.5.30"}, "own": {"version": "3.5.16", "image": "a/b:c", "digest": "d"}}"#;
        json.parse::<Catalog>().unwrap().resolve(name, repository, "etcd", pinned)
    }

    #[test]
    fn names_and_versions_resolve_to_images() {
        assert_eq!(resolve("1.2.3", None, &[]).unwrap().image, "etcd:v3.5.30");
        assert_eq!(resolve("own", None, &[]).unwrap().image, "a/b:c@d");
        assert_eq!(resolve("3.5.16", Some("mirror"), &[]).unwrap().image, "mirror:v3.5.16");
        assert_eq!(resolve("v3.5.16", None, &[]), resolve("3.5.16", None, &[]));
    }

    #[test]
    fn an_unknown_name_is_refused_with_those_that_exist() {
        assert!(resolve("1.2.4", None, &[]).unwrap_err().ends_with("which has: 1.2.3, own"));
    }

    #[test]
    fn an_edited_catalog_does_not_move_a_running_database() {
        let running = [Engine { name: "1.2.3".into(), ..resolve("3.5.16", None, &[]).unwrap() }];
        assert_eq!(resolve("1.2.3", None, &running).unwrap(), running[0]);
        assert_eq!(resolve("1.2.3", Some("mirror"), &running).unwrap().image, "mirror:v3.5.16");
    }
}

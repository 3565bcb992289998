//! A whole operator: a FlagSet becomes a ConfigMap of feature flags. `docs/writing-an-operator.md` walks through it.

use std::{collections::BTreeMap, convert::Infallible, process::ExitCode};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, ResourceExt, api::ObjectMeta};
use operator_core::{Child, Context, Controller, Crd, Failure, Health, Metric, Plan, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Feature flags that pods read from a ConfigMap of the same name.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.novacraft.com", version = "v1", kind = "FlagSet", namespaced, status = "FlagSetStatus")]
pub struct FlagSetSpec {
    /// Whether each feature is on, by its name.
    flags: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct FlagSetStatus {
    /// How many features are on.
    enabled: u32,
}

static ENABLED: Metric = Metric::new("enabled_flags", "How many features are on.");

struct FlagSets;

impl Controller for FlagSets {
    type Resource = FlagSet;
    type Observed = ();
    type Step = Infallible;
    type Status = FlagSetStatus;

    const NAME: &'static str = "flagset";

    async fn observe(&self, _: &FlagSet) -> Result<(), Failure> {
        Ok(())
    }

    fn plan(&self, set: &FlagSet, (): &(), _: Time) -> Plan<Infallible, FlagSetStatus> {
        let config = ConfigMap {
            metadata: ObjectMeta { name: Some(set.name_any()), ..ObjectMeta::default() },
            data: Some(set.spec.flags.iter().map(|(name, on)| (name.clone(), on.to_string())).collect()),
            ..ConfigMap::default()
        };
        let enabled = set.spec.flags.values().map(|on| u32::from(*on)).sum();
        let mut plan = Plan::new(FlagSetStatus { enabled }, Health::ready("Published", "The flags are published."));
        plan.children = Some(vec![Child::new(&config)]);
        plan.gauges.push(ENABLED.at(enabled));
        plan
    }

    async fn act(&self, _: &FlagSet, step: Infallible, _: &Context<'_>) -> Result<(), Failure> {
        match step {}
    }
}

// Flags of its own would go here.
#[derive(clap::Args)]
struct Settings {}

fn main() -> ExitCode {
    let crds = || vec![Crd::of::<FlagSet>()];
    operator_core::main("flagset-operator", crds, |operator, Settings {}| {
        let config_maps = operator.children::<ConfigMap>();
        operator.add(FlagSets).owns(&config_maps);
    })
}

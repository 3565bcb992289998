//! What can happen to a set, and how often.

use proptest::prelude::*;
use serde_json::json;

use crate::api::{PodReplacementPolicy, PodSetSpec};

/// Numbers pick a pod or a request, modulo how many there are.
#[derive(Clone, Debug)]
pub(super) enum Action {
    Scale(u32),
    ChangeTemplate,
    ChangeOptions(Options),
    /// Adds to `podsToDelete` the name of a pod, which may be long gone or no longer the set's.
    List {
        which: usize,
        scale_down: bool,
    },
    ClearList,
    /// The set is deleted, its pods are orphaned, and it is created again.
    Recreate,
    /// A pod becomes ready.
    Start(usize),
    Fail(usize),
    Evict(usize),
    /// A pod that was being deleted is gone.
    Vanish(usize),
    Relabel(usize),
    Reconcile,
    Land {
        request: usize,
        answered: bool,
    },
    LandAll {
        answered: bool,
    },
    Lose(usize),
    DeliverWatch,
    /// The watch of the set shows its present status.
    DeliverStatus,
    Restart,
    /// A calm moment: all requests land, all pods become ready, and the watches catch up.
    Progress,
}

/// How a set replaces its pods.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub(super) surge: Surge,
    pub(super) max_unavailable: Option<usize>,
    pub(super) awaits_termination: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Surge {
    #[default]
    Unset,
    One,
    Half,
}

impl Options {
    pub(super) fn write(self, spec: &mut PodSetSpec) {
        let surge = match self.surge {
            Surge::Unset => json!(null),
            Surge::One => json!(1),
            Surge::Half => json!("50%"),
        };
        let strategy = json!({"maxSurge": surge, "maxUnavailable": self.max_unavailable});
        spec.update_strategy = serde_json::from_value(strategy).unwrap();
        spec.pod_replacement_policy = self.awaits_termination.then_some(PodReplacementPolicy::TerminationComplete);
    }
}

/// The first number of replicas, the first options, and what happens then.
pub(super) fn histories() -> impl Strategy<Value = (u32, Options, Vec<Vec<Action>>)> {
    let plain = (1..4u32, Just(Options::default()), prop::collection::vec(fault().prop_map(|it| vec![it]), 0..48));
    let any_actions = prop_oneof![3 => fault().prop_map(|it| vec![it]), 2 => episode()];
    prop_oneof![plain, (1..4u32, options(), prop::collection::vec(any_actions, 0..32))]
}

fn options() -> impl Strategy<Value = Options> {
    let surges = prop::sample::select(&[Surge::Unset, Surge::One, Surge::Half]);
    (surges, 0..3usize, any::<bool>()).prop_map(|(surge, unavailable, awaits_termination)| {
        // Admission refuses `maxUnavailable: 0` without a surge.
        let max_unavailable = unavailable.checked_sub(1).filter(|count| *count > 0 || surge != Surge::Unset);
        Options { surge, max_unavailable, awaits_termination }
    })
}

fn fault() -> impl Strategy<Value = Action> {
    use Action::*;
    (0..36u8, 0..6usize).prop_map(|(kind, which)| match kind {
        0..8 => Reconcile,
        8..13 => Land { request: which, answered: true },
        13..16 => Land { request: which, answered: false },
        16..18 => LandAll { answered: true },
        18..21 => DeliverWatch,
        21..23 => Restart,
        23..25 => Vanish(which),
        25..27 => Evict(which),
        27 => Fail(which),
        28 => Relabel(which),
        29 => Lose(which),
        30 => Scale(which as u32),
        31..33 => DeliverStatus,
        33..35 => Start(which),
        _ if which < 3 => ChangeTemplate,
        _ => Recreate,
    })
}

/// Edits, and runs of actions that take a set further than single faults are likely to.
fn episode() -> impl Strategy<Value = Vec<Action>> {
    use Action::*;
    (0..20u8, 0..6usize, options()).prop_map(|(kind, which, options)| match kind {
        0..5 => vec![Reconcile, Progress],
        5..8 => vec![Reconcile, LandAll { answered: false }],
        8..11 => vec![ChangeTemplate],
        11..14 => vec![List { which, scale_down: kind == 11 }],
        14 => vec![ClearList],
        15..17 => vec![Reconcile, Evict(which), Vanish(0), DeliverWatch, DeliverWatch, DeliverWatch],
        17..19 => vec![Reconcile, Land { request: 0, answered: true }],
        _ => vec![ChangeOptions(options)],
    })
}

//! Replaces the pods of an adopted Deployment without dropping a request.
//!
//! Those pods seldom have a `preStop` delay, so they stop while proxies still send to them. Therefore all new pods start
//! first, the Services then select only those, and the old ones stop when the proxies have had time to notice. The
//! stage is an annotation of the Deployment.

use std::fmt;

use chrono::{SecondsFormat, TimeDelta};
use operator_core::Time;

use super::template::Template;
use crate::{
    api::WebApp,
    names::{self, APP_LABEL, HANDOVER, TEMPLATE},
    observed::Observed,
};

const DRAIN_TIME: TimeDelta = TimeDelta::seconds(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Handover {
    Starting,
    /// The new pods are ready, and the Services are to select only them.
    Switching,
    Draining {
        until: Time,
    },
    Stopping,
}

impl Handover {
    pub(super) fn of(app: &WebApp, observed: &Observed, template: &Template, replicas: u32, now: Time) -> Option<Self> {
        let wanted = app.spec.adopt == Some(true) && app.spec.may_surge() && names::services(app).next().is_some();
        let live = observed.deployment.as_ref().filter(|_| wanted && replicas > 0)?;
        let Some(stage) = live.metadata.annotations.get(HANDOVER) else {
            return (live.pod_annotation(TEMPLATE).is_none() && live.status.replicas > 0).then_some(Self::Starting);
        };
        if *stage == Self::Stopping.to_string() {
            return (!live.is_rolled_out()).then_some(Self::Stopping);
        }
        let new = observed.active_pods().filter(|pod| pod.summary.template.as_deref() == Some(&template.hash));
        let has_switched = |name| observed.service(name).is_some_and(|it| it.spec.selector[APP_LABEL].is_string());
        Some(if new.filter(|pod| pod.summary.state.ready).count() < replicas.max(live.spec.replicas) as usize {
            Self::Starting
        } else if !names::services(app).all(|(name, _)| has_switched(name)) {
            Self::Switching
        } else {
            let until = stage.rsplit(' ').next().and_then(|time| time.parse().ok()).unwrap_or(now + DRAIN_TIME);
            if now < until { Self::Draining { until } } else { Self::Stopping }
        })
    }

    pub(super) fn excludes_old_pods(self) -> bool {
        self != Self::Starting
    }
}

impl fmt::Display for Handover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("starting new pods beside the adopted ones"),
            Self::Switching => f.write_str("sending requests to the new pods"),
            Self::Draining { until } => {
                write!(f, "draining the adopted pods until {}", until.to_rfc3339_opts(SecondsFormat::Secs, true))
            }
            Self::Stopping => f.write_str("stopping the adopted pods"),
        }
    }
}

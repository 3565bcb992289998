//! Runs the cases on a control plane of their own, with one operator of each kind for all namespaces.
//!
//! Each case compares three namespaces: one whose resource is changed to the value, one where it is created with the
//! value, and one that keeps the earlier spec.

use std::{
    cell::RefCell,
    collections::HashMap,
    fmt::Display,
    rc::Rc,
    time::{Duration, Instant},
};

use e2e::{
    EndState, Namespace, Operator,
    control_plane::{ControlPlane, Process},
    gateway_api,
};
use futures::{StreamExt, future::join_all, stream};
use tokio::sync::{OnceCell, mpsc::unbounded_channel};

use crate::{
    cases::{Cases, Class, Field},
    emptied::Emptied,
    mirror::Mirror,
    oracles::{self, Case, Verdict},
    played::Played,
    selection::Selection,
    site::{Ground, Site},
};

/// A database without a quorum is polled often, so too many at once would only slow their operator down.
const DATABASE_FIELDS_AT_ONCE: usize = 4;
const OTHER_FIELDS_AT_ONCE: usize = 8;
/// A verdict is final once nothing has changed for this long, and the operators are idle. They poll twice in that time.
const STANDSTILL: Duration = Duration::from_secs(25);
const DEADLINE: Duration = Duration::from_secs(300);

/// Returns the failures.
pub(crate) async fn on_control_plane(cases: &Cases, selection: &Selection) -> Vec<String> {
    let (started, fields) = (Instant::now(), selection.fields(&cases.fields));
    let plane = ControlPlane::start(&Operator::ALL).await;
    let home = plane.namespace().await.within(DEADLINE.as_secs());
    home.cluster().install_crds(&gateway_api::crds()).await;
    for object in &cases.shared {
        home.create(object).await;
    }
    let kinds: Vec<_> = EndState::child_kinds().chain(["HTTPRoute"]).chain(cases.schemas.kinds()).collect();
    let (sender, changes) = unbounded_channel();
    let mirror = Mirror::start(home.cluster(), &kinds, &sender).await;
    let played = Played::start(home.cluster(), changes).await;
    let operators = join_all(Operator::ALL.map(|operator| start(&plane, &home, played.server_port, operator))).await;
    let ground = Ground { home, mirror, server_port: played.server_port, operators };
    let run = Run { ground: &ground, selection, failures: Default::default() };
    eprintln!("the control plane runs after {:.0?}", started.elapsed());

    let all: Vec<_> = fields.iter().flat_map(|field| Case::all(field, &field.values)).collect();
    let answers = stream::iter(&all).map(|case| run.admit(*case)).buffered(4).collect::<Vec<_>>().await;
    let mut admitted: Vec<_> = answers.into_iter().flatten().collect();
    admitted.dedup_by(|later, first| later.field.is_repeated && std::ptr::eq(later.field, first.field));
    eprintln!("{} of {} values can be run, after {:.0?}", admitted.len(), all.len(), started.elapsed());

    selection.shuffle(&mut admitted);
    admitted.truncate(selection.count);
    let of_field = |field: &Field| admitted.iter().filter(|case| std::ptr::eq(case.field, field)).copied().collect();
    // Fields with the same earlier spec share a reference, and run in a row so that it is soon closed.
    let mut references = HashMap::<_, (usize, Rc<OnceCell<_>>)>::new();
    let mut work = Vec::new();
    for (nth, field) in fields.iter().enumerate() {
        let key = format!("{} {}", field.stage.title, field.earlier);
        let (group, reference) = references.entry(key).or_insert((nth, Rc::default())).clone();
        work.push((group, field.stage.kind.starts_with("ChronosDB"), of_field(field), reference));
    }
    drop(references);
    work.sort_by_key(|(group, ..)| *group);
    let (of_databases, others): (Vec<_>, Vec<_>) =
        work.into_iter().partition(|(_, is_of_database, ..)| *is_of_database);
    let lanes = [(of_databases, DATABASE_FIELDS_AT_ONCE), (others, OTHER_FIELDS_AT_ONCE)].map(|(work, at_once)| {
        stream::iter(work).for_each_concurrent(at_once, |(.., cases, reference)| run.field(cases, reference))
    });
    join_all(lanes).await;
    eprintln!("ran {} values with seed {}, after {:.0?}", admitted.len(), selection.seed, started.elapsed());

    let emptied = Emptied::all(&ground, &fields).await;
    stream::iter(&emptied).for_each_concurrent(OTHER_FIELDS_AT_ONCE, |case| run.empty(case)).await;
    eprintln!("emptied {} objects, after {:.0?}", emptied.len(), started.elapsed());
    run.failures.take()
}

async fn start(plane: &ControlPlane, home: &Namespace, server_port: u16, operator: Operator) -> Process {
    let launch = home.operator_for_cluster(operator).kubeconfig(&plane.kubeconfig());
    let launch = match operator {
        Operator::WebApp => (launch.env("OPERATOR_RESTART_ON_CONFIG_CHANGE", "true"))
            .env("OPERATOR_PROMETHEUS_URL", &format!("http://127.0.0.1:{server_port}")),
        Operator::PodSet => launch,
        Operator::ChronosDb => launch.env("OPERATOR_MAX_BACKUP_JOBS", "1000").env("OPERATOR_NETWORK_POLICY", "true"),
    };
    launch.start().await
}

struct Run<'a> {
    ground: &'a Ground,
    selection: &'a Selection,
    failures: RefCell<Vec<String>>,
}

impl<'a> Run<'a> {
    /// Returns the case if it is to be run.
    async fn admit(&self, case: Case<'a>) -> Option<Case<'a>> {
        let answer = Site::admits(self.ground, &case.field.stage, &case.field.set_to(case.value)).await;
        let passes = self.note(case, case.field, case.judge_admission(&answer));
        (passes && answer.is_ok() && case.class != Class::Admitted).then_some(case)
    }

    /// The last field that has the `reference` closes it.
    async fn field(&self, cases: Vec<Case<'a>>, reference: Rc<OnceCell<Site<'a>>>) {
        self.in_turn(&cases, &reference).await;
        cases.first().inspect(|case| eprintln!("ran {} values of {}", cases.len(), case.field.name()));
        if let Some(site) = Rc::into_inner(reference).and_then(OnceCell::into_inner) {
            site.close().await;
        }
    }

    /// The cases of one field take turns on one resource.
    async fn in_turn(&self, cases: &[Case<'a>], reference: &OnceCell<Site<'a>>) {
        let Some(&Case { field, .. }) = cases.first() else { return };
        let create = |spec| async move { Site::create(self.ground, &field.stage, &spec).await };
        let reference = reference.get_or_init(|| create(field.earlier.clone())).await;
        let mut kept = None;
        for &case in cases {
            let fresh = create(field.set_to(case.value)).await;
            let verdict = if field.stage.is_immutable {
                replace(case, &fresh, reference).await
            } else {
                let site = match kept.take() {
                    Some(site) => site,
                    None => create(field.earlier.clone()).await,
                };
                change(case, kept.insert(site), &fresh, reference).await
            };
            fresh.close().await;
            // What an exception hides would be in the way of the next case.
            let is_spent =
                !self.note(case, field, verdict) || kept.as_ref().is_some_and(|it| it.state() != reference.state());
            if let Some(site) = kept.take_if(|_| is_spent) {
                site.close().await;
            }
        }
        if let Some(site) = kept {
            site.close().await;
        }
    }

    async fn empty(&self, case: &Emptied<'_>) {
        let title = format!("{}.{}, emptied by a server-side apply", case.field.stage.kind, case.path);
        self.note(title, case.field, case.judge(self.ground).await);
    }

    /// Returns whether the case has passed.
    fn note(&self, case: impl Display, field: &Field, verdict: Verdict) -> bool {
        let Err(fault) = verdict else { return true };
        let failure = format!("{case}: {fault}\n  run it again: {}", self.selection.again(field));
        eprintln!("{failure}");
        self.failures.borrow_mut().push(failure);
        false
    }
}

async fn change(case: Case<'_>, site: &Site<'_>, fresh: &Site<'_>, reference: &Site<'_>) -> Verdict {
    let field = case.field;
    until([site, reference], |[one, other]| case.judge_equal("two resources with the earlier spec differ", one, other))
        .await?;
    match site.change(&field.set_to(case.value)).await {
        Ok(()) => {
            until([site, fresh, reference], |[changed, fresh, earlier]| case.judge_change(changed, fresh, earlier))
                .await?;
        }
        Err(refusal) if field.is_fixed => {
            case.judge_refusal(&refusal)?;
            until([fresh, reference], |[fresh, earlier]| case.judge_effect(fresh, earlier)).await?;
        }
        Err(refusal) => return Err(format!("a new resource may have it, but the change is refused: {refusal}")),
    }
    let heal = async |site: &Site<'_>| {
        site.change(&field.earlier).await.map_err(|refusal| format!("the earlier spec is refused: {refusal}"))?;
        until([site, reference], |[healed, earlier]| case.judge_healing(healed, earlier)).await
    };
    let heal_fresh = async {
        if case.cannot_run(&fresh.state(), &reference.state()) {
            heal(fresh).await.map_err(|fault| format!("on a resource that was created with it, {fault}"))?;
        }
        Ok(())
    };
    futures::try_join!(heal(site), heal_fresh).map(drop)
}

/// For a kind that cannot be changed. A user who has made a mistake deletes the resource, and creates it again.
async fn replace(case: Case<'_>, fresh: &Site<'_>, reference: &Site<'_>) -> Verdict {
    until([fresh, reference], |[fresh, earlier]| case.judge_effect(fresh, earlier)).await?;
    match fresh.change(&case.field.earlier).await {
        Err(refusal) if refusal.contains("cannot be changed: create another") => {}
        answer => return Err(format!("a change is not refused as it should be: {answer:?}")),
    }
    if case.cannot_run(&fresh.state(), &reference.state()) {
        fresh.replace(&case.field.earlier).await;
        until([fresh, reference], |[healed, earlier]| case.judge_healing(healed, earlier)).await?;
    }
    Ok(())
}

/// Waits until the sites are at rest, in states that pass.
async fn until<const N: usize>(sites: [&Site<'_>; N], judge: impl Fn([&EndState; N]) -> Verdict) -> Verdict {
    let (started, mut judged) = (Instant::now(), None);
    let mut fault = None;
    loop {
        let changed = sites.iter().map(|site| site.changed()).fold(started, Instant::max);
        if judged != Some(changed) && sites.iter().all(|site| site.is_at_rest()) {
            let states = sites.map(Site::state);
            let Err(found) = judge(states.each_ref().map(Rc::as_ref)) else { return Ok(()) };
            (fault, judged) = (Some(found), Some(changed));
        }
        let stands_still = changed.elapsed() > STANDSTILL && sites[0].ground.are_operators_idle().await;
        if stands_still || started.elapsed() > DEADLINE {
            let restless = sites.iter().filter(|site| !site.is_at_rest()).map(|site| oracles::messages(&site.state()));
            return Err(fault
                .unwrap_or_else(|| format!("it does not come to rest:\n{}", restless.collect::<Vec<_>>().join("\n"))));
        }
        tokio::time::sleep(Duration::from_millis(if changed.elapsed() > STANDSTILL { 500 } else { 50 })).await;
    }
}

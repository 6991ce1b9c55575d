//! One pass over one forecaster: observe, decide, apply, and report.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::events::Recorder;
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;
use tracing::Instrument;

use super::board::Entry;
use super::conditions::{Conditions, Problem, Reason};
use super::decide::{Facts, SeenModel, decide};
use super::jobs::Jobs;
use super::names::{MANAGER, Owner};
use super::report::{self, TrainingState};
use super::store::Store;
use super::tracker::Tracker;
use super::{Context, Watched};
use crate::api::{Plan, RUN_NOW, Spec, Status, VmLoadForecaster};

/// Pods are not watched, so a running Job's is looked at this often.
const JOB_POLL: Duration = Duration::from_secs(10);
const REFUSED_JOB_RETRY: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error(transparent)]
    Panic(#[from] tokio::task::JoinError),
}

pub async fn reconcile(watched: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let entry = context.board.entry(&Owner::of(&*watched));
    let span = tracing::info_span!("forecaster", namespace = entry.owner.namespace, name = entry.owner.name);
    // The controller polls all passes in one task. In a task of its own, a pass that computes for
    // a while, or panics, holds up no other.
    let pass = async move {
        let wake = Pass::run(&context, &entry).await?;
        entry.failures.store(0, Ordering::Relaxed);
        // A timer may fire a moment early, and a forecast's deadline has no fractions.
        let wait = |wake: Timestamp| Timestamp::now().duration_until(wake).try_into().unwrap_or(Duration::ZERO);
        Ok(wake.map_or_else(Action::await_change, |wake| Action::requeue(wait(wake) + Duration::from_millis(20))))
    };
    tokio::spawn(pass.instrument(span)).await?
}

pub fn retry(watched: Arc<Watched>, error: &Error, context: Arc<Context>) -> Action {
    let Owner { namespace, name, .. } = Owner::of(&*watched);
    tracing::warn!(namespace, name, %error, "a pass failed, and will be repeated");
    let failures =
        context.board.get(&namespace, &name).map_or(0, |entry| entry.failures.fetch_add(1, Ordering::Relaxed));
    Action::requeue(Duration::from_secs(1 << failures.min(5)))
}

/// A deletion that is refused is tried again in the next pass, and must not hold up the status.
fn tidy(deleted: kube::Result<()>) {
    if let Err(error) = deleted {
        tracing::warn!(%error, "an old Job or model could not be deleted");
    }
}

/// The present, in the whole seconds that the API stores.
fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or(Timestamp::MAX)
}

struct Pass<'a> {
    context: &'a Context,
    entry: &'a Entry,
    object: DynamicObject,
    previous: Status,
}

impl<'a> Pass<'a> {
    fn api(context: &Context, owner: &Owner) -> Api<DynamicObject> {
        Api::namespaced_with(context.kube.clone(), &owner.namespace, &ApiResource::erase::<VmLoadForecaster>(&()))
    }

    /// Returns when the next pass is due.
    async fn run(context: &'a Context, entry: &'a Entry) -> kube::Result<Option<Timestamp>> {
        let object = Self::api(context, &entry.owner).get_opt(&entry.owner.name).await?;
        let alive = |object: &DynamicObject| {
            object.uid().as_ref() == Some(&entry.owner.uid) && object.metadata.deletion_timestamp.is_none()
        };
        let Some(object) = object.filter(alive) else {
            context.board.remove(&entry.owner);
            return Ok(None);
        };
        let previous = Status::deserialize(&object.data["status"]).unwrap_or_default();
        let (pass, mut tracker) = (Self { context, entry, object, previous }, entry.tracker.lock().await);
        match pass.adopt_spec(&mut tracker) {
            Ok(spec) => pass.serve(&spec, &mut tracker).await.map(Some),
            Err(problem) => {
                tracker.source = None;
                entry.publish(None);
                let mut conditions = Conditions::new(&pass.previous.conditions, pass.object.metadata.generation, now());
                pass.write(report::stalled(&pass.previous, problem, &mut conditions), conditions).await?;
                Ok(None)
            }
        }
    }

    fn adopt_spec(&self, tracker: &mut Tracker) -> Result<Spec, Problem> {
        let invalid = |error: &dyn std::error::Error| Problem::new(Reason::InvalidSpec, error);
        let spec = Spec::deserialize(&self.object.data["spec"]).map_err(|error| invalid(&error))?;
        let generation = self.object.metadata.generation;
        if tracker.source.is_none() || tracker.generation != generation {
            let plan = Plan::new(&spec).map_err(|error| invalid(&error))?;
            let url = self.context.config.prometheus_for(spec.prometheus.url.as_deref())?;
            let earlier = Some(&self.previous).filter(|status| status.observed_generation == generation);
            tracker.adopt(plan, url, earlier, self.context);
            tracker.generation = generation;
        }
        Ok(spec)
    }

    async fn serve(&self, spec: &Spec, tracker: &mut Tracker) -> kube::Result<Timestamp> {
        let (kube, owner) = (&self.context.kube, &self.entry.owner);
        let (jobs, store) = (Jobs { kube, owner }, Store { kube, owner });
        if let Some(source) = tracker.source.as_mut().filter(|_| !spec.suspend) {
            self.entry.publish(source.forecast.clone());
            source.read(Timestamp::now()).await;
        }
        // Jobs before models: a Job that is seen to be complete has stored its model by then.
        let seen_jobs = jobs.observe(now()).await?;
        let stored = store.list().await?;
        tracker.load_model(&store, &stored).await?;
        tracker.refresh();
        let (source, now) = (tracker.source.as_ref().expect("the spec has been adopted"), now());
        self.entry.publish(source.forecast.clone());

        let suspended = || Problem::new(Reason::Suspended, "spec.suspend is set");
        let mut obstacle = spec.suspend.then(suspended).or_else(|| source.obstacle(now));
        let facts = Facts {
            owner,
            fingerprint: &source.fingerprint(),
            run_now: self.object.annotations().get(RUN_NOW).map(String::as_str),
            interval: source.plan.training_interval.duration(),
            timeout: source.plan.training_timeout.duration(),
            may_start: obstacle.is_none(),
            recorded: self.previous.training.as_ref(),
            jobs: &seen_jobs,
            model: tracker.model.as_ref().map(|(stored, _)| SeenModel {
                job: &stored.provenance.job,
                fingerprint: &stored.provenance.fingerprint,
                stored_at: stored.stored_at,
            }),
        };
        let mut decision = decide(facts, now);

        for name in &decision.delete {
            tidy(jobs.delete(name).await);
        }
        if let Some(attempt) = decision.start.take() {
            match jobs.create(&attempt, &spec.training, &source.plan, &self.context.config).await {
                Ok(()) => (decision.last, decision.due) = (Some(attempt), None),
                // A quota, a webhook or a bad value in spec.training must not stop the forecasts.
                Err(kube::Error::Api(status)) => {
                    obstacle = Some(Problem::new(
                        Reason::JobRefused,
                        format!("the API server refused the Job: {}", status.message),
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        let running = decision.last.as_ref().filter(|last| last.state.is_active()).map(|last| &last.job);
        let kept = tracker.model.as_ref().map(|(stored, _)| stored.name.as_str());
        // A model that can't be read stays until a newer one can: a later release may have written it.
        for (place, old) in stored.iter().enumerate() {
            let superseded = stored[..place].iter().any(|newer| Some(newer.name.as_str()) == kept);
            if superseded || !old.is_whole() && Some(&old.provenance.job) != running {
                tidy(store.delete(old).await);
            }
        }

        let forecast = self.entry.forecast(now);
        let wakes = [
            (!spec.suspend).then(|| source.next_read()),
            forecast.as_ref().map(|forecast| forecast.valid_until),
            running.map(|_| now + JOB_POLL),
            decision.due.map(|due| if due > now { due } else { now + REFUSED_JOB_RETRY }),
        ];
        let source_problem = spec.suspend.then(suspended).or_else(|| source.problem(now));
        let training = TrainingState { last: decision.last, due: decision.due, obstacle };
        let mut conditions = Conditions::new(&self.previous.conditions, self.object.metadata.generation, now);
        let status = report::serving(tracker, source, forecast.as_deref(), source_problem, training, &mut conditions);
        self.write(status, conditions).await?;
        Ok(wakes.into_iter().flatten().min().unwrap_or(now + JOB_POLL))
    }

    /// Writes the status if it has changed, and only then tells of the changes.
    async fn write(&self, status: Status, conditions: Conditions<'_>) -> kube::Result<()> {
        let status =
            Status { observed_generation: self.object.metadata.generation, conditions: conditions.list, ..status };
        if status == self.previous {
            return Ok(());
        }
        let Owner { name, uid, .. } = &self.entry.owner;
        let (version, kind) = (VmLoadForecaster::api_version(&()), VmLoadForecaster::kind(&()));
        let patch =
            Patch::Apply(json!({"apiVersion": version, "kind": kind, "metadata": {"uid": uid}, "status": status}));
        Self::api(self.context, &self.entry.owner)
            .patch_status(name, &PatchParams::apply(MANAGER).force(), &patch)
            .await?;

        let reference = self.object.object_ref(&ApiResource::erase::<VmLoadForecaster>(&()));
        // A recorder that was kept would count a new event as a repeat, under the old message.
        let recorder = Recorder::new(self.context.kube.clone(), MANAGER.into());
        for event in &conditions.events {
            tracing::info!(reason = event.reason, "{}", event.note.as_deref().unwrap_or_default().escape_debug());
            if let Err(error) = recorder.publish(event, &reference).await {
                tracing::warn!(%error, "an event was lost");
            }
        }
        Ok(())
    }
}

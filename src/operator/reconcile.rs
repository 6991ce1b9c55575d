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

use super::backoff::doubled;
use super::board::{Entry, Figures};
use super::conditions::{Conditions, Problem, Reason};
use super::decide::{Decision, Facts, Placement, SeenJob, SeenModel, decide};
use super::jobs::Jobs;
use super::names::{MANAGER, Owner};
use super::route::Route;
use super::source::Source;
use super::status::{self, TrainingState};
use super::store::{Store, Stored};
use super::tracker::Tracker;
use super::{Context, Watched, shards};
use crate::api::spec::{Accelerator, Method};
use crate::api::{Plan, RUN_NOW, Spec, Status, VmLoadForecaster};

/// Pods are not watched, so a running Job's is looked at this often.
const JOB_POLL: Duration = Duration::from_secs(10);
const IDLE_POLL: Duration = Duration::from_secs(600);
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
    Action::requeue(doubled(Duration::from_secs(1), failures, Duration::from_secs(30)))
}

/// A deletion that is refused is tried again in the next pass, and must not hold up the status.
fn tidy(deleted: kube::Result<()>) {
    if let Err(error) = deleted {
        tracing::warn!(%error, "an old Job or model could not be deleted");
    }
}

/// Stored models and parts that nothing needs any more. One that can't be read stays until a newer
/// one can: a later release may have written it.
fn leftovers<'a>(stored: &'a [Stored], kept: Option<&Stored>, running: &[&str]) -> Vec<&'a Stored> {
    let newest_kept = stored.iter().position(|stored| kept.is_some_and(|kept| kept.name == stored.name));
    let is_left = |&(place, old): &(usize, &Stored)| match old.is_whole() && old.provenance.shard.is_none() {
        true => newest_kept.is_some_and(|kept| kept < place),
        false => !running.contains(&old.provenance.job.as_str()),
    };
    stored.iter().enumerate().filter(is_left).map(|(_, old)| old).collect()
}

fn suspended() -> Problem {
    Problem::new(Reason::Suspended, "spec.suspend is set")
}

/// The present, in the whole seconds that the API stores.
fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or(Timestamp::MAX)
}

struct Pass<'a> {
    context: &'a Context,
    entry: &'a Entry,
    /// Without its status, since all passes may be waiting for Prometheus at once.
    object: DynamicObject,
    previous: Status,
    /// This replica led before it read the object.
    led: bool,
}

impl<'a> Pass<'a> {
    fn api(context: &Context, owner: &Owner) -> Api<DynamicObject> {
        Api::namespaced_with(context.kube.clone(), &owner.namespace, &ApiResource::erase::<VmLoadForecaster>(&()))
    }

    /// Returns when the next pass is due.
    async fn run(context: &'a Context, entry: &'a Entry) -> kube::Result<Option<Timestamp>> {
        let led = context.leading.load(Ordering::Relaxed);
        let object = Self::api(context, &entry.owner).get_opt(&entry.owner.name).await?;
        let alive = |object: &DynamicObject| {
            object.uid().as_ref() == Some(&entry.owner.uid) && object.metadata.deletion_timestamp.is_none()
        };
        let Some(mut object) = object.filter(alive) else {
            context.board.remove(&entry.owner);
            return Ok(None);
        };
        let previous = Status::deserialize(object.data["status"].take()).unwrap_or_default();
        let (pass, mut tracker) = (Self { context, entry, object, previous, led }, entry.tracker.lock().await);
        match pass.adopt_spec(&mut tracker) {
            Ok(spec) => pass.serve(&spec, &mut tracker).await.map(Some),
            Err(problem) => {
                tracker.forget();
                entry.warm.store(true, Ordering::Relaxed);
                entry.publish(None);
                let mut conditions = Conditions::new(&pass.previous.conditions, pass.object.metadata.generation, now());
                pass.write(status::stalled(&pass.previous, problem, &mut conditions), conditions, &tracker).await?;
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
            let route = Route::new(&spec.prometheus, &self.context.config.sources)?;
            let earlier = Some(&self.previous).filter(|status| status.observed_generation == generation);
            tracker.adopt(plan, route, earlier, self.context);
            tracker.generation = generation;
        }
        Ok(spec)
    }

    fn leads(&self) -> bool {
        self.led && self.context.leading.load(Ordering::Relaxed)
    }

    async fn serve(&self, spec: &Spec, tracker: &mut Tracker) -> kube::Result<Timestamp> {
        let (context, owner) = (self.context, &self.entry.owner);
        let (jobs, store) = (Jobs { kube: &context.kube, owner, training: &spec.training }, Store { context, owner });
        self.entry.publish(tracker.forecast.clone());
        if !spec.suspend {
            tracker.read(context, &owner.namespace).await;
        }
        let observed = self.observe(&jobs, &store, tracker).await;
        // A model that is held serves, though the API server will not list what is stored.
        if observed.is_ok() || tracker.model.is_some() {
            tracker.refresh(context).await;
            self.entry.publish(tracker.forecast.clone());
        }
        let (seen_jobs, stored) = observed?;
        let (source, now) = (tracker.source.as_ref().expect("the spec has been adopted"), now());
        self.entry.warm.fetch_or(spec.suspend || source.is_settled(), Ordering::Relaxed);

        let training = if self.leads() {
            let training = self.train(spec, tracker, source, &jobs, &seen_jobs, now).await?;
            let active = seen_jobs.iter().filter(|job| job.is_running()).map(|job| &job.attempt);
            let running: Vec<&str> = active
                .chain(training.last.iter().filter(|last| last.state.is_active()))
                .map(|it| it.job.as_str())
                .collect();
            for old in leftovers(&stored, tracker.model.as_ref().map(|(stored, _)| stored), &running) {
                tidy(store.delete(old).await);
            }
            training
        } else {
            TrainingState { last: self.previous.training.clone(), due: None, obstacle: None }
        };

        let forecast = self.entry.forecast(now);
        let wakes = [
            (!spec.suspend).then(|| source.next_read()),
            forecast.as_ref().map(|forecast| forecast.valid_until),
            training.last.as_ref().filter(|last| last.state.is_active()).map(|_| now + JOB_POLL),
            training.due.filter(|&due| due > now),
            training
                .obstacle
                .as_ref()
                .filter(|obstacle| obstacle.reason == Reason::JobRefused)
                .map(|_| now + REFUSED_JOB_RETRY),
        ];
        let source_problem = spec.suspend.then(suspended).or_else(|| source.problem(now));
        let mut conditions = Conditions::new(&self.previous.conditions, self.object.metadata.generation, now);
        let status = status::serving(tracker, source, forecast.as_deref(), source_problem, training, &mut conditions);
        self.write(status, conditions, tracker).await?;
        Ok(wakes.into_iter().flatten().min().unwrap_or(now + IDLE_POLL))
    }

    /// Lists the Jobs and the models, and loads the newest.
    async fn observe(
        &self,
        jobs: &Jobs<'_>,
        store: &Store<'_>,
        tracker: &mut Tracker,
    ) -> kube::Result<(Vec<SeenJob>, Vec<Stored>)> {
        // Jobs before models: a Job that is seen to be complete has stored its model by then.
        let seen_jobs = jobs.observe(now()).await?;
        let mut stored = store.list().await?;
        tracker.load_model(store, &stored).await?;
        // Whoever decides about a finished Job must have joined its shards.
        if self.leads() && shards::join(store, &stored, &seen_jobs, tracker).await? {
            stored = store.list().await?;
            tracker.load_model(store, &stored).await?;
        }
        Ok((seen_jobs, stored))
    }

    /// Decides about training, and deletes and creates Jobs accordingly.
    async fn train(
        &self,
        spec: &Spec,
        tracker: &Tracker,
        source: &Source,
        jobs: &Jobs<'_>,
        seen: &[SeenJob],
        now: Timestamp,
    ) -> kube::Result<TrainingState> {
        let (placement, no_image) = match (spec.training.accelerator, &self.context.config.jobs.gpu) {
            (Accelerator::Auto, Some(gpu)) => (Placement::GpuOrCpu(gpu.wait.duration()), false),
            (Accelerator::Gpu, gpu) => (Placement::Gpu, gpu.is_none()),
            (Accelerator::Auto | Accelerator::Cpu, _) => (Placement::Cpu, false),
        };
        let newest = tracker.no_room.as_ref().map(|model| &model.0).or(tracker.model.as_ref().map(|model| &model.0));
        let facts = Facts {
            owner: &self.entry.owner,
            fingerprint: &source.fingerprint(),
            run_now: self.object.annotations().get(RUN_NOW).map(String::as_str),
            interval: source.plan.training_interval.duration(),
            timeout: source.plan.training_timeout.duration(),
            placement,
            shards: if spec.method == Method::PerVm { spec.training.shards } else { 1 },
            may_start: None,
            drifted: tracker.has_drifted(),
            recorded: self.previous.training.as_ref(),
            jobs: seen,
            model: newest.map(|Stored { provenance, stored_at, .. }| SeenModel {
                job: &provenance.job,
                fingerprint: &provenance.fingerprint,
                stored_at: *stored_at,
                partial: provenance.partial,
            }),
        };
        // Looking for obstacles goes through the history, so it waits until a Job is due.
        let is_due = decide(facts, now).due.is_some_and(|due| due <= now);
        let advice =
            "training.accelerator is Gpu, and the chart names no CUDA image; set its image.cudaTag, or use Auto";
        let find = || {
            spec.suspend
                .then(suspended)
                .or(no_image.then(|| Problem::new(Reason::NoCudaImage, advice)))
                .or(tracker.no_room.as_ref().map(|(_, problem)| problem.clone()))
                .or_else(|| source.obstacle(now))
        };
        let obstacle = is_due.then(find).flatten();
        let may_start = source.newest().filter(|_| obstacle.is_none());
        let Decision { last, start, delete, due } = decide(Facts { may_start, ..facts }, now);

        for name in &delete {
            tidy(jobs.delete(name).await);
        }
        let Some(attempt) = start else { return Ok(TrainingState { last, due, obstacle }) };
        match jobs.create(&attempt, &source.plan, &self.context.config).await {
            Ok(()) => Ok(TrainingState { last: Some(attempt), due: None, obstacle }),
            // A quota, a webhook or a bad value in spec.training must not stop the forecasts.
            Err(kube::Error::Api(status)) => {
                let refused =
                    Problem::new(Reason::JobRefused, format!("the API server refused the Job: {}", status.message));
                Ok(TrainingState { last, due, obstacle: Some(refused) })
            }
            Err(error) => Err(error),
        }
    }

    /// The leader writes the status if it has changed, and only then tells of the changes.
    async fn write(&self, status: Status, conditions: Conditions<'_>, tracker: &Tracker) -> kube::Result<()> {
        let leads = self.leads();
        let status =
            Status { observed_generation: self.object.metadata.generation, conditions: conditions.list, ..status };
        self.entry.set_figures(Figures {
            status: Status {
                conditions: if leads { &status } else { &self.previous }.conditions.clone(),
                model: status.model.clone(),
                training: status.training.clone(),
                accuracy: status.accuracy.clone(),
                saturated: status.saturated.clone(),
                ..Status::default()
            },
            skipped: tracker.report.skipped.len(),
            measured: tracker.measured.clone(),
        });
        if status == self.previous || !leads {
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

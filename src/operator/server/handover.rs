//! The operator's side of a training Job: it hands out the history and takes in the model.
//!
//! The paths name no forecaster. The token names a pod, the pod its Job, and the Job its forecaster.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use tokio::task::block_in_place;

use super::access::{self, PodIdentity, Refusal};
use crate::api::status::Attempt;
use crate::forecast::{Model, Shard, Task};
use crate::history::History;
use crate::operator::board::Entry;
use crate::operator::names::{Owner, controller};
use crate::operator::source::Source;
use crate::operator::store::{LARGEST_MODEL, Provenance, Store};
use crate::operator::tracker::Tracker;
use crate::operator::{Context, jobs};

const LONGEST_UPLOAD: Duration = Duration::from_secs(60);

pub fn routes() -> Router<Arc<Context>> {
    Router::new().route("/v1/training/task", post(task)).route("/v1/training/model", get(serving).put(deliver))
}

/// A running pod of a training Job.
struct Caller {
    entry: Arc<Entry>,
    attempt: Attempt,
    shard: Option<Shard>,
}

impl FromRequestParts<Arc<Context>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, context: &Arc<Context>) -> Result<Self, Refusal> {
        let stranger = || Refusal::new(StatusCode::FORBIDDEN, "this token is not a running training Job's");
        let PodIdentity { namespace, name, uid } =
            access::pod(context, &request.headers).await?.ok_or_else(stranger)?;
        let watched = &context.config.namespaces;
        if !watched.is_empty() && !watched.contains(&namespace) {
            return Err(stranger());
        }
        let pod = Api::<Pod>::namespaced(context.kube.clone(), &namespace).get_metadata_opt(&name).await?;
        let pod = pod.filter(|pod| pod.uid() == Some(uid)).ok_or_else(stranger)?;
        let parent = controller(&pod, "Job").ok_or_else(stranger)?;
        let job = Api::<Job>::namespaced(context.kube.clone(), &namespace).get_opt(&parent.name).await?;
        let job =
            job.filter(|job| job.uid().as_ref() == Some(&parent.uid) && jobs::is_running(job)).ok_or_else(stranger)?;
        let (owner, attempt) = Owner::of_child(&job).zip(jobs::attempt_of(&job)).ok_or_else(stranger)?;
        let entry = context.board.get(&owner.namespace, &owner.name).ok_or_else(Refusal::not_yet)?;
        let index =
            pod.annotations().get("batch.kubernetes.io/job-completion-index").and_then(|index| index.parse().ok());
        let shard = index.map(|index| Shard { index, count: attempt.shards.unsigned_abs() });
        (entry.owner.uid == owner.uid).then_some(Self { entry, attempt, shard }).ok_or_else(stranger)
    }
}

impl Caller {
    fn source<'a>(&self, tracker: &'a Tracker) -> Result<&'a Source, Refusal> {
        let source = tracker.source.as_ref().ok_or_else(Refusal::not_yet)?;
        let current = source.fingerprint() == self.attempt.fingerprint;
        current
            .then_some(source)
            .ok_or_else(|| Refusal::new(StatusCode::CONFLICT, "the settings have changed since this Job was made"))
    }
}

/// The body names the last VM that the Job has.
async fn task(caller: Caller, after: String) -> Result<Vec<u8>, Refusal> {
    let tracker = caller.entry.tracker.lock().await;
    let source = caller.source(&tracker)?;
    if !source.feed.is_whole() || source.history().vms.is_empty() {
        return Err(Refusal::not_yet());
    }
    // Every shard, and every replica that it asks, ends at the same sample.
    let through = source.history().grid.floor(caller.attempt.through.as_second());
    if source.newest() < Some(caller.attempt.through) {
        return Err(Refusal::not_yet());
    }
    Ok(block_in_place(|| Task::page(&source.plan.settings, source.history(), through, &after)))
}

/// The model that the Job has to beat; nothing if there is none.
async fn serving(caller: Caller) -> Result<Vec<u8>, Refusal> {
    let tracker = caller.entry.tracker.lock().await;
    caller.source(&tracker)?;
    let own = |model: &Arc<Model>| model.only(caller.shard.unwrap_or(Shard::WHOLE)).to_bytes();
    Ok(block_in_place(|| tracker.serving().map(own).unwrap_or_default()))
}

async fn deliver(State(context): State<Arc<Context>>, caller: Caller, body: Body) -> Result<(), Refusal> {
    let unusable = |problem: &dyn std::fmt::Display| {
        Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, format!("the model was refused: {problem}"))
    };
    let (queries, empty, settings) = {
        let tracker = caller.entry.tracker.lock().await;
        let source = caller.source(&tracker)?;
        (
            source.plan.queries_fingerprint(),
            History::new(source.history().grid, source.history().loads.clone()),
            source.plan.settings.clone(),
        )
    };
    let store = Store { context: &context, owner: &caller.entry.owner };
    let _turn = store.turn(body.size_hint().upper().map_or(usize::MAX, |bytes| bytes as usize)).await;
    let upload =
        tokio::time::timeout(LONGEST_UPLOAD, axum::body::to_bytes(body, LARGEST_MODEL + LARGEST_MODEL / 8)).await;
    let bytes = upload
        .map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))?
        .map_err(|error| unusable(&error))?;
    let model = block_in_place(|| Model::from_bytes(&bytes)).map_err(|error| unusable(&error))?;
    model.misfit(&empty, &settings).map_or(Ok(()), |misfit| Err(unusable(&misfit)))?;
    drop(model);
    let Attempt { job, number, fingerprint, .. } = caller.attempt;
    let provenance = Provenance { job, attempt: number, fingerprint, queries, shard: caller.shard, partial: false };
    store.save(provenance, &bytes).await.map_err(|error| match error {
        kube::Error::Api(status) if status.is_forbidden() || status.is_already_exists() => unusable(&status.message),
        other => other.into(),
    })
}

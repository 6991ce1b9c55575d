//! The operator's side of a training Job: it hands out the history and takes in the model.
//!
//! The paths name no forecaster. The token names a pod, the pod its Job, and the Job its forecaster.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use tokio::task::block_in_place;

use super::access::{self, Refusal};
use super::board::Entry;
use super::names::{Owner, controller};
use super::store::{LARGEST_MODEL, Provenance, Store};
use super::tracker::{Source, Tracker};
use super::{Context, jobs};
use crate::api::status::Attempt;
use crate::forecast::{Model, Task};

pub fn routes() -> Router<Arc<Context>> {
    Router::new().route("/v1/training/task", post(task)).route("/v1/training/model", get(serving).put(deliver))
}

/// A running pod of a training Job.
struct Caller {
    entry: Arc<Entry>,
    attempt: Attempt,
}

impl FromRequestParts<Arc<Context>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, context: &Arc<Context>) -> Result<Self, Refusal> {
        let stranger = || Refusal::new(StatusCode::FORBIDDEN, "this token is not a running training Job's");
        let user = access::authenticate(&context.kube, &request.headers, Some(jobs::AUDIENCE)).await?;
        let namespace =
            user.username.as_deref().and_then(|name| name.strip_prefix("system:serviceaccount:")?.split(':').next());
        let pod = user.extra.as_ref().and_then(|extra| extra.get("authentication.kubernetes.io/pod-name")?.first());
        let (namespace, pod) = namespace.zip(pod).ok_or_else(stranger)?;

        let pod = Api::<Pod>::namespaced(context.kube.clone(), namespace)
            .get_metadata_opt(pod)
            .await?
            .ok_or_else(stranger)?;
        let parent = controller(&pod, "Job").ok_or_else(stranger)?;
        let job = Api::<Job>::namespaced(context.kube.clone(), namespace).get_opt(&parent.name).await?;
        let job =
            job.filter(|job| job.uid().as_ref() == Some(&parent.uid) && jobs::is_running(job)).ok_or_else(stranger)?;
        let (owner, attempt) = Owner::of_child(&job).zip(jobs::attempt_of(&job)).ok_or_else(stranger)?;
        let entry = context.board.get(&owner.namespace, &owner.name).ok_or_else(Refusal::not_yet)?;
        (entry.owner.uid == owner.uid).then_some(Self { entry, attempt }).ok_or_else(stranger)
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
    if !source.feed.missing().is_empty() || source.history().vms.is_empty() {
        return Err(Refusal::not_yet());
    }
    Ok(block_in_place(|| Task::page(&source.plan.settings, source.history(), &after)))
}

/// The model that the Job has to beat; nothing if there is none.
async fn serving(caller: Caller) -> Result<Vec<u8>, Refusal> {
    let tracker = caller.entry.tracker.lock().await;
    caller.source(&tracker)?;
    Ok(block_in_place(|| tracker.serving().map(|model| model.to_bytes()).unwrap_or_default()))
}

async fn deliver(State(context): State<Arc<Context>>, caller: Caller, body: Body) -> Result<(), Refusal> {
    let unusable = |problem: &dyn std::fmt::Display| {
        Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, format!("the model was refused: {problem}"))
    };
    let bytes =
        axum::body::to_bytes(body, LARGEST_MODEL + LARGEST_MODEL / 8).await.map_err(|error| unusable(&error))?;
    let model = block_in_place(|| Model::from_bytes(&bytes)).map_err(|error| unusable(&error))?;
    let queries = {
        let tracker = caller.entry.tracker.lock().await;
        let source = caller.source(&tracker)?;
        model.misfit(source.history(), &source.plan.settings).map_or(Ok(()), |misfit| Err(unusable(&misfit)))?;
        source.plan.queries_fingerprint()
    };
    let Attempt { job, number, fingerprint, .. } = caller.attempt;
    let store = Store { kube: &context.kube, owner: &caller.entry.owner };
    store.save(Provenance { job, attempt: number, fingerprint, queries }, &bytes).await.map_err(|error| match error {
        kube::Error::Api(status) if status.is_forbidden() => unusable(&status.message),
        other => other.into(),
    })
}

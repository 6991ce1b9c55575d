//! Training Jobs: what they look like, and how they are doing.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::Config;
use super::decide::SeenJob;
use super::names::{self, Owner};
use crate::api::Plan;
use crate::api::spec::Training;
use crate::api::status::{Attempt, AttemptState, Trigger};

const ATTEMPT: &str = "vmforecast.io/attempt";
const PLACEMENT: &str = "vmforecast.io/placement";

/// The API server refuses a token for this audience. Only the operator takes it, and only from
/// the pod that it was made for.
pub const AUDIENCE: &str = "vmforecast.io/training";
const SHARD_RETRIES: i32 = 2;
const TOKEN_FOLDER: &str = "/var/run/vmforecast";

/// A Job gets its pod at once, unless a quota, a policy or a queue holds it back.
const PODLESS_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// The pod of a node that has died is never gone. Its token is refused, so the next Job need not wait for it.
const LONGEST_LEAVING: SignedDuration = SignedDuration::from_mins(5);

pub fn attempt_of(job: &Job) -> Option<Attempt> {
    names::annotation::<Attempt>(job, ATTEMPT).filter(|attempt| attempt.job == job.name_any())
}

pub fn is_running(job: &Job) -> bool {
    job.metadata.deletion_timestamp.is_none() && condition(job, "Complete").or(condition(job, "Failed")).is_none()
}

pub struct Jobs<'a> {
    pub kube: &'a Client,
    pub owner: &'a Owner,
    pub training: &'a Training,
}

impl Jobs<'_> {
    fn api(&self) -> Api<Job> {
        Api::namespaced(self.kube.clone(), &self.owner.namespace)
    }

    /// Of what decides whether and where a Job's pod can run.
    fn placement(&self) -> String {
        let Training { resources, node_selector, tolerations, runtime_class_name, labels, .. } = self.training;
        names::fingerprint(&(resources, node_selector, tolerations, runtime_class_name, labels))
    }

    pub async fn create(&self, attempt: &Attempt, plan: &Plan, config: &Config) -> kube::Result<()> {
        let training = self.training;
        let mut metadata = self.owner.child(&attempt.job, "training", (ATTEMPT, attempt));
        metadata.annotations.get_or_insert_default().insert(PLACEMENT.into(), self.placement());
        metadata.labels = Some(training.labels.clone().into_iter().chain(self.owner.labels("training")).collect());
        let url = format!("{}/v1/training", config.own_url.as_str().trim_end_matches('/'));
        let gpu = config.jobs.gpu.as_ref().filter(|_| attempt.gpu);
        let mut resources = training.resources.as_ref().unwrap_or(&config.jobs.resources).clone();
        let mut tolerations = training.tolerations.clone();
        if let Some(gpu) = gpu {
            resources.limits.get_or_insert_default().entry(gpu.resource.clone()).or_insert(Quantity("1".into()));
            tolerations.extend(gpu.tolerations.clone());
        }
        // What the forecaster asks for its GPU would keep the fallback from running too.
        let left_gpu = config.jobs.gpu.as_ref().filter(|_| attempt.trigger == Trigger::CpuFallback);
        for amounts in [&mut resources.requests, &mut resources.limits].into_iter().flatten() {
            amounts.retain(|name, _| left_gpu.is_none_or(|gpu| gpu.resource != *name));
        }
        let own_class = training.runtime_class_name.as_ref().filter(|_| left_gpu.is_none());
        let runtime_class = gpu.map(|gpu| &gpu.runtime_class_name).filter(|name| !name.is_empty());
        let container = json!({
            "name": "train",
            "image": gpu.map_or(&config.jobs.image, |gpu| &gpu.image),
            "imagePullPolicy": config.jobs.pull_policy,
            "args": [
                "job", "--url", url, "--token-file", format!("{TOKEN_FOLDER}/token"),
                "--device", if gpu.is_some() { "cuda" } else { "cpu" }, "--shards", attempt.shards.to_string(),
            ],
            "resources": resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [{"name": "token", "mountPath": TOKEN_FOLDER, "readOnly": true}],
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        });
        let token = json!({"serviceAccountToken": {"audience": AUDIENCE, "expirationSeconds": 600, "path": "token"}});
        let pod = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "imagePullSecrets": config.jobs.pull_secrets,
            "nodeSelector": training.node_selector,
            "tolerations": tolerations,
            "runtimeClassName": own_class.or(runtime_class),
            "containers": [container],
            "volumes": [{"name": "token", "projected": {"sources": [token]}}],
        });
        let sharded = |value: serde_json::Value| (attempt.shards > 1).then_some(value);
        let job = json!({"metadata": metadata, "spec": {
            "completionMode": sharded("Indexed".into()),
            "completions": attempt.shards,
            "parallelism": attempt.shards,
            "backoffLimitPerIndex": sharded(SHARD_RETRIES.into()),
            // The operator retries a whole Job, with a longer wait each time. An eviction is not a failure.
            "backoffLimit": (attempt.shards == 1).then_some(0),
            "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]},
            "activeDeadlineSeconds": plan.training_timeout.seconds(),
            "template": {"metadata": {"labels": self.owner.labels("training")}, "spec": pod},
        }});
        let job = serde_json::from_value(job).map_err(kube::Error::SerdeError)?;
        names::create(&self.api(), &job, self.owner).await
    }

    /// The Job stays in view until its pods are gone, so the next one can wait for that.
    pub async fn delete(&self, name: &str) -> kube::Result<()> {
        names::unless_done(self.api().delete(name, &DeleteParams::foreground()).await)
    }

    pub async fn observe(&self, now: Timestamp) -> kube::Result<Vec<SeenJob>> {
        let mut seen = Vec::new();
        for job in self.api().list(&self.owner.children()).await?.into_iter().filter(|job| self.owner.owns(job)) {
            let is_lost = job.metadata.deletion_timestamp.as_ref().is_some_and(|since| since.0 + LONGEST_LEAVING < now);
            let Some(attempt) = attempt_of(&job).filter(|_| !is_lost) else { continue };
            let ((state, message), started) = if condition(&job, "Complete").is_some() {
                ((AttemptState::JobSucceeded, None), true)
            } else {
                let own = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
                let pods = Api::<Pod>::namespaced(self.kube.clone(), &self.owner.namespace);
                let pods = pods.list(&ListParams::default().labels(&own)).await?;
                // Of several shards' pods, the newest that has not done its part tells most.
                let phase = |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.clone()).unwrap_or_default();
                let telling = pods.iter().max_by_key(|pod| (phase(pod) != "Succeeded", pod.creation_timestamp()));
                let started = pods.iter().any(|pod| ["Running", "Succeeded", "Failed"].contains(&phase(pod).as_str()));
                (diagnose(&job, telling, now.duration_since(attempt.started_at)), started)
            };
            let failed_shards =
                job.status.as_ref().and_then(|status| status.failed_indexes.as_ref()).filter(|_| state.is_failure());
            let shards = failed_shards
                .filter(|list| !list.is_empty())
                .map(|list| format!("in shard {list}, "))
                .unwrap_or_default();
            let message = message.map(|message| shards + &message);
            let (leaving, failing) =
                (job.metadata.deletion_timestamp.is_some(), condition(&job, "FailureTarget").is_some());
            let misplaced = job.annotations().get(PLACEMENT) != Some(&self.placement());
            seen.push(SeenJob { attempt, state, message, started, leaving, failing, misplaced });
        }
        Ok(seen)
    }
}

/// The reason of a condition that is True.
fn condition<'a>(job: &'a Job, kind: &str) -> Option<&'a str> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    let found = conditions.iter().find(|condition| condition.type_ == kind && condition.status == "True")?;
    Some(found.reason.as_deref().unwrap_or_default())
}

/// A Job says only that it failed or has not finished. The cause is on its pod.
fn diagnose(job: &Job, pod: Option<&Pod>, age: SignedDuration) -> (AttemptState, Option<String>) {
    let status = pod.and_then(|pod| pod.status.as_ref());
    let container = status.and_then(|status| status.container_statuses.as_ref()?.first()?.state.as_ref());
    let told = |reason: &Option<String>, message: &Option<String>| {
        let parts: Vec<&str> = [reason, message].into_iter().flatten().map(|part| part.trim()).collect();
        Some(format!("{:.600}", parts.join(": ")))
    };
    if let Some(reason) = condition(job, "Failed") {
        return match container.and_then(|state| state.terminated.as_ref()) {
            _ if reason == "DeadlineExceeded" => {
                (AttemptState::DeadlineExceeded, Some("it ran for all of training.timeout".into()))
            }
            Some(end) if end.reason.as_deref() == Some("OOMKilled") || end.exit_code == 137 => {
                let advice =
                    "it was killed, as for lack of memory; raise training.resources.limits.memory or shorten history";
                (AttemptState::OutOfMemory, Some(advice.into()))
            }
            Some(end) => (AttemptState::JobFailed, told(&Some(format!("exit code {}", end.exit_code)), &end.message)),
            None => {
                (AttemptState::JobFailed, told(&Some(reason.into()), &status.and_then(|status| status.message.clone())))
            }
        };
    }
    let conditions = status.and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    let unscheduled =
        conditions.iter().find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
    let waiting = container.and_then(|state| state.waiting.as_ref()).filter(|waiting| waiting.message.is_some());
    let obstacle = match (unscheduled, waiting) {
        (Some(condition), _) => told(&condition.reason, &condition.message),
        (_, Some(waiting)) => told(&waiting.reason, &waiting.message),
        _ if pod.is_none() && age > PODLESS_GRACE => {
            Some("it has no pod; `kubectl describe job` shows the quota, policy or queue that holds it back".into())
        }
        _ => None,
    };
    (if obstacle.is_some() { AttemptState::JobPending } else { AttemptState::JobRunning }, obstacle)
}

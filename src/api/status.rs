//! What the operator reports, and the command line prints. `kubectl explain` shows the doc comments.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The forecast, the model behind it, and why they are as they are.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: a valid forecast is being served. SourceReady: Prometheus gives recent samples.
    /// Trained: a Job's model is in use. Training: a Job is running. Stalled: the spec must change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The columns of kubectl get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overview: Option<Overview>,
    /// The current forecast. It is absent, and never 0, when there is no valid one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// The result of the last training that succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelStatus>,
    /// By load, how the forecasts have done since the operator started. An error counts half after 144 steps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub accuracy: BTreeMap<String, Accuracy>,
    /// By load, the share of the VMs within 5% of its max. Their demand is higher than it looks.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub saturated: BTreeMap<String, f64>,
    /// The last training Job. This record outlives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<Attempt>,
    /// How much history there really is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<HistoryStatus>,
    /// VMs, or single loads of theirs, that have no forecast.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Finding>,
    /// Faults in the data of loads that have a forecast all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Finding>,
    /// How many more entries skipped and warnings would have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_findings: Option<i64>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accuracy {
    /// The RMSE of the total's mean, over the first 12 steps of each forecast.
    pub error: f64,
    /// The same for repeating the last value.
    pub last_value_error: f64,
    /// The share of the total's values that stayed at or below p90. It should be near 0.9.
    pub p90_coverage: f64,
    /// The pinball loss of up to 16 VMs, as a ratio to the last value's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_error_ratio: Option<f64>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    /// How many VMs have a forecast.
    pub vms: i64,
    /// What makes the forecast: Baseline, Pretrained, or the trained variant, Plain or Enhanced.
    pub model: String,
    /// The total's peak for the first load.
    pub peak: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The time of the last sample used. The first value of each list is one step later.
    pub origin: Timestamp,
    /// The time between values.
    pub step: String,
    /// The forecast is withdrawn at this time unless a newer one has replaced it.
    pub valid_until: Timestamp,
    /// The sum over the VMs, by load. It is forecast as a series of its own, since the sum of the
    /// VMs' quantiles is not a quantile of their sum.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub total: BTreeMap<String, LoadForecast>,
    /// Each VM's forecast, in order of name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vms: Vec<VmForecast>,
    /// How many VMs are left out to keep the status small. The operator's endpoint has them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_vms: Option<i64>,
}

impl Forecast {
    pub fn without_vms(&self) -> Self {
        Self { step: self.step.clone(), total: self.total.clone(), vms: Vec::new(), omitted_vms: None, ..*self }
    }
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VmForecast {
    /// The VM's name.
    pub name: String,
    /// What made the forecast: a Trained network, the Pretrained one, or a Baseline.
    pub source: Source,
    /// Which of its two networks the VM got, under the PerVm method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    /// The forecasts by load.
    pub loads: BTreeMap<String, LoadForecast>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadForecast {
    /// The highest value of spec.quantile until spec.leadTime after the next forecast.
    pub peak: f64,
    /// The expected value at each step.
    pub mean: Vec<f64>,
    /// The load should be below this one time in ten.
    pub p10: Vec<f64>,
    /// The median at each step.
    pub p50: Vec<f64>,
    /// The load should be above this one time in ten.
    pub p90: Vec<f64>,
    /// What made the forecast. A VM's load has it only where it differs from the VM's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Baseline,
    Pretrained,
    Trained,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variant {
    Plain,
    Enhanced,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Replaced,
    KeptPrevious,
    KeptPretrained,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelStatus {
    /// The method that was trained.
    pub method: super::spec::Method,
    /// The network with the lower validation error: Plain, or Enhanced by SFE.
    pub variant: Variant,
    /// Whether the new network Replaced the one being served, or was no better than it.
    pub outcome: Outcome,
    /// When the model was stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trained_at: Option<Timestamp>,
    /// The time of the last sample that training saw.
    pub trained_through: Timestamp,
    /// What it was trained on: cpu, or cuda with the GPU's name.
    pub device: String,
    /// How many VMs there were.
    pub vms: i64,
    /// Errors on the end of the history, which no network was trained on. Lower is better.
    pub validation: Validation,
    /// Why only one network was trained, if so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    /// What the figures measure.
    pub measure: String,
    /// The network trained on the plain samples.
    pub plain: f64,
    /// The network trained on SFE's samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enhanced: Option<f64>,
    /// The pretrained network, untuned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pretrained: Option<f64>,
    /// The model that was being served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<f64>,
    /// Repeating the last value.
    pub last_value: f64,
    /// Repeating last week, or yesterday where there is no last week.
    pub seasonal: f64,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Counts this forecaster's Jobs from 1.
    pub number: i64,
    /// The Job's name.
    pub job: String,
    /// Why it was started.
    pub trigger: Trigger,
    /// Whether it asked for a GPU.
    pub gpu: bool,
    /// How many pods share its VMs.
    pub shards: i32,
    /// The time of the last sample that it is given.
    pub through: Timestamp,
    /// A hash of the settings that shape the model.
    pub fingerprint: String,
    /// The value that the annotation vmforecast.io/run-now had when it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_now: Option<String>,
    /// When it was created.
    pub started_at: Timestamp,
    /// When it was seen to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// How it is doing, or how it ended.
    pub state: AttemptState,
    /// What holds it up, or why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How many Jobs in a row have failed. Each doubles the wait for the next.
    pub failures: i32,
    /// How many Jobs in a row drift has started. Each doubles the wait for the next.
    pub drifts: i32,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    NoModel,
    SettingsChanged,
    Interval,
    Requested,
    Retry,
    Drift,
    CpuFallback,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttemptState {
    JobRunning,
    JobPending,
    JobSucceeded,
    JobCancelled,
    JobFailed,
    OutOfMemory,
    DeadlineExceeded,
    GpuUnavailable,
}

impl AttemptState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::JobRunning | Self::JobPending)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::JobFailed | Self::OutOfMemory | Self::DeadlineExceeded | Self::GpuUnavailable)
    }
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryStatus {
    /// The time of the oldest sample.
    pub from: Timestamp,
    /// The time that the samples cover.
    pub span: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The VM's name, or * for all.
    pub name: String,
    /// The load, unless all the VM's loads are meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<String>,
    /// The kind of fault.
    pub reason: FindingReason,
    /// What was found, and what to do.
    pub message: String,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FindingReason {
    NoSamples,
    NoRecentSamples,
    AmbiguousSeries,
    WrongUnit,
    StrayValues,
    BareCounter,
    UnreadHistory,
}

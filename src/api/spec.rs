//! What users write. Each doc comment on a field is shown by `kubectl explain`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Status;
use super::rules::{at_most, duration, each_a_label_name, label_name, rule};

/// Which VMs to forecast, and how.
#[derive(CustomResource, JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "vmforecast.io",
    version = "v1alpha1",
    kind = "VmLoadForecaster",
    shortname = "vlf",
    namespaced,
    status = "Status",
    doc = "Forecasts the loads of a group of virtual machines from their history in Prometheus.",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "VMs", "type": "integer", "jsonPath": ".status.overview.vms"}"#,
    printcolumn = r#"{"name": "Model", "type": "string", "jsonPath": ".status.overview.model"}"#,
    printcolumn = r#"{"name": "Peak", "type": "string", "jsonPath": ".status.overview.peak"}"#,
    printcolumn = r#"{"name": "Training", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Training\")].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[schemars(extend("x-kubernetes-validations" = [
    at_most("step", 1, "horizon", "horizon must be at least one step long; lengthen horizon or shorten step"),
    at_most("horizon", super::Plan::MOST_STEPS, "step", "horizon must be at most 288 steps long; shorten horizon or lengthen step"),
]))]
#[serde(rename_all = "camelCase", default)]
pub struct VmLoadForecasterSpec {
    /// The VMs to forecast. By default, every VM that the exporter reports.
    pub targets: Targets,
    /// Where the history comes from.
    pub prometheus: Prometheus,
    /// The loads to forecast together.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(extend("x-kubernetes-validations" = [rule("size(self) > 0", "loads must name at least one load")]))]
    pub loads: Vec<LoadSpec>,
    /// The time between samples, and between forecasts: from 15s to 1h. The default is 5m, or
    /// the nearest step that suits the horizon.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("step", "15s", "1h")]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// How far ahead to forecast: 1 to 288 steps, rounded up to whole steps. The default is 1h.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("horizon", "15s", "12d")]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub horizon: Option<String>,
    /// How much of the past to learn from.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("history", "5m", "400d")]))]
    pub history: String,
    /// How long new capacity takes to arrive. Each peak looks this far past the next forecast.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("leadTime", "0s", "12d")]))]
    pub lead_time: String,
    /// The quantile whose highest value is published as the peak: from 0.5 to 0.99.
    #[schemars(extend("x-kubernetes-validations" = [rule("self >= 0.5 && self <= 0.99", "quantile must be from 0.5 to 0.99")]))]
    pub quantile: f64,
    /// Fleet tunes one pretrained network on all the VMs. PerVm trains a network for each VM, of
    /// which there may be 200.
    pub method: Method,
    /// The share of the training samples that SFE replaces for the second network: those whose
    /// loads depend least on each other. At 0 only one network is trained.
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "self >= 0.0 && self < 1.0",
        "delta is the share of the samples that are replaced, so it must be at least 0 and below 1"
    )]))]
    pub delta: f64,
    /// The steps in a sample's window, from 2 to 64. SFE measures the loads' dependence over it.
    /// PerVm's network reads only this window; Fleet looks for past moments that match it.
    #[schemars(extend("x-kubernetes-validations" = [rule("self >= 2 && self <= 64", "windowSize must be from 2 to 64 steps")]))]
    pub window_size: i32,
    /// When and where the training Jobs run.
    pub training: Training,
    /// Stops queries and new training Jobs. The last forecast stays until it expires.
    pub suspend: bool,
}

impl Default for VmLoadForecasterSpec {
    fn default() -> Self {
        Self {
            targets: Targets::default(),
            prometheus: Prometheus::default(),
            loads: ["cpu", "memory"].map(LoadSpec::named).into(),
            step: None,
            horizon: None,
            history: "14d".into(),
            lead_time: "15m".into(),
            quantile: 0.9,
            method: Method::Fleet,
            delta: 0.1,
            window_size: 8,
            training: Training::default(),
            suspend: false,
        }
    }
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Fleet,
    PerVm,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exporter {
    #[default]
    NodeExporter,
    WindowsExporter,
    KubeVirt,
    Libvirt,
    VMware,
    Proxmox,
    CAdvisor,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accelerator {
    #[default]
    Auto,
    Gpu,
    Cpu,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Targets {
    /// The exporter whose metrics give the loads that have no query of their own.
    pub exporter: Exporter,
    /// Prometheus labels that the VMs' series must have.
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 1_024}))]
    #[schemars(extend("x-kubernetes-validations" = [each_a_label_name("matchLabels")]))]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Forecasts only the VMs with these names.
    #[schemars(length(max = 10_000), inner(length(max = 1_024)))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// The label that names a VM in a load's own query. The default is the exporter's, such as instance.
    #[schemars(length(max = 256))]
    #[schemars(extend("x-kubernetes-validations" = [label_name("vmLabel")]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_label: Option<String>,
    /// More labels whose values go in front of a VM's name, such as cluster where several share a Prometheus.
    #[schemars(length(max = 8), inner(length(max = 256)))]
    #[schemars(extend("x-kubernetes-validations" = [each_a_label_name("nameLabels")]))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub name_labels: Vec<String>,
    /// A regular expression for node_exporter's disks. The default leaves out LVM and RAID, which would count twice.
    #[schemars(length(max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_devices: Option<String>,
    /// A regular expression for node_exporter's network devices. The default leaves out bridges and VLANs.
    #[schemars(length(max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_devices: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.url) || !has(self.credentialsSecret) && !has(self.headers)",
    "credentialsSecret and headers need a url beside them; the chart alone says how its own Prometheus is called"
)]))]
#[serde(rename_all = "camelCase", default)]
pub struct Prometheus {
    /// The base URL. The default is the chart's. Another must be a Service of the cluster, such as
    /// http://prometheus.monitoring.svc:9090, or be listed in the chart's prometheus.allowedUrls.
    #[schemars(length(max = 2_048))]
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')",
        "url must start with http:// or https://, and hold no credentials and no query"
    )]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A Secret in this namespace with the label vmforecast.io/credentials: "true", and any of the
    /// keys token, username and password, ca.crt, and tls.crt with tls.key. It is read anew at each step.
    #[schemars(length(max = 253))]
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')",
        "credentialsSecret must be the name of a Secret in the forecaster's namespace"
    )]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret: Option<String>,
    /// Headers for each query, such as the tenant's X-Scope-OrgID. They are no place for a secret.
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = {"type": "string", "maxLength": 1_024}))]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Labels in which copies of one series differ, beside job, service, replica and prometheus_replica.
    #[schemars(length(max = 16), inner(length(max = 256)))]
    #[schemars(extend("x-kubernetes-validations" = [each_a_label_name("replicaLabels")]))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replica_labels: Vec<String>,
    /// How often Prometheus scrapes the VMs. Rates span at least four scrapes, and a step is read
    /// one scrape and 30s after it ends.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("scrapeInterval", "1s", "1h")]))]
    pub scrape_interval: String,
}

impl Default for Prometheus {
    fn default() -> Self {
        Self {
            url: None,
            credentials_secret: None,
            headers: BTreeMap::new(),
            replica_labels: Vec::new(),
            scrape_interval: "1m".into(),
        }
    }
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "has(self.query) || self.name in ['cpu', 'memory', 'disk', 'network']",
        "a load needs a query unless it is the exporter's cpu, memory, disk or network"
    ),
    rule(
        "!has(self.max) || self.max > (has(self.min) ? self.min : 0.0)",
        "a load's max must be above its min, which is 0 by default"
    ),
]))]
pub struct LoadSpec {
    /// The load's name in the forecast. The exporter's cpu and memory are ratios from 0 to 1, and
    /// its disk and network are bytes a second.
    #[schemars(length(max = 63))]
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "self.matches('^[a-zA-Z0-9]([a-zA-Z0-9_.-]*[a-zA-Z0-9])?$')",
        "a load's name must be letters and digits, with _, . or - between them"
    )]))]
    pub name: String,
    /// PromQL that gives one series for each VM, named by targets.vmLabel.
    #[schemars(length(max = 16_384))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// The lowest value that the load can have. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest value that the load can have. By default a load with a query has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

impl LoadSpec {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), query: None, min: None, max: None }
    }
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Training {
    /// The time from one training Job's end to the next one's start.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("interval", "1m", "365d")]))]
    pub interval: String,
    /// A Job that has not finished in this time, waiting included, fails.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [duration("timeout", "10s", "7d")]))]
    pub timeout: String,
    /// Gpu, Cpu or Auto. Auto asks for a GPU if the chart names a CUDA image, and moves to the CPU
    /// if that Job fails or does not start in time.
    pub accelerator: Accelerator,
    /// The pods that share the VMs of a PerVm forecaster, from 1 to 64. The model is the same for any number.
    #[schemars(extend("x-kubernetes-validations" = [rule("self >= 1 && self <= 64", "shards must be from 1 to 64")]))]
    pub shards: i32,
    /// The same seed and history give the same model.
    pub seed: i64,
    /// The Job's CPU and memory, in place of the chart's. It uses as many threads as its CPU limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Labels that the Job's node must have.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that the Job's pod tolerates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// The runtime class of the Job's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class_name: Option<String>,
    /// Labels for the Job, such as a Kueue queue's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            interval: "24h".into(),
            timeout: "1h".into(),
            accelerator: Accelerator::Auto,
            shards: 1,
            seed: 0,
            resources: None,
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            runtime_class_name: None,
            labels: BTreeMap::new(),
        }
    }
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    /// What the scheduler sets aside, by resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<BTreeMap<String, Quantity>>,
    /// The most that the Job may use, by resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<BTreeMap<String, Quantity>>,
}

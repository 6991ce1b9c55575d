//! One test's corner of the cluster. Its forecaster is named `web`, as the example's is.

use serde_json::{Value, json};
use vmforecast::api::Status;

use super::{Cluster, NODE, eventually};

pub struct Namespace<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
}

impl Namespace<'_> {
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.cluster.sh(&format!("kubectl -n {} {line}", self.name))
    }

    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).unwrap()
    }

    /// The names of the objects of a kind that the operator has made.
    pub fn made(&self, kind: &str) -> Vec<String> {
        self.kubectl(&format!("get {kind} -l app.kubernetes.io/managed-by=vmforecast -o name"))
            .lines()
            .map(Into::into)
            .collect()
    }

    pub fn try_apply(&self, spec: &Value, flags: &str) -> Result<String, String> {
        self.cluster.try_sh(&format!("kubectl -n {} apply {flags} -f -", self.name), &manifest(spec))
    }

    #[track_caller]
    pub fn apply(&self, spec: &Value) {
        self.try_apply(spec, "").unwrap();
    }

    /// Applies any manifest.
    #[track_caller]
    pub fn create(&self, manifest: &Value) {
        self.cluster.try_sh(&format!("kubectl -n {} apply -f -", self.name), &manifest.to_string()).unwrap();
    }

    /// Makes a Service for a server on the node.
    pub fn lead_to_the_node(&self, name: &str, port: u16, on_node: u16) {
        self.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": port}]}}));
        self.create(&json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "ports": [{"name": "", "port": on_node}], "endpoints": [{"addresses": [NODE]}],
        }));
    }

    /// The path of the forecaster's total at the operator.
    pub fn total_path(&self) -> String {
        format!("/v1/namespaces/{}/forecasters/web/total", self.name)
    }

    pub fn status(&self) -> Status {
        serde_json::from_value(self.get("vlf/web")["status"].take()).unwrap()
    }

    /// Waits until the status describes the current spec and passes a check.
    #[track_caller]
    pub fn wait(&self, check: impl Fn(&Status) -> bool) -> Status {
        eventually(|| {
            let forecaster = self.get("vlf/web");
            let status: Status = serde_json::from_value(forecaster["status"].clone()).unwrap();
            let current = status.observed_generation == forecaster["metadata"]["generation"].as_i64();
            if current && check(&status) { Ok(status) } else { Err(format!("{:#?}", status.conditions)) }
        })
    }

    /// Waits until a condition has a reason, and returns its message with the status.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, reason: &str) -> (String, Status) {
        let find =
            |status: &Status| status.conditions.iter().find(|it| it.type_ == kind && it.reason == reason).cloned();
        let status = self.wait(|status| find(status).is_some());
        (find(&status).unwrap().message, status)
    }
}

pub fn manifest(spec: &Value) -> String {
    json!({"apiVersion": "vmforecast.io/v1alpha1", "kind": "VmLoadForecaster", "metadata": {"name": "web"}, "spec": spec}).to_string()
}

//! The CustomResourceDefinition, generated from the Rust types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::VmLoadForecaster;

pub(super) const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub fn crd() -> Value {
    let mut crd = json!(VmLoadForecaster::crd());
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        // Flux and Helm take a resource without any status to be ready.
        schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
        unwrap_descriptions(schema);
    }
    crd
}

/// Doc comments are wrapped for the source, and `kubectl explain` wraps them again.
fn unwrap_descriptions(schema: &mut Value) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match value {
            Value::String(text) if key == "description" => *text = text.replace('\n', " "),
            other => unwrap_descriptions(other),
        }
    }
}

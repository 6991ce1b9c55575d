//! What the administrator sets through the chart, and no forecaster can change.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::{LocalObjectReference, Toleration};
use serde::Deserialize;
use url::Url;

use crate::api::spec::Resources;
use crate::history::Span;

pub struct Config {
    pub listen: SocketAddr,
    /// For training Jobs alone, so that a NetworkPolicy can tell them from readers.
    pub listen_for_jobs: SocketAddr,
    pub own_url: Url,
    pub sources: Sources,
    pub jobs: JobTemplate,
    /// The container's limit, in bytes.
    pub memory: usize,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub lease: String,
    /// The most gauges for single VMs.
    pub vm_series: usize,
    /// Where to serve the external metrics API, and the folder with its certificate.
    pub external_metrics: Option<(SocketAddr, PathBuf)>,
}

#[derive(Clone, Default)]
pub struct Sources {
    /// For forecasters that name none, with its headers and a folder of its credentials.
    pub prometheus: Option<Url>,
    pub headers: BTreeMap<String, String>,
    pub credentials: Option<PathBuf>,
    pub allowed_urls: Vec<Url>,
    pub allow_services: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobTemplate {
    pub image: String,
    pub pull_policy: Option<String>,
    #[serde(default)]
    pub pull_secrets: Vec<LocalObjectReference>,
    #[serde(default)]
    pub resources: Resources,
    /// `None` without a CUDA image.
    pub gpu: Option<GpuTemplate>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuTemplate {
    pub image: String,
    pub resource: String,
    #[serde(default)]
    pub runtime_class_name: String,
    #[serde(default)]
    pub tolerations: Vec<Toleration>,
    /// How long `Auto` waits for the pod to start.
    pub wait: Span,
}

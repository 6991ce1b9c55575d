//! `vmforecast operator`, and the `job` that it starts.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tracing_subscriber::EnvFilter;
use url::Url;

use super::training::DeviceName;
use crate::forecast::Shard;
use crate::operator::{self, Config, JobTemplate, Sources};

#[derive(Args)]
pub struct Operator {
    /// The address for probes, metrics and forecasts
    #[arg(long, default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// The address for training Jobs
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8081")]
    listen_for_jobs: SocketAddr,
    /// The URL at which training Jobs reach that address
    #[arg(long, value_name = "URL")]
    own_url: Url,
    /// Prometheus, for forecasters that name none
    #[arg(long, value_name = "URL", env = "VMFORECAST_PROMETHEUS_URL", hide_env_values = true)]
    prometheus: Option<Url>,
    /// A header for that Prometheus
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = super::pair)]
    headers: Vec<(String, String)>,
    /// A folder with its credentials, under the keys of a forecaster's Secret
    #[arg(long, value_name = "FOLDER")]
    credentials: Option<PathBuf>,
    /// A URL that forecasters may name, with the paths below it
    #[arg(long = "allow-url", value_name = "URL")]
    allowed_urls: Vec<Url>,
    /// Let forecasters name any Service of the cluster
    #[arg(long)]
    allow_services: bool,
    /// The training Jobs' image, pullPolicy, pullSecrets, resources and gpu, as JSON
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<JobTemplate>(text))]
    jobs: JobTemplate,
    /// The memory limit to stay within
    #[arg(long, value_name = "BYTES", env = "VMFORECAST_MEMORY", default_value_t = 1 << 30)]
    memory: usize,
    /// Watch only this namespace; may be repeated
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<String>,
    /// The Lease, in the operator's own namespace, by which its replicas elect a leader
    #[arg(long, value_name = "NAME", default_value = "vmforecast")]
    lease: String,
    /// Serve up to so many gauges for single VMs
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    vm_series: usize,
    /// Serve the external metrics API, with tls.crt and tls.key from this folder
    #[arg(long, value_name = "FOLDER")]
    external_metrics: Option<PathBuf>,
    /// The address for that API
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443")]
    external_metrics_listen: SocketAddr,
}

#[derive(Args)]
pub struct Job {
    /// Where the operator serves this Job
    #[arg(long)]
    url: String,
    #[arg(long)]
    token_file: PathBuf,
    #[arg(long)]
    device: DeviceName,
    #[arg(long)]
    shards: NonZeroU32,
    #[arg(long, env = "JOB_COMPLETION_INDEX", default_value_t = 0)]
    shard: u32,
}

fn start_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(console::colors_enabled_stderr())
        .with_writer(std::io::stderr)
        .init();
}

impl Operator {
    pub fn run(self) -> Result<()> {
        start_logging();
        let Self {
            listen,
            listen_for_jobs,
            own_url,
            prometheus,
            credentials,
            allowed_urls,
            allow_services,
            jobs,
            memory,
            namespaces,
            lease,
            vm_series,
            ..
        } = self;
        let sources = Sources {
            prometheus,
            headers: self.headers.into_iter().collect(),
            credentials,
            allowed_urls,
            allow_services,
        };
        let external_metrics = self.external_metrics.map(|folder| (self.external_metrics_listen, folder));
        let config = Config {
            listen,
            listen_for_jobs,
            own_url,
            sources,
            jobs,
            memory,
            namespaces,
            lease,
            vm_series,
            external_metrics,
        };
        operator::run(config)
    }
}

impl Job {
    pub fn run(self) -> Result<()> {
        start_logging();
        let shard = Shard { index: self.shard, count: self.shards.get() };
        self.device.open().and_then(|device| operator::work(&self.url, &self.token_file, device, shard)).inspect_err(
            |error| {
                // Kubernetes copies this file into the pod's status, where the operator reads it.
                std::fs::write("/dev/termination-log", format!("{error:#}")).ok();
            },
        )
    }
}

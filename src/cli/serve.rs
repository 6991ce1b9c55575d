//! `vmforecast operator`, and the `job` that it starts.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tracing_subscriber::EnvFilter;
use url::Url;

use crate::operator::{self, Config, JobTemplate};

#[derive(Args)]
pub struct Operator {
    /// The address for probes, metrics, forecasts and training Jobs
    #[arg(long, default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// The URL at which training Jobs reach that address
    #[arg(long, value_name = "URL")]
    own_url: Url,
    /// Prometheus, for forecasters that name none
    #[arg(long, value_name = "URL", env = "VMFORECAST_PROMETHEUS_URL", hide_env_values = true)]
    prometheus: Option<Url>,
    /// A URL outside the cluster that forecasters may name, with the paths below it
    #[arg(long = "allow-url", value_name = "URL")]
    allowed_urls: Vec<Url>,
    /// The training Jobs' image, pullPolicy, pullSecrets and resources, as JSON
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<JobTemplate>(text))]
    jobs: JobTemplate,
    /// The most values that one forecaster's history may hold, at 4 bytes each
    #[arg(long, value_name = "COUNT", default_value_t = 100_000_000)]
    max_history_values: usize,
}

#[derive(Args)]
pub struct Job {
    /// Where the operator serves this Job
    #[arg(long)]
    url: String,
    #[arg(long)]
    token_file: PathBuf,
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
        let Self { listen, own_url, prometheus, allowed_urls, jobs, max_history_values } = self;
        let config = Config { listen, own_url, prometheus, allowed_urls, jobs, max_history_values };
        // Two, so that the endpoints answer while a reply is being decoded.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        runtime.block_on(operator::run(config))
    }
}

impl Job {
    pub fn run(self) -> Result<()> {
        start_logging();
        // Kubernetes copies this file into the pod's status, where the operator reads it.
        operator::work(&self.url, &self.token_file).inspect_err(|error| {
            std::fs::write("/dev/termination-log", format!("{error:#}")).ok();
        })
    }
}

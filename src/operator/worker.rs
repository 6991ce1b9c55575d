//! What runs inside a training Job: fetch the task, train, deliver the model.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use reqwest::{Method, StatusCode};

use crate::forecast::{Model, Progress, Shard, Task, Workplace};
use crate::nn::Device;
use crate::source::prometheus::Credentials;

/// A restarted operator is waited for this often, five minutes in all.
const RETRY: Duration = Duration::from_secs(3);
const RETRIES: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error("the operator answered {0}: {1}")]
struct Refused(StatusCode, String);

struct Operator<'a> {
    http: reqwest::Client,
    url: &'a str,
    token_file: &'a Path,
}

impl Operator<'_> {
    async fn call(&self, method: Method, path: &str, body: &[u8]) -> Result<Vec<u8>> {
        let once = async || {
            // The kubelet replaces the token every few minutes.
            let token = std::fs::read_to_string(self.token_file).context("can't read the Job's token")?;
            let request = self.http.request(method.clone(), format!("{}/{path}", self.url)).bearer_auth(token.trim());
            let response = request.body(body.to_vec()).timeout(Duration::from_secs(300)).send().await?;
            match response.status() {
                StatusCode::OK => anyhow::Ok(response.bytes().await?.into()),
                status => Err(Refused(status, response.text().await?.trim().to_owned()).into()),
            }
        };
        once.retry(ConstantBuilder::new().with_delay(RETRY).with_max_times(RETRIES))
            .when(|error| error.downcast_ref().is_none_or(|Refused(status, _)| status.is_server_error()))
            .notify(|error, _| tracing::warn!("{error:#}; trying again"))
            .await
    }
}

/// Logs each tenth of the training.
#[derive(Default)]
struct Log {
    steps: AtomicUsize,
    done: AtomicUsize,
}

impl Progress for Log {
    fn expect(&self, steps: usize) {
        self.steps.store(steps, Ordering::Relaxed);
    }

    fn advance(&self, taken: usize) {
        let (done, steps) =
            (self.done.fetch_add(taken, Ordering::Relaxed) + taken, self.steps.load(Ordering::Relaxed).max(1));
        if 10 * done / steps > 10 * (done - taken) / steps {
            tracing::info!("{done} of {steps} steps");
        }
    }
}

pub fn work(url: &str, token_file: &Path, device: Device, shard: Shard) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let operator = Operator { http: Credentials::default().http()?, url, token_file };
    let call = |method, path, body: &[u8]| runtime.block_on(operator.call(method, path, body));
    let task = Task::collect(|after| call(Method::POST, "task", after.as_bytes())).context("can't get the history")?;
    let serving = call(Method::GET, "model", &[]).context("can't get the model being served")?;
    let serving = (!serving.is_empty()).then(|| Model::from_bytes(&serving)).transpose()?;

    let (vms, threads) = (task.history.vms.len(), rayon::current_num_threads());
    tracing::info!(vms, threads, device = device.name(), shard = shard.index, method = ?task.settings.method, "training");
    let model = Model::train(
        &task.history,
        &task.settings,
        serving.as_ref(),
        &Workplace { device, shard, progress: &Log::default() },
    )?;
    let validation = model.summary.validation;
    tracing::info!(plain = validation.plain, enhanced = validation.enhanced, outcome = ?model.summary.outcome, "validated");
    call(Method::PUT, "model", &model.to_bytes()).context("can't deliver the model")?;
    tracing::info!("delivered");
    Ok(())
}

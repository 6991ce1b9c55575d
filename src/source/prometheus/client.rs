//! One range query over HTTP, with retries.

use std::error::Error as _;
use std::ops::Range;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde::Deserialize;
use url::Url;

use crate::history::{Grid, Tick};

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 64 << 20;

/// No message holds a credential, or any part of a reply but Prometheus's own account of an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Prometheus at {url} can't be reached ({cause}); check the URL and the network")]
    Unreachable { url: String, cause: String },
    #[error("Prometheus at {url} answered {status}; check that it is healthy")]
    Unavailable { url: String, status: StatusCode, retry_after: Option<Duration> },
    #[error("Prometheus at {url} did not answer in time; check that it is healthy, or select fewer VMs")]
    TimedOut { url: String },
    #[error("Prometheus at {url} answered {status}; check the URL's path and credentials")]
    Refused { url: String, status: StatusCode },
    #[error("Prometheus refused the query for {load}: {cause}")]
    InvalidQuery { load: String, cause: String },
    #[error("the query for {load} is too heavy ({cause}); select fewer VMs, or use a recording rule")]
    TooHeavy { load: String, cause: &'static str },
    #[error("the answer for {load} is not a whole range query result ({cause}); check that the URL is Prometheus's")]
    Malformed { load: String, cause: String },
    #[error("the answer for {load} came with warnings and may lack data; check the stores behind Prometheus")]
    Partial { load: String },
    #[error("the series of {load} have no label {label} to name a VM, only {found}; set targets.vmLabel")]
    NoVmLabel { load: String, label: String, found: String },
    #[error("the history would hold over {most} values; select fewer VMs, shorten history or lengthen step")]
    TooMuchHistory { most: usize },
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    /// A pool of connections that clients can share. It follows no redirect, so a query goes only
    /// where it was sent.
    pub fn http() -> reqwest::Result<reqwest::Client> {
        // Fails only when it has been installed already.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let builder = || {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(5))
                .user_agent(concat!("vmforecast/", env!("CARGO_PKG_VERSION")))
        };
        // An image without CA certificates can still speak plain HTTP.
        builder().build().or_else(|_| builder().tls_certs_only([]).build())
    }

    pub fn new(http: reqwest::Client, base: Url) -> Self {
        Self { http, base }
    }

    /// The URL without anything that could be a secret.
    pub fn shown_url(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }

    /// The body of a successful answer.
    pub(super) async fn query_range(
        &self,
        load: &str,
        promql: &str,
        grid: Grid,
        ticks: Range<Tick>,
    ) -> Result<Vec<u8>, Error> {
        let form = [
            ("query", promql.to_owned()),
            ("start", grid.second(ticks.start).to_string()),
            ("end", grid.second(ticks.end - 1).to_string()),
            ("step", grid.step.seconds().to_string()),
            ("timeout", format!("{}s", TIMEOUT.as_secs() - 2)),
            // Thanos and VictoriaMetrics would otherwise answer with whatever part they have.
            ("partial_response", "false".into()),
            ("deny_partial_response", "1".into()),
        ];
        (|| self.post(load, &form))
            .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(3).with_jitter())
            .when(|error| matches!(error, Error::Unreachable { .. } | Error::Unavailable { .. }))
            .adjust(|error, delay| match error {
                Error::Unavailable { retry_after: Some(asked), .. } => {
                    delay.and(Some(*asked)).filter(|&asked| asked <= TIMEOUT)
                }
                _ => delay,
            })
            .await
    }

    async fn post(&self, load: &str, form: &[(&str, String)]) -> Result<Vec<u8>, Error> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/api/v1/query_range", self.base.path().trim_end_matches('/')));
        let unreachable = |error: reqwest::Error| {
            if error.is_timeout() && !error.is_connect() {
                return Error::TimedOut { url: self.shown_url() };
            }
            let error = error.without_url();
            let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
            Error::Unreachable { url: self.shown_url(), cause: root.map_or(error.to_string(), ToString::to_string) }
        };
        let mut response = self.http.post(url).form(form).timeout(TIMEOUT).send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if body.len() + chunk.len() > LARGEST_REPLY {
                return Err(Error::TooHeavy { load: load.to_owned(), cause: "its answer is over 64 MiB" });
            }
            body.extend_from_slice(&chunk);
        }
        if response.status().is_success() { Ok(body) } else { Err(self.refusal(load, &response, &body)) }
    }

    fn refusal(&self, load: &str, response: &reqwest::Response, body: &[u8]) -> Error {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Account {
            error_type: String,
            error: String,
        }
        let (url, load, status) = (self.shown_url(), load.to_owned(), response.status());
        let account = serde_json::from_slice::<Account>(body).ok();
        let says =
            |words: &[&str]| account.as_ref().is_some_and(|told| words.iter().any(|word| told.error.contains(word)));
        match (status.as_u16(), &account) {
            (_, Some(told)) if told.error_type == "timeout" => Error::TimedOut { url },
            (504, _) => Error::TimedOut { url },
            (code @ (400 | 413 | 422), _) if code == 413 || says(&["too many samples", "exceed"]) => {
                Error::TooHeavy { load, cause: "it passes a limit of the server" }
            }
            (400 | 422, Some(told)) => Error::InvalidQuery { load, cause: format!("{:.200}", told.error) },
            (429 | 499.., _) => {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                Error::Unavailable { url, status, retry_after: seconds.map(Duration::from_secs) }
            }
            _ => Error::Refused { url, status },
        }
    }
}

//! Why a history could not be read.

use std::error::Error as _;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde::Deserialize;

/// How Prometheus, Thanos, Mimir and VictoriaMetrics say that a shorter range might pass.
const LIMIT_WORDS: [&str; 5] =
    ["too many samples", "exceed", "too many points", "cannot select more than", "not enough memory"];
const COLLISION_WORDS: [&str; 3] = ["many-to-", "duplicate", "same labelset"];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3_600);

/// No message holds a credential, or any part of a reply but the account of a query's syntax error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Prometheus at {url} can't be reached ({cause}); check the URL and the network")]
    Unreachable { url: String, cause: String },
    #[error("TLS with {url} failed ({cause}); check the CA, the client certificate and the URL's scheme and host")]
    Tls { url: String, cause: String },
    #[error("the credentials for Prometheus can't be used: {0}")]
    InvalidCredentials(String),
    #[error("Prometheus at {url} answered {status}; check that it is healthy")]
    Unavailable { url: String, status: StatusCode, retry_after: Option<Duration> },
    #[error("Prometheus at {url} did not answer in time; check that it is healthy, or select fewer VMs")]
    TimedOut { url: String },
    #[error("Prometheus at {url} answered {status}; check the URL's path, the credentials and the tenant header")]
    Refused { url: String, status: StatusCode },
    #[error("Prometheus refused the query for {load}: {cause}")]
    InvalidQuery { load: String, cause: String },
    #[error("the query for {load} joins or gives several series with the same labels; aggregate them first")]
    Collision { load: String },
    #[error(
        "the queries give over {most} series, or a million labels; select fewer VMs, or aggregate them to one series for each"
    )]
    TooManySeries { most: usize },
    #[error("the query for {load} is too heavy ({cause}); select fewer VMs, or use a recording rule")]
    TooHeavy { load: String, cause: &'static str },
    #[error("the answer for {load} is not a whole range query result ({cause}); check that the URL is Prometheus's")]
    Malformed { load: String, cause: String },
    #[error("the answer for {load} came with warnings and may lack data; check the stores behind Prometheus")]
    Partial { load: String },
    #[error("the series of {load} have no label {label} to name a VM, only {found}; set targets.vmLabel")]
    NoVmLabel { load: String, label: String, found: String },
    #[error("{0}")]
    TooMuchHistory(String),
}

impl Error {
    /// Whether it comes of what the series were in the range asked for, and so will come again.
    pub(super) fn is_of_the_series(&self) -> bool {
        matches!(self, Self::NoVmLabel { .. } | Self::Collision { .. })
    }

    pub(super) fn of_transport(url: String, error: reqwest::Error) -> Self {
        if error.is_timeout() && !error.is_connect() {
            return Self::TimedOut { url };
        }
        let error = error.without_url();
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = root.map_or(error.to_string(), ToString::to_string);
        // rustls's error is boxed too deep to be told by its type.
        let is_tls = ["certificate", "fatal alert", "corrupt message"].iter().any(|words| cause.contains(words));
        if is_tls { Self::Tls { url, cause } } else { Self::Unreachable { url, cause } }
    }

    pub(super) fn of_refusal(url: String, load: &str, response: &reqwest::Response, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Account {
            error_type: String,
            error: String,
        }
        let (load, status) = (load.to_owned(), response.status());
        match (status.as_u16(), serde_json::from_slice::<Account>(body).ok()) {
            (_, Some(told)) if told.error_type == "timeout" => Self::TimedOut { url },
            (504, _) => Self::TimedOut { url },
            (413, _) => Self::TooHeavy { load, cause: "it passes a limit of the server" },
            (400 | 422 | 500, Some(told)) if LIMIT_WORDS.iter().any(|words| told.error.contains(words)) => {
                Self::TooHeavy { load, cause: "it passes a limit of the server" }
            }
            (422, Some(told)) if COLLISION_WORDS.iter().any(|words| told.error.contains(words)) => {
                Self::Collision { load }
            }
            (400 | 422, Some(told)) => Self::InvalidQuery { load, cause: fault_of_the_query(&told.error) },
            (429 | 499.., _) => Self::Unavailable { url, status, retry_after: retry_after(response) },
            _ => Self::Refused { url, status },
        }
    }
}

/// Only a syntax error is passed on, since it speaks of the query alone. Others quote series.
fn fault_of_the_query(account: &str) -> String {
    if let Some((before, after)) = account.split_once("parse error: ") {
        let place = before.trim_end_matches([':', ' ']).rsplit(|c: char| !c.is_ascii_digit() && c != ':').next();
        format!("parse error at {:.12}: {after:.160}", place.unwrap_or_default())
    } else {
        "run it there to see why; Thanos also answers so while a store is down".into()
    }
}

/// In seconds, or as a date.
fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let until =
        || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until).map(|wait| wait.min(LONGEST_RETRY_AFTER))
}

//! One range query over HTTP, with retries, and no more of them at once than a server should get.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use parking_lot::Mutex;
use reqwest::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use url::Url;

use super::{Credentials, Error};
use crate::history::{Grid, Tick};

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 64 << 20;
/// Queries in flight for each server. Prometheus runs 20 at once, for all its users.
const IN_FLIGHT: usize = 4;

/// Slow queries leave one of those to the quick ones, so that they delay only each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Quick,
    Slow,
}

/// Replies past this size, from whichever server, take turns. That bounds their memory.
const LARGE_REPLY: usize = 2 << 20;
static LARGE_REPLIES: Semaphore = Semaphore::const_new(2);

/// Hands out one client for each URL and credentials.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<(Url, Credentials), Weak<Client>>>);

impl Clients {
    pub fn client(&self, base: &Url, credentials: &Credentials) -> Result<Arc<Client>, Error> {
        let mut clients = self.0.lock();
        let key = (base.clone(), credentials.clone());
        if let Some(client) = clients.get(&key).and_then(Weak::upgrade) {
            return Ok(client);
        }
        clients.retain(|_, client| client.strong_count() > 0);
        let sibling = clients.values().filter_map(Weak::upgrade).find(|other| other.url == Client::shown(base));
        let mut endpoint = base.clone();
        endpoint.set_path(&format!("{}/api/v1/query_range", base.path().trim_end_matches('/')));
        let client = Arc::new(Client {
            http: credentials.http()?,
            basic: credentials.basic(),
            endpoint,
            url: Client::shown(base),
            turns: sibling.map_or_else(
                || {
                    Arc::new(Turns {
                        queries: Semaphore::new(IN_FLIGHT),
                        slow_queries: Semaphore::new(IN_FLIGHT - 1),
                        large_reply: Semaphore::new(1),
                    })
                },
                |other| other.turns.clone(),
            ),
            retry_after: Mutex::default(),
        });
        clients.insert(key, Arc::downgrade(&client));
        Ok(client)
    }
}

/// Shared by all the clients of one server. A slow one can then hold only one of [`LARGE_REPLIES`].
struct Turns {
    queries: Semaphore,
    slow_queries: Semaphore,
    large_reply: Semaphore,
}

pub struct Client {
    http: reqwest::Client,
    basic: Option<(String, Option<String>)>,
    endpoint: Url,
    pub(super) url: String,
    turns: Arc<Turns>,
    /// Until when, and with which answer.
    retry_after: Mutex<Option<(Instant, StatusCode)>>,
}

pub(super) struct Answer {
    pub body: Vec<u8>,
    /// How long the server took to start it.
    pub took: Duration,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Client {
    /// A URL without anything that could be a secret.
    pub fn shown(url: &Url) -> String {
        format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
    }

    pub(super) async fn query_range(
        &self,
        load: &str,
        promql: &str,
        grid: Grid,
        ticks: Range<Tick>,
        lane: Lane,
    ) -> Result<Answer, Error> {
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
        (|| self.post(load, &form, lane))
            .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(3).with_jitter())
            .when(|error| matches!(error, Error::Unreachable { .. } | Error::Unavailable { .. }))
            .await
    }

    /// One `Retry-After` holds for every query with these credentials.
    fn asked_to_wait(&self) -> Option<(Instant, StatusCode)> {
        self.retry_after.lock().filter(|(until, _)| *until > Instant::now())
    }

    async fn wait_as_asked(&self) -> Result<(), Error> {
        if let Some((until, status)) = self.asked_to_wait() {
            if until > Instant::now() + TIMEOUT {
                return Err(Error::Unavailable { url: self.url.clone(), status, retry_after: None });
            }
            tokio::time::sleep_until(until).await;
        }
        Ok(())
    }

    async fn post(&self, load: &str, form: &[(&str, String)], lane: Lane) -> Result<Answer, Error> {
        // Without a turn, which other tenants may want. It may have been asked for while this one queued.
        let _turn = loop {
            self.wait_as_asked().await?;
            let slow_turn = if lane == Lane::Slow { Some(self.turns.slow_queries.acquire().await) } else { None };
            let turn = (slow_turn, self.turns.queries.acquire().await);
            if self.asked_to_wait().is_none() {
                break turn;
            }
        };
        let failed = |error| Error::of_transport(self.url.clone(), error);
        let mut request = self.http.post(self.endpoint.clone()).form(form).timeout(TIMEOUT);
        if let Some((user, password)) = &self.basic {
            request = request.basic_auth(user, password.as_ref());
        }
        let start = Instant::now();
        let mut response = request.send().await.map_err(failed)?;
        let mut answer = Answer { body: Vec::new(), took: start.elapsed(), _turn: None };
        let mut _own_large_turn = None;
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            match answer.body.len() + chunk.len() {
                LARGEST_REPLY.. => {
                    return Err(Error::TooHeavy { load: load.into(), cause: "its answer is over 64 MiB" });
                }
                LARGE_REPLY.. if answer._turn.is_none() => {
                    _own_large_turn = self.turns.large_reply.acquire().await.ok();
                    answer._turn = LARGE_REPLIES.acquire().await.ok();
                }
                _ => {}
            }
            answer.body.extend_from_slice(&chunk);
        }
        if response.status().is_success() {
            return Ok(answer);
        }
        let error = Error::of_refusal(self.url.clone(), load, &response, &answer.body);
        if let Error::Unavailable { retry_after: Some(wait), status, .. } = error {
            *self.retry_after.lock() = Some((Instant::now() + wait, status));
        }
        Err(error)
    }
}

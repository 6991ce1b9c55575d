//! One forecaster's history, model and forecast, from one pass to the next.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::block_in_place;
use url::Url;

use super::Context;
use super::conditions::{Problem, Reason};
use super::names::fingerprint;
use super::store::{LARGEST_MODEL, Store, Stored};
use crate::api::status::Forecast;
use crate::api::{self, Findings, Plan, Status};
use crate::forecast::{Method, Model};
use crate::history::History;
use crate::source::prometheus::{self, Client, Feed};

const MOST_PER_VM: usize = 200;

/// How long a pass may wait for Prometheus, and go on fetching older history.
const READING_TIME: Duration = Duration::from_secs(100);
const BACKFILL_TIME: Duration = Duration::from_secs(5);

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Tracker {
    /// Of the spec that `source` follows.
    pub generation: Option<i64>,
    pub source: Option<Source>,
    pub model: Option<(Stored, Arc<Model>)>,
    /// The newest whole model in the store and what is wrong with it, if it can't be read.
    pub unreadable: Option<(String, String)>,
}

/// All that follows from a valid spec.
pub struct Source {
    pub plan: Plan,
    url: Url,
    pub feed: Feed,
    /// Why the last read failed, and when to try again.
    failure: Option<(Problem, Timestamp)>,
    failures: u32,
    /// The forecast with every VM, though it may have expired.
    pub forecast: Option<Arc<Forecast>>,
    /// What else was found when the forecast was made.
    pub report: Status,
    /// The forecast is behind the history, the plan or the model.
    stale: bool,
}

impl Plan {
    pub(super) fn queries_fingerprint(&self) -> String {
        fingerprint(&(&self.selection, self.step))
    }
}

impl Tracker {
    /// Takes up a spec, keeping the history and the forecast where they still hold. `earlier` is
    /// the status that an operator wrote for this same spec before it was restarted.
    pub fn adopt(&mut self, plan: Plan, url: Url, earlier: Option<&Status>, context: &Context) {
        let client = Client::new(context.http.clone(), url.clone());
        let feed = Feed::new(
            client,
            plan.selection.clone(),
            plan.step,
            plan.history,
            plan.delay,
            context.config.max_history_values,
        );
        let mut new = Source {
            plan,
            url,
            feed,
            failure: None,
            failures: 0,
            forecast: None,
            report: Status::default(),
            stale: true,
        };
        match self.source.take() {
            Some(old) if old.plan == new.plan && old.url == new.url => new = old,
            Some(old) if old.plan.queries_fingerprint() == new.plan.queries_fingerprint() => {
                (new.forecast, new.report) = (old.forecast, old.report);
                if (&old.url, old.plan.history, old.plan.delay) == (&new.url, new.plan.history, new.plan.delay) {
                    new.feed = old.feed;
                }
            }
            Some(_) => {}
            None => {
                new.report = earlier.cloned().unwrap_or_default();
                new.forecast = new.report.forecast.take().map(Arc::new);
            }
        }
        self.source = Some(new);
    }

    /// Loads the newest model that can be read, unless it is loaded already.
    pub async fn load_model(&mut self, store: &Store<'_>, stored: &[Stored]) -> kube::Result<()> {
        let before = self.model.as_ref().map(|(stored, _)| stored.name.clone());
        self.model.take_if(|(held, _)| !stored.iter().any(|stored| stored.name == held.name && stored.is_whole()));
        self.unreadable.take_if(|(name, _)| !stored.iter().any(|stored| stored.name == *name));
        for stored in stored.iter().filter(|stored| stored.is_whole()) {
            if before.as_ref() == Some(&stored.name) {
                break;
            }
            if self.unreadable.as_ref().is_none_or(|(name, _)| *name != stored.name) {
                let bytes = store.load(stored).await?;
                match block_in_place(|| Model::from_bytes(&bytes)) {
                    Ok(model) => {
                        self.model = Some((stored.clone(), Arc::new(model)));
                        break;
                    }
                    Err(error) => drop(self.unreadable.get_or_insert((stored.name.clone(), error.to_string()))),
                }
            }
        }
        if let Some(source) = &mut self.source {
            source.stale |= before.as_ref() != self.model.as_ref().map(|(stored, _)| &stored.name);
        }
        Ok(())
    }

    /// The model, if it suits the spec.
    pub fn serving(&self) -> Result<&Arc<Model>, Problem> {
        let (Some((stored, model)), Some(Source { plan, feed, .. })) = (&self.model, &self.source) else {
            return Err(match &self.unreadable {
                Some((name, error)) => {
                    Problem::new(Reason::ModelUnreadable, format!("the model {name} is not used: {error}"))
                }
                None => Problem::new(Reason::NoModel, "no Job has delivered a model yet"),
            });
        };
        let other_queries =
            (stored.provenance.queries != plan.queries_fingerprint()).then(|| "it was trained on other queries".into());
        match model.misfit(&feed.reading().history, &plan.settings).or(other_queries) {
            Some(misfit) => {
                Err(Problem::new(Reason::ModelOutdated, format!("the stored model is kept but not used: {misfit}")))
            }
            None => Ok(model),
        }
    }

    /// Forecasts again if anything has changed.
    pub fn refresh(&mut self) {
        let model = self.serving().ok().cloned();
        let Some(source) = self.source.as_mut().filter(|source| source.stale) else { return };
        let (plan, reading) = (&source.plan, source.feed.reading());
        // After a restart, a part of the history must not replace a forecast made from all of it.
        let newest = reading.history.origin().map(|origin| reading.history.grid.time(origin));
        let held = source.forecast.as_ref().map(|forecast| forecast.origin);
        if !source.feed.missing().is_empty() && held.is_some() && newest <= held {
            return;
        }
        let published = block_in_place(|| match &model {
            Some(model) => api::publish(&reading.history, &**model, Some(model), plan),
            None => api::publish(&reading.history, &*Model::stand_in(&plan.settings), None, plan),
        });
        match published {
            Ok(mut status) => {
                let Findings { skipped, warnings } = Findings::of(reading, &plan.selection.names);
                source.forecast = status.forecast.take().map(Arc::new);
                source.report = Status { skipped, warnings, ..status };
                source.stale = false;
            }
            Err(error) => source.fail(Problem::new(Reason::ForecastFailed, error), Timestamp::now()),
        }
    }
}

impl Source {
    /// Of all that shapes the model.
    pub fn fingerprint(&self) -> String {
        fingerprint(&(self.plan.queries_fingerprint(), self.feed.url(), self.plan.history, &self.plan.settings))
    }

    pub fn history(&self) -> &History {
        &self.feed.reading().history
    }

    /// When there is next something to fetch.
    pub fn next_read(&self) -> Timestamp {
        match &self.failure {
            Some((_, retry)) => *retry,
            None if self.feed.missing().is_empty() => self.feed.next_due(),
            None => Timestamp::MIN,
        }
    }

    fn fail(&mut self, problem: Problem, now: Timestamp) {
        let wait = (FIRST_RETRY * 2_u32.pow(self.failures.min(10))).min(LONGEST_RETRY);
        // The jitter keeps forecasters that failed together from coming back together.
        self.failure = Some((problem, now + wait.mul_f64(rand::random_range(0.8..1.2))));
        self.failures += 1;
    }

    /// Fetches what is due. A pass gets either the newest steps or older ones, so that a new
    /// forecaster has a forecast after one query for each load.
    pub async fn read(&mut self, now: Timestamp) {
        if now < self.next_read() {
            return;
        }
        // A hanging Prometheus must not keep an expired forecast in the status.
        let left = self.forecast.as_ref().and_then(|forecast| forecast.valid_until.duration_since(now).try_into().ok());
        let patience = left.unwrap_or(READING_TIME).min(READING_TIME);
        let feed = &mut self.feed;
        let fetch = async {
            if now >= feed.next_due() || feed.reading().history.vms.is_empty() {
                return feed.catch_up(now).await.map(|()| true);
            }
            while !feed.missing().is_empty() && Timestamp::now() < now + BACKFILL_TIME {
                feed.backfill().await?;
            }
            Ok(feed.missing().is_empty())
        };
        let problem = match tokio::time::timeout(patience, fetch).await {
            Ok(Ok(worth_a_forecast)) => {
                self.stale |= worth_a_forecast;
                self.history().vms.is_empty().then(|| {
                    let fault = self.feed.reading().faults.iter().next();
                    let fault = fault.map(|(fault, detail)| {
                        format!("no series is usable; {} of {}: {detail}", fault.load, fault.vm)
                    });
                    Problem::new(Reason::NoSeriesMatched, fault.unwrap_or_else(|| self.feed.no_series()))
                })
            }
            Ok(Err(error)) => Some(error.into()),
            Err(_) => Some(prometheus::Error::TimedOut { url: self.feed.url() }.into()),
        };
        match problem {
            Some(problem) => self.fail(problem, Timestamp::now()),
            None => (self.failure, self.failures) = (None, 0),
        }
    }

    /// Why there are no recent samples to forecast from, if there are none.
    pub fn problem(&self, now: Timestamp) -> Option<Problem> {
        let newest = self.history().origin().map(|origin| self.history().grid.time(origin));
        match (&self.failure, newest) {
            (Some((problem, _)), _) => Some(problem.clone()),
            (None, Some(newest)) if newest + self.plan.validity().duration() <= now => {
                let message =
                    format!("the newest sample is from {newest}; check that Prometheus still scrapes the VMs");
                Some(Problem::new(Reason::NoRecentSamples, message))
            }
            _ => None,
        }
    }

    /// Why no Job can start, if none can.
    pub fn obstacle(&self, now: Timestamp) -> Option<Problem> {
        if self.problem(now).is_some() || !self.feed.missing().is_empty() {
            return Some(Problem::new(Reason::WaitingForHistory, "training starts once the history has been read"));
        }
        let (settings, history) = (&self.plan.settings, self.history());
        let vms = history.live_vms().count();
        let bytes = Model::expected_size(settings, history.loads.len(), vms);
        if settings.method == Method::PerVm && (vms > MOST_PER_VM || bytes > LARGEST_MODEL) {
            let found = format!("{vms} VMs would need {} MiB of networks", bytes >> 20);
            let limit = format!("PerVm stores at most {MOST_PER_VM} VMs and {} MiB", LARGEST_MODEL >> 20);
            return Some(Problem::new(
                Reason::TooManyVms,
                format!("{found}, and {limit}; set method: Fleet, or select fewer VMs"),
            ));
        }
        block_in_place(|| Model::check_history(history, settings))
            .err()
            .map(|error| Problem::new(Reason::TooLittleHistory, error))
    }
}

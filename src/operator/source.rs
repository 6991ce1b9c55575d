//! One forecaster's history, and how reading it goes.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::block_in_place;

use super::Context;
use super::backoff::doubled;
use super::budget::Claim;
use super::conditions::{Problem, Reason};
use super::names::fingerprint;
use super::route::Route;
use super::store::LARGEST_MODEL;
use crate::api::Plan;
use crate::forecast::{Method, Model};
use crate::history::History;
use crate::source::prometheus::{self, Client, Feed};

const MOST_PER_VM: usize = 200;

/// How long a pass may wait for Prometheus, and go on fetching older history.
const READING_TIME: Duration = Duration::from_secs(100);
const BACKFILL_TIME: Duration = Duration::from_secs(5);

const FIRST_RETRY: Duration = Duration::from_secs(2);
pub const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// The bytes of a series beside its values, and of each step of its forecasts: the one being
/// served, and the next in two forms.
const SERIES_BYTES: usize = 200;
const FORECAST_BYTES: usize = 2_000;
const FORECAST_STEP_BYTES: usize = 92;

/// With the slack of their vectors.
fn bytes_of(values: usize) -> usize {
    values * size_of::<f32>() / 10 * 11
}

impl Plan {
    pub(super) fn queries_fingerprint(&self) -> String {
        fingerprint(&(&self.selection.match_labels, &self.selection.names, &self.selection.queries, self.step))
    }
}

pub struct Source {
    pub plan: Plan,
    pub route: Route,
    pub feed: Feed,
    claim: Claim,
    /// It has held its whole history, so it comes before a newcomer.
    established: bool,
    /// Kept, so that its connections are.
    client: Option<Arc<Client>>,
    /// Why the last read failed, and when to try again.
    failure: Option<(Problem, Timestamp)>,
    failures: u32,
}

impl Source {
    pub fn new(plan: Plan, route: Route, context: &Context) -> Self {
        let (feed, claim) = (plan.feed(), Claim::new(&context.budget));
        Self { plan, route, feed, claim, established: false, client: None, failure: None, failures: 0 }
    }

    /// Takes over the history of `old`, if it is the one that this would read.
    pub fn inherit(&mut self, old: Self) {
        let reads =
            |source: &Self| (source.plan.selection.clone(), source.plan.step, source.plan.history, source.plan.delay);
        if self.route == old.route && reads(self) == reads(&old) {
            (self.feed, self.claim, self.established, self.client) = (old.feed, old.claim, old.established, old.client);
            if let Err(problem) = self.claim_memory() {
                self.fail(problem);
            }
        }
    }

    pub fn url(&self) -> String {
        Client::shown(&self.route.url)
    }

    /// Of all that shapes the model.
    pub fn fingerprint(&self) -> String {
        let Self { plan, route, .. } = self;
        fingerprint(&(plan.queries_fingerprint(), self.url(), &route.headers, plan.history, &plan.settings))
    }

    pub fn history(&self) -> &History {
        &self.feed.reading().history
    }

    pub fn newest(&self) -> Option<Timestamp> {
        self.history().origin().map(|origin| self.history().grid.time(origin))
    }

    /// It has read all that it can for now.
    pub fn is_settled(&self) -> bool {
        self.failure.is_some() || self.feed.is_whole()
    }

    /// When there is next something to fetch.
    pub fn next_read(&self) -> Timestamp {
        match &self.failure {
            Some((_, retry)) => *retry,
            None if self.feed.can_backfill() => Timestamp::MIN,
            None => self.feed.next_due(),
        }
    }

    pub fn fail(&mut self, problem: Problem) {
        // The jitter keeps forecasters that failed together from coming back together.
        let wait = doubled(FIRST_RETRY, self.failures, LONGEST_RETRY).mul_f64(rand::random_range(0.7..1.0));
        self.fail_for(problem, wait);
        self.failures += 1;
    }

    pub fn fail_for(&mut self, problem: Problem, wait: Duration) {
        self.failure = Some((problem, Timestamp::now() + wait));
    }

    /// What the history's series and their forecasts take beside its values.
    fn overhead(&self) -> usize {
        let (history, horizon) = (self.history(), self.plan.settings.horizon);
        let for_a_load = history.vms.len() * SERIES_BYTES
            + history.live_vms().count() * (FORECAST_BYTES + horizon * FORECAST_STEP_BYTES);
        history.loads.len() * for_a_load
    }

    /// Sets aside what the whole history and its forecasts will take.
    fn claim_memory(&mut self) -> Result<(), Problem> {
        loop {
            let bytes = self.overhead() + bytes_of(self.feed.expected_size());
            let Err(problem) = self.claim.resize(bytes, self.established) else { return Ok(()) };
            if !self.give_way() {
                return Err(problem);
            }
        }
    }

    /// For lack of memory, an established forecaster loses its oldest steps, and another all. Says whether any are left.
    fn give_way(&mut self) -> bool {
        self.established = self.established && self.feed.shorten();
        if !self.established {
            self.feed = self.plan.feed();
            self.claim.release();
        }
        self.established
    }

    /// Fetches the newest steps, or else some older ones.
    async fn fetch_part(&mut self, client: &Client, now: Option<Timestamp>) -> Result<(), Problem> {
        let (overhead, Self { feed, claim, established, .. }) = (self.overhead(), &mut *self);
        let room = &mut |values| {
            claim
                .resize(claim.bytes().max(overhead + bytes_of(values)), *established)
                .map_err(|problem| problem.message)
        };
        let fetched = match now {
            Some(now) => feed.catch_up(client, now, room).await,
            None => feed.backfill(client, room).await,
        };
        if matches!(fetched, Err(prometheus::Error::TooMuchHistory(_))) {
            self.give_way();
        }
        fetched?;
        self.claim_memory()?;
        self.established |= !self.history().vms.is_empty() && self.feed.is_whole();
        Ok(())
    }

    /// Fetches what is due, and says whether that is worth a new forecast. It gives up at the
    /// `deadline`: a hanging Prometheus must not keep an expired forecast in the status.
    pub async fn read(&mut self, context: &Context, namespace: &str, deadline: Option<Timestamp>) -> bool {
        let now = Timestamp::now();
        if now < self.next_read() {
            return false;
        }
        let was_reading = !self.history().vms.is_empty();
        let left = deadline.and_then(|until| until.duration_since(now).try_into().ok());
        let fetched =
            tokio::time::timeout(left.unwrap_or(READING_TIME).min(READING_TIME), self.fetch(context, namespace, now))
                .await;
        match fetched.unwrap_or_else(|_| Err(prometheus::Error::TimedOut { url: self.url() }.into())) {
            Ok(worth_a_forecast) => {
                (self.failure, self.failures) = (None, 0);
                worth_a_forecast
            }
            // Finding that out again would take reading as much again.
            Err(problem)
                if problem.reason == Reason::TooMuchHistory && was_reading && self.history().vms.is_empty() =>
            {
                self.fail_for(problem, 10 * LONGEST_RETRY);
                false
            }
            Err(problem) => {
                let findings_are_new = problem.reason == Reason::NoSeriesMatched;
                self.fail(problem);
                findings_are_new
            }
        }
    }

    /// A pass gets either the newest steps or older ones, so that a new forecaster has a forecast
    /// after one query for each load.
    async fn fetch(&mut self, context: &Context, namespace: &str, now: Timestamp) -> Result<bool, Problem> {
        let client = self.client.insert(self.route.connect(context, namespace).await?).clone();
        if now < self.feed.next_due() && !self.history().vms.is_empty() {
            while self.feed.can_backfill() && Timestamp::now() < now + BACKFILL_TIME {
                self.fetch_part(&client, None).await?;
            }
            return Ok(self.feed.is_whole());
        }
        self.fetch_part(&client, Some(now)).await?;
        // As a newcomer, so that it does not take at once what the next to grow will need.
        let (overhead, claim) = (self.overhead(), &mut self.claim);
        self.feed.lengthen(&mut |values| {
            claim.resize(overhead + bytes_of(values), false).map_err(|problem| problem.message)
        });
        if self.history().vms.is_empty() {
            let fault = self.feed.reading().faults.iter().next();
            let fault =
                fault.map(|(fault, detail)| format!("no series is usable; {} of {}: {detail}", fault.load, fault.vm));
            return Err(Problem::new(Reason::NoSeriesMatched, fault.unwrap_or_else(|| self.feed.no_series(&client))));
        }
        Ok(true)
    }

    /// Why there are no recent samples to forecast from, if there are none.
    pub fn problem(&self, now: Timestamp) -> Option<Problem> {
        match (&self.failure, self.newest()) {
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
        if self.problem(now).is_some() || !self.feed.is_whole() {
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

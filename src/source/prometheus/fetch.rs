//! One range of all loads, in as many steps as the server will give at once.

use std::ops::Range;

use super::client::Lane;
use super::pace::{Cost, FIRST_CHUNK, Pace, SMALLEST_CHUNK};
use super::reply::{self, SharedName};
use super::{Client, Error, Selection};
use crate::history::{Grid, History, Tick};
use crate::source::Reading;

const MOST_SERIES: usize = 50_000;
const MOST_SERIES_OF_ALL_LOADS: usize = 200_000;

pub struct Fetched {
    pub reading: Reading,
    pub shared_names: Vec<SharedName>,
}

impl Fetched {
    pub fn nothing(grid: Grid, selection: &Selection) -> Self {
        Self { reading: Reading::new(History::new(grid, selection.loads())), shared_names: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.reading.history.vms.is_empty()
    }

    pub fn add(&mut self, other: Self) {
        self.reading.merge(other.reading);
        self.shared_names.extend(other.shared_names);
    }
}

pub struct Fetch<'a> {
    pub client: &'a Client,
    pub selection: &'a Selection,
    pub grid: Grid,
    /// The end of the newest step that may be asked for.
    pub present: Tick,
    /// Only a range of so few steps fails for what its series are. A longer one is narrowed down.
    pub narrowest: Tick,
}

impl Fetch<'_> {
    /// Fetches as much of the end of `ticks` as one query may hold, and says which part that is.
    pub async fn end_of(&self, mut ticks: Range<Tick>, pace: &mut Pace) -> (Range<Tick>, Result<Fetched, Error>) {
        let is_old = ticks.end < self.present;
        loop {
            let steps = pace.start(ticks.end - ticks.start, is_old);
            let part = ticks.end - steps..ticks.end;
            let lane = if is_old || pace.is_slow { Lane::Slow } else { Lane::Quick };
            let error = match self.whole(part.clone(), lane).await {
                Ok((fetched, costs)) => {
                    pace.passed(&costs);
                    return (part, Ok(fetched));
                }
                Err(error) => error,
            };
            // In a long range, short-lived VMs add up to many series.
            let is_heavy = matches!(error, Error::TooHeavy { .. } | Error::TimedOut { .. })
                || (is_old || steps > FIRST_CHUNK) && matches!(error, Error::TooManySeries { .. });
            if !is_heavy {
                pace.refused();
            }
            if error.is_of_the_series() && steps > self.narrowest {
                ticks.start = ticks.end - steps / 2;
            } else if !is_heavy || steps <= SMALLEST_CHUNK {
                return (part, Err(error));
            }
        }
    }

    async fn whole(&self, ticks: Range<Tick>, lane: Lane) -> Result<(Fetched, Vec<Cost>), Error> {
        let Self { client, selection, grid, .. } = *self;
        let Selection { queries, match_labels, twins, .. } = selection;
        let (mut fetched, mut costs) = (Fetched::nothing(grid, selection), Vec::new());
        let most = MOST_SERIES.min(MOST_SERIES_OF_ALL_LOADS / queries.len());
        for (load, query) in queries.iter().enumerate() {
            let answer = client.query_range(&query.load.name, &query.promql, grid, ticks.clone(), lane).await?;
            reply::check_size(&answer.body, most)?;
            let series = reply::decode(&answer.body, selection, load, ticks.clone(), &mut fetched.reading)?;
            costs.push(Cost { series, took: answer.took });
        }
        if let Some(twins) = twins.as_ref().filter(|_| !fetched.is_empty()) {
            // They are found only some steps after they began, which may be in the range that follows.
            let end = (ticks.end + grid.steps_in(twins.lag) as Tick).min(self.present);
            let answer = client.query_range("the VMs' names", &twins.promql, grid, ticks.start..end, lane).await?;
            reply::check_size(&answer.body, most)?;
            fetched.shared_names = reply::decode_twins(&answer.body, twins, grid)?;
        }
        // Only the exporter's queries are sure to have had the matchers, so they say who is selected.
        if !match_labels.is_empty() && queries.iter().any(|query| query.preset) {
            let vms = &mut fetched.reading.history.vms;
            vms.retain(|_, vm| queries.iter().zip(vm).any(|(query, series)| query.preset && !series.is_empty()));
        }
        fetched.reading.enforce_bounds();
        Ok((fetched, costs))
    }
}

//! A history that is kept up to date by fetching only what it lacks, the newest first.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::{Client, Error, Selection, reply};
use crate::history::{Grid, History, Series, Span, Tick};
use crate::source::{Fault, Flaw, Reading};

/// Steps in one query, at first. Far below Prometheus's 11,000, so that no query is heavy.
const CHUNK: Tick = 576;
/// A chunk is halved each time the server finds it too heavy, down to this.
const SMALLEST_CHUNK: Tick = 4;
/// After this many queries in a row have passed, it is doubled again.
const PASSES_TO_GROW: u32 = 16;
/// Steps that it takes to tell a wrong unit from a few stray values.
const TELLING_STEPS: Tick = 24;
/// The newest steps are read again, since samples may still have been on their way.
const REREAD: Tick = 2;

pub struct Feed {
    client: Client,
    selection: Selection,
    span: Span,
    delay: Span,
    most_values: usize,
    reading: Reading,
    /// The ticks that have been fetched.
    covered: Range<Tick>,
    chunk: Tick,
    passes: u32,
    /// Series that were in the wrong unit, with the tick until which that was seen. An idle VM's
    /// percentages look like ratios, so its next few steps prove nothing.
    distrusted: BTreeMap<Fault, (String, Tick)>,
}

impl Feed {
    /// Holds `span` of history, which ends at least `delay` before the present.
    pub fn new(client: Client, selection: Selection, step: Span, span: Span, delay: Span, most_values: usize) -> Self {
        let reading = Reading::new(History::new(Grid::aligned(step), selection.loads()));
        Self {
            client,
            selection,
            span,
            delay,
            most_values,
            reading,
            covered: 0..0,
            chunk: CHUNK,
            passes: 0,
            distrusted: BTreeMap::new(),
        }
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    pub fn into_reading(self) -> Reading {
        self.reading
    }

    pub fn url(&self) -> String {
        self.client.shown_url()
    }

    /// What to tell a user whose queries found nothing.
    pub fn no_series(&self) -> String {
        let Selection { match_labels, names, queries } = &self.selection;
        let mut wanted: Vec<String> =
            match_labels.iter().map(|(label, value)| format!(" with {label}={value:?}")).collect();
        wanted.extend((!names.is_empty()).then(|| " among targets.names".into()));
        let first = queries.first().map_or("", |query| &query.promql);
        let (url, wanted) = (self.url(), wanted.join(" and"));
        format!("Prometheus at {url} has no series{wanted}; check targets and loads by running the query {first:.600}")
    }

    fn grid(&self) -> Grid {
        self.reading.history.grid
    }

    /// When the next step can be fetched.
    pub fn next_due(&self) -> Timestamp {
        self.grid().time(self.covered.end) + self.delay.duration()
    }

    /// The older ticks that are still to be fetched.
    pub fn missing(&self) -> Range<Tick> {
        let end = self.reading.history.origin().map_or(self.covered.end, |origin| origin + 1);
        end - self.grid().steps_in(self.span) as Tick..self.covered.start
    }

    /// Fetches the newest steps. While there is no sample at all, it starts afresh each time.
    pub async fn catch_up(&mut self, now: Timestamp) -> Result<(), Error> {
        let end = self.grid().floor(now.as_second() - self.delay.seconds()) + 1;
        let oldest = end - self.grid().steps_in(self.span) as Tick;
        if self.reading.history.vms.is_empty() {
            self.covered = 0..0;
        }
        // After a silence, what a backlog held may have arrived since.
        let silent_from = self.reading.history.origin().map_or(Tick::MAX, |origin| origin + 1);
        let wanted = (self.covered.end - REREAD).min(silent_from).clamp(oldest, end - 1)..end;
        let (start, newest) = self.fetch_back(wanted).await;
        let newest = newest?;
        self.covered = if start <= self.covered.end { start.min(self.covered.start) } else { start }..end;
        self.reading.faults.clear();
        self.absorb(newest, start..end)
    }

    /// Fetches one chunk of what is [`Self::missing`].
    pub async fn backfill(&mut self) -> Result<(), Error> {
        self.check_size()?;
        let (start, older) = self.fetch_back(self.missing()).await;
        let ticks = start..self.covered.start;
        let older = match older {
            // The query works on newer data. Waiting would not mend what the series once were.
            Err(error @ (Error::NoVmLabel { .. } | Error::InvalidQuery { .. })) => {
                let (from, to) = (self.grid().time(start), self.grid().time(ticks.end - 1));
                self.reading
                    .unread
                    .get_or_insert((ticks.end, format!("the history from {from} to {to} is left out: {error}")));
                Reading::new(History::new(self.grid(), self.selection.loads()))
            }
            older => older?,
        };
        self.covered.start = start;
        self.absorb(older, ticks)
    }

    fn absorb(&mut self, reading: Reading, ticks: Range<Tick>) -> Result<(), Error> {
        let oldest = self.covered.end - self.grid().steps_in(self.span) as Tick;
        self.distrusted.retain(|_, (_, until)| *until > oldest);
        self.reading.unread.take_if(|(until, _)| *until <= oldest);
        let telling = |fault: &Fault| fault.flaw == Flaw::WrongUnit && ticks.end - ticks.start >= TELLING_STEPS;
        for (fault, detail) in reading.faults.iter().filter(|(fault, _)| telling(fault)) {
            self.distrusted.entry(fault.clone()).or_insert((detail.clone(), ticks.end));
        }
        self.reading.merge(reading);
        for (fault, (detail, _)) in &self.distrusted {
            let load = self.reading.history.loads.iter().position(|load| load.name == fault.load);
            load.into_iter().for_each(|load| self.reading.history.vm_mut(&fault.vm)[load] = Series::default());
            self.reading.faults.insert(fault.clone(), detail.clone());
        }
        self.reading.history.keep(Tick::MIN..self.covered.end);
        self.reading.history.keep_last(self.span);
        self.check_size()
    }

    fn check_size(&self) -> Result<(), Error> {
        if self.reading.history.size() > self.most_values {
            Err(Error::TooMuchHistory { most: self.most_values })
        } else {
            Ok(())
        }
    }

    /// Fetches as much of the end of `ticks` as one query may hold, and says where that starts.
    async fn fetch_back(&mut self, ticks: Range<Tick>) -> (Tick, Result<Reading, Error>) {
        loop {
            let (chunk, start) = (self.chunk, ticks.start.max(ticks.end - self.chunk));
            let can_split = ticks.end - start > SMALLEST_CHUNK;
            // Beforehand, so that it also holds when the caller gives up waiting.
            self.chunk = if can_split { ((ticks.end - start) / 2).max(SMALLEST_CHUNK) } else { chunk };
            match self.fetch(start..ticks.end).await {
                Err(Error::TooHeavy { .. } | Error::TimedOut { .. }) if can_split => self.passes = 0,
                fetched => {
                    self.passes = (self.passes + u32::from(fetched.is_ok())) % PASSES_TO_GROW;
                    self.chunk = if self.passes == 0 && fetched.is_ok() { (2 * chunk).min(CHUNK) } else { chunk };
                    return (start, fetched);
                }
            }
        }
    }

    async fn fetch(&self, ticks: Range<Tick>) -> Result<Reading, Error> {
        let Selection { queries, match_labels, .. } = &self.selection;
        let mut reading = Reading::new(History::new(self.grid(), self.selection.loads()));
        for (load, query) in queries.iter().enumerate() {
            let body = self.client.query_range(&query.load.name, &query.promql, self.grid(), ticks.clone()).await?;
            reply::decode(&body, &self.selection, load, ticks.clone(), &mut reading)?;
        }
        // Only the exporter's queries are sure to have had the matchers, so they say who is selected.
        if !match_labels.is_empty() && queries.iter().any(|query| query.preset) {
            reading
                .history
                .vms
                .retain(|_, vm| queries.iter().zip(vm).any(|(query, series)| query.preset && !series.is_empty()));
        }
        reading.enforce_bounds();
        Ok(reading)
    }
}

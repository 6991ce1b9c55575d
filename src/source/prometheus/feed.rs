//! A history that is kept up to date by fetching only what it lacks, the newest first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::reply::{self, SharedName};
use super::{Client, Error, Selection};
use crate::history::{Grid, History, Series, Span, Tick};
use crate::source::{Fault, Flaw, Reading};

/// The most steps in one query. Far below Prometheus's 11,000.
const CHUNK: Tick = 576;
/// Steps in the first query, which shows what a step costs.
const FIRST_CHUNK: Tick = 48;
/// Later queries are sized to about this many points in the answer, and this time in the server.
const POINTS_IN_A_QUERY: usize = 500_000;
const TIME_FOR_A_QUERY: Duration = Duration::from_secs(2);
const MOST_SERIES: usize = 50_000;
const MOST_SERIES_OF_ALL_LOADS: usize = 200_000;
/// A chunk is halved each time the server finds it too heavy, down to this.
const SMALLEST_CHUNK: Tick = 4;
/// After this many queries in a row have passed, it is doubled again.
const PASSES_TO_GROW: u32 = 16;
/// Steps that it takes to tell a wrong unit from a few stray values.
const TELLING_STEPS: Tick = 24;
/// The newest steps are read again, since samples may still have been on their way.
const REREAD: Tick = 2;

pub struct Feed {
    selection: Selection,
    span: Span,
    delay: Span,
    most_values: usize,
    reading: Reading,
    /// The ticks that have been fetched.
    covered: Range<Tick>,
    /// The most steps that the server's limits, and that its speed and the fleet's size, allow.
    chunk: Tick,
    affordable: Tick,
    passes: u32,
    /// Series that were in the wrong unit, with the tick until which that was seen. An idle VM's
    /// percentages look like ratios, so its next few steps prove nothing.
    distrusted: BTreeMap<Fault, (String, Tick)>,
}

impl Feed {
    /// Holds `span` of history, which ends at least `delay` before the present.
    pub fn new(selection: Selection, step: Span, span: Span, delay: Span, most_values: usize) -> Self {
        let reading = Reading::new(History::new(Grid::aligned(step), selection.loads()));
        Self {
            selection,
            span,
            delay,
            most_values,
            reading,
            covered: 0..0,
            chunk: CHUNK,
            affordable: FIRST_CHUNK,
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

    /// Forgets the history, and frees its memory.
    pub fn clear(&mut self) {
        *self = Self::new(self.selection.clone(), self.grid().step, self.span, self.delay, self.most_values);
    }

    /// About how many values it will hold once nothing is missing.
    pub fn expected_size(&self) -> usize {
        let history = &self.reading.history;
        // Unless the oldest steps so far were empty, there is likely more where they came from.
        match history.ticks().filter(|ticks| ticks.start <= self.covered.start) {
            Some(ticks) => history.size() + history.size() / ticks.count() * self.missing().count(),
            None => history.size(),
        }
    }

    /// What to tell a user whose queries found nothing.
    pub fn no_series(&self, client: &Client) -> String {
        let Selection { match_labels, names, queries, .. } = &self.selection;
        let mut wanted: Vec<String> =
            match_labels.iter().map(|(label, value)| format!(" with {label}={value:?}")).collect();
        wanted.extend((!names.is_empty()).then(|| " among targets.names".into()));
        let first = queries.first().map_or("", |query| &query.promql);
        let (url, wanted) = (&client.url, wanted.join(" and"));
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
    pub async fn catch_up(&mut self, client: &Client, now: Timestamp) -> Result<(), Error> {
        let end = self.grid().floor(now.as_second() - self.delay.seconds()) + 1;
        let oldest = end - self.grid().steps_in(self.span) as Tick;
        if self.reading.history.vms.is_empty() {
            self.covered = 0..0;
        }
        // After a silence, what a backlog held may have arrived since.
        let silent_from = self.reading.history.origin().map_or(Tick::MAX, |origin| origin + 1);
        let first = (self.covered.end - REREAD).min(silent_from).clamp(oldest.max(end - CHUNK), end - 1);
        let (mut start, newest) = self.fetch_back(client, first..end).await;
        let mut newest = newest?;
        // A first forecast needs only something; a held history needs to be joined.
        while start > first && (!self.covered.is_empty() || newest.is_empty()) {
            let older;
            (start, older) = self.fetch_back(client, first..start).await;
            newest.add(older?);
        }
        self.covered = if start <= self.covered.end { start.min(self.covered.start) } else { start }..end;
        self.reading.faults.clear();
        self.absorb(newest, start..end)
    }

    /// Fetches one chunk of what is [`Self::missing`].
    pub async fn backfill(&mut self, client: &Client) -> Result<(), Error> {
        self.check_size()?;
        let (start, older) = self.fetch_back(client, self.missing()).await;
        let ticks = start..self.covered.start;
        let older = match older {
            // The query works on newer data. Waiting would not mend what the series once were.
            Err(error @ (Error::NoVmLabel { .. } | Error::Collision { .. })) => {
                let (from, to) = (self.grid().time(start), self.grid().time(ticks.end - 1));
                self.reading
                    .unread
                    .get_or_insert((ticks.end, format!("the history from {from} to {to} is left out: {error}")));
                self.nothing()
            }
            older => older?,
        };
        self.covered.start = start;
        self.absorb(older, ticks)
    }

    fn nothing(&self) -> Fetched {
        Fetched { reading: Reading::new(History::new(self.grid(), self.selection.loads())), shared_names: Vec::new() }
    }

    fn absorb(&mut self, Fetched { reading, shared_names }: Fetched, ticks: Range<Tick>) -> Result<(), Error> {
        let oldest = self.covered.end - self.grid().steps_in(self.span) as Tick;
        self.distrusted.retain(|_, (_, until)| *until > oldest);
        self.reading.unread.take_if(|(until, _)| *until <= oldest);
        let telling = |fault: &Fault| fault.flaw == Flaw::WrongUnit && ticks.end - ticks.start >= TELLING_STEPS;
        for (fault, detail) in reading.faults.iter().filter(|(fault, _)| telling(fault)) {
            self.distrusted.entry(fault.clone()).or_insert((detail.clone(), ticks.end));
        }
        self.reading.merge(reading);
        shared_names.into_iter().for_each(|shared| self.disbelieve(shared));
        for (fault, (detail, _)) in &self.distrusted {
            let load = self.reading.history.loads.iter().position(|load| load.name == fault.load);
            load.into_iter().for_each(|load| self.reading.history.vm_mut(&fault.vm)[load] = Series::default());
            self.reading.faults.insert(fault.clone(), detail.clone());
        }
        self.reading.history.keep(Tick::MIN..self.covered.end);
        self.reading.history.keep_last(self.span);
        self.check_size()
    }

    /// What an exporter's queries gave for a shared name is several machines' sum.
    fn disbelieve(&mut self, SharedName { vm, ticks, detail }: SharedName) {
        for (load, _) in self.selection.queries.iter().enumerate().filter(|(_, query)| query.preset) {
            let Some(series) = self.reading.history.vms.get_mut(&vm) else { return };
            series[load].filter_map(|tick, value| (!ticks.iter().any(|run| run.contains(&tick))).then_some(value));
            self.reading.note(&vm, load, Flaw::Ambiguous, || detail.clone());
        }
    }

    fn check_size(&self) -> Result<(), Error> {
        if self.reading.history.size() > self.most_values {
            Err(Error::TooMuchHistory { most: self.most_values })
        } else {
            Ok(())
        }
    }

    /// Fetches as much of the end of `ticks` as one query may hold, and says where that starts.
    async fn fetch_back(&mut self, client: &Client, ticks: Range<Tick>) -> (Tick, Result<Fetched, Error>) {
        loop {
            let (chunk, start) = (self.chunk, ticks.start.max(ticks.end - self.chunk.min(self.affordable)));
            let can_split = ticks.end - start > SMALLEST_CHUNK;
            // Beforehand, so that it also holds when the caller gives up waiting.
            self.chunk = if can_split { ((ticks.end - start) / 2).max(SMALLEST_CHUNK) } else { chunk };
            match self.fetch(client, start..ticks.end).await {
                Err(Error::TooHeavy { .. } | Error::TimedOut { .. }) if can_split => self.passes = 0,
                fetched => {
                    self.passes = (self.passes + u32::from(fetched.is_ok())) % PASSES_TO_GROW;
                    self.chunk = if self.passes == 0 && fetched.is_ok() { (2 * chunk).min(CHUNK) } else { chunk };
                    return (start, fetched);
                }
            }
        }
    }

    async fn fetch(&mut self, client: &Client, ticks: Range<Tick>) -> Result<Fetched, Error> {
        let Selection { queries, match_labels, twins, .. } = &self.selection;
        let Fetched { mut reading, mut shared_names } = self.nothing();
        let (steps, mut affordable) = ((ticks.end - ticks.start) as f64, CHUNK as f64);
        for (load, query) in queries.iter().enumerate() {
            let answer = client.query_range(&query.load.name, &query.promql, self.grid(), ticks.clone()).await?;
            // A series takes far more memory than its JSON, in which it has two braces.
            let found = answer.body.iter().filter(|&&byte| byte == b'{').count().saturating_sub(2) / 2;
            let most = MOST_SERIES.min(MOST_SERIES_OF_ALL_LOADS / queries.len());
            if found > most {
                return Err(Error::TooManySeries { most });
            }
            let series = reply::decode(&answer.body, &self.selection, load, ticks.clone(), &mut reading)?;
            let in_time = steps * TIME_FOR_A_QUERY.div_duration_f64(answer.took);
            // An empty range says nothing of what a full one costs.
            let in_size = POINTS_IN_A_QUERY.checked_div(series).map_or(2.0 * steps, |steps| steps as f64);
            affordable = affordable.min(in_time).min(in_size);
        }
        if let Some(twins) = twins.as_ref().filter(|_| !reading.history.vms.is_empty()) {
            // They are found only some steps after they began, which may be in the range that follows.
            let end = (ticks.end + self.grid().steps_in(twins.lag) as Tick).min(self.covered.end.max(ticks.end));
            let answer = client.query_range("the VMs' names", &twins.promql, self.grid(), ticks.start..end).await?;
            shared_names = reply::decode_twins(&answer.body, twins, self.grid())?;
        }
        self.affordable = (affordable as Tick).max(TELLING_STEPS);
        // Only the exporter's queries are sure to have had the matchers, so they say who is selected.
        if !match_labels.is_empty() && queries.iter().any(|query| query.preset) {
            reading
                .history
                .vms
                .retain(|_, vm| queries.iter().zip(vm).any(|(query, series)| query.preset && !series.is_empty()));
        }
        reading.enforce_bounds();
        Ok(Fetched { reading, shared_names })
    }
}

struct Fetched {
    reading: Reading,
    shared_names: Vec<SharedName>,
}

impl Fetched {
    fn is_empty(&self) -> bool {
        self.reading.history.vms.is_empty()
    }

    fn add(&mut self, other: Self) {
        self.reading.merge(other.reading);
        self.shared_names.extend(other.shared_names);
    }
}
